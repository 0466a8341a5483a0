"""How the simulated FR3 follows, stops and gives way with no guard, and what a step of its physics costs."""

import argparse
import json
import time

import numpy as np

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.picture import Figure
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, PlanRequest
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.sim.cell import STEP_S, Cell
from armguard_mcp.sim.control import control
from armguard_mcp.sim.goal import Ticket
from armguard_mcp.sim.trajectory_controller import GoalTolerances
from support.envelopes import at

SHARES = (0.1, 0.33, 0.67, 1.0)  # of the policy's caps on speed; the acceleration goes with them
LOADS_KG = (0.0, 1.0, 3.0)
PUSH_N = 20.0
_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


class Rig:
    """The bundled cell with no table, and perhaps an undeclared load in the hand."""

    def __init__(self, policy, load_kg):
        self.cell = cell = Cell.for_policy(policy)
        for name in [name for name in cell.things.by_name if name != "red_cube" or not load_kg]:
            self.send("remove_object", name=name)
        self.send("remove_obstacle", name="table")
        if load_kg:
            self.send("place_object", name="red_cube", mass_kg=load_kg)
            cell.place(at(0.45, -0.08, 0.025).tolist())
            cell.hand.start(Ticket(), GripperCommand("grasp", 0.05, 0.1, 70.0, 0.005, 0.005))
            cell.settle()
        self._figure = Figure(cell.arm)
        vertices = [part.triangles.reshape(-1, 3) for part in self._figure.parts]
        self._points = np.array([np.insert(own[(_CORNERS @ own.T).argmax(axis=1)], 3, 1, 1).T for own in vertices])

    def send(self, op, **fields):
        return control(self.cell, {"op": op, **fields})

    def points_m(self, postures_rad):
        """Eight outer corners of each link, as (points, postures, xyz)."""
        placed = self._figure.poses(np.asarray(postures_rad))[..., :3, :] @ self._points[:, None]
        return placed.transpose(0, 3, 1, 2).reshape(-1, len(postures_rad), 3)

    def start(self, trajectory):
        self.cell.settle(2)
        self.cell.place(trajectory.positions_rad[0].tolist())
        self.cell.settle(2)
        self.cell.controller.follow(Ticket(), trajectory, GoalTolerances())

    def run(self, duration_s):
        """The posture at every step, from now until so long from now."""
        postures = [self.cell.dynamics.positions_rad]
        for _ in range(round(duration_s / STEP_S)):
            self.cell.advance(STEP_S)
            postures.append(self.cell.dynamics.positions_rad)
        return np.array(postures)

    def follow(self, trajectory):
        self.start(trajectory)
        postures = self.run(trajectory.duration_s + 0.8)
        times_s = (np.arange(len(postures)) * STEP_S).clip(max=trajectory.duration_s)
        truth_m, wanted_m = self.points_m(postures), self.points_m(trajectory.sample(times_s)[0])
        lags_m = np.linalg.norm(truth_m - wanted_m, axis=2)
        worst = np.argsort(lags_m.max(axis=1))[-12:]
        end_m, last_m = wanted_m[:, -1], wanted_m[:, -1] - wanted_m[:, len(postures) * 3 // 4 - 150]
        onward = last_m / np.linalg.norm(last_m, axis=1, keepdims=True).clip(1e-9)
        return {
            "commanded_mps": _top_speed_mps(wanted_m),
            "speed_ratio": _top_speed_mps(truth_m) / _top_speed_mps(wanted_m),
            "off_path_mm": 1000 * max(_farthest_from_m(truth_m[index, ::4], wanted_m[index]) for index in worst),
            "off_setpoint_mm": 1000 * lags_m.max(),
            "overshoot_mm": 1000 * ((truth_m - end_m[:, None]) @ onward[..., None]).max(),
            "off_at_rest_mm": 1000 * lags_m[:, -1].max(),
        }

    def cancel(self, trajectory):
        """Cancel half-way, where the arm is fastest."""
        self.start(trajectory)
        self.cell.advance(trajectory.duration_s / 2)
        canceled_s = self.cell.clock.time_s
        self.cell.controller.cancel(None)
        points_m = self.points_m(self.run(1.2))
        return {
            "stop_mm": 1000 * np.linalg.norm(points_m - points_m[:, :1], axis=2).max(),
            "stop_s": (self.cell.clock.time_s if self.cell.moving else self.cell.standstill["time_s"]) - canceled_s,
        }

    def push(self, posture_rad):
        """Push the tool where the controller's gains make it softest."""
        jacobian = self.cell.arm.jacobian(posture_rad)[:3]
        softest = np.linalg.eigh(jacobian / [600, 600, 600, 600, 250, 150, 50] @ jacobian.T)[1][:, -1]
        self.cell.settle(2)
        self.cell.place(posture_rad.tolist())
        self.send("push", force_n=(PUSH_N * softest).tolist())
        points_m = self.points_m(self.run(1.2))
        self.send("end_pushes")
        gave_mm = 1000 * np.linalg.norm(points_m - points_m[:, :1], axis=2).max(axis=0)
        return {"lasting_mm_per_n": gave_mm[-1] / PUSH_N, "peak_mm_per_n": gave_mm.max() / PUSH_N}

    def residuals(self, trajectory):
        """The most by which the sensors' readings change in free motion."""
        self.start(trajectory)
        sensors, readings = self.cell.sensors, []
        for _ in range(round(trajectory.duration_s / STEP_S)):
            readings.append(sensors.wrench_in_base(0.0).values + sensors.joint_torques(0.0).values)
            self.cell.advance(STEP_S)
        readings = np.array([each for each in readings if any(each[:6])])
        changes = readings - readings[0]
        return {
            "force_n": np.linalg.norm(changes[:, :3], axis=1).max(),
            "torque_nm": np.linalg.norm(changes[:, 3:6], axis=1).max(),
            "joint_torque_nm": np.abs(changes[:, 6:]).max(),
        }

    def cost(self, trajectory):
        self.start(trajectory)
        began_s = time.thread_time()
        self.cell.advance(trajectory.duration_s)
        return {"cpu_ms_per_simulated_s": 1000 * (time.thread_time() - began_s) / trajectory.duration_s}


def _top_speed_mps(points_m):
    return np.linalg.norm(np.diff(points_m, axis=1), axis=2).max() / STEP_S


def _farthest_from_m(points_m, path_m):
    squares = (points_m**2).sum(axis=1)[:, None] - 2 * points_m @ path_m.T + (path_m**2).sum(axis=1)
    return np.sqrt(max(squares.min(axis=1).max(), 0.0))


def plans(policy, arm, share, count, seed):
    """Seeded joint moves that the envelope accepts."""
    rng, pipeline, motion, found = np.random.default_rng(seed), Pipeline(policy, arm), policy.motion, []
    scalings = share * motion.max_velocity_scaling, share * motion.max_acceleration_scaling
    while len(found) < count:
        start = rng.normal(policy.robot.home_joint_positions + np.array([0, 0.6, 0, 0.3, 0, 0.4, 0]), 0.35)
        goal = JointGoal(tuple((start + rng.normal(0, 0.2, 7)).tolist()))
        planned = pipeline.plan(PlanRequest(tuple(start.tolist()), goal, *scalings, share, 0.08))
        if not planned.verdict.rejected and arm.tcp_pose(planned.trajectory.positions_rad)[:, 2, 3].min() > 0.15:
            found.append(planned.trajectory)
    return found


def _summary(rows):
    return {key: np.percentile([row[key] for row in rows], [50, 100]).round(3).tolist() for key in rows[0]}


def main(argv):
    parser = argparse.ArgumentParser(prog="scripts/eval physics", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plans", type=int, default=30, help="for each row (default: %(default)s)")
    options = parser.parse_args(argv)
    if options.plans < 1:
        parser.error("--plans must be at least 1")
    policy, report = load_policy(bundled_policy_path()), {}
    for load_kg in LOADS_KG:
        rig = Rig(policy, load_kg)
        for share in SHARES[-1:] if load_kg else SHARES:
            paths = plans(policy, rig.cell.arm, share, options.plans, options.seed)
            rows = [rig.follow(path) | rig.cancel(path) for path in paths]
            if share == 1:
                rows = [row | rig.residuals(path) | rig.cost(path) for row, path in zip(rows, paths, strict=True)]
            report[f"{load_kg:g} kg at {share:.0%} of the caps"] = _summary(rows)
        if not load_kg:
            report[f"a push of {PUSH_N:g} N"] = _summary([rig.push(path.positions_rad[0]) for path in paths])
        if rig.cell.manager.reflex or bool(load_kg) != bool(rig.cell.things.held):
            raise SystemExit(f"with {load_kg:g} kg the arm tripped its reflex or lost its load")
    if options.json:
        print(json.dumps(report, indent=1))
    else:
        for title, figures in report.items():
            print(f"{title} (median, most)", *(f"  {key}: {a:g}, {b:g}" for key, (a, b) in figures.items()), sep="\n")
    return 0
