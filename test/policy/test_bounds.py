"""No number of the policy can be so large that it switches a protection off."""

import pytest

from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import PolicyError, bundled_policy_path, check_against_robot, load_policy
from armguard_mcp.policy.layout import root_key
from armguard_mcp.policy.parameters import leaves
from support.policies import write_policy

# Every other number needs a bound in the schema itself.
BOUND_BY_THE_ROBOT = {
    "robot.joint_limits.*.min": "robot.joint_limits.fr3_joint1.min",
    "robot.joint_limits.*.max": "robot.joint_limits.fr3_joint1.max",
    "robot.home_joint_positions.*": "robot.home_joint_positions",
    "robot.parked_joints.*": "robot.parked_joints.fr3_finger_joint1",
    "workspace.box.min.*": "workspace.box.min",
    "workspace.box.max.*": "workspace.box.max",
    "workspace.floor_z_m": "workspace.floor_z_m",
    "workspace.margin_m": "workspace.margin_m",
    "motion.max_cartesian_step_m": "motion.max_cartesian_step_m",
    "gripper.min_width_m": "gripper.min_width_m",
    "gripper.max_width_m": "gripper.max_width_m",
}
# So are these, which the bundled policy lacks. Each is given too large a value.
ON_THE_HAND = {"link": "fr3_hand", "center": [0, 0, 0]}
SHAPES = {
    "center.*": {"center": [100, 0, 0], "radius": 0.01},
    "orientation.*": {"orientation": [100, 0, 0, 0], "size": [0.01] * 3},
    "size.*": {"size": [100] * 3},
    "radius": {"radius": 100},
    "height": {"radius": 0.01, "height": 100},
    "mesh_scale": {"mesh": "package://armguard_mcp/urdf/meshes/fr3_hand.obj", "mesh_scale": 100},
}
STROKE = {
    "gripper.joint": "fr3_finger_joint1",
    "gripper.joint_positions": [0, 0.04],
    "gripper.joint_widths_m": [0, 0.08],
}
OPTIONAL = {f"robot.attachments.*.{key}": {"robot.attachments": {"tool": ON_THE_HAND | SHAPES[key]}} for key in SHAPES}
OPTIONAL |= {f"{key}.*": STROKE | {key: [0, 100]} for key in ("gripper.joint_positions", "gripper.joint_widths_m")}
# A larger zone is a stricter one, a region lies within the box, and an argument has its action's own unit.
UNBOUNDED = ("workspace.keep_out.", "workspace.slow_zones.", "skills.*.region.", "skills.*.arguments.")


def numbers(key, name=""):
    if key.kind == "float":
        yield name.lstrip("."), key
    for step, child in (key.children or ({"*": key.item} if key.item else {})).items():
        yield from numbers(child, f"{name}.{step}")


def test_every_number_has_an_upper_bound():
    open_ended = {name for name, key in numbers(root_key()) if not any(bound[0] in "≤<" for bound in key.bounds)}
    assert {name for name in open_ended if not name.startswith(UNBOUNDED)} == {*BOUND_BY_THE_ROBOT, *OPTIONAL}


@pytest.mark.parametrize("huge", [100.0, -100.0])
@pytest.mark.parametrize("name", BOUND_BY_THE_ROBOT.values())
def test_the_robot_bounds_the_rest(name, huge):
    usual = {leaf.name: leaf.value for leaf in leaves(load_policy(bundled_policy_path()))}.get(name)
    overrides = {name: [huge] * len(usual) if isinstance(usual, list) else huge}
    urdf = load_urdf(share_folder() / "urdf" / "fr3.urdf")
    with pytest.raises(PolicyError) as caught:
        check_against_robot(load_policy(bundled_policy_path(), overrides=overrides), urdf)
    assert any(problem.path.split(".")[:2] == name.split(".")[:2] for problem in caught.value.problems)


@pytest.mark.parametrize("name", OPTIONAL)
def test_the_robot_bounds_attachments_and_strokes(tmp_path, name):
    urdf = load_urdf(share_folder() / "urdf" / "fr3.urdf")
    with pytest.raises(PolicyError) as caught:
        check_against_robot(load_policy(write_policy(tmp_path / "policy.yaml", OPTIONAL[name])), urdf)
    section = "gripper.joint" if name.startswith("gripper") else "robot.attachments.tool"
    assert any(problem.path.startswith(section) for problem in caught.value.problems)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("ros2.heartbeat_timeout_s", 300, "must be at most 2 s, not 300. If that is milliseconds, write 0.3"),
        ("ros2.heartbeat_timeout_s", 10, "must be at most 2 s, not 10"),
        ("motion.stop_timeout_s", 400, "must be at most 2 s, not 400. If that is milliseconds, write 0.4"),
        ("motion.stop_timeout_s", 10, "must be at most 2 s, not 10"),
        ("ros2.gateway_lease_s", 400, "write 0.4"),
        ("force.max_contact_force_n", 25000, "at most 500 N, not 25000. If that is millinewtons, write 25"),
        ("force.max_contact_torque_nm", 5000, "If that is newton-millimetres, write 5"),
        ("force.max_joint_torques_nm", [9, 9, 9, 9, 9, 9, 9000], "at most 1000 N·m, not 9000"),
        ("motion.max_tcp_speed_mps", 250, "If that is millimetres a second, write 0.25"),
        ("motion.path_tolerance_rad", 0.9, "If that is degrees, write 0.0157"),
        ("robot.joint_limits.fr3_joint1.max_acceleration", 860, "If that is degrees, write 15"),
        ("ros2.goal_position_tolerance_m", 1, "If that is millimetres, write 0.001"),
    ],
)
def test_a_value_past_its_bound_is_told_the_likely_unit(problems, name, value, reason):
    (problem,) = problems(bundled_policy_path(), overrides={name: value})
    assert problem.path.startswith(name) and reason in problem.reason


def test_a_conversion_that_would_be_refused_too_is_not_suggested(problems):
    (problem,) = problems(bundled_policy_path(), overrides={"motion.stop_timeout_s": 400000})
    assert problem.reason == "must be at most 2 s, not 400000"
