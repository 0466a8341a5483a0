import math

import numpy as np
import pytest

from armguard_mcp.envelope.fidelity import Fidelity
from armguard_mcp.model.blends import tool_paths
from armguard_mcp.model.goals import pose_error
from armguard_mcp.model.rotations import pose_matrix, quaternion_xyzw, rotation_from_vector
from armguard_mcp.planning.requests import LineGoal, PoseGoal

ELBOW_M = np.array([[0.1, 0.0, 0.0], [0.1, 0.1, 0.0]])


@pytest.fixture(scope="module")
def long_lines(bench_with):
    return bench_with({"motion.max_cartesian_step_m": 1.3, "motion.max_joint_step_rad": 4.0})


def through(bench, offsets_m, blend_m):
    return LineGoal(tuple(PoseGoal(tuple(bench.home_m + offset)) for offset in offsets_m), blend_m)


def stops_m(bench, planned):
    trajectory = planned.trajectory
    at_rest = trajectory.positions_rad[~trajectory.velocities_radps.any(axis=1)]
    return bench.arm.tcp_pose(at_rest)[1:-1, :3, 3] - bench.home_m


def mismatch(bench, goal, planned):
    return Fidelity(bench.policy, bench.arm).mismatch(goal, planned.trajectory)


@pytest.mark.parametrize("radius_m", [0.05, 0.1])
def test_a_circle_of_36_points_is_one_even_stroke(long_lines, radius_m):
    angles = np.arange(1, 37) * math.tau / 36
    goal = through(long_lines, radius_m * np.column_stack((1 - np.cos(angles), np.sin(angles), 0 * angles)), 0.01)
    planned = long_lines.plan(goal)
    assert not planned.verdict.rejected and mismatch(long_lines, goal, planned) is None
    tcp_m = long_lines.tcp_m(planned.trajectory) - long_lines.home_m - (radius_m, 0, 0)
    assert np.hypot(np.hypot(*tcp_m[:, :2].T) - radius_m, tcp_m[:, 2]).max() < 0.0006
    steps_m = np.linalg.norm(np.diff(tcp_m, axis=0), axis=1)
    assert steps_m[300:-300].min() > 0.5 * steps_m.max()
    assert planned.trajectory.duration_s < long_lines.plan(LineGoal(goal.waypoints)).trajectory.duration_s / 2


@pytest.mark.parametrize(("asked_m", "radius_m"), [(0.004, 0.004), (0.03, 0.03), (1.0, 0.05)])
def test_a_blend_cuts_a_right_angle_by_as_much_as_its_parabola(fr3, asked_m, radius_m):
    planned = fr3.plan(through(fr3, ELBOW_M, asked_m))
    gaps_m = np.linalg.norm(fr3.tcp_m(planned.trajectory) - fr3.home_m - ELBOW_M[0], axis=1)
    assert gaps_m.min() == pytest.approx(radius_m * math.sqrt(2) / 4, abs=3e-4)
    assert not len(stops_m(fr3, planned))


@pytest.mark.parametrize(
    ("asked_m", "driven_m", "passes"),
    [(0.03, 0.03, True), (0.03, 0.04, False), (0.03, 0.02, False), (0.03, 0.0, False), (0.0, 0.01, False)],
)
def test_only_the_blend_that_was_asked_for_passes(fr3, asked_m, driven_m, passes):
    why = mismatch(fr3, through(fr3, ELBOW_M, asked_m), fr3.plan(through(fr3, ELBOW_M, driven_m)))
    assert why is None if passes else "leaves the line" in why


def test_a_blended_loop_cannot_be_answered_by_standing_still(fr3):
    loop = through(fr3, [(0.03, 0, 0), (0.03, 0.03, 0), (0, 0, 0)], 0.02)
    assert "waypoint 1 of 3" in mismatch(fr3, loop, fr3.plan(through(fr3, [(0, 0, 0)], 0.02)))


def test_the_tool_stops_at_a_repeated_waypoint_and_where_it_doubles_back(fr3):
    offsets_m = np.array([(0.04, 0, 0), (0.04, 0, 0), (0.04, 0.04, 0), (0.08, 0.04, 0), (0.05, 0.04, 0)])
    planned = fr3.plan(goal := through(fr3, offsets_m, 0.01))
    assert stops_m(fr3, planned) == pytest.approx(offsets_m[[0, 3]], abs=1e-6)
    assert mismatch(fr3, goal, planned) is None


def test_the_blend_is_judged_and_not_the_corner(bench_with):
    inside_the_corner = {"name": "pin", "center": [0.307 + 0.0375, 0.15 - 0.0375, 0.487], "radius": 0.002}
    bench = bench_with({"workspace.keep_out": [inside_the_corner], "motion.max_cartesian_step_m": 1.0})
    way = [(0.0, -0.15, 0.0), (0.0, 0.15, 0.0), (0.3, 0.15, 0.0)]
    square, rounded = (bench.plan(through(bench, way, blend_m), opening_m=0.0) for blend_m in (0.0, 0.15))
    assert "KEEP_OUT" not in bench.codes(square) and "KEEP_OUT" in bench.codes(rounded)


@pytest.mark.parametrize("name", ["fr3", "six_joints"])
def test_random_blended_paths_that_turn_the_tool_are_as_asked_and_keep_the_caps(name, request):
    bench, rng = request.getfixturevalue(name), np.random.default_rng(4)
    upright = bench.arm.tcp_pose(bench.home)[:3, :3]
    for _ in range(20):
        waypoints = tuple(
            PoseGoal(tuple(bench.home_m + shift_m), tuple(quaternion_xyzw(rotation_from_vector(turn_rad) @ upright)))
            for shift_m, turn_rad in zip(rng.uniform(-0.03, 0.03, (4, 3)), rng.uniform(-0.1, 0.1, (4, 3)), strict=True)
        )
        velocity, acceleration = rng.uniform(0.02, 0.3, 2)
        goal = LineGoal(waypoints, 10 ** rng.uniform(-3.5, -1.3))
        planned = bench.plan(goal, velocity=velocity, acceleration=acceleration)
        assert not planned.verdict.rejected and mismatch(bench, goal, planned) is None
        assert (np.array(bench.peaks(planned.trajectory)) <= (velocity, acceleration, 0.25)).all()
        stopping = bench.plan(LineGoal(waypoints), velocity=velocity, acceleration=acceleration)
        assert planned.trajectory.duration_s < 1.3 * stopping.trajectory.duration_s


def test_a_paths_twist_is_the_rate_of_its_pose():
    rng = np.random.default_rng(5)
    (path,) = tool_paths([pose_matrix(rng.normal(size=3), rng.normal(size=4)) for _ in range(4)], 0.3)
    for s in rng.random(50).tolist():
        rate = pose_error(path.pose_at(s - 1e-7), path.pose_at(s + 1e-7)) / 2e-7
        assert path.twist_at(s) == pytest.approx(rate, abs=1e-4)
