"""Stops of a moving arm, timed on the simulated robot's side of DDS."""

import asyncio
import contextlib
import sys
import time
from pathlib import Path

from support.agent import eventually
from support.processes import Process

NOTICED_WITHIN_S = 1.0
QUIET_S = 0.01  # for the simulator to finish with our request before the push begins


async def force_stop(stack, _agent, since):
    """Press with 30 N for 50 ms. Return the time from the first sample over the limit to the cancel's arrival."""
    stack.sim.send("push", force_n=[0, 0, 30], duration_s=0.05, after_s=QUIET_S)
    return await _since_over_limit(stack, since)


async def spike_stop(stack, _agent, since):
    stack.sim.send("spike")
    return await _since_over_limit(stack, since)


async def estop(stack, agent, since):
    """The time runs from just before the MCP client sends the call."""
    sent_s = time.monotonic()
    await agent.ok("estop", reason="timing")
    return await _cancel_arrival_s(stack, since) - sent_s


async def timed(stop, stack, agent, generator):
    """Start a motion, stop it, and release the latch. A stop that never comes takes infinitely long."""
    since = await _under_way(stack, agent)
    await asyncio.sleep(generator.uniform(0.02, 0.07))
    try:
        delay_s = await stop(stack, agent, since)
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
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await eventually(lambda: call.done() or stack.commands("goal", since=start["next"]))
    assert not call.done(), call.result().content[0].text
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
def planning_client(stack):
    """Yield a function that counts the second client's plans."""
    program = Path(__file__).with_name("load.py")
    paths = {"PYTHONPATH": str(program.parents[2])}
    with Process([sys.executable, "-P", program, stack.state_dir], stack.folder / "load.log", paths) as process:
        process.wait_for_log("planned")
        yield lambda: process.log.count("planned")
