"""The topics, services and actions that a policy needs, and whether the graph has them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rclpy.action import get_action_names_and_types
from rclpy.node import Node

from armguard_mcp.policy import Policy
from armguard_mcp.ros.doctor.findings import Finding, Level
from armguard_mcp.ros.names import goal_service, resolve
from armguard_mcp.ros.robot.cameras import IMAGE_TYPES
from armguard_mcp.ros.robot.gripper import gripper_actions

JOINT_STATE = "sensor_msgs/msg/JointState"
_GRIPPER_INTERFACES = {
    "control_msgs/action/GripperCommand": "Set ros2.gripper_interface to gripper_command.",
    "control_msgs/action/ParallelGripperCommand": "Set ros2.gripper_interface to parallel_gripper_command.",
}
_MANAGER = {
    "/list_controllers": "controller_manager_msgs/srv/ListControllers",
    "/switch_controller": "controller_manager_msgs/srv/SwitchController",
}
_MOVEIT = {
    "plan_service": "moveit_msgs/srv/GetMotionPlan",
    "cartesian_path_service": "moveit_msgs/srv/GetCartesianPath",
    "apply_scene_service": "moveit_msgs/srv/ApplyPlanningScene",
    "get_scene_service": "moveit_msgs/srv/GetPlanningScene",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Something that the policy names under `key`. `absent` is how bad it is to lack it, and `start` how to get it."""

    subject: str
    kind: Literal["topic", "service", "action"]
    name: str
    types: tuple[str, ...]
    key: str
    absent: Level
    start: str

    def count(self, node: Node) -> int:
        """Count its publishers or servers."""
        if self.kind == "topic":
            return int(node.count_publishers(self.name))
        return int(node.count_services(goal_service(self.name) if self.kind == "action" else self.name))


def needed_endpoints(policy: Policy, namespace: str) -> list[Endpoint]:
    ros2, groups = policy.ros2, policy.tools.enabled
    endpoints: list[Endpoint] = []

    def need(subject: str, kind: Any, key: str, type_name: str, vital: bool, start: str, suffix: str = "") -> None:
        if name := getattr(ros2, key):
            absent: Level = "failure" if vital else "warning"
            full = resolve(namespace, name) + suffix
            endpoints.append(Endpoint(subject, kind, full, (type_name,), f"ros2.{key}", absent, start))

    driver, broadcaster = "Start the robot's driver", "Activate franka_robot_state_broadcaster (mock hardware has none)"
    need("joint states", "topic", "joint_states_topic", JOINT_STATE, True, driver)
    vital = policy.robot.urdf is None
    need("URDF", "topic", "robot_description_topic", "std_msgs/msg/String", vital, "Start robot_state_publisher")
    vital = policy.tools.actuate and policy.force.require_wrench
    need("wrench", "topic", "wrench_topic", "geometry_msgs/msg/WrenchStamped", vital, broadcaster)
    no_torques = f"{broadcaster}, write null if the robot has none"
    need("joint torques", "topic", "joint_torques_topic", JOINT_STATE, policy.tools.actuate, no_torques)
    for topic in ros2.other_joint_states_topics:
        name, key = resolve(namespace, topic), "ros2.other_joint_states_topics"
        endpoints.append(Endpoint("other joints", "topic", name, (JOINT_STATE,), key, "warning", "Start its publisher"))
    if policy.tools.actuate:
        for service, type_name in _MANAGER.items():
            need("controller manager", "service", "controller_manager", type_name, True, driver, service)
    if "motion" in groups:
        start = "Load the trajectory controller (with franka_ros2, only the MoveIt launch does)"
        need("arm action", "action", "trajectory_action", "control_msgs/action/FollowJointTrajectory", True, start)
        if ros2.planner == "moveit":
            for key, type_name in _MOVEIT.items():
                need("MoveIt", "service", key, type_name, True, "Start move_group")
    if "control" in groups:
        type_name = "franka_msgs/srv/SetForceTorqueCollisionBehavior"
        need("thresholds", "service", "collision_behavior_service", type_name, False, driver)
        need("recovery", "action", "error_recovery_action", "franka_msgs/action/ErrorRecovery", False, driver)
    if "gripper" in groups:
        start = "Start the gripper's node (load_gripper:=true)"
        need("fingers", "topic", "gripper_joint_states_topic", JOINT_STATE, True, start)
        for action_type, name in dict.fromkeys(gripper_actions(policy, namespace).values()):
            package = action_type.__module__.partition(".")[0]
            key = "ros2.gripper_namespace" if package == "franka_msgs" else "ros2.gripper_command_action"
            types = (f"{package}/action/{action_type.__name__}",)
            endpoints.append(Endpoint("gripper", "action", name, types, key, "failure", start))
    for topic in policy.perception.camera_topics if "perception" in groups else ():
        name, key = resolve(namespace, topic), "perception.camera_topics"
        endpoints.append(Endpoint("camera", "topic", name, tuple(IMAGE_TYPES), key, "warning", "Start the camera"))
    return endpoints


def check_endpoints(node: Node, endpoints: Sequence[Endpoint]) -> Iterator[tuple[Endpoint, Finding]]:
    """Check each name, its type, and that it has one server or publisher."""
    graph = {
        "topic": dict(node.get_topic_names_and_types()),
        "service": dict(node.get_service_names_and_types()),
        "action": dict(get_action_names_and_types(node)),
    }
    for endpoint in endpoints:
        yield endpoint, _check(node, endpoint, graph[endpoint.kind])


def _check(node: Node, endpoint: Endpoint, graph: Mapping[str, list[str]]) -> Finding:
    subject, name, count = endpoint.subject, endpoint.name, endpoint.count(node)
    who = "publisher" if endpoint.kind == "topic" else "server"
    if not count:
        fix = f"{endpoint.start}, or correct {endpoint.key} or the namespace."
        if similar := _similar(endpoint, graph):
            fix += f" Of this type there is {', '.join(similar)}."
        return Finding(endpoint.absent, subject, f"{name} has no {who}", fix)
    if endpoint.kind == "topic":
        types = {publisher.topic_type for publisher in node.get_publishers_info_by_topic(name)}
    else:
        types = set(graph.get(name, ()))
    if wrong := sorted(types - set(endpoint.types)):
        message = f"{name} has the type {', '.join(wrong)}, not {' or '.join(endpoint.types)}"
        fix = _GRIPPER_INTERFACES.get(wrong[0], "") if subject == "gripper" else ""
        return Finding("failure", subject, message, fix or f"Point {endpoint.key} at a {endpoint.kind} of that type.")
    if count > 1:
        # Joint states merge by name, and MoveIt's launch repeats the URDF; anything else must be the one arm's own.
        may_share = ("joint states", "other joints", "fingers", "URDF", "camera")
        level: Level = "warning" if subject in may_share else "failure"
        fix = f"Stop all but one {who}, or give each robot its own namespace. A killed node stays listed for some 20 s."
        return Finding(level, subject, f"{name} has {count} {who}s", fix)
    return Finding("ok", subject, f"{name} is there, as {', '.join(sorted(types))}")


def _similar(endpoint: Endpoint, graph: Mapping[str, list[str]]) -> list[str]:
    """Name other endpoints of the right type, first those that differ only by a namespace."""
    names = [name for name, types in graph.items() if name != endpoint.name and set(types) & set(endpoint.types)]
    parts = set(endpoint.name.split("/"))
    return sorted(names, key=lambda name: (-len(parts & set(name.split("/"))), name))[:3]
