from array import array

import pytest

from armguard_mcp.paths import share_folder
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.policy.parameters import leaves


@pytest.fixture(params=["sample", "fr3.yaml", "read_only.yaml"])
def any_policy(request, sample):
    return sample if request.param == "sample" else share_folder() / "config" / request.param


def values(policy):
    return {leaf.name: leaf.value for leaf in leaves(policy)}


def test_every_leaf_is_described_and_fits_a_ros_parameter(any_policy):
    for name, value, description in leaves(load_policy(any_policy)):
        kinds = {type(item) for item in value} if isinstance(value, list) else {type(value)}
        assert len(kinds) == 1 and kinds <= {bool, int, float, str}, name
        assert description, name


def test_passing_all_leaves_back_gives_the_same_policy(any_policy):
    policy = load_policy(any_policy)
    assert load_policy(any_policy, overrides=values(policy)) == policy


def test_the_leaves_of_one_policy_turn_another_into_it(sample):
    wanted = load_policy(sample, overrides={"workspace.keep_out": "[]", "rate_limits.per_tool.camera_snapshot": 20})
    assert load_policy(bundled_policy_path(), overrides=values(wanted) | {"workspace.keep_out": []}) == wanted


def test_parked_joints_are_parameters_that_add_to_the_files_own(sample, edited):
    policy = load_policy(
        edited(("urdf: null", "parked_joints: {hinge: 1.5}")), overrides={"robot.parked_joints.rail": "0.2"}
    )
    assert policy.robot.parked_joints == {"hinge": 1.5, "rail": 0.2}
    assert load_policy(sample, overrides=values(policy)) == policy


def test_leaves_have_dotted_names_and_spell_out_what_a_parameter_cannot_hold(sample):
    found = values(load_policy(sample))
    assert found["workspace.keep_out.shelf.min"] == [0.5, 0.3, 0.0]
    assert found["robot.joint_limits.fr3_joint2.max_acceleration"] == 10.0
    assert found["rate_limits.per_tool.execute_plan"] == 6
    assert found["robot.urdf"] == "null"
    assert found["workspace.keep_out.shelf.exempt_links"] == "[]"
    assert found["robot.ignored_collision_pairs"] == ['["fr3_link5", "fr3_hand"]']
    assert "workspace.keep_out.shelf.radius" not in found


@pytest.mark.parametrize(
    ("name", "given", "effective"),
    [
        ("force.max_contact_force_n", 30, 30.0),
        ("force.max_contact_force_n", "3e1", 30.0),
        ("perception.max_image_width", 100.0, 100),
        ("dry_run", "false", False),
        ("robot.name", "007", "007"),
        ("workspace.floor_z_m", "null", "null"),
        ("workspace.floor_z_m", None, "null"),
        ("ros2.wrench_topic", "null", "null"),
        ("workspace.keep_out.shelf.min", array("q", [0, 0, 0]), [0.0, 0.0, 0.0]),
        ("workspace.keep_out.shelf.min", "[0.1, 0, 0]", [0.1, 0.0, 0.0]),
        ("workspace.keep_out.shelf.orientation", (1, 0, 0, 0), [1.0, 0.0, 0.0, 0.0]),
        ("controllers.allowlist", [""], "[]"),
        ("rate_limits.per_tool.gripper_move", 3, 3),
        ("robot.parked_joints.left/door.hinge", 1, 1.0),
    ],
)
def test_an_override_takes_values_as_ros_gives_them(sample, name, given, effective):
    assert repr(values(load_policy(sample, overrides={name: given}))[name]) == repr(effective)


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("force.max_contact_force", 30, 'Did you mean "force.max_contact_force_n"?'),
        ("workspace.keep_out.shelve.min", [0, 0, 0], 'Did you mean "workspace.keep_out.shelf.min"?'),
        ("rate_limits.per_tool.execute", 1, "execute_plan"),
        ("force.max_contact_force_n", True, "must be a number"),
        ("force.max_contact_force_n", float("inf"), "finite"),
        ("workspace.floor_z_m", "", "must be a number"),
        ("workspace.floor_z_m", "# 0.1", "must be a number"),
        ("motion.default_velocity_scaling", 0.9, "above max_velocity_scaling"),
    ],
)
def test_a_bad_override_is_blamed_on_the_override_and_not_on_a_line(sample, problems, name, given, words):
    (problem,) = problems(sample, overrides={name: given})
    assert (problem.path, problem.line, problem.source) == (name, None, "override")
    assert words in problem.reason


def test_overriding_leaves_an_aliased_twin_and_the_callers_data_alone(edited):
    file = edited(("joint3: {", "joint3: &wide {"), ("{min: -2.5, max: 2.5, max_velocity: 2.5}", "*wide"))
    box = {"min": [0, 0, 0], "max": [1, 1, 1]}
    overrides = {"workspace.box.max": [2, 2, 2], "workspace.box": box, "robot.joint_limits.fr3_joint3.max": 1}
    policy = load_policy(file, overrides=overrides)
    assert (policy.robot.joint_limits["fr3_joint3"].max, policy.robot.joint_limits["fr3_joint5"].max) == (1, 2.5)
    assert (policy.workspace.box.max, box["max"]) == ((2, 2, 2), [1, 1, 1])


@pytest.mark.parametrize("text", ["domain_id: 3\nplanner: builtin", "ros2:\n  domain_id: 3\n  planner: builtin"])
def test_a_ros2_config_replaces_single_keys_and_overrides_beat_it(sample, tmp_path, text):
    (tmp_path / "ros.yaml").write_text(text)
    ros2 = load_policy(sample, ros2_config=tmp_path / "ros.yaml", overrides={"ros2.domain_id": 4}).ros2
    assert (ros2.namespace, ros2.planner, ros2.domain_id) == ("bench", "builtin", 4)


def test_an_error_in_a_ros2_config_names_that_file_and_its_line(sample, tmp_path, problems):
    config = tmp_path / "ros.yaml"
    assert "cannot be read" in problems(sample, ros2_config=config)[0].reason
    config.write_text("planner: builtin\ndomain_id: 999\nplanner: moveit\nwrench_topic:\n")
    assert [str(problem) for problem in problems(sample, ros2_config=config)] == [
        f"ros2.domain_id: must be at most 232, not 999 (line 2 of {config})",
        f"ros2.planner: duplicate key, first given on line 1. Keep only one (line 3 of {config})",
        f"ros2.wrench_topic: has no value. Give one, or write `null` if there is to be none (line 4 of {config})",
    ]
