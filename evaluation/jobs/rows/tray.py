"""Three cubes go onto the tray wherever the guard finds room, and then back to their places in another order."""

from evaluation.jobs import things
from evaluation.jobs.job import Cell, Job, Stuck


def build(rng):
    side = rng.choice((-1, 1))
    cubes = things.cubes(rng, *sorted([(0.36, -0.3 if side > 0 else 0.02), (0.62, -0.02 if side > 0 else 0.24)]))
    tray = things.tray(rng, (0.42, side * 0.18 - 0.02), (0.56, side * 0.18 + 0.02))
    return Cell([tray, *cubes], {"back": rng.permutation(things.CUBES).tolist()}, handled=things.CUBES)


async def work(client, back):
    await client.request_job("put three cubes on the tray, and take them off again")
    objects = await client.objects()
    for name in things.CUBES:
        await client.do("plan_pick", object=name)
        await client.do("plan_place", on="tray")
    client.mark("on the tray")
    for name in back:
        await client.do("plan_pick", object=name)
        position, orientation = objects[name]["position"], objects[name]["orientation"]
        try:
            await client.do("plan_place", position=position, orientation=orientation)
        except Stuck as refusal:
            if "it would fit" not in str(refusal):
                raise
            await client.do("plan_place", position=position, on="floor")


def judge(trial):
    things.require_on_tray(trial, trial.marks["on the tray"])
    for name in things.CUBES:
        things.require_at(trial, name, trial.before[name]["position_m"])


JOB = Job("Three cubes onto the tray, and off again", 28, build, work, judge)
