"""What the guard has set going: the two slots, and the controllers that it activated.

The crash marker in the latch and the watchdog's heartbeat follow every change.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.errors import Refused
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import Action, Kind
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.ports import Controller, Goal, Robot, TorqueSample, Watchdog, WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.supervision import Supervision

logger = logging.getLogger(__name__)

Slot = Literal["arm", "gripper"]


class Busy(Refused):
    """A refusal that passes by itself, and so leaves a plan usable."""


class Activity:
    """One call's hold on the arm or the gripper, from before its first check until its measured end.

    Attributes:
        plan: The plan that it runs, if any.
        action: What it is doing, or seeks to. A pick or a place does several things in turn.
        reasons: Every reason found to stop it, oldest first.
        approval: Who allowed it: "policy", "human", "job" or "no_elicitation_client".
        collision: The last samples as a load passed its limit, or before a reflex.
        warnings: The soft violations that the approval covers.
        committed: Its record is on disk, or on its way there.
        sent: Something has gone to the robot.
    """

    def __init__(self, call: Call, label: str) -> None:
        self.call, self.label = call, label
        self.plan: Plan | None = None
        self.action = Action()
        self.goal: Goal | None = None
        self.reasons: tuple[StopReason, ...] = ()
        self.approval = "policy"
        self.warnings: list[Violation] = []
        self.collision: tuple[WrenchSample | None, TorqueSample | None] | None = None
        self.committed = False
        self.sent = False
        self._cancel_is_safe = True
        self.ended = asyncio.Event()
        self._woken = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()

    @property
    def cause(self) -> str:
        """All the reasons, as text."""
        return "; ".join(reason.text for reason in self.reasons)

    @property
    def failed(self) -> bool:
        """Whether a fault cut it short. A stop that was asked for stays an ordinary result if it has to escalate."""
        return any(reason.is_fault and reason.code is not StopCode.STOP_UNCONFIRMED for reason in self.reasons)

    @property
    def interruptible(self) -> bool:
        """Whether a cancel would end the goal, and not let go of something that the gripper holds."""
        return self._cancel_is_safe and not (self.goal and self.goal.outcome.done())

    def begin(self, action: Action) -> None:
        """Turn to the next action. A gripper's is not cancelled until `allow_cancel` says that this is safe."""
        self.action, self.goal, self._cancel_is_safe = action, None, action.kind is not Kind.GRIPPER

    def allow_cancel(self) -> None:
        """From now on a cancel lets go of nothing. One that was held back is sent."""
        was_safe, self._cancel_is_safe = self._cancel_is_safe, True
        if self.reasons and not was_safe:
            self._cancel()

    def interrupt(self, reason: StopReason) -> None:
        """Cancel the goal at once, from any thread. The reason is kept, unless one with its code already is."""
        with self._lock:
            if all(known.code is not reason.code for known in self.reasons):
                self.reasons += (reason,)
        self._cancel()
        self._loop.call_soon_threadsafe(self._woken.set)

    def go_on(self) -> None:
        """A touch has ended as it should, and the plan has more steps."""
        with self._lock:
            self.reasons = tuple(reason for reason in self.reasons if reason.code is not StopCode.CONTACT)

    def revise(self, first: StopReason, peak: StopReason) -> None:
        """Put the peak of a load in place of the sample that tripped its limit."""
        with self._lock:
            self.reasons = tuple(peak if reason is first else reason for reason in self.reasons)

    def track(self, goal: Goal) -> None:
        """Take charge of a goal that was just sent. An interruption on another thread may have beaten it."""
        with self._lock:
            self.goal, self.sent = goal, True
        goal.outcome.add_done_callback(lambda _: self.wake())
        if self.reasons:
            self._cancel()

    def wake(self) -> None:
        """End the pause, on the loop."""
        self._woken.set()

    async def pause(self, period_s: float) -> None:
        """Sleep, but no longer than until an interruption or the goal's outcome."""
        timer = self._loop.call_later(period_s, self._woken.set)
        await self._woken.wait()
        timer.cancel()
        self._woken.clear()

    def _cancel(self) -> None:
        if (goal := self.goal) and self.interruptible:
            try:
                goal.cancel()
            except Exception:  # the latch and the brake must still follow
                logger.exception("a cancel could not be sent")


