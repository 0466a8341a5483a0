"""What the hand holds, and where boxes are in relation to the fingers."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link
from armguard_mcp.model.hulls import covering_spheres, hull_tree
from armguard_mcp.model.objects import SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.pieces import box_piece, cylinder_piece
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix, rotation_matrix
from armguard_mcp.text import quoted

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True)
class Payload:
    """A box in the TCP's frame. One without a name is the policy's box around a thing of unknown shape.

    The whole box is checked while it is held, unless it is one cylinder.
    `shapes` are those that it has again once it is set down.
    """

    name: str | None
    position_m: tuple[float, ...]
    xyzw: tuple[float, ...]
    size_m: tuple[float, ...]
    shapes: tuple[Shape, ...] = ()
    is_declared: bool = False

    @property
    def is_known(self) -> bool:
        """Whether the scene vouches for its shape."""
        return self.name is not None and not self.is_declared

    @property
    def label(self) -> str:
        """Its name in a message."""
        return "the payload box" if self.name is None else f"the held {object_label(self.name, self.is_declared)}"

    def link(self, arm: Arm) -> Link:
        """The box as one more link of the arm."""
        piece = box_piece(self.size_m)
        if [shape.kind for shape in self.shapes] == ["cylinder"]:
            (own,) = self.shapes
            piece = cylinder_piece(own.size_m[0] / 2, own.size_m[2]).moved(pose_matrix(own.position_m, own.xyzw))
        pieces = [piece.moved(arm.tcp_offset @ pose_matrix(self.position_m, self.xyzw))]
        return Link(self.label, len(arm.joint_names), hull_tree(pieces), covering_spheres(pieces))

    def placed(self, tcp_pose: Array) -> SceneObject:
        """The box in the base frame."""
        pose = tcp_pose @ pose_matrix(self.position_m, self.xyzw)
        return SceneObject(self.name or "", *position_and_xyzw(pose), self.size_m, self.shapes, self.is_declared)


def object_label(name: str, is_declared: bool = False) -> str:
    """A scene object's name for a message, quoted and cut short because it is untrusted text."""
    return f"{'declared ' * is_declared}object {quoted(name, 40)}"


def payload_of(thing: SceneObject, tcp_pose: Array) -> Payload:
    """An object as the hand holds it, with the TCP at this pose."""
    pose = inverse_pose(tcp_pose) @ pose_matrix(thing.position_m, thing.xyzw)
    return Payload(thing.name, *position_and_xyzw(pose), thing.size_m, thing.shapes, thing.is_declared)


def up_in(tcp_pose: Array) -> tuple[float, ...]:
    """The direction that is up, in the TCP's frame."""
    return tuple(tcp_pose[2, :3].tolist())


def tilt_rad(tcp_poses: Array, up: tuple[float, ...]) -> Array:
    """How far a direction in the TCP's frame is from up, at each of some poses."""
    angles_rad: Array = np.arccos(np.clip(tcp_poses[..., 2, :3] @ up, -1.0, 1.0))
    return angles_rad


def corners_m(box: SceneObject | Payload | Shape) -> Array:
    """A box's eight corners as rows, in the frame that it is given in."""
    corners: Array = (_CORNERS * box.size_m) @ rotation_matrix(box.xyzw).T + box.position_m
    return corners


def shift_m(before: SceneObject | Payload | Shape, after: SceneObject | Payload | Shape) -> float:
    """How far any point of a box has moved."""
    return 0.0 if before == after else float(np.linalg.norm(corners_m(after) - corners_m(before), axis=1).max())


def finger_axis(arm: Arm) -> Array | None:
    """The direction in which the fingers part, in the TCP's frame. None without a parallel gripper."""
    return arm.gripper.fingertips.across if arm.gripper and arm.gripper.fingertips else None


def span_m(arm: Arm, tcp_pose: Array, thing: SceneObject) -> tuple[float, float]:
    """From where to where an object reaches along the fingers' axis, from the TCP. Endless if there are no fingers."""
    if (axis := finger_axis(arm)) is None:
        return -np.inf, np.inf
    direction = tcp_pose[:3, :3] @ axis
    (low_m, high_m), tcp_m = extent_m(thing, direction), float(tcp_pose[:3, 3] @ direction)
    return low_m - tcp_m, high_m - tcp_m


def pads_m(arm: Arm, tcp_pose: Array, opening_m: float | None = None) -> Array:
    """The point midway between the finger pads, by default at half their stroke. The TCP, if there are no fingers."""
    if (gripper := arm.gripper) is None:
        return tcp_pose[:3, 3]
    point_m: Array = tcp_pose[:3] @ (*(gripper.middle_m if opening_m is None else gripper.centre_m(opening_m)), 1.0)
    return point_m


def extent_m(thing: SceneObject, direction: Array) -> tuple[float, float]:
    """From where to where an object reaches along a unit direction. A mesh counts as its box."""
    ends_m = []
    for shape, pose in thing.parts():
        (x, y, z), middle_m = np.abs(direction @ pose[:3, :3]).tolist(), float(direction @ pose[:3, 3])
        width_m, depth_m, height_m = shape.size_m
        spans_m = {"sphere": width_m, "cylinder": width_m * math.hypot(x, y) + height_m * z}
        half_m = spans_m.get(shape.kind, width_m * x + depth_m * y + height_m * z) / 2
        ends_m += [middle_m - half_m, middle_m + half_m]
    return min(ends_m), max(ends_m)


def round_axis(thing: SceneObject) -> Array | None:
    """The axis of an object that is one cylinder, zero for one that is a sphere, and None for any other."""
    (shape, pose), *others = thing.parts()
    return None if others else {"cylinder": pose[:3, 2], "sphere": np.zeros(3)}.get(shape.kind)


def distance_m(point_m: Array, thing: SceneObject) -> float:
    """How far a point is from an object. Zero inside it."""
    local_m = (point_m - thing.position_m) @ rotation_matrix(thing.xyzw)
    return float(np.linalg.norm(np.maximum(np.abs(local_m) - np.divide(thing.size_m, 2), 0.0)))
