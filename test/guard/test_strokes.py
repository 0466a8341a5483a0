"""A push and a slide, at true timing, judged by the simulator's forces and by where its objects end."""

import asyncio
import math
import re
from dataclasses import replace

import numpy as np
import pytest

from armguard_mcp.contract.wire import Answer, Failure
from armguard_mcp.guard.manipulation.pilots import StrokePilot
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.sim.dynamics import servos_of
from support.actuations import approved, plan_and_execute
from support.agent import eventually, point
from support.envelopes import fr3
from support.handling import put
from support.skipping import on_a_skipping_bench

WIPE = {"waypoints": [point(0.5, 0, 0), point(0.5, 0.03, 0)], "force_n": 5}
PUSH = {"object": "box", "offset": point(0, 0.04, 0)}


def at_true_timing(changes=None):
    """Run an async test on a bench whose hand starts above the work."""

    def decorate(work):
        async def prepared(bench):
            await put(bench, 0.5, -0.03, 0.1)
            await work(bench)

        def test():
            on_a_skipping_bench(changes or {}, prepared)

        return test

    return decorate


async def place_box(bench, **fields):
    bench.sim("place_object", **{"name": "box", "position": [0.5, 0, 0.025], "size": [0.06, 0.06, 0.05]} | fields)
    await bench.settle()


def box_y_m(bench):
    return bench.sim("objects")["objects"]["box"]["position_m"][1]


async def listed_y_m(bench):
    return [each["position"]["y"] for each in (await bench.call("list_objects"))["objects"] if each["name"] == "box"]


async def freeze_the_scene(bench):
    """As MoveIt's does, it goes on listing each object where it was put."""
    listing = await bench.robot.scene()

    async def scene():
        return SceneListing(listing.objects, listing.server)

    bench.robot.scene = scene


async def started(bench, tool, arguments, past_y_m):
    """Return the execution, once the hand is in contact beyond this place."""
    plan = await bench.call(tool, **arguments)
    assert plan["executable"], plan
    call = bench.start(approved(bench, "execute_plan", plan_id=plan["plan_id"]))

    def is_there():
        state = bench.sim("state")
        return call.done() or (state["touching"] and state["tcp_position_m"][1] > past_y_m)

    await eventually(is_there, 60)
    assert not call.done(), call.result()
    return call


async def ended(bench, call, words):
    """Require an error that says so, a still arm and no latch."""
    reply = await call
    assert isinstance(reply, Failure) and words in reply.error, reply
    assert not bench.sim("state")["goal_id"] and not bench.kernel.latch.engaged


def forces_n(trace, name):
    return np.array([each.get(name, (0, 0, 0)) for each in trace["forces_by_n"]])


@at_true_timing()
async def test_a_slide_holds_its_force_round_a_corner_on_a_surface_that_is_higher_than_the_policy_has_it(bench):
    bench.sim("obstacle", min_m=[0.4, -0.1, -0.01], max_m=[0.6, 0.1, 0.004], stiffness_n_per_m=20_000)
    bench.sim("bias", force_n=[0.0, 0.0, 4.0])
    bench.sim("trace")
    report = await plan_and_execute(
        bench, "plan_slide", waypoints=[*WIPE["waypoints"], point(0.53, 0.03, 0)], force_n=6
    )
    assert report["status"] == "completed" and "The force on floor was measured at" in report["message"]
    trace = bench.sim("trace")
    path_m, pressing_n = fr3().tcp_pose(trace["positions_rad"])[:, :3, 3], np.abs(forces_n(trace, "obstacle")[:, 2])
    landed = int((pressing_n > 5).argmax())
    first, last = (landed + int(is_past[landed:].argmax()) for is_past in (path_m[:, 1] > 0.003, path_m[:, 0] > 0.528))
    assert landed < first < last and np.abs(pressing_n[first:last] - 6).max() < 2.5
    assert path_m[-1, 2] > 0.07


