"""Boxes and cylinders, and how far two overlap: enough to lay out a scene before any physics runs."""

from typing import NamedTuple

import numpy as np

from armguard_mcp.model.rotations import Array, Vector, pose_matrix

_NEXT, _AFTER_NEXT = [1, 2, 0], [2, 0, 1]


class Box(NamedTuple):
    """A turned box or, if it `is_round`, the cylinder along its z that fills it."""

    pose: Array
    half_m: Array
    is_round: bool = False

    @classmethod
    def between(cls, min_m: Vector, max_m: Vector) -> "Box":
        return cls(pose_matrix(np.add(min_m, max_m) / 2), np.subtract(max_m, min_m) / 2)

    @property
    def centre_m(self) -> Array:
        return self.pose[:3, 3]

    @property
    def half_height_m(self) -> float:
        return float(self.reaches_m(np.array([[0.0, 0.0, 1.0]]))[0])

    @property
    def top_m(self) -> float:
        return float(self.pose[2, 3]) + self.half_height_m

    @property
    def bottom_m(self) -> float:
        return float(self.pose[2, 3]) - self.half_height_m

    def raised(self, by_m: float) -> "Box":
        return self._replace(pose=pose_matrix((0.0, 0.0, by_m)) @ self.pose)

    def reaches_m(self, directions: Array) -> Array:
        """How far it reaches from its centre along each row of unit vectors."""
        own = np.abs(directions @ self.pose[:3, :3])
        if self.is_round:
            own[:, 0], own[:, 1] = np.hypot(own[:, 0], own[:, 1]), 0.0
        reaches: Array = own @ self.half_m
        return reaches


def overlap_m(first: Box, second: Box) -> float:
    """The length of the shortest move that parts the two. A negative one bounds their distance."""
    apart_m = first.centre_m - second.centre_m
    if (gap_m := np.linalg.norm(apart_m) - np.linalg.norm(first.half_m) - np.linalg.norm(second.half_m)) > 0:
        return -float(gap_m)
    ours, theirs = first.pose[:3, :3].T, second.pose[:3, :3].T
    crossed = ours[:, None, _NEXT] * theirs[:, _AFTER_NEXT] - ours[:, None, _AFTER_NEXT] * theirs[:, _NEXT]
    radii = [_radii(one, other) for one, other in ((first, second), (second, first)) if one.is_round]
    axes = np.concatenate((theirs, ours, crossed.reshape(9, 3), *radii))
    lengths = np.linalg.norm(axes, axis=1)
    axes = axes[lengths > 1e-6] / lengths[lengths > 1e-6, None]
    return float((first.reaches_m(axes) + second.reaches_m(axes) - np.abs(axes @ apart_m)).min())


def _radii(cylinder: Box, other: Box) -> Array:
    """Directions from a cylinder's axis to the centre of another shape, and to the nearest point of its box."""
    axes, along = other.pose[:3, :3], cylinder.pose[:3, 2]
    nearest_m = other.centre_m + axes @ ((cylinder.centre_m - other.centre_m) @ axes).clip(-other.half_m, other.half_m)
    toward = np.array([other.centre_m, nearest_m]) - cylinder.centre_m
    radii: Array = toward - np.outer(toward @ along, along)
    return radii
