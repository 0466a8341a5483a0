"""One row of monitors at work on one actuation."""

import asyncio
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.safety.actions import Action, Kind, RunSkill
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.course import Course
from armguard_mcp.guard.safety.monitors import MONITORS
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress, Start
from armguard_mcp.guard.safety.ports import TorqueSample, WrenchSample
from armguard_mcp.guard.safety.reasons import OVERLOADS, StopCode, StopReason
from armguard_mcp.guard.safety.sensors import RestDetector, wrench_defect
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.safety.stops import Stops


@dataclass(frozen=True)
class Permit:
    """The gate's word that an action passed every check at `snapshot`."""

    envelope: Envelope
    activity: Activity
    action: Action
    snapshot: Snapshot


class Watch:
    """The `on_` methods belong to the thread that receives samples, and the rest to the loop.

    Attributes:
        is_done: The goal has its outcome and, if it moves the arm, the arm has come to rest.
        max_force_n: The highest force since the activity's first action, or None if one went on with no wrench.
    """

    def __init__(
        self, permit: Permit, kind: Kind, start: Start, course: Course | None, stops: Stops, earlier: "Watch | None"
    ) -> None:
        self.activity, self.kind, self.course = permit.activity, kind, course
        self._action, self._start, self._stops = permit.action, permit.snapshot, stops
        self._policy = permit.envelope.policy
        self._monitors = [monitor(permit.envelope, permit.action, start) for monitor in MONITORS[kind]]
        self._loop, self._lock = asyncio.get_running_loop(), threading.Lock()
        self._first: dict[Monitor[Any], StopReason] = {}
        self._peaks: dict[Monitor[Any], StopReason] = {}
        self._rest, self._outcome_s = RestDetector(), math.inf
        self._wrench = wrench = permit.snapshot.wrench.usable
        self._torques = permit.snapshot.torques.usable
        self._peak_n: float = max(math.hypot(*wrench.force_n) if wrench else 0.0, earlier._peak_n if earlier else 0.0)
        self._was_blind: bool = wrench is None or bool(earlier and earlier._was_blind)
        self.is_done = False

    @property
    def max_force_n(self) -> float | None:
        return None if self._was_blind else self._peak_n

    def on_wrench(self, sample: WrenchSample) -> None:
        self._wrench = sample
        self._judge(lambda monitor: monitor.on_wrench(sample))
        if not wrench_defect(sample):
            self._peak_n = max(self._peak_n, math.hypot(*sample.force_n))

    def on_joint_torques(self, sample: TorqueSample) -> None:
        self._torques = sample
        self._judge(lambda monitor: monitor.on_joint_torques(sample))

    def tick(self, now: Snapshot) -> None:
        """Run every monitor, so that each reason is found, not only the first."""
        activity, goal = self.activity, self.activity.goal
        outcome = goal.outcome.result() if goal and goal.outcome.done() else None
        self._outcome_s = min(self._outcome_s, now.now_s) if outcome else math.inf
        at_rest = bool(outcome and (joints := now.joints.usable) and self._rest.is_at_rest(joints))
        if self.course and not activity.reasons:
            self.course.advance(now)
            activity.call.progress = self._action.share_done(self.course.share_done)
        elif isinstance(self._action, RunSkill):
            activity.call.progress = min(
                0.9, (now.now_s - self._start.now_s) / self._policy.skills[self._action.name].timeout_s
            )
        progress = Progress(
            elapsed_s=now.now_s - self._start.now_s,
            accepted=bool(goal and goal.accepted),
            outcome=outcome,
            since_outcome_s=max(0.0, now.now_s - self._outcome_s),
            at_rest=at_rest,
            caller_silent_s=activity.call.silent_for_s(now.now_s),
            course=self.course,
        )
        self._judge(lambda monitor: None if monitor in self._first else monitor.check(now, progress))
        self._was_blind |= now.wrench.usable is None and not activity.reasons
        self.is_done = at_rest or bool(outcome and not self._action.moves_arm)
        if activity.action is self._action and self._action.may_cancel(self._start.hand, now.hand):
            activity.allow_cancel()

    def publish_peaks(self) -> None:
        """Have every text that tells of an overload give its peak."""
        for monitor in list(self._peaks):
            first, self._first[monitor] = self._first[monitor], self._peaks.pop(monitor)
            self.activity.revise(first, self._first[monitor])
            self._stops.revise(first, self._first[monitor])

    def _judge(self, ask: Callable[[Monitor[Any]], StopReason | None]) -> None:
        is_ending = self.is_done or bool(self.activity.reasons)
        for monitor in self._monitors:
            if monitor.outlasts_the_goal or not is_ending:
                try:
                    reason = ask(monitor)
                except Exception as error:
                    reason = StopReason(
                        StopCode.GUARD_FAILED, f"the monitor {type(monitor).__name__} failed: {error!r}"
                    )
                if reason:
                    self._found(monitor, reason)

    def _found(self, monitor: Monitor[Any], reason: StopReason) -> None:
        with self._lock:
            is_new = monitor not in self._first
            if is_new:
                self._first[monitor] = reason
            elif reason.code in OVERLOADS and _size(reason) > _size(self._peaks.get(monitor, self._first[monitor])):
                self._peaks[monitor] = reason
        if is_new:
            if reason.code in OVERLOADS or reason.code is StopCode.REFLEX:
                self.activity.collision = self.activity.collision or (self._wrench, self._torques)
            self.activity.interrupt(reason)
            self._loop.call_soon_threadsafe(self._report, reason)

    def _report(self, reason: StopReason) -> None:
        self.activity.call.abandoned |= reason.code is StopCode.CALLER_LOST
        self._stops.note_violation(reason.violation)
        if reason.latches(has_proven_path=self.kind not in (Kind.SKILL, Kind.CONTROLLER)):
            self._stops.trip(reason)


def _size(reason: StopReason) -> float:
    return float(reason.violation.detail["value"]) if reason.violation else 0.0
