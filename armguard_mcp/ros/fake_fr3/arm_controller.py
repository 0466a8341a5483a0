"""fr3_arm_controller's action and command topic."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.node import Node
from rclpy.qos import qos_profile_system_default
from trajectory_msgs.msg import JointTrajectory

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.ros.fake_fr3.action_server import Call, CellAction
from armguard_mcp.ros.fake_fr3.stamps import Stamps, seconds, set_stamp
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.trajectory_controller import GoalTolerances

_NO_TOLERANCE = -1.0


class ArmController(CellAction):
    def __init__(self, node: Node, cell: Cell, stamps: Stamps) -> None:
        super().__init__(node, FollowJointTrajectory, cell.driver.trajectory_action)
        self._cell = cell
        self._stamps = stamps
        topic = cell.driver.trajectory_action.rpartition("/")[0] + "/joint_trajectory"
        node.create_subscription(JointTrajectory, topic, self._replace, qos_profile_system_default)

    def start(self, ticket: Ticket, goal: Any) -> bool:
        tolerances = _tolerances(goal, self._cell.arm.joint_names)
        message = goal.trajectory
        return self._cell.controller.follow(ticket, self._in_turn(message), tolerances, self._starts_in_s(message))

    def cancel(self, goal_id: str | None) -> None:
        self._cell.controller.cancel(goal_id)

    def result_message(self, result: Result) -> Any:
        return FollowJointTrajectory.Result(error_code=result.error_code, error_string=result.error)

    def deliver_goal(self, arrive: Call) -> None:
        self._cell.delay("goal_late", arrive)

    def deliver_reply(self, send: Call) -> None:
        if "reply_lost" not in self._cell.faults:
            self._cell.delay("reply_late", send)

    def publish_feedback(self) -> None:
        controller, state = self._cell.controller, self._cell.dynamics
        if controller.goal is None or controller.goal.id not in self.running:
            return
        feedback = FollowJointTrajectory.Feedback(joint_names=list(self._cell.arm.joint_names))
        set_stamp(feedback.header.stamp, self._stamps.now_s())
        feedback.desired.positions, feedback.desired.velocities = controller.wanted_rad, controller.wanted_radps
        feedback.actual.positions, feedback.actual.velocities = state.positions_rad, state.velocities_radps
        feedback.error.positions = np.subtract(controller.wanted_rad, state.positions_rad).tolist()
        self.running[controller.goal.id].publish_feedback(feedback)

    def _replace(self, message: Any) -> None:
        self._cell.controller.replace(self._in_turn(message), self._starts_in_s(message))

    def _in_turn(self, message: Any) -> Trajectory:
        """The controller goes the short way to an endless joint's first point, and the driver ignores whole turns."""
        trajectory, arm = _trajectory(message), self._cell.arm
        if sorted(trajectory.joint_names) != sorted(arm.joint_names) or not trajectory.positions_rad.size:
            return trajectory  # the controller rejects it
        order = [arm.joint_names.index(name) for name in trajectory.joint_names]
        turns = np.round((np.take(self._cell.dynamics.positions_rad, order) - trajectory.positions_rad[0]) / math.tau)
        shifts_rad = np.where(arm.is_endless[order], math.tau * turns, 0.0)
        return replace(trajectory, positions_rad=trajectory.positions_rad + shifts_rad)

    def _starts_in_s(self, message: Any) -> float:
        stamp_s = seconds(message.header.stamp)
        return stamp_s - self._stamps.now_s() if stamp_s else 0.0


def _trajectory(message: Any) -> Trajectory:
    points, count = message.points, len(message.joint_names)

    def table(rows: list[Sequence[float]]) -> Array:
        """Rows of the wrong length give a table that the controller rejects."""
        return np.array(rows, dtype=float) if all(len(row) == count for row in rows) else np.empty((len(rows), 0))

    def optional(rows: list[Sequence[float]]) -> Array | None:
        return None if not all(rows) and all(len(row) in (0, count) for row in rows) else table(rows)

    return Trajectory(
        tuple(message.joint_names),
        np.array([seconds(point.time_from_start) for point in points]),
        table([point.positions for point in points]),
        optional([point.velocities for point in points]),
        optional([point.accelerations for point in points]),
    )


def _tolerances(goal: Any, joint_names: Sequence[str]) -> GoalTolerances:
    """One unknown joint or illegal value drops them all, as the real controller does."""
    given = [*goal.path_tolerance, *goal.goal_tolerance]
    goal_time_s = seconds(goal.goal_time_tolerance)
    values = [goal_time_s, *(value for one in given for value in (one.position, one.velocity, one.acceleration))]
    if any(one.name not in joint_names for one in given) or any(_NO_TOLERANCE != value < 0 for value in values):
        return GoalTolerances()

    def by_joint(tolerances: Sequence[Any]) -> list[float]:
        named = {one.name: one.position for one in tolerances}
        return [named.get(name, 0.0) for name in joint_names]

    return GoalTolerances(by_joint(goal.path_tolerance), by_joint(goal.goal_tolerance), goal_time_s)
