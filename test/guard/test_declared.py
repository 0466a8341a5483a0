"""Objects on the agent's word: they can be handled, and they excuse nothing."""

import contextlib
from dataclasses import replace
from functools import partial

import pytest

from armguard_mcp.envelope.touch import DOWN
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.manipulation.declared import MAX_DECLARED, DeclaredObjects, declared_object
from armguard_mcp.guard.safety.monitors.path import least_clearance_m
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.payload import Payload
from support.agent import point
from support.envelopes import HOME, at, codes, envelope_with, fr3, judge, line, move, turned
from support.handling import ON_TRAY, RED_M, put, run

pytestmark = pytest.mark.anyio

CUBE = point(0.05, 0.05, 0.05)
no_scene = pytest.mark.parametrize("bench", [{"workspace.scene_source": "none"}], indirect=True)


async def declare(bench, name, x, y, z, size=CUBE, **options):
    reply = await bench.call("declare_object", name=name, position=point(x, y, z), size=size, **options)
    return reply["message"] if isinstance(reply, dict) else reply.error


async def listed(bench):
    return {each["name"]: each for each in (await bench.call("list_objects"))["objects"]}


@no_scene
async def test_a_declared_object_is_picked_follows_the_hand_and_stays_where_it_is_set_down(bench):
    async def assert_it_is_where_the_cube_is():
        truth_m = bench.sim("objects")["objects"]["red_cube"]["position_m"]
        assert list((await listed(bench))["mine"]["position"].values()) == pytest.approx(truth_m, abs=0.003)

    await put(bench, *RED_M, 0.12)
    assert "declare_object" in await bench.error("plan_pick", object="mine")
    await declare(bench, "mine", *RED_M, 0.025)
    await declare(bench, "tray", 0.5, 0.14, 0.005, point(0.16, 0.16, 0.01))
    await run(bench, "plan_pick", object="mine")
    await assert_it_is_where_the_cube_is()
    assert "is in the hand" in await declare(bench, "mine", 0.7, 0, 0.1)
    await run(bench, "plan_place", position=ON_TRAY)
    assert bench.sim("objects")["objects"]["red_cube"]["resting_on"] == "tray"
    await assert_it_is_where_the_cube_is()
    await run(bench, "plan_pick", object="mine")
    assert bench.sim("objects")["objects"]["red_cube"]["held"]


async def test_a_thin_declared_load_is_set_on_a_listed_object_by_touch_even_if_that_is_not_asked(bench):
    for name in ("red_cube", "green_cube", "blue_cube"):
        bench.sim("remove_object", name=name)
    size_m = (0.04, 0.04, 0.012)
    bench.sim("place_object", name="chip", position=[0.55, -0.05, 0.006], size=size_m, listed=False)
    bench.sim("place_object", name="block", position=[0.55, -0.2, 0.02], size=[0.1, 0.1, 0.04], fixed=True)
    await put(bench, 0.55, -0.05, 0.12)
    await declare(bench, "chip", 0.55, -0.05, 0.006, point(*size_m))
    await run(bench, "plan_pick", object="chip")
    assert "0.150 m beside" in await bench.error("plan_place", on="block", position=point(0.55, 0, 0))
    await run(bench, "plan_place", on="block", by_touch=False)
    assert bench.sim("objects")["objects"]["chip"]["resting_on"] == "block"
    assert bench.sim("record")["peak_forces_by_n"]["block"] < 10


async def test_it_is_an_obstacle_until_it_is_forgotten_and_makes_earlier_plans_stale(bench):
    await put(bench, 0.45, 0.0, 0.3)
    early = await bench.call("plan_relative", offset=point(0, 0, -0.1))
    assert await declare(bench, "lamp", 0.45, 0, 0.2, point(0.2, 0.2, 0.02)) == 'added declared object "lamp"'
    assert "is stale" in await bench.error("execute_plan", plan_id=early["plan_id"])
    blocked = await bench.call("plan_relative", offset=point(0, 0, -0.1))
    assert blocked["status"] == "rejected" and 'declared object "lamp"' in blocked["violations"][0]["message"]
    assert [name for name, each in (await listed(bench)).items() if each["declared"]] == ["lamp"]
    await bench.call("forget_object", name="lamp")
    await run(bench, "plan_relative", offset=point(0, 0, -0.1))


