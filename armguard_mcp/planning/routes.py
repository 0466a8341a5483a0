"""Chooses the way to a goal: the direct path, that to another posture for the same pose, or a detour."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.attempt import SHORT_MOVE_RAD, Attempt, codes, noted, rank
from armguard_mcp.planning.coarse import CoarseSpace
from armguard_mcp.planning.detour import DetourSearch
from armguard_mcp.planning.freespace import FreeSpace, Space
from armguard_mcp.planning.ik import concerns
from armguard_mcp.planning.requests import Planned
from armguard_mcp.planning.shortening import blended, shorten
from armguard_mcp.planning.timing import time_paths

DETOUR_WORK = 1500
"""What a search of the coarse model may spend, in exact checks of a segment. Other searches get a share of it."""
SEED = 0

# A detour is not shortened to within this of a margin, where the arm would have to slow down.
_ROOM_M = 0.015
_GOALS_SEARCHED = 12
_POSTURES_JUDGED = 4
_SHARES = np.linspace(0.0, 1.0, 100)
_ANOTHER_POSTURE = "the direct path is refused, so the arm reaches the same pose in another posture"
_RISKS = {
    "PAST_COLLISION": "keep from where the arm once hit something",
    "NEAR_PEOPLE": "keep further from people",
    "LOAD_TILT": "keep the load upright",
}


class Routes:
    """The ways from one start to a goal posture, or to others that would do as well."""

    def __init__(self, attempt: Attempt, goal: Array, all_goals: Callable[[], Array] | None = None) -> None:
        """`all_goals` gives the postures that would do, the best first. It is called only if they are needed."""
        self._attempt, self._start, self._goal, self._all_goals = attempt, attempt.start, goal, all_goals

    def best(self) -> Planned:
        """The best plan found. If there is none, it is the direct one, which says what is wrong."""
        planned = self._allowed()
        return self._warier(planned) if not planned.verdict.rejected and codes(planned) & _RISKS.keys() else planned

    @cached_property
    def _direct(self) -> Planned:
        return self._attempt.through(self._goal)

    @cached_property
    def _goals(self) -> Array:
        goals = self._all_goals() if self._all_goals else self._goal[None]
        return goals[np.abs(goals - self._start).max(axis=1) <= self._attempt.limits.travel_rad]

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(SEED)

    def _allowed(self) -> Planned:
        if self._is_blocked():
            return self._way_round()
        attempt, direct = self._attempt, self._direct
        if not direct.verdict.violations or "DURATION" in codes(direct):
            return direct
        if not direct.verdict.rejected:
            worth_beating = concerns(attempt.limits, self._start, self._goal[None])[0]
            goals = self._goals if worth_beating else self._goal[None]
            return self._other_posture(goals[concerns(attempt.limits, self._start, goals) < worth_beating], direct)
        if attempt.escaping:
            # No segment from outside the envelope is clear, so only the envelope's verdict can tell these apart.
            return self._other_posture(self._goals, direct)
        # Going further round cannot help a motion that has nothing in its way.
        return self._way_round(
            may_detour={v.code for v in direct.verdict.violations if v.severity == "hard"} != {"VELOCITY"}
        )

    def _is_blocked(self) -> bool:
        """Whether a long move has clear ends and something between them. Timing and judging it would cost far more."""
        if np.abs(self._goal - self._start).max() < SHORT_MOVE_RAD:
            return False
        *_, space = self._attempt.spaces()
        ends = np.array([self._start, self._goal])
        return not space.joins(ends[:1], ends[1:])[0] and bool(space.holds(ends).all())

    def _way_round(self, *, may_detour: bool = True) -> Planned:
        start, searches = self._start[None], []
        for space in self._attempt.spaces():
            is_clear = space.holds(np.concatenate((start, self._goals)))
            if is_clear[0] and len(clear := self._goals[is_clear[1:]]):
                in_sight = (q for q in self._others(clear) if space.joins(start, q[None])[0])
                for goal in islice(in_sight, _POSTURES_JUDGED):
                    if not (planned := self._attempt.through(goal)).verdict.rejected:
                        return noted(planned, _ANOTHER_POSTURE)
                searches.append((space, clear[:_GOALS_SEARCHED]))
        if not searches or not may_detour:
            return self._direct
        for space, clear in searches:
            if (detour := self._detour(space, clear)) is not None:
                return noted(detour, f"the direct path is refused, so this plan takes a detour{_stops_text(detour)}")
        if not self._direct.verdict.rejected:
            return self._direct
        return noted(
            self._direct,
            "the goal is clear but the direct path is blocked, and no way round was found within the search budget and "
            f"{self._attempt.limits.travel_rad:g} rad of travel for each joint. Choose another goal, or have the way "
            "cleared",
        )

    def _others(self, goals: Array) -> Iterable[Array]:
        return goals[np.abs(goals - self._goal).max(axis=1) > 1e-6]

    def _other_posture(self, goals: Array, direct: Planned) -> Planned:
        for goal in islice(self._others(goals), _POSTURES_JUDGED):
            planned = self._attempt.through(goal)
            if not planned.verdict.rejected and rank(planned) < rank(direct):
                return noted(planned, _ANOTHER_POSTURE) if direct.verdict.rejected else planned
        return direct

    def _detour(self, exact: FreeSpace, goals: Array) -> Planned | None:
        """Search the coarse model. If it misleads, check its ways exactly, and if it has none, search exactly."""
        coarse, search = CoarseSpace(exact, np.vstack((self._start, goals))), self._search(exact, goals)
        if (way := search.next_way(coarse, coarse, DETOUR_WORK)) is not None:
            planned = self._along(coarse, shorten(coarse.with_room(_ROOM_M), way))
            if not planned.verdict.rejected or "DURATION" in codes(planned):
                return planned
            way = search.next_way(coarse, exact, DETOUR_WORK / 3)
        if way is None and (way := search.next_way(exact, exact, DETOUR_WORK / 2)) is None:
            return None
        corners = shorten(exact, way)
        if (planned := self._along(exact, corners)).verdict.rejected:
            planned = self._attempt.through(*corners[1:])  # exactly the segments that were checked
        return None if planned.verdict.rejected else planned

    def _warier(self, planned: Planned) -> Planned:
        """A detour to the same posture that runs fewer of the risks that a human is asked about, or else the plan."""
        ends, risks = planned.trajectory.positions_rad[[0, -1]], codes(planned) & _RISKS.keys()
        exact = FreeSpace(self._attempt.envelope, planned.conditions)
        wary = CoarseSpace(exact, ends, is_wary=True)
        # Where the ends themselves run the risk, a way that runs no more of it is as good as any.
        if (
            "ESCAPE" in codes(planned)
            or wary.holds(planned.trajectory.sample(_SHARES * planned.trajectory.duration_s)[0]).all()
        ):
            return planned
        if (way := self._search(exact, ends[1:]).next_way(wary, wary, DETOUR_WORK / 3)) is not None:
            detour = self._along(wary, shorten(wary.with_room(_ROOM_M), way))
            if not detour.verdict.rejected and codes(detour) & _RISKS.keys() < risks:
                aims = " and to ".join(_RISKS[code] for code in sorted(risks - codes(detour)))
                return noted(detour, f"this plan takes a detour to {aims}{_stops_text(detour)}")
        return planned

    def _search(self, space: FreeSpace, goals: Array) -> DetourSearch:
        return DetourSearch(self._attempt.limits, self._start, goals, self._rng, space.conditions.held_up)

    def _along(self, space: Space, corners: Array) -> Planned:
        paths = blended(space, self._attempt.limits.arm.joint_names, corners)
        return self._attempt.judged(lambda caps: (time_paths(self._start, paths, caps), ()))


def _stops_text(detour: Planned) -> str:
    velocities = detour.trajectory.velocities_radps
    assert velocities is not None
    stops = np.count_nonzero(~velocities[1:-1].any(axis=1))
    return f", stopping at {stops} posture{'s' if stops > 1 else ''} on the way" if stops else ""
