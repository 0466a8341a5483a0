"""The force monitor. Each sample is judged on the thread that receives it, so nothing queues before a stop."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.errors import Refused, RobotError
from armguard_mcp.guard.calls import Cause
from armguard_mcp.guard.gauge import Gauge
from armguard_mcp.guard.ports import TorqueSample, WrenchSample
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

FORCE_SLACK_N = 1.0
TORQUE_SLACK_NM = 0.2
JOINT_TORQUE_SLACK_NM = 1.0

BLANK = "the wrench is blank (exactly zero), as it is near a singularity"
_NOT_FINITE = "the wrench is not finite"


@dataclass
class Watch:
    """One stretch of monitoring. `on_breach` is called on the receiving thread."""

    on_breach: Callable[[Cause], None]
    blank_allowed: bool
    had_torques: bool
    max_force_n: float | None = None
    tripped: bool = False
    lost: bool = False
    #: Given each usable sample, after the limits have judged it.
    on_wrench: Callable[[WrenchSample], None] | None = None


class ContactMonitor:
    def __init__(self, policy: Policy, now_s: Callable[[], float]) -> None:
        self._now_s = now_s
        self._rules = policy.force
        self._timeout_s = policy.force.wrench_timeout_s
        self._force = Gauge("FORCE_LIMIT", "force", "N", self._rules.max_contact_force_n, FORCE_SLACK_N)
        self._torque = Gauge("TORQUE_LIMIT", "torque", "N·m", self._rules.max_contact_torque_nm, TORQUE_SLACK_NM)
        self._joints = [
            Gauge("JOINT_TORQUE_LIMIT", f"torque at {name}", "N·m", math.inf, JOINT_TORQUE_SLACK_NM)
            for name in policy.robot.joint_names
        ]
        self._wrench: WrenchSample | None = None
        self._torques: TorqueSample | None = None
        self._defect: str | None = "no wrench has been received"
        self._wrench_new_s = self._torques_new_s = -math.inf
        self._watch: Watch | None = None

    def on_wrench(self, sample: WrenchSample) -> None:
        before, self._wrench = self._wrench, sample
        force_n, torque_nm = math.hypot(*sample.force_n), math.hypot(*sample.torque_nm)
        defect = _NOT_FINITE if not math.isfinite(force_n + torque_nm) else None if force_n or torque_nm else BLANK
        self._defect = defect
        # A live estimate is never the same twice; one that is comes from a driver that repeats itself.
        if before is None or (
            sample.stamp_s != before.stamp_s
            and (sample.force_n, sample.torque_nm) != (before.force_n, before.torque_nm)
        ):
            self._wrench_new_s = sample.received_s
        watch = self._watch
        if defect is None:
            if watch:
                watch.max_force_n = max(force_n, watch.max_force_n or 0.0)
            self._judge(watch, (self._force, self._torque), (force_n, torque_nm))
            if watch and watch.on_wrench:
                watch.on_wrench(sample)
        elif watch and not watch.lost and not self._tolerated(defect, watch.blank_allowed):
            watch.lost = True
            watch.on_breach(_lost(defect))

    def on_joint_torques(self, sample: TorqueSample) -> None:
        before, self._torques = self._torques, sample
        if math.isfinite(sum(sample.torques_nm)):
            if before is None or (sample.stamp_s != before.stamp_s and sample.torques_nm != before.torques_nm):
                self._torques_new_s = sample.received_s
            self._judge(self._watch, self._joints, [abs(torque_nm) for torque_nm in sample.torques_nm])

    def wrench_problem(self) -> str | None:
        """Say why the wrench cannot be relied on, if it cannot."""
        if self._defect or self._wrench is None:
            return self._defect
        if self._now_s() - self._wrench_new_s <= self._timeout_s:
            return None
        state = "silent" if self._now_s() - self._wrench.received_s > self._timeout_s / 2 else "frozen"
        return f"the wrench has been {state} for over {self._timeout_s:g} s"

    def usable_wrench(self) -> WrenchSample | None:
        sample = self._wrench
        usable = sample and not self.wrench_problem() and math.isfinite(sum(sample.force_n) + sum(sample.torque_nm))
        return sample if usable else None

    def note(self) -> str | None:
        """Return what a plan summary or a prompt must say about force monitoring, if it is less than whole."""
        problem = self.wrench_problem()
        if not self._rules.require_wrench:
            now = "force is NOT monitored now" if problem else "force is monitored only while a wrench arrives"
            return f"force.require_wrench is false: the arm moves without a wrench, and {now}."
        return f"force monitoring is unavailable: {problem}." if problem else None

    def admit(self, arm: Arm, path_rad: Array, *, blank_allowed: bool) -> None:
        """Refuse a motion that could not be monitored, or that would press on where the last one was stopped."""
        problem = self.wrench_problem()
        if problem and not self._tolerated(problem, blank_allowed):
            raise RobotError(f"{problem}. Nothing moves without force monitoring")
        wedged = [gauge for gauge in self._gauges() if gauge.is_wedged()]
        if wedged and not self._leads_away(arm, path_rad):
            raise Refused(
                f"the {wedged[0].name} is {wedged[0].value:.1f} {wedged[0].unit}, over its limit of "
                f"{wedged[0].limit:.1f}, and rose during the last try. Only a move straight away from the contact runs"
            )

    @contextlib.contextmanager
    def watching(
        self, arm: Arm, path_rad: Array, on_breach: Callable[[Cause], None], *, blank_allowed: bool = False
    ) -> Iterator[Watch]:
        for gauge, limit_nm in zip(self._joints, self._joint_limits_nm(arm, path_rad), strict=True):
            gauge.limit = limit_nm
        loaded = any(gauge.value > gauge.limit for gauge in self._gauges())
        retreating = loaded and self._leads_away(arm, path_rad)
        for gauge in self._gauges():
            gauge.begin(retreating=retreating)
        self._watch = watch = Watch(on_breach, blank_allowed, had_torques=self._torques_are_fresh())
        try:
            yield watch
        finally:
            if self._watch is watch:
                self._watch = None

    def loss(self, watch: Watch) -> Cause | None:
        """Notice what no sample can report: that samples have stopped."""
        problem = self.wrench_problem()
        if problem and not self._tolerated(problem, watch.blank_allowed):
            return _lost(problem)
        if watch.had_torques and self._rules.require_wrench and not self._torques_are_fresh():
            return _lost(f"the external joint torques have been stale for over {self._timeout_s:g} s")
        return None

    def overload(self) -> Violation | None:
        """Return the contact limit that is exceeded now, if one is."""
        return next((gauge.violation() for gauge in (self._force, self._torque) if gauge.value > gauge.limit), None)

    def _gauges(self) -> list[Gauge]:
        return [self._force, self._torque, *self._joints]

    def _torques_are_fresh(self) -> bool:
        return self._now_s() - self._torques_new_s <= self._timeout_s

    def _tolerated(self, problem: str, blank_allowed: bool) -> bool:
        return not self._rules.require_wrench or (problem == BLANK and blank_allowed and self._torques_are_fresh())

    def _judge(self, watch: Watch | None, gauges: Sequence[Gauge], values: Sequence[float]) -> None:
        for gauge, value in zip(gauges, values, strict=True):
            if gauge.read(value, watched=watch is not None) and watch and not watch.tripped:
                watch.tripped = True
                violation = gauge.violation()
                watch.on_breach(Cause(violation.message, fault=True, latches=True, violation=violation))

    def _joint_limits_nm(self, arm: Arm, path_rad: Array) -> list[float]:
        """Unless the policy sets them: the most that a wrench within the contact limits could load each joint."""
        if self._rules.max_joint_torques_nm:
            return list(self._rules.max_joint_torques_nm)
        levers_m = np.linalg.norm(arm.jacobian(path_rad)[:, :3], axis=1).max(axis=0)
        limits_nm: list[float] = (self._force.limit * levers_m + self._torque.limit).tolist()
        return limits_nm

    def _leads_away(self, arm: Arm, path_rad: Array) -> bool:
        """Whether the path yields to the load all the way. A positive load is the robot pushing on its surroundings."""
        wrench, torques = self.usable_wrench(), self._torques
        if wrench and wrench.frame_id in arm.frames:
            rotation = arm.frame_pose(wrench.frame_id, path_rad[0])[:3, :3]
            load = np.concatenate([rotation @ wrench.force_n, rotation @ wrench.torque_nm])
            load_nm = load @ arm.jacobian(path_rad[:-1])
        elif torques and self._torques_are_fresh():
            load_nm = np.array(torques.torques_nm)
        else:
            return False
        work_j = (load_nm * np.diff(path_rad, axis=0)).sum(axis=1)
        return bool(work_j.sum() < 0 and work_j.clip(min=0).sum() < 1e-4)


def _lost(problem: str) -> Cause:
    return Cause(problem, fault=True, violation=Violation(code="WRENCH_LOST", severity="hard", message=problem))
