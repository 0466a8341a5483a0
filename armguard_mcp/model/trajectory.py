"""Joint trajectories, interpolated as joint_trajectory_controller does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armguard_mcp.model.rotations import Array, Vector

# A segment's power coefficients in s = elapsed / duration, from its rise and its end derivatives with respect to s.
_CUBIC = np.array([[0.0, 1, 0], [3, -2, -1], [-2, 1, 1]])
_QUINTIC = np.array(
    [[0, 1, 0, 0, 0], [0, 0, 0, 0.5, 0], [10, -6, -4, -1.5, 0.5], [-15, 8, 7, 1.5, -1], [6, -3, -3, -0.5, 0.5]]
)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Timed points, one row each. Positions alone give straight segments, velocities cubics, and both quintics.

    Construction checks nothing, because a malformed trajectory has to reach the envelope. A null move is one point at
    time 0.
    """

    joint_names: tuple[str, ...]
    times_s: Array
    positions_rad: Array
    velocities_radps: Array | None = None
    accelerations_radps2: Array | None = None

    @property
    def duration_s(self) -> float:
        """The time of the last point."""
        return float(self.times_s[-1]) if len(self.times_s) else 0.0

    @cached_property
    def coefficients(self) -> Array:
        """Each segment as a polynomial in its own s from 0 to 1: (degree + 1, segments, joints), constant first."""
        q, qd, qdd = self.positions_rad, self.velocities_radps, self.accelerations_radps2
        rise = q[1:] - q[:-1]
        if qd is None:
            return np.array([q[:-1], rise])
        spans_s = (self.times_s[1:] - self.times_s[:-1])[:, None]
        ends = [rise, qd[:-1] * spans_s, qd[1:] * spans_s]
        if qdd is not None:
            ends += [qdd[:-1] * spans_s**2, qdd[1:] * spans_s**2]
        higher = (_CUBIC if qdd is None else _QUINTIC) @ np.array(ends).reshape(len(ends), -1)
        return np.concatenate((q[None, :-1], higher.reshape(len(ends), *rise.shape)))

    def sample(self, times_s: float | Vector) -> tuple[Array, Array, Array]:
        """Positions, velocities and accelerations, each (..., joints). Outside its times the trajectory holds still."""
        times = np.asarray(times_s, dtype=float)
        if len(self.times_s) == 1:
            still = np.zeros((*times.shape, self.positions_rad.shape[1]))
            return still + self.positions_rad[0], still, still.copy()
        within = np.minimum(np.maximum(times, self.times_s[0]), self.times_s[-1])
        segment = self.times_s[1:-1].searchsorted(within, side="right")
        start_s = self.times_s[segment]
        s = (within - start_s) / (self.times_s[segment + 1] - start_s)
        terms = self._derivative_coefficients[segment]
        values = (s[..., None, None] ** np.arange(terms.shape[-2]) @ terms).reshape(*times.shape, 3, -1)
        values[..., 1:, :] *= (within == times)[..., None, None]
        return values[..., 0, :], values[..., 1, :], values[..., 2, :]

    @cached_property
    def _derivative_coefficients(self) -> Array:
        """Position, velocity and acceleration side by side, as (segments, degree + 1, 3 x joints)."""
        position = self.coefficients.transpose(1, 0, 2)
        rates = np.arange(1, position.shape[1])[:, None] / np.diff(self.times_s)[:, None, None]
        velocity, acceleration = np.zeros(position.shape), np.zeros(position.shape)
        velocity[:, :-1] = position[:, 1:] * rates
        acceleration[:, :-1] = velocity[:, 1:] * rates
        return np.concatenate((position, velocity, acceleration), axis=2)


def standing(joint_names: tuple[str, ...], q: Array) -> Trajectory:
    """The null move."""
    return Trajectory(joint_names, np.zeros(1), q[None].copy(), np.zeros((1, len(q))), np.zeros((1, len(q))))


def joined(legs: Sequence[Trajectory]) -> Trajectory:
    """Legs that run from rest to rest, one after another. A leg with no accelerations gets those of its spline."""
    if len(legs) == 1:
        return legs[0]
    starts_s = np.cumsum([0.0, *(leg.duration_s for leg in legs[:-1])])
    times_s = np.concatenate([[0.0], *(leg.times_s[1:] + start_s for leg, start_s in zip(legs, starts_s, strict=True))])
    given = [(leg.positions_rad, leg.velocities_radps, leg.accelerations_radps2) for leg in legs]
    states = [
        np.array(leg.sample(leg.times_s) if state[2] is None else state) for leg, state in zip(legs, given, strict=True)
    ]
    points = np.concatenate([states[0][:, :1], *(state[:, 1:] for state in states)], axis=1)
    return Trajectory(legs[0].joint_names, times_s, *points)
