"""An MCP client that sends bytes as they are given, for what no SDK would send."""

import contextlib
import json
import resource
import socket

from armguard_mcp import sockets
from armguard_mcp.paths import GATEWAY_SOCKET

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}


def request(method, params, request_id=1):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}).encode() + b"\n"


def call(tool, request_id=1, /, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments}, request_id)


def spelt(arguments, tool=b"estop"):
    """Return a call whose arguments are these very bytes. Its name comes last, where it is hardest to find."""
    return b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":%b,"name":"%b"}}\n' % (arguments, tool)


MISSPELT_STOPS = {
    "half_an_emoji": spelt(rb'{"reason":"\ud83d"}'),
    "raw_tab": spelt(b'{"reason":"a\tb"}'),
    "string": spelt(b'"now"'),
    "nested": spelt(b'{"reason":%b}' % (b"[" * 300 + b"]" * 300)),
    "nested_past_any_parser": spelt(b'{"reason":%b}' % (b"[" * 50_000 + b"]" * 50_000)),
    "not_utf8": spelt(b'{"reason":"\xff"}'),
    "not_json": spelt(b"{reason: now,}"),
    "oversized": spelt(b'{"reason":"%b"}' % (b"x" * (5 << 20))),
}


class RawClient:
    """A connection to the gateway's socket that has shaken hands. Use it as a context manager."""

    def __init__(self, state_dir):
        self.socket = sockets.connect(state_dir / GATEWAY_SOCKET, 10)
        self.socket.settimeout(30)
        self._replies = self.socket.makefile("rb")
        self.ask(request("initialize", HELLO))
        self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        return json.loads(self._replies.readline())

    def ask(self, line):
        self.send(line)
        return self.read()

    def ok(self, tool, /, **arguments):
        reply = self.ask(call(tool, **arguments))
        assert "structuredContent" in reply.get("result", {}), reply
        return reply["result"]["structuredContent"]


@contextlib.contextmanager
def idle_connections(address, count):
    """Hold connections that say nothing, to a socket's path or to a host and port."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with contextlib.ExitStack() as held:
        for _ in range(count):
            tcp = isinstance(address, tuple)
            held.enter_context(socket.create_connection(address, 10) if tcp else sockets.connect(address, 10))
        yield
