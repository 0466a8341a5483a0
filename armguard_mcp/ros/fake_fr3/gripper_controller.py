"""A gripper under one of ros2_control's gripper controllers, whose goal is a position of the driven joint."""

from typing import Any

from control_msgs import action as control_actions
from rclpy.node import Node
from sensor_msgs.msg import JointState

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.policy import Policy
from armguard_mcp.ros.fake_fr3.action_server import CellAction
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.hand import MAX_SPEED_MPS

_STALL_TIMEOUT_S = 0.05
_STALLED = Result("aborted", error="stalled")  # `allow_stalling` is off by default


class GripperController(CellAction):
    """A new goal preempts the last, a cancel holds the position, and blocked fingers keep pressing."""

    def __init__(self, node: Node, cell: Cell, policy: Policy) -> None:
        self._is_parallel = policy.ros2.gripper_interface == "parallel_gripper_command"
        action_type = control_actions.ParallelGripperCommand if self._is_parallel else control_actions.GripperCommand
        super().__init__(node, action_type, policy.ros2.gripper_command_action.lstrip("/"))
        assert cell.arm.gripper
        self._cell, self._gripper = cell, cell.arm.gripper

    def start(self, ticket: Ticket, goal: Any) -> bool:
        cell, command, (least_m, most_m) = self._cell, goal.command, self._gripper.widths_per_unit
        if self._is_parallel:
            if len(command.position) != 1:
                return False
            position, effort = command.position[0], next(iter(command.effort), 0.0)
            speed_mps = next((most_m * speed for speed in command.velocity), MAX_SPEED_MPS)
        else:
            position, effort, speed_mps = command.position, command.max_effort, MAX_SPEED_MPS
        low, high = self._gripper.travel
        width_m = self._gripper.width_at(min(max(position, low), high)) or 0.0
        cell.record.command("gripper_controller", goal_id=ticket.id, position=position, effort=effort)
        cell.hand.hold()
        if "gripper_stalls_early" in cell.faults:  # as with a driver that measures no speed
            cell.clock.later(_STALL_TIMEOUT_S, lambda: ticket.deliver(_STALLED))
            moving = Ticket(id=ticket.id)
        else:
            moving = Ticket(
                lambda result: ticket.deliver(_STALLED if result == Result("aborted") else result), ticket.id
            )
        force_n = effort / least_m if self._gripper.is_hinged else effort
        cell.hand.start(moving, GripperCommand("move", width_m, speed_mps, force_n))
        return True

    def cancel(self, goal_id: str | None) -> None:
        matched = goal_id in self.running if goal_id else bool(self.running)
        self._cell.record.command("gripper_cancel", goal_id=goal_id, matched=matched, ignored=False)
        if matched:
            self._cell.hand.hold()

    def result_message(self, result: Result) -> Any:
        reached_goal, stalled = result.status == "succeeded", result is _STALLED
        return self.action_type.Result(reached_goal=reached_goal, stalled=stalled, **self._state())

    def feedback_message(self) -> Any:
        return self.action_type.Feedback(**self._state())

    def _state(self) -> dict[str, Any]:
        position = self._gripper.position_at(self._cell.hand.width_m)
        return {"state": JointState(position=[position])} if self._is_parallel else {"position": position}
