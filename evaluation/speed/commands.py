"""Times every command of `armguard`, as a process at a terminal, against a stack that has been used."""

import argparse
import contextlib
import os
import pty
import statistics
import subprocess
import sys
import time

from armguard_mcp.cli.operator import _parser
from armguard_mcp.paths import import_path
from evaluation.speed.peers import CHECKOUT
from support.stack import ROS

RUNS = 3
OPERATOR = ["--operator", "tester"]
# These run until they are ended, so they are timed to their first output.
LASTING = {"console", "watch"}


def names(parser=None, prefix=""):
    parser = parser or _parser()
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    found = [name for group in groups for word, sub in group.choices.items() for name in names(sub, f"{prefix}{word} ")]
    return found or [prefix.strip()]


def arguments(stack):
    """By command. None for one that this stack gives no use for."""
    located, folder = ["--state-dir", stack.state_dir], stack.folder
    return {
        "status": located,
        "estop": located,
        "reset": [*located, *OPERATOR],
        "end-job": located,
        "forget-collisions": [*located, *OPERATOR],
        "forget-objects": [*located, *OPERATOR],
        "console": [*located, "--no-browser"],
        "watch": [*located, *OPERATOR],
        "init": [
            folder / "new.yaml",
            "--force",
            *([] if stack.kind == ROS else ["--urdf", CHECKOUT / "urdf/fr3.urdf"]),
        ],
        "check": [stack.policy_file, "--against", stack.state_dir],
        "audit show": [stack.state_dir],
        "audit summary": [stack.state_dir],
        "audit verify": [stack.state_dir],
        "audit export": [stack.state_dir, "--mcap", folder / "export.mcap", "--force"],
        "doctor": [stack.policy_file, "--namespace", "/armguard_sim"] if stack.kind == ROS else None,
    }


def time_commands(stack):
    """Return each command's median time [ms], or why there is none."""
    known, results = arguments(stack), {}
    for name in names():
        if name not in known:
            results[f"armguard {name}"] = "has no entry in arguments()"
        elif known[name] is not None:
            try:
                results[f"armguard {name}"] = statistics.median(_run_ms(stack, name, known[name]) for _ in range(RUNS))
            except AssertionError as error:
                results[f"armguard {name}"] = f"failed: {error}"
    return results


def _run_ms(stack, name, words):
    if name == "reset":
        stack.desk.ask("estop", reason="to be reset")
    command = [sys.executable, "-m", "armguard_mcp.cli.operator", *name.split(), *map(str, words)]
    environment = os.environ | stack.environment | {"PYTHONPATH": import_path()}
    (ours, theirs), output, began_s = pty.openpty(), b"", time.perf_counter()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # that is how a terminal says that the process has ended
            while chunk := os.read(ours, 1 << 16):
                output += chunk
                if name in LASTING:
                    break
                if b"Type yes" in chunk:
                    os.write(ours, b"yes\n")
        time_ms = 1000 * (time.perf_counter() - began_s)
        if name in LASTING:
            process.terminate()
    os.close(ours)
    is_sound = not output.startswith((b"armguard:", b"Traceback")) if name in LASTING else process.returncode == 0
    assert is_sound, output.decode(errors="replace")[-300:]
    return time_ms