@at_true_timing({"approval.mode": "always"})
async def test_what_is_said_of_a_slides_time_and_surface_is_true(bench):
    plan = await bench.call("plan_slide", waypoints=[point(0.5, 0, 0.08), point(0.5, 0.01, 0.08)], force_n=5)
    said = f"at least {plan['duration_s']:.1f} s (the part in contact goes by the force, for up to 120 s)"
    challenge = await bench.call("execute_plan", forms=True, plan_id=plan["plan_id"])
    assert f"It takes {said}." in plan["notes"] and f"Duration: {said}" in challenge.prompt
    assert "5 N on floor" in challenge.prompt
    began_s, answer = bench.robot.now_s(), Answer(challenge_id=challenge.challenge_id, decision="approved")
    report = await bench.call("execute_plan", answer=answer, plan_id=plan["plan_id"])
    took_s = float(re.search(r"done after (\S+) s", report["message"])[1])
    assert plan["duration_s"] + 1 < took_s == pytest.approx(bench.robot.now_s() - began_s, abs=0.5)


@at_true_timing()
async def test_a_slide_ends_at_a_jam_and_the_way_back_does_not_ask(bench):
    bench.sim("obstacle", min_m=[0.4, 0.065, 0.0], max_m=[0.6, 0.1, 0.005], stiffness_n_per_m=10_000)
    bench.sim("trace")
    await ended(bench, plan_and_execute(bench, "plan_slide", **WIPE), "jammed")
    assert np.linalg.norm(forces_n(bench.sim("trace"), "obstacle"), axis=1).max() < 15
    assert (await bench.call("plan_relative", offset=point(0, 0, 0.05)))["status"] == "executable"


@at_true_timing()
async def test_a_slide_ends_where_its_surface_does(bench):
    bench.sim("obstacle", min_m=[0.4, -0.1, -0.01], max_m=[0.6, 0.1, 0.0], stiffness_n_per_m=10_000)
    bench.sim("remove_obstacle", name="table")
    call = await started(bench, "plan_slide", WIPE, 0.005)
    bench.sim("remove_obstacle")
    await ended(bench, call, "contact was lost")
    assert bench.sim("state")["tcp_position_m"][2] > -0.003


@at_true_timing()
async def test_a_slide_that_finds_no_surface_goes_no_deeper_than_its_band(bench):
    bench.sim("remove_obstacle", name="table")
    await ended(bench, plan_and_execute(bench, "plan_slide", **WIPE), "no contact")
    _, y_m, z_m = bench.sim("state")["tcp_position_m"]
    assert abs(y_m) < 0.004 and -0.014 < z_m < -0.005  # the fingertips are 9 mm below the tool point


