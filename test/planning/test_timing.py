import numpy as np
import pytest

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.planning.caps import RAMP_S
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.requests import JointGoal, LineGoal, PoseGoal
from armguard_mcp.planning.timing import time_corners


def least_duration_s(caps, start, goal):
    """A lower bound for any timing of the straight path under the caps, smooth or not."""
    s, rise = np.linspace(0, 1, 301), goal - start
    top_rates = 1 / caps.speed_load(start + s[:, None] * rise, rise)
    acceleration = min((caps.acceleration_radps2 / np.abs(rise)).min(), top_rates.max() / RAMP_S)
    rates = np.minimum(top_rates, np.sqrt(2 * acceleration * np.minimum(s, 1 - s)))
    return (2 * np.diff(s) / (rates[1:] + rates[:-1])).sum()


def test_random_joint_moves_keep_every_cap_without_being_slow(bench_with):
    fr3 = bench_with({"workspace.keep_out": [], "workspace.floor_z_m": None, "workspace.touchable": []})
    envelope = Envelope(fr3.policy, fr3.arm)
    rng, limits, waste = np.random.default_rng(1), Limits(fr3.policy, fr3.arm), []
    for _ in range(120):
        velocity, acceleration = 10 ** rng.uniform(-1.7, 0, 2)
        start = rng.uniform(limits.lower_rad + 0.02, limits.upper_rad - 0.02)
        goal = np.clip(
            start + rng.uniform(-1.6, 1.6, 7) * rng.random(), limits.lower_rad + 0.015, limits.upper_rad - 0.015
        )
        trajectory = time_corners([start, goal], caps := limits.caps(envelope, Conditions(), velocity, acceleration))

        assert (np.array(fr3.peaks(trajectory)) <= (velocity, acceleration, 0.25)).all()
        q, speeds, _ = fr3.states(trajectory)
        down, up = fr3.arm.speed_limits_radps(q)
        assert (speeds <= up).all() and (-speeds <= down).all()
        assert np.abs(np.diff(q, axis=0)).sum(axis=0) == pytest.approx(np.abs(goal - start), abs=1e-6)
        assert np.array_equal(trajectory.positions_rad[[0, -1]], [start, goal])
        assert not trajectory.velocities_radps[[0, -1]].any() and not trajectory.accelerations_radps2[[0, -1]].any()
        assert len(trajectory.times_s) <= 25
        waste.append(trajectory.duration_s / least_duration_s(caps, start, goal))
    assert np.median(waste) < 1.15 and max(waste) < 1.5


@pytest.mark.parametrize("straight", [False, True])
def test_the_arm_slows_only_while_it_passes_close_to_something(bench_with, straight):
    pin = {"name": "pin", "center": [0.45, 0.0, 0.487 - 0.024], "radius": 0.002}
    goal, plans = PoseGoal((0.58, 0.0, 0.487)), []
    for zones in ([], [pin]):
        bench = bench_with({"workspace.keep_out": zones})
        line = bench.plan(LineGoal((goal,)), velocity=0.3, acceleration=0.3, opening_m=0.0, fingers_still=True)
        if not straight:
            end = JointGoal(tuple(line.trajectory.positions_rad[-1]))
            line = bench.plan(end, velocity=0.3, acceleration=0.3, opening_m=0.0, fingers_still=True)
        plans.append(line)
    free, near = (each.trajectory.duration_s for each in plans)
    assert not plans[1].verdict.rejected and free * (1.05 if straight else 1) <= near < 1.8 * free


def test_a_short_move_takes_at_most_four_points(fr3):
    assert len(fr3.plan(PoseGoal(tuple(fr3.home_m + np.array([0, 0, 0.1])))).trajectory.times_s) <= 4


def test_a_joint_brakes_early_for_its_limit(fr3):
    planned = fr3.plan(JointGoal(fr3.home_but(6, 3.008)), fr3.home_but(6, 2.4), velocity=0.3, acceleration=0.3)
    assert fr3.codes(planned) == {"NEAR_JOINT_LIMIT"}
    assert planned.trajectory.duration_s < 1.5


def test_a_goal_that_the_robot_may_not_approach_at_any_speed_is_rejected_for_that(fr3):
    planned = fr3.plan(JointGoal(fr3.home_but(6, 3.0155)), fr3.home_but(6, 2.4))
    assert fr3.codes(planned) == {"VELOCITY", "NEAR_JOINT_LIMIT"}
    assert planned.notes == ()


def test_the_override_scales_the_tcp_speed(fr3):
    planned = fr3.plan(PoseGoal((0.5, 0.1, 0.4)), velocity=0.15, acceleration=0.15, speed_override=0.5)
    assert not planned.verdict.violations
    assert fr3.peaks(planned.trajectory)[2] <= planned.verdict.peak_speed_mps
    assert 0.1 < planned.verdict.peak_speed_mps <= 0.125


@pytest.mark.parametrize("scalings", [(1e-6, 0.1), (0.1, 1e-9), (1e-300, 1e-300)])
@pytest.mark.parametrize("goal", [PoseGoal((0.4, 0.1, 0.5)), LineGoal((PoseGoal((0.4, 0.1, 0.5)),))])
def test_a_crawl_is_rejected_for_its_duration_with_few_points(fr3, goal, scalings):
    planned = fr3.plan(goal, velocity=scalings[0], acceleration=scalings[1])
    assert fr3.codes(planned) == {"DURATION"}
    assert len(planned.trajectory.times_s) < 30


@pytest.mark.parametrize("size_rad", [1e-8, 1e-5, 1e-3])
def test_a_tiny_move_runs(fr3, size_rad):
    planned = fr3.plan(JointGoal(fr3.home_but(0, size_rad)))
    assert not planned.verdict.violations
    assert planned.trajectory.positions_rad[-1, 0] == size_rad


def test_a_goal_at_the_start_is_the_null_move(fr3):
    here = PoseGoal(tuple(fr3.home_m))
    for goal in (JointGoal(tuple(fr3.home)), here, LineGoal((here, here))):
        planned = fr3.plan(goal)
        assert planned.trajectory.times_s.tolist() == [0.0] and not planned.verdict.violations
