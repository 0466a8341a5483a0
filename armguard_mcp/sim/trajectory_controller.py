"""joint_trajectory_controller, as Franka configures it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.sim.clock import Clock
from armguard_mcp.sim.dynamics import Dynamics
from armguard_mcp.sim.faults import Faults
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.playback import Playback
from armguard_mcp.sim.record import Entry, Record

INVALID_GOAL = -1
PATH_TOLERANCE_VIOLATED = -4
GOAL_TOLERANCE_VIOLATED = -5

_RESULT_PERIOD_S = 0.05
_STOPPED_RADPS = 0.01
_FLOAT32_EPSILON = 1.1920929e-7


@dataclass(frozen=True, slots=True)
class GoalTolerances:
    """By joint, in the arm's order. Zero, less or none at all means unchecked; a `goal_time_s` of 0 waits for ever."""

    path_rad: Sequence[float] = ()
    goal_rad: Sequence[float] = ()
    goal_time_s: float = 0.0


class TrajectoryController:
    """Turns goals into a setpoint. While it is inactive the setpoint stays put, as the robot's own control holds."""

    def __init__(
        self, joint_names: tuple[str, ...], dynamics: Dynamics, clock: Clock, record: Record, faults: Faults
    ) -> None:
        self._joint_names = joint_names
        self._dynamics = dynamics
        self._clock = clock
        self._record = record
        self._faults = faults
        self._active = True
        self._tolerances = GoalTolerances()
        self._started_s = 0.0
        self.goal: Ticket | None = None
        self.path: Playback | None = None
        self.wanted_rad = list(dynamics.positions_rad)
        self.wanted_radps = [0.0] * len(joint_names)

    def follow(
        self, ticket: Ticket, trajectory: Trajectory, tolerances: GoalTolerances, starts_in_s: float = 0.0
    ) -> bool:
        """Take a goal in place of any other, or reject it. `starts_in_s` is how far ahead its header's stamp lies."""
        entry = self._receive("goal", trajectory, starts_in_s)
        entry["goal_id"] = ticket.id
        entry["tolerances"] = {
            "path_rad": list(tolerances.path_rad),
            "goal_rad": list(tolerances.goal_rad),
            "goal_time_s": tolerances.goal_time_s,
        }
        if entry["accepted"]:
            self._finish(Result("aborted", INVALID_GOAL, "preempted by a new goal"))
            self.goal, self._tolerances = ticket, tolerances
            self._start(trajectory, starts_in_s)
        return bool(entry["accepted"])

    def replace(self, trajectory: Trajectory, starts_in_s: float = 0.0) -> None:
        """Take a message from the command topic. It replaces the motion, yet leaves the goal active."""
        if self._receive("topic_trajectory", trajectory, starts_in_s)["accepted"]:
            self._start(trajectory, starts_in_s)

    def cancel(self, goal_id: str | None) -> None:
        """Cancel one goal or, given None, whichever is running."""
        matched = self.goal is not None and goal_id in (None, self.goal.id)
        ignored = "cancel_ignored" in self._faults
        self._record.command("cancel", goal_id=goal_id, matched=matched, ignored=ignored)
        if matched and not ignored:
            self._finish(Result("canceled"))
            self.hold()

    def set_active(self, active: bool) -> None:
        if active != self._active:
            self._active = active
            self.abort("the controller was deactivated")

    def abort(self, why: str, error_code: int = INVALID_GOAL) -> None:
        self._finish(Result("aborted", error_code, why))
        self.hold()

    def hold(self) -> None:
        """Hold the measured position at once, with no ramp."""
        self.path = None
        self.wanted_rad = list(self._dynamics.positions_rad)
        self.wanted_radps = [0.0] * len(self.wanted_rad)

    def update_setpoint(self) -> None:
        if self.path is not None:
            self.wanted_rad, self.wanted_radps = self.path.at(self._clock.time_s - self._started_s)

    def check_progress(self) -> None:
        if self.path is None:
            return
        past_end_s = self._clock.time_s - self._started_s - self.path.duration_s
        if past_end_s <= 0:
            if joint := self._joint_beyond(self._tolerances.path_rad):
                self.abort(f"path tolerance violated on {joint}", PATH_TOLERANCE_VIOLATED)
            return
        stopped = max(map(abs, self._dynamics.velocities_radps)) <= _STOPPED_RADPS
        if stopped and not self._joint_beyond(self._tolerances.goal_rad):
            self._finish(Result("succeeded"))
            self.path = None
        elif 0 < self._tolerances.goal_time_s < past_end_s:
            self.abort("the goal was not reached within its time tolerance", GOAL_TOLERANCE_VIOLATED)

    def _joint_beyond(self, tolerances_rad: Sequence[float]) -> str | None:
        if "mock_hardware" not in self._faults:
            for index, tolerance in enumerate(tolerances_rad):
                if 0 < tolerance < abs(self.wanted_rad[index] - self._dynamics.positions_rad[index]):
                    return self._joint_names[index]
        return None

    def _receive(self, kind: str, trajectory: Trajectory, starts_in_s: float) -> Entry:
        why = self._reason_to_reject(trajectory, starts_in_s)
        return self._record.command(
            kind, trajectory, accepted=why is None, rejected_because=why, duration_s=trajectory.duration_s
        )

    def _reason_to_reject(self, trajectory: Trajectory, starts_in_s: float) -> str | None:
        shape = (len(trajectory.times_s), len(self._joint_names))
        velocities = trajectory.velocities_radps
        arrays = (trajectory.positions_rad, velocities, trajectory.accelerations_radps2)
        if "goal_rejected" in self._faults:
            return "injected fault"
        if not self._active:
            return "the controller is inactive"
        if sorted(trajectory.joint_names) != sorted(self._joint_names):
            return "missing or unknown joints"
        if not len(trajectory.times_s):
            return "no points"
        if any(array is not None and array.shape != shape for array in arrays):
            return "array sizes do not match the joints"
        if not (np.isfinite(trajectory.times_s).all() and (np.diff(trajectory.times_s) > 0).all()):
            return "times do not strictly increase"
        if velocities is not None and (np.abs(velocities[-1]) > _FLOAT32_EPSILON).any():
            return "the final velocity is not zero"
        if starts_in_s + trajectory.duration_s < 0:
            return "it ends in the past"
        return None

    def _start(self, trajectory: Trajectory, starts_in_s: float) -> None:
        order = [trajectory.joint_names.index(name) for name in self._joint_names]
        times_s = trajectory.times_s + starts_in_s
        leads_in = times_s[0] > 0

        def from_measured(points: Array, measured: Sequence[float]) -> Array:
            return np.vstack((measured, points[:, order])) if leads_in else points[:, order]

        velocities, accelerations = trajectory.velocities_radps, trajectory.accelerations_radps2
        path = Trajectory(
            self._joint_names,
            np.concatenate(([0.0], times_s)) if leads_in else times_s,
            from_measured(trajectory.positions_rad, self._dynamics.positions_rad),
            None if velocities is None else from_measured(velocities, self._dynamics.velocities_radps),
            None if accelerations is None else from_measured(accelerations, [0.0] * len(order)),
        )
        self.path, self._started_s = Playback(path), self._clock.time_s
        self.update_setpoint()

    def _finish(self, result: Result) -> None:
        ticket, self.goal, self._tolerances = self.goal, None, GoalTolerances()
        if ticket is None:
            return
        self._record.event("result", goal_id=ticket.id, status=result.status, error_code=result.error_code)
        if "result_lost" not in self._faults:
            self._clock.later(-self._clock.time_s % _RESULT_PERIOD_S, lambda: ticket.deliver(result))
