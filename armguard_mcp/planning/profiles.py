"""Progress along a path against time: s from 0 to 1, from rest to rest, with continuous acceleration."""

import math
from typing import Protocol

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory

# Bounds the jerk of very short moves.
_SHORTEST_RAMP_S = 0.05
# The peak slope of the ramp 3x² - 2x³.
_RAMP_PEAK = 1.5
# The arm is a spring around its command. An average over about its period leaves it still.
_SPRING_PERIOD_S = 0.45
# A slope that takes this share of the acceleration.
_STEEP = 0.3


class Profile(Protocol):
    """A timing law."""

    times_s: Array
    """Times that a trajectory should have points at, from 0 to the duration."""

    def at(self, times_s: Array) -> tuple[Array, Array, Array]:
        """Progress and its first two derivatives, each with a trailing axis of length 1."""


class Cruise:
    """Ramp up, hold one rate, ramp down. A quintic spline through its three or four points is exactly this law."""

    def __init__(self, top_rate: float, acceleration: float) -> None:
        self.rate = min(top_rate, math.sqrt(acceleration / _RAMP_PEAK), 1 / _SHORTEST_RAMP_S)
        # A ramp far shorter than the whole would be lost in the rounding of its times.
        ramp_s = max(_RAMP_PEAK * self.rate / acceleration, _SHORTEST_RAMP_S, 1e-4 / self.rate)
        braking_s = 1 / self.rate
        if braking_s - ramp_s < 0.01 * ramp_s:
            times, progress, rates = [0.0, braking_s, 2 * braking_s], [0.0, 0.5, 1.0], [0.0, self.rate, 0.0]
        else:
            covered = self.rate * ramp_s / 2
            times = [0.0, ramp_s, braking_s, braking_s + ramp_s]
            progress, rates = [0.0, covered, 1 - covered, 1.0], [0.0, self.rate, self.rate, 0.0]
        self.times_s = np.array(times)
        self.progress = np.array(progress)[:, None]
        self.rates = np.array(rates)[:, None]

    def at(self, times_s: Array) -> tuple[Array, Array, Array]:
        """See `Profile`."""
        return Trajectory(("s",), self.times_s, self.progress, self.rates, np.zeros_like(self.rates)).sample(times_s)


class Varying:
    """The fastest law under limits that change along the path, smoothed by a moving average over time."""

    def __init__(self, progress: Array, top_rates: Array, accelerations: Array) -> None:
        steps = np.diff(progress)
        gains = 2 * steps * np.minimum(accelerations[:-1], accelerations[1:])
        rates = _fastest_rates(top_rates, gains)
        sharp_s = float((2 * steps / (rates[:-1] + rates[1:])).sum())
        ramp_s = min(float(rates.max() / accelerations.max()), sharp_s / 2)
        self._window_s = max(
            ramp_s / 2,
            min(float((rates / accelerations).max()), _SPRING_PERIOD_S, sharp_s / 3),
            _SHORTEST_RAMP_S,
            sharp_s / 200,
        )
        rates = _fastest_rates(_widened_dips(progress, rates, gains, self._window_s), gains)
        spans_s = 2 * steps / (rates[:-1] + rates[1:])
        changes = np.diff(rates) / spans_s
        areas = spans_s * (progress[:-1] + spans_s * (rates[:-1] / 2 + spans_s * changes / 6))
        self._starts_s = np.concatenate(([0.0], np.cumsum(spans_s)))
        self._cells = np.array([np.concatenate(([0.0], np.cumsum(areas))), progress, rates, np.append(changes, 0.0)])

        duration_s = float(self._starts_s[-1]) + self._window_s
        edge_s = min(self._window_s, duration_s / 4)
        self.times_s = np.concatenate(
            ([0.0], np.linspace(edge_s, duration_s - edge_s, 4 + len(steps) // 32), [duration_s])
        )

    def at(self, times_s: Array) -> tuple[Array, Array, Array]:
        """See `Profile`."""
        progress, rate, acceleration = (self._sharp(times_s) - self._sharp(times_s - self._window_s)) / self._window_s
        return np.clip(progress, 0.0, 1.0)[..., None], rate[..., None], acceleration[..., None]

    def _sharp(self, times_s: Array) -> Array:
        """The unsmoothed law's integral, value and rate."""
        times_s = np.maximum(times_s, 0.0)
        cell = self._starts_s.searchsorted(times_s, side="right") - 1
        t = times_s - self._starts_s[cell]
        area, progress, rate, change = self._cells[:, cell]
        return np.array(
            [
                area + t * (progress + t * (rate / 2 + t * change / 6)),
                progress + t * (rate + t * change / 2),
                rate + t * change,
            ]
        )


def _fastest_rates(top_rates: Array, gains: Array) -> Array:
    """From rest to rest under `top_rates`, where each step may change the squared rate by its gain."""
    squared, gained = top_rates**2, np.concatenate(([0.0], gains.cumsum()))
    squared[[0, -1]] = 0.0
    speeding_up = np.minimum.accumulate(squared - gained) + gained
    braking = np.minimum.accumulate((squared + gained)[::-1])[::-1] - gained
    rates: Array = np.sqrt(np.clip(np.minimum(speeding_up, braking), 1e-12 * squared, squared))
    return rates


def _widened_dips(progress: Array, rates: Array, gains: Array, window_s: float) -> Array:
    """Hold the rate at the foot of each steep slope for half a window more, or the average would cut across it."""
    climbs = np.diff(rates**2) / gains
    is_foot = np.append(climbs > _STEEP, False) & np.append(False, climbs <= _STEEP)
    is_foot |= np.append(False, climbs < -_STEEP) & np.append(climbs >= -_STEEP, False)
    gained, feet = np.concatenate(([0.0], gains.cumsum())), np.flatnonzero(is_foot)
    before, after = np.interp(progress[feet] + np.outer((-0.5, 0.5), rates[feet] * window_s), progress, gained)
    beyond = np.maximum(np.maximum(before - gained[:, None], gained[:, None] - after), 0.0)
    widened: Array = np.minimum(rates, np.sqrt((rates[feet] ** 2 + beyond).min(axis=1, initial=np.inf)))
    return widened
