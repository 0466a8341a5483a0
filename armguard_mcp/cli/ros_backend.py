"""`armguard-mcp --backend ros2`: the launch file's nodes as children, against a running robot."""

import argparse
import asyncio
import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import AsyncIterator
from importlib.util import find_spec
from pathlib import Path

from armguard_mcp import process, sockets
from armguard_mcp.cli.options import http_from, policy_from
from armguard_mcp.cli.relay import Relay
from armguard_mcp.console.desk import Desk
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.paths import GATEWAY_SOCKET, import_path
from armguard_mcp.ros.layout import GUARD, Layout, Process, Value, lay_out

MODULES = {
    GUARD: "armguard_mcp.ros.guard_main",
    "armguard_watchdog": "armguard_mcp.ros.watchdog",
    "armguard_gateway": "armguard_mcp.ros.gateway_main",
}
ENDING_S = 5.0
_PR_SET_PDEATHSIG = 1


def main(options: argparse.Namespace, relay: Relay | None) -> int:
    if options.policy is None:
        raise ArmguardError("--backend ros2 needs --policy: the bundled one serves the simulator only")
    if options.scene:
        raise ArmguardError("--scene is for the simulator. A real cell's objects come from MoveIt's planning scene")
    layout = _layout(options)
    if not find_spec("rclpy"):
        raise ArmguardError(
            "--backend ros2 needs a sourced ROS 2 environment, which MCP clients do not pass on. "
            "Use `ros2 launch armguard_mcp fr3.launch.py fake:=false` with `armguard-mcp connect`"
        )
    StateFolder(layout.state_dir).close()  # or the sockets of a guard that already runs there would pass for ours
    return process.run("armguard-mcp", lambda leave: _serve(options, layout, relay, leave), options.log_level)


def _layout(options: argparse.Namespace) -> Layout:
    policy, http = policy_from(options), http_from(options)
    files = {"ros2_config": options.ros2_config, "audit_log": options.audit_log}
    guard: dict[str, Value] = {name: str(path) for name, path in files.items() if path}
    gateway: dict[str, Value] = {}
    if http:
        gateway = {"http": True, "http_host": http.host, "http_port": http.port}
        gateway |= {"tls_cert": str(http.tls_cert or ""), "tls_key": str(http.tls_key or "")}
        gateway |= {"allowed_hosts": ",".join(http.allowed_hosts)}
    return lay_out(
        fake=False,
        policy=options.policy,
        ros2=policy.ros2.model_dump(),
        state_dir=options.state_dir,
        guard=guard | {"dry_run": policy.dry_run},
        gateway=gateway,
    )


async def _serve(options: argparse.Namespace, layout: Layout, relay: Relay | None, leave: asyncio.Event) -> int:
    async with contextlib.AsyncExitStack() as stack:
        environment = layout.environment | {"PYTHONPATH": import_path(), process.LOG_LEVEL: options.log_level}
        children = [await stack.enter_async_context(_child(node, environment)) for node in layout.processes]
        serving = _relay(relay, layout.state_dir) if relay else leave.wait()
        await process.first_of(serving, leave.wait(), *(child.wait() for child in children))
        failures = [child.returncode for child in children if child.returncode]
        stack.callback(_signal_all, children)
    return process.CANNOT_START if process.CANNOT_START in failures else int(bool(failures))


async def _relay(relay: Relay, state_dir: Path) -> None:
    while True:
        if _is_active(state_dir) and (connection := sockets.connect(state_dir / GATEWAY_SOCKET)):
            break
        await asyncio.sleep(0.05)
    relay.connect(connection)
    await asyncio.wrap_future(relay.ended)


def _is_active(state_dir: Path) -> bool:
    desk = Desk(state_dir)
    return desk.is_served() and desk.ask("status")["safety"]["guard_state"] == "active"


def _signal_all(children: list[asyncio.subprocess.Process]) -> None:
    """All at once, since a client waits only two seconds before it kills us."""
    for child in children:
        with contextlib.suppress(ProcessLookupError):
            child.terminate()


@contextlib.asynccontextmanager
async def _child(node: Process, environment: dict[str, str]) -> AsyncIterator[asyncio.subprocess.Process]:
    libc = ctypes.CDLL(None)
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", MODULES[node.executable], *node.ros_arguments()),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=sys.stderr,
        env=os.environ | environment,
        preexec_fn=lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # no guard outlives a killed parent
    )
    try:
        yield child
    finally:
        _signal_all([child])
        try:
            await asyncio.wait_for(child.wait(), ENDING_S)
        except TimeoutError:
            child.kill()
            await child.wait()
