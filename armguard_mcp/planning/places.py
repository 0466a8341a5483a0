"""Plans a place: the hand alone sifts the spots and the turns, and the whole arm then tries the best."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import FingerMove, having_let_go
from armguard_mcp.envelope.tasks import LEVEL, UP, Place
from armguard_mcp.errors import Refused
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import extent_m, object_label, pads_m, round_axis
from armguard_mcp.model.rotations import Array, pose_matrix, rotation_from_vector, rotation_matrix
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.grasps import ROOMS_M
from armguard_mcp.planning.ik import solve_near
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.picks import can_pick_from_above
from armguard_mcp.planning.postures import best_in_any_posture
from armguard_mcp.planning.requests import Planned, PlanningError, PlanRequest
from armguard_mcp.planning.room import HOVER_M, Room, shifted
from armguard_mcp.planning.sequence import Plan, Steps, breaks
from armguard_mcp.planning.spots import free_spots_m, level_axes
from armguard_mcp.policy.margins import object_margin_m

RELEASE_GAP_M = 0.002
"""A held thing is let go this far above its place, so that a small error does not press it into its support."""
TOUCH_FROM_M = 0.015
"""A touch begins this far above the place, and may go as far below it."""

_SHORTER_TOUCHES_M = (0.01, 0.006)
_HEAVY_SAG_M = 0.01
_TURNS = 12
_SPOTS_SIFTED, _SPOTS_TRIED = 40, 2
_SPARE_GAP_M = 0.003
_NEIGHBOUR_M = 0.12
_MOST_NEIGHBOURS = 6


class Fit(NamedTuple):
    """A way to set the load down that the hand has room for.

    Attributes:
        pose: The TCP's, with the load at its place.
        from_m, to_m: The heights above that between which the descent is a touch. If they are equal, it ends there.
        lift_m: The shifts that would take the load away again from the upper one.
        retreat_m: The shift of the open hand, from the lower one.
    """

    pose: Array
    from_m: float
    to_m: float
    lift_m: list[Array]
    open_m: float
    retreat_m: Array

    def poses(self) -> list[Array]:
        """The TCP's, where the carry, the descent and the retreat end."""
        high, low = (shifted(self.pose, height_m * UP) for height_m in (self.from_m, self.to_m))
        return [shifted(high, np.sum(self.lift_m, axis=0)), low, shifted(low, self.retreat_m)]


