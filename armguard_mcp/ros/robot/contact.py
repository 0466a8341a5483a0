"""The external wrench and joint torques, handed on sample by sample on the ROS thread."""

import time
from typing import Any

from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState

from armguard_mcp.guard.safety.ports import ContactListener, TorqueSample
from armguard_mcp.guard.wrenches import wrench_sample
from armguard_mcp.policy import Policy
from armguard_mcp.ros.messages import best_effort, seconds

# At 1 kHz this outlasts the watchdog's patience, so no stall that the guard survives can hide a spike.
QUEUE_DEPTH = 500


class Contact:
    def __init__(self, node: Node, wrench_topic: str | None, torques_topic: str | None, policy: Policy) -> None:
        self.listeners: tuple[ContactListener, ...] = ()
        self.wrench_heard = self.torques_heard = False
        self._ros2 = policy.ros2
        self._names = policy.robot.joint_names
        self._sent_names: list[str] = []
        self._order: list[int] | None = None
        if wrench_topic:
            node.create_subscription(WrenchStamped, wrench_topic, self._on_wrench, best_effort(QUEUE_DEPTH))
        if torques_topic:
            node.create_subscription(JointState, torques_topic, self._on_torques, best_effort(QUEUE_DEPTH))

    def _on_wrench(self, message: Any) -> None:
        header, force, torque = message.header, message.wrench.force, message.wrench.torque
        values = force.x, force.y, force.z, torque.x, torque.y, torque.z
        sample = wrench_sample(self._ros2, header.frame_id, values, seconds(header.stamp), time.monotonic())
        for listener in self.listeners:
            listener.on_wrench(sample)
        self.wrench_heard = True

    def _on_torques(self, message: Any) -> None:
        sent, effort = message.name, message.effort
        if sent != self._sent_names:
            self._sent_names = sent
            self._order = [sent.index(name) for name in self._names] if set(self._names) <= set(sent) else None
        # A message that lacks a joint is no sample, so the listener sees the topic go stale.
        if self._order is not None and len(effort) == len(sent):
            torques_nm = tuple([effort[index] for index in self._order])
            sample = TorqueSample(torques_nm, seconds(message.header.stamp), time.monotonic())
            for listener in self.listeners:
                listener.on_joint_torques(sample)
            self.torques_heard = True
