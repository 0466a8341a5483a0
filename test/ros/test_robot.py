"""`RosRobot` against fake_fr3 in another process. Each command is judged by the simulator's own record."""

import asyncio
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import GripperCommand, Outcome
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import parse_urdf
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.robot.actions import CANCEL_REPEAT_S, GOALS_KEPT
from armguard_mcp.ros.runtime import RosRuntime
from support import processes
from support.fixtures import needs_franka_msgs
from support.isolation import reserved_domain
from support.ros_arm import SIM, TOLERANCES, commands, connected, fr3_policy, outcome_of, turn, until

pytestmark = pytest.mark.anyio

ARM = "fr3_arm_controller"
BROADCASTERS = ["joint_state_broadcaster", "franka_robot_state_broadcaster"]
GRASP = GripperCommand("grasp", 0.04, 0.1, 20.0, 0.004, 0.006)


@pytest.fixture(scope="module")
async def cell(tmp_path_factory):
    with reserved_domain(), processes.fake_fr3(tmp_path_factory.mktemp("robot"), sim_speed=2, rate_hz=250) as fake:
        async with RosRuntime() as runtime:
            node = runtime.add(Node("under_test", namespace="/elsewhere", context=runtime.context))

            def make(overrides=None, namespace=SIM):
                return RosRobot(runtime, node, fr3_policy(overrides), namespace=namespace)

            yield SimpleNamespace(sim=fake.sim, make=make, robot=await connected(make()))
            assert not runtime.failed.is_set()


@pytest.fixture
def sim(cell):
    cell.sim.send("reset")
    return cell.sim


@pytest.fixture
def robot(cell, sim):
    return cell.robot


def stopped_short(sim):
    """Whether the slow turn has reached the controller, and is over long before its end."""
    state = sim.send("state")
    return commands(sim, "goal") and not state["goal_id"] and not state["moving"] and state["positions_rad"][0] < 0.25


async def test_the_robot_is_seen_from_a_node_in_another_namespace(robot, sim):
    sim.send("nudge", joint=2, by_rad=0.2)
    await until(lambda: robot.joints().positions_rad[2] > 0.19)
    assert robot.joints().positions_rad == pytest.approx(sim.send("state")["positions_rad"], abs=1e-3)
    assert robot.gripper().width_m == pytest.approx(0.08)
    assert "fr3_hand_tcp" in parse_urdf(robot.description()).links
    assert (robot.backend, robot.arm_controller, robot.conflicts()) == ("ros2", ARM, [])
    graph = robot.graph()
    assert f"{SIM}/fake_fr3" in graph.nodes and f"{SIM}/{ARM}/follow_joint_trajectory" in graph.actions
    assert not [name for name in graph.topics + graph.services if "_action/" in name]


@pytest.mark.parametrize("fault", ["joints_silent", "joints_stuck_stamp", "joints_nan"])
async def test_joint_states_age_when_the_driver_fails(robot, sim, fault):
    since_s = time.monotonic()
    await until(lambda: robot.joints().received_s > since_s)
    sim.send("fault", name=fault)
    await until(lambda: time.monotonic() - robot.joints().received_s > 0.2)
    assert np.isfinite(robot.joints().positions_rad).all()


async def test_the_fingers_state_ages_when_the_gripper_falls_silent(robot, sim):
    sim.send("fault", name="gripper_silent")
    await until(lambda: robot.joints().received_s - robot.gripper().received_s > 0.5)
    sim.send("clear_faults")
    await until(lambda: robot.now_s() - robot.gripper().received_s < 0.2)


async def test_every_spike_reaches_the_listener_off_the_loop(robot, sim):
    spiking, torques = [], []

    def on_wrench(sample):
        if np.linalg.norm(sample.force_n) > 25:
            spiking.append(threading.current_thread())

    robot.listen(SimpleNamespace(on_wrench=on_wrench, on_joint_torques=torques.append))
    for _ in range(5):
        spiking.clear()
        sim.send("spike")
        await until(lambda: len(spiking) >= 4)
        assert threading.current_thread() not in spiking
    assert max(abs(sample.torques_nm[3]) for sample in torques) > 10


