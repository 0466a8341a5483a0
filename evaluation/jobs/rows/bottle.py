"""A round bottle stands in a shelf, under a board that is 4 to 8 cm above it, and goes to a place on the table."""

import math

from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job
from support.agent import point

DEPTH_M, WIDTH_M, BOARD_M = 0.18, 0.4, 0.02


def build(rng):
    bearing_rad, far_m = rng.uniform(-0.4, 0.05), rng.uniform(0.72, 0.78)
    origin_m, yaw_rad = (
        (far_m * math.cos(bearing_rad), far_m * math.sin(bearing_rad)),
        bearing_rad + rng.uniform(-0.2, 0.2),
    )
    level_m, across_m, tall_m = rng.uniform(0.15, 0.3), rng.uniform(0.04, 0.06), rng.uniform(0.12, 0.18)
    inside_m = tall_m + rng.uniform(0.04, 0.08)
    side_m, middle_m = (WIDTH_M - BOARD_M) / 2, level_m + inside_m / 2
    boards = [
        ("shelf_base", (0, 0, level_m / 2), (DEPTH_M, WIDTH_M, level_m)),
        ("shelf_left", (0, side_m, middle_m), (DEPTH_M, BOARD_M, inside_m)),
        ("shelf_right", (0, -side_m, middle_m), (DEPTH_M, BOARD_M, inside_m)),
        ("shelf_top", (0, 0, level_m + inside_m + BOARD_M / 2), (DEPTH_M, WIDTH_M, BOARD_M)),
    ]
    spot_m = (rng.uniform(0.04, 0.06) - DEPTH_M / 2, rng.uniform(-0.05, 0.05), level_m + tall_m / 2)
    bottle = {"name": "bottle", "shape": "cylinder", "size": [across_m, across_m, tall_m]}
    bottle |= {"position": things.in_base_m(origin_m, yaw_rad, spot_m), "mass_kg": rng.uniform(0.1, 0.5)}
    place_m = rng.uniform((0.35, 0.1), (0.5, 0.28)).tolist()
    return Cell([*things.furniture(origin_m, yaw_rad, boards), bottle], {"place_m": place_m}, handled=("bottle",))


async def work(client, place_m):
    await client.request_job("take the bottle from the shelf, and stand it on the table")
    await client.do("plan_pick", object="bottle")
    await client.do("plan_place", on="floor", position=point(*place_m, 0))


def judge(trial):
    things.require_at(trial, "bottle", trial.cell.brief["place_m"], most_mm=10.0)


JOB = Job("A bottle from a shelf to the table, upright", 6, build, work, judge)
