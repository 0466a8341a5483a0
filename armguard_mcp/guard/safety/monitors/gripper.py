"""The fingers, while a gripper action runs."""

from armguard_mcp.guard.safety.actions import MoveFingers
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.snapshot import HandState, Snapshot
from armguard_mcp.policy import Policy

WIDTH_NOISE_M = 0.001
_CANCEL_S = 0.15  # a Franka Hand gives its width at 15 Hz, and looks for a cancel at 30 Hz


class GripperAnswered(Monitor[MoveFingers]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if progress.outcome or progress.elapsed_s <= (timeout_s := self.policy.ros2.gripper_timeout_s):
            return None
        return StopReason(StopCode.GRIPPER_FAULT, f"the gripper gave no result within {timeout_s:g} s")


class FingerWidth(Monitor[MoveFingers]):
    """A second line behind the admission, for fingers that close further than they were told to."""

    watches = ("finger width",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        limits, opening_m = self.policy.gripper, now.hand.opening_m
        least_m = min(limits.min_width_m if limits else 0.0, self.start.snapshot.hand.opening_m or 0.0)
        command = self.action.sent
        # A grasp that has not been probed closes until it meets something, so it is cancelled ahead of the limit.
        lead_m = (
            command.speed_mps * _CANCEL_S
            if command.kind == "grasp" and now.hand.state is HandState.SLIPPED and not self.action.follows_probe
            else 0.0
        )
        if not least_m or opening_m is None or opening_m - lead_m >= least_m - WIDTH_NOISE_M:
            return None
        return StopReason(
            StopCode.GRIPPER_FAULT, f"the fingers, at {opening_m:.4f} m, were closing past gripper.min_width_m"
        )

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        is_generic = policy.ros2.gripper_interface == "gripper_command"
        return {"finger speed": "ros2.gripper_interface is gripper_command, which has no speed"} if is_generic else {}
