"""Whether a motion is the one that was asked for, whoever planned it. Whether it is safe is for the other rules."""

import math

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.blends import tool_paths
from armguard_mcp.model.goals import (
    Goal,
    JointGoal,
    LineGoal,
    PoseGoal,
    line_corners,
    may_turn,
    point_text,
    pose_error,
    pose_errors,
    target_pose,
)
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import Policy

# MoveIt's tolerances hold for each axis alone.
_ALL_AXES = 2.0
# However tight they are, a spline through points on a line bulges a little.
_LEAST_ALLOWED_M, _LEAST_ALLOWED_RAD = 0.001, 0.005
# A joint this near to its limit margin is not expected to go further.
_AT_MARGIN_RAD = 0.03
_SAMPLE_STEP_RAD = 0.001
_MOST_SAMPLES = 20_000
_SAMPLES_AHEAD = 64
# A blend is compared as chords, which keep this near to it.
_CHORDS_WITHIN_M, _CHORDS_WITHIN_RAD = 1e-4, 1e-3


class Fidelity:
    """Compares trajectories with goals, within the policy's goal tolerances."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        ros2, inset_rad = policy.ros2, policy.motion.joint_limit_margin_rad + _AT_MARGIN_RAD
        limits = [policy.robot.joint_limits[name] for name in arm.joint_names]
        self._arm = arm
        self._lower_rad, self._upper_rad = np.array([(each.min + inset_rad, each.max - inset_rad) for each in limits]).T
        self._allowed_joint_rad = _ALL_AXES * ros2.goal_joint_tolerance_rad
        self.allowed_m = max(_ALL_AXES * ros2.goal_position_tolerance_m, _LEAST_ALLOWED_M)
        self.allowed_rad = max(_ALL_AXES * ros2.goal_orientation_tolerance_rad, _LEAST_ALLOWED_RAD)

    def mismatch(self, goal: Goal, trajectory: Trajectory) -> str | None:
        """Say how a trajectory misses the goal or, as the controller will interpolate it, leaves the goal's lines."""
        if isinstance(goal, JointGoal):
            return self._joint_miss(goal, trajectory.positions_rad[-1])
        first = self._arm.tcp_pose(trajectory.positions_rad[0])
        is_free = may_turn(self._arm, goal)
        if isinstance(goal, PoseGoal):
            return self._pose_miss(target_pose(goal, first), trajectory.positions_rad[-1:], is_free)
        corners = line_corners(goal, first)
        why = self._pose_miss(corners[-1], trajectory.positions_rad[-1:], is_free)
        why = why or self._departure(corners, goal.blend_m, trajectory.sample(_dense_times(trajectory))[0], is_free)
        return why and f"infeasible straight line: {why}"

    def unasked_turn_rad(self, goal: Goal, trajectory: Trajectory) -> float:
        """How far the tool turns for a goal by position alone: by the end or, on a line, at most. Zero if hardly."""
        if not may_turn(self._arm, goal):
            return 0.0
        poses = self._arm.tcp_pose(trajectory.positions_rad[slice(None) if isinstance(goal, LineGoal) else [0, -1]])
        turn_rad = float(np.linalg.norm(pose_errors(poses, poses[0])[:, 3:], axis=1).max())
        return turn_rad if turn_rad > self.allowed_rad else 0.0

    def _joint_miss(self, goal: JointGoal, end_rad: Array) -> str | None:
        misses_rad = np.abs(end_rad - goal.positions_rad)
        if misses_rad.max() <= self._allowed_joint_rad:
            return None
        name = self._arm.joint_names[int(misses_rad.argmax())]
        return f"the planner's trajectory ends with {name} {misses_rad.max():.3g} rad from its goal"

    def _pose_miss(self, target: Array, end_rad: Array, is_free: bool) -> str | None:
        (pose,), (error,) = self._errors(end_rad, target, is_free)
        miss_m, miss_rad = np.linalg.norm(error, axis=1)
        if miss_m <= self.allowed_m and miss_rad <= self.allowed_rad:
            return None
        ends = f"the planner's trajectory ends at {point_text(pose[:3, 3])}"
        if is_free and miss_m <= self.allowed_m:
            return f"{ends}, with the tool turned more than it must be"
        return f"{ends}, {miss_m:.3g} m and {miss_rad:.3g} rad from the goal"

    def _departure(self, corners: list[Array], blend_m: float, postures: Array, is_free: bool) -> str | None:
        """The TCP must keep to each chord of the asked path until it is at its end, and then to the next."""
        allowed, paths = (self.allowed_m, self.allowed_rad), tool_paths(corners, blend_m)
        chords = [chord for path in paths for chord in path.polyline(_CHORDS_WITHIN_M, _CHORDS_WITHIN_RAD)]
        poses, errors = self._errors(postures, corners[0], is_free)
        # Any sample at the end of one chord may be where the TCP takes to the next.
        arrivals, origin = np.zeros(1, dtype=np.intp), corners[0]
        for count, (number, end) in enumerate(chords, start=1):
            first, stop, twist = int(arrivals[0]), int(arrivals[-1]) + _SAMPLES_AHEAD, pose_error(origin, end)
            while True:
                left = pose_errors(poses[first:stop], end).reshape(-1, 2, 3)
                if is_free:
                    left[:, 1] = errors[first:stop, 1]
                samples = first + np.arange(len(left))
                strayed = (_distances_from_leg(left, twist) > allowed).any(axis=1)
                set_out = arrivals[arrivals.searchsorted(samples, side="right") - 1]
                on_leg = np.maximum.accumulate(np.where(strayed, samples, -1)) < set_out
                if not on_leg[-1] or stop >= len(poses):
                    break
                stop += 3 * len(left)
            arrivals, origin = samples[on_leg & (np.linalg.norm(left, axis=2) <= allowed).all(axis=1)], end
            if not len(arrivals) or (count == len(chords) and arrivals[-1] < len(poses) - 1):
                where = point_text(poses[min(int(samples[on_leg].max(initial=first)) + 1, len(poses) - 1), :3, 3])
                advice = "" if blend_m else ". If it cuts a corner, allow that with blend_m"
                return (
                    f"the planner's trajectory leaves the line at {where}, on the way to waypoint {number} of "
                    f"{len(corners) - 1}, {point_text(corners[number][:3, 3])}; at most {self.allowed_m * 1000:g} mm "
                    f"and {self.allowed_rad:g} rad are allowed{advice}"
                )
        return None

    def _errors(self, postures: Array, target: Array, is_free: bool) -> tuple[Array, Array]:
        """The TCP's poses, and the shift and the turn from each to `target`, as (postures, 2, 3).

        With `is_free`, only so much of the turn counts as the joints could undo while the TCP stays in place.
        """
        poses = self._arm.tcp_pose(postures)
        errors = pose_errors(poses, target).reshape(-1, 2, 3)
        if is_free:
            has_room = (postures > self._lower_rad) & (postures < self._upper_rad)
            jacobians = self._arm.jacobian(postures) * has_room[:, None]
            linear, angular = jacobians[:, :3], jacobians[:, 3:]
            in_place = angular - angular @ np.linalg.pinv(linear, rcond=1e-12) @ linear
            errors[:, 1] = (in_place @ in_place.transpose(0, 2, 1) @ errors[:, 1, :, None])[..., 0]
        return poses, errors


def _dense_times(trajectory: Trajectory) -> Array:
    if len(trajectory.times_s) == 1:
        return trajectory.times_s
    rises_rad = np.abs(np.diff(trajectory.positions_rad, axis=0)).max(axis=1)
    counts = 4 + rises_rad / max(_SAMPLE_STEP_RAD, float(rises_rad.sum()) / _MOST_SAMPLES)
    marks = np.concatenate(([0.0], np.cumsum(np.ceil(counts))))
    times_s: Array = np.interp(np.arange(marks[-1] + 1), marks, trajectory.times_s)
    return times_s


def _distances_from_leg(left: Array, twist: Array) -> Array:
    """How far the shift and the turn that are `left` lie from any part of the leg's own, as (samples, 2)."""
    leg = twist.reshape(2, 3)
    is_half_turn = math.hypot(*leg[1]) > math.pi - _LEAST_ALLOWED_RAD  # either way round is then as short
    shares = (left * leg).sum(axis=2) / np.maximum((leg * leg).sum(axis=1), 1e-18)
    shares = np.clip(shares, (0.0, -1.0 if is_half_turn else 0.0), 1.0)
    distances: Array = np.linalg.norm(left - shares[..., None] * leg, axis=2)
    return distances
