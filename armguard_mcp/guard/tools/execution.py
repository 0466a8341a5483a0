"""`execute_plan`: the only way from a plan to the arm."""

import math
from functools import partial
from typing import Literal

import numpy as np

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import ExecutionReport, MotionStatus
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.steps import StepRunner
from armguard_mcp.guard.safety.activities import Busy
from armguard_mcp.guard.safety.approvals import CallAgain
from armguard_mcp.guard.safety.monitors.path import AT_GOAL_M, tool_miss_m
from armguard_mcp.guard.safety.plans import Stale
from armguard_mcp.guard.safety.reasons import StopCode
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.guard.tools.endings import aborted, record_end, stop_text
from armguard_mcp.guard.tools.frames import tcp_pose
from armguard_mcp.guard.tools.handling import after_contact
from armguard_mcp.text import one_line


async def execute_plan(context: Context, call: Call, request: requests.ExecutePlan) -> ExecutionReport:
    kernel = context.kernel
    with kernel.activities.claim("arm", call, f"plan {one_line(request.plan_id, 12)}") as activity:
        context.rate_limits.check(call.tool)
        kernel.mode.require_ready()
        plan = activity.plan = kernel.plans.find(request.plan_id)
        verdict = plan.certificate.verdict
        violations = [violation.model_dump() for violation in verdict.violations]
        call.record["plan_id"] = plan.plan_id
        call.record["verdict"] = {
            "ok": not verdict.rejected,
            "inside_envelope": not violations,
            "violations": violations,
        }
        if plan.certificate.has_steps:
            kernel.activities.extend(activity, "gripper")
        runner = StepRunner(
            kernel,
            context.scene,
            activity,
            plan,
            lambda *_: prompts.motion(context.policy, context.arm, plan),
            partial(after_contact, context),
        )
        await _run(context, runner)
        return _conclude(context, runner)


async def get_motion_status(context: Context, _call: Call, _request: requests.NoArguments) -> MotionStatus:
    arm, last_result = context.kernel.activities.slots.get("arm"), context.last_result.text
    if arm is None or not (arm.plan or arm.action.moves_arm) or not arm.committed:
        return MotionStatus(executing=False, plan_id=None, progress=0.0, message="idle", last_result=last_result)
    doing = "moving" if arm.plan else f"{arm.label} is running"
    return MotionStatus(
        executing=True,
        plan_id=arm.plan.plan_id if arm.plan else None,
        progress=arm.call.progress,
        message=f"stopping: {arm.cause}" if arm.reasons else doing,
        last_result=last_result,
    )


async def _run(context: Context, runner: StepRunner) -> None:
    """Run the plan, see that a refusal uses it up, and that what starts in the log ends there."""
    activity, plan = runner.activity, runner.plan
    try:
        await runner.run()
    except BaseException as error:
        if isinstance(error, Stale):
            plan.ended = plan.ended or error
        elif isinstance(error, ArmguardError) and not isinstance(error, Busy | CallAgain):
            plan.end(
                "expired" if context.kernel.plans.has_expired(plan) else "already used (its execution was refused)"
            )
        if activity.committed:
            why = "the goal could not be sent or watched" if runner.sent else "refused at the last check"
            record_end(context, activity, f"failed ({why})", standstill=False, plan_id=plan.plan_id)
        raise
    finally:
        if runner.sent or (context.policy.dry_run and activity.call.outcome == "dry_run"):
            context.rate_limits.spend(activity.call.tool)


def _conclude(context: Context, runner: StepRunner) -> ExecutionReport:
    activity, plan, halt, call = runner.activity, runner.plan, runner.halt, runner.activity.call
    if not activity.committed:
        return _report(context, runner, "dry_run", "dry run: the plan passed every check, and nothing moved")

    def end(result: str) -> None:
        record_end(context, activity, result, standstill=halt is None or halt.standstill, plan_id=plan.plan_id)

    codes = [reason.code for reason in activity.reasons]
    is_fault = activity.failed
    contact = codes == [StopCode.CONTACT] and bool(halt and halt.standstill)
    if contact or not codes:
        end("completed (contact)" if contact else "completed")
        report = _report(context, runner, "completed", _success_text(context, runner, contact=contact))
        if not plan.touch_force_n or plan.certificate.has_steps:
            return report
        call.record["contact"] = contact
        return report.model_copy(update={"contact": contact, "contact_pose": report.final_ee_pose if contact else None})
    cause, message = runner.cause, ". ".join(filter(None, (stop_text(runner.cause, halt), runner.remark)))
    call.outcome, call.record["cause"] = "aborted", cause
    if call.abandoned:
        context.kernel.audit.record("execution_interrupted", tool=call.tool, plan_id=plan.plan_id, cause=cause)
        end(stop_text(f"interrupted ({cause})", halt))
    else:
        has_violation = any(reason.violation for reason in activity.reasons)
        end(f"{'failed' if is_fault and not has_violation else 'aborted'} ({cause})")
    if is_fault or StopCode.CONTACT in codes:
        raise aborted(context, message)
    return _report(context, runner, "aborted", f"stopped: {message}")


def _success_text(context: Context, runner: StepRunner, *, contact: bool) -> str:
    plan, certificate = runner.plan, runner.plan.certificate
    if contact:
        return "contact: the arm is at rest against it. Backing off the way it came needs no approval"
    if plan.touch_force_n and not certificate.has_steps:
        return f"no contact: the arm went all {certificate.verdict.tcp_path_length_m:.3f} m, and is at rest"
    if not certificate.trajectory.duration_s:
        return "the arm is already at the goal"
    now, where = context.kernel.observer.snapshot(), "at the goal"
    if joints := now.joints.usable:
        miss_m = float(np.linalg.norm(tool_miss_m(context.kernel.mode.configured(), certificate.steps[-1], joints)))
        load = f", under a load of {math.hypot(*wrench.force_n):.0f} N" if (wrench := now.wrench.usable) else ""
        where = f"{1000 * miss_m:.0f} mm from the goal{load}" if miss_m > AT_GOAL_M else where
    if not certificate.has_steps:
        return f"the arm is at rest {where}"
    done = f"{plan.goal_text}: every step is done after {runner.elapsed_s:.1f} s, and the arm is at rest {where}"
    return ". ".join(filter(None, (done, runner.remark, context.scene.load_mismatch())))


def _report(
    context: Context, runner: StepRunner, status: Literal["completed", "aborted", "dry_run"], message: str
) -> ExecutionReport:
    measured = None if status == "dry_run" else context.kernel.observer.sensors.joints().usable
    return ExecutionReport(
        plan_id=runner.plan.plan_id,
        status=status,
        message=message,
        executed=runner.sent,
        dry_run=context.policy.dry_run,
        approval=runner.activity.approval,
        final_joint_positions=list(measured.positions_rad) if measured else None,
        final_ee_pose=tcp_pose(context, measured.positions_rad) if measured else None,
        max_observed_force_n=context.kernel.supervisor.max_force_n(runner.activity),
        duration_s=runner.plan.certificate.trajectory.duration_s,
    )
