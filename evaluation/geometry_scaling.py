"""What a check costs in CPU time, and how that grows with the zones and the waypoints."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import LineGoal, PlanRequest, PoseGoal
from armguard_mcp.policy import KeepOut, Policy
from evaluation.geometry_cases import with_zones

_ROUNDS = 7


def measure_costs(policy: Policy, arm: Arm, rng: np.random.Generator) -> dict[str, float]:
    """Mean CPU times [ms] over moves of 10 cm from home, each the best of a few rounds."""
    home = policy.robot.home_joint_positions
    tcp_m = arm.tcp_pose(home)[:3, 3]
    steps = rng.normal(size=(20, 3))
    targets_m = tcp_m + 0.1 * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    requests = [PlanRequest(home, PoseGoal(tuple(target)), 0.1, 0.1) for target in targets_m]
    envelope = Envelope(policy, arm)
    pipeline = Pipeline(policy, arm, envelope)
    moves = [pipeline.plan(request).trajectory for request in requests]
    work: dict[str, list[Callable[[], object]]] = {
        "judge": [partial(envelope.judge, move, Conditions()) for move in moves],
        "clearances_at": [partial(envelope.clearances_at, move.positions_rad[-1], 0.08) for move in moves],
    }
    for count in (20, 200):
        crowded = with_zones(policy, _scattered_zones(count, rng))
        planner = Pipeline(crowded, arm)
        work[f"plan, {count} zones"] = [partial(planner.plan, request) for request in requests]
    for count in (5, 50):
        angles = np.linspace(0, 2 * np.pi, count + 1)[1:]
        ring = [PoseGoal(tuple(tcp_m + 0.04 * np.array([1 - np.cos(a), np.sin(a), 0]))) for a in angles]
        work[f"plan, {count} waypoints"] = [partial(pipeline.plan, PlanRequest(home, LineGoal(tuple(ring)), 0.1, 0.1))]
    for count in (200, 2000):
        work[f"judge, {count} points"] = [
            partial(envelope.judge, _resampled(move, count), Conditions()) for move in moves[:3]
        ]
    rounds = [{name: _mean_cpu_ms(calls) for name, calls in work.items()} for _ in range(_ROUNDS)]
    return {name: round(min(costs[name] for costs in rounds), 3) for name in work}


def growth(costs_ms: dict[str, float]) -> dict[str, float]:
    """The cost of ten times as much, as a multiple."""
    steps = {"zones": ("plan", 20), "waypoints": ("plan", 5), "points": ("judge", 200)}
    return {
        what: round(costs_ms[f"{call}, {10 * count} {what}"] / costs_ms[f"{call}, {count} {what}"], 2)
        for what, (call, count) in steps.items()
    }


def _scattered_zones(count: int, rng: np.random.Generator) -> list[KeepOut]:
    """Small boxes within reach, outside the space that the moves use."""
    centres_m = rng.uniform((-0.7, -0.7, 0.05), (0.8, 0.7, 0.9), (10 * count, 3))
    centres_m = centres_m[(np.abs(centres_m[:, 1]) > 0.3) | (centres_m[:, 0] > 0.58)][:count]
    return [KeepOut(name=f"box{i}", center=tuple(c), size=(0.05, 0.05, 0.05)) for i, c in enumerate(centres_m.tolist())]


def _resampled(move: Trajectory, count: int) -> Trajectory:
    times_s = np.linspace(0.0, move.duration_s, count)
    return Trajectory(move.joint_names, times_s, *move.sample(times_s))


def _mean_cpu_ms(calls: list[Callable[[], object]]) -> float:
    start_s = time.process_time()
    for call in calls:
        call()
    return 1000 * (time.process_time() - start_s) / len(calls)
