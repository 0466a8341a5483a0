"""`plan_push` and `plan_slide`. They move nothing."""

from dataclasses import replace

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.envelope.certify import FingerMove, ProposedLeg, Situation
from armguard_mcp.envelope.pushes import ways_to_push
from armguard_mcp.envelope.slides import Slide
from armguard_mcp.envelope.strokes import ProposedStroke, certify_strokes, require_give
from armguard_mcp.errors import InvalidRequest, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.strokes import slide_forces_n
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.drafts import Draft, PlanKind
from armguard_mcp.guard.tools.handling import object_to_handle
from armguard_mcp.guard.tools.outside_planning import OutsidePlanning
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.payload import object_label
from armguard_mcp.planning import strokes
from armguard_mcp.planning.requests import PlanRequest

_LEVEL_M = 0.001


async def plan_slide(context: Context, call: Call, request: requests.PlanSlide) -> PlanSummary:
    _require_fit_for_contact(context)
    await context.scene.refresh()
    _require_holdable(request.force_n, context.policy.force.max_contact_force_n, "a slide")
    slide, draft = (
        Slide(tuple(each.xyz for each in request.waypoints), request.force_n),
        Draft(context, requests.Scaled()),
    )
    asked = draft.request()
    planned = replace(await context.worker.run(strokes.plan_slide, asked, slide), tasks=(slide,))
    ends = " to ".join(numbers(slide.waypoints_m[index]) for index in (0, -1))
    text = f"slide by {len(slide.waypoints_m)} waypoints from {ends} m, pressing with {slide.force_n:g} N"
    return await _finish(context, call, draft, "slide", asked, planned, text)


async def plan_push(context: Context, call: Call, request: requests.PlanPush) -> PlanSummary:
    x, y, z = request.offset.xyz
    if abs(z) > _LEVEL_M:
        raise InvalidRequest("invalid arguments: offset.z must be 0, since a push is level. To lift, use plan_pick")
    _require_fit_for_contact(context)
    thing = await object_to_handle(context, request.object)
    ways, draft = ways_to_push(thing, (x, y, 0.0)), Draft(context, requests.Scaled())
    asked = draft.request()
    planned = await context.worker.run(strokes.plan_push, asked, ways, not context.kernel.robot.closes_fully())
    if planned.tasks not in ways:
        raise RobotError("the planner's pushes are not those that were asked for")
    text = (
        f"push {object_label(thing.name, thing.is_declared)} from {numbers(thing.position_m)} by {numbers((x, y, 0))} m"
    )
    return await _finish(context, call, draft, "push", asked, planned, text)


def _require_holdable(force_n: float, limit_n: float, what: str) -> None:
    least_n, most_n = slide_forces_n(limit_n)
    if not least_n <= force_n <= most_n:
        advice = f"Use {least_n:g} to {most_n:g}" if least_n <= most_n else f"A limit of {limit_n:g} N allows none"
        raise Refused(f"force_n {force_n:g} is outside the range of {what}. {advice}")


def _require_fit_for_contact(context: Context) -> None:
    arm = context.kernel.mode.require_ready().arm
    require_give(context.policy)
    if not arm.takes_any_orientation:
        raise Refused("an arm of under six joints cannot keep the hand's orientation in contact")
    if problem := context.kernel.observer.snapshot().wrench.problem:
        raise RobotError(f"{problem}. A stroke cannot do without it")


async def _finish(
    context: Context, call: Call, draft: Draft, kind: PlanKind, asked: PlanRequest, planned: strokes.Strokes, text: str
) -> PlanSummary:
    proposal, notes = list[ProposedLeg | FingerMove | ProposedStroke](), list[str]()
    for part in planned.parts:
        if isinstance(part, ProposedStroke):
            proposal.append(part)
            continue
        legs = part
        if context.planner and not planned.is_rejected:
            legs = await OutsidePlanning(context.planner, context).replan_free_legs(part)
        proposal += legs.proposal()
        notes += [f"{step.name}: {note}" for step in legs.steps for note in step.planned.notes]
    if context.planner:
        notes.append("the part in contact is the built-in planner's, which sees only the objects of the scene")
    around = replace(asked.around, speed_override=asked.speed_override)
    situation = Situation(start_rad=asked.start_rad, opening_m=asked.opening_m, around=around, goal=asked.goal)
    certificate = await context.certifier.run(certify_strokes, situation, planned.tasks, proposal)
    for step in certificate.steps:
        if (stroke := step.conditions.stroke) and stroke.surface:
            text += f" on {stroke.surface}"  # the waypoints may lie well above it
            if limit_n := step.verdict.force_limit_n:
                _require_holdable(stroke.force_n, limit_n, "a slide in that slow zone")
    story = "steps: " + ", ".join(step.name for step in certificate.steps)
    return draft.store(call, kind, certificate, text, (story, *notes))
