"""The remainder of a running trajectory, judged against what has changed."""

import math
import pickle

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope import envelope as envelope_module
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import payload_of
from support.envelopes import HOME, at, attached, bundled_envelope, codes, envelope_with, fr3, fr3_with, line, move

UPRIGHT = (0.0, 0.0, 0.0, 1.0)
ACROSS = move(at(0.5, -0.25, 0.2), at(0.5, 0.15, 0.2))
CUBE = SceneObject("cube", (0.5, 0.0, 0.025), UPRIGHT, (0.05, 0.05, 0.05))
TRAY = SceneObject("tray", (0.5, 0.0, 0.005), UPRIGHT, (0.16, 0.16, 0.01))
HOLDING = Conditions(held=payload_of(CUBE, fr3().tcp_pose(at(0.5, 0, 0.035))), opening_m=(0.049, 0.051))


def bottle(y_m):
    return SceneObject("bottle", (0.5, y_m, 0.11), UPRIGHT, (0.04, 0.04, 0.22))


def rest(trajectory, from_s, *objects, proven=None):
    verdict = bundled_envelope().judge(trajectory, proven := proven or Conditions())
    assert not verdict.rejected
    return bundled_envelope().judge_remainder(trajectory, from_s, proven, verdict.expected, objects, ())


@pytest.mark.parametrize(
    ("from_s", "y_m", "blocked"),
    [
        (0.0, -0.2, True),
        (math.nan, -0.2, True),
        (5.0, -0.2, False),
        (5.0, 0.1, True),
        (10.0, 0.0, False),
        (10.0, 0.15, True),
        (99.0, 0.15, True),
    ],
)
def test_an_object_counts_only_ahead_of_the_arm(from_s, y_m, blocked):
    assert codes(rest(ACROSS, from_s, bottle(y_m))) == ["OBJECT_COLLISION"] * blocked


def test_a_null_move_has_a_rest_too():
    assert codes(rest(move(at(0.5, 0, 0.2)), 0.0, bottle(0.0))) == ["OBJECT_COLLISION"]


def test_the_rest_keeps_the_same_margin():
    def lid(gap_m):
        return SceneObject("lid", (0.5, 0.0, 0.1905 - gap_m - 0.005), UPRIGHT, (0.2, 0.2, 0.01))

    down = line((0.5, 0, 0.25), (0.5, 0, 0.2))
    assert (codes(rest(down, 3.0, lid(0.0105))), codes(rest(down, 3.0, lid(0.0099)))) == ([], ["OBJECT_COLLISION"])


def test_what_was_proven_is_not_judged_again():
    escape = move(at(0.5, 0, 0.01), at(0.5, 0, 0.06))
    assert codes(rest(escape, 1.0, bottle(0.4))) == []


@pytest.mark.parametrize("share", [0.0, 0.1, 0.3, 0.9, 1.0])
@pytest.mark.parametrize("way", [1, -1])
def test_handling_is_excused_from_any_point_on_the_way(share, way):
    fingers, load = (line(*[(0.5, 0, low_m), (0.5, 0, 0.08)][::way]) for low_m in (0.035, 0.045))
    for trajectory, proven, thing in ((fingers, Conditions(opening_m=(0.055, 0.057)), CUBE), (load, HOLDING, TRAY)):
        from_s = share * trajectory.duration_s
        found = pickle.loads(pickle.dumps(rest(trajectory, from_s, thing, proven=proven)))
        assert codes(found) == [] and found.conditions.objects == (thing,)
        for q in trajectory.sample(np.linspace(from_s, trajectory.duration_s, 8))[0]:
            assert (
                bundled_envelope().clearances_at(q, proven.opening_m, found.conditions, found.expected)[0].distance_m
                > 0.009
            )


def test_handling_excuses_no_more_than_in_a_plan():
    down = line((0.5, 0, 0.08), (0.5, 0, 0.04))
    assert codes(rest(down, 5.0, TRAY, proven=HOLDING)) == ["OBJECT_COLLISION"]
    assert codes(rest(down, 5.0, CUBE, proven=Conditions(opening_m=(0.03, 0.03)))) == ["OBJECT_COLLISION"]


def test_one_rest_builds_on_another():
    down = line((0.5, 0, 0.08), (0.5, 0, 0.035))
    first = rest(down, 2.0, CUBE, proven=Conditions(opening_m=(0.055, 0.057)))
    second = bundled_envelope().judge_remainder(down, 4.0, first.conditions, first.expected, (bottle(0.4),), ())
    assert codes(second) == [] and second.expected == first.expected != frozenset()
    assert second.conditions.objects == (CUBE, bottle(0.4))


def test_a_link_that_moves_into_the_path_or_out_of_sight_is_a_violation():
    rail = '<axis xyz="0 0 -1"/><limit lower="0" upper="2"/>'
    gate = attached("gate", "fr3_link0", '<box size="0.02 0.6 0.6"/>', "0.5 0 1.5", "prismatic", rail)
    envelope, reach = envelope_with([], fr3_with(gate)), move(HOME, at(0.6, 0, 0.4))
    proven = Conditions(other_joints=(("gate_joint", 0.0),))
    for now, expected in (
        ((("gate_joint", 0.1),), []),
        ((("gate_joint", 1.0),), ["OBJECT_COLLISION"]),
        ((), ["UNKNOWN_JOINT"]),
    ):
        found = envelope.judge_remainder(reach, 1.0, proven, frozenset(), (), now)
        assert codes(found) == expected and found.conditions.other_joints == now


def test_a_rest_that_runs_out_of_budget_is_a_violation(monkeypatch):
    monkeypatch.setattr(envelope_module, "_JUDGE_STEPS", 0)
    found = bundled_envelope().judge_remainder(ACROSS, 0.0, Conditions(), frozenset(), (bottle(0.0),), ())
    assert codes(found) == ["CHECK_BUDGET"]
