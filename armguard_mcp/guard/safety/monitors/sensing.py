"""Every sensor that the policy names must be alive. Only a line that names one lets the guard do without it."""

from armguard_mcp.guard.safety.actions import Action, Kind
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.ports import TorqueSample, WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import BLANK, MAX_JOINTS_AGE_S, torques_defect, wrench_defect
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy


class _Sensing(Monitor[Action]):
    vetoes = outlasts_the_goal = True


class JointsLive(_Sensing):
    watches = ("joint states",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return StopReason(StopCode.JOINTS_LOST, now.joints.problem) if now.joints.problem else None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        if now and now.joints.problem:
            return {"joint states": now.joints.problem}
        sample = now and now.joints.sample
        if policy.ros2.joint_states_may_repeat or (sample and not any(sample.efforts_nm)):
            return {"a driver that freezes at rest": "its joint states may repeat, so that shows only in a motion"}
        return {}


class WrenchLive(_Sensing):
    watches = ("force",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return self._lost(now.wrench.problem)

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        return self._lost(wrench_defect(sample))

    def _lost(self, problem: str | None) -> StopReason | None:
        kind, plan = self.action.kind, self.action.plan
        if problem and kind in (Kind.TOUCH, Kind.STROKE, Kind.SKILL):
            return StopReason.violating(StopCode.WRENCH_LOST, f"{problem}. A {kind} cannot do without it")
        # At a singularity the hand, and an escape, run on the joint torques.
        may_be_blank = kind is Kind.GRIPPER or (plan and plan.is_escape)
        is_covered = problem == BLANK and may_be_blank and self.policy.ros2.joint_torques_topic
        if problem and self.policy.force.require_wrench and not is_covered:
            return StopReason.violating(StopCode.WRENCH_LOST, problem)
        return None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        problem = now.wrench.problem if now else None
        if policy.force.require_wrench:
            return {"force": problem} if problem else {}
        if problem:
            return {"force": "force.require_wrench is false, and with no wrench force is NOT monitored now"}
        return {"loss of the wrench": "force.require_wrench is false, so the arm may move with no force monitoring"}


class TorquesLive(_Sensing):
    watches = ("joint torques",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return self._lost(now.torques.problem)

    def on_joint_torques(self, sample: TorqueSample) -> StopReason | None:
        return self._lost(torques_defect(sample))

    def _lost(self, problem: str | None) -> StopReason | None:
        if problem and self.policy.ros2.joint_torques_topic:
            return StopReason.violating(StopCode.TORQUES_LOST, f"{problem} (ros2.joint_torques_topic)")
        return None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        if policy.ros2.joint_torques_topic is None:
            return {"joint torques": "ros2.joint_torques_topic is null, so contact that the wrench misses goes unseen"}
        return {"joint torques": now.torques.problem} if now and now.torques.problem else {}


class Reflex(_Sensing):
    """A reflex is never published. It shows only as every topic of the driver falling silent."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        began_sighted = self.start.snapshot.wrench.usable and self.policy.ros2.error_recovery_action
        # The wrench's own timeout may be longer than the stop takes, which would leave this unsaid.
        is_silent = now.wrench.sample and now.now_s - now.wrench.sample.received_s > MAX_JOINTS_AGE_S / 2
        if began_sighted and now.joints.problem and (now.wrench.problem or is_silent):
            return StopReason(
                StopCode.REFLEX,
                "the whole driver fell silent, so the robot has most likely stopped itself in a reflex, on a "
                "collision or a limit of its own. Check that the arm is free, reset, and call error_recovery",
            )
        return None


class FingersLive(_Sensing):
    """A plan that is clear at every opening does not rely on the fingers."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        action, problem = self.action, now.hand.fingers.problem
        relies = action.kind is Kind.GRIPPER or now.around.held or (action.plan and action.step.conditions.opening_m)
        return StopReason(StopCode.FINGERS_LOST, problem) if relies and problem else None


class SceneLive(_Sensing):
    watches = ("objects",)
    outlasts_the_goal = False

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return StopReason(StopCode.SCENE_LOST, now.scene.problem) if now.scene.problem else None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        if policy.workspace.scene_source == "none":
            return {"objects": "there is no scene, since workspace.scene_source is none"}
        if now and now.scene.is_absent:
            return {"objects": "there is no scene, since none was found"}
        gaps = {"objects": now.scene.problem} if now and now.scene.problem else {}
        if now and now.scene.has_octomap:
            gaps["octomap"] = "only MoveIt checks its octomap, when it plans, and not once a plan is made"
        return gaps


class OtherJointsLive(_Sensing):
    """A door or a second arm in the URDF."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return StopReason(StopCode.SCENE_LOST, unknown_joints_text(now)) if now.scene.unknown_joints else None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        gaps = {"other joints": unknown_joints_text(now)} if now and now.scene.unknown_joints else {}
        if parked := ", ".join(policy.robot.parked_joints):
            gaps[parked] = "robot.parked_joints says where they are, and nothing measures that"
        return gaps


def unknown_joints_text(now: Snapshot) -> str:
    """Name the other joints whose positions are unknown, and the ways to mend that."""
    names = ", ".join(now.scene.unknown_joints)
    return f"there is no fresh position for {names} (see ros2.other_joint_states_topics and robot.parked_joints)"
