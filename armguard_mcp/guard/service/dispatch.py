"""The steps that every call goes through: arguments, answer, rate limit, tool, audit record."""

import logging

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
    try:
        reply: Reply = Result(text=(await _handle(context, call)).model_dump_json())
        outcome = "ok"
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
    context.kernel.audit.record(
        "tool_call", tool=call.tool, args=call.arguments, client=call.caller.client, outcome=outcome, **call.record
    )
    return reply


async def _handle(context: Context, call: Call) -> Shape:
    tool = context.tools.get(call.tool)
    if tool is None:
        raise InvalidRequest(f"Unknown tool: {one_line(call.tool, 80)}")
    request = parse_arguments(tool, call.arguments)
    if call.caller.answer and tool.name not in STOPS:
        context.kernel.approvals.receive(call, call.caller.answer)  # its first round has paid for the call
    elif tool.name not in NEVER_LIMITED:
        context.rate_limits.admit(tool.name)
    return await HANDLERS.get(tool.name, run_skill)(context, call, request)


def _outcome(error: ArmguardError) -> str:
    if isinstance(error, InvalidRequest):
        return "rejected"
    return "denied" if isinstance(error, NotAllowed) else "error"
