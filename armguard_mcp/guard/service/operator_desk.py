"""The operator's channel: JSON lines on an owner-only socket in the state folder. No MCP call can reach it.

Each connection carries one request, `{"op": ...}`, and gets one reply, `{"error": ...}` if it failed. `attach` gets a
stream instead, and counts as an operator who can answer prompts for as long as it stays open and is read.
All of this runs on the loop that supervises motion, so the work for one frame or reply is bounded.
"""

import asyncio
import contextlib
import json
import math
import reprlib
import time
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, StrictBool, TypeAdapter, ValidationError

from armguard_mcp import sockets
from armguard_mcp.contract.wire import new_id
from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import Step
from armguard_mcp.errors import ArmguardError, Refused
from armguard_mcp.guard.safety.admission import DISK_DEADLINE_S
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.guard.tools.safety import LATCH_WAIT_S, stop_and_report
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import Payload
from armguard_mcp.process import first_of
from armguard_mcp.text import one_line

STREAM_PERIOD_S = 0.05
MAX_REQUEST_BYTES = 1 << 20
UNREAD_S = 2.0
PLAN_SAMPLES = 200
OBJECTS_SHOWN = 64
RECORDS_AT_FIRST = 40
RECORDS_PER_FRAME = 10
RECORDS_QUEUED = 200
FIELD_CHARS = 300

Message = dict[str, Any]


def _visible(name: str) -> str:
    if not (name := one_line(name, 80)):
        raise ValueError("give your name")
    return name


OperatorName = Annotated[str, AfterValidator(_visible)]


class _Plain(BaseModel):
    op: Literal["status", "stop", "reset_prompt", "cell", "attach"]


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


class _ReadPlan(BaseModel):
    op: Literal["plan"]
    plan_id: str


_Request = _Plain | _Estop | _Reset | _Answer | _ReadPlan
_REQUEST: TypeAdapter[_Request] = TypeAdapter(Annotated[_Request, Field(discriminator="op")])


