"""With no list of objects: find the red cube and the tray in a camera's picture, and put the one on the other."""

import math

from evaluation.jobs.job import Cell, Job, Stuck
from examples.session import CAMERA, HUES_DEG, picture_of, pixels_of

TRAY_M = (0.16, 0.16, 0.01)


def build(rng):
    side = rng.choice((-1, 1))
    tray_m = [rng.uniform(0.42, 0.56), side * rng.uniform(0.1, 0.18), TRAY_M[2] / 2]
    objects = [{"name": "tray", "position": tray_m, "size": TRAY_M, "colour": "gold", "mass_kg": 0.5}]
    places_m = []
    while len(places_m) < 3:  # far enough apart for the hand, which knows nothing of the other two
        place_m = [rng.uniform(0.35, 0.65), -side * rng.uniform(0.06, 0.3)]
        places_m = [*(other for other in places_m if math.dist(place_m, other) > 0.13), place_m]
    for colour, place_m in zip(("red", "green", "blue"), places_m, strict=True):
        side_m = rng.uniform(0.04, 0.055)
        cube = {"position": [*place_m, side_m / 2], "size": [side_m] * 3, "colour": colour}
        objects.append({"name": f"{colour}_cube", **cube})
    return Cell([each | {"yaw_rad": rng.uniform(0, math.pi)} for each in objects], handled=("red_cube",))


async def work(client):
    await client.request_job("find the red cube and put it on the tray")
    picture, found = picture_of(await client.result("camera_snapshot", topic=CAMERA)), {}
    for name, hues_deg in HUES_DEG.items():
        try:
            location = await client.call("locate", topic=CAMERA, **pixels_of(picture, *hues_deg))
        except RuntimeError as unseen:
            raise Stuck(unseen) from None
        if not location["object"]:
            raise Stuck(f"{name}: {location['notes']}")
        found[name] = location["object"]
        await client.call("declare_object", name=name, **found[name])
    await client.do("plan_pick", object="red_cube")
    await client.do("plan_place", on="tray")
    return found["red_cube"]


def judge(trial):
    found, cube = trial.answer, next(each for each in trial.cell.objects if each["name"] == "red_cube")
    trial.measure("error_mm", 1000 * math.dist(found["position"].values(), cube["position"]), 3.0)
    trial.measure("size_error_mm", 1000 * max(abs(each - cube["size"][0]) for each in found["size"].values()), 5.0)
    trial.require(trial.after["red_cube"]["resting_on"] == "tray", "the cube is not on the tray")


JOB = Job("With no object list, find a cube by camera and put it on the tray", 10, build, work, judge, listed=False)
