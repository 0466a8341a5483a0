"""What does recording cost the guard, and how long do the commands take on a small and a large state folder?"""

import argparse
import contextlib
import io
import json

from evaluation.recording import commands, cost
from support.isolation import temporary_home

MORE_CPU_PERCENT = 5.0
MORE_MEMORY_MB = 8.0
LATER_STOP_MS = 0.25


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval recording", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("cost", "commands"))
    parser.add_argument("--stops", type=int, default=100, help="timed with recording off, and as many with it on")
    parser.add_argument("--records", type=int, default=1_000_000, help="in the large folder's log")
    parser.add_argument("--recordings", type=int, default=2000, help="in the large folder")
    options = parser.parse_args(argv)
    figures, targets = {}, {}
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
        if options.only != "commands":
            off, on = (cost.measure(enabled, options.stops, options.seed) for enabled in (False, True))
            figures |= {"off": off, "on": on}
            more = {name: on[name] - off[name] for name in on}
            targets = {
                f"written in under {MORE_CPU_PERCENT:g} % of a core": on["writing_thread_cpu_percent"]
                < MORE_CPU_PERCENT,
                f"under {MORE_MEMORY_MB:g} MB more": more["guard_pss_mb"] < MORE_MEMORY_MB,
                f"the median stop under {LATER_STOP_MS:g} ms later": more["stop_p50_ms"] < LATER_STOP_MS,
                "every stop caught": on["stops_caught"] == options.stops,
                "the wrench kept at its full rate": on["recorded_wrench_hz"] >= cost.LEAST_RATE_HZ,
            }
        if options.only != "cost":
            figures |= commands.measure(options.records, options.recordings)
    if options.json:
        print(json.dumps({**figures, "targets": targets}, indent=1))
    else:
        for pair in (("off", "on"), ("small", "large")):
            if pair[0] in figures:
                print(f"{'':<28}" + "".join(f"{side:>12}" for side in pair))
                for name in figures[pair[1]]:
                    print(f"{name:<28}" + "".join(f"{figures[side][name]:>12.2f}" for side in pair))
        for target, met in targets.items():
            print(f"{'met' if met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1
