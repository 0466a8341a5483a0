"""The cell's two cameras, one that overlooks the table and one on the wrist, under RealSense's conventions."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from armguard_mcp.guard.safety.ports import Calibration, CameraFrame
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.picture import Figure, Solid
from armguard_mcp.picture.photo import Photo, Pinhole, Surface
from armguard_mcp.sim.boxes import Box
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.things import TABLE

PINHOLE = Pinhole(640, 480, 525.0, 320.0, 240.0)
CALIBRATION = Calibration(
    *PINHOLE[:2],
    k=(PINHOLE.focal_px, 0.0, PINHOLE.cx_px, 0.0, PINHOLE.focal_px, PINHOLE.cy_px, 0.0, 0.0, 1.0),
    p=(PINHOLE.focal_px, 0.0, PINHOLE.cx_px, 0.0, 0.0, PINHOLE.focal_px, PINHOLE.cy_px, 0.0, 0.0, 0.0, 1.0, 0.0),
    d=(0.0,) * 5,
)
MIN_DEPTH_M, MAX_DEPTH_M = 0.07, 10.0

_ARM_COLOUR = (235, 235, 235)
_FINGER_COLOUR = (40, 40, 45)
_OBSTACLE_COLOUR = (215, 130, 40)
_TABLE_COLOUR, _GRID_COLOUR = (176, 160, 132), (150, 134, 108)
_GRID_M, _LINE_WIDTH_M, _LINE_HEIGHT_M = 0.1, 0.004, 1e-5

_figure = functools.lru_cache(maxsize=2)(Figure)


class Block(NamedTuple):
    box: Box
    colour: tuple[int, ...]
    label: str = ""


@dataclass(frozen=True, eq=False)
class View:
    """What a camera sees at one instant. Nothing in it changes with the cell, so another thread may render it."""

    frame_id: str
    pose: Array
    on_wrist: bool
    arm: Arm
    positions_rad: Sequence[float]
    width_m: float
    other_joints: Mapping[str, float]
    blocks: list[Block]

    def colour(self, stamp_s: float) -> CameraFrame:
        return self._frame("rgb8", 3, self._photo.colour().tobytes(), stamp_s)

    def depth(self, stamp_s: float) -> CameraFrame:
        """Millimetres along the optical axis, pixel for pixel with the colour. Zero is no reading."""
        depth_m = self._photo.depth_m()
        depth_m[(depth_m < MIN_DEPTH_M) | (depth_m > MAX_DEPTH_M)] = 0.0
        return self._frame("16UC1", 2, (1000 * depth_m + 0.5).astype("<u2").tobytes(), stamp_s)

    def _frame(self, encoding: str, pixel_bytes: int, data: bytes, stamp_s: float) -> CameraFrame:
        return CameraFrame(encoding, *PINHOLE[:2], pixel_bytes * PINHOLE.width_px, data, stamp_s, self.frame_id)

    @functools.cached_property
    def _photo(self) -> Photo:
        surfaces = [*_table(), *(Surface(_triangles(box), colour, label) for box, colour, label in self.blocks)]
        for part, triangles in _figure(self.arm).sketches_at(self.positions_rad, self.width_m, self.other_joints):
            if part.link.is_finger:
                surfaces.append(Surface(triangles, _FINGER_COLOUR))
            elif not (self.on_wrist and part.link.body == len(self.positions_rad)):  # it may be inside one of these
                surfaces.append(Surface(triangles, _ARM_COLOUR))
        return Photo(PINHOLE, self.pose, surfaces)


def _triangles(box: Box) -> Array:
    return Solid("", box.pose, tuple(box.half_m.tolist()), "cylinder" if box.is_round else "box").triangles()


@functools.cache
def _table() -> list[Surface]:
    def flat(x0: float, y0: float, x1: float, y1: float, z: float) -> Array:
        return np.array([[(x0, y0, z), (x1, y0, z), (x1, y1, z)], [(x0, y0, z), (x1, y1, z), (x0, y1, z)]])

    (x0, y0, _), (x1, y1, top), half = TABLE.min_m, TABLE.max_m, _LINE_WIDTH_M / 2
    xs, ys = (np.arange(low + _GRID_M, high - half, _GRID_M) for low, high in ((x0, x1), (y0, y1)))
    lines = [flat(x - half, y0, x + half, y1, top + _LINE_HEIGHT_M) for x in xs]
    lines += [flat(x0, y - half, x1, y + half, top + _LINE_HEIGHT_M) for y in ys]
    return [Surface(flat(x0, y0, x1, y1, top), _TABLE_COLOUR), Surface(np.concatenate(lines), _GRID_COLOUR)]


def looking(eye_m: tuple[float, ...], at_m: tuple[float, ...], up: tuple[float, ...]) -> Array:
    """The pose of an optical frame: z ahead, x to the right, y down."""
    ahead = np.subtract(at_m, eye_m)
    right = np.cross(ahead, up)
    axes = np.column_stack((right, np.cross(ahead, right), ahead))
    pose = np.eye(4)
    pose[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    pose[:3, 3] = eye_m
    return pose


@dataclass(frozen=True, eq=False)
class Camera:
    frame: str
    on_wrist: bool
    mounting: Array
    """The optical frame's pose in the tool frame if it is on the wrist, else in the base frame."""

    def pose(self, cell: Cell) -> Array:
        return cell.arm.tcp_pose(cell.dynamics.positions_rad) @ self.mounting if self.on_wrist else self.mounting

    def view(self, cell: Cell) -> View:
        blocks = [Block(each.box, _OBSTACLE_COLOUR) for each in cell.obstacles.values() if each is not TABLE]
        blocks += [
            Block(thing.box, ImageColor.getrgb(thing.entry.colour), thing.entry.label)
            for thing in cell.things.by_name.values()
        ]
        joints = tuple(cell.dynamics.positions_rad), cell.hand.width_m, dict(cell.other_joints.positions)
        return View(self.frame, self.pose(cell), self.on_wrist, cell.arm, *joints, blocks)


OVERVIEW = Camera("camera_color_optical_frame", False, looking((1.45, -0.75, 0.95), (0.3, 0.0, 0.3), (0, 0, 1)))
WRIST = Camera("wrist_camera_color_optical_frame", True, looking((0.05, 0.0, -0.11), (0.02, 0.0, 0.1), (1, 0, 0)))
CAMERAS = (OVERVIEW, WRIST)


def camera_for(topic: str) -> Camera:
    return WRIST if "wrist" in topic else OVERVIEW


def is_depth(topic: str) -> bool:
    return "depth" in topic.split("/")[-2:][0]
