"""What the hand holds counts in every check, and is let go only as the policy allows."""

import asyncio

import pytest

from armguard_mcp.contract.wire import Answer, Failure
from support.agent import eventually, point
from support.bench import Bench
from support.handling import (
    RED_M,
    cube,
    hold_the_cube,
    put,
    run,
    stop_at_the_next_gripper_goal,
)

pytestmark = pytest.mark.anyio


async def test_plain_calls_grasp_lift_and_set_down_without_a_prompt(bench):
    await put(bench, *RED_M, 0.1)
    await run(bench, "plan_to_pose", position=point(*RED_M, 0.035))
    assert (await bench.call("gripper_grasp", width_m=0.05, force_n=20))["ok"]
    assert (await bench.call("get_safety_status"))["outside_envelope"] == []
    await run(bench, "plan_to_pose", position=point(*RED_M, 0.15))
    assert cube(bench)["held"] and "no human can be reached" in await bench.error("gripper_move", width_m=0.08)
    await run(bench, "plan_to_pose", position=point(*RED_M, 0.037))
    assert (await bench.call("gripper_move", width_m=0.08))["ok"]
    await run(bench, "plan_to_pose", position=point(*RED_M, 0.1))
    assert cube(bench)["resting_on"] == "table" and cube(bench)["moved_m"] < 0.003


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("gripper_grasp", {"width_m": 0.01, "force_n": 10}),
        ("gripper_move", {"width_m": 0.0}),
        ("gripper_move", {"width_m": 0.038}),
    ],
    ids=["a missed grasp", "a blocked move", "a move blocked just short"],
)
async def test_whatever_stops_the_fingers_counts_as_a_payload_even_after_a_restart(tmp_path, tool, arguments):
    async def is_too_low(bench):
        await put(bench, 0.35, 0.3, 0.1)
        plan = await bench.call("plan_to_pose", position=point(0.35, 0.3, 0.04))
        return [found["detail"]["link"] for found in plan["violations"]] == ["the payload box"]

    async with Bench(tmp_path).running() as bench:
        assert not await is_too_low(bench)
        bench.sim("object", width_m=0.04)
        reply = await bench.call(tool, **arguments)
        assert (isinstance(reply, Failure) or not reply["ok"]) and bench.sim("state")["width_m"] == 0.04
        assert await is_too_low(bench)
    async with bench.running():
        assert await is_too_low(bench)
        assert (await bench.answered("gripper_move", "approved", width_m=0.08))["ok"]
        assert not await is_too_low(bench)


async def test_a_grasp_during_a_motion_stops_the_arm(bench):
    plan = await bench.plan(0.75, velocity_scaling=0.005)
    call = asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))
    await eventually(lambda: bench.sim("state")["goal_id"])
    bench.sim("object", width_m=0.07)
    assert (await bench.call("gripper_grasp", width_m=0.07, force_n=10))["ok"]
    assert "the load has changed" in (await call).error and bench.sim("state")["positions_rad"][0] < 0.7


@pytest.mark.parametrize("bench", [{"approval.on_client_without_elicitation": "allow"}], indirect=True)
async def test_after_a_no_to_a_place_only_a_human_allows_the_same_drop(bench):
    await hold_the_cube(bench)
    plan = await bench.call("plan_place", position=point(*RED_M, 0.1))
    assert "declined" in (await bench.answered("execute_plan", "declined", plan_id=plan["plan_id"])).error
    reply = await bench.call("gripper_move", width_m=0.08)
    assert cube(bench)["held"] and "no human can be reached" in reply.error


async def test_a_drop_that_was_approved_in_one_place_is_not_approved_in_another(bench):
    await hold_the_cube(bench)
    asked = await bench.call("gripper_move", forms=True, width_m=0.08)
    await run(bench, "plan_relative", offset=point(0, 0.1, 0))
    answer = Answer(challenge_id=asked.challenge_id, decision="approved")
    reply = await bench.call("gripper_move", answer=answer, width_m=0.08)
    assert cube(bench)["held"] and "the facts changed" in reply.error


async def test_a_stop_keeps_an_object_that_was_grasped_before_a_restart(tmp_path, monkeypatch):
    async with Bench(tmp_path).running() as bench:
        await hold_the_cube(bench)
    async with bench.running():
        monkeypatch.setattr(bench.robot.cell.hand, "step", lambda *_: None)  # the goal is still open at the stop
        stops = stop_at_the_next_gripper_goal(bench, monkeypatch)
        call = asyncio.ensure_future(bench.call("gripper_grasp", width_m=0.049, force_n=20))
        await eventually(lambda: stops and bench.sim("record")["counts"].get("cancel"))
        monkeypatch.undo()
        await asyncio.gather(call, *stops)
        assert cube(bench)["held"] and bench.sim("state")["holding"]


async def test_a_stop_interrupts_fingers_that_only_seemed_loaded_at_a_restart(tmp_path, monkeypatch):
    async with Bench(tmp_path, speed=2).running() as bench:
        await bench.call("gripper_move", width_m=0.07)
    async with bench.running():
        stops = stop_at_the_next_gripper_goal(bench, monkeypatch)
        reply = await bench.call("gripper_move", width_m=0.0, speed_mps=0.02)
        assert (await stops[0])["ok"] and "interrupted" in reply.error and bench.sim("state")["width_m"] > 0.055


async def test_a_weaker_second_grasp_counts_as_letting_go(bench):
    await put(bench, *RED_M, 0.1)
    await run(bench, "plan_pick", object="red_cube")
    await run(bench, "plan_relative", offset=point(0, 0, 0.05))
    assert "approval" in await bench.error("gripper_grasp", width_m=0.049, force_n=0.1)
    await bench.call("gripper_grasp", width_m=0.049, force_n=30)
    assert [each["force_n"] for each in bench.sim("record")["commands"] if each["kind"] == "gripper"][-2:] == [20, 30]
