"""What an agent or its user is handed: the Agent Skill, the set-up lines, the registry entry and the examples."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from armguard_mcp import __version__
from armguard_mcp.contract.instructions import INSTRUCTIONS
from armguard_mcp.contract.tools import TOOLS
from support.agent import LEGACY, Human, agent_on, point
from support.stack import EMBEDDED, Stack, armguard_mcp_command

ROOT = Path(__file__).parents[2]
SKILL = ROOT / "skills" / "armguard" / "SKILL.md"


def test_the_skill_has_the_front_matter_that_the_format_asks_for():
    before, front, body = SKILL.read_text(encoding="utf-8").split("---\n", 2)
    fields = yaml.safe_load(front)
    assert before == "" and set(fields) <= {"name", "description", "license", "compatibility", "metadata"}
    assert fields["name"] == SKILL.parent.name and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert len(body.splitlines()) < 500


def test_the_skill_names_only_tools_arguments_and_fields_that_exist():
    text = SKILL.read_text(encoding="utf-8")
    schemas = [shape.model_json_schema() for tool in TOOLS.values() for shape in (tool.request, tool.result)]
    known = {*TOOLS, *re.findall(r'"(\w+)"', json.dumps(schemas)), "pending"}
    assert set(re.findall(r"`([a-z_]+)[`(]", text)) - known == set()
    calls = re.findall(r"`(\w+)\((.*?)\)`", text)
    assert len(calls) > 5
    for tool, arguments in calls:
        fields = TOOLS[tool].request.model_fields
        required = {name for name, field in fields.items() if field.is_required()}
        assert required <= set(arguments.split(", ")) <= set(fields), tool


def test_the_instructions_name_only_tools_and_arguments_that_exist():
    named = set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", INSTRUCTIONS))
    arguments = {name for tool in TOOLS.values() for name in tool.request.model_fields}
    assert {"plan_pick", "stop_motion"} <= named <= {*TOOLS, *arguments}


def test_the_registry_entry_is_for_this_version_and_within_the_formats_limits():
    entry = json.loads((ROOT / "server.json").read_bytes())
    assert entry["version"] == __version__ and len(entry["description"]) <= 100
    assert re.fullmatch(r"[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+", entry["name"])
    (remote,) = entry["remotes"]
    assert set(re.findall(r"{(\w+)}", remote["url"])) == set(remote["variables"])


@pytest.fixture(scope="module")
def stack():
    with Stack(EMBEDDED, {"approval.mode": "always"}, sim_speed=20) as stack:
        yield stack


@pytest.mark.anyio
@pytest.mark.parametrize("mode", [LEGACY, "auto"])
async def test_each_clients_set_up_line_reaches_a_running_guard(stack, mode):
    page = (ROOT / "docs" / "clients.md").read_text(encoding="utf-8")
    lines = [tuple(shlex.split(line)) for line in re.findall(r"^claude mcp add .* -- (.*)", page, re.MULTILINE)]
    for block in re.findall(r"```json\n(.*?)```", page, re.DOTALL):
        (servers,) = json.loads(block).values()
        lines.append((servers["armguard"]["command"], *servers["armguard"]["args"]))
    ((command, *arguments),) = set(lines)
    assert len(lines) == 4 and Path(command).name == "armguard-mcp"
    async with agent_on(armguard_mcp_command(*arguments, "--state-dir", stack.state_dir), mode=mode) as agent:
        assert agent.client.instructions == INSTRUCTIONS
        assert (await agent.ok("get_safety_envelope"))["approval"]["mode"] == "always"


@pytest.mark.anyio
async def test_the_refusals_that_the_skill_quotes_are_the_guards_words():
    limits = {"global_per_minute": 1000, "default_per_minute": 1000, "per_tool": {"list_objects": 1}}
    with Stack(EMBEDDED, {"rate_limits": limits}) as stack:
        async with stack.connect() as alone, stack.connect(Human(Human.DECLINE)) as declined:
            said = [await each.refused(await each.ok("plan_pick", object="red_cube")) for each in (alone, declined)]
            said.append(
                await alone.error(
                    "plan_to_pose", position=point(0.45, 0.3, 0.06), orientation=point(0, 0, 0) | {"w": 1}
                )
            )
            said.append(await alone.error("plan_relative", offset=point(0, 0, 0.4)))
            await alone.ok("list_objects")
            said.append(await alone.error("list_objects"))
            await alone.ok("estop")
            said.append(await alone.error("plan_pick", object="red_cube"))
    quoted = re.findall(r"`(.*?)`", SKILL.read_text(encoding="utf-8"))
    for answer in said:
        assert any(" " in words and words in answer for words in quoted), answer


def run_example(stack, *words, typed=""):
    server = armguard_mcp_command("connect", "--state-dir", stack.state_dir)
    command = [sys.executable, *words, server.command, *server.args]
    examples = ROOT / "examples"
    return subprocess.run(command, input=typed, cwd=examples, capture_output=True, text=True, timeout=100, check=False)


def run_client(stack, typed):
    return run_example(stack, "client.py", "red_cube", "tray", typed=typed)


@pytest.mark.parametrize("typed", ["no\n", ""])
def test_the_example_client_moves_nothing_without_a_yes(stack, typed):
    since = stack.sim.send("state")["next"]
    ended = run_client(stack, typed)
    assert ended.returncode == 1 and "APPROVE ROBOT MOTION" in ended.stdout and "Traceback" not in ended.stderr
    assert stack.commands(since=since) == []


def test_the_example_client_does_its_job_once_the_human_says_yes(stack):
    ended = run_client(stack, "yes\nyes\n")
    assert ended.returncode == 0 and ended.stdout.count("APPROVE ROBOT MOTION") == 2, ended.stderr
    assert stack.sim.send("objects")["objects"]["red_cube"]["resting_on"] == "tray"


@pytest.mark.parametrize("scene", [None, ROOT / "examples" / "unlisted_scene.yaml"], ids=["listed", "by camera"])
def test_the_demo_ends_with_the_red_cube_on_the_tray_and_nothing_else_moved(scene):
    with Stack(EMBEDDED, sim_speed=20, scene=scene) as stack:
        ended = run_example(stack, "session.py")
        objects = stack.sim.send("objects")["objects"]
    assert ended.returncode == 0, ended.stderr
    assert objects.pop("red_cube")["resting_on"] == "tray"
    assert all(each["moved_m"] < 0.001 for each in objects.values())
