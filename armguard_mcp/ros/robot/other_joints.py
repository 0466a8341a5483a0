"""The joints that are not the arm's, such as a door's, from any of several topics."""

from collections.abc import Mapping, Sequence

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from armguard_mcp.guard.safety.ports import JointReading
from armguard_mcp.ros.robot.joint_states import Inbox, readings

MAX_JOINTS = 512


class OtherJoints:
    """Decodes only messages that are new and name a joint other than the arm's."""

    def __init__(self, inboxes: Sequence[Inbox], arm_joints: Sequence[str]) -> None:
        self._inboxes = inboxes
        self._arm_joints = frozenset(arm_joints)
        self._arm_joints_raw = frozenset(name.encode() for name in arm_joints)
        self._known: Mapping[str, JointReading] = {}

    def readings(self) -> Mapping[str, JointReading]:
        """Return the newest finite reading of each. Later calls do not change a mapping that was returned."""
        known = dict(self._known)
        for inbox in self._inboxes:
            for names, source in inbox.sources.copy().items():
                if wanted := len(set(names) - self._arm_joints_raw):
                    self._merge(source.take(), wanted, known)
        if len(known) > MAX_JOINTS:
            known = dict(sorted(known.items(), key=lambda item: item[1].received_s)[-MAX_JOINTS:])
        self._known = known
        return known

    def _merge(self, messages: list[tuple[bytes, float]], wanted: int, known: dict[str, JointReading]) -> None:
        found: set[str] = set()
        for raw, received_s in reversed(messages):
            for name, reading in readings(deserialize_message(raw, JointState), received_s).items():
                if name not in self._arm_joints:
                    found.add(name)
                    if name not in known or known[name].received_s < received_s:
                        known[name] = JointReading(reading.position, received_s)
            if len(found) == wanted:
                return
