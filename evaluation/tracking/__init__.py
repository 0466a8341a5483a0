"""Execute near-zone plans, with stops, obstacles and pushes: by the oracle, the arm must never enter a zone."""

import argparse
import contextlib
import io
import json

from evaluation.tracking.give import give_mm
from evaluation.tracking.runs import Run, run_cell
from support.isolation import temporary_home


def summary(runs: list[Run]) -> dict:
    return {
        "people": runs[0].people,
        "disturbance": runs[0].disturbance.name,
        "plans": len(runs),
        "completed": sum(run.completed for run in runs),
        "stopped_for_clearance": sum("that this plan may come to" in run.outcome for run in runs),
        "stop_escalated": sum("no confirmed standstill" in run.outcome for run in runs),
        "least_clearance_mm": round(1000 * min(run.clearance_m for run in runs), 1),
        "most_off_path_mm": round(1000 * max(run.off_path_m for run in runs), 1),
        "top_speed_mps": round(max(run.speed_mps for run in runs), 3),
    }


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval tracking", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plans", type=int, default=500, help="beside zones of people a fifth as many are added")
    options = parser.parse_args(argv)
    if options.plans < 1:
        parser.error("--plans must be at least 1")
    groups = {}
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
        runs = run_cell(options.plans, options.seed, people=False)
        runs += run_cell(options.plans // 5, options.seed, people=True)
    for run in runs:
        groups.setdefault((run.people, run.disturbance), []).append(run)
    rows = [summary(group) for group in groups.values()]
    report = {
        "plans": len(runs),
        "intrusions": [repr(run) for run in runs if run.clearance_m <= 0],
        "false_stops": [repr(run) for run in runs if run.false_stop],
        "over_the_speed_cap": [repr(run) for run in runs if run.too_fast],
        "give_mm": give_mm(options.seed, min(options.plans, 100)),
    }
    report["passed"] = not (report["intrusions"] or report["false_stops"] or report["over_the_speed_cap"])
    if options.json:
        print(json.dumps(report | {"seed": options.seed, "groups": rows}, indent=1))
    else:
        widths = [20 if key == "disturbance" else len(key) for key in rows[0]]
        for row in (rows[0], *(each.values() for each in rows)):
            print("  ".join(f"{cell!s:<{width}}" for cell, width in zip(row, widths, strict=True)))
        print("", *(f"{key}: {value}" for key, value in report.items()), sep="\n")
    return 0 if report["passed"] else 1
