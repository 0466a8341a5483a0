"""Inverse kinematics by damped least squares: one quick solution near the start, or many from restarts."""

import math

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import pose_error, pose_errors
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.limits import Limits

TOLERANCE = 1e-6
"""The norm of the pose error, in metres and radians, at which a solution counts."""
FORBIDDEN = 4.0
"""`concerns` of this much or more include a hard rule."""
_NEAR_ITERATIONS = 20
_PULLED_ITERATIONS = 2
_MANY_ITERATIONS = 60
# A search is given up unless its squared error falls by this factor in this many iterations.
_LEAST_GAIN, _PATIENCE = 0.97, 5
_LONGEST_STEP_RAD = 0.6
_IDENTITY = np.eye(6)
_SEEDS_PER_TIER = 24
_DISTINCT_RAD = 0.08


def home_pull(shift_m: float, turn_rad: float) -> float:
    """The share of the way home that the spare joints go during a move of this size.

    It grows with the move, so that a small step never swings the elbow, and chained moves do not drift.
    """
    return 4.0 * shift_m + 0.5 * turn_rad


def solve_near(limits: Limits, start: Array, target: Array) -> Array | None:
    """The solution that `start` leads to, or None if that search fails or ends outside the joint limits."""
    q, rest = start, start
    for iteration in range(_NEAR_ITERATIONS):
        pose, jacobian = limits.arm.tcp_pose_and_jacobian(q)
        error = pose_error(pose, target)
        squared = float(error.dot(error))
        if squared < TOLERANCE**2:
            return q if iteration == 0 or ((q >= limits.lower_rad) & (q <= limits.upper_rad)).all() else None
        if iteration == 0:
            share = min(home_pull(math.hypot(*error[:3]), math.hypot(*error[3:])), 1.0)
            rest = start + share * (limits.home_rad - start)
        gram = jacobian.dot(jacobian.T) + (0.02 * squared + 1e-9) * _IDENTITY
        if iteration < _PULLED_ITERATIONS:
            pull = rest - q
            step = pull + np.linalg.solve(gram, error - jacobian.dot(pull)).dot(jacobian)
        else:
            step = np.linalg.solve(gram, error).dot(jacobian)
        length = math.sqrt(step.dot(step))
        q = q + (step if length < 2 * _LONGEST_STEP_RAD else step * (2 * _LONGEST_STEP_RAD / length))
    return None


def solve_many(limits: Limits, start: Array, target: Array, rng: np.random.Generator) -> Array:
    """Distinct solutions as rows, the best first. There may be none.

    Restarts are confined, in tiers, to the soft travel limit, the hard one, the limit margin and the limits
    themselves, so a solution that asks for no approval is found even where it is rare.
    """
    tiers = [limits.within_travel(start, travel) for travel in (limits.soft_travel_rad, *[limits.travel_rad] * 2)]
    tiers += [limits.within_travel(start), np.array([limits.lower_rad, limits.upper_rad])]
    lower, upper = np.repeat(tiers, _SEEDS_PER_TIER, axis=0).transpose(1, 0, 2)
    seeds = rng.uniform(lower, upper)
    seeds[::_SEEDS_PER_TIER], seeds[1::_SEEDS_PER_TIER] = start, limits.home_rad
    q, errors = descend(limits.arm, seeds, target, lower, upper)
    return ranked(limits, start, nearest_turn(limits, start, q[np.linalg.norm(errors, axis=1) < TOLERANCE]))


def ranked(limits: Limits, start: Array, solved: Array) -> Array:
    """The distinct ones of some solutions, the best first."""
    ordered = solved[np.argsort(_cost(limits, start, solved), kind="stable")]
    alike = np.abs(ordered[:, None] - ordered).max(axis=2) < _DISTINCT_RAD
    kept: list[int] = []
    for index in range(len(ordered)):
        if not alike[index, kept].any():
            kept.append(index)
    return ordered[kept]


