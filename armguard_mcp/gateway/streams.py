"""Serves MCP's stdio framing over sockets: one for embedded mode's own stdio, or a listener for the wrapper.

A connection is read to its end whatever becomes of the replies, because the next line may be a stop.
"""

import asyncio
import contextlib
import json
import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, cast

import mcp_types as types
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server

from armguard_mcp.contract.wire import GuardLink, new_id
from armguard_mcp.gateway.stops import ARRIVAL, MAX_MESSAGE_BYTES, UNNAMED, Arrival, Message, RequestId
from armguard_mcp.listeners import Connections

logger = logging.getLogger(__name__)

MAX_WAITING = 1024
MAX_UNREAD_BYTES = 1 << 20
#: Requests that the SDK works on at once. One that takes longer than `_SLOW_S` no longer counts.
_WINDOW = 16
_SLOW_S = 0.25
_CHUNK_BYTES = 16 << 10
_CATCH_UP_S = 0.02
_FLUSH_S = 0.5


class _Lines:
    """A connection as the text file that the SDK's stdio transport reads and writes, in bounded memory."""

    def __init__(self, link: GuardLink, connection: socket.socket) -> None:
        self._link, self._connection = link, connection
        self._client, self._id = UNNAMED, new_id()
        self._waiting: deque[tuple[Arrival, bytes]] = deque()
        self._waiting_bytes = 0
        self._handed_over: deque[Arrival] = deque(maxlen=_WINDOW)
        self._unanswered_since_s: deque[float] = deque(maxlen=_WINDOW)
        self._unread = bytearray()
        self._stops: set[asyncio.Task[Any]] = set()
        self._ended = False
        self._reading_until_s = 0.0
        self._changed = asyncio.Event()
        self._all_sent = asyncio.Event()
        self._all_sent.set()

    async def receive(self) -> None:
        """Read until the client leaves."""
        message = Message()
        with contextlib.suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(self._connection, _CHUNK_BYTES):
                *line_ends, rest = data.split(b"\n")
                for end in line_ends:
                    message.add(end)
                    self._take(message)
                    message = Message()
                    if len(self._stops) >= _WINDOW:
                        await asyncio.wait(self._stops, return_when=asyncio.FIRST_COMPLETED)
                message.add(rest)
                if len(data) == _CHUNK_BYTES:  # more waits, and finding a stop in it comes before other work
                    self._reading_until_s = time.monotonic() + _CATCH_UP_S
                await asyncio.sleep(0)  # reading does not yield while there is more
        self._take(message)
        while len(self._waiting) > _WINDOW:  # a backlog must not delay the end of the calls that run
            self._waiting.pop()
        self._ended = True
        self._changed.set()

    async def finish(self) -> None:
        """Wait for the stops under way and, briefly, for the client to take its last replies."""
        try:
            if self._stops:
                await asyncio.wait(self._stops)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._all_sent.wait(), _FLUSH_S)
        finally:
            asyncio.get_running_loop().remove_writer(self._connection)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while not (self._waiting and self._may_hand_over(self._waiting[0][0])):
            if self._ended:
                raise StopAsyncIteration
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CATCH_UP_S if self._waiting else None):
                    await self._changed.wait()
        arrival, text = self._waiting.popleft()
        self._waiting_bytes -= len(text)
        if arrival.request_id is not None:
            self._unanswered_since_s.append(time.monotonic())
            self._handed_over.append(arrival)
        ARRIVAL.set(arrival)
        return text.decode(errors="replace")

    async def write(self, text: str) -> None:
        if self._unanswered_since_s:
            self._unanswered_since_s.popleft()
        self._send(text.encode())

    async def flush(self) -> None:
        """Never wait for the client. While it does not read, its requests wait instead."""

    def _may_hand_over(self, arrival: Arrival) -> bool:
        if self._ended or arrival.request_id is None:
            return True
        since_s = self._unanswered_since_s
        busy = len(since_s) == _WINDOW and time.monotonic() - since_s[0] < _SLOW_S
        return not busy and time.monotonic() >= self._reading_until_s and len(self._unread) < MAX_UNREAD_BYTES

    def _take(self, message: Message) -> None:
        if not message.size:
            return
        arrival, text = message.read(), message.text
        self._client, arrival.connection = arrival.client or self._client, self._id
        if stop := arrival.stop:
            self._stops.add(making := stop.make(self._link, self._client))
            making.add_done_callback(self._stops.discard)
            self._mark_overtaken()
            if arrival.request_id is None:
                return
            text = stop.well_formed(arrival.request_id)
        room = 2 if stop or arrival.cancels is not None else 1
        if text is None:
            self._refuse(arrival.request_id, f"the message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        elif len(self._waiting) >= room * MAX_WAITING or self._waiting_bytes >= room * MAX_MESSAGE_BYTES:
            if arrival.request_id is not None:
                made = "the stop was sent, but " if stop else ""
                self._refuse(arrival.request_id, f"{made}too many requests are waiting. Read their replies first")
        else:
            self._queue(arrival, text)

    def _mark_overtaken(self) -> None:
        for earlier in self._handed_over:
            earlier.overtaken = True
        for earlier, _ in reversed(self._waiting):
            if earlier.overtaken:
                break
            earlier.overtaken = True

    def _queue(self, arrival: Arrival, text: bytes) -> None:
        """A cancellation stops the arm, so it goes first, unless the request that it cancels is itself waiting."""
        if arrival.cancels is None or any(earlier.request_id == arrival.cancels for earlier, _ in self._waiting):
            self._waiting.append((arrival, text))
        else:
            self._waiting.appendleft((arrival, text))
        self._waiting_bytes += len(text)
        self._changed.set()

    def _refuse(self, request_id: RequestId, why: str) -> None:
        if len(self._unread) < 2 * MAX_UNREAD_BYTES:
            error = {"code": types.INVALID_REQUEST, "message": why}
            self._send(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode() + b"\n")

    def _send(self, data: bytes = b"") -> None:
        loop = asyncio.get_running_loop()
        self._unread += data
        if data and not self._all_sent.is_set():
            return
        try:
            del self._unread[: self._connection.send(self._unread)]
        except BlockingIOError:
            pass
        except OSError:
            self._unread.clear()
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RD)  # what the client has sent is still read, and then it ends
        if self._unread and self._all_sent.is_set():
            self._all_sent.clear()
            loop.add_writer(self._connection, self._send)
        elif not self._unread and not self._all_sent.is_set():
            self._all_sent.set()
            loop.remove_writer(self._connection)
        self._changed.set()


async def serve_connection(server: Server[Any], link: GuardLink, connection: socket.socket) -> None:
    """Serve one client until it leaves, which cancels its running calls."""
    with connection:
        connection.setblocking(False)
        lines = _Lines(link, connection)
        try:
            async with asyncio.TaskGroup() as tasks:
                receiving = tasks.create_task(lines.receive())
                async with stdio_server(cast(Any, lines), cast(Any, lines)) as (incoming, outgoing):
                    await server.run(incoming, outgoing, server.create_initialization_options())
                receiving.cancel()
        finally:
            await lines.finish()


async def serve_socket(server: Server[Any], link: GuardLink, path: Path) -> None:
    """Serve clients on a Unix socket until cancelled."""

    async def serve_one(connection: socket.socket, admit: Callable[[], None]) -> None:
        loop, spoke = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(connection, spoke.set)
        try:
            await spoke.wait()
        finally:
            loop.remove_reader(connection)
        admit()
        await serve_connection(server, link, connection)

    def announce() -> None:
        logger.info("MCP clients connect with: armguard-mcp connect --state-dir %s", path.parent)

    connections = Connections(serve_one)
    try:
        await connections.accept_at(path, announce)
    finally:
        await connections.close()
