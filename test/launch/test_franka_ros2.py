"""The guard on real franka_ros2 and libfranka, with franka-sim for the robot. It wants two cores to itself.

franka-sim pins its own numpy, so FRANKA_SIM_PYTHON may name the Python of another environment that has it.
"""

import os
import socket
import subprocess
import sys

import pytest
from ament_index_python import get_package_share_path

from armguard_mcp.policy import bundled_policy_path
from support.agent import Human, eventually, point, text_of
from support.drivers import ROS2_CONTROL, Rig, agent, needs, witness
from support.isolation import reserved_domain
from support.launched import START_S, background, installed, run, short_folder

FRANKA_ROS2 = ("bringup", "description", "hardware", "gripper", "robot_state_broadcaster", "fr3_moveit_config")
__all__ = ["agent", "witness"]

pytestmark = [
    needs(*ROS2_CONTROL, "xacro", *(f"franka_{name}" for name in FRANKA_ROS2)),
    pytest.mark.anyio,
    pytest.mark.timeout(240),
]

ARM, BROADCASTERS = "fr3_arm_controller", ("joint_state_broadcaster", "franka_robot_state_broadcaster")
LOOPBACK, ARM_PORT, HAND_PORT = "127.0.0.1", 1337, 1338
# What franka-sim logs for each request that it receives.
RECOVERY, THRESHOLDS = "Processing command: kAutomaticErrorRecovery", "Processing command: kSetCollisionBehavior"


@pytest.fixture(scope="module")
def rig():
    python = os.environ.get("FRANKA_SIM_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import franka_sim"], capture_output=True, check=False).returncode:
        pytest.skip("not installed: franka-sim (or set FRANKA_SIM_PYTHON)")
    for port in (ARM_PORT, HAND_PORT):  # libfranka's are fixed, and whatever else held one would be driven
        socket.create_server((LOOPBACK, port)).close()
    with reserved_domain(), short_folder() as folder, Rig(folder, bundled_policy_path(), {}) as rig:
        rig.start_helper("franka_robot.py", folder, python=python)
        rig.helper.wait_for_log("Server ready", START_S)
        # The nodes of franka_fr3_moveit_config's launch file, less move_group and RViz.
        xacro = get_package_share_path("franka_bringup") / "urdf/franka_arm.urdf.xacro"
        options = ["robot_type:=fr3", "hand:=true", "ee_id:=franka_hand", f"robot_ip:={LOOPBACK}"]
        controllers = get_package_share_path("franka_fr3_moveit_config") / "config/fr3_ros_controllers.yaml"
        urdf_xml = subprocess.check_output(["xacro", xacro, *options], text=True)
        rig.start_control(urdf_xml, controllers, "-r", "joint_states:=franka/joint_states")
        gripper = ["ros2", "launch", "franka_gripper", "gripper.launch.py", f"robot_ip:={LOOPBACK}", "namespace:=/"]
        rig.enter_context(background(gripper, folder / "gripper.log"))
        rig.spawn(*BROADCASTERS, ARM)
        rig.start_guard()
        yield rig


async def turns(agent, witness):
    """Franka's controller is a spring, which friction keeps a few milliradians short."""
    start_rad = (await witness.joints())[0]
    await agent.execute(await agent.plan_joint(0, 0.05))
    return (await witness.joints())[0] == pytest.approx(start_rad + 0.05, abs=0.005)


async def test_a_joint_a_pose_in_the_root_frame_and_a_line_move_end_where_they_were_sent(agent, witness):
    assert await turns(agent, witness)
    await agent.execute(await agent.ok("plan_to_pose", position=point(0.35, 0.0, 0.45), frame_id="base"))
    assert await witness.tcp_m() == pytest.approx([0.35, 0.0, 0.45], abs=0.005)
    await agent.execute(await agent.ok("plan_cartesian_path", waypoints=[{"position": point(0.35, 0.05, 0.45)}]))
    assert await witness.tcp_m() == pytest.approx([0.35, 0.05, 0.45], abs=0.005)


