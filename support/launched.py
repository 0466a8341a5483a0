"""A cell that the installed launch file started, seen through ros2cli, the installed wrapper and the simulator."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from ament_index_python import get_package_prefix, get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from mcp.client.stdio import StdioServerParameters

from armguard_mcp import sockets
from armguard_mcp.console.desk import Desk
from armguard_mcp.paths import GATEWAY_SOCKET, SIM_SOCKET
from support.agent import agent_on, eventually, text_of
from support.processes import Process
from support.sim_client import SimClient

START_S = 60.0
LAUNCH = ["ros2", "launch", "armguard_mcp", "fr3.launch.py"]


def installed(command):
    return str(Path(get_package_prefix("armguard_mcp"), "bin", command))


def description(*actions, **arguments):
    source = str(get_package_share_path("armguard_mcp") / "launch" / "fr3.launch.py")
    given = [(name, str(value)) for name, value in arguments.items()]
    return LaunchDescription([IncludeLaunchDescription(source, launch_arguments=given), *actions])


def run(*command, timeout_s=START_S, **options):
    """Run a command to its end, and show it with its output."""
    words = [str(word) for word in command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(words, text=True, timeout=timeout_s, check=False, **pipes, **options)
    print(f"\n$ {shlex.join(words)}\n{done.stdout}[exit status {done.returncode}]")
    return done


def ros2(*words):
    """Return a ros2cli command's output. With no daemon it looks for nodes only briefly, so it may need more tries."""
    for spin_s in ("1", "3", "9"):
        output = run("ros2", *words, "--no-daemon", "--spin-time", spin_s).stdout
        if "Node not found" not in output:
            break
    return output


@contextlib.contextmanager
def short_folder():
    """Under /tmp, since a Unix socket's path may have only about 100 bytes."""
    with tempfile.TemporaryDirectory(prefix="ag", dir="/tmp") as folder:
        yield Path(folder)


@contextlib.contextmanager
def background(command, log_path):
    """Run a ros2 command, and end it as Ctrl-C does: it is SIGINT that makes `ros2 launch` end its nodes."""
    print(f"\n$ {shlex.join(map(str, command))} &")
    # A test run that was itself started in the background would pass on an ignored SIGINT.
    with Process(["env", "--default-signal=INT", *command], log_path) as process:
        try:
            yield process
        finally:
            if process.running:
                press_ctrl_c(process)
                process.wait(20)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def launch_command(**arguments):
    return [*LAUNCH, *(f"{name}:={value}" for name, value in arguments.items())]


class Cell:
    """Construction waits until the guard in this folder is active and sees no problem."""

    def __init__(self, state_dir):
        self.state_dir = state_dir
        self.sim, self.desk = SimClient(state_dir / SIM_SOCKET), Desk(state_dir)
        deadline_s = time.monotonic() + START_S
        while not self._is_up():
            assert time.monotonic() < deadline_s, self.desk.is_served() and self.status()
            time.sleep(0.05)

    def status(self):
        return self.desk.ask("status")["safety"]

    def connect(self, human=None):
        arguments = ["connect", "--state-dir", str(self.state_dir)]
        return agent_on(StdioServerParameters(command=installed("armguard-mcp"), args=arguments), human)

    def commands(self, kind):
        return [command for command in self.sim.send("record")["commands"] if command["kind"] == kind]

    async def start_slow_turn(self, agent):
        """Begin a turn of joint 1 to 0.7 rad, so slow that only a stop ends it within a test. Return the call."""
        plan = await agent.plan_joint(0, 0.7, velocity_scaling=0.003)
        call = agent.start("execute_plan", plan_id=plan["plan_id"])
        await eventually(lambda: call.done() or self.sim.send("state")["positions_rad"][0] > 0.005)
        assert not call.done(), text_of(call.result())
        return call

    def assert_stopped_short(self):
        state = self.sim.wait_for(lambda state: not state["moving"] and not state["goal_id"], timeout_s=2.0)
        cancels, turned_rad = self.commands("cancel"), state["positions_rad"][0]
        print(f"the simulator's record: {len(cancels)} cancel(s); joint 1 at rest at {turned_rad:.3f} of 0.7 rad")
        assert cancels and 0 < turned_rad < 0.5

    def _is_up(self):
        if not (self.desk.is_served() and sockets.is_served(self.state_dir / GATEWAY_SOCKET)):
            return False
        return (status := self.status())["guard_state"] == "active" and not status["problems"]
