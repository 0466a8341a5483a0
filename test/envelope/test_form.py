import pickle
from dataclasses import replace

import numpy as np
import pytest

from armguard_mcp.envelope import MAX_POINTS, Conditions
from armguard_mcp.model.trajectory import Trajectory
from support.envelopes import FR3_JOINTS, HOME, at, bundled_envelope, codes, judge, move, turned

GOOD = move(HOME, turned(1, 0.1), turned(1, 0.2))


def with_value(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"joint_names": FR3_JOINTS[::-1]}, "in that order"),
        ({"times_s": np.zeros(3)}, "must increase"),
        ({"times_s": np.array([0, 2.0, 1.0])}, "point 2"),
        ({"times_s": np.array([0, 1e-300, 1.0])}, "must increase"),
        ({"times_s": np.array([0.5, 1.0, 2.0])}, "must be at 0"),
        ({"times_s": np.array([0, 1.0, np.inf])}, "finite"),
        ({"times_s": np.zeros(0)}, "0 points"),
        ({"times_s": np.arange(MAX_POINTS + 1.0)}, "5001 points"),
        ({"times_s": [0.0, 1.0, 2.0]}, "array"),
        ({"positions_rad": GOOD.positions_rad[:, :6]}, "7 joints"),
        ({"positions_rad": with_value(GOOD.positions_rad, (1, 2), np.nan)}, "positions must be finite"),
        ({"accelerations_radps2": np.full((3, 7), 1e300)}, "accelerations must be finite"),
        ({"velocities_radps": None}, "no velocities"),
        ({"velocities_radps": with_value(GOOD.velocities_radps, (0, 1), 0.01)}, "start at rest, but fr3_joint2"),
        ({"velocities_radps": with_value(GOOD.velocities_radps, (2, 1), 5e-5)}, "end at rest"),
    ],
)
def test_a_malformed_trajectory_is_rejected_with_its_cause(change, cause):
    verdict = judge(replace(GOOD, **change))
    assert verdict.rejected and codes(verdict) == ["MALFORMED_TRAJECTORY"]
    assert cause in verdict.violations[0].message


def test_a_good_move_has_no_violation_and_its_verdict_pickles():
    verdict = judge(GOOD)
    assert not verdict.violations and not verdict.rejected
    assert pickle.loads(pickle.dumps(verdict)) == verdict


def test_a_null_move_is_judged_as_a_posture():
    assert judge(Trajectory(FR3_JOINTS, np.zeros(1), HOME[None])).violations == ()
    assert codes(judge(Trajectory(FR3_JOINTS, np.zeros(1), at(0.4, 0, 0.025)[None]))) == ["WORKSPACE"]


@pytest.mark.parametrize("duration_s", [120.1, 1e7, 1e300])
def test_a_motion_that_takes_too_long_is_refused(duration_s):
    assert codes(judge(move(HOME, turned(1, 0.1), leg_s=duration_s))) == ["DURATION"]


def test_degrees_for_radians_names_the_joint_limit_even_when_the_motion_is_too_long_to_sweep():
    assert codes(judge(move(HOME, turned(1, 90), leg_s=400))) == ["DURATION", "JOINT_LIMIT", "STEP_TOO_LARGE"]
    assert codes(judge(move(HOME, turned(1, 900)))) == ["CHECK_BUDGET", "JOINT_LIMIT", "STEP_TOO_LARGE"]


def test_a_posture_that_is_not_finite_is_never_clear():
    envelope, broken = bundled_envelope(), turned(3, np.nan)
    assert codes(envelope.judge_posture(broken)) == ["MALFORMED_TRAJECTORY"]
    assert envelope.clear_postures(np.array([broken, HOME]), Conditions()).tolist() == [False, True]
    assert not envelope.clear_segment(HOME, broken, Conditions())
    assert envelope.clearances_at(broken, 0.08)[0].distance_m == 0
