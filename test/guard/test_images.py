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


def raw(encoding, pixel, padding=3):
    row = bytes(pixel) * 40 + b"\xff" * padding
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
        (encoded("png"), (200, 10, 60)),
        (encoded("jpeg"), (200, 10, 60)),
    ],
)
def test_each_encoding_keeps_its_colours_and_its_shape(frame, colour):
    result = snapshot(None, "/camera", frame, 20)
    image = Image.open(io.BytesIO(base64.b64decode(result.image_base64)))
    assert image.size == (20, 10) and image.getpixel((19, 9)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("frame", [raw("bayer_rggb8", [1]), CameraFrame("rgb8", 40, 20, 120, b"short", 1.0)])
def test_a_frame_that_cannot_be_decoded_is_an_error_that_names_the_topic(frame):
    with pytest.raises(RobotError, match="/camera cannot be decoded"):
        snapshot(None, "/camera", frame, 20)
