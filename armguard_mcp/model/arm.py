"""Kinematics of a serial arm, from its URDF.

A *body* is everything that moves as one: body 0 is the base, and body i hangs on the arm's i-th joint. A body's frame
has its origin on that joint and its z axis along it. Joint vectors may carry any leading batch axes.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.gripper import Gripper, Stroke
from armguard_mcp.model.rotations import Array, Vector, inverse_pose, rotation_from_vector
from armguard_mcp.model.strokes import find_gripper
from armguard_mcp.model.urdf import Joint, ModelError, Urdf

# libfranka keeps this far below the position-dependent limit.
_BRAKING_TOLERANCE_RADPS = 0.001
_IDENTITY = np.eye(4)
# A turn about z is the sum of these, weighted by 1, its cosine and its sine.
_TURN_TERMS = np.array([np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0]), np.zeros((4, 4))])
_TURN_TERMS[2, 0, 1], _TURN_TERMS[2, 1, 0] = -1, 1
# Maps the flattened outer product of two vectors to their cross product.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)[None]).reshape(9, 3)


class Mount(NamedTuple):
    """Where a link sits: its body, and its 4x4 pose in that body's frame."""

    body: int
    offset: Array


class Arm:
    """The chain of revolute joints from `base_frame` to `ee_frame`. All poses are in `base_frame`."""

    def __init__(
        self, urdf: Urdf, joint_names: Sequence[str], base_frame: str, ee_frame: str, stroke: Stroke | None = None
    ) -> None:
        self.urdf = urdf
        self.joint_names = tuple(joint_names)
        self.base_frame = base_frame
        self.ee_frame = ee_frame
        self.frames = tuple(urdf.links)
        joints = _arm_joints(urdf, self.joint_names, base_frame, ee_frame)
        self.lower_rad: Array = np.array([joint.lower for joint in joints])
        self.upper_rad: Array = np.array([joint.upper for joint in joints])
        self.takes_any_orientation = len(joints) >= 6
        self.is_endless = np.array([joint.kind == "continuous" for joint in joints])
        self.max_velocity_radps: Array = np.array([joint.max_velocity for joint in joints])
        self._brakes = np.array([joint.deceleration_limit is not None for joint in joints])
        self._braking_gain = np.array([2 * (joint.deceleration_limit or 1.0) for joint in joints])
        self._braking_offset = np.array([joint.velocity_offset for joint in joints])

        self._chains = {frame: urdf.chain_to(frame) for frame in self.frames}
        self._root_pose = np.eye(4)
        self._root_pose = inverse_pose(self.mount(base_frame).offset)
        origins = [self.mount(joint.parent).offset @ joint.origin @ _z_onto(joint.axis) for joint in joints]
        self.body_origins: Array = np.array(origins)
        """Each moving body's pose in the frame of the body before it, with its joint at zero."""
        self._terms = (self.body_origins[:, None] @ _TURN_TERMS).reshape(-1, 3, 16)
        self.tcp_offset: Array = self.mount(ee_frame).offset
        """The TCP's pose in the last body's frame."""
        steps_m = np.linalg.norm([origin[:3, 3] for origin in (*origins, self.tcp_offset)], axis=1)
        self.reach_m = float(steps_m.sum())
        """A bound on the TCP's distance from the base frame's origin."""

        self._stroke = stroke or Stroke()
        self._mounts = {frame: self.mount(frame) for frame in self.frames}

    @cached_property
    def _gripper_or_why_not(self) -> Gripper | str:
        try:
            return find_gripper(self, self._stroke)
        except ModelError as error:
            return str(error)

    @cached_property
    def gripper(self) -> Gripper | None:
        """The gripper, if it is certain which way opens it. The first use reads the fingers' meshes."""
        return found if isinstance(found := self._gripper_or_why_not, Gripper) else None

    @property
    def why_no_gripper(self) -> str:
        """Why `gripper` is None."""
        return found if isinstance(found := self._gripper_or_why_not, str) else ""

    @cached_property
    def finger_joints(self) -> tuple[Joint, ...]:
        """The joints that move as the gripper opens."""
        return tuple(self.urdf.joints[name] for name in self.gripper.gearing) if self.gripper else ()

    @cached_property
    def max_opening_m(self) -> float | None:
        """The gripper's widest opening."""
        return self.gripper.widest_m if self.gripper else None

    def speed_limits_radps(self, q: Vector) -> tuple[Array, Array]:
        """The greatest speeds at `q` toward the lower and toward the upper limits, both as magnitudes.

        With `position_based_velocity_limits`, a joint at a distance d from a limit may approach it at no more than
        sqrt(2 deceleration_limit d) - velocity_offset.
        """
        room_rad = np.maximum(np.array([np.subtract(q, self.lower_rad), np.subtract(self.upper_rad, q)]), 0.0)
        braking = np.minimum(np.sqrt(self._braking_gain * room_rad) - self._braking_offset, self.max_velocity_radps)
        limits = np.where(self._brakes, np.maximum(braking - _BRAKING_TOLERANCE_RADPS, 0.0), self.max_velocity_radps)
        return limits[0], limits[1]

    def unwound(self, positions_rad: Array, start_rad: Vector) -> Array:
        """Rows of postures, with whole turns taken off the endless joints so that they go on from `start_rad`."""
        turns = np.round(np.diff(positions_rad, axis=0, prepend=np.array([start_rad])) / math.tau).cumsum(axis=0)
        unwound: Array = positions_rad - math.tau * turns * self.is_endless
        return unwound

    def body_poses(self, q: Vector) -> Array:
        """The poses of all bodies, as (joints + 1, ..., 4, 4)."""
        angles = np.asarray(q, dtype=float)
        count = len(self.joint_names)
        if angles.shape[-1] != count:
            raise ValueError(f"expected {count} joint positions, got {angles.shape[-1]}")
        by_joint = angles.reshape(-1, count).T
        weights = np.empty((*by_joint.shape, 3))
        weights[..., 0] = 1.0
        np.cos(by_joint, out=weights[..., 1])
        np.sin(by_joint, out=weights[..., 2])
        steps = (weights @ self._terms).reshape(count, *angles.shape[:-1], 4, 4)
        poses = np.empty((count + 1, *steps.shape[1:]))
        poses[0] = _IDENTITY
        poses[1] = pose = steps[0]
        multiply = np.dot if angles.ndim == 1 else np.matmul  # dot has half the overhead
        for index in range(1, count):
            pose = multiply(pose, steps[index], poses[index + 1])
        return poses

    def tcp_pose(self, q: Vector) -> Array:
        """The TCP's pose, as (..., 4, 4)."""
        pose: Array = self.body_poses(q)[-1] @ self.tcp_offset
        return pose

    def jacobian(self, q: Vector) -> Array:
        """The TCP's Jacobian in base axes, as (..., 6, joints), with the linear rows first."""
        return self.tcp_pose_and_jacobian(q)[1]

    def tcp_pose_and_jacobian(self, q: Vector) -> tuple[Array, Array]:
        """`tcp_pose` and `jacobian` for the price of one."""
        return self.tcp_pose_and_jacobian_of(self.body_poses(q))

    def tcp_pose_and_jacobian_of(self, body_poses: Array) -> tuple[Array, Array]:
        """`tcp_pose_and_jacobian` from the result of `body_poses`."""
        tcp = body_poses[-1] @ self.tcp_offset
        axes = body_poses[1:, ..., :3, 2]
        levers = tcp[..., :3, 3] - body_poses[1:, ..., :3, 3]
        linear = (axes[..., None] * levers[..., None, :]).reshape(-1, 9).dot(_CROSS).reshape(axes.shape)
        columns = np.concatenate((linear, axes), axis=-1)
        return tcp, columns.transpose(*range(1, columns.ndim), 0)

    def frame_pose(self, frame: str, q: Vector, opening_m: float = 0.0) -> Array:
        """The pose of any link, with the fingers this far apart."""
        if frame not in self._mounts:
            raise ModelError(f"the URDF has no link {frame!r}; it has {', '.join(self.frames)}")
        moves_with_fingers = any(joint in self._chains[frame] for joint in self.finger_joints)
        body, offset = (
            self.mount(frame, self.finger_positions(opening_m)) if moves_with_fingers else self._mounts[frame]
        )
        pose: Array = self.body_poses(q)[body] @ offset
        return pose

    def finger_positions(self, opening_m: float) -> dict[str, float]:
        """The position of each finger joint at this opening."""
        return self.gripper.joints_at(self.gripper.position_at(opening_m)) if self.gripper else {}

    def mount(self, frame: str, positions: Mapping[str, float] | None = None) -> Mount:
        """Where a link sits, with joints that are not the arm's at `positions`, or else at zero."""
        body, offset = 0, self._root_pose
        for joint in self._chains[frame]:
            if joint.name in self.joint_names:
                body, offset = self.joint_names.index(joint.name) + 1, _z_onto(joint.axis).T
            else:
                offset = offset @ joint.origin @ displacement(joint, (positions or {}).get(joint.name, 0.0))
        return Mount(body, offset)


