"""The fast topics: joint states, the wrench and the rest of what franka_robot_state_broadcaster sends.

Messages are reused and go out only while someone listens, since this runs a thousand times a second.
"""

import math
from array import array
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped, WrenchStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_system_default
from sensor_msgs.msg import JointState

from armguard_mcp.model.rotations import quaternion_xyzw
from armguard_mcp.ros.fake_fr3.stamps import set_stamp
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.driver import FRANKA_BROADCASTER
from armguard_mcp.sim.sensors import Reading, Sensors

_BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_COUNT_LISTENERS_EVERY_S = 0.02

Fill = Callable[[Any, tuple[float, ...]], None]
Read = Callable[[Sensors, float], Reading | None]


class _Topic:
    def __init__(self, publisher: Any, message: Any, fill: Fill, frame_id: str) -> None:
        self._publisher = publisher
        self._message = message
        self._fill = fill
        message.header.frame_id = frame_id
        self.heard = False

    def count_listeners(self) -> None:
        self.heard = self._publisher.get_subscription_count() > 0

    def publish(self, reading: Reading | None) -> None:
        if reading is not None:
            set_stamp(self._message.header.stamp, reading.stamp_s)
            self._fill(self._message, reading.values)
            self._publisher.publish(self._message)


class Broadcasters:
    def __init__(self, node: Node, cell: Cell) -> None:
        self._cell = cell
        driver, base = cell.driver, cell.arm.base_frame
        self._topics: list[tuple[_Topic, Read]] = []
        self._counted_s = 0.0
        self._endless = cell.arm.is_endless.nonzero()[0].tolist()
        publishers: dict[str, Any] = {}

        def add(name: str | None, read: Read, message: Any, fill: Fill, frame_id: str = "") -> None:
            best_effort = driver.is_franka and name != driver.joint_states_topic
            qos = _BEST_EFFORT if best_effort else qos_profile_system_default
            if name:
                publishers[name] = publishers.get(name) or node.create_publisher(type(message), name, qos)
                self._topics.append((_Topic(publishers[name], message, fill, frame_id), read))

        def joint_state() -> Any:
            return JointState(name=list(cell.arm.joint_names))

        frame_id = driver.wrench_frame_id(cell.arm.ee_frame)
        add(driver.wrench_topic, Sensors.wrench_in_tool, WrenchStamped(), _wrench, frame_id)
        add(driver.joint_torques_topic, Sensors.joint_torques, joint_state(), _efforts)
        add(driver.joint_states_topic, self._wrapped_joints, joint_state(), _joints)
        if others := list(cell.other_joints.positions):
            topic = driver.other_joints_topic or driver.joint_states_topic
            add(topic, self._other_joints, JointState(name=others), _positions)
        if driver.is_franka:
            in_base = f"{FRANKA_BROADCASTER}/external_wrench_in_base_frame"
            add(in_base, Sensors.wrench_in_base, WrenchStamped(), _wrench, base)
            add(f"{FRANKA_BROADCASTER}/measured_joint_states", self._measured_joints, joint_state(), _joints)
            add(f"{FRANKA_BROADCASTER}/current_pose", self._tool_pose, PoseStamped(), _pose, base)

    def publish(self, stamp_s: float) -> None:
        for topic, read in self._topics:
            if topic.heard:
                topic.publish(read(self._cell.sensors, stamp_s))
        if abs(stamp_s - self._counted_s) > _COUNT_LISTENERS_EVERY_S:
            self._counted_s = stamp_s
            for topic, _ in self._topics:
                topic.count_listeners()

    def _wrapped_joints(self, sensors: Sensors, stamp_s: float) -> Reading | None:
        """Like Kinova's driver, it reports an endless joint within ±π."""
        if (reading := sensors.joints(stamp_s)) is None or not self._endless:
            return reading
        values = list(reading.values)
        for index in self._endless:
            values[index] = math.remainder(values[index], math.tau)
        return Reading(tuple(values), reading.stamp_s)

    def _other_joints(self, sensors: Sensors, stamp_s: float) -> Reading | None:
        if "other_joints_silent" in self._cell.faults:
            return None
        return Reading(tuple(self._cell.other_joints.positions.values()), stamp_s + sensors.stamp_offset_s)

    def _measured_joints(self, sensors: Sensors, stamp_s: float) -> Reading | None:
        return sensors.joints(stamp_s) if FRANKA_BROADCASTER in self._cell.manager.active else None

    def _tool_pose(self, sensors: Sensors, stamp_s: float) -> Reading | None:
        cell = self._cell
        if FRANKA_BROADCASTER not in cell.manager.active:
            return None
        tcp = cell.arm.tcp_pose(cell.dynamics.positions_rad)
        return Reading((*tcp[:3, 3].tolist(), *quaternion_xyzw(tcp).tolist()), stamp_s + sensors.stamp_offset_s)


def _joints(message: Any, values: tuple[float, ...]) -> None:
    count, packed = len(values) // 3, array("d", values)
    message.position, message.velocity, message.effort = packed[:count], packed[count:-count], packed[-count:]


def _positions(message: Any, values: tuple[float, ...]) -> None:
    message.position = array("d", values)


def _efforts(message: Any, values: tuple[float, ...]) -> None:
    message.effort = array("d", values)


def _wrench(message: Any, values: tuple[float, ...]) -> None:
    force, torque = message.wrench.force, message.wrench.torque
    force.x, force.y, force.z, torque.x, torque.y, torque.z = values


def _pose(message: Any, values: tuple[float, ...]) -> None:
    point, turn = message.pose.position, message.pose.orientation
    point.x, point.y, point.z, turn.x, turn.y, turn.z, turn.w = values
