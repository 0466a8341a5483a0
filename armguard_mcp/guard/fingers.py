"""Sends one command to the gripper, and judges it by the measured width."""

import asyncio
import contextlib
import math
import time

from armguard_mcp.contract.results import Action
from armguard_mcp.errors import ArmguardError, RobotError
from armguard_mcp.guard.calls import Activity, Cause
from armguard_mcp.guard.core import Core
from armguard_mcp.guard.hand import SLIP_M
from armguard_mcp.guard.ports import Goal, GripperCommand, Outcome
from armguard_mcp.text import one_line

PERIOD_S = 0.02
CANCEL_S = 1.0
STATE_S = 0.5
WIDTH_TOLERANCE_M = 0.003


async def actuate(core: Core, activity: Activity, command: GripperCommand) -> Action:
    """Nothing is awaited before the command is sent, so the caller's last check still holds then."""
    goal = core.robot.start_gripper(command)
    activity.track(goal)
    outcome = await _outcome(core, activity, goal)
    if outcome is None and activity.interruptible:
        core.hand.lose(goal)
    await _next_state(core)
    await _note_load(core, command, outcome)
    if outcome and outcome.status == "succeeded":
        core.hand.grasped_m = core.hand.opening_m() if command.kind == "grasp" else None
        core.hand.squeeze_n = command.force_n
    elif activity.cause:
        activity.call.outcome = "aborted"
        how = "the fingers have stopped" if outcome else "the gripper's stop is unconfirmed"
        raise ArmguardError(f"gripper action interrupted: {activity.cause.text}; {how}")
    assert outcome
    return _judge(core, command, outcome)


async def _note_load(core: Core, command: GripperCommand, outcome: Outcome | None) -> None:
    """A missed grasp, or a move that is stopped short, carries a thing as well as a good grasp does."""
    hand, measured_m = core.hand, core.hand.opening_m()
    if outcome and outcome.status in ("canceled", "rejected"):
        return
    succeeded = bool(outcome and outcome.status == "succeeded")
    opening_m = command.width_m if measured_m is None else measured_m
    if command.kind == "grasp":
        is_blocked = succeeded or hand.could_pinch(opening_m)
    else:
        is_blocked = command.kind == "move" and opening_m > command.width_m + (WIDTH_TOLERANCE_M if succeeded else 0.0)
        if succeeded and not is_blocked and not hand.could_pinch(opening_m):
            hand.pinched_m = None
    if is_blocked and (hand.pinched_m is None or abs(opening_m - hand.pinched_m) > SLIP_M):
        hand.pinch(opening_m)
        with contextlib.suppress(RobotError):  # the policy's box stands for it until the scene answers
            await core.things.look(core.configured().arm)


async def _outcome(core: Core, activity: Activity, goal: Goal) -> Outcome | None:
    timeout_s = core.policy.ros2.gripper_timeout_s
    deadline_s = time.monotonic() + timeout_s
    in_doubt = not activity.interruptible and not core.hand.is_holding()
    given_up_s = math.inf
    while not goal.outcome.done() and (now_s := time.monotonic()) < given_up_s:
        if in_doubt and not core.hand.may_be_holding():  # the fingers are closing, so a cancel lets go of nothing
            in_doubt, activity.interruptible, given_up_s = False, True, math.inf
            if activity.cause:
                goal.cancel()
        if not activity.cause and now_s > deadline_s:
            activity.interrupt(Cause(f"the gripper gave no result within {timeout_s:g} s", fault=True))
        if activity.cause:
            given_up_s = min(given_up_s, now_s + CANCEL_S)
        await activity.pause(PERIOD_S)
    return goal.outcome.result() if goal.outcome.done() else None


async def _next_state(core: Core) -> None:
    """The width comes on a slow topic of its own, so wait for one that was measured after the result."""
    ended_s = core.robot.now_s()
    while core.robot.now_s() < ended_s + STATE_S:
        sample = core.hand.sample()
        if sample and sample.received_s > ended_s:
            return
        await asyncio.sleep(PERIOD_S / 2)


def _judge(core: Core, command: GripperCommand, outcome: Outcome) -> Action:
    state = core.hand.fresh_state()
    succeeded, width = outcome.status == "succeeded", f"{state.width_m:.4f} m"
    if command.kind == "grasp" and outcome.status == "aborted" and not outcome.error:
        lowest_m, highest_m = command.width_m - command.epsilon_inner_m, command.width_m + command.epsilon_outer_m
        holding = "still holding from the earlier grasp" if state.is_grasped else "not holding"
        message = f"{holding}: the fingers stopped at {width}, and the tolerance is {lowest_m:.4f} to {highest_m:.4f} m"
        return Action(ok=False, message=message, data=state.model_dump())
    if not succeeded:
        why = one_line(outcome.error, 200) or "no reason given"
        raise RobotError(f"the gripper's goal was {outcome.status} ({why}), with the fingers at {width}")
    if command.kind == "move" and abs(state.width_m - command.width_m) > WIDTH_TOLERANCE_M:
        message = f"the fingers stopped at {width}, not at {command.width_m:g} m"
        return Action(ok=False, message=message, data=state.model_dump())
    done = {"move": "moved to", "grasp": "holding at", "home": "homed, and open to"}[command.kind]
    return Action(ok=True, message=f"{done} {width}", data=state.model_dump())
