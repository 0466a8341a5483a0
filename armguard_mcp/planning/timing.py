"""Turns paths into trajectories whose spline stays within the caps.

A *path* is a `Trajectory` whose "time" is progress, from 0 to 1. Each one is run from rest to rest.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, joined, standing
from armguard_mcp.planning.caps import Caps, sample_times, stretched
from armguard_mcp.planning.profiles import Cruise, Profile, Varying

NULL_MOVE_RAD = 1e-9
_SAMPLE_STEP_RAD = 0.05
_EVEN_GRIDS = [np.linspace(0.0, 1.0, count)[:, None] for count in (5, 9, 17, 33, 65)]
# Dense at both ends, where the ramps are and where a joint comes closest to its limit.
_END_GRID = (1 - np.cos(np.linspace(0.0, math.pi, 65))) / 2
# One cruising rate serves unless it takes this many times as long as following the limit.
_CRUISE_WASTE = 1.15
_PATH_TOLERANCE_M = 3e-4
_REFINEMENTS = 7
_ENDS = np.array([0.0, 1.0])
_EITHER_SIDE = np.array([[-2e-9], [2e-9]])


def time_corners(corners: Sequence[Array], caps: Caps) -> Trajectory:
    """Run straight in joint space from each posture to the next, stopping at each."""
    legs = [_time_straight(a, b, caps) for a, b in pairwise(corners) if np.abs(b - a).max() > NULL_MOVE_RAD]
    return joined(legs) if legs else standing(caps.arm.joint_names, corners[0])


def time_paths(start: Array, paths: Sequence[Trajectory], caps: Caps) -> Trajectory:
    """Run curved paths one after another, stopping between them."""
    return joined([_time_curve(path, caps) for path in paths]) if paths else standing(caps.arm.joint_names, start)


def _time_straight(start: Array, goal: Array, caps: Caps) -> Trajectory:
    rise = goal - start
    distances = np.abs(rise)
    wanted = distances.max() / _SAMPLE_STEP_RAD
    q = start + rise * next((grid for grid in _EVEN_GRIDS if len(grid) > wanted), _EVEN_GRIDS[-1])
    caps = caps.attainable_along(goal, rise)
    loads = caps.speed_load(q, rise)
    cruise = Cruise(1 / float(loads.max()), 1 / float((distances / caps.acceleration_radps2).max()))
    if not _is_efficient(cruise, loads):
        path = Trajectory(caps.arm.joint_names, _ENDS, np.array([start, goal]))
        return _fitted(path, Varying(_END_GRID, *_path_limits(path, _END_GRID, caps)), caps)
    positions = start + cruise.progress * rise
    positions[-1] = goal
    velocities = cruise.rates * rise + 0.0  # the sum turns -0.0 into 0.0
    return Trajectory(caps.arm.joint_names, cruise.times_s, positions, velocities, np.zeros(positions.shape))


def _time_curve(path: Trajectory, caps: Caps) -> Trajectory:
    grid = np.union1d(path.times_s.round(9), _END_GRID.round(9))
    caps = caps.attainable_along(*path.sample(grid)[:2])
    top_rates, accelerations = _path_limits(path, grid, caps)
    cruise = Cruise(float(top_rates.min()), float(accelerations.min()))
    even = _EVEN_GRIDS[-1][:, 0]
    steady = float(accelerations.max() / accelerations.min()) < _CRUISE_WASTE**2
    steady = steady and _is_efficient(cruise, np.interp(even, grid, 1 / top_rates))
    return _fitted(path, cruise if steady else Varying(grid, top_rates, accelerations), caps)


def _is_efficient(cruise: Cruise, loads: Array) -> bool:
    """Whether a rate that followed the limits, given as evenly spread times per unit of progress, would gain little."""
    ramp_s = float(cruise.times_s[1])
    return len(cruise.times_s) == 3 or float(cruise.times_s[-1]) <= _CRUISE_WASTE * (
        float(loads.sum()) / len(loads) + ramp_s
    )


def _path_limits(path: Trajectory, grid: Array, caps: Caps) -> tuple[Array, Array]:
    """The greatest rate of progress, and the greatest change of that rate, at each grid point."""
    q, tangents, _ = path.sample(grid)
    bends = np.abs(path.sample(grid + _EITHER_SIDE)[2]).max(axis=0)  # they jump where a blend begins and ends
    slopes, bends = np.abs(tangents) / caps.acceleration_radps2, bends / caps.acceleration_radps2
    # Bending may take half of a joint's acceleration. Nor can the rate pass what a whole path of speeding up gives.
    loads = np.maximum(caps.speed_load(q, tangents), np.sqrt(2 * bends.max(axis=1)))
    top_rates = 1 / np.maximum(loads, math.sqrt(slopes.max(axis=1).min()))
    return top_rates, 1 / (slopes / (1 - bends * top_rates[:, None] ** 2) + 1e-30).max(axis=1)


def _fitted(path: Trajectory, profile: Profile, caps: Caps) -> Trajectory:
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
        slowdown = caps.segment_slowdowns(times_s, states)
        reached, rate, _ = Trajectory(("s",), times_s, progress, rates, changes).sample(samples_s)
        stray_m = np.abs(states[0] - path.sample(reached[..., 0])[0]).sum(axis=-1).max(axis=1) * caps.arm.reach_m
        split = (stray_m > _PATH_TOLERANCE_M) | (rate.min(axis=(1, 2)) < -1e-9 * rates.max())
        over = np.flatnonzero(slowdown > 1.03)
        if len(over):
            ideal = caps.slowdown(*_states(path, *profile.at(samples_s[over]))).max(axis=1)
            split[over] |= slowdown[over] > 1.03 * ideal
        if not split.any():
            break
        times_s = np.sort(np.concatenate((times_s, (times_s[:-1] + times_s[1:])[split] / 2)))
    return stretched(trajectory, max(float(slowdown.max()), 1.0))


def _states(path: Trajectory, progress: Array, rates: Array, changes: Array) -> tuple[Array, Array, Array]:
    q, tangents, bends = path.sample(np.clip(progress[..., 0], 0.0, 1.0))
    return q, tangents * rates, tangents * changes + bends * rates**2
