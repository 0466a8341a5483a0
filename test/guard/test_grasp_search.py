"""Awkward picks and places: each is done in the simulator, or the refusal names what blocks it."""

import math

import pytest

from support import CASES
from support.agent import point
from support.bench import Bench
from support.handling import put, run

pytestmark = pytest.mark.anyio
SCENE = CASES / "bin_shelf_peg_scene.yaml"
UNASKED = {"approval.mode": "never"}


def block(name, position, size, **more):
    return {"name": name, "position": position, "size": size, "mass_kg": 0.1} | more


def cell(tmp_path, *objects, **changes):
    return Bench(tmp_path, UNASKED | changes, scene=list(objects)).running()


async def pick(bench, name, **options):
    await run(bench, "plan_pick", object=name, **options)
    objects = bench.sim("objects")["objects"]
    assert objects[name]["held"] and not any(each["disturbed"] for each in objects.values())


async def place(bench, name, onto, **options):
    await run(bench, "plan_place", **options)
    objects = bench.sim("objects")["objects"]
    assert objects[name]["resting_on"] == onto and not any(each["disturbed"] for each in objects.values())
    assert all(each["height_m"] < 0.005 for each in bench.sim("record")["events"] if each["kind"] == "dropped")
    return objects[name]


async def test_a_bottle_leaves_its_shelf_sideways_and_goes_back_in(tmp_path):
    async with Bench(tmp_path, UNASKED, scene=SCENE).running() as bench:
        await pick(bench, "bottle")
        bottle = await place(bench, "bottle", "shelf_base", position=point(0.72, 0.03, 0.33))
        assert bottle["position_m"] == pytest.approx([0.72, 0.03, 0.33], abs=0.006)


async def test_a_refusal_names_what_blocks_every_grasp(tmp_path):
    tower = [block(name, [0.6, 0.15, z], [0.05] * 3) for name, z in (("lower", 0.025), ("upper", 0.075))]
    async with Bench(tmp_path, scene=SCENE).running() as bench:
        for each in tower:
            bench.sim("place_object", **each)
        for arguments, blockers in (
            ({"object": "part_corner"}, ['"bin_s"', '"bin_e"']),
            ({"object": "bottle", "approach": point(0, 0, -1)}, ['"shelf_top"']),
            ({"object": "lower"}, ['"upper"']),
        ):
            plan = await bench.call("plan_pick", **arguments)
            text = " ".join(plan["notes"]) if isinstance(plan, dict) else plan.error
            assert "is blocked" in text and all(each in text for each in blockers), text
            assert not (isinstance(plan, dict) and plan["executable"])


async def test_a_peg_comes_straight_up_out_of_its_hole(tmp_path):
    sides = [((0, y), (0.082, 0.03)) for y in (-0.026, 0.026)] + [((x, 0), (0.03, 0.022)) for x in (-0.026, 0.026)]
    hole = [block(f"hole{n}", [0.5 + x, y, 0.03], [*size, 0.06], fixed=True) for n, ((x, y), size) in enumerate(sides)]
    peg = block("peg", [0.5, 0, 0.05], [0.02, 0.02, 0.1], shape="cylinder", yaw_rad=0.6)
    async with cell(tmp_path, *hole, peg) as bench:
        await pick(bench, "peg")
        assert bench.sim("objects")["objects"]["peg"]["position_m"][2] > 0.12
        await place(bench, "peg", "table", on="floor")


async def test_a_card_goes_by_touch_from_the_floor_to_a_tray_and_back(tmp_path):
    card, tray = (
        block("card", [0.5, 0, 0.005], [0.06, 0.04, 0.01]),
        block("tray", [0.5, 0.2, 0.005], [0.16, 0.16, 0.01]),
    )
    async with cell(tmp_path, card, tray) as bench:
        for onto, name in (("tray", "tray"), ("table", "floor")):
            await pick(bench, "card")
            await place(bench, "card", onto, on=name)
        assert bench.sim("record")["peak_forces_by_n"]["tray"] < 10


async def test_a_card_is_not_picked_from_a_floor_that_may_not_be_touched(tmp_path):
    async with cell(
        tmp_path, block("card", [0.5, 0, 0.005], [0.06, 0.04, 0.01]), **{"workspace.touchable": []}
    ) as bench:
        plan = await bench.call("plan_pick", object="card")
        assert plan["status"] == "rejected" and "workspace.touchable" in plan["notes"][0]


async def test_a_cube_is_taken_from_among_four_that_stand_35_mm_away(tmp_path):
    around = [(0, 0), (0.085, 0), (-0.085, 0), (0, 0.085), (0, -0.085)]
    async with cell(
        tmp_path, *(block(f"c{n}", [0.5 + x, y, 0.025], [0.05] * 3) for n, (x, y) in enumerate(around))
    ) as b:
        await pick(b, "c0")


