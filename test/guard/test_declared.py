"""Objects on the agent's word: they can be handled, and they excuse nothing."""

import contextlib
from dataclasses import replace

import pytest

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.manipulation.declared import MAX_DECLARED, DeclaredObjects, declared_object
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.payload import Payload
from support.agent import point
from support.envelopes import HOME, codes, fr3, judge, line, move, turned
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


def test_the_payload_box_round_a_declared_load_may_come_down_on_a_support_but_not_slide_or_rush():
    held = Payload("small", (0, 0, 0), NO_TURN, (0.01, 0.04, 0.01), is_declared=True)
    listed, above, low = replace(held, is_declared=False), (0.45, 0, 0.1), (0.45, 0, 0.045)
    sideways, rush = line(low, (0.5, 0, 0.045)), line(above, low, leg_s=0.3)
    assert codes(judge(line(above, low), held=held)) == []
    assert [codes(judge(sideways, held=each)) for each in (held, listed)] == [["FLOOR"], []]
    assert set(codes(judge(rush, held=held))) > set(codes(judge(rush, held=listed)))


def test_leaving_a_declared_object_is_no_escape_from_a_real_one():
    """A turn of the last joint swings the hand off a post, and leaves the elbow as deep in a wall as it was."""
    spin, (x, _, z) = move(HOME, turned(7, 0.1)), fr3().tcp_pose(HOME)[:3, 3]
    wall = SceneObject("wall", tuple(fr3().frame_pose("fr3_link4", HOME)[:3, 3]), NO_TURN, (0.05,) * 3)
    post = declared_object("post", (x - 0.025, 0.09, z + 0.06), NO_TURN, (0.01,) * 3, False)
    assert codes(judge(spin, objects=(post,))) == ["ESCAPE"]
    assert codes(judge(spin, objects=(wall, replace(post, is_declared=False)))) == ["ESCAPE"]
    assert set(codes(judge(spin, objects=(wall, post)))) == {"OBJECT_COLLISION"}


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
