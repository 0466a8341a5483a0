"""A touch, and the way back from one: the only motions that may bring the hand to a surface, or the TCP out of the box.

Both are tied to the touchable surface that the hand would meet first along the touch's direction. Only that surface,
and only a face of the box that lies toward it, is excused. The touch of a pick or a place may also bring the fingers
and the load down to an object that lies under them.
"""

import math
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope.cell import Thing
from armguard_mcp.envelope.collisions import MOTION_PAD_M, POSTURE_PAD_M
from armguard_mcp.envelope.handling import LEAVING_SLOPE, comes_within, moves_along, points_m
from armguard_mcp.envelope.handling import OVERTRAVEL_M as OVERTRAVEL_M
from armguard_mcp.envelope.scene import Pair
from armguard_mcp.envelope.speed import BOUND_EXCESS
from armguard_mcp.envelope.sweep import Sweep
from armguard_mcp.envelope.verdict import Breach, Conditions
from armguard_mcp.envelope.world import CollisionWorld, lies_under, top_m
from armguard_mcp.model.geometry import Opening
from armguard_mcp.model.gjk import separate
from armguard_mcp.model.hulls import Hull
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.proximity import PRECISION_M, Budget
from armguard_mcp.model.rotations import Array

TOUCH_SPEED_MPS = 0.01
DOWN = (0.0, 0.0, -1.0)
SQUARELY = 0.7  # the cosine of about 45 degrees

_RUN_UP_M = 0.1  # a hand that is already at the surface has no direction to it, so the search starts further back
_MET_M = 0.001
_MOST_ADVANCES = 20


class Aim(NamedTuple):
    """The surface ahead, the travel until the hand meets it, and the direction into it there."""

    surface: Obstacle
    travel_m: float
    inward: Array


def aim(
    world: CollisionWorld, conditions: Conditions, poses: Array, opening_m: Opening, direction: Array
) -> Aim | None:
    """The touchable surface that the hand meets first along `direction`. None unless it meets one within 45°."""
    # The box around a thing of unknown shape may reach far beyond the thing, and so may a declared one.
    unsure = (world.payload, world.stand_in) if conditions.held and not conditions.held.is_known else ()
    aims = [
        found
        for surface in world.touchable
        for link in world.hand
        if link not in unsure and (found := _advance(link.hull_over(opening_m), poses[-1, 0], direction, surface))
    ]
    first = min(aims, key=lambda found: found.travel_m, default=None)
    return first if first and first.inward @ direction >= SQUARELY else None


