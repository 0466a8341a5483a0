"""Where on a support to set something down, so that there is room for more, and for the fingers to take each again."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from armguard_mcp.envelope.cell import things_of
from armguard_mcp.envelope.tasks import UP
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import extent_m
from armguard_mcp.model.rotations import Array, rotation_matrix

_FINGER_GAP_M = 0.045
_EDGE_M = 0.005
_SMALL_M = 0.15  # a support with less play than this to either side is filled from a corner
_STEP_M, _MOST_STEPS = 0.01, 30
_APART_M = 0.025
_RAISED_M = 0.002


def level_axes(box: SceneObject) -> Array:
    """The two axes of a box that are nearest to level, as rows of level unit vectors."""
    axes = np.array(sorted(rotation_matrix(box.xyzw).T, key=lambda axis: abs(axis[2]))[:2]) * (1.0, 1.0, 0.0)
    unit: Array = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return unit


def free_spots_m(
    load: SceneObject, support: SceneObject, objects: Sequence[SceneObject], least_gap_m: float
) -> Iterator[Array]:
    """Places for the centre of a load that is turned like this, as x and y.

    First come those with a finger's room all round, from the middle of a support that holds only one such load, from
    the nearest corner of a small one, and from below the load on a large one.
    """
    axes, steps_m = level_axes(support), _STEP_M * np.arange(-_MOST_STEPS, _MOST_STEPS + 1)
    firsts_m, lines_m = [], []
    for axis in axes:
        reach_m = np.ptp(extent_m(load, axis)) / 2
        play_m = max(np.ptp(extent_m(support, axis)) / 2 - reach_m - _EDGE_M, 0.0)
        first_m = np.clip(np.subtract(load.position_m, support.position_m) @ axis, -play_m, play_m)
        if play_m < _SMALL_M:
            first_m = math.copysign(play_m, first_m) if 2 * (play_m - reach_m) >= least_gap_m else 0.0
        firsts_m.append(first_m)
        lines_m.append(np.unique(np.clip(first_m + steps_m, -play_m, play_m)))
    grid_m = np.stack(np.meshgrid(*lines_m), axis=-1).reshape(-1, 2)
    spots_m = support.position_m + grid_m @ axes
    gaps_m = _gaps_m(load, spots_m, extent_m(support, UP)[1], objects)
    order = np.lexsort((np.linalg.norm(grid_m - firsts_m, axis=1), -gaps_m.round(3)))
    left_m = spots_m[order[gaps_m[order] >= least_gap_m], :2]
    while len(left_m):
        yield left_m[0]
        left_m = left_m[np.linalg.norm(left_m - left_m[0], axis=1) >= _APART_M]


def _gaps_m(load: SceneObject, spots_m: Array, ground_m: float, objects: Sequence[SceneObject]) -> Array:
    """For each spot, a lower bound on the level distance to what would stand beside the load, up to a finger's room."""
    gaps_m, height_m = np.full(len(spots_m), _FINGER_GAP_M), np.ptp(extent_m(load, UP))
    for other in (thing.source for found in objects for thing in things_of(found)):
        bottom_m, top_m = extent_m(other, UP)
        if top_m > ground_m + _RAISED_M and bottom_m < ground_m + height_m:
            axes = np.vstack((level_axes(load), level_axes(other)))
            reaches_m = [(np.ptp(extent_m(load, axis)) + np.ptp(extent_m(other, axis))) / 2 for axis in axes]
            gaps_m = np.minimum(gaps_m, (np.abs((spots_m - other.position_m) @ axes.T) - reaches_m).max(axis=1))
    return gaps_m
