"""The messages that go to MoveIt, and the reading of those that come back."""

from dataclasses import replace

import pytest
from moveit_msgs.msg import AllowedCollisionEntry, AllowedCollisionMatrix, PlanningScene
from moveit_msgs.srv import GetMotionPlan
from shape_msgs.msg import SolidPrimitive
from trajectory_msgs.msg import JointTrajectoryPoint

from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.planning.requests import JointGoal, LineGoal, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.ros.moveit.mirror import Mirror
from armguard_mcp.ros.moveit.poses import matrix_of
from armguard_mcp.ros.moveit.requests import Requests, read_motion_plan
from support.ros_arm import fr3_policy

ROBOT = fr3_policy().robot
ARM = Arm(load_urdf(share_folder() / "urdf" / "fr3.urdf"), ROBOT.joint_names, ROBOT.base_frame, ROBOT.ee_frame)
FINGERS = ["fr3_finger_joint1", "fr3_finger_joint2"]
HOME = ROBOT.home_joint_positions
REQUEST = PlanRequest(HOME, JointGoal(HOME), velocity_scaling=0.2, acceleration_scaling=0.1, opening_m=0.06)
START = Requests(fr3_policy(), ARM).start_state(REQUEST, ROBOT.joint_names)
ZONES = [
    {"name": "slab", "center": [0.6, 0.4, 0.3], "size": [0.1, 0.2, 0.3], "orientation": [0.0, 0.0, 0.6, 0.8]},
    {"name": "post", "center": [0.6, -0.4, 0.3], "radius": 0.05, "height": 0.6, "exempt_links": ["fr3_hand"]},
    {"name": "lamp", "center": [0.6, 0.0, 0.8], "radius": 0.1},
]


@pytest.mark.parametrize(("opening_m", "finger_m"), [(0.06, 0.03), (0.0803, 0.04), (-1e-4, 0.0), (None, 0.04)])
def test_the_start_is_a_diff_with_the_measured_fingers_within_their_range(opening_m, finger_m):
    request = replace(REQUEST, opening_m=opening_m)
    state = Requests(fr3_policy(), ARM).start_state(request, [*ROBOT.joint_names, *FINGERS])
    assert state.is_diff and state.joint_state.name == [*ROBOT.joint_names, *FINGERS]
    assert list(state.joint_state.position) == pytest.approx([*HOME, finger_m, finger_m])


def test_no_joint_is_sent_that_moveits_model_lacks():
    assert START.joint_state.name == list(ROBOT.joint_names)
    with pytest.raises(RobotError, match="no joint fr3_joint1"):
        Requests(fr3_policy(), ARM).start_state(REQUEST, ["panda_joint1"])


def test_the_policys_keys_reach_the_requests():
    keys = {"pipeline_id": "ompl", "planner_id": "RRTstar", "planning_attempts": 3, "planning_time_s": 2.5}
    keys |= {"goal_joint_tolerance_rad": 0.002, "goal_position_tolerance_m": 0.003}
    keys |= {"goal_orientation_tolerance_rad": 0.004, "cartesian_avoid_collisions": False}
    policy = fr3_policy({f"ros2.{key}": value for key, value in keys.items()} | {"motion.cartesian_eef_step_m": 0.007})
    requests, goal = Requests(policy, ARM), PoseGoal((0.4, 0.1, 0.3))

    plan = requests.motion_plan(REQUEST, REQUEST.goal, START).motion_plan_request
    assert (plan.group_name, plan.pipeline_id, plan.planner_id) == ("fr3_arm", "ompl", "RRTstar")
    assert (plan.num_planning_attempts, plan.allowed_planning_time) == (3, 2.5)
    assert (plan.max_velocity_scaling_factor, plan.max_acceleration_scaling_factor) == (0.2, 0.1)
    assert {(j.tolerance_above, j.tolerance_below) for j in plan.goal_constraints[0].joint_constraints} == {
        (0.002,) * 2
    }

    (wanted,) = requests.motion_plan(REQUEST, goal, START).motion_plan_request.goal_constraints
    (place,), (turn,) = wanted.position_constraints, wanted.orientation_constraints
    assert {(part.header.frame_id, part.link_name) for part in (place, turn)} == {("fr3_link0", "fr3_hand_tcp")}
    assert list(place.constraint_region.primitives[0].dimensions) == [0.003]
    assert {getattr(turn, f"absolute_{axis}_axis_tolerance") for axis in "xyz"} == {0.004}
    assert turn.orientation.x == pytest.approx(1.0)  # the tool keeps pointing down

    line = requests.cartesian_path(REQUEST, LineGoal((goal,)), START)
    assert (line.header.frame_id, line.link_name, line.max_step) == ("fr3_link0", "fr3_hand_tcp", 0.007)
    assert not line.avoid_collisions
    assert Requests(fr3_policy(), ARM).cartesian_path(REQUEST, LineGoal((goal,)), START).avoid_collisions


