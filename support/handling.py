"""Steps that the tests of picks, touches and loads share."""

import asyncio

from armguard_mcp.contract.wire import Failure
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.model.objects import SceneObject
from support.agent import eventually, point
from support.envelopes import at

RED_M, ON_TRAY, DOWN = (0.45, -0.08), point(0.5, 0.14, 0.035), point(0, 0, -1)


async def put(bench, x, y, z):
    posture = at(x, y, z)
    bench.sim("place", positions_rad=posture.tolist())
    await eventually(lambda: bench.rests_at(posture))


async def run(bench, tool, /, **arguments):
    plan = await bench.call(tool, **arguments)
    assert plan["status"] == "executable", plan
    report = await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert not isinstance(report, Failure) and report["status"] == "completed", report
    return report


async def start_pick(bench):
    await put(bench, *RED_M, 0.1)
    plan = await bench.call("plan_pick", object="red_cube")
    return asyncio.ensure_future(bench.call("execute_plan", plan_id=plan["plan_id"]))


def before_step(bench, monkeypatch, name, act):
    """Call `act`, and await what it returns, between a step's record and its last check."""
    saved = bench.kernel.latch.saved

    async def saved_then_act(timeout_s):
        is_saved = await saved(timeout_s)
        last = bench.kernel.audit.tail(1)[0]
        if last.get("name") == name and asyncio.iscoroutine(acting := act()):
            await acting
        return is_saved

    monkeypatch.setattr(bench.kernel.latch, "saved", saved_then_act)


def show_scene(bench, monkeypatch, change):
    """Have the scene list `change(objects)`: the simulator's own names are unique and plain."""

    async def scene():
        return SceneListing(tuple(change(bench.robot.cell.things.objects())), bench.robot.cell.scene_server.identity)

    monkeypatch.setattr(bench.robot, "scene", scene)


def box(name, x, y, z, side_m=0.05):
    return SceneObject(name, (x, y, z), (0.0, 0.0, 0.0, 1.0), (side_m,) * 3)


async def hold_the_cube(bench):
    report = await (await start_pick(bench))
    assert report["status"] == "completed" and cube(bench)["held"]


def cube(bench):
    return bench.sim("objects")["objects"]["red_cube"]


def kinds(bench):
    return [command["kind"] for command in bench.received()]


def stop_at_the_next_gripper_goal(bench, monkeypatch):
    start, stops = bench.robot.start_gripper, []

    def start_and_stop(command):
        stops.append(asyncio.ensure_future(bench.call("stop_motion")))
        return start(command)

    monkeypatch.setattr(bench.robot, "start_gripper", start_and_stop)
    return stops
