"""Turns a camera frame or a plan into a small JPEG. This runs in the painter, a worker of its own."""

import base64
import functools
import io
from typing import Any

import numpy as np
from PIL import Image

from armguard_mcp.contract.results import Preview, Snapshot
from armguard_mcp.envelope.certify import Certificate
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import CameraFrame
from armguard_mcp.model.arm import Arm
from armguard_mcp.picture import Figure, draw_cell
from armguard_mcp.picture.solids import solid_of
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted

PREVIEW_PX = (960, 640)
_figure = functools.lru_cache(maxsize=1)(Figure)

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


def subject(_policy: Policy, arm: Arm) -> Arm:
    """Return what the painter keeps between its tasks."""
    return arm


def snapshot(_arm: object, topic: str, frame: CameraFrame, max_width: int) -> Snapshot:
    try:
        image = _decode(frame)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise RobotError(f"the image on {topic} cannot be decoded: {error}") from None
    downscaled = image.width > max_width
    if downscaled:
        image = image.resize((max_width, max(1, round(image.height * max_width / image.width))))
    return Snapshot(topic=topic, stamp=frame.stamp_s, downscaled=downscaled, **_as_jpeg(image))


def preview(arm: Arm, policy: Policy, plan_id: str, certificate: Certificate, opening_m: float | None) -> Preview:
    trajectory, codes = (
        certificate.trajectory,
        list(dict.fromkeys(found.code for found in certificate.verdict.violations)),
    )
    around, ends_rad = certificate.steps[0].conditions, trajectory.positions_rad[[0, -1]]
    carried = [each.thing.moved(arm.frame_pose(each.link, q)) for each in around.attached for q in ends_rad]
    boxes = [solid_of(thing) for thing in (*around.objects, *carried)]
    title = f"Plan {plan_id}: {'REJECTED' if certificate.verdict.rejected else 'accepted'} {' '.join(codes)}"
    options: dict[str, Any] = {"opening_m": opening_m, "trajectory": trajectory, "boxes": boxes, "title": title}
    options["other_joints"] = dict(certificate.steps[0].conditions.other_joints)
    image = draw_cell(policy, _figure(arm), trajectory.positions_rad[0], size_px=PREVIEW_PX, **options)
    return Preview(plan_id=plan_id, violations=codes, **_as_jpeg(image))


def _as_jpeg(image: Image.Image) -> dict[str, Any]:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=90)
    facts = {"mime_type": "image/jpeg", "width": image.width, "height": image.height, "bytes": jpeg.tell()}
    return facts | {"image_base64": base64.b64encode(jpeg.getvalue()).decode()}


def _decode(frame: CameraFrame) -> Image.Image:
    if frame.encoding in ("jpeg", "png"):
        image: Image.Image = Image.open(io.BytesIO(frame.data), formats=["JPEG", "PNG"])
    elif frame.encoding in _RAW:
        mode, layout = _RAW[frame.encoding]
        image = Image.frombytes(mode, (frame.width, frame.height), frame.data, "raw", layout, frame.step)
    else:
        raise ValueError(f"its encoding is {quoted(frame.encoding, 40)}, not one of jpeg, png, {', '.join(_RAW)}")
    if image.mode in ("I;16", "I", "F"):  # depth: black is zero, white the furthest
        depth = np.nan_to_num(np.asarray(image, dtype=float), posinf=0.0, neginf=0.0).clip(min=0)
        image = Image.fromarray((depth * (255 / (depth.max() or 1.0))).astype(np.uint8))
    return image.convert("RGB")
