import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from armguard_mcp.ros import priority
from support.stack import ROS, Stack


def on_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


pytestmark = pytest.mark.skipif(
    not on_a_thread(priority.ask_for, priority.SIMULATOR), reason="this account may not use real-time scheduling"
)


def test_a_busy_thread_loses_its_priority_until_it_rests():
    def priority_after(activity, precedence):
        activity()
        precedence.review()
        return os.sched_getparam(0).sched_priority

    def work():
        until_s = time.thread_time() + 0.05
        while time.thread_time() < until_s:
            pass

    def priorities():
        precedence = priority.Precedence(priority.GUARD_LOOP)
        return [priority_after(each, precedence) for each in (lambda: time.sleep(0.01), work, lambda: time.sleep(0.01))]

    assert on_a_thread(priorities) == [priority.GUARD_LOOP, priority.NORMAL, priority.GUARD_LOOP]


def test_the_monitors_go_first_and_neither_discovery_nor_the_planner_does():
    with Stack(ROS) as stack:
        guard = psutil.Process(stack.guard.pid)
        assert max(os.sched_getparam(thread.id).sched_priority for thread in guard.threads()) == priority.MONITORS
        assert os.sched_getparam(stack.processes["armguard_watchdog"].pid).sched_priority == priority.MONITORS
        for name, process in stack.processes.items():
            threads = {task.name: (task / "comm").read_text() for task in Path(f"/proc/{process.pid}/task").iterdir()}
            by_port = {int(comm[8:]): int(tid) for tid, comm in threads.items() if comm.startswith("dds.udp.")}
            *discovery, data = (os.sched_getparam(by_port[port]).sched_priority for port in sorted(by_port))
            assert max(discovery) < priority.GUARD_LOOP, name
            assert data >= priority.MONITORS or name == "armguard_gateway", name
        assert {os.sched_getscheduler(worker.pid) for worker in guard.children()} == {os.SCHED_OTHER}
