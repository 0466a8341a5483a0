"""`armguard init --urdf`: the policy that it writes, and what it refuses."""

import math
import re
import shutil

import pytest

from armguard_mcp.cli.operator import main
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import check_against_robot, load_policy
from support import CASES
from support.envelopes import attached

PLAIN = (CASES / "plain.urdf").read_text(encoding="utf-8")
BUNDLED = share_folder() / "urdf"
LIMITS = """\
default_velocity_scaling_factor: 1.0
joint_limits:
  j1: {has_velocity_limits: true, max_velocity: 1.25, has_acceleration_limits: true, max_acceleration: 4}
  j2: {has_velocity_limits: true, max_velocity: 6.28, has_acceleration_limits: false, max_acceleration: 0}
  j3: {has_position_limits: true, min_position: -9, max_position: 2.12349, max_jerk: 300}
  j4: {has_velocity_limits: false, max_velocity: 0.1, max_acceleration: 5, max_deceleration: -2}
  finger: {has_velocity_limits: true, max_velocity: 0.1}
"""
BOX = '<box size="0.05 0.05 0.05"/>'


def srdf(*postures, extra=""):
    states = "".join(
        f'<group_state group="six" name="{name}">'
        + "".join(f'<joint name="j{n}" value="{value}"/>' for n, value in enumerate(values, 1))
        + "</group_state>"
        for name, values in postures
    )
    return (
        f'<robot name="plain"><group name="six"><chain base_link="l0" tip_link="tcp"/></group>{states}{extra}</robot>'
    )


def plain_with(xml):
    return PLAIN.replace("</robot>", f"{xml}</robot>")


def two_arms():
    second = re.sub(r'"(l\d|j\d|tcp|tip)"', r'"b_\1"', PLAIN.partition(">")[2].replace("</robot>", ""))
    mount = '<parent link="l0"/><child link="b_l0"/><origin xyz="0 2 0"/>'
    return plain_with(f'{second}<joint name="mount" type="fixed">{mount}</joint>')


@pytest.fixture
def init(tmp_path, capsys):
    """Run the command on files of these texts. Return the policy, which has passed `check`, or the error's text."""

    def run(urdf=PLAIN, *flags, **files):
        for flag, text in {"urdf": urdf, **files}.items():
            (tmp_path / flag).write_bytes(text.encode())
            flags += f"--{flag.replace('_', '-')}", str(tmp_path / flag)
        if main(["init", str(run.file), *flags]):
            return capsys.readouterr().err
        run.said = capsys.readouterr().out
        assert main(["check", str(run.file)]) == 0 and "at home" not in capsys.readouterr().out
        return load_policy(run.file)

    run.file = tmp_path / "policy.yaml"
    return run


@pytest.mark.parametrize(
    ("urdf", "base", "tool", "joints", "gripper"),
    [
        (BUNDLED / "fr3.urdf", "fr3_link0", "fr3_hand_tcp", 7, 0.08),
        (BUNDLED / "ur5e.urdf", "base_link", "tool0", 6, None),
        (CASES / "five_joints.urdf", "l0", "tcp", 5, None),
        (CASES / "endless.urdf", "l0", "tcp", 6, None),
        (CASES / "hinged_gripper.urdf", "l0", "tcp", 6, 0.078),
    ],
    ids=lambda value: getattr(value, "stem", ""),
)
def test_a_urdf_alone_gives_a_cautious_policy_with_the_tool_pointing_down(init, urdf, base, tool, joints, gripper):
    policy = init(urdf.read_text(encoding="utf-8"))
    robot = policy.robot
    assert (robot.base_frame, robot.ee_frame, len(robot.joint_names)) == (base, tool, joints)
    assert (policy.gripper and policy.gripper.max_width_m) == gripper
    assert set(policy.tools.enabled) == {"introspect", "motion", "safety", *(["gripper"] if gripper else [])}
    assert (policy.approval.mode, policy.force.require_wrench, policy.motion.max_tcp_speed_mps) == ("always", True, 0.1)
    assert not robot.ignored_collision_pairs and not robot.unchecked_links and not policy.dry_run
    assert all(limits.max - limits.min <= math.tau for limits in robot.joint_limits.values())
    assert check_against_robot(policy, load_urdf(urdf)).tcp_pose(robot.home_joint_positions)[2, 2] < -0.99
    assert policy.force.min_singular_value == (0.08 if urdf.stem == "fr3" else 0)


