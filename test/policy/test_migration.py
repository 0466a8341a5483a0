"""Policies of format 1, and keys that have left the schema."""

from pathlib import Path

import pytest
import yaml

from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.policy.layout import key_at
from armguard_mcp.policy.migration import RETIRED
from armguard_mcp.policy.parameters import leaves
from support.policies import write_policy

# Each with a value that format 1 took, and that changes nothing in the sample.
OLD_KEYS = {
    "motion.check_resolution_rad": 0.01,
    "motion.tcp_check_resolution_m": 0.005,
    "force.monitor_rate_hz": 1000,
    "ros2.executor_threads": 2,
    "ros2.poll_period_s": 0.02,
    "ros2.fk_source": "moveit",
    "ros2.compute_fk_service": "/compute_fk",
    "ros2.cartesian_jump_threshold": 1.5,
    "ros2.cartesian_revolute_jump_threshold_rad": 0.2,
    "ros2.cartesian_min_fraction": 0.9,
    "ros2.require_wrench": False,
    "ros2.wrench_max_age_s": 300,
    "ros2.start_tolerance_rad": 0.02,
}
WRENCH, OLD_WRENCH = "force.wrench_timeout_s", "ros2.wrench_max_age_s"
START, OLD_START = "motion.start_tolerance_rad", "ros2.start_tolerance_rad"


@pytest.fixture(params=["file", "ros2_config", "overrides"])
def load_with(request, sample, tmp_path):
    """Load the sample with more values, those under `ros2:` coming by each of the three ways."""

    def load(changes):
        if request.param == "overrides":
            return load_policy(sample, overrides={name: str(value) for name, value in changes.items()})
        apart = {name for name in changes if request.param == "ros2_config" and name.startswith("ros2.")}
        config = tmp_path / "ros2.yaml"
        config.write_text(yaml.safe_dump({name.removeprefix("ros2."): changes[name] for name in apart}))
        in_file = {name: value for name, value in changes.items() if name not in apart}
        return load_policy(write_policy(tmp_path / "cell.yaml", in_file, sample), ros2_config=config)

    return load


def test_every_retired_key_still_loads_and_is_gone_from_the_policy(sample, load_with):
    assert {".".join(place) for place in RETIRED} == OLD_KEYS.keys()
    assert not any(key_at(place) for place in RETIRED)
    assert load_with(OLD_KEYS) == load_policy(sample)


@pytest.mark.parametrize(
    ("changes", "name", "effective"),
    [
        ({OLD_WRENCH: 0.02}, WRENCH, 0.02),
        ({OLD_START: 0.001}, START, 0.001),
        ({WRENCH: 2.0}, WRENCH, 0.5),
        ({START: 0.9}, START, 0.02),
        ({WRENCH: 2.0, OLD_WRENCH: 1.5}, WRENCH, 1.5),
        ({START: 0.05, OLD_START: 0.1}, START, 0.05),
        ({"version": 2, WRENCH: 2.0}, WRENCH, 2.0),
        ({"version": 2, WRENCH: 2.0, OLD_WRENCH: 0.3}, WRENCH, 0.3),
        ({"force.require_wrench": False, "ros2.require_wrench": True}, "force.require_wrench", False),
    ],
)
def test_the_value_that_was_in_force_stays_so_also_after_a_dump(load_with, tmp_path, changes, name, effective):
    policy = load_with(changes)
    assert {leaf.name: leaf.value for leaf in leaves(policy)}[name] == effective
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump(policy.model_dump(mode="json")))
    assert load_policy(tmp_path / "dump.yaml") == policy


def test_a_twin_also_tightens_a_limit_that_was_left_at_its_default():
    assert (
        load_policy(
            bundled_policy_path().with_name("read_only.yaml"), overrides={OLD_WRENCH: 0.03}
        ).force.wrench_timeout_s
        == 0.03
    )


def test_a_file_with_no_version_is_of_format_1_and_is_told_of_a_lowered_value(edited, caplog):
    file = edited(("version: 1\n", ""), ("wrench_timeout_s: 0.05", "wrench_timeout_s: 1"))
    assert load_policy(file).force.wrench_timeout_s == 0.5
    (message,) = caplog.messages
    assert "force.wrench_timeout_s is 0.5, not 1" in message and "`version: 2`" in message


@pytest.mark.parametrize("value", ["0,02", "-1", "", "true", ".nan"])
def test_a_slip_in_a_twin_is_refused_and_not_dropped(edited, problems, line_of, value):
    file = edited(("executor_threads: 8", f"wrench_max_age_s: {value}"))
    (problem,) = problems(file)
    assert (problem.path, problem.line) == (OLD_WRENCH, line_of(file, "wrench_max_age_s"))


def test_a_twins_default_hides_no_slip_in_its_sibling(edited, problems):
    (problem,) = problems(edited(("wrench_timeout_s: 0.05", "wrench_timeout_s: 50")))
    assert problem.path == WRENCH and "write 0.05" in problem.reason


def test_a_carried_value_that_is_too_large_is_reported_where_it_was_written(edited, problems, line_of):
    file = edited(("rad: 0.008", "rad: 0.9"), ("executor_threads: 8", "start_tolerance_rad: 0.8"))
    (problem,) = problems(file)
    assert problem.line == line_of(file, "rad: 0.8") and "not 0.8" in problem.reason


def test_the_upgrade_page_names_each_retired_key_once():
    page = (Path(__file__).parents[2] / "docs" / "upgrading.md").read_text(encoding="utf-8")
    assert {page.count(f"`{name}`") for name in OLD_KEYS} == {1}
