"""The `armguard_node` program. Exit status 2 means a bad policy or parameter, or a robot that was not there."""

import asyncio
import contextlib
import gc
import logging
import sys

from armguard_mcp import process
from armguard_mcp.guard.service.assembly import open_guard
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.ros import priority
from armguard_mcp.ros.guard_node import GuardNode
from armguard_mcp.ros.guard_services import GuardServices
from armguard_mcp.ros.heartbeat import Heartbeat
from armguard_mcp.ros.layout import is_simulated
from armguard_mcp.ros.moveit import open_moveit
from armguard_mcp.ros.rivals import Rivals
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.ros.transport import avoid_shared_memory
from armguard_mcp.ros.views import Views


def main() -> int:
    avoid_shared_memory()
    return process.run("armguard", _serve)


async def _serve(leave: asyncio.Event) -> int:
    if not priority.ask_for(priority.MONITORS):
        logging.getLogger("armguard_mcp").info("this account may not use real-time scheduling, so load delays stops")
    async with contextlib.AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(RosRuntime(sys.argv))
        node = GuardNode(runtime)
        policy, namespace, rivals = node.policy, node.robot_namespace, Rivals(node)
        priority.ask_for(priority.GUARD_LOOP)
        folder = stack.enter_context(contextlib.closing(StateFolder(node.state_dir)))
        moveit = stack.enter_context(open_moveit(node, policy, namespace))
        guard = await stack.enter_async_context(
            open_guard(
                policy,
                RosRobot(runtime, node, policy, namespace=namespace),
                folder,
                simulated=is_simulated(namespace),
                audit_log=node.audit_log,
                watchdog=Heartbeat(runtime, node, policy, namespace=namespace),
                planner=moveit if policy.ros2.planner == "moveit" else None,
                rival=rivals.problem,
            )
        )
        GuardServices(runtime, node, guard, namespace)
        views = Views(node, guard.kernel, namespace)
        node.govern(guard)
        gc.freeze()  # a full collection of every imported message class would hold up the force monitor
        runtime.add(node)
        stack.callback(node.cancel_transition)
        chores = _start(node), rivals.announce(), views.run(), priority.Precedence(priority.GUARD_LOOP).keep()
        await process.first_of(*chores, leave.wait(), runtime.failed.wait(), guard.failed.wait())
    return int(runtime.failed.is_set() or guard.failed.is_set())


async def _start(node: GuardNode) -> None:
    if node.autostart:
        await node.start()
    await asyncio.Future()


if __name__ == "__main__":
    sys.exit(main())
