"""Plans a touch, a pick and a place. The tool's approach axis is the z axis of the TCP."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import OPENING_TOLERANCE_M, FingerMove, opening_span_m
from armguard_mcp.errors import Refused
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import corners_m, finger_axis, object_label, span_m
from armguard_mcp.model.rotations import Array, rotation_matrix
from armguard_mcp.planning.attempt import noted, rank
from armguard_mcp.planning.requests import LineGoal, Planned, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.planning.sequence import Steps
from armguard_mcp.policy import Policy

HOVER_M = 0.06
"""The length of the straight legs down to an object and up from it."""
RELEASE_GAP_M = 0.002
"""A held thing is let go this far above its place, so that a small error does not press it into its support."""

_SHORT_LIFT_M = 0.025  # for a pick that would otherwise pass the cap on joint travel
_GRASP_DEPTH_M = 0.02
_LEAST_DEPTH_M = 0.004
_ROOM_M = 0.024  # by how much the open fingers are wider than the object
_LEAST_ROOM_M = 0.004
_INSIDE_BOX_M = 0.003  # so that an arm that sags at the grasp is still in the workspace box
_SHORT_OF_LIMIT_M = 0.0005
_DOWN, _FORWARD = np.array([0.0, 0.0, -1.0]), np.array([0.0, 0.0, 1.0])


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
        """From above, across whichever pair of sides is the lesser turn away, or else the other."""
        plans, errors = [], []
        for pose, width_m in self._grasps(self._arm.tcp_pose(request.start_rad), thing):
            open_m = max(min(width_m + _ROOM_M, self._widest_m), 0.0 if may_narrow else request.opening_m or 0.0)
            pick_at = partial(self._pick_at, request, thing, pose, width_m, open_m)
            try:
                plans.append(pick_at(self._hover_m))
                if _breaks(plans[-1], "STEP_TOO_LARGE"):
                    plans[-1] = pick_at(min(_SHORT_LIFT_M, self._hover_m))
            except PlanningError as error:
                errors.append(error)
            if plans and not plans[-1].verdict.rejected:
                break
        if not plans:
            raise errors[0]
        best = min(plans, key=rank)
        if _breaks(best, "STEP_TOO_LARGE"):
            return noted(best, "move above the object with plan_to_pose first, then pick")
        if _breaks(best, "OBJECT_COLLISION"):
            return noted(best, "a pick comes from above: first move whatever lies on the object or close beside it")
        return best

    def place(self, request: PlanRequest, centre_m: tuple[float, ...]) -> Planned:
        """From above, with the held thing turned as it is now."""
        held, steps = request.around.held, self._set_out(request)
        assert held and request.opening_m is not None
        pose = steps.tcp_pose
        pose[:3, 3] = centre_m - pose[:3, :3] @ held.position_m
        half_m = centre_m[2] - corners_m(held.placed(pose))[:, 2].min()
        pose[2, 3] += RELEASE_GAP_M + self._hover_m
        steps.travel("carry", pose)
        steps.climb("lower", -self._hover_m)
        steps.grip(FingerMove("release", "move", min(request.opening_m + _ROOM_M, self._widest_m)))
        steps.climb("retreat", self._hover_m)
        planned = steps.planned()
        if held.name is not None and _breaks(planned, "OBJECT_COLLISION", "FLOOR"):
            return noted(planned, f"position is the object's centre: {half_m:.3f} m above the top of what it stands on")
        return planned

    def _set_out(self, request: PlanRequest, *, is_low: bool = False) -> Steps:
        steps = Steps(self._arm, self._envelope, self._plan, request)
        if is_low or not steps.is_in_the_open():
            steps.climb("rise", self._hover_m)
        return steps

    def _pick_at(
        self, request: PlanRequest, thing: SceneObject, pose: Array, width_m: float, open_m: float, lift_m: float
    ) -> Planned:
        # From below the object's top, the direct way to above it leads through it, and a detour is a large motion.
        is_low = bool(0 < corners_m(thing)[:, 2].max() - self._arm.tcp_pose(request.start_rad)[2, 3] < self._hover_m)
        steps, above = self._set_out(request, is_low=is_low), pose.copy()
        above[2, 3] += self._hover_m
        steps.travel("approach", above)
        if abs(open_m - (request.opening_m or 0.0)) > OPENING_TOLERANCE_M / 2:
            steps.grip(FingerMove("open", "move", open_m))
        steps.climb("descend", -self._hover_m)
        steps.grip(FingerMove("grasp", "grasp", width_m), thing)
        steps.climb("lift", lift_m)
        return steps.planned()

    def _grasps(self, tcp_pose: Array, thing: SceneObject) -> list[tuple[Array, float]]:
        """The TCP's pose and the object's width for each way to grasp it."""
        axis, gripper = finger_axis(self._arm), self._policy.gripper
        if axis is None or gripper is None or abs(axis @ _FORWARD) > 0.01:
            raise Refused("a pick needs a parallel gripper in the URDF, with its fingers along the z axis of the TCP")
        top_m = float(corners_m(thing)[:, 2].max())
        height_m = max(thing.position_m[2], top_m - _GRASP_DEPTH_M, self._policy.workspace.box.min[2] + _INSIDE_BOX_M)
        in_tcp = np.array([axis, _FORWARD, np.cross(axis, _FORWARD)])
        now, grasps = tcp_pose[:3, :3] @ axis, []
        sides = sorted(rotation_matrix(thing.xyzw).T, key=lambda side: abs(side[2]))[:2]
        for side in sorted(sides, key=lambda side: -abs(side @ now)):
            across = np.array([side[0], side[1], 0.0]) * math.copysign(1 / math.hypot(*side[:2]), side @ now)
            pose = np.eye(4)
            pose[:3, :3] = np.array([across, _DOWN, np.cross(across, _DOWN)]).T @ in_tcp
            pose[:3, 3] = *thing.position_m[:2], min(height_m, top_m - _LEAST_DEPTH_M)
            grasps.append((pose, float(np.ptp(span_m(self._arm, pose, thing)))))
        widest_m = self._widest_m - _LEAST_ROOM_M
        if fitting := [(pose, width_m) for pose, width_m in grasps if gripper.min_width_m <= width_m <= widest_m]:
            return fitting
        raise Refused(
            f"{object_label(thing.name)} is {grasps[0][1]:.3f} by {grasps[1][1]:.3f} m across, and the fingers take "
            f"{gripper.min_width_m:g} to {widest_m:g} m"
        )


def _breaks(planned: Planned, *codes: str) -> bool:
    return any(found.code in codes for found in planned.verdict.violations)
