"""The draft itself: a slow arm in a small box, with a human asked before every motion."""

import math
from pathlib import Path
from typing import Any

from armguard_mcp.drafting.chain import find_arm
from armguard_mcp.drafting.home import MARGIN_M, Home, choose_home, floor_z_m, span_m
from armguard_mcp.drafting.limits import FASTEST_RADPS, JointRange, joint_range
from armguard_mcp.drafting.moveit_files import Srdf, read_joint_limits, read_srdf
from armguard_mcp.drafting.notes import CHECK, MEASURE, Inline, Noted, check, measure, render
from armguard_mcp.drafting.survey import Survey
from armguard_mcp.drafting.wiring import Wiring, arm_topic, surveyed_wiring, usual_wiring
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import shapeless_links
from armguard_mcp.model.urdf import Urdf
from armguard_mcp.policy.migration import FORMAT
from armguard_mcp.text import one_line

_HEADING = (
    f"A cautious first policy, from `armguard init`. It knows the robot, but not your cell: see to each {MEASURE} "
    f"and {CHECK} below before a real arm moves, then run `armguard check` on this file. docs/policy.md explains every "
    "key. Units are metres, radians, seconds and newtons. Positions are in the base frame."
)


def draft_policy(
    urdf: Urdf,
    urdf_path: str,
    *,
    srdf_file: Path | None = None,
    joint_limits_file: Path | None = None,
    tool_frame: str | None = None,
    survey: Survey | None = None,
) -> str:
    """Return a policy's text. `urdf_path` is how it names the URDF, and `survey` is given for a running cell."""
    srdf = read_srdf(srdf_file, urdf) if srdf_file else Srdf()
    arm = find_arm(urdf, srdf, tool_frame)
    if srdf_file and not srdf.group_of(arm.joint_names):
        joints = one_line(", ".join(arm.joint_names))
        raise ArmguardError(f"{srdf_file}: no group has exactly the joints {joints}. Is it this URDF's SRDF?")
    moveit = read_joint_limits(joint_limits_file, urdf, arm.joint_names) if joint_limits_file else {}
    ranges = [joint_range(urdf.joints[name], moveit.get(name, {})) for name in arm.joint_names]
    present_rad = [arm_topic(arm, survey).positions[name] for name in arm.joint_names] if survey else None
    wiring = surveyed_wiring(arm, survey) if survey else usual_wiring(arm)
    home = choose_home(arm, ranges, srdf, present_rad)

    stale = "A copy of the robot's description. Replace it when that changes, or take this key out to follow the topic."
    robot = {"name": one_line(urdf.name, 200) or "arm", "urdf": Noted(urdf_path, stale if survey else "")}
    robot |= _arm(arm, srdf, ranges, home) | _links(arm, home, wiring)
    sections: dict[str, Any] = {"version": FORMAT}
    if "unchecked_links" in robot:
        sections["dry_run"] = check(True, "robot.unchecked_links first. Nothing moves until you write false here.")
    sections |= {
        "robot": robot,
        "tools": _tools(wiring),
        "workspace": _workspace(arm, home, wiring),
        "motion": _motion(arm),
        "force": _force(wiring),
        "gripper": _gripper(arm, wiring),
        "controllers": {"allowlist": [wiring.arm_controller] if wiring.arm_controller else []},
        "perception": {"camera_topics": _cameras(wiring)},
        "rate_limits": {"per_tool": Inline(execute_plan=10, camera_snapshot=20)},
        "approval": {
            "mode": Noted("always", "A human approves every motion. With `outside_envelope`, only the large ones."),
            "on_client_without_elicitation": "deny",
        },
        "ros2": wiring.ros2,
    }
    return render(_HEADING, sections)


def _arm(arm: Arm, srdf: Srdf, ranges: list[JointRange], home: Home) -> dict[str, Any]:
    group = srdf.group_of(arm.joint_names)
    narrowed = [each.about(home_rad) for each, home_rad in zip(ranges, home.positions_rad, strict=True)]
    limits = {
        name: Inline(
            min=each.lower_rad,
            max=each.upper_rad,
            max_velocity=each.velocity_radps,
            max_acceleration=each.acceleration_radps2,
        )
        for name, each in zip(arm.joint_names, narrowed, strict=True)
    }
    sources = f"The narrowest that the files give, with at most one turn and {FASTEST_RADPS:g} rad/s."
    guessed = " and ".join(sorted({key for each in ranges for key in each.guessed}))
    unknown = f"{guessed} against the maker's figures. Where no file gave one, it is a low guess. {sources}"
    x, y, z = (round(part, 3) + 0.0 for part in arm.tcp_pose(home.positions_rad)[:3, 3].tolist())
    posture = f"The home posture ({home.source}) puts the tool at ({x:g}, {y:g}, {z:g})."
    if home.problem:
        posture = f"{CHECK}: the home posture, since where the arm stood, {home.problem}. {posture}"
    return {
        "planning_group": group.name if group else Noted("manipulator", "A guess. It matters only if MoveIt plans."),
        "base_frame": arm.base_frame,
        "ee_frame": check(arm.ee_frame, "that this is the point of the tool that poses should mean."),
        "joint_names": list(arm.joint_names),
        "joint_limits": check(limits, unknown) if guessed else Noted(limits, sources),
        "home_joint_positions": Noted(list(home.positions_rad), posture),
    }


