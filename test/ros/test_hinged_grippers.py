"""Hinged grippers under ros2_control's two gripper controllers, as fake_fr3 has them."""

import pytest

from armguard_mcp.ros import doctor
from evaluation.robots.handling import pick_and_place
from support.agent import Human, eventually
from support.grippers import JAWS, policy_for
from support.ros_arm import SIM, commands
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio
CAMERA = {"link": "palm", "center": [0, 0.05, 0.03], "size": [0.09, 0.025, 0.025]}
PATIENT = {"force.wrench_timeout_s": 0.5}


async def test_closing_shuts_the_jaws_and_the_width_is_the_true_one():
    with Stack(ROS, PATIENT, base_policy=JAWS, scene=[]) as stack:
        async with stack.connect(Human()) as agent:
            assert (await agent.ok("get_robot_state"))["gripper"]["width_m"] == pytest.approx(0.078, abs=3e-4)
            shut = await agent.ok("gripper_move", width_m=0.0)
            assert shut["ok"] and shut["data"]["width_m"] == pytest.approx(0.0128, abs=3e-4)
            assert (await agent.ok("gripper_move", width_m=0.085))["ok"]
            assert [goal["position"] for goal in commands(stack.sim, "gripper_controller")] == [0.8, 0.0]

            # The controller calls any stall a grasp, so the tolerance is the guard's to judge.
            stack.sim.send("object", width_m=0.04)
            miss = await agent.ok("gripper_grasp", width_m=0.06, force_n=20)
            assert not miss["ok"] and "stopped at 0.0400 m" in miss["message"]
            held = await agent.ok("gripper_grasp", width_m=0.042, force_n=20)
            assert held["ok"] and held["data"]["is_grasped"] and stack.sim.send("state")["holding"]
            assert commands(stack.sim, "gripper_controller")[-1]["effort"] == pytest.approx(20 * 0.0591, rel=0.01)


@pytest.fixture(scope="module")
def parallel(tmp_path_factory):
    policy = policy_for(
        tmp_path_factory.mktemp("parallel"), None, {"ros2.gripper_interface": "parallel_gripper_command"}
    )
    with Stack(
        ROS,
        PATIENT | {"ros2.gripper_command_units": "joint", "robot.attachments": {"camera": CAMERA}},
        base_policy=policy,
    ) as stack:
        yield stack


async def test_a_pick_and_a_place_wait_for_fingers_that_outlast_their_result(parallel):
    await parallel.restore()
    parallel.sim.send("fault", name="gripper_stalls_early")
    async with parallel.connect(Human()) as agent:
        assert (await pick_and_place(parallel, agent))["mm"] < 2


async def test_a_stop_holds_fingers_whose_goal_has_already_ended(parallel):
    await parallel.restore()
    parallel.sim.send("fault", name="gripper_stalls_early")
    async with parallel.connect(Human()) as agent:
        closing = agent.start("gripper_move", width_m=0.0, speed_mps=0.004)
        await eventually(lambda: parallel.sim.send("state")["width_m"] < 0.08)
        await agent.ok("stop_motion")
        assert (await closing).is_error
    await eventually(lambda: not parallel.sim.send("state")["gripper_busy"])
    assert parallel.sim.send("state")["width_m"] > 0.04


async def test_the_doctor_gives_the_stroke_and_the_right_interface(parallel, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", parallel.environment["ROS_DOMAIN_ID"])
    ros2 = parallel.policy.ros2.model_copy(update={"gripper_interface": "gripper_command"})
    findings = await doctor.examine(parallel.policy.model_copy(update={"ros2": ros2}), namespace=SIM)
    said = " | ".join(f"{each.message} {each.fix}" for each in findings if each.subject == "gripper")
    assert "left_knuckle_joint is shut at 0.8 (0.4 mm) and open at 0 (85.0 mm)" in said
    assert "Set ros2.gripper_interface to parallel_gripper_command" in said
