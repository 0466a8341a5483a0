"""Plans a touch, and the end of a place that a touch has cut short."""

from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import FingerMove, opening_span_m
from armguard_mcp.errors import Refused
from armguard_mcp.planning.attempt import noted
from armguard_mcp.planning.requests import LineGoal, Planned, PlanRequest, PoseGoal
from armguard_mcp.planning.sequence import Plan, Steps, breaks

_SHORT_OF_LIMIT_M = 0.0005


def plan_touch(envelope: Envelope, plan: Plan, request: PlanRequest, distance_m: float) -> Planned:
    """A slow straight line, cut short where it would go too far past a touchable surface."""
    opening_m, notes = opening_span_m(envelope.arm, request.opening_m), []
    ahead = envelope.touch_limit_m(request.start_rad, replace(request.around, opening_m=opening_m))
    if ahead and distance_m > (limit_m := ahead[1] - _SHORT_OF_LIMIT_M):
        if limit_m < _SHORT_OF_LIMIT_M:
            raise Refused(f"the hand is as far past {ahead[0]} as a touch may go. Back off")
        distance_m = limit_m
        notes.append(f"the touch goes at most {limit_m:.3f} m, which is just past where the policy has {ahead[0]}")
    end_m = envelope.arm.tcp_pose(request.start_rad)[:3, 3] + distance_m * np.array(request.around.touching)
    goal = LineGoal((PoseGoal(tuple(end_m.tolist())),))
    planned = plan(replace(request, goal=goal, fingers_still=True))
    if breaks(planned, "OBJECT_COLLISION"):
        notes.append("a listed object is an obstacle, and cannot be touched: list_objects gives its pose and size")
    return noted(planned, *notes)


def plan_release(envelope: Envelope, plan: Plan, request: PlanRequest, width_m: float) -> Planned:
    """Open the fingers, and go straight to the end of the request's goal."""
    assert isinstance(request.goal, LineGoal)
    steps = Steps(envelope.arm, envelope, plan, request)
    steps.grip(FingerMove("release", "move", width_m))
    steps.line("retreat", request.goal.waypoints[-1].position_m - steps.tcp_pose[:3, 3])
    return steps.planned()
