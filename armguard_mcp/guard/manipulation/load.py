"""Which of the scene's objects is in the hand."""

import math
from dataclasses import dataclass, replace

from armguard_mcp.envelope.cell import payload_box
from armguard_mcp.guard.manipulation.hand import EMPTY_M, Hand
from armguard_mcp.guard.safety.changes import OBJECT_SHIFT_M
from armguard_mcp.guard.safety.snapshot import HandState
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import Payload, distance_m, finger_axis, pads_m, payload_of, shift_m, span_m
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

_FIT_M = 0.005
_PINCH_M = 0.0005
_FINGERTIP_M = 0.01


@dataclass(frozen=True)
class _Known:
    """The object that one grip holds, and how the scene listed it then."""

    grip: int
    payload: Payload
    listed: SceneObject


class HeldLoad:
    """`in_hand` is the object that the scene showed between the fingers at the last identification."""

    def __init__(self, hand: Hand, policy: Policy) -> None:
        self._hand, self._policy = hand, policy
        self._known: _Known | None = None
        self.in_hand: SceneObject | None = None

    def payload(self, state: HandState) -> Payload | None:
        """Return what the fingers are closed on: an object of the scene, or else the policy's box."""
        if state is HandState.EMPTY:
            return None
        if self._known and self._known.grip == self._hand.grips:
            return self._known.payload
        return payload_box(self._policy, self._hand.gripper)

    def identify(self, arm: Arm, tcp_pose: Array, objects: tuple[SceneObject, ...]) -> None:
        """Look for an object that fills the gap between the fingers of an arm at rest."""
        hand, view = self._hand, self._hand.view()
        if (opening_m := view.opening_m) is None:
            return
        self.in_hand, is_empty = None, view.state is HandState.EMPTY
        if is_empty and not hand.could_pinch(opening_m):
            return
        fit_m = _PINCH_M if is_empty else _FIT_M
        if (found := next((o for o in objects if _fills_the_gap(arm, tcp_pose, o, opening_m, fit_m)), None)) is None:
            return
        if is_empty:
            hand.note_blocked(opening_m)
        self.in_hand, known, payload = found, self._known, payload_of(found, tcp_pose)
        if view.state is HandState.GRASPING and (axis := finger_axis(arm)) is not None:
            # The fingers have centred it, which a scene that does not follow the hand cannot show.
            centred_m = payload.position_m - axis * sum(span_m(arm, tcp_pose, found)) / 2
            payload = replace(payload, position_m=tuple(centred_m.tolist()))
        if known is None or known.grip != hand.grips:
            self._known = _Known(hand.grips, payload, found)
        # A scene that does not follow the hand says nothing of a slip.
        elif found != known.listed and shift_m(known.payload, payload) > OBJECT_SHIFT_M:
            self._known = replace(known, payload=payload, listed=found)


def _fills_the_gap(arm: Arm, tcp_pose: Array, thing: SceneObject, opening_m: float, fit_m: float) -> bool:
    at_m = pads_m(arm, tcp_pose, opening_m)
    if opening_m <= EMPTY_M or math.dist(at_m, thing.position_m) > sum(thing.size_m) + _FINGERTIP_M:
        return False
    low_m, high_m = span_m(arm, tcp_pose, thing)
    fits = abs(high_m - low_m - opening_m) <= fit_m and abs(low_m + high_m) / 2 <= opening_m / 2
    return fits and distance_m(at_m, thing) <= _FINGERTIP_M
