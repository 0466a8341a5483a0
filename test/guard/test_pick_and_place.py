"""Picks and places, step by step, judged by what the simulated cell received and did."""

import asyncio
import contextlib
import json
import shutil

import pytest

from armguard_mcp.audit import AuditError
from armguard_mcp.contract.wire import Answer
from armguard_mcp.guard.safety.latch import Latch
from support.actuations import until_force
from support.agent import point
from support.handling import (
    DOWN,
    ON_TRAY,
    RED_M,
    before_step,
    cube,
    kinds,
    put,
    run,
    start_pick,
)

pytestmark = pytest.mark.anyio


async def test_a_pick_sends_the_steps_of_its_resource_under_one_audit_story(bench):
    await put(bench, *RED_M, 0.12)
    report = await run(bench, "plan_pick", object="red_cube")
    resource = json.loads((await bench.guard.read_plan(report["plan_id"])).text)
    assert [step["name"] for step in resource["steps"]] == ["approach", "open", "descend", "grasp", "lift"]
    legs = [step["positions"] for step in resource["steps"] if step["kind"] == "trajectory"]
    assert legs == [command["trajectory"]["positions"] for command in bench.received() if command["kind"] == "goal"]
    assert (resource["positions"][0], resource["positions"][-1]) == (legs[0][0], legs[-1][-1])
    events = [record["event"] for record in bench.kernel.audit.tail(50) if record["event"].startswith("execution")]
    assert events == ["execution_start", *["execution_step"] * 5, "execution_end"]
    assert cube(bench)["held"] and cube(bench)["position_m"][2] == pytest.approx(0.085, abs=0.004)


async def test_a_pick_stops_at_the_step_before_which_an_object_moved(bench, monkeypatch):
    before_step(bench, monkeypatch, "open", lambda: bench.sim("remove_object", name="blue_cube"))
    failure = await (await start_pick(bench))
    assert "step 3 of 5 (descend)" in failure.error and '"blue_cube" has come or gone' in failure.error
    assert kinds(bench) == ["goal", "gripper"] and not bench.kernel.latch.engaged


async def test_a_missed_grasp_ends_the_pick_and_the_arm_can_go_on(bench, monkeypatch):
    before_step(bench, monkeypatch, "grasp", lambda: bench.sim("remove_object", name="red_cube"))
    failure = await (await start_pick(bench))
    assert "step 4 of 5 (grasp): not holding" in failure.error
    assert kinds(bench) == ["goal", "gripper", "goal", "gripper"]
    monkeypatch.undo()
    await run(bench, "plan_pick", object="green_cube")


async def test_a_stop_during_the_lift_keeps_the_object_and_a_place_follows(bench, monkeypatch):
    lifting = asyncio.Event()
    before_step(bench, monkeypatch, "lift", lifting.set)
    call = await start_pick(bench)
    await asyncio.wait_for(lifting.wait(), 20)
    assert "is running" in await bench.error("gripper_move", width_m=0.08)
    await bench.call("stop_motion")
    report = await call
    assert report["status"] == "aborted" and "step 5 of 5 (lift)" in report["message"] and cube(bench)["held"]
    await run(bench, "plan_place", position=point(0.45, 0.1, 0.035))
    assert cube(bench)["resting_on"] == "tray"


async def test_requests_that_cannot_be_met_say_what_would_work(bench):
    assert 'Did you mean "red_cube"?' in await bench.error("plan_pick", object="red cube")
    assert "0.160 by 0.160 m across" in await bench.error("plan_pick", object="tray")
    assert "holds nothing" in await bench.error("plan_place", position=ON_TRAY)
    assert "direction is zero" in await bench.error("plan_touch", direction=point(0, 0, 0), max_distance_m=1, force_n=5)


@pytest.mark.parametrize("bench", [{"tools.enabled": ["motion"]}, {"tools.enabled": ["gripper"]}], indirect=True)
async def test_pick_and_place_need_both_the_motion_and_the_gripper_group(bench):
    assert not {"plan_pick", "plan_place"} & {tool.name for tool in (await bench.guard.describe()).tools}
    assert "Unknown tool" in await bench.error("plan_pick", object="red_cube")


