"""`RosRobot`: the parts of this folder, put together as the `Robot` port."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from control_msgs.action import FollowJointTrajectory
from rclpy.action import get_action_names_and_types
from rclpy.node import Node
from std_msgs.msg import String

from armguard_mcp.guard.controllers import classify
from armguard_mcp.guard.perception.topics import depth_topic
from armguard_mcp.guard.safety.ports import (
    ContactListener,
    Controller,
    Exposure,
    Goal,
    Graph,
    GripperCommand,
    GripperSample,
    JointReading,
    JointSample,
    SceneListing,
    Tolerances,
)
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import Policy
from armguard_mcp.policy.skills import Value
from armguard_mcp.ros.beats import OtherGuards
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.names import controller_of, goal_service, resolve
from armguard_mcp.ros.robot.actions import Action
from armguard_mcp.ros.robot.cameras import camera_exposure
from armguard_mcp.ros.robot.contact import Contact
from armguard_mcp.ros.robot.controllers import ControllerManager
from armguard_mcp.ros.robot.endless import EndlessJoints
from armguard_mcp.ros.robot.franka import Franka
from armguard_mcp.ros.robot.gripper_client import RosGripper
from armguard_mcp.ros.robot.joint_states import ArmJoints, Inbox
from armguard_mcp.ros.robot.other_joints import OtherJoints
from armguard_mcp.ros.robot.scene import Scene
from armguard_mcp.ros.robot.skills import Skills
from armguard_mcp.ros.robot.trajectories import trajectory_failure, trajectory_goal
from armguard_mcp.ros.robot.transforms import Transforms
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.text import one_line


class RosRobot:
    """The robot in `namespace`, which need not be the node's. `guard.ports.Robot` documents each method.

    Construction only subscribes and makes clients, which last as long as the node. It raises `RobotError` for a name
    in the policy that ROS would not take.
    """

    def __init__(self, runtime: RosRuntime, node: Node, policy: Policy, *, namespace: str) -> None:
        ros2, joint_names = policy.ros2, policy.robot.joint_names
        self._runtime = runtime
        self._node = node
        self._policy = policy
        self._namespace = namespace

        self._description: str | None = None
        self._description_topic = resolve(namespace, ros2.robot_description_topic)
        node.create_subscription(String, self._description_topic, self._on_description, LATCHED)
        self._joints = ArmJoints(node, resolve(namespace, ros2.joint_states_topic), joint_names)
        self._endless = EndlessJoints(policy, self.description)
        fingers_topic = self._resolve_optional(ros2.gripper_joint_states_topic)
        topics = {fingers_topic, *(resolve(namespace, topic) for topic in ros2.other_joint_states_topics)}
        inboxes = {self._joints.inbox.topic: self._joints.inbox}
        inboxes |= {topic: Inbox(node, topic) for topic in topics - inboxes.keys() if topic}
        self._other_joints = OtherJoints(list(inboxes.values()), joint_names)
        self._wrench_topic = self._resolve_optional(ros2.wrench_topic)
        self._torques_topic = self._resolve_optional(ros2.joint_torques_topic)
        self._contact = Contact(node, self._wrench_topic, self._torques_topic, policy)

        action = resolve(namespace, ros2.trajectory_action)
        self._arm = Action(runtime, node, FollowJointTrajectory, action, trajectory_failure)
        self._other_guards = OtherGuards(node, namespace, action)
        self._gripper = RosGripper(runtime, node, policy, namespace, inboxes.get(fingers_topic or ""))
        self._skills = Skills(runtime, node, policy, namespace)
        self._manager = ControllerManager(runtime, node, ros2, namespace)
        self._franka = Franka(runtime, node, ros2, namespace)
        self._camera_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._transforms = Transforms(runtime, node, ros2, namespace)
        self._scene = Scene(runtime, node, policy, namespace, self.description, self._transforms)

    @property
    def backend(self) -> Literal["fake", "ros2"]:
        return "ros2"

    def now_s(self) -> float:
        return time.monotonic()

    def description(self) -> str | None:
        return self._description

    def missing(self, *, sensors: bool = True) -> list[str]:
        policy, missing = self._policy, []
        if sensors and self.joints() is None:
            missing.append(f"joint states on {self._joints.inbox.topic} ({self._why_no_joints()})")
        if self._description is None and policy.robot.urdf is None:
            hint = "start robot_state_publisher, or set ros2.robot_description_topic or robot.urdf"
            missing.append(f"the URDF on {self._description_topic} ({hint})")
        if policy.tools.actuate and not self._manager.ready():
            hint = "start the robot's driver, or set ros2.controller_manager"
            missing.append(f"the controller manager {self._manager.name} ({hint})")
        needs_wrench = sensors and policy.tools.actuate and policy.force.require_wrench
        if needs_wrench and self._wrench_topic and not self._contact.wrench_heard:
            hint = "activate its broadcaster, or set ros2.wrench_topic; mock hardware has none"
            missing.append(f"the wrench on {self._wrench_topic} ({hint})")
        if sensors and policy.tools.actuate and self._torques_topic and not self._contact.torques_heard:
            hint = "activate their broadcaster, correct ros2.joint_torques_topic, or write null if the robot has none"
            missing.append(f"the joint torques on {self._torques_topic} ({hint})")
        return missing

    def conflicts(self) -> list[str]:
        conflicts = [f"a second guard, {one_line(name, 200)}, drives this arm" for name in self._other_guards.alive()]
        if (servers := self._node.count_services(goal_service(self._arm.name))) > 1:
            conflicts.append(f"{servers} servers offer {self._arm.name}, and each would run the goal")
        if self._wrench_topic and (publishers := self._node.count_publishers(self._wrench_topic)) > 1:
            conflicts.append(f"{publishers} publishers send {self._wrench_topic}, so it may not be this arm's wrench")
        return conflicts

    def joints(self) -> JointSample | None:
        return self._endless.unwrapped(self._joints.sample())

    def other_joints(self) -> Mapping[str, JointReading]:
        return self._other_joints.readings()

    def gripper(self) -> GripperSample | None:
        return self._gripper.sample()

    def listen(self, listener: ContactListener) -> None:
        self._contact.listeners += (listener,)

    def follow(self, trajectory: Trajectory, tolerances: Tolerances) -> Goal:
        return self._arm.start(trajectory_goal(self._endless.for_the_driver(trajectory), tolerances))

    def cancel_arm_goals(self) -> None:
        self._arm.cancel_all()

    def use_gripper(self, gripper: Gripper | None) -> None:
        self._gripper.use(gripper)

    def closes_fully(self) -> bool:
        return self._gripper.closes_fully

    def start_gripper(self, command: GripperCommand) -> Goal:
        return self._gripper.start(command)

    def skill_problem(self, name: str) -> str | None:
        return self._skills.problem(name)

    def start_skill(self, name: str, fields: Mapping[str, Value]) -> Goal:
        return self._skills.start(name, fields)

    @property
    def arm_controller(self) -> str:
        return controller_of(self._arm.name)

    async def list_controllers(self) -> list[Controller]:
        return classify(self._policy, await self._manager.loaded())

    async def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        await self._manager.switch(activate, deactivate)

    def unsupported(self, feature: Literal["thresholds", "recovery"]) -> str | None:
        return self._franka.unsupported(feature)

    async def set_collision_thresholds(self, force_n: float, torque_nm: float) -> None:
        await self._franka.set_thresholds(force_n, torque_nm)

    async def clear_reflex(self) -> None:
        await self._franka.clear_reflex()

    async def activate_hardware(self) -> None:
        await self._manager.activate_hardware()

    async def camera_exposure(self, topic: str) -> Exposure:
        name = resolve(self._namespace, topic)
        # With several subscriptions to one topic of large messages, Fast DDS 2.14 can hang or crash the process.
        async with self._camera_turns[depth_topic(name) or name]:
            return await camera_exposure(self._runtime, self._node, name, self._policy.ros2.camera_timeout_s)

    async def mounting(self, frame: str, links: Collection[str]) -> tuple[str, Array]:
        return await self._transforms.mounting(frame, links)

    async def external_transform(self, target_frame: str, source_frame: str) -> Array:
        return await self._transforms.lookup(target_frame, source_frame)

    async def scene(self) -> SceneListing | None:
        return await self._scene.listing()

    def graph(self) -> Graph:
        node = self._node
        return Graph(
            nodes=_visible(node.get_fully_qualified_node_names()),
            topics=_visible([name for name, _ in node.get_topic_names_and_types()]),
            services=_visible([name for name, _ in node.get_service_names_and_types()]),
            actions=_visible([name for name, _ in get_action_names_and_types(node)]),
        )

    def _resolve_optional(self, name: str | None) -> str | None:
        return resolve(self._namespace, name) if name else None

    def _on_description(self, message: Any) -> None:
        self._description = message.data

    def _why_no_joints(self) -> str:
        if not self._node.count_publishers(self._joints.inbox.topic):
            return "nothing publishes them: start the robot's driver, or set the namespace or ros2.joint_states_topic"
        if unheard := self._joints.unheard():
            return f"no valid message has {', '.join(unheard)}: activate the broadcaster, or check robot.joint_names"
        return "they have no velocities, and their stamps do not advance"


def _visible(names: list[str]) -> list[str]:
    """Sort names and leave out the hidden ones, as the ros2 command does."""
    return sorted(name for name in names if "/_" not in name)
