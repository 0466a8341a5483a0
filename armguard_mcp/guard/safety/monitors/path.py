"""The measured arm against its certified path, since the envelope's proof covers only the commanded one."""

import math
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Envelope, Verdict
from armguard_mcp.envelope.certify import Step
from armguard_mcp.guard.safety.actions import Action, Move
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
# A plan that brakes hard toward a zone aims about this much closer than it will come.
_BRAKING_M = 0.004
_TOO_CLOSE = "{link} was measured {mm:.1f} mm from {zone}"
_CLOSING = "{link} was closing on {zone} so fast that a stop may leave only {mm:.1f} mm"
PROOF_DEADLINE_S = 0.5
# Friction alone leaves the tool up to about this far from its goal.
AT_GOAL_M = 0.003
# More than a sensor's bias changes with the posture.
_BLOCKED_N = 5.0


def least_clearance_m(verdict: Verdict, margin_m: float) -> float:
    """Return the measured clearance at which a motion is stopped: half the margin, which leaves half to stop in."""
    planned_m = min((each.distance_m for each in verdict.clearances if each.margin_m == margin_m), default=math.inf)
    return min(margin_m / 2, planned_m - _LEAST_ALLOWANCE_M)


def tool_miss_m(envelope: Envelope, step: Step, joints: JointSample) -> np.ndarray:
    """Return the way from the measured TCP to the step's goal."""
    goal, measured = envelope.arm.tcp_pose(np.array([step.trajectory.positions_rad[-1], joints.positions_rad]))
    miss_m: np.ndarray = goal[:3, 3] - measured[:3, 3]
    return miss_m


def _joint_miss(policy: Policy, move: Move, joints: JointSample) -> str | None:
    step = move.step
    sag_rad = largest_gap(move.rested_rad, step.trajectory.positions_rad[0].tolist())[0] if move.rested_rad else 0.0
    error_rad, joint = largest_gap(joints.positions_rad, step.trajectory.positions_rad[-1].tolist())
    # A move shorter than the tolerance must not pass for done when the arm never left its start.
    least_rad = max(0.9 * step.verdict.max_joint_travel_rad, policy.motion.start_tolerance_rad) + sag_rad
    if error_rad <= (tolerance_rad := min(policy.motion.goal_tolerance_rad, least_rad)):
        return None
    name = policy.robot.joint_names[joint]
    return f"the goal was not reached: {name} is {error_rad:.3f} rad from it (tolerance {tolerance_rad:.3f} rad)"


class ArmFollows(Monitor[Move]):
    """Joint states that may repeat at rest must change while the arm is on its way."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, is_due = now.joints.usable, now.joints_repeat and progress.elapsed_s > MAX_JOINTS_AGE_S
        miss = joints and is_due and _joint_miss(self.policy, self.action, joints)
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


class Pace(Monitor[Action]):
    """No point of the arm or its load is measured above the speed cap, or above what its place allows."""

    watches = ("speed",)
    _was_over = False

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if (joints := now.joints.usable) is None:
            return None
        is_proven, around = self.action.plan is not None, replace(now.around, objects=())
        over = self.envelope.overspeed(joints.positions_rad, joints.velocities_radps, around, is_proven=is_proven)
        lasts, self._was_over = self._was_over, bool(over)  # one sample of a velocity may be noise
        return StopReason.violating(StopCode.TOO_FAST, f"TOO_FAST: {over}") if over and lasts else None


class LoadHeld(Monitor[Move]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        before = self.start.snapshot.around
        change = load_change(before.held, now.around.held) or attachment_change(before, now.around)
        return StopReason(StopCode.LOAD_CHANGED, f"the load has changed: {change}") if change else None


class Clearance(Monitor[Move]):
    """The arm is not too close to an obstacle, nor closing on one too fast to stop later."""

    watches = ("zones", "floor")

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, course = now.joints.usable, progress.course
        if joints is None or course is None or course.blocked_by:
            return None
        measured_rad, around = np.array(joints.positions_rad), (now.hand.opening_m, course.conditions, course.expected)
        stopped_rad = measured_rad + self.policy.motion.stopping_time_s * np.array(joints.velocities_radps)
        for posture_rad, spare_m, words in ((measured_rad, 0.0, _TOO_CLOSE), (stopped_rad, _BRAKING_M, _CLOSING)):
            for closest in self.envelope.clearances_at(posture_rad, *around, within_margin=True):
                least_m = least_clearance_m(self.action.step.verdict, closest.margin_m)
                if closest.distance_m < least_m - spare_m:
                    text = words.format(link=closest.link, zone=closest.zone, mm=1000 * closest.distance_m)
                    text += f", under the {least_m * 1000:.1f} mm that this plan may come to"
                    return StopReason.violating(StopCode.CLEARANCE_USED_UP, text)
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
        joints, outcome = now.joints.usable, progress.outcome
        if not (joints and progress.at_rest and outcome and outcome.status == "succeeded"):
            return None
        miss = self._blockage(now, joints) or _joint_miss(self.policy, self.action, joints)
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
