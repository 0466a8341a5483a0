"""Which links are let into a zone, the floor or an object although the policy does not name them."""

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.policy import PolicyError
from support.envelopes import HOME, attached, codes, envelope_with, fr3_with, judge, move, ur5e

UR_HOME = np.array([0.0, -1.570796, 1.570796, -1.570796, -1.570796, 0.0])
PAN = move(UR_HOME, UR_HOME + 0.75 * np.eye(6)[0], joints=ur5e().joint_names)
BEHIND = {"min": [-0.8, -0.6, 0.0], "max": [-0.15, 0.6, 0.4]}
UPRIGHT = (0.0, 0.0, 0.0, 1.0)


def test_a_wider_margin_does_not_let_the_upper_arm_into_a_zone_beside_the_base():
    assert codes(judge(PAN, envelope_with([BEHIND], ur5e()))) == ["KEEP_OUT"]
    with pytest.raises(PolicyError, match=r"keep_out\.zone: .*upper_arm_link"):
        envelope_with([BEHIND], ur5e(), workspace={"margin_m": 0.09})


def test_a_link_that_overlaps_a_zone_beside_the_base_is_not_exempt():
    with pytest.raises(PolicyError, match=r"keep_out\.zone: .*upper_arm_link"):
        envelope_with([BEHIND | {"max": [-0.05, 0.6, 0.4]}], ur5e())


def test_a_zone_that_holds_the_base_exempts_only_the_links_that_are_in_it():
    plinth = {"min": [-0.8, -0.6, -0.1], "max": [0.14, 0.6, 0.05]}
    assert envelope_with([plinth], ur5e()).notes[0].startswith("base_link_inertia: exempt from zone zone")
    with pytest.raises(PolicyError, match=r"keep_out\.zone: .*shoulder_link, upper_arm_link"):
        envelope_with([plinth], ur5e(), workspace={"margin_m": 0.06})


def test_what_never_moves_is_exempt_from_every_zone():
    wall = attached("wall", "fr3_link0", '<box size="0.1 2 2"/>', "-0.7 0 0")
    envelope = envelope_with([{"center": [-0.7, 0.0, 0.5], "radius": 0.1}], fr3_with(wall))
    assert codes(envelope.judge_posture(HOME)) == [] and envelope.notes[0].startswith("wall: exempt from zone")


@pytest.mark.parametrize("margin_m", [0.01, 0.05])
def test_the_first_link_keeps_from_an_object_beside_the_base_whatever_the_margin(margin_m):
    envelope = envelope_with([], ur5e(), workspace={"margin_m": margin_m, "floor_z_m": None})
    box = SceneObject("box", (-0.08, 0.03, 0.16), UPRIGHT, (0.01, 0.01, 0.01))
    (violation,) = envelope.judge_posture(PAN.positions_rad[1], None, Conditions(objects=(box,)))
    assert "shoulder_link" in violation.detail["links"]


def test_the_stand_that_the_arm_is_bolted_to_may_be_among_the_objects():
    stand = SceneObject("stand", (0.0, 0.0, 0.0), UPRIGHT, (0.1, 0.1, 0.4))
    assert codes(envelope_with([]).judge_posture(HOME, None, Conditions(objects=(stand,)))) == []
