import pytest

from armguard_mcp.envelope import Envelope
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import PolicyError, Problem, check_against_robot, load_policy
from support import CASES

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
    ("zone", "outcome"),
    [
        ({"min": [550, 350, 0], "max": [800, 550, 600]}, "refused"),
        ({"min": [55, 35, 0], "max": [80, 55, 60]}, "refused"),
        ({"center": [8, 0, 2], "size": [2, 2, 4]}, "refused"),
        ({"center": [500, 0, 200], "radius": 0.05}, "refused"),
        ({"center": [1.7e308, 1.7e308, 0], "radius": 1, "orientation": [0, 0, 0.3827, 0.9239]}, "refused"),
        ({"center": [1.65, 0.85, -0.35], "size": [0.05, 0.05, 0.7]}, "noted"),
        ({"center": [6, 0, 1], "size": [0.2, 8, 3]}, "noted"),
        ({"center": [3, 0, 0], "radius": 1.0}, "noted"),
        ({"center": [3, 0, 0], "radius": 0.1, "height": 5}, "noted"),
        ({"center": [2, 2, 0], "size": [5, 0.1, 0.1], "orientation": [0, 0, -0.3827, 0.9239]}, "noted"),
        ({"min": [1.0, -50, -50], "max": [50, 50, 50]}, "plain"),
        ({"center": [3, 0, 0], "radius": 2.0}, "plain"),
        ({"center": [3, 0, 0], "radius": 0.1, "height": 5, "orientation": [0, 0.7071, 0, 0.7071]}, "plain"),
        ({"center": [2, 2, 0], "size": [5, 0.1, 0.1], "orientation": [0, 0, 0.3827, 0.9239]}, "plain"),
    ],
)
def test_a_zone_beyond_reach_loads_with_a_note_unless_it_is_in_a_wrong_unit(sample, urdf, zone, outcome):
    changes = {"workspace.keep_out": [{"name": "far", **zone}], "workspace.touchable": []}
    if outcome == "refused":
        assert [problem.path for problem in misfits(sample, urdf, changes)] == ["workspace.keep_out.far"]
    else:
        policy = load_policy(sample, overrides=changes)
        notes = Envelope(policy, check_against_robot(policy, urdf)).notes
        assert any(note.startswith("far: beyond reach") for note in notes) == (outcome == "noted")


def test_an_endless_joints_limits_in_degrees_are_refused():
    file, urdf, limits = CASES / "endless.yaml", load_urdf(CASES / "endless.urdf"), "robot.joint_limits.j4"
    assert misfits(file, urdf) == []
    found = misfits(file, urdf, {f"{limits}.min": -180.0, f"{limits}.max": 180.0})
    assert [problem.path for problem in found] == [f"{limits}.min", f"{limits}.max"]
    assert all("not degrees" in problem.reason for problem in found)


@pytest.mark.parametrize("name", ["rail_as_joint.yaml", "rail_parked.yaml"])
def test_an_arm_on_a_rail_is_refused_as_such_and_loads_once_the_rail_is_fixed(name):
    urdf = load_urdf(CASES / "rail.urdf")
    (problem,) = misfits(CASES / name, urdf)
    assert '"slide"' in problem.reason and "Rails" in problem.reason and "not supported" in problem.reason
    assert misfits(CASES / "rail_parked.yaml", parse_urdf(urdf.xml.replace("prismatic", "fixed"))) == []


def test_moveits_joint_limits_get_one_message_pasted_or_as_a_file(problems, tmp_path):
    (tmp_path / "limits.yaml").write_text("joint_limits:\n  j1:\n    has_velocity_limits: true\n    max_velocity: 2\n")
    for file in (CASES / "moveit_limits.yaml", tmp_path / "limits.yaml"):
        (problem,) = problems(file)
        assert "MoveIt's joint_limits.yaml" in problem.reason and "armguard init --urdf" in problem.reason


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
