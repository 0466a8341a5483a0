"""`armguard-mcp`. Each mode imports what it needs, so that `connect` starts with the standard library alone."""

import argparse
import math
import sys
from pathlib import Path

from armguard_mcp import __version__
from armguard_mcp.cli.relay import Relay
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.handshake import NAME, early_reply


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        if words[:1] == ["connect"]:
            from armguard_mcp.cli import connect

            return connect.main(words[1:])
        options = _parser().parse_args(words)
        relay = Relay(early_reply) if options.transport == "stdio" else None  # it answers during the imports below
        if options.backend == "ros2":
            from armguard_mcp.cli import ros_backend

            return ros_backend.main(options, relay)
        from armguard_mcp.cli import embedded

        return embedded.main(options, relay)
    except ArmguardError as error:
        sys.stderr.write(f"{NAME}: {error}\n")
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=NAME,
        description="An MCP server that lets an agent drive a robot arm inside fixed limits.",
        epilog=f"`{NAME} connect` instead relays stdio to a gateway that `ros2 launch` started.",
    )
    add = parser.add_argument
    add("--policy", type=_path, metavar="FILE", help="the limits (default with fake: the bundled FR3 policy)")
    add("--backend", choices=("fake", "ros2"), default="fake", help="a simulated arm (default), or a running robot")
    add("--transport", choices=("stdio", "http"), default="stdio", help="default: stdio")
    add("--host", default="127.0.0.1", help="address for HTTP (default: %(default)s)")
    add("--port", type=int, default=8765, help="port for HTTP, served at /mcp (default: %(default)s)")
    add("--tls-cert", type=_path, metavar="FILE", help="certificate for HTTPS; needed beyond loopback")
    add("--tls-key", type=_path, metavar="FILE", help="the certificate's key")
    add("--allowed-host", action="append", default=[], metavar="NAME", help="a host name that clients use; repeatable")
    add("--ros2-config", type=_path, metavar="FILE", help="overrides the policy's ros2 section")
    add("--state-dir", type=_path, metavar="DIR", help="holds the latch and audit log (default: under XDG_STATE_HOME)")
    add("--audit-log", type=_path, metavar="FILE", help="default: audit.jsonl in the state folder")
    add("--dry-run", action="store_true", help="check everything, and actuate nothing")
    add("--scene", type=_path, metavar="FILE", help="objects on the simulated table (default: three cubes, a tray)")
    add("--sim-speed", type=_speed, default=1.0, metavar="N", help="run the simulated arm N times as fast")
    add("--log-level", choices=("DEBUG", "INFO", "WARNING", "ERROR"), default="INFO", help="default: INFO")
    add("--version", action="version", version=f"{NAME} {__version__}")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()  # an MCP client starts us with no shell to expand `~`


def _speed(text: str) -> float:
    speed = float(text)
    if not 1 <= speed < math.inf:
        raise argparse.ArgumentTypeError("must be a finite number of at least 1")
    return speed


if __name__ == "__main__":
    sys.exit(main())
