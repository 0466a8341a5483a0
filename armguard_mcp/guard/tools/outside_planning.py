"""Planning with an outside planner, such as MoveIt, which may know more obstacles than the guard.

So it plans all that lies in the open. It will not start or end in contact: that stretch alone is the built-in
planner's, and is checked in the outside planner's scene.
"""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.service.context import Context, Planner, PlannerContact
from armguard_mcp.model.goals import may_turn
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import joined
from armguard_mcp.planning.attempt import noted, rank
from armguard_mcp.planning.foreign import ending_at
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, Leg, LineGoal, Planned, PlanningError, PlanRequest, PoseGoal

MOST_TRIES = 30
TRIES_TAKE_PLANNING_TIMES = 3
CHECK_STEP_M = 0.01
"""No point of the arm moves further between two postures that are checked in the planner's scene."""

_TRIES_TO_SPARE_AN_APPROVAL = 4
_STEPS_INTO_THE_OPEN = 3
_PATH_SAMPLES = 500
_BLOCKED_WAY = {"KEEP_OUT", "FLOOR", "OBJECT_COLLISION", "SELF_COLLISION"}
_CHECKED = "is the built-in planner's, and was checked in MoveIt's scene"


class _Look(NamedTuple):
    """One posture: what the planner finds it to touch, and whether both it and the envelope find it clear."""

    contacts: list[PlannerContact]
    is_open: bool


