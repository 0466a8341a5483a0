"""What `SimRobot` tells the guard besides the arm's state: the time, other joints, the fingers and the scene."""

import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest

from armguard_mcp.errors import InvalidRequest, RobotError
from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.sim.control import control
from armguard_mcp.sim.robot import SimRobot
from support import CASES

pytestmark = pytest.mark.anyio

CELL_DOOR = CASES / "cell_door.yaml"


def robot_for(changes=None, path=None, **options):
    return SimRobot(load_policy(path or bundled_policy_path(), overrides=changes or {}), **options)


def send(robot, op, **fields):
    return control(robot.cell, {"op": op, **fields})


async def next_sample(robot):
    since_s = robot.now_s()
    async with asyncio.timeout(10):
        while robot.joints().received_s <= since_s:  # noqa: ASYNC110
            await asyncio.sleep(0.001)


async def test_a_stall_of_the_host_ages_no_sample_and_moves_the_world_no_further_than_the_clock():
    host = SimpleNamespace(stalled_s=0.0)
    robot = robot_for(clock=lambda: time.monotonic() + host.stalled_s)
    robot.cell.settle()
    async with robot.running():
        await next_sample(robot)
        before_s, world_s = robot.joints().received_s, robot.cell.clock.time_s
        host.stalled_s = 60.0
        assert robot.now_s() - before_s == pytest.approx(0.02, abs=0.001)
        await next_sample(robot)
        assert robot.cell.clock.time_s - world_s == pytest.approx(robot.joints().received_s - before_s, abs=0.03)


async def test_the_clock_runs_on_while_nothing_ticks_and_never_goes_back():
    host = SimpleNamespace(now_s=100.0)
    robot, times_s = robot_for(clock=lambda: host.now_s), []
    for _ in range(2):
        async with robot.running():
            times_s.append(robot.now_s())
            host.now_s += 5
            times_s.append(robot.now_s())
        host.now_s += 1
        times_s.append(robot.now_s())
    assert times_s == pytest.approx([100, 100.02, 101.02, 101.02, 101.04, 102.04])
    assert all(earlier <= later for earlier, later in itertools.pairwise(times_s))


async def test_samples_age_once_the_simulator_has_crashed(monkeypatch):
    host = SimpleNamespace(now_s=0.0)
    robot, crashed = robot_for(clock=lambda: host.now_s), asyncio.Event()

    def crash(_):
        asyncio.get_running_loop().call_later(0.001, crashed.set)
        raise ArithmeticError

    monkeypatch.setattr(robot.cell, "advance", crash)
    ages_s = []
    with pytest.raises(ArithmeticError):  # noqa: PT012
        async with robot.running():
            await asyncio.wait_for(crashed.wait(), 10)
            await asyncio.sleep(0)
            host.now_s = 3.0
            ages_s += [robot.now_s() - sample.received_s for sample in (robot.joints(), robot.gripper())]
    assert ages_s == [3.0, 3.0]


async def test_a_door_is_measured_where_it_is_moved_until_its_topic_falls_silent():
    async with robot_for(path=CELL_DOOR).running() as robot:
        assert {name: each.position for name, each in robot.other_joints().items()} == {"hinge": 0.0}
        send(robot, "move_joint", name="hinge", position=1.2)
        await next_sample(robot)
        last = robot.other_joints()["hinge"]
        assert (last.position, last.received_s) == (1.2, robot.joints().received_s)
        send(robot, "fault", name="other_joints_silent")
        send(robot, "move_joint", name="hinge", position=0.3)
        await next_sample(robot)
        assert robot.other_joints()["hinge"] == last
        assert send(robot, "state")["other_joints"] == {"hinge": 0.3}


def test_other_joints_start_where_they_are_parked_or_as_near_to_zero_as_they_go(tmp_path):
    urdf = CELL_DOOR.with_suffix(".urdf").read_text().replace('lower="0"', 'lower="0.2"')
    flap = '<link name="flap"/><joint name="flap" type="continuous"><parent link="l0"/><child link="flap"/>'
    (tmp_path / "ajar.urdf").write_text(
        urdf.replace("</robot>", f'{flap}<mimic joint="hinge" multiplier="-2" offset="1"/></joint></robot>')
    )
    robot = robot_for({"robot.urdf": str(tmp_path / "ajar.urdf")}, CELL_DOOR)
    assert send(robot, "state")["other_joints"] == pytest.approx({"hinge": 0.2, "flap": 0.6})
    robot = robot_for({"robot.parked_joints": {"hinge": 1.5}}, CELL_DOOR)
    send(robot, "move_joint", name="hinge", position=0)
    send(robot, "reset")
    assert send(robot, "state")["other_joints"] == {"hinge": 1.5}


@pytest.mark.parametrize(("name", "position", "why"), [("j1", 0, "there is hinge"), ("hinge", 2, "0 to 1.57")])
def test_move_joint_refuses_the_arms_joints_and_a_position_out_of_range(name, position, why):
    with pytest.raises(InvalidRequest, match=why):
        send(robot_for(path=CELL_DOOR), "move_joint", name=name, position=position)


async def test_a_silent_gripper_keeps_its_last_state_while_the_fingers_move():
    async with robot_for(speed=100).running() as robot:
        last, fingers = robot.gripper(), dict(robot.other_joints())
        assert [each.position for each in fingers.values()] == [0.04, 0.04]
        send(robot, "fault", name="gripper_silent")
        await robot.start_gripper(GripperCommand("move", 0.02, 0.1)).outcome
        assert (robot.gripper(), robot.other_joints()) == (last, fingers)
        send(robot, "clear_faults")
        await next_sample(robot)
        assert robot.gripper().width_m == pytest.approx(0.02)


@pytest.mark.parametrize(("changes", "heard"), [({}, True), ({"ros2.joint_torques_topic": None}, False)])
async def test_joint_torques_come_only_if_the_policy_names_their_topic(changes, heard):
    wrenches, torques = [], []
    async with robot_for(changes).running() as robot:
        robot.listen(SimpleNamespace(on_wrench=wrenches.append, on_joint_torques=torques.append))
        await next_sample(robot)
    assert wrenches and bool(torques) == heard


async def test_a_restarted_scene_server_has_a_new_identity_and_lists_only_what_is_put_since():
    robot = robot_for()
    first = await robot.scene()
    assert len(first.objects) == 4 and await robot.scene() == first
    send(robot, "restart_scene")
    second = await robot.scene()
    assert second.server != first.server and second.objects == ()
    assert len(send(robot, "objects")["objects"]) == 4
    send(robot, "place_object", name="red_cube")
    assert [found.name for found in (await robot.scene()).objects] == ["red_cube"]
    send(robot, "reset")
    third = await robot.scene()
    assert (third.objects, third.server) == (first.objects, second.server)


async def test_a_silent_scene_is_an_error_unless_the_policy_has_none():
    robot, without = robot_for(), robot_for({"workspace.scene_source": "none"})
    for each in (robot, without):
        send(each, "fault", name="scene_silent")
    with pytest.raises(RobotError, match="get_planning_scene did not answer"):
        await robot.scene()
    assert await without.scene() is None
