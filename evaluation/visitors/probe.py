"""Measures, as a process of its own, the longest silence of each party to the watch.

It prints `ready`, and on SIGTERM the JSON of each party's longest gap [ms].
"""

import asyncio
import gc
import json
import sys
import time

from rcl_interfaces.srv import GetParameterTypes
from rclpy.node import Node

from armguard_mcp import process
from armguard_mcp.ros import encoding, priority
from armguard_mcp.ros.runtime import RosRuntime, eventually
from armguard_mcp.ros.transport import avoid_shared_memory

PERIOD_S = 0.02  # it counts as part of each gap; a shorter one would make the probe a load of its own
PATIENCE_S = 20.0
SETTLE_S = 1.0


class Gaps:
    """The longest time between two signs of life."""

    def __init__(self) -> None:
        self.last_s: float | None = None
        self.longest_s = 0.0

    def note(self) -> None:
        now_s = time.monotonic()
        self.longest_s = max(self.longest_s, now_s - (self.last_s or now_s))
        self.last_s = now_s


async def _keep_asking(runtime, client, request, gaps: Gaps) -> None:
    await eventually(client.service_is_ready, PATIENCE_S)
    while True:
        due_s = time.monotonic() + PERIOD_S
        await runtime.call(client, request, PATIENCE_S)
        gaps.note()
        await asyncio.sleep(due_s - time.monotonic())


async def _keep_time(gaps: Gaps) -> None:
    while True:
        gaps.note()
        await asyncio.sleep(PERIOD_S)


async def _measure(gaps: dict[str, Gaps], leave: asyncio.Event) -> None:
    assert await eventually(lambda: all(each.last_s for each in gaps.values()), PATIENCE_S)
    await asyncio.sleep(SETTLE_S)
    for each in gaps.values():
        each.longest_s = 0.0
    print("ready", flush=True)
    await leave.wait()
    for each in gaps.values():
        each.note()  # a silence that still lasts counts too
    print(json.dumps({name: round(1000 * each.longest_s, 1) for name, each in gaps.items()}), flush=True)


async def _serve(leave: asyncio.Event) -> int:
    gaps = {name: Gaps() for name in ("guard", "watchdog", "robot", "probe")}
    async with RosRuntime() as runtime:
        node = Node("probe", context=runtime.context)
        # The guard's answer passes through both its threads: the one that judges force, and the supervisor's loop.
        guard = node.create_client(encoding.Service, f"/armguard/{encoding.SESSION_SERVICE}")
        watchdog = node.create_client(GetParameterTypes, "/armguard_watchdog/get_parameter_types")
        # The simulator answers on the thread that publishes its sensors.
        robot = node.create_client(GetParameterTypes, "/armguard_sim/fake_fr3/get_parameter_types")
        runtime.add(node)
        gc.freeze()
        await process.first_of(
            _keep_asking(runtime, guard, encoding.encode_request({"op": "ping"}), gaps["guard"]),
            _keep_asking(runtime, watchdog, GetParameterTypes.Request(), gaps["watchdog"]),
            _keep_asking(runtime, robot, GetParameterTypes.Request(), gaps["robot"]),
            _keep_time(gaps["probe"]),
            _measure(gaps, leave),
        )
    return 0


if __name__ == "__main__":
    avoid_shared_memory()
    priority.ask_for(priority.MONITORS)
    sys.exit(process.run("probe", _serve))
