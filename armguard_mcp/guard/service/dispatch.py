"""The steps that every call goes through: arguments, answer, rate limit, tool, audit record."""

import json
import logging

from armguard_mcp.audit.bounding import MAX_TEXT_CHARS
from armguard_mcp.contract.arguments import parse_arguments
from armguard_mcp.contract.shapes import Shape
from armguard_mcp.contract.tools import NEVER_LIMITED, STOPS
from armguard_mcp.contract.wire import Failure, Reply, Result
from armguard_mcp.errors import ArmguardError, InvalidRequest, NotAllowed
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.approvals import CallAgain, NeedsAnswer
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import HANDLERS
from armguard_mcp.guard.tools.skills import run_skill
from armguard_mcp.text import one_line

logger = logging.getLogger(__name__)


async def dispatch(context: Context, call: Call) -> Reply:
    answer, keep_prompt = call.caller.answer, False
    context.recorder.expect(call)
    try:
        result = await _handle(context, call)
        reply: Reply = Result(text=result.model_dump_json())
        outcome = "ok"
        context.recorder.note(call, result)
    except NeedsAnswer as needs:
        if call.abandoned:
            context.kernel.approvals.withdraw(call.caller.call_id)
        reply, outcome, keep_prompt = needs.challenge, "asked", True
    except ArmguardError as error:
        keep_prompt = isinstance(error, CallAgain)
        reply, outcome = Failure(error=str(error)), _outcome(error)
        call.record["error"] = str(error)
    except Exception as error:
        logger.exception("%s failed", one_line(call.tool, 80))
        reply, outcome = Failure(error="internal error; the guard's log has the details"), "error"
        call.record["error"] = repr(error)
    if answer and not keep_prompt:
        context.kernel.approvals.discard_unused(answer)
    outcome = "cancelled" if call.abandoned else call.outcome or outcome
    _record(context, call, outcome)
    context.recorder.end(call, outcome)
    return reply


def _record(context: Context, call: Call, outcome: str) -> None:
    """A call that actuated, or that a human answered, is always recorded. The others are rationed."""
    audit, tool, arguments = context.kernel.audit, one_line(call.tool, 80), call.arguments
    refused = outcome in ("rejected", "denied")
    if refused or call.tool in STOPS:  # nothing has checked these arguments' size
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        arguments = text if len(text) > MAX_TEXT_CHARS else arguments  # as text, the log keeps only its start
    fields = {"tool": tool, "args": arguments, "client": call.caller.client, "outcome": outcome, **call.record}
    if call.actuating.done() or call.record.get("approval", {}).get("via") == "human":
        audit.record("tool_call", **fields)
    else:
        label = f"{tool if tool in context.tools else 'unknown tool'} {outcome}"
        audit.record_rationed("refused" if refused else "served", label, "tool_call", **fields)


async def _handle(context: Context, call: Call) -> Shape:
    try:
        if (tool := context.tools.get(call.tool)) is None:
            raise InvalidRequest(f"Unknown tool: {one_line(call.tool, 80)}")
        request = parse_arguments(tool, call.arguments)
    except InvalidRequest:
        if call.tool not in NEVER_LIMITED:
            context.rate_limits.admit_globally(one_line(call.tool, 80))
        raise
    if call.caller.answer and tool.name not in STOPS:
        context.kernel.approvals.receive(call, call.caller.answer)  # its first round has paid for the call
    elif tool.name not in NEVER_LIMITED:
        context.rate_limits.admit(tool.name)
    return await HANDLERS.get(tool.name, run_skill)(context, call, request)


def _outcome(error: ArmguardError) -> str:
    if isinstance(error, InvalidRequest):
        return "rejected"
    return "denied" if isinstance(error, NotAllowed) else "error"
