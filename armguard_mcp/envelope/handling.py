"""The exemptions from the margin that a pick or a place needs, and DROP.

Fingers may pass close by an object that they straddle, and the hand may back straight off from it. A load may leave or
meet its support vertically, and slide straight up past what stands beside it.
"""

from dataclasses import replace

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.cell import Thing, is_declared
from armguard_mcp.envelope.collisions import MOTION_PAD_M, PLANNING_PAD_M, POSTURE_PAD_M, too_close
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.scene import Pair
from armguard_mcp.envelope.sweep import CHORD_ERROR_M, Sweep
from armguard_mcp.envelope.world import CollisionWorld, lies_under, top_m
from armguard_mcp.model.geometry import Link, Opening
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.payload import Payload, extent_m, pads_m, span_m
from armguard_mcp.model.proximity import Budget, DistanceQuery
from armguard_mcp.model.rotations import Array

MAX_DROP_M = 0.05
OVERTRAVEL_M = 0.02
"""How far past the surface a touch may be commanded. The arm is a spring, so force needs some."""
LEAVING_SLOPE = 0.4
"""How far a thing that leaves a surface may stray sideways, for each metre that it gains."""

_STRAY_M = 0.001
_FLUSH_M = 0.0015  # measured poses put things that stand side by side this far into each other
_SUNK_AT_REST_M = 0.005  # measured poses put a resting thing a little into its support
_SUNK_WHEN_SET_M = 0.001
_OFF_CENTRE_M = 0.003
_UP = np.array([0.0, 0.0, 1.0])


def is_expected(pair: Pair, world: CollisionWorld, sweep: Sweep, opening_m: Opening, budget: Budget) -> bool:
    """Whether a pair within the margin is the hand at an object that it straddles, or a load at its support."""
    link, other = pair.link, pair.other
    if link in world.loads and isinstance(other, Obstacle) and other in world.supports:
        return _meets_vertically(pair, other, world, sweep, opening_m, budget) or (
            isinstance(other, Thing) and _slides_out(pair, other, world, sweep, opening_m, budget)
        )
    if not isinstance(other, Thing):
        return False
    ends = sweep.poses[-1, [0, -1]] @ sweep.arm.tcp_offset
    if not link.is_finger:
        ends = ends[:1] if _backs_off(pair, world, sweep, opening_m, budget) else ends[:0]
    straddles = any(max(map(abs, span_m(sweep.arm, pose, other.source))) <= opening_m[0] / 2 for pose in ends)
    return straddles and not comes_within(pair, sweep.poses, opening_m, MOTION_PAD_M, budget)


def finger_violations(
    world: CollisionWorld, posture: Sweep, opening_m: float, swept_m: Opening, budget: Budget
) -> list[Violation]:
    """The objects that the fingers would run into. They may close on one between them, or leave one they touch."""
    tcp_pose, violations = posture.poses[-1, 0] @ posture.arm.tcp_offset, []
    for thing in (each for each in world.scene.obstacles if isinstance(each, Thing)):
        if max(map(abs, span_m(posture.arm, tcp_pose, thing.source))) <= opening_m / 2 + _OFF_CENTRE_M:
            continue
        for pair in (Pair(link, thing) for link in world.hand if link.is_finger):
            now, then = (
                comes_within(pair, posture.poses, openings_m, POSTURE_PAD_M, budget)
                for openings_m in ((opening_m, opening_m), swept_m)
            )
            if then and not now:
                message = f"{pair.link.name} would run into {thing.name}. Move the fingers less, or move the hand away."
                violations += too_close(pair.link, thing, message)
    return violations


def fall_m(world: CollisionWorld, held: Payload, tcp_pose: Array, ground_m: float) -> float:
    """How far what the hand holds is above what lies below it. `ground_m` counts where nothing does.

    A declared object lies below only another, so the agent's word never moves an object of the scene.
    """
    # Of a thing of unknown shape, only the part between the fingers is sure to be there.
    lowest_m, thing = pads_m(world.sweeper.arm, tcp_pose), held.placed(tcp_pose)
    if held.name is not None:
        lowest_m = np.array([*thing.position_m[:2], extent_m(thing, _UP)[0]])
    above_m = lowest_m + OVERTRAVEL_M * _UP  # a touch may be commanded into the support
    supports = [each for each in world.supports if held.is_declared or not is_declared(each)]
    tops_m = [top_m(support) for support in supports if lies_under(support, above_m, _SUNK_AT_REST_M)]
    return float(lowest_m[2] - max(tops_m, default=ground_m))


def drop_violations(world: CollisionWorld, held: Payload, tcp_pose: Array, ground_m: float) -> list[Violation]:
    """DROP, if letting go here is too far above what lies below. It is judged as if nothing were declared."""
    height_m = fall_m(world, held if held.is_known else replace(held, name=None, is_declared=False), tcp_pose, ground_m)
    if height_m <= MAX_DROP_M:
        return []
    what = "whatever is between the fingers" if held.name is None else held.label
    message = (
        f"Opening the hand here lets {what} fall about {100 * height_m:.0f} cm. Letting go at most "
        f"{100 * MAX_DROP_M:g} cm above what lies below needs no approval."
    )
    if held.is_declared or any(map(is_declared, world.supports)):
        message += " Declared objects do not count: this is from the fingers, to what the operator lists."
    return report("DROP", message, height_m=height_m, limit=MAX_DROP_M)


