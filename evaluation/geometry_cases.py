"""Seeded cells and motions that press on the collision check.

A grazing case bends a clear motion toward a colliding posture, and bisects on the envelope's own verdict. That gives
the boldest motion that it accepts and the mildest that it refuses, so any gap in the check is where the oracle looks.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope, Verdict
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, rotation_matrix
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import LineGoal, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.policy import KeepOut, Policy, PolicyError, bundled_policy_path, load_policy

COLLISION_CODES = {"KEEP_OUT", "FLOOR", "SELF_COLLISION", "CHECK_BUDGET"}

_BISECTIONS = 11
_PASS_S = 20.0
# Grazing passes go wherever the arm can, so for them only collisions may refuse.
_UNBOUNDED = {
    "workspace.box.min": [-1.4, -1.4, -1.0],
    "workspace.box.max": [1.4, 1.4, 1.5],
    "force.min_singular_value": 0.0,
    "motion.max_joint_step_rad": 6.0,
    "motion.max_tcp_speed_mps": 2.0,
    "motion.tracking_error_s": 0.0,
    "motion.stopping_time_s": 0.0,
}


class Case(NamedTuple):
    """A judged motion. `opening_m` is one of the openings that the verdict covers."""

    family: str
    policy: Policy
    trajectory: Trajectory
    conditions: Conditions
    opening_m: float
    verdict: Verdict


def cases(arm: Arm, rng: np.random.Generator, per_cell: int) -> Iterator[Case]:
    """Cases without end. The families take turns, each with a new cell."""
    usual, unbounded = load_policy(bundled_policy_path()), load_policy(bundled_policy_path(), overrides=_UNBOUNDED)
    while True:
        for family, make_zone in _ZONES.items():
            yield from _grazing(family, *_cell(unbounded, arm, rng, make_zone), arm, rng, per_cell)
        yield from _grazing("self", *_cell(with_zones(unbounded, [], floor_z_m=None), arm, rng), arm, rng, per_cell)
        yield from _grazing("bundled cell", *_cell(unbounded, arm, rng), arm, rng, per_cell)
        for make_zone in (_wall, _turned_box, _cylinder):
            yield from _near_zone_targets(*_cell(usual, arm, rng, make_zone), arm, rng, per_cell)


def with_zones(policy: Policy, zones: list[KeepOut], **workspace: Any) -> Policy:
    """The policy with other zones."""
    changed = policy.workspace.model_copy(update={"keep_out": tuple(zones), **workspace})
    return policy.model_copy(update={"workspace": changed})


def _place(rng: np.random.Generator) -> dict[str, Any]:
    turn = rng.normal(size=4)
    centre_m = rng.uniform((0.2, -0.45, 0.1), (0.65, 0.45, 0.75))
    return {"center": centre_m.tolist(), "orientation": (turn / np.linalg.norm(turn)).tolist()}


def _wall(rng: np.random.Generator) -> dict[str, Any]:
    return {**_place(rng), "size": [0.001, *rng.uniform(0.1, 0.5, 2).tolist()]}


def _turned_box(rng: np.random.Generator) -> dict[str, Any]:
    return {**_place(rng), "size": rng.uniform(0.005, 0.25, 3).tolist()}


def _cylinder(rng: np.random.Generator) -> dict[str, Any]:
    return {**_place(rng), "radius": math.exp(rng.uniform(-6.5, -2.0)), "height": rng.uniform(0.02, 0.5)}


def _sphere(rng: np.random.Generator) -> dict[str, Any]:
    return {"center": _place(rng)["center"], "radius": math.exp(rng.uniform(-6.5, -2.0))}


_ZONES = {"1 mm wall": _wall, "turned box": _turned_box, "cylinder": _cylinder, "sphere": _sphere}


def _cell(
    policy: Policy,
    arm: Arm,
    rng: np.random.Generator,
    make_zone: Callable[[np.random.Generator], dict[str, Any]] | None = None,
) -> tuple[Policy, Envelope]:
    while make_zone:
        changed = with_zones(
            policy, [*policy.workspace.keep_out, KeepOut.model_validate({"name": "it", **make_zone(rng)})]
        )
        try:
            envelope = Envelope(changed, arm)
        except PolicyError:
            continue
        # A zone that lands on the base exempts links that the oracle is not told of.
        if not any("zone it," in note for note in envelope.notes):
            return changed, envelope
    return policy, Envelope(policy, arm)


def _grazing(
    family: str, policy: Policy, envelope: Envelope, arm: Arm, rng: np.random.Generator, count: int
) -> Iterator[Case]:
    lower_rad, upper_rad = arm.lower_rad + 0.05, arm.upper_rad - 0.05
    home_rad = np.array(policy.robot.home_joint_positions)
    for _ in range(30 * count):
        if not count:
            return
        opening_m = rng.uniform(0.0, 0.08)
        conditions = Conditions(opening_m=(opening_m, opening_m))
        drawn = rng.uniform(lower_rad, upper_rad, (200, 7)) if family == "self" else rng.normal(home_rad, 0.6, (200, 7))
        drawn = np.clip(drawn, lower_rad, upper_rad)
        if family in _ZONES:
            joint_m = arm.body_poses(drawn)[rng.choice([4, 5, 7, 7]), :, :3, 3]
            drawn = drawn[np.linalg.norm(joint_m - policy.workspace.keep_out[-1].center_m, axis=1).argsort()]
        blocked = drawn[:20][~envelope.clear_postures(drawn[:20], conditions)]
        if not len(blocked):
            continue
        hit = blocked[rng.integers(min(len(blocked), 5))]
        broken = envelope.judge_posture(hit, conditions.opening_m)
        if family in _ZONES and not any(violation.detail.get("zone") == "it" for violation in broken):
            continue
        free = np.clip(hit + rng.normal(0, 0.3, (8, 7)), lower_rad, upper_rad)
        for middle in free[envelope.clear_postures(free, conditions)][:2]:
            room_rad = np.minimum(middle - lower_rad, upper_rad - middle)
            half = np.clip(rng.normal(0, 0.2, 7), -room_rad, room_rad)
            if not envelope.clear_postures(np.array([middle - half, middle + half]), conditions).all():
                continue
            if found := _boundary(envelope, arm, conditions, middle, half, hit - middle, cubic=rng.random() < 0.3):
                yield from (Case(family, policy, motion, conditions, opening_m, verdict) for motion, verdict in found)
                count -= 1
                break


def _boundary(
    envelope: Envelope, arm: Arm, conditions: Conditions, middle: Array, half: Array, bend: Array, *, cubic: bool
) -> list[tuple[Trajectory, Verdict]]:
    """The last accepted and the first refused pass, as its middle point is bent out of line."""

    def judged(share: float) -> tuple[Trajectory, Verdict]:
        positions = np.array([middle - half, middle + share * bend, middle + half])
        velocities = np.outer([0, 3 / _PASS_S, 0], half)
        times_s = np.array([0, 0.5, 1]) * _PASS_S
        motion = Trajectory(arm.joint_names, times_s, positions, velocities, None if cubic else 0 * positions)
        return motion, envelope.judge(motion, conditions)

    low, high, accepted, refused = 0.0, 1.0, judged(0.0), None
    if accepted[1].rejected:
        return []
    for _ in range(_BISECTIONS):
        share = (low + high) / 2
        attempt = judged(share)
        if attempt[1].rejected:
            high, refused = share, attempt
        else:
            low, accepted = share, attempt
    return [accepted, refused] if refused else [accepted]


def _near_zone_targets(
    policy: Policy, envelope: Envelope, arm: Arm, rng: np.random.Generator, count: int
) -> Iterator[Case]:
    """Chained plans of the built-in planner, to targets 2 to 8 cm from a zone."""
    pipeline, q = Pipeline(policy, arm, envelope), np.array(policy.robot.home_joint_positions)
    opening_m = float(rng.choice([0.0, 0.03, 0.08]))
    for _ in range(6 * count):
        zone = policy.workspace.keep_out[rng.choice([0, 1, 2, 2])]
        local_m, axis = rng.uniform(-1, 1, 3) * zone.half_size_m, rng.integers(3)
        local_m[axis] = rng.choice([-1, 1]) * (zone.half_size_m[axis] + rng.uniform(0.02, 0.08))
        target_m = zone.center_m + rotation_matrix(zone.xyzw) @ local_m
        if (target_m < policy.workspace.box.min).any() or (target_m > policy.workspace.box.max).any():
            continue
        goal = PoseGoal(tuple(target_m))
        is_near = math.dist(target_m, arm.tcp_pose(q)[:3, 3]) < policy.motion.max_cartesian_step_m
        request = PlanRequest(
            tuple(q), LineGoal((goal,)) if is_near and rng.random() < 0.5 else goal, 0.2, 0.2, 1.0, opening_m
        )
        try:
            plan = pipeline.plan(request)
        except PlanningError:
            continue
        yield Case("near-zone target", policy, plan.trajectory, plan.conditions, opening_m, plan.verdict)
        if not plan.verdict.rejected:
            q, count = plan.trajectory.positions_rad[-1], count - 1
        if not count:
            return