class OperatorDesk:
    def __init__(self, context: Context) -> None:
        self._context, self._kernel = context, context.kernel
        self._named_model: Envelope | None = None
        self._model_name = ""

    @contextlib.asynccontextmanager
    async def open_at(self, path: Path) -> AsyncIterator[None]:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._kernel.tasks.spawn(self._converse(reader, writer))

        with sockets.listening(path) as listener:
            server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_REQUEST_BYTES)
            with contextlib.closing(server):
                yield

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                request = _REQUEST.validate_json(await reader.readline())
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
            case _ReadPlan():
                return self._plan(request.plan_id)
            case _Plain(op="stop"):
                kernel.audit.record("operator_stop")
                return (await stop_and_report(self._context, "the operator stopped it")).model_dump(mode="json")
            case _Plain(op="reset_prompt"):
                await kernel.supervisor.settled()
                text = prompts.reset(kernel.policy, kernel.latch.state) if kernel.latch.engaged else None
                return {"estop_event": kernel.latch.state.event, "text": text}
            case _Plain(op="cell"):
                return self._cell()
        return self._status()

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

    def _status(self) -> Message:
        kernel = self._kernel
        return {
            "robot": kernel.policy.robot.name,
            "backend": kernel.robot.backend,
            "audit_log": str(kernel.audit.path),
            "last_result": self._context.last_result.text,
            "safety": safety_status(kernel).model_dump(mode="json"),
        }

    def _cell(self) -> Message:
        urdf = self._context.arm.urdf
        return {
            "cell_id": self._cell_id(),
            "policy": self._kernel.policy.model_dump(mode="json"),
            "urdf": urdf.xml,
            "urdf_folder": urdf.folder and str(urdf.folder),
        }

    def _cell_id(self) -> str | None:
        """Changes whenever the guard is configured, so that a console knows when to load the cell again."""
        if self._kernel.mode.envelope is not self._named_model:
            self._named_model, self._model_name = self._kernel.mode.envelope, new_id()
        return self._model_name if self._named_model else None

    def _plan(self, plan_id: str) -> Message:
        """Give postures at even times: a whole trajectory can take longer to encode than a stop may wait."""
        certificate, opening_m = self._kernel.plans.find(plan_id).certificate, self._context.scene.hand.view().opening_m
        if certificate.verdict.rejected:
            raise Refused("that plan was rejected")
        legs = [step for step in certificate.steps if not step.fingers]
        reply: Message = {"steps": [_leg(leg, opening_m, PLAN_SAMPLES // len(legs)) for leg in legs], "closest": None}
        if closest := certificate.verdict.clearance:
            step = int(np.argmin([own.distance_m if (own := leg.verdict.clearance) else np.inf for leg in legs]))
            reply["closest"] = closest.model_dump() | {
                "positions": certificate.trajectory.sample(closest.time_s)[0].tolist(),
                "step": step,
            }
            reply["objects"] = [_box(each) for each in legs[step].conditions.objects[:OBJECTS_SHOWN]]
        return reply

    async def _stream(self, writer: asyncio.StreamWriter) -> None:
        kernel = self._kernel
        records = deque(kernel.audit.tail(RECORDS_AT_FIRST), maxlen=RECORDS_QUEUED)
        unsubscribe = kernel.audit.subscribe(records.append)
        try:
            with kernel.approvals.operator_attached():
                while True:
                    briefs = [_brief(records.popleft()) for _ in range(min(len(records), RECORDS_PER_FRAME))]
                    await _send(writer, self._live() | {"audit": briefs})
                    await asyncio.sleep(STREAM_PERIOD_S)
        finally:
            unsubscribe()

    def _live(self) -> Message:
        kernel = self._kernel
        now, arm = kernel.observer.snapshot(), kernel.activities.slots.get("arm")
        joints, wrench, around = now.joints.sample, now.wrench.usable, now.around
        return self._status() | {
            "cell_id": self._cell_id(),
            "held": around.held and _box(around.held),
            "other_joints": around.other_joints,
            "objects": [_box(each) for each in around.objects[:OBJECTS_SHOWN]],
            "objects_not_shown": len(around.objects[OBJECTS_SHOWN:]),
            "joint_positions": joints.positions_rad if joints else None,
            "joints_fresh": now.joints.problem is None,
            "opening_m": now.hand.opening_m,
            "force_n": math.hypot(*wrench.force_n) if wrench else None,
            "torque_nm": math.hypot(*wrench.torque_nm) if wrench else None,
            "max_force_n": kernel.policy.force.max_contact_force_n,
            "max_torque_nm": kernel.policy.force.max_contact_torque_nm,
            "progress": arm.call.progress if arm else 0.0,
            "operator_may_answer": "operator" in kernel.policy.approval.channels,
            "prompts": [
                {
                    "challenge_id": prompt.challenge_id,
                    "number": prompt.number,
                    "tool": prompt.tool,
                    "text": prompt.text,
                    "plan_id": prompt.plan.plan_id if prompt.plan else None,
                    "expires_in_s": max(0, round(prompt.expires_s - time.monotonic())),
                }
                for prompt in kernel.approvals.open_prompts()
            ],
        }


def _leg(leg: Step, opening_m: float | None, samples: int) -> Message:
    trajectory, held, span_m = leg.trajectory, leg.conditions.held, leg.conditions.opening_m
    return {
        "duration_s": trajectory.duration_s,
        "positions": trajectory.sample(np.linspace(0, trajectory.duration_s, samples))[0].round(5).tolist(),
        "opening_m": sum(span_m) / 2 if span_m else opening_m,
        "held": held and _box(held),
        "other_joints": leg.conditions.other_joints,
    }


def _box(box: SceneObject | Payload) -> Message:
    return {"name": box.name, "position_m": box.position_m, "xyzw": box.xyzw, "size_m": box.size_m}


def _brief(record: Message) -> Message:
    """Keep the start of each field, as text. An agent can make a record large, and the whole of it is in the log."""
    short = reprlib.Repr()
    short.maxlevel, short.maxlist, short.maxdict = 2, 7, 5
    fields = {
        name: (value if isinstance(value, str) else short.repr(value))[:FIELD_CHARS]
        for name, value in record.items()
        if value not in (None, [], {})
    }
    return fields | {"seq": record["seq"]}


async def _send(writer: asyncio.StreamWriter, message: Message) -> None:
    writer.write(json.dumps(message).encode() + b"\n")
    try:
        async with asyncio.timeout(UNREAD_S):
            await writer.drain()
    except TimeoutError:
        writer.transport.abort()
        raise ConnectionAbortedError from None
