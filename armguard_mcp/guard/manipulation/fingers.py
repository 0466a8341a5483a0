"""Carries out one gripper command, and judges it by the measured width."""

import asyncio
import contextlib
from dataclasses import replace

from armguard_mcp.contract import results
from armguard_mcp.errors import ArmguardError, RobotError
from armguard_mcp.guard.manipulation.scene import SceneState
from armguard_mcp.guard.safety.actions import MoveFingers
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.admission import Describe
from armguard_mcp.guard.safety.checks import gripper_limits
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.monitors.gripper import WIDTH_NOISE_M
from armguard_mcp.guard.safety.ports import GripperCommand, Outcome
from armguard_mcp.guard.safety.snapshot import HandState, HandView
from armguard_mcp.policy import Policy
from armguard_mcp.text import one_line

_POLL_S = 0.01
_STATE_S = 0.5
WIDTH_TOLERANCE_M = 0.003


def gripper_state(policy: Policy, hand: HandView) -> results.GripperState | None:
    """Return the state as tools report it, if there is a gripper and its opening is known."""
    if (sample := hand.fingers.usable) is None or policy.gripper is None:
        return None
    is_grasped, widest_m = hand.state is HandState.GRASPING, policy.gripper.max_width_m
    return results.GripperState(
        width_m=sample.width_m, max_width_m=widest_m, is_grasped=is_grasped, stamp=sample.stamp_s
    )


def _is_in_tolerance(grasp: GripperCommand, opening_m: float) -> bool:
    off_m = opening_m - grasp.width_m
    return -grasp.epsilon_inner_m - WIDTH_NOISE_M <= off_m <= grasp.epsilon_outer_m + WIDTH_NOISE_M


