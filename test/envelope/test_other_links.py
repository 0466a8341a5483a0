"""A door and a second arm in the URDF, judged where their joints put them."""

import math
import re
from functools import cache

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.payload import Payload
from support.envelopes import (
    HOME,
    at,
    attached,
    bundled_envelope,
    codes,
    envelope_with,
    fr3,
    fr3_with,
    judge,
    move,
    turned,
)

HINGE = '<axis xyz="0 0 1"/><limit lower="0" upper="1.6"/>'
# Shut, it stands in the plane x = 0.5, from y = 0.5 to y = -0.1. It opens away from the arm.
DOOR = attached("door", "fr3_link0", '<box size="0.02 0.6 0.8"/>', "0.5 0.5 0.4", "revolute", HINGE, at="0 -0.3 0")
THROUGH = move(at(0.38, 0, 0.4), at(0.6, 0, 0.4))


def door_at(angle_rad):
    return Conditions(other_joints=(("door_joint", angle_rad),))


@cache
def with_door():
    return envelope_with([], fr3_with(DOOR))


@cache
def two_arms():
    """A second FR3 faces the first from a metre away."""
    second = re.search(r'(?s)<link name="fr3_link0".*</joint>', fr3().urdf.xml)[0].replace('"fr3_', '"far_')
    stand = '<parent link="fr3_link0"/><child link="far_link0"/><origin xyz="1 0 0" rpy="0 0 3.14159265"/>'
    return envelope_with([], fr3_with(f'{second}<joint name="stand" type="fixed">{stand}</joint>'))


def far_arm_at(q, finger_m=0.04):
    return Conditions(other_joints=tuple(zip(two_arms().other_joints, (*q, finger_m), strict=True)))


def test_a_shut_door_stops_the_move_that_an_open_one_allows():
    (violation,) = with_door().judge(THROUGH, door_at(0.0)).violations
    assert (violation.code, violation.detail["zone"]) == ("OBJECT_COLLISION", "door")
    assert codes(with_door().judge(THROUGH, door_at(1.57))) == []
    for angle_rad, clear in ((0.0, False), (1.57, True)):
        assert with_door().clear_segment(*THROUGH.positions_rad, door_at(angle_rad)) == clear
        assert with_door().clear_postures(at(0.5, 0, 0.4), door_at(angle_rad)).tolist() == [clear]


def test_the_load_keeps_the_margin_from_a_door():
    def with_rod(reach_m):
        rod = Payload("rod", (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (2 * reach_m, 0.01, 0.01))
        return with_door().judge_posture(
            at(0.35, 0, 0.4), None, Conditions(held=rod, other_joints=(("door_joint", 0),))
        )

    assert (codes(with_rod(0.129)), codes(with_rod(0.131))) == ([], ["OBJECT_COLLISION"])


@pytest.mark.parametrize("unknown", [Conditions(), door_at(math.nan), door_at(math.inf)])
def test_nothing_is_clear_while_a_joint_is_unknown(unknown):
    envelope = with_door()
    (violation,) = envelope.judge(move(HOME, turned(7, 0.1)), unknown).violations
    assert (violation.code, violation.severity, violation.detail) == ("UNKNOWN_JOINT", "hard", {"joint": "door_joint"})
    assert "ros2.other_joint_states_topics" in violation.message and "robot.parked_joints" in violation.message
    assert codes(envelope.judge_posture(HOME, None, unknown)) == ["UNKNOWN_JOINT"]
    assert codes(envelope.judge_fingers(HOME, 0.0, (0.0, 0.08), unknown)) == ["UNKNOWN_JOINT"]
    assert not envelope.clear_postures(HOME, unknown).any() and not envelope.clear_segment(HOME, HOME, unknown)
    assert envelope.clearances_at(HOME, 0.0, unknown)[0].distance_m == 0
    assert envelope.other_links_shift_m(door_at(0.0), unknown) == math.inf


def test_a_parked_joint_needs_no_measurement_and_its_link_is_checked_where_it_is_parked():
    shut, ajar = (envelope_with([], fr3_with(DOOR), robot={"parked_joints": {"door_joint": at}}) for at in (0.0, 1.57))
    assert shut.other_joints == ()
    assert (codes(judge(THROUGH, shut)), codes(judge(THROUGH, ajar))) == (["OBJECT_COLLISION"], [])


def test_a_mimic_joint_follows_its_leader_even_through_another():
    def follower(leader, gain):
        return f'{HINGE}<mimic joint="{leader}" multiplier="{gain}"/>'

    gears = "".join(
        f'<link name="{name}"/><joint name="{name}" type="revolute">'
        f'<parent link="fr3_link0"/><child link="{name}"/>{xml}</joint>'
        for name, xml in (("motor", HINGE), ("gear", follower("motor", 2)))
    )
    envelope = envelope_with([], fr3_with(gears + DOOR.replace(HINGE, follower("gear", 5))))
    assert envelope.other_joints == ("motor",)
    found = [codes(judge(THROUGH, envelope, other_joints=(("motor", angle_rad),))) for angle_rad in (0.0, 0.157)]
    assert found == [["OBJECT_COLLISION"], []]


def test_the_hands_of_two_arms_are_kept_apart():
    envelope, middle = two_arms(), at(0.5, 0, 0.4)
    assert envelope.other_joints == (*(f"far_joint{n}" for n in range(1, 8)), "far_finger_joint1")
    assert codes(envelope.judge(move(HOME, middle), far_arm_at(HOME))) == []
    zones = {
        violation.detail["zone"] for violation in envelope.judge(move(HOME, middle), far_arm_at(middle)).violations
    }
    assert {"far_hand", "far_leftfinger", "far_rightfinger"} <= zones


def test_an_arm_found_too_near_a_door_may_escape():
    start = at(0.44, 0, 0.4)
    assert codes(with_door().judge_posture(start, None, door_at(0.0))) == ["OBJECT_COLLISION"]
    assert codes(with_door().judge(move(start, at(0.4, 0, 0.4)), door_at(0.0))) == ["ESCAPE"]
    assert with_door().judge(move(start, at(0.445, 0, 0.4)), door_at(0.0)).rejected


def test_the_shift_bounds_the_travel_of_the_doors_edge():
    edge_m = 2 * math.hypot(0.6, 0.01) * math.sin(0.05)
    assert with_door().other_links_shift_m(door_at(0.2), door_at(0.3)) == pytest.approx(edge_m)
    assert with_door().other_links_shift_m(door_at(0.2), door_at(0.2)) == 0
    assert bundled_envelope().other_links_shift_m(Conditions(), Conditions()) == 0


def test_a_new_position_builds_no_hull(monkeypatch):
    envelope = two_arms()
    before = envelope.clearances_at(at(0.4, 0, 0.4), 0.04, far_arm_at(HOME))[0]
    monkeypatch.setattr("armguard_mcp.envelope.scene.Scene.__init__", None)
    monkeypatch.setattr("armguard_mcp.model.other_links.hull_tree", None)
    after = envelope.clearances_at(at(0.4, 0, 0.4), 0.04, far_arm_at(HOME + 0.2 * np.eye(7)[1]))[0]
    assert after.zone.startswith("far_") and after.distance_m < before.distance_m
