"""The package's structure, as docs/architecture.md describes it."""

import ast
from pathlib import Path

import armguard_mcp
from armguard_mcp.contract.reference import render
from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.guard.tools import HANDLERS

PACKAGE = Path(armguard_mcp.__file__).parent
LAYERS = ["contract", "model", "policy", "envelope", "planning", "drafting", "picture", "audit"]
LAYERS += ["guard", "sim", "gateway", "console", "ros", "cli"]
ONLY_IMPORTER = {"rclpy": "ros", "mcp": "gateway", "mcp_types": "gateway", "mujoco": "sim"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way_and_ros_and_mcp_each_have_one_importer():
    files = [(layer, path) for layer in LAYERS for path in (PACKAGE / layer).rglob("*.py")]
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)
    for layer, path in files:
        for top, *rest in imports_of(path):
            assert ONLY_IMPORTER.get(top, layer) == layer, f"{path} imports {top}"
            if top == "armguard_mcp" and rest and rest[0] in LAYERS:
                assert LAYERS.index(rest[0]) <= LAYERS.index(layer), f"{path} imports {rest[0]}"


def test_the_kernel_imports_neither_the_planner_nor_the_rest_of_the_guard():
    helpers = {"safety", "calls", "recent", "supervision", "tasks", "timestamps"}
    for path in (PACKAGE / "guard" / "safety").rglob("*.py"):
        for name in imports_of(path):
            assert name[:2] != ["armguard_mcp", "planning"], path
            assert name[:2] != ["armguard_mcp", "guard"] or name[2] in helpers, path


def test_every_tool_has_a_handler():
    assert HANDLERS.keys() == TOOLS.keys()


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[2] / "docs" / "tools.md").read_text(encoding="utf-8") == render()


def test_tests_import_evaluations_and_both_import_support_but_never_the_other_way():
    root = Path(__file__).parents[2]
    for folder, above in [("support", {"evaluation", "test"}), ("evaluation", {"test"})]:
        for path in (root / folder).rglob("*.py"):
            assert not above & {name[0] for name in imports_of(path)}, path
