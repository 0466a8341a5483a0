import pytest

from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import PolicyError, Problem, check_against_robot, load_policy

SLIPS = [
    ("max: 1.5,", "max: 85,", "robot.joint_limits.fr3_joint2.max", "radians, not degrees"),
    ("{min: -1.5,", "{min: -1.7838,", "robot.joint_limits.fr3_joint2.min", "URDF's -1.7837 rad"),
    ("2.0, max_acc", "2.7, max_acc", "robot.joint_limits.fr3_joint1.max_velocity", "URDF's 2.62 rad/s"),
    ("ee_frame: fr3_hand_tcp", "ee_frame: fr3_hand_tpc", "robot.ee_frame", 'Did you mean "fr3_hand_tcp"?'),
    ("base_frame: fr3_link0", "base_frame: world", "robot.base_frame", 'no link "world"'),
    ("[fr3_joint1, fr3_joint2, fr3_joint3", "[fr3_joint3, fr3_joint2, fr3_joint1", "robot.joint_names", "in order"),
    ("fr3_link5, fr3_hand]", "fr3_link5, hand]", "robot.ignored_collision_pairs.0", 'no link "hand"'),
    ("[fr3_leftfinger,", "[fr3_left_finger,", "workspace.keep_out.fixture.exempt_links.0", '"fr3_leftfinger"'),
    ("urdf: null", "unchecked_links: [fr3_link8, fr3_hnd]", "robot.unchecked_links.1", 'Did you mean "fr3_hand"?'),
    ("urdf: null", "parked_joints: {fr3_finger_joint: 0}", "robot.parked_joints.fr3_finger_joint", "Did you mean"),
    ("urdf: null", "parked_joints: {fr3_hand_joint: 0}", "robot.parked_joints.fr3_hand_joint", "no moving joint"),
    ("urdf: null", "parked_joints: {fr3_joint1: 0}", "robot.parked_joints.fr3_joint1", "the arm's joints"),
    ("urdf: null", "parked_joints: {fr3_finger_joint1: 4}", "robot.parked_joints.fr3_finger_joint1", "0 to 0.04 m"),
    ("urdf: null", "parked_joints: {fr3_finger_joint2: 0}", "robot.parked_joints.fr3_finger_joint2", "Park that"),
    ("floor_z_m: -0.02", "floor_z_m: -20", "workspace.floor_z_m", "protect nothing"),
    ("floor_z_m: -0.02", "floor_z_m: 0.75", "workspace.floor_z_m", "above the TCP at home"),
    ("margin_m: 0.005", "margin_m: 5", "workspace.margin_m", "millimetres"),
    ("positions: [0.0,", "positions: [2.0,", "robot.home_joint_positions", "outside workspace.box"),
    ("step_m: 0.25", "step_m: 250", "motion.max_cartesian_step_m", "millimetres"),
    ("speed_mps: 0.2", "speed_mps: 200", "motion.max_tcp_speed_mps", "millimetres"),
    ("max_width_m: 0.07", "max_width_m: 0.081", "gripper.max_width_m", "URDF's 0.08 m"),
    ("speed_mps: 0.05", "speed_mps: 50", "gripper.max_speed_mps", "millimetres"),
]


@pytest.fixture(scope="module")
def urdf():
    return load_urdf(share_folder() / "urdf" / "fr3.urdf")


def misfits(file, urdf, overrides=None):
    try:
        check_against_robot(load_policy(file, overrides=overrides or {}), urdf)
    except PolicyError as error:
        return error.located(file).problems
    return []


@pytest.mark.parametrize(("old", "new", "path", "words"), SLIPS, ids=[slip[1] for slip in SLIPS])
def test_a_value_that_does_not_fit_the_robot_is_refused_with_its_line(edited, line_of, urdf, old, new, path, words):
    file = edited((old, new))
    (problem,) = misfits(file, urdf)
    assert (problem.path, problem.line) == (path, line_of(file, new))
    assert words in problem.reason


@pytest.mark.parametrize(
    ("zone", "in_reach"),
    [
        ({"min": [550, 350, 0], "max": [800, 550, 600]}, False),
        ({"min": [1.0, -50, -50], "max": [50, 50, 50]}, True),
        ({"center": [3, 0, 0], "radius": 1.0}, False),
        ({"center": [3, 0, 0], "radius": 2.0}, True),
        ({"center": [3, 0, 0], "radius": 0.1, "height": 5}, False),
        ({"center": [3, 0, 0], "radius": 0.1, "height": 5, "orientation": [0, 0.7071, 0, 0.7071]}, True),
        ({"center": [2, 2, 0], "size": [5, 0.1, 0.1], "orientation": [0, 0, 0.3827, 0.9239]}, True),
        ({"center": [2, 2, 0], "size": [5, 0.1, 0.1], "orientation": [0, 0, -0.3827, 0.9239]}, False),
        ({"center": [1.7e308, 1.7e308, 0], "radius": 1, "orientation": [0, 0, 0.3827, 0.9239]}, False),
    ],
)
def test_a_zone_is_refused_only_if_all_of_it_is_beyond_reach(sample, urdf, zone, in_reach):
    found = misfits(sample, urdf, {"workspace.keep_out": [{"name": "far", **zone}]})
    assert [problem.path for problem in found] == ([] if in_reach else ["workspace.keep_out.far"])


def test_a_box_in_millimetres_is_refused_even_though_it_holds_the_home_position(sample, urdf):
    (problem,) = misfits(sample, urdf, {"workspace.box": {"min": [-800, -800, 0], "max": [800, 800, 900]}})
    assert problem.path == "workspace.box"


def test_a_missing_joint_hides_no_fault_that_can_be_found_without_it(edited, urdf):
    file = edited(("fr3_joint7]", "fr3_wrist]"), ("fr3_joint7:", "fr3_wrist:"), ("max: 1.5,", "max: 85,"))
    paths = [problem.path for problem in misfits(file, urdf)]
    assert paths == ["robot.joint_names.6", "robot.joint_limits.fr3_joint2.max"]


def test_a_problem_found_elsewhere_gets_the_line_of_its_zone_by_name_or_index(edited, line_of):
    file = edited(("name: post", "name: post no. 2"))
    paths = ["workspace.keep_out.post no. 2", "workspace.keep_out.2", "workspace.keep_out.post no. 2.exempt_links"]
    error = PolicyError([Problem(path, "holds a link at home") for path in paths]).located(file)
    assert {problem.line for problem in error.problems} == {line_of(file, "name: post")}
    assert str(error).startswith(f"{file}: invalid policy (3 error(s))\n")
