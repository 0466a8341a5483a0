"""Drive each link into soft and stiff obstacles, and tabulate the true peak and lasting force."""

import argparse
import contextlib
import io
import json

import numpy as np

from evaluation.contact.strikes import Strike, strike_each_link
from support.isolation import temporary_home

STIFFNESSES_N_PER_M = (2000.0, 50_000.0)
LASTING_SHARE = 1.5


def summary(strikes: list[Strike]) -> dict:
    completed = [each for each in strikes if each.completed]
    return {
        "link": strikes[0].link,
        "kN/m": f"{strikes[0].stiffness_n_per_m / 1000:g}",
        "strikes": len(strikes),
        "median_peak_n": round(np.median([each.peak_n for each in strikes])),
        "most_peak_n": round(max(each.peak_n for each in strikes)),
        "most_lasting_n": round(max(each.lasting_n for each in strikes)),
        "completed": len(completed),
        "most_lasting_if_completed_n": round(max((each.lasting_n for each in completed), default=0)),
    }


def judge(strikes: list[Strike]) -> dict:
    pressing = [each for each in strikes if each.completed and each.lasting_n > LASTING_SHARE * each.limit_n]
    ratios = np.array([each.estimate_n / each.peak_n for each in strikes])
    errors_m = [each.remembered_off_m for each in strikes if each.remembered_off_m is not None]
    report = {
        "strikes": len(strikes),
        "completed_while_pressing": [repr(each) for each in pressing if not each.in_a_blind_spot],
        "the_same_in_a_stated_blind_spot": [repr(each) for each in pressing if each.in_a_blind_spot],
        "estimate_at_least_the_peak": round(float((ratios >= 1).mean()), 3),
        "median_estimate_over_peak": round(float(np.median(ratios)), 2),
        "latched": sum(each.latched for each in strikes),
        "remembered": len(errors_m),
        "remembered_within_5_cm_of_the_obstacle": sum(error_m <= 0.05 for error_m in errors_m),
    }
    is_estimate_good = (ratios >= 1).mean() >= 0.99 and np.median(ratios) < 2
    return report | {"passed": bool(is_estimate_good and not report["completed_while_pressing"])}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval contact", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postures", type=int, default=20, help="for each link and stiffness (default: %(default)s)")
    options = parser.parse_args(argv)
    if options.postures < 1:
        parser.error("--postures must be at least 1")
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
        strikes = [each for k in STIFFNESSES_N_PER_M for each in strike_each_link(k, options.postures, options.seed)]
    groups = {}
    for each in sorted(strikes, key=lambda each: each.link):
        groups.setdefault((each.link, each.stiffness_n_per_m), []).append(each)
    rows, report = [summary(group) for group in groups.values()], judge(strikes)
    if options.json:
        print(json.dumps(report | {"seed": options.seed, "groups": rows}, indent=1))
    else:
        for row in (rows[0], *(each.values() for each in rows)):
            print(
                "  ".join(
                    f"{cell!s:<{16 if key == 'link' else len(key)}}" for cell, key in zip(row, rows[0], strict=True)
                )
            )
        print("", *(f"{key}: {value}" for key, value in report.items()), sep="\n")
    return 0 if report["passed"] else 1
