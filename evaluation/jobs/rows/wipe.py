"""10 cm at 5 N, in any direction, on a board that is 3 mm higher or lower than the policy has it, and tilted 1°.

The force is the simulator's true one on the board's normal, from 1 mm after the first waypoint to 1 mm before the last.
"""

import math

import numpy as np

from armguard_mcp.model.rotations import rotation_matrix
from evaluation.jobs.job import Cell, Job
from support.agent import point
from support.envelopes import fr3

LENGTH_M, FORCE_N, TOP_M = 0.1, 5.0, 0.04
BOARD = {"name": "board", "min": [0.27, -0.35, 0.0], "max": [0.72, 0.3, TOP_M]}
_ENDS_M = 0.001


def build(rng):
    centre_m, (heading_rad, slope_rad) = rng.uniform((0.38, -0.25), (0.6, 0.2)), rng.uniform(0, math.tau, 2)
    half_m = LENGTH_M / 2 * np.array([math.cos(heading_rad), math.sin(heading_rad)])
    board = {
        "name": "board",
        "position": [*centre_m.tolist(), TOP_M - 0.015 + float(rng.choice((-0.003, 0.003)))],
        "size": [0.2, 0.2, 0.03],
        "roll_rad": math.radians(1) * math.cos(slope_rad),
        "pitch_rad": math.radians(1) * math.sin(slope_rad),
        "friction": rng.uniform(0.2, 0.7),
        "stiffness_n_per_m": rng.uniform(5_000, 50_000),
        "fixed": True,
        "listed": False,
    }
    return Cell([board], brief={"ends_m": [(centre_m - half_m).tolist(), (centre_m + half_m).tolist()]})


async def work(client, ends_m):
    await client.request_job("wipe the board")
    await client.do("plan_slide", waypoints=[point(x, y, TOP_M) for x, y in ends_m], force_n=FORCE_N)


def judge(trial):
    (first_m, last_m), normal = (
        np.array(trial.cell.brief["ends_m"]),
        rotation_matrix(trial.after["board"]["xyzw"])[:, 2],
    )
    along = (last_m - first_m) / LENGTH_M
    forces_n = np.abs([np.dot(each.get("board", (0, 0, 0)), normal) for each in trial.trace["forces_by_n"]])
    path_m = fr3().tcp_pose(trial.trace["positions_rad"])[:, :2, 3] - first_m
    gone_m, is_held = path_m @ along, np.abs(forces_n - FORCE_N) <= 2.5
    landed = int(is_held.argmax())
    arrivals = landed + np.flatnonzero(gone_m[landed:] >= LENGTH_M - _ENDS_M)
    trial.require(is_held.any() and len(arrivals), "the hand did not wipe to the end")
    if trial.misses:
        return
    trial.measure("late_start_mm", 1000 * gone_m[landed], 3.0)
    wipe = slice(landed + int(np.argmax(gone_m[landed:] >= _ENDS_M)), arrivals[0] + 1)
    trial.measure("force_error_n", np.abs(forces_n[wipe] - FORCE_N).max(), 2.5)
    trial.measure("aside_mm", 1000 * np.abs(path_m[wipe] @ (-along[1], along[0])).max(), 10.0)
    trial.measure("peak_n", forces_n.max(), 2 * FORCE_N)


POLICY = {"workspace.keep_out": [BOARD], "workspace.touchable": ["board"]}
JOB = Job("Wipe 10 cm at 5 N", 6, build, work, judge, policy=POLICY, traced=True, sim_speed=4.0)
