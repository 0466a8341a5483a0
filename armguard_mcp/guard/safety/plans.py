"""The plan store. A plan runs at most once, and only while everything that its check relied on still holds."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from armguard_mcp.envelope.certify import Certificate
from armguard_mcp.errors import NotAllowed, Refused
from armguard_mcp.guard.recent import Recent
from armguard_mcp.text import quoted

MAX_PLANS = 128


@dataclass
class Plan:
    """A certificate under an id.

    Attributes:
        notes: The planner's remarks. They are shown, and decide nothing.
        touch_force_n: For a touch, the change in force that ends it.
        ended: The refusal that any further execution gets.
        voided: All plans have been voided since this one was made.
    """

    plan_id: str
    goal_text: str
    certificate: Certificate
    notes: tuple[str, ...]
    expires_s: float
    touch_force_n: float | None
    ended: NotAllowed | None = None
    voided: bool = False

    @property
    def warnings(self) -> list[str]:
        return [f"{found.code}: {found.message}" for found in self.certificate.verdict.violations]

    @property
    def is_escape(self) -> bool:
        """Whether it leads an arm that is outside the envelope back towards it."""
        return any(found.code == "ESCAPE" for found in self.certificate.verdict.violations)

    def end(self, why: str) -> None:
        """Make the plan unusable. The first reason stands."""
        self.ended = self.ended or self.unusable(why)

    def unusable(self, why: str) -> NotAllowed:
        return NotAllowed(f"plan {self.plan_id} cannot be used: {why}. Plan again")

    def stale(self, why: str) -> "Stale":
        return Stale(f"plan {self.plan_id} is stale: {why}. Plan again")


class Stale(Refused):
    """Something that a plan's check relied on has changed."""


class PlanStore:
    """`generation` counts the voidings, so that a plan that was in the making during one is not stored."""

    def __init__(self, ttl_s: float, clock: Callable[[], float]) -> None:
        self._ttl_s = ttl_s
        self._clock = clock
        self._plans: Recent[str, Plan] = Recent(MAX_PLANS)
        self.generation = 0

    def add(
        self, certificate: Certificate, goal_text: str, notes: tuple[str, ...], touch_force_n: float | None
    ) -> Plan:
        """Store a plan, even a rejected one, under a new id."""
        plan = Plan(secrets.token_hex(6), goal_text, certificate, notes, self._clock() + self._ttl_s, touch_force_n)
        self._plans[plan.plan_id] = plan
        return plan

    def find(self, plan_id: str) -> Plan:
        """Return a plan, usable or not."""
        if plan_id not in self._plans:
            raise NotAllowed(f"unknown plan id {quoted(plan_id, 40)}. The guard keeps its last {MAX_PLANS} plans")
        return self._plans[plan_id]

    def has_expired(self, plan: Plan) -> bool:
        return self._clock() > plan.expires_s

    def void(self, why: str, *, stale: bool = False) -> int:
        """End every plan, and return how many could still have run."""
        self.generation += 1
        live = [plan for plan in self._plans.values() if not plan.ended and not plan.certificate.verdict.rejected]
        for plan in self._plans.values():
            plan.voided = True
        for plan in live:
            plan.ended = plan.stale(why) if stale else plan.unusable(f"invalidated: {why}")
        return sum(not self.has_expired(plan) for plan in live)
