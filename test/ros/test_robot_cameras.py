"""What `RosRobot` makes of cameras, and of the frames that say where they are."""

import itertools
import math
import sys
import time
from importlib.util import find_spec

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from armguard_mcp.errors import RobotError
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.runtime import eventually
from support.driver_topics import SHORT_WAITS, cell, header, make_cell

__all__ = ["cell", "make_cell"]

pytestmark = pytest.mark.anyio
needs_tf2 = pytest.mark.skipif(not find_spec("tf2_ros"), reason="tf2_ros is not installed; colcon test runs this")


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
