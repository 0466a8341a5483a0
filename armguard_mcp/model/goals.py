"""What a motion can be asked to reach, the same as 4x4 poses, and the distances between poses."""

from dataclasses import dataclass

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, Vector, rotation_matrix, rotation_vector


@dataclass(frozen=True)
class JointGoal:
    """A posture, in the policy's joint order."""

    positions_rad: tuple[float, ...]


@dataclass(frozen=True)
class PoseGoal:
    """A TCP pose in the base frame. Without `xyzw` the TCP keeps its orientation, as nearly as `may_turn` says."""

    position_m: tuple[float, ...]
    xyzw: tuple[float, ...] | None = None


@dataclass(frozen=True)
class LineGoal:
    """Straight TCP lines from the start through each waypoint. One without `xyzw` keeps the previous orientation.

    With `blend_m`, the TCP rounds the waypoints between, as `blends.tool_paths` defines, and does not stop at them.
    """

    waypoints: tuple[PoseGoal, ...]
    blend_m: float = 0.0


Goal = JointGoal | PoseGoal | LineGoal


def may_turn(arm: Arm, goal: Goal) -> bool:
    """Whether a goal is by position alone, on an arm with too few joints to keep its orientation everywhere."""
    if isinstance(goal, JointGoal) or arm.takes_any_orientation:
        return False
    return all(each.xyzw is None for each in (goal.waypoints if isinstance(goal, LineGoal) else (goal,)))


def target_pose(goal: PoseGoal, previous: Array) -> Array:
    """The pose that a goal names, taking a missing orientation from `previous`."""
    pose = previous.copy()
    pose[:3, 3] = goal.position_m
    if goal.xyzw is not None:
        pose[:3, :3] = rotation_matrix(goal.xyzw)
    return pose


def line_corners(goal: LineGoal, start_pose: Array) -> list[Array]:
    """The start pose, then each waypoint's."""
    corners = [start_pose]
    for waypoint in goal.waypoints:
        corners.append(target_pose(waypoint, corners[-1]))
    return corners


def pose_error(pose: Array, target: Array) -> Array:
    """The shift [m] and the turn [rad], in base axes, that take `pose` to `target`."""
    return np.concatenate((target[:3, 3] - pose[:3, 3], rotation_vector(target[:3, :3].dot(pose[:3, :3].T))))


def pose_errors(poses: Array, target: Array) -> Array:
    """`pose_error` for each of many poses."""
    turns = target[:3, :3] @ poses[:, :3, :3].transpose(0, 2, 1)
    axes = (turns[:, (2, 0, 1), (1, 2, 0)] - turns[:, (1, 2, 0), (2, 0, 1)]) / 2
    sines = np.sqrt((axes * axes).sum(axis=1))
    angles = np.arctan2(sines, (np.einsum("nii->n", turns) - 1) / 2)
    vectors = axes * (angles / np.maximum(sines, 1e-12))[:, None]
    for index in np.flatnonzero(angles > 3.14):  # a half turn has no antisymmetric part to read its axis from
        vectors[index] = rotation_vector(turns[index])
    return np.concatenate((target[:3, 3] - poses[:, :3, 3], vectors), axis=1)


def point_text(values: Vector) -> str:
    """A position or a quaternion, as a message shows it."""
    return "(" + ", ".join(f"{round(float(value), 3) + 0.0:g}" for value in values) + ")"