def test_each_mark_is_listed_with_its_line_and_the_examples_are_valid_once_uncommented(init, tmp_path):
    init()
    lines = init.file.read_text(encoding="utf-8").splitlines()
    listed = {int(line): mark.upper() for line, mark in re.findall(r"line +(\d+)  (\w+)", init.said)}
    assert listed == {
        n: found[1] for n, line in enumerate(lines, 1) if (found := re.search(r"# (MEASURE|CHECK):", line))
    }
    assert "measure the height of the table\n" in init.said
    moved = shutil.copytree(tmp_path, tmp_path / "moved") / "policy.yaml"
    moved.write_text(re.sub(r"(?m)^( *)# (\w+:$|  )", r"\1\2", "\n".join(lines)), encoding="utf-8")
    assert main(["check", str(moved)]) == 0
    policy = load_policy(moved)
    assert policy.workspace.keep_out and policy.robot.attachments and policy.gripper
    assert policy.robot.urdf.parent == moved.parent.resolve()


@pytest.mark.parametrize(
    "text",
    [
        LIMITS,
        "\ufeff" + LIMITS.replace("\n", "\r\n"),
        "/**:\n ros__parameters:\n  robot_description_planning:\n" + re.sub(r"(?m)^", "   ", LIMITS),
    ],
    ids=["plain", "windows", "parameters"],
)
def test_moveits_limits_only_ever_narrow_the_urdfs(init, text):
    limits = init(joint_limits=text).robot.joint_limits
    assert [tuple(limits[name].model_dump().values()) for name in ("j1", "j2", "j3", "j4", "j5")] == [
        (-3, 3, 1.25, 4),
        (-3, 3, 2, 3),
        (-3, 2.1234, 2, 3),
        (-3, 3, 2, 2),
        (-3, 3, 2, 3),
    ]


def test_the_srdf_gives_the_group_and_a_home_that_is_fit_to_work_from(init):
    bent = (0.2, 0.5, 1.2, 0, 1.44, 0)
    robot = init(srdf=srdf(("ready", [0] * 6), ("Home", bent))).robot
    assert (robot.planning_group, robot.home_joint_positions) == ("six", bent)


def test_only_links_that_touch_at_home_are_let_touch_whatever_the_srdf_allows(init):
    sleeve = attached("sleeve", "l3", '<sphere radius="0.12"/>', "0 0 0.3")
    wrist = "".join(f'<disable_collisions link1="sleeve" link2="l{n}"/>' for n in range(7))
    text = plain_with(sleeve)
    robot = init(text, srdf=srdf(extra=wrist)).robot
    assert {frozenset(pair) - {"sleeve"} for pair in robot.ignored_collision_pairs} == {
        frozenset([name]) for name in ("l4", "l5", "l6")
    }
    assert "can never harm each other" in init.said


def test_a_link_with_no_shape_is_named_and_nothing_moves_until_the_user_agrees(init):
    policy = init(plain_with(attached("cable", "l3", BOX).replace("collision", "visual")))
    assert policy.robot.unchecked_links == ("cable",) and policy.dry_run


def test_of_two_arms_one_must_be_chosen_and_the_other_is_not_taken_to_be_parked(init):
    assert "2 arms, and a policy is for one. Choose with --tool-frame tcp or --tool-frame b_tcp" in init(two_arms())
    robot = init(two_arms(), "--tool-frame", "b_tcp").robot
    assert (robot.base_frame, robot.joint_names[0], robot.parked_joints) == ("b_l0", "b_j1", {})
    assert "where these other joints are held" in init.said