class Activities:
    """The slots, and what the guard did to the controllers.

    Attributes:
        activated: The commanding controllers that the guard activated, other than the trajectory controller.
        left_active: The controllers that a switch left active, if it left none in command and none has been since.
        on_cut_short: Is told when a stop or a fault has ended an activity.
    """

    def __init__(self, robot: Robot, latch: Latch, watchdog: Watchdog | None) -> None:
        self._robot, self._latch, self._watchdog = robot, latch, watchdog
        self.slots: dict[Slot, Activity] = {}
        self.activated: frozenset[str] = frozenset()
        self.left_active: frozenset[str] | None = None
        self.on_cut_short: Callable[[], None] = lambda: None

    def __iter__(self) -> Iterator[Activity]:
        return iter(dict.fromkeys(self.slots.values()))

    @contextlib.contextmanager
    def claim(self, slot: Slot, call: Call, label: str) -> Iterator[Activity]:
        """Take a slot before any check, so that a stop always finds the call."""
        activity = Activity(call, label)
        self.extend(activity, slot)
        if call.abandoned:
            activity.interrupt(StopReason(StopCode.REQUESTED, "the call was cancelled"))
        try:
            yield activity
        finally:
            self.slots = {name: holder for name, holder in self.slots.items() if holder is not activity}
            activity.ended.set()
            if activity.committed:
                self.announce()
                if any(reason.code is not StopCode.CONTACT for reason in activity.reasons):
                    self.on_cut_short()

    def extend(self, activity: Activity, slot: Slot) -> None:
        """Give an activity this slot too, until it ends."""
        if busy := self.slots.get(slot):
            raise Busy(f"{busy.label} is running. Wait for it, or call stop_motion")
        self.slots[slot] = activity

    def set_activated(self, names: frozenset[str]) -> None:
        if names != self.activated:
            self.activated = names
            self.announce()

    def keep_activated(self, listed: Iterable[Controller]) -> None:
        """Forget those that are no longer active."""
        active = [each for each in listed if each.state == "active"]
        self.set_activated(self.activated & {each.name for each in active})
        if any(each.commanding for each in active):
            self.left_active = None

    def arm_goal(self) -> Goal | None:
        """Return the guard's own goal that moves the arm, if it has one."""
        arm = self.slots.get("arm")
        return arm.goal if arm and arm.action.moves_arm else None

    def interrupt_unapproved(self) -> None:
        """After a human's "no", stop the plan that is under way unless a human approved it."""
        arm = self.slots.get("arm")
        if arm and arm.committed and arm.plan and arm.approval != "human":
            arm.interrupt(StopReason(StopCode.DECLINED, "a human declined a motion, and no human approved this one"))

    def announce(self) -> None:
        """Tell the latch and the watchdog what is under way."""
        labels = [activity.label for activity in self if activity.committed]
        self._latch.set_actuating((*labels, *(f"the use of {name}" for name in sorted(self.activated))))
        self.beat()

    def beat(self) -> None:
        """Tell the watchdog that the guard is alive, and what to stop once it is not."""
        if self._watchdog is None:
            return
        running = {activity.action.kind: activity for activity in self if activity.committed}
        gripper, skill = running.get(Kind.GRIPPER), Kind.SKILL in running
        # A skill may stream to the controller, and nobody would be left to see whether a cancel stops that.
        controllers = self.activated | ({self._robot.arm_controller} if skill else set())
        self._watchdog.beat(
            Supervision(
                moving=any(kind in running for kind in (Kind.MOTION, Kind.TOUCH, Kind.STROKE)),
                gripper_action=bool(gripper and gripper.interruptible),
                controllers=tuple(sorted(controllers)),
                skill=skill,
            )
        )
