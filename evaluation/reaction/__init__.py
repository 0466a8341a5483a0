"""Time stops over ROS with the wrench at 1 kHz, on an idle guard and while a second client plans flat out."""

import argparse
import asyncio
import contextlib
import io
import json
import math
import os
import random
import time

from evaluation.reaction import trials
from support.agent import Human
from support.isolation import temporary_home
from support.stack import ROS, Stack

RATE_HZ = 1000
LEAST_RATE_HZ = 950
# What is timed, whether a second client plans meanwhile, and the bound on the 99th percentile [ms].
SERIES = {
    "force_idle": (trials.force_stop, False, 5.0),
    "force_loaded": (trials.force_stop, True, 10.0),
    "spike_loaded": (trials.spike_stop, True, 10.0),
    "estop_loaded": (trials.estop, True, 10.0),
    "sdk_loaded": (trials.sdk_estop, True, None),  # most of its tail is the client's
}


async def measure(stack, name: str, runs: int, generator: random.Random) -> dict:
    stop, loaded, bound_ms = SERIES[name]
    load = trials.planning_client(stack) if loaded else contextlib.nullcontext(lambda: 0)
    with load as count_plans, trials.open_wrapper(stack) as wrapper:
        async with stack.connect(Human()) as agent:
            clients = trials.Clients(agent, wrapper)
            began_s, planned, sampled = time.monotonic(), count_plans(), stack.sim.send("state")["wrench_samples"]
            delays_ms = sorted([1000 * await trials.timed(stop, stack, clients, generator) for _ in range(runs)])
            elapsed_s = time.monotonic() - began_s
            plans_per_s = (count_plans() - planned) / elapsed_s
            rate_hz = round((stack.sim.send("state")["wrench_samples"] - sampled) / elapsed_s)
    caught = sum(map(math.isfinite, delays_ms))
    shares = {"p50_ms": 0.5, "p90_ms": 0.9, "p99_ms": 0.99, "max_ms": 1.0}
    ranked = {key: delays_ms[math.ceil(share * runs) - 1] for key, share in shares.items()}
    return {
        "name": name,
        "passed": caught == runs and ranked["p99_ms"] <= (bound_ms or math.inf) and rate_hz >= LEAST_RATE_HZ,
        "runs": runs,
        "caught": caught,
        **{key: round(value, 2) if math.isfinite(value) else None for key, value in ranked.items()},
        "bound_ms": bound_ms,
        "real_time": os.sched_getscheduler(stack.processes["armguard_watchdog"].pid) == os.SCHED_RR,
        "wrench_hz": rate_hz,
        "plans_per_s": round(plans_per_s, 1),
        "load_average": round(os.getloadavg()[0], 1),
    }


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval reaction", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=100, help="stops in each series (default: %(default)s)")
    parser.add_argument("--only", nargs="+", choices=SERIES, default=SERIES)
    options = parser.parse_args(argv)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    generator = random.Random(options.seed)
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()), Stack(ROS, sim_speed=1, rate_hz=RATE_HZ) as stack:
        series = [asyncio.run(measure(stack, name, options.runs, generator)) for name in options.only]
    passed = all(each["passed"] for each in series)
    if options.json:
        print(json.dumps({"passed": passed, "seed": options.seed, "series": series}, indent=1))
    else:
        for row in (series[0].keys(), *(each.values() for each in series)):
            print("".join(f"{cell!s:<13}" for cell in row))
    return 0 if passed else 1
