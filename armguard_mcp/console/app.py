"""The console's routes: the page's files, and `POST /api/<name>` with JSON both ways. The guard decides everything."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from armguard_mcp.console.desk import Desk
from armguard_mcp.console.feed import Feed
from armguard_mcp.console.gate import Gate
from armguard_mcp.console.history import History
from armguard_mcp.console.scenery import Scenery, forms
from armguard_mcp.errors import ArmguardError
from armguard_mcp.text import one_line

PAGE = Path(__file__).parent / "page"
MAX_BODY_BYTES = 16_384

Message = dict[str, Any]


def build_app(desk: Desk, feed: Feed, history: History, token: str) -> ASGIApp:
    api = _Api(desk, feed, history)
    calls = (
        api.live,
        api.leave,
        api.cell,
        api.forms,
        api.plan,
        api.answer,
        api.withdraw,
        api.estop,
        api.reset_prompt,
        api.reset,
        api.end_job,
        api.forget_collisions,
        api.recordings,
        api.recording,
        api.setup,
    )
    routes = [Route(f"/api/{call.__name__}", _endpoint(call), methods=["POST"]) for call in calls]
    # colcon's --symlink-install makes each file a link.
    files = Mount("/", StaticFiles(directory=PAGE, html=True, follow_symlink=True))
    (import_map,) = re.findall(r'<script type="importmap">(.*?)</script>', (PAGE / "index.html").read_text("utf-8"))
    return Gate(Starlette(routes=[*routes, files]), token=token, inline_script=import_map)


def _endpoint(call: Callable[[Message], Awaitable[Message]]) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return JSONResponse({"error": f"send a body of a stated length, at most {MAX_BODY_BYTES} bytes"}, 413)
        try:
            body = await request.json()
        except (ValueError, RecursionError):
            body = None
        try:
            # Any body will do for a stop, and the other calls then name the field that they miss.
            reply = await call(body if isinstance(body, dict) else {})
        except ArmguardError as error:
            return JSONResponse({"error": one_line(str(error), 1000)}, 409)
        return Response(json.dumps(reply), media_type="application/json")  # as ASCII, which any text can become

    return respond


class _Api:
    def __init__(self, desk: Desk, feed: Feed, history: History) -> None:
        self._desk = desk
        self._history = history
        self._feed = feed
        self._scenery: Scenery | None = None
        self._loading = asyncio.Lock()
        self._reading = asyncio.Lock()  # one reading of the past at a time leaves the threads that a stop needs

    async def live(self, body: Message) -> Message:
        """The page polls, rather than hold a stream: streams would use up the connections that a stop needs."""
        frame = await self._feed.next_frame(str(body.get("page")))
        after = body.get("after")
        reply = frame | {"audit": self._feed.records_after(after if isinstance(after, int) else 0)}
        if self._scenery and self._scenery.cell_id == frame.get("cell_id") and frame["joints_fresh"]:
            reply["posture"] = self._scenery.posture(frame)
        return reply

    async def leave(self, body: Message) -> Message:
        self._feed.leave(str(body.get("page")))
        return {}

    async def cell(self, _body: Message) -> Message:
        return await run_in_threadpool((await self._load()).cell)

    async def forms(self, _body: Message) -> Message:
        return await run_in_threadpool(forms, await self._ask("forms", {}))

    async def plan(self, body: Message) -> Message:
        scenery = await self._load()
        return await run_in_threadpool(scenery.plan, await self._ask("plan", body, "plan_id"))

    async def answer(self, body: Message) -> Message:
        return await self._ask("answer", body, "challenge_id", "approve", "operator")

    async def withdraw(self, body: Message) -> Message:
        return await self._ask("withdraw", body, "challenge_id", "operator")

    async def estop(self, body: Message) -> Message:
        operator = one_line(str(body.get("operator") or ""), 80)
        return await run_in_threadpool(self._desk.estop, "stopped from the console", operator)

    async def reset_prompt(self, body: Message) -> Message:
        return await self._ask("reset_prompt", body)

    async def reset(self, body: Message) -> Message:
        return await self._ask("reset", body, "estop_event", "operator")

    async def end_job(self, body: Message) -> Message:
        return await self._ask("end_job", {"operator": ""} | body, "operator")

    async def forget_collisions(self, body: Message) -> Message:
        return await self._ask("forget_collisions", body, "seen", "operator")

    async def recordings(self, body: Message) -> Message:
        return await self._read(self._history.page, str(body.get("until") or ""), str(body.get("after") or ""))

    async def recording(self, body: Message) -> Message:
        return await self._read(self._history.playback, str(body.get("file")))

    async def setup(self, body: Message) -> Message:
        return await self._read(self._history.cell, str(body.get("setup_hash")))

    async def _read(self, read: Callable[..., Message], *arguments: str) -> Message:
        async with self._reading:
            return await run_in_threadpool(read, *arguments)

    async def _ask(self, op: str, body: Message, *names: str) -> Message:
        return await run_in_threadpool(self._desk.ask, op, **{name: body.get(name) for name in names})

    async def _load(self) -> Scenery:
        async with self._loading:
            cell = await self._ask("cell", {})
            if self._scenery is None or self._scenery.cell_id != cell["cell_id"]:
                self._scenery = await run_in_threadpool(Scenery.of_guard, cell)
            return self._scenery
