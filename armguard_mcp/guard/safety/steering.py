"""A stroke as one goal: a series of short trajectories, each of which replaces the last before that comes to rest.

The pilot is not trusted. It names two rates, and `Stretch` makes of them a trajectory that lies in the certified band.
"""

import asyncio
import logging
from collections.abc import Callable

from armguard_mcp.guard.safety.ports import Goal, Outcome, Robot, Tolerances
from armguard_mcp.model.band import Band, Place, Stretch

logger = logging.getLogger(__name__)

PERIOD_S = 0.05
_POLL_S = 0.005
_AT_TOP_M = 1e-6

Pilot = Callable[[Place], tuple[float, float] | None]
"""From the commanded place to a share of the path's speed and a rate of sinking [m/s], or to None once it is done."""


class Steering:
    """Implements `Goal`. The controller's clock is read from the stamps of the joint states."""

    def __init__(self, pilot: Pilot) -> None:
        self._pilot = pilot
        # Replaced whole, never changed, since the receiving thread may cancel them.
        self._goals: tuple[Goal, ...] = ()
        self._is_ending = self._is_cancelled = False
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()

    @property
    def place(self) -> Place:
        """Where the arm is commanded to be now."""
        return self._stretch.place_at(self._clock_s() - self._stamp_s)

    @property
    def accepted(self) -> bool:
        """A later goal has until the one before it runs out."""
        is_fresh = len(self._goals) > 1 and self._robot.now_s() - self._sent_s < self._stretch.duration_s
        return self._goals[-1].accepted or is_fresh

    def start(self, band: Band, robot: Robot, tolerances: Tolerances) -> Goal:
        self.band, self._robot, self._tolerances = band, robot, tolerances
        self._stretch, self._stamp_s, self._sent_s = Stretch(band, Place(), 0.0, 0.0), 0.0, 0.0
        self._send(Place())
        asyncio.get_running_loop().call_later(_POLL_S, self._poll)
        return self

    def cancel(self) -> None:
        self._is_ending = self._is_cancelled = True
        for goal in self._goals:
            goal.cancel()

    def _poll(self) -> None:
        *earlier, last = (goal.outcome.result() if goal.outcome.done() else None for goal in self._goals)
        if any(outcome and outcome.status == "canceled" for outcome in earlier) and not self._is_cancelled:
            self.cancel()  # somebody else's cancel met the goal just before it was replaced
        if last and (self._is_ending or last.status != "succeeded"):
            self.outcome.set_result(Outcome("canceled") if self._is_cancelled else last)
            return
        if not self._is_ending and self._goals[-1].accepted and (last or self._clock_s() - self._stamp_s >= PERIOD_S):
            try:
                self._send(self._stretch.place_at(self._stretch.duration_s) if last else self.place)
            except Exception as error:
                logger.exception("a stroke could not be steered")
                self.cancel()
                self.outcome.set_result(Outcome("aborted", f"the guard could not steer it: {error!r}"))
                return
        asyncio.get_running_loop().call_later(_POLL_S, self._poll)

    def _send(self, place: Place) -> None:
        stamp_s, rates = self._clock_s(), self._pilot(place)
        if self._is_cancelled:
            return
        stretch = Stretch(self.band, place, *(rates or (0.0, -self.band.plunge_mps)))
        goal = self._robot.follow(stretch.trajectory(), self._tolerances)
        self._goals = (*self._goals[-5:], goal)
        self._stretch, self._stamp_s, self._sent_s = stretch, stamp_s, self._robot.now_s()
        self._is_ending |= rates is None and stretch.place_at(stretch.duration_s).depth_m < _AT_TOP_M
        if self._is_cancelled:  # on the receiving thread, meanwhile
            goal.cancel()

    def _clock_s(self) -> float:
        sample = self._robot.joints()
        return sample.stamp_s + self._robot.now_s() - sample.received_s if sample else self._stamp_s
