"""The scene's objects and the obstacles, and the account of what happens to the objects. `Physics` moves them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.model.objects import MAX_NAME_CHARS, NO_TURN, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.rotations import Array, quaternion_xyzw
from armguard_mcp.sim.boxes import Box, overlap_m
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.scene import STIFFNESS_N_PER_M, TABLE_NAME, ObjectEntry
from armguard_mcp.text import one_line

NOTICED_M = 0.001
AT_REST_MPS = 0.0005

# An object keeps the exact pose that it was given until it has moved this far, since contact is never quite rigid.
_STIRRED_M = 1e-4
_TOUCH_M = 1e-4
_SUNK_M = 0.001
_BOUNCE_M = 0.01  # until a fallen object rests, a lesser fall is part of the first


@dataclass(frozen=True)
class Obstacle:
    """A box along the base axes, which no scene lists."""

    min_m: Sequence[float]
    max_m: Sequence[float]
    stiffness_n_per_m: float

    @cached_property
    def box(self) -> Box:
        return Box.between(self.min_m, self.max_m)


TABLE = Obstacle((-0.5, -0.8, -0.2), (1.2, 0.8, 0.0), STIFFNESS_N_PER_M)


class Motion(NamedTuple):
    """Where a loose object is, and about how fast its fastest point moves."""

    pose: Array
    speed_mps: float


class Support(NamedTuple):
    name: str
    depth_m: float


@dataclass(eq=False)
class Thing:
    """One object.

    Attributes:
        put_at: Its pose when it was put into the cell.
        left_at: Its pose when it was put there, or came to rest after the hand had it.
        handled: The fingers close on it or hold it, or it has not come to rest since.
        lifted_from: What it rested on when it was grasped, until it leaves that.
        supported_at_m: The height of its centre when something last carried it.
    """

    entry: ObjectEntry
    box: Box
    put_at: Array = field(init=False)
    left_at: Array = field(init=False)
    supported_at_m: float = field(init=False)
    resting_on: str | None = None
    held: bool = False
    handled: bool = False
    lifted_from: str | None = None
    stirred: bool = False
    bouncing: bool = False
    disturbed: bool = False

    @property
    def name(self) -> str:
        return self.entry.name

    @cached_property
    def radius_m(self) -> float:
        return math.hypot(*self.entry.size) / 2

    def travel_m(self, start: Array, end: Array) -> float:
        """About how far its farthest point moves between two poses."""
        change = (end - start)[:3]
        return float(np.linalg.norm(np.abs(change[:, 3]) + np.abs(change[:, :3]) @ self.box.half_m))

    def as_object(self) -> SceneObject:
        size_m = self.entry.size
        shapes = (Shape("cylinder", (0.0, 0.0, 0.0), NO_TURN, size_m),) if self.box.is_round else ()
        return SceneObject(one_line(self.name, MAX_NAME_CHARS), *position_and_xyzw(self.box.pose), size_m, shapes)


class Things:
    """Every object of the scene, fixed ones too."""

    def __init__(self, entries: Iterable[ObjectEntry], obstacles: Mapping[str, Obstacle], record: Record) -> None:
        self._obstacles = obstacles
        self._record = record
        self.by_name = {entry.name: Thing(entry, entry.box()) for entry in entries}
        self.held: Thing | None = None
        for thing in sorted(self.by_name.values(), key=lambda thing: thing.box.bottom_m):
            self._set_down(thing)

    def objects(self) -> list[SceneObject]:
        """Any thread may call this."""
        return [thing.as_object() for thing in list(self.by_name.values())]

    def states(self) -> dict[str, dict[str, Any]]:
        return {
            thing.name: {
                "position_m": thing.box.centre_m.tolist(),
                "xyzw": quaternion_xyzw(thing.box.pose).tolist(),
                "size_m": list(thing.entry.size),
                "held": thing.held,
                "resting_on": thing.resting_on,
                "moved_m": math.dist(thing.box.centre_m, thing.put_at[:3, 3]),
                "disturbed": thing.disturbed,
            }
            for thing in self.by_name.values()
        }

    def put(self, entry: ObjectEntry) -> None:
        """Add an object or replace one. Unless it is fixed, it starts on what is below it, which counts as no drop."""
        thing = Thing(entry, entry.box())
        self._set_down(thing)
        self.by_name[entry.name] = thing

    def hold(self, thing: Thing | None) -> None:
        """Take note of what the hand now holds."""
        if self.held:
            self.held.held, self.held.lifted_from = False, None
        self.held = thing
        if thing:
            thing.held, thing.handled, thing.lifted_from, thing.resting_on = True, True, thing.resting_on, None
            self._record.event("grasped", name=thing.name)

    def follow(
        self, motions: Mapping[Thing, Motion], supports: Mapping[Thing, Support], closed_on: Collection[Thing], by: str
    ) -> None:
        """Take up one step. The fingers are closing on `closed_on`, and `by` is to blame for whatever else moves."""
        for thing, (pose, speed_mps) in motions.items():
            thing.stirred = thing.stirred or thing.held or thing.travel_m(thing.put_at, pose) > _STIRRED_M
            if not thing.stirred:
                continue
            thing.box, support, height_m = thing.box._replace(pose=pose), supports.get(thing), float(pose[2, 3])
            if thing.held:
                thing.supported_at_m = height_m
                continue
            thing.handled = thing.handled or thing in closed_on
            if support:
                fall_m = thing.supported_at_m - height_m - support.depth_m
                if fall_m > (_BOUNCE_M if thing.bouncing else NOTICED_M):
                    self._record.event("dropped", name=thing.name, height_m=fall_m, onto=support.name)
                thing.bouncing = (thing.bouncing and speed_mps > AT_REST_MPS) or fall_m > NOTICED_M
                thing.resting_on, thing.supported_at_m = support.name, height_m
            elif thing.supported_at_m - height_m > NOTICED_M:
                thing.resting_on = None
            if thing.handled:
                thing.left_at, thing.handled = pose, thing in closed_on or not support or speed_mps > AT_REST_MPS
            elif not thing.disturbed and thing.travel_m(thing.left_at, pose) > NOTICED_M:
                thing.disturbed = True
                self._record.event("disturbed", name=thing.name, by=by)

    def _set_down(self, thing: Thing) -> None:
        """Set a loose object on the highest thing below any part of it."""
        if not thing.entry.fixed:
            others = [(name, obstacle.box) for name, obstacle in self._obstacles.items() if obstacle is not TABLE]
            others += [(name, other.box) for name, other in self.by_name.items() if name != thing.name]
            drops_m = [(drop_m, name) for name, other in others if (drop_m := _drop_m(thing.box, other)) is not None]
            drop_m, thing.resting_on = min([(thing.box.bottom_m, TABLE_NAME), *drops_m])
            thing.box = thing.box.raised(-drop_m)
        thing.put_at, thing.left_at, thing.supported_at_m = thing.box.pose, thing.box.pose, float(thing.box.pose[2, 3])


def _drop_m(box: Box, other: Box) -> float | None:
    """How far a shape can be lowered before it meets another, or None if it never does."""
    apart_m, level = box.centre_m - other.centre_m, np.eye(3)[:2]
    if apart_m[2] <= 0 or (np.abs(apart_m[:2]) >= box.reaches_m(level) + other.reaches_m(level) - _TOUCH_M).any():
        return None
    clear_m, met_m = box.bottom_m - other.top_m, float(apart_m[2])
    if clear_m > -_SUNK_M and overlap_m(box.raised(-clear_m - 2 * _TOUCH_M), other) > _TOUCH_M:
        return clear_m
    # One of them is tilted, or they pass each other.
    lowered_m = np.linspace(max(clear_m, 0.0), met_m, 20).tolist()
    if (inside_m := next((by for by in lowered_m if overlap_m(box.raised(-by), other) > _TOUCH_M), None)) is None:
        return None
    for _ in range(24):
        middle_m = (clear_m + inside_m) / 2
        clear_m, inside_m = (clear_m, middle_m) if overlap_m(box.raised(-middle_m), other) > 0 else (middle_m, inside_m)
    return clear_m if clear_m > -_SUNK_M else None
