"""The ways in which two fingers can take an object: from above, aslant and from the side."""

import math
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope.tasks import APPROACH_RAD, LEVEL, UP
from armguard_mcp.errors import Refused
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.gripper import PAD_M
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import extent_m, object_label, round_axis
from armguard_mcp.model.rotations import Array, rotation_matrix
from armguard_mcp.policy import Policy
from armguard_mcp.policy.margins import object_margin_m

ROOMS_M = (0.024, 0.014, 0.008)
"""By how much the open fingers are wider than the object: as a rule, and where that does not fit."""

_ROOM_COSTS_M = (0.0, 0.006, 0.018)  # what each is worth in depth
_SLANTS_RAD = np.radians([25, 50, 70, 90])
_TURNS = 6  # of the fingers round a round thing, in half a circle
_DEPTH_M, _SIDE_DEPTHS_M = 0.02, (0.025, 0.012)
_LEAST_DEPTH_M = _DEPTH_STEP_M = 0.004
_OFF_AXIS_M = 0.005  # the pads must still cover a round thing's widest line
_HEIGHT_STEP_M, _MOST_HEIGHTS = 0.02, 6
_LEAST_ROOM_M = 0.004
_SAG_M = 0.003  # so that an arm that sags at the grasp is still within its bounds
_OFF_CENTRE_M = 0.002


class Grasp(NamedTuple):
    """The TCP's pose at a grasp. One that `is_low` has the fingertips so near the support that it needs a touch."""

    pose: Array
    is_low: bool = False


class Way(NamedTuple):
    """The grasps that share the hand's orientation.

    Attributes:
        along: The direction in which the fingers point.
        width_m: The object's width between them.
        grasps: Best first, each with an opening for the way in.
    """

    along: Array
    width_m: float
    grasps: list[tuple[Grasp, float]]

    @property
    def is_from_above(self) -> bool:
        return bool(self.along[2] <= -LEVEL)


