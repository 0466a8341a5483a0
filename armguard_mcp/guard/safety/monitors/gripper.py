"""The fingers, while a gripper action runs."""

from armguard_mcp.guard.safety.actions import MoveFingers
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.snapshot import HandState, Snapshot
from armguard_mcp.policy import Policy

WIDTH_NOISE_M = 0.001
_BACKWARDS_M = 0.003
_CANCEL_S = 0.15  # a Franka Hand gives its width at 15 Hz, and looks for a cancel at 30 Hz


class GripperAnswered(Monitor[MoveFingers]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if progress.outcome or progress.elapsed_s <= (timeout_s := self.policy.ros2.gripper_timeout_s):
            return None
        return StopReason(StopCode.GRIPPER_FAULT, f"the gripper gave no result within {timeout_s:g} s")


class FingerWidth(Monitor[MoveFingers]):
    """A second line behind the admission, for fingers that go the wrong way, or close further than they may."""

    watches = ("finger width",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        limits, opening_m = self.policy.gripper, now.hand.opening_m
        least_m = min(limits.min_width_m if limits else 0.0, self.start.snapshot.hand.opening_m or 0.0)
        command, start_m = self.action.sent, self.start.snapshot.hand.opening_m
        if opening_m is not None and start_m is not None and _runs_backwards(command, start_m, opening_m):
            return StopReason(
                StopCode.GRIPPER_FAULT,
                f"the fingers went from {start_m:.4f} to {opening_m:.4f} m, away from the {command.width_m:g} m "
                "that was asked for. The driver does not read its goal as the policy expects",
            )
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
        ros2, gaps = policy.ros2, {}
        if ros2.gripper_interface == "parallel_gripper_command":
            gaps["finger speed and force"] = (
                "the gripper's controller keeps them only if it has a max_velocity_interface and a max_effort_interface"
            )
        elif ros2.gripper_interface == "gripper_command":
            gaps["finger speed"] = "ros2.gripper_interface is gripper_command, which has no speed"
            if ros2.gripper_command_action.endswith("/gripper_cmd"):
                gaps["finger force"] = "ros2_control's position controller for grippers ignores a goal's max_effort"
        return gaps


def _runs_backwards(command: GripperCommand, start_m: float, opening_m: float) -> bool:
    if command.kind == "home":
        return False
    if command.width_m < start_m:
        return opening_m > start_m + _BACKWARDS_M
    return command.kind == "move" and opening_m < start_m - _BACKWARDS_M
