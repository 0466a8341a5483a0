"""One frame from a camera. Its topic is subscribed only while the frame is wanted."""

import asyncio
import time
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo
from sensor_msgs.msg import CompressedImage, Image

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import CameraFrame
from armguard_mcp.ros.messages import best_effort, seconds
from armguard_mcp.ros.runtime import RosRuntime, eventually
from armguard_mcp.text import quoted

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
# Frames under way when the call began have passed once the stamps have advanced this far, whatever the camera's clock.
PIPELINE_S = 0.3
POLL_S = 0.005


async def camera_frame(runtime: RosRuntime, node: Node, topic: str, timeout_s: float) -> CameraFrame:
    """Return a frame taken after this call began."""
    began_s = seconds(node.get_clock().now().to_msg())
    deadline_s = time.monotonic() + timeout_s
    msg_type, qos = _subscription_for(topic, await _publishers(runtime, node, topic, timeout_s))
    first_s: float | None = None
    with runtime.peek(msg_type, topic, qos) as take:
        while time.monotonic() < deadline_s:
            await asyncio.sleep(POLL_S)
            if (message := take()) is not None:
                stamp_s = seconds(message.header.stamp)
                first_s = stamp_s if first_s is None else first_s
                if stamp_s == 0 or stamp_s >= min(began_s, first_s + PIPELINE_S):
                    return _frame(message, topic)
    raise RobotError(f"{'no image' if first_s is None else 'only old images'} on {topic} within {timeout_s:g} s")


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
    # A large image rarely arrives whole by best effort, so be reliable where the camera is.
    reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
    return IMAGE_TYPES[publishers[0].topic_type], QoSProfile(depth=1) if reliable else best_effort(1)


def _frame(message: Any, topic: str) -> CameraFrame:
    stamp_s, data = seconds(message.header.stamp), bytes(message.data)
    if isinstance(message, Image):
        if message.is_bigendian and "16" in message.encoding:
            raise RobotError(f"{topic} carries big-endian {quoted(message.encoding)}, which is not supported")
        return CameraFrame(message.encoding, message.width, message.height, message.step, data, stamp_s)
    # image_transport writes, for one, "rgb8; jpeg compressed bgr8".
    words = message.format.lower().replace(";", " ").split()
    if "compresseddepth" in words or not {"jpeg", "jpg", "png"} & set(words):
        raise RobotError(f"{topic} carries the format {quoted(message.format)}, not JPEG or PNG")
    return CameraFrame("png" if "png" in words else "jpeg", 0, 0, 0, data, stamp_s)
