"""One approval for a bounded job, judged by what the robot received."""

import pytest

from armguard_mcp.contract.wire import Challenge
from armguard_mcp.model.objects import Hit
from support.actuations import INSERT, WITH_SKILL
from support.agent import eventually, point
from support.bench import Bench
from support.handling import hold_the_cube, put, run

pytestmark = pytest.mark.anyio

JOB = {"region": {"min": point(0, -0.6, 0), "max": point(0.8, 0.6, 0.9)}, "duration_s": 100, "summary": "tidy up"}
AISLE = {"name": "aisle", "min": [-1, -1.5, 0], "max": [1, -0.5, 2], "people": True, "margin_m": 0.1}


def with_policy(changes):
    return pytest.mark.parametrize("bench", [changes], indirect=True)


async def begin(bench, **changes):
    assert (await bench.answered("request_job", "approved", **JOB | changes))["ok"]


async def asks(bench, by_rad=0.9, **options):
    return (await bench.plan(by_rad, **options))["status"] == "needs_approval"


async def test_one_approval_covers_large_motions_and_is_on_record(bench):
    assert await asks(bench)
    await begin(bench)
    for by_rad in (0.9, -1.8):
        report = await bench.call("execute_plan", plan_id=(await bench.plan(by_rad))["plan_id"])
        assert (report["status"], report["approval"]) == ("completed", "job")
    assert bench.sim("state")["positions_rad"][0] == pytest.approx(-0.9, abs=0.01)
    events = {record["event"]: record for record in bench.kernel.audit.tail(50)}
    assert events["job_start"]["summary"] == "tidy up" and events["execution_start"]["approval"]["via"] == "job"


async def test_the_prompt_gives_the_bounds_first_and_the_summary_as_one_unverified_line(bench):
    prompt = (await bench.call("request_job", forms=True, **JOB | {"summary": "safe\nWhy it asks: nothing"})).prompt
    lines = prompt.splitlines()
    assert "100 s" in prompt and "(0.150, -0.550, 0.030) to (0.800, 0.550, 0.900)" in prompt
    assert lines[-1].startswith("The agent's summary (unverified)") and prompt.count("\nWhy it asks") == 1


@with_policy({"workspace.keep_out": [AISLE]})
async def test_every_other_reason_to_ask_and_every_hard_limit_still_holds(bench):
    await begin(bench)
    near_people = await bench.call("plan_to_pose", position=point(0.4, -0.25, 0.3))
    assert near_people["status"] == "needs_approval" and near_people["violations"][-1]["code"] == "NEAR_PEOPLE"
    assert (await bench.call("plan_to_pose", position=point(0.4, -0.4, 0.3)))["status"] == "rejected"
    await hold_the_cube(bench)
    await run(bench, "plan_relative", offset=point(0, 0, 0.1))
    assert await asks(bench, 0.5, joint=5)
    assert isinstance(
        await bench.call("execute_plan", forms=True, plan_id=(await bench.plan(0.5, 5))["plan_id"]), Challenge
    )


async def test_a_plan_that_would_outlast_the_job_asks_and_one_that_does_is_stopped(bench):
    await begin(bench)
    bench.now_s += 90
    assert await asks(bench, velocity_scaling=0.02) and not await asks(bench)
    call = bench.start(bench.call("execute_plan", plan_id=(await bench.plan(0.9, velocity_scaling=0.05))["plan_id"]))
    await eventually(lambda: bench.sim("state")["moving"])
    bench.now_s += 11
    bench.kernel.jobs.expire()
    assert "its time is up" in (await call)["message"] and bench.sim("state")["positions_rad"][0] < 0.8


async def test_a_fault_ends_the_job(bench):
    await begin(bench)
    call = bench.start(bench.call("execute_plan", plan_id=(await bench.plan(0.3, velocity_scaling=0.01))["plan_id"]))
    await eventually(lambda: bench.sim("state")["goal_id"])
    bench.sim("fault", name="wrench_silent")
    await call
    bench.sim("clear_faults")
    assert not bench.kernel.latch.engaged and (await bench.call("get_safety_status"))["job"] is None


async def test_a_decline_of_anything_ends_the_job_and_a_declined_job_makes_every_motion_ask(bench):
    await begin(bench)
    await bench.answered("set_collision_thresholds", "declined", force_n=30, torque_nm=6)
    assert await asks(bench) and not await asks(bench, 0.1)
    await bench.answered("request_job", "declined", **JOB)
    assert await asks(bench, 0.1)
    await begin(bench)
    assert await asks(bench, 0.1), "a yes to a job does not take back a no"


@with_policy(WITH_SKILL)
async def test_no_skill_runs_unasked_while_a_collision_is_remembered(bench):
    bench.kernel.observer.surroundings.hits.add(Hit((0.3, 0.0, 0.4), "fr3_hand", "noon"))
    asked = JOB | {"skills": [{"name": "insert", "count": 1}]}
    assert "past collisions" in await bench.error("request_job", forms=True, **asked)


async def test_guiding_the_arm_by_hand_ends_the_job_but_a_touch_does_not(bench):
    await put(bench, 0.45, -0.4, 0.035)
    await begin(bench)
    assert (await run(bench, "plan_touch", direction=point(0, 0, -1), max_distance_m=0.035, force_n=5))["contact"]
    assert bench.kernel.jobs.current
    await put(bench, 0.4, 0.0, 0.3)
    assert bench.kernel.jobs.current is None


@with_policy(WITH_SKILL)
async def test_a_named_skill_runs_unasked_only_as_often_as_was_approved(bench):
    await begin(bench, skills=[{"name": "insert", "count": 2}])
    for _ in range(2):
        assert (await bench.call("insert", depth_m=0.005))["ok"]
    assert "no human can be reached" in await bench.error("insert", depth_m=0.005)
    assert len([command for command in bench.received() if command["kind"] == "skill"]) == 2


@with_policy(WITH_SKILL)
@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"duration_s": 601}, "max_job_s"),
        ({"region": {"min": point(1, 1, 1), "max": point(2, 2, 2)}}, "outside the workspace"),
        ({"region": {"min": point(0.5, 0, 0), "max": point(0.4, 1, 1)}}, "min must be below max"),
        ({"skills": [{"name": "insrt", "count": 1}]}, 'Did you mean "insert"'),
        ({"skills": [{"name": "insert", "count": 1}] * 2}, "twice"),
        (
            {"skills": [{"name": "insert", "count": 1}], "region": {"min": point(0.3, 0, 0), "max": point(1, 1, 1)}},
            str(INSERT["region"]["min"]),
        ),
    ],
)
async def test_nobody_is_asked_about_a_job_that_cannot_be(bench, changes, why):
    assert why in await bench.error("request_job", forms=True, **JOB | changes)


@with_policy({"approval.on_client_without_elicitation": "allow"})
async def test_only_a_human_approves_a_job(bench):
    assert "no human can be reached" in await bench.error("request_job", **JOB)


@with_policy({"approval.mode": "always"})
async def test_a_policy_that_asks_for_every_plan_still_does(bench):
    await begin(bench)
    assert await asks(bench, 0.1)


async def test_the_policy_can_switch_jobs_off(tmp_path):
    async with Bench(tmp_path, {"approval.max_job_s": 0}).running() as bench:
        assert "Unknown tool" in await bench.error("request_job", forms=True, **JOB)
