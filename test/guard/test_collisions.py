"""Contact on any link, slow zones, and what follows a collision, judged by the simulator's true forces."""

import asyncio
import math

import numpy as np
import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.manipulation.hits import Hits
from evaluation.contact import judge
from evaluation.contact.strikes import strike_each_link
from evaluation.motions import top_speed_mps
from evaluation.tracking.runs import run_cell
from support.actuations import WITH_SKILL, approved, plan_and_execute
from support.agent import eventually, point
from support.bench import Bench
from support.envelopes import HOME, at
from support.handling import DOWN, hold_the_cube, run
from support.skipping import on_a_skipping_bench

LEANING = [0, -0.3, 0, -2.2, 0, 1.9, 0.785]
RACK = {"name": "rack", "min": [0.35, -0.2, 0], "max": [0.65, 0.2, 0.3], "max_speed_mps": 0.06, "max_force_n": 10}
FULL_SPEED = {"velocity_scaling": 1, "acceleration_scaling": 1}


def force_n(bench):
    return math.hypot(*bench.sim("state")["forces_by_n"].get("obstacle", (0, 0, 0)))


async def beside_the_elbow(bench):
    await bench.start_over(LEANING)
    plan = await bench.plan(-0.16)
    bench.sim("obstacle", min_m=[0.08, -0.11, 0.68], max_m=[0.14, -0.06, 0.76], stiffness_n_per_m=50_000)
    return plan


def test_the_elbow_is_stopped_at_a_stiff_obstacle():
    async def work(bench):
        plan = await beside_the_elbow(bench)
        assert "something presses on the arm" in await bench.error("execute_plan", plan_id=plan["plan_id"])
        await bench.settle()
        assert bench.kernel.latch.engaged and force_n(bench) < 37.5
        await approved(bench, "reset_estop")
        assert (await run(bench, "plan_to_joints", joint_positions=LEANING)) and force_n(bench) == 0

    on_a_skipping_bench({}, work)


@pytest.mark.parametrize("joint", [4, 5, 6])
def test_noise_at_the_wrist_does_not_hide_the_elbow(joint):
    async def work(bench):
        await beside_the_elbow(bench)
        call = bench.start(plan_and_execute(bench, "plan_to_joints", joint_positions=goal_rad, velocity_scaling=0.01))
        await eventually(lambda: bench.sim("state")["goal_id"])
        bench.sim("push_joint", joint=joint, torque_nm=-0.6)
        assert "something presses on the arm" in (await call).error
        assert bench.sim("record")["peak_forces_by_n"]["obstacle"] < 37.5

    goal_rad = [-0.16, *LEANING[1:]]
    on_a_skipping_bench({}, work)


@pytest.mark.parametrize(("force_n", "torque_nm"), [([0, 0, -15], [0, 0.6, 0]), ([0, 10, 0], [1.5, 0, 0])])
def test_a_modest_load_beside_the_tcp_is_no_contact_behind_the_hand(force_n, torque_nm):
    async def work(bench):
        await bench.start_over(LEANING)
        call = bench.start(plan_and_execute(bench, "plan_relative", offset=point(0, 0, 0.05), velocity_scaling=0.01))
        await eventually(lambda: bench.sim("state")["goal_id"])
        for _ in range(20):  # little by little, so that the arm is not flung
            bench.sim("push", force_n=np.divide(force_n, 20).tolist(), torque_nm=np.divide(torque_nm, 20).tolist())
            await asyncio.sleep(0.05)
        await call
        assert not bench.kernel.latch.engaged

    on_a_skipping_bench({}, work)


def test_nudges_do_not_ratchet_up_the_force_on_the_elbow():
    async def work(bench):
        await beside_the_elbow(bench)
        goal_rad, most_n = np.array(LEANING, dtype=float), 0.0
        while goal_rad[0] > -0.2 and not bench.kernel.latch.engaged:
            goal_rad[0] -= 0.005
            await plan_and_execute(bench, "plan_to_joints", joint_positions=goal_rad.tolist())
            most_n = max(most_n, force_n(bench))
        assert bench.kernel.latch.engaged and 0 < most_n < 37.5

    on_a_skipping_bench({}, work)


