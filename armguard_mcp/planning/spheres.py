"""Fits a few spheres closely round a link. They guide a search and prove nothing: a corner may stick out."""

from functools import lru_cache

import numpy as np

from armguard_mcp.model.hulls import Hull, spread_directions
from armguard_mcp.model.rotations import Array

_DIRECTIONS = np.concatenate((np.eye(3), -np.eye(3), spread_directions(150)))
_CENTRES, _SKIN_POINTS = 300, 300
_MOST_SPHERES = 16
_MAY_STICK_OUT = 0.02
# A link is fitted in parts where they fill less than this share of its hull.
_HOLLOW, _MOST_SPLITS = 0.75, 2
_KEPT_HULLS = 128


@lru_cache(_KEPT_HULLS)
def spheres_of(hull: Hull, excess_m: float) -> Array:
    """Rows of x, y, z and radius. Each sphere stands out of the hull by about `excess_m`."""
    rng = np.random.default_rng(0)
    return np.concatenate([part.cover(excess_m, rng) for part in _parts(_Solid(hull), rng, _MOST_SPLITS)])


class _Solid:
    """A hull, as its outermost corners and the planes that they lie on."""

    def __init__(self, hull: Hull) -> None:
        self.hull = hull
        points = hull.points[:3].T
        axes = np.linalg.eigh((points - hull.centre[:3]).T @ (points - hull.centre[:3]))[1].T
        self._normals = np.concatenate((_DIRECTIONS, axes, -axes))
        outermost = points[[(points @ normal).argmax() for normal in self._normals]]
        self._corners, self._heights_m = np.unique(outermost, axis=0), (outermost * self._normals).sum(axis=1)

    def depths_m(self, points: Array) -> Array:
        """How far inside each plane some points are."""
        depths_m: Array = self._heights_m - points @ self._normals.T
        return depths_m

    def points_within(self, count: int, rng: np.random.Generator) -> Array:
        """Random points, each between three corners. Many lie on faces."""
        corners = self._corners[rng.integers(len(self._corners), size=(count, 3))]
        points: Array = (rng.dirichlet([0.7] * 3, count)[:, None] @ corners)[:, 0]
        return points

    def cover(self, excess_m: float, rng: np.random.Generator) -> Array:
        """Take in turn the sphere that holds the most of the skin that is still bare."""
        points = self.points_within(8 * _SKIN_POINTS, rng)
        is_shallow = self.depths_m(points).min(axis=1) < excess_m / 4
        skin = np.concatenate((self._corners, points[is_shallow][:_SKIN_POINTS]))
        centres, steps_m = points[:_CENTRES], excess_m * np.linspace(0.0, 0.8, _CENTRES)[:, None] ** 2
        for _ in range(12):  # more or less of the way to the medial axis
            depths_m = self.depths_m(centres)
            walls = np.exp((depths_m.min(axis=1, keepdims=True) - depths_m) / (0.2 * excess_m))
            centres = centres - steps_m * (walls / walls.sum(axis=1, keepdims=True)) @ self._normals
        inner_m = np.maximum(self.depths_m(centres).min(axis=1), 0.0)
        outside_m = np.linalg.norm(centres[:, None] - skin, axis=2) - inner_m[:, None]
        holds, bare, chosen = outside_m <= excess_m, np.ones(len(skin), dtype=bool), list[int]()
        while len(chosen) < _MOST_SPHERES and (not chosen or (bare & holds.any(axis=0)).mean() > _MAY_STICK_OUT):
            chosen.append(int(holds[:, bare].sum(axis=1).argmax()))
            bare &= ~holds[chosen[-1]]
        nearest = outside_m[chosen].argmin(axis=0)
        growth_m = np.where(nearest == np.arange(len(chosen))[:, None], outside_m[chosen], 0.0).max(axis=1)
        return np.column_stack((centres[chosen], inner_m[chosen] + growth_m + self.hull.radius_m))


def _parts(solid: _Solid, rng: np.random.Generator, splits: int) -> list[_Solid]:
    if not splits or solid.hull.is_exact:
        return [solid]
    parts = [part for child in solid.hull.children for part in _parts(_Solid(child), rng, splits - 1)]
    points = solid.points_within(_CENTRES, rng)
    filled = np.any([part.depths_m(points).min(axis=1) > -1e-3 for part in parts], axis=0)
    return parts if filled.mean() < _HOLLOW else [solid]
