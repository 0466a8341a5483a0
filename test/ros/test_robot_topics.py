"""What `RosRobot` makes of the messages that drivers really send. The test itself publishes them, over DDS."""

import asyncio
import itertools
import math
import sys
import threading
import time
from importlib.util import find_spec

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped, WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from armguard_mcp.errors import RobotError
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.ros.messages import LATCHED, best_effort
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.robot.joint_states import SOURCES_KEPT
from armguard_mcp.ros.robot.other_joints import MAX_JOINTS
from armguard_mcp.ros.runtime import RosRuntime, eventually
from support.envelopes import fr3
from support.isolation import reserved_domain

pytestmark = pytest.mark.anyio
needs_tf2 = pytest.mark.skipif(not find_spec("tf2_ros"), reason="tf2_ros is not installed; colcon test runs this")

NAMES = [f"fr3_joint{number}" for number in range(1, 8)]
FINGERS = ["fr3_finger_joint1", "fr3_finger_joint2"]
Q = [0.1, 0.2, 0.3, -0.4, 0.5, 0.6, 0.7]
JOINTS = "franka/joint_states"
WRENCH = "franka_robot_state_broadcaster/external_wrench_in_stiffness_frame"
TORQUES = "franka_robot_state_broadcaster/external_joint_torques"
SHORT_WAITS = {"ros2.camera_timeout_s": 0.5, "ros2.tf_timeout_s": 0.5}
_cells = itertools.count()


class Cell:
    """A robot in a namespace of its own, and the driver's side of its topics."""

    def __init__(self, runtime, node, overrides):
        self.runtime, self.node, self.namespace = runtime, node, f"/armguard_sim/cell{next(_cells)}"
        policy = load_policy(bundled_policy_path(), overrides=overrides)
        self.robot = RosRobot(runtime, node, policy, namespace=self.namespace)
        self.robot.use_gripper(fr3().gripper)
        self.wrenches, self.torques = [], []
        self.on_wrench, self.on_joint_torques = self.wrenches.append, self.torques.append
        self.robot.listen(self)
        self._publishers = {}

    def publisher(self, topic, msg_type, qos=None):
        if topic not in self._publishers:
            name = f"{self.namespace}/{topic}"
            self._publishers[topic] = self.node.create_publisher(msg_type, name, qos or best_effort(1))
        return self._publishers[topic]

    async def publish(self, topic, *messages):
        """Within one process DDS delivers at once, so a turn of the ROS thread later the message has been handled."""
        for message in messages:
            self.publisher(topic, type(message)).publish(message)
            done = asyncio.Event()
            self.runtime.on_ros_thread(lambda done=done: self.runtime.on_loop(done.set))
            await done.wait()

    async def while_publishing(self, topic, make_message, coroutine):
        task = asyncio.ensure_future(coroutine)
        while not task.done():
            await self.publish(topic, make_message())
            await asyncio.wait([task], timeout=0.01)
        return task.result()


@pytest.fixture(scope="module")
async def make_cell():
    with reserved_domain():
        async with RosRuntime() as runtime:
            node = runtime.add(Node("under_test", context=runtime.context))
            yield lambda overrides=None: Cell(runtime, node, overrides or {})
            assert not runtime.failed.is_set()


@pytest.fixture
def cell(make_cell):
    return make_cell()


def header(stamp_s, frame_id=""):
    sec, nanosec = divmod(round(stamp_s * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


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


async def test_a_camera_is_subscribed_only_for_a_frame_newer_than_the_call(cell):
    stamps_s = iter([time.time() - 5] * 5)

    def image():
        stamp_s = next(stamps_s, None)
        data = b"old" if stamp_s else b"new"
        return Image(header=header(stamp_s or time.time()), encoding="rgb8", width=1, height=1, step=3, data=data)

    frame, *_ = await cell.while_publishing("camera/image", image, cell.robot.camera_exposure("/camera/image"))
    assert (frame.encoding, frame.width, frame.height, frame.step, frame.data) == ("rgb8", 1, 1, 3, b"new")
    assert await eventually(lambda: not cell.node.count_subscribers(f"{cell.namespace}/camera/image"), 10)


async def test_a_compressed_camera_on_another_clock_gives_a_frame(cell):
    stamps_s = itertools.count(1, 0.2)

    def image():
        return CompressedImage(header=header(next(stamps_s)), format="rgb8; jpeg compressed bgr8", data=b"picture")

    frame, *_ = await cell.while_publishing("camera/image", image, cell.robot.camera_exposure("/camera/image"))
    assert (frame.encoding, frame.width, frame.data) == ("jpeg", 0, b"picture")


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (Image(header=header(1)), "only old images"),
        (CompressedImage(format="16UC1; compressedDepth png"), "not JPEG or PNG"),
        (String(), "carries neither"),
    ],
)
async def test_a_camera_that_gives_no_usable_frame_is_an_error(make_cell, message, why):
    cell = make_cell(SHORT_WAITS)
    with pytest.raises(RobotError, match=why):
        await cell.while_publishing("camera/image", lambda: message, cell.robot.camera_exposure("/camera/image"))