@pytest.mark.parametrize("bench", [{"dry_run": True}], indirect=True)
async def test_a_pick_in_a_dry_run_sends_nothing(bench):
    plan = await bench.call("plan_pick", object="red_cube")
    assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["status"] == "dry_run" and kinds(bench) == []


@pytest.mark.parametrize(("step", "sent"), [("open", ["goal"]), ("lift", ["goal", "gripper", "goal", "gripper"])])
async def test_a_force_that_rises_between_two_legs_latches_and_ends_the_pick(bench, monkeypatch, step, sent):
    async def load():
        bench.sim("bias", force_n=[40.0, 0.0, 0.0])
        await until_force(bench, 30)

    before_step(bench, monkeypatch, step, load)
    failure = await (await start_pick(bench))
    assert kinds(bench) == sent and bench.kernel.latch.state.force_violation and "FORCE_LIMIT" in failure.error
    assert cube(bench)["held"] == (step == "lift")


async def test_a_force_that_rises_while_the_fingers_close_latches_and_ends_the_pick(bench, monkeypatch):
    before_step(bench, monkeypatch, "grasp", lambda: bench.sim("bias", force_n=[40.0, 0.0, 0.0]))
    await (await start_pick(bench))
    assert kinds(bench).count("goal") == 2 and bench.kernel.latch.state.force_violation


async def test_a_pick_that_starts_over_the_force_limit_ends_at_the_first_step_that_does_not_yield(bench):
    bench.sim("bias", force_n=[0.0, 0.0, -26.0])
    await put(bench, *RED_M, 0.06)
    await until_force(bench, 25)
    plan = await bench.call("plan_pick", object="red_cube")
    failure = await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert kinds(bench) == ["goal"] and "(open)" in failure.error and "does not yield" in failure.error


async def test_a_no_to_another_motion_ends_a_pick_that_nobody_approved(bench, monkeypatch):
    await put(bench, *RED_M, 0.1)
    other = (await bench.plan(0.9))["plan_id"]
    asked = await bench.call("execute_plan", forms=True, plan_id=other)

    def answer(decision):
        given = Answer(challenge_id=asked.challenge_id, decision=decision)
        return bench.call("execute_plan", answer=given, plan_id=other)

    await answer("cancelled")
    before_step(bench, monkeypatch, "descend", lambda: answer("declined"))
    plan = await bench.call("plan_pick", object="red_cube")
    reply = await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert kinds(bench) == ["goal", "gripper"] and "a human declined" in reply.error


@pytest.mark.parametrize(("step", "sent"), [("open", 1), ("grasp", 3), ("lift", 4)])
async def test_an_estop_or_a_crash_before_a_step_latches_and_sends_no_more(bench, monkeypatch, step, sent):
    def crash_and_estop():
        with contextlib.closing(Latch(shutil.copy(bench.folder / "latch.json", copy), simulated=True)) as latch:
            would_start_latched.append(latch.engaged)
        bench.kernel.stops.estop("test", "agent")

    would_start_latched, copy = [], bench.folder / "copy.json"
    before_step(bench, monkeypatch, step, crash_and_estop)
    report = await (await start_pick(bench))
    assert len(kinds(bench)) == sent and report["status"] == "aborted" and would_start_latched == [True]
    assert cube(bench)["held"] == (step == "lift")


async def test_a_step_whose_record_cannot_be_written_is_not_sent(bench, monkeypatch):
    commit = bench.kernel.audit.commit

    async def commit_until_full(event, **fields):
        if fields.get("name") == "grasp":
            raise AuditError("the disk is full")
        await commit(event, **fields)

    monkeypatch.setattr(bench.kernel.audit, "commit", commit_until_full)
    failure = await (await start_pick(bench))
    assert kinds(bench) == ["goal", "gripper", "goal"] and "without its record" in failure.error


async def test_a_rejected_touch_or_place_says_what_would_work(bench):
    await put(bench, 0.5, 0.14, 0.06)
    touch = await bench.call("plan_touch", direction=DOWN, max_distance_m=0.1, force_n=5)
    assert touch["status"] == "rejected" and "cannot be touched" in " ".join(touch["notes"])
    await put(bench, *RED_M, 0.1)
    await run(bench, "plan_pick", object="red_cube")
    place = await bench.call("plan_place", position=point(0.5, 0.14, 0.01))
    assert place["status"] == "rejected" and "centre: 0.025 m above" in " ".join(place["notes"])
