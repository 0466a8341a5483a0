"""The one way to actuate: claim the slot, check, ask, record on disk, check again, and only then send."""

from collections.abc import Callable
from dataclasses import dataclass

from armguard_mcp.audit import AuditError, AuditLog
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.errors import Refused
from armguard_mcp.guard.safety.actions import Action, Kind, Reconfigure, RunSkill
from armguard_mcp.guard.safety.activities import Activities, Activity
from armguard_mcp.guard.safety.approvals import Approvals, Need
from armguard_mcp.guard.safety.checks import CHECKS, Case, Violated, outdated, warnings_of
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.safety.loads import overloads
from armguard_mcp.guard.safety.monitors.command import CALLER_LOST
from armguard_mcp.guard.safety.observer import Observer
from armguard_mcp.guard.safety.plans import PlanStore
from armguard_mcp.guard.safety.ports import Controller
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.safety.stops import Stops
from armguard_mcp.guard.safety.supervisor import Supervisor
from armguard_mcp.guard.safety.watch import Permit

DISK_DEADLINE_S = 2.0

Describe = Callable[[Snapshot, list[Violation]], str]
"""Words every fact that an approval is bound to, from a snapshot and the action's warnings."""


@dataclass(frozen=True)
class Gate:
    observer: Observer
    activities: Activities
    plans: PlanStore
    approvals: Approvals
    stops: Stops
    supervisor: Supervisor
    latch: Latch
    audit: AuditLog

    async def admit(self, activity: Activity, action: Action, describe: Describe) -> Permit | None:
        """Return the permit for an action, or None in a dry run. Raises the refusal, or `NeedsAnswer`.

        The activity holds its slot already. One that does several things is admitted for each, and asked about once.
        Hand the permit to the supervisor with no await in between, so that the last check still holds at the send.
        """
        activity.begin(action)
        self.observer.mode.configured()
        controllers = await self._look(action)
        case = self._check(activity, controllers)
        if not activity.committed:
            self._ask(case, describe)
        if case.policy.dry_run:
            activity.call.outcome = "dry_run"
            return None
        await self._record(case)
        case = self._check(activity, controllers)
        if action.plan is None and action.kind is not Kind.GRIPPER:
            self.plans.void(f"{activity.label} ran after it was made", stale=True)
        return Permit(case.envelope, activity, action, case.now)

    async def _look(self, action: Action) -> list[Controller]:
        """Read what no topic tells: the scene and, for an action that moves the arm, the controllers."""
        controllers = []
        if action.moves_arm:
            controllers = await self.observer.robot.list_controllers()
            self.activities.keep_activated(controllers)
        if action.moves_arm or action.kind is Kind.GRIPPER:
            await self.observer.surroundings.refresh()
        return controllers

    def _check(self, activity: Activity, controllers: list[Controller]) -> Case[Action]:
        action, mode, now = activity.action, self.observer.mode, self.supervisor.check_rest()
        envelope = mode.configured()
        warnings = warnings_of(envelope, action, now)
        case = Case(
            envelope=envelope,
            action=action,
            activity=activity,
            now=now,
            mode=mode,
            activities=self.activities,
            robot=self.observer.robot,
            controllers=controllers,
            warnings=warnings,
            need=self.approvals.need(activity.call, action, warnings),
            braking=self.stops.brake.is_applied,
            expired=bool(action.plan and self.plans.has_expired(action.plan)),
        )
        try:
            for check in CHECKS[type(action), action.plan is not None]:
                check(case)
        except Violated as refusal:
            self.stops.note_violation(refusal.violation)
            raise
        return case

    def _ask(self, case: Case[Action], describe: Describe) -> None:
        activity, action = case.activity, case.action
        gaps = protection(case.policy, action.kinds, case.now).warnings
        over = overloads(case.envelope, action, case.now)
        facts = [describe(case.now, case.warnings), *gaps, *(["WARNING: a load is over its limit."] if over else [])]
        # A measured value differs in every round, so it is shown, but the approval is not bound to it.
        remarks = [f"WARNING: {load}." for load in over]
        need = Need.NOBODY if case.policy.dry_run and not isinstance(action, Reconfigure) else case.need
        activity.approval = self.approvals.obtain(
            activity.call, "\n".join(facts), need, action.plan, remarks, lambda now: outdated(case, now)
        )
        activity.warnings = case.warnings
        if action.plan is None and case.warnings:
            activity.call.record["violations"] = [found.model_dump() for found in case.warnings]
        if action.plan:
            action.plan.end("already used")

    async def _record(self, case: Case[Action]) -> None:
        """Put the record and the crash marker on disk, and make sure that the caller is still there."""
        activity, call = case.activity, case.activity.call
        activity.committed = True
        self.activities.announce()
        try:
            for event, fields in _records(case):
                await self.audit.commit(event, tool=call.tool, client=call.caller.client, **fields)
        except AuditError as error:
            raise Refused(f"{error}. Nothing moves without its record") from None
        if not await self.latch.saved(DISK_DEADLINE_S):
            raise Refused("the latch file cannot be written, so a crash would go unnoticed. Nothing was sent")
        if not await call.become_job(case.policy.ros2.gateway_lease_s):
            call.abandoned = True
            activity.interrupt(CALLER_LOST)


def _records(case: Case[Action]) -> list[tuple[str, dict[str, object]]]:
    action, call, plan = case.action, case.activity.call, case.action.plan
    fields = {"approval": call.record["approval"], **vars(protection(case.policy, action.kinds, case.now))}
    if plan is None:
        goal = {"goal": action.fields} if isinstance(action, RunSkill) else {}
        return [("actuation", {"args": call.arguments, **goal, **fields})]
    path_rad = plan.certificate.trajectory.positions_rad
    fields |= {"plan_id": plan.plan_id, "duration_s": plan.certificate.trajectory.duration_s}
    fields |= {"start_joint_positions": path_rad[0].tolist(), "goal_joint_positions": path_rad[-1].tolist()}
    step: dict[str, object] = {"plan_id": plan.plan_id, "step": action.number, "name": action.step.name}
    start = [("execution_start", fields)] if action.number == 1 else []
    return [*start, *([("execution_step", step)] if plan.certificate.has_steps else [])]
