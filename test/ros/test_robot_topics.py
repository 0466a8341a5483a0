"""What `RosRobot` makes of the joint states and wrenches that drivers really send."""

import math
import threading
import time

import pytest
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from armguard_mcp.errors import RobotError
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.robot.joint_states import SOURCES_KEPT
from armguard_mcp.ros.robot.other_joints import MAX_JOINTS
from armguard_mcp.ros.runtime import eventually
from support.driver_topics import cell, header, make_cell

__all__ = ["cell", "make_cell"]

pytestmark = pytest.mark.anyio

NAMES = [f"fr3_joint{number}" for number in range(1, 8)]
FINGERS = ["fr3_finger_joint1", "fr3_finger_joint2"]
Q = [0.1, 0.2, 0.3, -0.4, 0.5, 0.6, 0.7]
JOINTS = "franka/joint_states"
WRENCH = "franka_robot_state_broadcaster/external_wrench_in_stiffness_frame"
TORQUES = "franka_robot_state_broadcaster/external_joint_torques"


def joints(stamp_s, name=NAMES, position=Q, **fields):
    return JointState(header=header(stamp_s), name=name, position=position, **{"velocity": [0.0] * len(name), **fields})


@pytest.mark.parametrize(
    ("namespace", "name", "full"),
    [
        ("", "franka/joint_states", "/franka/joint_states"),
        ("/", "a", "/a"),
        ("left/", "a/b", "/left/a/b"),
        ("/left", "/camera/image", "/camera/image"),
        ("/armguard_sim", "/fr3_arm_controller/follow", "/armguard_sim/fr3_arm_controller/follow"),
        ("armguard_sim/two", "/tf", "/armguard_sim/two/tf"),
        ("/armguard_sim", "/armguard_sim/a", "/armguard_sim/a"),
        ("/armguard_sim", "/armguard_simple/a", "/armguard_sim/armguard_simple/a"),
        ("/armguard_simple", "/a", "/a"),
    ],
)
def test_names_resolve_under_the_robot_and_never_leave_the_simulator(namespace, name, full):
    assert resolve(namespace, name) == full


@pytest.mark.parametrize("name", ["joint states", "../real", "~/private", "a//b", "a/", "{node}", "7up"])
def test_a_name_that_ros_would_not_take_is_refused(name):
    with pytest.raises(RobotError, match="is not a ROS name"):
        resolve("/armguard_sim", name)


async def test_reordered_and_partial_joint_states_merge_by_name(cell):
    await cell.publish(JOINTS, joints(1, NAMES[:3], Q[:3]))
    assert cell.robot.joints() is None
    assert "no valid message has fr3_joint4, fr3_joint5" in cell.robot.missing()[0]
    await cell.publish(JOINTS, joints(1, NAMES[:2:-1], Q[:2:-1], velocity=[7.0, 6, 5, 4], effort=[70.0, 60, 50, 40]))
    sample = cell.robot.joints()
    assert sample.positions_rad == tuple(Q)
    assert sample.velocities_radps == (0, 0, 0, 4, 5, 6, 7)
    assert sample.efforts_nm == (0, 0, 0, 40, 50, 60, 70)


@pytest.mark.parametrize(
    "invalid",
    [
        joints(2, position=Q[:6]),
        joints(2, name=NAMES + FINGERS),
        joints(2, position=[math.nan] * 7),
        joints(2, position=[math.inf] * 7),
        joints(2, FINGERS, [0.04, 0.04]),
        joints(2, [*NAMES, NAMES[0]], [*Q, 1.0]),
        joints(1, position=[1.0] * 7),
        JointState(),
    ],
    ids=["short", "more names", "nan", "inf", "fingers only", "a name twice", "same stamp", "empty"],
)
async def test_an_invalid_joint_state_changes_neither_the_sample_nor_its_age(cell, invalid):
    await cell.publish(JOINTS, joints(1))
    before = cell.robot.joints()
    await cell.publish(JOINTS, invalid)
    assert before.positions_rad == tuple(Q) and cell.robot.joints() == before


