"""The one supervisor. It sends what was admitted, and runs that action's row of monitors until the measured end."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from armguard_mcp.audit import AuditLog
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import Action, Kind, Move, Reconfigure
from armguard_mcp.guard.safety.activities import Activities, Activity
from armguard_mcp.guard.safety.approvals import Approvals
from armguard_mcp.guard.safety.brake import Halt
from armguard_mcp.guard.safety.course import Course, JudgeRemainder
from armguard_mcp.guard.safety.loads import LoadHistory
from armguard_mcp.guard.safety.monitors import MONITORS
from armguard_mcp.guard.safety.monitors.monitor import Progress, Start
from armguard_mcp.guard.safety.observer import Observer
from armguard_mcp.guard.safety.plans import PlanStore
from armguard_mcp.guard.safety.ports import TorqueSample, WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.safety.stops import Stops
from armguard_mcp.guard.safety.watch import Permit, Watch
from armguard_mcp.guard.tasks import Tasks
from armguard_mcp.guard.timestamps import utc_text

logger = logging.getLogger(__name__)

PERIOD_S = 0.01
REST_PERIOD_S = 0.05
# After the process itself was held up, samples are waiting to be read. They get this long before they count as lost.
CATCH_UP_S = 0.005
GRIPPER_CANCEL_S = 1.0
RETRY_S = 1.0
SETTLED_WITHIN_S = 3.0


class Supervisor:
    """The `on_` methods belong to the thread that receives samples, and the rest to the loop."""

    def __init__(
        self,
        observer: Observer,
        activities: Activities,
        plans: PlanStore,
        approvals: Approvals,
        stops: Stops,
        audit: AuditLog,
        tasks: Tasks,
        judge_remainder: JudgeRemainder,
    ) -> None:
        self._observer, self._robot, self._activities, self._plans = observer, observer.robot, activities, plans
        self._approvals, self._stops, self._audit, self._tasks = approvals, stops, audit, tasks
        self._judge_remainder = judge_remainder
        self._loads = LoadHistory()
        # Replaced whole, never changed, since the receiving thread reads it.
        self._watches: dict[Activity, Watch] = {}
        self.moved_by_others_s = self._released_s = -math.inf
        self.rest: Snapshot | None = None
        self.uncommanded_motion_at: str | None = None
        self._robot.listen(self)

    def on_wrench(self, sample: WrenchSample) -> None:
        self._observer.sensors.on_wrench(sample)
        for watch in self._watches.values():
            if not watch.activity.ended.is_set():
                watch.on_wrench(sample)

    def on_joint_torques(self, sample: TorqueSample) -> None:
        self._observer.sensors.on_joint_torques(sample)
        for watch in self._watches.values():
            if not watch.activity.ended.is_set():
                watch.on_joint_torques(sample)

    def max_force_n(self, activity: Activity) -> float | None:
        """Return the highest force during a running activity, if force was measured throughout."""
        return watch.max_force_n if (watch := self._watches.get(activity)) else None

    async def run(self, permit: Permit) -> Halt | None:
        """Send the action, and watch it to its measured end. Return how the arm was stopped, if it was.

        The activity then holds the reasons. Force stays watched until it ends, or its next action is sent.
        """
        activity, action = permit.activity, permit.action
        watch = self._open(permit, action.kind)
        if action.may_cancel(permit.snapshot.hand, permit.snapshot.hand):
            activity.allow_cancel()
        self._activities.beat()
        if (goal := action.send(self._robot, permit.envelope.policy)) is None:
            watch.is_done = True
            return None
        activity.track(goal)
        if action.moves_arm:
            self.uncommanded_motion_at = None
        with self._failing_safe():
            await self._tick_until(watch, lambda: watch.is_done or bool(activity.reasons))
            if not action.moves_arm:
                await self._await_gripper(watch)
            elif activity.reasons:
                return await self.halt(activity)
            elif action.kind is Kind.SKILL:
                self._robot.cancel_arm_goals()  # it may have left one waiting
        self.check_rest()
        return None

    async def halt(self, activity: Activity) -> Halt:
        """Bring the arm to a measured standstill, while the sensing monitors go on and add their reasons."""
        is_blind = any(reason.code is StopCode.JOINTS_LOST for reason in activity.reasons)
        stopping = self._stops.brake.apply(self._activities.arm_goal(), blind=is_blind)
        if watch := self._watches.get(activity):
            stopping.add_done_callback(lambda _: activity.wake())
            await self._tick_until(watch, stopping.done)
            await self._conclude(watch)
        halt = await stopping
        self.check_rest()
        return halt

    def watch_reconfiguration(self, permit: Permit) -> None:
        """Watch a change to the controllers or the driver, which the caller makes next, until its activity ends."""
        activity, action = permit.activity, permit.action
        assert isinstance(action, Reconfigure)
        if action.hands_over_to:  # beforehand, so that a stop during the switch covers them
            self._activities.set_activated(self._activities.activated | action.hands_over_to)
            if not self._watches_a_controller():
                holder = Activity(Call(activity.call.tool, {}, activity.call.caller), "another controller")
                self._tasks.spawn(self._watch_controller(self._open(replace(permit, activity=holder), Kind.CONTROLLER)))
        watch = self._open(permit, Kind.MAINTENANCE)
        self._tasks.spawn(self._tick_until(watch, activity.ended.is_set))

    async def settled(self) -> None:
        """Wait until what is being stopped has ended, and all its reasons are known."""
        is_leaving = self._observer.mode.state != "active"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SETTLED_WITHIN_S):
                for activity in [each for each in (*self._activities, *self._watches) if each.reasons or is_leaving]:
                    await activity.ended.wait()
        await self._stops.brake.released()

    async def run_at_rest(self) -> None:
        """Run for as long as the guard does. The heartbeat comes from here, so it proves that this loop turns."""
        while True:
            self._activities.beat()
            self._approvals.expire()
            now = self.check_rest()
            self._approvals.withdraw_outdated(now)
            if (
                self._activities.activated
                and not self._watches_a_controller()
                and now.now_s - self._released_s > RETRY_S
            ):
                self._released_s = now.now_s
                self._tasks.spawn(self._stops.release_controllers())
            await asyncio.sleep(REST_PERIOD_S)

    def check_rest(self) -> Snapshot:
        """Run the monitors that never pause, and return the snapshot that they judged."""
        now, envelope = self._observer.observe(), self._observer.mode.envelope
        start = Start(self.rest or now)
        if envelope is None:
            self.rest = start.snapshot
            return now
        found = (monitor(envelope, Action(), start).check(now, Progress()) for monitor in MONITORS[Kind.REST])
        reasons = list(filter(None, found))
        is_commanded = bool(self._activities.arm_goal()) or self._stops.brake.is_applied
        if reasons or is_commanded or self.rest is None or self.rest.joints.problem or now.joints.problem:
            self.rest = now
        for reason in reasons:
            if reason.code is not StopCode.UNCOMMANDED_MOTION:
                self._stops.trip(reason)
            elif not is_commanded:
                self._note_uncommanded_motion(reason, now)
        return now

    def _open(self, permit: Permit, kind: Kind) -> Watch:
        envelope, action, now = permit.envelope, permit.action, permit.snapshot
        if kind is not Kind.MAINTENANCE:
            self._loads.begin(envelope, action, now)
        course = (
            Course(envelope, action.step, now, self._judge_remainder, self._tasks) if isinstance(action, Move) else None
        )
        start = Start(now, self._loads.lowest, self._loads.weight_n, self._loads.unloaded)
        watch = Watch(permit, kind, start, course, self._stops, self._watches.get(permit.activity))
        running = {activity: each for activity, each in self._watches.items() if not activity.ended.is_set()}
        self._watches = running | {permit.activity: watch}
        return watch

    async def _tick_until(self, watch: Watch, is_over: Callable[[], bool]) -> None:
        while not is_over():
            due_s = self._robot.now_s() + PERIOD_S
            await watch.activity.pause(PERIOD_S)
            if self._robot.now_s() > due_s + PERIOD_S:
                await asyncio.sleep(CATCH_UP_S)
            watch.tick(self._observer.observe())

    async def _await_gripper(self, watch: Watch) -> None:
        """Give a stopped gripper action time to end, and as long again if its cancel had to be held back."""
        activity, now_s = watch.activity, self._robot.now_s
        was_held_back, deadline_s = not activity.interruptible, now_s() + GRIPPER_CANCEL_S
        await self._tick_until(watch, lambda: watch.is_done or now_s() > deadline_s)
        if was_held_back and activity.interruptible:
            await self._tick_until(watch, lambda: watch.is_done or now_s() > deadline_s + GRIPPER_CANCEL_S)
        self._activities.beat()  # from here on the watchdog's cancel could only let go
        await self._conclude(watch)

    async def _conclude(self, watch: Watch) -> None:
        await asyncio.sleep(0)  # the last reasons reach the latch by way of the loop
        watch.publish_peaks()

    def _watches_a_controller(self) -> bool:
        return any(watch.kind is Kind.CONTROLLER and not each.ended.is_set() for each, watch in self._watches.items())

    async def _watch_controller(self, watch: Watch) -> None:
        """Others can move the arm through a controller that the guard activated. Once this ends, it is released."""
        activity, mode = watch.activity, self._observer.mode

        def is_over() -> bool:
            return bool(
                activity.reasons or mode.latch.engaged or mode.state != "active" or not self._activities.activated
            )

        try:
            with self._failing_safe():
                await self._tick_until(watch, is_over)
                if activity.reasons:
                    await self.halt(activity)
        finally:
            activity.ended.set()

    @contextlib.contextmanager
    def _failing_safe(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._stops.trip(StopReason(StopCode.GUARD_FAILED, "the guard failed while the robot was at work"))
            raise

    def _note_uncommanded_motion(self, reason: StopReason, now: Snapshot) -> None:
        voided, self.uncommanded_motion_at = self._plans.void(reason.text, stale=True), utc_text()
        if voided or now.now_s - self.moved_by_others_s > RETRY_S:  # one record for one stretch of motion
            detail = reason.violation.detail if reason.violation else {}
            self._audit.record("uncommanded_motion", **detail, invalidated_plans=voided)
            logger.warning("%s", reason.text)
        self.moved_by_others_s = now.now_s
        self._approvals.jobs.end("someone else moved the arm")
