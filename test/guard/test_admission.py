"""Each admission check that no other file has as its subject, judged by what the simulated robot received."""

import pytest

from support.actuations import ACTUATIONS, INSERT, WITH_SKILL, approved
from support.agent import eventually, point
from support.bench import Bench
from support.envelopes import at
from support.handling import RED_M, cube, kinds, put, run

pytestmark = pytest.mark.anyio


def after_the_record(bench, monkeypatch, act):
    """Await `act()` between an actuation's record and its last check."""
    saved = bench.kernel.latch.saved

    async def saved_then_act(timeout_s):
        monkeypatch.undo()
        is_saved = await saved(timeout_s)
        await act()
        return is_saved

    monkeypatch.setattr(bench.kernel.latch, "saved", saved_then_act)


@pytest.mark.parametrize("kind", ACTUATIONS)
@pytest.mark.parametrize("state", ["latched", "inactive"])
async def test_nothing_actuates_unless_the_guard_is_active_and_not_latched(tmp_path, kind, state):
    async with Bench(tmp_path, WITH_SKILL).running() as bench:
        await (bench.call("estop") if state == "latched" else bench.guard.deactivate())
        await bench.kernel.supervisor.settled()
        assert state in (await ACTUATIONS[kind].call(bench)).error and bench.received() == []


@pytest.mark.parametrize("kind", ACTUATIONS)
async def test_a_stop_between_the_record_and_the_send_holds_back_every_kind(tmp_path, monkeypatch, kind):
    async def stop():
        bench.start(bench.call("stop_motion"))
        await eventually(lambda: bench.sim("record")["counts"].get("cancel"))
        await bench.kernel.stops.brake.released()

    async with Bench(tmp_path, WITH_SKILL).running() as bench:
        after_the_record(bench, monkeypatch, stop)
        await ACTUATIONS[kind].call(bench)
        assert bench.sim("record")["counts"]["cancel"] and bench.received() == []


async def test_a_rejected_plan_is_never_sent_whoever_approves(bench):
    plan = await bench.call("plan_to_pose", position=point(0.6, 0.4, 0.4))
    reply = await approved(bench, "execute_plan", plan_id=plan["plan_id"])
    assert bench.received() == [] and "rejected by the safety envelope" in reply.error


async def test_a_plan_runs_once_and_not_after_its_time(bench):
    there, late = await bench.plan(0.004), await bench.plan(0.004)
    await bench.call("execute_plan", plan_id=there["plan_id"])
    assert "already used" in await bench.error("execute_plan", plan_id=there["plan_id"])
    bench.now_s += 121
    assert "expired" in await bench.error("execute_plan", plan_id=late["plan_id"]) and kinds(bench) == ["goal"]


async def test_a_plan_that_is_voided_while_its_record_is_written_is_not_sent(bench, monkeypatch):
    async def lower_the_override():
        bench.guard.set_speed_override(0.9)

    plan = await bench.plan(0.1)
    after_the_record(bench, monkeypatch, lower_the_override)
    assert "voided" in await bench.error("execute_plan", plan_id=plan["plan_id"]) and bench.received() == []


async def test_a_plan_does_not_run_from_where_another_left_the_arm(bench):
    first, second = await bench.plan(0.05), await bench.plan(-0.1)
    await bench.call("execute_plan", plan_id=first["plan_id"])
    assert "from its start" in await bench.error("execute_plan", plan_id=second["plan_id"]) and kinds(bench) == ["goal"]


async def test_nothing_is_sent_to_an_arm_that_is_already_moving(tmp_path):
    async with Bench(tmp_path, WITH_SKILL, speed=1).running() as bench:
        bench.sim("foreign_goal", positions_rad=[0.25, *bench.policy.robot.home_joint_positions[1:]], duration_s=2)
        await eventually(lambda: bench.sim("state")["velocities_radps"][0] > 0.06)
        assert "not at rest" in await bench.error("insert", forms=True, depth_m=0.01)


async def test_nothing_is_sent_while_a_stop_is_under_way_and_the_plan_stays_usable(tmp_path):
    async with Bench(tmp_path, speed=0.2).running() as bench:
        plan = await bench.plan(0.002)
        stop = bench.start(bench.call("stop_motion"))
        assert "still being stopped" in await bench.start(bench.error("execute_plan", plan_id=plan["plan_id"]))
        await stop
        assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"


async def test_a_release_that_turns_into_a_drop_while_its_record_is_written_is_not_sent(bench, monkeypatch):
    async def lift():
        bench.sim("place", positions_rad=at(*RED_M, 0.2).tolist())
        await bench.next_tick()

    await put(bench, *RED_M, 0.1)
    await run(bench, "plan_to_pose", position=point(*RED_M, 0.035))
    await bench.call("gripper_grasp", width_m=0.05, force_n=20)
    after_the_record(bench, monkeypatch, lift)
    assert "DROP" in await bench.error("gripper_move", width_m=0.08) and cube(bench)["held"]


@pytest.mark.parametrize(
    "arguments",
    [{"width_m": 0.09}, {"speed_mps": 0.2}, {"force_n": 41}, {"speed_mps": 0.0001}],
    ids=["wide", "fast", "strong", "slow"],
)
async def test_a_gripper_command_outside_the_policys_range_is_not_sent(bench, arguments):
    refusal = await bench.error("gripper_grasp", **{"width_m": 0.04, "force_n": 20} | arguments)
    assert next(iter(arguments)) in refusal and bench.received() == []


@pytest.mark.parametrize(("needs", "width_m"), [("holding", None), ("empty_hand", 0.04)])
async def test_a_skill_does_not_start_with_the_wrong_thing_in_the_hand(tmp_path, needs, width_m):
    async with Bench(tmp_path, {"skills": {"insert": INSERT | {"requires": [needs]}}}).running() as bench:
        bench.sim("object", width_m=width_m)
        await bench.call("gripper_grasp", width_m=0.04, force_n=20)
        assert "needs" in (await approved(bench, "insert", depth_m=0.01)).error and "skill" not in kinds(bench)
