"""One exposure of a camera. Its topics are subscribed only while that is wanted."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.perception.topics import NO_DEPTH_TOPIC, depth_topic, info_topic
from armguard_mcp.guard.safety.ports import Calibration, CameraFrame, Exposure
from armguard_mcp.ros.messages import best_effort, seconds
from armguard_mcp.ros.runtime import RosRuntime, eventually
from armguard_mcp.text import quoted

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
# Frames under way when the call began have passed once the stamps have advanced this far, whatever the camera's clock.
PIPELINE_S = 0.3
PAIRED_S = 0.05
POLL_S = 0.005


class _Stream:
    """The newest message of an image topic that was made after the call began."""

    def __init__(self, take: Callable[[], Any], began_s: float) -> None:
        self._take, self._began_s = take, began_s
        self.first_s: float | None = None
        self.newest: Any = None
        self.stamp_s = math.nan

    def poll(self) -> None:
        if (message := self._take()) is not None:
            stamp_s = seconds(message.header.stamp)
            self.first_s = stamp_s if self.first_s is None else self.first_s
            if stamp_s == 0 or stamp_s >= min(self._began_s, self.first_s + PIPELINE_S):
                self.newest, self.stamp_s = message, stamp_s


async def camera_exposure(runtime: RosRuntime, node: Node, topic: str, timeout_s: float) -> Exposure:
    """Return a frame taken after this call began. Its depth and `camera_info` are waited for if they are published."""
    began_s = seconds(node.get_clock().now().to_msg())
    deadline_s = time.monotonic() + timeout_s
    msg_type, qos = _subscription_for(topic, await _publishers(runtime, node, topic, timeout_s))
    info_name, depth_name, info = info_topic(topic), depth_topic(topic), None
    with contextlib.ExitStack() as stack:

        def peek(kind: Any, name: str | None, qos: QoSProfile) -> Callable[[], Any]:
            return stack.enter_context(runtime.peek(kind, name, qos)) if name else lambda: None

        # RealSense's driver gives depth and colour one QoS by default, and a discovery server has not named it yet.
        depths = node.get_publishers_info_by_topic(depth_name) if depth_name else []
        take_info = peek(CameraInfo, info_name, best_effort(1))
        depth = _Stream(peek(Image, depth_name, _qos_for(depths) if depths else qos), began_s)
        image = _Stream(peek(msg_type, topic, qos), began_s)
        while time.monotonic() < deadline_s:
            await asyncio.sleep(POLL_S)
            image.poll()
            depth.poll()
            info = take_info() or info
            awaits_depth = depth_name and not _are_paired(image, depth) and node.count_publishers(depth_name)
            if image.newest and not awaits_depth and (info or not node.count_publishers(info_name)):
                break
    if image.newest is None:
        what = "no image" if image.first_s is None else "only old images"
        raise RobotError(f"{what} on {topic} within {timeout_s:g} s")
    no_depth = f"no depth of the same moment came on {depth_name}" if depth_name else NO_DEPTH_TOPIC
    return Exposure(
        _frame(image.newest, topic),
        _calibration(info) if info else f"nothing came on {info_name}",
        _frame(depth.newest, depth_name) if depth_name and _are_paired(image, depth) else no_depth,
    )


def _are_paired(image: _Stream, depth: _Stream) -> bool:
    return abs(image.stamp_s - depth.stamp_s) <= PAIRED_S


async def _publishers(runtime: RosRuntime, node: Node, topic: str, timeout_s: float) -> list[TopicEndpointInfo]:
    def found() -> list[TopicEndpointInfo]:
        return list(node.get_publishers_info_by_topic(topic))

    if known := found():
        return known
    # A discovery server names a topic's publishers only to its subscribers, whatever type those ask for.
    with runtime.peek(Image, topic, best_effort(1)):
        if not await eventually(found, timeout_s):
            raise RobotError(f"nothing publishes {topic}")
        return found()


def _subscription_for(topic: str, found: list[TopicEndpointInfo]) -> tuple[Any, QoSProfile]:
    publishers = [each for each in found if each.topic_type in IMAGE_TYPES]
    if not publishers:
        raise RobotError(f"{topic} carries neither {' nor '.join(IMAGE_TYPES)}")
    return IMAGE_TYPES[publishers[0].topic_type], _qos_for(publishers)


def _qos_for(publishers: list[TopicEndpointInfo]) -> QoSProfile:
    """A large image rarely arrives whole by best effort, so be reliable where the camera is."""
    reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
    return QoSProfile(depth=1) if reliable else best_effort(1)


def _calibration(info: Any) -> Calibration:
    k, p, d = (tuple(map(float, values)) for values in (info.k, info.p, info.d))
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    return Calibration(info.width, info.height, k, p, info.distortion_model, d, (info.binning_x, info.binning_y), roi)


def _frame(message: Any, topic: str) -> CameraFrame:
    content = bytes(message.data), seconds(message.header.stamp), message.header.frame_id
    if isinstance(message, Image):
        if message.is_bigendian and ("16" in message.encoding or "32" in message.encoding):
            raise RobotError(f"{topic} carries big-endian {quoted(message.encoding)}, which is not supported")
        return CameraFrame(message.encoding, message.width, message.height, message.step, *content)
    # image_transport writes, for one, "rgb8; jpeg compressed bgr8".
    words = message.format.lower().replace(";", " ").split()
    if "compresseddepth" in words or not {"jpeg", "jpg", "png"} & set(words):
        raise RobotError(f"{topic} carries the format {quoted(message.format)}, not JPEG or PNG")
    return CameraFrame("png" if "png" in words else "jpeg", 0, 0, 0, *content)
