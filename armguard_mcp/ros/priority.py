"""Lets what stops the arm run before planners and clients, where the account may use real-time scheduling.

These are the lowest real-time priorities, far below those of interrupts and of a robot's control loop.
"""

import asyncio
import contextlib
import os
import re
import time
from pathlib import Path

NORMAL, GATEWAY, GUARD_LOOP, MONITORS, SIMULATOR = range(5)
REVIEW_EVERY_S = 0.1
MOST_OF_A_CORE = 0.6
_FIRST_RTPS_PORT = 7400


def ask_for(priority: int) -> bool:
    """Set the calling thread's priority, which the threads that it starts inherit. Return whether it may."""
    try:
        os.sched_setscheduler(0, os.SCHED_RR if priority else os.SCHED_OTHER, os.sched_param(priority))
    except OSError:
        return False
    return True


def put_discovery_last() -> None:
    """Lower the threads on which Fast DDS hears of other nodes. Call it once the process has a node.

    Every process works at once on each node that comes or goes, which would otherwise keep the guard's loop waiting.
    """
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            # A thread is named for its port. RTPS gives discovery the even ones, and ROS adds one of its own.
            port = re.fullmatch(r"dds\.udp\.(\d+)\n", (thread / "comm").read_text())
            hears_nodes = port and (int(port[1]) % 2 == 0 or int(port[1]) < _FIRST_RTPS_PORT)
            if hears_nodes and os.sched_getparam(int(thread.name)).sched_priority > GATEWAY:
                os.sched_setparam(int(thread.name), os.sched_param(GATEWAY))


class Precedence:
    """A priority that a thread has only while it is not busy, so that no flood of calls can starve the console."""

    def __init__(self, priority: int) -> None:
        self._priority = priority
        self._since_s, self._used_s = time.monotonic(), time.thread_time()

    def review(self) -> None:
        now_s, used_s = time.monotonic(), time.thread_time()
        is_busy = used_s - self._used_s > MOST_OF_A_CORE * (now_s - self._since_s)
        ask_for(NORMAL if is_busy else self._priority)
        self._since_s, self._used_s = now_s, used_s

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_EVERY_S)
            self.review()
