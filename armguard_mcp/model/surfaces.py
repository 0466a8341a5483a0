"""A scene's mesh as patches of triangles. As in MoveIt, it is a surface with no inside, so it may enclose the arm."""

import itertools
import weakref
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from armguard_mcp.model.hulls import Hull, Point
from armguard_mcp.model.rotations import Array

_WHOLE_UP_TO_M = 0.2
_FLAT_M = 0.001
_MOST_SEARCHED_POINTS = 192
_CORNERS = np.array(list(itertools.product((False, True), repeat=3))).T
_ALIVE: "weakref.WeakValueDictionary[bytes, Surface]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles, ordered so that each half of a run lies apart from the other. Make one with `surface_of`.

    Equal triangles are one instance in each process, however often they arrive. So comparing two costs nothing, and
    their tree is built once.
    """

    data: bytes = field(repr=False)

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return surface_of, (self.data,)

    @property
    def triangles(self) -> Array:
        """As (count, 3 corners, xyz)."""
        return np.frombuffer(self.data).reshape(-1, 3, 3)

    @cached_property
    def hull(self) -> Hull:
        corners = self.triangles.reshape(-1, 3)
        points = np.ones((4, len(corners)))
        points[:3] = corners.T
        return _tree(points)


def surface_of(data: bytes) -> Surface:
    """The surface with these `Surface.data`."""
    return _ALIVE.setdefault(data, Surface(data))


def patches_of(triangles: Array, most: int) -> list[tuple[Array, Array, Surface]]:
    """Cut a mesh into patches with tight boxes, such as a room's walls: each box's centre and size, and its surface."""
    low, high = triangles.min(axis=1), triangles.max(axis=1)
    normals = np.abs(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]))
    traits = np.vstack(((low + high).T, normals.T / np.maximum(np.linalg.norm(normals, axis=1), 1e-30))).round(6)
    low, high = low.T.copy(), high.T.copy()

    def size_m(members: np.ndarray) -> Array:
        size: Array = high[:, members].max(axis=1) - low[:, members].min(axis=1)
        return size

    def rated(members: np.ndarray) -> tuple[float, np.ndarray]:
        size = size_m(members)
        return (float(size.prod()) if size.min() > _FLAT_M else 0.0), members

    patches = [rated(np.arange(len(triangles)))]
    is_large = np.linalg.norm(size_m(patches[0][1])) > _WHOLE_UP_TO_M
    while is_large and len(patches) < most and patches[-1][0]:
        members = patches.pop()[1]
        sides = [values > (values.min() + values.max()) / 2 for values in traits[:, members]]
        cuts = [[rated(members[side]), rated(members[~side])] for side in sides if side.any()]
        patches += min(cuts, key=lambda cut: cut[0][0] + cut[1][0], default=[(0.0, members)])
        patches.sort(key=lambda patch: patch[0])
    found = []
    for _, members in patches:
        size = size_m(members)
        centre_m = low[:, members].min(axis=1) + size / 2
        found.append((centre_m, size, surface_of(_ordered(triangles[members] - centre_m).tobytes())))
    return found


@dataclass(frozen=True, eq=False)
class _Bounds(Hull):
    """The box round more triangles than a step of a search should visit. `sample` has some of their corners."""

    sample: Hull = field(kw_only=True)

    def nearest(self, point: Point) -> Point:
        return self.sample.nearest(point)


def _tree(points: Array) -> Hull:
    """`points` has the corners of each triangle in turn."""
    count = points.shape[1]
    if count == 3:
        return Hull(points)

    def halves() -> list[Hull]:
        return [_tree(half) for half in np.split(points, [count // 6 * 3], axis=1)]

    if count <= _MOST_SEARCHED_POINTS:
        return Hull(points, split=halves)
    box = np.ones((4, 8))
    box[:3] = np.where(_CORNERS, points[:3].max(axis=1)[:, None], points[:3].min(axis=1)[:, None])
    return _Bounds(box, split=halves, sample=Hull(points[:, :: count // _MOST_SEARCHED_POINTS].copy()))


def _ordered(triangles: Array) -> Array:
    """Sort along the longest side, then each half likewise, one level of the tree at a time."""
    centres, order = triangles.sum(axis=1), np.arange(len(triangles))
    starts = np.zeros(1, dtype=int)
    while len(starts) < len(triangles):
        placed, lengths = centres[order], np.diff(starts, append=len(triangles))
        axes = (np.maximum.reduceat(placed, starts) - np.minimum.reduceat(placed, starts)).argmax(axis=1)
        runs = np.arange(len(starts)).repeat(lengths)
        order = order[np.lexsort((placed[np.arange(len(placed)), axes[runs]], runs))]
        starts = np.union1d(starts, starts + lengths // 2)
    return triangles[order]
