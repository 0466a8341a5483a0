"""Says why a pose has no IK solution, and what would have one."""

import math
from collections.abc import Iterable

import numpy as np

from armguard_mcp.model.goals import point_text, pose_errors
from armguard_mcp.model.rotations import Array, quaternion_xyzw, rotation_matrix
from armguard_mcp.planning.ik import TOLERANCE, descend
from armguard_mcp.planning.limits import Limits
from armguard_mcp.policy import Zone

_SEEDS = 32


def is_beyond_reach(limits: Limits, target: Array) -> bool:
    """Whether the arm is too short for `target` even if laid out straight. Nothing else need try such a pose."""
    return math.hypot(*target[:3, 3]) > limits.arm.reach_m


def is_in_a_zone(zones: Iterable[Zone], position_m: Array) -> bool:
    """Whether a point lies in any of these zones. It only picks which of two refusals to give."""
    for zone in zones:
        local = np.abs((position_m - zone.center_m) @ rotation_matrix(zone.xyzw))
        round_axes = {"box": 0, "cylinder": 2, "sphere": 3}[zone.shape]
        if (local <= zone.half_size_m).all() and math.hypot(*local[:round_axes]) <= zone.radius_m:
            return True
    return False


def solve_position(limits: Limits, start: Array, target: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """The posture whose TCP is nearest to the target's position, and the distance left [m].

    Of postures that reach it, this is one whose orientation is near the target's.
    """
    aim = target.copy()
    if is_beyond_reach(limits, target):
        direction = target[:3, 3] / np.abs(target[:3, 3]).max()
        aim[:3, 3] = direction * min(1.5 * limits.arm.reach_m / math.hypot(*direction), np.abs(target[:3, 3]).max())
    lower, upper = np.repeat(limits.within_travel(start)[:, None], _SEEDS, axis=1)
    seeds = rng.uniform(lower, upper)
    seeds[0], seeds[1] = start, limits.home_rad
    turned, _ = descend(limits.arm, seeds, aim, lower, upper)
    q, errors = descend(limits.arm, turned, aim, lower, upper, rows=3)
    misses_m = np.linalg.norm(errors, axis=1)
    if misses_m.min() >= TOLERANCE:
        nearest = q[misses_m.argmin()]
        return nearest, math.dist(limits.arm.tcp_pose(nearest)[:3, 3], target[:3, 3])
    q = q[misses_m < TOLERANCE]
    turns_rad = np.linalg.norm(pose_errors(limits.arm.tcp_pose(q), target), axis=1)
    return q[(turns_rad + 0.02 * np.abs(q - start).max(axis=1)).argmin()], 0.0


def why_unreachable(limits: Limits, target: Array, nearest: Array, miss_m: float) -> str:
    """The reason, from the result of `solve_position`."""
    arm = limits.arm
    pose = arm.tcp_pose(nearest)
    where, orientation = point_text(target[:3, 3]), point_text(quaternion_xyzw(pose))
    if miss_m:
        hint = " (positions are in metres)" if miss_m > 5 * arm.reach_m else ""
        return (
            f"{where} is {miss_m:.3g} m out of reach{hint}. The nearest position that the TCP reaches is about "
            f"{point_text(pose[:3, 3])}, with orientation xyzw {orientation}"
        )
    turn_deg = math.degrees(np.linalg.norm(pose_errors(pose[None], target)[0, 3:]))
    why = _obstacle(limits, target, nearest) if arm.takes_any_orientation else too_few_joints(limits)
    return (
        f"the TCP reaches {where}, but not with this orientation: {why}. "
        f"Orientation xyzw {orientation}, {turn_deg:.0f}° away, can be reached there"
    )


def too_few_joints(limits: Limits) -> str:
    """Why an arm of under six joints misses an orientation, and what to ask for instead."""
    return (
        f"an arm of {len(limits.arm.joint_names)} joints cannot take every orientation. Give positions alone, and the "
        "tool turns as little as it must"
    )


def _obstacle(limits: Limits, target: Array, nearest: Array) -> str:
    """What stands between `nearest` and the target: the limit that it would have to pass, or the arm's length."""
    unbounded = np.full((1, len(nearest)), np.inf)
    (q,), (error,) = descend(limits.arm, nearest[None], target, -unbounded, unbounded)
    excess_rad = np.maximum(limits.lower_rad - q, q - limits.upper_rad)
    joint = int(excess_rad.argmax())
    if np.linalg.norm(error) >= TOLERANCE or excess_rad[joint] <= 0:
        return f"held that way, it falls about {max(math.hypot(*error[:3]), 0.001):.3f} m short"
    return (
        f"{limits.arm.joint_names[joint]} would need {q[joint]:.3f} rad, outside its limits "
        f"[{limits.lower_rad[joint]:g}, {limits.upper_rad[joint]:g}]"
    )
