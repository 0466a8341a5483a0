"""What the guard knows of the things around the arm: the scene's objects, and which of them is in the hand."""

import math
from dataclasses import dataclass, replace

import numpy as np

from armguard_mcp.envelope import Conditions
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.hand import EMPTY_M, Hand
from armguard_mcp.guard.joints import REST_SPEED_RADPS, peak_speed_radps
from armguard_mcp.guard.ports import Robot
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import Payload, distance_m, object_label, payload_of, shift_m, span_m
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

MAX_OBJECTS = 256
"""Some checks run on the loop that also serves a stop, and their work grows with the scene."""
OBJECT_SHIFT_M = 0.002
PAYLOAD_SHIFT_M = 0.004
"""A grasp leaves an object about this close to where it was planned to be."""

_FIT_M = 0.005
_PINCH_M = 0.0005
_FINGERTIP_M = 0.01
_ON_THE_WAY_M = 0.015


@dataclass(frozen=True)
class Touch:
    """The last touch: a point on its line, its direction, and whether it ended in contact at that point."""

    end_m: tuple[float, ...]
    direction: tuple[float, ...]
    contact: bool


@dataclass(frozen=True)
class _Known:
    """The object that one grip holds, and how the scene listed it then."""

    grip: int
    payload: Payload
    listed: SceneObject


class Things:
    def __init__(self, robot: Robot, hand: Hand, policy: Policy) -> None:
        self._robot, self._hand = robot, hand
        gripper = policy.gripper
        self._box = (
            Payload(None, gripper.payload_center_m, (0.0, 0.0, 0.0, 1.0), gripper.payload_size_m) if gripper else None
        )
        self._known: _Known | None = None
        self._in_hand: SceneObject | None = None
        self.objects: tuple[SceneObject, ...] = ()
        self.touch: Touch | None = None

    async def look(self, arm: Arm) -> None:
        """Read the scene afresh. Raises `RobotError` if it does not answer, or is too large."""
        was_still = self._still_rad() is not None
        objects = listing.objects if (listing := await self._robot.scene()) else ()
        if len(objects) > MAX_OBJECTS:
            raise RobotError(f"the scene has {len(objects)} objects, and the guard checks at most {MAX_OBJECTS}")
        self.objects = objects
        # The scene and the joints are sampled apart, so only a still arm shows what is between its fingers.
        if was_still and (posture_rad := self._still_rad()) and (opening_m := self._hand.opening_m()) is not None:
            self._identify(arm, posture_rad, opening_m)

    def held(self) -> Payload | None:
        """What the fingers are closed on: an object of the scene, or else the policy's box."""
        if not self._hand.is_loaded():
            return None
        return self._known.payload if self._known and self._known.grip == self._hand.grips else self._box

    def doubt(self) -> str | None:
        """Say so if the scene does not bear out what the hand is taken to hold."""
        if (held := self.held()) and held.name is not None and self._in_hand is None:
            return f"The scene does not show {held.label} in the hand: it has slipped, or the scene does not follow it"
        return None

    def around(self, arm: Arm) -> Conditions:
        """What a check must take into account now, by the last look."""
        held, objects, joints = self.held(), self.objects, self._robot.joints()
        # An object that is listed away from the hand has slipped out, or is held with the scene not following it.
        if held and (in_hand := self._in_hand):
            namesakes = (each for each in objects if each.name == in_hand.name)
            listed = min(namesakes, key=lambda each: shift_m(in_hand, each), default=None)
            objects = tuple(each for each in objects if each is not listed)
        on_the_way = self.touch and joints and _is_on_the_line(self.touch, arm.tcp_pose(joints.positions_rad)[:3, 3])
        return Conditions(
            held=held, objects=objects, touched=self.touch.direction if self.touch and on_the_way else None
        )

    def change_since(self, arm: Arm, relied_on: Conditions, but: str | None = None) -> str | None:
        """Say what differs from the conditions of a check, leaving aside one object named `but`."""
        now = self.around(arm)
        if change := load_change(relied_on.held, now.held):
            return change
        gone, come = _missing(relied_on.objects, now.objects, but), _missing(now.objects, relied_on.objects, but)
        if not (gone or come):
            return None
        first = (gone or come)[0]
        if gone and (moved := next((each for each in come if each.name == first.name), None)):
            return f"{object_label(first.name)} has moved {1000 * shift_m(first, moved):.0f} mm"
        return f"{object_label(first.name)} has come or gone"

    def _still_rad(self) -> tuple[float, ...] | None:
        sample = self._robot.joints()
        return sample.positions_rad if sample and peak_speed_radps(sample) <= REST_SPEED_RADPS else None

    def _identify(self, arm: Arm, posture_rad: tuple[float, ...], opening_m: float) -> None:
        hand, self._in_hand = self._hand, None
        if not (hand.is_loaded() or hand.could_pinch(opening_m)):
            return
        tcp_pose, fit_m = arm.tcp_pose(posture_rad), _FIT_M if hand.is_loaded() else _PINCH_M
        thing = next((each for each in self.objects if _fills_the_gap(arm, tcp_pose, each, opening_m, fit_m)), None)
        if thing is None:
            return
        if not hand.is_loaded():
            hand.pinch(opening_m)
        self._in_hand, known, payload = thing, self._known, payload_of(thing, tcp_pose)
        if known is None or known.grip != hand.grips:
            self._known = _Known(hand.grips, payload, thing)
        # A scene that does not follow the hand says nothing of a slip.
        elif thing != known.listed and shift_m(known.payload, payload) > OBJECT_SHIFT_M:
            self._known = replace(known, payload=payload, listed=thing)


def load_change(before: Payload | None, now: Payload | None) -> str | None:
    """Say how what the hand holds differs from what a check took it to hold."""
    if before is None or now is None or before.name != now.name:
        then, held = (payload.label if payload else "an empty hand" for payload in (before, now))
        return None if before is now else f"it was checked with {then}, and now there is {held}"
    moved_m = shift_m(before, now)
    return f"{now.label} is {1000 * moved_m:.0f} mm from its place in the hand" if moved_m > PAYLOAD_SHIFT_M else None


def _missing(these: tuple[SceneObject, ...], those: tuple[SceneObject, ...], but: str | None) -> list[SceneObject]:
    """Which of these are not among those. Objects may share a name, so `but` excuses only one."""
    missing = [each for each in these if not any(_is_same(each, other) for other in those)]
    excused = next((each for each in missing if each.name == but), None)
    return [each for each in missing if each is not excused]


def _is_same(one: SceneObject, other: SceneObject) -> bool:
    is_near = one.name == other.name and math.dist(one.position_m, other.position_m) <= OBJECT_SHIFT_M
    return is_near and shift_m(one, other) <= OBJECT_SHIFT_M


def _fills_the_gap(arm: Arm, tcp_pose: Array, thing: SceneObject, opening_m: float, fit_m: float) -> bool:
    if opening_m <= EMPTY_M or math.dist(tcp_pose[:3, 3], thing.position_m) > sum(thing.size_m) + _FINGERTIP_M:
        return False
    low_m, high_m = span_m(arm, tcp_pose, thing)
    fits = abs(high_m - low_m - opening_m) <= fit_m and abs(low_m + high_m) / 2 <= opening_m / 2
    return fits and distance_m(tcp_pose[:3, 3], thing) <= _FINGERTIP_M


def _is_on_the_line(touch: Touch, tcp_m: Array) -> bool:
    return bool(np.linalg.norm(np.cross(tcp_m - touch.end_m, touch.direction)) <= _ON_THE_WAY_M)