async def test_doctor_finds_no_fault(rig, agent):
    done = run(installed("armguard"), "doctor", rig.policy_file)
    assert done.returncode == 0 and f"{ARM} is active" in done.stdout


async def test_the_hand_grasps_holds_through_a_stop_and_opens(agent, witness):
    async def width_m():
        return sum((await witness.next_joint_state("franka_gripper/joint_states")).position)

    assert (await agent.ok("gripper_grasp", width_m=0.04, force_n=20))["data"]["is_grasped"]
    await agent.ok("stop_motion")
    assert await width_m() == pytest.approx(0.04, abs=0.002)
    await agent.ok("gripper_move", width_m=0.07)
    assert await width_m() == pytest.approx(0.07, abs=0.002)


async def test_a_stop_and_a_force_over_the_limit_each_halt_the_arm(rig, agent, witness):
    call = await witness.start_slow_turn(agent)
    assert (await agent.ok("stop_motion"))["ok"]
    assert (await call).structured_content["status"] == "aborted" and not rig.guard.status()["estopped"]
    await witness.assert_stopped_short()
    call = await witness.start_slow_turn(agent)
    rig.disturb(force_n=30.0)
    assert "FORCE_LIMIT" in text_of(await call) and rig.guard.status()["estopped"]
    await witness.assert_stopped_short()


async def test_a_push_on_the_upper_arm_that_only_the_joint_torques_show_halts_the_arm(rig, agent, witness):
    call = await witness.start_slow_turn(agent)
    rig.disturb(shoulder_nm=10.0)
    assert "presses on the arm beyond fr3_joint2" in text_of(await call) and rig.guard.status()["estopped"]
    await witness.assert_stopped_short()


async def test_a_slide_steers_by_replacing_its_goal_and_stays_in_its_band(rig, agent, witness):
    """franka-sim has no table, so the hand feels its way down to the bottom of the band."""
    wipe = [point(0.45, 0.1, 0.0), point(0.45, 0.13, 0.0)]
    plan = await agent.ok("plan_slide", waypoints=wipe, force_n=5)
    assert "no contact" in await agent.error("execute_plan", plan_id=plan["plan_id"])
    x_m, y_m, z_m = await witness.tcp_m()
    assert (x_m, y_m) == pytest.approx((0.45, 0.1), abs=0.006) and -0.014 < z_m < -0.005
    assert not rig.guard.status()["estopped"]
    await agent.execute(await agent.plan_by(z=0.06, straight=True))
    await agent.execute(await agent.ok("plan_to_joints", joint_positions=rig.policy.robot.home_joint_positions))


async def test_thresholds_reach_the_robot_and_recovery_of_a_healthy_one_does_not(rig, agent, witness):
    await agent.ok("set_collision_thresholds", force_n=40, torque_nm=10)
    assert "nothing was sent" in (await agent.ok("error_recovery"))["message"]
    assert (rig.helper.log.count(THRESHOLDS), rig.helper.log.count(RECOVERY)) == (1, 0)
    assert await turns(agent, witness)


async def test_a_reflex_in_mid_move_latches_and_recovery_resumes_nothing(rig, agent, witness):
    call = await witness.start_slow_turn(agent)
    rig.disturb(reflex=True)
    assert "call error_recovery" in text_of(await call) and rig.guard.status()["estopped"]
    assert await witness.active_controllers() == set()
    await agent.ok("reset_estop")
    await agent.ok("error_recovery")
    assert RECOVERY in rig.helper.log and await witness.active_controllers() == {*BROADCASTERS, ARM}
    await witness.assert_stopped_short()
    assert await turns(agent, witness)


async def test_a_guard_that_starts_in_a_reflex_can_recover(rig, witness):
    async with rig.guard.connect(Human()) as agent:
        await rig.restore(agent)
    rig.disturb(reflex=True)
    await eventually(lambda: "joint states are stale" in " ".join(rig.guard.status()["problems"]))
    assert await witness.active_controllers() == set()
    rig.start_guard()
    assert "in a reflex" in rig.guard.status()["problems"][0]
    async with rig.guard.connect(Human()) as agent:
        await agent.ok("error_recovery")
        await rig.ready()
        assert await turns(agent, witness)
