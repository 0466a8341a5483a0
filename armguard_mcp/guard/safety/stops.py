"""Stop, e-stop and reset. Whoever stops the arm, and for whatever reason, comes through here."""

import asyncio
import logging

from armguard_mcp.audit import AuditLog
from armguard_mcp.contract.results import Source
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.activities import Activities
from armguard_mcp.guard.safety.approvals import Approvals
from armguard_mcp.guard.safety.brake import Brake, Halt
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.safety.observer import Observer
from armguard_mcp.guard.safety.plans import PlanStore
from armguard_mcp.guard.safety.reasons import OVERLOADS, StopCode, StopReason
from armguard_mcp.guard.tasks import Tasks
from armguard_mcp.guard.timestamps import utc_text
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted

logger = logging.getLogger(__name__)


def estop_by(source: Source) -> StopReason:
    """Return the reason that an e-stop gives to what it interrupts."""
    return StopReason(StopCode.REQUESTED, f"e-stop: by the {source}")


class Stops:
    """Call it on the loop. `last_violation` is the last hard one since a plan was accepted, and when it came."""

    def __init__(
        self,
        policy: Policy,
        observer: Observer,
        activities: Activities,
        plans: PlanStore,
        approvals: Approvals,
        latch: Latch,
        audit: AuditLog,
        tasks: Tasks,
    ) -> None:
        self._policy, self._observer, self._robot, self._activities = policy, observer, observer.robot, activities
        self._plans, self._approvals, self._latch, self._audit, self._tasks = plans, approvals, latch, audit, tasks
        self.brake = Brake(policy, self._robot, observer.sensors, audit, self.trip)
        self.last_violation: Violation | None = None
        self.last_violation_at: str | None = None
        self._releasing = asyncio.Lock()

    def stop(self, reason: StopReason) -> asyncio.Future[Halt] | None:
        """Stop the arm and the gripper, whoever moves them. A dry run commands nothing, so it returns None."""
        for activity in self._activities:
            activity.interrupt(reason)
        halt = None if self._policy.dry_run else self.brake.apply(self._activities.arm_goal())
        if unconfirmed := self._observer.surroundings.view()[0].unconfirmed_goal:
            unconfirmed.cancel()
        self._approvals.withdraw()
        return halt

    def estop(self, text: str, source: Source, **fields: object) -> None:
        """Stop and latch, because the agent or an operator asks."""
        self._latch_with(estop_by(source), text, source, fields)

    def trip(self, reason: StopReason) -> None:
        """Stop and latch, for a reason of the guard's own."""
        self.note_violation(reason.violation)
        stop = StopReason(reason.code, f"e-stop: {reason.text}", reason.violation)
        self._latch_with(stop, reason.text, "server", {"stop_code": reason.code.name})

    def note_violation(self, violation: Violation | None) -> None:
        """Keep a violation for the status."""
        if violation:
            self.last_violation, self.last_violation_at = violation, utc_text()

    def forget_violation(self) -> None:
        """Work has gone on."""
        self.last_violation = self.last_violation_at = None

    def revise(self, first: StopReason, peak: StopReason) -> None:
        """Once the arm stands, have the latch and the status give a load's peak, not the sample that tripped."""
        self._latch.reword(first.text, peak.text)
        if self.last_violation is first.violation:
            self.last_violation = peak.violation
        self._audit.record("peak_load", reason=peak.text, stop_code=peak.code.name)

    def reset(self, **fields: object) -> None:
        """Release the latch. The caller has a human's approval, which `fields` put on record."""
        event = self._latch.state.event
        self._latch.release()
        self._approvals.withdraw()
        self._audit.record("estop_reset", estop_event=event, **fields)
        logger.warning("e-stop #%d was reset", event)

    async def release_controllers(self) -> None:
        """Deactivate what the guard activated. What fails stays listed, so that it is tried again."""
        async with self._releasing:  # a second strict switch for the same controller would fail
            await self._release()

    async def _release(self) -> None:
        if not (names := self._activities.activated):
            return
        try:
            active = [c.name for c in await self._robot.list_controllers() if c.state == "active" and c.name in names]
            if active:
                self._audit.record("controllers_released", controllers=active)
                await self._robot.switch_controllers([], active)
        except RobotError as error:
            logger.error("could not deactivate %s: %s", ", ".join(sorted(names)), error.why)
        else:
            if "arm" not in self._activities.slots:  # a switch under way may yet activate them
                self._activities.set_activated(self._activities.activated - names)

    def _latch_with(self, stop: StopReason, text: str, source: Source, fields: dict[str, object]) -> None:
        voided, was_latched = self._plans.void("e-stop"), self._latch.engaged
        try:
            self.stop(stop)
        finally:  # a stop that could not be sent needs its latch all the more
            signed = f"{name}: {text}" if (name := fields.get("operator")) else text
            self._latch.engage(signed, source, force_violation=stop.code in OVERLOADS)
            if not was_latched:
                self._tasks.spawn(self.release_controllers())
            event = self._latch.state.event
            fields = {"reason": text, "source": source, "estop_event": event, "invalidated_plans": voided, **fields}
            recorded = True
            if was_latched and source == "agent":  # it changes nothing, and an agent can repeat it without limit
                recorded = self._audit.record_rationed("served", "repeated estop", "estop", **fields)
            else:
                self._audit.record("estop", **fields)
            if recorded:
                logger.warning("E-STOP #%d (%s): %s", event, source, quoted(text, 500))
