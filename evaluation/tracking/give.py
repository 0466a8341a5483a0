"""How far the simulated arm gives way under a lasting push, in the direction in which it is softest."""

import itertools

import numpy as np

from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control import control
from evaluation.tracking.cells import moves


def give_mm(seed: int, postures: int) -> dict:
    """The tool's least and most displacement over postures all over the bundled cell, at its force limit."""
    policy = load_policy(bundled_policy_path())
    cell, force_n = Cell.for_policy(policy), policy.force.max_contact_force_n
    steady_m, peak_m = [], []
    for move in itertools.islice(moves(policy, cell.arm, np.random.default_rng(seed)), postures):
        compliance = np.array([_pushed(cell, move.start_rad, force_n * axis)[-1] for axis in np.eye(3)])
        softest = np.linalg.svd(compliance)[0][:, 0]
        pushes = (_pushed(cell, move.start_rad, sign * force_n * softest) for sign in (1, -1))
        distances_m = [np.linalg.norm(path_m, axis=1) for path_m in pushes]
        steady_m.append(max(each[-1] for each in distances_m))
        peak_m.append(max(each.max() for each in distances_m))
    spans = {"steady": steady_m, "peak": peak_m}
    return {"force_n": force_n} | {
        key: [round(1000 * float(pick(m)), 1) for pick in (min, max)] for key, m in spans.items()
    }


def _pushed(cell: Cell, start_rad, force_n):
    cell.reset()
    control(cell, {"op": "remove_obstacle", "name": "table"})
    cell.place(start_rad.tolist())
    control(cell, {"op": "trace"})
    control(cell, {"op": "push", "force_n": force_n.tolist()})
    cell.advance(0.6)
    path_m = cell.arm.tcp_pose(np.array(control(cell, {"op": "trace"})["positions_rad"]))[:, :3, 3]
    return path_m - path_m[0]
