"""Plain `armguard-mcp`: the guard, the gateway and a simulated cell in one process, with no ROS."""

import argparse
import asyncio
import contextlib
import gc
import socket

from armguard_mcp import process
from armguard_mcp.cli.options import http_from, policy_from
from armguard_mcp.cli.relay import Relay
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


def main(options: argparse.Namespace) -> int:
    return process.run("armguard-mcp", lambda leave: _serve(options, leave), options.log_level)


async def _serve(options: argparse.Namespace, leave: asyncio.Event) -> int:
    policy, http = policy_from(options), http_from(options)
    async with contextlib.AsyncExitStack() as stack:
        try:
            cell = Cell.for_policy(policy, scene=options.scene)
            robot = await stack.enter_async_context(SimRobot(policy, speed=options.sim_speed, cell=cell).running())
            folder = StateFolder(options.state_dir) if options.state_dir else StateFolder.first_free_embedded()
            stack.callback(folder.close)
            guard = await stack.enter_async_context(
                open_guard(policy, robot, folder, simulated=True, audit_log=options.audit_log)
            )
            await guard.configure()
        except PolicyError as error:
            raise error.located(options.policy or bundled_policy_path()) from None
        await guard.activate()
        gc.freeze()  # a full collection of everything imported would hold up the loop
        server = build_server(guard)
        if http:
            serving = serve_http(server, guard, http, folder.path)
        else:
            ours, theirs = socket.socketpair()
            stack.push_async_callback(asyncio.wait, [asyncio.wrap_future(Relay(theirs).ended)], timeout=FLUSH_S)
            serving = serve_connection(server, guard, ours)
        await process.first_of(
            serving,
            serve_socket(server, guard, folder.path / GATEWAY_SOCKET),
            serve_control(robot.cell, folder.path / SIM_SOCKET),
            _stop_on_leaving(guard, leave),
        )
        return int(guard.failed.is_set())


async def _stop_on_leaving(guard: Guard, leave: asyncio.Event) -> None:
    """The arm stops while the client is still connected, so that its call is answered."""
    await process.first_of(leave.wait(), guard.failed.wait())
    await guard.deactivate("the guard is shutting down")