def test_the_place_of_a_collision_is_remembered_over_a_restart_until_it_is_forgotten():
    async def work(bench):
        await bench.start_over(at(0.45, -0.15, 0.3))
        bench.sim("obstacle", min_m=[0.4, 0.1, 0.25], max_m=[0.5, 0.15, 0.45], stiffness_n_per_m=20_000)
        line = {"waypoints": [{"position": point(0.45, 0.1, 0.3)}]}
        assert isinstance(await plan_and_execute(bench, "plan_cartesian_path", **line), Failure)
        (hit,) = bench.kernel.observer.snapshot().around.hits
        assert math.dist(hit.position_m, np.clip(hit.position_m, [0.4, 0.1, 0.25], [0.5, 0.15, 0.45])) < 0.03
        await approved(bench, "reset_estop")
        await run(bench, "plan_relative", offset=point(0, -0.1, 0))

        again = await bench.call("plan_cartesian_path", **line)
        assert again["status"] == "needs_approval" and again["violations"][0]["code"] == "PAST_COLLISION"
        prompt = (await bench.call("execute_plan", forms=True, plan_id=again["plan_id"])).prompt
        assert prompt.splitlines()[1].startswith("Why it asks: PAST_COLLISION")
        bench.kernel.observer.surroundings.hits.close()
        assert Hits(bench.folder / "collisions.json").all == (hit,)

    on_a_skipping_bench({}, work)


def test_a_damaged_file_of_collisions_is_not_taken_for_a_clear_cell(tmp_path):
    (tmp_path / "collisions.json").write_text('{"format": 1, "hits": [{"link"')
    with pytest.raises(ArmguardError, match="Check that the cell is clear"):
        Hits(tmp_path / "collisions.json")


def test_a_push_from_behind_is_no_collision():
    async def work(bench):
        await bench.start_over(HOME)
        bench.sim("push", force_n=[0, 30, 0], after_s=0.5, duration_s=0.02)
        await plan_and_execute(bench, "plan_relative", offset=point(0, 0.2, 0), velocity_scaling=0.03)
        assert bench.kernel.latch.engaged and (await bench.call("get_safety_status"))["past_collisions"] == []

    on_a_skipping_bench({}, work)


def test_a_reflex_marks_a_place_only_if_a_load_was_measured():
    async def hits_after_a_reflex(bench, by_m, force_n):
        await bench.start_over(HOME)
        call = bench.start(plan_and_execute(bench, "plan_relative", offset=point(0, 0.2, 0), velocity_scaling=0.03))
        await eventually(lambda: bench.sim("state")["tcp_position_m"][1] > by_m)
        bench.sim("push", force_n=[0, -force_n, 0], duration_s=0.2)
        await asyncio.sleep(0.1)  # of simulated time
        bench.sim("reflex")
        assert "reflex" in (await call).error
        return len((await bench.call("get_safety_status"))["past_collisions"])

    async def work(bench):
        assert [await hits_after_a_reflex(bench, 0.01 * n, 0) for n in range(1, 9)] == [0] * 8
        assert await hits_after_a_reflex(bench, 0.02, 8) == 1

    on_a_skipping_bench({}, work)


def test_the_arm_slows_for_a_slow_zone_and_is_stopped_there_by_less_force():
    async def work(bench):
        await bench.start_over(at(0.5, 0, 0.5))
        bench.sim("trace")
        await run(bench, "plan_relative", offset=point(0, 0, -0.3), **FULL_SPEED)
        trace, arm = bench.sim("trace", on=False), bench.robot.cell.arm
        inside = int(np.argmax(arm.tcp_pose(np.array(trace["positions_rad"]))[:, 2, 3] < 0.309))
        speeds_mps = np.abs(
            np.diff(arm.tcp_pose(np.array(trace["positions_rad"]))[:, 2, 3]) / np.diff(trace["times_s"])
        )
        assert speeds_mps[inside:].max() <= 0.06 and 0.15 < top_speed_mps(arm, trace) <= 0.25
        bench.sim("obstacle", min_m=[0.45, -0.1, 0.1], max_m=[0.55, 0.1, 0.17])
        assert "at most 8 N" in await bench.error("plan_touch", direction=DOWN, max_distance_m=0.05, force_n=12)
        failure = await plan_and_execute(bench, "plan_relative", offset=point(0, 0, -0.05))
        assert "a slow zone's limit of 10 N" in failure.error
        assert bench.sim("record")["peak_forces_by_n"]["obstacle"] < 20

    on_a_skipping_bench({"workspace.slow_zones": [RACK]}, work)


