"""Parts of the chain that the URDF gives no shape."""

import re

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.urdf import parse_urdf
from armguard_mcp.policy import PolicyError
from support.envelopes import HOME, at, attached, codes, envelope_with, extended, fr3, fr3_with, judge, line, ur5e

UR_HOME = np.array([0.0, -1.570796, 1.570796, -1.570796, -1.570796, 0.0])
UR_TURNED = UR_HOME + 0.5 * np.eye(6)[0]
UPRIGHT, OPEN = (0.0, 0.0, 0.0, 1.0), (0.08, 0.08)
VISUAL = '<visual><geometry><box size="0.1 0.1 0.1"/></geometry></visual>'


def frame(name, parent, xyz, inside=""):
    return (
        f'<link name="{name}">{inside}</link><joint name="{name}_joint" type="fixed"><parent link="{parent}"/>'
        f'<child link="{name}"/><origin xyz="{xyz}"/></joint>'
    )


def speck_at(arm, link, offset_m):
    """A tiny zone at a point that is fixed to a link, with the UR5e turned away from home."""
    return {"center": (arm.frame_pose(link, UR_TURNED) @ (*offset_m, 1))[:3].tolist(), "radius": 0.001}


def links_in(violations):
    return [(violation.code, violation.detail["link"]) for violation in violations]


def ur5e_with_shapes(link, shapes):
    xml = re.sub(f'(<link name="{link}">).*?(</link>)', rf"\1{shapes}\2", ur5e().urdf.xml, count=1, flags=re.DOTALL)
    return Arm(parse_urdf(xml), ur5e().joint_names, "base_link", "tool0")


@pytest.mark.parametrize(
    ("aside_m", "along_m", "refused"),
    [(0, 0.2, True), (0, 0.1, True), (0.0105, 0.1, True), (0.012, 0.1, False), (0, 0.212, False)],
)
def test_a_tool_with_no_shape_keeps_the_margin_from_the_flange_to_the_tcp(aside_m, along_m, refused):
    arm = extended(ur5e(), frame("tip", "tool0", "0 0 0.2"), "tip")
    envelope = envelope_with([speck_at(arm, "tool0", (aside_m, 0, along_m))], arm)
    assert links_in(envelope.judge_posture(UR_TURNED)) == [("KEEP_OUT", "tip")] * refused
    assert envelope.clear_postures(UR_TURNED, Conditions()).tolist() == [not refused]
    assert envelope.notes == ["tip: no <collision> covers part of the chain there, so that part is checked as a line"]


def test_a_bent_tool_is_followed_through_its_frames():
    arm = extended(ur5e(), frame("bend", "tool0", "0 0 0.2") + frame("tip", "bend", "0.15 0 0"), "tip")
    for point_m, refused in (((0, 0, 0.2), True), ((0.07, 0, 0.2), True), ((0.075, 0, 0.1), False)):
        found = envelope_with([speck_at(arm, "tool0", point_m)], arm).judge_posture(UR_TURNED)
        assert codes(found) == ["KEEP_OUT"] * refused


def test_a_tool_with_no_shape_keeps_from_objects_even_beyond_open_fingers():
    arm = extended(fr3(), frame("tip", "fr3_hand_tcp", "0 0 0.2"), "tip")
    peg = SceneObject("peg", (0.5, 0.0, 0.1), UPRIGHT, (0.02, 0.02, 0.2))
    found = envelope_with([], arm).judge_posture(at(0.5, 0, 0.35), OPEN, Conditions(objects=(peg,)))
    assert links_in(found) == [("OBJECT_COLLISION", "tip")]


def test_a_touch_stops_at_the_tip_of_a_tool_with_no_shape():
    envelope = envelope_with([], extended(fr3(), frame("tip", "fr3_hand_tcp", "0 0 0.2"), "tip"))
    surface, limit_m = envelope.touch_limit_m(at(0.5, 0, 0.25), Conditions(touching=(0.0, 0.0, -1.0)))
    assert (surface, limit_m) == ("floor", pytest.approx(0.05 + 0.02, abs=1e-3))