class TouchExemption:
    """The violations that a touch, or the way back from one, is exempt from. Any other motion gets no exemption."""

    def __init__(
        self, world: CollisionWorld, conditions: Conditions, sweep: Sweep, opening_m: Opening, speed_mps: float
    ) -> None:
        self._world, self._sweep, self._opening_m = world, sweep, opening_m
        self._is_touch = conditions.touching is not None
        self._aim, self._handles = None, False
        self._is_named = bool(conditions.held and conditions.held.name is not None)
        if (along := conditions.touching or conditions.touched) is None:
            return
        self._direction = direction = np.array(along)
        self._path_m = np.concatenate([points_m(link, sweep, opening_m) for link in world.hand], axis=1)
        self._aim = ahead = aim(world, conditions, sweep.poses, opening_m, direction)
        self._handles = conditions.handles and along == DOWN
        if self._is_touch:
            travel_m = float(((sweep.tcp_m - sweep.tcp_m[0]) @ direction).max())
            is_gentle = speed_mps <= TOUCH_SPEED_MPS * BOUND_EXCESS and moves_along(self._path_m, direction, 0.0)
            self._aim = ahead if ahead and is_gentle and travel_m <= ahead.travel_m + OVERTRAVEL_M else None
            self._handles &= is_gentle

    def excuses_pair(self, pair: Pair, budget: Budget) -> bool:
        """Whether a pair is the hand and the touched surface, and is close only in the touch or while backing off."""
        is_aimed_at = self._aim is not None and pair.other is self._aim.surface
        if pair.link not in self._world.hand or not (is_aimed_at or (self._handles and self._comes_down_on(pair))):
            return False
        if self._is_touch:
            return True
        poses, margin_m, knot = self._sweep.poses, self._world.scene.berth(pair.other).margin_m, 0
        while comes_within(pair, poses[:, [knot]], self._opening_m, margin_m + POSTURE_PAD_M, budget):
            if knot == poses.shape[1] - 1:
                return self._backs_off(knot)
            knot += 1
        returns = comes_within(pair, poses[:, knot:], self._opening_m, margin_m + MOTION_PAD_M, budget)
        return self._backs_off(knot) and not returns

    def excuses_breach(self, breach: Breach) -> bool:
        """The same for the TCP beyond the face of the workspace box that lies toward the touched surface."""
        if breach.outward is None or not self.may_pass(breach.outward):
            return False
        if self._is_touch:
            return True
        inside = np.flatnonzero(breach.excess <= 0)
        knot = int(inside[0]) if len(inside) else len(breach.excess) - 1
        stays_in = len(inside) in (0, len(breach.excess) - knot)
        return bool(0 < breach.excess[0] >= breach.worst - breach.noise) and stays_in and self._backs_off(knot)

    def may_pass(self, outward: Array) -> bool:
        """Whether the face of the workspace box that has this normal lies toward a touchable surface ahead."""
        return self._aim is not None and bool(outward @ self._aim.inward >= SQUARELY)

    def _comes_down_on(self, pair: Pair) -> bool:
        """Whether a pair is a finger or the load, and a support that is no higher than the one under the load.

        Empty fingers stay above it. The way back is for fingers alone, since a load may leave any support.
        """
        world, sweep, (link, support, _) = self._world, self._sweep, pair
        is_load = self._is_touch and link in world.loads
        if not isinstance(support, Obstacle) or support not in world.supports:
            return False
        if not (is_load or (link.is_finger and isinstance(support, Thing))):
            return False
        if link is world.stand_in or (link is world.payload and not self._is_named):  # it may be far smaller
            return lies_under(support, sweep.tcp_m[0], _MET_M)
        sunk_m = top_m(support) - float(points_m(link, sweep, self._opening_m)[..., 2].min())
        if not self._is_touch or world.payload is None:
            return sunk_m <= (0.0 if self._is_touch else OVERTRAVEL_M)
        middle_m = points_m(world.payload, sweep, self._opening_m)[0].mean(axis=0)
        tops_m = [top_m(each) for each in world.supports if lies_under(each, middle_m, _MET_M)]
        return sunk_m <= OVERTRAVEL_M and top_m(support) <= max(tops_m, default=-math.inf) + _MET_M

    def _backs_off(self, until: int) -> bool:
        return moves_along(self._path_m[: until + 1], -self._direction, LEAVING_SLOPE)


def _advance(hull: Hull, pose: Array, direction: Array, surface: Obstacle) -> Aim | None:
    """Slide a link's hull up to the plane that parts it from the surface, again and again, until the two meet."""
    rotation, travel_m, inward = surface.pose[:3, :3], -_RUN_UP_M, None
    for _ in range(_MOST_ADVANCES):
        moved = pose.copy()
        moved[:3, 3] += travel_m * direction
        guess = (-direction @ rotation).tolist()
        gap = separate((surface.from_base @ moved)[None], hull.points, surface, guess, (0.0, math.inf), PRECISION_M)
        gap_m = gap.lower_m - hull.radius_m - surface.radius_m
        if gap_m < _MET_M / 4:
            return None if inward is None else Aim(surface, travel_m, inward)
        inward = -rotation @ gap.direction
        if (closing := float(inward @ direction)) < 0.01:
            return None
        if gap_m < _MET_M:
            return Aim(surface, travel_m + gap_m / closing, inward)
        travel_m += (gap_m - _MET_M / 2) / closing
    return None
