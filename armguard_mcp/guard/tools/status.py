"""The safety status, which must answer in every state and whatever the robot does."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from armguard_mcp.contract.results import SafetyStatus
from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.verdict import xyz
from armguard_mcp.guard.safety.actions import Action, Kind
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.latch import Reason
from armguard_mcp.guard.safety.loads import overloads
from armguard_mcp.guard.safety.monitors.sensing import unknown_joints_text
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.guard.safety.sensors import REST_SPEED_RADPS, peak_speed_radps
from armguard_mcp.guard.safety.snapshot import Snapshot

NOTE = "A software e-stop, not certified functional safety. It does not replace the hardware stop."
#: A motion too slow to show in the joints' speeds counts as going on for this long after the arm was seen to shift.
CREEP_S = 1.0


class Running(NamedTuple):
    kind: Literal["arm", "fingers", "maintenance", "controller", "stopping", "foreign"]
    text: str


def safety_status(kernel: Kernel, now: Snapshot | None = None) -> SafetyStatus:
    """The account of protection is for what moves the arm now or, at rest, for the next motion."""
    latch, arm, now = kernel.latch.state, kernel.activities.slots.get("arm"), now or kernel.observer.snapshot()
    reason = _leading_reason(latch.reasons)
    action, envelope = arm.action if arm and arm.committed else Action(), kernel.mode.envelope
    idle_kind = Kind.CONTROLLER if kernel.activities.activated else Kind.MOTION
    account = protection(kernel.policy, action.kinds if action.moves_arm or action.plan else [idle_kind], now)
    return SafetyStatus(
        estopped=kernel.latch.engaged,
        reason=reason.text if reason else None,
        reason_source=reason.source if reason else None,
        estop_event=latch.event if reason else None,
        estopped_at=latch.reasons[0].at if reason else None,
        dry_run=kernel.policy.dry_run,
        force_violation_latched=latch.force_violation,
        last_violation=kernel.stops.last_violation,
        last_violation_at=kernel.stops.last_violation_at,
        executing_plan_id=arm.plan.plan_id if arm and arm.plan and arm.committed else None,
        running=[each.text for each in running(kernel, now)],
        simulated=latch.simulated,
        guard_state=kernel.mode.state,
        problems=_problems(kernel, now),
        outside_envelope=_outside_envelope(envelope, now) if envelope else [],
        overload="; ".join(map(str, overloads(envelope, Action(), now))) or None if envelope else None,
        watched=account.watched,
        not_watched=account.not_watched,
        uncommanded_motion_at=kernel.supervisor.uncommanded_motion_at,
        every_motion_asks=kernel.approvals.every_motion_asks,
        job=_job_text(kernel),
        past_collisions=[f"{hit.link} at {xyz(hit.position_m)} m, {hit.at}" for hit in now.around.hits],
        speed_override=kernel.mode.speed_override,
        note=NOTE,
    )


def running(kernel: Kernel, now: Snapshot) -> list[Running]:
    """Return all that is under way, whoever started it. No text holds a word of the agent's."""
    activities = kernel.activities
    found = [_running(activity) for activity in activities if activity.committed]
    found += [Running("controller", f"{name} has the arm, for other clients") for name in sorted(activities.activated)]
    if kernel.stops.brake.is_applied:
        return [*found, Running("stopping", "a stop, until standstill is measured")]
    joints = now.joints.usable
    is_fast = joints is not None and peak_speed_radps(joints) > 2 * REST_SPEED_RADPS
    is_creeping = now.now_s - kernel.supervisor.moved_by_others_s < CREEP_S
    if (is_fast or is_creeping) and not any(each.kind == "arm" for each in found):
        unwatched = "" if activities.activated else ", and does not watch"
        found.insert(0, Running("foreign", f"a motion that the guard did not command{unwatched}"))
    return found


def _running(activity: Activity) -> Running:
    action, plan = activity.action, activity.plan
    if plan and plan.certificate.has_steps:
        return Running("arm", f"{activity.label}, step {action.number} of {len(plan.certificate.steps)}")
    if action.kind is Kind.GRIPPER:
        return Running("fingers", activity.label)
    return Running("arm" if action.moves_arm else "maintenance", activity.label)


def _job_text(kernel: Kernel) -> str | None:
    if (job := kernel.jobs.current) is None:
        return None
    skills = "".join(f"; {name} {count} more time(s)" for name, count in job.runs_left.items())
    return f"{kernel.jobs.left_s:.0f} s left, from {xyz(job.region_m[0])} to {xyz(job.region_m[1])} m{skills}"


def _leading_reason(reasons: Sequence[Reason]) -> Reason | None:
    """The guard's own first reason, or else an operator's, stands however many e-stops the agent adds."""
    firsts = (reason for source in ("server", "operator") for reason in reasons if reason.source == source)
    return next(firsts, reasons[-1] if reasons else None)


def _problems(kernel: Kernel, now: Snapshot) -> list[str]:
    problems = [
        now.joints.problem,
        now.wrench.problem,
        kernel.policy.ros2.joint_torques_topic and now.torques.problem,
        now.scene.problem if kernel.mode.envelope else None,
        unknown_joints_text(now) if now.scene.unknown_joints else None,
        *now.control_hazards,
        kernel.audit.problem,
    ]
    return [problem for problem in problems if problem]


def _outside_envelope(envelope: Envelope, now: Snapshot) -> list[str]:
    if now.joints.sample is None or now.scene.unknown_joints:
        return []
    fingers_m = None if (opening_m := now.hand.opening_m) is None else (opening_m, opening_m)
    found = envelope.judge_posture(now.joints.sample.positions_rad, fingers_m, now.around)
    return [f"{violation.code}: {violation.message}" for violation in found if violation.severity == "hard"]
