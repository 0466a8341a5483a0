"""Finds the arm in a URDF: its joints, its base frame and its tool frame."""

import re

import numpy as np

from armguard_mcp.drafting.moveit_files import Srdf
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.urdf import Joint, Urdf
from armguard_mcp.text import one_line, quoted, suggestion

# A shorter chain beside an arm is a door, a turntable or a pan-tilt head.
_ARM_JOINTS = 4
_FINGER = re.compile(r"finger|gripper|jaw|knuckle|thumb", re.IGNORECASE)
_BASE = re.compile(r"(base_link|link_base|link_?0)$", re.IGNORECASE)
_TOOL_POINTS = (r"tcp", r"grasp|gripper_frame|tool_frame")
_FLANGES = (r"tool_?0$", r"end_effector|eef|(^|_)ee(_|$)", r"flange")
_NO_TOOL = re.compile(r"camera|optical|sensor|(^|_)ft_", re.IGNORECASE)


def find_arm(urdf: Urdf, srdf: Srdf, tool_frame: str | None) -> Arm:
    """Return the arm that ends at `tool_frame` or, without one, the URDF's only arm."""
    if tool_frame is None:
        tools = [_tool_frame(urdf, srdf, joints) for joints in _chains(urdf, srdf)]
        if not tools:
            raise ArmguardError("the URDF has no arm: no joint turns, other than a gripper's")
        if len(tools) > 1:
            choices = " or ".join(f"--tool-frame {one_line(name)}" for name in tools)
            raise ArmguardError(f"the URDF has {len(tools)} arms, and a policy is for one. Choose with {choices}")
        tool_frame = tools[0]
    elif tool_frame not in urdf.links:
        raise ArmguardError(f"the URDF has no link {quoted(tool_frame)}. {suggestion(tool_frame, urdf.links)}")
    if not (joints := _moving_to(urdf, tool_frame)):
        raise ArmguardError(f"no joint moves {quoted(tool_frame)}, so it cannot be the tool frame")
    if sliding := [joint.name for joint in joints if joint.kind == "prismatic"]:
        raise ArmguardError(
            f"joint {quoted(sliding[0])}, which moves {quoted(tool_frame)}, slides. Only turning joints are supported. "
            "For a rail or a lift that stays still, make its joint `fixed` in a copy of the URDF"
        )
    names = tuple(joint.name for joint in joints)
    arm = Arm(urdf, names, _base_frame(urdf, srdf, joints), tool_frame)
    # Floors, lifts and drops go by the base frame's z, so an arm on a wall or a ceiling is described from the root.
    is_upright = arm.mount(urdf.root).offset[2, 2] > 0.999
    return arm if is_upright else Arm(urdf, names, urdf.root, tool_frame)


def _moving_to(urdf: Urdf, link: str) -> tuple[Joint, ...]:
    return tuple(joint for joint in urdf.chain_to(link) if joint.kind != "fixed")


def _chains(urdf: Urdf, srdf: Srdf) -> list[tuple[Joint, ...]]:
    """Each arm's joints. It ends where its SRDF group does, before a finger, or where it forks into a hand."""
    leaders = {joint.mimics[0] for joint in urdf.joints.values() if joint.mimics}
    paths = list(dict.fromkeys(_moving_to(urdf, link) for link in urdf.links))

    def is_finger(joint: Joint) -> bool:
        return bool(joint.mimics or joint.name in leaders or joint.kind == "prismatic" or _FINGER.search(joint.name))

    def is_end(path: tuple[Joint, ...]) -> bool:
        onward = [longer[-1] for longer in paths if longer and longer[:-1] == path]
        is_long = len(path) >= _ARM_JOINTS
        if is_long and (len(onward) > 1 or srdf.group_of(tuple(joint.name for joint in path))):
            return True
        return bool(path) and not is_finger(path[-1]) and all(map(is_finger, onward))

    ends = [path for path in paths if is_end(path)]
    firsts = [path for path in ends if not any(path[:length] in ends for length in range(1, len(path)))]
    return [path for path in firsts if len(path) >= _ARM_JOINTS] or firsts


def _tool_frame(urdf: Urdf, srdf: Srdf, joints: tuple[Joint, ...]) -> str:
    """By its name if that tells, else the frame with no shape that lies furthest out on the last link."""
    links = [link for link in urdf.links if _moving_to(urdf, link) == joints and not _NO_TOOL.search(link)]
    names = tuple(joint.name for joint in joints)
    group = srdf.group_of(names)
    tip = [f"^{re.escape(group.tip)}$"] if group and group.tip else []

    def distance_m(link: str) -> float:
        chain, pose = urdf.chain_to(link), np.eye(4)
        for joint in chain[chain.index(joints[-1]) + 1 :]:
            pose = pose @ joint.origin
        return round(float(np.linalg.norm(pose[:3, 3])), 6)

    for pattern in (*_TOOL_POINTS, *tip, *_FLANGES):
        if named := [link for link in links if re.search(pattern, link, re.IGNORECASE)]:
            return max(named, key=distance_m)
    return max((link for link in links if not urdf.links[link]), key=distance_m, default=joints[-1].child)


def _base_frame(urdf: Urdf, srdf: Srdf, joints: tuple[Joint, ...]) -> str:
    group = srdf.group_of(tuple(joint.name for joint in joints))
    if group and group.base:
        return group.base
    upward = [joints[0].parent, *(joint.parent for joint in reversed(urdf.chain_to(joints[0].parent)))]
    return next(filter(_BASE.search, upward), upward[0])
