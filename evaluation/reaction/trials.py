"""Stops of a moving arm, timed on the simulated robot's side of DDS."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from support.agent import Agent, eventually
from support.processes import Process
from support.raw_client import HELLO, call, request
from support.stack import armguard_mcp_command

NOTICED_WITHIN_S = 1.0
QUIET_S = 0.01  # for the simulator to finish with our request before the push begins


class Clients(NamedTuple):
    """The SDK's client, which moves the arm, and a stdio wrapper of which we hold the pipes."""

    agent: Agent
    wrapper: subprocess.Popen


async def force_stop(stack, _clients, since):
    """Press with 30 N for 50 ms. Return the time from the first sample over the limit to the cancel's arrival."""
    stack.sim.send("push", force_n=[0, 0, 30], duration_s=0.05, after_s=QUIET_S)
    return await _since_over_limit(stack, since)


async def spike_stop(stack, _clients, since):
    stack.sim.send("spike")
    return await _since_over_limit(stack, since)


async def estop(stack, clients, since):
    """The time runs from just before the request is written to the wrapper's standard input."""
    line = call("estop", reason="timing")
    sent_s = time.monotonic()
    assert _ask(clients.wrapper, line)["structuredContent"]["estopped"]
    return await _cancel_arrival_s(stack, since) - sent_s


async def sdk_estop(stack, clients, since):
    """The time also holds the SDK client's own work before it writes, and its waits for a core."""
    sent_s = time.monotonic()
    await clients.agent.ok("estop", reason="timing")
    return await _cancel_arrival_s(stack, since) - sent_s


async def timed(stop, stack, clients, generator):
    """Start a motion, stop it, and release the latch. A stop that never comes takes infinitely long."""
    agent = clients.agent
    since = await _under_way(stack, agent)
    await asyncio.sleep(generator.uniform(0.02, 0.07))
    try:
        delay_s = await stop(stack, clients, since)
    except TimeoutError:
        delay_s = float("inf")
    await agent.ok("stop_motion")
    await agent.ok("reset_estop")
    return delay_s


async def _under_way(stack, agent):
    start = stack.sim.send("state")
    goal_rad = list(stack.policy.robot.home_joint_positions)
    goal_rad[0] = -0.4 if start["positions_rad"][0] > 0 else 0.4
    plan = await agent.ok("plan_to_joints", joint_positions=goal_rad)
    moving = agent.start("execute_plan", plan_id=plan["plan_id"])
    await eventually(lambda: moving.done() or stack.commands("goal", since=start["next"]))
    assert not moving.done(), moving.result().content[0].text
    return (await stack.until_moving())["next"]


async def _since_over_limit(stack, since):
    cancelled_s = await _cancel_arrival_s(stack, since)
    events = stack.sim.send("record", since=since)["events"]
    over_s = [event["monotonic_s"] for event in events if event["kind"] == "over_limit"]
    assert over_s and over_s[0] < cancelled_s, f"the arm was stopped before the push: {stack.status()}"
    return cancelled_s - over_s[0]


async def _cancel_arrival_s(stack, since):
    await asyncio.sleep(QUIET_S + 0.03)  # asking the simulator sooner would hold up what is being timed
    matched = await eventually(
        lambda: [cancel for cancel in stack.commands("cancel", since=since) if cancel["matched"]], NOTICED_WITHIN_S
    )
    return matched[0]["monotonic_s"]


@contextlib.contextmanager
def open_wrapper(stack):
    """Yield `armguard-mcp connect`, past its handshake."""
    command = armguard_mcp_command("connect", "--state-dir", stack.state_dir)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([command.command, *command.args], **pipes) as wrapper:
        _ask(wrapper, request("initialize", HELLO))
        yield wrapper


def _ask(wrapper, line):
    wrapper.stdin.write(line)
    wrapper.stdin.flush()
    return json.loads(wrapper.stdout.readline())["result"]


@contextlib.contextmanager
def planning_client(stack):
    """Yield a function that counts the second client's plans."""
    program = Path(__file__).with_name("load.py")
    paths = {"PYTHONPATH": str(program.parents[2])}
    with Process([sys.executable, "-P", program, stack.state_dir], stack.folder / "load.log", paths) as process:
        process.wait_for_log("planned")
        yield lambda: process.log.count("planned")
