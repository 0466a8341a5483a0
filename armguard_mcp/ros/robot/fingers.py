"""The gripper's measured opening."""

from collections.abc import Sequence

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from armguard_mcp.guard.safety.ports import GripperSample
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.ros.robot.joint_states import Inbox, Reading, readings


class Fingers:
    """Reads the driven joint from the gripper's own topic, which the arm's joints and others may share.

    Args:
        franka_scale: Given for a Franka Hand, whose node publishes its fingers alone, each at half the width.

    Attributes:
        gripper: The mapping from that joint to a width. Without it, only a Franka Hand has a known opening.
    """

    def __init__(self, inbox: Inbox, arm_joints: Sequence[str], franka_scale: float | None) -> None:
        self.inbox = inbox
        self.gripper: Gripper | None = None
        self._arm_joints = frozenset(arm_joints)
        self._arm_joints_raw = frozenset(name.encode() for name in arm_joints)
        self._franka_scale = franka_scale
        self._decoded: dict[tuple[bytes, ...], bytes] = {}
        self._known: dict[str, Reading] = {}

    def sample(self) -> GripperSample | None:
        """Return the newest opening, if there is one that the gripper can have."""
        self._read()
        gripper, known = self.gripper, self._known
        if self._franka_scale and known and (gripper is None or gripper.slides_open):
            width_m = self._franka_scale * sum(finger.position for finger in known.values())
            oldest = min(known.values(), key=lambda finger: finger.received_s)
            return GripperSample(width_m, oldest.stamp_s, oldest.received_s)
        if gripper is None or (driven := known.get(gripper.joint)) is None:
            return None
        measured_m = gripper.width_at(driven.position)
        return None if measured_m is None else GripperSample(measured_m, driven.stamp_s, driven.received_s)

    def _read(self) -> None:
        decoded, self._decoded = self._decoded, {}
        for names, source in sorted(self.inbox.sources.copy().items(), key=lambda item: item[1].received_s):
            if (newest := source.newest) is None or self._arm_joints_raw.issuperset(names):
                continue
            raw, received_s = newest
            self._decoded[names] = raw
            if decoded.get(names) is not raw:
                found = readings(deserialize_message(raw, JointState), received_s)
                self._known.update((name, found[name]) for name in found.keys() - self._arm_joints)
