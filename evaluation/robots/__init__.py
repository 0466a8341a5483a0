"""`armguard init` on makers' own descriptions, then a joint, a pose and a line move, judged by the simulator.

Each FOLDER/NAME/robot.urdf is taken, with any robot.srdf and joint_limits.yaml beside it, and the draft is not edited.
The tool must end within 2 mm and 0.5 degrees of each target, and keep within 2 mm of the line, by pinocchio. Only a
Franka is simulated with soft, sticking joints, so this does not show how well another real arm tracks.
"""

import argparse
import asyncio
import contextlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from evaluation.robots.handling import pick_and_place
from evaluation.robots.moves import MOST_ERROR_DEG, MOST_ERROR_MM, three_moves
from support.agent import Human
from support.isolation import temporary_home
from support.stack import EMBEDDED, Stack

MOVEIT_FILES = {"--srdf": "robot.srdf", "--joint-limits": "joint_limits.yaml"}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval robots", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds NAME/robot.urdf, and beside it any robot.srdf and joint_limits.yaml"
    )
    parser.add_argument("--only", action="append", metavar="NAME", help="repeatable")
    parser.add_argument("--urdf-only", action="store_true", help="leave out MoveIt's files")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    folders = {path.parent.name: path.parent for path in sorted(options.folder.absolute().glob("*/robot.urdf"))}
    if absent := [name for name in options.only or folders or ["*"] if name not in folders]:
        parser.error(f"there is no {options.folder / absent[0] / 'robot.urdf'}")
    report = {}
    for name in options.only or folders:
        with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
            report[name] = evaluate(folders[name], options.seed, urdf_only=options.urdf_only)
        if not options.json:
            _show(name, report[name])
    passed = sum(not each["misses"] for each in report.values())
    if options.json:
        print(json.dumps({"passed": passed == len(report), "seed": options.seed, "robots": report}))
    else:
        print(f"{passed} of {len(report)} robots within {MOST_ERROR_MM:g} mm and {MOST_ERROR_DEG:g}°")
    return int(passed < len(report))


def evaluate(folder, seed, *, urdf_only=False):
    """Return one robot's errors by move, and its misses. The policy runs as `armguard init` wrote it."""
    result = {"moves": {}, "misses": []}
    with tempfile.TemporaryDirectory() as scratch:
        policy = Path(scratch, "policy.yaml")
        given = [] if urdf_only else [(flag, folder / name) for flag, name in MOVEIT_FILES.items()]
        flags = [word for flag, path in given if path.exists() for word in (flag, path)]
        for words in (["init", policy, "--urdf", folder / "robot.urdf", *flags], ["check", policy]):
            command = [sys.executable, "-m", "armguard_mcp.cli.operator", *words]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                return result | {"misses": [f"armguard {words[0]}: {done.stderr.strip()}"]}
        own_rates = {"rate_limits": yaml.safe_load(policy.read_bytes())["rate_limits"]}
        try:
            with Stack(EMBEDDED, own_rates, base_policy=policy) as stack:
                asyncio.run(_drive(stack, seed, result))
        except AssertionError as error:
            result["misses"].append(f"the simulator did not start: {error}")
    return result


async def _drive(stack, seed, result):
    async with stack.connect(Human()) as agent:
        try:
            async for move, errors in three_moves(stack, agent, seed):
                result["moves"][move] = errors
                if not (errors["mm"] <= MOST_ERROR_MM and errors["deg"] <= MOST_ERROR_DEG):
                    result["misses"].append(f"{move}: {errors['mm']:.2f} mm and {errors['deg']:.2f}° off")
            if "gripper" in stack.policy.tools.enabled:
                result["moves"]["pick and place"] = await pick_and_place(stack, agent)
        except AssertionError as error:
            result["misses"].append(str(error))


def _show(name, result):
    moves = ", ".join(f"{move} {each['mm']:.2f} mm" for move, each in result["moves"].items())
    print(f"{name:<8} {moves}", flush=True)
    for miss in result["misses"]:
        print(f"  MISSED: {miss}", flush=True)
