"""Stop, e-stop, reset and status. They work in every lifecycle state."""

import asyncio
import contextlib
import reprlib

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action, SafetyStatus
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.admission import DISK_DEADLINE_S
from armguard_mcp.guard.safety.approvals import Need
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.stops import estop_by
from armguard_mcp.guard.safety.supervisor import GRIPPER_CANCEL_S
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.text import one_line

# The arm is already stopping when this wait begins. It only keeps the reply from promising a latch that a crash loses.
LATCH_WAIT_S = 0.25
STOP_REPORT_S = 3.0
STOP_MOTION = StopReason(StopCode.REQUESTED, "stop_motion was called")


def interrupt_for(kernel: Kernel, tool: str) -> None:
    """Cancel what the guard runs, from any thread, ahead of a call of this stop tool. The call must still follow."""
    for activity in kernel.activities:
        activity.interrupt(estop_by("agent") if tool == "estop" else STOP_MOTION)


async def stop_motion(context: Context, _call: Call, _request: requests.NoArguments) -> Action:
    return await stop_and_report(context, STOP_MOTION.text)


async def stop_and_report(context: Context, why: str) -> Action:
    """Stop everything, and reply once standstill is measured."""
    activities, hand = list(context.kernel.activities), context.scene.hand
    gripping = [activity for activity in activities if activity.action.kind is Kind.GRIPPER]
    stopping = context.kernel.stops.stop(StopReason(StopCode.REQUESTED, why))
    if stopping is None:
        return Action(ok=True, message="dry run: nothing moves under this guard, so no stop was sent")
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STOP_REPORT_S):
            await asyncio.wait([stopping])
            for activity in activities:
                await activity.ended.wait()
            if not gripping and (unconfirmed := hand.view().unconfirmed_goal):
                await asyncio.wait([unconfirmed.outcome], timeout=GRIPPER_CANCEL_S)
    if not stopping.done():
        return Action(ok=False, message="the stop was sent, but STANDSTILL IS UNCONFIRMED. Use the hardware stop")
    halt = stopping.result()
    if hand.view().unconfirmed_goal or any(each.goal and not each.goal.outcome.done() for each in gripping):
        return Action(ok=False, message=f"{halt.text}; the gripper's stop is unconfirmed")
    return Action(ok=halt.standstill, message=halt.text)


async def estop(context: Context, call: Call, request: requests.Estop) -> SafetyStatus:
    kernel, reason = context.kernel, request.reason
    text = one_line("" if reason is None else reason if isinstance(reason, str) else reprlib.repr(reason))
    kernel.stops.estop(text or "requested by agent", "agent", tool=call.tool)
    await kernel.latch.saved(LATCH_WAIT_S)
    return safety_status(kernel)


async def reset_estop(context: Context, call: Call, _request: requests.NoArguments) -> SafetyStatus:
    kernel = context.kernel
    await kernel.supervisor.settled()  # a stop under way may add reasons, which the human must see
    if not kernel.latch.engaged:
        call.outcome = "noop"
        return safety_status(kernel)
    kernel.approvals.obtain(call, prompts.reset(kernel.policy, kernel.latch.state), Need.HUMAN)
    kernel.stops.reset(tool=call.tool, approval=call.record["approval"])
    await kernel.latch.saved(DISK_DEADLINE_S)
    return safety_status(kernel)


async def get_safety_status(context: Context, _call: Call, _request: requests.NoArguments) -> SafetyStatus:
    return safety_status(context.kernel)
