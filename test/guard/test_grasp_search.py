"""Picks from a bin and a shelf: each is done, or the refusal names what blocks every grasp."""

import re

import pytest

from support import CASES
from support.agent import point
from support.bench import Bench
from support.handling import put, run

pytestmark = pytest.mark.anyio
SCENE = CASES / "bin_shelf_peg_scene.yaml"
UNASKED = {"approval.mode": "never"}


def block(name, position, size):
    return {"name": name, "position": position, "size": size, "mass_kg": 0.1}


async def pick(bench, name):
    await put(bench, *bench.sim("objects")["objects"][name]["position_m"][:2], 0.2)
    await run(bench, "plan_pick", object=name)
    objects = bench.sim("objects")["objects"]
    assert objects[name]["held"] and not any(each["disturbed"] for each in objects.values())


async def test_a_part_in_the_middle_of_a_bin_is_picked(tmp_path):
    async with Bench(tmp_path, UNASKED, scene=SCENE).running() as bench:
        await pick(bench, "part_mid")


async def test_a_peg_near_the_base_is_picked_from_home_or_from_where_the_note_says(tmp_path):
    async with Bench(tmp_path, UNASKED, scene=SCENE).running() as bench:
        plan = await bench.call("plan_pick", object="peg")
        if not plan["executable"]:
            above = re.search(r"to \((.*)\)", plan["notes"][0])[1].split(",")
            await run(bench, "plan_to_pose", position=point(*map(float, above)))
        await run(bench, "plan_pick", object="peg")
        assert bench.sim("objects")["objects"]["peg"]["held"]


async def test_the_refusal_names_what_blocks_every_grasp(tmp_path):
    async with Bench(tmp_path, scene=SCENE).running() as bench:
        for name, blockers in (
            ("part_corner", ['"bin_s"', '"bin_e"']),
            ("bottle", ['"shelf_top"']),
            ("card", ["the floor", "workspace.box"]),
        ):
            plan = await bench.call("plan_pick", object=name)
            note = next(note for note in plan["notes"] if "is blocked by" in note)
            assert plan["status"] == "rejected" and all(each in note for each in blockers), note


async def test_a_grasp_goes_higher_where_the_fingertips_would_come_too_near_the_support(tmp_path):
    scene = [block("plate", [0.5, 0, 0.025], [0.2, 0.2, 0.05]), block("tile", [0.5, 0, 0.064], [0.04, 0.04, 0.028])]
    async with Bench(tmp_path, UNASKED, scene=scene).running() as bench:
        await pick(bench, "tile")


async def test_the_fingers_open_less_where_there_is_little_room(tmp_path):
    walls = [block(f"wall{y}", [0.5, y, 0.025], [0.2, 0.01, 0.05]) for y in (-0.055, 0.055)]
    async with Bench(
        tmp_path, UNASKED, scene=[*walls, block("bar", [0.5, 0, 0.025], [0.12, 0.03, 0.05])]
    ).running() as bench:
        await pick(bench, "bar")
        assert next(each["width_m"] for each in bench.received() if each["kind"] == "gripper") == pytest.approx(0.038)
