"""VELOCITY, ACCELERATION, TCP_SPEED, LOCAL_SPEED and IMPACT, measured on the spline that the controller follows."""

import math
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.pace import Excess
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.spline import ACCELERATION, POSITION, VELOCITY, SplineBounds
from armguard_mcp.envelope.sweep import FINE_STEPS, TimedSweep
from armguard_mcp.envelope.verdict import at_time
from armguard_mcp.envelope.world import CollisionWorld
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Opening
from armguard_mcp.model.movement import Movement
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

BOUND_EXCESS = 1.0001
"""The factor by which a fine bound may exceed the true peak. Caps allow for it, so a plan made to a cap passes."""

ESCAPE_SCALING = 0.1
"""The greatest joint speed of an escape, as a share of the policy's `max_velocity`."""
ESCAPE_TCP_SPEED_MPS = 0.05

_COARSE_EXCESS = 1.03
_PLACE_STEP_S = 0.01
_STILL_RADPS = 1e-6


class Speeds(NamedTuple):
    """Upper bounds on a trajectory's peaks, and the caps that they break."""

    velocity_ratio: float
    acceleration_ratio: float
    tcp_speed_mps: float
    point_speed_mps: float
    fastest_link: str
    sweep_m: float
    impact_n: float | None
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
        self._cap_mps, self._max_impact_n = motion.max_tcp_speed_mps, policy.force.max_impact_n

    def measure(self, spline: SplineBounds, sweep: TimedSweep, world: CollisionWorld, override: float) -> Speeds:
        """The peaks of a trajectory, against the caps scaled by `override`."""
        override, movement = min(override, 1.0) if override > 0 else 0.0, sweep.movement(world.pace.links)
        velocity, too_fast = self._joint_peak(self._velocity, spline, sweep.velocities_radps, override)
        acceleration, too_sharp = self._joint_peak(self._acceleration, spline, sweep.accelerations_radps2, override)
        tcp_mps, point_mps, knot = self._point_peaks(sweep, world, self._cap_mps * override)
        fastest = world.scene.links[int(movement.link_speeds_mps[knot : knot + 2].max(axis=0).argmax())].name
        fraction = max(
            velocity / self._velocity.scaling, acceleration / self._acceleration.scaling, point_mps / self._cap_mps
        )
        impact_n, too_hard = self._impact(sweep, world)
        violations = too_fast + self._braking_violations(spline) + too_sharp
        violations += _over_the_cap(fastest, point_mps, self._cap_mps * override, sweep.time_at(knot + 0.5)) + too_hard
        if fraction <= override * BOUND_EXCESS:
            fraction = min(fraction, override)
        sweep_m = float((np.diff(sweep.times_s) @ (movement.link_speeds_mps[1:] + movement.link_speeds_mps[:-1])).max())
        return Speeds(velocity, acceleration, tcp_mps, point_mps, fastest, sweep_m / 2, impact_n, fraction, violations)

    def local_violations(self, sweep: TimedSweep, world: CollisionWorld, opening_m: Opening) -> list[Violation]:
        """LOCAL_SPEED for the link that is furthest over what its place allows, looking every `_PLACE_STEP_S`."""
        pace, spans_s = world.pace, np.diff(sweep.times_s)
        speeds_mps = sweep.movement(pace.links).link_speeds_mps
        speeds_mps = np.maximum(speeds_mps[1:], speeds_mps[:-1]) + sweep.velocity_errors_mps[:, None]
        shares = np.ones(len(spans_s))
        pace.raise_shares(shares, sweep.poses[:, :-1], speeds_mps, opening_m, spans_s * speeds_mps.max(axis=1))
        if not len(doubtful := np.flatnonzero(shares > 1).tolist()):
            return []
        knots_s = sweep.times_s.tolist()
        times_s = np.concatenate([np.arange(knots_s[each], knots_s[each + 1], _PLACE_STEP_S) for each in doubtful])
        positions_rad, velocities_radps, _ = sweep.trajectory.sample(times_s)
        poses, shares = self._arm.body_poses(positions_rad), np.full(len(times_s), BOUND_EXCESS)
        speeds_mps = pace.links.at(poses, velocities_radps).link_speeds_mps
        found = pace.raise_shares(shares, poses, speeds_mps, opening_m, np.zeros(len(times_s)))
        worst = max(found, key=lambda each: each.speed_mps / each.allowed_mps, default=None)
        return _too_fast_here(worst, float(times_s[worst.knot])) if worst else []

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

    def _point_peaks(self, sweep: TimedSweep, world: CollisionWorld, cap_mps: float) -> tuple[float, float, int]:
        """Bounds on the speed of the TCP and of the fastest point, and the knot after which that is fastest."""
        speeds_mps = _tcp_and_fastest(sweep.movement(world.pace.links))
        bounds_mps = np.maximum(speeds_mps[1:], speeds_mps[:-1]) + sweep.velocity_errors_mps[:, None]
        matters_above = [
            min(sampled_mps * _COARSE_EXCESS, deciding_mps if deciding_mps >= sampled_mps else math.inf)
            for sampled_mps, deciding_mps in zip(
                speeds_mps.max(axis=0).tolist(), (ESCAPE_TCP_SPEED_MPS, cap_mps * BOUND_EXCESS), strict=True
            )
        ]
        for intervals, times_s in sweep.finely((bounds_mps > matters_above).any(axis=1).nonzero()[0]):
            positions_rad, velocities_radps, _ = sweep.trajectory.sample(times_s.ravel())
            finest_mps = _tcp_and_fastest(world.pace.links.at(self._arm.body_poses(positions_rad), velocities_radps))
            errors_mps = sweep.velocity_errors_mps[intervals, None] / FINE_STEPS**2
            bounds_mps[intervals] = finest_mps.reshape(*times_s.shape, 2).max(axis=1) + errors_mps
        tcp_mps, point_mps = bounds_mps.max(axis=0).tolist()
        return tcp_mps, point_mps, int(bounds_mps[:, 1].argmax())

    def _impact(self, sweep: TimedSweep, world: CollisionWorld) -> tuple[float | None, list[Violation]]:
        if not world.pace.has_masses:
            return None, []
        energies_j, cap_n = sweep.movement(world.pace.links).energy_j, self._max_impact_n
        impact_n, time_s = world.pace.impact_n(float(energies_j.max())), float(sweep.times_s[energies_j.argmax()])
        if cap_n is None or impact_n <= cap_n * BOUND_EXCESS:
            return impact_n, []
        message = (
            f"A collision{at_time(time_s)} could peak at {impact_n:.0f} N, and force.max_impact_n is {cap_n:g}. "
            "Lower velocity_scaling."
        )
        return impact_n, report("IMPACT", message, value=impact_n, limit=cap_n, time_s=time_s)