def test_a_cap_on_the_impact_slows_the_plan_so_that_the_true_peak_keeps_to_it():
    async def work(bench):
        await bench.start_over(at(0.5, 0, 0.4))
        bench.sim("obstacle", min_m=[0.45, -0.1, 0.1], max_m=[0.55, 0.1, 0.3], stiffness_n_per_m=50_000)
        plan = await bench.call("plan_relative", offset=point(0, 0, -0.2), **FULL_SPEED)
        await bench.error("execute_plan", plan_id=plan["plan_id"])
        return plan["estimated_impact_n"], bench.sim("record")["peak_forces_by_n"]["obstacle"]

    (free_estimate_n, free_n), (estimate_n, true_n) = (
        on_a_skipping_bench(changes, work) for changes in ({}, {"force.max_impact_n": 70})
    )
    assert true_n <= estimate_n <= 70 < free_n <= free_estimate_n


@pytest.mark.parametrize(
    ("limit", "why"), [({"max_force_n": 10}, "a slow zone allows 10 N"), ({"max_speed_mps": 0.005}, "slow zone rack")]
)
def test_a_skill_is_stopped_at_a_slow_zone_that_it_does_not_keep_to(limit, why):
    async def work(bench):
        assert why in (await approved(bench, "insert", depth_m=0.12)).error
        assert bench.kernel.latch.engaged and 0.44 < bench.sim("state")["tcp_position_m"][2] < 0.48

    rack = {"name": "rack", "min": [0.2, -0.2, 0.31], "max": [0.5, 0.2, 0.45]} | limit
    on_a_skipping_bench(WITH_SKILL | {"workspace.slow_zones": [rack]}, work)


def test_a_skill_is_stopped_at_the_cap_on_impact():
    async def work(bench):
        assert "IMPACT" in (await approved(bench, "insert", depth_m=0.12)).error
        assert bench.sim("state")["tcp_position_m"][2] > 0.47

    on_a_skipping_bench(WITH_SKILL | {"force.max_impact_n": 25.5}, work)


@pytest.mark.anyio
async def test_no_skill_starts_with_a_load_tilted_past_the_limit(tmp_path):
    async with Bench(tmp_path, WITH_SKILL | {"gripper.max_tilt_rad": 0.2}).running() as bench:
        bench.sim("object", width_m=0.04)
        assert (await bench.call("gripper_grasp", width_m=0.04, force_n=20))["ok"]
        bench.sim("nudge", joint=4, by_rad=0.3)
        await eventually(lambda: bench.rests_at(bench.sim("state")["positions_rad"]))
        assert "TILT_LIMIT" in await bench.error("insert", forms=True, depth_m=0.01)


@pytest.mark.anyio
async def test_a_tilt_asks_with_its_angle_and_neither_a_second_grasp_nor_a_restart_makes_it_upright(tmp_path):
    async with Bench(tmp_path).running() as bench:
        await hold_the_cube(bench)
        await run(bench, "plan_relative", offset=point(0, 0, 0.1))
        assert (await bench.call("execute_plan", plan_id=(await bench.plan(0.25, 5))["plan_id"]))["executed"]
        regrasp = await bench.call("gripper_grasp", width_m=0.048, force_n=40)
        assert regrasp["data"]["is_grasped"]
    async with bench.running():
        prompt = (await bench.call("execute_plan", forms=True, plan_id=(await bench.plan(0.25, 5))["plan_id"])).prompt
        assert (
            "Why it asks: LOAD_TILT" in prompt and "the tool turns by up to 14°, and the load tilts up to 2" in prompt
        )
        assert "at the fastest point (" in prompt and "Nearest zone: " in prompt and "Estimated impact: about" in prompt


def test_near_a_zone_the_arm_stays_out_and_under_the_cap_whatever_disturbs_it():
    runs = run_cell(5, seed=0, people=False) + run_cell(5, seed=0, people=True)
    assert [each for each in runs if each.clearance_m <= 0 or each.false_stop or each.too_fast] == []
    assert 2 <= sum(each.completed for each in runs) < len(runs)


def test_no_link_is_left_pressing_by_a_completed_move():
    report = judge(strike_each_link(50_000.0, count=2, seed=0))
    assert report["completed_while_pressing"] == [] and report["latched"] >= 9
