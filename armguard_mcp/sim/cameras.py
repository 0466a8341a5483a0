"""The cell's two cameras: one that overlooks the table, and one on the wrist."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import ImageColor

from armguard_mcp.model.rotations import Array, inverse_pose
from armguard_mcp.sim.boxes import Box
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.rendering import Block, Limb, View
from armguard_mcp.sim.surroundings import TABLE

_ARM_COLOUR = (235, 235, 235)
_HAND_COLOUR = (200, 200, 205)
_FINGER_COLOUR = (40, 40, 45)
_OBSTACLE_COLOUR = (215, 130, 40)


def _looking(eye_m: tuple[float, ...], at_m: tuple[float, ...], up: tuple[float, ...]) -> Array:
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
        """What the camera sees now. It shares nothing with the cell, so another thread may render it."""
        blocks = [
            Block(Box.between(obstacle.min_m, obstacle.max_m), _OBSTACLE_COLOUR)
            for obstacle in cell.surroundings.obstacles.values()
            if obstacle is not TABLE
        ]
        blocks += [
            Block(thing.box, ImageColor.getrgb(thing.entry.colour), thing.entry.label)
            for thing in cell.things.by_name.values()
        ]
        poses = cell.arm.body_poses(cell.dynamics.positions_rad)
        if not self.on_wrist:  # the wrist camera may be inside the shape that stands for it
            blocks += [Block(part.placed(poses).box, _HAND_COLOUR) for part in cell.surroundings.tool.attached]
        return View(inverse_pose(self.pose(cell)), TABLE.min_m[:2], TABLE.max_m[:2], blocks, self._limbs(cell, poses))

    def _limbs(self, cell: Cell, poses: Array) -> list[Limb]:
        tool = poses[-1] @ cell.surroundings.tool.pads

        def on_tool(y_m: float, z_m: float) -> Array:
            point: Array = (tool @ (0.0, y_m, z_m, 1.0))[:3]
            return point

        has_hand = cell.hand.max_width_m > 0
        joints = [*poses[:, :3, 3], on_tool(0.0, -0.11 if has_hand else 0.0)]
        limbs = [] if self.on_wrist else [Limb(start, end, 0.045, _ARM_COLOUR) for start, end in pairwise(joints)]
        if has_hand:
            side_m = cell.hand.width_m / 2 + 0.007
            limbs += [Limb(on_tool(y_m, -0.045), on_tool(y_m, 0.0), 0.007, _FINGER_COLOUR) for y_m in (side_m, -side_m)]
            if not self.on_wrist:
                limbs.append(Limb(on_tool(-0.07, -0.072), on_tool(0.07, -0.072), 0.03, _HAND_COLOUR))
        return limbs


OVERVIEW = Camera("camera_color_optical_frame", False, _looking((1.45, -0.75, 0.95), (0.3, 0.0, 0.3), (0, 0, 1)))
WRIST = Camera("wrist_camera_color_optical_frame", True, _looking((0.05, 0.0, -0.11), (0.02, 0.0, 0.1), (1, 0, 0)))
CAMERAS = (OVERVIEW, WRIST)


def camera_for(topic: str) -> Camera:
    return WRIST if "wrist" in topic else OVERVIEW
