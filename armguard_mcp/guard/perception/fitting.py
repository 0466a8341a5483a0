"""The upright box round the thing that stands at one pixel of a patch of measured points."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.rotations import Array

Mask = NDArray[np.bool_]

_LEVEL_M = 0.005  # points within this span of heights are taken for one surface
_LEAST_RISE_M = 0.0025
_LEAST_SHARE = 0.15
_MOST_SLOPE = 0.1
_GAP_PX = 5
_STEEPEST = 2.0  # depth gained for each step sideways
_FEWEST_POINTS = 12
_MOST_POINTS = 3000
_TRIMMED_PERCENT = 0.5


class NoFit(Exception):
    """Why no thing can be measured."""


class Fit(NamedTuple):
    """A box that is turned by `yaw_rad` about z, at most 45° either way. `pixels` marks the thing in the patch."""

    centre_m: Array
    yaw_rad: float
    size_m: Array
    pixels: Mask
    is_cut_off: bool
    is_partly_hidden: bool


def fit_box(points_m: Array, depths_m: Array, inside: Mask, aim_m: Array, pixel_m: float) -> Fit:
    """Find the surface round the thing, and take the points above it that are joined to the one nearest `aim_m`.

    Args:
        points_m: As (rows, columns, xyz) in the base frame, with NaN where there is no reading.
        inside: The box that was asked for. The rest of the patch is a rim round it.
        pixel_m: How far apart neighbouring points are, on a surface that faces the camera.
    """
    row, column = divmod(
        int(np.nan_to_num(np.linalg.norm(points_m - aim_m, axis=2), nan=np.inf).argmin()), inside.shape[1]
    )
    seed, edge = (row, column), np.ones(inside.shape, bool)
    edge[1:-1, 1:-1] = False
    known, found = np.isfinite(points_m[..., 2]), []
    for heights_m, rise_m in _supports(points_m, known & (edge | ~inside)):
        above, gap_m = points_m[..., 2] - heights_m > rise_m, max(_GAP_PX * pixel_m, 2 * rise_m)
        if above[seed]:
            pixels = _joined(points_m, above, seed, gap_m)
            found.append((bool((pixels & edge).any()), pixels, heights_m, rise_m, gap_m))
    if not found:
        raise NoFit("nothing at that pixel stands above a level surface round the box")
    is_cut_off, pixels, heights_m, rise_m, gap_m = min(found, key=lambda each: each[0])
    pixels = pixels & inside if is_cut_off else pixels
    if (count := int(pixels.sum())) < _FEWEST_POINTS:
        raise NoFit(f"only {count} depth readings lie on the thing, too few to measure it. Look from nearer")
    own_m, bottom_m = points_m[pixels], float(heights_m[pixels].mean())
    top_m = float(np.median(own_m[own_m[:, 2] >= np.percentile(own_m[:, 2], 98) - rise_m, 2]))
    is_sound = ~_are_flying(depths_m, max(_STEEPEST * pixel_m, rise_m))[pixels] | (own_m[:, 2] >= top_m - rise_m / 2)
    yaw_rad, middle_m, sides_m = _rectangle(own_m[is_sound][:: math.ceil(is_sound.sum() / _MOST_POINTS), :2])
    centre_m, size_m = np.append(middle_m, (top_m + bottom_m) / 2), np.append(sides_m, top_m - bottom_m)
    return Fit(centre_m, yaw_rad, size_m, pixels, is_cut_off, _is_behind_something(depths_m, pixels, gap_m))


def _supports(points_m: Array, rim: Mask) -> Iterator[tuple[Array, float]]:
    """Each level surface of the rim, largest first: its height under each point, and a rise beyond its noise."""
    rest_m = points_m[rim]
    fewest = max(_LEAST_SHARE * len(rest_m), _FEWEST_POINTS)
    while len(rest_m) >= fewest:
        levels_m = np.sort(rest_m[:, 2])
        lowest_m = levels_m[(np.searchsorted(levels_m, levels_m + _LEVEL_M) - np.arange(len(levels_m))).argmax()]
        on = (rest_m[:, 2] >= lowest_m) & (rest_m[:, 2] <= lowest_m + _LEVEL_M)
        if on.sum() < fewest:
            return
        terms = np.column_stack((rest_m[:, :2], np.ones(len(rest_m))))
        for _ in range(4):  # a camera that is calibrated a degree off sees a sloping table
            plane = np.linalg.lstsq(terms[on], rest_m[on, 2], rcond=None)[0]
            misses_m = np.abs(rest_m[:, 2] - terms @ plane)
            rise_m = max(_LEAST_RISE_M, 5 * float(np.median(misses_m[on])))
            on = misses_m <= rise_m
        if math.hypot(*plane[:2]) <= _MOST_SLOPE:
            yield points_m[..., :2] @ plane[:2] + plane[2], rise_m
        rest_m = rest_m[~on]


def _joined(points_m: Array, candidates: Mask, seed: tuple[int, int], gap_m: float) -> Mask:
    """Flood from the seed, along whole runs of rows and of columns in which no neighbours are far apart."""

    def runs(grid_m: Array, allowed: Mask) -> NDArray[np.intp]:
        starts = np.ones(allowed.shape, bool)
        starts[:, 1:] = ~(allowed[:, 1:] & allowed[:, :-1] & (np.linalg.norm(np.diff(grid_m, axis=1), axis=2) < gap_m))
        return starts.cumsum().reshape(starts.shape)

    both = runs(points_m, candidates), runs(points_m.transpose(1, 0, 2), candidates.T).T
    reached, count = np.zeros(candidates.shape, bool), 0
    reached[seed] = True
    while reached.sum() > count:
        count = int(reached.sum())
        for numbers in both:
            reached = np.isin(numbers, numbers[reached], kind="table")
    return reached


def _are_flying(depths_m: Array, step_m: float) -> Mask:
    """The readings that lie far from both neighbours, and between them: depth cameras smear an edge along the rays."""
    flying = np.zeros(depths_m.shape, bool)
    for grid_m, marks in ((depths_m, flying), (depths_m.T, flying.T)):
        steps_m = np.diff(grid_m, axis=0)
        is_steep = ~(np.abs(steps_m) <= step_m)  # or unknown
        marks[1:-1] |= is_steep[1:] & is_steep[:-1] & ~(steps_m[1:] * steps_m[:-1] < 0)
    return flying


def _rectangle(points_m: Array) -> tuple[float, Array, Array]:
    """The turn, middle and sides of the one with the shortest outline. Least area is ambiguous for an L of points."""
    flat_m, yaw_rad = points_m[:, 0] + 1j * points_m[:, 1], 0.0
    for offsets_deg in (np.arange(-45, 45, 3.0), np.arange(-3, 3, 0.2)):
        yaws_rad = (yaw_rad + np.radians(offsets_deg) + np.pi / 4) % (np.pi / 2) - np.pi / 4
        turned_m = np.exp(-1j * yaws_rad)[:, None] * flat_m
        low_m, high_m = np.percentile([turned_m.real, turned_m.imag], (_TRIMMED_PERCENT, 100 - _TRIMMED_PERCENT), 2)
        best = int((high_m - low_m).sum(axis=0).argmin())
        yaw_rad = float(yaws_rad[best])
    middle_m = complex(*(low_m + high_m)[:, best] / 2) * np.exp(1j * yaw_rad)
    return yaw_rad, np.array([middle_m.real, middle_m.imag]), (high_m - low_m)[:, best]


def _is_behind_something(depths_m: Array, pixels: Mask, gap_m: float) -> bool:
    """Whether the thing borders on points that are nearer to the camera."""
    count = 0
    for grid_m, own in ((depths_m, pixels), (depths_m.T, pixels.T)):
        further_m = np.diff(grid_m, axis=0) * np.diff(own.astype(int), axis=0)
        count += int((further_m > gap_m).sum())
    return count > 0.1 * math.sqrt(pixels.sum())
