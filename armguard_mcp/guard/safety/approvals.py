"""Asks humans. An approval is single use, expires, and fits only the very action whose text the human saw."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from armguard_mcp.audit import AuditLog
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.contract.wire import Answer, Challenge, new_id
from armguard_mcp.errors import ArmguardError, Denied, NotAllowed, Refused
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.recent import Recent
from armguard_mcp.guard.safety.actions import Action, Kind, Reconfigure
from armguard_mcp.guard.safety.jobs import Jobs
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy
from armguard_mcp.policy.schema import Approval, ApprovalKind, Channel
from armguard_mcp.text import one_line

MAX_OPEN_PROMPTS = 8
# Many clients give up on a call after 60 s.
CLIENT_PATIENCE_S = 60.0
OPERATOR_WAIT_S = 44.0
SETTLING_S = 3.0

AFTER_DECLINE = "WARNING: a human declined an earlier motion, so every motion asks until one is approved."
WHILE_OPEN = (
    "WARNING: another motion awaits an answer, or got none, so every motion asks. This one may be a part of it."
)
HOW_TO_ATTACH = "An operator can answer in its place by running `armguard console` or `armguard watch`"

State = Literal["open", "approved", "declined", "cancelled", "withdrawn", "expired"]
_DENIALS: dict[State, str] = {
    "declined": "a human declined",
    "cancelled": "the prompt was dismissed, or its answer did not set approve to true",
    "withdrawn": "the prompt was withdrawn by a stop or a change of state",
    "expired": "the prompt expired",
}

Outdated = Callable[[Snapshot], NotAllowed | None]
"""Returns the refusal that an action is now sure to get, because what its prompt says no longer holds."""


class Need(Enum):
    """Whose "yes" an action needs."""

    NOBODY = auto()
    #: The one that a human gave to the caller's job.
    JOB = auto()
    #: A human's, unless none can be reached and the policy then allows it.
    APPROVAL = auto()
    HUMAN = auto()

    @property
    def asks(self) -> bool:
        return self in (Need.APPROVAL, Need.HUMAN)


class NeedsAnswer(Exception):
    """Ends a call's first round: the caller repeats it with the answer, and every check runs again."""

    def __init__(self, challenge: Challenge) -> None:
        self.challenge = challenge


class CallAgain(NotAllowed):
    """The prompt, or its approval, waits for the same call to be repeated."""


