import base64
import io

import numpy as np
import pytest
from PIL import Image

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import CameraFrame
from armguard_mcp.guard.service.images import snapshot


def encoded(kind):
    Image.new("RGB", (40, 20), (200, 10, 60)).save(file := io.BytesIO(), kind)
    return CameraFrame(kind, 0, 0, 0, file.getvalue(), 1.0)


def raw(encoding, pixel, padding=3, count=40):
    row = bytes(pixel) * count + b"\xff" * padding
    return CameraFrame(encoding, 40, 20, len(row), row * 20, 1.0)


@pytest.mark.parametrize(
    ("frame", "colour"),
    [
        (raw("rgb8", [200, 10, 60]), (200, 10, 60)),
        (raw("bgr8", [60, 10, 200]), (200, 10, 60)),
        (raw("bgra8", [60, 10, 200, 0]), (200, 10, 60)),
        (raw("mono8", [90]), (90, 90, 90)),
        (raw("16UC1", np.uint16(1500).tobytes()), (255, 255, 255)),
        (raw("32FC1", np.float32("nan").tobytes()), (0, 0, 0)),
        (raw("yuv422", [119, 78, 208, 78], count=20), (200, 10, 54)),
        (raw("yuv422_yuy2", [78, 119, 78, 208], count=20), (200, 10, 54)),
        (CameraFrame("nv12", 40, 20, 40, bytes([78] * 800 + [119, 208] * 200), 1.0), (200, 10, 54)),
        (CameraFrame("nv21", 40, 20, 40, bytes([78] * 800 + [208, 119] * 200), 1.0), (200, 10, 54)),
        (encoded("png"), (200, 10, 60)),
        (encoded("jpeg"), (200, 10, 60)),
    ],
)
def test_each_encoding_keeps_its_colours_and_its_shape(frame, colour):
    result = snapshot(None, "/camera", frame, 20)
    image = Image.open(io.BytesIO(base64.b64decode(result.image_base64)))
    assert image.size == (20, 10) and image.getpixel((19, 9)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize(("encoding", "dtype", "unit_m"), [("16UC1", "<u2", 0.001), ("32FC1", "<f4", 1.0)])
def test_a_depth_picture_has_a_scale_that_one_far_pixel_does_not_move(encoding, dtype, unit_m):
    depths_m = np.repeat([[0.0, 0.5, 0.75, 1.0]], 16, axis=1).repeat(16, axis=0)
    depths_m[0, -1] = 65.0
    data = (depths_m / unit_m).astype(dtype).tobytes()
    result = snapshot(None, "/depth", CameraFrame(encoding, 64, 16, len(data) // 16, data, 1.0), 64)
    image = Image.open(io.BytesIO(base64.b64decode(result.image_base64)))
    assert result.depth_range_m == pytest.approx([0.5, 1.0])
    assert [image.getpixel((x, 8))[0] for x in (8, 24, 40, 56)] == pytest.approx([0, 48, 152, 255], abs=2)


@pytest.mark.parametrize(
    "frame", [raw("bayer_rggb8", [1]), raw("yuyv", [1]), CameraFrame("rgb8", 40, 20, 120, b"short", 1.0)]
)
def test_a_frame_that_cannot_be_decoded_is_an_error_that_names_the_topic(frame):
    with pytest.raises(RobotError, match="/camera cannot be decoded"):
        snapshot(None, "/camera", frame, 20)
