"""Who may talk to the console: its own page, on this machine, holding the token."""

import base64
import hashlib
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armguard_mcp.http_server import admit
from armguard_mcp.tokens import is_token

# Any port, since an SSH tunnel may use another. No other name, since a stranger's DNS can point one here.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


class Gate:
    """Refuses every other request before it is routed, and confines the page to its own files."""

    def __init__(self, app: ASGIApp, *, token: str, inline_script: str) -> None:
        self._app = app
        self._token = token
        digest = base64.b64encode(hashlib.sha256(inline_script.encode()).digest()).decode()
        self._headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
                "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
                "frame-ancestors 'none'; "
                "require-trusted-types-for 'script'; trusted-types painter"
            ),
            "X-Frame-Options": "DENY",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_confined)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return JSONResponse({"error": "the console answers only to 127.0.0.1 and localhost"}, 421)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"error": "the console answers only to its own page"}, 403)
        is_page_file = scope["method"] in ("GET", "HEAD") and not scope["path"].startswith("/api/")
        if is_token(headers.get("authorization", ""), f"Bearer {self._token}"):
            admit(scope)
        elif not is_page_file:
            return JSONResponse({"error": "the token is missing or wrong"}, 401, {"WWW-Authenticate": "Bearer"})
        return None
