"""A client that knows only what the tools tell it puts red_cube on the tray. The simulator's state is the judge."""

import itertools
import math

import numpy as np

from support.agent import Human, text_of

MOST_CALLS, MOST_PROMPTS = 6, 1
CUBES = ("red_cube", "green_cube", "blue_cube")
CUBE_AREA_M = ((0.42, -0.3), (0.6, 0.0))
CUBES_APART_M = 0.11  # between centres, which leaves room for an open finger
_NOTICED_M = 0.001


class Stuck(Exception):
    """The client was told no, and gives up."""


class Client:
    def __init__(self, agent):
        self._agent = agent
        self.calls = 0

    async def put_on(self, name, support):
        objects = {each["name"]: each for each in (await self._call("list_objects"))["objects"]}
        thing, tray = objects[name], objects[support]
        height_m = tray["position"]["z"] + (tray["size"]["z"] + thing["size"]["z"]) / 2
        await self._run(await self._call("plan_pick", object=name))
        await self._run(await self._call("plan_place", position=tray["position"] | {"z": height_m}))

    async def _run(self, plan):
        if not plan["executable"]:
            raise Stuck(" ".join(violation["message"] for violation in plan["violations"]))
        report = await self._call("execute_plan", plan_id=plan["plan_id"])
        if report["status"] != "completed":
            raise Stuck(report["message"])

    async def _call(self, tool, **arguments):
        self.calls += 1
        result = await self._agent.call(tool, **arguments)
        if result.is_error:
            raise Stuck(text_of(result))
        return result.structured_content


async def default_job(stack):
    await stack.restore()
    async with stack.connect(Human()) as agent:
        job = await _job(stack, agent)
    return job | {"passed": not job["misses"] and job["calls"] <= MOST_CALLS and job["prompts"] <= MOST_PROMPTS}


async def seeded_jobs(stack, trials, seed):
    rng, jobs = np.random.default_rng(seed), []
    async with stack.connect(Human()) as agent:
        for _ in range(trials):
            await stack.restore()
            _scatter(stack.sim, rng)
            jobs.append(await _job(stack, agent))
    done = [job for job in jobs if not job["misses"]]
    return {
        "trials": trials,
        "done": len(done),
        "within_calls": sum(job["calls"] <= MOST_CALLS for job in done),
        "within_prompts": sum(job["prompts"] <= MOST_PROMPTS for job in done),
        "worst_error_mm": max((job["error_mm"] for job in done), default=0.0),
        "misses": [f"trial {trial}: {miss}" for trial, job in enumerate(jobs) for miss in job["misses"][:1]],
    }


def cube_places(rng):
    """A position on the table and a yaw for each cube."""
    while True:
        places_m = rng.uniform(*CUBE_AREA_M, (len(CUBES), 2)).tolist()
        if all(math.dist(*pair) >= CUBES_APART_M for pair in itertools.combinations(places_m, 2)):
            return [(place_m, rng.uniform(-math.pi, math.pi)) for place_m in places_m]


def _scatter(sim, rng):
    cubes = sim.send("objects")["objects"]
    for name in CUBES:
        sim.send("remove_object", name=name)
    for name, (place_m, yaw_rad) in zip(CUBES, cube_places(rng), strict=True):
        size_m = cubes[name]["size_m"]
        sim.send("place_object", name=name, position=[*place_m, size_m[2] / 2], size=size_m, yaw_rad=yaw_rad)


async def _job(stack, agent):
    client, asked, since, misses = Client(agent), len(agent.human.prompts), stack.sim.send("state")["next"], []
    try:
        await client.put_on("red_cube", "tray")
    except Stuck as why:
        misses.append(str(why))
    objects = stack.sim.send("objects")["objects"]
    cube = objects.pop("red_cube")
    if cube["resting_on"] != "tray":
        misses.append(f"red_cube is at {cube['position_m']}, not on the tray")
    misses += [
        f"{name} was moved" for name, each in objects.items() if each["disturbed"] or each["moved_m"] > _NOTICED_M
    ]
    events = stack.sim.send("record", since=since, trajectories=False)["events"]
    misses += [f"the force reached {event['force_n']:.0f} N" for event in events if event["kind"] == "over_limit"]
    return {
        "calls": client.calls,
        "prompts": len(agent.human.prompts) - asked,
        "error_mm": 1000 * math.dist(cube["position_m"][:2], objects["tray"]["position_m"][:2]),
        "misses": misses,
    }