async def test_the_controller_gets_exactly_the_trajectory_and_tolerances(robot, sim):
    home = turn()
    trajectory = Trajectory(
        home.joint_names,
        np.array([0.0, 0.3000001, 0.6]),
        home.positions_rad[0] + np.array([[0.0], [0.0123456789], [0.025]]),
        np.array([[0.0], [0.07], [0.0]]).repeat(7, axis=1),
        np.array([[0.0], [0.01], [0.0]]).repeat(7, axis=1),
    )
    goal = robot.follow(trajectory, TOLERANCES)
    assert await outcome_of(goal) == Outcome("succeeded") and goal.accepted
    [received] = commands(sim, "goal")
    assert received["trajectory"] == {
        "joint_names": list(trajectory.joint_names),
        "times": pytest.approx([0, 0.3000001, 0.6], abs=1e-12),
        "positions": trajectory.positions_rad.tolist(),
        "velocities": trajectory.velocities_radps.tolist(),
        "accelerations": trajectory.accelerations_radps2.tolist(),
    }
    assert received["tolerances"] == {"path_rad": [0.1] * 7, "goal_rad": [0.03] * 7, "goal_time_s": 0.5}


async def test_a_cancel_from_another_thread_stops_the_arm_and_is_no_success(robot, sim):
    goal = robot.follow(turn(), TOLERANCES)
    await until(lambda: goal.accepted)
    await asyncio.to_thread(goal.cancel)
    assert await outcome_of(goal) == Outcome("canceled")
    await until(lambda: stopped_short(sim))


@pytest.mark.parametrize("everything", [False, True], ids=["by id", "all goals"])
@pytest.mark.parametrize(
    "faults", [[], ["goal_late"], ["reply_lost"], ["goal_late", "reply_lost"], ["goal_late", "reply_late"]], ids=str
)
async def test_a_cancel_holds_though_it_overtakes_its_goal_or_the_reply_is_lost(robot, sim, faults, everything):
    for fault in faults:
        sim.send("fault", name=fault, delay_s=0.2)
    goal = robot.follow(turn(), TOLERANCES)
    robot.cancel_arm_goals() if everything else goal.cancel()
    await until(lambda: stopped_short(sim))
    if "reply_lost" in faults:
        assert not goal.accepted
    else:
        assert await outcome_of(goal) == Outcome("canceled")


async def test_a_cancel_is_repeated_on_an_acceptance_that_comes_after_we_gave_up(robot, sim, monkeypatch):
    monkeypatch.setattr("armguard_mcp.ros.robot.actions.CANCEL_REPEAT_FOR_S", 0.0)
    sim.send("fault", name="goal_late", delay_s=0.2)
    goal = robot.follow(turn(), TOLERANCES)
    goal.cancel()
    assert await outcome_of(goal) == Outcome("canceled")


async def test_repeated_cancels_of_a_lost_goal_leave_the_next_goal_alone(robot, sim):
    sim.send("fault", name="reply_lost")
    robot.follow(turn(), TOLERANCES)
    robot.cancel_arm_goals()
    await until(lambda: stopped_short(sim))
    sim.send("clear_faults")
    assert await outcome_of(robot.follow(turn(0.02, 0.4), TOLERANCES)) == Outcome("succeeded")


async def test_repeats_for_many_lost_goals_do_not_crowd_out_a_new_cancel(robot, sim):
    sim.send("fault", name="reply_lost")
    for count in range(1, 13):
        robot.follow(turn(), TOLERANCES).cancel()
        await until(lambda count=count: len(commands(sim, "goal")) == count)
    sim.send("reset")
    sim.send("foreign_goal", positions_rad=turn().positions_rad[1].tolist(), duration_s=30)
    began_s = time.monotonic()
    robot.cancel_arm_goals()
    await until(lambda: stopped_short(sim))
    assert len(commands(sim, "cancel")) <= 5 + (time.monotonic() - began_s) / CANCEL_REPEAT_S


