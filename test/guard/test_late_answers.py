"""A human's "no" to a motion sticks, whatever became of its prompt meanwhile."""

import asyncio

import pytest

from armguard_mcp.contract.wire import Answer
from support.bench import Bench

pytestmark = pytest.mark.anyio

SMALL_RAD, LARGE_RAD = 0.05, 0.85


async def ask(bench, by_rad=LARGE_RAD):
    plan_id = (await bench.plan(by_rad))["plan_id"]
    return plan_id, (await bench.call("execute_plan", forms=True, plan_id=plan_id)).challenge_id


async def answer(bench, plan_id, challenge_id, decision):
    given = Answer(challenge_id=challenge_id, decision=decision, operator="tester")
    return await bench.call("execute_plan", answer=given, plan_id=plan_id)


async def assert_sticks(bench):
    assert (await bench.plan(SMALL_RAD))["status"] == "needs_approval"
    declines = [record for record in bench.kernel.audit.tail(50) if record.get("decision") == "declined"]
    assert [(record["event"], record["operator"]) for record in declines] == [("approval", "tester")]


async def test_a_no_sticks_after_a_second_copy_of_the_form_was_dismissed(bench):
    asked = await ask(bench)
    await answer(bench, *asked, "cancelled")
    await answer(bench, *asked, "declined")
    await assert_sticks(bench)


async def test_a_no_sticks_when_the_guard_has_restarted_since_it_asked(tmp_path):
    bench = Bench(tmp_path)
    async with bench.running():
        asked = await ask(bench)
    async with bench.running():
        await answer(bench, *asked, "declined")
        await assert_sticks(bench)


async def test_a_no_that_lost_to_the_operators_yes_still_makes_the_next_motion_ask(bench):
    with bench.kernel.approvals.operator_attached():
        asked = await ask(bench)
        bench.kernel.approvals.answer_as_operator(asked[1], approve=True, operator="other")
        await answer(bench, *asked, "declined")
    await assert_sticks(bench)


async def test_a_late_no_withdraws_an_unused_yes_to_another_motion(bench):
    with bench.kernel.approvals.operator_attached():
        lapsed = await ask(bench)
        bench.now_s += 500
        plan_id, challenge_id = await ask(bench)
        bench.kernel.approvals.answer_as_operator(challenge_id, approve=True, operator="other")
        await answer(bench, *lapsed, "declined")
    await bench.error("execute_plan", plan_id=plan_id)
    assert bench.received() == []


async def test_a_no_holds_back_an_unasked_motion_that_is_still_waiting_for_the_disk(bench, monkeypatch):
    asked, small = await ask(bench), await bench.plan(SMALL_RAD)
    await answer(bench, *asked, "cancelled")
    commit = bench.kernel.audit.commit

    async def commit_while_a_human_declines(*args, **fields):
        await asyncio.gather(commit(*args, **fields), answer(bench, *asked, "declined"))

    monkeypatch.setattr(bench.kernel.audit, "commit", commit_while_a_human_declines)
    assert "declined" in await bench.error("execute_plan", plan_id=small["plan_id"])
    assert bench.received() == []
