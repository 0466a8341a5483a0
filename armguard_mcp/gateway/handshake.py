"""Answers a client's opening request with the standard library alone.

Some clients allow 1.5 s for it, and importing the SDK takes most of that. A test keeps these replies the SDK's own.
"""

import json
from typing import Any

from armguard_mcp import __version__
from armguard_mcp.contract.instructions import INSTRUCTIONS

NAME = "armguard-mcp"

_INITIALIZE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_DISCOVER_VERSION = "2026-07-28"
_SERVER = {"name": NAME, "version": __version__}
_OFFER = {
    "capabilities": {
        "prompts": {"listChanged": False},
        "resources": {"listChanged": False, "subscribe": False},
        "tools": {"listChanged": False},
    },
    "instructions": INSTRUCTIONS,
}


def early_reply(line: bytes) -> bytes | None:
    """Return the reply to a well-formed `initialize` or `server/discover`, or None to leave the message to the SDK."""
    try:
        request = json.loads(line.decode())
        json.dumps(request, ensure_ascii=False, allow_nan=False).encode()  # the SDK's parser is this strict
    except (ValueError, RecursionError):
        return None
    match request:
        case {"jsonrpc": "2.0", "id": int() | str() as request_id, "method": method, "params": dict(params)}:
            if not isinstance(request_id, bool) and (result := _result(method, params)):
                return json.dumps({"jsonrpc": "2.0", "id": request_id, "result": result}).encode() + b"\n"
    return None


def _result(method: object, params: dict[str, Any]) -> dict[str, Any] | None:
    match method, params:
        case "initialize", {
            "protocolVersion": str(version),
            "capabilities": dict(),
            "clientInfo": {"name": str(), "version": str()},
        } if version in _INITIALIZE_VERSIONS:
            return _OFFER | {"protocolVersion": version, "serverInfo": _SERVER}
        case "server/discover", {
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": str(version),
                "io.modelcontextprotocol/clientCapabilities": dict(),
            }
        } if version == _DISCOVER_VERSION:
            return _OFFER | {
                "supportedVersions": [_DISCOVER_VERSION],
                "resultType": "complete",
                "cacheScope": "private",
                "ttlMs": 0,
                "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER},
            }
    return None
