"""JOINT_LIMIT, NEAR_JOINT_LIMIT, STEP_TOO_LARGE, LARGE_MOTION and LONG_SWEEP: where the joints go, and how far."""

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.spline import POSITION, SplineBounds
from armguard_mcp.envelope.verdict import Breach, at_time
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

_ROUNDING_RAD = 1e-9
_NOISE_RAD = 1e-4


class JointRules:
    """The policy's rules on joint positions."""

    def __init__(self, policy: Policy) -> None:
        self._names = policy.robot.joint_names
        self._motion = policy.motion
        self._lower_rad = np.array([policy.robot.joint_limits[name].min for name in self._names])
        self._upper_rad = np.array([policy.robot.joint_limits[name].max for name in self._names])

    def within_limits(self, positions_rad: Array) -> NDArray[np.bool_]:
        """For each posture, whether every joint is in range."""
        within: NDArray[np.bool_] = ((self._lower_rad <= positions_rad) & (positions_rad <= self._upper_rad)).all(-1)
        return within

    def breaches(self, times_s: Array, positions_rad: Array, spline: SplineBounds | None = None) -> list[Breach]:
        """Each limit that is passed at these postures or, given the spline, anywhere between them."""
        low, high = (spline.low[POSITION], spline.high[POSITION]) if spline else (positions_rad, positions_rad)
        beyond = (low < self._lower_rad - _ROUNDING_RAD) | (high > self._upper_rad + _ROUNDING_RAD)
        if not beyond.any():
            return []
        if spline:
            spline.tighten(POSITION, beyond)
        breaches = []
        for sign, extremes, limits in ((-1, low.min(axis=0), self._lower_rad), (1, high.max(axis=0), self._upper_rad)):
            worst = sign * (extremes - limits)
            for joint in np.flatnonzero(worst > _ROUNDING_RAD).tolist():
                excess = sign * (positions_rad[:, joint] - limits[joint])
                time_s = spline.peak_time_s(POSITION, joint, sign) if spline else float(times_s[excess.argmax()])
                for violation in self._limit_violations(joint, float(extremes[joint]), time_s):
                    breaches.append(Breach(violation, excess, float(worst[joint]), _NOISE_RAD))
        return breaches

    def goal_violations(self, goal_rad: Array) -> list[Violation]:
        """NEAR_JOINT_LIMIT for each joint that ends in range but inside the margin."""
        room_rad = np.minimum(goal_rad - self._lower_rad, self._upper_rad - goal_rad).tolist()
        margin_rad = self._motion.joint_limit_margin_rad
        violations = []
        for name, value, room in zip(self._names, goal_rad.tolist(), room_rad, strict=True):
            if -_ROUNDING_RAD <= room < margin_rad - _ROUNDING_RAD:
                message = (
                    f"{name} ends at {value:.4f} rad, {max(room, 0):.4f} rad from its limit. "
                    f"A goal at least {margin_rad:g} rad from every limit needs no approval for this."
                )
                violations += report("NEAR_JOINT_LIMIT", message, joint=name, value=value)
        return violations

    def travel(self, positions_rad: Array, *, has_long_load: bool) -> tuple[float, list[Violation]]:
        """The most that one joint turns along these postures, and the caps on travel that it exceeds."""
        travels_rad = np.abs(positions_rad[1:] - positions_rad[:-1]).sum(axis=0).tolist()
        most_rad = max(travels_rad)
        cap_rad, soft_cap_rad = self._motion.max_joint_step_rad, self._motion.soft_joint_step_rad
        violations = []
        for name, travel in zip(self._names, travels_rad, strict=True):
            if travel > cap_rad + _ROUNDING_RAD:
                message = (
                    f"{name} travels {travel:.3f} rad along the path, and motion.max_joint_step_rad is {cap_rad:g}. "
                    "Choose a nearer goal, or ask the operator to raise that limit."
                )
                violations += report("STEP_TOO_LARGE", message, joint=name, travel=travel, limit=cap_rad)
        free = () if has_long_load else self._motion.wrist_joints
        counted = (each for each in zip(travels_rad, self._names, strict=True) if each[1] not in free)
        travel, name = max(counted, default=(0.0, ""))
        if not violations and soft_cap_rad is not None and travel > soft_cap_rad + _ROUNDING_RAD:
            message = f"{name} travels {travel:.3f} rad, and more than {soft_cap_rad:g} rad is a large motion."
            violations += report("LARGE_MOTION", message, joint=name, travel=travel, limit=soft_cap_rad)
        return most_rad, violations

    def sweep_violations(self, sweep_m: float) -> list[Violation]:
        """LONG_SWEEP, if the point of the arm that travels furthest goes this far."""
        if (cap_m := self._motion.soft_sweep_m) is None or sweep_m <= cap_m:
            return []
        message = f"A point of the arm or its load travels {sweep_m:.2f} m, and more than {cap_m:g} m is a long sweep."
        return report("LONG_SWEEP", message, length=sweep_m, limit=cap_m)

    def _limit_violations(self, joint: int, value: float, time_s: float) -> list[Violation]:
        name, lower, upper = self._names[joint], float(self._lower_rad[joint]), float(self._upper_rad[joint])
        message = (
            f"{name} is at {value:.4f} rad{at_time(time_s)}, past its limit. Keep it in [{lower:g}, {upper:g}] rad."
        )
        return report("JOINT_LIMIT", message, joint=name, value=value, min=lower, max=upper, time_s=time_s)
