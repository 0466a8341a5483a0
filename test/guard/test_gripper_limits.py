"""The policy's limits on the fingers bind every way of moving them."""

import numpy as np
import pytest

from support.bench import Bench
from support.handling import RED_M, cube, put, run

pytestmark = pytest.mark.anyio


def with_policy(**changes):
    return pytest.mark.parametrize("bench", [{f"gripper.{key}": value for key, value in changes.items()}], True)


@with_policy(min_width_m=0.025)
@pytest.mark.parametrize("object_m", [0.015, None])
async def test_a_grasp_never_closes_past_the_narrowest_opening(bench, object_m):
    bench.sim("object", width_m=object_m)
    bench.sim("trace")
    reply = await bench.call("gripper_grasp", width_m=0.025, force_n=20, epsilon_inner_m=0.02)
    assert min(bench.sim("trace")["widths_m"]) == pytest.approx(0.025)
    assert not reply["ok"] and "gripper.min_width_m" in reply["message"] and not reply["data"]["is_grasped"]


@with_policy(min_width_m=0.025)
async def test_what_is_wider_than_the_narrowest_opening_can_still_be_picked(bench):
    await put(bench, *RED_M, 0.1)
    await run(bench, "plan_pick", object="red_cube")
    assert cube(bench)["held"] and (await bench.call("get_robot_state"))["gripper"]["is_grasped"]


@pytest.mark.parametrize(
    "bench", [{"gripper.max_speed_mps": 0.02}, {"gripper.max_width_m": 0.06}, {"gripper.min_width_m": 0.02}], True
)
async def test_homing_keeps_to_the_policys_speed_and_widths(bench):
    limits = bench.policy.gripper
    await bench.call("gripper_move", width_m=0.03)
    since = bench.sim("state")["next"]
    bench.sim("trace")
    reply, trace = await bench.call("gripper_home"), bench.sim("trace")
    speeds_mps = np.abs(np.diff(trace["widths_m"]) / np.maximum(np.diff(trace["times_s"]), 1e-9))
    assert speeds_mps.max() <= 1.001 * limits.max_speed_mps and max(trace["widths_m"]) == limits.max_width_m
    assert [command["action"] for command in bench.received(since)] == ["move"] and "not homed" in reply["message"]


async def test_homing_is_sent_where_the_policy_allows_all_that_it_does(bench):
    assert (await bench.call("gripper_home"))["message"].startswith("homed")
    assert [command["action"] for command in bench.received()] == ["home"]


async def test_an_empty_grasp_holds_nothing(bench):
    reply = await bench.call("gripper_grasp", width_m=0.0, force_n=20)
    assert not reply["ok"] and reply["message"].startswith("not holding") and not reply["data"]["is_grasped"]
    assert "holds nothing" in await bench.error("plan_place", position={"x": 0.5, "y": 0.1, "z": 0.1})


@pytest.mark.parametrize("bench", [{"gripper.max_speed_mps": 0.02}, {"gripper.min_width_m": 0.02}], indirect=True)
async def test_an_interface_that_cannot_keep_a_limit_is_not_used_unless_the_policy_names_it(bench, monkeypatch):
    monkeypatch.setattr(bench.robot, "closes_fully", lambda: True)
    assert "ros2.gripper_interface" in await bench.error("gripper_move", width_m=0.03) and bench.received() == []


@with_policy(min_width_m=0.01)
async def test_a_grasp_a_little_wider_than_its_object_is_no_drop(bench):
    bench.sim("object", width_m=0.04)
    assert (await bench.call("gripper_grasp", width_m=0.042, force_n=20))["ok"] and bench.sim("state")["holding"]


async def test_after_a_restart_a_grasp_is_not_probed_and_still_keeps_the_narrowest_opening(tmp_path):
    async with Bench(tmp_path, {"gripper.min_width_m": 0.025}, speed=1).running() as bench:
        await bench.call("gripper_move", width_m=0.06)
    async with bench.running():
        assert "min_width_m" in await bench.error("gripper_grasp", width_m=0.03, force_n=20)
        assert bench.received()[-1]["action"] == "grasp" and bench.sim("state")["width_m"] >= 0.025
