import numpy as np
import pytest

from armguard_mcp.model.geometry import load_links
from armguard_mcp.model.trajectory import Trajectory
from support.envelopes import FR3_JOINTS, HOME, at, codes, envelope_with, fr3, judge, move, policy_with, turned

SHORT_PLANS = envelope_with(motion={"max_joint_step_rad": 1.6, "max_cartesian_step_m": 0.3, "wrist_joints": ()})


def by_code(verdict, code):
    return next(violation for violation in verdict.violations if violation.code == code)


def furthest_from_joint_1_m():
    poses = fr3().body_poses(HOME)
    return max(np.hypot(*(poses[link.body] @ link.hull.points)[:2]).max() for link in load_links(fr3())[0])


def bulge(start, velocity, duration_s=10.0):
    """Two points at the same place, between which the spline swings out and back."""
    positions = np.array([start] * 4)
    velocities = np.array([0 * velocity, velocity, -velocity, 0 * velocity])
    return Trajectory(FR3_JOINTS, np.array([0, 0.5, 0.5 + duration_s, 1 + duration_s]), positions, velocities)


def test_a_goal_past_a_joint_limit_names_the_joint_and_its_range():
    violation = by_code(judge(move(turned(7, 2.0), turned(7, 2.4))), "JOINT_LIMIT")
    assert violation.detail.items() >= {"joint": "fr3_joint7", "value": 3.185398, "min": -3.0159, "max": 3.0159}.items()


def test_a_spline_that_overshoots_a_joint_limit_between_its_points_is_refused():
    violation = by_code(judge(bulge(turned(7, 2.0), turned(7, 0.1, 0))), "JOINT_LIMIT")
    assert violation.detail["value"] == pytest.approx(HOME[6] + 2.0 + 0.25, abs=1e-4)
    assert violation.detail["time_s"] == pytest.approx(5.5, abs=0.1)


def test_only_a_goal_near_a_limit_asks_for_approval():
    near, far = turned(7, 2.2), turned(7, 2.0)
    verdict = judge(move(far, near))
    assert codes(verdict) == ["NEAR_JOINT_LIMIT"] and not verdict.rejected
    assert codes(judge(move(near, far))) == []


@pytest.mark.parametrize(("angle_rad", "expected"), [(0.8, []), (0.81, ["LARGE_MOTION"]), (1.61, ["STEP_TOO_LARGE"])])
def test_joint_travel_has_a_soft_and_a_hard_bound(angle_rad, expected):
    assert codes(judge(move(HOME, turned(7, -angle_rad)), SHORT_PLANS)) == expected


def test_travel_there_and_back_adds_up():
    verdict = judge(move(HOME, turned(7, 0.9), HOME), SHORT_PLANS)
    assert verdict.max_joint_travel_rad == pytest.approx(1.8)
    assert by_code(verdict, "STEP_TOO_LARGE").detail["joint"] == "fr3_joint7"


def test_only_a_straight_line_plan_has_its_length_capped():
    arc = move(turned(1, -0.6), turned(1, 0.6))
    assert judge(arc).tcp_path_length_m == pytest.approx(1.2 * 0.306891, rel=1e-4)
    assert codes(judge(arc)) == ["LARGE_MOTION"]
    assert "CARTESIAN_STEP_TOO_LARGE" in codes(judge(arc, SHORT_PLANS, cartesian=True))


@pytest.mark.parametrize(("room_m", "expected"), [(-2e-5, ["WORKSPACE"]), (0.0, [])])
def test_the_tcp_may_touch_a_face_of_the_box_in_passing_but_not_cross_it(room_m, expected):
    box = policy_with().workspace.box
    envelope = envelope_with(workspace={"box": box.model_copy(update={"max": (0.306891 + room_m, 0.55, 0.9)})})
    for end_rad in np.linspace(0.2, 0.3, 7):
        assert codes(judge(move(turned(1, -0.3), turned(1, end_rad)), envelope)) == expected