@pytest.mark.parametrize(("lag_s", "has_depth"), [(0.0, True), (5.0, False)])
async def test_a_realsense_gives_its_calibration_and_the_depth_of_the_same_moment(make_cell, lag_s, has_depth):
    cell, name = make_cell(SHORT_WAITS), "camera/camera"
    info = cell.publisher(f"{name}/color/camera_info", CameraInfo)
    depths = cell.publisher(f"{name}/aligned_depth_to_color/image_raw", Image)

    def image():
        now_s = time.time()
        info.publish(CameraInfo(width=1, height=1, distortion_model="plumb_bob", d=[0.1] * 5, binning_x=2))
        depths.publish(Image(header=header(now_s - lag_s), encoding="16UC1"))
        return Image(header=header(now_s, "camera_color_optical_frame"), encoding="rgb8")

    topic = f"{name}/color/image_raw"
    frame, calibration, depth = await cell.while_publishing(topic, image, cell.robot.camera_exposure(topic))
    assert (frame.frame_id, calibration.d, calibration.binning) == ("camera_color_optical_frame", (0.1,) * 5, (2, 0))
    assert abs(depth.stamp_s - frame.stamp_s) <= 0.05 if has_depth else "no depth of the same moment" in depth


async def test_a_mounting_is_found_up_and_down_the_static_transforms(make_cell):
    cell = make_cell(SHORT_WAITS)
    links = [("world", "fr3_link0", 1.0, 0, True), ("world", "camera_link", 3.0, 0), ("camera_link", "eye", 0.5, 0)]
    message = TFMessage(transforms=[transform(*link).transforms[0] for link in (*links, ("cart", "loose", 1.0, 0))])
    cell.publisher("tf_static", TFMessage, LATCHED).publish(message)
    link, pose = await cell.robot.mounting("eye", ["fr3_link0", "fr3_hand"])
    assert link == "fr3_link0"
    assert pose == pytest.approx(np.array([[0, 1, 0, 0], [-1, 0, 0, -2.5], [0, 0, 1, 0], [0, 0, 0, 1]]))
    with pytest.raises(RobotError, match='ties the frame "loose" to a link'):
        await cell.robot.mounting("loose", ["fr3_link0"])


def transform(parent, child, x_m, stamp_s, turned=False):
    message = TransformStamped(header=header(stamp_s, parent), child_frame_id=child)
    message.transform.translation.x = x_m
    if turned:
        message.transform.rotation.z = message.transform.rotation.w = math.sqrt(0.5)
    return TFMessage(transforms=[message])


async def test_other_frames_are_refused_without_tf2(make_cell, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2_ros", None)
    with pytest.raises(RobotError, match="tf2_ros is not installed"):
        await make_cell().robot.external_transform("fr3_link0", "table")


@needs_tf2
async def test_fixed_and_fresh_frames_come_from_tf_which_is_then_let_go(cell):
    cell.publisher("tf_static", TFMessage, LATCHED).publish(transform("fr3_link0", "table", 0.5, 1, turned=True))
    assert (await cell.robot.external_transform("fr3_link0", "table"))[:3, 3] == pytest.approx([0.5, 0, 0])
    lookup = cell.robot.external_transform("fr3_link0", "cup")
    pose = await cell.while_publishing("tf", lambda: transform("table", "cup", 0.1, time.time()), lookup)
    assert pose == pytest.approx(np.array([[0, -1, 0, 0.5], [1, 0, 0, 0.1], [0, 0, 1, 0], [0, 0, 0, 1]]))
    assert await eventually(lambda: not cell.node.count_subscribers(f"{cell.namespace}/tf"), 10)


@needs_tf2
@pytest.mark.parametrize(
    ("frame", "age_s", "why"),
    [("cup", 5, r"5\.\d+ s old"), ("cup", -5, "ahead of this clock"), ("mug", 0, "does not exist"), ("a\0b", 0, "tf2")],
)
async def test_a_stale_or_unknown_frame_is_refused(make_cell, frame, age_s, why):
    cell = make_cell(SHORT_WAITS)
    lookup = cell.robot.external_transform("fr3_link0", frame)
    with pytest.raises(RobotError, match=why):
        await cell.while_publishing("tf", lambda: transform("fr3_link0", "cup", 0.1, time.time() - age_s), lookup)
