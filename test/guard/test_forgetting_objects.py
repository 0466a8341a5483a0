"""An operator who has put the cell back by hand has the guard forget where it moved things, and what was declared."""

import asyncio

import pytest

from armguard_mcp.console.desk import Desk
from armguard_mcp.errors import ArmguardError
from support.actuations import ACTUATIONS
from support.agent import point
from support.handling import ON_TRAY, RED_M, hold_the_cube, put, run, show_scene

pytestmark = pytest.mark.anyio


async def ask(bench, op, **fields):
    return await asyncio.to_thread(Desk(bench.folder).ask, op, **fields)


async def forget(bench, seen=None):
    seen = seen or (await ask(bench, "remembered_objects"))["objects"]
    await ask(bench, "forget_objects", seen=seen, operator="ada")


async def places_m(bench):
    objects = (await bench.call("list_objects"))["objects"]
    return {each["name"]: (each["position"]["x"], each["position"]["y"]) for each in objects}


async def declare(bench, name, x, y):
    await bench.call("declare_object", name=name, position=point(x, y, 0.025), size=point(0.05, 0.05, 0.05))


async def test_the_guard_goes_by_the_scene_again_and_an_older_plan_is_stale(bench, monkeypatch):
    at_first = bench.robot.cell.things.objects()
    show_scene(bench, monkeypatch, lambda _: at_first)
    await hold_the_cube(bench)
    await run(bench, "plan_place", position=ON_TRAY)
    await declare(bench, "mine", 0.3, -0.3)
    assert (await places_m(bench))["red_cube"] == pytest.approx((0.5, 0.14), abs=0.003)
    plan = await bench.plan(0.1)
    await forget(bench)
    places = await places_m(bench)
    assert places["red_cube"] == pytest.approx(RED_M, abs=1e-4) and "mine" not in places
    assert "is stale" in await bench.error("execute_plan", plan_id=plan["plan_id"])
    (record,) = [each for each in bench.kernel.audit.tail(20) if each["event"] == "objects_forgotten"]
    assert record["operator"] == "ada" and record["objects"][1] == 'declared object "mine" at (0.3, -0.3, 0.025) m'


async def test_nothing_is_forgotten_that_the_operator_was_not_shown(bench):
    await declare(bench, "first", 0.3, -0.3)
    seen = (await ask(bench, "remembered_objects"))["objects"]
    await declare(bench, "second", 0.3, 0.3)
    with pytest.raises(ArmguardError, match="have changed since they were shown"):
        await forget(bench, seen)
    assert {"first", "second"} <= set(await places_m(bench))


async def test_nothing_is_forgotten_during_a_motion(bench):
    await declare(bench, "mine", 0.3, -0.3)
    call = await ACTUATIONS["motion"].start(bench)
    with pytest.raises(ArmguardError, match="is running"):
        await forget(bench)
    await bench.call("stop_motion")
    await call
    assert "mine" in await places_m(bench)


async def test_a_declared_object_in_the_hand_is_not_forgotten(bench, monkeypatch):
    show_scene(bench, monkeypatch, lambda _: ())
    await put(bench, *RED_M, 0.12)
    await declare(bench, "mine", *RED_M)
    await run(bench, "plan_pick", object="mine")
    with pytest.raises(ArmguardError, match='"mine" is in the hand'):
        await forget(bench)
    assert "mine" in await places_m(bench)
