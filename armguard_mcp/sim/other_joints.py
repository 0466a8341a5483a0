"""The URDF's joints that are neither the arm's nor its fingers: a door, a second arm. They move only when told to."""

from collections.abc import Mapping

from armguard_mcp.errors import InvalidRequest
from armguard_mcp.model.arm import Arm


class OtherJoints:
    """Each starts at its parked position, or else as near to zero as it goes. A mimic joint follows its leader."""

    def __init__(self, arm: Arm, parked: Mapping[str, float]) -> None:
        ours = {*arm.joint_names, *(finger.name for finger in arm.finger_joints)}
        self._joints = {
            name: joint for name, joint in arm.urdf.joints.items() if joint.kind != "fixed" and name not in ours
        }
        drives = {name: arm.urdf.drive(joint) for name, joint in self._joints.items() if joint.mimics}
        self._drives = {name: drive for name, drive in drives.items() if drive.leader.name in self._joints}
        self.positions = {
            name: parked.get(name, min(max(0.0, joint.lower), joint.upper)) for name, joint in self._joints.items()
        }
        """By name, in the URDF's order [rad or m]."""
        self._follow_leaders()

    def move(self, name: str, position: float) -> None:
        """Put a joint there at once. Raises `InvalidRequest` if it cannot go there."""
        free = [each for each in self._joints if each not in self._drives]
        if name not in free:
            raise InvalidRequest(f"{name!r} is no free joint beside the arm's; there is {', '.join(free) or 'none'}")
        joint = self._joints[name]
        if not joint.lower <= position <= joint.upper:
            raise InvalidRequest(f"{name} moves from {joint.lower:g} to {joint.upper:g}, not to {position:g}")
        self.positions[name] = position
        self._follow_leaders()

    def _follow_leaders(self) -> None:
        self.positions |= {name: drive.follow(self.positions) for name, drive in self._drives.items()}
