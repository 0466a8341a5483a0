"""A scene's mesh as patches of triangles. As in MoveIt, it is a surface with no inside, so it may enclose the arm."""

import itertools
import weakref
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from armguard_mcp.model.hulls import Hull, Point
from armguard_mcp.model.rotations import Array

_WHOLE_UP_TO_M = 0.2
_LEAST_FACE_SHARE = 0.02
_THIN_M = 0.001
_ANY_WAY_UP = np.array([0.31, 0.53, 0.79])  # both sides of a plane get one normal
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
    """Cut a mesh into its large flat faces and compact parts: each one's box, as a pose and a size, and its surface."""
    is_large = _span_m(triangles) > _WHOLE_UP_TO_M
    faces, rest = _flat_faces(triangles, most // 2) if is_large else ([], triangles)
    parts = [rest] if len(rest) else []
    while parts and len(faces) + len(parts) < most and len(parts[-1]) > 1 and _span_m(parts[-1]) > _WHOLE_UP_TO_M:
        centres = (whole := parts.pop()).sum(axis=1)
        halves = np.array_split(whole[centres[:, np.ptp(centres, axis=0).argmax()].argsort()], 2)
        parts = sorted([*parts, *halves], key=lambda part: (len(part) > 1, _span_m(part)))
    return [_boxed(patch) for patch in (*faces, *parts)]


def _boxed(triangles: Array) -> tuple[Array, Array, Surface]:
    """Along the mesh's own axes, unless the patch is a slanted one."""
    points_m, pose = triangles.reshape(-1, 3), np.eye(4)
    axes = np.linalg.eigh(np.cov(points_m.T))[1]
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    if 2 * (np.ptp(points_m @ axes, axis=0) + _THIN_M).prod() < (np.ptp(points_m, axis=0) + _THIN_M).prod():
        pose[:3, :3], points_m = axes, points_m @ axes
    low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
    centre_m = (low_m + high_m) / 2
    pose[:3, 3] = pose[:3, :3] @ centre_m
    return pose, high_m - low_m, surface_of(_ordered((points_m - centre_m).reshape(-1, 3, 3)).tobytes())


def _flat_faces(triangles: Array, most: int) -> tuple[list[Array], Array]:
    """The largest groups of triangles that share a plane, such as a room's walls or a bin's floor, and the others."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    normals *= (np.sign(normals @ _ANY_WAY_UP) / np.maximum(areas, 1e-30))[:, None]
    planes = np.column_stack((normals, (normals * triangles[:, 0]).sum(axis=1))).round(3) + 0.0
    labels = np.unique(planes, axis=0, return_inverse=True)[1].ravel()
    totals = np.bincount(labels, areas)
    largest = [label for label in totals.argsort()[::-1][:most] if totals[label] > _LEAST_FACE_SHARE * areas.sum()]
    return [triangles[labels == label] for label in largest], triangles[~np.isin(labels, largest)]


def _span_m(triangles: Array) -> float:
    return float(np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0)))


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
