"""Frames that the URDF lacks, from tf2.

tf is subscribed only during a lookup and decoded on the loop, so it takes nothing from the thread that watches force,
and no transform is remembered from a publisher that has since died.
"""

import asyncio
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from armguard_mcp.errors import RobotError
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix
from armguard_mcp.policy import Ros2
from armguard_mcp.ros.messages import best_effort, installed, seconds
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.text import quoted

POLL_S = 0.005
_DEPTH = 100
_UNIT_TOLERANCE = 0.01
_STATIC_QOS = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Transforms:
    def __init__(self, runtime: RosRuntime, node: Node, ros2: Ros2, namespace: str) -> None:
        self._runtime = runtime
        self._node = node
        self._ros2 = ros2
        self._moving_topic, self._static_topic = resolve(namespace, "/tf"), resolve(namespace, "/tf_static")
        self._tf2, self._messages = installed("tf2_ros"), installed("tf2_msgs.msg")

    async def lookup(self, target_frame: str, source_frame: str) -> Array:
        """Return the 4x4 pose of the source in the target, if it is fixed or fresh."""
        if self._tf2 is None:
            raise RobotError(f"the frame {quoted(source_frame)} is not in the URDF, and tf2_ros is not installed")
        buffer, message_type = self._tf2.BufferCore(), self._messages.TFMessage
        deadline_s = time.monotonic() + self._ros2.tf_timeout_s
        found: Array | str = f"nothing was heard on {self._moving_topic} or {self._static_topic}"
        with (
            self._runtime.peek(message_type, self._static_topic, _STATIC_QOS) as take_static,
            self._runtime.peek(message_type, self._moving_topic, best_effort(_DEPTH)) as take_moving,
        ):
            while isinstance(found, str) and time.monotonic() < deadline_s:
                await asyncio.sleep(POLL_S)
                if _store(take_static, buffer.set_transform_static) + _store(take_moving, buffer.set_transform):
                    found = self._pose_or_why_not(buffer, target_frame, source_frame)
        if isinstance(found, str):
            raise RobotError(f"no transform from {quoted(source_frame)} to {quoted(target_frame)}: {found}")
        return found

    async def mounting(self, frame: str, links: Collection[str]) -> tuple[str, Array]:
        """Return the nearest of `links` that static transforms tie a frame to, and the frame's pose in it.

        tf2 cannot say which link that is, and only with that can a pose be known for a moment that has passed.
        """
        if self._messages is None:
            raise RobotError(f"the frame {quoted(frame)} is not in the URDF, and tf2_msgs is not installed")
        fixed: dict[str, Any] = {}

        def keep(transform: Any, _authority: str) -> None:
            fixed[transform.child_frame_id.lstrip("/")] = transform

        deadline_s = time.monotonic() + self._ros2.tf_timeout_s
        with self._runtime.peek(self._messages.TFMessage, self._static_topic, _STATIC_QOS) as take:
            while time.monotonic() < deadline_s:
                await asyncio.sleep(POLL_S)
                if _store(take, keep) and (found := _nearest_link(fixed, frame.lstrip("/"), links)):
                    return found
        raise RobotError(
            f"nothing on {self._static_topic} ties the frame {quoted(frame)} to a link of the robot. The operator must "
            "publish the camera's mounting there, or add it to the URDF"
        )

    def _pose_or_why_not(self, buffer: Any, target_frame: str, source_frame: str) -> Array | str:
        try:
            found = buffer.lookup_transform_core(target_frame, source_frame, Time())
        except (self._tf2.TransformException, ValueError) as error:
            return f"tf2 says {quoted(str(error), 300)}"
        # A chain of fixed transforms has the stamp 0; any other has that of its oldest link.
        stamp_s, limit_s = seconds(found.header.stamp), self._ros2.tf_max_age_s
        age_s = seconds(self._node.get_clock().now().to_msg()) - stamp_s
        if stamp_s and abs(age_s) > limit_s:
            how = f"{age_s:.2f} s old" if age_s > 0 else f"stamped {-age_s:.2f} s ahead of this clock"
            return f"it is {how}, and ros2.tf_max_age_s is {limit_s:g} s"
        return _pose(found)


def _pose(stamped: Any) -> Array:
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    return pose_matrix((shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w))


def _nearest_link(fixed: dict[str, Any], frame: str, links: Collection[str]) -> tuple[str, Array] | None:
    """Search both ways, since a camera and the robot's base may both hang from `world`."""
    neighbours = defaultdict[str, list[tuple[str, Any, bool]]](list)
    for child, transform in fixed.items():
        turn, parent = transform.transform.rotation, transform.header.frame_id.lstrip("/")
        if abs(math.hypot(turn.x, turn.y, turn.z, turn.w) - 1) < _UNIT_TOLERANCE:
            neighbours[child].append((parent, transform, True))
            neighbours[parent].append((child, transform, False))
    poses, queue = {frame: np.eye(4)}, [frame]
    for name in queue:
        if name in links:
            return (name, poses[name]) if np.isfinite(poses[name]).all() else None
        for other, transform, is_parent in neighbours[name]:
            if other not in poses:
                poses[other] = (_pose(transform) if is_parent else inverse_pose(_pose(transform))) @ poses[name]
                queue.append(other)
    return None


def _store(take: Callable[[], Any], setter: Callable[[Any, str], None]) -> int:
    """Move what has arrived into the buffer, and count it. The bound keeps a flood on tf from holding the loop."""
    transforms = [each for message in itertools.islice(iter(take, None), _DEPTH) for each in message.transforms]
    for transform in transforms:
        setter(transform, "armguard")
    return len(transforms)