def _arm_joints(urdf: Urdf, names: tuple[str, ...], base_frame: str, ee_frame: str) -> list[Joint]:
    if any(joint.kind != "fixed" for joint in urdf.chain_to(base_frame)):
        raise ModelError(f"base frame {base_frame!r} must be fixed to the URDF's root link {urdf.root!r}")
    joints = [joint for joint in urdf.chain_to(ee_frame) if joint.kind != "fixed"]
    found = tuple(joint.name for joint in joints)
    if found != names or not joints:
        raise ModelError(
            f"the URDF's joints from {base_frame!r} to {ee_frame!r} are, in order, [{', '.join(found)}], "
            f"not [{', '.join(names)}]"
        )
    for joint in joints:
        if joint.kind == "prismatic" or joint.mimics:
            raise ModelError(f"arm joint {joint.name!r} must be revolute or continuous, and mimic no other")
    return joints


def _z_onto(axis: Array) -> Array:
    """A pure rotation, as a 4x4 pose, that takes z onto a unit axis."""
    helper = np.eye(3)[np.abs(axis).argmin()]
    x = helper - axis * (helper @ axis)
    x /= np.linalg.norm(x)
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack((x, np.outer(axis, x).ravel() @ _CROSS, axis))
    return pose


def displacement(joint: Joint, position: float) -> Array:
    """The 4x4 motion of a joint at this position [rad or m]."""
    pose = np.eye(4)
    if joint.kind == "prismatic":
        pose[:3, 3] = joint.axis * position
    elif joint.kind != "fixed":
        pose[:3, :3] = rotation_from_vector(joint.axis * position)
    return pose
