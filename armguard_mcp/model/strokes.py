"""Finds an arm's gripper in its URDF, and measures the stroke on the fingers' collision shapes.

A joint's limits do not say which of them is open, so the direction comes from the shapes or from the policy alone.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armguard_mcp.model.gripper import Fingertips, Gripper, Stroke
from armguard_mcp.model.hulls import distinct_corners
from armguard_mcp.model.pieces import pieces_of
from armguard_mcp.model.rotations import Array, inverse_pose
from armguard_mcp.model.urdf import Joint, ModelError

if TYPE_CHECKING:
    from armguard_mcp.model.arm import Arm

Gearing = dict[str, tuple[float, float]]

_SAMPLES = 33
_TIP_M = 0.015  # the width is measured on this much of each finger's end
_SHORTER_M = 0.005  # a knuckle or a strut ends at least this far behind the fingers
_LEAST_STROKE_M = 0.002
_OPPOSED_COSINE = -0.7
_ALIGNED_COSINE = 0.9


class _Finger(NamedTuple):
    """The corners of all that hangs on one joint of the palm, as (samples, corners, xyz) in the TCP's frame."""

    pivot_m: Array
    corners_m: Array
    radius_m: float


def find_gripper(arm: Arm, stated: Stroke) -> Gripper:
    """The gripper on the arm's last body. Raises `ModelError`, with the reason, unless its direction is certain."""
    joints = [
        joint
        for joint in arm.urdf.joints.values()
        if joint.kind != "fixed" and joint.name not in arm.joint_names
        if arm.mount(joint.child).body == len(arm.joint_names)
    ]
    mechanisms = _mechanisms(arm, joints)
    if stated.joint in mechanisms:
        return _gripper(arm, arm.urdf.joints[stated.joint], mechanisms[stated.joint], stated)
    if stated.joint and (mechanisms or stated.joint in arm.urdf.joints or not stated.positions):
        raise ModelError(f"{stated.joint!r} drives no finger of the URDF; {' or '.join(mechanisms) or 'none'} does")
    if stated.joint:
        travel = min(stated.positions), max(stated.positions)
        positions, widths_m = _shut_to_open(np.array(stated.positions), np.array(stated.widths_m))
        # Nothing says whether it turns or slides, so it is treated as the kind that is commanded more cautiously.
        return Gripper(stated.joint, True, {}, travel, positions, widths_m, None)
    found, reasons = [], []
    for name, gearing in mechanisms.items():
        try:
            found.append(_gripper(arm, arm.urdf.joints[name], gearing, stated))
        except ModelError as error:
            reasons.append(str(error))
    if len(found) > 1:
        raise ModelError(f"each of {', '.join(each.joint for each in found)} drives a pair of fingers")
    if not found:
        raise ModelError("; ".join(reasons) or "the URDF has no finger joints on the arm's last link")
    return found[0]


def _mechanisms(arm: Arm, joints: list[Joint]) -> dict[str, Gearing]:
    """The joints that move together, by the one that drives them."""
    mechanisms: dict[str, Gearing] = {}
    for joint in joints:
        leader, gain, offset = arm.urdf.drive(joint)
        if leader in joints:
            mechanisms.setdefault(leader.name, {})[joint.name] = gain, offset
    # Two sliders that face each other are one gripper, though the URDF may give neither a <mimic>.
    lone = [joint for joint in joints if joint.kind == "prismatic" and len(mechanisms.get(joint.name, ())) == 1]
    if len(lone) == 2 and lone[0].upper > lone[0].lower:
        first, second = lone
        if np.allclose(_axis(arm, first), -_axis(arm, second), atol=1e-3):
            gain = (second.upper - second.lower) / (first.upper - first.lower)
            mechanisms[first.name][second.name] = gain, second.lower - gain * first.lower
            del mechanisms[second.name]
    return mechanisms


