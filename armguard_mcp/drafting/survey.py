"""What was seen of a running cell. Names are relative to its namespace, where they lie within it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class JointTopic:
    """A driver's own `JointState` topic, with the last position of each joint that it measures."""

    name: str
    positions: Mapping[str, float]
    rate_hz: float


@dataclass(frozen=True)
class SeenController:
    """`commands` holds every part of its command interfaces' names, and so its joints'."""

    name: str
    type: str
    is_active: bool
    commands: frozenset[str]


@dataclass(frozen=True)
class Survey:
    """One robot's part of the ROS graph.

    Attributes:
        description: The URDF's text.
        wrench_frames: The `frame_id` of each wrench topic that was heard.
        servers: The names of the services and actions that have a server, by type.
        controller_manager: None if there is none.
    """

    namespace: str
    description: str
    joint_topics: Sequence[JointTopic]
    wrench_frames: Mapping[str, str]
    cameras: Sequence[str]
    servers: Mapping[str, Sequence[str]]
    controller_manager: str | None
    controllers: Sequence[SeenController]
    uses_sim_time: bool = False

    def served(self, type_name: str) -> list[str]:
        """Return the services or actions of a type, such as `control_msgs/action/GripperCommand`."""
        return sorted(self.servers.get(type_name, ()))
