"""What one check measures against: the zones and floor, the URDF's other links, the objects, and the load."""

import copy
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from armguard_mcp.envelope.cell import (
    Floor,
    Home,
    Thing,
    build_cell,
    is_declared,
    is_ignored,
    payload_box,
    things_of,
    zone_obstacle,
)
from armguard_mcp.envelope.collisions import POSTURE_PAD_M, CollisionRules
from armguard_mcp.envelope.pace import SLOW_ZONE_PAD_M, Pace
from armguard_mcp.envelope.scene import Berth, Pair, Scene
from armguard_mcp.envelope.sweep import Sweeper
from armguard_mcp.envelope.verdict import Conditions, Expected
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.attachments import attached_link
from armguard_mcp.model.geometry import Link, lever_arms_m
from armguard_mcp.model.objects import Attachment, SceneObject
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.other_links import OtherLink, OtherLinks, shift_m
from armguard_mcp.model.payload import Payload, object_label
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.stretches import Stretch
from armguard_mcp.policy import Policy
from armguard_mcp.policy.margins import object_margin_m

_KEPT_WORLDS = 32
_COMPACT_M = 0.1
# Clearance is watched by margin. With one of its own, a declared object that an escape starts near excuses no other.
_APART_M = 1e-9
_UP = np.array([0.0, 0.0, 1.0])

_Contents = tuple[Payload | None, tuple[Attachment, ...], tuple[SceneObject, ...], Payload | None]


@dataclass(frozen=True)
class CollisionWorld:
    """The links and obstacles for one set of conditions.

    Attributes:
        scene: Its obstacles are the other links, then the zones and the floor, then the objects.
        slow_zones: The same links, and the policy's slow zones in its order.
        payload: What the hand holds, as a link.
        stand_in: The policy's payload box, if that is a declared object. Only declared objects need not keep from it.
        loads: Those, and what the scene has attached to the arm.
        pushed: The room that the object of a push may take up, as a link.
        hand: The links that move with the TCP, the payload among them.
        touchable: The surfaces that the policy lets a touch reach.
        supports: What a held thing may be lifted from and set on: those, the floor and the objects.
        has_long_load: A load reaches so far from the TCP that a turn of the wrist swings it.
    """

    scene: Scene
    slow_zones: Scene
    pace: Pace
    sweeper: Sweeper
    collisions: CollisionRules
    payload: Link | None
    stand_in: Link | None
    loads: tuple[Link, ...]
    pushed: Link | None
    hand: tuple[Link, ...]
    touchable: tuple[Obstacle, ...]
    supports: tuple[Obstacle, ...]
    has_long_load: bool


