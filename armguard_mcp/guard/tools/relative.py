"""`plan_relative` and `preview_plan`: they spare the agent arithmetic, and show it what it has planned."""

import numpy as np

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary, Preview
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.service import images
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.frames import pose_in_base
from armguard_mcp.guard.tools.planning import plan_goal
from armguard_mcp.guard.tools.prompts import numbers
from armguard_mcp.model.rotations import quaternion_xyzw, rotation_matrix
from armguard_mcp.planning.requests import LineGoal, PoseGoal


async def plan_relative(context: Context, call: Call, request: requests.PlanRelative) -> PlanSummary:
    arm = context.kernel.mode.require_ready().arm
    axes = (await pose_in_base(context, request.frame_id or context.policy.robot.base_frame))[:3, :3]
    tcp, offset_m = arm.tcp_pose(np.array(context.start_rad())), axes @ request.offset.xyz
    turn, text = None, f"straight by {numbers(offset_m.tolist())} m"
    if request.rotation:
        turn = tuple(quaternion_xyzw(axes @ rotation_matrix(request.rotation.xyzw) @ axes.T @ tcp[:3, :3]).tolist())
        text += f", turning by {np.degrees(2 * np.arccos(min(1.0, abs(request.rotation.xyzw[3])))):.0f}°"
    goal = LineGoal((PoseGoal(tuple((tcp[:3, 3] + offset_m).tolist()), turn),))
    return await plan_goal(context, call, request, "cartesian", goal, text)


async def preview_plan(context: Context, call: Call, request: requests.ExecutePlan) -> Preview:
    context.kernel.mode.configured()
    plan = context.kernel.plans.find(request.plan_id)
    call.record["plan_id"] = plan.plan_id
    return await context.painter.run(
        images.preview, context.policy, plan.plan_id, plan.certificate, context.scene.hand.view().opening_m
    )
