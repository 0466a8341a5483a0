"""Two half moves get round a human neither before the answer nor after it."""

import pytest

from armguard_mcp.contract.wire import Answer, Caller, Challenge
from support.actuations import ACTUATIONS
from support.bench import Bench
from support.handling import cube, hold_the_cube

pytestmark = pytest.mark.anyio


async def ask_for_a_large_move(bench):
    plan_id = (await bench.plan(1.0))["plan_id"]
    return plan_id, (await bench.call("execute_plan", forms=True, plan_id=plan_id)).challenge_id


async def answer(bench, plan_id, challenge_id, decision):
    return await bench.call(
        "execute_plan", answer=Answer(challenge_id=challenge_id, decision=decision), plan_id=plan_id
    )


@pytest.mark.parametrize("bench", [{}, {"approval.on_client_without_elicitation": "allow"}], indirect=True)
async def test_while_a_motion_prompt_is_open_every_motion_asks_a_human(bench):
    early = await bench.plan(0.5)
    asked = await ask_for_a_large_move(bench)
    half = await bench.plan(0.5)
    assert "no human can be reached" in await bench.error("execute_plan", plan_id=early["plan_id"])
    assert half["status"] == "needs_approval" and (await bench.call("get_safety_status"))["every_motion_asks"]
    second = await bench.call("execute_plan", forms=True, plan_id=half["plan_id"])
    assert isinstance(second, Challenge) and "awaits an answer" in second.prompt and bench.received() == []

    await answer(bench, *asked, "cancelled")
    await answer(bench, half["plan_id"], second.challenge_id, "cancelled")
    assert (await bench.plan(0.5))["status"] == "executable"


@pytest.mark.parametrize("bench", [{"approval.on_client_without_elicitation": "allow"}], indirect=True)
async def test_while_a_motion_prompt_is_open_only_a_human_allows_a_drop(bench):
    await hold_the_cube(bench)
    await ask_for_a_large_move(bench)
    assert "no human can be reached" in await bench.error("gripper_move", width_m=0.08) and cube(bench)["held"]


async def test_a_no_stops_a_motion_that_no_human_approved(tmp_path):
    async with Bench(tmp_path, speed=1).running() as bench:
        asked = await ask_for_a_large_move(bench)
        await answer(bench, *asked, "cancelled")
        call = await ACTUATIONS["motion"].start(bench)
        denial = await answer(bench, *asked, "declined")
        assert "a human declined" in (await call).error and ACTUATIONS["motion"].was_cut_short(bench.sim("state"))
        assert "Nothing was done" not in denial.error


async def test_a_no_to_one_motion_does_not_stop_another_that_a_human_approved(tmp_path):
    async with Bench(tmp_path, speed=4).running() as bench:
        asked = await ask_for_a_large_move(bench)
        call = await ACTUATIONS["motion"].start(bench)
        await answer(bench, *asked, "declined")
        assert (await call)["approval"] == "human" and (await call)["status"] == "completed"


@pytest.mark.parametrize("by", ["stop_motion", "a cancel"])
async def test_having_the_prompt_withdrawn_does_not_get_round_the_human(bench, by):
    caller, plan = Caller(can_elicit=True), await bench.plan(1.0)
    asked = await bench.guard.call("execute_plan", {"plan_id": plan["plan_id"]}, caller)
    await (bench.call(by) if by == "stop_motion" else bench.guard.abandon(caller.call_id))
    assert "no human" in await bench.error("execute_plan", plan_id=(await bench.plan(0.5))["plan_id"])
    bench.now_s += 121
    assert (await bench.plan(0.5))["status"] == "executable" and bench.received() == []
    bench.kernel.approvals.answer_as_operator(asked.challenge_id, approve=False, operator="tester")
    assert (await bench.plan(0.5))["status"] == "needs_approval"