@dataclass(frozen=True)
class OutsidePlanning:
    planner: Planner
    context: Context

    async def plan(self, request: PlanRequest) -> Planned:
        """Where the planner finds nothing good at once, the built-in plan shows why, and gives a near goal posture."""
        arm, is_line = self.context.arm, isinstance(request.goal, LineGoal)
        is_blended = isinstance(request.goal, LineGoal) and request.goal.blend_m > 0  # MoveIt's service has no blends
        can_ask = isinstance(request.goal, JointGoal) or not (
            is_blended or may_turn(arm, request.goal) or arm.ee_frame in arm.urdf.attached
        )
        first = await self._try(request, request) if can_ask else None
        if isinstance(first, Planned) and (is_line or not first.verdict.violations):
            return first
        own = await self.context.worker.run(Pipeline.plan, request)
        if own.verdict.rejected and (is_line or not await self._is_only_blocked(own)):
            why = "the external planner gave no plan, so the built-in planner's was judged to show why"
            return first if isinstance(first, Planned) else noted(own, why)
        if any(violation.code == "ESCAPE" for violation in own.verdict.violations):
            await self._check(request, own, may_leave=True)
            return noted(own, f"MoveIt will not start in an obstacle, so this escape {_CHECKED}")
        if is_line:
            looks = await self._check(request, own)
            if isinstance(first, PlanningError) and all(look.is_open for look in looks):
                raise PlanningError(f"{first.why}. Nothing in its scene is in the way of the built-in planner's line")
            return noted(own, f"MoveIt cannot follow this line{' in contact' if can_ask else ''}, so it {_CHECKED}")
        return await self._to_end_of(request, own, first)

    async def replan_free_legs(self, planned: Planned) -> Planned:
        """For a pick or a place. Its straight legs begin or end in contact, so they are only checked."""
        for index, step in enumerate(() if planned.verdict.rejected else planned.steps):
            if not (isinstance(step, Leg) and step.planned.trajectory.duration_s):
                continue
            try:
                if not isinstance(step.request.goal, PoseGoal):
                    await self._check(step.request, step.planned)
                    continue
                leg = await self._to_end_of(step.to_same_end(), step.planned, None)
            except PlanningError as error:
                raise PlanningError(f"step {index + 1} ({step.name}): {error.why}") from None
            exact = ending_at(leg.trajectory, _end_rad(step.planned))
            planned = await self.context.worker.run(Pipeline.adopt_leg, planned, index, exact)
        return planned

    async def _to_end_of(self, request: PlanRequest, own: Planned, first: Planned | PlanningError | None) -> Planned:
        """Have the planner find a way to where the built-in plan ends."""
        postures = self._postures(request, own)
        ends = await self._look(request, own, postures[[0, -1]])
        for look, where in zip(ends, ("at the start", "at the goal"), strict=True):
            if unknown := [found for found in look.contacts if not found.is_judged]:
                if isinstance(first, Planned):
                    return first
                raise PlanningError(f"MoveIt found no plan, since {unknown[0]} in its scene {where}")
        if all(look.is_open for look in ends):
            return await self._best_of_tries(request, own, postures[-1], first)
        if isinstance(first, Planned) and not first.verdict.rejected:
            return first
        if own.verdict.rejected:
            return noted(own, "MoveIt will not start or end in contact. Move straight out of it first")
        return await self._between_contacts(request, own, postures, ends)

    async def _between_contacts(
        self, request: PlanRequest, own: Planned, postures: Array, ends: list[_Look]
    ) -> Planned:
        in_the_open = [number for number, look in enumerate(await self._look(request, own, postures)) if look.is_open]
        skipped = [0 if look.is_open else _STEPS_INTO_THE_OPEN for look in ends]
        in_the_open = in_the_open[skipped[0] : len(in_the_open) - skipped[1]]
        if len(in_the_open) <= _STEPS_INTO_THE_OPEN:
            await self._check(request, own)
            return noted(own, f"this plan stays in or next to contact, so it {_CHECKED}")
        legs: list[Planned] = []

        def onward(end_rad: Array) -> PlanRequest:
            start_rad = tuple(_end_rad(legs[-1]).tolist()) if legs else request.start_rad
            return replace(request, start_rad=start_rad, goal=JointGoal(tuple(end_rad.tolist())))

        async def own_leg(end_rad: Array) -> Planned:
            leg = await self.context.worker.run(Pipeline.plan, onward(end_rad))
            await self._check(request, leg)
            return leg

        if not ends[0].is_open:
            legs.append(await own_leg(postures[in_the_open[0]]))
        legs.append(await self._best_of_tries(onward(postures[in_the_open[-1]]), own, postures[in_the_open[-1]], None))
        if not ends[1].is_open:
            legs.append(await own_leg(postures[-1]))
        whole = await self.context.worker.run(Pipeline.adopt, request, joined([leg.trajectory for leg in legs]))
        ways = " and ".join(way for way, look in zip(("out of", "into"), ends, strict=True) if not look.is_open)
        return noted(whole, f"the way {ways} contact {_CHECKED}; the rest is MoveIt's")

    async def _best_of_tries(
        self, request: PlanRequest, own: Planned, end_rad: Array, first: Planned | PlanningError | None
    ) -> Planned:
        """MoveIt's search is random, and checks a path only in steps. So it often fails where it could succeed."""
        asked, outcomes = replace(request, goal=JointGoal(tuple(end_rad.tolist()))), [first] if first else []
        until_s = time.monotonic() + TRIES_TAKE_PLANNING_TIMES * self.context.policy.ros2.planning_time_s
        while True:
            outcomes.append(await self._try(asked, request))
            plans = [each for each in outcomes if isinstance(each, Planned)]
            usable = [each for each in plans if not each.verdict.rejected]
            is_over = len(outcomes) >= MOST_TRIES or time.monotonic() > until_s
            if usable:
                best = min(usable, key=rank)
                is_as_good = not best.verdict.violations or (not own.verdict.rejected and rank(best) <= rank(own))
                if is_over or is_as_good or len(usable) >= _TRIES_TO_SPARE_AN_APPROVAL:
                    return best
            elif is_over:
                break
        if plans:
            return noted(min(plans, key=rank), f"none of MoveIt's {len(outcomes)} tries kept within the envelope")
        if own.verdict.rejected:
            return noted(own, f"the external planner gave no plan in {len(outcomes)} tries either")
        looks = await self._look(request, own, self._postures(request, own))
        in_the_way = [found for look in looks for found in look.contacts if not found.is_judged]
        cause = f"On the built-in planner's way, {in_the_way[0]}" if in_the_way else "The policy itself would allow it"
        failure = outcomes[-1]
        assert isinstance(failure, PlanningError)
        raise PlanningError(
            f"{failure.why}. It was asked {len(outcomes)} times, and neither the start nor the goal touches anything "
            f"in its scene. {cause}. Plan again, or choose another goal"
        )

    async def _try(self, asked: PlanRequest, request: PlanRequest) -> Planned | PlanningError:
        """Return the planner's answer to `asked` as a plan for `request`, or its failure to find one."""
        try:
            proposed = await self.planner.propose(self.context.arm, asked)
        except PlanningError as failure:
            return failure
        return await self.context.worker.run(Pipeline.adopt, request, proposed)

    async def _check(self, request: PlanRequest, own: Planned, *, may_leave: bool = False) -> list[_Look]:
        """Refuse a built-in plan that meets what only the planner knows. With `may_leave`, it may start in that."""
        postures = self._postures(request, own)
        looks = await self._look(request, own, postures)
        excused = set(looks[0].contacts if may_leave else ())
        for look, posture in zip(looks, postures, strict=True):
            excused.intersection_update(look.contacts)
            if unknown := [found for found in look.contacts if not found.is_judged and found not in excused]:
                x, y, z = self.context.arm.tcp_pose(posture)[:3, 3].tolist()
                raise PlanningError(f"{unknown[0]} in MoveIt's scene, with the TCP at ({x:.3f}, {y:.3f}, {z:.3f}) m")
        return looks

    async def _look(self, request: PlanRequest, own: Planned, postures: Array) -> list[_Look]:
        contacts = await self.planner.contacts(self.context.arm, request, postures)
        clear = await self.context.certifier.run(Envelope.clear_postures, postures, own.conditions)
        return [_Look(found, bool(is_clear and not found)) for found, is_clear in zip(contacts, clear, strict=True)]

    async def _is_only_blocked(self, own: Planned) -> bool:
        """Whether a rejected plan has clear ends, and something in its way that a better search might get round."""
        hard = {violation.code for violation in own.verdict.violations if violation.severity == "hard"}
        if not hard <= _BLOCKED_WAY:
            return False
        ends = own.trajectory.positions_rad[[0, -1]]
        return bool((await self.context.certifier.run(Envelope.clear_postures, ends, own.conditions)).all())

    def _postures(self, request: PlanRequest, own: Planned) -> Array:
        """Postures along a plan, both ends among them, at most `CHECK_STEP_M` apart."""
        envelope, trajectory = self.context.kernel.mode.configured(), own.trajectory
        times_s = np.linspace(0.0, trajectory.duration_s, _PATH_SAMPLES)
        steps_rad = np.abs(np.diff(trajectory.sample(times_s)[0], axis=0))
        still = np.zeros(steps_rad.shape[1])
        levers_m = [envelope.farthest_m(still, turn, request.around) for turn in np.eye(len(still))]
        along_m = np.append(0.0, (steps_rad @ levers_m).cumsum())
        marks_m = np.linspace(0.0, along_m[-1], 2 + int(along_m[-1] / CHECK_STEP_M))
        postures: Array = trajectory.sample(np.interp(marks_m, along_m, times_s))[0]
        postures[[0, -1]] = trajectory.positions_rad[[0, -1]]
        return postures


def _end_rad(planned: Planned) -> Array:
    end_rad: Array = planned.trajectory.positions_rad[-1]
    return end_rad
