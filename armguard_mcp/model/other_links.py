"""Links that stand apart from the arm and move on joints of their own, such as a door or a second arm."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from armguard_mcp.model.arm import Arm, displacement
from armguard_mcp.model.geometry import load_pieces, moves_apart
from armguard_mcp.model.hulls import Hull, hull_tree
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.pieces import Piece
from armguard_mcp.model.rotations import Array, pose_matrix

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3))).T


@dataclass(frozen=True, eq=False)
class OtherLink(Obstacle):
    """One such link at one place. The obstacle's box only bounds it: `hull` is its shape, in the box's frame."""

    hull: Hull = field(kw_only=True)


class OtherLinks:
    """The URDF's links that move apart from the arm. Their hulls are built once, and placed for any joint positions.

    Args:
        arm: The arm, with its URDF.
        parked: The positions of joints that are held still [rad or m].

    Attributes:
        joints: The joints whose measured positions `placed` needs. Mimic joints follow their leaders.
        pieces: Each link's collision geometry, in the frame that `placed` gives its pose in.
    """

    def __init__(self, arm: Arm, parked: Mapping[str, float]) -> None:
        urdf = arm.urdf
        self._parked, self._root = dict(parked), urdf.root
        self._root_pose = arm.mount(urdf.root).offset
        self._centres: list[Array] = []
        self._unplaced: list[OtherLink] = []
        self.pieces: dict[str, list[Piece]] = {}
        for name, pieces in load_pieces(urdf, [name for name in urdf.links if moves_apart(arm, name)]).items():
            corners_m = np.concatenate([piece.triangles for piece in pieces]).reshape(-1, 3)
            centre_m = (corners_m.min(axis=0) + corners_m.max(axis=0)) / 2
            self.pieces[name] = [piece.moved(pose_matrix(-centre_m)) for piece in pieces]
            hull = hull_tree(self.pieces[name])
            x, y, z = (np.ptp(corners_m, axis=0) / 2).tolist()
            self._centres.append(pose_matrix(centre_m))
            self._unplaced.append(OtherLink(name, np.eye(4), (x, y, z), radius_m=hull.radius_m, hull=hull))
        parents_first = dict.fromkeys(joint for name in self.pieces for joint in urdf.chain_to(name))
        self._tree = [(joint, None if joint.kind == "fixed" else urdf.drive(joint)) for joint in parents_first]
        leaders = {drive.leader.name for _, drive in self._tree if drive}
        self.joints = tuple(name for name in urdf.joints if name in leaders and name not in parked)

    def placed(self, positions: Mapping[str, float]) -> tuple[OtherLink, ...]:
        """The links with each of `joints` at its position [rad or m], in the base frame."""
        known, poses = {**positions, **self._parked}, {self._root: self._root_pose}
        for joint, drive in self._tree:
            pose = poses[joint.parent].dot(joint.origin)
            poses[joint.child] = pose.dot(displacement(joint, drive.follow(known))) if drive else pose
        return tuple(
            replace(link, pose=poses[link.name].dot(centre))
            for link, centre in zip(self._unplaced, self._centres, strict=True)
        )


def shift_m(before: OtherLink, after: OtherLink) -> float:
    """An upper bound on how far any point of a link has moved: the furthest that a corner of its box has."""
    change = (after.pose - before.pose)[:3]
    corners_m = _CORNERS * (np.array(before.half_size_m)[:, None] + before.radius_m)
    return float(np.linalg.norm(change[:, :3] @ corners_m + change[:, 3:], axis=0).max())
