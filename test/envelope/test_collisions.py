import re

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope import envelope as envelope_module
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.urdf import ModelError, parse_urdf
from armguard_mcp.policy import PolicyError
from support.envelopes import (
    FINGERTIP_M,
    FR3_JOINTS,
    HOME,
    HOME_TCP_M,
    ascii_stl,
    at,
    attached,
    bundled_envelope,
    codes,
    cube,
    envelope_with,
    fr3,
    fr3_with,
    judge,
    move,
    policy_with,
    turned,
)

FOLDED = np.array([0.0, -0.3, 0.0, -3.0, 0.0, 1.0, 0.785398])
SWING = move(turned(1, -0.4), turned(1, 0.35))
TIP_Z_M = HOME_TCP_M[2] - FINGERTIP_M


def table(clearance_m):
    """A slab this far under the fingertips at home."""
    return {"min": [0.22, -0.5, 0.0], "max": [0.6, 0.5, TIP_Z_M - clearance_m]}


def test_the_hand_is_kept_from_a_zone_that_the_tcp_misses():
    verdict = judge(move(at(0.6, 0.1, 0.3), at(0.6, 0.3, 0.3)))
    (violation,) = verdict.violations
    assert (violation.code, violation.detail["zone"]) == ("KEEP_OUT", "camera_mount")
    assert "fr3_hand" in violation.detail["links"] and violation.detail["position"][1] < 0.31
    assert verdict.clearance.distance_m == 0


@pytest.mark.parametrize(
    "shape",
    [{"size": [0.05, 0.001, 0.05]}, {"radius": 0.0005, "height": 0.05}, {"radius": 0.0001}],
    ids=["wall", "wire", "speck"],
)
def test_nothing_is_thin_enough_to_slip_between_samples(shape):
    centre_m = fr3().tcp_pose(turned(1, 0.7))[:3, 3].tolist()
    envelope = envelope_with([{"center": centre_m, **shape}], workspace={"margin_m": 0.0})
    start, end = turned(1, 0.35), turned(1, 1.03)
    assert envelope.clear_postures(np.array([start, end]), Conditions()).all()
    assert "KEEP_OUT" in codes(judge(move(start, end, leg_s=0.01), envelope))
    assert not envelope.clear_segment(start, end, Conditions())


def test_a_long_slide_half_a_millimetre_outside_the_margin_passes_with_a_true_clearance():
    verdict = judge(SWING, envelope_with([table(0.0105)]))
    assert not verdict.violations
    assert 0.0102 <= verdict.clearance.distance_m <= 0.0105
    assert verdict.clearance.zone == "zone" and verdict.clearance.link.endswith("finger")


def test_the_margin_holds_to_a_hundredth_of_a_millimetre():
    verdict = judge(move(HOME, at(0.306891, 0, HOME_TCP_M[2] - 0.01001)), envelope_with([table(0.02)]))
    assert codes(verdict) == ["KEEP_OUT"]
    assert verdict.violations[0].detail["clearance_m"] == pytest.approx(0.00999, abs=3e-4)


def test_a_turned_zone_is_checked_as_turned():
    bar = {"center": [0.5, 0.0, 0.2], "size": [0.02, 0.02, 0.4]}
    posture = at(0.5, 0.19, 0.2)
    assert codes(envelope_with([bar]).judge_posture(posture)) == []
    assert codes(envelope_with([bar | {"orientation": [0.7071, 0, 0, 0.7071]}]).judge_posture(posture)) == ["KEEP_OUT"]


def test_a_zone_wholly_inside_a_link_counts():
    posture = turned(1, 1.0)
    inside_m = fr3().frame_pose("fr3_link4", posture)[:3, 3].tolist()
    (violation,) = envelope_with([{"center": inside_m, "radius": 0.001}]).judge_posture(posture)
    assert violation.code == "KEEP_OUT"


def test_every_zone_that_a_motion_breaks_is_reported():
    zones = [{"name": f"at_{y}", "center": [0.5, y, 0.3], "radius": 0.01} for y in (-0.1, 0.1)]
    verdict = judge(move(at(0.5, -0.25, 0.3), at(0.5, 0, 0.3), at(0.5, 0.25, 0.3)), envelope_with(zones))
    times_s = {v.detail["zone"]: v.detail["time_s"] for v in verdict.violations if v.code == "KEEP_OUT"}
    assert 0 < times_s["at_-0.1"] < 10 < times_s["at_0.1"] < 20