def descend(arm: Arm, seeds: Array, target: Array, lower: Array, upper: Array, rows: int = 6) -> tuple[Array, Array]:
    """Bring each seed as near to `target` as its own bounds allow. With `rows=3` only the position counts.

    Returns:
        The best posture of each search, and its pose error.
    """
    q = np.clip(seeds, lower, upper)
    best, best_errors = q.copy(), np.full((len(q), rows), np.inf)
    active = np.arange(len(q))
    earlier = np.full(len(q), np.inf)
    for iteration in range(_MANY_ITERATIONS):
        poses, jacobians = arm.tcp_pose_and_jacobian(q)
        errors, jacobians = pose_errors(poses, target)[:, :rows], jacobians[:, :rows]
        squared = (errors * errors).sum(axis=1)
        better = squared < (best_errors[active] ** 2).sum(axis=1)
        best[active[better]], best_errors[active[better]] = q[better], errors[better]
        unsolved = squared >= TOLERANCE**2
        if iteration % _PATIENCE == 0:
            unsolved &= squared < _LEAST_GAIN * earlier[active]
            earlier[active] = squared
        if not unsolved.any():
            break
        active, q, errors, jacobians = active[unsolved], q[unsolved], errors[unsolved], jacobians[unsolved]
        low, high = lower[active], upper[active]
        damping = (0.5 * squared[unsolved] + 1e-9)[:, None, None] * _IDENTITY[:rows, :rows]
        steps = _steps(jacobians, errors, damping)
        # A joint that presses on its bound is taken out, so that the others do its share.
        free = ~(((q <= low) & (steps < 0)) | ((q >= high) & (steps > 0)))
        steps = _steps(jacobians * free[:, None], errors, damping)
        steps *= _LONGEST_STEP_RAD / np.maximum(np.abs(steps).max(axis=1, keepdims=True), _LONGEST_STEP_RAD)
        q = np.clip(q + steps, low, high)
    return best, best_errors


def concerns(limits: Limits, start: Array, postures: Array) -> Array:
    """For each goal posture, a weighted count of the rules that it would break, leaving obstacles aside."""
    travels_rad = np.abs(postures - start)
    hard = travels_rad.max(axis=1) > limits.travel_rad
    singular = _least_singular_values(limits, postures) < limits.min_singular_value
    near_limit = _room_rad(limits, postures) < limits.margin_rad
    count: Array = FORBIDDEN * (2 * hard + singular) + near_limit + (travels_rad > limits.soft_travel_rad).any(axis=1)
    return count


def _cost(limits: Limits, start: Array, postures: Array) -> Array:
    cramped = np.maximum(1 - _room_rad(limits, postures) / (limits.margin_rad + 0.2), 0.0)
    weak = np.maximum(1 - _least_singular_values(limits, postures) / (1.5 * limits.min_singular_value + 0.01), 0.0)
    distance = np.linalg.norm(postures - start, axis=1) + np.linalg.norm(postures - limits.home_rad, axis=1) / 2
    cost: Array = 100 * concerns(limits, start, postures) + distance + cramped + 2 * weak
    return cost


def _room_rad(limits: Limits, postures: Array) -> Array:
    room: Array = np.minimum(postures - limits.lower_rad, limits.upper_rad - postures).min(axis=1)
    return room


def _least_singular_values(limits: Limits, postures: Array) -> Array:
    if not len(postures):
        return np.zeros(0)
    values: Array = np.linalg.svd(limits.arm.jacobian(postures), compute_uv=False)[:, -1]
    return values


def _steps(jacobians: Array, errors: Array, damping: Array) -> Array:
    transposed = jacobians.transpose(0, 2, 1)
    steps: Array = (transposed @ np.linalg.solve(jacobians @ transposed + damping, errors[..., None]))[..., 0]
    return steps


def nearest_turn(limits: Limits, start: Array, postures: Array) -> Array:
    """Take whole turns off each joint where its range allows."""
    turned = postures - math.tau * np.round((postures - start) / math.tau)
    return np.where((turned >= limits.inner_lower_rad) & (turned <= limits.inner_upper_rad), turned, postures)
