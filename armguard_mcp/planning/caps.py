"""How fast one plan may move, and how far a trajectory is from that."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory

# The planner samples where the envelope proves, so it aims a little below each limit.
JOINT_HEADROOM = 0.99
SAMPLED_HEADROOM = 0.97
# The cap binds the measured speed, and the arm is a spring around its command, which overshoots a ramp's end speed.
POINT_HEADROOM = 0.87
RAMP_S = 0.55
"""The least time in which to gain the speed that is allowed, at the ramp's steepest. A sharper one rings the spring."""
_STANDSTILL_RADPS = 1e-3
_TINY = 1e-30
# The envelope holds a piece of a segment, about this long, to the lowest speed limit anywhere in it.
_PROOF_PIECE = 0.01
_SEGMENT_SHARES = np.linspace(0.0, 1.0, 17)


@dataclass(frozen=True, eq=False)
class Caps:
    """The limits that timing aims for, scaled and with headroom taken off."""

    arm: Arm
    speed_radps: Array
    acceleration_radps2: Array
    point_shares: Callable[[Array, Array, Array], Array] | None
    """`Envelope.speed_shares` under the plan's conditions: from postures, velocities and the shares so far."""
    tcp_speed_mps: float = math.inf
    """For a touch or an escape."""
    brakes: bool = True
    """Whether the URDF's position-dependent speed limits count."""

    def attainable_along(self, q: Array, directions: Array) -> Caps:
        """These caps, less the position-dependent ones if the path enters a band where they allow no speed at all.

        No timing can save such a path. Crawling along it would only add a false complaint about its duration.
        """
        stuck = (self._braking_limits_radps(q, directions) < _STANDSTILL_RADPS) & (np.abs(directions) > 1e-9)
        return replace(self, brakes=False) if stuck.any() else self

    def of_joints(self) -> Caps:
        """Only the caps on the joints, which cost far less to read."""
        return replace(self, point_shares=None, tcp_speed_mps=math.inf)

    def speed_load(self, q: Array, velocities: Array, lead_s: Array | float = 0.0) -> Array:
        """For each row, the greatest ratio of a joint's or a point's speed to what is allowed there.

        Position-dependent limits are read where the joint will be `lead_s` later.
        """
        limits = self.speed_radps
        if self.brakes:
            braking = np.maximum(self._braking_limits_radps(q + lead_s * velocities, velocities), _STANDSTILL_RADPS)
            limits = np.minimum(limits, SAMPLED_HEADROOM * braking)
        velocities = np.broadcast_to(velocities, q.shape)
        load = (np.abs(velocities) / limits).max(axis=-1)
        if self.tcp_speed_mps < math.inf:
            tcp = (self.arm.jacobian(q)[..., :3, :] @ velocities[..., None])[..., 0]
            load = np.maximum(load, np.sqrt((tcp * tcp).sum(axis=-1)) / self.tcp_speed_mps)
        if self.point_shares is None:
            return np.maximum(load, _TINY)
        rows = q.reshape(-1, q.shape[-1])
        shares = self.point_shares(rows, velocities.reshape(rows.shape), POINT_HEADROOM * load.ravel())
        return shares.reshape(load.shape) / POINT_HEADROOM + _TINY

    def segment_slowdowns(self, times_s: Array, states: tuple[Array, Array, Array]) -> Array:
        """The greatest `slowdown` in each segment, from a spline's states at `sample_times`."""
        lead_s = _PROOF_PIECE * np.diff(times_s)[:, None, None]
        factors: Array = self.slowdown(*states, lead_s).max(axis=1)
        return factors

    def slowdown(self, q: Array, velocities: Array, accelerations: Array, lead_s: Array | float = 0.0) -> Array:
        """For each row, the factor by which time must stretch to bring that state to the caps."""
        acceleration_load = (np.abs(accelerations) / self.acceleration_radps2).max(axis=-1)
        factor: Array = np.maximum(self.speed_load(q, velocities, lead_s), np.sqrt(acceleration_load))
        return factor

    def _braking_limits_radps(self, q: Array, directions: Array) -> Array:
        down, up = self.arm.speed_limits_radps(q)
        return np.where(directions > 0, up, down)


def sample_times(times_s: Array) -> Array:
    """Times spread over each segment between `times_s`, as (segments, samples)."""
    return times_s[:-1, None] + (np.diff(times_s) * (1 - 1e-9))[:, None] * _SEGMENT_SHARES


def stretched(trajectory: Trajectory, factor: float) -> Trajectory:
    """The same curve, taking `factor` times as long."""
    velocities, accelerations = trajectory.velocities_radps, trajectory.accelerations_radps2
    return Trajectory(
        trajectory.joint_names,
        trajectory.times_s * factor,
        trajectory.positions_rad,
        None if velocities is None else velocities / factor,
        None if accelerations is None else accelerations / factor**2,
    )
