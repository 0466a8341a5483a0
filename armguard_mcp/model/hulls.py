"""A link as a tree of convex hulls: the whole link at the root, convex pieces and single triangles at the leaves.

A hull is never computed. It is kept as the points that span it, which is all that a distance query needs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.pieces import Piece
from armguard_mcp.model.rotations import Array

Point: TypeAlias = Sequence[float]

_SLAB_M = 0.08
_MOST_SLABS = 6
_MOST_PRODUCTS = 2_000_000
_CLUSTER_POINTS, _CLUSTER_CELLS = 256, 8
_FEW_POINTS = 100
_OUTLINE_POINTS, _OUTLINE_CELLS = 400, 30
_SORTING_AXIS = np.sqrt([1.0, 2.0, 3.0])


@dataclass(frozen=True, eq=False)
class Hull:
    """The convex hull of some points of a link, grown by a radius.

    Attributes:
        points: Columns of x, y, z, 1. Each is a point of the link itself.
        split: Makes the smaller hulls that cover the same geometry. None where the hull *is* the geometry.
        shell: At the root of a mesh that is not convex, its triangles. The children cover only its surface.
    """

    points: Array
    radius_m: float = 0.0
    split: Callable[[], list["Hull"]] | None = None
    shell: Array | None = None
    is_group: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether every point of the hull belongs to the link."""
        return self.split is None

    @cached_property
    def children(self) -> list["Hull"]:
        """The next level of the tree, built on first use."""
        return self.split() if self.split else []

    @cached_property
    def centre(self) -> Array:
        """The middle of the bounding box, as x, y, z, 1."""
        centre: Array = (self.points.min(axis=1) + self.points.max(axis=1)) / 2
        return centre

    @cached_property
    def size_m(self) -> float:
        """The diagonal of the bounding box."""
        return math.hypot(*np.ptp(self.points, axis=1))

    @cached_property
    def outline(self) -> "Hull":
        """A hull of a few hundred points at most, which holds this one."""
        if self.points.shape[1] <= _OUTLINE_POINTS:
            return self
        cell_m = self.size_m / _OUTLINE_CELLS
        cells = np.unique(np.round(self.points[:3] / cell_m), axis=1)
        # A cell between two others of its column adds nothing.
        parts = np.diff(cells[:2], axis=1, prepend=np.nan, append=np.nan).any(axis=0)
        ends_m = cell_m * cells[:, parts[:-1] | parts[1:]]
        return Hull(np.insert(ends_m, 3, 1.0, axis=0), self.radius_m + cell_m * math.sqrt(3) / 2)

    def support(self, direction: Point) -> Point:
        """The point that lies farthest along a direction."""
        point: Point = self.points[:3, np.dot(direction, self.points[:3]).argmax()].tolist()
        return point

    def nearest(self, point: Point) -> Point:
        """The spanning point that is nearest to another point."""
        nearest: Point = self.points[:3, (self._half_squares - np.dot(point, self.points[:3])).argmin()].tolist()
        return nearest

    def extents(self, directions: Array) -> Array:
        """How far the hull reaches along each of some unit directions."""
        points = self.points[:3]
        if len(directions) * points.shape[1] <= _MOST_PRODUCTS:
            extents: Array = (directions @ points).max(axis=1)
        else:
            extents = _extents_by_clusters(points, directions)
        return extents + self.radius_m

    def encloses(self, point: Array) -> bool:
        """Whether a point is inside the shell. Rays vote, so holes and flipped triangles do not mislead it."""
        if self.shell is None or (np.abs(point - self.centre[:3]) > np.ptp(self.points[:3], axis=1) / 2).any():
            return False
        a, b, c = (self.shell - point).transpose(1, 0, 2)
        side = np.sign((a * np.cross(b, c)).sum(axis=1))[:, None]
        crossed = np.all([side * np.cross(u, v) @ _RAYS.T > 0 for u, v in ((a, b), (b, c), (c, a))], axis=0)
        return bool((crossed.sum(axis=0) % 2).mean() > 0.4)

    @cached_property
    def _half_squares(self) -> Array:
        squares: Array = (self.points[:3] ** 2).sum(axis=0) / 2
        return squares


def spread_directions(count: int) -> Array:
    """Unit vectors spread evenly over the sphere."""
    z = (2 * np.arange(count) + 1) / count - 1
    angles = (np.arange(count) + 1) * math.pi * (3 - math.sqrt(5))
    return np.column_stack((np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z))


