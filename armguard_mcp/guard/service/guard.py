"""The guard as a whole: its lifecycle, and the way in for every call."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from armguard_mcp import __version__
from armguard_mcp.contract.results import GuardState
from armguard_mcp.contract.wire import Caller, Catalogue, Failure, Job, Reply, Result
from armguard_mcp.envelope import Envelope
from armguard_mcp.errors import ArmguardError, InvalidRequest, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.controllers import active_names, stopped_broadcasters
from armguard_mcp.guard.recent import Recent
from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.service.catalogue import catalogue
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.service.dispatch import dispatch
from armguard_mcp.guard.service.plan_json import plan_json
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.policy import policy_hash
from armguard_mcp.policy.plausibility import check_against_robot
from armguard_mcp.scheduling import use_ordinary_priority
from armguard_mcp.text import one_line

logger = logging.getLogger(__name__)

FOLLOW_S = 0.1
PROMPT_POLL_S = 0.5
LEAVING_S = 3.0
MAX_PLAN_READERS = 64


class Guard:
    """Implements `GuardLink`. Everything here runs on one asyncio loop."""

    def __init__(self, context: Context) -> None:
        self.context, self.kernel = context, context.kernel
        #: Set if the guard can no longer watch the arm. Its owner must then shut it down.
        self.failed = asyncio.Event()
        self._catalogue = catalogue(context.policy)
        self._running: dict[str, tuple[Call, asyncio.Task[Reply]]] = {}
        self._ended_jobs: Recent[str, Reply] = Recent(64)
        self._abandoned: Recent[str, None] = Recent(256)
        self._reading_plan = asyncio.Lock()  # many readers at once would add up to one long turn of the loop
        self._plan_readers = 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Serve until the block ends, and stop the arm before leaving it."""
        kernel, policy = self.kernel, self.kernel.policy
        kernel.audit.record(
            "server_start",
            version=__version__,
            backend=kernel.robot.backend,
            tools=list(self.context.tools),
            policy_hash=policy_hash(policy),
            dry_run=policy.dry_run,
            estopped=kernel.latch.engaged,
        )
        if reason := kernel.latch.start_reason:
            event = kernel.latch.state.event
            kernel.audit.record("estop", reason=reason, source="server", estop_event=event, invalidated_plans=0)
        if kernel.latch.engaged:
            logger.warning("the e-stop is latched. `armguard status` says why, and `armguard reset` releases it")
        reading = self.context.scene.keep_reading(lambda: "arm" in kernel.activities.slots)
        for watching in (kernel.supervisor.run_at_rest(), reading):
            kernel.tasks.spawn(watching).add_done_callback(self._fail_if_broken)
        try:
            yield self
        finally:
            await self.deactivate("the guard is shutting down")
            await kernel.tasks.close()
            await self._close_workers()
            self.context.recorder.close()
            kernel.audit.record("server_stop")

    async def configure(self) -> None:
        """Wait for the robot, and check the policy against it."""
        context, kernel, policy = self.context, self.kernel, self.kernel.policy
        await self._wait_for("the robot", self._missing_of_the_robot)
        urdf = load_urdf(policy.robot.urdf) if policy.robot.urdf else parse_urdf(kernel.robot.description() or "")
        envelope = await _in_the_background(lambda: Envelope(policy, check_against_robot(policy, urdf)))
        arm = envelope.arm
        starts = context.worker.start(policy, arm), context.certifier.start(policy, arm)
        await asyncio.gather(*starts, context.recorder.use(envelope))
        await context.painter.start(policy, arm, lazily=True)
        context.scene.hand.use(arm.gripper)
        kernel.mode.envelope = envelope
        with contextlib.suppress(RobotError):  # the status tells of it, and nothing moves until it answers
            await context.scene.refresh()
        for note in (*envelope.notes, *protection(policy, [Kind.MOTION], kernel.observer.snapshot()).warnings):
            logger.info("%s", note)
        self._enter("inactive")

    async def activate(self) -> None:
        """Wait for the watchdog, and go into service."""
        self.kernel.mode.configured()
        await self._wait_for("the watchdog", self._missing_of_the_watchdog)
        self._enter("active")

    async def deactivate(self, why: str = "the guard was deactivated") -> None:
        """Stop the arm, void plans and approvals, and return once nothing actuates."""
        kernel = self.kernel
        if kernel.mode.state == "active":
            kernel.plans.void(why)
            if kernel.activities.slots or kernel.policy.tools.actuate:
                kernel.stops.stop(StopReason(StopCode.REQUESTED, why))
            else:  # a guard that only looks leaves other people's motions alone
                kernel.approvals.withdraw()
            self._enter("inactive")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LEAVING_S):
                for activity in list(kernel.activities):
                    await activity.ended.wait()
                await kernel.stops.release_controllers()
                await kernel.supervisor.settled()

    async def cleanup(self) -> None:
        """Forget the robot, and end the workers."""
        await self.deactivate()
        self.kernel.mode.envelope = None
        self._enter("unconfigured")
        await self._close_workers()

    def set_speed_override(self, fraction: float) -> None:
        """Scale the speed caps. Lowering them voids all plans, and stops a motion that is too fast for them."""
        kernel = self.kernel
        if not 0 < fraction <= 1:
            raise InvalidRequest(f"speed_override must be above 0 and at most 1, not {fraction}")
        lowered, kernel.mode.speed_override = fraction < kernel.mode.speed_override, fraction
        kernel.audit.record("speed_override", value=fraction)
        if lowered:
            kernel.plans.void("the speed override was lowered")
            arm = kernel.activities.slots.get("arm")
            if arm and arm.plan and arm.plan.certificate.verdict.speed_fraction > fraction:
                arm.interrupt(
                    StopReason(StopCode.REQUESTED, "the speed override was lowered below this motion's speed")
                )

    async def describe(self) -> Catalogue:
        return self._catalogue

    async def call(self, tool: str, arguments: Any, caller: Caller) -> Reply:
        call_id = caller.call_id
        if call_id in self._running or call_id in self._ended_jobs:
            return await self.follow(call_id)  # a repeated request must never move the arm twice
        call = Call(tool, arguments, caller, abandoned=call_id in self._abandoned)
        task = self.kernel.tasks.spawn(self._run(call))
        self._running[call_id] = call, task
        first: list[asyncio.Future[Any]] = [task, call.actuating]
        await asyncio.wait(first, return_when=asyncio.FIRST_COMPLETED)
        return task.result() if task.done() else Job(job_id=call_id)

    async def follow(self, job_id: str) -> Reply:
        if job_id in self._running:
            self._running[job_id][0].renew_lease(self.kernel.robot.now_s())
        return await self.observe(job_id)

    async def observe(self, job_id: str) -> Reply:
        """Follow a job without renewing its lease."""
        if job_id not in self._running:
            return self._ended_jobs.get(job_id) or Failure(
                error="the guard does not know this call; it may have restarted. Read get_safety_status"
            )
        call, task = self._running[job_id]
        await asyncio.wait([task], timeout=FOLLOW_S)
        return task.result() if task.done() else Job(job_id=job_id, progress=call.progress)

    async def abandon(self, call_id: str) -> None:
        self._abandoned[call_id] = None
        if call_id in self._running:
            self._running[call_id][0].abandoned = True
        for activity in self.kernel.activities:
            if activity.call.caller.call_id == call_id:
                activity.interrupt(StopReason(StopCode.REQUESTED, "the call was cancelled, or its client left"))
        self.kernel.approvals.withdraw(call_id)

    async def is_open(self, challenge_id: str) -> bool:
        return await self.kernel.approvals.is_open(challenge_id, PROMPT_POLL_S)

    async def read_plan(self, plan_id: str) -> Result | Failure:
        if self._plan_readers >= MAX_PLAN_READERS:
            return Failure(error=f"{MAX_PLAN_READERS} reads of a plan are already waiting. Try again shortly")
        self._plan_readers += 1
        try:
            async with self._reading_plan:
                return Result(text=await plan_json(self.kernel.plans.find(plan_id).certificate))
        except ArmguardError as error:
            return Failure(error=str(error))
        finally:
            self._plan_readers -= 1

    async def _run(self, call: Call) -> Reply:
        try:
            reply = await dispatch(self.context, call)
        finally:
            del self._running[call.caller.call_id]
        if call.actuating.done():
            self._ended_jobs[call.caller.call_id] = reply
        return reply

    async def _close_workers(self) -> None:
        await asyncio.gather(self.context.worker.close(), self.context.certifier.close(), self.context.painter.close())

    def _fail_if_broken(self, watching: asyncio.Task[None]) -> None:
        if not watching.cancelled():
            logger.error("the guard's own checks failed", exc_info=watching.exception())
            self.failed.set()
            why = "the guard's own checks failed; its log has the details"
            self.kernel.stops.trip(StopReason(StopCode.GUARD_FAILED, why))

    async def _missing_of_the_robot(self) -> list[str]:
        """A reflex silences every sensor. The guard starts without them then, or recovery would be out of reach."""
        robot, policy = self.kernel.robot, self.kernel.policy
        if robot.missing() and not robot.missing(sensors=False) and not robot.unsupported("recovery"):
            with contextlib.suppress(RobotError):
                controllers = await robot.list_controllers()
                # A driver that is still starting has not loaded them all yet.
                is_loaded = any(each.name == robot.arm_controller and each.state == "inactive" for each in controllers)
                is_silenced = active_names(controllers).isdisjoint(policy.ros2.broadcasters)
                if is_loaded and is_silenced and stopped_broadcasters(policy, controllers):
                    logger.warning("the robot is most likely in a reflex. Nothing moves until error_recovery is called")
                    return []
        return robot.missing()

    async def _missing_of_the_watchdog(self) -> list[str]:
        watchdog = self.kernel.observer.watchdog
        return [problem] if watchdog and (problem := watchdog.watchdog_problem()) else []

    async def _wait_for(self, what: str, missing: Callable[[], Awaitable[list[str]]]) -> None:
        timeout_s = self.kernel.policy.ros2.startup_timeout_s
        deadline_s = time.monotonic() + timeout_s
        while absent := await missing():
            if time.monotonic() > deadline_s:
                lines = "".join(f"\n  - {one_line(line)}" for line in absent)
                raise RobotError(f"{what} is not there after {timeout_s:g} s:{lines}")
            await asyncio.sleep(0.02)

    def _enter(self, state: GuardState) -> None:
        self.kernel.mode.state = state
        self.kernel.audit.record("lifecycle", state=state)
        logger.info("the guard is %s", state)


async def _in_the_background(build: Callable[[], Envelope]) -> Envelope:
    """Reading a robot's meshes can take seconds."""
    thread = ThreadPoolExecutor(1, initializer=use_ordinary_priority)
    try:
        return await asyncio.wrap_future(thread.submit(build))
    finally:
        thread.shutdown(wait=False)
