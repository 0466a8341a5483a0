"""The gripper, which behaves as a Franka Hand does behind franka_gripper's action servers."""

from collections import deque
from dataclasses import asdict

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.sim.faults import Faults
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.springs import PAD_STIFFNESS_N_PER_M

MAX_SPEED_MPS = 0.1

_MOVING_FORCE_N = 20.0  # what stalls a move that states no force
_LEAST_FORCE_N = 1.0
# Each step makes up a quarter of the missing force, between two pads on a rigid object.
_M_PER_MISSING_N = 0.5 / PAD_STIFFNESS_N_PER_M
_FORCE_TOLERANCE = 0.02
_STALLED_MPS, _STALLED_AFTER_S = 0.001, 0.02
_SLACK_M = 0.0005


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
        self.force_n = 0.0
        self.holding = False
        self._pressing = False
        self._closing = False
        self._relaxing = False
        self._stalled_s = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._goals)

    @property
    def gripping(self) -> bool:
        """Whether it closes, presses, or has yet to stop pressing."""
        return self._closing or self._pressing or self._relaxing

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

    def insert(self, width_m: float | None) -> None:
        """Put a stand-in between the fingers or, given None, take it out. They stay where they are."""
        self.object_width_m, self.holding, self._pressing = width_m, False, False

    def hold(self) -> None:
        """End every goal as canceled, and keep the fingers where they are."""
        while self._goals:
            self._finish(Result("canceled"))

    def halt(self, canceled: list[Ticket]) -> None:
        """Let go, and end every goal: these as canceled, the others as aborted."""
        self.release("stop")
        while self._goals:
            self._finish(Result("canceled") if self._goals[0][0] in canceled else Result("aborted", error="stopped"))

    def step(self, step_s: float, opening_n: float) -> None:
        """Move the fingers. `opening_n` is the force with which what they touch would open them."""
        if self._goals:
            self._run(self._goals[0][1], step_s, opening_n)
        elif self._pressing:
            if abs(opening_n - self.force_n) > _FORCE_TOLERANCE * self.force_n:
                self._drive(self._narrowest_m, step_s * MAX_SPEED_MPS, self.force_n, opening_n)
        elif self._relaxing and opening_n > 0:
            self.width_m = min(self.width_m + 2 * opening_n / PAD_STIFFNESS_N_PER_M + _SLACK_M, self.max_width_m)
        else:
            self._relaxing = False

    @property
    def _narrowest_m(self) -> float:
        return max(self._shut_m, self.object_width_m or 0.0)

    def _run(self, command: GripperCommand, step_s: float, opening_n: float) -> None:
        if refusal := self._refusal(command):
            self._finish(refusal)
            return
        # A grasp closes until it meets something, whatever width it was given.
        wanted_m = {"move": command.width_m, "grasp": 0.0, "home": self.max_width_m}[command.kind]
        wanted_m = min(max(wanted_m, self._shut_m), self.max_width_m)
        end_m, before_m = max(wanted_m, self._narrowest_m), self.width_m
        speed_mps = MAX_SPEED_MPS if command.kind == "home" else min(command.speed_mps, MAX_SPEED_MPS)
        force_n = max(command.force_n or _MOVING_FORCE_N, _LEAST_FORCE_N)
        if end_m > self.width_m:
            self.release(command.kind)
        self._closing = end_m < self.width_m
        self._drive(end_m, step_s * speed_mps, force_n, opening_n)
        is_slow = abs(self.width_m - before_m) < step_s * min(_STALLED_MPS, speed_mps / 2)
        self._stalled_s = self._stalled_s + step_s if is_slow else 0.0
        if self.width_m != end_m and self._stalled_s < _STALLED_AFTER_S:
            return
        is_blocked = self.width_m > wanted_m
        if command.kind == "grasp":
            margins_m = -command.epsilon_inner_m, command.epsilon_outer_m
            reached = command.width_m + margins_m[0] < self.width_m < command.width_m + margins_m[1]
            self.holding = self._pressing = reached and is_blocked
            self.force_n = force_n
        else:
            reached = self.width_m == wanted_m
            if command.force_n and is_blocked:  # a position controller presses on against what blocks it
                self.holding, self._pressing, self.force_n = True, True, force_n
        self._finish(Result("succeeded" if reached else "aborted"))

    def _drive(self, end_m: float, reach_m: float, force_n: float, opening_n: float) -> None:
        """Go toward a width by at most `reach_m`, and give way to more than `force_n`."""
        sign = 1.0 if end_m > self.width_m else -1.0
        resisting_n = -sign * opening_n
        if resisting_n > force_n / 2:
            reach_m = max(min(reach_m, (force_n - resisting_n) * _M_PER_MISSING_N), -reach_m)
        width_m = end_m if abs(end_m - self.width_m) <= reach_m else self.width_m + sign * reach_m
        self.width_m = min(max(width_m, self._shut_m), self.max_width_m)

    def _refusal(self, command: GripperCommand) -> Result | None:
        is_in_range = not self._is_franka or 0 <= command.width_m <= self.max_width_m
        if command.kind != "home" and not (is_in_range and command.speed_mps > 0):
            return Result("aborted", error="libfranka gripper: command failed")
        if command.kind == "grasp" and self.holding and self._is_franka:
            return Result("aborted")
        return None

    def release(self, by: str) -> None:
        """Stop pressing."""
        self._relaxing, self._pressing = self.gripping, False
        self.lose(by)

    def lose(self, by: str = "slip") -> None:
        """Take note that it holds nothing any more. If it still presses, the fingers close."""
        if self.holding:
            self.holding = False
            self._record.event("released", by=by)

    def _finish(self, result: Result) -> None:
        ticket, _ = self._goals.popleft()
        self._relaxing = self.gripping and not self._pressing
        self._closing, self._stalled_s = False, 0.0
        self._record.event("gripper_result", goal_id=ticket.id, status=result.status)
        ticket.deliver(result)
