"""`camera_snapshot` and `locate`. They only read, and work while the e-stop is latched."""

import numpy as np

from armguard_mcp.contract import requests, results
from armguard_mcp.errors import InvalidRequest, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.perception import decoding, locating
from armguard_mcp.guard.perception.shots import Posture, Shot
from armguard_mcp.guard.service import images
from armguard_mcp.guard.service.context import Context
from armguard_mcp.model.geometry import moves_apart
from armguard_mcp.model.rotations import Array
from armguard_mcp.text import quoted, suggestion

# Between the readings of the joints before and after a picture, no point that is 1 m ahead may have moved further.
_STILL_M = 0.002


async def camera_snapshot(context: Context, call: Call, request: requests.CameraSnapshot) -> results.Snapshot:
    topic, before = _allowed(context, request.topic), _posture(context)
    frame, calibration, depth = await context.kernel.robot.camera_exposure(topic)
    after, depth = _posture(context), frame if decoding.is_depth(frame) else depth
    max_width, has_depth = context.policy.perception.max_image_width, not isinstance(depth, str)
    snapshot = await context.painter.run(images.snapshot, topic, frame, max_width, has_depth=has_depth)
    sizes_px = (snapshot.source_width, snapshot.source_height), (snapshot.width, snapshot.height)
    postures = (before, after) if before and after else ()
    context.shots.add(Shot(topic, frame.stamp_s, frame.frame_id, *sizes_px, calibration, depth, postures))
    call.record["image"] = snapshot.model_dump(exclude={"image_base64", "bytes"}) | {"size_bytes": snapshot.bytes}
    return snapshot


async def locate(context: Context, call: Call, request: requests.Locate) -> results.Location:
    shot = context.shots.find(_allowed(context, request.topic), request.stamp)
    width, height = shot.shown_px
    if request.u >= width or request.v >= height:
        raise InvalidRequest(
            f"invalid arguments: u and v are pixels of the snapshot as it was sent, which is {width} by {height}"
        )
    if isinstance(shot.calibration, str):
        raise RobotError(f"{shot.calibration}, so no pixel of that snapshot can be located")
    pose, floor_z_m = await _camera_pose(context, shot), context.policy.workspace.floor_z_m
    location = await context.painter.run(locating.locate, shot, pose, request, floor_z_m)
    call.record["location"] = location.model_dump(include={"position", "method", "object", "stamp"})
    return location


def _allowed(context: Context, topic: str) -> str:
    if topic not in (allowed := context.policy.perception.camera_topics):
        raise Refused(f"camera topic {quoted(topic)} is not allowed. {suggestion(topic, allowed)}")
    context.kernel.mode.configured()
    return topic


def _posture(context: Context) -> Posture | None:
    joints = context.kernel.observer.sensors.joints(context.policy.ros2.joint_state_max_age_s).usable
    return Posture(joints.positions_rad, context.scene.hand.view().opening_m or 0.0) if joints else None


async def _camera_pose(context: Context, shot: Shot) -> Array:
    """Where the optical frame was. The driver's joints say that, since tf looks fresh after the driver dies."""
    arm, link, mounting = context.arm, shot.frame_id, np.eye(4)
    if not link:
        raise RobotError(f"the images on {shot.topic} have no frame_id, so the camera could be anywhere")
    if link not in arm.frames:
        link, mounting = await context.kernel.robot.mounting(shot.frame_id, arm.frames)
    if moves_apart(arm, link):
        raise Refused(f"the camera is on {quoted(link)}, which a joint moves that is not the arm's")
    if not (mount := arm.mount(link)).body:
        return np.asarray(mount.offset @ mounting)
    if not shot.postures:
        raise Refused("the camera is on the arm, whose joints were not known when that snapshot was taken")
    before, after = (arm.frame_pose(link, np.array(q), opening_m) @ mounting for q, opening_m in shot.postures)
    if np.linalg.norm((after - before) @ [[0.5, 0], [0, 0], [1, 0], [1, 1]], axis=0).max() > _STILL_M:
        raise Refused("the camera was moving when that snapshot was taken. Take another with the arm at rest")
    return np.asarray(after)
