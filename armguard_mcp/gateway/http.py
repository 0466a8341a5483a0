"""Serves MCP over streamable HTTP, to clients that hold the token."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.lowlevel.server import Server
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from armguard_mcp.contract.wire import GuardLink
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.http_options import TOKEN_FILE, HttpOptions
from armguard_mcp.gateway.server import WHILE_CONNECTED
from armguard_mcp.gateway.stops import ARRIVAL, MAX_MESSAGE_BYTES, UNNAMED, Message
from armguard_mcp.listeners import Connections
from armguard_mcp.process import first_of
from armguard_mcp.tokens import is_token, load_or_create_token

logger = logging.getLogger(__name__)

CLOSING_S = 1
#: How long a connection may stay without showing the token.
STRANGER_S = 10.0
MAX_SESSIONS = 1000
_ADMIT = "armguard.admit"


class _Verifier:
    def __init__(self, token: str) -> None:
        self._token = token

    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="agent", scopes=[]) if is_token(token, self._token) else None


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.ready = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.ready.set()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the program, which stops the arm first."""
        yield

    async def serve_connection(self, connection: socket.socket, admit: Callable[[], None]) -> None:
        """Serve a connection that was accepted elsewhere: uvicorn's own listener takes any number."""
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


async def serve_http(server: Server[Any], link: GuardLink, options: HttpOptions, state_dir: Path) -> None:
    """Serve until cancelled."""
    token_file = state_dir / TOKEN_FILE
    scheme, host = "https" if options.tls_cert else "http", _bracketed(options.host)
    names = [*options.allowed_hosts, *((host, "127.0.0.1", "localhost", "[::1]") if options.on_loopback else ())]
    hosts = [*names, *(f"{name}:*" for name in names)]
    token = load_or_create_token(token_file)
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[f"{scheme}://{name}" for name in hosts])
    app = server.streamable_http_app(
        transport_security=security,
        max_sessions=MAX_SESSIONS,
        token_verifier=_Verifier(token),
        auth=AuthSettings.model_validate({"issuer_url": f"{scheme}://{host}", "resource_server_url": None}),
    )
    config = uvicorn.Config(
        _making_stops(_ending_calls_with_requests(app), link, token, TransportSecurityMiddleware(security)),
        ws="none",
        ssl_certfile=options.tls_cert,
        ssl_keyfile=options.tls_key,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=CLOSING_S,
    )
    try:
        config.load()
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise ArmguardError(f"cannot serve {scheme} on {host}:{options.port}: {error.strerror or error}") from None
    with listener:
        logger.info("MCP at %s://%s:%d/mcp, bearer token in %s", scheme, host, listener.getsockname()[1], token_file)
        http = _Uvicorn(config)
        connections = Connections(http.serve_connection, STRANGER_S)
        serving = asyncio.create_task(http.serve([]))
        try:
            await first_of(asyncio.shield(serving), http.ready.wait())
            await first_of(asyncio.shield(serving), connections.accept_from(listener))
        finally:
            http.should_exit = True
            await serving
            await connections.close()


def _making_stops(app: ASGIApp, link: GuardLink, token: str, security: TransportSecurityMiddleware) -> ASGIApp:
    """Make the stop that a holder of the token asks for, even if the SDK refuses the request."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = Request(scope)
        kind, _, given = request.headers.get("authorization", "").partition(" ")
        if kind.lower() != "bearer" or not is_token(given, token) or await security.validate_request(request):
            return await app(scope, receive, send)  # which refuses it
        scope["state"][_ADMIT]()
        message, more = Message(), True
        while more:
            part = await receive()
            message.add(part.get("body", b""))
            more = part.get("more_body", False)
        arrival, body = message.read(), message.text
        if arrival.stop and arrival.request_id is not None:
            body = arrival.stop.well_formed(arrival.request_id)
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Any:
            return unread.pop() if unread else await receive()

        ARRIVAL.set(arrival)
        try:
            if body is None:
                await PlainTextResponse(f"over the limit of {MAX_MESSAGE_BYTES} bytes", 413)(scope, receive, send)
            else:
                headers = [(name, value) for name, value in scope["headers"] if name != b"content-length"]
                await app({**scope, "headers": [*headers, (b"content-length", b"%d" % len(body))]}, replay, send)
        finally:
            if arrival.stop:
                await asyncio.shield(arrival.stop.make(link, arrival.client or UNNAMED))

    return serve


def _ending_calls_with_requests(app: ASGIApp) -> ASGIApp:
    """On MCP 2025-11-25 the SDK lets a call outlive its connection, so the arm would move on for a dead client."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        connected = anyio.CancelScope()
        try:
            await app({**scope, WHILE_CONNECTED: connected}, receive, send)
        finally:
            connected.cancel()

    return serve


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
