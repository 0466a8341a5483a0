"""Plain `armguard-mcp`: the guard, the gateway and a simulated cell in one process, with no ROS."""

import argparse
import asyncio
import contextlib
import gc
import socket
from collections.abc import Awaitable, Callable
from functools import partial

from armguard_mcp import process
from armguard_mcp.cli.options import http_from, policy_from
from armguard_mcp.cli.relay import Relay
from armguard_mcp.cli.starting import StartingGuard
from armguard_mcp.gateway.http import serve_http
from armguard_mcp.gateway.server import build_server
from armguard_mcp.gateway.streams import serve_connection, serve_socket
from armguard_mcp.guard.service.assembly import open_guard
from armguard_mcp.guard.service.guard import Guard
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.paths import GATEWAY_SOCKET, SIM_SOCKET
from armguard_mcp.policy import PolicyError, bundled_policy_path
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control_socket import serve_control
from armguard_mcp.sim.robot import SimRobot

FLUSH_S = 0.5


def main(options: argparse.Namespace, relay: Relay | None) -> int:
    """Serve stdio through `relay` or, without one, HTTP."""
    return process.run("armguard-mcp", lambda leave: _serve(options, relay, leave), options.log_level)


async def _serve(options: argparse.Namespace, relay: Relay | None, leave: asyncio.Event) -> int:
    policy, http = policy_from(options), http_from(options)
    async with contextlib.AsyncExitStack() as stack:
        try:
            cell = Cell.for_policy(policy, scene=options.scene, physics=False)
            robot = SimRobot(policy, speed=options.sim_speed, cell=cell)
            simulating = await stack.enter_async_context(contextlib.AsyncExitStack())  # it outlasts the guard
            folder = StateFolder(options.state_dir) if options.state_dir else StateFolder.first_free_embedded()
            stack.callback(folder.close)
            guard = await stack.enter_async_context(
                open_guard(policy, robot, folder, simulated=True, audit_log=options.audit_log)
            )
            link, simulated = StartingGuard(guard), asyncio.Event()

            async def start() -> None:
                await asyncio.to_thread(cell.add_physics)
                await simulating.enter_async_context(robot.running())
                simulated.set()
                await link.start()

            server = build_server(link)
            serving = [
                serve_socket(server, link, folder.path / GATEWAY_SOCKET),
                _serve_after(simulated, partial(serve_control, cell, folder.path / SIM_SOCKET)),
            ]
            if http:  # no HTTP client has started this process and waits for it, so an open port can mean "ready"
                serving.append(_serve_after(link.started, partial(serve_http, server, link, http, folder.path)))
            if relay:
                ours, theirs = socket.socketpair()
                relay.connect(theirs)
                stack.push_async_callback(asyncio.wait, [asyncio.wrap_future(relay.ended)], timeout=FLUSH_S)
                serving.append(_serve_past_start(serve_connection(server, link, ours), link.started))
            await process.first_of(*serving, _run(guard, start, leave))
        except PolicyError as error:
            raise error.located(options.policy or bundled_policy_path()) from None
        return int(guard.failed.is_set())


async def _serve_after(ready: asyncio.Event, serve: Callable[[], Awaitable[None]]) -> None:
    await ready.wait()
    await serve()


async def _serve_past_start(serving: Awaitable[None], started: asyncio.Event) -> None:
    """A client that leaves early must not hide that the policy is bad, so the start runs to its end."""
    await serving
    await started.wait()


async def _run(guard: Guard, start: Callable[[], Awaitable[None]], leave: asyncio.Event) -> None:
    """On leaving, the arm stops while the client is still connected, so that its call is answered."""

    async def until_failed() -> None:
        await start()
        gc.freeze()  # a full collection of everything imported would hold up the loop
        await guard.failed.wait()

    await process.first_of(leave.wait(), until_failed())
    await guard.deactivate("the guard is shutting down")
