"""Each monitor that no other file has as its subject, judged by what the simulated robot did."""

import dataclasses
from types import SimpleNamespace

import pytest

from armguard_mcp.contract.wire import Caller, Job
from support.actuations import ACTUATIONS, INSERT, WITH_SKILL, approved, plan_and_execute
from support.agent import eventually, point
from support.bench import Bench
from support.handling import kinds

pytestmark = pytest.mark.anyio

MOTION, SKILL = ACTUATIONS["motion"], ACTUATIONS["skill"]


@pytest.fixture
async def bench(request, tmp_path):
    async with Bench(tmp_path, WITH_SKILL | getattr(request, "param", {}), speed=2).running() as bench:
        yield bench


def with_policy(changes):
    return pytest.mark.parametrize("bench", [changes], indirect=True)


def with_skill(**changes):
    return with_policy({"skills": {"insert": INSERT | changes}})


async def latched_for(bench):
    status = await bench.call("get_safety_status")
    assert status["estopped"]
    return status["last_violation"]["code"] if status["last_violation"] else status["reason"]


@with_policy({"motion.path_tolerance_rad": 0.03})
async def test_an_arm_that_leaves_its_path_is_stopped_though_the_controller_sees_no_error(bench):
    call = await MOTION.start(bench)
    elsewhere_rad = [1.0, *bench.sim("state")["positions_rad"][1:]]
    bench.sim("foreign_goal", positions_rad=elsewhere_rad, duration_s=4, via="topic")
    await call
    assert bench.sim("state")["positions_rad"][0] < 0.1 and await latched_for(bench) == "OFF_PATH"


WALL = {"name": "wall", "min": [0.2, 0.14, 0.3], "max": [0.5, 0.2, 0.55]}


@with_policy({"workspace.keep_out": [WALL], "motion.path_tolerance_rad": 0.5, "motion.max_tcp_speed_mps": 1.0})
@pytest.mark.parametrize(("duration_s", "told"), [(12.0, "was measured"), (1.0, "was closing on wall")])
async def test_an_arm_that_uses_up_its_clearance_or_is_about_to_is_stopped(bench, duration_s, told):
    call = await MOTION.start(bench)
    toward_rad = [1.0, *bench.sim("state")["positions_rad"][1:]]
    bench.sim("foreign_goal", positions_rad=toward_rad, duration_s=duration_s, via="topic")
    assert told in (await call).error and await latched_for(bench) == "CLEARANCE_USED_UP"
    assert bench.sim("state")["positions_rad"][0] < 0.17


@with_policy({"motion.path_tolerance_rad": 0.5})
async def test_an_arm_that_is_measured_over_the_speed_cap_is_stopped(bench):
    call = await MOTION.start(bench)
    bench.sim("foreign_goal", positions_rad=[-1.0, *bench.sim("state")["positions_rad"][1:]], duration_s=1, via="topic")
    assert "over the cap of 0.25 m/s" in (await call).error
    assert bench.sim("state")["positions_rad"][0] > -0.5


async def test_a_goal_whose_reply_is_lost_is_stopped(bench):
    bench.sim("fault", name="reply_lost")
    assert "did not answer the goal" in (await MOTION.call(bench)).error and MOTION.was_cut_short(bench.sim("state"))


@with_policy({"ros2.execution_timeout_margin_s": 0.1, "ros2.goal_time_tolerance_s": 0.2})
async def test_a_goal_whose_result_is_lost_ends_the_call_and_latches(bench):
    bench.sim("fault", name="result_lost")
    await plan_and_execute(bench, "plan_relative", offset=point(0, 0, 0.005))
    assert "gave no result" in await latched_for(bench)


async def test_a_goal_that_someone_else_cancels_has_not_completed(bench):
    call = await MOTION.start(bench)
    bench.robot.cancel_arm_goals()
    assert "something other than the guard cancelled" in (await call).error


async def test_a_motion_ends_when_its_caller_stops_following_it(bench):
    plan = await bench.call("plan_relative", offset=point(0.06, 0, -0.1), velocity_scaling=0.02)
    job = await bench.guard.call("execute_plan", {"plan_id": plan["plan_id"]}, Caller(leased=True))
    job = await bench.guard.follow(job.job_id)
    while isinstance(job, Job):
        job = await bench.guard.observe(job.job_id)
    assert kinds(bench) == ["goal"] and MOTION.was_cut_short(bench.sim("state")) and "fell silent" in job.error


