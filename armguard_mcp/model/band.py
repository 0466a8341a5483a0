"""The postures through which a stroke may take the arm: a path, and every depth below it down to a second path."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, joined

HOLD_S = 0.3
"""How long a stretch keeps its rates before it brakes. Unless another replaces it, the arm then stands."""
_STEP_S = 0.05


class Place(NamedTuple):
    """A point of a band and its rates. `along_s` is the time on its path, whose rate is a share of full speed."""

    along_s: float = 0.0
    depth_m: float = 0.0
    share: float = 0.0
    sinking_mps: float = 0.0


@dataclass(frozen=True, eq=False)
class Band:
    """A posture at a depth lies on the straight line, in joint space, from `top` to `bottom` at the same time.

    Attributes:
        depth_m: How far the TCP is from the one to the other.
        contact_m: The depth at which the hand is expected to meet something.
        due_s: The time at which the path reaches its goal. What follows is there to make up for the arm's give.
        plunge_mps: The highest rate at which the depth changes.
        ramp_s: How long any change of rate takes.
    """

    top: Trajectory
    bottom: Trajectory
    depth_m: float
    contact_m: float
    due_s: float
    plunge_mps: float
    ramp_s: float

    @property
    def length_s(self) -> float:
        return self.top.duration_s

    def layer(self, depth_m: float) -> Trajectory:
        """The whole path at one depth, at full speed."""
        top, bottom = (np.array(each.sample(each.times_s)) for each in (self.top, self.bottom))
        states = top + depth_m / self.depth_m * (bottom - top)
        states[1:, [0, -1]] = 0.0
        return Trajectory(self.top.joint_names, self.top.times_s, *states)

    def plunge(self, along_s: float, from_m: float, to_m: float) -> Trajectory:
        """From one depth to another at one point of the path, at full speed."""
        cruise_s = max(abs(to_m - from_m) / self.plunge_mps, 2 * self.ramp_s)
        times_s = np.array([0.0, self.ramp_s, cruise_s, cruise_s + self.ramp_s])
        shares = np.array([0.0, self.ramp_s / 2, cruise_s - self.ramp_s / 2, cruise_s]) / cruise_s
        rates_mps = np.array([0.0, 1.0, 1.0, 0.0]) * (to_m - from_m) / cruise_s
        states = self.states(np.column_stack(([along_s] * 4, from_m + shares * (to_m - from_m), [0.0] * 4, rates_mps)))
        return Trajectory(self.top.joint_names, times_s, *states, np.zeros_like(states[0]))

    def nominal(self) -> Trajectory:
        """In to the expected contact, along, and out."""
        depth_m = self.contact_m
        return joined([self.plunge(0.0, 0.0, depth_m), self.layer(depth_m), self.plunge(self.length_s, depth_m, 0.0)])

    def states(self, places: Array) -> tuple[Array, Array]:
        """Positions and velocities for rows of `Place`. Whatever the rows hold, the positions lie in the band."""
        along_s, depths_m, shares, sinking_mps = places.T
        (top, top_rates, _), (bottom, bottom_rates, _) = self.top.sample(along_s), self.bottom.sample(along_s)
        weights = np.clip(depths_m / self.depth_m, 0.0, 1.0)[:, None]
        velocities = shares[:, None] * (top_rates + weights * (bottom_rates - top_rates))
        return top + weights * (bottom - top), velocities + sinking_mps[:, None] / self.depth_m * (bottom - top)


class Stretch:
    """The next half second in a band: from a place to the rates that are wanted, as far as they are allowed, then rest.

    The shares of the two full speeds add up to at most one, so no point moves faster than in a layer or a plunge.
    """

    def __init__(self, band: Band, start: Place, share: float, sinking_mps: float) -> None:
        ramp_s = band.ramp_s
        resting_m = start.depth_m + start.sinking_mps * ramp_s / 2
        within_mps = np.array([-resting_m, band.depth_m - resting_m]) / (ramp_s + HOLD_S)
        share, sinking_mps = np.nan_to_num((share, sinking_mps))
        sinking_mps = float(np.clip(np.clip(sinking_mps, *within_mps), -band.plunge_mps, band.plunge_mps))
        wanted = np.clip(share, 0.0, 1 - abs(sinking_mps) / band.plunge_mps), sinking_mps
        spans_s, rates = np.array([ramp_s, HOLD_S, ramp_s]), np.array([start[2:], wanted, wanted, (0.0, 0.0)])
        points = np.cumsum([start[:2], *(spans_s[:, None] * (rates[1:] + rates[:-1]) / 2)], axis=0)
        self._band, self._way = band, Trajectory(("along", "depth"), np.cumsum([0.0, *spans_s]), points, rates)
        self.duration_s = self._way.duration_s

    def place_at(self, time_s: float) -> Place:
        along_s, depth_m, *rates = self._places(np.array([max(time_s, 0.0)]))[0].tolist()
        return Place(min(along_s, self._band.length_s), depth_m, *rates)

    def trajectory(self) -> Trajectory:
        times_s = np.linspace(0.0, self.duration_s, min(round(self.duration_s / _STEP_S), 50) + 1)
        positions_rad, velocities_radps = self._band.states(self._places(times_s))
        velocities_radps[-1] = 0.0
        return Trajectory(self._band.top.joint_names, times_s, positions_rad, velocities_radps)

    def _places(self, times_s: Array) -> Array:
        return np.hstack(self._way.sample(times_s)[:2])
