"""A lab's jobs on seeded cells, each under one approval and within a number of calls. The simulator is the judge.

Each module of `rows` gives one `JOB`. The limits are the bundled policy's, but for its rate limits, since the simulator
runs faster than real time.
"""

import argparse
import asyncio
import importlib
import json
import pkgutil
import sys
import time
from importlib.util import find_spec

from evaluation.jobs import rows
from evaluation.jobs.trial import Stacks, run_cell
from support.isolation import temporary_home
from support.stack import EMBEDDED, ROS

CELLS_PER_MISS = 30
"""A job may fail in one cell of so many."""


def all_jobs():
    names = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    return {name: importlib.import_module(f"{rows.__name__}.{name}").JOB for name in names}


def main(argv: list[str]) -> int:
    jobs = all_jobs()
    parser = argparse.ArgumentParser(prog="scripts/eval jobs", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="of the first cell; the next has the next seed")
    parser.add_argument("--only", action="append", choices=jobs, help="run this job alone; may be repeated")
    parser.add_argument("--cells", type=int, default=30, help="for each job, embedded (default: %(default)s)")
    parser.add_argument("--ros-cells", type=int, default=1, help="for each job, over ROS (default: %(default)s)")
    parser.add_argument("--sim-speed", type=float, default=20.0, help="embedded (default: %(default)s)")
    parser.add_argument("--verbose", action="store_true", help="print each call and its result")
    options = parser.parse_args(argv)
    if options.ros_cells and not find_spec("rclpy"):
        parser.error("there is no ROS here. Pass --ros-cells 0")
    with temporary_home():
        report = asyncio.run(_measure({name: jobs[name] for name in options.only or jobs}, options))
    passed = all(row["passed"] for row in report)
    if options.json:
        print(json.dumps({"passed": passed, "seed": options.seed, "jobs": report}))
    return 0 if passed else 1


async def _measure(jobs, options):
    report = []
    for kind, count in ((EMBEDDED, options.cells), (ROS, options.ros_cells)):
        with Stacks(kind, options.sim_speed) as stacks:
            for name, job in sorted(jobs.items(), key=lambda each: each[1].setting) if count else ():
                began_s, seeds = time.monotonic(), range(options.seed, options.seed + count)
                trials = [await run_cell(stacks, job, seed, verbose=options.verbose) for seed in seeds]
                report.append(_row(name, job, kind, trials) | {"took_s": round(time.monotonic() - began_s, 1)})
                print(_text(report[-1]), file=sys.stderr if options.json else sys.stdout, flush=True)
    return report


def _row(name, job, kind, trials):
    done = [trial for trial in trials if not trial.misses]
    figures = dict.fromkeys(figure for trial in done for figure in trial.figures)
    return {
        "name": name,
        "title": job.title,
        "stack": kind,
        "passed": len(trials) - len(done) <= len(trials) // CELLS_PER_MISS,
        "cells": len(trials),
        "done": len(done),
        "calls": max(trial.calls for trial in trials),
        "most_calls": job.most_calls,
        "prompts": max(len(trial.prompts) for trial in trials),
        "worst": {figure: max(trial.figures.get(figure, 0.0) for trial in done) for figure in figures},
        "misses": [f"seed {trial.seed}: {miss}" for trial in trials for miss in trial.misses],
    }


def _text(row):
    worst = "".join(f", {name} {value:.3g}" for name, value in row["worst"].items())
    line = (
        f"{'ok  ' if row['passed'] else 'FAIL'} {row['title']} ({row['name']}, {row['stack']}): {row['done']} of "
        f"{row['cells']} in {row['took_s']:.0f} s. At worst: {row['calls']} of {row['most_calls']} calls, "
        f"{row['prompts']} prompt(s){worst}"
    )
    return "\n".join([line, *(f"       {miss}" for miss in row["misses"])])
