"""From the start of `armguard-mcp` to its first answers over stdio, in turn with armguard-mcp 0.1's."""

import json
import random
import statistics
import subprocess
import time

from mcp.client.stdio import get_default_environment

from support.raw_client import HELLO, call, request

# The target is on the first. The others show what a client waits for after it.
STEPS = {
    "initialize": request("initialize", HELLO),
    "tools/list": b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n' + request("tools/list", {}),
    "get_robot_state": call("get_robot_state"),
}


def compare_starts(ours: list[str], peer: list[str], runs: int, seed: int) -> dict[str, dict[str, float]]:
    """Return, for each step, the median time [ms] from starting each command to its answer."""
    commands, generator = {"ours_ms": ours, "peer_ms": peer}, random.Random(seed)
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for _ in range(1 + runs):  # the first fills the file cache
        for name in generator.sample(list(commands), 2):
            samples[name].append(_answers_ms(commands[name]))
    return {
        step: {name: statistics.median(times_ms[step] for times_ms in each[1:]) for name, each in samples.items()}
        for step in STEPS
    }


def _answers_ms(command: list[str]) -> dict[str, float]:
    times_ms, began_s = {}, time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=get_default_environment(), **pipes) as server:
        for step, line in STEPS.items():
            server.stdin.write(line)
            server.stdin.flush()
            reply = json.loads(server.stdout.readline())
            times_ms[step] = 1000 * (time.perf_counter() - began_s)
            assert "result" in reply and not reply["result"].get("isError"), reply
    return times_ms
