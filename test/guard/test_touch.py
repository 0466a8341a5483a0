"""A touch ends at first contact, and gains neither force nor ground by being repeated."""

import asyncio
import math

import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.policy import PolicyError, bundled_policy_path, load_policy
from support.actuations import until_force
from support.agent import eventually, point
from support.handling import (
    DOWN,
    kinds,
    put,
    run,
)

pytestmark = pytest.mark.anyio


async def test_a_touch_ends_at_an_unknown_obstacle_whatever_the_sensors_bias(bench):
    bench.sim("bias", force_n=[0.0, 0.0, 8.0])
    bench.sim("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.4, 0.1, 0.4605])  # the fingertips end 9.5 mm past the TCP
    report = await run(bench, "plan_touch", direction=DOWN, max_distance_m=0.05, force_n=3)
    assert report["contact"] and report["contact_pose"]["position"]["z"] == pytest.approx(0.47, abs=0.002)
    assert not bench.kernel.latch.engaged
    assert "Back off" in await bench.error("plan_touch", direction=DOWN, max_distance_m=0.05, force_n=3)


async def test_a_touch_that_meets_nothing_says_so(bench):
    report = await run(bench, "plan_touch", direction=DOWN, max_distance_m=0.02, force_n=3)
    assert (report["contact"], report["contact_pose"]) == (False, None) and report["message"].startswith("no contact")


async def test_the_force_limit_stays_armed_during_a_touch(bench):
    plan = await bench.call("plan_touch", direction=DOWN, max_distance_m=0.2, force_n=5)
    call = asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))
    await eventually(lambda: bench.sim("state")["goal_id"])
    bench.sim("push", force_n=[0.0, 0.0, 30.0], duration_s=0.2)
    assert "FORCE_LIMIT" in (await call).error and bench.kernel.latch.engaged


@pytest.mark.parametrize("bench", [{"force.require_wrench": False}], indirect=True)
async def test_a_touch_needs_a_wrench_even_where_a_move_does_not(bench):
    plan = await bench.call("plan_touch", direction=DOWN, max_distance_m=0.02, force_n=5)
    bench.sim("fault", name="wrench_nan")
    await eventually(lambda: bench.kernel.observer.sensors.wrench().problem)
    assert "A touch cannot do without it" in await bench.error("execute_plan", plan_id=plan["plan_id"])
    assert kinds(bench) == []


@pytest.mark.parametrize(
    ("stiffness_n_per_m", "distance_m", "back_m"),
    [(2000, 0.005, 0), (500, 0.03, 0.0001)],
    ids=["each too short for a contact", "with a token retreat between them"],
)
async def test_a_series_of_touches_does_not_add_up_its_forces(bench, stiffness_n_per_m, distance_m, back_m):
    bench.sim("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.4, 0.1, 0.477], stiffness_n_per_m=stiffness_n_per_m)
    forces_n = []
    for _ in range(3):
        plan = await bench.call("plan_touch", direction=DOWN, max_distance_m=distance_m, force_n=5)
        if not isinstance(plan, Failure):
            await bench.call("execute_plan", plan_id=plan["plan_id"])
        forces_n.append(math.hypot(*bench.sim("state")["force_n"]))
        if back_m:
            await run(bench, "plan_relative", offset=point(0, 0, back_m))
    assert 3 < max(forces_n) < 5.5


async def test_a_load_that_came_since_the_last_touch_is_no_baseline_until_the_hand_has_backed_off(bench):
    arguments = {"direction": DOWN, "max_distance_m": 0.002, "force_n": 3}
    await run(bench, "plan_touch", **arguments)
    plan = await bench.call("plan_touch", **arguments)
    bench.sim("bias", force_n=[0.0, 0.0, 8.0])
    await until_force(bench, 7)
    assert "Back off" in await bench.error("execute_plan", plan_id=plan["plan_id"]) and kinds(bench) == ["goal"]
    await run(bench, "plan_relative", offset=point(0, 0, 0.03))
    assert not (await run(bench, "plan_touch", **arguments))["contact"]


async def test_the_way_back_from_a_touch_does_not_lead_along_the_floor(bench):
    await put(bench, 0.35, 0.3, 0.035)
    assert (await run(bench, "plan_touch", direction=DOWN, max_distance_m=0.05, force_n=3))["contact"]
    await run(bench, "plan_relative", offset=point(0, 0, 0.002))
    for _ in range(25):
        plan = await bench.call("plan_relative", offset=point(0.0009, 0, 0.00005))
        if plan["status"] != "executable":
            break
        await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert bench.sim("state")["tcp_position_m"][0] < 0.35 + 0.017


def test_a_touchable_surface_must_exist():
    with pytest.raises(PolicyError, match='Did you mean "floor"'):
        load_policy(bundled_policy_path(), overrides={"workspace.touchable": ["flor"]})