def test_open_fingers_may_straddle_an_object_but_not_put_the_tcp_in_a_zone():
    post = {"center": [0.5, 0.0, 0.1], "size": [0.02, 0.02, 0.2]}
    descent = line((0.5, 0, 0.24), (0.5, 0, 0.19))
    assert links_in(judge(descent, envelope_with([post]), opening_m=OPEN).violations) == [("KEEP_OUT", "fr3_hand_tcp")]
    peg = SceneObject("peg", tuple(post["center"]), UPRIGHT, tuple(post["size"]))
    assert codes(judge(descent, opening_m=OPEN, objects=(peg,))) == []


@pytest.mark.parametrize(
    ("named", "refused"),
    [(["fr3_leftfinger"], True), (["fr3_leftfinger", "fr3_rightfinger"], False), (["fr3_hand_tcp"], False)],
)
def test_the_tcp_may_enter_a_zone_that_names_it_or_both_fingers(named, refused):
    envelope = envelope_with([{"center": [0.5, 0.0, 0.1], "size": [0.02, 0.02, 0.2], "exempt_links": named}])
    assert codes(envelope.judge_posture(at(0.5, 0, 0.19), OPEN)) == ["KEEP_OUT"] * refused


def test_a_spacer_between_two_shapes_is_checked():
    spaced = attached("head", "tool0", '<sphere radius="0.02"/>', "0 0 0.2")
    arm = extended(ur5e(), spaced, "head")
    assert codes(envelope_with([speck_at(arm, "tool0", (0, 0, 0.1))], arm).judge_posture(UR_TURNED)) == ["KEEP_OUT"]


@pytest.mark.parametrize("housings_x_m", [(0.0,), (-0.425,), (0.0, -0.425)], ids=["shoulder", "elbow", "both"])
def test_the_part_of_a_link_that_its_shapes_leave_out_is_checked(housings_x_m):
    housing = '<collision><origin xyz="{} 0 0.05"/><geometry><sphere radius="0.06"/></geometry></collision>'
    arm = ur5e_with_shapes("upper_arm_link", "".join(map(housing.format, housings_x_m)))
    zone = {
        "center": (arm.frame_pose("upper_arm_link", leaning := UR_HOME + 0.4 * np.eye(6)[1]) @ (-0.2, 0, 0, 1))[
            :3
        ].tolist(),
        "radius": 0.001,
    }
    assert links_in(envelope_with([zone], arm).judge_posture(leaning)) == [("KEEP_OUT", "upper_arm_link")]
    assert codes(envelope_with([zone], ur5e()).judge_posture(leaning)) == []


def test_a_body_with_no_shape_is_a_policy_error_and_once_named_is_still_checked_as_a_line():
    arm = ur5e_with_shapes("forearm_link", "")
    with pytest.raises(PolicyError, match=r"robot\.unchecked_links: .*forearm_link"):
        envelope_with([], arm)
    zone = speck_at(arm, "forearm_link", (-0.3922 / 2, 0, 0.1333 / 2))
    envelope = envelope_with([zone], arm, robot={"unchecked_links": ("forearm_link",)})
    assert links_in(envelope.judge_posture(UR_TURNED)) == [("KEEP_OUT", "forearm_link")]
    assert (
        envelope.notes[0] == "forearm_link: no <collision> geometry, and named in robot.unchecked_links, so NOT checked"
    )


@pytest.mark.parametrize(
    "extra",
    [
        frame("extra", "fr3_hand", "0.1 0 0", VISUAL),
        frame("extra", "fr3_link0", "1 0 0", VISUAL).replace('"fixed"', '"continuous"'),
    ],
    ids=["camera on the hand", "door"],
)
def test_a_moving_link_that_is_drawn_but_has_no_shape_is_a_policy_error_unless_it_is_named(extra):
    with pytest.raises(PolicyError, match=r"robot\.unchecked_links: .*extra"):
        envelope_with([], fr3_with(extra))
    assert codes(envelope_with([], fr3_with(extra), robot={"unchecked_links": ("extra",)}).judge_posture(HOME)) == []


def test_plain_frames_and_still_decorations_need_no_shape():
    extra = frame("marker", "fr3_hand", "0.1 0 0") + frame("logo", "fr3_link0", "1 0 0", VISUAL)
    assert envelope_with([], fr3_with(extra)).notes == []
