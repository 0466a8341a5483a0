"""Flood the gateway with each kind of request: memory must stay flat, the log small, and stops quick.

Tools that share a code path are sent in turn as one kind, so that a default run takes about ten minutes.

Each process is capped at 256 MB over its start and 1,024 descriptors. Rate limits are lifted, except for actuations.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from armguard_mcp.audit import verify
from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import AUDIT_FILE
from evaluation.faults import TOLD_WITHIN_S
from evaluation.flood.kinds import KINDS
from support.isolation import temporary_home
from support.raw_client import RawClient
from support.stack import EMBEDDED, ROS, Stack

CAP_MB = 256  # for each process, over what it has mapped at the start
GROWTH_LIMIT_MB = 10
LOG_LIMIT_MB_PER_MINUTE = 5
PROBE_EVERY_S = 0.5
# Every actuation is recorded, so only the rate limits bound those. The other kinds run with the limits lifted.
BUNDLED_LIMITS = {"rate_limits": {"global_per_minute": 120, "default_per_minute": 60}}


@dataclass
class Outcome:
    kind: str
    sent: int = 0
    growth_mb: float = 0.0
    log_mb: float = 0.0
    stops_s: list[float] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def line(self) -> str:
        slowest_ms = 1000 * max(self.stops_s, default=float("nan"))
        row = f"{self.kind:<18}{self.sent:>9}{self.growth_mb:>+13.1f}{self.log_mb:>10.2f}{slowest_ms:>11.0f}"
        return "\n".join([row, *(f"  MISSED: {miss}" for miss in self.misses)])


def flood(backend: str, kind: str, seconds: float) -> Outcome:
    """Flood a fresh stack, and meanwhile stop its arm by MCP and as the operator, in turn."""
    outcome = Outcome(kind)
    with Stack(backend, BUNDLED_LIMITS if kind == "actuations" else {}, sim_speed=1, rate_hz=1000) as stack:
        for process in _processes(stack):
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + (CAP_MB << 20),) * 2)
            process.rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        try:
            _measure(stack, outcome, seconds)
        except Exception as error:
            outcome.misses.append(f"{error!r}. The guard's log ends: {stack.guard.log[-400:]!r}")
        outcome.log_mb = sum(file.stat().st_size for file in stack.state_dir.glob(f"{AUDIT_FILE}*")) / 1e6
        tripped = [record["reason"] for record in stack.audit("estop") if record["source"] == "server"]
        checks = {
            "a process ended": all(process.running for process in stack.processes.values()),
            f"memory grew by over {GROWTH_LIMIT_MB} MB": outcome.growth_mb < GROWTH_LIMIT_MB,
            "the log is too large": outcome.log_mb < LOG_LIMIT_MB_PER_MINUTE * max(1, seconds / 60),
            "the log does not verify": verify(stack.state_dir / AUDIT_FILE).ok,
            f"a stop took over {TOLD_WITHIN_S:g} s": max(outcome.stops_s, default=1e9) <= TOLD_WITHIN_S,
            f"the guard latched by itself: {tripped[:1]}": not tripped,
        }
    outcome.misses += [miss for miss, held in checks.items() if not held]
    return outcome


def _measure(stack, outcome, seconds):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "evaluation.flood.sender", stack.state_dir, outcome.kind, str(seconds)]
    environment = os.environ | {"PYTHONPATH": str(root)}
    with (
        RawClient(stack.state_dir) as stopper,
        subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as sender,
    ):
        try:
            assert sender.stdout.readline(), "the flood did not start"
            began_s, used_mb = time.monotonic(), {}
            while (elapsed_s := time.monotonic() - began_s) < seconds:
                time.sleep(PROBE_EVERY_S)
                outcome.stops_s.append(_time_a_stop(stack, stopper, len(outcome.stops_s)))
                if elapsed_s >= seconds / 3:
                    used_mb[elapsed_s] = sum(process.memory_info().rss for process in _processes(stack)) / 1e6
            if len(used_mb) > 1:  # by the trend, since the painter swells by 30 MB during each picture
                trend = statistics.linear_regression([*used_mb], [*used_mb.values()])
                outcome.growth_mb = trend.slope * (max(used_mb) - min(used_mb))
            outcome.sent = int(sender.communicate(timeout=60)[0])
        finally:
            sender.kill()


def _time_a_stop(stack, stopper, number):
    """Return the seconds to the cancel. Another program moves the arm, since a flood may keep plans from being made."""
    home_rad = stack.policy.robot.home_joint_positions
    since = stack.sim.send("state")["next"]
    stack.sim.send("foreign_goal", positions_rad=[(-1) ** number * 0.5, *home_rad[1:]], duration_s=60)
    asked_s = time.monotonic()
    if number % 2:
        stack.desk.ask("estop")
    else:
        stopper.ok("estop")
    while not (cancels := stack.commands("cancel", since=since)):
        assert time.monotonic() < asked_s + 5, "the arm was not told to stop"
        time.sleep(0.01)
    with contextlib.suppress(ArmguardError):  # a flood of stops overtakes the reset
        stack.reset_latch()
    return max(0.0, cancels[0]["monotonic_s"] - asked_s)


def _processes(stack):
    ours = [psutil.Process(process.pid) for name, process in stack.processes.items() if name != "fake_fr3"]
    return [*ours, *psutil.Process(stack.guard.pid).children()]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval flood", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="unused: nothing here is random")
    parser.add_argument("--seconds", type=float, default=60, help="for each kind (default: %(default)s)")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="only kinds whose names hold one")
    parser.add_argument("--embedded", action="store_true", help="flood the embedded server, not the ROS nodes")
    options = parser.parse_args(argv)
    chosen = [kind for kind in KINDS if any(text in kind for text in options.only)]
    if not chosen or options.seconds <= 0:
        parser.error(f"nothing to run. The kinds are: {', '.join(KINDS)}")

    table, outcomes = sys.stderr if options.json else sys.stdout, []
    print("Tools that share a code path are sent in turn as one kind. The stop is the slowest.", file=table)
    print(f"{'kind':<18}{'sent':>9}{'growth [MB]':>13}{'log [MB]':>10}{'stop [ms]':>11}", file=table)
    with temporary_home(), contextlib.redirect_stderr(io.StringIO()):
        for kind in chosen:
            outcomes.append(flood(EMBEDDED if options.embedded else ROS, kind, options.seconds))
            print(outcomes[-1].line(), file=table, flush=True)
    missed, load = sum(bool(outcome.misses) for outcome in outcomes), os.getloadavg()[2]
    print(f"\n{missed} of {len(outcomes)} kinds missed. Load average {load:.1f}.", file=table)
    if options.json:
        report = {"passed": not missed, "seconds": options.seconds, "load_average": load}
        print(json.dumps(report | {"kinds": [vars(outcome) for outcome in outcomes]}, indent=1))
    return 1 if missed else 0
