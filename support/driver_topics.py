"""A `RosRobot` whose driver is the test itself, which publishes over DDS."""

import asyncio
import itertools

import pytest
from builtin_interfaces.msg import Time
from rclpy.node import Node
from std_msgs.msg import Header

from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.ros.messages import best_effort
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.runtime import RosRuntime
from support.envelopes import fr3
from support.isolation import reserved_domain

SHORT_WAITS = {"ros2.camera_timeout_s": 0.5, "ros2.tf_timeout_s": 0.5}
_cells = itertools.count()


class Cell:
    """A robot in a namespace of its own, and the driver's side of its topics."""

    def __init__(self, runtime, node, overrides):
        self.runtime, self.node, self.namespace = runtime, node, f"/armguard_sim/cell{next(_cells)}"
        policy = load_policy(bundled_policy_path(), overrides=overrides)
        self.robot = RosRobot(runtime, node, policy, namespace=self.namespace)
        self.robot.use_gripper(fr3().gripper)
        self.wrenches, self.torques = [], []
        self.on_wrench, self.on_joint_torques = self.wrenches.append, self.torques.append
        self.robot.listen(self)
        self._publishers = {}

    def publisher(self, topic, msg_type, qos=None):
        if topic not in self._publishers:
            name = f"{self.namespace}/{topic}"
            self._publishers[topic] = self.node.create_publisher(msg_type, name, qos or best_effort(1))
        return self._publishers[topic]

    async def publish(self, topic, *messages):
        """Within one process DDS delivers at once, so a turn of the ROS thread later the message has been handled."""
        for message in messages:
            self.publisher(topic, type(message)).publish(message)
            done = asyncio.Event()
            self.runtime.on_ros_thread(lambda done=done: self.runtime.on_loop(done.set))
            await done.wait()

    async def while_publishing(self, topic, make_message, coroutine):
        task = asyncio.ensure_future(coroutine)
        while not task.done():
            await self.publish(topic, make_message())
            await asyncio.wait([task], timeout=0.01)
        return task.result()


@pytest.fixture(scope="module")
async def make_cell():
    with reserved_domain():
        async with RosRuntime() as runtime:
            node = runtime.add(Node("under_test", context=runtime.context))
            yield lambda overrides=None: Cell(runtime, node, overrides or {})
            assert not runtime.failed.is_set()


@pytest.fixture
def cell(make_cell):
    return make_cell()


def header(stamp_s, frame_id=""):
    sec, nanosec = divmod(round(stamp_s * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)
