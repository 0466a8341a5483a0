"""Inverse kinematics for an arm of under six joints: the position exactly, and the orientation as nearly as it can."""

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import pose_errors
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning import ik
from armguard_mcp.planning.limits import Limits

_SEEDS = 32
_ITERATIONS = 200
_SETTLED_RAD = 1e-6
_LONGEST_STEP_RAD = 0.3
_AS_LITTLE_RAD = 0.005
_MOST_CAUTION = 100.0  # with more damping, a search would look settled where it is not
_IDENTITY = np.eye(3)


def solve(limits: Limits, start: Array, target: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """The postures that reach the target's position with the least turn from its orientation, and that turn [rad].

    They are ranked, and there may be none. One that a single plan can reach is worth more than a lesser turn.
    """
    lower, upper = np.repeat(limits.within_travel(start)[:, None], _SEEDS, axis=1)
    seeds = rng.uniform(lower, upper)
    seeds[2::2] = rng.uniform(*limits.within_travel(start, limits.travel_rad), size=seeds[2::2].shape)
    seeds[0], seeds[1] = start, limits.home_rad
    placed, errors = ik.descend(limits.arm, seeds, target, lower, upper, rows=3)
    placed = np.concatenate((start[None], placed[np.linalg.norm(errors, axis=1) < ik.TOLERANCE]))
    # A joint that starts within its margin may stay there.
    bounds = np.minimum(lower[0], start), np.maximum(upper[0], start)
    q, errors = settle(limits.arm, placed, target, *bounds)
    solved = np.linalg.norm(errors[:, :3], axis=1) < ik.TOLERANCE
    q, turns_rad = ik.nearest_turn(limits, start, q[solved]), np.linalg.norm(errors[solved, 3:], axis=1)
    if (near := np.abs(q - start).max(axis=1, initial=0.0) <= limits.travel_rad).any():
        q, turns_rad = q[near], turns_rad[near]
    least_rad = float(turns_rad.min(initial=np.inf))
    return ik.ranked(limits, start, q[turns_rad <= least_rad + _AS_LITTLE_RAD]), least_rad


def settle(arm: Arm, postures: Array, target: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Bring each posture to the target's position, and to the least turn near it.

    Returns:
        The postures, and their pose errors. Those of a search that did not settle are infinite.
    """
    q, final = postures.copy(), np.full((len(postures), 6), np.inf)
    active, caution, last_moves = np.arange(len(q)), np.full(len(q), 0.5), np.zeros_like(q)
    for _ in range(_ITERATIONS):
        poses, jacobians = arm.tcp_pose_and_jacobian(here := q[active])
        errors = pose_errors(poses, target)
        # Where some turn must remain, an undamped step overshoots by as much, and by more near full stretch.
        damping = caution[active] * np.linalg.norm(errors[:, 3:], axis=1) + 1e-6
        moves = steps(jacobians, errors, damping)
        if (pressing := ((here <= lower) & (moves < 0)) | ((here >= upper) & (moves > 0))).any():
            moves = steps(jacobians * ~pressing[:, None], errors, damping)
        swings_back = (moves * last_moves[active]).sum(axis=1) < 0
        caution[active] = np.clip(caution[active] * np.where(swings_back, 2.0, 0.9), 0.5, _MOST_CAUTION)
        last_moves[active] = moves
        sizes_rad = np.abs(moves).max(axis=1)
        settled = sizes_rad < _SETTLED_RAD
        final[active[settled]] = errors[settled]
        moves *= (_LONGEST_STEP_RAD / np.maximum(sizes_rad, _LONGEST_STEP_RAD))[:, None]
        active = active[~settled]
        q[active] = np.clip(here + moves, lower, upper)[~settled]
        if not len(active):
            break
    return q, final


def steps(jacobians: Array, twists: Array, damping: Array) -> Array:
    """Joint motions that give each twist's shift, and as much of its turn as the motions that are left can."""
    linear, angular = jacobians[:, :3], jacobians[:, 3:]
    inverse = np.linalg.solve(linear @ linear.transpose(0, 2, 1) + 1e-12 * _IDENTITY, linear).transpose(0, 2, 1)
    shifts = inverse @ twists[:, :3, None]
    in_place = angular - angular @ inverse @ linear
    gram = in_place @ in_place.transpose(0, 2, 1) + damping[:, None, None] * _IDENTITY
    turns = in_place.transpose(0, 2, 1) @ np.linalg.solve(gram, twists[:, 3:, None] - angular @ shifts)
    moves: Array = (shifts + turns)[..., 0]
    return moves
