"""One of three cubes is turned on the spot, either way round."""

import math

import numpy as np

from armguard_mcp.model.rotations import quaternion_xyzw, rotation_from_vector, rotation_matrix, rotation_vector
from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job

NAME = "red_cube"


def build(rng):
    turn_rad = rng.choice((-1, 1)) * math.radians(45)
    return Cell(things.cubes(rng, (0.36, -0.25), (0.62, 0.2)), {"turn_rad": turn_rad}, handled=(NAME,))


def turned(xyzw, turn_rad):
    return rotation_from_vector((0.0, 0.0, turn_rad)) @ rotation_matrix(xyzw)


async def work(client, turn_rad):
    await client.request_job("turn the red cube by 45°")
    cube = (await client.objects())[NAME]
    xyzw = quaternion_xyzw(turned([cube["orientation"][part] for part in "xyzw"], turn_rad)).tolist()
    await client.do("plan_pick", object=NAME)
    await client.do("plan_place", position=cube["position"], orientation=dict(zip("xyzw", xyzw, strict=True)))


def judge(trial):
    before, after = trial.before[NAME], trial.after[NAME]
    off = rotation_matrix(after["xyzw"]) @ turned(before["xyzw"], trial.cell.brief["turn_rad"]).T
    trial.measure("error_deg", np.degrees(np.linalg.norm(rotation_vector(off))), 2.0)
    things.require_at(trial, NAME, before["position_m"])


JOB = Job("Turn a cube by 45°", 6, build, work, judge)
