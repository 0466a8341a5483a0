"""Runs a skill that the policy declares."""

from armguard_mcp.contract.results import Action
from armguard_mcp.contract.shapes import Shape, Violation
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import RunSkill
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.brake import Halt
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.service.skill_tools import goal_fields
from armguard_mcp.guard.tools import prompts
from armguard_mcp.guard.tools.endings import aborted, record_end, stop_text
from armguard_mcp.guard.tools.frames import tcp_pose
from armguard_mcp.text import quoted


async def run_skill(context: Context, call: Call, request: Shape) -> Action:
    kernel, name = context.kernel, call.tool
    action = RunSkill(name=name, fields=goal_fields(context.policy.skills[name], request))

    def describe(now: Snapshot, _warnings: list[Violation]) -> str:
        tcp_m = context.arm.tcp_pose(now.joints.require().positions_rad)[:3, 3].tolist()
        return prompts.skill(context.policy, name, request.model_dump(by_alias=True), tcp_m, now.around.held)

    with kernel.activities.claim("arm", call, f"skill {name}") as activity:
        try:
            if (permit := await kernel.gate.admit(activity, action, describe)) is None:
                return Action(ok=True, message=f"dry run: {name} passed every check, and nothing moved")
            halt = await kernel.supervisor.run(permit)
        except BaseException:
            if activity.committed:
                result = "failed (it was refused at the last check, or could not be sent or watched)"
                record_end(context, activity, result, standstill=False, tool=name)
            raise
        return _report(context, activity, halt)


def _report(context: Context, activity: Activity, halt: Halt | None) -> Action:
    call, goal = activity.call, activity.goal
    assert goal is not None
    if activity.reasons:
        result, ok = stop_text(activity.cause, halt), False
        call.outcome, call.record["cause"] = "aborted", activity.cause
    else:
        outcome = goal.outcome.result()
        why = f" (its own words, unverified: {quoted(outcome.error)})" if outcome.error else ""
        result, ok = f"the action reported {outcome.status}{why}, and the arm is at rest", outcome.status == "succeeded"
    record_end(context, activity, result, standstill=halt is None or halt.standstill, tool=call.tool)
    if activity.failed:
        raise aborted(context, result)
    joints = context.kernel.observer.sensors.joints().usable
    facts = {
        "final_joint_positions": joints and joints.positions_rad,
        "max_observed_force_n": context.kernel.supervisor.max_force_n(activity),
        "final_ee_pose": joints and tcp_pose(context, joints.positions_rad).model_dump(),
    }
    return Action(ok=ok, message=result, data=facts)