async def test_a_sample_is_as_old_as_its_oldest_joint(cell):
    await cell.publish(JOINTS, joints(1))
    between_s = time.monotonic()
    await cell.publish(JOINTS, joints(2, position=[1.0] * 6 + [math.nan]))
    sample = cell.robot.joints()
    assert sample.positions_rad == (1, 1, 1, 1, 1, 1, Q[6])
    assert sample.stamp_s == 1 and sample.received_s < between_s


async def test_a_stamp_that_froze_while_nobody_asked_is_still_old(cell):
    await cell.publish(JOINTS, joints(1))
    frozen_s = time.monotonic()
    for count in range(100):
        await cell.publish(JOINTS, joints(1), joints(2 + count, FINGERS, [0.04, 0.04]))
    assert cell.robot.joints().received_s < frozen_s


async def test_a_step_back_of_the_robots_clock_does_not_freeze_the_joints(cell):
    await cell.publish(JOINTS, joints(1000))
    cell.robot.joints()
    await cell.publish(JOINTS, joints(5, position=[1.0] * 7))
    assert cell.robot.joints().positions_rad == (1.0,) * 7


@pytest.mark.parametrize("velocity", [[], [math.nan] * 7])
async def test_missing_velocities_come_from_recent_differences(cell, velocity):
    await cell.publish(JOINTS, joints(1, velocity=velocity))
    assert cell.robot.joints() is None
    for tick in range(30):  # after a long rest, 0.5 rad/s
        await cell.publish(JOINTS, joints(60 + tick / 1000, position=[q + tick / 2000 for q in Q], velocity=velocity))
    assert cell.robot.joints().velocities_radps == pytest.approx([0.5] * 7)


async def test_the_opening_comes_from_the_grippers_own_topic(cell):
    await cell.publish(JOINTS, joints(1, NAMES + FINGERS, [*Q, 0.0, 0.0]))
    assert cell.robot.gripper() is None
    await cell.publish("franka_gripper/joint_states", joints(1, FINGERS, [0.04, 0.04]))
    before = cell.robot.gripper()
    await cell.publish("franka_gripper/joint_states", joints(2, FINGERS, [0.01]), joints(3, FINGERS, [math.nan] * 2))
    assert before.width_m == 0.08 and cell.robot.gripper() == before


async def test_a_spike_is_not_lost_while_the_ros_thread_is_held_up(cell):
    release = threading.Event()
    publisher = cell.publisher(WRENCH, WrenchStamped)
    await cell.publish(JOINTS, joints(1))
    cell.runtime.on_ros_thread(lambda: release.wait(10))
    forces_n = [1.0] * 10 + [40.0] * 5 + [1.0] * 285
    for tick, force_n in enumerate(forces_n):
        message = WrenchStamped(header=header(tick / 1000, "fr3_hand_tcp"))
        message.wrench.force.z, message.wrench.torque.x = force_n, 0.5
        publisher.publish(message)
    release.set()
    assert await eventually(lambda: len(cell.wrenches) == len(forces_n), 10)
    assert [sample.force_n[2] for sample in cell.wrenches] == forces_n
    assert (cell.wrenches[10].frame_id, cell.wrenches[10].torque_nm) == ("fr3_hand_tcp", (0.5, 0, 0))


async def test_joint_torques_come_in_the_policys_order_or_not_at_all(cell):
    await cell.publish(
        TORQUES,
        joints(1, NAMES[::-1], effort=Q[::-1]),
        joints(2, effort=Q[:6]),
        joints(3, FINGERS, effort=[1.0, 1.0]),
        joints(4, effort=Q),
    )
    assert [(sample.stamp_s, sample.torques_nm) for sample in cell.torques] == [(1, tuple(Q)), (4, tuple(Q))]


