"""The bounds of a skill. Nothing was proved about its path, so only the measured arm can be judged."""

import math
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope.verdict import xyz
from armguard_mcp.guard.safety.actions import RunSkill
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.monitors.path import Clearance
from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import FROZEN, MAX_JOINTS_AGE_S
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.payload import tilt_rad


def _beyond(rule: str, text: str) -> StopReason:
    return StopReason.violating(StopCode.SKILL_BOUND, f"{rule}: {text}", rule=rule)


class SkillEnds(Monitor[RunSkill]):
    """It ends in time. Until then the arm may be moving, so joint states that repeat cannot be trusted."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if progress.elapsed_s > (timeout_s := self.policy.skills[self.action.name].timeout_s):
            return StopReason(StopCode.SKILL_BOUND, f"the skill did not end within {timeout_s:g} s")
        is_frozen = now.joints.usable and now.joints_repeat and progress.elapsed_s > MAX_JOINTS_AGE_S
        return StopReason(StopCode.JOINTS_LOST, FROZEN) if is_frozen else None


class Region(Monitor[RunSkill]):
    watches, vetoes = ("region",), True

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if (joints := now.joints.usable) is None:
            return None
        tcp_m, region = self.arm.tcp_pose(joints.positions_rad)[:3, 3], self.policy.skills[self.action.name].region
        if np.all(tcp_m >= region.min) and np.all(tcp_m <= region.max):
            return None
        where = f"the tool is at {xyz(tcp_m.tolist())}, outside the region {xyz(region.min)} to {xyz(region.max)} m"
        return _beyond("SKILL_REGION", where)


class Speed(Monitor[RunSkill]):
    watches = ("speed",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if (joints := now.joints.usable) is None:
            return None
        policy, override = self.policy, now.around.speed_override
        speed_mps = math.hypot(*self.arm.jacobian(joints.positions_rad)[:3] @ joints.velocities_radps)
        if speed_mps > (cap_mps := policy.skills[self.action.name].max_speed_mps * override):
            return _beyond("TCP_SPEED", f"the tool moves at {speed_mps:.3f} m/s, over the cap of {cap_mps:g} m/s")
        for name, speed_radps in zip(self.arm.joint_names, map(abs, joints.velocities_radps), strict=True):
            if (
                speed_radps
                > policy.robot.joint_limits[name].max_velocity * policy.motion.max_velocity_scaling * override
            ):
                return _beyond("VELOCITY", f"{name} turns at {speed_radps:.2f} rad/s, over its cap")
        return None


class Posture(Monitor[RunSkill]):
    """The envelope's rules, on the measured arm. A skill is there to touch things, so objects do not count."""

    watches, vetoes = Clearance.watches, True
    gaps = staticmethod(Clearance.gaps)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if (joints := now.joints.usable) is None:
            return None
        fingers_m = None if (opening_m := now.hand.opening_m) is None else (opening_m, opening_m)
        around = replace(now.around, objects=(), touched=None)
        if found := next(iter(self.envelope.judge_posture(joints.positions_rad, fingers_m, around)), None):
            return StopReason(StopCode.SKILL_BOUND, f"{found.code}: {found.message}", found)
        return self._over_a_plans_limits(joints, replace(around, opening_m=fingers_m))

    def _over_a_plans_limits(self, joints: JointSample, around: Conditions) -> StopReason | None:
        policy, postures_rad = self.policy, np.array([joints.positions_rad])
        limit_n, own_n = (
            self.envelope.force_limit_n(postures_rad[0], around),
            policy.skills[self.action.name].max_force_n,
        )
        if limit_n and limit_n < own_n:
            return _beyond(
                "SLOW_ZONE", f"a slow zone allows {limit_n:g} N here, and the skill may press with {own_n:g}"
            )
        if around.held_up and (most_rad := policy.gripper and policy.gripper.max_tilt_rad):
            now_rad = float(tilt_rad(self.arm.tcp_pose(postures_rad[0]), around.held_up))
            if now_rad > most_rad:
                return _beyond("TILT_LIMIT", f"the load is tilted by {now_rad:.2f} rad, over gripper.max_tilt_rad")
        if cap_n := policy.force.max_impact_n:
            pace = self.envelope.world(around).pace
            movement = pace.links.at(self.arm.body_poses(postures_rad), np.array([joints.velocities_radps]))
            if (impact_n := pace.impact_n(float(movement.energy_j[0]))) > cap_n:
                return _beyond("IMPACT", f"a collision could peak at {impact_n:.0f} N, over the cap of {cap_n:g} N")
        return None
