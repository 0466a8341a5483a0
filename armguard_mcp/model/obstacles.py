"""Convex solids that stand still in the base frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.hulls import Hull, Point
from armguard_mcp.model.rotations import Array, inverse_pose

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Obstacle:
    """A box about its own origin, grown by a flat disc and then by a ball.

    That one form is a box, a cylinder (a vertical line and a disc) or a sphere (a point and a ball). `support` and
    `nearest` work in the obstacle's own frame and leave out the ball, as a `Hull` does. With a `hull`, that
    is its shape, in the same frame, and the rest only bounds it.
    """

    name: str
    pose: Array
    half_size_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    disc_m: float = 0.0
    radius_m: float = 0.0
    hull: Hull | None = field(default=None, kw_only=True)
    is_exact: ClassVar[bool] = True

    @cached_property
    def from_base(self) -> Array:
        """The 3x4 transform from the base frame to the obstacle's."""
        return inverse_pose(self.pose)[:3]

    def support(self, direction: Point) -> Point:
        """The point that lies farthest along a direction."""
        (x, y, z), (half_x, half_y, half_z) = direction, self.half_size_m
        rim = self.disc_m / (math.hypot(x, y) or 1.0)
        return math.copysign(half_x, x) + rim * x, math.copysign(half_y, y) + rim * y, math.copysign(half_z, z)

    def nearest(self, point: Point) -> Point:
        """The point that is nearest to another, which is that point itself if it is inside."""
        (x, y, z), (half_x, half_y, half_z) = point, self.half_size_m
        box_x, box_y = min(max(x, -half_x), half_x), min(max(y, -half_y), half_y)
        rim = min(1.0, self.disc_m / (math.hypot(x - box_x, y - box_y) or 1.0))
        return box_x + rim * (x - box_x), box_y + rim * (y - box_y), min(max(z, -half_z), half_z)

    def nearest_to_each(self, points: Array) -> Array:
        """`nearest` for points given as (..., xyz, count)."""
        half_m = np.array(self.half_size_m)[:, None]
        nearest: Array = np.minimum(np.maximum(points, -half_m), half_m)
        if self.disc_m:
            flat = (points - nearest)[..., :2, :]
            nearest[..., :2, :] += (
                flat * self.disc_m / np.maximum(np.linalg.norm(flat, axis=-2, keepdims=True), self.disc_m)
            )
        return nearest

    def extents(self, directions: Array) -> Array:
        """How far the whole obstacle reaches along each of some unit directions."""
        flat = np.hypot(directions[:, 0], directions[:, 1])
        extents: Array = np.abs(directions) @ self.half_size_m + self.disc_m * flat + self.radius_m
        return extents


class ObstacleField:
    """Distances from many points to many obstacles at once."""

    def __init__(self, obstacles: Sequence[Obstacle]) -> None:
        transforms = np.array([obstacle.from_base for obstacle in obstacles]).reshape(-1, 3, 4).transpose(1, 0, 2)
        self._rotations = transforms[..., :3].copy()
        self._shifts_m = transforms[..., 3:].copy()
        self._half_sizes_m = np.array([obstacle.half_size_m for obstacle in obstacles]).reshape(-1, 3).T[..., None]
        self._discs_m = np.array([obstacle.disc_m for obstacle in obstacles])[:, None]
        self._radii_m = np.array([obstacle.radius_m for obstacle in obstacles])[:, None]

    def distances_m(self, points: Array, which: slice | NDArray[np.intp] = _ALL) -> Array:
        """From (xyz, points) to (obstacles, points), for all obstacles or some. A point inside gives zero or less."""
        beyond = self._rotations[:, which].reshape(-1, 3).dot(points).reshape(3, -1, points.shape[1])
        beyond += self._shifts_m[:, which]
        np.abs(beyond, out=beyond)
        beyond -= self._half_sizes_m[:, which]
        np.maximum(beyond, 0.0, out=beyond)
        beyond *= beyond
        flat = np.maximum(np.sqrt(beyond[0] + beyond[1]) - self._discs_m[which], 0.0)
        distances: Array = np.sqrt(flat * flat + beyond[2]) - self._radii_m[which]
        return distances
