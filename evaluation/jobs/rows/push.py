"""A box of 0.1 to 1.2 kg, turned any way, is pushed 5 cm in any direction. Another stands 25 cm away."""

import math

import numpy as np

from evaluation.jobs.job import Cell, Job
from support.agent import point

DISTANCE_M = 0.05


def build(rng):
    centre_m, size_m = rng.uniform((0.4, -0.2), (0.58, 0.15)), rng.uniform((0.05, 0.05, 0.04), (0.12, 0.12, 0.1))
    heading_rad = rng.uniform(0, math.tau)
    along = np.array([math.cos(heading_rad), math.sin(heading_rad)])
    box = {
        "name": "box",
        "position": [*centre_m.tolist(), float(size_m[2] / 2)],
        "size": size_m.tolist(),
        "yaw_rad": rng.uniform(-math.pi, math.pi),
        "mass_kg": rng.uniform(0.1, 1.2),
        "friction": rng.uniform(0.3, 0.6),
    }
    other = {"name": "cube", "position": [*(centre_m + 0.25 * along).tolist(), 0.02], "size": [0.04] * 3}
    return Cell([box, other], brief={"offset_m": (DISTANCE_M * along).tolist()}, pushed=("box",))


async def work(client, offset_m):
    await client.request_job("push the box")
    await client.do("plan_push", object="box", offset=point(*offset_m, 0))


def judge(trial):
    before, after = trial.before["box"], trial.after["box"]
    goal_m = np.add(before["position_m"], [*trial.cell.brief["offset_m"], 0.0])
    trial.measure("error_mm", 1000 * math.dist(after["position_m"], goal_m), 5.0)
    # The plan allows for a turn of 0.1 rad.
    trial.measure("turn_deg", math.degrees(2 * math.acos(min(abs(np.dot(before["xyzw"], after["xyzw"])), 1.0))), 5.7)


JOB = Job("Push a box 5 cm", 4, build, work, judge, sim_speed=4.0)