@pytest.mark.parametrize("kind", ACTUATIONS)
async def test_a_second_commander_ends_every_kind_of_actuation_and_refuses_the_next(tmp_path, monkeypatch, kind):
    async with Bench(tmp_path, WITH_SKILL, speed=1).running() as bench:
        call = await ACTUATIONS[kind].start(bench)
        monkeypatch.setattr(bench.robot, "conflicts", lambda: ["a second guard drives this arm"])
        await call
        await eventually(lambda: ACTUATIONS[kind].was_cut_short(bench.sim("state")), 3)
        assert "a second guard" in await latched_for(bench)
        await approved(bench, "reset_estop")
        since = bench.sim("state")["next"]
        assert "a second guard" in (await ACTUATIONS[kind].call(bench)).error and bench.received(since) == []


async def test_a_trip_of_the_watchdog_latches_before_anything_else_moves(tmp_path):
    watchdog = SimpleNamespace(beat=lambda _: None, trips=lambda: 0, watchdog_problem=lambda: None)
    async with Bench(tmp_path).running(watchdog=watchdog) as bench:
        watchdog.trips = lambda: 1
        await bench.call("gripper_move", width_m=0.04)
        assert bench.received() == [] and "the watchdog stopped the arm" in await latched_for(bench)


async def test_a_plan_is_void_once_someone_else_has_moved_the_arm_even_if_it_is_put_back(bench):
    plan = await bench.plan(0.1)
    bench.sim("nudge", joint=0, by_rad=0.05)
    await eventually(lambda: bench.kernel.supervisor.uncommanded_motion_at, 2)
    bench.sim("nudge", joint=0, by_rad=-0.05)
    assert "without the guard's command" in await bench.error("execute_plan", plan_id=plan["plan_id"])
    assert bench.received() == [] and not bench.kernel.latch.engaged


@with_skill(timeout_s=0.5)
async def test_a_skill_is_stopped_at_its_timeout(bench):
    assert "did not end within" in (await SKILL.call(bench)).error and SKILL.was_cut_short(bench.sim("state"))


@with_skill(region={"min": [0.25, -0.1, 0.47], "max": [0.45, 0.1, 0.52]})
async def test_a_skill_is_stopped_as_it_leaves_its_region_and_does_not_start_outside_it(bench):
    await SKILL.call(bench)
    assert bench.sim("state")["tcp_position_m"][2] > 0.46 and await latched_for(bench) == "SKILL_REGION"
    await approved(bench, "reset_estop")
    assert "cannot start here" in (await SKILL.call(bench)).error and kinds(bench).count("skill") == 1


@with_skill(max_speed_mps=0.01)
async def test_a_skill_is_stopped_above_its_speed(bench):
    await SKILL.call(bench)
    assert bench.sim("state")["tcp_position_m"][2] > 0.475 and await latched_for(bench) == "TCP_SPEED"


@with_policy({"workspace.keep_out": [{"name": "shelf", "min": [0.2, -0.1, 0.4], "max": [0.45, 0.1, 0.45]}]})
async def test_a_skill_is_stopped_before_a_zone_in_its_region(bench):
    await SKILL.call(bench)
    assert bench.sim("state")["tcp_position_m"][2] > 0.46 and await latched_for(bench) == "KEEP_OUT"


@with_policy({"ros2.gripper_timeout_s": 1.0})
async def test_a_gripper_that_gives_no_result_is_cancelled(bench, monkeypatch):
    monkeypatch.setattr(bench.robot.cell.hand, "step", lambda *_: None)
    assert "gave no result" in await bench.error("gripper_move", width_m=0.04)
    assert not bench.sim("state")["gripper_busy"]


@with_policy({"gripper.min_width_m": 0.06})
async def test_fingers_that_close_further_than_they_were_told_to_are_stopped(bench, monkeypatch):
    start = bench.robot.start_gripper
    monkeypatch.setattr(bench.robot, "start_gripper", lambda command: start(dataclasses.replace(command, width_m=0)))
    assert "gripper.min_width_m" in await bench.error("gripper_move", width_m=0.06, speed_mps=0.02)
    assert bench.sim("state")["width_m"] > 0.05


async def test_a_monitor_that_fails_stops_the_arm_and_latches(bench, monkeypatch):
    call = await MOTION.start(bench)
    monkeypatch.setattr(bench.kernel.mode.envelope, "clearances_at", lambda *_: 1 / 0)
    await call
    assert MOTION.was_cut_short(bench.sim("state")) and "Clearance failed" in await latched_for(bench)
