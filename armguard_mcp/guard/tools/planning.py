"""The `plan_*` tools. They move nothing."""

from collections.abc import Sequence

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.errors import ArmguardError, InvalidRequest
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.service.context import Context, Planner
from armguard_mcp.guard.tools.drafts import Draft, PlanKind
from armguard_mcp.guard.tools.frames import pose_in_base
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.rotations import quaternion_xyzw, rotation_matrix
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Goal, JointGoal, LineGoal, Planned, PlanningError, PlanRequest, PoseGoal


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
    return await plan_goal(context, call, request, "cartesian", LineGoal(poses), text)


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
    # The scene seldom changes, and on ROS asking for it takes as long as a plan. So both run at once.
    request, looking = draft.request(goal), context.kernel.tasks.spawn(context.scene.refresh())
    outcome: Planned | ArmguardError
    try:
        outcome = await _solve(context, request)
    except ArmguardError as error:
        outcome = error
    await looking
    if (fresh := draft.request(goal)).around != request.around:
        request, outcome = fresh, await _solve(context, fresh)
    if isinstance(outcome, ArmguardError):
        raise outcome
    return await draft.finish(call, kind, request, outcome, goal_text)


async def _solve(context: Context, request: PlanRequest) -> Planned:
    return await (
        _plan_with(context.planner, context, request) if context.planner else context.worker.run(Pipeline.plan, request)
    )


async def _plan_with(planner: Planner, context: Context, request: PlanRequest) -> Planned:
    """Where it finds nothing, our own planner may say why. It is no substitute: the other may know more obstacles."""
    try:
        proposed = await planner.propose(context.arm, request)
    except PlanningError as failure:
        own = await context.worker.run(Pipeline.plan, request)
        if own.verdict.rejected:
            return noted(own, "the external planner gave no plan, so the built-in planner's was judged to show why")
        if any(violation.code == "ESCAPE" for violation in own.verdict.violations):
            return noted(own, "this escape is the built-in planner's, which does not see the external planner's scene")
        if own.verdict.expected:
            return noted(own, "this plan starts or ends in contact, so it is the built-in planner's")
        raise PlanningError(f"{failure.why}. The policy itself would allow this motion") from None
    return await context.worker.run(Pipeline.adopt, request, proposed)
