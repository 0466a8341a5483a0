"""`plan_touch`, `plan_pick` and `plan_place`. They move nothing."""

import math

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.errors import InvalidRequest, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.touch import MIN_TOUCH_FORCE_N, max_touch_force_n
from armguard_mcp.guard.safety.checks import require_room_to_touch
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.drafts import Draft
from armguard_mcp.guard.tools.outside_planning import OutsidePlanning
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.payload import object_label
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Planned, PoseGoal
from armguard_mcp.text import nearest, quoted

_MOST_SUGGESTED = 20


async def plan_touch(context: Context, call: Call, request: requests.PlanTouch) -> PlanSummary:
    arm, most_n = context.kernel.mode.require_ready().arm, max_touch_force_n(context.policy)
    if not (largest := max(map(abs, request.direction.xyz))):
        raise InvalidRequest('invalid arguments: direction is zero. Down is {"x": 0, "y": 0, "z": -1}')
    scaled = [part / largest for part in request.direction.xyz]
    direction = tuple(part / math.hypot(*scaled) for part in scaled)
    if not MIN_TOUCH_FORCE_N <= request.force_n <= most_n:
        raise Refused(
            f"force_n {request.force_n:g} is outside the range of a touch. Use {MIN_TOUCH_FORCE_N:g} to {most_n:g}"
        )
    await context.scene.refresh()
    draft, wrench = Draft(context, requests.Scaled()), context.kernel.observer.sensors.wrench()
    tcp_m, touches = arm.tcp_pose(draft.start_rad)[:3, 3], context.scene.touches
    if wrench.problem:
        raise RobotError(f"{wrench.problem}. A touch cannot do without it")
    require_room_to_touch(wrench.require(), touches.series_baseline_n(tcp_m), request.force_n)
    if touches.is_at_contact(tcp_m):
        raise Refused("the hand is still at the last touch's contact. Back off the way it came first")
    asked = draft.request(touching=direction)
    planned = await context.worker.run(Pipeline.touch, asked, request.max_distance_m)
    text = f"touch along {numbers(direction)}, until a contact of {request.force_n:g} N"
    if context.planner:
        planned = noted(planned, "a touch is the built-in planner's, which sees only the objects of the scene")
    return await draft.finish(call, "touch", asked, planned, text, touch=request)


async def plan_pick(context: Context, call: Call, request: requests.PlanPick) -> PlanSummary:
    now = await _look(context)
    if now.scene.is_absent and not context.scene.objects:
        raise Refused(
            "there is no scene, so no object can be named. Find it with locate, and add it with declare_object"
        )
    if held := now.around.held:
        raise Refused(f"the fingers are closed on {held.label}. Set it down with plan_place, or open them")
    objects = now.around.objects
    if not (thing := next((each for each in objects if each.name == request.object), None)):
        hint = _hint(request.object, [each.name for each in objects])
        raise Refused(f"the scene has no object {quoted(request.object)}. {hint}")
    draft = Draft(context, request)
    asked, text = (
        draft.request(),
        f"pick up {object_label(thing.name, thing.is_declared)} at {numbers(thing.position_m)} m",
    )
    planned = await context.worker.run(Pipeline.pick, asked, thing, not context.kernel.robot.closes_fully())
    planned = await _with_outside_planner(context, planned)
    return await draft.finish(call, "pick", asked, planned, text, target=thing)


async def plan_place(context: Context, call: Call, request: requests.PlanPlace) -> PlanSummary:
    if not (held := (await _look(context)).around.held):
        raise Refused("the hand holds nothing. Pick something up first")
    draft, centre_m = Draft(context, request), request.position.xyz
    asked = draft.request(PoseGoal(centre_m))
    planned = await _with_outside_planner(context, await context.worker.run(Pipeline.place, asked, centre_m))
    return await draft.finish(call, "place", asked, planned, f"set down {held.label} at {numbers(centre_m)} m")


def _hint(name: str, names: list[str]) -> str:
    """The names are someone else's text, so each stays in quotes."""
    if len(names) > _MOST_SUGGESTED:
        return "See list_objects."
    if match := nearest(name, names):
        return f"Did you mean {quoted(match)}?"
    return f"Valid: {', '.join(map(quoted, names))}." if names else "There are none."


async def _look(context: Context) -> Snapshot:
    context.kernel.mode.require_ready()
    await context.scene.refresh()
    now = context.kernel.observer.snapshot()
    now.hand.fingers.require()
    return now


async def _with_outside_planner(context: Context, planned: Planned) -> Planned:
    return await OutsidePlanning(context.planner, context).replan_free_legs(planned) if context.planner else planned