class Grasps:
    """Raises `Refused` if the robot has no hand that can pick."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        gripper, limits = arm.gripper, policy.gripper
        if gripper is None or limits is None or (tips := gripper.fingertips) is None:
            why = f" ({arm.why_no_gripper})" if arm.why_no_gripper else ""
            raise Refused(f"a pick needs two opposed fingers in the URDF{why}. Use plan_to_pose and gripper_grasp")
        if abs(gripper.middle_m @ tips.across) > _OFF_CENTRE_M or abs(tips.across @ tips.along) > 0.01:
            raise Refused("a pick needs the TCP to lie midway between the fingers. Use plan_to_pose and gripper_grasp")
        self._policy, self._gripper, self._tips = policy, gripper, tips
        self._widest_m = min(limits.max_width_m, gripper.widest_m)
        self._takes_m = max(limits.min_width_m, gripper.shut_m), self._widest_m - _LEAST_ROOM_M

    def ways(
        self, thing: SceneObject, tcp_pose: Array, approach: tuple[float, ...] | None = None, least_open_m: float = 0.0
    ) -> list[Way]:
        """Best first: from above with the least turn from `tcp_pose`, then ever more aslant and away from the base.

        Raises:
            Refused: The fingers fit the object in no way, or in none along `approach`.
        """
        now, label = tcp_pose[:3, :3] @ self._tips.across, object_label(thing.name, thing.is_declared)
        axes = sorted(_closing_axes(thing, approach), key=lambda axis: -abs(axis @ now))
        widths_m = [float(np.ptp(extent_m(thing, axis))) for axis in axes]
        least_m, most_m = self._takes_m
        if not (fitting := [(axis, m) for axis, m in zip(axes, widths_m, strict=True) if least_m <= m <= most_m]):
            widths = " by ".join(f"{each:.3f}" for each in widths_m[: 2 if round_axis(thing) is None else 1])
            raise Refused(f"{label} is {widths} m across, and the fingers take {least_m:.3g} to {most_m:.3g} m")
        outward = _unit(np.append(thing.position_m[:2], 1e-6))
        frames = [(along, axis, width_m) for axis, width_m in fitting for along in _approaches(axis, approach)]
        frames.sort(key=lambda each: round(math.acos(-each[0][2] * 0.999999) - each[0] @ outward / 2, 3))
        if not frames:
            closing = " or ".join(point_text(axis) for axis, _ in fitting[:2])
            raise Refused(f"the fingers must close on {label} along {closing}. Give an approach at right angles to it")
        return [
            self._way(thing, along, axis * math.copysign(1, axis @ now), width_m, least_open_m)
            for along, axis, width_m in frames
        ]

    def flipped(self, grasp: Grasp, width_m: float) -> Grasp:
        """The same grasp with the fingers changed over."""
        along, half_turn = self._tips.along, np.eye(4)
        half_turn[:3, :3] = 2 * np.outer(along, along) - np.eye(3)
        half_turn[:3, 3] = (np.eye(3) - half_turn[:3, :3]) @ self._gripper.centre_m(width_m)
        return grasp._replace(pose=grasp.pose @ half_turn)

    def _way(self, thing: SceneObject, along: Array, across: Array, width_m: float, least_open_m: float) -> Way:
        tips, turn = self._tips, np.eye(4)
        in_tcp = np.array([tips.across, tips.along, np.cross(tips.across, tips.along)])
        turn[:3, :3] = np.array([across, along, np.cross(across, along)]).T @ in_tcp
        turn[:3, 3] = -turn[:3, :3] @ self._gripper.centre_m(width_m)
        is_from_above = along[2] <= -LEVEL
        points = self._from_above(thing, width_m) if is_from_above else _from_the_side(thing, along)
        ranked = {}
        for cost_m, point_m, is_low in points:
            pose = turn.copy()
            pose[:3, 3] += point_m
            for room_m, room_cost_m in reversed(list(zip(ROOMS_M, _ROOM_COSTS_M, strict=True))):
                open_m = max(min(width_m + room_m, self._widest_m), least_open_m)
                ranked[cost_m, open_m] = cost_m + room_cost_m, (Grasp(pose, is_low), open_m)
        return Way(along, width_m, [grasp for _, grasp in sorted(ranked.values(), key=lambda each: each[0])])

    def _from_above(self, thing: SceneObject, width_m: float) -> list[tuple[float, Array, bool]]:
        """Places for the middle of the pads, each with its cost, and whether it is low."""
        workspace, along, (x, y, centre_m) = self._policy.workspace, self._tips.along, thing.position_m
        (bottom_m, top_m), axis = extent_m(thing, UP), round_axis(thing)
        below_tcp_m = float(self._gripper.centre_m(width_m) @ along)
        # Hinged fingers reach further as they close, and a grasp that finds nothing closes all the way.
        tips_m = float((self._tips.ends_m @ along).max()) - below_tcp_m
        highest_m = top_m - _LEAST_DEPTH_M
        best_m = min(max(centre_m, top_m - _DEPTH_M), highest_m)
        if axis is not None and abs(axis[2]) < LEVEL:
            best_m, highest_m = centre_m, centre_m + _OFF_AXIS_M
        floor_m = -math.inf if workspace.floor_z_m is None else workspace.floor_z_m + object_margin_m(self._policy)
        lowest_m = max(best_m, workspace.box.min[2] + _SAG_M - below_tcp_m, floor_m + tips_m + _SAG_M)
        # From this height it can later be set on the floor too, with the TCP in the workspace box.
        raised_m = 0.0 if workspace.floor_z_m is None else bottom_m - workspace.floor_z_m
        if (on_floor_m := workspace.box.min[2] + _SAG_M - below_tcp_m + raised_m) <= highest_m:
            lowest_m = max(lowest_m, on_floor_m)
        count = 1 + math.ceil((highest_m - lowest_m) / _DEPTH_STEP_M) if lowest_m <= highest_m else 0
        points = [(z - lowest_m, np.array([x, y, z]), False) for z in np.linspace(lowest_m, highest_m, count).tolist()]
        if (low_m := max(best_m, bottom_m + _SAG_M + tips_m)) - PAD_M <= top_m - _SAG_M:
            points.append((1.0, np.array([x, y, low_m]), True))
        return points


def _closing_axes(thing: SceneObject, approach: tuple[float, ...] | None) -> list[Array]:
    """The level directions in which the fingers meet two opposite sides."""
    axis, axes = round_axis(thing), sorted(rotation_matrix(thing.xyzw).T, key=lambda each: abs(each[2]))[:2]
    if axis is not None and axis.any() and abs(axis[2]) < LEVEL:
        axes = [np.cross(axis, UP), *([axis] if abs(axis[2]) < 0.1 else [])]
    elif axis is not None:
        is_level = approach is not None and abs(approach[2]) < LEVEL
        x, y = (approach if approach and is_level else thing.position_m)[:2]
        turns_rad = math.atan2(x, -y) + np.arange(_TURNS) * math.pi / _TURNS
        axes = [np.array([math.cos(turn), math.sin(turn), 0.0]) for turn in turns_rad]
    return [_unit(np.append(each[:2], 0.0)) for each in axes]


def _approaches(across: Array, approach: tuple[float, ...] | None) -> list[Array]:
    """The directions in which the hand may point while the fingers close along `across`."""
    if approach:
        nearest = approach - (across @ approach) * across
        is_near = math.hypot(*nearest) >= math.cos(APPROACH_RAD)
        return [-UP if _unit(nearest)[2] <= -LEVEL else _unit(nearest)] if is_near else []
    level = np.cross(across, UP)
    return [-UP, *(math.sin(slant) * side * level - math.cos(slant) * UP for slant in _SLANTS_RAD for side in (1, -1))]


def _from_the_side(thing: SceneObject, along: Array) -> list[tuple[float, Array, bool]]:
    """Places for the middle of the pads, with their costs. The high ones come first, since the load hangs from them."""
    (bottom_m, top_m), axis, centre_m = extent_m(thing, UP), round_axis(thing), np.array(thing.position_m)
    heights_m = [centre_m[2]]
    if (axis is None or abs(axis[2]) >= LEVEL) and (span_m := top_m - bottom_m - 2 * _DEPTH_M) > 0:
        count = min(1 + math.ceil(span_m / _HEIGHT_STEP_M), _MOST_HEIGHTS)
        heights_m = np.linspace(top_m - _DEPTH_M, bottom_m + _DEPTH_M, count).tolist()
    rotation, points = rotation_matrix(thing.xyzw), []
    for number, height_m in enumerate(heights_m):
        point_m, back = np.append(centre_m[:2], height_m), -along @ rotation
        to_faces_m = np.divide(thing.size_m, 2) - np.sign(back) * ((point_m - centre_m) @ rotation)
        within_m = float((to_faces_m / np.maximum(np.abs(back), 1e-9)).min())
        backs_m = (0.0, _OFF_AXIS_M) if axis is not None else [max(within_m - each, 0.0) for each in _SIDE_DEPTHS_M]
        for back_m in dict.fromkeys(backs_m):
            points.append((number * _DEPTH_STEP_M + 2 * (back_m - backs_m[0]), point_m - back_m * along, False))
    return points


def _unit(vector: Array) -> Array:
    return vector / math.hypot(*vector)
