"""A goal for a gripper's controller, whose result says little of the fingers.

ros2_control's gripper controllers report a stall when the joint's measured speed stays low. Robotiq's driver measures
none, so every goal "stalls" at once while the fingers run on. And a stall ends the goal as aborted unless the
controller has `allow_stalling`, though the fingers keep pressing either way.
"""

import asyncio
import time
from collections.abc import Callable

from armguard_mcp.guard.safety.ports import Goal, GripperSample, Outcome

STALLED = "stalled"

_POLL_S = 0.01
_REST_S = 0.25
_STALLED_REST_S = 0.5  # the fingers may not even have started
_REST_SAMPLES = 3
_NOISE_M = 0.0005  # one count of a Robotiq's encoder is 0.4 mm


class GripperGoal:
    """The `Goal` port. It ends once the controller has answered and the measured fingers are at rest.

    Args:
        goal: The goal as it was sent.
        measure: Gives the newest opening.
        hold: Tells the fingers to stay at a width. After the controller's answer, only that can stop them.
        speed_mps: The least speed at which the fingers may be moving. The slower, the longer rest takes to show.
        timeout_s: How long to wait for rest after that answer.
    """

    def __init__(
        self,
        goal: Goal,
        measure: Callable[[], GripperSample | None],
        hold: Callable[[float], None],
        speed_mps: float,
        timeout_s: float,
    ) -> None:
        self._goal, self._measure, self._hold, self._timeout_s = goal, measure, hold, timeout_s
        self._loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[Outcome] = self._loop.create_future()
        self._cancel_wanted = self._held = False
        self._rest_s = max(_STALLED_REST_S, 3 * _NOISE_M / speed_mps)
        self._still: list[GripperSample] = []
        goal.outcome.add_done_callback(self._on_answer)

    @property
    def accepted(self) -> bool:
        return self._goal.accepted

    def cancel(self) -> None:
        self._cancel_wanted = True
        self._goal.cancel()

    def supersede(self) -> None:
        """Another goal has the fingers now, so this one must send nothing more."""
        self._held = True

    def _on_answer(self, answer: asyncio.Future[Outcome]) -> None:
        if answer.cancelled() or self.outcome.done():
            return
        if (outcome := answer.result()).status == "succeeded" or outcome.error == STALLED:
            self._rest_s = self._rest_s if outcome.error else _REST_S
            self._await_rest(time.monotonic())
        else:
            self.outcome.set_result(outcome)

    def _await_rest(self, answered_s: float) -> None:
        if self.outcome.done():
            return
        sample, still = self._measure(), self._still
        if sample and still and abs(sample.width_m - still[0].width_m) > _NOISE_M:
            still.clear()
            if self._cancel_wanted and not self._held:
                self._held = True
                self._hold(sample.width_m)
        if sample and sample not in still[-1:]:
            still.append(sample)
        if len(still) > _REST_SAMPLES and still[-1].received_s - max(still[0].received_s, answered_s) >= self._rest_s:
            self.outcome.set_result(Outcome("canceled" if self._held else "succeeded"))
            return
        if time.monotonic() - answered_s > self._timeout_s:
            self.outcome.set_result(Outcome("aborted", "the fingers were not seen to come to rest"))
        else:
            self._loop.call_later(_POLL_S, self._await_rest, answered_s)
