"""The gripper, through Franka's actions or `GripperCommand`. Franka's `stop` service drops the load: it is not used."""

from typing import Any

from control_msgs import action as control_actions
from control_msgs.action import GripperCommand as GripperCommandAction
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Goal, GripperCommand
from armguard_mcp.policy import Policy
from armguard_mcp.ros.messages import installed
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.robot.actions import Action
from armguard_mcp.ros.runtime import RosRuntime

_SQUEEZE_M = 0.001


def gripper_actions(policy: Policy, namespace: str) -> dict[str, tuple[Any, str]]:
    """Return the type and full name of the action for each kind of command that the gripper's interface has."""
    ros2 = policy.ros2
    if ros2.gripper_interface == "none" or "gripper" not in policy.tools.enabled:
        return {}
    franka = installed("franka_msgs.action")
    if franka and ros2.gripper_interface in ("auto", "franka"):
        base = resolve(namespace, ros2.gripper_namespace)
        return {
            "move": (franka.Move, f"{base}/move"),
            "grasp": (franka.Grasp, f"{base}/grasp"),
            "home": (franka.Homing, f"{base}/homing"),
        }
    if ros2.gripper_interface == "franka":
        return {}
    is_parallel = ros2.gripper_interface == "parallel_gripper_command"
    action_type = control_actions.ParallelGripperCommand if is_parallel else GripperCommandAction
    return dict.fromkeys(("move", "grasp"), (action_type, resolve(namespace, ros2.gripper_command_action)))


class Gripper:
    def __init__(self, runtime: RosRuntime, node: Node, policy: Policy, namespace: str) -> None:
        self._policy = policy
        self._kinds = gripper_actions(policy, namespace)
        self.is_generic = any(action_type is GripperCommandAction for action_type, _ in self._kinds.values())
        self._actions = {
            name: Action(runtime, node, action_type, name, _failure) for action_type, name in set(self._kinds.values())
        }

    def start(self, command: GripperCommand) -> Goal:
        if command.kind not in self._kinds:
            raise RobotError(self._why_not())
        action_type, name = self._kinds[command.kind]
        goal = action_type.Goal()
        if action_type is GripperCommandAction:
            self._fill_generic(goal.command, command)
        elif command.kind != "home":
            goal.width, goal.speed = float(command.width_m), float(command.speed_mps)
            if command.kind == "grasp":
                goal.force = float(command.force_n)
                goal.epsilon.inner, goal.epsilon.outer = float(command.epsilon_inner_m), float(command.epsilon_outer_m)
        return self._actions[name].start(goal)

    def _fill_generic(self, message: Any, command: GripperCommand) -> None:
        limits = self._policy.gripper
        half = self._policy.ros2.gripper_command_position_is_half_width
        # Asked for the width that it already has, a server reports success without pressing.
        width_m = max(command.width_m - _SQUEEZE_M, 0.0) if command.kind == "grasp" else command.width_m
        message.position = width_m / (2 if half else 1)
        # A closing move presses too, and some servers read an effort of 0 as no limit.
        message.max_effort = float(command.force_n or (limits.max_grasp_force_n if limits else 0))

    def _why_not(self) -> str:
        if self._kinds:
            return "homing needs Franka's gripper actions (franka_msgs); GripperCommand has no such request"
        if self._policy.ros2.gripper_interface == "franka" and not installed("franka_msgs.action"):
            return "ros2.gripper_interface is franka, but franka_msgs is not installed"
        return "the policy gives this robot no gripper (ros2.gripper_interface, tools.enabled)"


def _failure(result: Any) -> str | None:
    if isinstance(result, GripperCommandAction.Result):
        return None if result.reached_goal or result.stalled else ""
    return None if result.success else str(result.error)
