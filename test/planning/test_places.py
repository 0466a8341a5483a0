"""Setting a cube down beside the bundled policy's zones."""

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope.tasks import Place
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import payload_of
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, PlanRequest
from support.envelopes import at, bundled_envelope, fr3

UPRIGHT, QUARTER_TURN = (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.5**0.5, 0.5**0.5)


def place(position_m, xyzw):
    envelope, start = bundled_envelope(), tuple(at(0.5, -0.2, 0.11))
    held = payload_of(SceneObject("cube", (0.5, -0.2, 0.1), UPRIGHT, (0.05,) * 3), fr3().tcp_pose(start))
    request = PlanRequest(start, JointGoal(start), 0.3, 0.3, opening_m=0.05, around=Conditions(held=held))
    return Pipeline(envelope.policy, envelope.arm, envelope).place(request, Place(position_m, xyzw))


def test_the_carry_ends_in_a_posture_whose_wrist_clears_a_zone_on_the_way_down():
    planned = place((0.366, 0.229, 0.025), UPRIGHT)
    assert not planned.verdict.rejected
    lowered = next(step for step in planned.steps if getattr(step, "name", "") == "lower").planned
    assert lowered.final_tcp_pose[:3, 3] == pytest.approx(np.array([0.366, 0.229, 0.037]), abs=1e-4)


def test_the_wrist_is_not_flipped_to_make_room():
    planned = place((0.36, 0.1, 0.075), UPRIGHT)
    assert not planned.verdict.rejected and planned.verdict.tilt_rad < 0.35


def test_a_place_that_only_the_turn_blocks_says_so_and_the_advice_works():
    refused = place((0.57, 0.24, 0.025), UPRIGHT)
    assert refused.verdict.rejected
    assert "blocked by zone camera_mount. Turned by 90° about the vertical, it would fit" in refused.notes[0]
    assert not place((0.57, 0.24, 0.025), QUARTER_TURN).verdict.rejected
