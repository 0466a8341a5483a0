"""From a request to a stored plan: what the planner is asked, and how its answer is certified and summed up."""

import math
from dataclasses import replace
from typing import Literal

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import PlanSummary
from armguard_mcp.envelope import Verdict
from armguard_mcp.envelope.certify import Certificate, Situation, certify
from armguard_mcp.envelope.tasks import Task
from armguard_mcp.errors import Refused
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.touch import handling_force_n, max_touch_force_n
from armguard_mcp.guard.safety.actions import Kind, Move
from armguard_mcp.guard.safety.approvals import Need
from armguard_mcp.guard.safety.loads import overloads, unyielded_load
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.protection import protection
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.timestamps import utc_text
from armguard_mcp.guard.tools.frames import as_pose
from armguard_mcp.guard.tools.prompts import duration
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Goal, JointGoal, Planned, PlanningError, PlanRequest

PlanKind = Literal["joints", "pose", "cartesian", "touch", "pick", "place", "push", "slide"]
_SPEED_EXCESS = 1.02


class Draft:
    """A plan in the making: where the arm stood when it was begun, and how fast it may go."""

    def __init__(self, context: Context, asked: requests.Scaled) -> None:
        kernel, motion = context.kernel, context.policy.motion
        kernel.mode.require_ready()
        self._context, self._kernel, self._generation = context, kernel, kernel.plans.generation
        self._notes: list[str] = []
        self.start_rad = context.start_rad()
        self._request = PlanRequest(
            start_rad=self.start_rad,
            goal=JointGoal(self.start_rad),
            velocity_scaling=self._capped(
                "velocity_scaling", asked.velocity_scaling, motion.default_velocity_scaling, motion.max_velocity_scaling
            ),
            acceleration_scaling=self._capped(
                "acceleration_scaling",
                asked.acceleration_scaling,
                motion.default_acceleration_scaling,
                motion.max_acceleration_scaling,
            ),
            speed_override=kernel.mode.speed_override,
            opening_m=context.scene.hand.view().opening_m,
        )

    def request(self, goal: Goal | None = None, *, touching: tuple[float, ...] | None = None) -> PlanRequest:
        """Return what to ask a planner, by the last reading of the scene."""
        around = self._context.scene.view()[2]
        around = replace(around, touching=touching, touched=None) if touching else around
        fingers_still = bool(around.held or around.touched)
        return replace(self._request, goal=goal or self._request.goal, around=around, fingers_still=fingers_still)

    async def finish(
        self,
        call: Call,
        kind: PlanKind,
        request: PlanRequest,
        planned: Planned,
        goal_text: str,
        *,
        task: Task | None = None,
        touch: requests.PlanTouch | None = None,
    ) -> PlanSummary:
        """Certify the planner's answer to `request`, store it, and sum it up."""
        is_line = kind in ("cartesian", "touch")
        certificate, notes = await self.certified(request, planned, task, is_line, touch.max_distance_m if touch else 0)
        return self.store(call, kind, certificate, goal_text, notes, touch)

    def store(
        self,
        call: Call,
        kind: PlanKind,
        certificate: Certificate,
        goal_text: str,
        notes: tuple[str, ...],
        touch: requests.PlanTouch | None = None,
    ) -> PlanSummary:
        """Keep a certified plan, and sum it up."""
        kernel = self._kernel
        kernel.mode.require_ready()
        if kernel.plans.generation != self._generation:
            raise Refused("all plans were voided while this one was being made. Plan again")
        if turn_deg := math.degrees(certificate.unasked_turn_rad):
            goal_text += f", turning the tool by {turn_deg:.0f}°"
            self._notes.append(
                f"The tool turns by {turn_deg:.0f}°, which is as little as it must: an arm of {len(self.start_rad)} "
                "joints cannot keep its orientation here."
            )
        feels = any(step.conditions.touching for step in certificate.steps)
        force_n = touch.force_n if touch else handling_force_n(kernel.policy) if feels else None
        limit_n = certificate.verdict.force_limit_n or kernel.policy.force.max_contact_force_n
        most_n = max_touch_force_n(kernel.policy) * limit_n / kernel.policy.force.max_contact_force_n
        if force_n and certificate.verdict.force_limit_n and force_n > most_n:
            raise Refused(
                f"this ends at a contact of {force_n:g} N, in a slow zone that stops the arm at {limit_n:g} N. "
                f"A contact there may have at most {most_n:g} N"
            )
        plan = kernel.plans.add(certificate, goal_text, notes, force_n)
        summary = self._summary(call, plan, kind)
        kernel.stops.forget_violation()
        kernel.stops.note_violation(next((found for found in summary.violations if found.severity == "hard"), None))
        violations = [violation.model_dump() for violation in summary.violations]
        call.record.update(plan_id=plan.plan_id, verdict=summary.status, violations=violations)
        return summary

    async def certified(
        self, request: PlanRequest, planned: Planned, task: Task | None, is_line: bool = False, max_touch_m: float = 0.0
    ) -> tuple[Certificate, tuple[str, ...]]:
        """Have the certifier judge the planner's answer to `request`. Return the planner's notes too."""
        around = replace(request.around, cartesian=is_line, speed_override=request.speed_override)
        situation = Situation(request.start_rad, request.opening_m, around, request.goal, task, max_touch_m)
        certificate = await self._context.certifier.run(certify, situation, planned.proposal())
        if planned.is_guess and certificate.verdict.violations:  # the planner may do better once it looks
            planned = await self._context.worker.run(Pipeline.plan, replace(request, may_guess=False))
            certificate = await self._context.certifier.run(certify, situation, planned.proposal())
        self._require_agreement(certificate, planned)
        return certificate, planned.notes

    def _require_agreement(self, certificate: Certificate, planned: Planned) -> None:
        """A plan that may run is still refused if its planner misjudged it, or ignored the speed that was asked for."""
        if certificate.verdict.rejected:
            return
        if not planned.is_guess and not _agree(certificate.verdict, planned.verdict):
            raise PlanningError("the planner's account of its plan differs from what the guard measures on it")
        if certificate.verdict.max_joint_velocity_ratio > _SPEED_EXCESS * self._request.velocity_scaling:
            raise PlanningError("the planner's trajectory is faster than the velocity_scaling that was asked for")

    def _capped(self, name: str, value: float | None, default: float, cap: float) -> float:
        override = self._kernel.mode.speed_override
        value, cap = default * override if value is None else value, cap * override
        if value > cap:
            self._notes.append(f"{name} {value:g} was lowered to the cap of {cap:g}.")
        return min(value, cap)

    def _summary(self, call: Call, plan: Plan, kind: PlanKind) -> PlanSummary:
        kernel, policy, now = self._kernel, self._context.policy, self._kernel.observer.snapshot()
        trajectory, verdict, first = plan.certificate.trajectory, plan.certificate.verdict, Move(plan=plan)
        need = Need.NOBODY if verdict.rejected else kernel.approvals.need(call, first, verdict.violations)
        asks, account = need.asks, protection(policy, first.kinds, now)
        return PlanSummary(
            plan_id=plan.plan_id,
            kind=kind,
            status="rejected" if verdict.rejected else "needs_approval" if asks else "executable",
            executable=not verdict.rejected,
            duration_s=trajectory.duration_s,
            num_waypoints=len(trajectory.times_s),
            start_joint_positions=trajectory.positions_rad[0].tolist(),
            final_joint_positions=trajectory.positions_rad[-1].tolist(),
            final_ee_pose=as_pose(policy.robot.base_frame, self._context.arm.tcp_pose(trajectory.positions_rad[-1])),
            max_joint_velocity_ratio=verdict.max_joint_velocity_ratio,
            max_joint_acceleration_ratio=verdict.max_joint_acceleration_ratio,
            max_joint_travel_rad=verdict.max_joint_travel_rad,
            tcp_path_length_m=verdict.tcp_path_length_m,
            peak_speed_mps=verdict.peak_speed_mps,
            estimated_impact_n=verdict.impact_n and round(verdict.impact_n),
            clearance=verdict.clearance,
            velocity_scaling=self._request.velocity_scaling,
            acceleration_scaling=self._request.acceleration_scaling,
            violations=list(verdict.violations),
            requires_approval=asks,
            expires_at=None if verdict.rejected else utc_text(policy.motion.plan_ttl_s),
            dry_run=policy.dry_run,
            force_monitoring="available" if "force" in account.watched else "unavailable",
            notes=[*self._notes, *plan.notes, *account.warnings, *self._circumstances(call, first, need, now)],
        )

    def _circumstances(self, call: Call, first: Move, need: Need, now: Snapshot) -> list[str]:
        kernel, dry_run, override = self._kernel, self._context.policy.dry_run, self._kernel.mode.speed_override
        denial = kernel.approvals.would_deny(call, need) if need.asks and not dry_run else None
        limit_n = first.plan.certificate.verdict.force_limit_n
        why_ask = (
            "A human declined a motion"
            if kernel.latch.state.motion_declined
            else "A motion awaits an answer, or got none"
        )
        notes = [
            f"It takes {duration(kernel.policy, first.plan.certificate)}." if Kind.STROKE in first.kinds else None,
            self._load_note(first, now),
            self._context.scene.load_mismatch(),
            f"The operator's speed override is {override:g}." if override < 1 else None,
            f"{why_ask}, so every motion asks until one is approved." if need is Need.HUMAN else None,
            "Your job covers this plan, so it does not ask." if need is Need.JOB else None,
            f"A slow zone lowers the force limit to {limit_n:g} N." if limit_n else None,
            f"execute_plan will be denied: {denial}." if denial else None,
            "Dry run: execute_plan will check this plan and move nothing." if dry_run else None,
        ]
        return [note for note in notes if note]

    def _load_note(self, first: Move, now: Snapshot) -> str | None:
        envelope = self._kernel.mode.configured()
        if first.plan.certificate.verdict.rejected or not (over := overloads(envelope, first, now)):
            return None
        if load := unyielded_load(envelope, first, now):
            return f"execute_plan will be refused: {load}, and this plan does not yield to it."
        return f"This plan yields to a load: {over[0]}."


def _agree(measured: Verdict, claimed: Verdict) -> bool:
    figures = ("max_joint_velocity_ratio", "max_joint_acceleration_ratio", "max_joint_travel_rad", "tcp_path_length_m")
    is_close = all(math.isclose(getattr(measured, name), getattr(claimed, name), rel_tol=1e-3) for name in figures)
    return is_close and {found.code for found in measured.violations} == {found.code for found in claimed.violations}
