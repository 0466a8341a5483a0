"""The safety status, which must answer in every state and whatever the robot does."""

from armguard_mcp.contract.results import SafetyStatus
from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.safety.actions import Action, Kind
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.loads import overloads
from armguard_mcp.guard.safety.monitors.sensing import unknown_joints_text
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.guard.safety.snapshot import Snapshot

NOTE = "A software e-stop, not certified functional safety. It does not replace the hardware stop."


def safety_status(kernel: Kernel) -> SafetyStatus:
    """The account of protection is for what moves the arm now or, at rest, for the next motion."""
    latch, arm, now = kernel.latch.state, kernel.activities.slots.get("arm"), kernel.observer.snapshot()
    # The guard's own reason is what the operator needs, however many e-stops the agent adds after it.
    reason = next((r for r in latch.reasons if r.source == "server"), latch.reasons[-1] if latch.reasons else None)
    running, envelope = arm.action if arm and arm.committed else Action(), kernel.mode.envelope
    idle_kind = Kind.CONTROLLER if kernel.activities.activated else Kind.MOTION
    account = protection(kernel.policy, running.kinds if running.moves_arm or running.plan else [idle_kind], now)
    return SafetyStatus(
        estopped=kernel.latch.engaged,
        reason=reason.text if reason else None,
        reason_source=reason.source if reason else None,
        estop_event=latch.event if reason else None,
        estopped_at=latch.reasons[0].at if reason else None,
        dry_run=kernel.policy.dry_run,
        force_violation_latched=latch.force_violation,
        last_violation=kernel.stops.last_violation,
        executing_plan_id=arm.plan.plan_id if arm and arm.plan and arm.committed else None,
        simulated=latch.simulated,
        guard_state=kernel.mode.state,
        problems=_problems(kernel, now),
        outside_envelope=_outside_envelope(envelope, now) if envelope else [],
        overload="; ".join(map(str, overloads(envelope, Action(), now))) or None if envelope else None,
        watched=account.watched,
        not_watched=account.not_watched,
        uncommanded_motion_at=kernel.supervisor.uncommanded_motion_at,
        every_motion_asks=kernel.approvals.every_motion_asks,
        speed_override=kernel.mode.speed_override,
        note=NOTE,
    )


def _problems(kernel: Kernel, now: Snapshot) -> list[str]:
    problems = [
        kernel.observer.sensors.joints(kernel.policy.ros2.joint_state_max_age_s).problem,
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
