"""Joint paths that carry the TCP along straight lines, turning it evenly on the way."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from armguard_mcp.model.goals import point_text, pose_error
from armguard_mcp.model.rotations import Array, rotation_from_vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning import least_turn
from armguard_mcp.planning.ik import TOLERANCE, home_pull
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.reach import too_few_joints
from armguard_mcp.planning.requests import PlanningError

_JOINT_STEP_RAD = 0.04
# However fine the policy's spacing, and however long the request, it adds no more solutions than this.
_MOST_SPACED_STEPS = 300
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
    limits: Limits, start: Array, corners: list[Array], step_m: float, *, homeward: bool, is_free: bool
) -> list[Trajectory]:
    """One path for each leg between `corners` that moves the TCP at all.

    Spare joints steer clear of their limits and, if `homeward`, drift toward the home posture. With `is_free`, the tool
    turns from the corners' orientation as little as it must.

    Raises:
        PlanningError: A leg runs into a joint limit, a singularity or the end of the arm's reach.
    """
    length_m = sum(math.dist(a[:3, 3], b[:3, 3]) for a, b in pairwise(corners))
    step_m = max(step_m, min(length_m / _MOST_SPACED_STEPS, 0.05))
    paths, q = [], start
    for number, (origin, end) in enumerate(pairwise(corners), start=1):
        name = f"waypoint {number} of {len(corners) - 1}"
        if limits.arm.takes_any_orientation:
            leg = _Leg(limits, origin, end, name, homeward)
        else:
            leg = _FewJointsLeg(limits, origin, end, name, is_free)
        if leg.size > TOLERANCE:
            paths.append(leg.follow(q, step_m))
            q = paths[-1].positions_rad[-1]
    return paths


class _Leg:
    """One straight line, followed by predicting each next posture from the tangent and correcting it."""

    def __init__(self, limits: Limits, origin: Array, end: Array, name: str, homeward: bool) -> None:
        self._limits, self._origin, self._end, self._name = limits, origin, end, name
        self._twist = pose_error(origin, end)
        # The arm gives out long before the end of a longer line, whose figures might overflow.
        longest_m, largest_m = 4 * limits.arm.reach_m, float(np.abs(self._twist[:3]).max())
        self._share = min(1.0, longest_m / largest_m) if largest_m else 1.0
        self._twist *= self._share
        self._length_m, self._turn_rad = math.hypot(*self._twist[:3]), math.hypot(*self._twist[3:])
        self._pull = home_pull(self._length_m, self._turn_rad)
        self._homeward = homeward
        self.size = self._length_m + self._turn_rad

    def follow(self, start: Array, step_m: float) -> Trajectory:
        limits = self._limits
        # A joint that starts outside its limits may stay where it is.
        lower, upper = np.minimum(limits.lower_rad, start), np.maximum(limits.upper_rad, start)
        s, q = 0.0, start
        tangent, bend = self._tangent(q, limits.arm.jacobian(q)), np.zeros(len(q))
        progress, postures, tangents = [s], [q], [tangent]
        while s < 1.0:
            pace = float(np.abs(tangent).max())
            steps_left = math.ceil((1 - s) * max(self._length_m / step_m, pace / _JOINT_STEP_RAD, 2.0) - 1e-6)
            step = (1 - s) / max(steps_left, 1)
            reached = s + step if steps_left > 1 else 1.0
            found = None
            if pace < _SINGULAR_GAIN * self.size:
                found = self._corrected(q + step * (tangent + step / 2 * bend), reached)
            if found is None:
                raise self._infeasible(s, "the arm meets a singularity or the end of its reach")
            q, following = found[0], self._tangent(*found)
            if (outside := (q < lower) | (q > upper)).any():
                joint = int(outside.argmax())
                bound = limits.lower_rad[joint] if q[joint] < lower[joint] else limits.upper_rad[joint]
                raise self._infeasible(s, f"{limits.arm.joint_names[joint]} reaches its limit of {bound:g} rad")
            s, tangent, bend = reached, following, (following - tangent) / step
            progress.append(s)
            postures.append(q)
            tangents.append(tangent)
        return Trajectory(limits.arm.joint_names, np.array(progress), np.array(postures), np.array(tangents))

    def _pose_at(self, s: float) -> Array:
        pose = self._origin.copy()
        pose[:3, 3] += s * self._twist[:3]
        if self._turn_rad:
            pose[:3, :3] = rotation_from_vector(s * self._twist[3:]).dot(self._origin[:3, :3])
        return pose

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

    def _tangent(self, q: Array, jacobian: Array) -> Array:
        """Joint motion per unit of progress: what the line needs, and a drift of the spare joints."""
        limits = self._limits
        low = np.clip(1 - (q - limits.inner_lower_rad) / _CROWDED_RAD, 0.0, 1.0)
        high = np.clip(1 - (limits.inner_upper_rad - q) / _CROWDED_RAD, 0.0, 1.0)
        drift = self._pull * (self._homeward * (limits.home_rad - q) + _LIMIT_PUSH_RAD * (low * low - high * high))
        gram = jacobian.dot(jacobian.T) + _DAMPING
        tangent: Array = drift + np.linalg.solve(gram, self._twist - jacobian.dot(drift)).dot(jacobian)
        return tangent

    def _infeasible(self, s: float, why: str, advice: str = _ADVICE) -> PlanningError:
        return PlanningError(
            f"infeasible straight line: {why} at {point_text(self._pose_at(s)[:3, 3])}, {s * self._share:.0%} of the "
            f"way to {self._name}, {point_text(self._end[:3, 3])}{advice}"
        )


class _FewJointsLeg(_Leg):
    """On under six joints the position comes first. The orientation is as near as can be, which may not be enough."""

    def __init__(self, limits: Limits, origin: Array, end: Array, name: str, is_free: bool) -> None:
        super().__init__(limits, origin, end, name, homeward=False)
        self._is_free = is_free

    def follow(self, start: Array, step_m: float) -> Trajectory:
        # Once the tool is turned, `_tangent` only predicts. The path's own slope, held to the line, is smoother.
        path = super().follow(start, step_m)
        slopes = np.gradient(path.positions_rad, path.times_s, axis=0, edge_order=2)
        linear = self._limits.arm.jacobian(path.positions_rad)[:, :3]
        off_line = self._twist[:3, None] - linear @ slopes[..., None]
        return replace(path, velocities_radps=slopes + (np.linalg.pinv(linear) @ off_line)[..., 0])

    def _corrected(self, guess: Array, s: float) -> tuple[Array, Array] | None:
        arm, unbounded = self._limits.arm, np.full(len(guess), np.inf)
        (q,), (error,) = least_turn.settle(arm, guess[None], self._pose_at(s), -unbounded, unbounded)
        if math.hypot(*error[:3]) > TOLERANCE or np.abs(q - guess).max() > _JOINT_STEP_RAD:
            return None
        if not self._is_free and math.hypot(*error[3:]) > self._limits.turn_tolerance_rad:
            raise self._infeasible(s, "the tool cannot be held as asked", f": {too_few_joints(self._limits)}")
        return q, arm.jacobian(q)

    def _tangent(self, q: Array, jacobian: Array) -> Array:
        tangent: Array = least_turn.steps(jacobian[None], self._twist[None], np.array([1e-6]))[0]
        return tangent
