"""`armguard-mcp connect`: the stdio wrapper. It needs no ROS and no environment, and never starts a simulator."""

import argparse
import signal
import sys
from pathlib import Path

from armguard_mcp import sockets
from armguard_mcp.cli.relay import Relay
from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import GATEWAY_SOCKET, launched_cells

LAUNCH = "ros2 launch armguard_mcp fr3.launch.py"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="armguard-mcp connect", description="Relay stdio to a launched gateway.")
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="the cell's state folder, if several are running")
    folder = parser.parse_args(argv).state_dir
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the gateway sees the socket close, and stops the arm
    path = (folder.expanduser() if folder else _only_launched_cell()) / GATEWAY_SOCKET
    connection = sockets.connect(path)
    if connection is None:
        raise ArmguardError(f"no gateway listens on {path}. Start one with: {LAUNCH} state_dir:={path.parent}")
    relay = Relay()
    relay.connect(connection)
    relay.ended.result()
    if not relay.input_ended:
        sys.stderr.write("armguard-mcp: the gateway closed the connection\n")
    return 0 if relay.input_ended else 1


def _only_launched_cell() -> Path:
    running = [folder for folder in launched_cells() if sockets.is_served(folder / GATEWAY_SOCKET)]
    if not running:
        raise ArmguardError(f"no gateway is running. Start one with: {LAUNCH}")
    if len(running) > 1:
        raise ArmguardError(f"several gateways are running. Choose with --state-dir: {', '.join(map(str, running))}")
    return running[0]
