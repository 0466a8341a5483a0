"""The one job that a human has approved. It spares its client the question about large motions, and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.audit import AuditLog
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import Action, RunSkill
from armguard_mcp.guard.safety.activities import Activities
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.policy import Policy

SPARED = {"LARGE_MOTION", "LONG_SWEEP"}
# Each step of a plan takes about this much longer than its trajectory, to be admitted and to come to rest.
_STEP_S = 1.0


@dataclass
class ApprovedJob:
    """
    Attributes:
        owner: The client's name and its connection.
        region_m: The lowest and the highest corner of a box. The job covers only what keeps the TCP in it.
        summary: The agent's own words.
        runs_left: By the name of a skill.
        in_use_by: The last call that it let through.
    """

    owner: tuple[str, str]
    region_m: tuple[Sequence[float], Sequence[float]]
    summary: str
    runs_left: dict[str, int]
    ends_s: float
    in_use_by: Call | None = None

    def holds(self, low_m: Sequence[float], high_m: Sequence[float]) -> bool:
        """Whether a box lies within the region."""
        return bool(np.all(np.less_equal(self.region_m[0], low_m) & np.less_equal(high_m, self.region_m[1])))


class Jobs:
    """Nothing here is stored, so no job outlives the guard."""

    def __init__(self, policy: Policy, activities: Activities, audit: AuditLog, clock: Callable[[], float]) -> None:
        self._policy, self._activities, self._audit, self.clock = policy, activities, audit, clock
        self.current: ApprovedJob | None = None
        activities.on_cut_short = lambda: self.end("a motion or a gripper action was cut short")

    def begin(self, job: ApprovedJob, **approval: object) -> None:
        self.end("a human approved another job")
        self.current = job
        facts = {"region": job.region_m, "duration_s": round(self.left_s, 1), "skills": dict(job.runs_left)}
        self._audit.record("job_start", client=job.owner[0], summary=job.summary, **facts, **approval)

    @property
    def left_s(self) -> float:
        return max(self.current.ends_s - self.clock(), 0.0) if self.current else 0.0

    def end(self, why: str, **fields: object) -> None:
        """End the job, and stop what runs only by its leave."""
        if self.current is None:
            return
        self.current = None
        for activity in self._activities:
            if activity.approval == "job" and not activity.reasons:
                activity.interrupt(StopReason(StopCode.REQUESTED, f"its job has ended: {why}"))
        self._audit.record("job_end", reason=why, **fields)

    def expire(self) -> None:
        if not self.left_s:
            self.end("its time is up")

    def covers(self, call: Call, action: Action, warnings: Sequence[Violation]) -> bool:
        """Whether the job stands in for a human's "yes" to this action."""
        job = self.current
        if job is None or not self.left_s or job.owner != owner_of(call):
            return False
        if job.in_use_by is call:
            return True
        if isinstance(action, RunSkill):
            return job.runs_left.get(action.name, 0) > 0 and self._policy.skills[action.name].timeout_s <= self.left_s
        if action.plan is None or self._policy.approval.mode == "always":
            return False
        certificate = action.plan.certificate
        fits = certificate.trajectory.duration_s + _STEP_S * len(certificate.steps) <= self.left_s
        is_inside = bool(bounds_m := certificate.verdict.tcp_bounds_m) and job.holds(*bounds_m)
        return fits and is_inside and {found.code for found in warnings} <= SPARED

    def use(self, call: Call) -> None:
        """Let through a call that the job covers."""
        assert self.current
        self.current.in_use_by = call
        if call.tool in self.current.runs_left:
            self.current.runs_left[call.tool] -= 1


def owner_of(call: Call) -> tuple[str, str]:
    return call.caller.client, call.caller.connection