async def test_another_clients_goal_preempts_ours_and_is_cancelled_with_all_goals(robot, sim):
    goal = robot.follow(turn(), TOLERANCES)
    await until(lambda: goal.accepted)
    sim.send("foreign_goal", positions_rad=turn().positions_rad[1].tolist(), duration_s=30)
    assert await outcome_of(goal) == Outcome("aborted", "preempted by a new goal (code -1)")
    robot.cancel_arm_goals()
    await until(lambda: stopped_short(sim))


async def test_a_rejected_goal_says_so(robot, sim):
    sim.send("fault", name="goal_rejected")
    goal = robot.follow(turn(), TOLERANCES)
    assert await outcome_of(goal) == Outcome("rejected") and not goal.accepted


async def test_lost_results_do_not_pile_up(robot, sim):
    sim.send("fault", name="result_lost")
    for _ in range(GOALS_KEPT + 5):
        goal = robot.follow(turn(), TOLERANCES)
        await until(lambda goal=goal: goal.accepted)
    assert len(robot._arm.result_client._pending_requests) <= GOALS_KEPT


async def test_a_robot_that_is_not_there_is_named(cell):
    absent = cell.make(namespace=f"{SIM}/absent")
    with pytest.raises(RobotError, match=f"no server for the action {SIM}/absent/{ARM}/follow_joint_trajectory"):
        absent.follow(turn(), TOLERANCES)
    with pytest.raises(RobotError, match=f"no server for {SIM}/absent/controller_manager/list_controllers"):
        await absent.list_controllers()
    absent.cancel_arm_goals()


@needs_franka_msgs
async def test_frankas_gripper_gets_every_value_and_a_late_cancel_keeps_the_grasp(robot, sim):
    sim.send("object", width_m=0.04)
    goal = robot.start_gripper(GRASP)
    assert await outcome_of(goal) == Outcome("succeeded")
    goal.cancel()
    await until(lambda: robot.gripper().width_m == pytest.approx(0.04))
    [received] = commands(sim, "gripper")
    fields = ("action", "width_m", "speed_mps", "force_n", "epsilon_inner_m", "epsilon_outer_m")
    assert [received[field] for field in fields] == ["grasp", 0.04, 0.1, 20, 0.004, 0.006]
    assert sim.send("state")["holding"] and not commands(sim, "gripper_stop") and not commands(sim, "gripper_cancel")
    assert await outcome_of(robot.start_gripper(GripperCommand("home"))) == Outcome("succeeded")


@needs_franka_msgs
async def test_a_missed_grasp_has_no_error_and_a_fault_has_one(robot, sim):
    sim.send("object", width_m=0.07)
    assert await outcome_of(robot.start_gripper(GRASP)) == Outcome("aborted")
    outcome = await outcome_of(robot.start_gripper(GripperCommand("move", 0.5, 0.1)))
    assert outcome == Outcome("aborted", "libfranka gripper: command failed")


async def test_a_gripper_move_is_cancelled_without_the_stop_service(robot, sim):
    goal = robot.start_gripper(GripperCommand("move", 0.0, 0.002))
    await until(lambda: goal.accepted)
    goal.cancel()
    assert await outcome_of(goal) == Outcome("canceled")
    assert sim.send("state")["width_m"] > 0.02 and not commands(sim, "gripper_stop")


async def test_without_franka_msgs_the_gripper_works_and_the_rest_says_it_is_unsupported(cell, sim, monkeypatch):
    for module in ("franka_msgs", "franka_msgs.action", "franka_msgs.srv"):
        monkeypatch.setitem(sys.modules, module, None)
    robot = await connected(cell.make())
    sim.send("object", width_m=0.04)
    assert await outcome_of(robot.start_gripper(GRASP)) == Outcome("succeeded")
    assert sim.send("state")["holding"] and commands(sim, "gripper")[0]["force_n"] == 20
    assert await outcome_of(robot.start_gripper(GripperCommand("move", 0.06, 0.1))) == Outcome("succeeded")
    assert sim.send("state")["width_m"] == pytest.approx(0.06)
    with pytest.raises(RobotError, match="homing needs"):
        robot.start_gripper(GripperCommand("home"))
    assert "franka_msgs is not installed" in robot.unsupported("thresholds")
    with pytest.raises(RobotError, match="error recovery is unsupported: franka_msgs is not installed"):
        await robot.clear_reflex()


