"""Joint paths that carry the TCP along straight lines and their blends, turning it evenly on the way."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from armguard_mcp.model.blends import ToolPath, tool_paths
from armguard_mcp.model.goals import point_text, pose_error
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning import least_turn
from armguard_mcp.planning.ik import TOLERANCE, home_pull
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.reach import too_few_joints
from armguard_mcp.planning.requests import PlanningError

_JOINT_STEP_RAD = 0.04
# However fine the policy's spacing, and however long the request, it adds no more solutions than this.
_MOST_SPACED_STEPS = 300
# Over a shorter step, the error that is left in a posture would pass for a bend in the path.
_SHORTEST_STEP_M = 1.5e-4
_CORRECTIONS = 4
_SETTLED = 1e-4
# Joint motion per metre or radian of TCP motion, past which the arm is taken to be at a singularity.
_SINGULAR_GAIN = 200.0
# Spare joints steer away from a limit once they are this close to its margin.
_CROWDED_RAD = 0.4
_LIMIT_PUSH_RAD = 8.0
_DAMPING = 1e-10 * np.eye(6)
_ADVICE = (
    ". End the line before that point, change the orientation, or plan to the pose without asking for a straight line"
)


def follow_lines(
    limits: Limits, start: Array, corners: list[Array], step_m: float, blend_m: float, *, homeward: bool, is_free: bool
) -> list[Trajectory]:
    """One path from each stop to the next, where that moves the TCP at all.

    Spare joints steer clear of their limits and, if `homeward`, drift toward the home posture. With `is_free`, the tool
    turns from the corners' orientation as little as it must.

    Raises:
        PlanningError: A leg runs into a joint limit, a singularity or the end of the arm's reach.
    """
    length_m = sum(math.dist(a[:3, 3], b[:3, 3]) for a, b in pairwise(corners))
    step_m = max(step_m, min(length_m / _MOST_SPACED_STEPS, 0.05))
    paths, q = [], start
    for tool_path in tool_paths(corners, blend_m):
        if limits.arm.takes_any_orientation:
            follower = _Follower(limits, tool_path, len(corners) - 1, homeward)
        else:
            follower = _FewJointsFollower(limits, tool_path, len(corners) - 1, is_free)
        if follower.moves:
            paths.append(follower.follow(q, step_m))
            q = paths[-1].positions_rad[-1]
    return paths


class _Follower:
    """Follows one tool path by predicting each next posture from the tangent and correcting it."""

    def __init__(self, limits: Limits, path: ToolPath, waypoints: int, homeward: bool) -> None:
        self._limits, self._path, self._waypoints, self._homeward = limits, path, waypoints, homeward
        twist = path.twist_at(0.0)
        # The arm gives out long before the end of a longer line, whose figures might overflow.
        longest_m, largest_m = 4 * limits.arm.reach_m, float(np.abs(twist[:3]).max())
        self._share = longest_m / largest_m if largest_m > longest_m and len(path.corners) == 2 else 1.0
        self._length_m = math.hypot(*self._share * twist[:3])
        self.moves = self._length_m + math.hypot(*twist[3:]) > TOLERANCE

    def follow(self, start: Array, step_m: float) -> Trajectory:
        limits = self._limits
        # A joint that starts outside its limits may stay where it is.
        lower, upper = np.minimum(limits.lower_rad, start), np.maximum(limits.upper_rad, start)
        s, q, twist = 0.0, start, self._twist_at(0.0)
        tangent = self._tangent(q, limits.arm.jacobian(q), twist)
        progress, postures, tangents = [s], [q], [tangent]
        for mark in self._marks():
            bend = np.zeros(len(q))
            while s < mark:
                pace = float(np.abs(tangent).max())
                density = max(self._length_m / step_m, pace / _JOINT_STEP_RAD, 2.0)
                steps_left = math.ceil((mark - s) * density - 1e-6)
                step = (mark - s) / max(steps_left, 1)
                reached = s + step if steps_left > 1 else mark
                found = None
                if pace < _SINGULAR_GAIN * (self._length_m + math.hypot(*twist[3:])):
                    found = self._corrected(q + step * (tangent + step / 2 * bend), reached)
                if found is None:
                    raise self._infeasible(s, "the arm meets a singularity or the end of its reach")
                twist = self._twist_at(reached)
                q, following = found[0], self._tangent(*found, twist)
                if (outside := (q < lower) | (q > upper)).any():
                    joint = int(outside.argmax())
                    bound = limits.lower_rad[joint] if q[joint] < lower[joint] else limits.upper_rad[joint]
                    raise self._infeasible(s, f"{limits.arm.joint_names[joint]} reaches its limit of {bound:g} rad")
                s, tangent, bend = reached, following, (following - tangent) / step
                progress.append(s)
                postures.append(q)
                tangents.append(tangent)
        return Trajectory(limits.arm.joint_names, np.array(progress), np.array(postures), np.array(tangents))

    def _marks(self) -> list[float]:
        """Where a posture must be solved, since the path's curvature jumps there."""
        apart = pairwise(self._path.marks)
        return [*(mark for mark, later in apart if (later - mark) * self._length_m > _SHORTEST_STEP_M), 1.0]

    def _pose_at(self, s: float) -> Array:
        return self._path.pose_at(s * self._share)

    def _twist_at(self, s: float) -> Array:
        return self._share * self._path.twist_at(s * self._share)

    def _corrected(self, guess: Array, s: float) -> tuple[Array, Array] | None:
        """The posture on the line near `guess`, with its Jacobian."""
        q, target = guess, self._pose_at(s)
        for _ in range(_CORRECTIONS):
            pose, jacobian = self._limits.arm.tcp_pose_and_jacobian(q)
            step = np.linalg.solve(jacobian.dot(jacobian.T) + _DAMPING, pose_error(pose, target)).dot(jacobian)
            q = q + step
            if step.dot(step) < _SETTLED**2:
                return (q, jacobian) if np.abs(q - guess).max() < _JOINT_STEP_RAD else None
        return None

    def _tangent(self, q: Array, jacobian: Array, twist: Array) -> Array:
        """Joint motion per unit of progress: what the line needs, and a drift of the spare joints."""
        limits = self._limits
        low = np.clip(1 - (q - limits.inner_lower_rad) / _CROWDED_RAD, 0.0, 1.0)
        high = np.clip(1 - (limits.inner_upper_rad - q) / _CROWDED_RAD, 0.0, 1.0)
        pull = home_pull(math.hypot(*twist[:3]), math.hypot(*twist[3:]))
        drift = pull * (self._homeward * (limits.home_rad - q) + _LIMIT_PUSH_RAD * (low * low - high * high))
        gram = jacobian.dot(jacobian.T) + _DAMPING
        tangent: Array = drift + np.linalg.solve(gram, twist - jacobian.dot(drift)).dot(jacobian)
        return tangent

    def _infeasible(self, s: float, why: str, advice: str = _ADVICE) -> PlanningError:
        number, waypoint, share = self._path.waypoint_at(s * self._share)
        return PlanningError(
            f"infeasible straight line: {why} at {point_text(self._pose_at(s)[:3, 3])}, {share:.0%} of the "
            f"way to waypoint {number} of {self._waypoints}, {point_text(waypoint[:3, 3])}{advice}"
        )


