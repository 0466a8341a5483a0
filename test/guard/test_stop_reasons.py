"""Every reason for a stop is told, as what it is."""

import asyncio
from types import SimpleNamespace

import pytest

from support.actuations import ACTUATIONS, INSERT
from support.bench import Bench
from support.handling import before_step, cube, start_pick

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path, speed=1).running() as bench:
        yield bench


@pytest.mark.parametrize("wrench_timeout_s", [0.1, 1.0])
async def test_after_a_reflex_the_error_and_the_reset_prompt_say_so_and_name_the_recovery(tmp_path, wrench_timeout_s):
    async with Bench(tmp_path, {"force.wrench_timeout_s": wrench_timeout_s}, speed=1).running() as bench:
        call = await ACTUATIONS["motion"].start(bench)
        bench.sim("reflex")
        for text in ((await call).error, (await bench.call("reset_estop", forms=True)).prompt):
            assert "reflex" in text and "error_recovery" in text


async def test_a_reason_that_loses_the_race_to_stop_the_arm_is_on_record_too(bench):
    call = await ACTUATIONS["motion"].start(bench)
    bench.sim("fault", name="joints_silent")
    bench.sim("spike")
    error = (await call).error
    events = (await bench.call("get_audit_tail"))["events"]
    (end,) = [event for event in events if event["event"] == "execution_end"]
    for text in (error, end["result"], (await bench.call("reset_estop", forms=True)).prompt):
        assert "FORCE_LIMIT" in text and "joint states are stale" in text
    assert end["stop_codes"][0] == "FORCE_LIMIT" and "JOINTS_LOST" in end["stop_codes"]


async def test_a_joint_limit_is_no_force_violation(tmp_path):
    limits = {"robot.joint_limits.fr3_joint4.min": -2.39}
    async with Bench(tmp_path, {"skills": {"insert": INSERT}} | limits, speed=2).running() as bench:
        assert "JOINT_LIMIT" in (await ACTUATIONS["skill"].call(bench)).error
        status = await bench.call("get_safety_status")
        assert status["estopped"] and not status["force_violation_latched"]
        assert -2.42 < bench.sim("state")["positions_rad"][3] < -2.39


async def test_a_touch_whose_stop_had_to_escalate_has_not_completed(bench):
    call = await ACTUATIONS["touch"].start(bench)
    bench.sim("fault", name="cancel_ignored")
    bench.sim("push", force_n=[0, 0, 22], duration_s=0.01)
    assert "no confirmed standstill" in (await call).error
    (end,) = [event for event in bench.kernel.audit.tail(20) if event["event"] == "execution_end"]
    assert end["stop_codes"] == ["CONTACT", "STOP_UNCONFIRMED"]


async def test_the_watchdog_is_never_told_to_cancel_a_grasp_that_holds(tmp_path, monkeypatch):
    told = []
    watchdog = SimpleNamespace(trips=lambda: 0, watchdog_problem=lambda: None)
    watchdog.beat = lambda beat: told.append(beat.gripper_action and cube(bench)["held"] and lifting.is_set())
    bench, lifting = Bench(tmp_path), asyncio.Event()
    async with bench.running(watchdog=watchdog):
        before_step(bench, monkeypatch, "lift", lambda: lifting.set() or bench.kernel.stops.estop("test", "agent"))
        await (await start_pick(bench))
        assert cube(bench)["held"] and lifting.is_set() and not any(told)