class CollisionWorlds:
    """Builds the world for a set of conditions, and keeps the recent ones, since they seldom change between checks.

    Attributes:
        other_joints: The joints whose positions a set of conditions must give.
        notes: What was exempted, left out or approximated.
    """

    def __init__(self, policy: Policy, arm: Arm) -> None:
        self._policy, self._arm, self._home = policy, arm, Home(policy, arm)
        self._cell = build_cell(policy, arm, POSTURE_PAD_M)
        self._others = OtherLinks(arm, policy.robot.parked_joints)
        self.other_joints, self.notes = self._others.joints, self._cell.notes
        self._other_links = lru_cache(_KEPT_WORLDS)(self._place)
        self._built = lru_cache(_KEPT_WORLDS)(self._build)
        self._attached_link = lru_cache(_KEPT_WORLDS)(partial(attached_link, arm))
        self._moved = lru_cache(_KEPT_WORLDS)(self._move)

    def of(self, conditions: Conditions, expected: Expected = frozenset()) -> CollisionWorld:
        """The world in which the `expected` pairs are not checked. Raises `KeyError` if a joint is unknown."""
        if not self.other_joints:
            return self.at_zero(conditions, expected)
        return self._moved(_contents(conditions), expected, self._positions(conditions))

    def at_zero(self, conditions: Conditions, expected: Expected = frozenset()) -> CollisionWorld:
        """The world with every other joint at zero, for questions that do not depend on those joints."""
        return self._built(_contents(conditions), expected)

    def unknown_joints(self, conditions: Conditions) -> list[str]:
        """The other joints for which the conditions give no finite position."""
        measured = _finite(conditions)
        return [name for name in self.other_joints if name not in measured]

    def shifts_m(self, before: Conditions, after: Conditions) -> list[float]:
        """For each other link, an upper bound on how far any of its points has moved. Infinite if that is unknown."""
        if self.unknown_joints(before) or self.unknown_joints(after):
            return [math.inf] * len(self._others.pieces)
        return list(map(shift_m, *(self._other_links(self._positions(each)) for each in (before, after))))

    def changes(self, before: Conditions, after: Conditions) -> CollisionWorld:
        """The world of `after`, checking only the other links that have moved and the objects that were appended."""
        world = self.of(after)
        links, obstacles = world.scene.links, world.scene.obstacles
        moved = [obstacles[index] for index, far_m in enumerate(self.shifts_m(before, after)) if far_m > 0]
        appended = sum(len(things_of(found)) for found in after.objects[len(before.objects) :])
        new = {*moved, *obstacles[len(obstacles) - appended :]}
        proven = {(link, obstacle) for link in links for obstacle in obstacles if obstacle not in new}
        proven |= _unchecked(world.stand_in, new)
        return self._with_scene(
            world, Scene(links, obstacles, proven | self._exempt(links, new), (), world.scene.berths)
        )

    def _positions(self, conditions: Conditions) -> tuple[float, ...]:
        measured = _finite(conditions)
        return tuple(measured[name] for name in self.other_joints)

    def _place(self, positions: tuple[float, ...]) -> tuple[OtherLink, ...]:
        return self._others.placed(dict(zip(self.other_joints, positions, strict=True)))

    def _move(self, contents: _Contents, expected: Expected, positions: tuple[float, ...]) -> CollisionWorld:
        world, others = self._built(contents, expected), self._other_links(positions)
        return self._with_scene(world, world.scene.with_obstacles((*others, *world.scene.obstacles[len(others) :])))

    def _with_scene(self, world: CollisionWorld, scene: Scene) -> CollisionWorld:
        return replace(world, scene=scene, collisions=CollisionRules(self._policy, scene, world.payload))

    def _build(self, contents: _Contents, expected: Expected) -> CollisionWorld:
        held, attached, objects, room = contents
        policy, arm, cell, last = self._policy, self._arm, self._cell, len(self._arm.joint_names)
        payload = held.link(arm) if held else None
        attached_links = [self._attached_link(attachment) for attachment in attached]
        box = payload_box(policy, arm.gripper) if held and held.is_declared else None
        stand_in = box.link(arm) if box else None
        in_hand = [link for link in (stand_in, payload) if link]
        loads = (*attached_links, *in_hand)
        pushed = replace(room.link(arm), name=f"the pushed {object_label(room.name or '')}") if room else None
        links = [*cell.links, *loads, *filter(None, [pushed])]
        others = self._other_links((0.0,) * len(self.other_joints))
        # Obstacles are told apart by identity, and one object may be listed twice.
        things = [copy.copy(thing) for found in objects for thing in things_of(found)]
        obstacles = [*others, *cell.obstacles, *things]
        exempt = {(links[link], obstacles[obstacle]) for link, obstacle in expected} | self._exempt(links, obstacles)
        exempt |= _unchecked(stand_in, things)
        pairs = [
            Pair(load, link) for load in filter(None, (*in_hand, pushed)) for link in cell.links if link.body < last
        ]
        pairs += [
            Pair(load, link) if link.body < load.body else Pair(link, load)
            for attachment, load in zip(attached, attached_links, strict=True)
            for link in cell.links
            if link.body != load.body and not link.is_among(attachment.touch_links)
        ]
        berths = [Berth(policy.workspace.margin_m)] * len(others) + [*cell.obstacles.values()]
        berths += [Berth(object_margin_m(policy) + _APART_M * is_declared(thing)) for thing in things]
        scene = Scene(links, obstacles, cell.exempt | exempt, [*cell.link_pairs, *pairs], berths)
        slow_zones = self._slow_zones(links)
        reaches_m = [np.linalg.norm(load.hull.points - arm.tcp_offset[:, 3:], axis=0).max() for load in loads]
        touchable = [zone for zone in cell.obstacles if zone.name in self._policy.workspace.touchable]
        return CollisionWorld(
            scene,
            slow_zones,
            Pace(policy, arm, scene, slow_zones, is_loaded=bool(loads)),
            Sweeper(arm, lever_arms_m(arm, links)),
            CollisionRules(self._policy, scene, payload),
            payload,
            stand_in,
            loads,
            pushed,
            hand=tuple(link for link in links if link.body == last),
            touchable=tuple(touchable),
            supports=tuple(each for each in obstacles if each in touchable or isinstance(each, Floor | Thing)),
            has_long_load=max(reaches_m, default=0.0) > _COMPACT_M,
        )

    def _slow_zones(self, links: list[Link]) -> Scene:
        zones = {zone_obstacle(zone): zone.exempt_links for zone in self._policy.workspace.slow_zones}
        exempt = {(link, zone) for zone in zones for link in links if link.body == 0 or link.is_among(zones[zone])}
        return Scene(links, list(zones), exempt, (), [Berth(SLOW_ZONE_PAD_M, is_zone=True)] * len(zones))

    def _exempt(self, links: Collection[Link], obstacles: Collection[Obstacle]) -> set[tuple[Link, Obstacle]]:
        """The links that need not keep from an object, or from a link that moves apart from the arm."""

        def is_exempt(link: Link, obstacle: Obstacle) -> bool:
            if isinstance(obstacle, OtherLink):
                return link.body == 0 or is_ignored(self._policy, link, obstacle.name)
            if not isinstance(obstacle, Thing):
                return False
            if isinstance(link, Stretch) and link.between_fingers:  # that is where an object is grasped
                return True
            # What the robot is bolted to may be among the objects.
            return link.body == 0 or (link.body == 1 and self._home.stands_in(link, obstacle))

        return {(link, obstacle) for link in links for obstacle in obstacles if is_exempt(link, obstacle)}


