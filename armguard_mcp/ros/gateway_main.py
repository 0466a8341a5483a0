"""The `armguard_gateway` program: MCP on a Unix socket, and optionally on HTTP, in front of the guard's services."""

import asyncio
import gc
import sys

from rclpy.node import Node

from armguard_mcp import process
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.http import serve_http
from armguard_mcp.gateway.http_options import HttpOptions
from armguard_mcp.gateway.server import build_server
from armguard_mcp.gateway.streams import serve_socket
from armguard_mcp.paths import GATEWAY_SOCKET
from armguard_mcp.ros import priority
from armguard_mcp.ros.guard_link import RosGuardLink
from armguard_mcp.ros.layout import absolute_namespace, announce, default_state_dir
from armguard_mcp.ros.parameters import as_path, freeze_settings, take_overrides
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.ros.transport import avoid_shared_memory
from armguard_mcp.text import suggestion

SETTINGS = {
    "guard": ("armguard", "Name of the guard's node."),
    "robot_namespace": ("", "Namespace of the robot that the guard must have. Empty: this node's."),
    "state_dir": ("", "Folder of the socket and the HTTP token. Empty: the guard's default."),
    "http": (False, "Also serve HTTP, with a bearer token."),
    "http_host": (HttpOptions.host, "Address for HTTP."),
    "http_port": (HttpOptions.port, "Port for HTTP."),
    "tls_cert": ("", "Certificate for HTTPS; needed beyond loopback."),
    "tls_key": ("", "The certificate's key."),
    "allowed_hosts": ("", "Host names that clients use, with commas between; needed beyond loopback."),
}


def main() -> int:
    avoid_shared_memory()
    return process.run("armguard_gateway", _serve)


async def _serve(leave: asyncio.Event) -> int:
    priority.ask_for(priority.GATEWAY)
    async with RosRuntime(sys.argv) as runtime:
        node = Node("armguard_gateway", context=runtime.context, automatically_declare_parameters_from_overrides=True)
        given = take_overrides(node)
        settings = freeze_settings(node, given, SETTINGS)
        if given:
            raise ArmguardError(f"unknown parameter {min(given)}. {suggestion(min(given), SETTINGS)}")
        robot_namespace = absolute_namespace(settings["robot_namespace"] or node.get_namespace())
        link = RosGuardLink(runtime, node, settings["guard"], robot_namespace)
        server = build_server(link)
        runtime.add(node)
        folder = as_path(settings["state_dir"]) or default_state_dir(robot_namespace)
        announce(folder.absolute())
        serving = [priority.Precedence(priority.GATEWAY).keep()]
        if settings["http"]:
            tls = as_path(settings["tls_cert"]), as_path(settings["tls_key"])
            hosts = tuple(settings["allowed_hosts"].replace(",", " ").split())
            options = HttpOptions(settings["http_host"], settings["http_port"], *tls, hosts)
            serving.append(serve_http(server, link, options, folder))
        gc.freeze()
        await process.first_of(
            serve_socket(server, link, folder / GATEWAY_SOCKET), *serving, leave.wait(), runtime.failed.wait()
        )
    return int(runtime.failed.is_set())


if __name__ == "__main__":
    sys.exit(main())
