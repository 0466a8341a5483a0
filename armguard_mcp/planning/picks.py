"""Plans a pick: the hand alone sifts the grasps, and the whole arm then tries the best."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.certify import OPENING_TOLERANCE_M, FingerMove, holding
from armguard_mcp.envelope.tasks import UP, Pick
from armguard_mcp.errors import Refused
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import extent_m, object_label, pads_m
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.grasps import Grasp, Grasps, Way
from armguard_mcp.planning.postures import best_in_any_posture
from armguard_mcp.planning.requests import Planned, PlanningError, PlanRequest
from armguard_mcp.planning.room import BOX, HOVER_M, Room, shifted
from armguard_mcp.planning.sequence import Plan, Steps, breaks

_SHORT_LIFT_M = 0.025  # for a pick that would otherwise pass the cap on joint travel
_MOST_NAMED = 4


class Fit(NamedTuple):
    """A grasp that the hand has room for.

    Attributes:
        standoff_m: How far from the grasp the straight way in begins.
        touch_m: How much of that way is a touch.
        lift_m: The shifts that take the object away.
    """

    way: Way
    grasp: Grasp
    open_m: float
    standoff_m: float
    touch_m: float
    lift_m: list[Array]

    @property
    def start(self) -> Array:
        return shifted(self.grasp.pose, -self.standoff_m * self.way.along)

    def poses(self) -> list[Array]:
        """The TCP's, where the approach, the way in and the lift end."""
        return [self.start, self.grasp.pose, shifted(self.grasp.pose, np.sum(self.lift_m, axis=0))]


class Sieve:
    """Finds the grasps of one of `around.objects` that the hand has room for, and counts what blocks the others."""

    def __init__(self, envelope: Envelope, around: Conditions, thing: SceneObject) -> None:
        self._envelope, self._around, self._thing = envelope, around, thing
        self._room = cache(partial(Room, envelope, around))
        self.label = object_label(thing.name, thing.is_declared)
        self.blockers: dict[str, Counter[str]] = {}

    def best_fit(self, way: Way) -> Fit | None:
        """The best grasp of this way, if any has room for the way in and for the lift."""
        narrowest_m, hopeless = min((open_m for _, open_m in way.grasps), default=0.0), set[int]()
        for grasp, open_m in way.grasps:
            # What blocks the narrowest opening blocks the wider ones too.
            for width_m in () if id(grasp.pose) in hopeless else dict.fromkeys((narrowest_m, open_m)):
                fit = self._fit(way, grasp, width_m, is_wanted=width_m == open_m)
                if isinstance(fit, Fit):
                    return fit
                if fit and width_m == narrowest_m:
                    hopeless.add(id(grasp.pose))
                    side = "from above" if way.is_from_above else "from the side"
                    self.blockers.setdefault(side, Counter()).update(fit)
                    break
        return None

    def _fit(self, way: Way, grasp: Grasp, open_m: float, *, is_wanted: bool) -> Fit | list[str]:
        """The fit, or what blocks it. Unless it `is_wanted`, only the last stretch of the way in is looked at."""
        room, pose, touch_m = self._room(open_m), grasp.pose, 0.0
        if grasp.is_low:
            touch_m = room.touch_start_m(pose, OPENING_TOLERANCE_M)
        blockers = room.blockers(shifted(pose, -max(touch_m, 0.002) * way.along), pose, by_touch=grasp.is_low)
        if blockers or not is_wanted:
            return blockers
        low = shifted(pose, touch_m * UP)
        if (standoff_m := room.way_out_m(low, -way.along)) is None:
            return room.blockers(low, shifted(low, -HOVER_M * way.along)) or ["what surrounds it"]
        # A low grasp leaves as it came. Only the load could meet something else on that stretch, which is judged later.
        loaded = Room(self._envelope, holding(self._around, self._thing, pose), way.width_m)
        if (lift_m := loaded.lift_m(low, way.along)) is None:
            return loaded.blockers(low, shifted(low, HOVER_M * UP)) or ["what surrounds it"]
        return Fit(way, grasp, open_m, standoff_m + touch_m, touch_m, [lift_m[0] + touch_m * UP, *lift_m[1:]])


