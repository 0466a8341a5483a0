"""The mapping between a width and the driven joint, and the geometry that follows it."""

import math

import numpy as np
import pytest

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import load_links
from armguard_mcp.model.gripper import Stroke
from armguard_mcp.model.hulls import spread_directions
from armguard_mcp.model.pieces import pieces_of
from armguard_mcp.model.urdf import parse_urdf
from support import CASES
from support.envelopes import FR3_JOINTS, fr3
from support.grippers import four_bar_urdf

JAWS_XML = (CASES / "hinged_gripper.urdf").read_text(encoding="utf-8")


def arm_of(xml, *stroke):
    return Arm(parse_urdf(xml), [f"j{number}" for number in range(1, 7)], "l0", "tcp", Stroke(*stroke))


def four_bar_width_m(angle):
    return 2 * (0.0306 + 0.0369 * math.cos(angle) - 0.0434 * math.sin(angle) - 0.025)


def test_the_width_of_four_bar_fingers_follows_the_linkage():
    gripper = arm_of(four_bar_urdf()).gripper
    assert (gripper.joint, gripper.is_hinged) == ("left_knuckle_joint", True)
    assert gripper.widest_m == pytest.approx(0.085) and gripper.shut_m < 0.0004
    for angle in (0.0, 0.21, 0.4, 0.77):
        assert gripper.width_at(angle) == pytest.approx(four_bar_width_m(angle), abs=1e-5)
        assert gripper.position_at(four_bar_width_m(angle)) == pytest.approx(angle, abs=1e-4)
    assert gripper.centre_m(0.085)[2] == pytest.approx(0.1399) and gripper.centre_m(0)[2] > 0.153


def test_jaws_that_do_not_meet_have_a_width_when_shut():
    gripper = arm_of(JAWS_XML).gripper
    shut_m = 2 * (0.045 - 0.048 * math.sin(0.8) - 0.006 * math.cos(0.8))
    assert (gripper.shut_m, gripper.widest_m) == pytest.approx((shut_m, 0.078), abs=3e-4)
    assert (gripper.position_at(0.0), gripper.position_at(0.085)) == (0.8, 0.0)


def test_the_direction_comes_from_the_shapes_and_not_from_the_limits():
    outward = JAWS_XML.replace('0.06"/><axis xyz="0 1 0"', '0.06"/><axis xyz="0 -1.0 0"')
    gripper = arm_of(outward.replace('"0 -1 0"', '"0 1 0"')).gripper
    assert gripper.position_at(0.0) == 0.0 and gripper.position_at(1.0) == 0.8


def test_the_stroke_ends_where_the_fingers_meet():
    gripper = arm_of(four_bar_urdf().replace("0.8", "0.9")).gripper
    assert four_bar_width_m(gripper.position_at(0.0)) == pytest.approx(0.0, abs=1e-5)
    assert gripper.width_at(0.88) == 0.0


def test_a_reading_that_the_joint_cannot_have_gives_no_width():
    gripper = arm_of(four_bar_urdf()).gripper
    assert gripper.width_at(-0.011) == gripper.widest_m
    assert gripper.width_at(45.0) is None and gripper.width_at(-0.2) is None


@pytest.mark.parametrize("mimic", ['<mimic joint="fr3_finger_joint1"/>', ""])
def test_sliders_keep_their_travel_as_the_width(mimic):
    xml = fr3().urdf.xml.replace('<mimic joint="fr3_finger_joint1"/>', mimic)
    arm = Arm(parse_urdf(xml), FR3_JOINTS, "fr3_link0", "fr3_hand_tcp")
    assert arm.gripper.slides_open and arm.gripper.middle_m.tolist() == [0, 0, 0]
    assert arm.finger_positions(0.05) == pytest.approx({"fr3_finger_joint1": 0.025, "fr3_finger_joint2": 0.025})


def test_sliders_that_close_as_they_advance_are_mapped_that_way():
    xml = fr3().urdf.xml.replace('<axis xyz="0 1 0"/>', '<axis xyz="0 -1 0"/>')
    xml = xml.replace('"0 0 0.0584" rpy="0 0 0"', '"0 0.04 0.0584"').replace('"0 0 0.0584"', '"0 -0.04 0.0584"')
    gripper = Arm(parse_urdf(xml), FR3_JOINTS, "fr3_link0", "fr3_hand_tcp").gripper
    assert not gripper.slides_open and (gripper.position_at(0.0), gripper.position_at(0.08)) == (0.04, 0.0)


@pytest.mark.parametrize(
    ("xml", "why"),
    [
        (JAWS_XML.replace('<mimic joint="knuckle"/>', ""), "does not move two fingers"),
        (JAWS_XML.replace('"0 -1 0"', '"0 1 0"'), "do not move toward each other"),
        (JAWS_XML.replace('"knuckle" type="revolute"', '"knuckle" type="continuous"'), "has no limits"),
        (JAWS_XML.replace('lower="0" upper="0.8"', 'lower="0" upper="2.6"'), "do not close steadily"),
        (JAWS_XML.replace("0.045 0 0.06", "0.001 0 0.06").replace('lower="0"', 'lower="-0.8"'), "pass each other"),
    ],
    ids=["one jaw", "same way", "endless", "past the centre", "scissors"],
)
def test_a_direction_that_the_urdf_does_not_prove_gives_no_gripper(xml, why):
    arm = arm_of(xml)
    assert arm.gripper is None and why in arm.why_no_gripper


def test_stated_widths_serve_a_single_jaw_and_reach_to_the_joints_limits():
    arm = arm_of(JAWS_XML.replace('<mimic joint="knuckle"/>', ""), "knuckle", (0.6, 0.2), (0.02, 0.06))
    assert (arm.gripper.shut_m, arm.gripper.widest_m) == pytest.approx((0.0, 0.08))
    assert arm.finger_positions(0.04) == pytest.approx({"knuckle": 0.4}) and arm.gripper.fingertips is None


@pytest.mark.parametrize("opening_m", [(0.0, 0.085), (0.01, 0.05), (0.039, 0.041)])
def test_a_fingers_hull_and_spheres_hold_it_at_every_opening_of_a_range_and_little_else(opening_m):
    arm, directions = arm_of(four_bar_urdf()), spread_directions(200)
    fingers = [link for link in load_links(arm)[0] if link.is_finger]
    assert len(fingers) == 6
    for link in fingers:
        (piece,) = pieces_of(arm.urdf.links[link.name][0], None)
        poses = [arm.mount(link.name, arm.finger_positions(each)).offset for each in np.linspace(*opening_m, 101)]
        points_m = np.concatenate([piece.moved(pose).triangles.reshape(-1, 3) for pose in poses])
        spare_m = link.hull_over(opening_m).extents(directions) - (directions @ points_m.T).max(axis=1)
        assert spare_m.min() >= 0 and spare_m.max() < 0.0003
        outside_m = np.linalg.norm(points_m[:, None] - link.spheres[:, :3], axis=2) - link.spheres[:, 3]
        assert outside_m.min(axis=1).max() <= 1e-9
