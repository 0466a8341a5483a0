"""Limits that depend on the place, and what a plan asks for."""

import numpy as np
import pinocchio
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.hulls import Hull
from armguard_mcp.model.objects import NO_TURN, Hit, SceneObject
from armguard_mcp.model.payload import Payload
from armguard_mcp.policy import SlowZone
from armguard_mcp.policy.margins import zone_margin_m
from support.envelopes import (
    FINGERTIP_M,
    HOME,
    at,
    bundled_envelope,
    codes,
    envelope_with,
    fr3,
    judge,
    line,
    move,
    turned,
)

CUBE = Payload("cube", (0.0, 0.0, 0.0), NO_TURN, (0.05, 0.05, 0.05))
ROD = Payload("rod", (0.0, 0.0, 0.0), NO_TURN, (0.6, 0.02, 0.02))
UP = (0.0, 0.0, -1.0)


def shelf(**keys):
    return {"name": "shelf", "min": [0.35, -0.4, 0.0], "max": [0.7, 0.4, 0.1], **keys}


def over_the_shelf(gap_m, speed_mps):
    """A pass of the fingertips, which is a line to within half a millimetre."""
    z_m = 0.1 + FINGERTIP_M + gap_m
    return move(at(0.5, -0.03, z_m), at(0.5, 0.03, z_m), leg_s=1.875 * 0.06 / speed_mps)


def test_each_zone_keeps_its_own_margin_and_objects_and_the_floor_a_small_one():
    wall = {"name": "wall", "min": [0.75, -1, 0], "max": [0.8, 1, 1]}
    envelope = envelope_with([shelf(margin_m=0.02), wall], workspace={"margin_m": 0.1})
    assert codes(judge(over_the_shelf(0.022, 0.02), envelope)) == []
    assert codes(judge(over_the_shelf(0.018, 0.02), envelope)) == ["KEEP_OUT"]
    (found,) = envelope.judge_posture(at(0.63, 0, 0.3))
    assert (found.detail["zone"], found.detail["margin_m"]) == ("wall", 0.1)
    wide = envelope_with([wall], workspace={"margin_m": 0.1})
    crate = SceneObject("crate", (0.5, 0.0, 0.05), NO_TURN, (0.3, 0.3, 0.1))
    assert codes(judge(over_the_shelf(0.012, 0.02), wide, objects=(crate,))) == []
    assert codes(wide.judge_posture(at(0.5, 0, 0.031))) == []


def test_a_touchable_zone_has_the_objects_margin_and_a_zone_of_people_covers_the_give():
    zones = [shelf(), shelf(name="aisle", people=True), shelf(name="far", people=True, margin_m=0.2)]
    policy = envelope_with(zones, workspace={"margin_m": 0.05, "touchable": ("shelf",)}).policy
    assert [zone_margin_m(policy, zone) for zone in policy.workspace.keep_out] == pytest.approx([0.01, 0.12, 0.2])


@pytest.mark.parametrize(
    ("keys", "gap_m", "allowed_mps"),
    [({}, 0.011, 0.06), ({}, 0.02, 0.15), ({"margin_m": 0.05}, 0.06, 0.15), ({"people": True}, 0.18, 0.11)],
)
def test_the_speed_allowed_near_a_zone_grows_with_the_clearance(keys, gap_m, allowed_mps):
    envelope = envelope_with([shelf(**keys)], motion={"tracking_error_s": 0.04, "stopping_time_s": 0.06})
    assert codes(judge(over_the_shelf(gap_m, 0.85 * allowed_mps), envelope)) == []
    (found,) = judge(over_the_shelf(gap_m, 1.1 * allowed_mps), envelope).violations
    assert (found.code, found.detail["zone"]) == ("LOCAL_SPEED", "shelf")
    assert found.detail["limit"] == pytest.approx(allowed_mps, rel=0.1)


@pytest.mark.parametrize("shape", [{"size": [0.1, 0.2, 0.3]}, {"radius": 0.05, "height": 0.4}, {"radius": 0.08}])
def test_the_distance_behind_a_local_speed_limit_is_never_more_than_the_true_one(shape):
    zone = {"center": [0.45, 0.3, 0.4], "orientation": [0.5, 0.1, 0.3, 0.806], "margin_m": 0.0, **shape}
    envelope, rng = envelope_with([zone], workspace={"floor_z_m": None}), np.random.default_rng(0)
    world, checked = envelope.world(Conditions()), 0
    for q in rng.normal(turned(1, 0.3), 0.25, (80, 7)):
        speeds_mps, poses = np.ones((1, len(world.scene.links))), fr3().body_poses(q[None])
        found = world.pace.raise_shares(np.full(1, 1e-3), poses, speeds_mps, (0.0, 0.08), np.zeros(1))
        true_m = judge(move(q), envelope).clearance.distance_m
        assert found[-1].distance_m <= true_m / 0.95 + 1e-3
        checked += found[-1].distance_m > 0.7 * true_m > 0
    assert checked > 25


def test_a_slow_zone_may_be_entered_slowly_and_lowers_the_force_limit():
    rack = SlowZone(name="rack", min=(0.4, -0.1, 0.0), max=(0.6, 0.1, 0.2), max_speed_mps=0.04, max_force_n=8.0)
    envelope, ends = envelope_with(workspace={"slow_zones": (rack,)}), (at(0.5, 0, 0.19), at(0.5, 0, 0.13))
    slow = judge(move(*ends, leg_s=4.0), envelope)
    assert codes(slow) == [] and slow.force_limit_n == 8.0
    (found,) = judge(move(*ends, leg_s=2.0), envelope).violations
    assert found.code == "LOCAL_SPEED" and "in slow zone rack" in found.message and found.detail["limit"] == 0.04
    above = judge(move(at(0.5, 0, 0.4), at(0.5, 0, 0.3), leg_s=1.5), envelope)
    assert codes(above) == [] and above.force_limit_n is None


