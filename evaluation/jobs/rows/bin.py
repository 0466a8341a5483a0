"""A block or a round part lies beside another in a bin that is 8 to 14 cm deep, and goes to a place on the table."""

import math

from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job
from support.agent import point

WALL_M = 0.01
HAND_M = 0.12
"""Half the hand's width and its margin: along one of its own axes the part is this far from the walls."""


def build(rng):
    origin_m, yaw_rad = rng.uniform((0.45, -0.3), (0.55, -0.18)).tolist(), rng.uniform(-0.3, 0.3)
    (x, y), deep_m = rng.uniform((0.14, 0.11), (0.16, 0.13)).tolist(), rng.uniform(0.08, 0.14)
    walls = [
        *((f"bin_x{s}", (s * (x + WALL_M / 2), 0, deep_m / 2), (WALL_M, 2 * y, deep_m)) for s in (-1, 1)),
        *((f"bin_y{s}", (0, s * (y + WALL_M / 2), deep_m / 2), (2 * x, WALL_M, deep_m)) for s in (-1, 1)),
    ]
    size_m, side = rng.uniform((0.03, 0.03, 0.025), (0.05, 0.05, 0.06)).tolist(), rng.choice((-1, 1))
    part = {
        "name": "part",
        "size": size_m,
        "mass_kg": rng.uniform(0.05, 0.4),
        "yaw_rad": yaw_rad + rng.uniform(-0.3, 0.3),
    }
    if rng.random() < 1 / 3:
        part |= {"shape": "cylinder", "size": [size_m[0], *size_m[::2]], "yaw_rad": rng.uniform(0, math.pi)}
    spot_m = (rng.uniform(-1, 1) * (x - HAND_M - 0.01), side * rng.uniform(0, 0.03), size_m[2] / 2)
    other_m = things.in_base_m(origin_m, yaw_rad, (rng.uniform(-0.1, 0.1), -side * (y - 0.03), 0.02))
    objects = [
        *things.furniture(origin_m, yaw_rad, walls),
        part | {"position": things.in_base_m(origin_m, yaw_rad, spot_m)},
        {"name": "other_part", "position": other_m, "size": [0.04] * 3, "yaw_rad": yaw_rad},
    ]
    return Cell(objects, {"place_m": rng.uniform((0.38, 0.1), (0.58, 0.2)).tolist()}, handled=("part",))


async def work(client, place_m):
    await client.request_job("take the part out of the bin")
    await client.do("plan_pick", object="part")
    await client.do("plan_place", on="floor", position=point(*place_m, 0))


def judge(trial):
    things.require_at(trial, "part", trial.cell.brief["place_m"])


JOB = Job("A part out of a bin", 6, build, work, judge)
