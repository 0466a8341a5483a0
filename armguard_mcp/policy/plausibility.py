"""Check a policy against the robot that it is for. This is where degrees, millimetres and wrong names show."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import rotation_matrix
from armguard_mcp.model.urdf import ModelError, Urdf
from armguard_mcp.policy.end_effector import attachment_names, attachment_shapes, gripper_problems
from armguard_mcp.policy.margins import zone_margin_m
from armguard_mcp.policy.problems import PolicyError, Problem
from armguard_mcp.policy.robot_model import arm_of, with_attachments
from armguard_mcp.policy.schema import Policy
from armguard_mcp.policy.zones import KeepOut, Zone
from armguard_mcp.text import quoted, suggestion

_ROUNDING = 1e-9
# The reach bounds the TCP, and a link's surface can stand out a little further.
_SURFACE_ALLOWANCE = 1.1
# A generous bound may be a few times the reach. Centimetres or millimetres make it far more than this many.
_WRONG_UNIT_REACHES = 20
# A zone beyond reach is furniture, unless it is outside any room, or far off and thicker than any furniture. A slip
# of centimetres, millimetres or inches multiplies both the distance and the thickness.
_ROOM_M, _FAR_M, _THICK_M = 10.0, 3.0, 1.0
# Where the URDF sets no bound, more than four turns, or turns a second, is taken for degrees.
_MOST_ENDLESS_RAD = 25.2
_METRES = "Give metres, not millimetres"


def check_against_robot(policy: Policy, urdf: Urdf) -> Arm:
    """Return the arm that the policy describes.

    Raises:
        PolicyError: With every problem found. `located` adds the file and lines.
    """
    urdf = with_attachments(policy, urdf)
    chain_problems = list(_chain_names(policy, urdf))
    problems = [
        *chain_problems,
        *attachment_names(policy, urdf),
        *_link_names(policy, urdf),
        *_joint_limits(policy, urdf),
        *_parked_joints(policy, urdf),
    ]
    if not chain_problems:
        problems += (chain_problems := list(_rails(policy, urdf)))
    if chain_problems:
        raise PolicyError(problems)
    try:
        arm = arm_of(policy, urdf)
    except ModelError as error:
        reason = f"{error}. Check joint_names, base_frame and ee_frame"
        raise PolicyError([*problems, Problem("robot.joint_names", reason)]) from error
    problems += [*_workspace(policy, arm), *_zones(policy, arm), *_motion(policy, arm)]
    problems += [*gripper_problems(policy, arm), *attachment_shapes(arm)]
    if problems:
        raise PolicyError(problems)
    return arm


def zone_notes(policy: Policy, arm: Arm) -> list[str]:
    """Name the zones that no link can come near. They are checked all the same, as something held may reach them."""
    names = ", ".join(zone.name for _, zone in _all_zones(policy) if _is_beyond_reach(policy, arm, zone))
    return [f"{names}: beyond reach, as {_reach(arm)}. Check the units if that is a surprise"] if names else []


def _all_zones(policy: Policy) -> list[tuple[str, Zone]]:
    """Each zone with its place in the policy."""
    tables = {"keep_out": policy.workspace.keep_out, "slow_zones": policy.workspace.slow_zones}
    return [(f"workspace.{table}.{zone.name}", zone) for table, zones in tables.items() for zone in zones]


def _chain_names(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    yield from _link("robot.base_frame", policy.robot.base_frame, urdf)
    yield from _link("robot.ee_frame", policy.robot.ee_frame, urdf)
    moving = [name for name, joint in urdf.joints.items() if joint.kind != "fixed"]
    unnamed = [name for name in moving if name not in policy.robot.joint_names]
    for index, name in enumerate(policy.robot.joint_names):
        if name not in moving:
            reason = f"the URDF has no moving joint {quoted(name)}. {suggestion(name, unnamed)}"
            yield Problem(f"robot.joint_names.{index}", reason)


def _rails(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    robot = policy.robot
    under_the_base = [joint for joint in urdf.chain_to(robot.base_frame) if joint.kind != "fixed"]
    sliding = [urdf.joints[name] for name in robot.joint_names if urdf.joints[name].kind == "prismatic"]
    for path, joints, does in (("base_frame", under_the_base, "carries the base"), ("joint_names", sliding, "slides")):
        if joints:
            reason = (
                f"joint {quoted(joints[0].name)} {does}. Rails, lifts, turntables and other moving bases are not "
                "supported, because the zones would move with the arm. If that joint is locked in place, make it "
                '`type="fixed"` at that position in a copy of the URDF, and list only the arm\'s own joints'
            )
            yield Problem(f"robot.{path}", reason)


def _link_names(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    if policy.ros2.wrench_frame:
        yield from _link("ros2.wrench_frame", policy.ros2.wrench_frame, urdf)
    for index, name in enumerate(policy.robot.unchecked_links):
        yield from _link(f"robot.unchecked_links.{index}", name, urdf)
    for index, pair in enumerate(policy.robot.ignored_collision_pairs):
        for name in pair:
            yield from _link(f"robot.ignored_collision_pairs.{index}", name, urdf)
    for path, zone in _all_zones(policy):
        for index, name in enumerate(zone.exempt_links):
            yield from _link(f"{path}.exempt_links.{index}", name, urdf)


def _link(path: str, name: str, urdf: Urdf) -> Iterator[Problem]:
    if name not in urdf.links:
        yield Problem(path, f"the URDF has no link {quoted(name)}. {suggestion(name, urdf.links)}")


def _joint_limits(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    for name, limits in policy.robot.joint_limits.items():
        joint = urdf.joints.get(name)
        if joint is None or joint.kind == "fixed":
            continue
        for key, value, bound, sign, unit in (
            ("min", limits.min, joint.lower, -1, "rad"),
            ("max", limits.max, joint.upper, 1, "rad"),
            ("max_velocity", limits.max_velocity, joint.max_velocity, 1, "rad/s"),
        ):
            if sign * (value - bound) > _ROUNDING:
                advice = "Give radians, not degrees" if abs(value) > 2 * math.pi else "Narrow it"
                reason = f"{value} is beyond the URDF's {bound} {unit}. {advice}"
                yield Problem(f"robot.joint_limits.{name}.{key}", reason)
            elif math.isinf(bound) and abs(value) > _MOST_ENDLESS_RAD:
                reason = f"{value} is more than {_MOST_ENDLESS_RAD} {unit}, or four turns. Give radians, not degrees"
                yield Problem(f"robot.joint_limits.{name}.{key}", reason)


def _parked_joints(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    ours = policy.robot.joint_names
    others = [name for name, joint in urdf.joints.items() if joint.kind != "fixed" and name not in ours]
    for name, position in policy.robot.parked_joints.items():
        path = f"robot.parked_joints.{name}"
        if name in ours:
            yield Problem(path, "is one of the arm's joints, which are always measured. Remove it")
        elif name not in others:
            advice = suggestion(name, others) if others else "It has none besides the arm's"
            yield Problem(path, f"the URDF has no moving joint {quoted(name)}. {advice}")
        elif (joint := urdf.joints[name]).mimics:
            yield Problem(path, f"follows {quoted(joint.mimics[0])} in the URDF. Park that joint instead")
        else:
            low, high = (-2 * math.pi, 2 * math.pi) if joint.kind == "continuous" else (joint.lower, joint.upper)
            if not low - _ROUNDING <= position <= high + _ROUNDING:
                unit, advice = ("m", _METRES) if joint.kind == "prismatic" else ("rad", "Give radians, not degrees")
                yield Problem(path, f"{position:g} is outside the joint's range, {low:g} to {high:g} {unit}. {advice}")


def _workspace(policy: Policy, arm: Arm) -> Iterator[Problem]:
    workspace, reach = policy.workspace, _reach(arm)
    box, floor_m = workspace.box, workspace.floor_z_m
    home_m = arm.tcp_pose(policy.robot.home_joint_positions)[:3, 3]
    if (furthest_m := max(map(abs, box.min + box.max))) > _WRONG_UNIT_REACHES * arm.reach_m:
        yield Problem("workspace.box", f"extends {furthest_m:g} m from the base, but {reach}. {_METRES}")
    elif np.any(home_m < box.min) or np.any(home_m > box.max):
        position = ", ".join(f"{round(part, 3) + 0.0:g}" for part in home_m)
        reason = f"puts the TCP at ({position}) m, outside workspace.box. Move the home posture, or widen the box"
        yield Problem("robot.home_joint_positions", reason)
    # A floor at the bottom of the box is the default for a deep box, which has just been judged.
    if floor_m is not None and floor_m != box.min[2] and floor_m < -_SURFACE_ALLOWANCE * arm.reach_m:
        yield Problem("workspace.floor_z_m", f"{floor_m:g} m would protect nothing, as {reach}. {_METRES}")
    elif floor_m is not None and floor_m >= home_m[2] and not workspace.has_default_floor:
        reason = f"{floor_m:g} m is above the TCP at home, {home_m[2]:.3f} m. Give metres, in the base frame"
        yield Problem("workspace.floor_z_m", reason)
    if workspace.margin_m >= arm.reach_m:
        yield Problem("workspace.margin_m", f"{workspace.margin_m:g} m would leave no room, as {reach}. {_METRES}")


def _zones(policy: Policy, arm: Arm) -> Iterator[Problem]:
    for path, zone in _all_zones(policy):
        distance_m, thickness_m = _distance_from_base_m(zone), 2 * min(zone.half_size_m)
        is_furniture = distance_m <= (_ROOM_M if thickness_m < _THICK_M else _FAR_M)
        if _is_beyond_reach(policy, arm, zone) and not is_furniture:
            reason = f"is {distance_m:.4g} m from the base and would protect nothing, as {_reach(arm)}"
            yield Problem(path, f"{reason}. {_METRES}, or remove the zone")


def _is_beyond_reach(policy: Policy, arm: Arm, zone: Zone) -> bool:
    # A margin in the wrong unit is reported by itself, and must not hide the zones'.
    margin_m = zone_margin_m(policy, zone) if isinstance(zone, KeepOut) else 0.0
    margin_m = margin_m if margin_m < arm.reach_m else 0.0
    return not _distance_from_base_m(zone) <= _SURFACE_ALLOWANCE * arm.reach_m + margin_m


def _motion(policy: Policy, arm: Arm) -> Iterator[Problem]:
    if (step_m := policy.motion.max_cartesian_step_m) > _WRONG_UNIT_REACHES * arm.reach_m:
        yield Problem("motion.max_cartesian_step_m", f"{step_m:g} would limit nothing, as {_reach(arm)}. {_METRES}")
    if policy.force.max_impact_n and not arm.urdf.inertials:
        reason = "cannot be kept, since the URDF gives no masses. Add `<inertial>` to its links, or remove this"
        yield Problem("force.max_impact_n", reason)


def _reach(arm: Arm) -> str:
    return f"the arm reaches at most {arm.reach_m:.2f} m"


def _distance_from_base_m(zone: Zone) -> float:
    with np.errstate(all="ignore"):  # An absurd centre overflows, and then counts as beyond reach.
        x, y, z = np.abs(np.array(zone.center_m) @ rotation_matrix(zone.xyzw)).tolist()
    if zone.shape == "sphere":
        outside = [math.hypot(x, y, z) - zone.radius_m]
    elif zone.shape == "cylinder":
        outside = [math.hypot(x, y) - zone.radius_m, z - zone.half_height_m]
    else:
        outside = [offset - half for offset, half in zip((x, y, z), zone.half_size_m, strict=True)]
    return math.hypot(*(max(part, 0.0) for part in outside))
