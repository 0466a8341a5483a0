"""The gripper, through Franka's actions, `GripperCommand` or `ParallelGripperCommand`.

Franka's `stop` service drops the load, so it is not used.
"""

import contextlib
from typing import Any

from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Goal, GripperCommand, GripperSample
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.policy import Policy
from armguard_mcp.policy.end_effector import STATE_THE_STROKE
from armguard_mcp.ros.messages import installed
from armguard_mcp.ros.robot.actions import Action
from armguard_mcp.ros.robot.fingers import Fingers
from armguard_mcp.ros.robot.gripper import gripper_actions
from armguard_mcp.ros.robot.gripper_goal import STALLED, GripperGoal
from armguard_mcp.ros.robot.joint_states import Inbox
from armguard_mcp.ros.runtime import RosRuntime

_SQUEEZE_M = 0.001
_ROS2_CONTROL_ACTION = "/gripper_cmd"


class RosGripper:
    """Commands and measures in widths. `inbox` has the gripper's joint states, if there are any."""

    def __init__(self, runtime: RosRuntime, node: Node, policy: Policy, namespace: str, inbox: Inbox | None) -> None:
        self._policy = policy
        self._kinds = gripper_actions(policy, namespace)
        is_franka = "home" in self._kinds
        self.is_generic = bool(self._kinds) and not is_franka
        failure = _generic_failure if self.is_generic else _franka_failure
        self._actions = {name: Action(runtime, node, kind, name, failure) for kind, name in set(self._kinds.values())}
        franka_scale = policy.ros2.gripper_width_scale if is_franka else None
        self._fingers = Fingers(inbox, policy.robot.joint_names, franka_scale) if inbox else None
        self._model: Gripper | None = None
        self._last: GripperGoal | None = None

    def use(self, model: Gripper | None) -> None:
        """Take the mapping between widths and the driven joint."""
        self._model = model
        if self._fingers:
            self._fingers.gripper = model

    @property
    def closes_fully(self) -> bool:
        """Whether a closing move may go on until it meets something. Under `auto` the server could be any."""
        return self.is_generic and (self._is_like_franka or self._policy.ros2.gripper_interface == "auto")

    @property
    def _is_like_franka(self) -> bool:
        """Franka's server grasps whenever it closes, fails unless it ends near the goal, and is idle if it is there.

        ros2_control's controllers go to the goal's position, and press only as far as that.
        """
        ros2 = self._policy.ros2
        is_controller = ros2.gripper_command_action.endswith(_ROS2_CONTROL_ACTION)
        is_parallel = ros2.gripper_interface == "parallel_gripper_command"
        return not (is_controller or is_parallel) and (self._model is None or self._model.slides_open)

    def sample(self) -> GripperSample | None:
        return self._fingers.sample() if self._fingers else None

    def start(self, command: GripperCommand) -> Goal:
        if command.kind not in self._kinds:
            raise RobotError(self._why_not())
        action_type, name = self._kinds[command.kind]
        if not self.is_generic:
            return self._actions[name].start(_franka_goal(action_type, command))

        def hold(width_m: float) -> None:
            with contextlib.suppress(RobotError):  # with the server gone, the wait for rest tells what the fingers do
                self._actions[name].start(self._generic_goal(GripperCommand("move", width_m, command.speed_mps)))

        message = self._generic_goal(command)
        goal, speed_mps = self._actions[name].start(message), command.speed_mps
        if self._model and (speeds := getattr(message.command, "velocity", None)):
            speed_mps = min(speed_mps, speeds[0] * self._model.widths_per_unit[0])
        if self._last:
            self._last.supersede()
        self._last = GripperGoal(goal, self.sample, hold, speed_mps, self._policy.ros2.gripper_timeout_s)
        return self._last

    def _generic_goal(self, command: GripperCommand) -> Any:
        (action_type, _), limits, model = self._kinds["move"], self._policy.gripper, self._model
        if model is None or limits is None:
            raise RobotError(f"which way opens the gripper is unknown, so it is not moved. {STATE_THE_STROKE}")
        goal, ros2 = action_type.Goal(), self._policy.ros2
        is_parallel = ros2.gripper_interface == "parallel_gripper_command"
        width_m = command.width_m
        if command.kind == "grasp":
            width_m = max(width_m - _SQUEEZE_M, 0.0) if self._is_like_franka else limits.min_width_m
        takes_width = model.slides_open and not is_parallel and not ros2.gripper_command_position_is_half_width
        position = width_m if takes_width else model.position_at(width_m)
        # A closing move presses too, and some servers read an effort of 0 as no limit.
        force_n = command.force_n or limits.max_grasp_force_n
        least_m, most_m = model.widths_per_unit
        effort = self._in_the_drivers_units(force_n, force_n * least_m if model.is_hinged else force_n)
        if is_parallel:
            speed = self._in_the_drivers_units(command.speed_mps, command.speed_mps / most_m)
            goal.command.name, goal.command.position = [model.joint], [float(position)]
            goal.command.velocity, goal.command.effort = [speed], [effort]
        else:
            goal.command.position, goal.command.max_effort = float(position), effort
        return goal

    def _in_the_drivers_units(self, at_fingers: float, at_joint: float) -> float:
        """The message asks for the joint's effort and speed, but Robotiq's driver reads them as the fingers'."""
        figures = {"fingers": at_fingers, "joint": at_joint, "least": min(at_fingers, at_joint)}
        return float(figures[self._policy.ros2.gripper_command_units])

    def _why_not(self) -> str:
        if self._kinds:
            return "homing needs Franka's gripper actions (franka_msgs); this gripper's action has no such request"
        if self._policy.ros2.gripper_interface == "franka" and not installed("franka_msgs.action"):
            return "ros2.gripper_interface is franka, but franka_msgs is not installed"
        return "the policy gives this robot no gripper (ros2.gripper_interface, tools.enabled)"


def _franka_goal(action_type: Any, command: GripperCommand) -> Any:
    goal = action_type.Goal()
    if command.kind != "home":
        goal.width, goal.speed = float(command.width_m), float(command.speed_mps)
    if command.kind == "grasp":
        goal.force = float(command.force_n)
        goal.epsilon.inner, goal.epsilon.outer = float(command.epsilon_inner_m), float(command.epsilon_outer_m)
    return goal


def _franka_failure(result: Any) -> str | None:
    return None if result.success else str(result.error)


def _generic_failure(result: Any) -> str | None:
    if result.reached_goal:
        return None
    return STALLED if result.stalled else ""