def _links(arm: Arm, home: Home, wiring: Wiring) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if home.overlapping:
        why = "that these links can never harm each other. They touch in every posture tried, or the SRDF lets them."
        keys["ignored_collision_pairs"] = check(list(home.overlapping), why)
    if shapeless := [names[0] for names in shapeless_links(arm)]:
        why = (
            "these links, which have no <collision> in the URDF. Nothing keeps them out of the zones: give them shapes."
        )
        keys["unchecked_links"] = measure(shapeless, why)
    if wiring.unmeasured_joints:
        why = (
            "where these other joints are held, unless the robot's joint states or ros2.other_joint_states_topics "
            "have them. Nothing moves while one is unknown."
        )
        keys["parked_joints"] = measure(dict.fromkeys(wiring.unmeasured_joints, 0.0), why, example=True)
    camera = {"wrist_camera": Inline(link=arm.ee_frame, center=[0.06, 0.0, 0.0], size=[0.03, 0.09, 0.03])}
    why = "whatever the arm carries that the URDF lacks, such as a tool or a camera."
    return keys | {"attachments": measure(camera, why, example=True)}


def _tools(wiring: Wiring) -> dict[str, Any]:
    wanted = {
        "introspect": True,
        "perception": bool(wiring.cameras),
        "motion": not wiring.why_no_motion,
        "gripper": not wiring.why_no_gripper,
        "safety": True,
    }
    groups = [group for group, is_on in wanted.items() if is_on]
    if wiring.why_no_motion:
        return {"enabled": check(groups, f"ros2.trajectory_action, then add `motion` here: {wiring.why_no_motion}.")}
    return {"enabled": Noted(groups, "Add `control` to let the agent switch controllers and set reflex thresholds.")}


def _workspace(arm: Arm, home: Home, wiring: Wiring) -> dict[str, Any]:
    x, y, z = arm.tcp_pose(home.positions_rad)[:3, 3].tolist()
    reach_m, floor_m = span_m(arm), floor_z_m(arm)
    side_m = reach_m / 3
    low = x - side_m, y - side_m, max(min(floor_m + 0.02, z - 0.005), z - reach_m)
    high = x + side_m, y + side_m, z + reach_m / 5
    box = {"min": [math.floor(round(100 * part, 6)) / 100 for part in low], "max": [round(part, 2) for part in high]}
    wall = Inline(name="wall", min=[-0.6, -1.0, 0.0], max=[-0.5, 1.0, 1.5])
    keys: dict[str, Any] = {
        "box": measure(
            box, "the box that the tool point may move in. This one is merely drawn round the home posture."
        ),
        "floor_z_m": measure(floor_m, "the height of the table. No link goes below it."),
        "margin_m": MARGIN_M,
        "keep_out": measure(
            [wall],
            "every wall, fixture and place for people within the arm's reach. The box binds only the tool point: "
            "without zones, the elbow may go anywhere above the floor.",
            example=True,
        ),
    }
    if wiring.has_scene:
        keys["scene_source"] = Noted("moveit", "move_group lists the objects, and nothing moves without it.")
    return keys


def _motion(arm: Arm) -> dict[str, Any]:
    return {
        "max_velocity_scaling": Noted(0.2, "Fractions of each joint's max_velocity and max_acceleration."),
        "max_acceleration_scaling": 0.2,
        "default_velocity_scaling": 0.1,
        "default_acceleration_scaling": 0.1,
        "max_tcp_speed_mps": 0.1,
        "max_joint_step_rad": Noted(1.6, "One plan may turn a joint this far. Above the soft limit it is a large one."),
        "soft_joint_step_rad": 0.8,
        "max_cartesian_step_m": round(min(0.3, span_m(arm) / 2), 2),
    }


def _force(wiring: Wiring) -> dict[str, Any]:
    waive = "For an arm that cannot sense force, write false: nothing then watches contact."
    absent = f"ros2.wrench_topic, since no wrench was heard and nothing moves without one. {waive}"
    keys: dict[str, Any] = {
        "max_contact_force_n": measure(25.0, "the force and torque that your tool, parts and risk assessment allow."),
        "max_contact_torque_nm": 5.0,
        "require_wrench": Noted(True, waive) if wiring.has_wrench else check(True, absent),
    }
    if not wiring.is_franka:
        why = "A wrist sensor works in every posture. If the wrench is estimated from joint torques, write 0.08."
        return keys | {"min_singular_value": Noted(0.0, why)}
    why = "The robot's own reflex may be set this high, so that the guard stops first."
    return keys | {"max_reflex_force_n": Noted(40.0, why), "max_reflex_torque_nm": 10.0}


def _gripper(arm: Arm, wiring: Wiring) -> Noted:
    widest_m = round(arm.gripper.widest_m, 3) if arm.gripper else 0.085
    keys: dict[str, Any] = {"max_width_m": widest_m, "max_grasp_force_n": 20.0, "max_speed_mps": 0.05}
    if not wiring.why_no_gripper:
        why = "a box round the largest thing that the fingers could pick up. It stands for a load that no scene lists."
        return Noted(keys | {"payload_size_m": measure([0.1, 0.1, 0.1], why)}, "")
    if not arm.gripper:
        keys |= {"joint": "finger_joint", "joint_positions": [0.0, 0.8], "joint_widths_m": [widest_m, 0.0]}
    why = (
        f"The gripper is off: {wiring.why_no_gripper.rstrip('.')}. To use one, measure it and fill this in, set "
        "ros2.gripper_interface, and add `gripper` to tools.enabled."
    )
    return Noted(keys, why, example=True)


def _cameras(wiring: Wiring) -> Noted:
    if wiring.cameras:
        return check(wiring.cameras, "that the agent, and so its model's provider, may see what these cameras do.")
    return Noted([], "Name image topics here, and add `perception` to tools.enabled.")