@dataclass
class Prompt:
    number: int
    tool: str
    facts: str
    text: str
    estop_event: int
    plan: Plan | None
    expires_s: float
    outdated: Outdated | None = None
    refusal: NotAllowed | None = None
    call_ids: set[str] = field(default_factory=set)
    challenge_id: str = field(default_factory=new_id)
    state: State = "open"
    client_asked: bool = False
    client_dismissed: bool = False
    channel: Channel | None = None
    operator: str | None = None
    spent: bool = False
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class Approvals:
    """`on_decline` is called whenever a human says no to a motion."""

    def __init__(
        self, policy: Policy, latch: Latch, audit: AuditLog, jobs: Jobs, on_decline: Callable[[], None]
    ) -> None:
        self._rules, self._on_decline, self.jobs = policy.approval, on_decline, jobs
        self._motion_tools = {"execute_plan", "request_job", *policy.skills}
        self._latch = latch
        self._audit = audit
        self._clock = jobs.clock
        self._prompts: Recent[str, Prompt] = Recent(256)
        self._numbers = itertools.count(1)
        self._operators = 0
        self._turns = itertools.count()
        # The agent can have a prompt withdrawn, by a stop or a cancel. That must not get it round the human.
        self._unanswered_until_s = -math.inf

    @property
    def every_motion_asks(self) -> bool:
        """So that two half moves do not get round a human, before the answer or after a "no"."""
        awaits_answer = any(prompt.tool in self._motion_tools for prompt in self.open_prompts())
        return self._latch.state.motion_declined or awaits_answer or self._clock() < self._unanswered_until_s

    def need(self, call: Call, action: Action, warnings: Sequence[Violation]) -> Need:
        """Return whose "yes" this action would need if it were real."""
        if isinstance(action, Reconfigure):
            if action.needs_human:
                return Need.HUMAN
            return Need.APPROVAL if any(asks_for(self._rules, kind) for kind in action.approval_kinds) else Need.NOBODY
        is_skill = action.kind is Kind.SKILL
        if self.every_motion_asks and (is_skill or action.plan or warnings):
            return Need.HUMAN
        if not (is_skill or asks_before_moving(self._rules, warnings, is_plan=action.plan is not None)):
            return Need.NOBODY
        return Need.JOB if self.jobs.covers(call, action, warnings) else Need.HUMAN if is_skill else Need.APPROVAL

    def would_deny(self, call: Call, need: Need) -> str | None:
        """Say why the answer is no without asking, if it is."""
        if self._asks_client(call) or self._asks_operator() or self._waved_through(call, need):
            return None
        why = "this client cannot show approval forms"
        if "client" not in self._rules.channels:
            why = "the policy does not trust the client's forms"
        return f"no human can be reached: {why}" + (f". {HOW_TO_ATTACH}" if "operator" in self._rules.channels else "")

    def obtain(
        self,
        call: Call,
        facts: str,
        need: Need,
        plan: Plan | None = None,
        remarks: Sequence[str] = (),
        outdated: Outdated | None = None,
    ) -> str:
        """Return who allowed the call, or raise. The approval is bound to `facts`; `remarks` are only shown."""
        prompt = self._standing(call, facts)
        if prompt is None and need is Need.NOBODY:
            call.record["approval"] = {"decision": "not_required", "via": "policy", "required": False}
            return "policy"
        if prompt is None and need is Need.JOB:
            self.jobs.use(call)
            call.record["approval"] = {"decision": "approved", "via": "job", "required": True}
            return "job"
        if prompt and prompt.state != "open":
            self._deny_unless_approved(call, prompt)
            self._spend(call, prompt)
            return "human"
        if prompt and call.caller.answer and call.caller.answer.decision != "cancelled":
            raise CallAgain(f"pending: no answer yet, and nothing was done. Call {call.tool} again to keep waiting")
        if self._asks_client(call) or self._asks_operator():
            prompt = prompt or self._open(call, facts, plan, remarks)
            prompt.outdated = outdated
            raise NeedsAnswer(self._challenge(call, prompt))
        denial = self.would_deny(call, need)
        decision = "denied" if denial else "approved"
        call.record["approval"] = {"decision": decision, "via": "no_elicitation_client", "required": True}
        if denial:
            raise Denied(denial)
        return "no_elicitation_client"

    def receive(self, call: Call, answer: Answer) -> None:
        """Take the answer that a call carries. This comes before any check, so that no refusal can lose a "no"."""
        self.expire()
        prompt = self._prompts.get(answer.challenge_id)
        if answer.decision == "declined" and call.tool in self._motion_tools:
            self._heed_if_late(call.tool, prompt, "client", answer.operator)
        if prompt is None or prompt.spent or prompt.tool != call.tool:
            raise Denied("that answer was already used, or is not for this call")
        if answer.decision == "cancelled" and self._asks_operator():
            prompt.client_dismissed = True  # some clients dismiss every form unseen, and that is no answer
        elif answer.decision != "none" and prompt.client_asked and prompt.state == "open":
            self._close(prompt, answer.decision, "client", answer.operator)
        if prompt.state != "open":
            self._deny_unless_approved(call, prompt)

    def discard_unused(self, answer: Answer) -> None:
        """Drop an approval whose call was refused for another reason, rather than let it linger."""
        if prompt := self._prompts.get(answer.challenge_id):
            if prompt.state == "open":
                self._close(prompt, "withdrawn")
            prompt.spent = True

    def answer_as_operator(self, challenge_id: str, *, approve: bool, operator: str) -> None:
        """Answer an open prompt. A "no" also takes back an approval that is still unused, whoever gave it."""
        self.expire()
        prompt = self._prompts.get(challenge_id)
        if prompt and not approve and prompt in self.unused_approvals():
            self._close(prompt, "declined", "operator", operator)
            return
        if "operator" not in self._rules.channels:
            raise Refused("approval.channels does not include the operator")
        if prompt and prompt.state != "open" and prompt.tool in self._motion_tools and not approve:
            self._heed_if_late(prompt.tool, prompt, "operator", operator)
            return
        if prompt is None or prompt.state != "open":
            raise ArmguardError(f"that request is no longer open{f': it was {prompt.state}' if prompt else ''}")
        self._close(prompt, "approved" if approve else "declined", "operator", operator)

    @contextlib.contextmanager
    def operator_attached(self) -> Iterator[None]:
        self._operators += 1
        try:
            yield
        finally:
            self._operators -= 1

    def open_prompts(self) -> list[Prompt]:
        return [prompt for prompt in self._prompts.values() if prompt.state == "open"]

    def unused_approvals(self) -> list[Prompt]:
        """Return the approved prompts that a call could still use."""
        return [prompt for prompt in self._live() if prompt.state == "approved"]

    async def is_open(self, challenge_id: str, wait_s: float) -> bool:
        if (prompt := self._prompts.get(challenge_id)) is None:
            return False
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(prompt.answered.wait(), wait_s)
        return prompt.state == "open"

    def withdraw(self, call_id: str | None = None) -> None:
        """Withdraw one call's prompts, or all and the job, along with approvals that were not used yet."""
        if call_id is None:
            self.jobs.end("a stop, or a change of the guard's state")
        for prompt in self._live():
            if call_id is None or call_id in prompt.call_ids:
                self._close(prompt, "withdrawn")

    def expire(self) -> None:
        self.jobs.expire()
        for prompt in self._live():
            if self._clock() > prompt.expires_s:
                self._close(prompt, "expired")
            elif prompt.plan and prompt.plan.ended:
                self._close(prompt, "withdrawn")

    def withdraw_outdated(self, now: Snapshot) -> None:
        """Withdraw a prompt or an unused approval that can no longer run. Each call looks at one, to stay short."""
        live = self._live()
        prompt = live[next(self._turns) % len(live)] if live else None
        if prompt and prompt.outdated and (refusal := prompt.outdated(now)):
            prompt.refusal = refusal
            if prompt.plan:
                prompt.plan.ended = prompt.plan.ended or refusal
            self._close(prompt, "withdrawn")

    def _live(self) -> list[Prompt]:
        return [p for p in self._prompts.values() if not p.spent and p.state in ("open", "approved")]

    def _asks_client(self, call: Call) -> bool:
        return call.caller.can_elicit and "client" in self._rules.channels

    def _asks_operator(self) -> bool:
        return self._operators > 0 and "operator" in self._rules.channels

    def _waved_through(self, call: Call, need: Need) -> bool:
        allows = self._rules.on_client_without_elicitation == "allow"
        return allows and need is not Need.HUMAN and not call.caller.can_elicit

    def _standing(self, call: Call, text: str) -> Prompt | None:
        """Find the prompt that this call is bound by: the one that it answers, or one left by an earlier try."""
        self.expire()
        action = (call.tool, text, self._latch.state.event)
        if answer := call.caller.answer:
            prompt = self._prompts.get(answer.challenge_id)
            if prompt is None or prompt.spent or (prompt.tool, prompt.facts, prompt.estop_event) != action:
                raise Denied("the facts changed after the human was asked. Call again to ask anew")
            return prompt
        unheard = (p for p in self._prompts.values() if not p.spent and p.state in ("open", "approved", "declined"))
        return next((p for p in unheard if (p.tool, p.facts, p.estop_event) == action and not self._lapsed(p)), None)

    def _lapsed(self, prompt: Prompt) -> bool:
        return self._clock() > prompt.expires_s

    def _open(self, call: Call, facts: str, plan: Plan | None, remarks: Sequence[str]) -> Prompt:
        if len(self.open_prompts()) >= MAX_OPEN_PROMPTS:
            raise CallAgain(f"refused: {MAX_OPEN_PROMPTS} prompts are already open. Wait for their answers")
        expires_s = self._clock() + self._rules.timeout_s
        expires_s = min(expires_s, plan.expires_s) if plan else expires_s
        if (
            call.tool in self._motion_tools and self.every_motion_asks
        ):  # an answer ends the truth of this, so it is not among the facts
            remarks = [*remarks, AFTER_DECLINE if self._latch.state.motion_declined else WHILE_OPEN]
        text = "\n".join([facts, *remarks])
        prompt = Prompt(next(self._numbers), call.tool, facts, text, self._latch.state.event, plan, expires_s)
        self._prompts[prompt.challenge_id] = prompt
        self._audit.record("approval_requested", **_identify(prompt), client=call.caller.client, text=text)
        return prompt

    def _challenge(self, call: Call, prompt: Prompt) -> Challenge:
        prompt.call_ids.add(call.caller.call_id)
        ask_client = self._asks_client(call) and not (prompt.client_dismissed and self._asks_operator())
        prompt.client_asked |= ask_client
        life_s = prompt.expires_s - self._clock() + 1.0  # the guard, not the caller, sees it expire
        return Challenge(
            challenge_id=prompt.challenge_id,
            prompt=prompt.text,
            ask_client=ask_client,
            ask_operator=self._asks_operator(),
            wait_s=min(life_s, OPERATOR_WAIT_S) if self._asks_operator() else life_s,
        )

    def _close(self, prompt: Prompt, state: State, channel: Channel | None = None, operator: str = "") -> None:
        is_motion, was_open, prompt.state = prompt.tool in self._motion_tools, prompt.state == "open", state
        if channel:
            prompt.channel, prompt.operator = channel, one_line(operator, 80) or None
        if is_motion and was_open and state == "withdrawn":
            self._unanswered_until_s = max(self._unanswered_until_s, prompt.expires_s)
        # A "yes" to a job says nothing of the motion that was declined.
        if is_motion and (state == "declined" or (state == "approved" and prompt.tool != "request_job")):
            self._unanswered_until_s = -math.inf
            self._latch.set_motion_declined(state == "declined")
        if prompt.plan and state != "approved":
            prompt.plan.end(f"already used ({_DENIALS[state]})")
        self._audit.record("approval", **_identify(prompt), decision=state, channel=channel, operator=prompt.operator)
        prompt.answered.set()
        if is_motion and state == "declined":
            self._enforce_decline()
        elif state == "declined":
            self.jobs.end("a human declined")

    def _heed_if_late(self, tool: str, prompt: Prompt | None, channel: Channel, operator: str) -> None:
        """A "no" to a prompt that has ended, or that an earlier guard opened, still binds every other motion."""
        if prompt and prompt.state in ("open", "declined"):
            return
        self._latch.set_motion_declined(True)
        about = _identify(prompt) if prompt else {"tool": tool}
        who = {"channel": channel, "operator": one_line(operator, 80) or None}
        self._audit.record("approval", **about, decision="declined", **who, late=True)
        self._enforce_decline(but=prompt)

    def _enforce_decline(self, but: Prompt | None = None) -> None:
        """A "no" stops a motion that no human approved, and outranks a "yes" that is still unused."""
        self._on_decline()
        self.jobs.end("a human declined")
        for prompt in self._live():
            if prompt.tool in self._motion_tools and prompt.state == "approved" and prompt is not but:
                self._close(prompt, "withdrawn")

    def _deny_unless_approved(self, call: Call, prompt: Prompt) -> None:
        call.record["approval"] = {
            "decision": prompt.state if prompt.state in ("approved", "declined", "cancelled") else "denied",
            "via": "human",
            "channel": prompt.channel,
            "operator": prompt.operator,
            "required": True,
            "estop_event": prompt.estop_event,
        }
        if prompt.state != "approved":
            prompt.spent = True
            raise prompt.refusal or Denied(f"{_DENIALS[prompt.state]}. This call sent nothing")

    def _spend(self, call: Call, prompt: Prompt) -> None:
        waited_s = call.caller.answer.waited_s if call.caller.answer else 0.0
        duration_s = prompt.plan.certificate.trajectory.duration_s if prompt.plan else 0.0
        if prompt.channel == "operator" and waited_s > 0 and waited_s + duration_s + SETTLING_S > CLIENT_PATIENCE_S:
            raise CallAgain(f"approved, call again: too little of this call's time is left. Repeat {call.tool} now")
        prompt.spent = True


def asks_before_moving(rules: Approval, warnings: Sequence[Violation], *, is_plan: bool) -> bool:
    """Whether the policy by itself wants an approval for a plan, or for a gripper action, with these warnings."""
    return bool(warnings or (is_plan and rules.mode == "always")) and asks_for(rules, "execute")


def asks_for(rules: Approval, kind: ApprovalKind) -> bool:
    """Whether this kind of action can ask at all."""
    return rules.mode != "never" and kind in rules.require_for


def _identify(prompt: Prompt) -> dict[str, Any]:
    """The challenge id stays out of the log, which the agent can read."""
    return {"prompt": prompt.number, "tool": prompt.tool} | ({"plan_id": prompt.plan.plan_id} if prompt.plan else {})
