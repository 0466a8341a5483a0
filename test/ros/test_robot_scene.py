"""`RosRobot.scene` and other joints against fake_fr3, which here is restarted, killed and silenced."""

import contextlib
import signal
import sys
import time

import pytest
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.policy import load_policy
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.robot.scene import DISCOVERY_S
from armguard_mcp.ros.runtime import RosRuntime
from support import CASES, processes
from support.policies import write_policy
from support.ros_arm import SIM, fr3_policy, until

pytestmark = pytest.mark.anyio

CELL_DOOR = CASES / "cell_door.yaml"
SERVICE = f"{SIM}/get_planning_scene"


@pytest.fixture
async def connect(ros_domain):
    async with RosRuntime() as runtime:

        def connect(policy):
            return RosRobot(runtime, connect.node, policy, namespace=SIM)

        connect.node = runtime.add(Node("under_test", context=runtime.context))
        yield connect
        assert not runtime.failed.is_set()


async def answer(robot):
    """Return the first listing that comes. A request can be lost while its server is being discovered."""
    deadline_s = time.monotonic() + 30
    while time.monotonic() < deadline_s:
        with contextlib.suppress(RobotError):
            return await robot.scene()
    return await robot.scene()


async def test_no_scene_is_reported_only_once_discovery_has_settled_and_only_if_none_is_expected(connect):
    began_s = time.monotonic()
    robot = connect(fr3_policy())
    assert await robot.scene() is None
    assert time.monotonic() - began_s >= DISCOVERY_S
    for expecting in ({"workspace.scene_source": "moveit"}, {"ros2.planner": "moveit"}):
        with pytest.raises(RobotError, match=f"no server for {SERVICE}"):
            await connect(fr3_policy(expecting)).scene()


async def test_the_server_changes_with_a_restart_and_with_nothing_else(connect, tmp_path):
    robot = connect(fr3_policy({"ros2.service_timeout_s": 1.0}))
    with processes.fake_fr3(tmp_path, rate_hz=20) as fake:
        await until(lambda: connect.node.count_services(SERVICE))
        first = await answer(robot)
        assert len(first.objects) == 4

        fake.sim.send("fault", name="scene_silent")
        with pytest.raises(RobotError, match="no answer from"):
            await robot.scene()
        assert await connect(fr3_policy({"workspace.scene_source": "none"})).scene() is None
        fake.sim.send("reset")
        assert await answer(robot) == first

        fake.sim.send("restart_scene")
        second = await answer(robot)
        assert second.objects == () and second.server != first.server
        fake.sim.send("place_object", name="red_cube")
        listing = await answer(robot)
        assert ([found.name for found in listing.objects], listing.server) == (["red_cube"], second.server)

        fake.signal(signal.SIGKILL)
        fake.wait()
    with pytest.raises(RobotError, match=SERVICE):
        await robot.scene()
    with processes.fake_fr3(tmp_path, rate_hz=20):
        third = await answer(robot)
        assert third.server not in (first.server, second.server)
        await until(lambda: connect.node.count_services(SERVICE) == 1)  # the killed one lingers until its lease ends
        assert await answer(robot) == third


async def test_a_scene_that_cannot_be_read_for_want_of_moveit_msgs_is_an_error(connect, tmp_path, monkeypatch):
    with processes.fake_fr3(tmp_path, rate_hz=20):
        await until(lambda: connect.node.count_services(SERVICE))
        monkeypatch.setitem(sys.modules, "moveit_msgs", None)
        with pytest.raises(RobotError, match=r"Install it, or write `workspace.scene_source: none`"):
            await connect(fr3_policy()).scene()


@pytest.mark.parametrize("topics", [[], ["door/joint_states"]])
async def test_the_fake_robot_publishes_its_door(connect, tmp_path, topics):
    path = write_policy(tmp_path / "policy.yaml", {"ros2.other_joint_states_topics": topics}, CELL_DOOR)
    robot = connect(load_policy(path))
    with processes.fake_fr3(tmp_path, rate_hz=100, policy=path) as fake:
        await until(robot.other_joints)
        fake.sim.send("move_joint", name="hinge", position=1.2)
        await until(lambda: robot.other_joints()["hinge"].position == 1.2)
        assert list(robot.other_joints()) == ["hinge"]
        fake.sim.send("fault", name="other_joints_silent")
        await until(
            lambda: robot.joints() and robot.joints().received_s - robot.other_joints()["hinge"].received_s > 0.3
        )
