"""Turns a camera's bytes into colours or depths."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from armguard_mcp.guard.safety.ports import CameraFrame
from armguard_mcp.text import quoted

Depths = NDArray[np.float32]

# ROS encoding: Pillow's mode, and its name for the byte order.
_RAW = {
    "rgb8": ("RGB", "RGB"),
    "bgr8": ("RGB", "BGR"),
    "rgba8": ("RGB", "RGBX"),
    "bgra8": ("RGB", "BGRX"),
    "mono8": ("L", "L"),
    "8UC1": ("L", "L"),
    "mono16": ("I;16", "I;16"),
    "16UC1": ("I;16", "I;16"),
    "32FC1": ("F", "F;32F"),
}
_METRES_PER_UNIT = {"16UC1": 0.001, "32FC1": 1.0}  # REP 118
# Where the first Y, the U and the V are among the four bytes of two pixels.
_PACKED_YUV = {"yuv422": (1, 0, 2), "uyvy": (1, 0, 2), "yuv422_yuy2": (0, 1, 3), "yuyv": (0, 1, 3)}
# Where U and V are in each pair of the second plane.
_PLANAR_YUV = {"nv12": (0, 1), "nv21": (1, 0)}
# BT.601 with Y from 16 to 235, as cv_bridge takes it: for each of R, G and B, the factors of Y, U and V and an offset.
_YUV_TO_RGB = (1.164, 0.0, 1.596, -222.9, 1.164, -0.391, -0.813, 135.5, 1.164, 2.018, 0.0, -276.9)
_OUTLIERS_PERCENT = 2
_DARKEST = 48


def is_depth(frame: CameraFrame) -> bool:
    return frame.encoding in _METRES_PER_UNIT


def decode(frame: CameraFrame) -> Image.Image:
    """Raises `ValueError`, or whatever Pillow does."""
    if frame.encoding in ("jpeg", "png"):
        return Image.open(io.BytesIO(frame.data), formats=["JPEG", "PNG"])
    if frame.encoding in _RAW:
        mode, layout = _RAW[frame.encoding]
        return Image.frombytes(mode, (frame.width, frame.height), frame.data, "raw", layout, frame.step)
    if frame.encoding in _PACKED_YUV or frame.encoding in _PLANAR_YUV:
        return _from_yuv(frame)
    known = ", ".join(("jpeg", "png", *_RAW, *_PACKED_YUV, *_PLANAR_YUV))
    raise ValueError(f"its encoding is {quoted(frame.encoding, 40)}, not one of {known}")


def depths_m(frame: CameraFrame) -> Depths:
    """Each pixel's distance along the optical axis, or 0 where there is no reading."""
    if not is_depth(frame):
        raise ValueError(f"its encoding is {quoted(frame.encoding, 40)}, not {' or '.join(_METRES_PER_UNIT)}")
    return readings(decode(frame)) * np.float32(_METRES_PER_UNIT[frame.encoding])


def readings(image: Image.Image) -> Depths:
    """The values of a picture of numbers, with 0 for each that is not finite and positive."""
    values: Depths = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0.0, neginf=0.0).clip(min=0)
    return values


def in_greys(values: Depths) -> tuple[Image.Image, tuple[float, float] | None]:
    """Draw 0 black and the rest from dark grey to white, and return those two ends. Outliers do not move them."""
    if not len(known := values[values > 0]):
        return Image.new("L", values.shape[::-1]), None
    low, high = np.percentile(known, (_OUTLIERS_PERCENT, 100 - _OUTLIERS_PERCENT)).tolist()
    shares = (values.clip(low, high) - low) / (high - low) if high > low else values >= high
    greys = np.where(values > 0, _DARKEST + 0.5 + shares * np.float32(255 - _DARKEST), 0)
    return Image.fromarray(greys.astype(np.uint8)), (low, high)


def _from_yuv(frame: CameraFrame) -> Image.Image:
    width, height, is_planar = frame.width, frame.height, frame.encoding in _PLANAR_YUV
    count, row_bytes = (height + height // 2, width) if is_planar else (height, 2 * width)
    if width % 2 or (is_planar and height % 2) or frame.step < row_bytes or len(frame.data) < count * frame.step:
        raise ValueError(f"{len(frame.data)} bytes in rows of {frame.step} are no {frame.encoding} of {width}x{height}")
    rows = np.frombuffer(frame.data, np.uint8, count * frame.step).reshape(count, frame.step)[:, :row_bytes]
    if is_planar:
        planes = [rows[:height], *(rows[height:, first::2] for first in _PLANAR_YUV[frame.encoding])]
    else:
        y, u, v = _PACKED_YUV[frame.encoding]
        planes = [rows[:, y::2], rows[:, u::4], rows[:, v::4]]
    bands = [Image.fromarray(plane).resize((width, height), Image.Resampling.NEAREST) for plane in planes]
    return Image.merge("RGB", bands).convert("RGB", _YUV_TO_RGB)
