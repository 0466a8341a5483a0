"""A stricter policy, one more link or one more object never admits a motion that was refused, except as an escape.

One change is left out, since it must grant an exemption: a zone that holds the base growing over a link that turns on
the spot. The notes announce that, and test_exemptions.py pins it.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions, Envelope, cell
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.policy import KeepOut, Policy, PolicyError
from support.envelopes import attached, codes, extended, fr3, move, policy_with, ur5e

CELLS, MOTIONS = 8, 8
MARGINS_M = (0.002, 0.01, 0.02, 0.04, 0.08)
CAPS = ("max_velocity_scaling", "max_acceleration_scaling", "max_tcp_speed_mps", "max_joint_step_rad")


@dataclass(frozen=True)
class Case:
    policy: Policy
    arm: Arm
    objects: tuple = ()

    def changed(self, section="workspace", **keys):
        values = getattr(self.policy, section).model_copy(update=keys)
        return replace(self, policy=self.policy.model_copy(update={section: values}))

    def envelope(self):
        """None for a policy that does not load, which admits nothing."""
        try:
            return Envelope(self.policy, self.arm)
        except PolicyError:
            return None

    def judge(self, envelope, motion):
        return envelope.judge(motion, Conditions(objects=self.objects))


def box_zone(name, centre_m, size_m):
    return KeepOut(name=name, center=tuple(map(float, centre_m)), size=tuple(map(float, size_m)))


def beside_the_base(rng):
    """A place at the height of the shoulder, just outside the links that turn on the spot."""
    angle_rad = rng.uniform(-np.pi, np.pi)
    return (*(rng.uniform(0.14, 0.24) * np.array([np.cos(angle_rad), np.sin(angle_rad)])), rng.uniform(0.15, 0.4))


def in_reach(rng):
    return rng.uniform((0.3, -0.5, 0.1), (0.7, 0.5, 0.6))


def beside_the_hand(arm, rng):
    home_m = arm.tcp_pose(policy_with(bundled=arm.urdf.name).robot.home_joint_positions)[:3, 3]
    return home_m + np.array([0.0, rng.choice((-1, 1)) * rng.uniform(0.25, 0.35), 0.0])


def thing(centre_m):
    return SceneObject("thing", tuple(map(float, centre_m)), (0.0, 0.0, 0.0, 1.0), (0.06, 0.06, 0.06))


def random_case(arm, rng):
    zones = [box_zone("beside", beside_the_base(rng), (0.06, 0.06, 0.1)), box_zone("far", in_reach(rng), (0.1,) * 3)]
    if rng.random() < 0.5:
        zones.append(box_zone("under", (0, 0, -0.05), (0.5, 0.5, rng.uniform(0.1, 0.2))))
    case = Case(
        policy_with(bundled=arm.urdf.name), arm, (thing(beside_the_base(rng)), thing(beside_the_hand(arm, rng)))
    )
    return case.changed(keep_out=tuple(zones), margin_m=0.005)


def stricter_cases(case, rng):
    workspace, arm = case.policy.workspace, case.arm
    zones, box = workspace.keep_out, workspace.box
    grown = [
        box_zone(zone.name, zone.center_m, 2 * np.add(zone.half_size_m, rng.uniform(0, 0.06))) for zone in zones[:2]
    ]
    column = box_zone("column", (0, 0, 0.1), rng.uniform(0.1, 0.3, 3))
    inner = {"min": tuple(np.add(box.min, 0.03)), "max": tuple(np.subtract(box.max, 0.05))}
    parent = arm.urdf.joints[rng.choice(arm.joint_names)].child
    ball = attached("ball", parent, '<sphere radius="0.03"/>', " ".join(map(str, rng.uniform(-0.15, 0.15, 3))))
    return {
        "wider margin": case.changed(margin_m=rng.uniform(0.01, 0.09)),
        "larger zone": case.changed(keep_out=(*grown, *zones[2:])),
        "one more zone": case.changed(keep_out=(*zones, box_zone("more", in_reach(rng), (0.1,) * 3))),
        "one more zone at the base": case.changed(keep_out=(*zones, column)),
        "smaller box": case.changed(box=box.model_copy(update=inner)),
        "higher floor": case.changed(floor_z_m=rng.uniform(0.0, 0.1)),
        "lower caps": case.changed(
            "motion", **{cap: getattr(case.policy.motion, cap) * rng.uniform(0.3, 1) for cap in CAPS}
        ),
        "one more link": replace(case, arm=extended(arm, ball)),
        "one more object": replace(case, objects=(*case.objects, thing(beside_the_base(rng)))),
    }


def admits(case, envelope, motion):
    verdict = case.judge(envelope, motion)
    return not verdict.rejected and "ESCAPE" not in codes(verdict)


def random_motion(case, rng):
    """Mostly a turn of the first two joints, which is what brings the links at the base to things."""
    home = np.array(case.policy.robot.home_joint_positions)
    step = rng.uniform(-1, 1, len(home)) * np.array([1.2, 0.6, *[0.2] * (len(home) - 2)])
    return move(home, home + step, leg_s=rng.uniform(1, 12), joints=case.arm.joint_names)


@pytest.fixture(autouse=True)
def _load_each_arms_meshes_once(monkeypatch):
    load, loaded = cell._links, {}

    def load_once(policy, arm, problems):
        return loaded.get(arm) or loaded.setdefault(arm, load(policy, arm, problems))

    monkeypatch.setattr(cell, "_links", load_once)


@pytest.mark.parametrize("arm", [fr3, ur5e])
def test_nothing_stricter_admits_a_refused_motion(arm):
    rng, tried, reasons, cells = np.random.default_rng(0), Counter(), Counter(), 0
    while cells < CELLS:
        case = random_case(arm(), rng)
        if (envelope := case.envelope()) is None:
            continue
        cells += 1
        verdicts = {
            motion: case.judge(envelope, motion) for motion in (random_motion(case, rng) for _ in range(MOTIONS))
        }
        refused = {motion: codes(verdict) for motion, verdict in verdicts.items() if verdict.rejected}
        reasons.update(code for found in refused.values() for code in set(found))
        for change, stricter in stricter_cases(case, rng).items():
            if (strict := stricter.envelope()) is None:
                continue
            for motion, before in refused.items():
                assert not admits(stricter, strict, motion), (change, cells, before, strict.notes)
                tried[change] += 1
    assert len(tried) == 9 and min(tried.values()) >= 10
    assert min(reasons[code] for code in ("KEEP_OUT", "OBJECT_COLLISION", "WORKSPACE", "TCP_SPEED")) >= 3


@pytest.mark.parametrize("kind", ["zone", "object"])
@pytest.mark.parametrize("arm", [fr3, ur5e])
def test_no_wider_margin_admits_a_turn_into_something_at_the_base(arm, kind):
    """With nothing else in the way, an exemption that a margin gained would show."""
    rng, bare = np.random.default_rng(0), Case(policy_with([], arm().urdf.name), arm())
    home, compared = np.array(bare.policy.robot.home_joint_positions), 0
    box = bare.policy.workspace.box.model_copy(update={"min": (-2.0, -2.0, -2.0), "max": (2.0, 2.0, 2.0)})
    bare = bare.changed(box=box, floor_z_m=None)
    turns = [
        move(home, home + angle_rad * np.eye(len(home))[0], leg_s=20, joints=arm().joint_names)
        for angle_rad in (-1.5, 1.5)
    ]
    for _ in range(12):
        angle_rad = rng.uniform(-np.pi, np.pi)
        centre_m = (
            *(rng.uniform(0.09, 0.14) * np.array([np.cos(angle_rad), np.sin(angle_rad)])),
            rng.uniform(0.1, 0.3),
        )
        if kind == "zone":
            case = bare.changed(keep_out=(box_zone("beside", centre_m, (0.02,) * 3),))
        else:
            case = replace(bare, objects=(replace(thing(centre_m), size_m=(0.02,) * 3),))
        refused = set()
        for wider in (case.changed(margin_m=margin_m) for margin_m in MARGINS_M):
            if (envelope := wider.envelope()) is None:
                compared += len(refused)
                continue
            assert not any(admits(wider, envelope, turn) for turn in refused), (centre_m, envelope.notes)
            compared += len(refused)
            refused |= {turn for turn in turns if turn not in refused and wider.judge(envelope, turn).rejected}
    assert compared >= 10