def comes_within(pair: Pair, poses: Array, opening_m: Opening, distance_m: float, budget: Budget) -> bool:
    """Whether a pair is ever closer than this, over some knots."""
    return pair.approach(poses, opening_m, DistanceQuery(distance_m, distance_m, any_breach=True), budget) is not None


def points_m(link: Link, sweep: Sweep, opening_m: Opening) -> Array:
    """The points that span a link, as (knots, points, xyz)."""
    points: Array = (sweep.poses[link.body, :, :3] @ link.hull_over(opening_m).points).transpose(0, 2, 1)
    return points


def moves_along(path_m: Array, direction: Array, slope: float) -> bool:
    """Whether every point of (knots, points, xyz) advances along a direction, within a cone about it."""
    moved_m = path_m - path_m[0]
    gained_m = moved_m @ direction
    aside_m = np.linalg.norm(moved_m - gained_m[..., None] * direction, axis=-1)
    # It may not end behind its start by however little, so that no series of plans works its way in.
    advances = gained_m.min() >= -CHORD_ERROR_M and gained_m[-1].min() >= 0
    return bool(advances and (aside_m <= slope * gained_m + _STRAY_M).all())


def _backs_off(pair: Pair, world: CollisionWorld, sweep: Sweep, opening_m: Opening, budget: Budget) -> bool:
    """Whether the palm starts within the margin, as a grasp may leave it, and moves straight back until it is clear."""
    tips = sweep.arm.gripper.fingertips if sweep.arm.gripper else None
    if tips is None or pair.link not in world.hand or pair.link in (*world.loads, world.pushed):
        return False
    near_m = world.scene.berth(pair.other).margin_m + PLANNING_PAD_M
    back = -(sweep.poses[-1, 0] @ sweep.arm.tcp_offset)[:3, :3] @ tips.along
    starts_near, ends_near = (comes_within(pair, sweep.poses[:, [knot]], opening_m, near_m, budget) for knot in (0, -1))
    return starts_near and not ends_near and moves_along(points_m(pair.link, sweep, opening_m), back, LEAVING_SLOPE)


def _meets_vertically(
    pair: Pair, support: Obstacle, world: CollisionWorld, sweep: Sweep, opening_m: Opening, budget: Budget
) -> bool:
    """Whether the payload is near its support only while it rises at the start, or comes down at the end."""
    margin_m, path_m = world.scene.berth(support).margin_m, points_m(pair.link, sweep, opening_m)
    heights_m = path_m[..., 2].min(axis=1) - top_m(support)
    starts_near, ends_near = (
        comes_within(pair, sweep.poses[:, [knot]], opening_m, margin_m + POSTURE_PAD_M, budget) for knot in (0, -1)
    )
    rests = heights_m[0] >= -_SUNK_AT_REST_M or lies_under(support, sweep.tcp_m[0], _SUNK_AT_REST_M)

    def rises(until: int) -> bool:
        return bool(rests) and moves_along(path_m[: until + 1], _UP, LEAVING_SLOPE)

    def lands(since: int) -> bool:
        return bool(heights_m[-1] >= -_SUNK_WHEN_SET_M) and moves_along(path_m[since:][::-1], _UP, LEAVING_SLOPE)

    end, above = len(heights_m) - 1, np.flatnonzero(heights_m >= margin_m + POSTURE_PAD_M).tolist()
    if not above:
        return rises(end) or lands(0)
    first, last = above[0] if starts_near else 0, above[-1] if ends_near else end
    return (
        (not starts_near or rises(first))
        and (not ends_near or lands(last))
        and not comes_within(pair, sweep.poses[:, first : last + 1], opening_m, margin_m + MOTION_PAD_M, budget)
    )


def _slides_out(
    pair: Pair, other: Thing, world: CollisionWorld, sweep: Sweep, opening_m: Opening, budget: Budget
) -> bool:
    """Whether a load that starts beside an object goes straight up past it, as a peg leaves its hole."""
    near_m = world.scene.berth(other).margin_m + POSTURE_PAD_M
    if not moves_along(points_m(pair.link, sweep, opening_m), _UP, 0.0):
        return False
    x, y, z, disc_m, radius_m = (max(m - _FLUSH_M, 0.0) for m in (*other.half_size_m, other.disc_m, other.radius_m))
    inner = Pair(pair.link, replace(other, half_size_m=(x, y, z), disc_m=disc_m, radius_m=radius_m))
    starts_near = comes_within(pair, sweep.poses[:, :1], opening_m, near_m, budget)
    return starts_near and not comes_within(inner, sweep.poses, opening_m, MOTION_PAD_M, budget)
