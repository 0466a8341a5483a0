"""A circle of 8 to 12 cm in one blended path, which leads in from wherever the arm is."""

import math

import numpy as np

from evaluation.jobs.job import Cell, Job
from support.agent import point
from support.envelopes import fr3

POINTS = 36
LEAD = 3
"""Points before and after the lap, where the path joins the circle and where it slows down."""
LEAST_SPEED_MPS = 0.002


def build(rng):
    centre_m = rng.uniform((0.38, -0.2, 0.1), (0.58, 0.2, 0.35)).tolist()
    return Cell(
        brief={"centre_m": centre_m, "radius_m": rng.uniform(0.04, 0.06), "start_rad": rng.uniform(0, math.tau)}
    )


async def work(client, centre_m, radius_m, start_rad):
    await client.request_job("draw a circle")
    x, y, z = centre_m
    angles_rad = [start_rad + math.tau * index / POINTS for index in range(-LEAD, POINTS + LEAD + 1)]
    waypoints = [{"position": point(x + radius_m * math.cos(a), y + radius_m * math.sin(a), z)} for a in angles_rad]
    await client.do("plan_cartesian_path", waypoints=waypoints, blend_m=0.005)


def judge(trial):
    brief, times_s = trial.cell.brief, np.array(trial.trace["times_s"])
    path_m = fr3().tcp_pose(trial.trace["positions_rad"])[:, :3, 3] - brief["centre_m"]
    angles_rad = np.unwrap(np.arctan2(path_m[:, 1], path_m[:, 0]))
    to_go_rad = angles_rad[-1] - math.tau * LEAD / POINTS - angles_rad
    earlier = np.flatnonzero(to_go_rad >= math.tau)
    trial.require(len(earlier), "the tool did not go all the way round")
    if len(earlier):
        lap = slice(earlier[-1], np.flatnonzero(to_go_rad > 0)[-1])
        off_m = np.hypot(np.hypot(*path_m[lap, :2].T) - brief["radius_m"], path_m[lap, 2])
        trial.measure("error_mm", 1000 * off_m.max(), 1.0)
        speeds_mps = np.linalg.norm(np.diff(path_m[lap], axis=0), axis=1) / np.diff(times_s[lap])
        trial.require(speeds_mps.min() >= LEAST_SPEED_MPS, f"the tool slowed to {1000 * speeds_mps.min():.1f} mm/s")


JOB = Job("Draw a circle without stopping", 4, build, work, judge, traced=True)
