"""What the arm carries and MoveIt's robot lacks, as attached objects for the state in one request."""

from functools import lru_cache
from typing import Any

import numpy as np
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import load_pieces
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix
from armguard_mcp.ros.moveit.objects import ANY_GUARDS
from armguard_mcp.ros.moveit.poses import pose_message

CARRIED = f"{ANY_GUARDS}carried:"

# A name, the body that carries it, and its box: the pose in that body's frame, and the sides.
_Box = tuple[str, int, Array, tuple[float, ...]]


def carried_objects(arm: Arm, around: Conditions) -> list[Any]:
    """Boxes round what the hand holds and what the policy attaches. The envelope keeps them from the arm itself."""
    boxes = list(_policy_attachments(arm))
    if held := around.held:
        pose = arm.tcp_offset @ pose_matrix(held.position_m, held.xyzw)
        boxes.append(("load", len(arm.joint_names), pose, held.size_m))
    may_touch = [*arm.frames, *(each.thing.name for each in around.attached), *(CARRIED + box[0] for box in boxes)]
    objects = []
    for name, body, pose, size_m in boxes:
        link = arm.urdf.joints[arm.joint_names[body - 1]].child
        found = CollisionObject(
            id=CARRIED + name,
            header=Header(frame_id=link),
            pose=pose_message(inverse_pose(arm.mount(link).offset) @ pose),
            primitives=[SolidPrimitive(type=SolidPrimitive.BOX, dimensions=size_m)],
            primitive_poses=[pose_message(np.eye(4))],
            operation=CollisionObject.ADD,
        )
        objects.append(AttachedCollisionObject(link_name=link, object=found, touch_links=may_touch))
    return objects


@lru_cache(maxsize=1)
def _policy_attachments(arm: Arm) -> list[_Box]:
    boxes = []
    for name, pieces in load_pieces(arm.urdf, [name for name in arm.urdf.attached if arm.mount(name).body]).items():
        corners_m = np.concatenate([piece.triangles for piece in pieces]).reshape(-1, 3)
        size_m = np.ptp(corners_m, axis=0) + 2 * max(piece.radius_m for piece in pieces)
        centre, mount = pose_matrix((corners_m.min(axis=0) + corners_m.max(axis=0)) / 2), arm.mount(name)
        boxes.append((name, mount.body, mount.offset @ centre, tuple(size_m.tolist())))
    return boxes
