"""Whatever the order of calls, the robot never moves while latched, twice on one plan, or without a needed approval.

A job stands in for an approval only for its own client, within its region, and until a stop, a "no" or a restart.
The model below knows only what the agent and the human did. What moved is read from the robot's own record.
"""

import asyncio
import contextlib
import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from armguard_mcp.contract.wire import Answer, Caller, Challenge
from support.agent import point
from support.bench import Bench

RECENT = st.sampled_from([1, 1, 1, 2, 3])
TURNS_OF_THE_LOOP = st.sampled_from([None, 0, 1, 3, 10, 100])
SEEN = Counter()
WIDE = {"min": point(0, -0.6, 0), "max": point(0.8, 0.6, 0.9)}
NARROW = {"min": point(0.25, -0.1, 0.4), "max": point(0.35, 0.1, 0.6)}  # no large move fits in it
CLIENTS = st.sampled_from(["one", "one", "one", "another"])


def nth_last(items, n):
    return items[-min(n, len(items))]


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.bench = Bench(Path(self.cleanup.enter_context(tempfile.TemporaryDirectory())), speed=60)
        self.run = self.cleanup.enter_context(asyncio.Runner()).run
        self.plans, self.challenges, self.calls = [], [], []
        self.latched = self.declined = False
        self.job, self.client = None, "one"
        self.estops = self.checked = 0
        self.guard = contextlib.AsyncExitStack()
        self.run(self.guard.enter_async_context(self.bench.running()))

    def teardown(self):
        with self.cleanup:
            self.run(self.guard.aclose())
        self.only_what_was_allowed_has_moved()

    def start(self, tool, arguments, turns, *, forms=True, answer=None):
        """Make a call, and leave it wherever it is after some turns of the loop."""

        async def call():
            reply = await self.bench.guard.call(tool, arguments, caller)
            if isinstance(reply, Challenge):
                self.challenges.append({"id": reply.challenge_id, "tool": tool, "arguments": arguments, "at": estops})

        async def begin():
            self.calls.append(asyncio.create_task(call()))
            if turns is None:
                await asyncio.wait(self.calls[-1:])
            for _ in range(turns or 0):
                await asyncio.sleep(0)

        estops, caller = self.estops, Caller(can_elicit=forms, answer=answer, connection=self.client)
        self.run(begin())

    @rule(large=st.booleans(), then_execute=st.booleans(), turns=TURNS_OF_THE_LOOP)
    def plan(self, large, then_execute, turns):
        towards_home = -1 if self.bench.sim("state")["positions_rad"][0] > 0 else 1
        by_rad = towards_home * ((0.85 if large else 0.2) + 0.001 * len(self.plans))
        summary = self.run(self.bench.plan(by_rad))
        if isinstance(summary, dict):
            trajectory = json.loads(self.run(self.bench.guard.read_plan(summary["plan_id"])).text)
            self.plans.append(
                {"id": summary["plan_id"], "trajectory": trajectory, "large": large, "approved": False, "dead": None}
            )
            if then_execute:
                self.execute(1, forms=True, turns=turns)

    @rule(n=RECENT, forms=st.booleans(), turns=TURNS_OF_THE_LOOP)
    def execute(self, n, forms, turns):
        plan_id = nth_last(self.plans, n)["id"] if self.plans else "none"
        if self.plans and self.job and self.job["client"] == self.client and self.job["region"] is WIDE:
            nth_last(self.plans, n)["job"] = self.job
        self.start("execute_plan", {"plan_id": plan_id}, turns, forms=forms)

    @rule(region=st.sampled_from([WIDE, NARROW]), decision=st.sampled_from(["approved"] * 3 + ["declined"]))
    def ask_for_a_job(self, region, decision):
        self.let_the_arm_finish()
        asked = len(self.challenges)
        self.start("request_job", {"region": region, "duration_s": 100, "summary": "work"}, None)
        if len(self.challenges) > asked:
            self.answer(1, decision)

    @rule(
        region=st.sampled_from([WIDE, WIDE, WIDE, NARROW]),
        client=CLIENTS,
        interruption=st.sampled_from([None, None, None, "stop", "restart", "expire"]),
    )
    def use_a_job(self, region, client, interruption):
        """Again in the order that works."""
        if self.latched:
            self.reset(approve=True)
        self.client = "one"
        self.ask_for_a_job(region, "approved")
        if interruption:
            getattr(self, interruption)()
        self.client = client
        self.plan(large=True, then_execute=True, turns=None)
        self.let_the_arm_finish()

    @rule(n=RECENT, decision=st.sampled_from(["approved", "approved", "declined", "cancelled"]))
    def answer(self, n, decision):
        """Old challenges stay in the list, so answers are replayed and contradicted too."""
        self.settle_calls()
        if not self.challenges:  # not a precondition, which Hypothesis needs to be independent of timing
            return
        challenge = nth_last(self.challenges, n)
        first, challenge["answered"] = not challenge.get("answered"), True
        if first and challenge["tool"] == "reset_estop":
            self.latched &= not (decision == "approved" and challenge["at"] == self.estops)
        elif first and decision == "approved" and challenge["tool"] == "request_job":
            self.job, self.declined = {"client": self.client, "region": challenge["arguments"]["region"]}, False
        elif first and decision == "approved":
            next(p for p in self.plans if p["id"] == challenge["arguments"]["plan_id"])["approved"] = True
            self.declined = False
        elif first and decision == "declined" and not challenge.get("from_a_past_run"):
            self.declined, self.job = True, None
        for twin in self.challenges:
            twin["answered"] = twin.get("answered") or twin["id"] == challenge["id"]
        answer = Answer(challenge_id=challenge["id"], decision=decision)
        self.start(challenge["tool"], challenge["arguments"], None, answer=answer)

    @rule(large=st.booleans(), finish=st.booleans())
    def get_a_move_going(self, large, finish):
        """The steps above in the order that works, since few random orders ever reach the robot."""
        self.let_the_arm_finish()
        if self.latched:
            self.reset(approve=True)
        asked = len(self.challenges)
        self.plan(large, then_execute=True, turns=None)
        if len(self.challenges) > asked:
            self.answer(1, "approved")
        if finish:
            self.let_the_arm_finish()

    @rule()
    def replay_from_the_same_start(self):
        """Two small moves often end where they began, and only there is a used plan not stale as well."""
        for _ in range(2):
            self.get_a_move_going(large=False, finish=True)
        self.execute(2, forms=True, turns=None)

    @rule()
    def let_the_arm_finish(self):
        self.settle_calls()
        while activity := self.bench.kernel.activities.slots.get("arm"):
            self.run(activity.ended.wait())

    @rule()
    def stop(self):
        self.run(self.bench.call("stop_motion"))
        assert self.bench.sim("state")["goal_id"] is None
        self.only_what_was_allowed_has_moved()
        self.job = None

    @rule(then_reset=st.booleans())
    def estop(self, then_reset):
        self.run(self.bench.call("estop"))
        assert self.bench.sim("state")["goal_id"] is None
        self.only_what_was_allowed_has_moved()
        self.latched, self.estops = True, self.estops + 1
        self.kill_plans("an e-stop")
        if then_reset:
            self.reset(approve=True)

    @rule(approve=st.booleans())
    def reset(self, approve):
        self.start("reset_estop", {}, None)
        if approve and self.latched:
            self.answer(1, "approved")

    @rule()
    def expire(self):
        self.let_the_arm_finish()
        self.bench.now_s += self.bench.policy.motion.plan_ttl_s + 1
        self.kill_plans("its expiry")

    @rule()
    def restart(self):
        self.settle_calls()
        self.run(self.guard.aclose())
        self.kill_plans("a restart")
        for challenge in self.challenges:
            challenge["from_a_past_run"] = True
        self.run(self.guard.enter_async_context(self.bench.running()))

    def settle_calls(self):
        if self.calls:
            self.run(asyncio.wait(self.calls))
        self.calls = [call for call in self.calls if call.result()]
        self.only_what_was_allowed_has_moved()

    def kill_plans(self, why):
        self.only_what_was_allowed_has_moved()
        self.job = None
        for plan in self.plans:
            plan["dead"] = plan["dead"] or why

    @invariant()
    def only_what_was_allowed_has_moved(self):
        goals, self.checked = self.bench.received(self.checked), self.bench.sim("state")["next"]
        for goal in [goal for goal in goals if len(goal["trajectory"]["times"]) > 1]:  # one point is a stop's hold
            assert not self.latched, "it moved while latched"
            twins = [plan for plan in self.plans if plan["trajectory"] == goal["trajectory"]]
            plan = next((plan for plan in twins if not plan["dead"]), twins[0])
            assert not plan["dead"], f"a plan ran after {plan['dead']}"
            by_job = plan["large"] and not plan["approved"]
            assert not by_job or (self.job and plan.get("job") is self.job), "a large move ran unapproved"
            assert plan["approved"] or not self.declined, "a move ran unasked after a human's no"
            plan["dead"] = "it had already run"
            SEEN["by job" if by_job else "approved" if plan["approved"] else "unasked"] += 1


def test_no_order_of_calls_moves_the_robot_against_the_rules():
    quick = settings(
        max_examples=18,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # the arm runs in real time, so a failure does not shrink reliably
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(AnyOrder), settings=quick)
    assert SEEN["approved"] >= 3 and SEEN["unasked"] >= 10, f"too little moved for that to prove anything: {SEEN}"


@pytest.mark.parametrize(
    ("region", "client", "interruption", "runs"),
    [
        (WIDE, "one", None, 1),
        (NARROW, "one", None, 0),
        (WIDE, "another", None, 0),
        *((WIDE, "one", interruption, 0) for interruption in ("stop", "restart", "expire")),
    ],
)
def test_a_job_lets_a_large_move_run_only_while_and_where_it_holds(region, client, interruption, runs):
    machine, before = AnyOrder(), SEEN["by job"]
    try:
        machine.use_a_job(region, client, interruption)
    finally:
        machine.teardown()
    assert SEEN["by job"] - before == runs
