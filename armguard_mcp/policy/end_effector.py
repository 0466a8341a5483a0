"""Checks the policy's gripper and attachments against the robot."""

from collections.abc import Iterator

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import load_pieces
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.model.urdf import ModelError, Urdf
from armguard_mcp.policy.problems import Problem
from armguard_mcp.policy.schema import Policy
from armguard_mcp.text import quoted, suggestion

STATE_THE_STROKE = (
    "Measure the width between the fingers at two or more positions of the joint that drives them, and give "
    "gripper.joint, gripper.joint_positions and gripper.joint_widths_m"
)

_ROUNDING = 1e-9
# A data sheet's stroke and that of the collision shapes differ a little. No command goes past the joint's limit.
_DATA_SHEET_ALLOWANCE = 1.15
_WRONG_UNIT_FACTOR = 20
_METRES = "Give metres, not millimetres"


def describe_stroke(gripper: Gripper) -> str:
    """Say which way the gripper opens, for a person to compare with the real one."""
    shut, opened = (f"{gripper.positions[end]:.4g} ({1000 * gripper.widths_m[end]:.1f} mm)" for end in (0, -1))
    return f"{gripper.joint} is shut at {shut} and open at {opened}"


def attachment_names(policy: Policy, urdf: Urdf) -> Iterator[Problem]:
    """The attachments that cannot be added to the robot's own URDF."""
    own = [name for name in urdf.links if name not in urdf.attached]
    for name, attachment in policy.robot.attachments.items():
        if name in own:
            yield Problem(f"robot.attachments.{name}", "is the name of a link of the URDF. Choose another")
        if attachment.link not in own:
            reason = f"the URDF has no link {quoted(attachment.link)}. {suggestion(attachment.link, own)}"
            yield Problem(f"robot.attachments.{name}.link", reason)
    if policy.robot.ee_frame in urdf.attached:
        yield Problem("robot.ee_frame", "names an attachment, which tf and MoveIt do not know. Name a link of the URDF")


def attachment_shapes(arm: Arm) -> Iterator[Problem]:
    """The attachments that cannot be loaded, or whose figures are in the wrong unit."""
    for name in sorted(arm.urdf.attached):
        path = f"robot.attachments.{name}"
        try:
            pieces = load_pieces(arm.urdf, [name]).get(name, [])
        except ModelError as error:
            yield Problem(path, str(error).replace('scale="0.001 0.001 0.001"', "mesh_scale: 0.001"))
            continue
        origin = arm.urdf.chain_to(name)[-1].origin
        reaches_m = [np.linalg.norm(piece.moved(origin).triangles, axis=-1).max() + piece.radius_m for piece in pieces]
        if not pieces:
            yield Problem(path, "has the name of a padded copy of its link, which would be left out. Choose another")
        elif max(reaches_m) > 2 * arm.reach_m:
            reason = f"extends {max(reaches_m):.3g} m from its link, and the whole arm reaches {arm.reach_m:.2f} m"
            yield Problem(path, f"{reason}. {_METRES}")


def gripper_problems(policy: Policy, arm: Arm) -> Iterator[Problem]:
    """The limits that the gripper cannot have, and a gripper that could run backwards."""
    if (limits := policy.gripper) is None:
        return
    is_driven = "gripper" in policy.tools.enabled
    for key, width_m in (("max_width_m", limits.max_width_m), ("joint_widths_m", max(limits.joint_widths_m or [0]))):
        if width_m > arm.reach_m and (arm.gripper is None or key != "max_width_m"):
            reason = f"{width_m:g} m is too wide, as the arm reaches at most {arm.reach_m:.2f} m. {_METRES}"
            yield Problem(f"gripper.{key}", reason)
    if (gripper := arm.gripper) is None:
        if limits.joint:
            advice = "Correct it, or gripper.joint_positions" if limits.joint_positions else STATE_THE_STROKE
            yield Problem("gripper.joint", f"{arm.why_no_gripper}. {advice}")
        elif is_driven and policy.ros2.gripper_interface.endswith("gripper_command"):
            yield Problem("gripper", f"which way opens it is unknown: {arm.why_no_gripper}. {STATE_THE_STROKE}")
        return
    if is_driven and gripper.is_hinged and gripper.joint in policy.robot.parked_joints:
        yield Problem(f"robot.parked_joints.{gripper.joint}", "drives the gripper, which the agent may move. Remove it")
    # A hinge's speed limit in the URDF is seldom the real one: a 2F-85's gives a third of its data sheet's speed.
    fastest_mps = np.inf if gripper.is_hinged else sum(joint.max_velocity for joint in arm.finger_joints)
    for key, value, bound, allowance, unit in (
        ("max_width_m", limits.max_width_m, gripper.widest_m, _DATA_SHEET_ALLOWANCE if gripper.is_hinged else 1, "m"),
        ("max_speed_mps", limits.max_speed_mps, fastest_mps, 1, "m/s"),
    ):
        if value > allowance * bound + _ROUNDING:
            advice = _METRES if value > _WRONG_UNIT_FACTOR * bound else "Lower it"
            whose = "the stated" if limits.joint_widths_m and unit == "m" else "the URDF's"
            yield Problem(f"gripper.{key}", f"{value:g} is more than {whose} {bound:.4g} {unit}. {advice}")
