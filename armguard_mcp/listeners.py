"""Accepts connections so that no number of them can use up the process's descriptors, or keep a stop out."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from armguard_mcp import sockets
from armguard_mcp.errors import ArmguardError
from armguard_mcp.process import first_of

logger = logging.getLogger(__name__)

MAX_CLIENTS = 64
MAX_STRANGERS = 128
#: A stranger has at least this long to speak, however many others push in behind it.
GRACE_S = 0.05
LOOK_S = 0.1

#: Serves one connection. It calls its second argument once the peer has shown itself to be a client.
Handler = Callable[[socket.socket, Callable[[], None]], Awaitable[None]]


class Connections:
    """The open connections of one server. Each is a stranger until its handler admits it, if there is room.

    A newcomer is never turned away, since it may bring a stop: the oldest stranger is dropped instead.

    Args:
        patience_s: How long a stranger may stay while there is room. None: for good.
    """

    def __init__(self, handler: Handler, patience_s: float | None = None) -> None:
        self._handler, self._patience_s = handler, patience_s
        self._open: set[asyncio.Task[None]] = set()
        self._clients: set[asyncio.Task[None]] = set()
        self._strangers_since_s: dict[asyncio.Task[None], float] = {}

    async def accept_from(self, listener: socket.socket) -> None:
        """Accept until cancelled. The connections stay open until `close`."""
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                logger.warning("cannot accept a connection: %s", error.strerror)
                self._drop_oldest_stranger()
                await asyncio.sleep(GRACE_S)
                continue
            self._start(connection)
            await asyncio.sleep(0)  # accepting does not yield while others wait
            if len(self._strangers_since_s) > MAX_STRANGERS:
                await asyncio.sleep(next(iter(self._strangers_since_s.values())) + GRACE_S - time.monotonic())
            if len(self._strangers_since_s) > MAX_STRANGERS:
                self._drop_oldest_stranger()

    async def accept_at(self, path: Path, listening: Callable[[], object] = lambda: None) -> None:
        """Accept on an owner-only Unix socket until cancelled, and make it again whenever it is deleted.

        Raises:
            ArmguardError: It could not be made in the first place. Otherwise `listening` is called.
        """
        with sockets.listening(path) as listener:
            listening()
            await first_of(self.accept_from(listener), _until_gone(path))
        while True:
            with contextlib.suppress(ArmguardError), sockets.listening(path) as listener:
                logger.warning("%s was deleted, and is made again", path)
                await first_of(self.accept_from(listener), _until_gone(path))
                continue
            await asyncio.sleep(LOOK_S)

    async def close(self) -> None:
        """End every connection, and wait for its handler."""
        for task in self._open:
            task.cancel()
        if self._open:
            await asyncio.wait(self._open)

    def _start(self, connection: socket.socket) -> None:
        def admit() -> None:
            if task in self._strangers_since_s and len(self._clients) < MAX_CLIENTS:
                del self._strangers_since_s[task]
                self._clients.add(task)
                if timer:
                    timer.cancel()

        async def serve() -> None:
            try:
                await self._handler(connection, admit)
            except Exception:
                logger.exception("a connection failed")

        def forget(_task: object) -> None:
            connection.close()
            self._open.discard(task)
            self._clients.discard(task)
            self._strangers_since_s.pop(task, None)
            if timer:
                timer.cancel()

        task = asyncio.create_task(serve())
        timer = asyncio.get_running_loop().call_later(self._patience_s, task.cancel) if self._patience_s else None
        task.add_done_callback(forget)
        self._open.add(task)
        self._strangers_since_s[task] = time.monotonic()

    def _drop_oldest_stranger(self) -> None:
        if oldest := next(iter(self._strangers_since_s), None):
            del self._strangers_since_s[oldest]
            oldest.cancel()


async def _until_gone(path: Path) -> None:
    while True:
        await asyncio.sleep(LOOK_S)
        if not await asyncio.to_thread(sockets.identity, path):  # a slow disk must not hold up the loop
            return
