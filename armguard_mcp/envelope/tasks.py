"""What a pick or a place asks for, and whether a plan's poses do that. Whether it is safe is for the other rules."""

import math
from dataclasses import dataclass

import numpy as np

from armguard_mcp.envelope.fidelity import Fidelity
from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import distance_m, extent_m, pads_m, round_axis
from armguard_mcp.model.rotations import Array, rotation_matrix, rotation_vector

UP = np.array([0.0, 0.0, 1.0])
APPROACH_RAD = math.radians(30)
"""How far the hand may come from another direction than was asked, so that the fingers meet two opposite faces."""
LEVEL = math.cos(math.radians(5))
"""An axis counts as vertical from this z on."""
# The middle of the pads stands a little above a thin object, and a held one is let go a little above its place.
_PADS_WITHIN_M = 0.015
_RELEASE_WITHIN_M = 0.003
_LEAST_LIFT_M = 0.01


@dataclass(frozen=True)
class Pick:
    """Take an object with this force. The fingers point about along `approach`, a unit vector, if that is given."""

    thing: SceneObject
    force_n: float
    approach: tuple[float, ...] | None = None

    def require(self, arm: Arm, width_m: float, grasp_pose: Array, end_pose: Array) -> None:
        """Raise unless a grasp at this pose of the TCP, and a way from there to the other, is this pick."""
        at_m = pads_m(arm, grasp_pose, width_m)
        if (miss_m := distance_m(at_m, self.thing)) > _PADS_WITHIN_M:
            raise RobotError(f"the planner's grasp is at {point_text(at_m)}, {miss_m:.3g} m from the object")
        if end_pose[2, 3] - grasp_pose[2, 3] < _LEAST_LIFT_M:
            raise RobotError("the planner's steps do not lift the object")
        if self.approach and arm.gripper and arm.gripper.fingertips:
            along = grasp_pose[:3, :3] @ arm.gripper.fingertips.along
            if along @ self.approach < math.cos(APPROACH_RAD + 0.01):
                raise RobotError(f"the planner's hand points along {point_text(along)}, not along the approach")


@dataclass(frozen=True)
class Place:
    """Set down what the hand holds.

    Attributes:
        position_m: Its centre. With a `support`, only x and y count, and None leaves the spot to the planner.
        xyzw: Its orientation. None keeps that, but for a turn about the vertical if it `may_turn`.
        support: The box on whose top it is to stand.
        by_touch: It is let go only once it has met something.
    """

    position_m: tuple[float, ...] | None = None
    xyzw: tuple[float, ...] | None = None
    support: SceneObject | None = None
    by_touch: bool = False

    def may_turn(self, load: SceneObject) -> bool:
        """Whether the turn about the vertical is the planner's choice: on a support, and for an upright round thing."""
        is_round = (axis := round_axis(load)) is not None and (not axis.any() or abs(axis[2]) >= LEVEL)
        return self.xyzw is None and (self.support is not None or is_round)

    def centre_m(self, load: SceneObject) -> Array:
        """Where the centre of a load that is turned like this belongs. What was left open stays as it is."""
        centre_m = np.array(self.position_m or load.position_m)
        if self.support:
            centre_m[2] = extent_m(self.support, UP)[1] + load.position_m[2] - extent_m(load, UP)[0]
        return centre_m

    def require(self, fidelity: Fidelity, before: SceneObject, after: SceneObject, feels_from_m: float) -> None:
        """Raise unless this place is to let go of a load at `after`, or at a contact up to `feels_from_m` higher."""
        wanted_m, at_m = self.centre_m(after), np.array(after.position_m)
        at_m[2] = np.clip(wanted_m[2], at_m[2], at_m[2] + feels_from_m)
        miss_m = math.dist(at_m, wanted_m)
        if self.support:
            miss_m += distance_m(np.array([*at_m[:2], extent_m(self.support, UP)[1]]), self.support)
        turn = rotation_matrix(after.xyzw) @ rotation_matrix(self.xyzw or before.xyzw).T
        turn_rad = math.acos(min(turn[2, 2], 1.0)) if self.may_turn(before) else math.hypot(*rotation_vector(turn))
        if miss_m > fidelity.allowed_m + _RELEASE_WITHIN_M or turn_rad > fidelity.allowed_rad:
            raise RobotError(
                f"the planner lets go at {point_text(at_m)}, {miss_m:.3g} m and {turn_rad:.3g} rad from the goal"
            )
        if self.by_touch and not feels_from_m:
            raise RobotError("the planner's steps do not set it down by touch")


@dataclass(frozen=True)
class Release:
    """The rest of a place whose touch has met the support: open the fingers to this width, and retreat."""

    width_m: float


Task = Pick | Place | Release