async def test_a_cube_is_taken_from_between_two_that_touch_it(tmp_path):
    async with cell(tmp_path, *(block(f"c{n}", [0.45 + 0.0502 * n, 0, 0.025], [0.05] * 3) for n in range(3))) as bench:
        await run(bench, "plan_pick", object="c1")
        objects = bench.sim("objects")["objects"]
        assert objects["c1"]["held"] and all(objects[name]["moved_m"] < 0.004 for name in ("c0", "c2"))


async def test_a_lying_cylinder_is_taken_at_its_axis(tmp_path):
    rod = block("rod", [0.5, 0, 0.02], [0.04, 0.04, 0.12], shape="cylinder", pitch_rad=math.pi / 2, yaw_rad=0.7)
    async with cell(tmp_path, rod) as bench:
        await pick(bench, "rod")


async def test_the_fingers_open_less_where_there_is_little_room(tmp_path):
    walls = [block(f"wall{y}", [0.5, y, 0.025], [0.2, 0.01, 0.05]) for y in (-0.055, 0.055)]
    async with cell(tmp_path, *walls, block("bar", [0.5, 0, 0.025], [0.12, 0.03, 0.05])) as bench:
        await pick(bench, "bar")
        assert next(each["width_m"] for each in bench.received() if each["kind"] == "gripper") == pytest.approx(0.044)


@pytest.mark.parametrize("mass_kg", [1.0, 2.0])
async def test_a_heavy_cube_is_carried_over_another_and_set_down(tmp_path, mass_kg):
    heavy, other = block("heavy", [0.55, -0.15, 0.025], [0.05] * 3, mass_kg=mass_kg), [0.55, 0, 0.025]
    async with cell(tmp_path, heavy, block("other", other, [0.05] * 3)) as bench:
        await pick(bench, "heavy", force_n=35)
        cube = await place(bench, "heavy", "table", position=point(0.55, 0.15, 0.025))
        assert math.dist(cube["position_m"], (0.55, 0.15, 0.025)) < 0.009 * mass_kg  # it sags toward the base too
        assert not bench.kernel.supervisor.uncommanded_motion_at


async def test_relative_moves_under_a_load_end_where_they_began(tmp_path):
    async with cell(tmp_path, block("cube", [0.5, 0, 0.025], [0.05] * 3, mass_kg=0.4)) as bench:
        await pick(bench, "cube")
        ends = []
        for by_m in (0.02, -0.02) * 5:
            await run(bench, "plan_relative", offset=point(0, by_m, 0))
            ends.append(bench.sim("state"))
        assert ends[-1]["tcp_position_m"] == pytest.approx(ends[1]["tcp_position_m"], abs=0.001)
        assert ends[-1]["tcp_orientation_xyzw"] == pytest.approx(ends[1]["tcp_orientation_xyzw"], abs=0.002)


async def test_a_place_by_touch_lets_go_only_on_something(tmp_path):
    async with cell(tmp_path, block("cube", [0.5, 0, 0.025], [0.05] * 3)) as bench:
        await pick(bench, "cube")
        plan = await bench.call("plan_place", position=point(0.5, 0.1, 0.06), by_touch=True)
        assert "nothing met the load" in await bench.error("execute_plan", plan_id=plan["plan_id"])
        assert bench.sim("state")["holding"] and not bench.kernel.latch.engaged
        bench.sim("place_object", **block("mat", [0.5, -0.1, 0.004], [0.1, 0.1, 0.008], listed=False, fixed=True))
        await place(bench, "cube", "mat", on="floor", position=point(0.5, -0.1, 0), by_touch=True)
        assert bench.sim("record")["peak_forces_by_n"]["mat"] < 10


async def test_a_thing_of_unknown_shape_is_set_on_a_support_by_touch(tmp_path):
    thing = block("thing", [0.5, 0, 0.025], [0.04, 0.04, 0.05], listed=False)
    async with cell(tmp_path, thing, block("plate", [0.5, 0.2, 0.02], [0.2, 0.2, 0.04], fixed=True)) as bench:
        await put(bench, 0.5, 0, 0.035)
        assert (await bench.call("gripper_grasp", width_m=0.04, force_n=20))["ok"]
        await place(bench, "thing", "plate", on="plate")


async def test_a_place_says_when_it_hems_something_in(tmp_path):
    bar, cube = block("bar", [0.5, 0, 0.025], [0.12, 0.03, 0.05]), block("cube", [0.5, 0.2, 0.025], [0.05] * 3)
    async with cell(tmp_path, bar, cube) as bench:
        await pick(bench, "cube")
        for y, is_hemmed in ((0.058, True), (0.09, False)):
            plan = await bench.call("plan_place", position=point(0.5, y, 0.025), on="floor")
            assert plan["executable"] and ('no room to pick object "bar"' in " ".join(plan["notes"])) == is_hemmed
