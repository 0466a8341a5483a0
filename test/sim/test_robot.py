"""The cell behind the guard's `Robot` port."""

import asyncio
import math

import numpy as np
import pytest

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import GripperCommand, Outcome, Tolerances
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.sim.cameras import PINHOLE
from armguard_mcp.sim.robot import SimRobot

pytestmark = pytest.mark.anyio


@pytest.fixture
async def robot(policy, cell):
    async with SimRobot(policy, speed=100, cell=cell).running() as robot:
        yield robot


def turn(robot, by_rad, duration_s=2.0):
    target = np.array([robot.cell.dynamics.positions_rad])
    target[0, 0] += by_rad
    trajectory = Trajectory(robot.cell.arm.joint_names, np.array([duration_s]), target, np.zeros((1, 7)))
    return robot.follow(trajectory, Tolerances(0.2, 0.01, 0.5))


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


async def let_pass(cell, sim_s):
    end_s = cell.clock.time_s + sim_s
    await until(lambda: cell.clock.time_s > end_s)


class StopsAt25Newtons:
    def __init__(self, robot):
        self.robot, self.peak_n = robot, 0.0
        robot.listen(self)

    def on_wrench(self, sample):
        self.peak_n = max(self.peak_n, math.hypot(*sample.force_n))
        if math.hypot(*sample.force_n) > 25:
            self.robot.cancel_arm_goals()

    def on_joint_torques(self, sample):
        assert len(sample.torques_nm) == 7


async def test_it_starts_at_home_with_a_sample_and_a_second_robot_finds_the_arm_where_it_was(policy):
    async with SimRobot(policy, speed=100).running() as first:
        assert first.joints().positions_rad == policy.robot.home_joint_positions
        assert await turn(first, 0.3).outcome == Outcome("succeeded")
    async with SimRobot(policy, cell=first.cell).running() as second:
        assert second.joints().positions_rad[0] == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("speed", [5, 1000])
async def test_a_cancel_from_the_listener_lands_before_the_next_step_at_any_speed(policy, cell, send, speed):
    send("obstacle", min_m=[0.2, 0.11, 0.4], max_m=[0.5, 0.3, 0.6])
    async with SimRobot(policy, speed=speed, cell=cell).running() as robot:
        listener = StopsAt25Newtons(robot)
        assert await turn(robot, 0.5).outcome == Outcome("canceled")
    over = next(event for event in cell.record.events if event["kind"] == "over_limit")
    cancel = next(command for command in cell.record.commands if command["kind"] == "cancel")
    assert cancel["time_s"] == over["time_s"] and listener.peak_n < 35


async def test_the_listener_sees_every_spike(robot, send):
    listener = StopsAt25Newtons(robot)
    for _ in range(10):
        listener.peak_n = 0
        send("spike")
        await let_pass(robot.cell, 0.1)
        assert listener.peak_n > 35


async def test_a_goal_can_be_canceled_from_another_thread(robot):
    goal = turn(robot, 1.0, 1000)
    await asyncio.to_thread(goal.cancel)
    assert await goal.outcome == Outcome("canceled")


async def test_a_cancel_that_overtook_its_goal_is_repeated_on_acceptance(robot, send):
    send("fault", name="goal_late")
    goal = turn(robot, 1.0)
    goal.cancel()
    assert await goal.outcome == Outcome("canceled")
    assert [command["kind"] for command in send("record")["commands"]] == ["cancel", "goal", "cancel"]


@pytest.mark.parametrize(("fault", "accepted"), [("reply_lost", False), ("result_lost", True)])
async def test_with_its_reply_or_result_lost_a_goal_runs_and_never_resolves(robot, send, fault, accepted):
    send("fault", name=fault)
    goal = turn(robot, 0.3)
    await let_pass(robot.cell, 4)
    assert (goal.accepted, goal.outcome.done()) == (accepted, False)
    assert robot.joints().positions_rad[0] == pytest.approx(0.3, abs=0.005)


async def test_a_reply_that_comes_after_the_result_still_resolves_the_goal(robot, send):
    send("fault", name="reply_late", delay_s=4)
    goal = turn(robot, 0.3)
    assert not goal.accepted
    assert await goal.outcome == Outcome("succeeded")


async def test_a_rejected_goal_says_so(robot, send):
    send("fault", name="goal_rejected")
    assert await turn(robot, 0.3).outcome == Outcome("rejected")


@pytest.mark.parametrize("fault", ["joints_nan", "joints_stuck_stamp", "joints_silent"])
async def test_an_invalid_joint_sample_is_not_a_newer_one(robot, send, fault):
    send("fault", name=fault)
    last = robot.joints()
    await let_pass(robot.cell, 1)
    assert robot.joints() is last


async def test_the_gripper_moves_and_reports_its_width(robot):
    assert await robot.start_gripper(GripperCommand("move", 0.03, 0.1)).outcome == Outcome("succeeded")
    assert robot.gripper().width_m == 0.03


async def test_refusals_and_hangs_are_errors_that_name_the_endpoint(robot, send):
    with pytest.raises(RobotError, match="collision_behavior failed: command not possible in the current mode"):
        await robot.set_collision_thresholds(20, 4)
    with pytest.raises(RobotError, match="claimed by 'fr3_arm_controller'"):
        await robot.switch_controllers(["joint_impedance_controller"], [])
    send("fault", name="activate_hardware_hangs")
    with pytest.raises(RobotError, match="set_hardware_component_state did not answer"):
        await robot.activate_hardware()
    with pytest.raises(RobotError, match="unknown frame 'moon'"):
        await robot.external_transform("world", "moon")


@pytest.mark.parametrize("camera", ["camera", "wrist_camera"])
async def test_an_obstacle_appears_where_the_cameras_transform_puts_it(robot, send, camera):
    base_in_camera = await robot.external_transform(f"{camera}_color_optical_frame", "world")
    x, y, z, _ = base_in_camera @ (0.37, 0.0, 0.04, 1)
    row, column = round(240 + PINHOLE.focal_px * y / z), round(320 + PINHOLE.focal_px * x / z)

    async def pixel():
        frame, *_ = await robot.camera_exposure(f"/{camera}/color/image_raw")
        return np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, 3)[row, column].tolist()

    assert await pixel() != [215, 130, 40]
    send("obstacle", min_m=[0.35, -0.02, 0], max_m=[0.39, 0.02, 0.04])
    assert await pixel() == [215, 130, 40]
