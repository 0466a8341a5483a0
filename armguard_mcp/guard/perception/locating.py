"""Where a pixel of a snapshot is in the cell, and what stands there. This runs in the painter."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from armguard_mcp.contract.requests import Locate
from armguard_mcp.contract.results import Box, Location
from armguard_mcp.contract.shapes import Quaternion, Vector3
from armguard_mcp.errors import Refused, RobotError
from armguard_mcp.guard.perception import decoding, optics
from armguard_mcp.guard.perception.fitting import NoFit, fit_box
from armguard_mcp.guard.perception.shots import Shot
from armguard_mcp.guard.perception.topics import is_rectified
from armguard_mcp.guard.safety.ports import Calibration
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array

_FARTHEST_M = 20.0
_EDGE_SHARE = 0.03  # of the distance. Readings that differ by more within one pixel are of two surfaces
_PATCH_PX = 240  # a larger box is sampled at every second pixel, or more sparsely
_RIM_SHARE, _LEAST_RIM_PX = 0.2, 6
_COARSE_M = 0.004
_ROUNDING_M = 0.001


@dataclass(frozen=True)
class _Camera:
    """Pixels here are those of the image as published. `depths_m` has its size."""

    shot: Shot
    calibration: Calibration
    pose: Array
    depths_m: decoding.Depths | None

    @property
    def scale(self) -> Array:
        return np.asarray(np.divide(self.shot.source_px, self.shot.shown_px))

    def rays(self, pixels: Array) -> Array:
        """In base axes, each as long as it takes to gain 1 m of depth."""
        shot = self.shot
        own = optics.rays(self.calibration, shot.source_px, pixels, is_rectified=is_rectified(shot.topic))
        turned: Array = own @ self.pose[:3, :3].T
        return turned


def locate(arm: Arm, shot: Shot, pose: Array, request: Locate, floor_z_m: float | None) -> Location:
    """`pose` is that of the optical frame when the snapshot was taken."""
    assert isinstance(shot.calibration, Calibration)
    depths_m, no_depth = _aligned_depths_m(shot) if request.height_m is None else (None, "height_m was given")
    camera, notes = _Camera(shot, shot.calibration, pose, depths_m), list[str]()
    pixel = (np.array([request.u, request.v]) + 0.5) * camera.scale - 0.5
    if not np.isfinite(ray := camera.rays(pixel[None])[0]).all():
        raise Refused("the camera's calibration does not hold that far from the middle of the picture")
    method: Literal["depth", "floor", "height"] = "depth"
    if (depth_m := _depth_at(camera, pixel, notes)) is None:
        method, height_m = ("floor", floor_z_m) if request.height_m is None else ("height", request.height_m)
        if height_m is None:
            raise Refused(f"{no_depth}, and the policy has no floor. Give height_m, the z of the point")
        depth_m = _depth_of_level_m(pose[:3, 3], ray, height_m)
        notes.append(f"{no_depth}, so this is NOT measured: it is where the pixel's ray meets z = {height_m:g} m")
    found = None
    if request.box:
        try:
            if method != "depth":
                raise NoFit("a thing can only be measured with depth")
            found = _thing_at(camera, pixel, depth_m, request.box, notes)
        except NoFit as why:
            notes.append(str(why))
    return Location(
        frame_id=arm.base_frame,
        position=Vector3.of(pose[:3, 3] + depth_m * ray),
        method=method,
        object=found,
        camera_position=Vector3.of(pose[:3, 3]),
        stamp=shot.stamp_s,
        notes=notes,
    )


def _aligned_depths_m(shot: Shot) -> tuple[decoding.Depths | None, str]:
    """The depth of each pixel, and the reason if one has none."""
    if isinstance(shot.depth, str):
        return None, shot.depth
    try:
        depths_m = decoding.depths_m(shot.depth)
    except (OSError, ValueError) as error:
        raise RobotError(f"the depth that goes with {shot.topic} cannot be decoded: {error}") from None
    if shot.depth.frame_id != shot.frame_id or depths_m.shape[::-1] != shot.source_px:
        return None, "the depth image has another frame or size than the picture, and is not used"
    return depths_m, "that pixel has no depth reading"


def _depth_at(camera: _Camera, pixel: Array, notes: list[str]) -> float | None:
    """The middle one of the readings that a shown pixel covers: a mean would hang between two surfaces."""
    if camera.depths_m is None:
        return None
    reach = np.maximum(camera.scale / 2, 1)
    (left, top), (right, bottom) = np.ceil(pixel - reach).clip(0).astype(int), (pixel + reach).astype(int) + 1
    window_m = camera.depths_m[top:bottom, left:right]
    if not len(known_m := np.sort(window_m[window_m > 0])):
        return None
    if known_m[-1] - known_m[0] > _EDGE_SHARE * known_m[0]:
        notes.append(f"the pixel is at an edge, with depths of {known_m[0]:.3f} to {known_m[-1]:.3f} m. Aim further in")
        return float(known_m[(len(known_m) - 1) // 2])
    return float(np.median(known_m))


def _depth_of_level_m(origin_m: Array, ray: Array, height_m: float) -> float:
    depth_m = (height_m - origin_m[2]) / ray[2] if ray[2] else math.inf
    if not 0 < depth_m <= _FARTHEST_M:
        raise Refused(f"that pixel's ray does not meet z = {height_m:g} m within {_FARTHEST_M:g} m")
    return float(depth_m)


def _thing_at(camera: _Camera, pixel: Array, depth_m: float, box: list[float], notes: list[str]) -> Box:
    assert camera.depths_m is not None
    last = np.subtract(camera.shot.source_px, 1)
    low, high = (box[:2] * camera.scale).clip(0, last), (np.add(box[2:], 1) * camera.scale - 1).clip(0, last)
    stride = math.ceil((high - low + 1).max() / _PATCH_PX)
    rim = max(_RIM_SHARE * (high - low).min(), _LEAST_RIM_PX * stride, 3 * camera.scale.max())
    columns, rows = (np.arange(max(int(low[i] - rim), 0), min(int(high[i] + rim), last[i]) + 1, stride) for i in (0, 1))
    pixels = np.stack(np.meshgrid(columns, rows), axis=-1).astype(float)
    depths_m, rays = _smoothed_m(camera.depths_m, rows, columns), camera.rays(pixels)
    points_m, aim_m = (camera.pose[:3, 3] + each for each in (depths_m[..., None] * rays, depth_m * camera.rays(pixel)))
    pixel_m = depth_m * float(np.linalg.norm(np.diff(camera.rays(pixel + np.array([[0, 0], [stride, 0]])), axis=0)))
    inside = ((pixels >= low) & (pixels <= high)).all(axis=2)
    fit = fit_box(points_m, depths_m, inside, aim_m, pixel_m)
    if fit.is_cut_off:
        notes.append(
            "the thing runs out of the box or the picture, or touches another. Only the part within is measured"
        )
    if fit.is_partly_hidden:
        notes.append("something nearer hides part of the thing, so it may be larger")
    if camera.pose[2, 3] < fit.centre_m[2] + fit.size_m[2] / 2:
        notes.append("the camera is below the thing's top, so its far side is unknown")
    if pixel_m / stride > _COARSE_M:
        notes.append(f"depth readings are {1000 * pixel_m / stride:.0f} mm apart there. Look from nearer to do better")
    turn = Quaternion(x=0.0, y=0.0, z=math.sin(fit.yaw_rad / 2), w=math.cos(fit.yaw_rad / 2))
    return Box(position=Vector3.of(fit.centre_m), orientation=turn, size=Vector3.of(fit.size_m))


def _smoothed_m(depths_m: decoding.Depths, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Array:
    """At these pixels, each reading averaged with the opposite pairs of neighbours that agree with it, or NaN.

    That lessens noise and leaves every plane where it is. A median would push a sloping face's edge outward.
    """
    windows_m = sliding_window_view(np.pad(depths_m, 1), (3, 3))[np.ix_(rows, columns)].reshape(len(rows), -1, 9)
    windows_m = np.where(windows_m > 0, windows_m, np.nan)
    own_m = windows_m[..., 4].astype(float)
    offsets_m = (windows_m[..., :4] + windows_m[..., :4:-1]) / 2 - own_m[..., None]
    if not len(known_m := np.abs(offsets_m[np.isfinite(offsets_m)])):
        return own_m
    agree = np.abs(offsets_m) <= max(_ROUNDING_M, 5 * np.median(known_m))
    return np.asarray(own_m + 2 * np.where(agree, offsets_m, 0.0).sum(axis=2) / (1 + 2 * agree.sum(axis=2)))
