"""The gripper tools."""

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.fingers import Fingers
from armguard_mcp.guard.safety.actions import MoveFingers
from armguard_mcp.guard.safety.checks import gripper_limits, why_not_to_home
from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts


async def gripper_move(context: Context, call: Call, request: requests.GripperMove) -> Action:
    return await _act(context, call, GripperCommand("move", request.width_m, _speed_mps(context, request)))


async def gripper_grasp(context: Context, call: Call, request: requests.GripperGrasp) -> Action:
    squeeze = request.force_n, request.epsilon_inner_m, request.epsilon_outer_m
    return await _act(context, call, GripperCommand("grasp", request.width_m, _speed_mps(context, request), *squeeze))


async def gripper_home(context: Context, call: Call, _request: requests.NoArguments) -> Action:
    """Where the policy rules homing out, the hand is opened as far and as fast as it allows."""
    if (why := why_not_to_home(context.kernel.mode.configured())) is None:
        return await _act(context, call, GripperCommand("home"))
    limits = gripper_limits(context.policy)
    result = await _act(context, call, GripperCommand("move", limits.max_width_m, limits.max_speed_mps))
    return result.model_copy(update={"message": f"{result.message}, and not homed: {why}"})


def _speed_mps(context: Context, request: requests.GripperMove) -> float:
    return request.speed_mps or gripper_limits(context.policy).max_speed_mps


async def _act(context: Context, call: Call, command: GripperCommand) -> Action:
    def describe(now: Snapshot, warnings: list[Violation]) -> str:
        tcp_m = context.arm.tcp_pose(now.joints.require().positions_rad)[:3, 3].tolist()
        return prompts.release(context.policy, command.kind, tcp_m, warnings)

    with context.kernel.activities.claim("gripper", call, call.tool) as activity:
        return await Fingers(context.kernel, context.scene).actuate(activity, MoveFingers(command=command), describe)
