"""Let short-lived ROS nodes come and go beside a moving arm: none may stop it, or interrupt the watch for 50 ms."""

import argparse
import asyncio
import contextlib
import io
import json
import os
import random
import sys
import time
from pathlib import Path

from armguard_mcp.paths import import_path
from armguard_mcp.ros.names import controller_of
from evaluation.visitors.visitor import ERRANDS
from support.agent import Human, text_of
from support.isolation import temporary_home
from support.processes import Process
from support.stack import ROS, Stack

LONGEST_GAP_MS = 50.0
HERE = Path(__file__).parent


async def _keep_moving(stack, agent, ended: asyncio.Event) -> list[str]:
    """Swing the first joint slowly to and fro, and return how each motion ended."""
    endings, goal_rad = [], list(stack.policy.robot.home_joint_positions)
    while not ended.is_set():
        goal_rad[0] = -0.4 if len(endings) % 2 else 0.4
        result = await agent.call("plan_to_joints", joint_positions=goal_rad, velocity_scaling=0.05)
        if not result.is_error:
            result = await agent.call("execute_plan", plan_id=result.structured_content["plan_id"])
        endings.append(text_of(result) if result.is_error else result.structured_content["status"])
        if endings[-1] != "completed":
            await agent.call("reset_estop")
            await agent.call("switch_controllers", activate=[controller_of(stack.policy.ros2.trajectory_action)])
            await asyncio.sleep(0.5)
    return endings


async def _visit(stack, errands: list[str], unserved: list[str]) -> int:
    """Run visitors one after another, and return how many of them left while the arm moved."""
    beside_motion = 0
    while errands:
        errand = errands.pop()
        visitor = await asyncio.create_subprocess_exec(sys.executable, "-P", HERE / "visitor.py", errand)
        if await visitor.wait():
            unserved.append(errand)
        beside_motion += bool(stack.sim.send("state")["goal_id"])
    return beside_motion


async def measure(stack, count: int, at_once: int, generator: random.Random) -> dict:
    """Return the figures of `count` visits. Stops are counted at the robot, and gaps by a process of their own."""
    errands = [[*ERRANDS][number % len(ERRANDS)] for number in range(count)]
    generator.shuffle(errands)
    command = [sys.executable, "-P", HERE / "probe.py"]
    ended, unserved = asyncio.Event(), []
    async with stack.connect(Human()) as agent:
        with Process(command, stack.folder / "probe.log", {"PYTHONPATH": import_path()}) as probe:
            probe.wait_for_log("ready", 60)
            began_s, since = time.monotonic(), stack.sim.send("state")["next"]
            moving = asyncio.create_task(_keep_moving(stack, agent, ended))
            beside_motion = sum(await asyncio.gather(*(_visit(stack, errands, unserved) for _ in range(at_once))))
            ended.set()
            endings = await moving
            stops = stack.commands("cancel", "switch", "topic_trajectory", since=since)
    gaps_ms = next((json.loads(line) for line in probe.log.splitlines() if line.startswith("{")), None)
    assert gaps_ms, f"the probe lost the cell:\n{probe.log}"
    failures = [ending for ending in endings if ending != "completed"]
    is_watched = max(gaps_ms.values()) <= LONGEST_GAP_MS
    return {
        "passed": is_watched and not (stops or failures or unserved) and 2 * beside_motion > count,
        "visitors": count,
        "beside_a_motion": beside_motion,
        "unserved": unserved,
        "motions": len(endings),
        "failed_motions": failures,
        "stop_commands": len(stops),
        "longest_gap_ms": gaps_ms,
        "bound_ms": LONGEST_GAP_MS,
        "seconds": round(time.monotonic() - began_s),
        "real_time": os.sched_getscheduler(stack.processes["armguard_watchdog"].pid) == os.SCHED_RR,
        "load_average": round(os.getloadavg()[0], 1),
    }


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval visitors", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300, help="visitors in all (default: %(default)s)")
    parser.add_argument("--at-once", type=int, default=2, help="visitors at a time (default: %(default)s)")
    parser.add_argument("--rate-hz", type=int, default=1000, help="of the driver's topics (default: %(default)s)")
    options = parser.parse_args(argv)
    if min(options.count, options.at_once, options.rate_hz) < 1:
        parser.error("--count, --at-once and --rate-hz must be at least 1")
    with (
        temporary_home(),
        contextlib.redirect_stderr(io.StringIO()),
        Stack(ROS, sim_speed=1, rate_hz=options.rate_hz) as stack,
    ):
        figures = asyncio.run(measure(stack, options.count, options.at_once, random.Random(options.seed)))
    if options.json:
        print(json.dumps(figures | {"seed": options.seed}, indent=1))
    else:
        print("\n".join(f"{name:<17}{value}" for name, value in figures.items()))
    return 0 if figures["passed"] else 1
