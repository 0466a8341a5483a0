"""What to do when the direct path is not good enough: other postures for the same pose, then a detour."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.attempt import Attempt, noted, rank
from armguard_mcp.planning.coarse import CoarseSpace
from armguard_mcp.planning.detour import DetourSearch
from armguard_mcp.planning.freespace import FreeSpace, Space
from armguard_mcp.planning.ik import concerns
from armguard_mcp.planning.requests import Planned
from armguard_mcp.planning.shortening import blended, shorten
from armguard_mcp.planning.timing import time_paths

DETOUR_WORK = 1500
"""What each stage of a search for a detour may spend, in exact checks of a segment."""
# A detour is not shortened to within this of an obstacle, where the arm would have to slow down.
_ROOM_M = 0.015
_GOALS_SEARCHED = 12
_POSTURES_JUDGED = 4


def better_route(attempt: Attempt, direct: Planned, goals: Array, rng: np.random.Generator) -> Planned:
    """The best plan found to any of `goals`, which are ranked, or else `direct`."""
    start, travel_rad = attempt.start, attempt.limits.travel_rad
    if "DURATION" in _hard_codes(direct):
        return direct
    goals = goals[np.abs(goals - start).max(axis=1) <= travel_rad]
    if not direct.verdict.rejected:
        worth_beating = concerns(attempt.limits, start, direct.trajectory.positions_rad[-1:])
        return _other_posture(attempt, direct, goals[concerns(attempt.limits, start, goals) < worth_beating])
    if attempt.escaping:
        # No segment from outside the envelope is clear, so only the envelope's verdict can tell these apart.
        return _other_posture(attempt, direct, goals)

    searches = []
    for space in attempt.spaces():
        clear = goals[space.holds(goals)]
        if len(clear) and space.holds(start[None])[0]:
            planned = _other_posture(attempt, direct, (q for q in clear if space.joins(start[None], q[None])[0]))
            if not planned.verdict.rejected:
                return planned
            searches.append((space, clear[:_GOALS_SEARCHED]))
    # Going further round cannot help a motion that has nothing in its way.
    if not searches or _hard_codes(direct) == ["VELOCITY"]:
        return direct
    for space, clear in searches:
        if (detour := _detour(attempt, direct, space, clear, rng)) is not None:
            return detour
    return noted(
        direct,
        "the goal is clear but the direct path is blocked, and no way round was found within the search budget and "
        f"{travel_rad:g} rad of travel for each joint. Choose another goal, or have the way cleared",
    )


def _other_posture(attempt: Attempt, direct: Planned, goals: Iterable[Array]) -> Planned:
    others = (goal for goal in goals if np.abs(goal - direct.trajectory.positions_rad[-1]).max() > 1e-6)
    for goal in islice(others, _POSTURES_JUDGED):
        planned = attempt.through(goal)
        if not planned.verdict.rejected and rank(planned) < rank(direct):
            return (
                noted(planned, f"{_refused(direct)}, so the arm reaches the same pose in another posture")
                if direct.verdict.rejected
                else planned
            )
    return direct


def _detour(
    attempt: Attempt, direct: Planned, exact: FreeSpace, goals: Array, rng: np.random.Generator
) -> Planned | None:
    """Search the coarse model. Where that misleads, check its ways exactly, and where it finds none, search exactly."""
    coarse = CoarseSpace(exact, np.vstack((attempt.start, goals)))
    search = DetourSearch(attempt.limits, attempt.start, goals, rng)
    if (way := search.next_way(coarse, coarse, DETOUR_WORK)) is not None:
        planned = _along(attempt, coarse, shorten(coarse.with_room(_ROOM_M), way))
        if not planned.verdict.rejected:
            return noted(planned, _note(direct, planned))
        way = search.next_way(coarse, exact, DETOUR_WORK / 3)
    if way is None and (way := search.next_way(exact, exact, DETOUR_WORK)) is None:
        return None
    corners = shorten(exact, way)
    if (planned := _along(attempt, exact, corners)).verdict.rejected:
        planned = attempt.through(*corners[1:])  # exactly the segments that were checked
    return None if planned.verdict.rejected else noted(planned, _note(direct, planned))


def _along(attempt: Attempt, space: Space, corners: Array) -> Planned:
    paths = blended(space, attempt.limits.arm.joint_names, corners)
    return attempt.judged(lambda caps: (time_paths(attempt.start, paths, caps), ()))


def _note(direct: Planned, detour: Planned) -> str:
    velocities = detour.trajectory.velocities_radps
    assert velocities is not None
    stops = np.count_nonzero(~velocities[1:-1].any(axis=1))
    stopping = f", stopping at {stops} posture{'s' if stops > 1 else ''} on the way" if stops else ""
    return f"{_refused(direct)}, so this plan takes a detour{stopping}"


def _refused(direct: Planned) -> str:
    return f"the direct path is refused ({', '.join(_hard_codes(direct))})"


def _hard_codes(planned: Planned) -> list[str]:
    return list(dict.fromkeys(found.code for found in planned.verdict.violations if found.severity == "hard"))
