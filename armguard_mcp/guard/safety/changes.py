"""How the surroundings differ from those that a proof relied on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope.verdict import Stroke
from armguard_mcp.model.attachments import attachment_label
from armguard_mcp.model.objects import Attachment, SceneObject
from armguard_mcp.model.payload import Payload, object_label, shift_m

OBJECT_SHIFT_M = 0.002
PAYLOAD_SHIFT_M = 0.004
"""A grasp leaves an object about this close to where it was planned to be."""


def load_change(before: Payload | None, now: Payload | None) -> str | None:
    """Say how what the hand holds differs from what a proof took it to hold."""
    if before is None or now is None or (before.name, before.is_declared) != (now.name, now.is_declared):
        then, held = (payload.label if payload else "an empty hand" for payload in (before, now))
        return None if before is now else f"it was checked with {then}, and now there is {held}"
    moved_m = shift_m(before, now)
    return f"{now.label} is {1000 * moved_m:.0f} mm from its place in the hand" if moved_m > PAYLOAD_SHIFT_M else None


def attachment_change(before: Conditions, now: Conditions) -> str | None:
    """Say how what the scene has attached to the arm differs from what a proof took to be attached."""
    for these, those in ((now.attached, before.attached), (before.attached, now.attached)):
        for each in these:
            if not any(_is_attached_alike(each, other) for other in those):
                return f"{attachment_label(each)} has come, gone or moved"
    return None


def object_change(before: Sequence[SceneObject], now: Sequence[SceneObject], but: str | None) -> str | None:
    """Say how the objects differ, leaving aside one named `but`. Objects may share a name, so it excuses only one."""
    gone, come = not_among(before, now), not_among(now, before)
    for changed in (gone, come):
        if excused := next((each for each in changed if each.name == but), None):
            changed.remove(excused)
    if not (gone or come):
        return None
    first = (gone or come)[0]
    label = object_label(first.name, first.is_declared)
    namesakes = (each for each in come if (each.name, each.is_declared) == (first.name, first.is_declared))
    if gone and (moved := next(namesakes, None)):
        moved_m = shift_m(first, moved)
        how = f"moved {1000 * moved_m:.0f} mm" if moved_m > OBJECT_SHIFT_M else "changed its shape"
        return f"{label} has {how}"
    return f"{label} has come or gone"


def not_among(these: Sequence[SceneObject], those: Sequence[SceneObject]) -> list[SceneObject]:
    """Return those of `these` that have no match, by name and place, in `those`."""
    exact = set(those)
    return [each for each in these if each not in exact and not any(_is_same(each, other) for other in those)]


def without_the_pushed(around: Conditions, stroke: Stroke | None) -> Conditions:
    """Leave out the object of a push, if the scene shows it on its way. Anywhere else it is an obstacle that is new."""
    if not (stroke and (target := stroke.target) and stroke.pushed):
        return around
    spare_m = float(np.subtract(stroke.pushed.size_m, target.size_m).max()) / 2
    for each in around.objects:
        if (each.name, each.size_m) == (target.name, target.size_m):
            moved_m = np.subtract(each.position_m, target.position_m)
            along_m = np.clip(moved_m @ stroke.direction, 0.0, stroke.distance_m) * np.array(stroke.direction)
            if math.dist(moved_m, along_m) <= spare_m:
                return replace(around, objects=tuple(other for other in around.objects if other is not each))
    return around


def _is_same(one: SceneObject, other: SceneObject) -> bool:
    is_near = one.name == other.name and math.dist(one.position_m, other.position_m) <= OBJECT_SHIFT_M
    if not is_near or one.is_declared != other.is_declared or len(one.shapes) != len(other.shapes):
        return False
    pairs = list(zip(one.shapes, other.shapes, strict=True))
    is_alike = all((first.kind, first.surface) == (second.kind, second.surface) for first, second in pairs)
    return is_alike and shift_m(one, other) + max((shift_m(*pair) for pair in pairs), default=0.0) <= OBJECT_SHIFT_M


def _is_attached_alike(one: Attachment, other: Attachment) -> bool:
    return one == other or (one.link == other.link and _is_same(one.thing, other.thing))