async def test_missing_names_each_endpoint_until_it_is_heard(cell):
    missing = cell.robot.missing()
    for text, name in zip(missing, [JOINTS, "robot_description", "controller_manager", WRENCH, TORQUES], strict=True):
        assert f"{cell.namespace}/{name} (" in text
    cell.publisher("robot_description", String, LATCHED).publish(String(data="<robot/>"))
    await cell.publish(JOINTS, joints(1))
    await cell.publish(WRENCH, WrenchStamped())
    await cell.publish(TORQUES, joints(1, effort=Q))
    assert await eventually(cell.robot.description, 10) and cell.robot.description() == "<robot/>"
    assert cell.robot.missing() == [missing[2]]


async def test_a_policy_that_only_looks_needs_only_joint_states_and_a_urdf(make_cell):
    cell = make_cell({"tools.enabled": ["introspect"]})
    assert [text.split(" on ")[0] for text in cell.robot.missing()] == ["joint states", "the URDF"]


@pytest.mark.parametrize(
    ("changes", "is_missed"), [({"force.require_wrench": False}, True), ({"ros2.joint_torques_topic": None}, False)]
)
async def test_only_null_excuses_joint_torques_that_are_never_heard(make_cell, changes, is_missed):
    assert (
        any("ros2.joint_torques_topic, or write null" in text for text in make_cell(changes).robot.missing())
        == is_missed
    )


def positions(readings):
    return {name: reading.position for name, reading in readings.items()}


async def test_other_joints_are_gathered_from_every_topic_and_a_fast_arm_crowds_none_out(make_cell):
    cell = make_cell({"ros2.other_joint_states_topics": ["door", JOINTS]})
    await cell.publish(JOINTS, joints(1))
    assert cell.robot.other_joints() == {}
    twins = [name.replace("fr3", "two") for name in NAMES]  # its messages have the same size as the arm's
    await cell.publish(JOINTS, joints(2, [*NAMES, "rail"], [*Q, 0.9]), joints(2, twins))
    await cell.publish(JOINTS, *(joints(stamp_s) for stamp_s in range(3, 100)))
    await cell.publish("franka_gripper/joint_states", joints(1, FINGERS, [0.01, 0.02]))
    door = JointState(header=header(1, "wall"), name=["tür"], position=[1.5])
    await cell.publish("door", door)
    assert cell.robot.joints().stamp_s == 99 and cell.robot.gripper().width_m == pytest.approx(0.03)
    expected = dict(zip([*twins, *FINGERS, "rail", "tür"], [*Q, 0.01, 0.02, 0.9, 1.5], strict=True))
    assert positions(cell.robot.other_joints()) == expected


async def test_a_repeated_stamp_or_a_value_that_is_not_finite_is_no_newer_reading_of_another_joint(cell):
    await cell.publish(
        JOINTS, joints(1, ["hinge"], [0.5]), joints(2, ["hinge"], [0.6]), joints(3, ["hinge"], [math.nan])
    )
    first = cell.robot.other_joints()
    assert positions(first) == {"hinge": 0.6}
    await cell.publish(JOINTS, joints(4, ["hinge"], [0.7]))
    between_s = cell.robot.now_s()
    await cell.publish(JOINTS, joints(5, ["latch"], [0.1]), joints(4, ["hinge"], [0.8]))
    hinge, latch = (cell.robot.other_joints()[name] for name in ("hinge", "latch"))
    assert hinge.position == 0.7 and first["hinge"].received_s < hinge.received_s < between_s < latch.received_s


async def test_ever_new_joint_names_take_bounded_memory(cell):
    for number in range(2 * SOURCES_KEPT):
        await cell.publish(JOINTS, joints(1, [f"{number}_{each}" for each in NAMES]))
        known = cell.robot.other_joints()
    assert len(known) == MAX_JOINTS and f"{number}_{NAMES[0]}" in known
    assert len(cell.robot._joints.inbox.sources) == SOURCES_KEPT


async def test_a_second_wrench_publisher_is_a_conflict(cell):
    cell.publisher(WRENCH, WrenchStamped)
    assert cell.robot.conflicts() == []
    cell.node.create_publisher(WrenchStamped, f"{cell.namespace}/{WRENCH}", 1)
    assert await eventually(cell.robot.conflicts, 10)
    assert cell.robot.conflicts()[0].startswith(f"2 publishers send {cell.namespace}/{WRENCH}")
