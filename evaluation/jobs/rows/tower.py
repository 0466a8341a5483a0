"""The two smaller cubes go on top of the largest."""

import itertools
import math

from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job


def build(rng):
    cubes = things.cubes(rng, (0.36, -0.25), (0.62, 0.2))
    order = [cube["name"] for cube in sorted(cubes, key=lambda cube: -cube["size"][0])]
    return Cell(cubes, handled=tuple(order[1:]), truth={"order": order})


async def work(client):
    await client.request_job("build a tower of three cubes")
    objects = await client.objects()
    for lower, upper in itertools.pairwise(sorted(objects, key=lambda name: -objects[name]["size"]["x"])):
        await client.do("plan_pick", object=upper)
        await client.do("plan_place", on=lower)


def judge(trial):
    for lower, upper in itertools.pairwise(trial.cell.truth["order"]):
        state = trial.after[upper]
        trial.require(state["resting_on"] == lower, f"{upper} rests on {state['resting_on']}")
        trial.measure("error_mm", 1000 * math.dist(state["position_m"][:2], trial.after[lower]["position_m"][:2]), 5.0)
        trial.measure("tilt_deg", things.tilt_deg(state), 1.0)


JOB = Job("A tower of three", 12, build, work, judge)
