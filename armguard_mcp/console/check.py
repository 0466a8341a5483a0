"""`armguard check`: what a guard would say of a policy at its start, and what that policy allows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.picture import Figure, draw_cell
from armguard_mcp.policy import Policy, PolicyError, Zone, check_against_robot, load_policy, policy_hash
from armguard_mcp.policy.end_effector import describe_stroke
from armguard_mcp.policy.margins import CREEP_MPS, give_m, lead_s, object_margin_m, zone_margin_m
from armguard_mcp.text import one_line


def check(policy_file: Path, urdf_file: Path | None, png_file: Path | None) -> int:
    policy = load_policy(policy_file)
    if urdf_file and policy.robot.urdf and urdf_file.resolve() != policy.robot.urdf:
        raise ArmguardError(f"the policy names {policy.robot.urdf}, which is what a guard would use. Leave out --urdf")
    if png_file and png_file.suffix.lower() != ".png":
        raise ArmguardError(f"--png needs a name that ends in .png, not {png_file.name}")
    given = policy.robot.urdf or urdf_file
    print(f"URDF: {given or 'the bundled FR3, since the policy has no robot.urdf. For another, pass --urdf FILE'}")
    try:
        arm = check_against_robot(policy, load_urdf(given or share_folder() / "urdf" / "fr3.urdf"))
        envelope = Envelope(policy, arm)
    except PolicyError as error:
        raise error.located(policy_file) from None

    others = f". Links keep {1000 * policy.workspace.margin_m:g} mm from what it moves, and do not slow down"
    home_rad = policy.robot.home_joint_positions
    at_zero = Conditions(other_joints=tuple((name, 0.0) for name in envelope.other_joints))
    print(f"{policy_file} is valid. SHA-256 of its values: {policy_hash(policy)}")
    for name, text in (
        *_allowances(policy),
        *([("fingers", describe_stroke(arm.gripper))] if arm.gripper else []),
        *(("attached", f"{name}, on {each.link}") for name, each in policy.robot.attachments.items()),
        *(("measured", f"{name}, without whose position nothing moves{others}") for name in envelope.other_joints),
        *(("note", note) for note in envelope.notes),
        *(
            ("warning", f"at home, {found.code}: {found.message}")
            for found in envelope.judge_posture(home_rad, around=at_zero)
        ),
        *(("warning", text) for text in _gaps(policy)),
    ):
        print(f"  {name + ':':<12}{one_line(text, 2000)}")
    if png_file:
        title = f"{policy_file.name}: {policy.robot.name} at home, in {policy.robot.base_frame}"
        try:
            draw_cell(policy, Figure(arm), home_rad, title=title).save(png_file, "PNG")
        except OSError as error:
            raise ArmguardError(f"cannot write {png_file}: {error.strerror}") from None
        print(f"Picture: {png_file}")
    return 0


def _allowances(policy: Policy) -> Iterator[tuple[str, str]]:
    workspace, motion, force, approval = policy.workspace, policy.motion, policy.force, policy.approval
    yield "robot", policy.robot.name + (", DRY RUN: nothing moves" if policy.dry_run else "")
    yield "tools", ", ".join(policy.tools.enabled)
    yield "TCP", f"from {_xyz(workspace.box.min)} to {_xyz(workspace.box.max)} m in {policy.robot.base_frame}"
    floor = "" if workspace.floor_z_m is None else f" and the floor at z = {workspace.floor_z_m:g} m"
    yield "objects", f"links keep clear of objects{floor}. Beside a mesh they keep the margin, but do not slow down"
    yield "  margin", _cover(policy, object_margin_m(policy))
    for number, zone in enumerate(workspace.keep_out, 1):
        yield f"zone {number}", _describe(zone) + ("; people may be here" if zone.people else "")
        yield "  margin", _cover(policy, zone_margin_m(policy, zone), people=zone.people)
    for slow in workspace.slow_zones:
        limits = (
            f"{limit:g} {unit}" for limit, unit in ((slow.max_speed_mps, "m/s"), (slow.max_force_n, "N")) if limit
        )
        yield "slow zone", f"{_describe(slow)}; at most {' and '.join(limits)}"
    if pairs := policy.robot.ignored_collision_pairs:
        yield "may touch", ", ".join(" and ".join(pair) for pair in pairs)
    yield "speed", f"{motion.max_tcp_speed_mps:g} m/s at any point, {motion.max_velocity_scaling:.0%} of joint limits"
    travel = f"{motion.max_joint_step_rad:g} rad of any joint, {motion.max_cartesian_step_m:g} m of straight lines"
    yield "one plan", f"{travel}, {motion.max_duration_s:g} s"
    yield "contact", f"stops above {force.max_contact_force_n:g} N or {force.max_contact_torque_nm:g} Nm"
    cap = f"plans slow down to keep it under {force.max_impact_n:g} N" if force.max_impact_n else "not capped"
    yield "impact", f"estimated for {force.contact_stiffness_n_per_m / 1000:g} kN/m; {cap}"
    if "motion" in policy.tools.enabled:
        yield "watched", ", ".join(protection(policy, [Kind.MOTION]).watched)
    if "gripper" in policy.tools.enabled and (hand := policy.gripper):
        yield "gripper", f"{hand.min_width_m:g} to {hand.max_width_m:g} m wide, up to {hand.max_grasp_force_n:g} N"
    if "control" in policy.tools.enabled:
        yield "switches", ", ".join(policy.controllers.allowlist) or "no controller"
    if "perception" in policy.tools.enabled:
        yield "cameras", ", ".join(policy.perception.camera_topics) or "none"
    plans = "every plan" if approval.mode == "always" else "plans with a warning"
    kinds = ["reset_estop"] if approval.mode == "never" else approval.require_for
    asked = ", ".join(plans if kind == "execute" else kind for kind in kinds)
    yield "approval", f"by the {' or the '.join(approval.channels)}, for {asked}"
    if "motion" in policy.tools.enabled:
        yield "jobs", f"one approval may cover up to {approval.max_job_s:g} s" if approval.max_job_s else "switched off"


def _cover(policy: Policy, margin_m: float, *, people: bool = False) -> str:
    """Say what a margin leaves room for. The guard stops an arm that has used up half of it."""
    motion, give_m_per_n = policy.motion, policy.force.give_m_per_n
    creep_mps = min(CREEP_MPS, motion.max_tcp_speed_mps)
    full_m = margin_m + lead_s(policy, people=people) * (motion.max_tcp_speed_mps - creep_mps)
    text = f"{1000 * margin_m:g} mm at {creep_mps:g} m/s, and {1000 * full_m:.0f} mm at full speed. "
    if (spare_m := margin_m - lead_s(policy) * creep_mps) < 0:
        return text + f"It does NOT cover tracking and a stop, which need {1000 * (margin_m - spare_m):.0f} mm"
    if spare_m >= 2 * give_m(policy):
        text += "It covers tracking, a stop and any push under the force limit"
    else:
        text += f"It covers tracking, a stop and a push of {spare_m / give_m_per_n / 2:.1f} N"
    return text + (f". Within {1000 * (margin_m + policy.approval.near_people_m):g} mm a plan asks" if people else "")


def _gaps(policy: Policy) -> Iterator[str]:
    """Name the protections that a valid policy does without."""
    kinds = [
        kind for group, kind in (("motion", Kind.MOTION), ("gripper", Kind.GRIPPER)) if group in policy.tools.enabled
    ]
    yield from protection(policy, kinds).warnings
    if policy.approval.on_client_without_elicitation == "allow":
        yield "approval.on_client_without_elicitation is allow, so with no human in reach the answer is yes"


def _describe(zone: Zone) -> str:
    size = {
        "box": " x ".join(f"{2 * half_m:g}" for half_m in zone.half_size_m) + " m",
        "cylinder": f"radius {zone.radius_m:g} m and height {2 * zone.half_height_m:g} m",
        "sphere": f"radius {zone.radius_m:g} m",
    }[zone.shape]
    turned = ", turned" if zone.orientation else ""
    exempt = f"; exempt: {', '.join(zone.exempt_links)}" if zone.exempt_links else ""
    return f"{zone.name}, a {zone.shape} of {size} about {_xyz(zone.center_m)}{turned}{exempt}"


def _xyz(point_m: Iterable[float]) -> str:
    return f"({', '.join(f'{round(value, 6) + 0.0:g}' for value in point_m)})"
