"""Plans a touch, a pick and a place."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import OPENING_TOLERANCE_M, FingerMove, opening_span_m
from armguard_mcp.errors import Refused
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import corners_m
from armguard_mcp.planning.attempt import noted, rank
from armguard_mcp.planning.grasps import IN_THE_WAY, ROOMS_M, Grasp, grasps_from_above, what_blocks
from armguard_mcp.planning.requests import LineGoal, Planned, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.planning.sequence import Steps
from armguard_mcp.policy import Policy

HOVER_M = 0.06
"""The length of the straight legs down to an object and up from it."""
RELEASE_GAP_M = 0.002
"""A held thing is let go this far above its place, so that a small error does not press it into its support."""

_SHORT_LIFT_M = 0.025  # for a pick that would otherwise pass the cap on joint travel
_SHORT_OF_LIMIT_M = 0.0005


class Tasks:
    def __init__(self, policy: Policy, arm: Arm, envelope: Envelope, plan: Callable[[PlanRequest], Planned]) -> None:
        self._policy, self._arm, self._envelope, self._plan = policy, arm, envelope, plan
        self._hover_m = min(HOVER_M, policy.motion.max_cartesian_step_m)
        self._widest_m = min(policy.gripper.max_width_m if policy.gripper else 0.0, arm.max_opening_m or 0.0)

    def touch(self, request: PlanRequest, distance_m: float) -> Planned:
        """A slow straight line, cut short where it would go too far past a touchable surface."""
        opening_m, notes = opening_span_m(self._arm, request.opening_m), []
        ahead = self._envelope.touch_limit_m(request.start_rad, replace(request.around, opening_m=opening_m))
        if ahead and distance_m > (limit_m := ahead[1] - _SHORT_OF_LIMIT_M):
            if limit_m < _SHORT_OF_LIMIT_M:
                raise Refused(f"the hand is as far past {ahead[0]} as a touch may go. Back off")
            distance_m = limit_m
            notes.append(f"the touch goes at most {limit_m:.3f} m, which is just past where the policy has {ahead[0]}")
        end_m = self._arm.tcp_pose(request.start_rad)[:3, 3] + distance_m * np.array(request.around.touching)
        goal = LineGoal((PoseGoal(tuple(end_m.tolist())),))
        planned = self._plan(replace(request, goal=goal, fingers_still=True))
        if _breaks(planned, "OBJECT_COLLISION"):
            notes.append("a listed object is an obstacle, and cannot be touched: list_objects gives its pose and size")
        return noted(planned, *notes)

    def pick(self, request: PlanRequest, thing: SceneObject, may_narrow: bool) -> Planned:
        """From above, by the best grasp that nothing blocks. If there is none, a note says what does."""
        least_open_m = 0.0 if may_narrow else request.opening_m or 0.0
        grasps = grasps_from_above(self._policy, self._arm, self._arm.tcp_pose(request.start_rad), thing, least_open_m)
        attempts, errors, hopeless_sides = list[tuple[Grasp, Planned]](), [], set()
        highest = [
            min((each for each in grasps if each.side == side), key=lambda each: each.depth_m)
            for side in {each.side for each in grasps}
        ]
        for grasp in grasps:
            if grasp.side in hopeless_sides and not any(grasp is each for each in highest):
                continue
            try:
                planned = self._pick_at(request, thing, grasp, self._hover_m)
                if _breaks(planned, "STEP_TOO_LARGE"):
                    planned = self._pick_at(request, thing, grasp, min(_SHORT_LIFT_M, self._hover_m))
            except PlanningError as error:
                errors.append(error)
                hopeless_sides.add(grasp.side)
                continue
            if not planned.verdict.rejected:
                return planned
            attempts.append((grasp, planned))
            # A search for the way to above the object is slow, so only the highest grasp gets another.
            if planned.steps[-1].name in ("rise", "approach") or not _breaks(planned, *IN_THE_WAY):
                hopeless_sides.add(grasp.side)
        if not attempts:
            raise errors[0]
        grasp, best = min(attempts, key=lambda each: (_breaks(each[1], *IN_THE_WAY), rank(each[1])))
        if not _breaks(best, *IN_THE_WAY):
            above = point_text(grasp.pose[:3, 3] + (0.0, 0.0, self._hover_m))
            advice = f"move above the object with plan_to_pose first, to {above}, then pick"
            return noted(best, advice) if _breaks(best, "STEP_TOO_LARGE") else best
        unplanned = [f"for another grasp there is no plan: {error.why}" for error in errors[:1]]
        return noted(best, what_blocks([(grasp, planned.verdict) for grasp, planned in attempts]), *unplanned)

    def place(self, request: PlanRequest, centre_m: tuple[float, ...]) -> Planned:
        """From above, with the held thing turned as it is now."""
        held = request.around.held
        assert held
        planned = self._place_at(request, centre_m, ROOMS_M[0])
        if planned.steps[-1].name in ("release", "retreat") and _breaks(planned, *IN_THE_WAY):
            planned = min(planned, self._place_at(request, centre_m, ROOMS_M[1]), key=rank)
        if held.name is not None and _breaks(planned, "OBJECT_COLLISION", "FLOOR"):
            half_m = np.ptp(corners_m(held.placed(self._arm.tcp_pose(request.start_rad)))[:, 2]) / 2
            return noted(planned, f"position is the object's centre: {half_m:.3f} m above the top of what it stands on")
        return planned

    def _place_at(self, request: PlanRequest, centre_m: tuple[float, ...], room_m: float) -> Planned:
        held, steps = request.around.held, self._set_out(request)
        assert held and request.opening_m is not None
        pose = steps.tcp_pose
        pose[:3, 3] = centre_m - pose[:3, :3] @ held.position_m
        pose[2, 3] += RELEASE_GAP_M + self._hover_m
        steps.travel("carry", pose)
        steps.climb("lower", -self._hover_m)
        steps.grip(FingerMove("release", "move", min(request.opening_m + room_m, self._widest_m)))
        steps.climb("retreat", self._hover_m)
        return steps.planned()

    def _set_out(self, request: PlanRequest, *, is_low: bool = False) -> Steps:
        steps = Steps(self._arm, self._envelope, self._plan, request)
        if is_low or not steps.is_in_the_open():
            steps.climb("rise", self._hover_m)
        return steps

    def _pick_at(self, request: PlanRequest, thing: SceneObject, grasp: Grasp, lift_m: float) -> Planned:
        assert self._arm.gripper
        pads_m = self._arm.tcp_pose(request.start_rad) @ (*self._arm.gripper.middle_m, 1.0)
        # From below the object's top, the direct way to above it leads through it, and a detour is a large motion.
        is_low = bool(0 < corners_m(thing)[:, 2].max() - pads_m[2] < self._hover_m)
        steps, above = self._set_out(request, is_low=is_low), grasp.pose.copy()
        above[2, 3] += self._hover_m
        steps.travel("approach", above)
        if abs(grasp.open_m - (request.opening_m or 0.0)) > OPENING_TOLERANCE_M / 2:
            steps.grip(FingerMove("open", "move", grasp.open_m))
        steps.climb("descend", -self._hover_m)
        steps.grip(FingerMove("grasp", "grasp", grasp.width_m), thing)
        steps.climb("lift", lift_m)
        return steps.planned()


def _breaks(planned: Planned, *codes: str) -> bool:
    return any(found.code in codes for found in planned.verdict.violations)
