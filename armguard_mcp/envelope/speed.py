"""VELOCITY, ACCELERATION and TCP_SPEED, measured on the spline that the controller follows."""

from typing import NamedTuple

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.spline import ACCELERATION, POSITION, VELOCITY, SplineBounds
from armguard_mcp.envelope.sweep import FINE_STEPS, TimedSweep
from armguard_mcp.envelope.verdict import at_time
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

BOUND_EXCESS = 1.0001
"""The factor by which a fine bound may exceed the true peak. Caps allow for it, so a plan made to a cap passes."""

ESCAPE_SCALING = 0.1
"""The greatest joint speed of an escape, as a share of the policy's `max_velocity`."""
ESCAPE_TCP_SPEED_MPS = 0.05

_COARSE_TCP_EXCESS = 1.03
_STILL_RADPS = 1e-6


class Speeds(NamedTuple):
    """Upper bounds on a trajectory's peaks, and the caps that they break."""

    velocity_ratio: float
    acceleration_ratio: float
    tcp_speed_mps: float
    speed_fraction: float
    violations: list[Violation]


class _JointCap(NamedTuple):
    order: int
    code: str
    unit: str
    limits: Array
    scaling: float


class SpeedRules:
    """The policy's caps on speed and acceleration, and the robot's own limits on speed."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        self._arm = arm
        limits = [policy.robot.joint_limits[name] for name in arm.joint_names]
        velocities, accelerations = np.array([(limit.max_velocity, limit.max_acceleration) for limit in limits]).T
        motion = policy.motion
        self._velocity = _JointCap(VELOCITY, "VELOCITY", "rad/s", velocities, motion.max_velocity_scaling)
        self._acceleration = _JointCap(
            ACCELERATION, "ACCELERATION", "rad/s²", accelerations, motion.max_acceleration_scaling
        )
        self._max_tcp_speed_mps = motion.max_tcp_speed_mps

    def measure(self, spline: SplineBounds, sweep: TimedSweep, override: float) -> Speeds:
        """The peaks of a trajectory, against the caps scaled by `override`."""
        override = min(override, 1.0) if override > 0 else 0.0
        velocity, too_fast = self._joint_peak(self._velocity, spline, sweep.velocities_radps, override)
        acceleration, too_sharp = self._joint_peak(self._acceleration, spline, sweep.accelerations_radps2, override)
        tcp_speed_mps, tcp_too_fast = self._tcp_peak(sweep, self._max_tcp_speed_mps * override)
        fraction = max(
            velocity / self._velocity.scaling,
            acceleration / self._acceleration.scaling,
            tcp_speed_mps / self._max_tcp_speed_mps,
        )
        violations = too_fast + self._braking_violations(spline) + too_sharp + tcp_too_fast
        if fraction <= override * BOUND_EXCESS:
            fraction = min(fraction, override)
        return Speeds(velocity, acceleration, tcp_speed_mps, fraction, violations)

    def _joint_peak(
        self, cap: _JointCap, spline: SplineBounds, at_knots: Array, override: float
    ) -> tuple[float, list[Violation]]:
        low, high, allowed = spline.low[cap.order], spline.high[cap.order], cap.scaling * override
        matters_above = min(float((np.abs(at_knots) / cap.limits).max()), allowed) * BOUND_EXCESS
        spline.tighten(cap.order, np.maximum(high, -low) > matters_above * cap.limits)
        ratios = (np.maximum(high, -low).max(axis=0) / cap.limits).tolist()
        violations = []
        for joint, ratio in enumerate(ratios):
            if ratio > allowed * BOUND_EXCESS:
                name, limit = self._arm.joint_names[joint], float(cap.limits[joint])
                time_s = spline.peak_time_s(cap.order, joint, 1 if high[:, joint].max() > -low[:, joint].min() else -1)
                message = (
                    f"{name} peaks at {ratio * limit:.4g} {cap.unit}{at_time(time_s)}, and its {cap.code.lower()} is "
                    f"capped at {allowed * limit:.4g} {cap.unit}. Lower {cap.code.lower()}_scaling."
                )
                violations += _over_a_joint_cap(cap, message, name, ratio * limit, allowed * limit, time_s)
        return max(ratios), violations

    def _braking_violations(self, spline: SplineBounds) -> list[Violation]:
        """The robot's own speed limits, which fall to zero near the ends of a joint's range."""
        speeds, limits = self._approaches(spline.low[POSITION : VELOCITY + 1], spline.high[POSITION : VELOCITY + 1])
        found: dict[int, list[Violation]] = {}
        for segment in np.flatnonzero((speeds > limits + _STILL_RADPS).any(axis=(0, 2))).tolist():
            times_s, *positions = spline.pieces(POSITION, segment)
            _, *velocities = spline.pieces(VELOCITY, segment)
            speeds, limits = self._approaches(*np.stack((positions, velocities), axis=1))
            # Beyond the end of the range JOINT_LIMIT says it better, and far from it the policy's cap does.
            in_range = (positions[0] >= self._arm.lower_rad) & (positions[1] <= self._arm.upper_rad)
            lowered = limits < self._velocity.limits * self._velocity.scaling * BOUND_EXCESS
            excess = np.where(in_range & lowered, speeds - limits, 0.0)
            for joint in set(np.flatnonzero(excess.max(axis=(0, 1)) > _STILL_RADPS).tolist()) - set(found):
                side, piece = divmod(int(excess[..., joint].argmax()), len(times_s))
                name, time_s = self._arm.joint_names[joint], float(times_s[piece])
                speed, limit = float(speeds[side, piece, joint]), float(limits[side, piece, joint])
                message = (
                    f"{name} nears its {('lower', 'upper')[side]} limit at {speed:.3g} rad/s{at_time(time_s)}, where "
                    f"the robot allows {limit:.3g} rad/s. Lower velocity_scaling, or stop further from the limit."
                )
                found[joint] = _over_a_joint_cap(self._velocity, message, name, speed, limit, time_s)
        return [violation for violations in found.values() for violation in violations]

    def _approaches(self, low: Array, high: Array) -> tuple[Array, Array]:
        """From bounds on position and velocity: the speeds toward the lower and upper limits, and what is allowed."""
        toward_lower, toward_upper = self._arm.speed_limits_radps(np.array([low[POSITION], high[POSITION]]))
        return np.array([-low[VELOCITY], high[VELOCITY]]), np.array([toward_lower[0], toward_upper[1]])

    def _tcp_peak(self, sweep: TimedSweep, cap_mps: float) -> tuple[float, list[Violation]]:
        speeds_mps = _tcp_speeds_mps(sweep.jacobians, sweep.velocities_radps)
        bounds_mps = np.maximum(speeds_mps[1:], speeds_mps[:-1]) + sweep.velocity_errors_mps
        sampled_mps, allowed_mps = float(speeds_mps.max()), cap_mps * BOUND_EXCESS
        deciding_mps = [speed for speed in (allowed_mps, ESCAPE_TCP_SPEED_MPS) if speed >= sampled_mps]
        matters_above = min([sampled_mps * _COARSE_TCP_EXCESS, *deciding_mps])
        for intervals, times_s in sweep.finely((bounds_mps > matters_above).nonzero()[0]):
            positions, velocities, _ = sweep.trajectory.sample(times_s)
            finest_mps = _tcp_speeds_mps(self._arm.jacobian(positions), velocities).max(axis=1)
            bounds_mps[intervals] = finest_mps + sweep.velocity_errors_mps[intervals] / FINE_STEPS**2
        peak_mps = float(bounds_mps.max())
        if peak_mps <= allowed_mps:
            return peak_mps, []
        time_s = sweep.time_at(int(bounds_mps.argmax()) + 0.5)
        message = (
            f"The TCP peaks at {peak_mps:.4g} m/s{at_time(time_s)}, and its speed is capped at {cap_mps:.4g} m/s. "
            "Lower velocity_scaling."
        )
        return peak_mps, report("TCP_SPEED", message, value=peak_mps, limit=cap_mps, time_s=time_s)


def _over_a_joint_cap(
    cap: _JointCap, message: str, joint: str, value: float, limit: float, time_s: float
) -> list[Violation]:
    return report(cap.code, message, joint=joint, value=value, limit=limit, time_s=time_s)


def _tcp_speeds_mps(jacobians: Array, velocities_radps: Array) -> Array:
    linear = np.einsum("...ij,...j->...i", jacobians[..., :3, :], velocities_radps)
    speeds: Array = np.sqrt((linear * linear).sum(axis=-1))
    return speeds
