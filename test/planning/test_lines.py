import numpy as np
import pytest

from armguard_mcp.model.rotations import quaternion_xyzw, rotation_from_vector, rotation_vector
from armguard_mcp.planning.caps import RAMP_S
from armguard_mcp.planning.requests import LineGoal, PlanningError, PoseGoal


def through(*points):
    return LineGoal(tuple(PoseGoal(tuple(point)) for point in points))


@pytest.mark.parametrize("name", ["fr3", "six_joints"])
def test_random_lines_stay_within_half_a_millimetre_and_the_caps(name, request):
    bench, rng = request.getfixturevalue(name), np.random.default_rng(3)
    q = bench.home
    for _ in range(30):
        corners = [bench.arm.tcp_pose(q)[:3, 3], *(bench.home_m + rng.uniform(-0.05, 0.05, (2, 3)))]
        velocity, acceleration = rng.uniform(0.02, 0.3, 2)
        planned = bench.plan(through(*corners[1:]), q, velocity=velocity, acceleration=acceleration)
        assert not planned.verdict.violations
        assert bench.distance_from_lines_m(planned.trajectory, corners) < 0.0005
        assert (np.array(bench.peaks(planned.trajectory)) <= (velocity, acceleration, 0.25)).all()
        assert not planned.trajectory.velocities_radps[-1].any()
        q = planned.trajectory.positions_rad[-1]
        assert bench.arm.tcp_pose(q)[:3, 3] == pytest.approx(corners[-1], abs=1e-6)


def test_a_path_keeps_its_corners_and_takes_the_sum_of_its_legs(fr3):
    corners = fr3.home_m + np.array([[0.1, 0, 0], [0.1, 0.08, 0], [0.1, 0.08, -0.1]])
    whole = fr3.plan(through(*corners)).trajectory
    stops = fr3.arm.tcp_pose(whole.positions_rad[~whole.velocities_radps.any(axis=1)])[1:, :3, 3]
    assert stops == pytest.approx(corners, abs=1e-6)
    q, total_s = fr3.home, 0.0
    for corner in corners:
        leg = fr3.plan(through(corner), q).trajectory
        q, total_s = leg.positions_rad[-1], total_s + leg.duration_s
    assert whole.duration_s == pytest.approx(total_s, rel=0.01)


def test_a_line_runs_near_the_speed_cap_when_the_joints_allow(fr3):
    planned = fr3.plan(through(fr3.home_m + np.array([0, 0.28, 0])), velocity=0.3, acceleration=0.3)
    assert 0.28 / 0.25 < planned.trajectory.duration_s < 1.4 * 0.28 / 0.25 + 1.5 * RAMP_S  # the ramps


def test_the_tool_turns_about_one_axis_and_later_waypoints_keep_the_turn(fr3):
    start = fr3.arm.tcp_pose(fr3.home)[:3, :3]
    turned = rotation_from_vector((0.4, 0.0, 0.0)) @ start
    goal = LineGoal((PoseGoal(tuple(fr3.home_m), tuple(quaternion_xyzw(turned))), PoseGoal((0.4, 0.0, 0.45))))
    planned = fr3.plan(goal)
    assert planned.final_tcp_pose[:3, :3] == pytest.approx(turned, abs=1e-6)
    poses = fr3.arm.tcp_pose(fr3.states(planned.trajectory)[0][::30])
    assert np.abs([rotation_vector(pose[:3, :3] @ start.T)[1:] for pose in poses]).max() < 1e-3
    assert fr3.distance_from_lines_m(planned.trajectory, [fr3.home_m, (0.4, 0.0, 0.45)]) < 0.0005


def test_fifty_waypoints_take_few_points_each(fr3):
    planned = fr3.plan(through(*(fr3.home_m + np.array([0.004 * i, 0.003 * (i % 2), 0]) for i in range(1, 51))))
    assert not planned.verdict.violations and len(planned.trajectory.times_s) <= 200


def test_a_line_over_the_length_cap_is_rejected(fr3):
    assert "CARTESIAN_STEP_TOO_LARGE" in fr3.codes(fr3.plan(through((0.45, 0.3, 0.35))))


def test_a_line_through_a_zone_is_rejected_and_never_bent(bench_with):
    bench = bench_with({"workspace.keep_out": [{"name": "ball", "center": [0.45, 0.0, 0.49], "radius": 0.01}]})
    planned = bench.plan(through((0.58, 0.0, 0.487)))
    assert "KEEP_OUT" in bench.codes(planned)
    assert bench.distance_from_lines_m(planned.trajectory, [bench.home_m, (0.58, 0.0, 0.487)]) < 0.0005


def test_a_line_out_of_reach_says_where_it_ends(fr3):
    with pytest.raises(PlanningError, match=r"infeasible straight line: .* reach at \(0.7\d*, .* waypoint 2 of 2"):
        fr3.plan(through((0.4, 0.0, 0.5), (1.0, 0.0, 0.5)))


def test_a_line_into_a_joint_limit_names_the_joint(bench_with):
    stiff = bench_with({"robot.joint_limits.fr3_joint4.max": -2.0})
    with pytest.raises(PlanningError, match=r"fr3_joint4 reaches its limit of -2 rad at .*% of the way"):
        stiff.plan(through((0.55, 0.0, 0.55)))


def test_an_absurdly_long_line_is_refused_with_its_length(fr3):
    with pytest.raises(PlanningError, match=r"also 1e\+300 m long, and the policy allows 0.3 m"):
        fr3.plan(through((1e300, 0.0, 0.5)))


def test_a_path_many_times_too_long_is_judged_only_in_part(fr3):
    planned = fr3.plan(through(*[(0.4, 0.25 * (-1) ** i, 0.4) for i in range(50)]), velocity=0.3, acceleration=0.3)
    assert "CARTESIAN_STEP_TOO_LARGE" in fr3.codes(planned)
    assert planned.notes == (
        "the whole path is 24.8 m long, and the policy allows 0.3 m, so it was judged only up to waypoint 3",
    )


def test_the_drift_toward_home_gives_way_rather_than_make_a_line_a_large_motion(fr3):
    start = (1.7, -0.9, -0.8, -2.1, 0.0, 1.6, 0.8)
    assert not fr3.plan(through(fr3.arm.tcp_pose(start)[:3, 3] + np.array([0, 0, 0.2])), start).verdict.violations
