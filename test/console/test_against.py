"""`armguard check POLICY --against STATE_DIR`."""

import re

import pytest
import yaml

from armguard_mcp.cli.operator import main
from armguard_mcp.policy import bundled_policy_path
from support.agent import eventually
from support.bench import Bench
from support.policies import write_policy
from support.recorded import Story, shared_story

ZONES = yaml.safe_load(bundled_policy_path().read_bytes())["workspace"]["keep_out"]
ON_THE_TRAY = {"name": "vase", "center": [0.5, 0.16, 0.04], "radius": 0.02}


@pytest.fixture
def against(tmp_path, capsys):
    """Return the exit status, the names of the story's executions under each heading, and the text."""

    def run(changes, story=None, *options):
        story, policy = story or shared_story(), write_policy(tmp_path / "policy.yaml", changes)
        status = main(["check", str(policy), "--against", str(story.folder), *options])
        text = capsys.readouterr().out.partition("\nAgainst ")[2]
        marks = story.plan_ids | {"gripper": "Z gripper_move"}
        sections = re.findall(r"^([A-Z].*):\n((?: .*\n)+)", text, re.MULTILINE)
        return status, {title: [n for n in marks if marks[n] in rows] for title, rows in sections}, text

    return run


def test_under_their_own_policy_all_are_the_same(against):
    status, found, text = against({})
    assert (status, found) == (0, {}) and ": 5 the same." in text


@pytest.mark.parametrize(
    ("changes", "heading", "names", "why"),
    [
        ({"workspace.keep_out": [*ZONES, ON_THE_TRAY]}, "Refused", ["place"], "KEEP_OUT: Step"),
        ({"gripper.min_width_m": 0.045}, "Refused", ["gripper"], "width_m 0.04 is outside the policy's range"),
        ({"approval.mode": "always"}, "Newly asked about", ["pick", "place", "collision"], "approval.mode is always"),
    ],
)
def test_a_stricter_policy_names_what_it_would_have_hindered_and_why(against, changes, heading, names, why):
    status, found, text = against(changes)
    assert (status, found) == (1, {heading: names}) and why in text


def test_a_lower_speed_cap_is_told_from_a_path_that_is_forbidden(against):
    status, found, text = against({"motion.max_tcp_speed_mps": 0.12})
    assert status == 1 and list(found) == ["Refused at that speed"] and "turn" in found["Refused at that speed"]
    assert "capped at 0.12 m/s" in text


@pytest.mark.anyio
async def test_a_slow_zones_force_limit_is_held_against_the_measured_force(against, tmp_path):
    async with Bench(tmp_path / "state", speed=4).running() as bench:
        plan = await bench.plan(0.3)
        call = bench.start(bench.call("execute_plan", plan_id=plan["plan_id"]))
        await eventually(lambda: bench.sim("state")["moving"])
        bench.sim("push", force_n=[0, 0, 14], duration_s=0.3)
        assert (await call)["status"] == "completed"
    story = Story(tmp_path / "state", {"pushed": plan["plan_id"]})
    zone = {"name": "glassware", "center": [0.3, 0.05, 0.5], "radius": 0.1, "max_force_n": 10.0}
    _, found, text = against({"workspace.slow_zones": [zone]}, story)
    assert found == {"Stopped by the force limit": ["pushed"]} and "over the limit of 10 N" in text
    assert against({"workspace.slow_zones": [zone | {"center": [0.6, -0.4, 0.1]}]}, story)[:2] == (0, {})


def test_a_laxer_policy_names_what_it_would_no_longer_ask_about(against):
    assert against({"approval.mode": "never"})[:2] == (0, {"No longer asked about": ["turn"]})


def test_an_edited_recording_is_not_judged_and_a_period_leaves_it_out(against, tmp_path):
    story = shared_story().copied(tmp_path / "state")
    story.file("pick").write_bytes(story.file("place").read_bytes())
    assert against({}, story)[:2] == (1, {"Not judged": ["pick"]})
    assert against({}, story, "--since", story.record("turn")["started_at"])[:2] == (0, {})


def test_having_nothing_to_judge_is_an_error(tmp_path, capsys):
    assert main(["check", str(bundled_policy_path()), "--against", str(shared_story().folder), "--until", "9d"]) == 2
    assert "no recording of an execution in that time" in capsys.readouterr().err
    assert main(["check", str(bundled_policy_path()), "--against", str(tmp_path)]) == 2
    assert "cannot read the audit log" in capsys.readouterr().err
