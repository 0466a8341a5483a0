"""Turns a camera frame or a plan into a small JPEG. This runs in the painter, a worker of its own."""

import base64
import functools
import io
from typing import Any

from PIL import Image

from armguard_mcp.contract.results import Preview, Snapshot
from armguard_mcp.envelope.certify import Certificate
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.perception import decoding
from armguard_mcp.guard.safety.ports import CameraFrame
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import MAX_NAME_CHARS
from armguard_mcp.picture import Figure, draw_cell
from armguard_mcp.picture.solids import solid_of
from armguard_mcp.policy import Policy
from armguard_mcp.text import one_line

PREVIEW_PX = (960, 640)
_figure = functools.lru_cache(maxsize=1)(Figure)


def subject(_policy: Policy, arm: Arm) -> Arm:
    """Return what the painter keeps between its tasks."""
    return arm


def snapshot(_arm: object, topic: str, frame: CameraFrame, max_width: int, *, has_depth: bool = False) -> Snapshot:
    try:
        image, range_m = _drawn(frame)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise RobotError(f"the image on {topic} cannot be decoded: {error}") from None
    width, height = image.size
    if width > max_width:
        image = image.resize((max_width, max(1, round(height * max_width / width))))
    return Snapshot(
        topic=topic,
        frame_id=one_line(frame.frame_id, MAX_NAME_CHARS),
        stamp=frame.stamp_s,
        downscaled=width > max_width,
        source_width=width,
        source_height=height,
        has_depth=has_depth,
        depth_range_m=list(range_m) if range_m else None,
        **_as_jpeg(image),
    )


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


def _drawn(frame: CameraFrame) -> tuple[Image.Image, tuple[float, float] | None]:
    """The frame in colours and, if it is of depths, those that are drawn darkest and white."""
    if decoding.is_depth(frame):
        image, range_m = decoding.in_greys(decoding.depths_m(frame))
        return image.convert("RGB"), range_m
    if (image := decoding.decode(frame)).mode in ("I;16", "I"):
        image = decoding.in_greys(decoding.readings(image))[0]
    return image.convert("RGB"), None
