"""Turns paths into trajectories whose spline stays within the caps.

A *path* is a `Trajectory` whose "time" is progress, from 0 to 1. Each one is run from rest to rest.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, joined, standing
from armguard_mcp.planning.caps import RAMP_S, Caps, sample_times, stretched
from armguard_mcp.planning.profiles import Cruise, Profile, Varying

NULL_MOVE_RAD = 1e-9
# The caps are read at these steps of the arm's travel and of the path's direction, and more finely where they jump.
_READ_EVERY_M, _READ_EVERY_RAD = 0.03, 0.3
_FEWEST_READINGS, _MOST_READINGS = 5, 400
_JUMP = 1.12
_FINER = np.arange(1, 4) / 4
_MOST_HELD = 1.3
_HAND_M = 0.1
# Dense at both ends, where the ramps are and where a joint comes closest to its limit.
_END_GRID = (1 - np.cos(np.linspace(0.0, math.pi, 65))) / 2
# One cruising rate serves unless it takes this many times as long as following the limit.
_CRUISE_WASTE = 1.12
_PATH_TOLERANCE_M = 3e-4
_REFINEMENTS = 7
_ENDS = np.array([0.0, 1.0])
_EITHER_SIDE = np.array([[-2e-9], [2e-9]])


class _Loads(NamedTuple):
    """`Caps.speed_load` along a path: the least time per unit of progress. Reading it is costly, so it is done once."""

    progress: Array
    times_s: Array

    def at(self, progress: Array) -> Array:
        return np.interp(progress, self.progress, self.times_s)


def time_corners(corners: Sequence[Array], caps: Caps) -> Trajectory:
    """Run straight in joint space from each posture to the next, stopping at each."""
    legs = [_time_straight(a, b, caps) for a, b in pairwise(corners) if np.abs(b - a).max() > NULL_MOVE_RAD]
    return joined(legs) if legs else standing(caps.arm.joint_names, corners[0])


def time_paths(start: Array, paths: Sequence[Trajectory], caps: Caps) -> Trajectory:
    """Run curved paths one after another, stopping between them."""
    return joined([_time_curve(path, caps) for path in paths]) if paths else standing(caps.arm.joint_names, start)


def _time_straight(start: Array, goal: Array, caps: Caps) -> Trajectory:
    rise = goal - start
    caps, path = caps.attainable_along(goal, rise), Trajectory(caps.arm.joint_names, _ENDS, np.array([start, goal]))
    count = _readings(math.hypot(*rise * _levers_m(caps.arm)) / _READ_EVERY_M)
    progress = np.arange(count) / (count - 1)
    loads = _loads(path, caps, progress, caps.speed_load(start + progress[:, None] * rise, rise))
    slowest_s = float(loads.times_s.max())
    cruise = Cruise(1 / slowest_s, 1 / max(float((np.abs(rise) / caps.acceleration_radps2).max()), RAMP_S * slowest_s))
    if not _is_efficient(cruise, loads):
        return _time_by_loads(path, loads, caps)
    positions = start + cruise.progress * rise
    positions[-1] = goal
    velocities = cruise.rates * rise + 0.0  # the sum turns -0.0 into 0.0
    return Trajectory(caps.arm.joint_names, cruise.times_s, positions, velocities, np.zeros(positions.shape))


def _time_curve(path: Trajectory, caps: Caps) -> Trajectory:
    grid = np.union1d(path.times_s, _END_GRID)
    q, tangents, _ = path.sample(grid)
    caps, levers_m = caps.attainable_along(q, tangents), _levers_m(caps.arm)
    ways = tangents * levers_m / (np.linalg.norm(tangents * levers_m, axis=1, keepdims=True) + 1e-30)
    steps = np.linalg.norm(np.diff(q * levers_m, axis=0), axis=1) / _READ_EVERY_M
    steps += np.linalg.norm(np.diff(ways, axis=0), axis=1) / _READ_EVERY_RAD
    marks = np.append(0.0, steps.cumsum())
    progress = np.interp(np.linspace(0.0, marks[-1], _readings(marks[-1])), marks, grid)
    return _time_by_loads(path, _loads(path, caps, progress, caps.speed_load(*path.sample(progress)[:2])), caps)


def _time_by_loads(path: Trajectory, loads: _Loads, caps: Caps) -> Trajectory:
    grid = np.unique(np.concatenate((path.times_s, _END_GRID, loads.progress)).round(9))
    caps = caps.of_joints()
    top_rates, accelerations = _path_limits(path, grid, loads, caps)
    cruise = Cruise(float(top_rates.min()), float(accelerations.min()))
    varying = Varying(grid, top_rates, accelerations)
    return _fitted(path, cruise if cruise.times_s[-1] <= 1.03 * varying.times_s[-1] else varying, loads, caps)


@lru_cache(1)
def _levers_m(arm: Arm) -> Array:
    """About how far each joint is from the furthest point that it moves."""
    steps_m = np.linalg.norm([*arm.body_origins[1:, :3, 3], arm.tcp_offset[:3, 3]], axis=1)
    levers_m: Array = steps_m[::-1].cumsum()[::-1] + _HAND_M
    return levers_m


def _readings(steps: float) -> int:
    return min(max(int(steps) + 2, _FEWEST_READINGS), _MOST_READINGS)


def _loads(path: Trajectory, caps: Caps, progress: Array, times_s: Array) -> _Loads:
    """Add readings where these jump, as near an obstacle, and hold each high one out to its neighbours there."""
    if not len(jumps := np.flatnonzero(np.abs(np.diff(np.log(times_s))) > math.log(_JUMP))):
        return _Loads(progress, times_s)
    more = (progress[jumps, None] + np.diff(progress)[jumps, None] * _FINER).ravel()
    progress, times_s = np.append(progress, more), np.append(times_s, caps.speed_load(*path.sample(more)[:2]))
    order = progress.argsort()
    padded_s = times_s[np.concatenate((order[:1], order, order[-1:]))]
    highest_s = np.maximum(np.maximum(padded_s[:-2], padded_s[2:]), padded_s[1:-1])
    return _Loads(progress[order], np.minimum(highest_s, _MOST_HELD * padded_s[1:-1]))


def _is_efficient(cruise: Cruise, loads: _Loads) -> bool:
    """Whether a rate that followed the limits would gain little."""
    least_s = float(np.diff(loads.progress).dot(loads.times_s[1:] + loads.times_s[:-1])) / 2
    is_short = len(cruise.times_s) == 3 and loads.times_s.max() < 2 * least_s
    return bool(is_short or cruise.times_s[-1] <= _CRUISE_WASTE * (least_s + cruise.times_s[1]))


def _path_limits(path: Trajectory, grid: Array, loads: _Loads, caps: Caps) -> tuple[Array, Array]:
    """The greatest rate of progress, and the greatest change of that rate, at each grid point."""
    q, tangents, _ = path.sample(grid)
    bends = np.abs(path.sample(grid + _EITHER_SIDE)[2]).max(axis=0)  # they jump where a blend begins and ends
    times_s, levers_m = np.maximum(loads.at(grid), caps.speed_load(q, tangents)), _levers_m(caps.arm)
    # A place that slows the arm need not slow its braking for that place.
    ramps = RAMP_S * np.minimum(times_s, _MOST_HELD * np.median(times_s))
    # A change of direction rings the arm as a ramp does.
    turning = np.linalg.norm(bends * levers_m, axis=1) / (np.linalg.norm(tangents * levers_m, axis=1) + 1e-30)
    times_s = np.maximum(times_s, np.sqrt(turning * ramps))
    slopes, bends = np.abs(tangents) / caps.acceleration_radps2, bends / caps.acceleration_radps2
    # Bending may take half of a joint's acceleration. Nor can the rate pass what a whole path of speeding up gives.
    top_rates = 1 / np.maximum(np.maximum(times_s, np.sqrt(2 * bends.max(axis=1))), math.sqrt(slopes.max(axis=1).min()))
    return top_rates, 1 / np.maximum((slopes / (1 - bends * top_rates[:, None] ** 2)).max(axis=1), ramps)


def _fitted(path: Trajectory, profile: Profile, loads: _Loads, caps: Caps) -> Trajectory:
    """Put points on the timed path, adding more only where the spline between them strays or overshoots."""
    times_s = profile.times_s
    for _ in range(_REFINEMENTS):
        progress, rates, changes = profile.at(times_s)
        progress[[0, -1], 0] = _ENDS
        rates[[0, -1]] = changes[[0, -1]] = 0.0
        q, velocities, accelerations = _states(path, progress, rates, changes)
        q[[0, -1]] = path.positions_rad[[0, -1]]
        trajectory = Trajectory(path.joint_names, times_s, q, velocities + 0.0, accelerations + 0.0)

        samples_s = sample_times(times_s)
        states = trajectory.sample(samples_s)
        reached, rate, _ = Trajectory(("s",), times_s, progress, rates, changes).sample(samples_s)
        slowdown = np.maximum(caps.segment_slowdowns(times_s, states), (rate * loads.at(reached)).max(axis=(1, 2)))
        stray_m = np.abs(states[0] - path.sample(reached[..., 0])[0]).sum(axis=-1).max(axis=1) * caps.arm.reach_m
        split = (stray_m > _PATH_TOLERANCE_M) | (rate.min(axis=(1, 2)) < -1e-9 * rates.max())
        over = np.flatnonzero(slowdown > 1.03)
        if len(over):
            law = profile.at(samples_s[over])
            ideal = np.maximum(caps.slowdown(*_states(path, *law)), (law[1] * loads.at(law[0]))[..., 0]).max(axis=1)
            split[over] |= slowdown[over] > 1.03 * ideal
        if not split.any():
            break
        times_s = np.sort(np.concatenate((times_s, (times_s[:-1] + times_s[1:])[split] / 2)))
    return stretched(trajectory, max(float(slowdown.max()), 1.0))


def _states(path: Trajectory, progress: Array, rates: Array, changes: Array) -> tuple[Array, Array, Array]:
    q, tangents, bends = path.sample(np.clip(progress[..., 0], 0.0, 1.0))
    return q, tangents * rates, tangents * changes + bends * rates**2
