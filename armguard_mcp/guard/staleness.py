"""The last check before a plan, or a step of one, is sent."""

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.core import Core
from armguard_mcp.guard.joints import REST_SPEED_RADPS, largest_gap, peak_speed_radps
from armguard_mcp.guard.plans import Plan
from armguard_mcp.guard.tracking import least_clearance_m


def require_fresh(core: Core, plan: Plan, *, but: str | None = None) -> None:
    """Refuse unless everything that the plan's check relied on still holds, other than the object named `but`."""
    model, policy = core.require_control(), core.policy
    sample = core.joints.fresh(moving=True)
    planned = plan.planned.steps[0].planned if plan.planned.steps else plan.planned
    start_rad = tuple(planned.trajectory.positions_rad[0].tolist())
    gap_rad, joint = largest_gap(sample.positions_rad, start_rad)
    tolerance_rad = policy.motion.start_tolerance_rad
    if gap_rad > tolerance_rad:
        name = policy.robot.joint_names[joint]
        raise plan.end_as_stale(f"{name} is {gap_rad:.3f} rad from its start, over the {tolerance_rad:g} rad allowed")
    if peak_speed_radps(sample) > 2 * REST_SPEED_RADPS:
        raise plan.end_as_stale("the arm is not at rest")
    if change := core.things.change_since(model.arm, planned.conditions, but):
        raise plan.end_as_stale(change)
    # The controller first pulls the arm to the plan's start, along a stretch that the envelope never saw.
    offset_m = model.envelope.farthest_m(sample.positions_rad, start_rad, planned.conditions)
    closest = planned.verdict.clearance
    if closest and closest.distance_m - offset_m < least_clearance_m(policy, plan):
        raise plan.end_as_stale(
            f"the arm is up to {offset_m * 1000:.0f} mm from its start, too far for a clearance of "
            f"{closest.distance_m * 1000:.0f} mm to {closest.zone}"
        )
    if fingers_m := planned.conditions.opening_m:
        opening_m, widest_m = core.hand.opening_m(), model.arm.max_opening_m or 0.0
        if opening_m is None or not fingers_m[0] <= min(max(opening_m, 0.0), widest_m) <= fingers_m[1]:
            raise plan.end_as_stale("the fingers are not at the opening that it was checked for")
    if plan.touch_force_n:
        require_feeling(core, plan.touch_force_n)
    core.contact.admit(model.arm, planned.trajectory.positions_rad, blank_allowed=plan.is_escape)


def require_feeling(core: Core, force_n: float) -> None:
    """Refuse a touch that could not tell a contact of this force from here."""
    if (wrench := core.contact.usable_wrench()) is None:
        raise RobotError(f"{core.contact.wrench_problem()}. A touch cannot do without it")
    core.feeler.admit(core.configured().arm.tcp_pose(core.joints.fresh().positions_rad)[:3, 3], wrench, force_n)
