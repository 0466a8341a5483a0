"""Boxes, cylinders and spheres in the base frame, as triangles and as outlines."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.policy import Policy, Zone

_SIDES = 32
_PLANE_SIDE_M = 2.4


@dataclass(frozen=True, eq=False)
class Solid:
    """A named shape about the origin of `pose`, filling the box of `half_size_m`. A cylinder stands along its z."""

    name: str
    pose: Array
    half_size_m: tuple[float, float, float]
    shape: Literal["box", "cylinder", "sphere"] = "box"

    @classmethod
    def of_zone(cls, zone: Zone) -> Self:
        return cls(zone.name, pose_matrix(zone.center_m, zone.xyzw), zone.half_size_m, zone.shape)

    @classmethod
    def of_workspace(cls, policy: Policy) -> Self:
        low, high = np.array(policy.workspace.box.min), np.array(policy.workspace.box.max)
        return cls("workspace", pose_matrix((low + high) / 2), tuple(((high - low) / 2).tolist()))

    def triangles(self) -> Array:
        """The surface, as (triangles, 3 corners, xyz)."""
        if self.shape == "sphere":
            return self._placed(unit_sphere())
        rim = self._rim()
        return self._placed(_skin([rim * (0, 0, -1), rim * (1, 1, -1), rim, rim * (0, 0, 1)]))

    def outline(self) -> Array:
        """Lines that show the shape through whatever hides it, as (lines, 2 ends, xyz)."""
        rim = self._rim()
        if self.shape == "sphere":
            loops, uprights = [np.roll(rim * (1, 1, 0), turn, axis=1) for turn in range(3)], rim[:0]
        else:
            loops, uprights = [rim, rim * (1, 1, -1)], rim[:: len(rim) // 4]
        lines = [np.stack((loop, np.roll(loop, 1, axis=0)), axis=1) for loop in loops]
        return self._placed(np.concatenate([*lines, np.stack((uprights, uprights * (1, 1, -1)), axis=1)]))

    def top_m(self) -> Array:
        """The point above the centre, level with the highest one."""
        return np.array([*self.pose[:2, 3], self.triangles()[..., 2].max()])

    def nearest(self, point_m: Array) -> Array:
        """The point of the solid that is nearest to another."""
        own = self.pose[:3, :3].T @ (point_m - self.pose[:3, 3])
        radius_m, _, half_height_m = self.half_size_m
        if self.shape == "sphere":
            own *= radius_m / max(float(np.linalg.norm(own)), radius_m)
        elif self.shape == "cylinder":
            own = np.array(Obstacle(self.name, self.pose, (0.0, 0.0, half_height_m), radius_m).nearest(own.tolist()))
        else:
            own = np.clip(own, np.negative(self.half_size_m), self.half_size_m)
        nearest: Array = self.pose[:3, :3] @ own + self.pose[:3, 3]
        return nearest

    def _rim(self) -> Array:
        if self.shape == "box":
            return np.array([[1.0, 1, 1], [-1, 1, 1], [-1, -1, 1], [1, -1, 1]])
        return _circle(1.0, 1.0)

    def _placed(self, unit: Array) -> Array:
        return moved(unit * self.half_size_m, self.pose)


@dataclass(frozen=True, eq=False)
class Compound(Solid):
    """An object of several shapes, or of a mesh. Its own box only bounds it.

    Attributes:
        mesh: The triangles of its meshes, in the frame of its parts.
    """

    parts: list[Solid] = field(kw_only=True)
    mesh: Array = field(kw_only=True)

    def triangles(self) -> Array:
        return np.concatenate([self.mesh, *(part.triangles() for part in self.parts)])

    def outline(self) -> Array:
        return np.concatenate([np.zeros((0, 2, 3)), *(part.outline() for part in self.parts)])


def solid_of(thing: SceneObject) -> Solid:
    """An object with the shapes that are checked. Of a plane, which has no end, a square is drawn."""
    parts, meshes = [], [np.zeros((0, 3, 3))]
    for shape, pose in thing.parts():
        x, y, z = (side_m / 2 for side_m in shape.size_m)
        if shape.surface:
            meshes.append(moved(shape.surface.triangles, pose))
        elif shape.kind == "cylinder" or shape.kind == "sphere":
            parts.append(Solid(thing.name, pose, (x, y, z), shape.kind))
        else:
            half_m = (_PLANE_SIDE_M / 2, _PLANE_SIDE_M / 2, 0.0) if shape.kind == "plane" else (x, y, z)
            parts.append(Solid(thing.name, pose, half_m))
    if len(parts) == len(meshes) == 1:
        return parts[0]
    x, y, z = (side_m / 2 for side_m in thing.size_m)
    pose = pose_matrix(thing.position_m, thing.xyzw)
    return Compound(thing.name, pose, (x, y, z), parts=parts, mesh=np.concatenate(meshes))


def moved(points: Array, pose: Array) -> Array:
    """Points (..., xyz), given in the frame in which their own has this pose."""
    placed: Array = (points.reshape(-1, 3) @ pose[:3, :3].T + pose[:3, 3]).reshape(points.shape)
    return placed


def simplified(triangles: Array, most: int) -> Array:
    """At most so many triangles of nearly the same shape: corners that share a cell of a grid become one."""
    corners = triangles.reshape(-1, 3)
    cell_m = math.sqrt(np.linalg.norm(normals_of(triangles), axis=1).sum() / most) or 1.0
    while len(triangles) > most:
        cells = ((corners - corners.min(axis=0)) / cell_m).astype(np.int64)
        _, merged, counts = np.unique(cells @ (1, 1 << 21, 1 << 42), return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(merged, part) for part in corners.T]) / counts[:, None]
        faces = np.sort(merged.reshape(-1, 3), axis=1)
        triangles = means[np.unique(faces[np.diff(faces, axis=1).all(axis=1)], axis=0)]
        cell_m *= 1.2
    return triangles


def unit_sphere() -> Array:
    """Triangles with their corners on the unit sphere."""
    return _skin([_circle(math.sin(angle), math.cos(angle)) for angle in np.linspace(0, math.pi, _SIDES // 2 + 1)])


def _circle(radius: float, height: float) -> Array:
    angles = np.arange(_SIDES) * math.tau / _SIDES
    return np.column_stack((radius * np.cos(angles), radius * np.sin(angles), np.full(_SIDES, height)))


def _skin(rings: list[Array]) -> Array:
    """The triangles between successive rings of points, without those that a ring of one point leaves flat."""
    strips = []
    for first, second in itertools.pairwise(rings):
        next_first, next_second = np.roll(first, 1, axis=0), np.roll(second, 1, axis=0)
        strips += [np.stack((first, next_first, second), axis=1), np.stack((second, next_first, next_second), axis=1)]
    triangles = np.concatenate(strips)
    return triangles[np.linalg.norm(normals_of(triangles), axis=1) > 1e-12]


def normals_of(triangles: Array) -> Array:
    """A normal of each triangle, twice its area long, on either side of it."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
