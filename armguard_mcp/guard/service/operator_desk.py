"""The operator's channel: JSON lines on an owner-only socket in the state folder. No MCP call can reach it.

Each connection carries one request, `{"op": ...}`, and gets one reply, `{"error": ...}` if it failed. `attach` gets a
stream instead, and counts as an operator who can answer prompts for as long as it stays open and is read.
All of this runs on the loop that supervises motion, so the work for one frame or reply is bounded.
"""

import asyncio
import contextlib
import json
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictBool, TypeAdapter, ValidationError

from armguard_mcp.errors import ArmguardError, Refused
from armguard_mcp.guard.safety.admission import DISK_DEADLINE_S
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.service.operator_views import Message, OperatorViews, brief
from armguard_mcp.guard.tools import prompts
from armguard_mcp.guard.tools.safety import LATCH_WAIT_S, stop_and_report
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.listeners import Connections
from armguard_mcp.process import first_of
from armguard_mcp.text import one_line

STREAM_PERIOD_S = 0.05
MAX_REQUEST_BYTES = 1 << 20
UNREAD_S = 2.0
STRANGER_S = 10.0
RECORDS_AT_FIRST = 40
RECORDS_PER_FRAME = 10
RECORDS_QUEUED = 200


def _visible(name: str) -> str:
    if not (name := one_line(name, 80)):
        raise ValueError("give your name")
    return name


OperatorName = Annotated[str, AfterValidator(_visible)]


class _Plain(BaseModel):
    op: Literal["status", "stop", "reset_prompt", "remembered_objects", "cell", "forms", "attach"]


class _Estop(BaseModel):
    op: Literal["estop"]
    reason: str = ""
    operator: str = ""


class _Reset(BaseModel):
    op: Literal["reset"]
    estop_event: int
    operator: OperatorName


class _Answer(BaseModel):
    op: Literal["answer"]
    challenge_id: str
    approve: StrictBool
    operator: OperatorName


class _Withdraw(BaseModel):
    """Like a stop, it needs no name."""

    op: Literal["withdraw"]
    challenge_id: str
    operator: str = ""


class _EndJob(BaseModel):
    op: Literal["end_job"]
    operator: str = ""


class _Forget(BaseModel):
    """`seen` holds the lines that the operator was shown, so that nothing newer is forgotten."""

    op: Literal["forget_collisions", "forget_objects"]
    seen: list[str]
    operator: OperatorName


class _ReadPlan(BaseModel):
    op: Literal["plan"]
    plan_id: str


_Request = _Plain | _Estop | _Reset | _Answer | _Withdraw | _EndJob | _Forget | _ReadPlan
_REQUEST: TypeAdapter[_Request] = TypeAdapter(Annotated[_Request, Field(discriminator="op")])


