"""Drivers differ in a wrench's sign, and in what they call its frame. The guard knows one convention."""

from collections.abc import Sequence

from armguard_mcp.guard.safety.ports import WrenchSample
from armguard_mcp.policy import Ros2


def wrench_sample(
    ros2: Ros2, frame_id: str, values: Sequence[float], stamp_s: float, received_s: float
) -> WrenchSample:
    """Take a driver's force and torque, in that order, as the policy says that they are meant."""
    signed = tuple(values) if ros2.wrench_sign == "by_robot" else tuple([-value for value in values])
    return WrenchSample(ros2.wrench_frame or frame_id, signed[:3], signed[3:], stamp_s, received_s)
