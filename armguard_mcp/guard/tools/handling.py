"""`plan_touch`, `plan_pick` and `plan_place`. They move nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.contract.shapes import Vector3
from armguard_mcp.envelope.cell import FLOOR, things_of
from armguard_mcp.envelope.tasks import LEVEL, UP, Pick, Place, Release
from armguard_mcp.errors import InvalidRequest, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.touch import MIN_TOUCH_FORCE_N, max_touch_force_n
from armguard_mcp.guard.safety.checks import gripper_limits, require_room_to_touch
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.drafts import Draft
from armguard_mcp.guard.tools.outside_planning import OutsidePlanning
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.payload import distance_m, extent_m, object_label, round_axis
from armguard_mcp.model.rotations import rotation_matrix
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import LineGoal, Planned, PoseGoal
from armguard_mcp.text import nearest, quoted

_MOST_SUGGESTED = 20
_GRASP_FORCE_SHARE = 0.5
_AT_THE_EDGE_M = 0.001


async def plan_touch(context: Context, call: Call, request: requests.PlanTouch) -> PlanSummary:
    arm, most_n = context.kernel.mode.require_ready().arm, max_touch_force_n(context.policy)
    direction = _unit("direction", request.direction)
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


async def object_to_handle(context: Context, name: str) -> SceneObject:
    """Read the scene, and return the object that an empty hand is to pick or push."""
    now = await _look(context)
    if now.scene.is_absent and not context.scene.objects:
        raise Refused(
            "there is no scene, so no object can be named. Find it with locate, and add it with declare_object"
        )
    if held := now.around.held:
        raise Refused(f"the fingers are closed on {held.label}. Set it down with plan_place, or open them")
    return _named(name, now.around.objects)


async def plan_pick(context: Context, call: Call, request: requests.PlanPick) -> PlanSummary:
    thing, most_n = await object_to_handle(context, request.object), gripper_limits(context.policy).max_grasp_force_n
    if request.force_n and request.force_n > most_n:
        raise Refused(f"force_n {request.force_n:g} is outside the policy's range. Use 0 to {most_n:g}")
    approach = _unit("approach", request.approach) if request.approach else None
    pick, draft = Pick(thing, request.force_n or _GRASP_FORCE_SHARE * most_n, approach), Draft(context, request)
    asked = draft.request()
    planned = await context.worker.run(Pipeline.pick, asked, pick, not context.kernel.robot.closes_fully())
    text = f"pick up {_label(thing)} at {numbers(thing.position_m)} m"
    text += f", with {request.force_n:g} N" if request.force_n else ""
    return await draft.finish(call, "pick", asked, await _with_outside_planner(context, planned), text, task=pick)


async def plan_place(context: Context, call: Call, request: requests.PlanPlace) -> PlanSummary:
    around = (await _look(context)).around
    if not (held := around.held):
        raise Refused("the hand holds nothing. Pick something up first")
    support = _support(context, request.on, around.objects) if request.on else None
    # The height is uncertain where it follows from the agent's word, or from a box that only bounds the load.
    is_uncertain = held.is_declared or bool(support and (support.is_declared or not held.is_known))
    position_m = request.position.xyz if request.position else None
    if support and position_m:
        _require_over(support, position_m)
    xyzw = request.orientation.xyzw if request.orientation else None
    place = Place(position_m, xyzw, support, is_uncertain if request.by_touch is None else request.by_touch)
    draft, measured_rad = Draft(context, request), context.joints().positions_rad
    commanded_m, measured_m = context.arm.tcp_pose(np.array([draft.start_rad, measured_rad]))[:, 2, 3].tolist()
    asked = draft.request()
    planned = await context.worker.run(Pipeline.place, asked, place, max(commanded_m - measured_m, 0.0))
    text = f"set down {held.label}"
    text += f" on {_label(support) if support.name else 'the floor'}" if support else ""
    text += f" at {numbers(position_m[: 2 if support else 3])} m" if position_m else ""
    text += f", with orientation xyzw {numbers(xyzw)}" if xyzw else ""
    return await draft.finish(call, "place", asked, await _with_outside_planner(context, planned), text, task=place)


async def after_contact(context: Context, plan: Plan, number: int) -> Plan:
    """Plan and certify the last two steps of a place again, from where its touch has stopped the arm.

    The retreat is no faster than the one that was approved, and ends where that does, or level with its start.
    """
    (release, retreat), certificate = plan.certificate.steps[number:], plan.certificate
    assert release.fingers
    ratios = retreat.verdict.max_joint_velocity_ratio, retreat.verdict.max_joint_acceleration_ratio
    await context.scene.refresh()
    draft = Draft(context, requests.Scaled(velocity_scaling=ratios[0], acceleration_scaling=ratios[1]))
    here_m, (x, y, z) = context.arm.tcp_pose(np.array([draft.start_rad, retreat.trajectory.positions_rad[-1]]))[
        :, :3, 3
    ]
    asked = draft.request(LineGoal((PoseGoal((x, y, max(z, here_m[2]))),)))
    asked = replace(asked, around=replace(asked.around, handles=True))
    planned = await context.worker.run(Pipeline.release, asked, release.fingers.width_m)
    planned = await _with_outside_planner(context, planned)
    rest, _ = await draft.certified(asked, planned, Release(release.fingers.width_m))
    verdict = replace(certificate.verdict, violations=certificate.verdict.violations + rest.verdict.violations)
    return replace(
        plan, certificate=replace(certificate, steps=certificate.steps[:number] + rest.steps, verdict=verdict)
    )


def _unit(name: str, vector: Vector3) -> tuple[float, ...]:
    if not (largest := max(map(abs, vector.xyz))):
        raise InvalidRequest(f'invalid arguments: {name} is zero. Down is {{"x": 0, "y": 0, "z": -1}}')
    scaled = [part / largest for part in vector.xyz]
    return tuple(part / math.hypot(*scaled) for part in scaled)


def _label(thing: SceneObject) -> str:
    return object_label(thing.name, thing.is_declared)


def _named(name: str, objects: Sequence[SceneObject]) -> SceneObject:
    if thing := next((each for each in objects if each.name == name), None):
        return thing
    raise Refused(f"the scene has no object {quoted(name)}. {_hint(name, [each.name for each in objects])}")


def _support(context: Context, name: str, objects: Sequence[SceneObject]) -> SceneObject:
    """The widest shape of the named object. The floor is a box without a name, as wide as the workspace."""
    workspace = context.policy.workspace
    if name == FLOOR and all(each.name != name for each in objects):
        if workspace.floor_z_m is None:
            raise Refused("the policy has no workspace.floor_z_m. Give a position, and leave out `on`")
        low_m, high_m = np.array([workspace.box.min[:2], workspace.box.max[:2]])
        return SceneObject(
            "", (*((low_m + high_m) / 2).tolist(), workspace.floor_z_m), NO_TURN, (*(high_m - low_m), 0.0)
        )
    if (held := context.scene.view()[2].held) and held.name == name and all(each.name != name for each in objects):
        raise Refused(f"{held.label} cannot stand on itself")
    shapes = (each.source for each in things_of(_named(name, objects)))
    support = max(shapes, key=lambda each: np.prod(each.size_m) / max(np.ptp(extent_m(each, UP)), 1e-6))
    axis = round_axis(support)
    if np.abs(rotation_matrix(support.xyzw)[2] if axis is None else axis[2]).max() < LEVEL:
        raise Refused(f"{_label(support)} has no level top to stand on")
    return support


def _require_over(support: SceneObject, position_m: tuple[float, ...]) -> None:
    if (beside_m := distance_m(np.array([*position_m[:2], support.position_m[2]]), support)) > _AT_THE_EDGE_M:
        what = _label(support) if support.name else "the floor under workspace.box"
        raise Refused(f"position is {beside_m:.3f} m beside {what}. Give one over it, or leave position out")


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
