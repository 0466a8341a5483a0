"""Serves an ASGI app on `Connections`, since uvicorn's own listener takes any number of them."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from armguard_mcp.listeners import Connections
from armguard_mcp.process import first_of

CLOSING_S = 1
#: How long a connection may stay without showing the token.
STRANGER_S = 10.0
_ADMIT = "armguard.admit"


def admit(scope: Scope) -> None:
    """Count this request's connection as a client's, so that strangers do not push it out."""
    scope["state"][_ADMIT]()


class HttpServer(uvicorn.Server):
    """`options` go to `uvicorn.Config`. Raises `OSError` if a certificate or a key cannot be read."""

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False}
        super().__init__(uvicorn.Config(app, ws="none", timeout_graceful_shutdown=CLOSING_S, **quiet, **options))
        self.config.load()
        self._ready = asyncio.Event()

    async def serve_from(self, listener: socket.socket) -> None:
        """Serve until cancelled."""
        connections = Connections(self._serve_connection, STRANGER_S)
        serving = asyncio.create_task(self.serve([]))
        try:
            await first_of(asyncio.shield(serving), self._ready.wait())
            await first_of(asyncio.shield(serving), connections.accept_from(listener))
        finally:
            self.should_exit = True
            await serving
            await connections.close()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready.set()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the program, which stops the arm first."""
        yield

    async def _serve_connection(self, connection: socket.socket, admit: Callable[[], None]) -> None:
        lost = asyncio.Event()

        class Protocol(H11Protocol):
            def connection_lost(self, exc: Exception | None) -> None:
                super().connection_lost(exc)
                lost.set()

        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Protocol(self.config, self.server_state, {_ADMIT: admit}), connection, ssl=self.config.ssl
            )
        except OSError:  # the TLS handshake failed
            return
        try:
            await lost.wait()
        finally:
            transport.abort()
