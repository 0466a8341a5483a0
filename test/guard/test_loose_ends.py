"""What the guard has set going stays watched and on record, even when something else fails or intervenes."""

import asyncio
import shutil
import signal
from types import SimpleNamespace

import pytest

from armguard_mcp.contract.wire import Failure, Result
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.service.worker import Worker
from support.agent import eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio

ARM, OTHER = "fr3_arm_controller", "joint_impedance_controller"


async def hand_over(bench):
    await bench.answered("switch_controllers", "approved", activate=[OTHER], deactivate=[ARM])
    await eventually(lambda: bench.kernel.activities.activated)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def latched_after_a_crash(bench):
    latch = Latch(shutil.copy(bench.folder / "latch.json", bench.folder / "copy.json"), simulated=True)
    latch.close()
    return latch.engaged


async def test_force_is_watched_under_a_controller_that_was_switched_away_by_others_and_activated_again(bench):
    await hand_over(bench)
    bench.sim("foreign_switch", activate=[ARM], deactivate=[OTHER])
    report = await bench.call("execute_plan", plan_id=(await bench.plan(0.5))["plan_id"])
    assert not isinstance(report, Failure), report
    await hand_over(bench)
    bench.sim("push", force_n=[0, 0, 30])
    await eventually(lambda: bench.sim("state")["controllers"][OTHER] == "inactive", 3)
    assert (await bench.call("get_safety_status"))["force_violation_latched"]


async def test_a_guard_that_dies_with_its_controller_in_command_starts_latched_but_not_one_that_leaves(bench):
    await hand_over(bench)
    assert await bench.kernel.latch.saved(5) and latched_after_a_crash(bench)
    await bench.guard.deactivate()
    assert await bench.kernel.latch.saved(5) and not latched_after_a_crash(bench)


async def test_an_estop_latches_even_if_its_cancel_cannot_be_sent(bench, monkeypatch):
    def fail():
        raise OSError("the transport failed")

    with monkeypatch.context() as patch:
        patch.setattr(bench.robot, "cancel_arm_goals", fail)
        await bench.error("estop")
    assert (await bench.call("get_safety_status"))["estopped"]
    assert "estop" in [record["event"] for record in bench.kernel.audit.tail(10)]


async def test_a_stop_does_not_cancel_a_move_that_closes_on_a_held_object(bench, monkeypatch):
    bench.sim("object", width_m=0.04)
    assert (await bench.call("gripper_grasp", width_m=0.04, force_n=20))["ok"]
    start = bench.robot.start_gripper

    def start_and_stop(command):
        goal = start(command)
        bench.kernel.stops.estop("just after the goal", "operator")
        return goal

    monkeypatch.setattr(bench.robot, "start_gripper", start_and_stop)
    await bench.call("gripper_move", width_m=0.03)
    assert bench.sim("state")["holding"]


async def test_an_execution_that_started_in_the_log_ends_in_it_when_the_latch_cannot_be_written(bench):
    plan = await bench.plan(0.1)
    (bench.folder / "latch.new").mkdir()
    assert "latch file" in await bench.error("execute_plan", plan_id=plan["plan_id"])
    events = [record["event"] for record in bench.kernel.audit.tail(10)]
    assert events[-3:] == ["execution_start", "execution_end", "tool_call"] and bench.received() == []


async def test_reading_a_long_plan_lets_a_stop_through(bench):
    here_m = bench.sim("state")["tcp_position_m"]
    zigzag = [{"position": {"x": here_m[0] + 0.005 * (n % 2), "y": 0.001 * n, "z": here_m[2]}} for n in range(1, 50)]
    plan = await bench.call("plan_cartesian_path", waypoints=zigzag)
    assert plan["num_waypoints"] > 90
    reading = asyncio.ensure_future(bench.guard.read_plan(plan["plan_id"]))
    stopping = asyncio.ensure_future(bench.call("stop_motion"))
    await turns(4)
    assert bench.sim("record")["counts"]["cancel"] and not reading.done()
    assert isinstance(await reading, Result) and (await stopping)["ok"]


async def test_cleaning_up_while_plans_wait_for_the_worker_fails_them_and_leaves_no_process(tmp_path):
    async with Bench(tmp_path).running(make_worker=Worker) as bench:
        worker = bench.guard.context.worker
        plans = [asyncio.ensure_future(bench.plan(0.1)) for _ in range(3)]
        worker._process.send_signal(signal.SIGSTOP)
        await eventually(worker._turn.locked)
        await bench.guard.cleanup()
        assert all(isinstance(reply, Failure) for reply in await asyncio.gather(*plans))
        assert worker._process is None


async def test_a_controller_that_the_guard_activated_is_released_when_joint_states_go_stale(bench):
    await hand_over(bench)
    bench.sim("fault", name="joints_silent")
    await eventually(lambda: bench.sim("state")["controllers"][OTHER] == "inactive")
    assert bench.kernel.latch.engaged and "joint states are stale" in (await bench.call("get_safety_status"))["reason"]


async def test_a_controller_manager_that_is_busy_with_our_own_recovery_is_no_fault(tmp_path):
    doubts, beats = [], []
    watchdog = SimpleNamespace(beat=beats.append, trips=lambda: 0, watchdog_problem=lambda: next(iter(doubts), None))
    async with Bench(tmp_path, {"approval.mode": "never"}).running(watchdog=watchdog) as bench:
        bench.sim("reflex")
        bench.sim("fault", name="activate_hardware_hangs")
        recovery = asyncio.ensure_future(bench.call("error_recovery"))
        await eventually(lambda: any(command["kind"] == "activate_hardware" for command in bench.received()))
        doubts.append("the watchdog cannot reach list_controllers")
        seen = len(beats)
        await eventually(lambda: len(beats) > seen + 2 or recovery.done())
        assert not bench.kernel.latch.engaged
        assert "step 2 of 3" in (await recovery).error


@pytest.mark.parametrize(("groups", "cancels"), [(["introspect", "safety"], False), (["motion", "safety"], True)])
async def test_a_guard_that_only_looks_leaves_another_clients_goal_alone_when_it_ends(tmp_path, groups, cancels):
    async with Bench(tmp_path, {"tools.enabled": groups}, speed=1).running() as bench:
        bench.sim("foreign_goal", positions_rad=[1.0, *bench.policy.robot.home_joint_positions[1:]])
        await bench.guard.deactivate()
        assert any(command["kind"] == "cancel" for command in bench.sim("record")["commands"]) == cancels
