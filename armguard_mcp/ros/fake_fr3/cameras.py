"""The camera topics, as RealSense's driver names them. A picture is rendered only while someone listens.

That happens on another thread. One exposure gives a camera's colour, depth and intrinsics, all under one stamp.
"""

from array import array
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from armguard_mcp.guard.perception.topics import depth_topic, info_topic
from armguard_mcp.ros import priority
from armguard_mcp.ros.fake_fr3.stamps import Stamps, set_stamp
from armguard_mcp.sim.cameras import CALIBRATION, Camera, View, camera_for, is_depth
from armguard_mcp.sim.cell import Cell


class Cameras:
    def __init__(self, node: Node, cell: Cell, stamps: Stamps, topics: Sequence[str]) -> None:
        self._cell = cell
        self._stamps = stamps
        self._publishers: dict[Camera, dict[str, Any]] = {}
        images = [*topics, *filter(None, map(depth_topic, topics))]
        kinds = dict.fromkeys(map(info_topic, images), CameraInfo) | dict.fromkeys(images, Image)
        for topic, kind in kinds.items():
            publisher = node.create_publisher(kind, topic.lstrip("/"), 1)
            self._publishers.setdefault(camera_for(topic), {})[topic] = publisher
        self._renderer = ThreadPoolExecutor(1, "camera", priority.ask_for, (priority.NORMAL,))
        self._rendering: dict[Camera, Future[None]] = {}

    def publish(self) -> None:
        for camera, job in list(self._rendering.items()):
            if job.done():
                self._rendering.pop(camera).result()
        if "camera_silent" in self._cell.faults:
            return
        for camera, publishers in self._publishers.items():
            heard = {topic: publisher for topic, publisher in publishers.items() if publisher.get_subscription_count()}
            if heard and camera not in self._rendering:
                exposure = camera.view(self._cell), self._stamps.now_s()
                self._rendering[camera] = self._renderer.submit(_render, *exposure, heard)

    def close(self) -> None:
        self._renderer.shutdown(cancel_futures=True)


def _render(view: View, stamp_s: float, publishers: dict[str, Any]) -> None:
    for topic, publisher in publishers.items():
        if publisher.msg_type is CameraInfo:
            message = _info()
        else:
            frame = view.depth(stamp_s) if is_depth(topic) else view.colour(stamp_s)
            message = Image(width=frame.width, height=frame.height, step=frame.step, encoding=frame.encoding)
            message.data = array("B", frame.data)
        message.header.frame_id = view.frame_id
        set_stamp(message.header.stamp, stamp_s)
        publisher.publish(message)


def _info() -> Any:
    fields = {name: getattr(CALIBRATION, name) for name in ("width", "height", "distortion_model", "d", "k", "p")}
    return CameraInfo(r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], **fields)
