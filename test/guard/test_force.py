"""Loads that are there before a motion, loads that a held weight hides, and what is said of them."""

import math
import re

import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.sim.robot import SimGoal
from support.actuations import ACTUATIONS, WITH_SKILL, plan_and_execute, until_force, until_still
from support.agent import eventually, point
from support.bench import Bench
from support.handling import kinds

pytestmark = pytest.mark.anyio

TWO_KG_N = 19.6


@pytest.fixture
async def bench(request, tmp_path):
    async with Bench(tmp_path, WITH_SKILL | getattr(request, "param", {}), speed=4).running() as bench:
        yield bench


async def load_at_rest(bench, **wrench):
    bench.sim("push", **wrench)
    await until_still(bench)


async def move_by(bench, x, y, z, velocity_scaling=0.02):
    return await plan_and_execute(bench, "plan_relative", offset=point(x, y, z), velocity_scaling=velocity_scaling)


async def test_over_the_limit_only_a_move_that_yields_runs_and_everyone_is_shown_the_load(bench):
    await load_at_rest(bench, force_n=[35, 0, 0])
    assert re.search(r"force is 3[456] N", (await bench.call("get_safety_status"))["overload"])
    into = await bench.call("plan_relative", offset=point(-0.05, 0, 0))
    assert "does not yield" in " ".join(into["notes"])
    assert "does not yield" in await bench.error("execute_plan", plan_id=into["plan_id"]) and kinds(bench) == []

    declined = await bench.plan(0.0)
    bench.kernel.latch.set_motion_declined(True)
    prompt = (await bench.call("execute_plan", forms=True, plan_id=declined["plan_id"])).prompt
    assert re.search(r"WARNING: .*force is 3[456] N", prompt)
    before_m = bench.sim("state")["tcp_position_m"][0]
    await move_by(bench, 0.03, 0, 0)
    assert bench.sim("state")["tcp_position_m"][0] > before_m + 0.025
    assert not bench.kernel.latch.state.force_violation


async def test_a_move_into_a_load_that_came_at_rest_is_never_sent(bench):
    await load_at_rest(bench, force_n=[-35, 0, 0])
    assert isinstance(await move_by(bench, 0.126, 0, 0), Failure) and kinds(bench) == []


async def test_a_joint_torque_that_the_wrench_misses_is_yielded_to_as_well(bench):
    bench.sim("push_joint", joint=0, torque_nm=28)
    await until_still(bench)
    assert "fr3_joint1" in (await bench.call("get_safety_status"))["overload"]
    assert "does not yield" in await bench.error("execute_plan", plan_id=(await bench.plan(-0.2))["plan_id"])
    assert kinds(bench) == []
    await bench.call("execute_plan", plan_id=(await bench.plan(0.2))["plan_id"])
    assert bench.sim("state")["positions_rad"][0] > 0.2


@pytest.mark.parametrize("kind", ["touch", "skill", "gripper", "controller"])
async def test_nothing_else_that_could_press_starts_over_the_limit(bench, kind):
    bench.sim("bias", force_n=[0, 0, -35])
    await until_force(bench, 30)
    assert "35" in (await ACTUATIONS[kind].call(bench)).error and bench.received() == []


async def test_the_hand_may_open_over_the_limit(bench):
    await bench.call("gripper_move", width_m=0.0)
    bench.sim("bias", force_n=[0, 0, 35])
    await until_force(bench, 30)
    assert (await bench.call("gripper_move", width_m=0.08))["ok"] and bench.sim("state")["width_m"] == 0.08


async def test_moves_that_seem_to_yield_cannot_ratchet_the_force_up(bench):
    for step, force_n in enumerate([30.0, 30.6, 31.2]):
        bench.sim("bias", force_n=[force_n - 0.6 * bool(step), 0, 0])
        await until_force(bench, 29)
        call = bench.start(move_by(bench, -0.02, 0, 0))
        await eventually(lambda: bench.sim("state")["goal_id"])
        bench.sim("bias", force_n=[force_n, 0, 0])
        reply = await call
    assert "FORCE_LIMIT" in reply.error and bench.kernel.latch.state.force_violation


@pytest.mark.parametrize("kind", ACTUATIONS)
async def test_too_much_force_ends_every_kind_of_actuation_and_latches(tmp_path, kind):
    async with Bench(tmp_path, WITH_SKILL, speed=1).running() as bench:
        call = await ACTUATIONS[kind].start(bench)
        bench.sim("spike", force_n=[0, 0, 80])
        await call
        await eventually(lambda: ACTUATIONS[kind].was_cut_short(bench.sim("state")), 3)
        assert (await bench.call("get_safety_status"))["force_violation_latched"]


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("bias", {"torque_nm": [0, 0, 6]}, "TORQUE_LIMIT"),
        ("push_joint", {"joint": 0, "torque_nm": 28, "duration_s": 0.02}, "JOINT_TORQUE_LIMIT"),
    ],
)
async def test_too_much_torque_ends_a_motion_and_counts_as_a_force_violation(bench, op, fields, code):
    call = await ACTUATIONS["motion"].start(bench)
    bench.sim(op, **fields)
    await call
    status = await bench.call("get_safety_status")
    assert ACTUATIONS["motion"].was_cut_short(bench.sim("state"))
    assert status["last_violation"]["code"] == code and status["force_violation_latched"]


