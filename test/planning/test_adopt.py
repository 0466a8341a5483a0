from dataclasses import replace

import numpy as np
import pytest

from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, LineGoal, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.policy import check_against_robot, load_policy
from support import CASES

CORNER = LineGoal((PoseGoal((0.4, 0.0, 0.487)), PoseGoal((0.4, 0.1, 0.487))))


@pytest.fixture
def turn(fr3):
    return fr3.request(JointGoal(fr3.home_but(0, 0.3)))


def bang_bang(fr3, acceleration):
    """Joint 1 by 0.3 rad, timed as MoveIt does it: time-optimal, then sampled every 0.1 s."""
    half_s = np.sqrt(0.3 / acceleration)
    times = np.append(np.arange(0, 2 * half_s, 0.1), 2 * half_s)
    left, rising = 2 * half_s - times, times < half_s
    q, qd, qdd = np.zeros((3, len(times), 7))
    q[:, 0] = np.where(rising, acceleration * times**2 / 2, 0.3 - acceleration * left**2 / 2)
    qd[:, 0] = acceleration * np.minimum(times, left)
    qdd[:, 0] = np.where(rising, acceleration, -acceleration)
    return Trajectory(fr3.arm.joint_names, times, fr3.home + q, qd, qdd)


def untimed(fr3, positions):
    return Trajectory(fr3.arm.joint_names, np.zeros(len(positions)), np.array(positions))


def points_along(fr3, goal):
    trajectory = fr3.plan(goal).trajectory
    return trajectory.sample(np.union1d(np.linspace(0, trajectory.duration_s, 60), trajectory.times_s))[0]


def test_a_sound_trajectory_is_judged_as_it_is(fr3, turn):
    given = bang_bang(fr3, 0.1)
    planned = fr3.pipeline.adopt(turn, given)
    assert (planned.verdict.violations, planned.notes) == ((), ())
    assert np.array_equal(planned.trajectory.times_s, given.times_s.round(9))  # ROS carries whole nanoseconds
    assert np.array_equal(planned.trajectory.positions_rad, given.positions_rad)


def test_joints_are_matched_by_name(fr3, turn):
    given = bang_bang(fr3, 0.1)
    arrays = (values[:, ::-1] for values in (given.positions_rad, given.velocities_radps, given.accelerations_radps2))
    planned = fr3.pipeline.adopt(turn, Trajectory(given.joint_names[::-1], given.times_s, *arrays))
    assert np.array_equal(planned.trajectory.positions_rad, given.positions_rad)


def test_a_residual_final_velocity_is_zeroed_and_a_real_one_refused(fr3, turn):
    given = bang_bang(fr3, 0.1)
    given.velocities_radps[-1, 0] = 5e-5
    planned = fr3.pipeline.adopt(turn, given)
    assert not planned.verdict.violations and not planned.trajectory.velocities_radps[-1].any()
    given.velocities_radps[-1, 0] = 0.1
    with pytest.raises(PlanningError, match=r"ends with fr3_joint1 moving at 0\.1 rad/s"):
        fr3.pipeline.adopt(turn, given)


def test_a_spline_that_overshoots_a_little_between_its_points_is_slowed_without_a_note(fr3, turn):
    request, given = replace(turn, velocity_scaling=0.3), bang_bang(fr3, 1.45)
    assert np.abs(given.accelerations_radps2).max() < 1.5 and fr3.peaks(given)[1] > 0.11
    planned = fr3.pipeline.adopt(request, given)
    assert not planned.verdict.violations and not planned.notes
    assert 1 < planned.trajectory.duration_s / given.duration_s < 1.1
    assert 0.09 < fr3.peaks(planned.trajectory)[1] <= 0.1


def test_one_bad_segment_does_not_slow_the_whole_motion(fr3, turn):
    given = bang_bang(fr3, 0.1)
    given.times_s[-1] = given.times_s[-2] + 1e-6
    planned = fr3.pipeline.adopt(turn, given)
    assert not planned.verdict.violations and planned.trajectory.duration_s < 2


