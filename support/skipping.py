"""A bench on which no time is spent waiting for the arm, while the guard still sees it at its true speed.

Speeding the simulator up would make the guard slow in proportion. Here the event loop's own clock jumps to its next
timer instead. Computing then takes no time on that clock, so each cancel is held up by a fixed latency.
"""

import asyncio
import contextlib
import selectors
import tempfile
import time
from pathlib import Path

from armguard_mcp.sim.robot import SimRobot
from support.actuations import approved
from support.agent import eventually
from support.bench import Bench

CANCEL_LATENCY_S = 0.005  # the bound that `scripts/eval reaction` holds the guard to, on top of a 4 ms sample period


class _Selector(selectors.DefaultSelector):
    now_s = 0.0

    def may_skip(self):
        return False

    def select(self, timeout=None):
        if timeout and self.may_skip():
            events = super().select(0)
            self.now_s += 0.0 if events else timeout
            return events
        began_s, events = time.monotonic(), super().select(timeout)
        self.now_s += min(time.monotonic() - began_s, timeout) if timeout else 0.0
        return events


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = _Selector()
        super().__init__(self.selector)

    def time(self):
        return self.selector.now_s


class _Robot(SimRobot):
    def _on_loop(self, call):
        self._loop.call_later(CANCEL_LATENCY_S, call)


class SkippingBench(Bench):
    """It has a bare table. While the cell is idle, time passes as usual: the guard may be waiting for the disk."""

    def __init__(self, folder, changes):
        super().__init__(folder, {"recording.enabled": False} | changes, scene=[])
        loop, cell = asyncio.get_running_loop(), self.robot.cell
        self.robot, loop.selector.may_skip = _Robot(self.policy, cell=cell, clock=loop.time), lambda: not cell.idle

    async def start_over(self, posture_rad):
        """Take away whatever was put in the arm's way, put the arm here, and release the latch."""
        for name in set(self.robot.cell.obstacles) - {"table"}:
            self.sim("remove_obstacle", name=name)
        self.sim("end_pushes")
        await self.settle(2.0)
        await approved(self, "reset_estop")
        if self.sim("state")["reflex"]:
            assert (await approved(self, "error_recovery"))["ok"]
        self.sim("place", positions_rad=list(posture_rad))
        self.kernel.observer.surroundings.hits.forget()
        await eventually(lambda: self.robot.cell.idle and self.rests_at(posture_rad))

    async def settle(self, for_s=0.4):
        """Let the arm swing out."""
        with contextlib.suppress(TimeoutError):
            await eventually(lambda: self.robot.cell.idle, for_s)


def on_a_skipping_bench(changes, work):
    """Return the result of `await work(bench)`, under the bundled policy with these changes."""

    async def run(folder):
        async with SkippingBench(Path(folder), changes).running() as bench:
            return await work(bench)

    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(run(folder))
