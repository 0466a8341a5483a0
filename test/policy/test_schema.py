import re
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import bundled_policy_path, check_against_robot, load_policy, policy_hash
from armguard_mcp.policy.layout import root_key, walk
from armguard_mcp.policy.migration import RETIRED
from armguard_mcp.policy.reference import render

ROOT = Path(__file__).parents[2]


def holds(actual, written):
    if isinstance(written, dict):
        return all(holds(actual[name], value) for name, value in written.items())
    if isinstance(written, list):
        return len(actual) == len(written) and all(map(holds, actual, written))
    return actual == written


def test_a_format_1_policy_loads_with_every_value_as_written(sample):
    written = yaml.safe_load(sample.read_text())
    written["version"] = 2
    for section, name in RETIRED:
        written[section].pop(name, None)
    written["tools"]["enabled"].append("safety")
    written["approval"]["require_for"].append("reset_estop")
    assert holds(load_policy(sample).model_dump(mode="json"), written)


def test_every_zone_form_reads_as_a_shape_about_its_centre(sample):
    shelf, fixture, post, lamp = load_policy(sample).workspace.keep_out
    assert [zone.shape for zone in (shelf, fixture, post, lamp)] == ["box", "box", "cylinder", "sphere"]
    assert shelf.center_m == pytest.approx((0.6, 0.4, 0.3))
    assert shelf.half_size_m == pytest.approx((0.1, 0.1, 0.3))
    assert shelf.xyzw == (0, 0, 0, 1)
    assert fixture.half_size_m == (0.1, 0.05, 0.05)
    assert fixture.xyzw == pytest.approx((0, 0, 0.6, 0.8))
    assert (post.center_m, post.radius_m, post.half_height_m) == ((0.5, -0.4, 0.3), 0.04, 0.3)
    assert (lamp.radius_m, lamp.half_size_m) == (0.1, (0.1, 0.1, 0.1))


def test_a_rounded_quaternion_is_scaled_to_unit_length(edited):
    policy = load_policy(edited(("0.6, 0.8]", "0.71, 0.71]")))
    assert policy.workspace.keep_out[1].xyzw == pytest.approx((0, 0, 0.5**0.5, 0.5**0.5), abs=1e-12)


def test_a_loaded_policy_cannot_be_changed(sample):
    with pytest.raises(ValidationError, match="frozen"):
        load_policy(sample).force.max_contact_force_n = 500.0


@pytest.mark.parametrize("name", ["fr3.yaml", "read_only.yaml"])
def test_the_bundled_policies_fit_the_bundled_robot(name):
    policy = load_policy(share_folder() / "config" / name)
    arm = check_against_robot(policy, load_urdf(share_folder() / "urdf" / "fr3.urdf"))
    assert arm.joint_names == policy.robot.joint_names
    assert policy.workspace.floor_z_m == 0


def test_the_read_only_policy_has_no_group_that_moves():
    policy = load_policy(share_folder() / "config" / "read_only.yaml")
    assert policy.tools.enabled == ("introspect", "perception", "safety")


def test_default_ros_names_are_relative_and_read_the_drivers_own_joint_states():
    ros2 = load_policy(bundled_policy_path()).ros2
    assert ros2.joint_states_topic == "franka/joint_states"
    assert not [value for value in ros2.model_dump().values() if str(value).startswith("/")]


def test_the_hash_follows_values_and_not_spelling(sample, edited):
    original = policy_hash(load_policy(sample))
    assert policy_hash(load_policy(edited(("force_n: 20.0", "force_n: 2e1  # newtons")))) == original
    assert policy_hash(load_policy(edited(("force_n: 20.0", "force_n: 20.1")))) != original


def test_every_key_is_described_and_every_quantity_has_a_unit(sample):
    for place, key, _ in walk(root_key(), load_policy(sample).model_dump(mode="json")):
        if key.is_leaf and place[:2] != ("rate_limits", "per_tool"):
            assert key.description, place
        if "float" in (key.kind, key.item and key.item.kind) and place[-1] != "orientation":
            assert re.search(r"\[.+\]", key.description), place


def test_the_reference_page_is_up_to_date():
    page = (ROOT / "docs" / "policy.md").read_text(encoding="utf-8")
    assert page == render(), "run: python -m armguard_mcp.policy.reference > docs/policy.md"


def test_the_zones_on_the_reference_page_load():
    zones = yaml.safe_load(re.search(r"```yaml\n(.*?)```", render(), re.DOTALL)[1])["workspace"]["keep_out"]
    policy = load_policy(bundled_policy_path(), overrides={"workspace.keep_out": zones})
    assert [zone.shape for zone in policy.workspace.keep_out] == ["box", "cylinder", "sphere", "box", "box"]
