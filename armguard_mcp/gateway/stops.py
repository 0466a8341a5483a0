"""Finds a stop in a client's message before the SDK reads it, since the SDK refuses what is not well formed.

The gateway makes the stop itself. The SDK is given a well-formed request in its place, only to carry the reply.
"""

import asyncio
import json
import re
import reprlib
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from armguard_mcp.contract.arguments import MAX_ARGUMENT_BYTES, clipped
from armguard_mcp.contract.tools import STOPS
from armguard_mcp.contract.wire import Caller, Failure, GuardLink, Result
from armguard_mcp.errors import ArmguardError
from armguard_mcp.process import start_now
from armguard_mcp.text import one_line

MAX_MESSAGE_BYTES = 4 << 20
UNNAMED = "unnamed"
_MAX_PARSED_BYTES = 4 * MAX_ARGUMENT_BYTES
_MAX_BRACKETS = 32
_OVERLAP_BYTES = 1024
_META = "io.modelcontextprotocol/"
_SPACE = rb"\s{0,64}:\s{0,64}"
_PATTERNS = {
    **{tool: re.compile(rb"name\\?[\"']%b\\?[\"']%b\\?[\"']" % (_SPACE, tool.encode())) for tool in STOPS},
    "id": re.compile(rb'"id"%b(0(?=\D)|-?[1-9]\d{0,17}(?=\D)|"[ !#-\[\]-~]{0,200}")' % _SPACE),
    "reason": re.compile(rb'"reason"%b"([^"]{0,500})' % _SPACE),
    "version": re.compile(rb'"%bprotocolVersion"%b"([\d-]{10})"' % (_META.encode(), _SPACE)),
}

RequestId = int | str | None


@dataclass
class Stop:
    """A stop that a client asked for. `meta` is the request's `_meta`."""

    tool: str
    arguments: Any
    meta: object = None
    _made: asyncio.Task[Result | Failure] | None = None

    def make(self, link: GuardLink, client: str) -> asyncio.Task[Result | Failure]:
        """Send it to the guard, unless that was done before, and return the task that gives the reply."""
        self._made = self._made or start_now(self._call(link, client))
        return self._made

    def well_formed(self, request_id: RequestId) -> bytes:
        """Return the request that the SDK is given."""
        params = {"name": self.tool} | ({"_meta": self.meta} if isinstance(self.meta, dict) else {})
        return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}).encode()

    async def _call(self, link: GuardLink, client: str) -> Result | Failure:
        try:
            reply = await link.call(self.tool, self.arguments, Caller(client=client))
        except ArmguardError as error:
            return Failure(error=str(error))
        assert isinstance(reply, Result | Failure), "a stop is neither approved nor a job"
        return reply


@dataclass
class Arrival:
    """What the gateway itself has read in one message.

    Attributes:
        request_id: None unless the message is owed a reply.
        client: The name that the client gives in this message, if any.
        connection: The id of the socket that the message came by.
        cancels: The request that this message cancels.
        overtaken: The client sent a stop after this message, and the stop was made first.
    """

    request_id: RequestId = None
    stop: Stop | None = None
    client: str | None = None
    connection: str = ""
    cancels: RequestId = None
    overtaken: bool = False


#: The message being handled. The SDK runs each handler in the context from which its message was sent.
ARRIVAL: ContextVar[Arrival | None] = ContextVar("arrival", default=None)


@dataclass
class Message:
    """One message as its bytes come in. One that is too long to keep is still searched to its end."""

    size: int = 0
    _kept: bytearray = field(default_factory=bytearray)
    _found: dict[str, bytes] = field(default_factory=dict)

    @property
    def text(self) -> bytes | None:
        """The whole message, or None if it is over the limit."""
        return bytes(self._kept) if self.size <= MAX_MESSAGE_BYTES else None

    def add(self, data: bytes) -> None:
        """Take in the next piece."""
        searched = len(self._kept) if self.size > _MAX_PARSED_BYTES else 0
        self.size += len(data)
        self._kept += data
        if self.size > _MAX_PARSED_BYTES:
            self._search(max(0, searched - _OVERLAP_BYTES))
        if self.size > MAX_MESSAGE_BYTES:
            del self._kept[:-_OVERLAP_BYTES]

    def read(self) -> Arrival:
        """Parse the message leniently or, if it is long or not JSON, go by what its text names."""
        if self.size <= _MAX_PARSED_BYTES:
            try:
                if arrival := _from_json(json.loads(self._kept.decode(errors="replace"), strict=False)):
                    return arrival
            except (ValueError, RecursionError):
                pass
            self._search(0)
        found = self._found
        arrival = Arrival(json.loads(found["id"]) if "id" in found else None)
        if tool := next((tool for tool in sorted(STOPS) if tool in found), None):  # `estop` sorts first
            arguments = {"reason": found["reason"].decode(errors="replace")} if "reason" in found else {}
            arrival.stop = Stop(tool, arguments)
            if version := found.get("version"):
                arrival.stop.meta = {f"{_META}protocolVersion": version.decode(), f"{_META}clientCapabilities": {}}
        return arrival

    def _search(self, start: int) -> None:
        for name, pattern in _PATTERNS.items():
            if name not in self._found and (match := pattern.search(self._kept, start)):
                self._found[name] = bytes(match[pattern.groups])


def client_name(name: object, version: object) -> str:
    """Return a client's name for the audit log."""
    return one_line(f"{name} {version}", 80)


def _from_json(message: object) -> Arrival | None:
    """Return None unless the message has the outline of JSON-RPC."""
    if not isinstance(message, dict) or not isinstance(params := message.get("params", {}), dict):
        return None
    method, meta, name = message.get("method"), params.get("_meta"), params.get("name")
    arrival = Arrival(_as_id(message.get("id")) if method or name else None)
    info = params.get("clientInfo") or (meta.get(f"{_META}clientInfo") if isinstance(meta, dict) else None)
    if isinstance(info, dict):
        arrival.client = client_name(info.get("name"), info.get("version"))
    if method == "notifications/cancelled":
        arrival.cancels = _as_id(params.get("requestId"))
    elif isinstance(name, str) and name in STOPS and method != "prompts/get":
        arrival.stop = Stop(name, _portable(params.get("arguments")), _portable(meta))
    return arrival


def _as_id(value: object) -> RequestId:
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def _portable(value: Any) -> Any:
    """Return it in a form that every parser on the way takes: short, shallow, and with no half of a surrogate pair."""
    try:
        text = json.dumps({} if value is None else value, ensure_ascii=False)
    except RecursionError:
        text = json.dumps(reprlib.repr(value))
    text = text.encode(errors="replace").decode()
    return one_line(text) if text.count("[") + text.count("{") > _MAX_BRACKETS else clipped(json.loads(text))
