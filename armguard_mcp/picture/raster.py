"""The one rasteriser: which triangle is nearest at each pixel, and how near. It needs numpy alone."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.rotations import Array

# A pixel's key is its nearness, as the bits of a float, with the triangle's number in place of the last few. Positive
# floats sort as their bits do, so the greatest key is that of the nearest triangle.
_NUMBER_BITS = 24
_NUMBER_MASK = (1 << _NUMBER_BITS) - 1
_BATCH_PX = 32_768  # this fits the cache, and no other thread waits long for the interpreter


class Raster(NamedTuple):
    """The window of a picture that some triangles reach, with its corner at `left` and `top`."""

    left: int
    top: int
    keys: NDArray[np.int64]

    @property
    def window(self) -> tuple[slice, slice]:
        """Its rows and columns in the picture."""
        return np.s_[self.top : self.top + self.keys.shape[0], self.left : self.left + self.keys.shape[1]]

    @property
    def numbers(self) -> NDArray[np.int64]:
        """Each pixel's triangle, counted from 1. It is 0 where there is none."""
        return self.keys & _NUMBER_MASK

    @property
    def nearness(self) -> Array:
        """Each pixel's nearness, to nine digits. It is 0 where there is no triangle."""
        return self.keys.view(np.float64)


def rasterise(screen: Array, size_px: tuple[int, int]) -> Raster:
    """Sample triangles at the pixels' centres, which have whole coordinates.

    Args:
        screen: (triangles, 3 corners, 3), each corner a column, a row and a positive nearness. Nearness must be linear
            across the image of a plane, as one over the depth is.
    """
    top_down = np.take_along_axis(screen, screen[..., 1].argsort(axis=1)[..., None], axis=1)
    (x0, y0, n0), (x1, y1, n1), (x2, y2, n2) = np.ascontiguousarray(top_down.transpose(1, 2, 0))
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    first, end = np.ceil([y0, y2]).clip(0, size_px[1]).astype(int)
    heights = (end - first) * (np.abs(area) > 1e-9)
    with np.errstate(divide="ignore", invalid="ignore"):  # in edges and triangles that span no row
        long, upper, lower = (x2 - x0) / (y2 - y0), (x1 - x0) / (y1 - y0), (x2 - x1) / (y2 - y1)
        across = ((n1 - n0) * (y2 - y0) - (n2 - n0) * (y1 - y0)) / area
        down = ((n2 - n0) * (x1 - x0) - (n1 - n0) * (x2 - x0)) / area

    # One span for each row of each triangle.
    owner = np.repeat(np.arange(len(screen)), heights)
    rows = np.arange(len(owner)) + (first - heights.cumsum() + heights)[owner]
    below_top, below_middle = rows - y0[owner], rows - y1[owner]
    one = x0[owner] + below_top * long[owner]
    other = x1[owner] + below_middle * np.where(below_middle < 0, upper[owner], lower[owner])
    starts, ends = np.ceil([np.minimum(one, other), np.maximum(one, other)]).clip(0, size_px[0]).astype(int)
    if not len(kept := np.flatnonzero(ends > starts)):
        return Raster(0, 0, np.zeros((0, 0), np.int64))
    owner, rows, starts, widths = owner[kept], rows[kept], starts[kept], (ends - starts)[kept]
    slopes = across[owner]
    at_start = n0[owner] + slopes * (starts - x0[owner]) + down[owner] * below_top[kept]

    left, top = int(starts.min()), int(rows.min())
    keys = np.zeros((rows.max() + 1 - top, (starts + widths).max() - left), np.int64)
    places, before = (rows - top) * keys.shape[1] + starts - left, widths.cumsum() - widths
    cuts = np.searchsorted(before, np.arange(0, before[-1] + _BATCH_PX + 1, _BATCH_PX))
    for batch in (np.s_[low:high] for low, high in pairwise(cuts.tolist()) if high > low):
        counts, skipped = widths[batch], before[batch] - before[batch.start]
        steps = np.arange(skipped[-1] + counts[-1])
        nearness = np.repeat(slopes[batch], counts) * steps
        nearness += np.repeat(at_start[batch] - slopes[batch] * skipped, counts)
        found = (nearness.view(np.int64) & ~_NUMBER_MASK) | np.repeat(owner[batch] + 1, counts)
        np.maximum.at(keys.reshape(-1), np.repeat(places[batch] - skipped, counts) + steps, found)
    return Raster(left, top, keys)


def in_front(triangles: Array, nearest: float) -> tuple[Array, NDArray[np.intp]]:
    """The parts of triangles whose z is at least `nearest`, as triangles, each with the index of its original."""
    is_in = triangles[..., 2] >= nearest
    counts = is_in.sum(axis=1)
    whole, cut = np.flatnonzero(counts == 3), np.flatnonzero(counts % 3)
    is_tip = counts[cut] == 1
    alone = (is_in[cut] == is_tip[:, None]).argmax(axis=1)
    a, b, c = (triangles[cut, (alone + turn) % 3] for turn in range(3))
    ab, ac = (a + (far - a) * ((nearest - a[:, 2:]) / (far - a)[:, 2:]) for far in (b, c))
    tips, halves = np.stack((a, ab, ac), axis=1), (np.stack(corners, axis=1) for corners in ((ab, b, c), (ab, c, ac)))
    pieces = [triangles[whole], tips[is_tip], *(half[~is_tip] for half in halves)]
    return np.concatenate(pieces), np.concatenate((whole, cut[is_tip], cut[~is_tip], cut[~is_tip]))