def _gripper(arm: Arm, driven: Joint, gearing: Gearing, stated: Stroke) -> Gripper:
    travel = driven.lower, driven.upper
    if stated.positions and driven.kind == "continuous":
        travel = min(stated.positions), max(stated.positions)
    if not 0 < travel[1] - travel[0] < math.inf:
        raise ModelError(f"joint {driven.name!r} has no limits between which it could open and shut")
    slides = all(arm.urdf.joints[name].kind == "prismatic" for name in gearing)
    positions = np.linspace(*travel, 2 if slides else _SAMPLES)
    try:
        fingertips, widths_m = _measure(arm, driven, gearing, positions, slides=slides)
    except _NotTwoFingers:
        if not stated.positions:
            raise
        fingertips, widths_m = None, None
    if stated.positions:
        positions, stated_m = _over(travel, stated)
        if widths_m is not None and (widths_m[-1] - widths_m[0]) * (stated_m[-1] - stated_m[0]) < 0:
            way = "open" if widths_m[-1] > widths_m[0] else "close"
            raise ModelError(f"the URDF's fingers {way} as {driven.name!r} advances, and the widths say the opposite")
        widths_m = stated_m
    assert widths_m is not None
    if (np.diff(widths_m) * (widths_m[-1] - widths_m[0]) <= 0).any():
        raise ModelError(f"the fingers do not close steadily over the range of {driven.name!r}")
    table = _shut_to_open(positions, widths_m)
    return Gripper(driven.name, driven.kind != "prismatic", gearing, travel, *table, fingertips)


class _NotTwoFingers(ModelError):
    """The shapes that a joint moves do not show a width."""


def _measure(arm: Arm, driven: Joint, gearing: Gearing, positions: Array, *, slides: bool) -> tuple[Fingertips, Array]:
    """The fingertips, and the width at each position. That is negative where the shapes would overlap."""
    fingers = _fingers(arm, gearing, positions, slides=slides) if len(gearing) > 1 else []
    if len(fingers) < 2:
        raise _NotTwoFingers(f"joint {driven.name!r} does not move two fingers that have <collision> shapes")
    along = _pointing(fingers)
    reaches_m = [finger.corners_m.mean(axis=0) @ along for finger in fingers]
    order = np.argsort([-reach_m.max() for reach_m in reaches_m])
    if len(order) > 2 and reaches_m[order[2]].max() > reaches_m[order[1]].max() - _SHORTER_M:
        raise _NotTwoFingers(f"joint {driven.name!r} moves more than two fingers")
    first, second = (fingers[i].corners_m[:, reaches_m[i] >= reaches_m[i].max() - _TIP_M] for i in order[:2])
    middles_m = [(tip.min(axis=1) + tip.max(axis=1)) / 2 for tip in (first, second)]
    moves_m = [middle_m[-1] - middle_m[0] for middle_m in middles_m]
    sideways_m = [move_m - along * (move_m @ along) for move_m in moves_m]
    parting_m = sideways_m[0] - sideways_m[1]
    stroke_m = float(np.linalg.norm(parting_m))
    opposed = sideways_m[0] @ sideways_m[1] < _OPPOSED_COSINE * np.prod(np.linalg.norm(sideways_m, axis=1))
    if stroke_m < _LEAST_STROKE_M or not opposed:
        raise _NotTwoFingers(f"the links that {driven.name!r} moves do not move toward each other")
    across = _snapped(parting_m / stroke_m, 0.999)
    apart_m = (middles_m[0] - middles_m[1]) @ across
    crossed_m = np.abs(apart_m[[0, -1]]).min() if apart_m[0] * apart_m[-1] < 0 else 0.0
    if crossed_m > (_LEAST_STROKE_M if slides else stroke_m / 4):
        raise _NotTwoFingers(f"the fingers of {driven.name!r} pass each other, so either end could be the open one")
    across = across * np.sign(apart_m[0] + apart_m[-1])
    if slides:  # a slider's own travel is the measure that its driver uses too
        widths_m = round(stroke_m, 9) * (np.abs(apart_m) == np.abs(apart_m).max())
    else:
        radii_m = sum(fingers[i].radius_m for i in order[:2])
        widths_m = (first @ across).min(axis=1) - (second @ across).max(axis=1) - radii_m
    ends_m = (middles_m[0] + middles_m[1]) / 2
    furthest_m = np.maximum((first @ along).max(axis=1), (second @ along).max(axis=1)) + fingers[order[0]].radius_m
    ends_m += np.outer(furthest_m - ends_m @ along, along)
    return Fingertips(across, along, positions, ends_m), widths_m


