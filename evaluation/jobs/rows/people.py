"""Three cubes go onto the tray while people may stand along the table's edge, behind a margin of 100 mm."""

import yaml

from armguard_mcp.policy import bundled_policy_path
from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job

ZONE = {"name": "walkway", "min": [-0.5, -1.5, -0.8], "max": [1.2, -0.55, 2.0], "people": True, "margin_m": 0.1}


def build(rng):
    cubes = things.cubes(rng, (0.36, -0.26), (0.62, 0.0))
    return Cell([things.tray(rng, (0.42, 0.16), (0.56, 0.2)), *cubes], handled=things.CUBES)


async def work(client):
    await client.request_job("put three cubes on the tray")
    for name in things.CUBES:
        await client.do("plan_pick", object=name)
        await client.do("plan_place", on="tray")


def judge(trial):
    things.require_on_tray(trial, trial.after)


def _zones():
    bundled = yaml.safe_load(bundled_policy_path().read_bytes())
    return [*bundled["workspace"]["keep_out"], ZONE]


JOB = Job("Three cubes onto the tray, beside people", 14, build, work, judge, {"workspace.keep_out": _zones()})
