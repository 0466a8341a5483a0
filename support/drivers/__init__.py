"""Real drivers, where they are installed, with the installed guard beside them. Their own topics judge motion."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml
from ament_index_python import get_package_prefix, get_packages_with_prefixes
from controller_manager_msgs.srv import ListControllers, SwitchController
from rclpy.node import Node
from sensor_msgs.msg import JointState

from armguard_mcp import sockets
from armguard_mcp.errors import RobotError
from armguard_mcp.model.urdf import parse_urdf
from armguard_mcp.paths import GATEWAY_SOCKET
from armguard_mcp.policy import check_against_robot, load_policy
from armguard_mcp.ros.messages import best_effort
from armguard_mcp.ros.names import controller_of
from armguard_mcp.ros.runtime import RosRuntime
from support.agent import Human, eventually, text_of
from support.launched import START_S, Cell, background, launch_command, run
from support.policies import UNLIMITED, patient, write_policy
from support.processes import Process

ROS2_CONTROL = ("controller_manager", "joint_trajectory_controller", "joint_state_broadcaster", "robot_state_publisher")


def needs(*packages):
    missing = set(packages) - get_packages_with_prefixes().keys()
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(sorted(missing))}")


def executable(package, name):
    return Path(get_package_prefix(package), "lib", package, name)


class Guard(Cell):
    """The guard of a real driver, which has no simulator's socket."""

    def _is_up(self):
        is_served = self.desk.is_served() and sockets.is_served(self.state_dir / GATEWAY_SOCKET)
        return is_served and self.status()["guard_state"] == "active"


class Rig(contextlib.ExitStack):
    """A driver's processes, and a guard that can be restarted beside them."""

    def __init__(self, folder, base_policy, changes):
        super().__init__()
        self.folder = folder
        self.policy_file = write_policy(folder / "policy.yaml", UNLIMITED | patient("ros") | changes, base_policy)
        self.policy = load_policy(self.policy_file)
        self._guard_running = contextlib.ExitStack()

    def start_helper(self, script, *arguments, python=sys.executable, env=None):
        """Start the script of this folder that supplies the wrench. `disturb` talks to it."""
        command = [python, Path(__file__).with_name(script), *arguments]
        self.helper = self.enter_context(Process(command, self.folder / f"{script}.log", env, subprocess.PIPE))
        self.callback(self.helper.popen.stdin.close)

    def disturb(self, **fields):
        self.helper.popen.stdin.write(json.dumps(fields).encode() + b"\n")
        self.helper.popen.stdin.flush()

    def start_node(self, package, name, *arguments):
        command = [executable(package, name), "--ros-args", *arguments]
        return self.enter_context(Process(command, self.folder / f"{name}.log"))

    def start_control(self, urdf_xml, controllers_file, *arguments):
        self.arm = check_against_robot(self.policy, parse_urdf(urdf_xml))
        description = self.folder / "description.yaml"
        description.write_text(yaml.safe_dump({"/**": {"ros__parameters": {"robot_description": urdf_xml}}}))
        self.start_node("robot_state_publisher", "robot_state_publisher", "--params-file", description)
        self.start_node("controller_manager", "ros2_control_node", "--params-file", controllers_file, *arguments)

    def spawn(self, *arguments):
        patience = ["--controller-manager-timeout", START_S, "--switch-timeout", START_S]
        assert run(executable("controller_manager", "spawner"), *arguments, *patience).returncode == 0

    def start_guard(self):
        """End the guard that runs, if one does, and launch another on the same state folder."""
        self._guard_running.close()
        self.push(self._guard_running)
        command = launch_command(fake="false", policy=self.policy_file, state_dir=self.folder / "state")
        self._launch = self._guard_running.enter_context(background(command, self.folder / "guard.log"))
        self.guard = Guard(self.folder / "state")

    def kill_guard_node(self):
        children = psutil.Process(self._launch.pid).children()
        (node,) = [each for each in children if any(word.endswith("/armguard_node") for word in each.cmdline())]
        node.kill()

    async def ready(self):
        await eventually(lambda: not self.guard.status()["problems"], START_S)

    async def restore(self, agent):
        """Undo what an earlier test left, so that one failure is not many."""
        self.disturb(force_n=0.0, shoulder_nm=0.0)
        if self.guard.status()["estopped"]:
            await agent.ok("reset_estop")
        if self.policy.ros2.error_recovery_action:
            await agent.ok("error_recovery")
        await agent.ok("switch_controllers", activate=[controller_of(self.policy.ros2.trajectory_action)])
        await self.ready()
        agent.human.prompts.clear()


class Witness:
    """Another client of the driver."""

    def __init__(self, runtime, rig):
        self.runtime, self._rig, self._heard = runtime, rig, {}
        self.node = node = runtime.add(Node("witness", context=runtime.context))
        self._list = node.create_client(ListControllers, "controller_manager/list_controllers")
        self._switch = node.create_client(SwitchController, "controller_manager/switch_controller")

    async def next_joint_state(self, topic):
        if topic not in self._heard:
            self.node.create_subscription(
                JointState, topic, lambda new: self._heard.update({topic: new}), best_effort(1)
            )
        self._heard[topic] = None
        return await eventually(lambda: self._heard[topic], START_S)

    async def joints(self):
        message = await self.next_joint_state(self._rig.policy.ros2.joint_states_topic)
        positions = dict(zip(message.name, message.position, strict=True))
        return [positions[name] for name in self._rig.policy.robot.joint_names]

    async def tcp_m(self):
        return self._rig.arm.tcp_pose(await self.joints())[:3, 3].tolist()

    async def _call(self, client, request):
        """A server drops its reply to a client that it has not discovered yet, so the request is repeated."""

        async def reply():
            with contextlib.suppress(RobotError):
                return await self.runtime.call(client, request, 2.0)

        return await eventually(reply, START_S)

    async def active_controllers(self):
        reply = await self._call(self._list, ListControllers.Request())
        return {each.name for each in reply.controller if each.state == "active"}

    async def deactivate(self, name):
        lenient = SwitchController.Request.BEST_EFFORT  # a strict switch would fail when repeated
        await self._call(self._switch, SwitchController.Request(deactivate_controllers=[name], strictness=lenient))
        assert name not in await self.active_controllers()

    async def start_slow_turn(self, agent):
        """Begin a turn of the first joint that takes a minute, and return the call once the joint has moved."""
        self._turn_began_rad = (await self.joints())[0]
        plan = await agent.plan_joint(0, -0.5, velocity_scaling=0.003)
        call = agent.start("execute_plan", plan_id=plan["plan_id"])

        async def has_moved():
            return call.done() or (await self.joints())[0] < self._turn_began_rad - 0.005

        await eventually(has_moved, START_S)
        assert not call.done(), text_of(call.result())
        return call

    async def assert_stopped_short(self):
        """The slow turn covers 8 mrad a second, so its speed alone would pass for rest."""
        deadline_s = time.monotonic() + 5.0
        while True:
            before_rad = (await self.joints())[0]
            await asyncio.sleep(0.5)
            if abs((after_rad := (await self.joints())[0]) - before_rad) < 0.0005:
                break
            assert time.monotonic() < deadline_s, "the arm is still turning"
        assert 0.002 < self._turn_began_rad - after_rad < 0.25


@pytest.fixture
async def agent(rig):
    async with rig.guard.connect(Human()) as agent:
        await rig.restore(agent)
        yield agent


@pytest.fixture
async def witness(rig):
    async with RosRuntime() as runtime:
        yield Witness(runtime, rig)
