"""One `tools/call`, carried through its rounds with the guard: the call, a human's answer, the job.

On MCP 2025-11-25 the form is sent mid-call. On 2026-07-28 the call returns it, and the client calls again with the
answer, any number of times: making an answer count only once is the guard's job.
"""

import asyncio
import contextlib
import hashlib
import time
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from armguard_mcp.contract.arguments import clipped
from armguard_mcp.contract.tools import STOPS, TOOLS
from armguard_mcp.contract.wire import Answer, Caller, Challenge, Failure, GuardLink, Job, Reply, Result, new_id
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.stops import ARRIVAL, UNNAMED, Stop, client_name
from armguard_mcp.text import one_line

FORM_KEY = "approval"
FORM: dict[str, Any] = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve", "default": False},
        "operator": {"type": "string", "title": "Operator", "default": ""},
    },
}
PROGRESS_STEP = 0.1
WAITING_REPORT_S = 2.0
ABANDON_S = 1.0
# The TypeScript SDK handles a result before a notification that it read with it, and then fails on the unknown token.
AFTER_PROGRESS_S = 0.05


class Conversation:
    def __init__(
        self, link: GuardLink, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> None:
        self._link = link
        self._context = context
        self._params = params
        self._modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._call_id = new_id()
        self._began_s = time.monotonic()
        self._progress = 0.0
        self._quiet_until_s = 0.0

    async def run(self) -> Result | Failure | types.InputRequiredResult:
        """Return the call's reply. If this is cancelled, whatever the call started is stopped."""
        arrival, name = ARRIVAL.get(), self._params.name
        if name in STOPS:
            stop = (arrival and arrival.stop) or Stop(name, clipped(self._params.arguments or {}))
            with anyio.CancelScope(shield=True):  # a client that sends a stop and leaves at once still means it
                return await asyncio.shield(stop.make(self._link, self._client()))
        ended = False
        try:
            if arrival and arrival.overtaken and (name not in TOOLS or "D" in TOOLS[name].hints):
                await self._link.abandon(self._call_id)  # the stop that came after this call was meant for it too
            reply = await self._rounds()
            ended = True
        except ArmguardError as error:
            reply = Failure(error=str(error))
        finally:
            if not ended:
                with anyio.move_on_after(ABANDON_S, shield=True), contextlib.suppress(ArmguardError):
                    await self._link.abandon(self._call_id)
        if (quiet_s := self._quiet_until_s - time.monotonic()) > 0:
            await anyio.sleep(quiet_s)
        return reply

    def _client(self) -> str:
        params = self._context.session.client_params
        info = params.client_info if params else None
        return client_name(info.name, info.version) if info else UNNAMED

    def _connection(self) -> str:
        """Return an id of the client's socket or HTTP session. HTTP on MCP 2026-07-28 has no sessions."""
        if not self._context.request:
            return arrival.connection if (arrival := ARRIVAL.get()) else ""
        session_id = "" if self._modern else self._context.request.headers.get("mcp-session-id", "")
        # Whoever reads the session's own id could speak for the client.
        return session_id and hashlib.sha256(session_id.encode()).hexdigest()[:32]

    async def _rounds(self) -> Result | Failure | types.InputRequiredResult:
        reply = await self._call(self._answer_in_request())
        while isinstance(reply, Challenge):
            if reply.ask_client and self._modern:
                form = types.ElicitRequestFormParams(message=reply.prompt, requested_schema=FORM)
                requests: types.InputRequests = {FORM_KEY: types.ElicitRequest(params=form)}
                return types.InputRequiredResult(input_requests=requests, request_state=reply.challenge_id)
            reply = await self._call(await self._wait_for_answer(reply))
        return await self._follow(reply) if isinstance(reply, Job) else reply

    async def _call(self, answer: Answer | None) -> Reply:
        session = self._context.session
        forms = session.client_capabilities.elicitation if session.client_capabilities else None
        caller = Caller(
            call_id=self._call_id,
            client=self._client(),
            connection=self._connection(),
            can_elicit=forms is not None and (forms.form is not None or forms.url is None),
            answer=answer,
        )
        return await self._link.call(self._params.name, clipped(self._params.arguments or {}), caller)

    def _answer_in_request(self) -> Answer | None:
        challenge_id, response = self._params.request_state, (self._params.input_responses or {}).get(FORM_KEY)
        if challenge_id and isinstance(response, types.ElicitResult):
            return _as_answer(challenge_id, response)
        return None

    async def _wait_for_answer(self, challenge: Challenge) -> Answer:
        """Ask the client if it can be asked, until it answers or the guard has closed the prompt."""
        answers: list[Answer] = []

        async def ask_client() -> None:
            try:
                response = await self._context.session.elicit_form(challenge.prompt, FORM, self._context.request_id)
            except (MCPError, ValidationError):
                if challenge.ask_operator:
                    return
                response = types.ElicitResult(action="cancel")
            answers.append(_as_answer(challenge.challenge_id, response))
            waiting.cancel()

        failure = None
        async with anyio.create_task_group() as tasks:
            waiting = tasks.cancel_scope
            waiting.deadline = anyio.current_time() + challenge.wait_s - (time.monotonic() - self._began_s)
            if challenge.ask_client:
                tasks.start_soon(ask_client)
            try:
                await self._while_open(challenge)
            except ArmguardError as error:
                failure = error
            waiting.cancel()
        if failure:
            raise failure
        waited_s = time.monotonic() - self._began_s
        return (
            answers[0] if answers else Answer(challenge_id=challenge.challenge_id, decision="none", waited_s=waited_s)
        )

    async def _while_open(self, challenge: Challenge) -> None:
        report_at_s = 0.0
        while True:
            if challenge.ask_operator and time.monotonic() >= report_at_s:
                report_at_s = time.monotonic() + WAITING_REPORT_S
                await self._report(self._progress + 0.001, "waiting for the operator's approval")
            if not await self._link.is_open(challenge.challenge_id):
                return

    async def _follow(self, job: Job) -> Result | Failure:
        reply: Reply = job
        while isinstance(reply, Job):
            if self._progress + PROGRESS_STEP <= reply.progress < 1:
                await self._report(reply.progress, "moving")
            reply = await self._link.follow(job.job_id)
        assert not isinstance(reply, Challenge), "a job is past approval"
        return reply

    async def _report(self, progress: float, message: str) -> None:
        self._progress = round(progress, 3)
        await self._context.session.report_progress(self._progress, 1.0, message)
        if "progress_token" in (self._params.meta or {}):
            self._quiet_until_s = time.monotonic() + AFTER_PROGRESS_S


def _as_answer(challenge_id: str, response: types.ElicitResult) -> Answer:
    content = response.content or {}
    approve, operator = content.get("approve") if response.action == "accept" else None, content.get("operator")
    return Answer(
        challenge_id=challenge_id,
        decision="approved"
        if approve is True
        else "declined"
        if response.action == "decline" or (response.action == "accept" and approve in (False, None))
        else "cancelled",
        operator=one_line(operator, 80) if isinstance(operator, str) else "",
    )
