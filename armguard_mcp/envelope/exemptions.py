"""The links that may go unchecked although the policy does not name them. No exemption depends on the margin."""

import math

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link, is_rigid
from armguard_mcp.model.obstacles import Obstacle, ObstacleField
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.stretches import Stretch

_ROUNDING_M = 1e-6
_AXIS_SAMPLES = 200


def never_moves(arm: Arm, link: str) -> bool:
    """Whether a link is fixed to the base. No motion changes its distance from anything."""
    return arm.mount(link).body == 0 and is_rigid(arm, link)


def keeps_its_height(arm: Arm, link: str) -> bool:
    """Whether a link is on the base, or on a first joint that is vertical. No motion brings it nearer the floor."""
    body = arm.mount(link).body
    return body == 0 or (body == 1 and math.isclose(abs(arm.body_origins[0, 2, 2]), 1.0))


def turns_on_the_spot(arm: Arm, link: str) -> bool:
    """Whether a link's origin lies on the axis of every joint that moves it."""
    count = len(arm.joint_names)
    origins_m: Array = arm.frame_pose(link, np.vstack((np.zeros(count), np.eye(count))))[:, :3, 3]
    return is_rigid(arm, link) and bool(np.ptp(origins_m, axis=0).max() < _ROUNDING_M)


def holds_the_base(arm: Arm, obstacle: Obstacle) -> bool:
    """Whether an obstacle contains part of the first joint's axis, between that joint and the foot of the arm."""
    axis, joint_m = arm.body_origins[0, :3, 2], arm.body_origins[0, :3, 3]
    mounting_m = arm.mount(arm.urdf.joints[arm.joint_names[0]].parent).offset[:3, 3]
    points_m = np.linspace(joint_m, joint_m + axis * (axis @ (mounting_m - joint_m)), _AXIS_SAMPLES)
    return bool(ObstacleField([obstacle]).distances_m(points_m.T).min() <= _ROUNDING_M)


def are_joined(arm: Arm, inner: Link, outer: Link, links: list[Link]) -> bool:
    """Whether two of `links` meet at one of the arm's joints, whose limits keep them from colliding."""
    shaped = {link.name: link.body for link in links if not isinstance(link, Stretch)}
    above = [joint.parent for joint in arm.urdf.chain_to(outer.name) if joint.parent in shaped]
    # Any shape on the base but the one that the arm is mounted on may be a table or a wall.
    if inner.body == 0 and inner.name != arm.urdf.joints[arm.joint_names[0]].parent:
        return False
    if isinstance(inner, Stretch) or isinstance(outer, Stretch):  # a stretch runs into the next shape on each side
        return not any(inner.body < body < outer.body for body in shaped.values())
    return outer.body == inner.body + 1 and above[-1:] == [inner.name]
