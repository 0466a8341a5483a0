"""The state that all tools share, and the interlocks between them: slots, stops and the e-stop."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from armguard_mcp.audit import AuditError, AuditLog
from armguard_mcp.contract.results import GuardState, Source
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import Envelope
from armguard_mcp.errors import Refused, RobotError
from armguard_mcp.guard.approvals import Approvals
from armguard_mcp.guard.brake import Brake, Halt
from armguard_mcp.guard.calls import Activity, Call, Cause
from armguard_mcp.guard.catalogue import enabled_tools
from armguard_mcp.guard.contact import ContactMonitor
from armguard_mcp.guard.feeler import Feeler
from armguard_mcp.guard.hand import Hand
from armguard_mcp.guard.joints import Joints
from armguard_mcp.guard.latch import Latch
from armguard_mcp.guard.plans import PlanStore
from armguard_mcp.guard.ports import Planner, Robot, Watchdog
from armguard_mcp.guard.rate_limits import RateLimits
from armguard_mcp.guard.supervision import Supervision
from armguard_mcp.guard.things import Things
from armguard_mcp.guard.worker import Worker
from armguard_mcp.model.arm import Arm
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted

logger = logging.getLogger(__name__)

Slot = Literal["arm", "gripper"]
DISK_DEADLINE_S = 2.0


@dataclass(frozen=True)
class Model:
    """The robot as the policy was checked against it."""

    arm: Arm
    envelope: Envelope


@dataclass(frozen=True)
class Parts:
    """What a guard is made of. `clock` times plans, prompts and rate limits; sensors always use the steady clock."""

    policy: Policy
    robot: Robot
    latch: Latch
    audit: AuditLog
    worker: Worker
    watchdog: Watchdog | None = None
    planner: Planner | None = None
    #: Names another guard that answers under this one's name, if there is one.
    rival: Callable[[], str | None] = lambda: None
    clock: Callable[[], float] = time.monotonic


class Core:
    def __init__(self, parts: Parts) -> None:
        self.policy = policy = parts.policy
        self.robot = parts.robot
        self.latch = parts.latch
        self.audit = parts.audit
        self.worker = parts.worker
        self.watchdog = parts.watchdog
        self.planner = parts.planner
        self.rival = parts.rival
        self.tools = enabled_tools(policy)
        self.plans = PlanStore(policy.motion.plan_ttl_s, parts.clock)
        self.rate_limits = RateLimits(policy, parts.clock)
        self.approvals = Approvals(policy, self.latch, self.audit, parts.clock)
        self.joints = Joints(self.robot, policy.ros2.joint_state_max_age_s)
        self.hand = Hand(self.robot, policy)
        self.things = Things(self.robot, self.hand, policy)
        self.contact = ContactMonitor(policy, self.robot.now_s)
        self.feeler = Feeler()
        self.brake = Brake(policy, self.robot, self.joints, self.audit, lambda why: self.estop(why, "server"))
        self.robot.listen(self.contact)

        self.state: GuardState = "unconfigured"
        self.model: Model | None = None
        self.slots: dict[Slot, Activity] = {}
        #: Commanding controllers that the guard activated, other than the trajectory controller.
        self.activated: set[str] = set()
        self.speed_override = 1.0
        self.last_violation: Violation | None = None
        self.last_result: str | None = None
        self.uncommanded_motion_at: str | None = None
        self.rest_rad: tuple[float, ...] | None = None
        self.tasks: set[asyncio.Task[Any]] = set()

    def configured(self) -> Model:
        if self.model is None:
            raise Refused("the guard is unconfigured: it has not connected to the robot yet")
        return self.model

    def require_ready(self) -> Model:
        """Refuse to plan or actuate unless the guard is active and not latched."""
        if self.latch.engaged:
            raise Refused("the e-stop is latched; get_safety_status says why. A human must approve reset_estop")
        if self.state != "active":
            raise Refused(f"the guard is {self.state}, and only an active one plans or moves. Ask the operator")
        return self.configured()

    def require_control(self) -> Model:
        """Refuse to actuate, too, while something else could command the arm or nothing would stop it."""
        model = self.require_ready()
        if self.brake.is_applied:
            raise Refused("the arm is still being stopped. Try again in a second")
        if doubts := self.doubts():
            raise Refused("; ".join(doubts))
        return model

    def doubts(self) -> list[str]:
        watchdog_problem = self.watchdog.watchdog_problem() if self.watchdog else None
        return [*self.robot.conflicts(), *filter(None, [watchdog_problem, self.rival()])]

    @contextlib.contextmanager
    def claim(self, slot: Slot, call: Call, label: str) -> Iterator[Activity]:
        """Take a slot before any check, so that a stop always finds the call."""
        if busy := self.slots.get(slot):
            raise Refused(f"{busy.label} is running. Wait for it, or call stop_motion")
        activity = self.slots[slot] = Activity(call, label)
        if call.abandoned:
            activity.interrupt(Cause("the call was cancelled"))
        try:
            yield activity
        finally:
            del self.slots[slot]
            activity.ended.set()
            if activity.committed:
                self._declare_actuation()

    async def commit(self, activity: Activity, event: str, **fields: object) -> None:
        """Put an actuation on disk. Check `activity.cause` afterwards, with no await before the command."""
        call = activity.call
        activity.committed = True
        self._declare_actuation()
        try:
            await self.audit.commit(event, tool=call.tool, client=call.caller.client, **fields)
        except AuditError as error:
            raise Refused(f"{error}. Nothing moves without its record") from None
        if not await self.latch.saved(DISK_DEADLINE_S):
            raise Refused("the latch file cannot be written, so a crash would go unnoticed. Nothing was done")
        if not await call.become_job(self.policy.ros2.gateway_lease_s):
            self.lose_caller(activity)

    def lose_caller(self, activity: Activity) -> None:
        activity.call.abandoned = True
        activity.interrupt(Cause("the gateway fell silent", fault=True))

    def beat(self) -> None:
        if self.watchdog:
            arm, gripper = self.slots.get("arm"), self.slots.get("gripper")
            # A skill may stream to the controller, and nobody would be left to see whether a cancel stops that.
            skill = bool(arm and arm.committed and arm.skill)
            self.watchdog.beat(
                Supervision(
                    moving=bool(arm and arm.committed and arm.plan),
                    gripper_action=bool(gripper and gripper.committed and gripper.interruptible),
                    controllers=tuple(sorted(self.activated | ({self.robot.arm_controller} if skill else set()))),
                    skill=skill,
                )
            )

    def stop(self, cause: Cause) -> asyncio.Future[Halt] | None:
        """Stop the arm and the gripper, whoever moves them. A dry run commands nothing, so it returns None."""
        for activity in self.slots.values():
            activity.interrupt(cause)
        arm = self.slots.get("arm")
        halt = None if self.policy.dry_run else self.brake.apply(arm.goal if arm else None)
        if stray := self.hand.stray():
            stray.cancel()
        self.approvals.withdraw()
        return halt

    def estop(self, reason: str, source: Source, *, violation: Violation | None = None, **fields: object) -> None:
        shown = reason if source == "server" else f"by the {source}"
        voided = self.plans.void("e-stop")
        try:
            self.stop(Cause(f"e-stop: {shown}", fault=source == "server", violation=violation))
        finally:  # a stop that could not be sent needs its latch all the more
            self.latch.engage(reason, source, force_violation=bool(violation and violation.code.endswith("_LIMIT")))
            self.last_violation = violation or self.last_violation
            self.spawn(self.release_controllers())
            event = self.latch.state.event
            self.audit.record(
                "estop", reason=reason, source=source, estop_event=event, invalidated_plans=voided, **fields
            )
            logger.warning("E-STOP #%d (%s): %s", event, source, quoted(reason, 500))

    def fault(self, activity: Activity | None, cause: Cause) -> None:
        """Act on something that went wrong: stop the activity, and latch if the cause calls for it."""
        if activity:
            activity.interrupt(cause)
        self.last_violation = cause.violation or self.last_violation
        if cause.latches:
            self.estop(cause.text, "server", violation=cause.violation)

    def reset(self, **fields: object) -> None:
        event = self.latch.state.event
        self.latch.release()
        self.approvals.withdraw()
        self.audit.record("estop_reset", estop_event=event, **fields)
        logger.warning("e-stop #%d was reset", event)

    async def release_controllers(self) -> None:
        """Deactivate what the guard activated. What fails stays listed, so that it is tried again."""
        names = set(self.activated)
        if not names:
            return
        try:
            active = [c.name for c in await self.robot.list_controllers() if c.state == "active" and c.name in names]
            if active:
                self.audit.record("controllers_released", controllers=active)
                await self.robot.switch_controllers([], active)
        except RobotError as error:
            logger.error("could not deactivate %s: %s", ", ".join(sorted(names)), error.why)
        else:
            if "arm" not in self.slots:  # a switch under way may yet activate them
                self.set_activated(self.activated - names)

    def set_activated(self, names: set[str]) -> None:
        """The watchdog and the crash marker must follow every change."""
        if names != self.activated:
            self.activated = names
            self._declare_actuation()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    def _declare_actuation(self) -> None:
        labels = [activity.label for activity in self.slots.values() if activity.committed]
        self.latch.set_actuating((*labels, *(f"the use of {name}" for name in sorted(self.activated))))
        self.beat()
