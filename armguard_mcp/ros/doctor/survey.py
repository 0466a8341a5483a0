"""Finds out what a running cell has, for `armguard init`. Like the doctor, it only listens, and lists controllers."""

import asyncio
import re
from collections import defaultdict

from geometry_msgs.msg import WrenchStamped
from rclpy.action import get_action_names_and_types
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from armguard_mcp.drafting.survey import JointTopic, SeenController, Survey
from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import SIM_NAMESPACE
from armguard_mcp.policy import Ros2
from armguard_mcp.ros.doctor import streams
from armguard_mcp.ros.doctor.endpoints import JOINT_STATE
from armguard_mcp.ros.doctor.examination import SETTLE_S
from armguard_mcp.ros.doctor.streams import Stream
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.names import goal_service, resolve
from armguard_mcp.ros.robot.cameras import IMAGE_TYPES
from armguard_mcp.ros.robot.controllers import ControllerManager
from armguard_mcp.ros.robot.joint_states import readings
from armguard_mcp.ros.runtime import RosRuntime, eventually

_DESCRIPTION = Ros2().robot_description_topic
_PATIENCE_S = Ros2().startup_timeout_s
_WRENCH = "geometry_msgs/msg/WrenchStamped"
_NOT_A_VIEW = re.compile(r"depth|infra|disparity", re.IGNORECASE)


async def survey(namespace: str | None) -> Survey:
    """Survey the robot in `namespace` or, without one, the only robot in this ROS domain."""
    wanted = None if namespace is None else _parent(resolve(namespace, _DESCRIPTION))
    async with RosRuntime() as runtime:
        node = runtime.add(Node("armguard_init", context=runtime.context, start_parameter_services=False))
        if await eventually(lambda: wanted in _robots(node) if wanted else _robots(node), _PATIENCE_S):
            await asyncio.sleep(SETTLE_S)
        return await _Surveyor(runtime, node, _chosen(_robots(node), wanted)).survey()


def _parent(name: str) -> str:
    return name.rpartition("/")[0] or "/"


def _published(node: Node, *types: str) -> list[str]:
    listed = node.get_topic_names_and_types()
    return sorted(name for name, own in listed if set(own) <= set(types) and node.count_publishers(name))


def _robots(node: Node) -> list[str]:
    """The namespaces in which a URDF is published."""
    return [_parent(name) for name in _published(node, "std_msgs/msg/String") if name.endswith(f"/{_DESCRIPTION}")]


def _chosen(robots: list[str], wanted: str | None) -> str:
    if wanted in robots or (wanted is None and len(robots) == 1):
        return wanted or robots[0]
    if not robots:
        raise ArmguardError(
            f"nothing publishes {_DESCRIPTION} after {_PATIENCE_S:g} s. Start the robot's driver, and check "
            "ROS_DOMAIN_ID. Without a running robot, pass --urdf FILE"
        )
    found = f"there is no robot in {wanted}" if wanted else f"{len(robots)} robots are running"
    raise ArmguardError(f"{found}. Choose with {' or '.join(f'--namespace {name}' for name in robots)}")


class _Surveyor:
    def __init__(self, runtime: RosRuntime, node: Node, namespace: str) -> None:
        self._runtime, self._node, self._namespace = runtime, node, namespace
        self._namespaces = {*_robots(node), f"/{SIM_NAMESPACE}"}

    async def survey(self) -> Survey:
        node = self._node
        descriptions: list[String] = []
        node.create_subscription(String, topic := resolve(self._namespace, _DESCRIPTION), descriptions.append, LATCHED)
        joints = [Stream(node, "joint states", JointState, name) for name in self._topics(JOINT_STATE)]
        wrenches = [Stream(node, "wrench", WrenchStamped, name) for name in self._topics(_WRENCH)]
        await streams.listen([*joints, *wrenches])
        if not await eventually(lambda: descriptions, SETTLE_S):
            raise ArmguardError(f"no URDF came on {topic}. Publish it as reliable and transient local")
        measuring = [each for each in joints if each.messages and not any(streams.check_joint_source(node, each))]
        servers = self._servers()
        lists = servers["controller_manager_msgs/srv/ListControllers"]
        manager = min(lists, key=len).rpartition("/")[0] if lists else None
        is_off_our_clock = any(any(streams.check_clock(each)) for each in measuring)
        return Survey(
            namespace=self._namespace,
            description=descriptions[-1].data,
            joint_topics=[self._joint_topic(each) for each in measuring],
            wrench_frames={self._relative(s.topic): s.messages[-1].header.frame_id for s in wrenches if s.messages},
            cameras=self._cameras(),
            servers=servers,
            controller_manager=manager,
            controllers=await self._controllers(manager) if manager else [],
            uses_sim_time=is_off_our_clock and node.count_publishers("/clock") > 0,
        )

    def _owner(self, name: str) -> str | None:
        """The namespace of the robot that a name belongs to, if any."""
        return max(
            (each for each in self._namespaces if name.startswith(each.rstrip("/") + "/")), key=len, default=None
        )

    def _relative(self, name: str) -> str:
        return name.removeprefix(self._namespace.rstrip("/") + "/")

    def _topics(self, type_name: str) -> list[str]:
        return [name for name in _published(self._node, type_name) if self._owner(name) == self._namespace]

    def _joint_topic(self, stream: Stream) -> JointTopic:
        latest = {name: each.position for message in stream.messages for name, each in readings(message, 0.0).items()}
        measured = streams.measured_joints([stream])
        positions = {name: position for name, position in latest.items() if name in measured}
        return JointTopic(self._relative(stream.topic), positions, stream.rate_hz)

    def _cameras(self) -> list[str]:
        """A camera may stand outside any robot's namespace. The compressed copy of a raw topic is left out."""
        owners = (self._namespace,) if self._namespace.startswith(f"/{SIM_NAMESPACE}") else (self._namespace, None)
        names = [name for name in _published(self._node, *IMAGE_TYPES) if self._owner(name) in owners]
        return [self._relative(name) for name in names if _parent(name) not in names and not _NOT_A_VIEW.search(name)]

    def _servers(self) -> defaultdict[str, list[str]]:
        node = self._node
        services = [(name, types, name) for name, types in node.get_service_names_and_types()]
        actions = [(name, types, goal_service(name)) for name, types in get_action_names_and_types(node)]
        by_type = defaultdict(list)
        for name, types, service in (*services, *actions):
            if self._owner(name) == self._namespace and node.count_services(service):
                by_type[types[0]].append(self._relative(name))
        return by_type

    async def _controllers(self, name: str) -> list[SeenController]:
        manager = ControllerManager(self._runtime, self._node, Ros2(controller_manager=name), self._namespace)
        await eventually(manager.ready, _PATIENCE_S)
        return [
            SeenController(
                each.name,
                each.type,
                each.state == "active",
                frozenset(part for interface in each.command_interfaces for part in interface.split("/")),
            )
            for each in await manager.loaded()
        ]
