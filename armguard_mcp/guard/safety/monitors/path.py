"""The measured arm against its certified path, since the envelope's proof covers only the commanded one."""

import math

import numpy as np

from armguard_mcp.envelope import Envelope, Verdict
from armguard_mcp.envelope.certify import Step
from armguard_mcp.guard.safety.actions import Move
from armguard_mcp.guard.safety.changes import attachment_change, load_change
from armguard_mcp.guard.safety.loads import force_in_base_n
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import FROZEN, MAX_JOINTS_AGE_S, largest_gap
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy

# Whatever the margin, the arm may be this much closer to a zone than planned: it is never exactly on its path.
_LEAST_ALLOWANCE_M = 0.002
# A stop carries the arm about as far as its speed would in this time: 10 ms to the next look, 10 ms for the cancel to
# arrive, and 40 ms' worth of overshoot, since the controller holds at once and the arm is a spring.
STOPPING_S = 0.06
# A plan that brakes hard toward a zone aims about this much closer than it will come.
_BRAKING_M = 0.004
PROOF_DEADLINE_S = 0.5
# Friction alone leaves the tool up to about this far from its goal.
AT_GOAL_M = 0.003
# More than a sensor's bias changes with the posture.
_BLOCKED_N = 5.0


def least_clearance_m(policy: Policy, verdict: Verdict) -> float:
    """Return the measured clearance at which a motion is stopped: half the margin, which leaves half to stop in."""
    planned_m = verdict.clearance.distance_m if verdict.clearance else math.inf
    return min(policy.workspace.margin_m / 2, planned_m - _LEAST_ALLOWANCE_M)


def tool_miss_m(envelope: Envelope, step: Step, joints: JointSample) -> np.ndarray:
    """Return the way from the measured TCP to the step's goal."""
    goal, measured = envelope.arm.tcp_pose(np.array([step.trajectory.positions_rad[-1], joints.positions_rad]))
    miss_m: np.ndarray = goal[:3, 3] - measured[:3, 3]
    return miss_m


def _joint_miss(policy: Policy, step: Step, joints: JointSample) -> str | None:
    error_rad, joint = largest_gap(joints.positions_rad, step.trajectory.positions_rad[-1].tolist())
    # A move shorter than the tolerance must not pass for done when the arm never left its start.
    least_rad = max(0.9 * step.verdict.max_joint_travel_rad, policy.motion.start_tolerance_rad)
    if error_rad <= (tolerance_rad := min(policy.motion.goal_tolerance_rad, least_rad)):
        return None
    name = policy.robot.joint_names[joint]
    return f"the goal was not reached: {name} is {error_rad:.3f} rad from it (tolerance {tolerance_rad:.3f} rad)"