def test_the_fingers_count_at_every_opening_in_the_range_and_at_no_other():
    posture = at(0.5, 0, 0.3)
    envelope = envelope_with([{"center": [0.5, 0.028, 0.3], "radius": 0.001}], workspace={"margin_m": 0.002})
    for clear_m in ((0.0, 0.01), (0.07, 0.08)):
        assert codes(envelope.judge_posture(posture, clear_m)) == []
    for touching_m in ((0.0, 0.08), (0.08, 0.0), (0.04, 0.04), None, (np.nan, 0.0), (0.5, 0.5)):
        assert codes(envelope.judge_posture(posture, touching_m)) == ["KEEP_OUT"]
    assert envelope.clearances_at(posture, 0.08)[0].distance_m == pytest.approx(0.011, abs=6e-4)


def test_the_floor_keeps_the_fingers_up_where_the_box_would_let_the_tcp_go():
    envelope = envelope_with(workspace={"floor_z_m": 0.05})
    assert codes(judge(move(at(0.5, 0, 0.2), at(0.5, 0, 0.071)), envelope)) == []
    assert codes(judge(move(at(0.5, 0, 0.2), at(0.5, 0, 0.069)), envelope)) == ["FLOOR"]


def test_with_no_zone_and_no_floor_there_is_no_clearance():
    envelope = envelope_with([], workspace={"floor_z_m": None})
    assert judge(SWING, envelope).clearance is None and envelope.clearances_at(HOME, 0.0) == []


def test_folding_the_hand_into_the_shoulder_is_a_self_collision():
    verdict = judge(move(HOME, FOLDED), envelope_with([]))
    pairs = {(v.detail["link"], v.detail["other_link"]) for v in verdict.violations if v.code == "SELF_COLLISION"}
    assert pairs and {other for _, other in pairs} <= {"fr3_link0", "fr3_link1", "fr3_link2"}
    ignoring = envelope_with([], robot={"ignored_collision_pairs": tuple(pairs)})
    assert "SELF_COLLISION" not in codes(judge(move(HOME, FOLDED), ignoring))


def test_a_check_that_runs_out_of_budget_refuses(monkeypatch):
    envelope = envelope_with([table(0.0112)])
    assert not judge(SWING, envelope).rejected and envelope.clear_segment(*SWING.positions_rad, Conditions())
    for budget in ("_JUDGE_STEPS", "_SEGMENT_STEPS", "_WATCH_STEPS"):
        monkeypatch.setattr(envelope_module, budget, 1)
    assert codes(judge(SWING, envelope)) == codes(envelope.judge_posture(HOME)) == ["CHECK_BUDGET"]
    assert not envelope.clear_segment(*SWING.positions_rad, Conditions())
    assert envelope.clearances_at(HOME, 0.0)[0].distance_m == 0


NOT_ABOUT_POSITION = {"STEP_TOO_LARGE", "LARGE_MOTION", "LONG_SWEEP", "NEAR_JOINT_LIMIT", "LOCAL_SPEED"}


def test_what_the_planners_tests_call_clear_the_judge_accepts():
    envelope, rng = bundled_envelope(), np.random.default_rng(0)
    postures = rng.normal(HOME, 0.5, (200, 7))
    clear = envelope.clear_postures(postures, Conditions())
    accepted = np.array([not envelope.judge_posture(q) for q in postures])
    assert 50 < clear.sum() < 150 and accepted[clear].all() and (accepted & ~clear).sum() <= 3
    answers = []
    for start, end in postures[clear][:60].reshape(-1, 2, 7):
        broken = set(codes(judge(move(start, end, leg_s=60)))) - NOT_ABOUT_POSITION
        answers.append((envelope.clear_segment(start, end, Conditions()), not broken))
    assert set(answers) == {(True, True), (False, False)}


def test_links_that_cannot_leave_a_zone_are_exempt_from_it_and_the_notes_say_so():
    (note,) = bundled_envelope().notes
    assert note.startswith("fr3_link0, fr3_link1, fr3_link2: exempt from zone robot_base_column")


def test_any_other_link_in_a_zone_at_home_is_a_policy_error_unless_the_zone_names_it():
    zone = {"center": HOME_TCP_M.tolist(), "radius": 0.001}
    with pytest.raises(PolicyError, match=r"(?s)keep_out\.zone: .*fr3_leftfinger, fr3_rightfinger.*floor_z_m"):
        envelope_with([zone], workspace={"floor_z_m": 0.3})
    envelope = envelope_with([zone | {"exempt_links": ["fr3_leftfinger", "fr3_rightfinger"]}])
    assert codes(envelope.judge_posture(HOME)) == []
    assert envelope.judge_posture(at(0.306891, 0, 0.43))[0].detail["link"] == "fr3_hand"


