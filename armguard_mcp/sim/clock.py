"""Simulated time, its pace against the wall clock, and a wall clock that leaves out the host's stalls."""

import heapq
import itertools
import math
import time
from collections.abc import Callable

# After a longer stall of the host, the lost time is dropped rather than run in one burst.
_MAX_CATCH_UP_S = 0.1
# Twice the longest nap between two ticks of a simulator that is not held up.
MAX_TICK_GAP_S = 0.02


class Clock:
    """Seconds since the cell was made, and the calls that wait for a later time."""

    def __init__(self) -> None:
        self.time_s = 0.0
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @property
    def waiting(self) -> bool:
        return bool(self._timers)

    def later(self, delay_s: float, call: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self.time_s + delay_s, next(self._order), call))

    def flush(self) -> None:
        """Make every waiting call now."""
        while self._timers:
            heapq.heappop(self._timers)[2]()

    def advance(self, step_s: float) -> None:
        self.time_s += step_s
        while self._timers and self._timers[0][0] <= self.time_s:
            heapq.heappop(self._timers)[2]()


class Pace:
    """Counts the simulated time that is owed to the wall clock."""

    def __init__(self, speed: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.speed = speed
        self.owed_s = 0.0
        self._counted_until_s = clock()

    def update(self) -> None:
        now_s = self._clock()
        owed_s = self.owed_s + (now_s - self._counted_until_s) * self.speed
        self.owed_s = min(owed_s, _MAX_CATCH_UP_S * self.speed)
        self._counted_until_s = now_s

    def take(self, at_most_s: float) -> float:
        taken_s = min(self.owed_s, at_most_s)
        self.owed_s -= taken_s
        return taken_s


class StallFreeClock:
    """A steady clock on which the gap after a `tick` counts for at most `MAX_TICK_GAP_S`. Any thread may read it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        start_s = clock()
        # Our time and the underlying clock's at the last mark, and the most that may pass until the next.
        self._mark = start_s, start_s, math.inf

    def now_s(self) -> float:
        """Read the time, which never goes back."""
        ours_s, theirs_s, longest_s = self._mark
        return ours_s + min(self._clock() - theirs_s, longest_s)

    def tick(self) -> None:
        """Note that the simulator runs, so that a long gap from here on is a stall of the host."""
        self._set_mark(MAX_TICK_GAP_S)

    def run_free(self) -> None:
        """Note that the simulator has ended, so that all time counts and its last samples grow old."""
        self._set_mark(math.inf)

    def _set_mark(self, next_longest_s: float) -> None:
        (ours_s, theirs_s, longest_s), now_s = self._mark, self._clock()
        self._mark = ours_s + min(now_s - theirs_s, longest_s), now_s, next_longest_s
