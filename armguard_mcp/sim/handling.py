"""Where the arm meets the scene's objects: the grasp, the held object's weight, and contact.

Contact is a spring with no friction, between boxes: the fingers, the palm, a cube around each joint from the third on,
the policy's attachments, and the held object.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.sim.boxes import Box, contact_point, gaps_m, overlap, rotation_onto
from armguard_mcp.sim.hand import Hand
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.things import UP, Thing, Things
from armguard_mcp.sim.tool import PAD_M, Part, Tool

STIFFNESS_N_PER_M = 10_000.0
FIRST_FEELING_BODY = 3
JOINT_RADIUS_M = 0.05

_SLIDING_FRICTION = 0.5
_PAD_FRICTION = 0.8
_TOUCH_M = 1e-5
_GRIP_SLACK_M = 0.003
_JOINT = Box.between([-JOINT_RADIUS_M] * 3, [JOINT_RADIUS_M] * 3)


class Load(NamedTuple):
    """A force on one of the arm's bodies, in the base frame."""

    body: int
    point_m: Array
    force_n: Array


class Handling:
    def __init__(self, arm: Arm, hand: Hand, things: Things, fixtures: Mapping[str, Box], record: Record) -> None:
        self._arm = arm
        self._hand = hand
        self._things = things
        self._fixtures = fixtures
        self._record = record
        self._between: Thing | None = None
        self.tool = Tool(arm)
        self.touching: set[str] = set()

    def loads(self, poses: Array) -> tuple[list[Load], float]:
        """Move the objects as the arm now makes them. Return their forces on it, and a bound on its clearance."""
        things, last = self._things, len(poses) - 1
        tool_pose = poses[last] @ self._arm.tcp_offset
        self.tool.open_to(self._hand.width_m)
        things.carry(tool_pose)
        if self._hand.busy or self._between:
            self._grip(tool_pose, poses[last] @ self.tool.pads)
        before, self.touching = self.touching, set()
        loads: list[Load] = []
        clearance_m = math.inf
        if loose := things.loose:
            parts = self._parts(poses)
            gaps = gaps_m([part.box for part in parts], [thing.box for thing in loose])
            for row, column in np.argwhere(gaps <= 0).tolist():
                gaps[row, column] = self._meet(parts[row], loose[column], loads)
            clearance_m = float(gaps.min())
        outlying = [part.placed(poses) for part in self.tool.outlying if part.body]
        if held := things.held:
            loads.append(Load(last, held.box.centre_m, -held.weight_n * UP))
            outlying.append(Part(held.name, last, held.box))
        for part in outlying:
            for name, fixture in self._fixtures.items():
                clearance_m = min(clearance_m, self._press(part, name, fixture, loads))
        for name in sorted(self.touching - before):
            self._record.event("touched", name=name)
        return loads, max(clearance_m, 0.0)

    def _parts(self, poses: Array) -> list[Part]:
        last, held = len(poses) - 1, self._things.held
        parts = [Part("arm", body, Box(poses[body], _JOINT.half_m)) for body in range(FIRST_FEELING_BODY, last)]
        parts += [part.placed(poses) for part in (*self.tool.hand, *self.tool.attached) if part.body]
        return [*parts, Part(held.name, last, held.box)] if held else parts

    def _meet(self, part: Part, thing: Thing, loads: list[Load]) -> float:
        if part.name == "finger" and thing is self._between:
            return math.inf
        depth_m, out = overlap(part.box, thing.box)
        if depth_m <= _TOUCH_M:
            return -depth_m
        if abs(out[2]) < 0.5:
            away = -out * (1, 1, 0) / (1 - out[2] ** 2)
            weight_n = sum(each.weight_n for each in self._things.in_the_way(thing, away * depth_m))
            if (slip_m := depth_m - _SLIDING_FRICTION * weight_n / STIFFNESS_N_PER_M) > 0:
                self._things.slide(thing, away * slip_m, part.name)
        self.touching.add(thing.name)
        return self._press(part, thing.name, thing.box, loads)

    def _press(self, part: Part, name: str, other: Box, loads: list[Load]) -> float:
        depth_m, out = overlap(part.box, other)
        if depth_m > _TOUCH_M:
            self.touching.add(name)
            loads.append(Load(part.body, contact_point(part.box, other), STIFFNESS_N_PER_M * depth_m * out))
        return -depth_m

    def _grip(self, tool_pose: Array, pads_pose: Array) -> None:
        """Tell the hand what would stop its fingers, and follow what it does with that."""
        hand, things = self._hand, self._things
        if things.held:
            if hand.holding:
                return
            things.let_go()
        thing, width_m = self._find_between(pads_pose)
        closed_on_it = thing is not None and hand.width_m <= width_m + _TOUCH_M
        if self._between and thing is None:
            hand.release("slip")
        self._between = thing if hand.busy or closed_on_it else None
        hand.stopped_at_m = min(width_m, hand.width_m) if self._between else None
        if thing and hand.holding and thing.weight_n <= 2 * _PAD_FRICTION * hand.force_n:
            thing.box = _squeezed(thing.box, pads_pose)
            things.take(thing, tool_pose)

    def _find_between(self, pads_pose: Array) -> tuple[Thing | None, float]:
        """The widest object that is between the finger pads and fits there, with its width."""
        opening_m, across = self._hand.width_m, pads_pose[:3, 1]
        gap = Box(pads_pose, np.array([PAD_M, opening_m / 2, PAD_M]))
        found: tuple[Thing | None, float] = None, 0.0
        for thing in self._things.loose:
            if math.dist(thing.box.centre_m, gap.centre_m) > math.hypot(*thing.box.half_m) + opening_m:
                continue
            index, normal = thing.box.axis_along(across)
            width_m = 2 * float(thing.box.half_m[index])
            off_centre_m = abs((thing.box.centre_m - gap.centre_m) @ normal)
            # Closing fingers centre an object that they have once had between them.
            fits = thing is self._between or off_centre_m + width_m / 2 <= opening_m / 2 + _GRIP_SLACK_M
            if fits and width_m > found[1] and overlap(gap, thing.box)[0] > min(_GRIP_SLACK_M, width_m / 2):
                found = thing, width_m
        return found


def _squeezed(box: Box, pads_pose: Array) -> Box:
    """Where closing fingers leave a box that stands on something: turned flat against them, and midway."""
    pads_m, across = pads_pose[:3, 3], pads_pose[:3, 1]
    normal, level = box.axis_along(across)[1], across * (1, 1, 0)
    if abs(normal[2]) > 0.5:
        return box
    level /= np.linalg.norm(level)
    box = box.turned(rotation_onto(normal, level), pads_m)
    return box.shifted(level * ((pads_m - box.centre_m) @ level))
