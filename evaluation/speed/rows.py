"""What each part of the evaluation reports."""

import statistics
import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    wanted: str = ""
    passed: bool = True
    figures: dict = field(default_factory=dict)


def table(rows):
    cells = [("Work", "Measured", "Wanted", "")]
    cells += [(row.work, row.measured, row.wanted, "" if row.passed else "MISSED") for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


async def timed(call):
    """Return the time [ms] that it takes to await `call`, and its result."""
    began_s = time.perf_counter()
    result = await call
    return 1000 * (time.perf_counter() - began_s), result


def median_and_p95(times_ms):
    return statistics.median(times_ms), statistics.quantiles(times_ms, n=20, method="inclusive")[-1]