def _over_the_cap(link: str, speed_mps: float, cap_mps: float, time_s: float) -> list[Violation]:
    if speed_mps <= cap_mps * BOUND_EXCESS:
        return []
    message = (
        f"The fastest point, on {link}, peaks at {speed_mps:.4g} m/s{at_time(time_s)}, and its speed is capped at "
        f"{cap_mps:.4g} m/s. Lower velocity_scaling."
    )
    return report("TCP_SPEED", message, link=link, value=speed_mps, limit=cap_mps, time_s=time_s)


def _too_fast_here(excess: Excess, time_s: float) -> list[Violation]:
    link, zone = excess.pair.link.name, excess.pair.other.name
    message = f"{excess}{at_time(time_s)}, and may do {excess.allowed_mps:.3g} m/s there. Lower velocity_scaling."
    detail: dict[str, Any] = {"value": excess.speed_mps, "limit": excess.allowed_mps, "clearance_m": excess.distance_m}
    return report("LOCAL_SPEED", message, link=link, zone=zone, time_s=time_s, **detail)


def _over_a_joint_cap(
    cap: _JointCap, message: str, joint: str, value: float, limit: float, time_s: float
) -> list[Violation]:
    return report(cap.code, message, joint=joint, value=value, limit=limit, time_s=time_s)


def _tcp_and_fastest(movement: Movement) -> Array:
    return np.column_stack((movement.tcp_speed_mps, movement.link_speeds_mps.max(axis=1)))
