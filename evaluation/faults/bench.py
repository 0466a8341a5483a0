"""A ROS stack with a client process, and the steps of the documented recovery."""

import subprocess
import time
from pathlib import Path

import psutil

from evaluation.faults.client import Client
from support import processes
from support.stack import ROS, Stack

# The first joint sweeps from -SWEEP_RAD to +SWEEP_RAD at the speed caps, which takes about 2 s.
SWEEP_RAD = 0.78
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def wait_until(probe, what, timeout_s=10.0):
    deadline_s = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline_s, f"after {timeout_s:g} s, still waiting for {what}"
        time.sleep(0.01)
    return value


class Bench(Stack):
    """With `own_clock`, the guard's process alone reads a wall clock that `set_guard_clock` shifts.

    With `unread_stderr`, its standard error is a pipe that nobody reads.
    """

    def __init__(self, *, rate_hz, own_clock=False, unread_stderr=False):
        super().__init__(ROS, sim_speed=1, rate_hz=rate_hz, gateway={"http": True, "http_port": 0})
        self._own_clock, self._unread_stderr = own_clock, unread_stderr

    def __enter__(self):
        super().__enter__()
        self.client = Client(self)
        return self

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    def start(self, executable, *arguments):
        if self._unread_stderr and executable == "armguard_node":
            options = {"folder": self.folder, "env": self.environment, "stderr": subprocess.PIPE}
            return processes.start(executable, *arguments, **options)
        if not (self._own_clock and executable == "armguard_node"):
            return super().start(executable, *arguments)
        self.set_guard_clock(0)
        shared = self.environment
        self.environment = shared | {
            "LD_PRELOAD": str(FAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(self.folder / "clock"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        try:
            return super().start(executable, *arguments)
        finally:
            self.environment = shared

    def set_guard_clock(self, offset_s):
        draft = self.folder / "clock.new"
        draft.write_text(f"{offset_s:+d}\n")
        draft.replace(self.folder / "clock")

    def process(self, role):
        if role in ("client", "wrapper"):
            return self.client.process if role == "client" else self.client.wrapper
        if role == "worker":
            return self.workers()["planner"]
        return psutil.Process(self.processes["armguard_node" if role == "guard" else f"armguard_{role}"].pid)

    def restart(self, role):
        """Start what was killed. Each process but the guard's worker is restarted on its own."""
        if role == "client":
            self.client.close()
            self.client = Client(self)
        if role in ("gateway", "guard", "watchdog"):
            self.revive()
        if role in ("wrapper", "gateway"):
            self.client.reconnect()
        wait_until(lambda: not self.client.call("get_safety_status")["failed"], "the tools to work again")

    def plan_sweep(self):
        """Put the arm at the start of the sweep, and return the plan."""
        start_rad = [-SWEEP_RAD, *self.policy.robot.home_joint_positions[1:]]
        self.sim.send("place", positions_rad=start_rad)

        def seen():
            seen_rad = self.client.ok("get_robot_state")["joint_state"]["positions"]
            # The guard voids all plans when it notices that the arm was moved, so that has to come first.
            return abs(seen_rad[0] + SWEEP_RAD) < 1e-4 and self.status()["uncommanded_motion_at"]

        wait_until(seen, "the guard to see the arm at its start")
        return self.plan_to([SWEEP_RAD, *start_rad[1:]])

    def plan_to(self, positions_rad):
        scaling = {"velocity_scaling": 0.3, "acceleration_scaling": 0.3}
        return self.client.ok("plan_to_joints", joint_positions=positions_rad, **scaling)

    def recover(self, *, reflex):
        """Follow docs/faults.md once the cause is gone, deciding by what an operator sees. Return the steps taken."""
        steps = []
        if not reflex:
            wait_until(lambda: not self.status()["problems"], "the status to show no problem")
        if self.status()["estopped"]:
            steps.append("reset_estop")
            self.client.ok("reset_estop")
        if reflex:
            steps.append("error_recovery")
            self.client.ok("error_recovery")
            wait_until(lambda: not self.status()["problems"], "the status to show no problem")
        states = {each["name"]: each["state"] for each in self.client.ok("list_controllers")["controllers"]}
        if states["fr3_arm_controller"] != "active":
            steps.append("switch_controllers")
            self.client.ok("switch_controllers", activate=["fr3_arm_controller"])
        return steps