class Places:
    """One search. `sag_m` is how far the load hangs below where it is commanded to be."""

    def __init__(self, envelope: Envelope, plan: Plan, request: PlanRequest, place: Place, sag_m: float) -> None:
        arm, limits, held = envelope.arm, envelope.policy.gripper, request.around.held
        assert held and limits and request.opening_m is not None
        self._envelope, self._arm, self._plan, self._request = envelope, arm, plan, request
        self._place, self._held, self._sag_m, self._start = place, held, sag_m, arm.tcp_pose(request.start_rad)
        self._room = Room(envelope, request.around, request.opening_m)
        widest_m = min(limits.max_width_m, arm.max_opening_m or limits.max_width_m)
        self._openings_m = list(dict.fromkeys(min(request.opening_m + room_m, widest_m) for room_m in ROOMS_M))
        self._blockers = Counter[str]()

    def plan(self) -> Planned:
        """By the best way that nothing blocks. If there is none, a note says what does."""
        if planned := best_in_any_posture(self._envelope, self._request, self._fits(), Fit.poses, self._steps):
            return planned
        names = ", ".join(name for name, _ in self._blockers.most_common(4))
        why = f"the hand has no room there: it is blocked by {names}" if names else "what stands there leaves no room"
        pose, place = self._at(self._turns()[0], None), self._place
        if place.support and place.position_m is None:
            raise Refused(f"there is no free spot on it, since {why}")
        if not place.may_turn(self._held.placed(pose)) and self._fits_turned(pose):
            why += ". Turned by 90° about the vertical, it would fit: give that `orientation`, or `on` without one"
        gap_m = RELEASE_GAP_M
        try:  # a rejected plan can be previewed
            planned = self._steps(Fit(pose, gap_m, gap_m, [HOVER_M * UP], self._openings_m[-1], self._back(pose)))
        except PlanningError:
            raise Refused(why) from None
        if place.by_touch and not planned.verdict.rejected:
            advice = "" if self._held.is_declared else ". Pass by_touch: false"
            raise Refused(f"it cannot be set down by touch, since {why}{advice}")
        if self._held.name is not None and not place.support and breaks(planned, "OBJECT_COLLISION", "FLOOR"):
            half_m = np.ptp(extent_m(self._held.placed(pose), UP)) / 2
            why += f". position is the object's centre: {half_m:.3f} m above the top of what it stands on. Or give `on`"
        return noted(planned, why) if planned.verdict.rejected else planned

    def _fits_turned(self, pose: Array) -> bool:
        turns = (pose_matrix((0.0, 0.0, 0.0), (0.0, 0.0, z, 0.5**0.5)) @ pose for z in (0.5**0.5, -(0.5**0.5)))
        return any(self._fit(self._at(turned, None)) for turned in turns)

    def _turns(self) -> list[Array]:
        """The TCP's poses with the load turned as it may be, the least turn first. Only their orientations count."""
        start, place = self._start, self._place
        load = self._held.placed(start)
        turns = [rotation_matrix(place.xyzw) @ rotation_matrix(load.xyzw).T if place.xyzw else np.eye(3)]
        if place.may_turn(load):
            angles_rad = np.arange(_TURNS) * math.tau / _TURNS
            if place.support and round_axis(load) is None:  # square to the support
                (x, y, _), (to_x, to_y, _) = level_axes(load)[0], level_axes(place.support)[0]
                angles_rad = math.atan2(to_y, to_x) - math.atan2(y, x) + np.arange(4) * math.tau / 4
            least_first = sorted((math.remainder(each, math.tau) for each in angles_rad), key=abs)
            turns = [rotation_from_vector(each * UP) for each in least_first]
        return [np.vstack((np.column_stack((turn @ start[:3, :3], start[:3, 3])), start[3])) for turn in turns]

    def _at(self, turned: Array, spot_m: Array | None) -> Array:
        load = self._held.placed(turned)
        centre_m = self._place.centre_m(load)
        centre_m[:2] = centre_m[:2] if spot_m is None else spot_m
        return shifted(turned, centre_m - load.position_m)

    def _fits(self) -> Iterator[Fit]:
        """Spots that would keep something from being picked come last."""
        place, hemming = self._place, []
        turns = self._turns()
        if self._back(turns[0])[2] < HOVER_M:  # a slanted hand swings the whole arm round as it turns
            turns.sort(key=self._joint_travel_rad)
        for turned in turns:
            spots_m: Iterator[Array | None] = iter([None])
            if place.support and place.position_m is None:
                gap_m = object_margin_m(self._envelope.policy) + _SPARE_GAP_M
                spots_m = free_spots_m(self._held.placed(turned), place.support, self._request.around.objects, gap_m)
            fits = filter(None, (self._fit(self._at(turned, spot_m)) for spot_m in islice(spots_m, _SPOTS_SIFTED)))
            for fit in islice(fits, _SPOTS_TRIED):
                if self._hemmed_in(fit):
                    hemming.append(fit)
                else:
                    yield fit
        yield from hemming

    def _joint_travel_rad(self, turned: Array) -> float:
        """About how far the joints must go to set the load down like this. Infinite if the arm has to unfold first."""
        envelope, start_rad = self._envelope, np.array(self._request.start_rad)
        above = shifted(self._at(turned, None), TOUCH_FROM_M * UP)
        q = solve_near(Limits(envelope.policy, self._arm), start_rad, above)
        is_clear = q is not None and envelope.clear_postures(q, self._request.around)[0]
        return math.dist(q, start_rad) if q is not None and is_clear else math.inf

    def _fit(self, pose: Array) -> Fit | None:
        room, from_m, to_m = self._room, RELEASE_GAP_M, RELEASE_GAP_M
        blockers = room.blockers(shifted(pose, TOUCH_FROM_M * UP), shifted(pose, to_m * UP))
        # A heavy load lands early, and would be dragged. Under a thin one, the fingers come within the margin.
        is_heavy = self._sag_m > _HEAVY_SAG_M and self._envelope.fall_m(pose, self._request.around) < _SPARE_GAP_M
        if blockers or is_heavy or self._place.by_touch:
            from_m = room.touch_start_m(pose, TOUCH_FROM_M + self._sag_m)
            for depth_m in self._touch_depths_m(pose):
                to_m, high = -depth_m, shifted(pose, from_m * UP)
                if not (by_touch := room.blockers(high, shifted(pose, to_m * UP), by_touch=True)):
                    break
            else:
                self._blockers.update([*by_touch, *blockers])
                return None
        high, low = shifted(pose, from_m * UP), shifted(pose, to_m * UP)
        along = -self._back(pose) / HOVER_M
        if (lift_m := room.lift_m(high, along, HOVER_M + self._sag_m + RELEASE_GAP_M - min(from_m, 0.03))) is None:
            self._blockers.update(room.blockers(high, shifted(high, HOVER_M * UP)))
            return None
        # After a touch the hand leaves as it came, until it is clear of the support.
        leaves = high if along[2] <= -LEVEL else shifted(pose, max(to_m, 0.0) * UP)
        around = having_let_go(self._request.around, shifted(pose, max(to_m, 0.0) * UP))
        for open_m in self._openings_m:
            empty = Room(self._envelope, around, open_m)
            if length_m := empty.way_out_m(leaves, -along):
                return Fit(pose, from_m, to_m, lift_m, open_m, leaves[:3, 3] - low[:3, 3] - length_m * along)
        self._blockers.update(empty.blockers(leaves, shifted(leaves, self._back(pose))))
        return None

    def _touch_depths_m(self, pose: Array) -> list[float]:
        """Of a thing of unknown shape, only the part between the fingers is sure to be there."""
        depths_m = [TOUCH_FROM_M, *_SHORTER_TOUCHES_M]
        if self._held.name is None:
            box_m = pads_m(self._arm, pose)[2] - extent_m(self._held.placed(pose), UP)[0]
            depths_m = [*np.arange(box_m, TOUCH_FROM_M, -0.005).tolist(), *depths_m]
        return depths_m

    def _back(self, pose: Array) -> Array:
        """The usual retreat: against the direction of the fingers, or straight up if that is about the same."""
        tips = self._arm.gripper.fingertips if self._arm.gripper else None
        back: Array = -pose[:3, :3] @ tips.along if tips else UP
        return HOVER_M * (UP if back[2] >= LEVEL else back)

    def _hemmed_in(self, fit: Fit) -> list[SceneObject]:
        """The objects that could then not be picked from above: the load, and neighbours that can be now."""
        before, after = self._request.around, having_let_go(self._request.around, fit.pose)
        if self._held.name is None or self._back(fit.pose)[2] < HOVER_M:
            return []
        load, pickable = after.objects[-1], partial(can_pick_from_above, self._envelope)
        beside = [
            each
            for each in before.objects
            if math.dist(each.position_m, load.position_m) < _NEIGHBOUR_M
            and extent_m(each, UP)[1] > extent_m(load, UP)[0] + 2 * RELEASE_GAP_M
        ]
        lost = [each for each in beside[:_MOST_NEIGHBOURS] if not pickable(after, each) and pickable(before, each)]
        return lost if not beside or pickable(after, load) else [load, *lost]

    def _steps(self, fit: Fit, above_rad: Array | None = None) -> Planned:
        steps = Steps(self._arm, self._envelope, self._plan, self._request)
        steps.sag_m = self._sag_m
        steps.set_out()
        steps.travel("carry", fit.poses()[0], above_rad)
        for name, by_m in reversed(list(zip(("lower", "insert"), fit.lift_m, strict=False))):
            steps.line(name, -by_m)
        if fit.to_m < fit.from_m:
            steps.feel(fit.from_m - fit.to_m)
        steps.grip(FingerMove("release", "move", fit.open_m))
        steps.line("retreat", fit.retreat_m)
        planned = steps.planned()
        return planned if planned.verdict.rejected else noted(planned, *self._notes(fit))

    def _notes(self, fit: Fit) -> Iterator[str]:
        place, load = self._place, self._held.placed(fit.pose)
        if place.support:
            yield f"its centre will be at {point_text(load.position_m)} m"
        turn = fit.pose[:3, :3] @ self._start[:3, :3].T
        if place.xyzw is None and (turn_deg := round(math.degrees(math.atan2(turn[1, 0], turn[0, 0])))):
            yield f"it is turned by {turn_deg}° about the vertical"
        if fit.to_m < fit.from_m:
            yield f"it is set down by touch, and kept if nothing meets it by {-1000 * fit.to_m:.0f} mm lower"
        if lost := self._hemmed_in(fit):
            names = " and ".join(object_label(each.name, each.is_declared) for each in lost)
            yield f"the fingers will then have no room to pick {names}. Leave wider gaps"
