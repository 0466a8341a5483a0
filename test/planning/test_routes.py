from itertools import combinations, islice

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.objects import Hit
from armguard_mcp.model.payload import Payload
from armguard_mcp.planning import routes
from armguard_mcp.planning.coarse import CoarseSpace
from armguard_mcp.planning.freespace import FreeSpace
from armguard_mcp.planning.requests import JointGoal, LineGoal, PlanningError, PoseGoal
from armguard_mcp.policy import bundled_policy_path, load_policy
from evaluation import clutter

POST = {"name": "post", "center": [0.27, 0.18, 0.27], "radius": 0.01, "height": 0.54}


@pytest.fixture(scope="module")
def post(bench_with):
    return bench_with({"workspace.keep_out": [POST]})


def test_a_blocked_joint_move_goes_round_and_says_so(post):
    goal = post.home_but(0, 1.05)
    planned = post.plan(JointGoal(goal), post.home_but(0, -0.1))
    assert not planned.verdict.rejected
    assert "refused, so this plan takes a detour" in planned.notes[0]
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


def test_a_move_that_once_hit_something_goes_round_that_place(fr3):
    goal = JointGoal(fr3.home_but(0, 0.75))
    for angle_rad, from_rad in ((0.5, 0.0), (0.55, 0.2)):
        hit = Hit((0.307 * np.cos(angle_rad), 0.307 * np.sin(angle_rad), 0.49), "fr3_hand", "noon")
        planned = fr3.plan(JointGoal(fr3.home_but(0, 1.0)), fr3.home_but(0, from_rad), around=Conditions(hits=(hit,)))
        assert not planned.verdict.rejected and "PAST_COLLISION" not in fr3.codes(planned)
        assert planned.notes == ("this plan takes a detour to keep from where the arm once hit something",)
    there = Conditions(hits=(Hit(tuple(fr3.arm.tcp_pose(goal.positions_rad)[:3, 3]), "fr3_hand", "noon"),))
    assert fr3.codes(asks := fr3.plan(goal, around=there)) == {"PAST_COLLISION"} and not asks.notes


def test_a_move_keeps_further_from_people_where_it_can(bench_with):
    visitor = {"name": "visitor", "min": [0.87, -0.03, 0.3], "max": [1.0, 0.03, 0.7], "people": True, "margin_m": 0.3}
    bench = bench_with({"workspace.keep_out": [visitor], "motion.max_joint_step_rad": 4.0})
    out = bench.plan(PoseGoal((0.5, 0.0, 0.5))).trajectory.positions_rad[-1]
    planned = bench.plan(JointGoal((0.7, *out[1:])), (-0.7, *out[1:]))
    assert not planned.verdict.rejected and "NEAR_PEOPLE" not in bench.codes(planned)
    assert planned.notes == ("this plan takes a detour to keep further from people",)
    assert "NEAR_PEOPLE" in bench.codes(bench.plan(JointGoal(tuple(out)), (-0.7, *out[1:])))


def test_a_detour_keeps_a_load_upright(bench_with):
    wall = {"name": "wall", "min": [0.25, -0.01, 0.0], "max": [0.7, 0.01, 0.4]}
    bench = bench_with({"workspace.keep_out": [wall], "motion.max_joint_step_rad": 4.0})
    around = Conditions(held=Payload("cup", (0, 0, 0), (0, 0, 0, 1), (0.05, 0.05, 0.08)), held_up=(0.0, 0.0, -1.0))
    for x_m in (0.35, 0.45, 0.55):
        start = bench.plan(PoseGoal((x_m, -0.25, 0.1))).trajectory.positions_rad[-1]
        planned = bench.plan(PoseGoal((x_m, 0.25, 0.1)), start, around=around, opening_m=0.05, fingers_still=True)
        assert not planned.verdict.rejected and "takes a detour" in planned.notes[0]
        assert np.arccos(-bench.arm.tcp_pose(bench.states(planned.trajectory)[0])[:, 2, 2].max()) < 0.35


def test_under_the_bundled_policy_home_and_any_two_places_on_the_table_are_one_plan_apart(fr3):
    bench, places = type(fr3)(load_policy(bundled_policy_path())), []
    for x_m, y_m in np.stack(np.meshgrid([0.16, 0.3, 0.5, 0.7], [-0.54, -0.25, 0.0, 0.54]), axis=-1).reshape(-1, 2):
        try:
            planned = bench.plan(goal := PoseGoal((x_m, y_m, 0.05)))
        except PlanningError:  # out of reach
            continue
        end = planned.trajectory.positions_rad[-1]
        if planned.verdict.rejected:
            assert bench.pipeline.envelope.judge_posture(end), f"{goal} is clear, but is not one plan from home"
        else:
            places.append((goal, end))
    assert len(places) >= 10
    for (_, start), (goal, _) in combinations(places, 2):
        there = bench.plan(goal, start)
        back = bench.plan(JointGoal(tuple(bench.home)), there.trajectory.positions_rad[-1])
        assert not there.verdict.rejected and not back.verdict.rejected, (start, goal)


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