@pytest.mark.parametrize("times", [np.zeros(36), np.arange(36) // 2 * 0.1, np.arange(36.0)[::-1]])
def test_unusable_times_are_replaced(fr3, turn, times):
    planned = fr3.pipeline.adopt(turn, replace(bang_bang(fr3, 0.1), times_s=times))
    assert not planned.verdict.violations and "timed afresh" in planned.notes[0]
    assert (np.array(fr3.peaks(planned.trajectory)) <= (0.1, 0.1, 0.25)).all()
    assert planned.trajectory.duration_s < 2


@pytest.mark.parametrize("count", [1, 3])
def test_points_that_go_nowhere_are_the_null_move(fr3, count):
    planned = fr3.pipeline.adopt(fr3.request(JointGoal(tuple(fr3.home))), untimed(fr3, [fr3.home] * count))
    assert planned.trajectory.times_s.tolist() == [0.0] and not planned.verdict.violations


def test_a_start_within_tolerance_becomes_the_measured_one(fr3, turn):
    start = fr3.home_but(2, 0.001)
    planned = fr3.pipeline.adopt(replace(turn, start_rad=start), bang_bang(fr3, 0.1))
    assert np.array_equal(planned.trajectory.positions_rad[0], start) and not planned.verdict.violations


def test_a_motion_from_or_to_elsewhere_is_refused(fr3, turn):
    for request, reason in (
        (replace(turn, start_rad=fr3.home_but(2, 0.05)), "starts with fr3_joint3 0.05 rad from"),
        (replace(turn, goal=JointGoal(fr3.home_but(0, 0.4))), "ends with fr3_joint1 0.1 rad from its goal"),
        (replace(turn, goal=PoseGoal((0.4, 0.0, 0.5))), "rad from the goal"),
    ):
        with pytest.raises(PlanningError, match=reason):
            fr3.pipeline.adopt(request, bang_bang(fr3, 0.1))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"joint_names": ("a",) * 7}, "not for the joints"),
        ({"times_s": np.zeros(0)}, "has 0 points"),
        ({"times_s": np.full(36, np.nan)}, "times are"),
        ({"positions_rad": np.full((36, 7), np.inf)}, "positions are"),
        ({"velocities_radps": np.zeros((35, 7))}, "velocities are"),
    ],
)
def test_a_malformed_trajectory_is_refused(fr3, turn, change, reason):
    with pytest.raises(PlanningError, match=reason):
        fr3.pipeline.adopt(turn, replace(bang_bang(fr3, 0.1), **change))


def test_a_faithful_line_is_adopted_timed_or_not(fr3):
    for given in (fr3.plan(CORNER).trajectory, untimed(fr3, points_along(fr3, CORNER))):
        planned = fr3.pipeline.adopt(fr3.request(CORNER), given)
        assert not planned.verdict.violations and planned.conditions.cartesian
        assert planned.trajectory.duration_s < 1.5 * fr3.plan(CORNER).trajectory.duration_s
        corners = [fr3.home_m, *(waypoint.position_m for waypoint in CORNER.waypoints)]
        assert fr3.distance_from_lines_m(planned.trajectory, corners) < 0.0005


def test_a_line_that_stops_short_is_refused(fr3):
    with pytest.raises(PlanningError, match=r"infeasible straight line: .* ends at"):
        fr3.pipeline.adopt(fr3.request(CORNER), untimed(fr3, points_along(fr3, CORNER)[:40]))


def test_a_joint_flip_is_refused(fr3):
    points = points_along(fr3, CORNER)
    points[20:25, 6] += 1.0
    with pytest.raises(PlanningError, match=r"fr3_joint7 flips by 1(\.\d+)? rad"):
        fr3.pipeline.adopt(fr3.request(CORNER), untimed(fr3, points))


@pytest.mark.parametrize(
    ("driven", "waypoint"),
    [
        ([(0.39, 0.0, 0.487), (0.4, 0.01, 0.487), (0.4, 0.1, 0.487)], 1),
        ([(0.4, 0.0, 0.487), (0.4, 0.05, 0.492), (0.4, 0.1, 0.487)], 2),
        ([(0.4, 0.0, 0.487), (0.4, 0.12, 0.487), (0.4, 0.1, 0.487)], 2),
    ],
    ids=["cut corner", "bulge", "overshoot"],
)
def test_a_departure_from_the_lines_is_refused(fr3, driven, waypoint):
    given = fr3.plan(LineGoal(tuple(map(PoseGoal, driven)))).trajectory
    with pytest.raises(PlanningError, match=f"leaves the line .* waypoint {waypoint} of 2"):
        fr3.pipeline.adopt(fr3.request(CORNER), given)


def test_a_there_and_back_line_cannot_be_answered_by_standing_still(fr3):
    goal = LineGoal((PoseGoal((0.4, 0.0, 0.487)), PoseGoal(tuple(fr3.home_m))))
    with pytest.raises(PlanningError, match="waypoint 1 of 2"):
        fr3.pipeline.adopt(fr3.request(goal), untimed(fr3, [fr3.home]))


def test_an_adopted_motion_into_a_zone_is_rejected(fr3):
    goal = PoseGoal((0.62, 0.42, 0.30))
    assert "KEEP_OUT" in fr3.codes(fr3.pipeline.adopt(fr3.request(goal), fr3.plan(goal).trajectory))


def test_an_endless_joint_that_the_planner_wrapped_goes_on_from_where_it_is():
    policy = load_policy(CASES / "endless.yaml")
    pipeline = Pipeline(policy, arm := check_against_robot(policy, load_urdf(policy.robot.urdf)))
    postures = np.tile(policy.robot.home_joint_positions, (3, 1))
    postures[:, 3] = 3.3, 3.15, 3.0
    request = PlanRequest(tuple(postures[0]), JointGoal(tuple(postures[-1])), 0.1, 0.1)
    postures[:2, 3] -= 2 * np.pi
    adopted = pipeline.adopt(request, Trajectory(arm.joint_names, np.zeros(3), postures)).trajectory
    assert adopted.positions_rad[[0, -1], 3] == pytest.approx([3.3, 3.0]) and np.ptp(adopted.positions_rad[:, 3]) < 0.31
