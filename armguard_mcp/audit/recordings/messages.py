"""The topics of a recording, and its messages as bytes."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from armguard_mcp.audit.recordings.cdr import Decoder, Encoder
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory

#: Of the JSON in a recording. Added keys do not change it: readers pass over unknown ones, and default missing ones.
FORMAT = 1
# No live node listens here, so playing a bag in a cell neither feeds a guard nor commands a controller.
NAMESPACE = "/armguard_record"
_NS_PER_S = 1_000_000_000
_LAST_STAMP_S = 2**31 - 1


class Topic(NamedTuple):
    name: str
    type: str


EXECUTION = Topic(f"{NAMESPACE}/execution", "std_msgs/msg/String")
STEPS = Topic(f"{NAMESPACE}/steps", "std_msgs/msg/String")
PLAN = Topic(f"{NAMESPACE}/plan", "trajectory_msgs/msg/JointTrajectory")
SCENE = Topic(f"{NAMESPACE}/scene", "std_msgs/msg/String")
SCENE_MESHES = Topic(f"{NAMESPACE}/scene_meshes", "shape_msgs/msg/Mesh")
JOINTS = Topic(f"{NAMESPACE}/joint_states", "sensor_msgs/msg/JointState")
TORQUES = Topic(f"{NAMESPACE}/external_joint_torques", "sensor_msgs/msg/JointState")
OPENING = Topic(f"{NAMESPACE}/finger_opening", "std_msgs/msg/Float64")
WRENCH = Topic(f"{NAMESPACE}/wrench", "geometry_msgs/msg/WrenchStamped")
PICTURE_TYPE = "sensor_msgs/msg/CompressedImage"


def picture_topic(camera_topic: str | None) -> Topic:
    """Return the topic for a camera's pictures or, without one, for previews of plans."""
    words = ["camera", *re.findall(r"\w+", camera_topic.removesuffix("/compressed"))] if camera_topic else ["preview"]
    return Topic("/".join([NAMESPACE, *words, "compressed"]), PICTURE_TYPE)


def put_header(encoder: Encoder, stamp_s: float, frame_id: str = "") -> Encoder:
    stamp_s = stamp_s if 0 <= stamp_s < _LAST_STAMP_S else 0.0
    return encoder.put("I", int(stamp_s), int(stamp_s % 1 * _NS_PER_S)).text(frame_id)


def _past_header(data: bytes) -> Decoder:
    decoder = Decoder(data)
    decoder.take("I", 2)
    decoder.octets()
    return decoder


def string(text: str) -> bytearray:
    return Encoder().text(text).data


def read_string(data: bytes) -> str:
    return Decoder(data).text()


def float64(value: float) -> bytearray:
    return Encoder().put("d", value).data


def read_float64(data: bytes) -> float:
    return float(*Decoder(data).take("d"))


def wrench(stamp_s: float, frame_id: str, force_n: Sequence[float], torque_nm: Sequence[float]) -> bytearray:
    return put_header(Encoder(), stamp_s, frame_id).put("d", *force_n, *torque_nm).data


def read_wrenches(messages: Sequence[bytes]) -> Array:
    """Return a row of force [N] and torque [N·m] for each message, which ends with just those."""
    return np.frombuffer(b"".join(data[-48:] for data in messages), "<f8").reshape(-1, 6)


def joint_state(stamp_s: float, names: tuple[str, ...], *columns: Sequence[float]) -> bytearray:
    """The columns are the positions, the velocities and the efforts."""
    encoder = put_header(Encoder(), stamp_s).texts(names)
    for column in columns:
        encoder.rows(column)
    return encoder.data


def read_positions(data: bytes) -> Array:
    decoder = _past_header(data)
    decoder.texts()
    return decoder.rows()


def picture(stamp_s: float, jpeg: bytes) -> bytearray:
    return put_header(Encoder(), stamp_s).text("jpeg").octets(jpeg).data


def read_picture(data: bytes) -> bytes:
    decoder = _past_header(data)
    decoder.text()
    return decoder.octets()


def mesh(triangles: Array) -> bytearray:
    """Each triangle has vertices of its own, so that the order and the bits of its corners are kept."""
    return Encoder().rows(np.arange(3 * len(triangles)).reshape(-1, 3), "<u4").rows(triangles.reshape(-1, 3)).data


def read_mesh(data: bytes) -> Array:
    decoder = Decoder(data)
    decoder.rows(3, "<u4")
    return decoder.rows(3).reshape(-1, 3, 3)


def trajectory(path: Trajectory, between_points: Callable[[], None]) -> bytearray:
    """Its stamp is zero, which to a controller means now."""
    encoder = put_header(Encoder(), 0.0).texts(path.joint_names).put("I", len(path.times_s))
    columns = path.positions_rad, path.velocities_radps, path.accelerations_radps2, None
    for index, time_s in enumerate(path.times_s.tolist()):
        for column in columns:
            encoder.rows(() if column is None else column[index])
        encoder.put("I", *divmod(round(time_s * _NS_PER_S), _NS_PER_S))
        between_points()
    return encoder.data


def read_trajectory(data: bytes) -> Trajectory:
    decoder = _past_header(data)
    names, (count,) = decoder.texts(), decoder.take("I")
    points = [(*(decoder.rows() for _ in range(4)), decoder.take("I", 2)) for _ in range(count)]
    positions, velocities, accelerations, _, times = map(np.array, zip(*points, strict=True))
    rates = (each if each.size else None for each in (velocities, accelerations))
    return Trajectory(names, (times @ (_NS_PER_S, 1)) / _NS_PER_S, positions, *rates)