@at_true_timing({"motion.max_duration_s": 14})
async def test_a_slide_that_creeps_past_the_longest_duration_ends_without_a_latch(bench):
    zigzag = [point(0.5 + 0.01 * (index // 2), 0.01 * ((index + 1) // 2), 0) for index in range(5)]
    await ended(bench, plan_and_execute(bench, "plan_slide", waypoints=zigzag, force_n=5), "has taken all 14 s")


@at_true_timing()
async def test_a_cancel_by_anyone_ends_a_stroke_for_good(bench):
    call = await started(bench, "plan_slide", WIPE, 0.005)
    bench.robot.cancel_arm_goals()
    await ended(bench, call, "something other than the guard cancelled")
    assert bench.sim("state")["tcp_position_m"][1] < 0.01


@at_true_timing()
async def test_a_stop_ends_a_stroke_and_nothing_is_sent_after_it(bench):
    call = await started(bench, "plan_slide", WIPE, 0.005)
    since = bench.sim("state")["next"]
    await bench.call("stop_motion")
    assert (await call)["status"] == "aborted"
    await asyncio.sleep(0.2)
    assert bench.received(since) == []


@at_true_timing()
async def test_an_arm_that_leaves_its_band_is_stopped_though_the_controller_sees_no_error(bench):
    call = await started(bench, "plan_slide", WIPE, 0.0)
    joints = bench.robot.joints

    def turned():
        sample = joints()
        *others, last = sample.positions_rad
        return replace(sample, positions_rad=(*others, last + 0.15))

    bench.robot.joints = turned
    assert "off the stroke" in (await call).error and bench.kernel.latch.engaged


def test_an_arm_that_is_stiffer_than_its_policy_says_is_found_out(monkeypatch):
    monkeypatch.setattr("armguard_mcp.sim.cell.servos_of", lambda arm, stiff: servos_of(arm, stiff=True))

    @at_true_timing()
    async def slide(bench):
        bench.sim("trace")
        await ended(bench, plan_and_execute(bench, "plan_slide", **WIPE), "too stiff")
        assert np.abs(forces_n(bench.sim("trace"), "table")).max() < 12.5

    slide()


def test_a_pilot_that_runs_wild_cannot_leave_the_band(monkeypatch):
    rates = iter(np.random.default_rng(0).choice([1e9, 1e9, 1e9, 1e9, -1e9, math.nan, math.inf], (1000, 2)))
    monkeypatch.setattr(StrokePilot, "__call__", lambda *_: tuple(next(rates)))

    @at_true_timing()
    async def slide(bench):
        bench.sim("remove_obstacle", name="table")
        plan = await bench.call("plan_slide", **WIPE)
        call = bench.start(approved(bench, "execute_plan", plan_id=plan["plan_id"]))
        await eventually(lambda: call.done() or len(bench.received()) > 60, 60)
        await bench.call("stop_motion")
        sent = [each["trajectory"] for each in bench.received()[2:]]
        path_m = np.array([fr3().tcp_pose(each["positions"])[:, :3, 3] for each in sent])
        assert (path_m.min(axis=(0, 1)) > (0.499, -0.001, -0.012)).all()
        assert (path_m.max(axis=(0, 1)) < (0.501, 0.039, 0.032)).all()
        steps_s = np.diff(sent[0]["times"])
        assert 0.009 < (np.linalg.norm(np.diff(path_m, axis=1), axis=2) / steps_s).max() <= 0.02

    slide()


@at_true_timing()
async def test_after_a_push_the_guard_knows_where_the_object_is_though_the_scene_does_not_follow(bench):
    await place_box(bench, mass_kg=1.0)
    await freeze_the_scene(bench)
    report = await plan_and_execute(bench, "plan_push", **PUSH)
    assert report["status"] == "completed" and "too light" not in report["message"]
    assert box_y_m(bench) == pytest.approx(0.04, abs=0.003)
    assert await listed_y_m(bench) == [pytest.approx(box_y_m(bench), abs=0.002)]


@at_true_timing()
async def test_a_push_ends_at_a_jam_and_the_guard_knows_how_far_it_came(bench):
    await place_box(bench)
    await freeze_the_scene(bench)
    bench.sim("obstacle", min_m=[0.4, 0.04, 0.0], max_m=[0.6, 0.1, 0.05], stiffness_n_per_m=10_000)
    bench.sim("trace")
    await ended(bench, plan_and_execute(bench, "plan_push", **PUSH), "jammed")
    assert np.linalg.norm(forces_n(bench.sim("trace"), "box"), axis=1).max() < 18
    assert await listed_y_m(bench) == [pytest.approx(box_y_m(bench), abs=0.003)]
    assert (await bench.call("plan_relative", offset=point(0, -0.03, 0.01)))["executable"]


@at_true_timing()
async def test_a_push_ends_when_its_object_is_gone(bench):
    await place_box(bench, mass_kg=1.0)
    await freeze_the_scene(bench)
    call = await started(bench, "plan_push", PUSH | {"offset": point(0, 0.08, 0)}, -0.015)
    bench.sim("remove_object", name="box")
    await ended(bench, call, "contact was lost")
    assert bench.sim("state")["tcp_position_m"][1] < 0.0


@at_true_timing()
async def test_a_push_stops_for_what_is_put_in_its_objects_way(bench):
    await place_box(bench)
    call = await started(bench, "plan_push", PUSH | {"offset": point(0, 0.1, 0)}, -0.04)
    bench.sim("place_object", name="cup", position=[0.5, 0.13, 0.01], size=[0.02] * 3)
    await ended(bench, call, 'the pushed object "box" reaches into object "cup"')
    assert not bench.sim("objects")["objects"]["cup"]["disturbed"]


@at_true_timing()
async def test_a_declared_cylinder_is_pushed_and_stays_declared(bench):
    await place_box(bench, shape="cylinder", listed=False)
    size = point(0.06, 0.06, 0.05)
    declared = await bench.call(
        "declare_object", name="box", position=point(0.5, 0, 0.025), size=size, shape="cylinder"
    )
    assert not isinstance(declared, Failure), declared
    report = await plan_and_execute(bench, "plan_push", **PUSH)
    assert "too light to feel" in report["message"] and box_y_m(bench) == pytest.approx(0.04, abs=0.003)
    assert await listed_y_m(bench) == [pytest.approx(0.04, abs=0.002)]
    assert not isinstance(await bench.call("forget_object", name="box"), Failure)