def _unchecked(stand_in: Link | None, obstacles: Collection[Obstacle]) -> set[tuple[Link, Obstacle]]:
    return {(stand_in, each) for each in obstacles if is_declared(each)} if stand_in else set()


def _contents(conditions: Conditions) -> _Contents:
    return (
        conditions.held,
        conditions.attached,
        conditions.objects,
        conditions.stroke.pushed if conditions.stroke else None,
    )


def _finite(conditions: Conditions) -> dict[str, float]:
    return {name: position for name, position in dict(conditions.other_joints).items() if math.isfinite(position)}


def top_m(obstacle: Obstacle) -> float:
    """The height of an obstacle's highest point."""
    return float(obstacle.pose[2, 3] + obstacle.extents((_UP @ obstacle.pose[:3, :3])[None])[0])


def lies_under(obstacle: Obstacle, point_m: Array, slack_m: float) -> bool:
    """Whether an obstacle has its top straight below a point, or no more than `slack_m` above it."""
    height_m = top_m(obstacle)
    local_m = (obstacle.from_base @ (point_m[0], point_m[1], height_m, 1.0)).tolist()
    gap_m = float(np.linalg.norm(np.subtract(local_m, obstacle.nearest(local_m)))) - obstacle.radius_m
    return bool(height_m <= point_m[2] + slack_m and gap_m <= slack_m)
