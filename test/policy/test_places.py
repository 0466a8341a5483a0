"""Margins, zones of people and slow zones, as a policy gives them."""

import pytest

from armguard_mcp.console.check import check
from armguard_mcp.policy import PolicyError, bundled_policy_path, load_policy
from armguard_mcp.policy.margins import object_margin_m
from armguard_mcp.policy.parameters import leaves
from support.policies import write_policy

AISLE = {"name": "aisle", "min": [-1, -1.5, 0], "max": [1, -0.6, 2], "people": True}
RACK = {"name": "rack", "center": [0.5, 0.2, 0.1], "radius": 0.1, "max_speed_mps": 0.05}


def loaded(changes):
    return load_policy(bundled_policy_path(), overrides=changes)


@pytest.mark.parametrize(
    ("changes", "margin_m"),
    [
        ({"version": 1, "workspace.margin_m": 0.05}, 0.05),
        ({"version": 1, "workspace.margin_m": 0.05, "workspace.object_margin_m": 0.02}, 0.02),
        ({"version": 2, "workspace.margin_m": 0.05}, 0.01),
        ({"version": 2, "workspace.margin_m": 0.004}, 0.004),
    ],
)
def test_only_format_1_keeps_objects_as_far_as_zones(changes, margin_m):
    assert object_margin_m(loaded(changes)) == margin_m


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"workspace.slow_zones": [RACK | {"max_speed_mps": None}]}, "rack"),
        ({"workspace.slow_zones": [RACK | {"max_speed_mps": 1.0}]}, "above motion.max_tcp_speed_mps"),
        ({"workspace.slow_zones": [RACK | {"max_force_n": 30}]}, "above force.max_contact_force_n"),
        ({"workspace.slow_zones": [RACK | {"name": "camera_mount"}]}, "also called"),
        ({"workspace.slow_zones": [RACK | {"people": True}]}, "people"),
        ({"workspace.keep_out": [AISLE], "workspace.touchable": ["aisle"]}, "nothing may touch"),
        ({"workspace.keep_out": [AISLE | {"margin_m": 100}]}, "aisle.margin_m"),
        ({"motion.wrist_joints": ["fr3_joint8"]}, "not in robot.joint_names"),
        ({"force.max_impact_n": 20}, "must be below max_impact_n"),
    ],
)
def test_a_slip_is_refused(changes, why):
    with pytest.raises(PolicyError, match=why):
        loaded(changes)


def test_a_slow_zone_is_a_parameter_by_its_name():
    values = {leaf.name: leaf.value for leaf in leaves(loaded({"workspace.slow_zones": [RACK]}))}
    assert values["workspace.slow_zones.rack.max_speed_mps"] == 0.05


def test_check_says_what_each_margin_covers(tmp_path, capsys):
    post = {"name": "post", "center": [0.6, 0.4, 0.3], "radius": 0.02, "margin_m": 0.002}
    check(write_policy(tmp_path / "policy.yaml", {"workspace.keep_out": [AISLE, post]}), None, None)
    objects, people, narrow = (line for line in capsys.readouterr().out.splitlines() if "margin:" in line)
    assert "10 mm at 0.05 m/s, and 30 mm at full speed. It covers tracking, a stop and a push of 1.1 N" in objects
    assert "120 mm" in people and "any push under the force limit" in people and "Within 170 mm a plan asks" in people
    assert "does NOT cover" in narrow