class _FewJointsFollower(_Follower):
    """On under six joints the position comes first. The orientation is as near as can be, which may not be enough."""

    def __init__(self, limits: Limits, path: ToolPath, waypoints: int, is_free: bool) -> None:
        super().__init__(limits, path, waypoints, homeward=False)
        self._is_free = is_free

    def follow(self, start: Array, step_m: float) -> Trajectory:
        # Once the tool is turned, `_tangent` only predicts. The path's own slope, held to the line, is smoother.
        path = super().follow(start, step_m)
        slopes = np.gradient(path.positions_rad, path.times_s, axis=0, edge_order=2)
        linear = self._limits.arm.jacobian(path.positions_rad)[:, :3]
        twists = np.array([self._twist_at(s) for s in path.times_s.tolist()])
        off_line = twists[:, :3, None] - linear @ slopes[..., None]
        return replace(path, velocities_radps=slopes + (np.linalg.pinv(linear) @ off_line)[..., 0])

    def _corrected(self, guess: Array, s: float) -> tuple[Array, Array] | None:
        arm, unbounded = self._limits.arm, np.full(len(guess), np.inf)
        (q,), (error,) = least_turn.settle(arm, guess[None], self._pose_at(s), -unbounded, unbounded)
        if math.hypot(*error[:3]) > TOLERANCE or np.abs(q - guess).max() > _JOINT_STEP_RAD:
            return None
        if not self._is_free and math.hypot(*error[3:]) > self._limits.turn_tolerance_rad:
            raise self._infeasible(s, "the tool cannot be held as asked", f": {too_few_joints(self._limits)}")
        return q, arm.jacobian(q)

    def _tangent(self, q: Array, jacobian: Array, twist: Array) -> Array:
        tangent: Array = least_turn.steps(jacobian[None], twist[None], np.array([1e-6]))[0]
        return tangent
