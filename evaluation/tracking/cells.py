"""Cells with a zone of each shape, and seeded motions that end at a zone's margin or brush past it."""

from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, rotation_matrix
from armguard_mcp.policy import Policy
from evaluation.motions import OPENING_M

NEAR_M = 0.005  # beyond the margin
_ZONES = [
    {"name": "wall", "center": [0.4, 0.42, 0.4], "size": [0.5, 0.001, 0.8]},
    {"name": "box", "center": [0.55, -0.1, 0.12], "size": [0.15, 0.2, 0.2], "orientation": [0.0, 0.0, 0.28, 0.96]},
    {"name": "post", "center": [0.35, -0.4, 0.35], "radius": 0.03, "height": 0.7},
    {"name": "lamp", "center": [0.62, 0.12, 0.58], "radius": 0.07},
]


class Move(NamedTuple):
    """`into_rad` is a posture in or next to the zone, straight on from where the move comes closest."""

    start_rad: Array
    goal_rad: Array
    into_rad: Array


def policy_changes(*, people: bool) -> dict:
    """No margin is given, so each is the default."""
    return {"workspace.keep_out": [zone | {"people": people} for zone in _ZONES]}


def moves(policy: Policy, arm: Arm, rng: np.random.Generator):
    """Moves without end. The envelope only finds where the margin begins; it does not judge the outcome."""
    envelope, conditions = Envelope(policy, arm), Conditions(opening_m=(OPENING_M, OPENING_M))

    def is_clear(q: Array) -> bool:
        return bool(envelope.clear_postures(q, conditions)[0])

    while True:
        free_rad, step_rad = rng.normal(policy.robot.home_joint_positions, 0.45), rng.normal(0, 0.25, 7)
        if not is_clear(free_rad) or is_clear(free_rad + step_rad):
            continue
        low, high = 0.0, 1.0
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (middle, high) if is_clear(free_rad + middle * step_rad) else (low, middle)
        edge_rad, into_rad = free_rad + low * step_rad, free_rad + (low + 1) * step_rad
        zones = [each for each in envelope.clearances_at(edge_rad, OPENING_M) if each.zone != "floor"]
        if low < 0.4 or all(each.distance_m > each.margin_m + NEAR_M for each in zones):
            continue
        sideways = [
            half for half in rng.normal(0, 0.2, (8, 7)) if is_clear(edge_rad + half) and is_clear(edge_rad - half)
        ]
        if sideways and rng.random() < 0.6:
            yield Move(edge_rad - sideways[0], edge_rad + sideways[0], into_rad)
        else:
            yield Move(free_rad, edge_rad, into_rad)


def toward(policy: Policy, zone_name: str, point_m: Array) -> Array:
    """The direction from a point to a zone, or to the box around a round one."""
    zone = next((zone for zone in policy.workspace.keep_out if zone.name == zone_name), None)
    if zone is None:
        return np.array([0.0, 0.0, -1.0])
    rotation, half_m = rotation_matrix(zone.xyzw), np.array(zone.half_size_m)
    local_m = rotation.T @ (point_m - zone.center_m)
    gap_m = -local_m if zone.shape == "sphere" else np.clip(local_m, -half_m, half_m) - local_m
    gap_m = gap_m if gap_m.any() else -local_m
    return rotation @ gap_m / np.linalg.norm(gap_m)