class Picks:
    def __init__(self, envelope: Envelope, plan: Plan) -> None:
        self._envelope, self._arm, self._plan = envelope, envelope.arm, plan

    def plan(self, request: PlanRequest, pick: Pick, may_narrow: bool) -> Planned:
        """By the best grasp that nothing blocks. If there is none, a note says what does."""
        grasps, thing = Grasps(self._envelope.policy, self._arm), pick.thing
        least_open_m = 0.0 if may_narrow else request.opening_m or 0.0
        ways = grasps.ways(thing, self._arm.tcp_pose(request.start_rad), pick.approach, least_open_m)
        sieve = Sieve(self._envelope, request.around, thing)
        fits, steps = _fits(grasps, sieve, ways), partial(self._pick, request, thing)
        if planned := best_in_any_posture(self._envelope, request, fits, Fit.poses, steps):
            if planned.verdict.rejected and sieve.blockers:
                return noted(planned, f"other grasps fail too. {_blocked(sieve)}")
            return planned
        if not (way := next((way for way in ways if way.grasps), None)):
            height_m = np.ptp(extent_m(thing, UP))
            raise Refused(f"{object_label(thing.name, thing.is_declared)} is {height_m:.3f} m thin, too thin to grasp")
        why = f"the hand has no room for any grasp. {_blocked(sieve)}"
        try:  # a rejected plan can be previewed
            planned = self._pick(request, thing, Fit(way, *way.grasps[0], HOVER_M, 0.0, [HOVER_M * UP]))
        except PlanningError:
            raise Refused(why) from None
        return noted(planned, why) if planned.verdict.rejected else planned

    def _pick(self, request: PlanRequest, thing: SceneObject, fit: Fit, start_rad: Array | None = None) -> Planned:
        planned = self._steps(request, thing, fit, start_rad)
        if breaks(planned, "STEP_TOO_LARGE") and len(fit.lift_m) == 1 and fit.lift_m[0][2] > _SHORT_LIFT_M:
            planned = self._steps(request, thing, fit._replace(lift_m=[_SHORT_LIFT_M * UP]), start_rad)
        if not fit.way.is_from_above:
            return noted(planned, f"the hand comes from the side, pointing along {point_text(fit.way.along)}")
        return planned

    def _steps(self, request: PlanRequest, thing: SceneObject, fit: Fit, start_rad: Array | None) -> Planned:
        steps, way = Steps(self._arm, self._envelope, self._plan, request), fit.way
        # From below the object's top, the direct way to above it leads through it, and a detour is a large motion.
        below_m = extent_m(thing, UP)[1] - pads_m(self._arm, steps.tcp_pose)[2]
        steps.set_out(must_rise=way.is_from_above and 0 < below_m < HOVER_M)
        steps.travel("approach", fit.start, start_rad)
        if abs(fit.open_m - (request.opening_m or 0.0)) > OPENING_TOLERANCE_M / 2:
            steps.grip(FingerMove("open", "move", fit.open_m))
        steps.line("descend" if way.is_from_above else "advance", (fit.standoff_m - fit.touch_m) * way.along)
        if fit.touch_m:
            steps.feel(fit.touch_m)
        steps.grip(FingerMove("grasp", "grasp", way.width_m), thing)
        for name, by_m in zip(("lift", "withdraw"), fit.lift_m, strict=False):
            steps.line(name, by_m)
        return steps.planned()


def can_pick_from_above(envelope: Envelope, around: Conditions, thing: SceneObject) -> bool:
    """Whether an empty hand has room for some grasp of one of `around.objects`."""
    sieve = Sieve(envelope, replace(around, held=None, held_up=None), thing)
    try:
        ways = Grasps(envelope.policy, envelope.arm).ways(thing, np.eye(4), tuple(-UP))
    except Refused:
        return False
    return any(sieve.best_fit(way) for way in ways)


def _fits(grasps: Grasps, sieve: Sieve, ways: list[Way]) -> Iterator[Fit]:
    """Of the ways from above, the one with the best grasp comes first. The others are sifted only when it is needed."""
    for is_from_above, group in groupby(ways, lambda way: way.is_from_above):
        fits: Iterator[Fit] = filter(None, map(sieve.best_fit, group))
        if is_from_above:
            fits = _best_first(fits)
        for fit in fits:
            yield fit
            yield fit._replace(grasp=grasps.flipped(fit.grasp, fit.way.width_m))


def _best_first(fits: Iterator[Fit]) -> Iterator[Fit]:
    lesser = []
    for fit in fits:
        if number := next(n for n, (grasp, m) in enumerate(fit.way.grasps) if grasp is fit.grasp and m == fit.open_m):
            lesser.append((number, fit))
        else:
            yield fit
    yield from (fit for _, fit in sorted(lesser, key=lambda each: each[0]))


def _blocked(sieve: Sieve) -> str:
    def named(counts: Counter[str]) -> str:
        return ", ".join("its own bulk" if name == sieve.label else name for name, _ in counts.most_common(_MOST_NAMED))

    sides = (f"{side} by {named(counts)}" for side, counts in sieve.blockers.items())
    names = {name for counts in sieve.blockers.values() for name in counts} - {sieve.label}
    advice = ". Move what is in the way first" if any("object " in name for name in names) else ""
    if sieve.blockers.get("from above", {}).keys() & {BOX, "the floor"}:
        advice += ". A grasp near the floor needs `floor` in workspace.touchable"
    return f"It is blocked {', and '.join(sides)}{advice}"
