"""A skill among the guard's other rules, judged by what the simulated cell received."""

import asyncio

import pytest

from armguard_mcp.contract.wire import Answer, Failure
from armguard_mcp.errors import RobotError
from support.actuations import INSERT, plan_and_execute
from support.agent import eventually, point
from support.bench import Bench

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path, {"skills": {"insert": INSERT}}, speed=2).running() as bench:
        yield bench


def received(bench, kind):
    return [command for command in bench.sim("record")["commands"] if command["kind"] == kind]


async def start_skill(bench):
    call = asyncio.ensure_future(bench.answered("insert", "approved", depth_m=0.1))
    await eventually(lambda: received(bench, "skill"))
    return call


async def test_the_agent_cannot_move_the_fingers_while_a_skill_runs(bench):
    call = await start_skill(bench)
    reply = await bench.call("gripper_move", width_m=0.07)
    await bench.call("stop_motion")
    await call
    assert received(bench, "gripper") == [] and "skill insert is running" in reply.error


async def test_the_motion_status_shows_a_running_skill(bench):
    call = await start_skill(bench)
    status = await bench.call("get_motion_status")
    await bench.call("stop_motion")
    await call
    assert status["executing"] and "insert" in status["message"]
    assert not (await bench.call("get_motion_status"))["executing"]


async def test_nobody_is_asked_about_a_skill_while_the_trajectory_controller_is_inactive(bench):
    bench.sim("foreign_switch", deactivate=["fr3_arm_controller"])
    assert "is inactive" in await bench.error("insert", forms=True, depth_m=0.01)
    assert bench.kernel.approvals.open_prompts() == [] and received(bench, "skill") == []


async def test_no_skill_starts_while_the_fingers_may_still_be_moving(bench):
    bench.sim("fault", name="gripper_cancel_ignored")
    closing = asyncio.ensure_future(bench.call("gripper_move", width_m=0.0, speed_mps=0.01))
    await eventually(lambda: received(bench, "gripper"))
    stop = asyncio.ensure_future(bench.call("stop_motion"))
    await asyncio.gather(closing, stop)
    assert "may still be moving" in await bench.error("insert", forms=True, depth_m=0.01)


@pytest.mark.parametrize("change", ["the arm moves", "the hand is loaded"])
async def test_a_skills_approval_is_for_the_arm_as_the_human_saw_it(bench, change):
    asked = await bench.call("insert", forms=True, depth_m=0.005)
    if change == "the arm moves":
        assert (await plan_and_execute(bench, "plan_relative", offset=point(0, 0.05, 0)))["status"] == "completed"
    else:
        bench.sim("object", width_m=0.07)
        assert (await bench.call("gripper_grasp", width_m=0.07, force_n=10))["ok"]
    answer = Answer(challenge_id=asked.challenge_id, decision="approved")
    reply = await bench.call("insert", answer=answer, depth_m=0.005)
    assert received(bench, "skill") == [] and "the facts changed" in reply.error


async def test_a_skill_that_cannot_be_sent_still_has_its_end_on_record(bench, monkeypatch):
    def start_skill(name, fields):
        raise RobotError("the action server has gone")

    monkeypatch.setattr(bench.robot, "start_skill", start_skill)
    assert isinstance(await bench.answered("insert", "approved", depth_m=0.01), Failure)
    events = [record["event"] for record in bench.kernel.audit.tail(20)]
    assert events[-3:] == ["actuation", "execution_end", "tool_call"]
