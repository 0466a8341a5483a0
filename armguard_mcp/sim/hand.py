"""The gripper, which behaves as a Franka Hand does behind franka_gripper's action servers."""

import math
from collections import deque
from dataclasses import asdict

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.sim.faults import Faults
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.record import Record

MAX_SPEED_MPS = 0.1


class Hand:
    """Every goal is accepted, none preempts another, and they run in turn."""

    def __init__(self, max_width_m: float, record: Record, faults: Faults, gripper: Gripper | None = None) -> None:
        self._shut_m = gripper.shut_m if gripper else 0.0
        self._is_franka = gripper is None or gripper.slides_open  # any other takes every goal
        self._record = record
        self._faults = faults
        self._goals: deque[tuple[Ticket, GripperCommand]] = deque()
        self.max_width_m = max_width_m
        self.width_m = max_width_m
        self.object_width_m: float | None = None
        """The width of a weightless stand-in between the fingers, which is no object of the scene."""
        self.stopped_at_m: float | None = None
        """The width of the scene's object that is between the fingers."""
        self.force_n = 0.0
        self.holding = False

    @property
    def busy(self) -> bool:
        return bool(self._goals)

    def start(self, ticket: Ticket, command: GripperCommand) -> None:
        details = asdict(command)
        self._record.command("gripper", goal_id=ticket.id, action=details.pop("kind"), **details)
        self._goals.append((ticket, command))

    def cancel(self, goal_id: str | None) -> None:
        """Cancel one goal or, given None, all. That makes the same call as `stop`, so it lets go too."""
        matched = [ticket for ticket, _ in self._goals if goal_id in (None, ticket.id)]
        ignored = "gripper_cancel_ignored" in self._faults
        self._record.command("gripper_cancel", goal_id=goal_id, matched=bool(matched), ignored=ignored)
        if matched and not ignored:
            self.halt(matched)

    def stop(self) -> None:
        ignored = "gripper_cancel_ignored" in self._faults
        self._record.command("gripper_stop", ignored=ignored)
        self.release("stop")
        if not ignored:
            self.halt([])

    def hold(self) -> None:
        """End every goal as canceled, and keep the fingers where they are."""
        while self._goals:
            self._finish(Result("canceled"))

    def halt(self, canceled: list[Ticket]) -> None:
        """Let go, and end every goal: these as canceled, the others as aborted."""
        self.release("stop")
        while self._goals:
            self._finish(Result("canceled") if self._goals[0][0] in canceled else Result("aborted", error="stopped"))

    def step(self, step_s: float) -> None:
        command = self._goals[0][1]
        if refusal := self._refusal(command):
            self._finish(refusal)
            return
        # A grasp closes until it meets something, whatever width it was given.
        wanted_m = {"move": command.width_m, "grasp": 0.0, "home": self.max_width_m}[command.kind]
        wanted_m = min(max(wanted_m, self._shut_m), self.max_width_m)
        between_m = max(self.object_width_m or 0.0, self.stopped_at_m or 0.0)
        end_m = max(wanted_m, between_m)
        reach_m = step_s * (MAX_SPEED_MPS if command.kind == "home" else min(command.speed_mps, MAX_SPEED_MPS))
        if end_m > self.width_m:
            self.release(command.kind)
        if abs(end_m - self.width_m) > reach_m:
            self.width_m += math.copysign(reach_m, end_m - self.width_m)
            return
        self.width_m = end_m
        if command.kind == "grasp":
            reached = command.width_m - command.epsilon_inner_m < end_m < command.width_m + command.epsilon_outer_m
            self.holding, self.force_n = reached and between_m > 0, command.force_n
        else:
            reached = end_m == wanted_m
            if command.force_n and not reached:  # a position controller presses on against what blocks it
                self.holding, self.force_n = True, command.force_n
        self._finish(Result("succeeded" if reached else "aborted"))

    def _refusal(self, command: GripperCommand) -> Result | None:
        is_in_range = not self._is_franka or 0 <= command.width_m <= self.max_width_m
        if command.kind != "home" and not (is_in_range and command.speed_mps > 0):
            return Result("aborted", error="libfranka gripper: command failed")
        if command.kind == "grasp" and self.holding and self._is_franka:
            return Result("aborted")
        return None

    def release(self, by: str) -> None:
        if self.holding:
            self.holding = False
            self._record.event("released", by=by)

    def _finish(self, result: Result) -> None:
        ticket, _ = self._goals.popleft()
        self._record.event("gripper_result", goal_id=ticket.id, status=result.status)
        ticket.deliver(result)
