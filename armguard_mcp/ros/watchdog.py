"""The watchdog process: it stops the arm when a guard falls silent, because the controller would run on.

It has one parameter, `robot_namespace` (default: its own namespace). Every other name and each deadline comes with
the guard's beats. It outlives guards, and only ever cancels and deactivates.
"""

import asyncio
import logging
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from std_msgs.msg import String

from armguard_mcp import stderr
from armguard_mcp.errors import ArmguardError
from armguard_mcp.ros import priority
from armguard_mcp.ros.beats import BEAT_TOPIC, QOS, REPORT_TOPIC, Beat, Endpoints, Report, hear, identity
from armguard_mcp.ros.brake import Brake
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.ros.transport import avoid_shared_memory
from armguard_mcp.text import one_line

TICK_S = 0.025
# ros2 launch follows SIGINT with SIGTERM after 5 s.
LAST_STOP_S = 1.5


@dataclass
class Watched:
    beat: Beat
    heard_s: float
    overdue: bool = False


class Watchdog:
    def __init__(self, runtime: RosRuntime, node: Node, namespace: str) -> None:
        self._runtime = runtime
        self._node = node
        self._guards: dict[str, Watched] = {}
        self._brakes: dict[Endpoints, Brake] = {}
        self._trips: Counter[str] = Counter()
        self._publisher = node.create_publisher(String, resolve(namespace, REPORT_TOPIC), QOS)
        hear(node, resolve(namespace, BEAT_TOPIC), Beat, lambda beat: runtime.on_loop(self._on_beat, beat))

    async def watch(self, leave: asyncio.Event) -> None:
        """Watch until told to leave or ROS fails, and then stop whatever would be left with no watchdog."""
        async with asyncio.TaskGroup() as stops:
            running: set[asyncio.Task[None]] = set()

            def stop(beat: Beat, why: str) -> None:
                task = stops.create_task(self._brakes[beat.endpoints].apply(beat, why))
                running.add(task)
                task.add_done_callback(running.discard)

            while not leave.is_set() and not self._runtime.failed.is_set():
                for beat in self._drop_silent_guards():
                    if beat.supervision:
                        self._trips[beat.guard] += 1
                        stop(beat, f"the guard {one_line(beat.guard, 200)} was silent for {beat.timeout_s:g} s")
                self._report()
                await asyncio.sleep(TICK_S)

            for watched in self._guards.values():
                if watched.beat.supervision:
                    stop(watched.beat, "the watchdog is shutting down")
            if running:
                for late in (await asyncio.wait(running, timeout=LAST_STOP_S))[1]:
                    late.cancel()

    def _on_beat(self, beat: Beat) -> None:
        if beat.endpoints not in self._brakes:
            self._brakes[beat.endpoints] = Brake(self._runtime, self._node, beat.endpoints)
            self._node.get_logger().info(f"watching over {beat.endpoints.trajectory_action}")
        self._guards[beat.guard] = Watched(beat, time.monotonic())

    def _drop_silent_guards(self) -> list[Beat]:
        """Silence must be seen on two ticks: if it was the watchdog that stalled, beats are waiting to be read."""
        now = time.monotonic()
        silent = [watched.beat for watched in self._guards.values() if watched.overdue]
        for beat in silent:
            del self._guards[beat.guard]
        for watched in self._guards.values():
            watched.overdue = now - watched.heard_s > watched.beat.timeout_s
        return silent

    def _report(self) -> None:
        hears = {guard: self._brakes[each.beat.endpoints].unreachable() for guard, each in self._guards.items()}
        report = Report(watchdog=identity(self._node), hears=hears, trips=self._trips)
        self._publisher.publish(String(data=report.model_dump_json()))


async def _run() -> int:
    leave = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, leave.set)
    async with RosRuntime(sys.argv) as runtime:
        node = runtime.add(Node("armguard_watchdog", context=runtime.context))
        descriptor = ParameterDescriptor(description="Namespace of the robot whose guards are watched.", read_only=True)
        namespace = node.declare_parameter("robot_namespace", node.get_namespace(), descriptor).value
        await Watchdog(runtime, node, namespace).watch(leave)
    return int(runtime.failed.is_set())


def main() -> int:
    avoid_shared_memory()
    stderr.never_wait()
    logging.basicConfig()
    priority.ask_for(priority.MONITORS)
    try:
        return asyncio.run(_run())
    except ArmguardError as error:
        print(f"watchdog: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
