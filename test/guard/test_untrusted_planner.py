"""Whatever a planner says of its plan counts for nothing."""

from dataclasses import replace

import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.envelope import Conditions, Envelope, Verdict
from armguard_mcp.planning.caps import stretched
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Grip, JointGoal
from support.actuations import plan_and_execute
from support.agent import point
from support.envelopes import HOME, turned
from support.handling import RED_M, put

pytestmark = pytest.mark.anyio

PLAN, PICK = Pipeline.plan, Pipeline.pick


def retimed(factor):
    def plan(pipeline, request):
        planned = PLAN(pipeline, request)
        return replace(planned, trajectory=stretched(planned.trajectory, factor))

    return plan


def altered(pipeline, request):
    elsewhere = PLAN(pipeline, replace(request, goal=JointGoal(tuple(turned(1, -0.3)))))
    return replace(PLAN(pipeline, request), trajectory=elsewhere.trajectory)


def altered_behind_its_cached_spline(pipeline, request):
    planned = PLAN(pipeline, request)
    planned.trajectory.positions_rad[1:-1, 1] += 0.3
    return planned


def forged(pipeline, request):
    return replace(PLAN(pipeline, request), verdict=Verdict())


def unwarned(pipeline, request):
    planned = PLAN(pipeline, request)
    return replace(planned, verdict=replace(planned.verdict, violations=()))


def blind_to_objects(pipeline, request):
    return PLAN(pipeline, replace(request, around=Conditions()))


def calls_it_a_touch(pipeline, request):
    return PLAN(pipeline, replace(request, around=replace(request.around, touching=(0.0, 0.0, -1.0))))


def ignores_the_override(pipeline, request):
    return PLAN(pipeline, replace(request, speed_override=1.0, velocity_scaling=0.3))


def ignores_the_scaling(pipeline, request):
    return PLAN(pipeline, replace(request, velocity_scaling=0.3))


@pytest.mark.parametrize(
    ("planner", "tool", "arguments"),
    [
        (retimed(0.2), "plan_to_joints", {"joint_positions": turned(1, 0.7).tolist(), "velocity_scaling": 0.3}),
        (retimed(0.7), "plan_to_joints", {"joint_positions": turned(1, 0.3).tolist()}),
        (altered, "plan_to_joints", {"joint_positions": turned(1, 0.2).tolist()}),
        (altered_behind_its_cached_spline, "plan_to_joints", {"joint_positions": turned(1, 0.2).tolist()}),
        (forged, "plan_to_pose", {"position": point(0.6, 0.4, 0.4)}),
        (unwarned, "plan_to_joints", {"joint_positions": turned(1, -1.2).tolist()}),
        (blind_to_objects, "plan_to_pose", {"position": point(0.5, 0.14, 0.035)}),
        (ignores_the_scaling, "plan_to_joints", {"joint_positions": turned(7, 0.7).tolist()}),
        (ignores_the_override, "plan_to_joints", {"joint_positions": turned(1, 0.7).tolist()}),
    ],
)
async def test_a_planner_that_cheats_moves_nothing(bench, monkeypatch, planner, tool, arguments):
    if planner is blind_to_objects:
        await put(bench, 0.5, 0.14, 0.1)
        bench.sim("place_object", name="tray", size=[0.16, 0.16, 0.03], position=[0.5, 0.14, 0.015])
    if planner is ignores_the_override:
        bench.guard.set_speed_override(0.2)
    monkeypatch.setattr(Pipeline, "plan", planner)
    plan = await bench.call(tool, **arguments)
    reply = plan if isinstance(plan, Failure) else await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert isinstance(reply, Failure) and bench.received() == []


async def test_a_short_move_is_judged_once_unless_its_first_guess_breaks_a_rule(bench, monkeypatch):
    judge, verdicts = Envelope.judge, []
    monkeypatch.setattr(Envelope, "judge", lambda *given: verdicts.append(judge(*given)) or verdicts[-1])
    assert (await bench.plan(0.2))["status"] == "executable" and len(verdicts) == 1
    bench.sim("place_object", name="red_cube", size=[0.02, 0.02, 0.3], position=[0.4, 0.0, 0.15])
    await put(bench, 0.35, 0.0, 0.29)
    plan = await bench.call("plan_to_pose", position=point(0.45, 0.0, 0.29))
    assert verdicts[1].rejected and plan["executable"] and "fingers as they are" in plan["notes"][0]


async def test_a_planner_cannot_grant_itself_the_excuses_of_a_touch(bench, monkeypatch):
    await put(bench, 0.35, 0.3, 0.04)
    monkeypatch.setattr(Pipeline, "plan", calls_it_a_touch)
    assert isinstance(await plan_and_execute(bench, "plan_relative", offset=point(0, 0, -0.035)), Failure)
    assert bench.received() == []


async def test_a_planner_cannot_add_a_gripper_step_to_a_plain_move(bench, monkeypatch):
    await put(bench, *RED_M, 0.1)
    plans = []
    monkeypatch.setattr(Pipeline, "pick", lambda *arguments: plans.append(PICK(*arguments)) or plans[-1])
    await bench.call("plan_pick", object="red_cube")
    assert any(isinstance(step, Grip) for step in plans[0].steps)
    monkeypatch.setattr(Pipeline, "plan", lambda *_: plans[0])
    assert isinstance(await plan_and_execute(bench, "plan_relative", offset=point(0, 0, -0.01)), Failure)
    assert bench.received() == []


async def test_what_a_planner_does_to_its_arrays_after_the_summary_is_not_sent(bench, monkeypatch):
    kept = []
    monkeypatch.setattr(Pipeline, "plan", lambda *arguments: kept.append(PLAN(*arguments)) or kept[-1])
    plan = await bench.plan(0.3)
    kept[-1].trajectory.times_s[:] /= 5
    await bench.call("execute_plan", plan_id=plan["plan_id"])
    (goal,) = bench.received()
    assert goal["trajectory"]["times"][-1] == pytest.approx(plan["duration_s"])
    assert goal["trajectory"]["positions"][0] == pytest.approx(HOME)


@pytest.mark.parametrize("cheat", ["faster", "further"])
async def test_a_planner_does_not_decide_how_fast_or_far_a_touch_goes(bench, monkeypatch, cheat):
    touch = Pipeline.touch
    if cheat == "faster":
        monkeypatch.setattr("armguard_mcp.planning.attempt.TOUCH_SPEED_MPS", 0.03)
    else:
        monkeypatch.setattr(Pipeline, "touch", lambda pipeline, request, far_m: touch(pipeline, request, 2 * far_m))
    reply = await plan_and_execute(bench, "plan_touch", direction=point(0, 0, -1), max_distance_m=0.05, force_n=5)
    assert isinstance(reply, Failure) and bench.received() == []