def test_the_cap_binds_the_end_of_a_rod_that_the_wrist_swings():
    swing = move(HOME, turned(7, 0.7), leg_s=1.0)
    assert codes(judge(swing)) == []
    verdict = judge(swing, held=ROD)
    assert codes(verdict) == ["TCP_SPEED"] and verdict.fastest_link == ROD.label and verdict.peak_tcp_speed_mps < 0.01
    assert verdict.peak_speed_mps == pytest.approx(1.875 * 0.7 * 0.3, rel=0.03)


def test_speeds_and_energy_agree_with_finite_differences_and_with_pinocchio():
    arm, rng, world = fr3(), np.random.default_rng(0), bundled_envelope().world(Conditions())
    model = pinocchio.buildModelFromXML(arm.urdf.xml)
    rotors_kgm2 = np.array([arm.urdf.joints[name].reflected_inertia for name in arm.joint_names])
    for q, velocities in zip(rng.normal(HOME, 0.5, (5, 7)), rng.normal(0, 0.5, (5, 7)), strict=True):
        movement = world.pace.links.at(arm.body_poses(q[None]), velocities[None])
        rates = (arm.body_poses(q + 1e-6 * velocities) - arm.body_poses(q - 1e-6 * velocities)) / 2e-6
        points = [rates[link.body] @ link.hull_over((0.0, 0.08)).points for link in world.scene.links]
        assert movement.link_speeds_mps[0] == pytest.approx([np.linalg.norm(p, axis=0).max() for p in points], abs=1e-6)
        state = (np.pad(each, (0, model.nq - 7)) for each in (q, velocities))
        links_j = pinocchio.computeKineticEnergy(model, model.createData(), *state)
        assert movement.energy_j[0] == pytest.approx(links_j + rotors_kgm2 @ velocities**2 / 2, rel=1e-3)


def test_the_outline_of_a_large_mesh_is_small_and_holds_it():
    rng = np.random.default_rng(0)
    hull, directions = Hull(np.insert(rng.uniform(-0.1, 0.2, (3, 50_000)), 3, 1.0, axis=0)), rng.normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    spare_m = hull.outline.extents(directions) - hull.extents(directions)
    assert hull.outline.points.shape[1] < 1000 and spare_m.min() >= 0 and spare_m.max() < 0.04


@pytest.mark.parametrize(
    ("joint", "angle_rad", "held", "expected"),
    [
        (7, 1.57, None, []),
        (5, 1.2, None, []),
        (7, 1.57, CUBE, []),
        (7, 0.9, ROD, ["LARGE_MOTION"]),
        (1, np.radians(50), None, ["LARGE_MOTION"]),
    ],
)
def test_the_bundled_policy_asks_for_a_turn_of_the_wrist_only_with_a_long_load(joint, angle_rad, held, expected):
    assert codes(judge(move(HOME, turned(joint, angle_rad)), held=held, held_up=UP)) == expected


def test_a_policy_that_names_no_wrist_asks_for_every_joint():
    assert codes(judge(move(HOME, turned(7, 0.9)), envelope_with(motion={"wrist_joints": ()}))) == ["LARGE_MOTION"]


def test_nearing_people_asks_and_so_does_staying_near_but_leaving_does_not():
    envelope = envelope_with([shelf(people=True, margin_m=0.12)])
    near, beside, far = (0.5, 0, 0.25), (0.5, 0.05, 0.25), (0.5, 0, 0.32)
    assert codes(judge(line(far, near), envelope)) == codes(judge(line(near, beside), envelope)) == ["NEAR_PEOPLE"]
    assert codes(judge(line(near, far), envelope)) == codes(judge(line(near, (0.5, 0, 0.26)), envelope)) == []


def test_tilt_counts_from_the_pick_so_that_small_steps_do_not_add_up():
    def tilting(start_rad, end_rad):
        return judge(move(turned(6, start_rad), turned(6, end_rad)), held=CUBE, held_up=UP)

    assert codes(tilting(0.0, 0.3)) == [] and tilting(0.0, 0.3).tilt_rad == pytest.approx(0.3, abs=1e-4)
    assert codes(tilting(0.3, 0.4)) == codes(tilting(0.5, 0.502)) == ["LOAD_TILT"]
    assert codes(tilting(0.6, 0.5)) == []


def test_a_past_collision_asks_of_a_link_that_nears_it_but_not_of_one_that_leaves():
    hits = (Hit((0.5, 0.0, 0.28), "fr3_leftfinger", "noon"),)
    assert codes(judge(line((0.5, 0, 0.4), (0.5, 0, 0.31)), hits=hits)) == ["PAST_COLLISION"]
    assert codes(judge(line((0.5, 0, 0.31), (0.5, 0, 0.3094)), hits=hits)) == ["PAST_COLLISION"]
    assert codes(judge(line((0.5, 0, 0.31), (0.5, 0, 0.4)), hits=hits)) == []
    assert codes(judge(line((0.5, 0, 0.4), (0.5, 0, 0.35)), hits=hits)) == []
