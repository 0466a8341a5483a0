"""Hinged grippers in the embedded simulator."""

import pytest

from support.agent import point
from support.bench import Bench
from support.grippers import JAWS, policy_for
from support.handling import ON_TRAY, cube, run

pytestmark = pytest.mark.anyio
UNASKED = {"approval.mode": "never"}


def four_bar(folder, scene=None, changes=None):
    return Bench(folder, UNASKED | (changes or {}), base_policy=policy_for(folder), scene=scene).running()


async def test_jaws_that_stop_short_of_each_other_are_empty_at_both_ends(tmp_path):
    async with Bench(tmp_path, base_policy=JAWS, scene=[]).running() as bench:
        assert bench.kernel.observer.snapshot().around.held is None
        shut = await bench.call("gripper_move", width_m=0)
        assert shut["ok"] and shut["message"] == "moved to 0.0126 m, which is as far as the fingers go"
        assert bench.kernel.observer.snapshot().around.held is None
        assert (await bench.call("gripper_move", width_m=0.085))["data"]["width_m"] == pytest.approx(0.078, abs=3e-4)
        missed = await bench.call("gripper_grasp", width_m=0.015, force_n=10)
        assert not missed["ok"] and "on nothing" in missed["message"]


async def test_a_pick_and_a_place_go_by_the_pads_when_the_tcp_is_the_flange(tmp_path):
    async with four_bar(tmp_path) as bench:
        await run(bench, "plan_pick", object="red_cube")
        assert cube(bench)["held"] and bench.kernel.observer.snapshot().around.held.name == "red_cube"
        await run(bench, "plan_place", position=ON_TRAY)
        assert cube(bench)["position_m"] == pytest.approx([0.5, 0.14, 0.035], abs=0.001)
        assert not [event for event in bench.sim("record")["events"] if event["kind"] in ("touched", "disturbed")]


async def test_fingers_that_would_swing_down_into_the_floors_margin_do_not_close(tmp_path):
    async with four_bar(tmp_path, scene=[]) as bench:
        await run(bench, "plan_to_pose", position=point(0.45, 0, 0.166))  # open, the tips are 16.6 mm up; shut, 3 mm
        sent = len(bench.received())
        assert "floor" in await bench.error("gripper_move", width_m=0.0) and len(bench.received()) == sent
        assert (await bench.call("gripper_move", width_m=0.075))["ok"]


async def test_an_unknown_load_is_boxed_at_the_pads(tmp_path):
    async with four_bar(tmp_path, scene=[]) as bench:
        bench.sim("object", width_m=0.04)
        assert (await bench.call("gripper_grasp", width_m=0.04, force_n=10))["ok"]
        plan = await bench.call("plan_to_pose", position=point(0.45, 0, 0.2))  # the box ends 0.2 m past the flange
        assert [found["detail"]["link"] for found in plan["violations"] if found["code"] == "FLOOR"] == [
            "the payload box"
        ]


async def test_fingers_that_run_away_from_their_goal_are_stopped(tmp_path, monkeypatch):
    async with four_bar(tmp_path, scene=[]) as bench:
        await bench.call("gripper_move", width_m=0.03)
        start = bench.robot.start_gripper
        monkeypatch.setattr(bench.robot, "start_gripper", lambda sent: start(type(sent)("move", 0.085, 0.005)))
        assert "away from the 0.01 m" in await bench.error("gripper_move", width_m=0.01)
        assert bench.sim("state")["width_m"] < 0.05
