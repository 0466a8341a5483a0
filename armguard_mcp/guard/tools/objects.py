"""`declare_object` and `forget_object`. They change only what the agent itself has added."""

from dataclasses import replace

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action
from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import opening_span_m
from armguard_mcp.errors import InvalidRequest, Refused
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.declared import MAX_DECLARED, declared_object
from armguard_mcp.guard.service.context import Context
from armguard_mcp.model.objects import MAX_NAME_CHARS, NO_TURN, SceneObject
from armguard_mcp.model.payload import object_label
from armguard_mcp.text import one_line, quoted


async def declare_object(context: Context, _call: Call, request: requests.DeclareObject) -> Action:
    name, scene = request.name, context.scene
    if name != one_line(name, MAX_NAME_CHARS):
        raise InvalidRequest("invalid arguments: name must be one line of printable text, with single spaces within it")
    xyzw = request.orientation.xyzw if request.orientation else NO_TURN
    thing = declared_object(name, request.position.xyz, xyzw, request.size.xyz, request.shape == "cylinder")
    context.kernel.mode.configured()
    await scene.refresh()
    await _require_clear_of_the_arm(context, thing)
    _require_not_in_use(context, name)
    if any(each.name == name and not each.is_declared for each in scene.whereabouts()):
        raise Refused(
            f"the scene lists an {object_label(name)}, which cannot be changed from here. Choose another name"
        )
    is_new = scene.declared.named(name) is None
    if is_new and len(scene.declared.all) >= MAX_DECLARED:
        raise Refused(f"{MAX_DECLARED} objects are declared, which is the most. Remove one with forget_object")
    scene.declared.put(thing)
    return Action(ok=True, message=f"{'added' if is_new else 'replaced'} {object_label(name, is_declared=True)}")


async def forget_object(context: Context, _call: Call, request: requests.ForgetObject) -> Action:
    declared = context.scene.declared
    if declared.named(request.name) is None:
        names = ", ".join(quoted(each.name, 40) for each in declared.all) or "none"
        raise Refused(f"only a declared object can be forgotten, and {quoted(request.name)} is none. Declared: {names}")
    _require_not_in_use(context, request.name)
    declared.remove(request.name)
    return Action(ok=True, message=f"removed {object_label(request.name, is_declared=True)}")


def _require_not_in_use(context: Context, name: str) -> None:
    if running := next(iter(context.kernel.activities), None):
        raise Refused(f"{running.label} is running, and was checked with the objects as they are. Wait until it ends")
    if (held := context.scene.view()[2].held) and held.is_declared and held.name == name:
        raise Refused(f"{object_label(name, is_declared=True)} is in the hand. Set it down, or open the fingers")


async def _require_clear_of_the_arm(context: Context, thing: SceneObject) -> None:
    """Else the arm would count as outside the envelope on the agent's word, and a human be asked to let it escape."""
    hand, _, around = context.scene.view()
    posture = context.joints().positions_rad, opening_span_m(context.arm, hand.opening_m)
    found = await context.certifier.run(Envelope.judge_posture, *posture, replace(around, objects=(thing,)))
    label = object_label(thing.name, is_declared=True)
    if link := next((each.detail["link"] for each in found if each.detail.get("zone") == label), None):
        raise Refused(f"{label} would be in or at {link}. Check its position and size, or move the arm away first")
