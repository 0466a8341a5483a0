"""How far links move between two postures that lie close together."""

import math
from collections.abc import Sequence

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link
from armguard_mcp.model.rotations import Vector


def displacement_m(arm: Arm, links: Sequence[Link], q0: Vector, q1: Vector, by_levers_m: float) -> float:
    """A bound on how far any point of the links gets from its start, on the straight way between two postures.

    `by_levers_m` is the bound that adds up each joint's turn times its lever. That one holds for any turn, but is
    several times too large for the small errors that friction leaves, which do not line up.
    """
    changes, farthest_m = np.subtract(*arm.body_poses(np.array([q1, q0])).swapaxes(0, 1)), 0.0
    for link in links:
        turn, shift_m = changes[link.body, :3, :3], changes[link.body, :3, 3]
        centres_m = np.linalg.norm(link.spheres[:, :3] @ turn.T + shift_m, axis=1)
        rims_m = link.spheres[:, 3] * np.linalg.norm(turn) / math.sqrt(2)  # the norm of a difference of two rotations
        farthest_m = max(farthest_m, float((centres_m + rims_m).max()))
    off_chord_m = by_levers_m * float(np.abs(np.subtract(q1, q0)).sum()) / 8
    return min(by_levers_m, farthest_m + off_chord_m)
