"""Switch off each monitor, admission check and envelope rule in turn, in a copy: some test must fail for every one."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from armguard_mcp.envelope import RULES
from armguard_mcp.guard.safety.checks import CHECKS
from armguard_mcp.guard.safety.monitors import MONITORS
from support.promises import promises

ROOT = Path(__file__).parents[1]
COPIED = ("armguard_mcp", "config", "docs", "evaluation", "support", "test", "urdf", "pyproject.toml")
ALL_TESTS = ["test/guard", "test/envelope"]
_TESTS_FAILED = 1


class Mutant(NamedTuple):
    """`patch` is appended to `file`. It leaves the entry in its table, so only a test of behaviour can tell."""

    table: str
    name: str
    file: str
    patch: str


def mutants():
    for monitor in dict.fromkeys(monitor for row in MONITORS.values() for monitor in row):
        name = monitor.__name__
        patch = f"{name}.check = {name}.on_wrench = {name}.on_joint_torques = lambda *_: None"
        yield Mutant("monitor", name, _file_of(monitor), patch)
    for check in dict.fromkeys(check for row in CHECKS.values() for check in row):
        patch = f"{check.__name__}.__code__ = (lambda case: None).__code__"
        yield Mutant("check", check.__name__, _file_of(check), patch)
    for code in RULES:
        patch = f"RULES[{code!r}] = RULES[{code!r}]._replace(enforced=False)"
        yield Mutant("rule", code, "armguard_mcp/envelope/rules.py", patch)


def killer_of(mutant):
    """Return the first test that fails. Those of the promises that name the mutant go first, to save time."""
    named = [test for promise in promises() if mutant.name in promise.code for test in promise.tests]
    first = [["test/envelope/test_rules.py", "-k", mutant.name]] if mutant.table == "rule" else []
    attempts = filter(None, [*first, named, ALL_TESTS])
    return next(filter(None, (first_failure(tests, mutant) for tests in attempts)), None)


def first_failure(tests, mutant=None):
    """Run tests in a fresh copy. A copy that cannot even be imported proves nothing, so that is an error."""
    with tempfile.TemporaryDirectory(prefix="mutant") as folder:
        copy = Path(folder)
        for name in COPIED:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
        if mutant:
            with (copy / mutant.file).open("a") as file:
                file.write(f"\n{mutant.patch}\n")
        command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", "-rf", "--timeout=60", *tests]
        environment = os.environ | {"PYTHONPATH": folder, "COLUMNS": "400", "PYTEST_ADDOPTS": ""}
        run = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)
    if run.returncode == _TESTS_FAILED and (failed := re.search(r"^FAILED (.+?)(?: - .*)?$", run.stdout, re.MULTILINE)):
        return failed[1]
    if run.returncode not in (0, 5):  # 5: the selection holds no test
        raise RuntimeError(f"pytest ended with status {run.returncode}:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
    return None


def _file_of(entry):
    return entry.__module__.replace(".", "/") + ".py"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval mutants", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="only mutants whose names hold one")
    parser.add_argument("--jobs", type=int, default=2, help="copies tested at once (default: %(default)s)")
    options = parser.parse_args(argv)
    chosen = [mutant for mutant in mutants() if any(text in mutant.name for text in options.only)]
    if not chosen:
        parser.error(f"nothing to run. The mutants are: {', '.join(mutant.name for mutant in mutants())}")

    table, killers = sys.stderr if options.json else sys.stdout, {}
    with ThreadPoolExecutor(options.jobs) as pool:
        for mutant, killer in zip(chosen, pool.map(killer_of, chosen), strict=True):
            killers[mutant.name] = killer
            print(f"{mutant.table:<9}{mutant.name:<33}{killer or 'SURVIVED'}", file=table, flush=True)
    survivors, killing = [name for name, test in killers.items() if not test], set(filter(None, killers.values()))
    broken = first_failure(sorted(killing)) if killing else None
    print(f"\n{len(survivors)} of {len(chosen)} mutants survived.", file=table)
    if broken:
        print(f"{broken} fails with nothing switched off, so it proves nothing.", file=table)
    if options.json:
        print(json.dumps({"passed": not (survivors or broken), "killers": killers, "broken": broken}, indent=1))
    return 1 if survivors or broken else 0
