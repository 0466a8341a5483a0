"""Serves MCP over streamable HTTP, to clients that hold the token."""

import asyncio
import logging
import socket
from pathlib import Path
from typing import Any

import anyio
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.lowlevel.server import Server
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from armguard_mcp.contract.wire import GuardLink
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.http_options import TOKEN_FILE, HttpOptions
from armguard_mcp.gateway.server import WHILE_CONNECTED
from armguard_mcp.gateway.stops import ARRIVAL, MAX_MESSAGE_BYTES, UNNAMED, Message
from armguard_mcp.http_server import HttpServer, admit
from armguard_mcp.tokens import is_token, load_or_create_token

logger = logging.getLogger(__name__)

MAX_SESSIONS = 1000


class _Verifier:
    def __init__(self, token: str) -> None:
        self._token = token

    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="agent", scopes=[]) if is_token(token, self._token) else None


async def serve_http(server: Server[Any], link: GuardLink, options: HttpOptions, state_dir: Path) -> None:
    """Serve until cancelled."""
    token_file = state_dir / TOKEN_FILE
    scheme, host = "https" if options.tls_cert else "http", _bracketed(options.host)
    names = [*options.allowed_hosts, *((host, "127.0.0.1", "localhost", "[::1]") if options.on_loopback else ())]
    hosts = [*names, *(f"{name}:*" for name in names)]
    token = load_or_create_token(token_file)
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[f"{scheme}://{name}" for name in hosts])
    sdk_app = server.streamable_http_app(
        transport_security=security,
        max_sessions=MAX_SESSIONS,
        token_verifier=_Verifier(token),
        auth=AuthSettings.model_validate({"issuer_url": f"{scheme}://{host}", "resource_server_url": None}),
    )
    app = _making_stops(_ending_calls_with_requests(sdk_app), link, token, TransportSecurityMiddleware(security))
    try:
        http = HttpServer(app, ssl_certfile=options.tls_cert, ssl_keyfile=options.tls_key)
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise ArmguardError(f"cannot serve {scheme} on {host}:{options.port}: {error.strerror or error}") from None
    with listener:
        logger.info("MCP at %s://%s:%d/mcp, bearer token in %s", scheme, host, listener.getsockname()[1], token_file)
        await http.serve_from(listener)


def _making_stops(app: ASGIApp, link: GuardLink, token: str, security: TransportSecurityMiddleware) -> ASGIApp:
    """Make the stop that a holder of the token asks for, even if the SDK refuses the request."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = Request(scope)
        kind, _, given = request.headers.get("authorization", "").partition(" ")
        if kind.lower() != "bearer" or not is_token(given, token) or await security.validate_request(request):
            return await app(scope, receive, send)  # which refuses it
        admit(scope)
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