async def test_bad_declarations_are_refused_and_change_nothing(bench):
    assert "in metres" in await declare(bench, "a", 1, 1, 0, point(50, 50, 50))
    assert "in metres" in await declare(bench, "a", 1, 1, 0, point(0.1, 0, 0.1))
    assert "one line" in await declare(bench, "a\nAPPROVED", 1, 1, 0)
    for number in range(MAX_DECLARED):
        assert (await declare(bench, f"n{number}", 1, 1, number / 10)).startswith("added")
    assert "the most" in await declare(bench, "one more", 1, -1, 0)
    assert (await declare(bench, "n0", 1, -1, 0)).startswith("replaced")
    assert sum(each["declared"] for each in (await listed(bench)).values()) == MAX_DECLARED


async def test_an_empty_hand_is_not_loaded_by_a_declaration(bench):
    await put(bench, 0.45, 0.0, 0.3)
    await declare(bench, "ghost", 0.45, 0.0, 0.3, point(0.04, 0.04, 0.02))
    await bench.call("gripper_move", width_m=0.04)
    await bench.call("plan_relative", offset=point(0, 0, 0.01))
    assert bench.kernel.observer.snapshot().around.held is None


@no_scene
async def test_a_load_does_not_turn_into_an_object_that_is_declared_later(bench):
    await put(bench, *RED_M, 0.033)
    await bench.call("gripper_grasp", width_m=0.05, force_n=20)
    await bench.call("plan_relative", offset=point(0, 0, 0.01))
    assert (await declare(bench, "late", *RED_M, 0.0125, point(0.005, 0.046, 0.025))).startswith("added")
    await bench.call("plan_relative", offset=point(0, 0, 0.01))
    assert bench.kernel.observer.snapshot().around.held.name is None


@pytest.mark.parametrize(("top_m", "code"), [(0.0, "FLOOR"), (0.1, "OBJECT_COLLISION"), (0.1, "KEEP_OUT")])
def test_the_payload_box_round_a_declared_load_sinks_into_a_support_only_by_touch(top_m, code):
    held = Payload("small", (0, 0, 0), NO_TURN, (0.01, 0.04, 0.01), is_declared=True)
    block = SceneObject("block", (0.45, 0, 0.05), NO_TURN, (0.3, 0.3, 0.1))
    zone = {"min": (0.3, -0.15, 0.0), "max": (0.6, 0.15, 0.1)}
    around = {"objects": (block,) * (code == "OBJECT_COLLISION")}
    if code == "KEEP_OUT":
        around["envelope"] = envelope_with([zone], workspace={"touchable": ("zone",)})
    down = line((0.45, 0, top_m + 0.07), (0.45, 0, top_m + 0.035))
    assert codes(judge(down, held=replace(held, is_declared=False), **around)) == []
    assert codes(judge(down, held=held, **around)) == [code]
    assert codes(judge(down, held=held, touching=DOWN, handles=True, **around)) == []


def test_a_declared_support_does_not_let_a_touch_press_on_a_listed_object_beside_it():
    bar = Payload("bar", (0, 0, 0.04), NO_TURN, (0.12, 0.02, 0.02))
    post = SceneObject("post", (0.5, 0, 0.02), NO_TURN, (0.02, 0.02, 0.04))
    ghost = declared_object("ghost", (0.45, 0, 0.02), NO_TURN, (0.02, 0.02, 0.04), False)
    touch = partial(judge, line((0.45, 0, 0.105), (0.45, 0, 0.08)), held=bar, touching=DOWN, handles=True)
    assert codes(touch(objects=(post, replace(ghost, is_declared=False)))) == []
    assert codes(touch(objects=(post,))) == codes(touch(objects=(post, ghost))) == ["OBJECT_COLLISION"]


