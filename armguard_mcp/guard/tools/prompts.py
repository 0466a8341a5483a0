"""What a human reads before approving. The guard's facts come first; nothing here changes between two rounds."""

from collections.abc import Mapping, Sequence

from armguard_mcp.contract.shapes import Violation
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
_QUOTED_NAMES = "Names in quotes come from the scene, and are unverified."


def numbers(values: Sequence[float], digits: int = 3) -> str:
    return "(" + ", ".join(f"{round(float(value), digits) + 0.0:.{digits}f}" for value in values) + ")"


def motion(policy: Policy, arm: Arm, plan: Plan) -> str:
    trajectory, verdict, force = plan.certificate.trajectory, plan.certificate.verdict, policy.force
    closest, end_m = verdict.clearance, arm.tcp_pose(trajectory.positions_rad[-1])[:3, 3]
    return _prompt(
        policy,
        f"APPROVE ROBOT MOTION on '{policy.robot.name}'?",
        f"Plan {plan.plan_id}: {plan.goal_text}",
        f"Duration: {trajectory.duration_s:.1f} s, {len(trajectory.times_s)} waypoints",
        f"Peak speed: {verdict.peak_tcp_speed_mps:.2f} m/s at the tool, "
        f"{verdict.max_joint_velocity_ratio:.0%} of the joint limit",
        f"Joint travel: {verdict.max_joint_travel_rad:.2f} rad. Tool path length: {verdict.tcp_path_length_m:.3f} m",
        f"Final position: {numbers(end_m.tolist())} m in {policy.robot.base_frame}",
        f"Closest approach: {closest.link}, {closest.distance_m * 1000:.0f} mm from {closest.zone}" if closest else "",
        f"In the hand at the start: {held.label}" if (held := plan.certificate.steps[0].conditions.held) else "",
        f"Force monitoring: stops above {force.max_contact_force_n:g} N or {force.max_contact_torque_nm:g} N·m",
        *(f"WARNING: {warning}" for warning in plan.warnings),
        *(f"Note: {note}" for note in plan.notes),
    )


def release(policy: Policy, action: str, tcp_m: Sequence[float], warnings: Sequence[Violation]) -> str:
    return _prompt(
        policy,
        f"APPROVE OPENING THE HAND on '{policy.robot.name}'?",
        f"Gripper action: {action}",
        _whereabouts(policy, tcp_m),
        *(f"WARNING: {warning.code}: {warning.message}" for warning in warnings),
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
        "WARNING: its path is not known beforehand. The guard only watches, and stops it after a breach.",
        f"Region of the tool: {numbers(declared.region.min)} to {numbers(declared.region.max)} m",
        f"Stops above {declared.max_force_n:g} N or {declared.max_speed_mps:g} m/s, or after {declared.timeout_s:g} s",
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


def _prompt(policy: Policy, title: str, *lines: str) -> str:
    dry_run = "DRY RUN: nothing will move." if policy.dry_run else "Dry run: no."
    names = _QUOTED_NAMES if any('object "' in line for line in lines) else ""
    return "\n".join(line for line in (title, dry_run, *lines, names) if line)
