"""What the arm ends in, as boxes: the hand, its fingers, and the shapes that the policy attaches."""

from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import load_pieces, moves_apart
from armguard_mcp.model.rotations import Array, inverse_pose
from armguard_mcp.sim.boxes import Box

PAD_M = 0.009
"""Half the side of a finger's pad."""

# In the pads' frame: the Franka Hand, which stands for any sliding gripper, or the last 6 cm of an arm with no hand.
_FINGER_LENGTH_M, _SLIDER_THICKNESS_M, _HINGED_THICKNESS_M = 0.045, 0.02, 0.007
_PALM = Box.between((-0.03, -0.1, -0.125), (0.03, 0.1, -0.038))
_FLANGE = Box.between((-0.03, -0.03, -0.06), (0.03, 0.03, 0.0))
_AT_THE_TCP_M = 0.02


class Part(NamedTuple):
    """A box that moves with one of the arm's bodies."""

    name: str
    body: int
    box: Box

    def placed(self, body_poses: Array) -> "Part":
        """The part in the base frame, if it is given in its body's."""
        return Part(self.name, self.body, self.box.carried_by(body_poses[self.body]))


class Tool:
    """The parts at one opening, each in its body's frame.

    Attributes:
        pads: The pose of the pads' frame in the last body's. It lies between the pads, with y across them and z along
            the fingers.
        hand: The palm and the fingers, or the flange.
        attached: The box round each of the policy's attachments.
        outlying: The parts that the TCP does not stand for when the arm meets the table or an obstacle.
    """

    def __init__(self, arm: Arm) -> None:
        self._arm, self._width_m = arm, -1.0
        self._attached = _bounds(arm, [name for name in sorted(arm.urdf.attached) if not moves_apart(arm, name)])
        is_hinged = arm.gripper and arm.gripper.is_hinged and arm.finger_joints
        self._palms = _bounds(arm, [arm.urdf.joints[arm.gripper.joint].parent]) if arm.gripper and is_hinged else None
        self.open_to(0.0)

    def open_to(self, width_m: float) -> None:
        """Place the parts for this opening."""
        if width_m == self._width_m:
            return
        arm, last, self._width_m = self._arm, len(self._arm.joint_names), width_m
        self.pads: Array = arm.tcp_offset @ _pads_in_tcp(arm, width_m)
        self.attached = self._mounted(self._attached)
        if arm.gripper is None:
            self.hand, self.outlying = [Part("flange", last, _FLANGE.carried_by(self.pads))], self.attached
            return
        inner_m, thickness_m = width_m / 2, _HINGED_THICKNESS_M if arm.gripper.is_hinged else _SLIDER_THICKNESS_M
        finger = Box.between((-PAD_M, inner_m, -_FINGER_LENGTH_M), (PAD_M, inner_m + thickness_m, PAD_M))
        boxes = finger, finger.shifted((0, -2 * finger.centre_m[1], 0))
        fingers = [Part("finger", last, box.carried_by(self.pads)) for box in boxes]
        if self._palms is None:
            palms = [Part("hand", last, _PALM.carried_by(self.pads))]
        else:
            palms = [palm._replace(name="hand") for palm in self._mounted(self._palms)]
        self.hand = [*palms, *fingers]
        is_beyond_the_tcp = (inverse_pose(arm.tcp_offset) @ self.pads)[2, 3] > _AT_THE_TCP_M
        self.outlying = [*self.attached, *(fingers if is_beyond_the_tcp else ())]

    def _mounted(self, boxes: dict[str, Box]) -> list[Part]:
        mounts = {name: self._arm.mount(name, self._arm.finger_positions(self._width_m)) for name in boxes}
        return [Part(name, body, boxes[name].carried_by(offset)) for name, (body, offset) in mounts.items()]


def _pads_in_tcp(arm: Arm, width_m: float) -> Array:
    pose = np.eye(4)
    if arm.gripper and (tips := arm.gripper.fingertips):
        pose[:3, :3] = np.column_stack((np.cross(tips.across, tips.along), tips.across, tips.along))
        pose[:3, 3] = arm.gripper.centre_m(width_m)
    return pose


def _bounds(arm: Arm, links: list[str]) -> dict[str, Box]:
    """The box round each link's collision shapes, in its own frame."""
    boxes = {}
    for name, pieces in load_pieces(arm.urdf, links).items():
        lows_m = [piece.triangles.min(axis=(0, 1)) - piece.radius_m for piece in pieces]
        highs_m = [piece.triangles.max(axis=(0, 1)) + piece.radius_m for piece in pieces]
        boxes[name] = Box.between(np.min(lows_m, axis=0), np.max(highs_m, axis=0))
    return boxes
