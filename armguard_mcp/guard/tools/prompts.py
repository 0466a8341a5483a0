"""What a human reads before approving. The guard's facts come first; nothing here changes between two rounds."""

from collections.abc import Mapping, Sequence

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.certify import Certificate
from armguard_mcp.guard.safety.approvals import asks_for
from armguard_mcp.guard.safety.jobs import ApprovedJob
from armguard_mcp.guard.safety.latch import LatchState
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.payload import Payload
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted

MAY_CLEAR_REFLEX = "WARNING: the robot may be in a reflex, which this would clear. Check that it is free of contact."
ENDS_A_HALT = (
    "WARNING: the arm's controller was stopped by the robot, an operator or an emergency stop, or never started. "
    "Check that nobody is guiding the arm and, on a Universal Robot, that its program is playing."
)
_STILL_ASK = "Plans still ask for: nearing people, a tilted load, a drop, a past collision, a joint near its limit"
_TURN_SAMPLES = 50
_QUOTED_NAMES = "Names in quotes come from the scene or the agent, and are unverified."


def numbers(values: Sequence[float], digits: int = 3) -> str:
    return "(" + ", ".join(f"{round(float(value), digits) + 0.0:.{digits}f}" for value in values) + ")"


def duration(policy: Policy, certificate: Certificate) -> str:
    """Only a single leg keeps to the time of its trajectory."""
    planned, steps = f"{certificate.trajectory.duration_s:.1f} s", certificate.steps
    if strokes := sum(bool(step.conditions.stroke) for step in steps):
        return (
            f"at least {planned} (the part in contact goes by the force, for up to "
            f"{strokes * policy.motion.max_duration_s:g} s)"
        )
    return f"{planned} (plus the fingers' time, and a pause after each step)" if steps[1:] else planned


def motion(policy: Policy, arm: Arm, plan: Plan) -> str:
    trajectory, verdict, force = plan.certificate.trajectory, plan.certificate.verdict, policy.force
    poses = arm.tcp_pose(trajectory.sample(np.linspace(0.0, trajectory.duration_s, _TURN_SAMPLES))[0])
    cosines = ((poses[:, :3, :3] * poses[0, :3, :3]).sum(axis=(1, 2)) - 1) / 2
    turn_deg, held = np.degrees(np.arccos(cosines.clip(-1, 1))).max(), plan.certificate.steps[0].conditions.held
    unwarned = "the policy asks for every motion" if policy.approval.mode == "always" else "every motion asks for now"
    approaches = {"Nearest zone": verdict.nearest_zone}
    if verdict.clearance and not (verdict.nearest_zone and verdict.nearest_zone.zone == verdict.clearance.zone):
        approaches["Closest approach"] = verdict.clearance
    impact = "not estimated, as the URDF gives no masses"
    if verdict.impact_n:
        impact = (
            f"about {verdict.impact_n:.0f} N on {force.contact_stiffness_n_per_m / 1000:g} kN/m, more on a harder thing"
        )
    return _prompt(
        policy,
        f"APPROVE ROBOT MOTION on '{policy.robot.name}'?",
        f"Plan {plan.plan_id}: {plan.goal_text}",
        f"Duration: {duration(policy, plan.certificate)}, {len(trajectory.times_s)} waypoints",
        f"Peak speed: {verdict.peak_speed_mps:.2f} m/s at the fastest point ({verdict.fastest_link or 'none moves'}), "
        f"{verdict.peak_tcp_speed_mps:.2f} m/s at the tool, {verdict.max_joint_velocity_ratio:.0%} of the joint limit",
        f"Joint travel: {verdict.max_joint_travel_rad:.2f} rad. Tool path length: {verdict.tcp_path_length_m:.3f} m",
        f"Orientation: the tool turns by up to {turn_deg:.0f}°"
        + (f", and the load tilts up to {np.degrees(verdict.tilt_rad):.0f}°" if verdict.tilt_rad else ""),
        f"Final position: {numbers(poses[-1, :3, 3].tolist())} m in {policy.robot.base_frame}",
        *(
            f"{name}: {closest.link}, {closest.distance_m * 1000:.0f} mm from {closest.zone}"
            for name, closest in approaches.items()
            if closest
        ),
        f"In the hand at the start: {held.label}" if held else "",
        f"Force monitoring: stops above {force.max_contact_force_n:g} N or {force.max_contact_torque_nm:g} N·m"
        + (f", and above {verdict.force_limit_n:g} N for a slow zone" if verdict.force_limit_n else ""),
        f"Estimated impact: {impact}" if trajectory.duration_s else "",
        *(f"Note: {note}" for note in plan.notes),
        why=plan.warnings or [f"{unwarned}."],
    )


def job(policy: Policy, asked: ApprovedJob, duration_s: float) -> str:
    (low_m, high_m), box = asked.region_m, policy.workspace.box
    runs = (
        f"{name} ({policy.skills[name].description}), up to {count} times" for name, count in asked.runs_left.items()
    )
    return _prompt(
        policy,
        f"APPROVE ROBOT JOB on '{policy.robot.name}'?",
        f"Time: {duration_s:g} s, or until a stop, a fault or a decline",
        f"Region of the tool: {numbers(np.maximum(low_m, box.min).tolist())} to "
        f"{numbers(np.minimum(high_m, box.max).tolist())} m in {policy.robot.base_frame}",
        f"Limits hold: {policy.motion.max_tcp_speed_mps:g} m/s, {policy.force.max_contact_force_n:g} N, the zones",
        _STILL_ASK if asks_for(policy.approval, "execute") else "Under this policy no plan asks, whatever its risk",
        *(f"WARNING: runs unasked, on a path that is only watched: skill {run}" for run in runs),
        f"Client (unverified): {quoted(asked.owner[0], 80)}",
        f"The agent's summary (unverified): {quoted(asked.summary, 200)}",
        why=["the agent wants to make large motions in a region without asking for each."],
    )