def test_a_single_jaw_and_a_camera_frame_are_no_part_of_the_arm(init):
    hinge = '<axis xyz="0 1 0"/><limit lower="0" upper="1" velocity="1"/>'
    jaw = attached("jaw", "l6", BOX, "0.05 0 0.1", "revolute", hinge)
    camera = '<link name="camera_tcp"/><joint name="c" type="fixed"><parent link="l6"/><child link="camera_tcp"/><origin xyz="0.1 0 0"/></joint>'  # noqa: E501
    policy = init(plain_with(jaw + camera))
    assert (len(policy.robot.joint_names), policy.robot.ee_frame, policy.gripper) == (6, "tcp", None)


def test_an_arm_on_the_ceiling_is_described_in_axes_whose_z_is_up(init):
    mount = '<parent link="world"/><child link="l0"/><origin xyz="0 0 1.2" rpy="3.14159 0 0"/>'
    policy = init(plain_with(f'<link name="world"/><joint name="hang" type="fixed">{mount}</joint>'))
    assert (policy.robot.base_frame, policy.workspace.floor_z_m) == ("world", 0)


def test_names_stay_text(init):
    text = PLAIN.replace('"plain"', '"no"').replace('"j1"', '"a: #1"').replace('"j2"', '"1e3"').replace('"j3"', '"肘"')
    robot = init(text).robot
    assert (robot.name, robot.joint_names[:3]) == ("no", ("a: #1", "1e3", "肘"))


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"urdf": '<robot xmlns:xacro="http://ros.org/wiki/xacro"><xacro:arm/></robot>'}, "expand it with `xacro"),
        ({"urdf": '<robot name="a"><link name="b"/></robot>'}, "has no arm"),
        ({"urdf": PLAIN.replace('velocity="2"', 'velocity="0"')}, '"j1" a velocity limit of 0'),
        ({"urdf": PLAIN.replace('lower="-3" upper="3"', "")}, 'the URDF leaves "j1" no room'),
        ({"urdf": re.sub("<collision>.*</collision>", "", PLAIN)}, "no <collision> geometry"),
        ({"urdf": (CASES / "rail.urdf").read_text(encoding="utf-8")}, "rail"),
        ({"joint_limits": LIMITS.replace("max_velocity: 1.25", "max_velocty: 1.25")}, "line 3: j1.max_velocty is not"),
        ({"joint_limits": LIMITS.replace("1.25", "'1,25'")}, 'j1.max_velocity is "1,25"'),
        ({"joint_limits": LIMITS.replace("acceleration: 4", "acceleration: 0")}, "Give a value above 0"),
        ({"joint_limits": LIMITS.replace("  j", "  left_j")}, "lists none of the arm's joints"),
        ({"joint_limits": LIMITS.replace("j2", "j1")}, "duplicate key"),
        ({"joint_limits": LIMITS.replace("j2", "j_2")}, 'line 4: the URDF has no joint "j_2". Did you mean "j2"?'),
        ({"joint_limits": LIMITS.replace("-9", "-90")}, "j3.min_position is -90. Give radians, not degrees"),
        ({"joint_limits": "arm: {}"}, "0 `joint_limits:` sections"),
        ({"srdf": PLAIN}, "it is not an SRDF"),
        ({"srdf": srdf()[:-3]}, "is not valid XML"),
        ({"srdf": srdf().replace('"tcp"', '"left_tcp"')}, "no group has exactly the joints j1, j2"),
        ({"srdf": srdf(("home", ["${pi/2}"]))}, "not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause_and_nothing_is_written(init, files, said):
    assert said in init(**files) and not init.file.exists()


def test_no_file_is_replaced_unasked_and_no_input_ever(init, tmp_path, capsys):
    init.file.write_text("mine")
    assert "exists" in init() and init.file.read_text() == "mine"
    assert "one of the files to read" in init(PLAIN, "--force", "--joint-limits", str(init.file))
    assert init(PLAIN, "--force").robot.name == "plain"
    assert main(["init", str(tmp_path / "robot.urdf"), "--force"]) == 2 and "after --urdf" in capsys.readouterr().err
