"""NEAR_PEOPLE, LOAD_TILT, TILT_LIMIT and PAST_COLLISION: what is clear of every margin, yet deserves a look."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armguard_mcp.contract.shapes import Clearance, Violation
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.scene import Berth, Pair
from armguard_mcp.envelope.sweep import Sweep
from armguard_mcp.envelope.verdict import Conditions, at_time, xyz
from armguard_mcp.envelope.world import CollisionWorld
from armguard_mcp.model.geometry import Link, Opening
from armguard_mcp.model.objects import HIT_RADIUS_M, Hit
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.payload import tilt_rad
from armguard_mcp.model.proximity import Budget, DistanceQuery
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.policy import Policy

# A path that keeps its distance, or its tilt, wavers by about this much. Its end may not, or small steps would add up.
_WAVER_M, _WAVER_RAD = 0.001, 0.005
_ROUNDING_M, _ROUNDING_RAD = 1e-4, 1e-4
# A path leaves people if it gains this share of its length in distance from them.
_LEAVING = 0.3


def people_violations(
    policy: Policy,
    world: CollisionWorld,
    sweep: Sweep,
    opening_m: Opening,
    clearances: Mapping[Berth, Clearance],
    budget: Budget,
) -> list[Violation]:
    """NEAR_PEOPLE for each zone of people that the arm comes near, unless it only leaves."""
    violations = []
    for berth, closest in clearances.items():
        near_m = berth.margin_m + policy.approval.near_people_m
        if not berth.people_in or closest.distance_m >= near_m:
            continue
        start_m, end_m = (
            world.collisions.contacts(Sweep(sweep.arm, np.zeros(1), sweep.positions_rad[[knot]]), opening_m, budget)
            .clearances.get(berth, closest)
            .distance_m
            for knot in (0, -1)
        )
        length_m = float(np.linalg.norm(np.diff(sweep.tcp_m, axis=0), axis=1).sum())
        leaves = end_m >= near_m or end_m - start_m > max(_LEAVING * length_m, _WAVER_M)
        if not leaves or closest.distance_m < start_m - 4 * _WAVER_M:
            message = (
                f"{closest.link} comes within {1000 * closest.distance_m:.0f} mm of zone {closest.zone}"
                f"{at_time(closest.time_s)}, where people may be. A path that stays {1000 * near_m:.0f} mm from it "
                "needs no approval for this."
            )
            detail: dict[str, Any] = {"zone": closest.zone, "link": closest.link, "time_s": closest.time_s}
            violations += report("NEAR_PEOPLE", message, clearance_m=closest.distance_m, limit=near_m, **detail)
    return violations


def tilt(policy: Policy, sweep: Sweep, conditions: Conditions) -> tuple[float, list[Violation]]:
    """How far the load tilts from how it was picked. One that is tilted already may stay so, or be righted."""
    held, up, limits = conditions.held, conditions.held_up, policy.gripper
    if held is None or up is None or limits is None:
        return 0.0, []
    tilts_rad = tilt_rad(sweep.poses[-1] @ sweep.arm.tcp_offset, up)
    most_rad, time_s = float(tilts_rad.max()), float(sweep.times_s[tilts_rad.argmax()])
    for code, limit_rad in (("TILT_LIMIT", limits.max_tilt_rad or math.inf), ("LOAD_TILT", limits.soft_tilt_rad)):
        ends_worse = tilts_rad[-1] > max(limit_rad, tilts_rad[0] + _ROUNDING_RAD)
        if ends_worse or most_rad > max(limit_rad, tilts_rad[0] + _WAVER_RAD):
            message = (
                f"The load, {held.label}, tilts {math.degrees(most_rad):.0f}° from how it was picked{at_time(time_s)}. "
                f"Up to {math.degrees(limit_rad):.0f}° {'is allowed' if code == 'TILT_LIMIT' else 'needs no approval'}."
            )
            return most_rad, report(code, message, value=most_rad, limit=limit_rad, time_s=time_s)
    return most_rad, []


def hit_violations(
    world: CollisionWorld, sweep: Sweep, opening_m: Opening, conditions: Conditions, budget: Budget
) -> list[Violation]:
    """PAST_COLLISION for each remembered place that a link comes near, and nearer than it starts."""
    violations = []
    for hit in conditions.hits:
        for link in reversed(world.scene.links):
            if (least_m := hit_distance_m(hit, link, sweep.poses, opening_m, budget)) == HIT_RADIUS_M:
                continue
            start_m, end_m = (hit_distance_m(hit, link, sweep.poses[:, [knot]], opening_m, budget) for knot in (0, -1))
            if least_m < start_m - _WAVER_M or end_m < start_m - _ROUNDING_M:
                message = (
                    f"{link.name} passes {xyz(hit.position_m)} m, where {hit.link} hit something at {hit.at}. An "
                    "operator who has cleared that place can say so with `armguard forget-collisions`."
                )
                violations += report("PAST_COLLISION", message, link=link.name, position=list(hit.position_m))
                break
    return violations


def hit_distance_m(hit: Hit, link: Link, poses: Array, opening_m: Opening, budget: Budget) -> float:
    """How close a link comes to the middle of a remembered place, if that is under `HIT_RADIUS_M`."""
    pair = Pair(link, Obstacle("", pose_matrix(hit.position_m)))
    approach = pair.approach(poses, opening_m, DistanceQuery(HIT_RADIUS_M, HIT_RADIUS_M, slack=0.0), budget)
    return approach.distance_m if approach else HIT_RADIUS_M
