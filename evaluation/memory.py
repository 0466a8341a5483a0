"""The memory of all our processes together, on ROS with the simulated arm, over many plans."""

import argparse
import asyncio
import contextlib
import io
import json
import random

import psutil

from evaluation.safety.moves import within_ball
from support.agent import point
from support.isolation import temporary_home
from support.stack import EMBEDDED, ROS, Stack

LIMIT_MB = 400
GROWTH_LIMIT_MB = 5
HOME_M = (0.307, 0.0, 0.487)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval memory", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plans", type=int, default=10_000)
    parser.add_argument("--embedded", action="store_true")
    options = parser.parse_args(argv)
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
        early, late = asyncio.run(_measure(EMBEDDED if options.embedded else ROS, options.plans, options.seed))
    totals = {name: sum(process[name] for process in late.values()) for name in ("pss_mb", "rss_mb")}
    growth_mb = sum(late[name]["uss_mb"] - early[name]["uss_mb"] for name in late)
    passed = totals["pss_mb"] < LIMIT_MB and growth_mb < GROWTH_LIMIT_MB
    if options.json:
        print(json.dumps({"passed": passed, **totals, "growth_mb": growth_mb, "early": early, "late": late}, indent=1))
        return 0 if passed else 1
    for name, use in late.items():
        growth = use["uss_mb"] - early[name]["uss_mb"]
        print(f"{name:<20} PSS {use['pss_mb']:5.1f} MB   RSS {use['rss_mb']:5.1f} MB   growth {growth:+.2f} MB")
    print(
        f"Together: PSS {totals['pss_mb']:.0f} MB (limit {LIMIT_MB}); RSS, which counts shared pages in each process,"
    )
    print(f"{totals['rss_mb']:.0f} MB. Growth after the first tenth of {options.plans} plans: {growth_mb:+.2f} MB")
    return 0 if passed else 1


async def _measure(kind, plans, seed):
    generator = random.Random(seed)
    with Stack(kind, sim_speed=1, rate_hz=1000) as stack:
        async with stack.connect() as agent:
            for number in range(plans):
                if number == plans // 10:
                    early = _use(stack)
                target = [home + offset for home, offset in zip(HOME_M, within_ball(generator), strict=True)]
                await agent.ok("plan_to_pose", position=point(*target))
            return early, _use(stack)


def _use(stack):
    processes = {name: psutil.Process(process.pid) for name, process in stack.processes.items()}
    processes |= stack.workers()
    (processes["wrapper"],) = [child for child in psutil.Process().children() if "connect" in child.cmdline()]
    return {
        name: {f"{kind}_mb": getattr(process.memory_full_info(), kind) / 1e6 for kind in ("pss", "rss", "uss")}
        for name, process in processes.items()
    }
