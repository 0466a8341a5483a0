"""The whole product as real processes, embedded or over ROS, seen from outside: by MCP, the operator and the cell."""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
from mcp.client.stdio import StdioServerParameters

import armguard_mcp
from armguard_mcp import sockets
from armguard_mcp.console.desk import Desk
from armguard_mcp.paths import AUDIT_FILE, GATEWAY_SOCKET, SIM_SOCKET
from armguard_mcp.policy import load_policy
from armguard_mcp.ros.layout import GUARD, lay_out
from support import processes
from support.agent import MODERN, Human, agent_on, eventually
from support.isolation import reserved_domain
from support.policies import UNLIMITED, scene_file, write_policy
from support.sim_client import SimClient

EMBEDDED, ROS = "embedded", "ros"
START_S = 60.0
MOVES = {"goal", "topic_trajectory", "skill", "gripper", "switch", "thresholds", "clear_reflex", "activate_hardware"}


def armguard_mcp_command(*arguments):
    """Return the stdio command, from the code under test, for the bare environment that the SDK gives it."""
    root = str(Path(armguard_mcp.__file__).parents[1])
    code = f"import sys; sys.path.insert(0, {root!r}); from armguard_mcp.cli.server import main; sys.exit(main())"
    return StdioServerParameters(command=sys.executable, args=["-c", code, *map(str, arguments)])


