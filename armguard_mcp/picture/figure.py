"""An arm as triangles: the geometry that the envelope checks, link by link."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link, is_rigid, load_links
from armguard_mcp.model.hulls import covering_spheres
from armguard_mcp.model.other_links import OtherLinks
from armguard_mcp.model.pieces import Piece, pieces_of
from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.picture.solids import moved, simplified, unit_sphere

_MOST_SKETCHED_TRIANGLES = 2000


@dataclass(frozen=True, eq=False)
class Part:
    """A link's surfaces, in the frame that `Figure.poses` places, with the fingers closed.

    Attributes:
        swept: It is drawn translucent, being every place that the link can take, or a link that is not the arm's.
    """

    link: Link
    pieces: list[Piece]
    swept: bool

    @property
    def triangles(self) -> Array:
        """All its surfaces, as (triangles, corners, xyz)."""
        return np.concatenate([piece.triangles for piece in self.pieces])

    @cached_property
    def sketch(self) -> Array:
        """Its triangles, or fewer if it has more than a picture can show."""
        return simplified(self.triangles, _MOST_SKETCHED_TRIANGLES)


class Figure:
    """The parts of an arm, then those of the links that move apart from it, such as a door.

    Building it reads the meshes, so keep it for as long as the arm. Joint positions are given as `other_joints`, by
    name, and a joint that is not given is drawn at zero.
    """

    def __init__(self, arm: Arm) -> None:
        self.arm, self._others = arm, OtherLinks(arm, {})
        self._own = [_part(arm, link) for link in load_links(arm)[0]]
        self._zero = dict.fromkeys(self._others.joints, 0.0)
        self.parts = list(self._own)
        for other in self._others.placed(self._zero):
            pieces = self._others.pieces[other.name]
            self.parts.append(Part(Link(other.name, 0, other.hull, covering_spheres(pieces)), _rounded(pieces), True))

    def poses(
        self, q: Vector, opening_m: float | None = None, other_joints: Mapping[str, float] | None = None
    ) -> Array:
        """Each part's pose in the base frame, as (parts, ..., 4, 4). An unknown opening is drawn wide open."""
        widest_m = self.arm.max_opening_m or 0.0
        opening_m = widest_m if opening_m is None else float(np.clip(opening_m, 0.0, widest_m))
        poses = self.arm.body_poses(q)[[part.link.body for part in self.parts]]
        for pose, part in zip(poses, self.parts, strict=True):
            if part.link.is_finger:
                pose[:] = pose @ part.link.pose_at(opening_m)
        known = {name: position for name, position in (other_joints or {}).items() if np.isfinite(position)}
        for index, other in enumerate(self._others.placed(self._zero | known), len(self._own)):
            poses[index] = other.pose
        return poses

    def sketches_at(
        self, q: Vector, opening_m: float | None = None, other_joints: Mapping[str, float] | None = None
    ) -> list[tuple[Part, Array]]:
        """Each part's sketch in one posture, in the base frame."""
        placed = zip(self.parts, self.poses(q, opening_m, other_joints), strict=True)
        return [(part, moved(part.sketch, pose)) for part, pose in placed]


def _part(arm: Arm, link: Link) -> Part:
    if not link.is_finger and not is_rigid(arm, link.name):
        return Part(link, [_wrapped(link.hull.points[:3].T, link.hull.radius_m)], swept=True)
    offset = arm.mount(link.name, arm.finger_positions(0.0)).offset
    own = [piece for collision in arm.urdf.links[link.name] for piece in pieces_of(collision, arm.urdf.folder)]
    return Part(link, [Piece(moved(piece.triangles, offset), piece.convex) for piece in _rounded(own)], swept=False)


def _rounded(pieces: list[Piece]) -> list[Piece]:
    return [_wrapped(piece.triangles.reshape(-1, 3), piece.radius_m) if piece.radius_m else piece for piece in pieces]


def _wrapped(points: Array, radius_m: float) -> Piece:
    """A sphere's triangles, shrunk onto the hull of some points grown by a radius."""
    directions, corners = np.unique(unit_sphere().reshape(-1, 3).round(9), axis=0, return_inverse=True)
    surface = np.array([points[(points @ direction).argmax()] for direction in directions]) + radius_m * directions
    return Piece(surface[corners.reshape(-1, 3)], True)
