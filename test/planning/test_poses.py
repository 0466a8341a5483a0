import pickle
import re

import numpy as np
import pytest

from armguard_mcp.model.goals import pose_error, pose_errors
from armguard_mcp.model.rotations import quaternion_xyzw, rotation_from_vector, rotation_matrix
from armguard_mcp.planning.requests import JointGoal, PlanningError, PoseGoal


def numbers_after(words, text):
    return tuple(float(part) for part in re.search(rf"{words} \(([^)]*)\)", text)[1].split(","))


def test_a_thousand_chained_moves_near_home_all_run_and_do_not_drift(fr3):
    rng, q = np.random.default_rng(0), fr3.home
    for _ in range(1000):
        direction = rng.normal(size=3)
        target = fr3.home_m + direction / np.linalg.norm(direction) * 0.12 * rng.random() ** (1 / 3)
        planned = fr3.plan(PoseGoal(tuple(target)), q)
        assert (planned.verdict.violations, planned.notes) == ((), ())
        q = planned.trajectory.positions_rad[-1]
        assert fr3.arm.tcp_pose(q)[:3, 3] == pytest.approx(target, abs=1e-6)
    back = fr3.plan(PoseGoal(tuple(fr3.home_m)), q).trajectory.positions_rad[-1]
    assert back == pytest.approx(fr3.home, abs=0.1)


def test_many_small_circles_do_not_wind_the_elbow_up(fr3):
    q = fr3.home
    for angle in np.linspace(0, 16 * np.pi, 200):
        q = fr3.plan(PoseGoal(tuple(fr3.home_m + 0.1 * np.array([np.sin(angle), np.cos(angle), 0]))), q)
        q = q.trajectory.positions_rad[-1]
    assert fr3.plan(PoseGoal(tuple(fr3.home_m)), q).trajectory.positions_rad[-1] == pytest.approx(fr3.home, abs=0.15)


def test_a_small_step_does_not_swing_an_elbow_that_was_put_aside(fr3):
    start = fr3.home + np.array([0.9, 0, -0.9, 0, 0, 0, 0])
    planned = fr3.plan(PoseGoal(tuple(fr3.arm.tcp_pose(start)[:3, 3] + np.array([0, 0, 0.002]))), start)
    assert np.abs(planned.trajectory.positions_rad[-1] - start).max() < 0.03


@pytest.mark.parametrize("name", ["fr3", "six_joints"])
def test_the_pose_of_any_nearby_posture_is_solved(name, request):
    bench, rng = request.getfixturevalue(name), np.random.default_rng(2)
    for _ in range(25):
        pose = bench.arm.tcp_pose(bench.home + rng.uniform(-0.65, 0.65, len(bench.home)))
        planned = bench.plan(PoseGoal(tuple(pose[:3, 3]), tuple(quaternion_xyzw(pose))))
        assert bench.arm.tcp_pose(planned.trajectory.positions_rad[-1]) == pytest.approx(pose, abs=2e-6)
        assert planned.final_tcp_pose == pytest.approx(pose, abs=2e-6)


def test_spare_joints_keep_a_goal_out_of_the_limit_margin(fr3):
    pose = fr3.arm.tcp_pose(fr3.home_but(6, 3.0))
    planned = fr3.plan(PoseGoal(tuple(pose[:3, 3]), tuple(quaternion_xyzw(pose))), fr3.home_but(6, 2.9))
    assert not planned.verdict.violations


def test_a_target_in_a_zone_is_rejected_for_that_zone(fr3):
    planned = fr3.plan(PoseGoal((0.62, 0.42, 0.30)), opening_m=0.08)
    assert planned.verdict.rejected
    assert {v.detail["zone"] for v in planned.verdict.violations if v.code == "KEEP_OUT"} == {"camera_mount"}


def test_a_target_in_a_zone_is_rejected_for_it_even_where_its_orientation_is_out_of_reach(fr3):
    planned = fr3.plan(PoseGoal((0.74, 0.48, 0.45)))
    assert "KEEP_OUT" in fr3.codes(planned) and "no IK solution" in planned.notes[0]


def test_a_pose_out_of_reach_says_how_far_and_names_one_that_is_not(fr3):
    with pytest.raises(PlanningError, match=r"no IK solution: \(1.5, 0, 0.5\) is 0.5\d* m out of reach") as caught:
        fr3.plan(PoseGoal((1.5, 0.0, 0.5)))
    nearest = np.array(numbers_after("about", str(caught.value)))
    inside = nearest - np.array([0.005, 0, 0])
    planned = fr3.plan(PoseGoal(tuple(inside), numbers_after("xyzw", str(caught.value))))
    assert planned.final_tcp_pose[:3, 3] == pytest.approx(inside, abs=1e-5)


@pytest.mark.parametrize("position", [(300.0, 0.0, 500.0), (1e308, -1e308, 1e308)])
def test_a_pose_in_the_wrong_unit_says_so(fr3, position):
    with pytest.raises(PlanningError, match="positions are in metres"):
        fr3.plan(PoseGoal(position))


def test_an_orientation_out_of_reach_names_one_that_is_not(fr3):
    with pytest.raises(PlanningError, match=r"not with this orientation: .* m short") as caught:
        fr3.plan(PoseGoal((0.85, 0.0, 0.5)))
    xyzw = numbers_after("xyzw", str(caught.value))
    assert fr3.plan(PoseGoal((0.845, 0.0, 0.5), xyzw)).final_tcp_pose[:3, :3] == pytest.approx(
        rotation_matrix(xyzw), abs=1e-5
    )


def test_a_pose_past_a_joint_limit_names_the_joint(bench_with):
    stiff = bench_with({"robot.joint_limits.fr3_joint4.max": -2.0})
    with pytest.raises(PlanningError, match=r"fr3_joint4 would need -1\.\d+ rad, outside its limits \[-3.0421, -2\]"):
        stiff.plan(PoseGoal((0.55, 0.0, 0.55)))


@pytest.mark.parametrize("value", [2.8, 45.0, 1e5])
def test_a_joint_goal_past_a_limit_is_rejected(fr3, value):
    planned = fr3.plan(JointGoal(fr3.home_but(0, value)))
    assert "JOINT_LIMIT" in fr3.codes(planned) and planned.notes == ()


def test_a_joint_goal_too_large_to_compute_with_is_refused(fr3):
    with pytest.raises(PlanningError, match=r"fr3_joint2 cannot go to 1e\+300 rad"):
        fr3.plan(JointGoal(fr3.home_but(1, 1e300)))


@pytest.mark.parametrize("angle", [0.0, 1.0, 3.1, np.pi])
def test_batched_pose_errors_hold_up_to_a_half_turn(angle):
    target = np.eye(4)
    target[:3, :3] = rotation_from_vector(np.array([0.6, 0.0, 0.8]) * angle)
    assert pose_errors(np.eye(4)[None], target)[0] == pytest.approx(pose_error(np.eye(4), target))


def test_requests_plans_and_errors_cross_a_process_boundary(fr3):
    request = fr3.request(PoseGoal((0.62, 0.42, 0.30)))
    assert pickle.loads(pickle.dumps(request)) == request
    planned = fr3.pipeline.plan(request)
    assert pickle.loads(pickle.dumps(planned)).verdict == planned.verdict
    assert str(pickle.loads(pickle.dumps(PlanningError("why")))) == "robot backend error: why"