async def test_a_switch_is_all_or_nothing(robot, sim):
    listed = {each.name: (each.state, each.commanding) for each in await robot.list_controllers()}
    assert listed[ARM] == ("active", True) and listed["joint_impedance_controller"] == ("inactive", True)
    assert listed["joint_state_broadcaster"] == ("active", False)
    with pytest.raises(RobotError, match=r"refused the switch.*unknown"):
        await robot.switch_controllers(["nonesuch"], [ARM])
    assert sim.send("state")["controllers"][ARM] == "active"
    await robot.switch_controllers(["joint_impedance_controller"], [ARM])
    assert sim.send("state")["controllers"]["joint_impedance_controller"] == "active"


@needs_franka_msgs
async def test_thresholds_are_refused_in_move_mode_and_set_when_idle(robot, sim):
    assert robot.unsupported("thresholds") is None
    with pytest.raises(RobotError, match="command not possible in the current mode"):
        await robot.set_collision_thresholds(20, 4)
    await robot.switch_controllers([], [ARM])
    await robot.set_collision_thresholds(20, 4)
    received = commands(sim, "thresholds")[-1]
    assert (received["wrench"], received["joint_torques_nm"]) == ([20, 20, 20, 4, 4, 4], [35, 35, 32, 30, 29, 27, 24])


@needs_franka_msgs
async def test_a_reflex_aborts_the_goal_and_three_steps_recover(robot, sim):
    goal = robot.follow(turn(), TOLERANCES)
    await until(lambda: goal.accepted)
    sim.send("reflex")
    assert (await outcome_of(goal)).status == "aborted"
    await robot.clear_reflex()
    await robot.activate_hardware()
    await robot.switch_controllers([*BROADCASTERS, ARM], [])
    state = sim.send("state")
    assert (state["reflex"], state["hardware_active"], state["controllers"][ARM]) == (None, True, "active")


async def test_an_absolute_camera_topic_is_read_inside_the_simulator(robot):
    frame, *_ = await robot.camera_exposure("/camera/color/image_raw")
    assert frame.width > 0 and len(frame.data) == frame.step * frame.height


async def test_snapshots_of_one_camera_take_turns(robot):
    topic, most = f"{SIM}/camera/color/image_raw", 0
    frames = asyncio.gather(*(robot.camera_exposure(topic) for _ in range(4)))
    while not (await asyncio.wait([frames], timeout=0.005))[0]:
        most = max(most, robot._node.count_subscribers(topic))
    assert most == 1 and len({frame.stamp_s for frame, *_ in frames.result()}) == 4


@needs_franka_msgs
async def test_a_step_that_hangs_or_is_skipped_fails_by_name(cell, sim):
    overrides = {"ros2.error_recovery_timeout_s": 0.2, "ros2.switch_strictness": "best_effort"}
    robot = await connected(cell.make(overrides))
    with pytest.raises(RobotError, match="did not switch nonesuch"):
        await robot.switch_controllers(["nonesuch"], [])
    sim.send("fault", name="clear_reflex_hangs")
    sim.send("fault", name="activate_hardware_hangs")
    with pytest.raises(RobotError, match=r"no result from .*/error_recovery within 0\.2 s"):
        await robot.clear_reflex()
    with pytest.raises(RobotError, match=r"no answer from .*/set_hardware_component_state within 0\.2 s"):
        await robot.activate_hardware()


async def test_a_second_driver_is_a_conflict_while_it_runs(robot, tmp_path):
    with processes.fake_fr3(tmp_path, rate_hz=50):
        await until(lambda: len(robot.conflicts()) == 2)
        assert robot.conflicts()[0].startswith(f"2 servers offer {SIM}/{ARM}/follow_joint_trajectory")
    await until(lambda: not robot.conflicts())
