"""Lays out a slide: which touchable surface is meant, and how far toward it the hand may be commanded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.envelope import Envelope
from armguard_mcp.envelope.touch import OVERTRAVEL_M
from armguard_mcp.envelope.verdict import Conditions, Stroke, xyz
from armguard_mcp.envelope.world import CollisionWorld
from armguard_mcp.errors import Refused
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array, inverse_pose

SHORTEST_M = 0.005
_OVERRUN_M = 0.008  # friction holds the hand back by about this much
_NEAR_SURFACE_M = 0.1
_REPEATED_M = 1e-4
_ROUNDING_M = 1e-6


class Layout(NamedTuple):
    """A stroke from a start pose. `corners_m` are the TCP's waypoints at the band's top, the start first.

    The last lies `overrun_m` past the goal.
    """

    stroke: Stroke
    corners_m: Array
    contact_m: float
    depth_m: float
    violations: list[Violation]
    overrun_m: float = 0.0


class Face(NamedTuple):
    """A flat side of a touchable surface. `level_m` is its place along `inward`."""

    name: str
    inward: Array
    level_m: float


@dataclass(frozen=True)
class Slide:
    """The waypoints choose the surface. Beyond that, their heights above it do not count."""

    waypoints_m: tuple[tuple[float, ...], ...]
    force_n: float

    def face(self, world: CollisionWorld) -> Face:
        """The nearest face that has every waypoint over it. Raises `Refused`."""
        if not world.touchable:
            raise Refused("the policy names no surface that may be touched (workspace.touchable)")
        points_m = np.array(self.waypoints_m)
        faces = [face for surface in world.touchable if (face := _face_under(surface, points_m))]
        heights_m = [np.abs(points_m @ face.inward - face.level_m).max() for face in faces]
        if min(heights_m, default=math.inf) > _NEAR_SURFACE_M:
            raise Refused(
                f"the waypoints, from {xyz(points_m[0])} m on, do not all lie within {_NEAR_SURFACE_M:g} m over one "
                f"flat side of a touchable surface: {', '.join(each.name for each in world.touchable)}"
            )
        return faces[int(np.argmin(heights_m))]

    def lay_out(self, envelope: Envelope, tcp_pose: Array, conditions: Conditions) -> Layout:
        """Raises `Refused`."""
        world = envelope.world(conditions)
        face, points_m, held = self.face(world), np.array(self.waypoints_m), conditions.held
        corners_m = _distinct(points_m + np.outer((tcp_pose[:3, 3] - points_m) @ face.inward, face.inward))
        if np.linalg.norm(corners_m - corners_m[0], axis=1).max() < SHORTEST_M:
            raise Refused(f"the waypoints span under {1000 * SHORTEST_M:g} mm of {face.name}. To press, use plan_touch")
        last_leg_m = corners_m[-1] - corners_m[-2]
        corners_m[-1] += _OVERRUN_M * last_leg_m / math.hypot(*last_leg_m)
        along = (face.inward @ (tcp_pose @ inverse_pose(envelope.arm.tcp_offset))[:3])[None]
        hulls = {link: link.hull_over(conditions.opening_m or (0.0, math.inf)) for link in world.hand}
        gaps_m = {link: face.level_m - (along @ hull.points).max() - hull.radius_m for link, hull in hulls.items()}
        # The box round a thing of unknown shape may reach far beyond the thing, and so may a declared one.
        unsure = (world.payload, world.stand_in) if held and not held.is_known else ()
        sure_m = min(gap_m for link, gap_m in gaps_m.items() if link not in unsure)
        stroke = Stroke(tuple(face.inward.tolist()), surface=face.name, force_n=self.force_n)
        return Layout(stroke, corners_m, float(min(gaps_m.values())), float(sure_m + OVERTRAVEL_M), [], _OVERRUN_M)


def _distinct(points_m: Array) -> Array:
    """Without each point that repeats the last one kept, so that every leg has a direction."""
    kept_m = [points_m[0]]
    for point_m in points_m[1:]:
        if math.dist(point_m, kept_m[-1]) > _REPEATED_M:
            kept_m.append(point_m)
    return np.array(kept_m)


def _face_under(surface: Obstacle, points_m: Array) -> Face | None:
    """A box has six flat sides and a cylinder two. The points must be nearest to the same one, and within its edges."""
    local_m = points_m @ surface.from_base[:, :3].T + surface.from_base[:, 3]
    half_m = np.array(surface.half_size_m)
    axis = 2 if surface.disc_m else int((np.abs(local_m) - half_m).mean(axis=0).argmax())
    side = math.copysign(1.0, local_m[:, axis].mean())
    local_m[:, axis] = side * half_m[axis]
    if surface.radius_m or np.abs(local_m.T - surface.nearest_to_each(local_m.T)).max() > _ROUNDING_M:
        return None
    inward = -side * surface.pose[:3, axis] + 0.0
    return Face(surface.name, inward, float(inward @ surface.pose[:3, 3] - half_m[axis]))
