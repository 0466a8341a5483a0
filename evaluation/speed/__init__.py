"""The round trip of plan_to_pose near home, interleaved with armguard-mcp 0.1's, which runs as a black box."""

import argparse
import asyncio
import contextlib
import io
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import yaml
from mcp.client.stdio import StdioServerParameters

from evaluation.safety.moves import within_ball
from support.agent import agent_on, point
from support.isolation import temporary_home
from support.policies import UNLIMITED, write_policy
from support.stack import ROS, Stack, armguard_mcp_command

PEER = "armguard-mcp==0.1.1"
PEER_VENV = Path(__file__).parents[2] / ".cache" / "peer-0.1"
TARGET_RATIOS = {"embedded": 8.0, "ros": 3.0}
HOME_M = (0.307, 0.0, 0.487)
WARM_UP = 20
KEYS_THAT_THE_PEER_LACKS = {
    "robot": ["ignored_collision_pairs"],
    "workspace": ["floor_z_m", "margin_m", "touchable"],
    "gripper": ["payload_size_m", "payload_center_m"],
    "motion": ["max_tcp_speed_mps", "max_duration_s"],
    "force": ["min_singular_value"],
    "approval": ["timeout_s", "channels"],
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval speed", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=300, help="timed calls of each server (default: %(default)s)")
    parser.add_argument("--only", choices=TARGET_RATIOS)
    options = parser.parse_args(argv)
    peer = _install_peer()
    with temporary_home() as home, contextlib.redirect_stderr(io.StringIO()):
        kinds = [options.only] if options.only else TARGET_RATIOS
        rows = {kind: asyncio.run(_compare(kind, peer, Path(home), options)) for kind in kinds}
    passed = all(row["ratio"] >= row["target"] for row in rows.values())
    if options.json:
        print(json.dumps({"passed": passed, "load": os.getloadavg()[0], **rows}, indent=1))
    else:
        for kind, row in rows.items():
            print(
                f"{kind:<9} median {row['ours_ms']:.2f} ms (p95 {row['ours_p95_ms']:.2f}) against 0.1's "
                f"{row['peer_ms']:.2f} ms (p95 {row['peer_p95_ms']:.2f}): {row['ratio']:.1f} times shorter, "
                f"target {row['target']:g}{'' if row['ratio'] >= row['target'] else ' MISSED'}"
            )
    return 0 if passed else 1


def _install_peer():
    executable = PEER_VENV / "bin" / "armguard-mcp"
    if not executable.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", PEER_VENV], check=True)
        subprocess.run([PEER_VENV / "bin" / "pip", "install", "--quiet", PEER], check=True, stdout=sys.stderr)
    return executable


def _peer_policy(path):
    policy = yaml.safe_load(write_policy(path, UNLIMITED | {"version": 1}).read_bytes())
    for section, keys in KEYS_THAT_THE_PEER_LACKS.items():
        for key in keys:
            policy[section].pop(key, None)
    path.write_text(yaml.safe_dump(policy))
    return path


async def _compare(kind, peer, folder, options):
    """Both get the same targets, in turn, from the same SDK client over stdio, and both write an audit log."""
    quiet = ["--log-level", "ERROR"]
    flags = ["--policy", str(_peer_policy(folder / "peer.yaml")), "--audit-log", str(folder / "peer.jsonl"), *quiet]
    async with contextlib.AsyncExitStack() as stack:
        if kind == ROS:
            connection = stack.enter_context(Stack(ROS, sim_speed=1, rate_hz=1000)).connect()
        else:
            policy = write_policy(folder / "ours.yaml", UNLIMITED)
            connection = agent_on(armguard_mcp_command("--policy", policy, "--state-dir", folder / "state", *quiet))
        agents = {
            "ours": await stack.enter_async_context(connection),
            "peer": await stack.enter_async_context(agent_on(StdioServerParameters(command=str(peer), args=flags))),
        }
        generator, times_ms = random.Random(options.seed), {name: [] for name in agents}
        for _ in range(WARM_UP + options.calls):
            target = point(*(home + offset for home, offset in zip(HOME_M, within_ball(generator), strict=True)))
            for name in generator.sample(list(agents), 2):
                began_s = time.perf_counter()
                plan = await agents[name].ok("plan_to_pose", position=target)
                times_ms[name].append((time.perf_counter() - began_s) * 1000)
                assert name == "peer" or plan["executable"], plan
    row = {"target": TARGET_RATIOS[kind]}
    for name, samples in times_ms.items():
        row[f"{name}_ms"] = statistics.median(samples[WARM_UP:])
        row[f"{name}_p95_ms"] = statistics.quantiles(samples[WARM_UP:], n=20)[-1]
    return row | {"ratio": row["peer_ms"] / row["ours_ms"]}
