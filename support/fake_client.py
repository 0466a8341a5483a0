"""A plain rclpy client of a fake_fr3 process."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from action_msgs.srv import CancelGoal
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory, GripperCommand
from controller_manager_msgs.srv import SwitchController
from rclpy.action import ActionClient
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from support.isolation import reserved_domain
from support.sim_client import SimClient

JOINTS = [f"fr3_joint{number}" for number in range(1, 8)]
HOME = [0.0, -0.785398, 0.0, -2.356194, 0.0, 1.570796, 0.785398]
ARM = "fr3_arm_controller/follow_joint_trajectory"
STATE = "franka_robot_state_broadcaster"
WRENCH = f"{STATE}/external_wrench_in_stiffness_frame"
BROADCASTERS = ["joint_state_broadcaster", STATE]
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DEADLINE_S = 15.0


def command(*ros_args, without=()):
    """None in `sys.modules` makes a package look as if it were not installed."""
    start = "from armguard_mcp.ros.fake_fr3.main import main; sys.exit(main())"
    code = f"import sys; sys.modules.update(dict.fromkeys({list(without)})); {start}"
    return [sys.executable, "-c", code, "--ros-args", *ros_args]


class Bench:
    """A running fake, its control socket, and a client node in its namespace."""

    def __init__(self, process, socket_path, node, executor):
        self.process, self.socket_path, self.node, self._executor = process, socket_path, node, executor
        self.sim = SimClient(socket_path)
        self._clients = {}

    def until(self, condition):
        deadline_s = time.monotonic() + DEADLINE_S
        while not condition():
            assert time.monotonic() < deadline_s, "timed out"
            self._executor.spin_once(timeout_sec=0.01)

    def let_pass(self, sim_s):
        end_s = self.sim.send("state")["time_s"] + sim_s
        self.until(lambda: self.sim.send("state")["time_s"] > end_s)

    def done(self, future):
        self.until(future.done)
        return future.result()

    def listen(self, message_type, topic, qos=qos_profile_sensor_data):
        heard = []
        self.node.create_subscription(message_type, topic, heard.append, qos)
        self.until(lambda: heard)
        return heard

    def request(self, service_type, service, /, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(service_type, service)
        assert self._clients[service].wait_for_service(DEADLINE_S)
        return self._clients[service].call_async(service_type.Request(**fields))

    def call(self, service_type, service, /, **fields):
        return self.done(self.request(service_type, service, **fields))

    def send(self, action_type, name, goal, **options):
        if name not in self._clients:
            self._clients[name] = ActionClient(self.node, action_type, name)
        assert self._clients[name].wait_for_server(DEADLINE_S)
        return self._clients[name].send_goal_async(goal, **options)

    def start(self, goal, **options):
        return self.done(self.send(FollowJointTrajectory, ARM, goal, **options))

    def result(self, handle):
        return self.done(handle.get_result_async())

    def run(self, action_type, name, goal):
        return self.result(self.done(self.send(action_type, name, goal)))

    def switch(self, activate=(), deactivate=(), strictness=2):
        fields = {"activate_controllers": activate, "deactivate_controllers": deactivate, "strictness": strictness}
        return self.call(SwitchController, "controller_manager/switch_controller", **fields)

    def cancel(self, goal_id=bytes(16)):
        request = CancelGoal.Request()
        request.goal_info.goal_id.uuid = list(goal_id)
        return self.call(CancelGoal, f"{ARM}/_action/cancel_goal", goal_info=request.goal_info)


@contextlib.contextmanager
def running(*ros_args, namespace="/armguard_sim", without=()):
    with reserved_domain() as domain, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket_path = Path(folder) / "sim.sock"
        process = subprocess.Popen(command("-p", f"control_socket:={socket_path}", *ros_args, without=without))
        context = Context()
        context.init([], domain_id=domain)
        node = Node("client", namespace=namespace, context=context, enable_rosout=False)
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        try:
            yield Bench(process, socket_path, node, executor)
        finally:
            process.kill()
            process.wait()
            executor.shutdown()
            for action_client in list(node.waitables):
                action_client.destroy()
            node.destroy_node()
            context.try_shutdown()


def turn(by_rad, duration_s=1, **fields):
    point = JointTrajectoryPoint(
        positions=[by_rad, *HOME[1:]], velocities=[0.0] * 7, time_from_start=Duration(sec=duration_s)
    )
    return FollowJointTrajectory.Goal(trajectory=JointTrajectory(joint_names=JOINTS, points=[point]), **fields)


def stamp_s(message):
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


def grip(bench, position_m):
    goal = GripperCommand.Goal()
    goal.command.position, goal.command.max_effort = position_m, 20.0
    return bench.run(GripperCommand, "franka_gripper/gripper_action", goal)
