"""What a stroke may come close to. Everything else binds it as it does any motion."""

import math

import numpy as np

from armguard_mcp.envelope.cell import Thing, things_of
from armguard_mcp.envelope.scene import Pair
from armguard_mcp.envelope.touch import SQUARELY
from armguard_mcp.envelope.verdict import Breach, Stroke
from armguard_mcp.envelope.world import CollisionWorld, lies_under, top_m
from armguard_mcp.model.gjk import separate
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.payload import corners_m
from armguard_mcp.model.proximity import PRECISION_M, Budget

VEER = 0.08
"""How far a pushed object may stray sideways, for each metre that it goes."""
RESTING_M = 0.005
"""Measured poses put a resting thing up to this far into its support, or above it."""

_LEVEL_M = 0.0005


class StrokeExemption:
    """The hand may meet the surface or the object. That may meet its support, and leave the neighbours that it has."""

    def __init__(self, world: CollisionWorld, stroke: Stroke) -> None:
        self._world, self._stroke = world, stroke

    def excuses_pair(self, pair: Pair, budget: Budget) -> bool:
        (link, other, _), world, target = pair, self._world, self._stroke.target
        if link not in world.hand or not isinstance(other, Obstacle):
            return False
        if target is None:
            return other in world.touchable and other.name == self._stroke.surface
        if is_part_of(other, target):
            return True
        if link is not world.pushed or other not in world.supports:
            return False
        is_beneath = top_m(other) <= float(corners_m(target)[:, 2].min()) + _LEVEL_M or carries(other, target)
        return is_beneath or (isinstance(other, Thing) and self._leaves(target, other))

    def excuses_breach(self, breach: Breach) -> bool:
        """As in a touch, the TCP may pass the face of the workspace box that lies toward the surface."""
        stroke = self._stroke
        return bool(stroke.surface and breach.outward is not None and breach.outward @ stroke.direction >= SQUARELY)

    def _leaves(self, target: SceneObject, other: Thing) -> bool:
        """Whether a plane parts the two, from which the object gains distance however it veers."""
        corners = corners_m(target)
        middle_m = corners.mean(axis=0)
        inner = np.vstack(((middle_m + 0.95 * (corners - middle_m)).T, np.ones(8)))  # they may touch at the start
        along = other.from_base[:, :3] @ self._stroke.direction
        gap = separate(other.from_base[None], inner, other, along.tolist(), (0.0, math.inf), PRECISION_M)
        return bool(gap.lower_m > other.radius_m and along @ gap.direction > 2 * VEER)


def is_part_of(obstacle: Obstacle, thing: SceneObject) -> bool:
    return isinstance(obstacle, Thing) and any(obstacle.source == own.source for own in things_of(thing))


def carries(obstacle: Obstacle, thing: SceneObject) -> bool:
    """Whether a thing's centre stands on an obstacle's top."""
    foot_m = np.array([*thing.position_m[:2], corners_m(thing)[:, 2].min()])
    return abs(top_m(obstacle) - float(foot_m[2])) <= RESTING_M and lies_under(obstacle, foot_m, RESTING_M)