class ArmFollows(Monitor[Move]):
    """Joint states that may repeat at rest must change while the arm is on its way."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, is_due = now.joints.usable, now.joints_repeat and progress.elapsed_s > MAX_JOINTS_AGE_S
        miss = joints and is_due and _joint_miss(self.policy, self.action.step, joints)
        return StopReason(StopCode.JOINTS_LOST, f"{FROZEN}, and {miss}") if miss else None


class OnPath(Monitor[Move]):
    watches = ("path",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        course, bound_rad = progress.course, self.policy.motion.path_tolerance_rad
        if course is None or course.off_path_rad <= bound_rad:
            return None
        name = self.arm.joint_names[course.furthest_joint]
        text = f"{name} is {course.off_path_rad:.3f} rad off the planned path, over the tolerance of {bound_rad:g} rad"
        return StopReason.violating(StopCode.OFF_PATH, text)


class LoadHeld(Monitor[Move]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        before = self.start.snapshot.around
        change = load_change(before.held, now.around.held) or attachment_change(before, now.around)
        return StopReason(StopCode.LOAD_CHANGED, f"the load has changed: {change}") if change else None


class Clearance(Monitor[Move]):
    """The arm is not too close to an obstacle, nor closing on one too fast to stop later."""

    watches = ("zones", "floor")

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, course, envelope = now.joints.usable, progress.course, self.envelope
        if joints is None or course is None or course.blocked_by:
            return None
        least_m, measured_rad = least_clearance_m(self.policy, self.action.step.verdict), np.array(joints.positions_rad)
        allowed = f"under the {least_m * 1000:.1f} mm that this plan may come to"
        closest = envelope.clearance_at(measured_rad, now.hand.opening_m, course.conditions, course.expected)
        if closest and closest.distance_m < least_m:
            text = f"{closest.link} was measured {closest.distance_m * 1000:.1f} mm from {closest.zone}, {allowed}"
            return StopReason.violating(StopCode.CLEARANCE_USED_UP, text)
        stopped_rad = measured_rad + STOPPING_S * np.array(joints.velocities_radps)
        if (
            not closest
            or closest.distance_m - envelope.farthest_m(measured_rad, stopped_rad, course.conditions) >= least_m
        ):
            return None
        stopped = envelope.clearance_at(stopped_rad, now.hand.opening_m, course.conditions, course.expected)
        if stopped and stopped.distance_m < least_m - _BRAKING_M:
            text = f"{stopped.link} was closing on {stopped.zone} so fast that a stop may leave only "
            return StopReason.violating(
                StopCode.CLEARANCE_USED_UP, f"{text}{stopped.distance_m * 1000:.1f} mm, {allowed}"
            )
        return None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        gaps = {}
        if policy.workspace.floor_z_m is None:
            gaps["floor"] = "workspace.floor_z_m is null, so only zones keep the links off the table"
        if links := ", ".join(policy.robot.unchecked_links):
            gaps[links] = "they have no collision shape, and robot.unchecked_links names them"
        return gaps


class SceneClear(Monitor[Move]):
    """Nothing that has come or moved since the plan was certified is in the way of the rest of it."""

    watches = ("objects",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if (course := progress.course) and course.blocked_by:
            found = course.blocked_by[0]
            text = f"the rest of the path is no longer clear. {found.code}: {found.message.removesuffix('.')}"
            return StopReason(StopCode.PATH_BLOCKED, text, found)
        if course and course.unproven_s > PROOF_DEADLINE_S:
            text = f"the scene changed, and the rest of the path was not proven clear within {PROOF_DEADLINE_S:g} s"
            return StopReason(StopCode.PATH_BLOCKED, text)
        return None


class Arrival(Monitor[Move]):
    """The arm is measured at the goal. A compliant arm that is blocked a little short passes the joint tolerance."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, outcome, step = now.joints.usable, progress.outcome, self.action.step
        if not (joints and progress.at_rest and outcome and outcome.status == "succeeded"):
            return None
        miss = self._blockage(now, joints) or _joint_miss(self.policy, step, joints)
        return StopReason(StopCode.GOAL_MISSED, f"the controller reported success, but {miss}") if miss else None

    def _blockage(self, now: Snapshot, joints: JointSample) -> str | None:
        miss_m, force_n = tool_miss_m(self.envelope, self.action.step, joints), force_in_base_n(self.arm, now)
        before_n = force_in_base_n(self.arm, self.start.snapshot)
        if force_n is None or before_n is None or (short_m := float(np.linalg.norm(miss_m))) <= AT_GOAL_M:
            return None
        # Giving way to a load that was there before, or to one just lifted, is no blockage. The result says how far.
        gained_n = force_n - before_n
        if now.around.held:
            gained_n[2] = min(gained_n[2], 0.0)
        if gained_n @ miss_m / short_m <= _BLOCKED_N:
            return None
        return (
            f"the goal was not reached: the tool is {1000 * short_m:.0f} mm short of it, and presses with "
            f"{np.linalg.norm(force_n):.0f} N. Back away"
        )