@pytest.mark.parametrize(
    ("extra", "pair"),
    [
        (attached("cable", "fr3_hand", '<sphere radius="0.05"/>', xyz="0 0 -0.05"), ("fr3_link6", "cable")),
        (attached("wall", "fr3_link0", '<box size="0.5 0.02 2"/>', xyz="0.5 0.11 0"), ("wall", "fr3_hand")),
        (
            attached(
                "boom",
                "fr3_link7",
                '<sphere radius="0.01"/>',
                "0 0 0.1",
                "continuous",
                '<axis xyz="0 1 0"/>',
                "0.12 0 0",
            ),
            ("fr3_link6", "boom"),
        ),
    ],
    ids=["cable", "wall", "range of a hinged link"],
)
def test_links_that_touch_at_home_are_a_policy_error_unless_the_policy_names_the_pair(extra, pair):
    with pytest.raises(PolicyError, match=r"robot\.ignored_collision_pairs") as refusal:
        envelope_with([], fr3_with(extra))
    named = tuple(re.findall(r"\[(\w+), (\w+)\]", str(refusal.value)))
    assert pair in named
    assert codes(envelope_with([], fr3_with(extra), robot={"ignored_collision_pairs": named}).judge_posture(HOME)) == []


def test_a_vendors_padded_copy_of_a_link_is_left_out_but_any_other_extra_link_is_checked():
    low, ball = at(0.5, 0, 0.04), '<sphere radius="0.05"/>'
    padded = envelope_with(arm=fr3_with(attached("fr3_hand_sc", "fr3_hand", ball, xyz="0 0 0.1")))
    assert codes(padded.judge_posture(low)) == [] and padded.notes[0].startswith("fr3_hand_sc: left out")
    tool = envelope_with(arm=fr3_with(attached("tool", "fr3_hand", ball, xyz="0 0 0.1")))
    assert codes(tool.judge_posture(low)) == ["FLOOR"]


def test_a_link_on_a_joint_that_nobody_reports_is_checked_over_its_whole_range():
    hinge = '<axis xyz="0 1 0"/><limit lower="-1" upper="1.1"/>'
    flap = attached("flap", "fr3_hand_tcp", '<sphere radius="0.01"/>', kind="revolute", joint_xml=hinge, at="0.1 0 0")
    envelope = envelope_with([], arm=fr3_with(flap))
    assert "flap: moved by joints" in envelope.notes[0]
    clearance = envelope.clearances_at(at(0.5, 0, 0.11), 0.0)[0]
    assert clearance.link == "flap" and 0.015 < clearance.distance_m <= 0.11 - 0.1 * np.sin(1) - 0.01


def test_fingers_that_close_as_their_joints_advance_are_checked_at_every_opening():
    xml = fr3().urdf.xml.replace('<axis xyz="0 1 0"/>', '<axis xyz="0 -1 0"/>')
    envelope = envelope_with(arm=Arm(parse_urdf(xml), FR3_JOINTS, "fr3_link0", "fr3_hand_tcp"))
    assert envelope.notes[0].startswith("fr3_leftfinger, fr3_rightfinger: moved by joints")


def test_geometry_that_cannot_be_used_is_an_error_that_names_the_link(tmp_path):
    arm = fr3_with(attached("tool", "fr3_hand", '<mesh filename="tool.stl"/>'), tmp_path)
    with pytest.raises(ModelError, match=r"link 'tool': mesh tool\.stl cannot be loaded"):
        envelope_with(arm=arm)
    (tmp_path / "tool.stl").write_text(ascii_stl(cube(40)))
    arm = fr3_with(attached("tool", "fr3_hand", '<mesh filename="tool.stl"/>'), tmp_path)
    with pytest.raises(ModelError, match="millimetres"):
        envelope_with(arm=arm)


def test_a_urdf_without_collision_geometry_is_an_error():
    xml = fr3().urdf.xml.replace("collision>", "visual>")
    with pytest.raises(ModelError, match="no <collision> geometry"):
        envelope_module.Envelope(policy_with(), Arm(parse_urdf(xml), FR3_JOINTS, "fr3_link0", "fr3_hand_tcp"))