class OperatorDesk:
    def __init__(self, context: Context) -> None:
        self._context, self._kernel = context, context.kernel
        self._views = OperatorViews(context)

    @contextlib.asynccontextmanager
    async def open_at(self, path: Path) -> AsyncIterator[None]:
        """Serve the operator on this socket until the block ends."""
        connections, listening = Connections(self._converse, STRANGER_S), asyncio.Event()
        accepting = asyncio.create_task(connections.accept_at(path, listening.set))
        try:
            await first_of(listening.wait(), asyncio.shield(accepting))
            yield
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            await connections.close()

    async def _converse(self, connection: socket.socket, admit: Callable[[], None]) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection, limit=MAX_REQUEST_BYTES)
        with contextlib.ExitStack() as ending, contextlib.suppress(ConnectionError):
            ending.callback(writer.transport.abort)
            writer.transport.set_write_buffer_limits(0)  # so that a drained reply has left whole
            try:
                request = _REQUEST.validate_json(await reader.readline())
                admit()
                if request.op == "attach":
                    await first_of(self._stream(writer), reader.read(1))
                    return
                reply = await self._answer(request)
            except ValidationError as error:
                problem = error.errors()[0]
                reply = {"error": f"bad request: {'.'.join(map(str, problem['loc']))}: {problem['msg']}"}
            except (ArmguardError, ValueError) as error:
                reply = {"error": str(error)}
            await _send(writer, reply)

    async def _answer(self, request: _Request) -> Message:
        kernel = self._kernel
        match request:
            case _Estop():
                operator = one_line(request.operator, 80) or None
                kernel.stops.estop(one_line(request.reason) or "requested by operator", "operator", operator=operator)
                await kernel.latch.saved(LATCH_WAIT_S)
            case _Reset():
                await self._reset(request)
            case _Answer():
                kernel.approvals.answer_as_operator(
                    request.challenge_id, approve=request.approve, operator=request.operator
                )
            case _EndJob():
                kernel.jobs.end("an operator ended it", operator=one_line(request.operator, 80) or None)
            case _Forget(op="forget_collisions"):
                if request.seen != safety_status(kernel).past_collisions:
                    raise Refused("the collisions have changed since they were shown. Look at them, and try again")
                kernel.audit.record("collisions_forgotten", collisions=request.seen, operator=request.operator)
                self._context.scene.hits.forget()
            case _Forget():
                self._forget_objects(request)
            case _Plain(op="remembered_objects"):
                return {"objects": self._views.remembered_objects()}
            case _ReadPlan():
                return self._views.plan(request.plan_id)
            case _Plain(op="stop"):
                kernel.audit.record("operator_stop")
                return (await stop_and_report(self._context, "the operator stopped it")).model_dump(mode="json")
            case _Plain(op="reset_prompt"):
                await kernel.supervisor.settled()
                text = prompts.reset(kernel.policy, kernel.latch.state) if kernel.latch.engaged else None
                return {"estop_event": kernel.latch.state.event, "text": text}
            case _Plain(op="status"):
                await self._views.controller.refresh()
            case _Withdraw():
                unused = [prompt.challenge_id for prompt in kernel.approvals.unused_approvals()]
                kernel.approvals.answer_as_operator(request.challenge_id, approve=False, operator=request.operator)
                if request.challenge_id not in unused:  # the "no" still binds later motions
                    raise Refused("that approval has been used, or has ended")
            case _Plain(op="cell"):
                return self._views.cell()
            case _Plain(op="forms"):
                return self._views.forms()
        return self._views.status()

    def _forget_objects(self, request: _Forget) -> None:
        scene = self._context.scene
        if running := next(iter(self._kernel.activities), None):
            raise Refused(f"{running.label} is running. Wait until it ends, or stop it")
        if (held := scene.view()[2].held) and any(each.name == held.name for each in scene.remembered):
            raise Refused(f"{held.label} is in the hand. Have it set down first")
        if request.seen != self._views.remembered_objects():
            raise Refused("the objects have changed since they were shown. Look at them, and try again")
        self._kernel.audit.record("objects_forgotten", objects=request.seen, operator=request.operator)
        scene.forget_remembered()

    async def _reset(self, request: _Reset) -> None:
        kernel = self._kernel
        await kernel.supervisor.settled()
        if not kernel.latch.engaged:
            return
        if request.estop_event != kernel.latch.state.event:
            raise Refused(
                f"e-stop event #{kernel.latch.state.event} came after the one shown. Read it, and reset again"
            )
        approval = {"decision": "approved", "via": "human", "channel": "operator", "operator": request.operator}
        kernel.stops.reset(approval=approval)
        await kernel.latch.saved(DISK_DEADLINE_S)

    async def _stream(self, writer: asyncio.StreamWriter) -> None:
        kernel = self._kernel
        records = deque(kernel.audit.tail(RECORDS_AT_FIRST, with_recordings=True), maxlen=RECORDS_QUEUED)
        unsubscribe = kernel.audit.subscribe(records.append)
        try:
            with kernel.approvals.operator_attached():
                while True:
                    briefs = [brief(records.popleft()) for _ in range(min(len(records), RECORDS_PER_FRAME))]
                    await _send(writer, self._views.live() | {"audit": briefs})
                    await asyncio.sleep(STREAM_PERIOD_S)
        finally:
            unsubscribe()


async def _send(writer: asyncio.StreamWriter, message: Message) -> None:
    writer.write(json.dumps(message).encode() + b"\n")
    try:
        async with asyncio.timeout(UNREAD_S):
            await writer.drain()
    except TimeoutError:
        writer.transport.abort()
        raise ConnectionAbortedError from None