class Fingers:
    def __init__(self, kernel: Kernel, scene: SceneState) -> None:
        self._kernel, self._scene, self._hand = kernel, scene, scene.hand

    async def actuate(self, activity: Activity, action: MoveFingers, describe: Describe) -> results.Action:
        """Have the action admitted, and run it. Raises `ArmguardError` if it is refused, interrupted or fails."""
        command, least_m = action.command, gripper_limits(self._kernel.policy).min_width_m
        # A grasp closes until it meets something. So under a narrowest opening, a move first finds out if it would.
        if command.kind == "grasp" and least_m and self._hand.view().state is HandState.EMPTY:
            if (outcome := await self._run(activity, replace(action, probe_to_m=least_m), describe)) is None:
                return self._dry_run(activity)
            if self._hand.is_shut(self._hand.view().fingers.require().width_m, least_m):
                return self._result(
                    False, f"not holding: nothing met the fingers above gripper.min_width_m, {least_m:g} m"
                )
            action = MoveFingers(command=command, follows_probe=True)
        outcome = await self._run(activity, action, describe)
        return self._judge(command, outcome) if outcome else self._dry_run(activity)

    async def _run(self, activity: Activity, action: MoveFingers, describe: Describe) -> Outcome | None:
        if (permit := await self._kernel.gate.admit(activity, action, describe)) is None:
            return None
        await self._kernel.supervisor.run(permit)
        goal = activity.goal
        assert goal
        outcome = goal.outcome.result() if goal.outcome.done() else None
        if outcome is None and activity.interruptible:
            self._hand.note_unconfirmed(goal)
        await self._next_width()
        await self._note_load(action.sent, outcome)
        is_done = outcome and outcome.status == "succeeded" and not activity.failed
        if activity.reasons and not is_done:
            activity.call.outcome, activity.call.record["cause"] = "aborted", activity.cause
            how = "the fingers have stopped" if outcome else "the gripper's stop is unconfirmed"
            raise ArmguardError(f"gripper action interrupted: {activity.cause}; {how}")
        return outcome

    async def _next_width(self) -> None:
        """The width comes on a slow topic of its own, so wait for one that was measured after the result."""
        now_s = self._kernel.robot.now_s
        ended_s = now_s()
        while now_s() < ended_s + _STATE_S:
            if (sample := self._hand.view().fingers.usable) and sample.received_s > ended_s:
                return
            await asyncio.sleep(_POLL_S)

    async def _note_load(self, command: GripperCommand, outcome: Outcome | None) -> None:
        """A missed grasp, or a move that is stopped short, carries a thing as well as a good grasp does."""
        hand, status, grips = self._hand, outcome.status if outcome else None, self._hand.grips
        opening_m = command.width_m if (measured_m := hand.view().opening_m) is None else measured_m
        if status == "canceled" or (status == "succeeded" and command.kind != "grasp"):
            hand.note_squeeze_ended()
        if status in ("canceled", "rejected"):
            return
        if command.kind == "grasp":
            if status == "succeeded" and not hand.is_shut(opening_m) and _is_in_tolerance(command, opening_m):
                hand.note_grasp(opening_m, command.force_n)
            elif hand.could_pinch(opening_m):
                hand.note_blocked(opening_m)
        elif command.kind == "move" and opening_m > hand.nearest_m(command.width_m) + (
            WIDTH_TOLERANCE_M if status == "succeeded" else 0.0
        ):
            hand.note_blocked(opening_m)
        elif status == "succeeded" and not hand.could_pinch(opening_m):
            hand.note_empty()
        if hand.grips != grips:
            with contextlib.suppress(RobotError):  # the policy's box stands for it until the scene answers
                await self._scene.refresh()

    def _judge(self, command: GripperCommand, outcome: Outcome) -> results.Action:
        hand = self._hand.view()
        width_m, is_grasping = hand.fingers.require().width_m, hand.state is HandState.GRASPING
        width = f"{width_m:.4f} m"
        # Only Franka's grasp has a tolerance of its own.
        is_off = outcome.status == "succeeded" and not (
            self._hand.is_shut(width_m) or _is_in_tolerance(command, width_m)
        )
        if command.kind == "grasp" and (is_off or (outcome.status == "aborted" and not outcome.error)):
            window = (
                f"{command.width_m - command.epsilon_inner_m:.4f} to {command.width_m + command.epsilon_outer_m:.4f}"
            )
            if is_grasping and _is_in_tolerance(command, width_m):
                return self._result(
                    False, f"still holding from the earlier grasp, at {width}: the hand refused a second"
                )
            holding = "still holding from the earlier grasp" if is_grasping else "not holding"
            return self._result(False, f"{holding}: the fingers stopped at {width}, and the tolerance is {window} m")
        if outcome.status != "succeeded":
            why = one_line(outcome.error, 200) or "no reason given"
            raise RobotError(f"the gripper's goal was {outcome.status} ({why}), with the fingers at {width}")
        if command.kind == "grasp" and not is_grasping:
            return self._result(False, f"not holding: the fingers closed to {width}, on nothing")
        if command.kind == "move" and abs(width_m - self._hand.nearest_m(command.width_m)) > WIDTH_TOLERANCE_M:
            return self._result(False, f"the fingers stopped at {width}, not at {command.width_m:g} m")
        done = {"move": "moved to", "grasp": "holding at", "home": "homed, and open to"}[command.kind]
        is_at_end = command.kind == "move" and abs(width_m - command.width_m) > WIDTH_TOLERANCE_M
        return self._result(True, f"{done} {width}" + (", which is as far as the fingers go" if is_at_end else ""))

    def _dry_run(self, activity: Activity) -> results.Action:
        warnings = "".join(f". {found.code}: {found.message}" for found in activity.warnings)
        return self._result(True, f"dry run: {activity.call.tool} passed every check, and nothing moved{warnings}")

    def _result(self, ok: bool, message: str) -> results.Action:
        state = gripper_state(self._kernel.policy, self._hand.view())
        return results.Action(ok=ok, message=message, data=state.model_dump() if state else {})
