from itertools import islice

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.planning import routes
from armguard_mcp.planning.coarse import CoarseSpace
from armguard_mcp.planning.freespace import FreeSpace
from armguard_mcp.planning.requests import JointGoal, LineGoal, PoseGoal
from evaluation import clutter

POST = {"name": "post", "center": [0.27, 0.18, 0.27], "radius": 0.01, "height": 0.54}


@pytest.fixture(scope="module")
def post(bench_with):
    return bench_with({"workspace.keep_out": [POST]})


def test_a_blocked_joint_move_goes_round_and_says_so(post):
    goal = post.home_but(0, 1.05)
    planned = post.plan(JointGoal(goal), post.home_but(0, -0.1))
    assert not planned.verdict.rejected
    assert "refused (KEEP_OUT), so this plan takes a detour" in planned.notes[0]
    assert np.array_equal(planned.trajectory.positions_rad[-1], goal)
    travels = np.abs(np.diff(post.states(planned.trajectory)[0], axis=0)).sum(axis=0)
    assert travels.max() <= 1.6 and np.linalg.norm(travels) < 1.5 * 1.15
    tcp = post.tcp_m(planned.trajectory)
    assert ((np.hypot(*(tcp[:, :2] - (0.27, 0.18)).T) > 0.02) | (tcp[:, 2] > 0.55)).all()


def test_a_detour_keeps_moving_from_start_to_goal(post):
    planned = post.plan(JointGoal(post.home_but(0, 1.05)), post.home_but(0, -0.1))
    speeds_radps = np.linalg.norm(post.states(planned.trajectory)[1], axis=1)
    assert planned.notes[0].endswith("takes a detour") and speeds_radps[200:-200].min() > 0.1 * speeds_radps.max()


@pytest.mark.parametrize("seems_clear", [True, False])
def test_a_detour_is_found_however_wrong_the_coarse_model_is(post, monkeypatch, seems_clear):
    monkeypatch.setattr(CoarseSpace, "holds", lambda _, postures: np.full(len(postures), seems_clear))
    monkeypatch.setattr(routes, "DETOUR_WORK", 300)
    planned = post.plan(JointGoal(post.home_but(0, 1.05)), post.home_but(0, -0.1))
    assert not planned.verdict.rejected and "takes a detour" in planned.notes[0]


@pytest.mark.parametrize("name", ["post", "six_joints"])
def test_the_coarse_model_seldom_differs_from_the_envelope(name, request):
    bench = request.getfixturevalue(name)
    exact = FreeSpace(Envelope(bench.policy, bench.arm), Conditions())
    postures = bench.home + np.random.default_rng(0).uniform(-0.65, 0.65, (600, len(bench.home)))
    is_clear, seems_clear = exact.holds(postures), CoarseSpace(exact, bench.home[None]).holds(postures)
    assert 100 < is_clear.sum() < 500
    assert (seems_clear & ~is_clear).sum() <= 3 and (is_clear & ~seems_clear).sum() < 0.15 * is_clear.sum()


def test_the_same_request_gets_the_same_detour(post):
    first, second = (post.plan(PoseGoal((0.16, 0.36, 0.45))) for _ in range(2))
    assert first.notes and not first.verdict.rejected
    assert np.array_equal(first.trajectory.positions_rad, second.trajectory.positions_rad)


def test_a_six_joint_arm_goes_round_too(six_joints):
    planned = six_joints.plan(PoseGoal((0.4, -0.32, 0.45)))
    assert not planned.verdict.rejected and "takes a detour" in planned.notes[0]


def test_a_blocked_elbow_takes_another_posture(fr3, bench_with):
    goal = PoseGoal((0.55, 0.0, 0.4))
    elbow = fr3.arm.frame_pose("fr3_link4", fr3.plan(goal).trajectory.positions_rad[-1])[:3, 3]
    ball = {"name": "lamp", "center": (elbow + np.array([0.0, -0.115, 0.0])).tolist(), "radius": 0.02}
    planned = bench_with({"workspace.keep_out": [ball]}).plan(goal)
    assert not planned.verdict.rejected and "another posture" in planned.notes[0]
    assert planned.final_tcp_pose[:3, 3] == pytest.approx(goal.position_m, abs=1e-6)


def test_without_a_way_round_the_direct_plan_comes_back_rejected(post, bench_with, monkeypatch):
    monkeypatch.setattr(routes, "DETOUR_WORK", 300)
    stiff = {
        f"robot.joint_limits.fr3_joint{joint + 1}.{end}": float(post.home[joint] + room_rad)
        for joint in range(1, 7)
        for end, room_rad in (("min", -0.051), ("max", 0.051))
    }
    bench = bench_with({"workspace.keep_out": [{**POST, "center": [0.27, 0.18, 0.5], "height": 1.0}], **stiff})
    planned = bench.plan(JointGoal(bench.home_but(0, 1.05)))
    assert "KEEP_OUT" in bench.codes(planned) and "no way round was found" in planned.notes[0]
    assert not np.ptp(planned.trajectory.positions_rad[:, 1:], axis=0).any()


def test_a_plan_that_needs_the_fingers_as_they_are_says_so(bench_with):
    beside = {"name": "pin", "center": [0.307, 0.055, 0.38], "radius": 0.002}
    bench, goal = bench_with({"workspace.keep_out": [beside]}), LineGoal((PoseGoal((0.307, 0.0, 0.38)),))
    closed = bench.plan(goal, opening_m=0.004)
    assert not closed.verdict.violations and "gripper must stay as it is" in closed.notes[0]
    assert closed.conditions.opening_m == pytest.approx((0.003, 0.005))
    assert bench.plan(goal, opening_m=0.08).verdict.rejected and bench.plan(goal).verdict.rejected
    assert bench.plan(PoseGoal((0.307, 0.0, 0.55)), opening_m=0.004).conditions.opening_m is None


@pytest.mark.parametrize("kind", [PoseGoal, lambda position: LineGoal((PoseGoal(position),))])
def test_an_arm_outside_the_envelope_leaves_slowly(fr3, bench_with, kind):
    low = fr3.plan(PoseGoal((0.45, 0.0, 0.2))).trajectory.positions_rad[-1]
    bench = bench_with({"workspace.box.min": [0.15, -0.55, 0.25]})
    planned = bench.plan(kind((0.45, 0.0, 0.3)), low, velocity=0.3, acceleration=0.3)
    assert bench.codes(planned) == {"ESCAPE"} and "escape speed" in planned.notes[0]
    speed, _, tcp_speed_mps = bench.peaks(planned.trajectory)
    assert speed <= 0.1 and tcp_speed_mps <= 0.05
    assert bench.plan(kind((0.45, 0.0, 0.15)), low).verdict.rejected


@pytest.mark.parametrize("kind", clutter.CELLS)
def test_goals_in_clutter_get_a_plan(kind):
    cell = clutter.Cell(kind, np.random.default_rng(7))
    results = [clutter.attempt(cell, case) for case in islice(cell.cases(), 3)]
    assert all(result["blocked"] and result["solved"] for result in results)