_RAYS = spread_directions(32)


def hull_tree(pieces: Sequence[Piece]) -> Hull:
    """The tree over one or more pieces."""
    points = _columns(np.concatenate([piece.triangles for piece in pieces]))
    radius_m = max(piece.radius_m for piece in pieces)
    if len(pieces) > 1:
        halves = _halves(np.array([piece.triangles.mean(axis=(0, 1)) for piece in pieces]))
        return Hull(points, radius_m, lambda: [hull_tree([pieces[i] for i in half]) for half in halves], is_group=True)
    if pieces[0].convex:
        return Hull(points, radius_m)
    return Hull(points, split=partial(_surface_halves, pieces[0].triangles), shell=pieces[0].triangles)


def covering_spheres(pieces: Sequence[Piece]) -> Array:
    """A few spheres, as rows of x, y, z and radius, that together hold the pieces and their insides."""
    starts = np.concatenate([piece.triangles for piece in pieces])
    starts, ends = starts.reshape(-1, 3), np.roll(starts, 1, axis=1).reshape(-1, 3)
    axis = np.linalg.eigh(np.cov(starts.T))[1][:, -1]
    start_levels, end_levels = starts @ axis, ends @ axis
    slabs = min(max(1, round(float(np.ptp(start_levels)) / _SLAB_M)), _MOST_SLABS)
    cuts = np.linspace(start_levels.min(), start_levels.max(), slabs + 1)
    spheres = []
    for low, high in pairwise(cuts):
        # What lies between two planes is spanned by the corners there and the points where edges cross the planes.
        points = [starts[(low <= start_levels) & (start_levels <= high)]]
        for level in (low, high):
            crosses = (start_levels - level) * (end_levels - level) < 0
            share = (level - start_levels[crosses]) / (end_levels - start_levels)[crosses]
            points.append(starts[crosses] + share[:, None] * (ends - starts)[crosses])
        if len(inside := np.concatenate(points)):
            centre = (inside.min(axis=0) + inside.max(axis=0)) / 2
            radius_m = np.linalg.norm(inside - centre, axis=1).max() + max(piece.radius_m for piece in pieces)
            spheres.append([*centre, radius_m])
    return np.array(spheres)


def _surface_halves(triangles: Array) -> list[Hull]:
    parts = [triangles[half] for half in _halves(triangles.mean(axis=1)) if len(half)]
    return [Hull(_columns(part), split=partial(_surface_halves, part) if len(part) > 1 else None) for part in parts]


def _halves(centres: Array) -> list[NDArray[np.intp]]:
    order = centres[:, np.ptp(centres, axis=0).argmax()].argsort()
    return [order[: len(order) // 2], order[len(order) // 2 :]]


def distinct_corners(triangles: Array) -> Array:
    """The corners as rows, in order of first use. None is lost, though rarely one is repeated."""
    corners = triangles.reshape(-1, 3)
    if len(corners) < _FEW_POINTS:
        return np.array(list(dict.fromkeys(map(tuple, corners.tolist()))))
    order = (corners * _SORTING_AXIS).sum(axis=1).argsort()
    starts = np.flatnonzero(np.diff(corners[order], axis=0, prepend=np.nan).any(axis=1))
    distinct: Array = corners[np.sort(np.minimum.reduceat(order, starts))]
    return distinct


def _columns(triangles: Array) -> Array:
    corners = distinct_corners(triangles)
    columns = np.ones((4, len(corners)))
    columns[:3] = corners.T
    return columns


def _extents_by_clusters(points: Array, directions: Array) -> Array:
    """The same as trying every point, but a cluster is passed over where its bounding box cannot reach further."""
    low = points.min(axis=1, keepdims=True)
    cells = ((points - low) * (_CLUSTER_CELLS / max(float((points - low).max()), 1e-9))).astype(int)
    points = points[:, np.lexsort(cells)]
    extents: Array = (directions @ points[:, ::_CLUSTER_POINTS]).max(axis=1)
    for cluster in np.array_split(points, math.ceil(points.shape[1] / _CLUSTER_POINTS), axis=1):
        bounds = np.maximum(directions * cluster.min(axis=1), directions * cluster.max(axis=1)).sum(axis=1)
        open_ = np.flatnonzero(bounds > extents)
        extents[open_] = np.maximum(extents[open_], (directions[open_] @ cluster).max(axis=1))
    return extents
