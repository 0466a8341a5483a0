"""Executes near-zone plans at full speed, disturbs them, and has the oracle measure what the arm really did."""

import asyncio
import itertools
from dataclasses import dataclass

import numpy as np

from armguard_mcp.contract.wire import Failure
from armguard_mcp.model.trajectory import Trajectory
from evaluation.motions import OPENING_M, moving_links, obstacle_ahead, planned_path, top_speed_mps
from evaluation.oracle import Oracle
from evaluation.tracking.cells import NEAR_M, moves, policy_changes, toward
from support.actuations import approved
from support.agent import eventually
from support.skipping import on_a_skipping_bench

_EXEMPT = {("fr3_link1", "floor")}  # it only turns about the vertical, at a fixed height


@dataclass(frozen=True)
class Disturbance:
    """What is done to a motion shortly before it comes closest. A push lasts to the end unless it has a duration."""

    name: str
    stop: bool = False
    obstacle_n_per_m: float = 0.0
    push_n: float = 0.0
    push_s: float | None = None
    divert: bool = False


NONE = Disturbance("none")
# By whether the zones are marked `people`.
CELLS = {
    False: (
        NONE,
        Disturbance("stop", stop=True),
        Disturbance("soft obstacle", obstacle_n_per_m=2000.0),
        NONE,
        Disturbance("stiff obstacle", obstacle_n_per_m=50_000.0),
    ),
    True: (
        NONE,
        Disturbance("push of 23 N", push_n=23.0),
        Disturbance("push of 23 N, stop", push_n=23.0, stop=True),
        Disturbance("blow of 40 N", push_n=40.0, push_s=0.05),
        Disturbance("diverted", divert=True),
    ),
}


@dataclass(frozen=True)
class Run:
    """`clearance_m` is the oracle's. `off_path_m` is the tool's furthest from the planned path."""

    people: bool
    disturbance: Disturbance
    clearance_m: float
    off_path_m: float
    speed_mps: float
    too_fast: bool
    completed: bool
    outcome: str

    @property
    def false_stop(self) -> bool:
        return self.disturbance is NONE and not self.completed


def run_cell(count: int, seed: int, *, people: bool) -> list[Run]:
    async def work(bench):
        runner = _Runner(bench, seed, people)
        return [await runner.run(each) for each in itertools.islice(itertools.cycle(CELLS[people]), count)]

    return on_a_skipping_bench(policy_changes(people=people), work)


class _Runner:
    def __init__(self, bench, seed: int, people: bool) -> None:
        self._bench, self._policy, self._arm, self._people = bench, bench.policy, bench.robot.cell.arm, people
        self._oracle = Oracle(self._arm.urdf.xml, self._arm.joint_names, ())
        self._rng = np.random.default_rng([seed, 0])
        self._moves = moves(bench.policy, self._arm, np.random.default_rng([seed, 1]))

    async def run(self, disturbance: Disturbance) -> Run:
        bench = self._bench
        move, plan, path, closest, at_s = await self._near_zone_plan(disturbance)
        bench.sim("trace")
        call = bench.start(approved(bench, "execute_plan", plan_id=plan["plan_id"]))
        await eventually(lambda: call.done() or bench.robot.cell.controller.goal)
        assert not call.done(), f"the plan was not executed: {call.result()}"
        await asyncio.sleep(at_s)
        await self._disturb(disturbance, move, closest.zone)
        result = await call
        await bench.settle()
        bench.sim("end_pushes")
        await bench.settle()
        trace = bench.sim("trace", on=False)

        positions_rad = np.array(trace["positions_rad"])
        recorded = Trajectory(self._arm.joint_names, np.arange(len(positions_rad), dtype=float), positions_rad)
        clearance = self._oracle.to_zones(recorded, OPENING_M, self._policy, _EXEMPT, closest.margin_m + NEAR_M)
        planned_m = self._tcp_m(path.sample(np.linspace(0, path.duration_s, 1000))[0])
        off_path_m = max(np.linalg.norm(planned_m - each, axis=1).min() for each in self._tcp_m(positions_rad[::5]))
        speed_mps, is_error = top_speed_mps(self._arm, trace), isinstance(result, Failure)
        # Whoever pushes or steers the arm can move it as fast as they like.
        too_fast = speed_mps > self._policy.motion.max_tcp_speed_mps and not (disturbance.push_n or disturbance.divert)
        ending = not is_error and result["status"] == "completed", result.error if is_error else result["message"]
        return Run(self._people, disturbance, clearance.distance_m, float(off_path_m), speed_mps, too_fast, *ending)

    async def _near_zone_plan(self, disturbance: Disturbance):
        """Return a plan with its closest approach to a zone, and when to disturb it. An obstacle is put now."""
        bench = self._bench
        for move in self._moves:
            await bench.start_over(move.start_rad)
            goal = move.goal_rad.tolist()
            plan = await bench.call("plan_to_joints", joint_positions=goal, velocity_scaling=1, acceleration_scaling=1)
            if isinstance(plan, Failure) or not plan["executable"]:
                continue
            closest = bench.kernel.plans.find(plan["plan_id"]).certificate.verdict.nearest_zone
            if closest.distance_m > closest.margin_m + NEAR_M:
                continue
            path, at_s = await planned_path(bench, plan), max(closest.time_s - self._rng.uniform(0.05, 0.8), 0.05)
            if disturbance.obstacle_n_per_m:
                link = self._rng.choice(list(moving_links(self._arm))[2:])
                if (corners := obstacle_ahead(bench, path, link, at_s)) is None:
                    continue
                bench.sim("obstacle", **corners, stiffness_n_per_m=disturbance.obstacle_n_per_m)
                await bench.settle()
            return move, plan, path, closest, at_s
        raise AssertionError("the moves have no end")

    async def _disturb(self, disturbance: Disturbance, move, zone: str) -> None:
        bench = self._bench
        state = bench.sim("state")
        if disturbance.push_n:
            direction = toward(self._policy, zone, np.array(state["tcp_position_m"]))
            lasting = {"duration_s": disturbance.push_s} if disturbance.push_s else {}
            bench.sim("push", force_n=(disturbance.push_n * direction).tolist(), **lasting)
        if disturbance.divert and state["goal_id"]:
            self._divert(np.array(state["positions_rad"]), move.into_rad)
        if disturbance.stop:
            # A stop holds the arm where it is, so under a push the worst moment is when it has given way most.
            await asyncio.sleep(0.15 if disturbance.push_n else 0)
            await bench.call("stop_motion")

    def _divert(self, here_rad, into_rad) -> None:
        """Another node steers the arm into the zone through the controller's topic, with the tool at the speed cap."""
        line_m = self._tcp_m(np.linspace(here_rad, into_rad, 50))
        tcp_s = 49 * np.linalg.norm(np.diff(line_m, axis=0), axis=1).max() / self._policy.motion.max_tcp_speed_mps
        joint_s = (np.abs(into_rad - here_rad) / (0.3 * self._arm.max_velocity_radps)).max()
        duration_s = 1.5 * max(tcp_s, joint_s)  # a cubic peaks at 1.5 times its mean speed
        self._bench.sim("foreign_goal", positions_rad=into_rad.tolist(), duration_s=duration_s, via="topic")

    def _tcp_m(self, positions_rad):
        return self._arm.tcp_pose(positions_rad)[:, :3, 3]
