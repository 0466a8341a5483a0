"""The gripper's node: franka_gripper, with its actions and its stop service, or else a controller."""

from collections.abc import Callable
from typing import Any

from control_msgs.action import GripperCommand as GripperCommandAction
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.policy import Policy
from armguard_mcp.ros.fake_fr3.action_server import CellAction
from armguard_mcp.ros.fake_fr3.gripper_controller import GripperController
from armguard_mcp.ros.fake_fr3.stamps import Stamps, set_stamp
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.hand import MAX_SPEED_MPS

_EPSILON_M = 0.005
_SAME_WIDTH_M = 1e-4


class _FrankaAction(CellAction):
    def __init__(
        self, node: Node, cell: Cell, action_type: Any, name: str, command: Callable[[Any], GripperCommand]
    ) -> None:
        super().__init__(node, action_type, f"franka_gripper/{name}")
        self._cell = cell
        self._command = command

    def start(self, ticket: Ticket, goal: Any) -> bool:
        self._cell.hand.start(ticket, self._command(goal))
        return True

    def cancel(self, goal_id: str | None) -> None:
        for one in [goal_id] if goal_id else list(self.running):
            self._cell.hand.cancel(one)

    def result_message(self, result: Result) -> Any:
        return self.action_type.Result(success=result.status == "succeeded", error=result.error)

    def feedback_message(self) -> Any:
        return self.action_type.Feedback(current_width=self._cell.hand.width_m)


class _GenericAction(_FrankaAction):
    """`GripperCommand`: the goal's position is half the width, while the result's and the feedback's are all of it."""

    def __init__(self, node: Node, cell: Cell) -> None:
        super().__init__(node, cell, GripperCommandAction, "gripper_action", self._move_or_grasp)

    def _move_or_grasp(self, goal: Any) -> GripperCommand:
        width_m = 2 * goal.command.position
        if abs(width_m - self._cell.hand.width_m) < _SAME_WIDTH_M:
            return GripperCommand("move", self._cell.hand.width_m, MAX_SPEED_MPS)
        if width_m > self._cell.hand.width_m:
            return GripperCommand("move", width_m, MAX_SPEED_MPS)
        return GripperCommand("grasp", width_m, MAX_SPEED_MPS, goal.command.max_effort, _EPSILON_M, _EPSILON_M)

    def result_message(self, result: Result) -> Any:
        return self.action_type.Result(position=self._cell.hand.width_m, reached_goal=result.status == "succeeded")

    def feedback_message(self) -> Any:
        return self.action_type.Feedback(position=self._cell.hand.width_m)


class Gripper:
    def __init__(self, node: Node, cell: Cell, stamps: Stamps, *, with_franka_actions: bool, policy: Policy) -> None:
        self._cell = cell
        self._stamps = stamps
        self._actions: list[_FrankaAction | GripperController]
        if _is_a_controller(policy):
            topic = policy.ros2.gripper_joint_states_topic or "gripper/joint_states"
            self._states = node.create_publisher(JointState, topic.lstrip("/"), 1)
            self._actions = [GripperController(node, cell, policy)]
            return
        self._states = node.create_publisher(JointState, "franka_gripper/joint_states", 1)
        node.create_service(Trigger, "franka_gripper/stop", self._stop)
        self._actions = [_GenericAction(node, cell)]
        if with_franka_actions:
            from franka_msgs.action import Grasp, Homing, Move

            self._actions += [
                _FrankaAction(node, cell, Move, "move", lambda goal: GripperCommand("move", goal.width, goal.speed)),
                _FrankaAction(node, cell, Grasp, "grasp", _grasp),
                _FrankaAction(node, cell, Homing, "homing", lambda goal: GripperCommand("home")),
            ]

    def publish_state(self) -> None:
        if self._states.get_subscription_count() and "gripper_silent" not in self._cell.faults:
            arm, width_m = self._cell.arm, self._cell.hand.width_m
            assert arm.gripper
            fingers = arm.finger_positions(width_m) or {arm.gripper.joint: arm.gripper.position_at(width_m)}
            zeros = [0.0] * len(fingers)
            message = JointState(name=list(fingers), position=list(fingers.values()), velocity=zeros, effort=zeros)
            set_stamp(message.header.stamp, self._stamps.now_s())
            self._states.publish(message)

    def publish_feedback(self) -> None:
        for action in self._actions:
            for handle in action.running.values():
                handle.publish_feedback(action.feedback_message())

    def _stop(self, request: Any, response: Any) -> Any:
        self._cell.hand.stop()
        response.success = True
        return response


def _is_a_controller(policy: Policy) -> bool:
    ros2 = policy.ros2
    return ros2.gripper_interface != "franka" and "franka_gripper" not in ros2.gripper_command_action.split("/")


def _grasp(goal: Any) -> GripperCommand:
    return GripperCommand("grasp", goal.width, goal.speed, goal.force, goal.epsilon.inner, goal.epsilon.outer)
