"""What a policy may say of the gripper's stroke, and of shapes on links."""

import pytest

from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.policy import PolicyError, check_against_robot, load_policy
from support import CASES
from support.envelopes import ascii_stl, cube
from support.grippers import policy_for

ONE_JAW = (CASES / "hinged_gripper.urdf").read_text(encoding="utf-8").replace('<mimic joint="knuckle"/>', "")
BOX = {"link": "tcp", "center": [0.08, 0, 0], "size": [0.02, 0.02, 0.02]}


def checked(folder, changes, urdf_xml=None):
    policy = load_policy(policy_for(folder, urdf_xml, changes))
    return check_against_robot(policy, load_urdf(policy.robot.urdf))


def stroke(joint, positions, widths_m):
    return {"gripper.joint": joint, "gripper.joint_positions": positions, "gripper.joint_widths_m": widths_m}


def test_a_gripper_whose_direction_is_unknown_is_refused_until_the_policy_states_it(tmp_path):
    with pytest.raises(PolicyError, match=r"which way opens it is unknown.*gripper\.joint_widths_m"):
        checked(tmp_path, {}, ONE_JAW)
    assert checked(tmp_path, {"tools.enabled": ["motion"]}, ONE_JAW).gripper is None
    assert checked(tmp_path, stroke("knuckle", [0, 0.8], [0.085, 0]), ONE_JAW).gripper.position_at(0) == 0.8


def test_a_gripper_that_the_urdf_lacks_can_be_stated(tmp_path):
    bare = "\n".join(line for line in ONE_JAW.splitlines() if "jaw_" not in line)
    arm = checked(tmp_path, stroke("finger_joint", [0, 0.7], [0.14, 0]), bare)
    assert arm.gripper.width_at(0.35) == pytest.approx(0.07) and not arm.finger_joints


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (stroke("left_knuckle_joint", [0, 0.8], [0, 0.085]), "close as 'left_knuckle_joint' advances"),
        (stroke("left_knuckle_joint", [0, 46], [0.085, 0]), "moves from 0 to 0.8"),
        (stroke("left_knuckle_joint", [0, 0.8], [85, 0]), "not millimetres"),
        (stroke("left_knuckle_joint", [0, 0.4, 0.8], [0.085, 0, 0.01]), "only rise or only fall"),
        (stroke("left_knuckle_joint", [0, 0.8], [0.085]), "one of joint_widths_m for each"),
        (stroke("right_knuckle_joint", [0, -0.8], [0.085, 0]), "left_knuckle_joint does"),
        (stroke(None, [0, 0.8], [0.085, 0]), "needs gripper.joint"),
        ({"gripper.max_width_m": 0.14}, "more than the URDF's 0.085 m"),
        ({"robot.parked_joints": {"left_knuckle_joint": 0}}, "drives the gripper"),
        ({"robot.attachments": {"camera": BOX | {"link": "tpc"}}}, 'no link "tpc"'),
        ({"robot.attachments": {"palm": BOX}}, "is the name of a link"),
        ({"robot.attachments": {"palm_sc": BOX | {"link": "palm"}}}, "would be left out"),
        ({"robot.attachments": {"camera": BOX | {"radius": 0.1}}}, "has size, radius"),
        ({"robot.attachments": {"camera": BOX | {"center": [80, 0, 0]}}}, "not millimetres"),
        ({"robot.attachments": {"camera": BOX | {"orientation": [0, 0, 1.57, 0]}}}, "unit quaternion"),
        ({"robot.attachments": {"camera": BOX | {"size": None, "mesh": "none.stl"}}}, "there is no file"),
        ({"robot.attachments": {"camera": BOX}, "robot.ee_frame": "camera"}, "names an attachment"),
    ],
)
def test_a_slip_is_named(tmp_path, changes, said):
    with pytest.raises(PolicyError) as raised:
        checked(tmp_path, changes)
    assert said in str(raised.value)


def test_a_mesh_is_found_beside_the_policy_and_one_in_millimetres_needs_its_scale(tmp_path):
    (tmp_path / "tool.stl").write_text(ascii_stl(cube(40)))
    tool = {"link": "tcp", "center": [0.1, 0, 0], "mesh": "tool.stl"}
    with pytest.raises(PolicyError, match=r"mesh_scale: 0\.001"):
        checked(tmp_path, {"robot.attachments": {"tool": tool}})
    assert checked(tmp_path, {"robot.attachments": {"tool": tool | {"mesh_scale": 0.001}}}).urdf.attached == {"tool"}
