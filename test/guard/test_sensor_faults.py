"""Every sensor fault, crossed with every kind of actuation: it is stopped, the log says why, and no retry runs."""

import asyncio
import itertools
import json
import typing

import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.sim.faults import Fault
from support.actuations import ACTUATIONS, WITH_SKILL, approved, plan_and_execute
from support.agent import eventually
from support.bench import Bench
from support.handling import RED_M, kinds, put

pytestmark = pytest.mark.anyio

WORDS = {"wrench": "wrench", "torques": "joint torques", "joints": "joint states"}
SENSOR_FAULTS = [fault for fault in typing.get_args(Fault) if fault.partition("_")[0] in WORDS]


@pytest.fixture
async def bench(request, tmp_path):
    async with Bench(tmp_path, WITH_SKILL | getattr(request, "param", {}), speed=1).running() as bench:
        yield bench


async def told(bench):
    """What the audit log gives as the reasons for stops."""
    events = (await bench.call("get_audit_tail", n=100))["events"]
    return json.dumps([[event.get(key) for key in ("reason", "result", "cause")] for event in events])


async def problems(bench):
    return " ".join((await bench.call("get_safety_status"))["problems"])


def crossed():
    """Where there are joint torques, they stand in for a blank wrench while only the fingers move."""
    for fault, kind in itertools.product(SENSOR_FAULTS, ACTUATIONS):
        policy = {"ros2.joint_torques_topic": None} if (fault, kind) == ("wrench_blank", "gripper") else {}
        yield pytest.param(policy, fault, kind, id=f"{fault}-{kind}")


@pytest.mark.parametrize(("bench", "fault", "kind"), crossed(), indirect=["bench"])
async def test_a_sensor_fault_stops_every_kind_of_actuation_and_refuses_its_retry(bench, fault, kind):
    actuation, sensor = ACTUATIONS[kind], WORDS[fault.partition("_")[0]]
    call = await actuation.start(bench)
    bench.sim("fault", name=fault)
    reply = await call
    await eventually(lambda: actuation.was_cut_short(bench.sim("state")), 3)
    assert isinstance(reply, Failure) or kind == "controller"
    assert sensor in await told(bench)

    await approved(bench, "reset_estop")
    bench.sim("foreign_switch", activate=["fr3_arm_controller"])
    since = bench.sim("state")["next"]
    retry = await actuation.call(bench)
    assert bench.received(since) == [] and sensor in retry.error and sensor in await problems(bench)


@pytest.mark.parametrize("bench", [{"force.require_wrench": False}], indirect=True)
async def test_doing_without_the_wrench_does_not_excuse_the_joint_torques(bench):
    bench.sim("fault", name="torques_silent")
    await eventually(lambda: problems(bench), 3)
    refusal = await ACTUATIONS["motion"].call(bench)
    assert "ros2.joint_torques_topic" in refusal.error and bench.received() == []


@pytest.mark.parametrize("bench", [{"ros2.joint_torques_topic": None}], indirect=True)
async def test_a_policy_that_names_no_joint_torques_moves_and_says_that_they_are_not_watched(bench):
    plan = await bench.plan(0.85, velocity_scaling=0.3)
    prompt = (await bench.call("execute_plan", forms=True, plan_id=plan["plan_id"])).prompt
    assert (await approved(bench, "execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"
    status, events = await bench.call("get_safety_status"), (await bench.call("get_audit_tail"))["events"]
    (start,) = [event for event in events if event["event"] == "execution_start"]
    (gap,) = status["not_watched"]
    assert gap.startswith("joint torques:") and "joint torques" not in status["watched"]
    assert gap in " ".join(plan["notes"]) and gap in prompt and start["not_watched"] == [gap]


@pytest.mark.parametrize("bench", [{"ros2.joint_states_may_repeat": True}], indirect=True)
async def test_a_driver_that_may_repeat_itself_at_rest_is_still_caught_when_the_arm_should_move(bench):
    bench.sim("fault", name="joints_frozen")
    assert (await bench.call("gripper_move", width_m=0.03))["ok"]
    assert "do not change" in (await ACTUATIONS["motion"].call(bench)).error
    assert ACTUATIONS["motion"].was_cut_short(await eventually(lambda: not (s := bench.sim("state"))["moving"] and s))


async def test_a_picks_grip_step_ends_when_the_wrench_falls_silent(tmp_path):
    async with Bench(tmp_path, {"gripper.max_speed_mps": 0.005}, speed=4).running() as bench:
        await put(bench, *RED_M, 0.1)
        call = asyncio.ensure_future(plan_and_execute(bench, "plan_pick", object="red_cube"))
        await eventually(lambda: kinds(bench).count("gripper") == 2)
        bench.sim("fault", name="wrench_silent")
        assert "(grasp)" in (await call).error
        assert bench.sim("state")["width_m"] > 0.06 and not bench.sim("state")["gripper_busy"]


async def test_fingers_that_fall_silent_end_a_gripper_action_and_a_motion_that_relies_on_them(bench):
    call = await ACTUATIONS["gripper"].start(bench)
    bench.sim("fault", name="gripper_silent")
    assert "gripper has sent no state" in (await call).error and ACTUATIONS["gripper"].was_cut_short(bench.sim("state"))
    bench.sim("clear_faults")
    await bench.next_tick()
    call = await ACTUATIONS["touch"].start(bench)
    bench.sim("fault", name="gripper_silent")
    assert "gripper has sent no state" in (await call).error and ACTUATIONS["touch"].was_cut_short(bench.sim("state"))


async def test_a_wrench_along_unknown_axes_counts_as_lost(bench, monkeypatch):
    monkeypatch.setattr(bench.robot, "_wrench_frame", "tool0_controller")
    await bench.next_tick()
    assert "ros2.wrench_frame" in (await ACTUATIONS["motion"].call(bench)).error and bench.received() == []
    assert "force" not in (await bench.call("get_safety_status"))["watched"]


async def test_at_a_singularity_the_hand_runs_on_the_joint_torques_and_the_log_says_so(bench):
    bench.sim("fault", name="wrench_blank")
    await bench.next_tick()
    assert (await bench.call("gripper_move", width_m=0.06))["ok"]
    (record,) = [event for event in (await bench.call("get_audit_tail"))["events"] if event["event"] == "actuation"]
    assert "joint torques" in record["watched"] and record["not_watched"][0].startswith("force: the wrench is blank")
