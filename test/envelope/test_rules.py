"""One quick case for each entry of `RULES`, and the table against the code and the manual."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import RULES, Conditions, rules
from armguard_mcp.envelope.pushes import Push
from armguard_mcp.model.objects import Hit, SceneObject
from armguard_mcp.model.payload import Payload
from support.envelopes import HOME, at, attached, bundled_envelope, codes, envelope_with, fr3_with, judge, move, turned

UPRIGHT = (0.0, 0.0, 0.0, 1.0)
CRATE = SceneObject("crate", (0.5, 0.0, 0.1), UPRIGHT, (0.2, 0.2, 0.2))
LOAD = Payload(None, (0.0, 0.0, 0.0), UPRIGHT, (0.1, 0.1, 0.1))
DOOR = attached("door", "fr3_link0", '<sphere radius="0.1"/>', "1 0 0", "continuous")
FOLDED = np.array([0.0, -0.3, 0.0, -3.0, 0.0, 1.0, 0.785398])
PEOPLE = {"min": [0.65, -1, 0], "max": [1.5, 1, 2], "people": True}
TIPPING, CARRYING = move(HOME, turned(6, 0.5)), {"held": LOAD, "held_up": (0.0, 0.0, -1.0)}
SPINNING = move(*[turned(1, 2.0 * (-1) ** leg) for leg in range(200)], leg_s=0.5)


def push_violations(thing):
    """With the hand upright, so that it meets the thing near its top."""
    push, pose = Push(thing, (0.0, 0.05, 0.0)), bundled_envelope().arm.tcp_pose(at(0.5, -0.25, 0.19))
    return push.lay_out(bundled_envelope(), pose, Conditions(objects=(thing,), opening_m=(0.0, 0.0))).violations


CASES = {
    "MALFORMED_TRAJECTORY": lambda: judge(move(HOME, HOME, leg_s=-1.0)),
    "UNKNOWN_JOINT": lambda: judge(move(HOME), envelope_with([], fr3_with(DOOR))),
    "DURATION": lambda: judge(move(HOME, turned(7, 0.1), leg_s=121)),
    "JOINT_LIMIT": lambda: judge(move(turned(7, 2.0), turned(7, 2.3))),
    "WORKSPACE": lambda: judge(move(at(0.3, 0.5, 0.4), at(0.3, 0.56, 0.4))),
    "KEEP_OUT": lambda: judge(move(at(0.6, 0.1, 0.3), at(0.6, 0.3, 0.3))),
    "FLOOR": lambda: judge(move(at(0.5, 0, 0.1), at(0.5, 0, 0.01))),
    "OBJECT_COLLISION": lambda: judge(move(at(0.5, 0, 0.3), at(0.5, 0, 0.2)), objects=(CRATE,)),
    "SELF_COLLISION": lambda: judge(move(HOME, FOLDED)),
    "CHECK_BUDGET": lambda: judge(SPINNING),
    "STEP_TOO_LARGE": lambda: judge(move(turned(7, 2.0), turned(7, -2.1))),
    "CARTESIAN_STEP_TOO_LARGE": lambda: judge(move(*[at(0.5, -0.2, 0.3), at(0.5, 0.2, 0.3)] * 2), cartesian=True),
    "VELOCITY": lambda: judge(move(HOME, turned(7, -1.5), leg_s=1.0)),
    "ACCELERATION": lambda: judge(move(HOME, turned(7, 0.01), leg_s=0.05)),
    "TCP_SPEED": lambda: judge(move(at(0.5, -0.2, 0.3), at(0.5, 0.2, 0.3), leg_s=2.5)),
    "LOCAL_SPEED": lambda: judge(move(at(0.5, -0.05, 0.032), at(0.5, 0.05, 0.032), leg_s=0.9)),
    "IMPACT": lambda: judge(move(HOME, turned(1, 0.5), leg_s=2.0), envelope_with(force={"max_impact_n": 50.0})),
    "TILT_LIMIT": lambda: judge(TIPPING, envelope_with(gripper={"max_tilt_rad": 0.4}), **CARRYING),
    "OFF_SUPPORT": lambda: push_violations(replace(CRATE, position_m=(0.5, 0.0, 0.15))),
    "UNSTEADY_PUSH": lambda: push_violations(CRATE),
    "NEAR_SINGULARITY": lambda: judge(move(at(0.7, 0, 0.3), at(0.775, 0, 0.3))),
    "NEAR_JOINT_LIMIT": lambda: judge(move(turned(7, 2.0), turned(7, 2.2))),
    "LARGE_MOTION": lambda: judge(move(HOME, turned(1, -1.0))),
    "LONG_SWEEP": lambda: judge(move(turned(1, -1.0), turned(1, 1.0), turned(1, 0.0))),
    "NEAR_PEOPLE": lambda: judge(move(HOME, at(0.45, 0, 0.4)), envelope_with([PEOPLE])),
    "LOAD_TILT": lambda: judge(TIPPING, **CARRYING),
    "PAST_COLLISION": lambda: judge(move(HOME, at(0.5, 0, 0.4)), hits=(Hit((0.5, 0.0, 0.4), "fr3_hand", "noon"),)),
    "DROP": lambda: bundled_envelope().judge_release(HOME, Conditions(held=LOAD)),
    "ESCAPE": lambda: judge(move(at(0.5, 0, 0.01), at(0.5, 0, 0.06))),
}


@pytest.mark.parametrize("code", RULES)
def test_each_rule_is_reported_by_its_source_with_its_severity(code, monkeypatch):
    reported = set()

    def recording(**fields):
        caller = sys._getframe(2)
        source = f"{Path(caller.f_code.co_filename).stem}.{caller.f_code.co_qualname}"
        reported.add((fields["code"], fields["severity"], source))
        return Violation(**fields)

    monkeypatch.setattr(rules, "Violation", recording)
    assert code in codes(CASES[code]())
    assert {found for found in reported if found[0] == code} == {RULES[code][:3]}


@pytest.mark.parametrize("code", sorted(set(RULES) - {"MALFORMED_TRAJECTORY", "UNKNOWN_JOINT"}))
def test_a_rule_that_is_not_enforced_reports_nothing(code, monkeypatch):
    """The two that are left out guard the input of the others, which raise without them."""
    monkeypatch.setitem(RULES, code, RULES[code]._replace(enforced=False))
    assert code not in codes(CASES[code]())


def test_no_violation_is_made_outside_the_table():
    sources = {path.name: path.read_text(encoding="utf-8") for path in Path(rules.__file__).parent.glob("*.py")}
    assert [name for name, text in sources.items() if re.search(r"\bViolation\(", text)] == ["rules.py"]


def test_the_manual_lists_the_same_rules():
    manual = (Path(__file__).parents[2] / "docs" / "envelope.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `([A-Z_]+)` \| (.*?) \|", manual, re.MULTILINE) == [
        (rule.code, rule.severity + (f"; soft without `{rule.soft_without}`" if rule.soft_without else ""))
        for rule in RULES.values()
    ]
