"""The `plan_*` tools. They move nothing."""

from collections.abc import Sequence
from dataclasses import replace

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.errors import ArmguardError, InvalidRequest
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.drafts import Draft, PlanKind
from armguard_mcp.guard.tools.frames import pose_in_base
from armguard_mcp.guard.tools.outside_planning import OutsidePlanning
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.rotations import quaternion_xyzw, rotation_matrix
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Goal, JointGoal, LineGoal, Planned, PoseGoal


async def plan_to_joints(context: Context, call: Call, request: requests.PlanToJoints) -> PlanSummary:
    names, positions_rad = context.policy.robot.joint_names, tuple(request.joint_positions)
    if len(positions_rad) != len(names):
        raise InvalidRequest(
            f"invalid arguments: joint_positions has {len(positions_rad)} values, and needs {len(names)}: "
            + ", ".join(names)
        )
    return await plan_goal(
        context, call, request, "joints", JointGoal(positions_rad), f"to {numbers(positions_rad)} rad"
    )


async def plan_to_pose(context: Context, call: Call, request: requests.PlanToPose) -> PlanSummary:
    (goal,) = await _in_base_frame(context, [request], request.frame_id)
    return await plan_goal(context, call, request, "pose", goal, f"tool to {numbers(goal.position_m)} m")


async def plan_cartesian_path(context: Context, call: Call, request: requests.PlanCartesianPath) -> PlanSummary:
    poses = await _in_base_frame(context, request.waypoints, request.frame_id)
    text = f"{len(poses)} straight line(s) to {numbers(poses[-1].position_m)} m"
    if request.blend_m and len(poses) > 1:
        text += f", rounding each corner within {request.blend_m:g} m"
    return await plan_goal(context, call, request, "cartesian", LineGoal(poses, request.blend_m), text)


async def _in_base_frame(
    context: Context, waypoints: Sequence[requests.Waypoint], frame_id: str | None
) -> tuple[PoseGoal, ...]:
    context.kernel.mode.require_ready()
    frame = await pose_in_base(context, frame_id or context.policy.robot.base_frame)
    rotation, origin_m = frame[:3, :3], frame[:3, 3]
    return tuple(
        PoseGoal(
            tuple((rotation @ waypoint.position.xyz + origin_m).tolist()),
            tuple(quaternion_xyzw(rotation @ rotation_matrix(turn.xyzw)).tolist())
            if (turn := waypoint.orientation)
            else None,
        )
        for waypoint in waypoints
    )


async def plan_goal(
    context: Context, call: Call, asked: requests.Scaled, kind: PlanKind, goal: Goal, goal_text: str
) -> PlanSummary:
    draft = Draft(context, asked)
    if context.planner:
        await context.scene.refresh()
        request = draft.request(goal)
        planned = await OutsidePlanning(context.planner, context).plan(request)
        return await draft.finish(call, kind, request, planned, goal_text)
    # The scene seldom changes, and on ROS asking for it takes as long as a plan. So both run at once.
    request, looking = draft.request(goal), context.kernel.tasks.spawn(context.scene.refresh())
    outcome: Planned | ArmguardError
    try:
        outcome = await context.worker.run(Pipeline.plan, replace(request, may_guess=True))
    except ArmguardError as error:
        outcome = error
    await looking
    if (fresh := draft.request(goal)).around != request.around:
        request, outcome = fresh, await context.worker.run(Pipeline.plan, fresh)
    if isinstance(outcome, ArmguardError):
        raise outcome
    return await draft.finish(call, kind, request, outcome, goal_text)