def test_a_vanishing_scaling_is_not_sent_since_moveit_takes_zero_for_full_speed():
    crawl = replace(REQUEST, velocity_scaling=0.0, acceleration_scaling=1e-9)
    requests = Requests(fr3_policy(), ARM)
    plan = requests.motion_plan(crawl, crawl.goal, START).motion_plan_request
    for sent in (plan, requests.cartesian_path(crawl, LineGoal((PoseGoal((0.3, 0.0, 0.4)),)), START)):
        assert (sent.max_velocity_scaling_factor, sent.max_acceleration_scaling_factor) == (0.01, 0.01)


def test_a_trajectory_with_a_short_point_is_refused_and_one_without_rates_is_read():
    response = GetMotionPlan.Response()
    response.motion_plan_response.error_code.val = 1
    trajectory = response.motion_plan_response.trajectory.joint_trajectory
    trajectory.joint_names, trajectory.points = ROBOT.joint_names, [JointTrajectoryPoint(positions=HOME)]
    assert read_motion_plan(response).velocities_radps is None
    trajectory.points.append(JointTrajectoryPoint(positions=HOME[:6]))
    with pytest.raises(PlanningError, match="lacks positions"):
        read_motion_plan(response)


def mirror():
    return Mirror(fr3_policy({"workspace.keep_out": ZONES, "workspace.margin_m": 0.02}), ARM)


def allowed_with(matrix, name):
    row = matrix.entry_values[matrix.entry_names.index(name)].enabled
    return {other for other, allowed in zip(matrix.entry_names, row, strict=True) if allowed}


def test_zones_of_every_shape_and_the_floor_are_mirrored_with_the_margin():
    diff = mirror().diff(PlanningScene())
    assert diff.is_diff and diff.robot_state.is_diff
    slab, post, lamp, floor = diff.world.collision_objects
    assert [(found.primitives[0].type, list(found.primitives[0].dimensions)) for found in (slab, post, lamp)] == [
        (SolidPrimitive.BOX, pytest.approx([0.14, 0.24, 0.34])),
        (SolidPrimitive.CYLINDER, pytest.approx([0.64, 0.07])),
        (SolidPrimitive.SPHERE, pytest.approx([0.12])),
    ]
    assert matrix_of(slab.pose) == pytest.approx(pose_matrix(ZONES[0]["center"], ZONES[0]["orientation"]))
    assert floor.pose.position.z + floor.primitives[0].dimensions[2] / 2 == pytest.approx(0.01)  # the objects' margin
    assert allowed_with(diff.allowed_collision_matrix, post.id) == {"fr3_link0", "fr3_hand"}
    assert allowed_with(diff.allowed_collision_matrix, floor.id) == {"fr3_link0", "fr3_link1"}


def test_the_collision_matrix_keeps_its_defaults_loses_our_old_exemptions_and_is_sent_only_when_it_changes():
    lamp = "armguard:fr3_arm:zone:lamp"
    rows = [[False, True, True], [True, False, True], [True, True, True]]
    matrix = AllowedCollisionMatrix(
        entry_names=[lamp, "fr3_link7", "cloth"],
        entry_values=[AllowedCollisionEntry(enabled=row) for row in rows],
        default_entry_names=["cloth"],
        default_entry_values=[True],
    )
    sent = mirror().diff(PlanningScene(allowed_collision_matrix=matrix)).allowed_collision_matrix
    assert (sent.default_entry_names, list(sent.default_entry_values)) == (["cloth"], [True])
    assert allowed_with(sent, "cloth") == set(sent.entry_names)
    assert allowed_with(sent, "fr3_link7") == {"cloth"}
    assert mirror().diff(PlanningScene(allowed_collision_matrix=sent)).allowed_collision_matrix.entry_names == []
