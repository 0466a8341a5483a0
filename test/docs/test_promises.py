"""docs/promises.md names real code and real tests, and leaves out no monitor, check or rule."""

import ast
import re

import pytest

from evaluation.mutants import ROOT, Mutant, first_failure, mutants
from support.promises import PAGE, promises

SOURCE = ROOT / "armguard_mcp"


def defined_in(path):
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return {node.name for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, kinds)}


def lines_of(pattern):
    return sum(len(path.read_bytes().splitlines()) for path in SOURCE.glob(pattern))


def test_the_promises_are_numbered_in_order():
    assert [promise.number for promise in promises()] == list(range(1, len(promises()) + 1)) != []


@pytest.mark.parametrize("promise", promises(), ids=lambda promise: str(promise.number))
def test_a_promise_has_a_test_that_exists(promise):
    assert promise.tests, "it has no test"
    for file, _, name in (test.partition("::") for test in promise.tests):
        assert name in defined_in(ROOT / file) if name else (ROOT / file).is_file(), f"{file} has no {name}"


def test_a_promise_names_the_code_that_keeps_it():
    names = {mutant.name for mutant in mutants()}.union(*map(defined_in, SOURCE.rglob("*.py")))
    for promise in promises():
        assert promise.code and {part for name in promise.code for part in name.split(".")} <= names, promise


def test_every_monitor_check_and_rule_keeps_some_promise():
    assert {mutant.name for mutant in mutants()} - {name for promise in promises() for name in promise.code} == set()


def test_the_reading_order_holds_the_whole_kernel_and_gives_its_true_length():
    text = PAGE.read_text(encoding="utf-8")
    order = text.partition("## Reading order")[2].partition("\n## ")[0]
    rows = [line for line in order.splitlines() if line.startswith("|")]
    listed = {
        path for row in rows for name in re.findall(r"`([^`]+\.py)`", row) for path in SOURCE.glob(f"guard/{name}")
    }
    assert set(SOURCE.glob("guard/safety/**/*.py")) - listed <= {SOURCE / "guard/safety/__init__.py"}
    stated = int(re.search(r"([\d,]+) lines in all", order)[1].replace(",", ""))
    assert stated == pytest.approx(sum(lines_of(str(path.relative_to(SOURCE))) for path in listed), rel=0.03)


def test_a_mutant_is_caught_only_by_a_test_that_needs_what_it_switches_off():
    mutant = next(each for each in mutants() if each.name == "plan_is_not_rejected")
    test = "test/guard/test_admission.py::test_a_rejected_plan_is_never_sent_whoever_approves"
    assert first_failure([test], mutant) == test
    assert first_failure([test], Mutant("check", "none", mutant.file, "pass")) is None
