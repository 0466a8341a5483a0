"""Inject each fault in mid-motion over ROS: the arm must stop in time, stay stopped, and work after the recovery.

It must be told to stop within 0.5 s and stand still within 1 s, and the log must verify and name the cause. A harmless
fault must not stop the arm, and a force spike then must. The guard's own clock is shifted only where libfaketime is.
"""

import argparse
import contextlib
import io
import json
import os
import random
import sys
from dataclasses import dataclass, field

from evaluation.faults.bench import FAKETIME, Bench
from evaluation.faults.catalogue import FAULTS, OWN_CLOCK, UNREAD_STDERR
from evaluation.faults.trial import run_trial
from support.isolation import temporary_home

TOLD_WITHIN_S = 0.5
STILL_WITHIN_S = 1.0
RATE_HZ = 1000


@dataclass
class Tally:
    fault: str
    harmless: bool
    runs: int
    told_s: list[float] = field(default_factory=list)
    standstill_s: list[float] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def line(self) -> str:
        told_ms, still_ms = (1000 * max(each, default=float("nan")) for each in (self.told_s, self.standstill_s))
        note = "  harmless; timed from a push that follows" if self.harmless else ""
        row = f"{self.fault:<18}{self.runs - len(self.misses):>3} of {self.runs:<3}{told_ms:>9.0f}{still_ms:>12.0f}"
        return "\n".join([row + note, *(f"  MISSED: {miss}" for miss in self.misses)])


def tallies(faults, runs: int, seed: int):
    """One stack serves for as long as it behaves. After a miss that leaves its state unknown, it is replaced."""
    generator, bench = random.Random(seed), None
    with contextlib.redirect_stderr(io.StringIO()), contextlib.ExitStack() as running:
        for fault in faults:
            tally = Tally(fault.name, fault.told is None, runs)
            bench = None if fault in (OWN_CLOCK, UNREAD_STDERR) else bench
            for run in range(runs):
                if bench is None:
                    running.close()
                    special = {"own_clock": fault is OWN_CLOCK, "unread_stderr": fault is UNREAD_STDERR}
                    bench = running.enter_context(Bench(rate_hz=RATE_HZ, **special))
                try:
                    timing = run_trial(bench, fault, run, generator)
                except Exception as error:
                    tally.misses.append(f"run {run}: {error!r}. The guard's log ends: {bench.guard.log[-400:]!r}")
                    bench = None
                    continue
                tally.told_s.append(timing.told_s)
                tally.standstill_s.append(timing.standstill_s)
                if timing.told_s > TOLD_WITHIN_S or timing.standstill_s > STILL_WITHIN_S:
                    tally.misses.append(f"run {run}: too slow, {timing}")
            yield tally


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval faults", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20, help="runs of each fault (default: %(default)s)")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="only faults whose names hold one")
    options = parser.parse_args(argv)
    chosen = [fault for fault in FAULTS if any(text in fault.name for text in options.only)]
    left_out = {OWN_CLOCK.name: "libfaketime is not installed"} if OWN_CLOCK in chosen and not FAKETIME else {}
    chosen = [fault for fault in chosen if fault.name not in left_out]
    if not chosen or options.runs < 1:
        parser.error(f"nothing to run{left_out or ''}. The faults are: {', '.join(fault.name for fault in FAULTS)}")

    table, results = sys.stderr if options.json else sys.stdout, []
    print(f"{'fault':<18}{'passed':>9}{'told [ms]':>10}{'still [ms]':>12}  (the slowest run)", file=table)
    with temporary_home():
        for tally in tallies(chosen, options.runs, options.seed):
            results.append(tally)
            print(tally.line(), file=table, flush=True)
    missed, load = sum(len(tally.misses) for tally in results), os.getloadavg()[2]
    for name, why in left_out.items():
        print(f"Left out {name}: {why}.", file=table)
    print(f"\n{missed} of {len(results) * options.runs} runs missed. Load average {load:.1f}.", file=table)
    if options.json:
        report = {"passed": not missed, "seed": options.seed, "load_average": load, "left_out": left_out}
        print(json.dumps(report | {"faults": [vars(tally) for tally in results]}, indent=1))
    return 1 if missed else 0
