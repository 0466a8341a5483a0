"""Brings the arm to a measured standstill: cancel, then a hold trajectory, then deactivating its controller."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armguard_mcp.audit import AuditLog
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Goal, Robot, Tolerances
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import RestDetector, Sensors, peak_speed_radps
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import Policy

POLL_S = 0.01
HOLD_TIME_S = 0.1
CANCEL_REPEAT_S = 0.1


@dataclass(frozen=True)
class Halt:
    """How a stop ended. `standstill` is measured."""

    standstill: bool
    text: str


class Brake:
    """All stops share one run, so that two can never escalate against each other."""

    def __init__(
        self, policy: Policy, robot: Robot, sensors: Sensors, audit: AuditLog, on_failure: Callable[[StopReason], None]
    ) -> None:
        self._policy = policy
        self._robot = robot
        self._sensors = sensors
        self._audit = audit
        self._on_failure = on_failure
        self._timeout_s = policy.motion.stop_timeout_s
        self._run: asyncio.Task[Halt] | None = None
        self._blind = False

    @property
    def is_applied(self) -> bool:
        return self._run is not None and not self._run.done()

    def apply(self, goal: Goal | None, *, blind: bool = False) -> asyncio.Future[Halt]:
        """Cancel every goal now, and see the stop through.

        Args:
            goal: The guard's own goal, if it has one under way.
            blind: The joint states are known to be wrong, so they can neither prove standstill nor place a hold.
        """
        self._robot.cancel_arm_goals()
        if self._run is None or self._run.done():
            self._blind = False
            self._run = asyncio.create_task(self._stop(goal))
        self._blind |= blind
        return asyncio.shield(self._run)

    async def released(self) -> None:
        """Wait until the stop under way has ended."""
        if self._run:
            await asyncio.wait([self._run])

    async def _stop(self, goal: Goal | None) -> Halt:
        if goal is None and (problem := self._sensors.joints().problem):
            return Halt(False, f"all goals were cancelled, but standstill is unconfirmed: {problem}")
        # A slow arm looks at rest, so the controller must also say that the goal is over.
        if await self._comes_to_rest(lambda: goal is None or goal.outcome.done(), repeat_cancel=True):
            return Halt(True, "the arm is at standstill")
        unconfirmed = f"no confirmed standstill within {self._timeout_s:g} s of a cancel"
        self._on_failure(StopReason(StopCode.STOP_UNCONFIRMED, unconfirmed))
        hold = self._send_hold()
        if hold and await self._comes_to_rest(lambda: hold.accepted):
            return Halt(True, "the cancel was not confirmed, and a hold trajectory brought the arm to standstill")
        try:
            deactivated = await self._deactivate_commanding_controllers()
        except RobotError as error:
            return Halt(False, f"STANDSTILL IS UNCONFIRMED ({error.why}). Use the hardware stop")
        how = f"{', '.join(deactivated)} was deactivated" if deactivated else "no controller commands the arm"
        if await self._comes_to_rest(lambda: True):
            return Halt(True, f"{how}, and the arm is at standstill")
        return Halt(False, f"{how}, but standstill is unconfirmed")

    async def _comes_to_rest(self, confirmed: Callable[[], bool], *, repeat_cancel: bool = False) -> bool:
        """Wait one stage. An arm that is plainly ringing down after a confirmed stop gets a second one."""
        rest, peaks_radps = RestDetector(), [0.0, 0.0]
        start_s = cancelled_s = self._robot.now_s()
        while not self._blind:
            if (sample := self._sensors.joints().usable) is None:
                return False
            if rest.is_at_rest(sample) and confirmed():
                return True
            stages = (self._robot.now_s() - start_s) / self._timeout_s
            half = int(stages >= 0.5)
            peaks_radps[half] = max(peaks_radps[half], peak_speed_radps(sample))
            if stages > 2 or (stages > 1 and not (confirmed() and peaks_radps[1] <= 0.6 * peaks_radps[0])):
                return False
            if repeat_cancel and not confirmed() and self._robot.now_s() - cancelled_s > CANCEL_REPEAT_S:
                self._robot.cancel_arm_goals()
                cancelled_s = self._robot.now_s()
            await asyncio.sleep(POLL_S)
        return False

    def _send_hold(self) -> Goal | None:
        """A hold at a position that is no longer true would be a jump, so it needs live joint states."""
        try:
            sample = self._sensors.joints(HOLD_TIME_S).usable
            if self._blind or sample is None:
                return None
            here_rad = np.array([sample.positions_rad])
            names = self._policy.robot.joint_names
            hold = Trajectory(names, np.array([HOLD_TIME_S]), here_rad, np.zeros_like(here_rad), None)
            motion = self._policy.motion
            goal = self._robot.follow(hold, Tolerances(motion.path_tolerance_rad, motion.goal_tolerance_rad, 1.0))
        except RobotError:
            return None
        self._audit.record("stop_escalated", step="hold", joint_positions=sample.positions_rad)
        return goal

    async def _deactivate_commanding_controllers(self) -> list[str]:
        """Other arms and hands may share the controller manager, so only controllers that the policy knows count."""
        ours = {self._robot.arm_controller, *self._policy.controllers.allowlist}
        controllers = await self._robot.list_controllers()
        names = [c.name for c in controllers if c.commanding and c.state == "active" and c.name in ours]
        if names:
            self._audit.record("stop_escalated", step="deactivate", controllers=names)
            await self._robot.switch_controllers([], names)
        return names