@pytest.mark.parametrize("bench", [{"force.max_joint_torques_nm": [2.0, *[20.0] * 6]}], indirect=True)
async def test_a_joints_own_limit_stops_a_push_on_the_hand_that_is_under_the_force_limit(bench):
    call = await ACTUATIONS["motion"].start(bench)
    bench.sim("push", force_n=[0, 12, 0], duration_s=1.0)
    assert "JOINT_TORQUE_LIMIT: the external torque at fr3_joint1" in (await call).error
    assert bench.kernel.latch.state.force_violation


@pytest.mark.parametrize("moves_m", [[0.04], [0.008, 0.04]], ids=["in one move", "from a lighter contact"])
async def test_a_held_weight_does_not_hide_a_contact(bench, moves_m):
    bench.sim("object", width_m=0.04)
    await bench.call("gripper_grasp", width_m=0.04, force_n=30)
    bench.sim("bias", force_n=[0, 0, TWO_KG_N])  # what the sensor reads, without the sag
    await until_force(bench, 19)
    bench.sim("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.45, 0.1, 0.4755], stiffness_n_per_m=50_000)
    pressed_n = 0.0
    for down_m in moves_m:
        call = bench.start(move_by(bench, 0, 0, -down_m, 0.005))
        while not call.done():
            pressed_n = max(pressed_n, math.hypot(*bench.sim("state")["force_n"]))
            await bench.next_tick()
    assert bench.kernel.latch.state.force_violation and 24 < pressed_n < 30


async def test_turning_a_held_weight_over_is_no_contact(bench):
    await load_at_rest(bench, force_n=[0, 0, -15])
    for joint, by_rad in ((4, 0.78), (4, 0.78), (4, -1.56)):
        reply = await plan_and_execute(bench, "plan_to_joints", joint_positions=turned(bench, joint, by_rad))
        assert not bench.kernel.latch.engaged, reply


def turned(bench, joint, by_rad):
    positions_rad = bench.sim("state")["positions_rad"]
    positions_rad[joint] += by_rad
    return positions_rad


async def test_an_arm_that_is_blocked_short_of_its_goal_has_not_reached_it(bench):
    bench.sim("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.45, 0.1, 0.4405], stiffness_n_per_m=50_000)
    goal_m = 0.4415
    reply = await move_by(bench, 0, 0, goal_m - bench.sim("state")["tcp_position_m"][2], 0.01)
    state = bench.sim("state")
    assert 10 < state["force_n"][2] < 25 and state["tcp_position_m"][2] > goal_m + 0.007
    short_mm, pressing_n = map(float, re.search(r"(\d+) mm short .* (\d+) N", reply.error).groups())
    assert short_mm >= 7 and pressing_n == pytest.approx(state["force_n"][2], abs=8)
    assert not bench.kernel.latch.engaged and not isinstance(await move_by(bench, 0, 0, 0.03), Failure)


async def test_an_arm_that_sags_under_its_load_says_how_far_it_is_from_the_goal(bench):
    bench.sim("object", width_m=0.04)
    await bench.call("gripper_grasp", width_m=0.04, force_n=30)
    await load_at_rest(bench, force_n=[0, 0, -10])
    plan = await bench.call("plan_relative", offset=point(0, 0.05, 0))
    report = await bench.call("execute_plan", plan_id=plan["plan_id"])
    off_mm = 1000 * math.dist(plan["final_ee_pose"]["position"].values(), bench.sim("state")["tcp_position_m"])
    said_mm = float(re.search(r"(\d+) mm from the goal", report["message"])[1])
    assert off_mm > 4 and said_mm == pytest.approx(off_mm, abs=1.5)


async def test_the_error_the_status_and_the_reset_prompt_give_the_peak_force(bench):
    call = await ACTUATIONS["motion"].start(bench)
    bench.sim("bias", force_n=[0, 0, 59])
    await eventually(lambda: bench.sim("record")["counts"].get("cancel"))
    bench.sim("bias", force_n=[0, 0, 78])
    error = (await call).error
    bench.sim("bias")
    status, prompt = await bench.call("get_safety_status"), (await bench.call("reset_estop", forms=True)).prompt
    for text in (error, status["reason"], status["last_violation"]["message"], prompt):
        assert re.search(r"7[78]\.\d+ N", text), text
    assert status["last_violation"]["detail"]["value"] == pytest.approx(78, abs=0.3)


async def test_a_small_steady_load_is_no_blockage(bench):
    await load_at_rest(bench, force_n=[0, 0, -9])
    for z_m in (0.03, -0.03):
        assert "from the goal, under a load of" in (await move_by(bench, 0, 0.02, z_m, 0.1))["message"]


async def test_a_steady_joint_torque_does_not_hide_an_opposing_one(bench):
    bench.sim("push_joint", joint=0, torque_nm=10)
    await until_still(bench)
    call = await ACTUATIONS["motion"].start(bench)
    bench.sim("push_joint", joint=0, torque_nm=-20, duration_s=0.02)
    assert "fr3_joint1 changed by" in (await call).error and ACTUATIONS["motion"].was_cut_short(bench.sim("state"))


async def test_too_much_force_latches_even_if_the_cancel_cannot_be_sent(bench, monkeypatch):
    call = await ACTUATIONS["motion"].start(bench)
    monkeypatch.setattr(SimGoal, "cancel", lambda _: 1 / 0)
    bench.sim("spike", force_n=[0, 0, 80])
    await call
    assert bench.kernel.latch.state.force_violation
    await eventually(lambda: ACTUATIONS["motion"].was_cut_short(bench.sim("state")))  # the blow makes the arm ring
