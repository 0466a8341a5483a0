"""Speed against peers, side by side, and the time of every tool and command on a small and a ten times larger input."""

import argparse
import asyncio
import contextlib
import io
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from evaluation.speed import commands, panda, peers, preview, round_trip, startup, tools
from evaluation.speed.rows import Row, table
from support.isolation import temporary_home
from support.stack import EMBEDDED, ROS, armguard_mcp_command

SIZES = (1, 10)
STARTS = 7


def _round_trips(folder, options):
    return [asyncio.run(round_trip.compare(kind, folder, options.calls, options.seed)) for kind in options.stacks]


def _panda(folder, options):
    work = "MotionBenchMaker's Panda problems"
    if not options.panda:
        return [Row(work, "not run: give their folder with --panda", passed=False)]
    python, numbers = peers.installed(peers.ROBOPLAN) / "python", range(1, options.problems + 1)
    figures = panda.compare(options.panda.resolve(), python, folder, numbers, options.seed)
    count, ours, theirs = figures["all"].values()
    return [
        Row(
            work,
            f"{ours['solved']} of {count} solved; roboplan {theirs['solved']}",
            "all",
            ours["solved"] == count,
            figures,
        ),
        Row(
            "  median",
            f"{ours['median_ms']:.0f} ms against roboplan's {theirs['median_ms']:.0f}",
            "within 2 times",
            ours["median_ms"] <= 2 * theirs["median_ms"],
        ),
        Row(
            "  95th percentile",
            f"{ours['p95_ms']:.0f} ms against roboplan's {theirs['p95_ms']:.0f}",
            "below",
            ours["p95_ms"] < theirs["p95_ms"],
        ),
        Row(
            "  median length",
            f"{ours['median_length_rad']:.1f} rad against roboplan's {theirs['median_length_rad']:.1f}",
        ),
    ]


def _start(folder, options):
    ours = armguard_mcp_command("--state-dir", folder / "started", *peers.QUIET)
    steps = startup.compare_starts([ours.command, *ours.args], peers.command_of_01(folder), STARTS, options.seed)
    return [
        Row(
            f"Start to the answer to {step}",
            f"{times['ours_ms']:.0f} ms against 0.1's {times['peer_ms']:.0f}",
            "no slower" if step == "initialize" else "",
            step != "initialize" or times["ours_ms"] <= times["peer_ms"],
            times,
        )
        for step, times in steps.items()
    ]


def _tools(_folder, options):
    """Each must work, and take no more than ten times as long on ten times the input."""
    results = {}
    for kind in options.stacks:
        for size in SIZES:
            with tools.stack_of(kind, size) as stack:
                for name, result in (
                    asyncio.run(tools.time_tools(stack, size)) | commands.time_commands(stack)
                ).items():
                    results.setdefault(name, {}).setdefault(kind, []).append(result)
    rows = []
    for name, by_kind in results.items():
        if failures := [each for pair in by_kind.values() for each in pair if isinstance(each, str)]:
            rows.append(Row(name, " ".join(failures[0].split())[:300], passed=False, figures=by_kind))
        else:
            measured = "   ".join(f"{kind} {small:6.1f} →{large:7.1f} ms" for kind, (small, large) in by_kind.items())
            is_linear = all(large <= small * SIZES[1] / SIZES[0] for small, large in by_kind.values())
            rows.append(Row(name, measured, "at most linear", is_linear, by_kind))
    return rows


PARTS = {
    "round-trip": _round_trips,
    "panda": _panda,
    "start": _start,
    "preview": lambda folder, _options: asyncio.run(preview.compare(folder)),
    "tools": _tools,
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval speed", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--stacks", nargs="+", choices=(EMBEDDED, ROS), default=(EMBEDDED, ROS))
    parser.add_argument(
        "--calls", type=int, default=300, help="timed round trips of each server (default: %(default)s)"
    )
    parser.add_argument("--panda", type=Path, metavar="FOLDER", help="resources/panda of github.com/KavrakiLab/vamp")
    parser.add_argument("--problems", type=int, default=panda.LAST_NUMBER, help="of each kind (default: %(default)s)")
    options = parser.parse_args(argv)
    if options.calls < 2 or not 1 <= options.problems <= panda.LAST_NUMBER:
        parser.error(f"--calls must be at least 2, and --problems from 1 to {panda.LAST_NUMBER}")
    if options.panda and not (options.panda / "problems.tar.bz2").is_file():
        parser.error(f"{options.panda} has no problems.tar.bz2")

    # Installing needs the user's pip settings, which the temporary home lacks.
    if {"round-trip", "start"} & set(options.only):
        peers.installed(peers.RELEASE_01)
    if options.panda and "panda" in options.only:
        peers.installed(peers.ROBOPLAN)
    rows = []
    for part in options.only:
        print(f"timing {part}", file=sys.stderr)
        with temporary_home() as home, contextlib.redirect_stderr(io.StringIO()):
            rows += PARTS[part](Path(home), options)
    passed, load = all(row.passed for row in rows), os.getloadavg()[0]
    if options.json:
        print(json.dumps({"passed": passed, "load": load, "rows": [asdict(row) for row in rows]}, indent=1))
    else:
        print(table(rows), f"{'passed' if passed else 'MISSED'}, under a load of {load:.1f}", sep="\n")
    return 0 if passed else 1
