"""The parts of an arm's chain that no `<collision>` covers, as lines that are checked like links.

The chain runs from joint to joint through the origins of its frames, and ends at the TCP. Where the shapes of two
bodies meet they are taken to be the whole joint, since a real link often runs beside that line and not along it.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link, is_rigid
from armguard_mcp.model.hulls import Hull, covering_spheres, hull_tree
from armguard_mcp.model.pieces import Piece
from armguard_mcp.model.proximity import PRECISION_M, Budget, DistanceQuery, closest_approach
from armguard_mcp.model.rotations import Array, inverse_pose

_STEP_M = 0.0025
_SEAM_M = 0.005  # shapes that are this close count as meeting
_AT_THE_TIP_M = 0.02  # a gripper's TCP may lie this far beyond its fingers
_SEARCH_STEPS = 10_000_000
_IN_PLACE = np.eye(4)


@dataclass(frozen=True, eq=False)
class Stretch(Link):
    """A bare part of the chain. It is named after `ee_frame` if it ends at the TCP, and else after its body's link.

    Attributes:
        tip_of: The links that the TCP lies at, if the stretch ends there: the fingers, or the last shape.
        between_fingers: Those links are fingers, so what they grasp lies on the stretch.
    """

    tip_of: tuple[str, ...] = ()
    between_fingers: bool = False

    def is_among(self, names: Collection[str]) -> bool:
        """Whether a list of links names this one, or all the links that it is the tip of."""
        return self.name in names or (bool(self.tip_of) and all(name in names for name in self.tip_of))


def bare_stretches(arm: Arm, links: Sequence[Link]) -> list[Stretch]:
    """The stretches of every moving body, given the links that have a shape."""
    chain, last = arm.urdf.chain_to(arm.ee_frame), len(arm.joint_names)
    frames = [arm.urdf.root, *(joint.child for joint in chain)]
    rigid = [[link for link in links if link.body == body and is_rigid(arm, link.name)] for body in range(last + 1)]
    on_chain = [[link for link in own if link.name in frames] for own in rigid]
    poses = arm.body_poses(np.zeros(last))
    # meets[body]: its shapes meet those of the next body. Nothing follows the last.
    meets = [
        _meet(on_chain[body], on_chain[body + 1], inverse_pose(poses[body + 1]) @ poses[body]) for body in range(last)
    ]
    meets.append(False)

    stretches = []
    for body, joint in enumerate(arm.joint_names, 1):
        corners_m = [mount.offset[:3, 3] for mount in map(arm.mount, frames) if mount.body == body]
        corners_m.append((arm.tcp_offset if body == last else arm.body_origins[body])[:3, 3])
        if meets[body - 1] and meets[body] and not _has_gap(on_chain[body], corners_m[-1]):
            continue
        points_m = _points_along(corners_m)
        for first, end in _bare_runs(points_m, rigid[body]):
            at_joint, at_far_end = first == 0, end == len(points_m)
            # One sample more at each end reaches into the shapes.
            line_m = points_m[max(first - 1, 0) : end + 1]
            if at_far_end and body == last:
                stretches.append(_to_the_tcp(arm, line_m, [link for link in links if link.body == last]))
            elif at_joint == at_far_end or not meets[body - 1 if at_joint else body]:
                stretches.append(Stretch(arm.urdf.joints[joint].child, body, *_geometry(line_m)))
    return stretches


def _to_the_tcp(arm: Arm, line_m: Array, hand: list[Link]) -> Stretch:
    tcp, body = _point(line_m[-1]), len(arm.joint_names)
    if len(fingers := [link for link in hand if not is_rigid(arm, link.name)]) > 1:
        spanned = np.hstack([link.hull_over((0.0, arm.max_opening_m or 0.0)).points for link in fingers])
        if _within(tcp, Hull(spanned, max(link.hull.radius_m for link in fingers)), _AT_THE_TIP_M):
            return Stretch(arm.ee_frame, body, *_geometry(line_m), None, tuple(link.name for link in fingers), True)
    tip_of = tuple(link.name for link in hand if _within(tcp, link.hull, _SEAM_M))
    return Stretch(arm.ee_frame, body, *_geometry(line_m), None, tip_of)


def _meet(inner: list[Link], outer: list[Link], inner_pose: Array) -> bool:
    return any(_within(first.hull, second.hull, _SEAM_M, inner_pose) for first in inner for second in outer)


def _has_gap(links: list[Link], far_end_m: Array) -> bool:
    """Whether the pieces of a body leave a gap between them, seen along the line from its joint to the next."""
    along = np.array([-far_end_m, far_end_m]) / (np.linalg.norm(far_end_m) or 1.0)
    spans_m = np.array([piece.extents(along) * (-1, 1) for link in links for piece in _pieces(link.hull)])
    starts_m, ends_m = spans_m[spans_m[:, 0].argsort()].T
    return bool((starts_m[1:] > np.maximum.accumulate(ends_m)[:-1] + _SEAM_M).any())


def _pieces(hull: Hull) -> list[Hull]:
    return [piece for child in hull.children for piece in _pieces(child)] if hull.is_group else [hull]


def _points_along(corners_m: list[Array]) -> Array:
    legs = [
        np.linspace(start_m, end_m, math.ceil(math.dist(start_m, end_m) / _STEP_M), endpoint=False)
        for start_m, end_m in itertools.pairwise(corners_m)
    ]
    return np.vstack((*legs, corners_m[-1]))


def _bare_runs(points_m: Array, links: list[Link]) -> Iterator[list[int]]:
    """The start and end index of each run of points that lie in none of the links."""
    bare = [not any(_within(_point(point_m), link.hull, PRECISION_M) for link in links) for point_m in points_m]
    yield from np.flatnonzero(np.diff([False, *bare, False])).reshape(-1, 2).tolist()


def _geometry(line_m: Array) -> tuple[Hull, Array]:
    """The hull tree and the spheres of a line through some points, with one piece for each straight part."""
    steps_m = np.diff(line_m, axis=0)
    bends = np.flatnonzero(np.linalg.norm(np.diff(steps_m, axis=0), axis=1) > 1e-9) + 1
    corners_m = line_m[[0, *bends, -1]]
    pieces = [Piece(np.array([[start_m, end_m, end_m]]), True) for start_m, end_m in itertools.pairwise(corners_m)]
    return hull_tree(pieces), covering_spheres(pieces)


def _point(point_m: Array) -> Hull:
    return Hull(np.append(point_m, 1.0)[:, None])


def _within(hull: Hull, other: Hull, distance_m: float, pose: Array = _IN_PLACE) -> bool:
    query = DistanceQuery(distance_m, distance_m, any_breach=True)
    return closest_approach(pose[None, :3], hull, other, query, Budget(_SEARCH_STEPS)) is not None
