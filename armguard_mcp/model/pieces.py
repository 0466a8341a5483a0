"""Turns a link's `<collision>` elements into pieces: convex solids, and shells for meshes that are not convex."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.meshes import Mesh, MeshFiles
from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.model.urdf import Collision

_CYLINDER_EXCESS_M = 1e-4
_CONVEX_WITHIN_M = 1e-4
_MOST_CONVEXITY_TESTS = 4_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """Triangles (count, 3 corners, xyz), grown by a radius. A convex piece is their whole hull."""

    triangles: Array
    convex: bool
    radius_m: float = 0.0

    def moved(self, pose: Array) -> "Piece":
        """The same piece, given in the frame in which its own has this pose."""
        return Piece(self.triangles @ pose[:3, :3].T + pose[:3, 3], self.convex, self.radius_m)


def pieces_of(collision: Collision, folder: Path | None) -> list[Piece]:
    """The pieces that cover one collision element, in its link's frame.

    `folder` is where a relative mesh path starts, for an element that is not a URDF's.
    """
    size = collision.size
    match collision.shape:
        case "sphere":
            pieces = [Piece(np.zeros((1, 3, 3)), True, size[0])]
        case "box":
            pieces = [box_piece(size)]
        case "cylinder":
            pieces = [cylinder_piece(size[0], size[1])]
        case _:
            mesh = (collision.meshes or MeshFiles(folder)).load(collision.filename)
            pieces = _mesh_pieces(Mesh(mesh.vertices * size, mesh.faces))
    return [piece.moved(collision.origin) for piece in pieces]


def box_piece(size_m: Vector) -> Piece:
    """A box about the origin."""
    return _prism(np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * size_m[:2] / 2, size_m[2])


def cylinder_piece(radius_m: float, length_m: float) -> Piece:
    """A cylinder along z, about the origin."""
    return _prism(_polygon_around_circle(radius_m), length_m)


def _polygon_around_circle(radius_m: float) -> Array:
    sides = max(8, math.ceil(math.pi / math.acos(radius_m / (radius_m + _CYLINDER_EXCESS_M))))
    angles = np.arange(sides) * math.tau / sides
    polygon: Array = np.column_stack((np.cos(angles), np.sin(angles))) * radius_m / math.cos(math.pi / sides)
    return polygon


def _prism(outline: Array, height_m: float) -> Piece:
    top, bottom = (np.insert(outline, 2, z, axis=1) for z in (height_m / 2, -height_m / 2))
    next_top, next_bottom = np.roll(top, -1, axis=0), np.roll(bottom, -1, axis=0)
    faces = [
        (bottom, next_bottom, top),
        (top, next_bottom, next_top),
        (np.broadcast_to(top[0], top.shape), top, next_top),
        (np.broadcast_to(bottom[0], top.shape), next_bottom, bottom),
    ]
    return Piece(np.concatenate([np.stack(corners, axis=1) for corners in faces]), True)


def _mesh_pieces(mesh: Mesh) -> list[Piece]:
    """A piece for each closed part. Open parts stay together, because only together may they enclose anything."""
    vertices, faces = mesh.vertices, np.sort(mesh.faces.astype(np.intp), axis=1)
    count = len(vertices)
    # Rows are sorted as single numbers, which is ten times as quick on the meshes that some makers ship.
    faces = faces[np.lexsort((faces[:, 2], faces[:, 0] * count + faces[:, 1]))]
    faces = faces[np.diff(faces, axis=0, prepend=-1).any(axis=1)]
    labels = _connected_labels(faces, count)
    edges, uses = np.unique(faces[:, [0, 1, 0]] * count + faces[:, [1, 2, 2]], return_counts=True)
    is_open = np.isin(labels, labels[edges[uses % 2 == 1] // count])
    face_labels = np.where(is_open, -1, labels)[faces[:, 0]]
    parts = [(label, faces[face_labels == label]) for label in np.unique(face_labels)]
    return [Piece(vertices[part], bool(label >= 0) and _is_convex(vertices, part)) for label, part in parts]


def _connected_labels(faces: NDArray[np.intp], vertex_count: int) -> NDArray[np.intp]:
    """For each vertex, the lowest vertex that it is connected to."""
    labels = np.arange(vertex_count)
    while True:
        lowered = labels.copy()
        np.minimum.at(lowered, labels[faces].ravel(), labels[faces].min(axis=1).repeat(3))
        lowered = lowered[lowered]
        if np.array_equal(lowered, labels):
            return labels
        labels = lowered


def _is_convex(vertices: Array, faces: NDArray[np.intp]) -> bool:
    """Whether every face has the whole part on one side. A large part is not tested: a shell is right, only slower."""
    points = vertices[np.unique(faces)]
    if len(points) * len(faces) > _MOST_CONVEXITY_TESTS:
        return False
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    heights = normals @ points.T - (normals * a).sum(axis=1, keepdims=True)
    overhang = np.minimum(heights.max(axis=1), -heights.min(axis=1))
    return bool((overhang <= _CONVEX_WITHIN_M * np.linalg.norm(normals, axis=1)).all())