def release(policy: Policy, action: str, tcp_m: Sequence[float], warnings: Sequence[Violation]) -> str:
    return _prompt(
        policy,
        f"APPROVE OPENING THE HAND on '{policy.robot.name}'?",
        f"Gripper action: {action}",
        _whereabouts(policy, tcp_m),
        why=[f"{warning.code}: {warning.message}" for warning in warnings],
    )


def skill(
    policy: Policy, name: str, arguments: Mapping[str, object], tcp_m: Sequence[float], held: Payload | None
) -> str:
    declared = policy.skills[name]
    return _prompt(
        policy,
        f"APPROVE ROBOT SKILL on '{policy.robot.name}'?",
        f"Skill {name}: {declared.description}",
        f"Arguments: {', '.join(f'{key} = {value!r}' for key, value in arguments.items()) or 'none'}",
        _whereabouts(policy, tcp_m),
        f"In the hand: {held.label}" if held else "",
        f"Region of the tool: {numbers(declared.region.min)} to {numbers(declared.region.max)} m",
        f"Stops above {declared.max_force_n:g} N or {declared.max_speed_mps:g} m/s, or after {declared.timeout_s:g} s",
        why=["its path is not known beforehand. The guard only watches, and stops it after a breach."],
    )


def reset(policy: Policy, latch: LatchState) -> str:
    facts = [f"#{r.event} {r.at} guard: {r.text}" for r in latch.reasons if r.source == "server"]
    facts += [f"#{r.event} {r.at} operator: {quoted(r.text, 200)}" for r in latch.reasons if r.source == "operator"]
    words = [f"#{r.event} {r.at} agent (unverified): {quoted(r.text)}" for r in latch.reasons if r.source == "agent"]
    return _prompt(
        policy,
        f"RESET SOFTWARE E-STOP on '{policy.robot.name}'? (e-stop event #{latch.event})",
        "The agent will be able to move the arm again. Check that the cell is clear.",
        "WARNING: a contact limit was exceeded. The arm may still be pressing." if latch.force_violation else "",
        "Reasons since it latched:",
        *facts,
        *words,
        f"{latch.omitted_reasons} more are in the audit log." if latch.omitted_reasons else "",
    )


def switch(
    policy: Policy, activate: Sequence[str], deactivate: Sequence[str], *, may_clear_reflex: bool, ends_a_halt: bool
) -> str:
    return _prompt(
        policy,
        f"APPROVE CONTROLLER SWITCH on '{policy.robot.name}'?",
        f"Activate: {', '.join(activate) or 'none'}",
        f"Deactivate: {', '.join(deactivate) or 'none'}",
        "The guard checks no path of a controller other than the trajectory controller. It watches force only.",
        MAY_CLEAR_REFLEX if may_clear_reflex else "",
        ENDS_A_HALT if ends_a_halt else "",
    )


def thresholds(policy: Policy, force_n: float, torque_nm: float, paused: Sequence[str]) -> str:
    return _prompt(
        policy,
        f"APPROVE COLLISION THRESHOLD CHANGE on '{policy.robot.name}'?",
        f"The robot's own reflex will trip above {force_n!r} N or {torque_nm!r} N·m on any axis.",
        reflex_comes_first(policy, force_n, torque_nm),
        f"To set this, {', '.join(paused)} is deactivated and then activated again." if paused else "",
    )


def reflex_comes_first(policy: Policy, force_n: float, torque_nm: float) -> str:
    """Say so if these thresholds are no second line behind the guard."""
    limit_n, limit_nm = policy.force.max_contact_force_n, policy.force.max_contact_torque_nm
    if force_n > limit_n and torque_nm > limit_nm:
        return ""
    return (
        f"The guard stops above {limit_n:g} N or {limit_nm:g} N·m, so the reflex can trip first, "
        "and the arm then cannot back away until it is recovered."
    )


def recovery(policy: Policy, in_command: str) -> str:
    title = f"APPROVE ERROR RECOVERY on '{policy.robot.name}'?"
    if in_command:
        return _prompt(policy, title, f"{in_command} is active, so this only activates the broadcasters again.")
    return _prompt(
        policy,
        title,
        "This clears the robot's reflex, then activates its hardware and controllers. No motion resumes.",
        "Check that the arm is free of contact.",
    )


def _whereabouts(policy: Policy, tcp_m: Sequence[float]) -> str:
    """Binds an approval that has no plan to a place. It is to the centimetre, so that noise seldom changes it."""
    return f"The tool is at {numbers(tcp_m, 2)} m in {policy.robot.base_frame}"


def _prompt(policy: Policy, title: str, *lines: str, why: Sequence[str] = ()) -> str:
    dry_run = "DRY RUN: nothing will move." if policy.dry_run else "Dry run: no."
    names = _QUOTED_NAMES if any('object "' in line for line in (*why, *lines)) else ""
    return "\n".join(
        line for line in (title, *(f"Why it asks: {each}" for each in why), dry_run, *lines, names) if line
    )
