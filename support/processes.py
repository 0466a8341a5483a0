"""Runs our nodes as separate processes, with their output captured, and always ends them."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import armguard_mcp
from support.sim_client import SimClient

EXECUTABLES = {
    "armguard-mcp": "armguard_mcp.cli.server:main",
    "armguard": "armguard_mcp.cli.operator:main",
    "armguard_node": "armguard_mcp.ros.executables:guard",
    "armguard_gateway": "armguard_mcp.ros.executables:gateway",
    "armguard_watchdog": "armguard_mcp.ros.executables:watchdog",
    "fake_fr3": "armguard_mcp.ros.executables:fake_fr3",
}


class Process:
    """One child in a process group of its own. Use it as a context manager; its log is printed when it ends.

    It inherits the environment, and so the test's DDS domain.
    """

    def __init__(self, command, log_path, env=None, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT):
        self.log_path = Path(log_path)
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=stdin,
                stdout=log,
                stderr=stderr,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})},
                start_new_session=True,
            )
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()
        if log := self.log:
            print(f"--- {self.log_path.name} (exit status {self.popen.returncode}) ---\n{log}", file=sys.stderr)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def signal(self, number):
        """Signal the process itself, and none of its children."""
        self.popen.send_signal(number)

    def wait(self, timeout_s=10.0):
        """Return the exit status, which is negative for a signal."""
        return self.popen.wait(timeout_s)

    def wait_for_log(self, text, timeout_s=20.0):
        deadline_s = time.monotonic() + timeout_s
        while True:
            running = self.running
            if text in self.log:
                return
            if not running or time.monotonic() > deadline_s:
                raise TimeoutError(f"{text!r} is not in {self.log_path.name}:\n{self.log}")
            time.sleep(0.01)

    def end(self, timeout_s=5.0):
        """Ask the process to end, frozen or not; then kill what is left of its group. Return the exit status."""
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(timeout_s)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        return self.wait()


def start(executable, *arguments, folder, env=None, without=(), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT):
    """Start one of the package's executables from the code under test, logging to a new file in `folder`.

    `without` names Python packages that the process cannot import, as if they were not installed.
    """
    module, function = EXECUTABLES[executable].split(":")
    code = (
        f"import sys; sys.path.insert(0, {str(Path(armguard_mcp.__file__).parents[1])!r}); "
        f"sys.argv[0] = {executable!r}; sys.modules.update(dict.fromkeys({list(without)!r})); "
        f"from {module} import {function}; sys.exit({function}())"
    )
    log_path = Path(folder) / f"{executable}-{len(list(Path(folder).glob(f'{executable}-*.log')))}.log"
    return Process([sys.executable, "-c", code, *arguments], log_path, env, stdin, stderr)


def ros_arguments(parameters=None, namespace=None):
    """Return the words that give a node these parameters and this namespace."""
    words = ["--ros-args", *(["-r", f"__ns:={namespace}"] if namespace else [])]
    for name, value in (parameters or {}).items():
        words += ["-p", f"{name}:={str(value).lower() if isinstance(value, bool) else value}"]
    return words


def watchdog(folder, robot_namespace="/armguard_sim"):
    return start("armguard_watchdog", *ros_arguments({"robot_namespace": robot_namespace}), folder=folder)


@contextlib.contextmanager
def fake_fr3(folder, *, without=(), **parameters):
    """Run the simulator, and yield its process once it answers. `process.sim` is a client of its control socket."""
    # A Unix socket's path may have only about 100 bytes, which a test's own folder can exceed.
    with tempfile.TemporaryDirectory(prefix="ag", dir="/tmp") as short:
        socket_path = f"{short}/sim.sock"
        arguments = ros_arguments({"control_socket": socket_path, **parameters})
        with start("fake_fr3", *arguments, folder=folder, without=without) as process:
            deadline_s = time.monotonic() + 60.0
            while not Path(socket_path).exists():
                if not process.running or time.monotonic() > deadline_s:
                    raise TimeoutError(f"fake_fr3 did not start (exit status {process.popen.poll()}):\n{process.log}")
                time.sleep(0.02)
            process.sim = SimClient(socket_path)
            process.sim.send("state")
            yield process