class Stack:
    """Use it as a context manager. `processes` holds the running ones by executable.

    Args:
        kind: EMBEDDED or ROS.
        policy: Changes to the bundled policy, by dotted name. Rate limits are lifted unless it names them.
        sim_speed: Simulated seconds per second.
        rate_hz: Rate of the driver's topics on ROS.
        without: Packages that the ROS processes cannot import.
        scene: A scene file, or a list of its `objects`. By default the bundled one.
        layout: More arguments for `lay_out`.
    """

    def __init__(
        self, kind, policy=None, *, sim_speed=4.0, rate_hz=250.0, without=(), base_policy=None, scene=None, **layout
    ):
        self.kind = kind
        self.processes = {}
        self._changes = UNLIMITED | (policy or {})
        self._base_policy = base_policy
        self._scene = scene
        self.sim_speed = sim_speed
        self._simulator = {"sim_speed": float(sim_speed), "rate_hz": float(rate_hz)}
        self._without = without
        self._layout = layout
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ag", dir="/tmp")))
            self.state_dir = self.folder / "state"
            self.policy_file = write_policy(self.folder / "policy.yaml", self._changes, self._base_policy)
            self.policy = load_policy(self.policy_file)
            self.scene_file = scene_file(self.folder, self._scene)
            self.sim, self.desk = SimClient(self.state_dir / SIM_SOCKET), Desk(self.state_dir)
            self.environment = {}
            if self.kind == ROS:
                domain = cleanup.enter_context(reserved_domain())
                self.environment = {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
            cleanup.callback(self._end_all)
            self.revive()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def guard(self):
        return self.processes[GUARD if self.kind == ROS else "armguard-mcp"]

    @property
    def has_franka_interfaces(self):
        """Homing, thresholds and recovery need franka_msgs on ROS, and Jazzy has no release of it."""
        return self.kind == EMBEDDED or bool(find_spec("franka_msgs") and "franka_msgs" not in self._without)

    def workers(self):
        """Return the guard's child processes by name."""
        return {child.cmdline()[-1]: child for child in psutil.Process(self.guard.pid).children()}

    def revive(self):
        """Start whichever processes are not running, end the cell's faults, and wait until the guard is ready."""
        for executable, arguments in self._commands().items():
            if executable not in self.processes or not self.processes[executable].running:
                if ended := self.processes.get(executable):
                    ended.__exit__()
                self.processes[executable] = self.start(executable, *arguments)
        deadline_s = time.monotonic() + START_S
        while not self._is_up():
            logs = "\n".join(process.log for process in self.processes.values())
            assert all(process.running for process in self.processes.values()), logs
            assert time.monotonic() < deadline_s, f"{logs}\n{self.desk.is_served() and self.status()}"
            time.sleep(0.05)

    def start(self, executable, *arguments):
        """Start a process in this stack's domain. The caller ends it."""
        options = {"stdin": subprocess.PIPE} if executable == "armguard-mcp" else {}
        return processes.start(
            executable, *arguments, folder=self.folder, env=self.environment, without=self._without, **options
        )

    def connect(self, human=None, mode=MODERN):
        """Connect an MCP client through the stdio wrapper."""
        return agent_on(armguard_mcp_command("connect", "--state-dir", self.state_dir), human, mode)

    def status(self):
        return self.desk.ask("status")["safety"]

    def reset_latch(self):
        event = self.desk.ask("reset_prompt")["estop_event"]
        self.desk.ask("reset", estop_event=event, operator="tester")

    async def restore(self):
        """Bring a stack that was used back to how it starts, with an empty record in the cell."""
        self.revive()
        self.desk.ask("stop")
        self.sim.send("reset")
        await self.sees_arm()
        self.desk.ask("estop", reason="between tests")  # it releases what the guard had activated
        self.reset_latch()
        self._forget()
        if self.status()["every_motion_asks"]:
            async with self.connect(Human()) as agent:
                await agent.execute(await agent.plan_joint(0, 0.0))
        self.sim.send("reset")
        await self.sees_arm()

    async def sees_arm(self):
        """Wait until the guard has seen where the arm and the fingers were put, and has had time to react."""
        reader, writer = await asyncio.open_unix_connection(self.state_dir / "operator.sock", limit=1 << 22)
        with contextlib.closing(writer):
            writer.write(b'{"op": "attach"}\n')
            agreed = 0
            async with asyncio.timeout(10):
                while agreed < 2:
                    live, truth = json.loads(await reader.readline()), self.sim.send("state")
                    gaps = [a - b for a, b in zip(live["joint_positions"], truth["positions_rad"], strict=True)]
                    fingers_m = abs(live["opening_m"] - truth["width_m"]) if live["opening_m"] is not None else 0
                    agreed = agreed + 1 if max(*map(abs, gaps), fingers_m) < 5e-4 and not self._problems(live) else 0

    def commands(self, *kinds, since=0):
        """Return what the robot received from the guard: these kinds or, by default, all that could change it."""
        received = self.sim.send("record", since=since)["commands"]
        return [command for command in received if command["kind"] in (kinds or MOVES) and not command.get("foreign")]

    def audit(self, event=None):
        """Return the records that are on disk."""
        lines = (self.state_dir / AUDIT_FILE).read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if event in (None, record["event"])]

    async def until_moving(self):
        return await eventually(lambda: (state := self.sim.send("state"))["moving"] and state["goal_id"] and state)

    async def until_still(self):
        return await eventually(lambda: not (s := self.sim.send("state"))["moving"] and not s["goal_id"] and s)

    def _forget(self):
        """Clear what the guard remembers of the cell as it was, such as a load that a reset took from the hand."""
        if objects := self.desk.ask("remembered_objects")["objects"]:
            self.desk.ask("forget_objects", seen=objects, operator="tester")
        if collisions := self.status()["past_collisions"]:
            self.desk.ask("forget_collisions", seen=collisions, operator="tester")

    def _problems(self, status):
        lasting = ("wrench is blank", "no server for")  # a posture or a policy causes these, so no wait ends them
        return [problem for problem in status["safety"]["problems"] if not any(text in problem for text in lasting)]

    def _is_up(self):
        if not (self.desk.is_served() and sockets.is_served(self.state_dir / GATEWAY_SOCKET)):
            return False
        status = self.desk.ask("status")
        if status["safety"]["guard_state"] != "active":
            return False
        self.sim.send("clear_faults")
        return not self._problems(status) or not self.sim.send("state")["hardware_active"]

    def _commands(self):
        if self.kind == EMBEDDED:
            flags = ["--policy", self.policy_file, "--state-dir", self.state_dir, "--sim-speed", self.sim_speed]
            return {"armguard-mcp": flags + (["--scene", self.scene_file] if self.scene_file else [])}
        arguments = {"fake": True, "policy": self.policy_file, "state_dir": self.state_dir} | self._layout
        arguments["simulator"] = self._simulator | arguments.get("simulator", {})
        layout = lay_out(ros2=self.policy.ros2.model_dump(), scene=self.scene_file, **arguments)
        return {process.executable: process.ros_arguments() for process in layout.processes}

    def _end_all(self):
        for process in self.processes.values():
            process.__exit__()