def _fingers(arm: Arm, gearing: Gearing, positions: Array, *, slides: bool) -> list[_Finger]:
    urdf, to_tcp = arm.urdf, inverse_pose(arm.tcp_offset)
    postures = [{name: gain * each + offset for name, (gain, offset) in gearing.items()} for each in positions]
    found: dict[Joint, list[tuple[Array, float]]] = {}
    for link, collisions in urdf.links.items():
        if (root := next((joint for joint in urdf.chain_to(link) if joint.name in gearing), None)) is None:
            continue
        try:
            pieces = [piece for collision in collisions for piece in pieces_of(collision, urdf.folder)]
        except ModelError as error:
            raise ModelError(f"link {link!r}: {error}") from error
        shapes = [(distinct_corners(piece.triangles), piece.radius_m) for piece in pieces]
        if slides and not any(urdf.links[urdf.joints[name].child] for name in gearing):
            shapes = shapes or [(np.zeros((1, 3)), 0.0)]  # sliders with no shapes are where their frames are
        poses = to_tcp @ np.array([arm.mount(link, posture).offset for posture in postures])
        for corners_m, radius_m in shapes:
            placed_m = corners_m @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
            found.setdefault(root, []).append((placed_m, radius_m))
    return [
        _Finger(
            (to_tcp @ arm.mount(root.parent).offset @ root.origin)[:3, 3],
            np.concatenate([corners_m for corners_m, _ in shapes], axis=1),
            max(radius_m for _, radius_m in shapes),
        )
        for root, shapes in found.items()
    ]


def _pointing(fingers: list[_Finger]) -> Array:
    """From the fingers' joints to the middle of their shapes. The TCP's z axis, if those coincide."""
    corners_m = np.concatenate([finger.corners_m.mean(axis=0) for finger in fingers])
    offset_m = (corners_m.min(axis=0) + corners_m.max(axis=0)) / 2 - np.mean([f.pivot_m for f in fingers], axis=0)
    length_m = np.linalg.norm(offset_m)
    return _snapped(offset_m / length_m, _ALIGNED_COSINE) if length_m > _SHORTER_M else np.array([0.0, 0.0, 1.0])


def _snapped(direction: Array, least_cosine: float) -> Array:
    """The axis of the frame that a direction nearly follows, or else that direction."""
    nearest = int(np.abs(direction).argmax())
    axis: Array = np.eye(3)[nearest] * np.sign(direction[nearest])
    return axis if axis @ direction >= least_cosine else direction


def _over(travel: tuple[float, float], stated: Stroke) -> tuple[Array, Array]:
    """The stated widths in ascending order of position, continued straight on to the ends of the joint's travel."""
    positions, widths_m = np.array(sorted(zip(stated.positions, stated.widths_m, strict=True))).T
    if positions[0] < travel[0] - 1e-9 or positions[-1] > travel[1] + 1e-9:
        raise ModelError(f"{stated.joint!r} moves from {travel[0]:g} to {travel[1]:g} in the URDF [rad or m]")
    slopes = np.diff(widths_m) / np.diff(positions)
    if travel[0] < positions[0] - 1e-9:
        widths_m = np.insert(widths_m, 0, widths_m[0] + slopes[0] * (travel[0] - positions[0]))
        positions = np.insert(positions, 0, travel[0])
    if travel[1] > positions[-1] + 1e-9:
        widths_m = np.append(widths_m, widths_m[-1] + slopes[-1] * (travel[1] - positions[-1]))
        positions = np.append(positions, travel[1])
    return positions, widths_m


def _shut_to_open(positions: Array, widths_m: Array) -> tuple[Array, Array]:
    """The table from its narrow end, cut where the fingers meet."""
    if widths_m[0] > widths_m[-1]:
        positions, widths_m = positions[::-1], widths_m[::-1]
    if widths_m[-1] < _LEAST_STROKE_M:
        raise ModelError("the fingers never part")
    if widths_m.min() > 0:
        return positions, widths_m
    last = int(np.flatnonzero(widths_m <= 0)[-1])
    meeting = np.interp(0.0, widths_m[last : last + 2], positions[last : last + 2])
    return np.append(meeting, positions[last + 1 :]), np.append(0.0, widths_m[last + 1 :])


def _axis(arm: Arm, joint: Joint) -> Array:
    axis: Array = arm.mount(joint.child).offset[:3, :3] @ joint.axis
    return axis
