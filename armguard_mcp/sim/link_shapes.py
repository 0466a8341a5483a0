"""The links' collision shapes as the convex solids that MuJoCo can collide."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.geometry import load_pieces
from armguard_mcp.model.pieces import Piece, pieces_of
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import Collision, Urdf

_THINNEST_M = 0.0005
_PATCH_M = 0.1
_MOST_SPLITS = 5
_MOST_CORNERS = 200


class Convex(NamedTuple):
    """A solid in its link's frame, by MuJoCo's name and half sizes. A mesh is the hull of `corners_m`."""

    kind: str
    origin: Array
    size_m: tuple[float, ...] = ()
    corners_m: Array | None = None


@functools.lru_cache(maxsize=4)
def link_shapes(urdf: Urdf) -> dict[str, list[Convex]]:
    """By link, for those that have any."""
    solid = load_pieces(urdf, urdf.links)
    return {name: [shape for each in urdf.links[name] for shape in _shapes(each, urdf)] for name in solid}


def _shapes(collision: Collision, urdf: Urdf) -> list[Convex]:
    if collision.shape == "mesh":
        patches = (patch for piece in pieces_of(collision, urdf.folder) for patch in _patches(piece))
        return [Convex("mesh", np.eye(4), corners_m=_corners(patch)) for patch in patches]
    shares = {"box": (0.5, 0.5, 0.5), "cylinder": (1.0, 0.5), "sphere": (1.0,)}[collision.shape]
    size_m = np.multiply(collision.size, shares).clip(_THINNEST_M / 2)
    return [Convex(collision.shape, collision.origin, tuple(size_m.tolist()))]


def _patches(piece: Piece, splits: int = _MOST_SPLITS) -> Iterator[Array]:
    """Cut a surface that is not convex into patches, since its own hull would fill its hollows."""
    triangles = piece.triangles
    if piece.convex or not splits or len(triangles) == 1 or np.ptp(triangles, axis=(0, 1)).max() < _PATCH_M:
        yield triangles
        return
    centres_m = triangles.mean(axis=1)
    for half in np.array_split(centres_m[:, np.ptp(centres_m, axis=0).argmax()].argsort(), 2):
        yield from _patches(Piece(triangles[half], False), splits - 1)


def _corners(triangles: Array) -> Array:
    """Few points with nearly the same hull, which is never flat."""
    points = triangles.reshape(-1, 3)
    points = points[np.unique(points @ (1.0, np.pi, np.e), return_index=True)[1]]
    if len(points) > _MOST_CORNERS:
        directions = np.random.default_rng(0).normal(size=(_MOST_CORNERS, 3))
        points = points[np.unique((directions @ points.T).argmax(axis=1))]
    centred = points - points.mean(axis=0)
    for axis in np.linalg.eigh(centred.T @ centred)[1].T:
        if np.ptp(centred @ axis) < _THINNEST_M:
            points = np.concatenate((points + axis * _THINNEST_M / 2, points - axis * _THINNEST_M / 2))
    return points
