"""What is watched at all times. These monitors start afresh after each reason, and while the guard moves the arm."""

from armguard_mcp.guard.safety.actions import Action
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import largest_gap
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.payload import object_label

_NAMES_SHOWN = 5


class WatchdogQuiet(Monitor[Action]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if now.watchdog_trips <= self.start.snapshot.watchdog_trips:
            return None
        return StopReason(StopCode.WATCHDOG_TRIPPED, "the watchdog stopped the arm, because the guard fell silent")


class SceneKept(Monitor[Action]):
    """A scene server keeps nothing over a restart, but the objects that it forgot are most likely still there."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if now.scene.losses <= self.start.snapshot.scene.losses or not self.policy.tools.actuate:
            return None
        names = now.scene.last_lost
        lost = ", ".join(map(object_label, names[:_NAMES_SHOWN])) + (" and more" if names[_NAMES_SHOWN:] else "")
        return StopReason(
            StopCode.SCENE_RESTARTED,
            f"the scene's server restarted, and no longer lists {lost}. Load the scene again, or clear the cell",
        )


class AtRest(Monitor[Action]):
    """Someone else moves the arm. That voids all plans, and stops nothing."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        before, joints = self.start.snapshot.joints.usable, now.joints.usable
        if before is None or joints is None:
            return None
        gap_rad, joint = largest_gap(joints.positions_rad, before.positions_rad)
        if gap_rad <= self.policy.motion.start_tolerance_rad:
            return None
        name = self.arm.joint_names[joint]
        text = f"the arm moved without the guard's command ({name}, {gap_rad:.3f} rad)"
        return StopReason.violating(StopCode.UNCOMMANDED_MOTION, text, joint=name, distance_rad=gap_rad)