def test_the_peaks_are_true_and_tight_bounds_on_random_splines():
    rng, limits = np.random.default_rng(0), np.array([2.62] * 4 + [5.26, 4.18, 5.26])
    for points in (2, 3, 8, 40) * 5:
        times_s = np.concatenate(([0], rng.uniform(0.2, 1.0, points - 1).cumsum()))
        size = 10 ** rng.uniform(-4, -1)
        positions, velocities, accelerations = rng.normal(0, size, (3, points, 7))
        velocities[[0, -1]] = 0
        spline = Trajectory(FR3_JOINTS, times_s, HOME + positions, velocities, accelerations if points % 2 else None)
        q, qd, qdd = spline.sample(np.sort([*np.linspace(0, times_s[-1], 4000), *times_s, *(times_s - 1e-9)]))
        verdict = judge(spline)
        tcp_mps = np.linalg.norm(np.einsum("kij,kj->ki", fr3().jacobian(q)[:, :3], qd), axis=1).max()
        sharpest = np.abs(qdd / [15, 7.5, 10, 12.5, 15, 20, 20]).max()
        assert 1 - 1e-9 <= verdict.max_joint_velocity_ratio / np.abs(qd / limits).max() < 1.001
        assert 1 - 1e-9 <= verdict.max_joint_acceleration_ratio / sharpest < 1.001
        assert 1 - 1e-9 <= verdict.peak_tcp_speed_mps / tcp_mps < 1.031


@pytest.mark.parametrize(
    ("code", "joint", "angle_rad", "shortest_s"),
    [
        ("VELOCITY", 7, 1.5, 1.875 * 1.5 / (0.3 * 5.26)),
        ("ACCELERATION", 7, 0.05, np.sqrt(10 / np.sqrt(3) * 0.05 / (0.3 * 20))),
        ("TCP_SPEED", 1, 0.5, 1.875 * 0.5 * furthest_from_joint_1_m() / 0.25),
    ],
)
def test_a_move_made_exactly_to_a_cap_passes_and_a_faster_one_does_not(code, joint, angle_rad, shortest_s):
    goal, envelope = turned(joint, angle_rad), envelope_with(motion={"max_velocity_scaling": 0.3 + (joint == 1) / 10})
    assert not judge(move(HOME, goal, leg_s=shortest_s), envelope).rejected
    violation = by_code(judge(move(HOME, goal, leg_s=0.999 * shortest_s), envelope), code)
    assert violation.severity == "hard" and violation.detail["value"] > violation.detail["limit"]


def test_the_speed_fraction_is_the_least_override_that_lets_a_move_pass():
    motion = move(HOME, turned(7, 0.7), leg_s=2.0)
    fraction = judge(motion).speed_fraction
    assert fraction == pytest.approx(1.875 * 0.35 / (0.3 * 5.26), rel=1e-3)
    assert not judge(motion, speed_override=fraction).rejected
    assert codes(judge(motion, speed_override=0.99 * fraction)) == ["VELOCITY"]


@pytest.mark.parametrize("override", [2.0, np.nan, -1.0])
def test_no_override_loosens_a_cap(override):
    assert "VELOCITY" in codes(judge(move(HOME, turned(7, 1.5), leg_s=1.5), speed_override=override))


def test_the_robots_own_limit_slows_an_approach_to_the_end_of_a_range_but_not_a_departure():
    far, near = turned(7, 2.0), turned(7, 3.0159 - 0.002 - HOME[6])
    violation = by_code(judge(move(far, near, leg_s=1.0)), "VELOCITY")
    assert "fr3_joint7 nears its upper limit" in violation.message
    assert codes(judge(move(near, far, leg_s=1.0))) == []


def test_a_reach_to_where_the_wrench_goes_blank_is_hard_only_while_the_wrench_is_required():
    near, far = at(0.65, 0, 0.3), at(0.77, 0, 0.3)
    violation = by_code(judge(move(near, far)), "NEAR_SINGULARITY")
    assert violation.severity == "hard"
    assert violation.detail["value"] == pytest.approx(np.linalg.svd(fr3().jacobian(far))[1].min(), abs=1e-3)
    relaxed = judge(move(near, far), envelope_with(force={"require_wrench": False}))
    assert by_code(relaxed, "NEAR_SINGULARITY").severity == "soft" and not relaxed.rejected
    assert codes(judge(move(near, at(0.74, 0, 0.3)))) == []


def test_a_singularity_in_the_middle_of_a_move_is_found():
    stretched = at(0.77, 0, 0.3)
    violation = by_code(judge(move(at(0.7, 0, 0.3), stretched, at(0.7, 0, 0.3))), "NEAR_SINGULARITY")
    assert violation.detail["time_s"] == pytest.approx(10.0)
