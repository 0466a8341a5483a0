"""Slots, rate limits, the lifecycle and the speed override, judged by what the robot received."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from armguard_mcp.contract.wire import Caller, Failure, Job
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.service.worker import Worker
from support.agent import eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio


async def under_way(bench, **scaling):
    plan = await bench.plan(0.75, **scaling or {"velocity_scaling": 0.003})
    call = asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))
    await eventually(lambda: bench.sim("state")["goal_id"])
    return call


@pytest.mark.parametrize("turns", range(12))
@pytest.mark.parametrize("tool", ["stop_motion", "estop"])
async def test_a_stop_finds_a_call_at_any_point_before_its_goal_is_sent(bench, tool, turns):
    plan = await bench.plan(0.5)
    call = asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))
    for _ in range(turns):
        await asyncio.sleep(0)
    await asyncio.ensure_future(bench.call(tool))
    await call
    assert bench.sim("state")["positions_rad"][0] < 0.05 and bench.sim("state")["goal_id"] is None


async def test_the_record_and_the_crash_marker_are_on_disk_before_the_goal_is_sent(bench, monkeypatch):
    follow, on_disk = bench.robot.follow, []

    def look_then_follow(*arguments):
        on_disk.append((bench.folder / "audit.jsonl").read_text().splitlines()[-1])
        on_disk.append((bench.folder / "latch.json").read_text())
        return follow(*arguments)

    monkeypatch.setattr(bench.robot, "follow", look_then_follow)
    plan_id = (await bench.plan(0.1))["plan_id"]
    await bench.call("execute_plan", plan_id=plan_id)
    record, latch = map(json.loads, on_disk)
    assert (record["event"], record["plan_id"], latch["actuating"]) == ("execution_start", plan_id, [f"plan {plan_id}"])


async def test_a_busy_slot_leaves_the_plan_usable(bench):
    waiting = await bench.plan(0.1)
    with bench.kernel.activities.claim("arm", Call("error_recovery", {}, Caller()), "error_recovery"):
        assert "error_recovery is running" in await bench.error("execute_plan", plan_id=waiting["plan_id"])
    assert (await bench.call("execute_plan", plan_id=waiting["plan_id"]))["status"] == "completed"


@pytest.mark.parametrize("bench", [{"rate_limits": {"per_tool": {"execute_plan": 2}}}], indirect=True)
async def test_only_an_execution_that_runs_spends_a_token_and_a_limited_plan_stays_usable(bench):
    for _ in range(3):
        assert "unknown plan" in await bench.error("execute_plan", plan_id="0" * 12)
        assert "denied" in await bench.error("execute_plan", plan_id=(await bench.plan(0.85))["plan_id"])
    await bench.call("execute_plan", plan_id=(await bench.plan(0.05))["plan_id"])
    await bench.answered("execute_plan", "approved", plan_id=(await bench.plan(-0.85))["plan_id"])
    third = (await bench.plan(0.85))["plan_id"]
    refusal = await bench.error("execute_plan", forms=True, plan_id=third)
    assert refusal.startswith("rate limit exceeded for execute_plan (per-tool bucket); retry in 30 s")
    bench.now_s += 30
    assert (await bench.answered("execute_plan", "approved", plan_id=third))["status"] == "completed"
    assert len(bench.received()) == 3


async def test_a_request_whose_sender_is_gone_starts_nothing(bench):
    arguments = {"plan_id": (await bench.plan(0.1))["plan_id"]}
    job = await bench.guard.call("execute_plan", arguments, Caller(leased=True))
    while isinstance(job, Job):
        job = await bench.guard.observe(job.job_id)
    assert isinstance(job, Failure) and "gateway fell silent" in job.error

    overtaken = Caller()
    await bench.guard.abandon(overtaken.call_id)
    assert isinstance(await bench.guard.call("gripper_home", {}, overtaken), Failure)
    assert bench.received() == []


async def test_leaving_the_active_state_stops_the_arm_and_voids_plans_and_approvals(bench):
    stored = await bench.plan(0.1)
    await bench.call("switch_controllers", forms=True, deactivate=["fr3_arm_controller"])
    assert bench.kernel.approvals.open_prompts()
    call = await under_way(bench)
    await bench.guard.deactivate()
    assert bench.sim("state")["goal_id"] is None and (await call)["status"] == "aborted"
    assert bench.kernel.approvals.open_prompts() == []
    assert "the guard is inactive" in (await bench.plan(0.1)).error
    await bench.guard.activate()
    assert "invalidated" in await bench.error("execute_plan", plan_id=stored["plan_id"])
    assert len(bench.received()) == 1


async def test_stop_estop_and_status_work_while_unconfigured(bench):
    await bench.guard.cleanup()
    bench.sim("foreign_goal", positions_rad=[1.0, *bench.policy.robot.home_joint_positions[1:]], duration_s=100)
    assert (await bench.call("stop_motion"))["ok"] and bench.sim("state")["goal_id"] is None
    status = await bench.call("estop")
    assert (status["guard_state"], status["estopped"]) == ("unconfigured", True)
    assert "unconfigured" in await bench.error("get_robot_state")


async def test_the_speed_override_slows_new_plans_voids_old_ones_and_stops_only_a_faster_motion(bench):
    full = await bench.plan(0.5, velocity_scaling=0.3)
    call = await under_way(bench)
    bench.guard.set_speed_override(0.5)
    half = await bench.plan(0.5, velocity_scaling=0.3)
    assert half["velocity_scaling"] == 0.15 and half["max_joint_velocity_ratio"] <= 0.15
    assert bench.sim("state")["goal_id"] and not call.done()
    bench.guard.set_speed_override(0.005)
    assert "speed override" in (await call)["message"] and bench.sim("state")["goal_id"] is None
    assert "invalidated" in await bench.error("execute_plan", plan_id=full["plan_id"])


async def test_force_is_watched_while_a_controller_that_the_guard_activated_is_in_command(bench):
    other = "cartesian_impedance_controller"
    await bench.answered("switch_controllers", "approved", activate=[other], deactivate=["fr3_arm_controller"])
    await bench.call("stop_motion")
    bench.sim("push", force_n=[0, 0, 30])
    await eventually(lambda: bench.sim("state")["controllers"][other] == "inactive")
    assert (await bench.call("get_safety_status"))["force_violation_latched"]


WALL = {"name": "wall", "min": [0.39, 0.045, 0.45], "max": [0.42, 0.055, 0.49]}


@pytest.mark.parametrize("bench", [{"workspace.keep_out": [WALL]}], indirect=True)
async def test_fingers_may_not_open_into_a_zone_nor_move_under_a_plan_that_needs_them_closed(bench):
    await bench.call("gripper_move", width_m=0.0)
    beside = {"waypoints": [{"position": {"x": 0.405, "y": 0.0, "z": 0.487}}], "velocity_scaling": 0.003}
    early = await bench.call("plan_cartesian_path", **beside)
    assert early["status"] == "executable", early
    await bench.call("gripper_move", width_m=0.02)
    assert "fingers are not at the opening" in await bench.error("execute_plan", plan_id=early["plan_id"])

    await bench.call("gripper_move", width_m=0.0)
    plan = await bench.call("plan_cartesian_path", **beside)
    call = asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))
    await eventually(lambda: bench.sim("state")["goal_id"])
    assert "needs the fingers to stay" in await bench.error("gripper_move", width_m=0.08)
    assert (await call)["status"] == "completed"
    for tool, arguments in {"gripper_move": {"width_m": 0.08}, "gripper_home": {}}.items():
        assert "KEEP_OUT" in await bench.error(tool, **arguments)
    assert (await bench.call("gripper_move", width_m=0.01))["ok"]
    assert bench.sim("state")["width_m"] == pytest.approx(0.01, abs=1e-3)


async def test_a_worker_that_dies_or_hangs_fails_one_plan_and_delays_no_stop(tmp_path, monkeypatch):
    def worker_pid():
        return next(child.pid for child in psutil.Process().children() if child.cmdline()[-1] == "planner")

    async with Bench(tmp_path).running(make_worker=Worker) as bench:
        await bench.plan(0.1)  # a plan that finds the scene changed is made again, and the first always does
        for ending, text in ((None, "did not answer"), (signal.SIGKILL, "died")):
            os.kill(worker_pid(), signal.SIGSTOP)
            with monkeypatch.context() as patch:
                patch.setattr("armguard_mcp.guard.service.worker.DEADLINE_S", 30 if ending else 1)
                planning = asyncio.ensure_future(bench.plan(0.1))
                assert (await bench.call("stop_motion"))["ok"] and not planning.done()
                if ending:
                    os.kill(worker_pid(), ending)
                assert text in (await planning).error
            assert (await bench.plan(0.1))["status"] == "executable"