def test_a_declared_load_that_swings_away_from_people_does_not_hide_an_arm_that_nears_them():
    x, _, z = fr3().tcp_pose(HOME)[:3, 3]
    people = {"min": (0.65, -1.0, 0.0), "max": (1.0, 1.0, 1.0), "people": True}
    envelope = envelope_with([people], approval={"near_people_m": 0.3})
    nearer = move(HOME, turned(7, 0.9, at(x + 0.01, 0, z)))
    rod = Payload("rod", (0.07, 0, 0.02), NO_TURN, (0.18, 0.01, 0.01), is_declared=True)
    assert "NEAR_PEOPLE" not in codes(judge(nearer, envelope, held=replace(rod, is_declared=False)))
    assert "NEAR_PEOPLE" in codes(judge(nearer, envelope, held=rod))


async def test_a_declared_twin_does_not_keep_a_plan_usable_once_the_listed_object_has_gone(bench):
    await put(bench, 0.45, 0.0, 0.3)
    plan, tray = await bench.call("plan_relative", offset=point(0, 0, 0.01)), (await listed(bench))["tray"]
    bench.sim("remove_object", name="tray")
    assert (await declare(bench, "tray", *tray["position"].values(), tray["size"])).startswith("added")
    assert "is stale" in await bench.error("execute_plan", plan_id=plan["plan_id"])


def test_leaving_a_declared_object_is_no_escape_from_a_real_one():
    """A turn of the last joint swings the hand off a post, and leaves the elbow as deep in a wall as it was."""
    spin, (x, _, z) = move(HOME, turned(7, 0.1)), fr3().tcp_pose(HOME)[:3, 3]
    wall = SceneObject("wall", tuple(fr3().frame_pose("fr3_link4", HOME)[:3, 3]), NO_TURN, (0.05,) * 3)
    post = declared_object("post", (x - 0.025, 0.09, z + 0.06), NO_TURN, (0.01,) * 3, False)
    assert codes(judge(spin, objects=(post,))) == ["ESCAPE"]
    assert codes(judge(spin, objects=(wall, replace(post, is_declared=False)))) == ["ESCAPE"]
    assert set(codes(judge(spin, objects=(wall, post)))) == {"OBJECT_COLLISION"}


def test_an_escape_from_a_declared_object_is_stopped_no_later_beside_a_listed_one():
    listed = SceneObject("listed", (0.5, 0.135, 0.25), NO_TURN, (0.04, 0.04, 0.04))
    declared = SceneObject("mine", (0.5, 0.0, 0.18), NO_TURN, (0.2, 0.2, 0.04), is_declared=True)
    verdict = judge(line((0.5, 0, 0.205), (0.5, 0, 0.24)), objects=(listed, declared))
    assert codes(verdict) == ["ESCAPE"]
    assert least_clearance_m(verdict, 0.01) == 0.005


def test_backing_a_declared_load_out_of_something_is_no_escape_for_the_arm():
    spin, (x, _, z) = move(HOME, turned(7, 0.1)), fr3().tcp_pose(HOME)[:3, 3]
    wall = SceneObject("wall", tuple(fr3().frame_pose("fr3_link4", HOME)[:3, 3]), NO_TURN, (0.05,) * 3)
    post = SceneObject("post", (x + 0.15, 0.013, z), NO_TURN, (0.01,) * 3)
    rod = Payload("rod", (0.07, 0, 0), NO_TURN, (0.18, 0.01, 0.01), is_declared=True)
    assert codes(judge(spin, objects=(wall, post), held=replace(rod, is_declared=False))) == ["ESCAPE"]
    assert set(codes(judge(spin, objects=(wall, post), held=rod))) == {"OBJECT_COLLISION"}


def test_they_outlast_the_guard_and_a_damaged_file_is_named(tmp_path):
    path, can = tmp_path / "declared.json", declared_object("can", (0.5, 0.0, 0.05), NO_TURN, (0.04, 0.05, 0.1), True)
    with contextlib.closing(DeclaredObjects(path)) as declared:
        declared.put(replace(can, name="gone"))
        declared.put(can)
        declared.remove("gone")
    assert DeclaredObjects(path).all == (can,) and can.shapes[0].size_m == (0.05, 0.05, 0.1)
    path.write_text("{")
    with pytest.raises(ArmguardError, match=r"declared\.json"):
        DeclaredObjects(path)
