"""Franka's reflex: its thresholds, recovery from it, and a guard that starts during one."""

import pytest

from armguard_mcp.errors import RobotError
from support.agent import eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio

ARM, GRIPPER = "fr3_arm_controller", "gripper_controller"
BROADCASTERS = ["franka_robot_state_broadcaster", "joint_state_broadcaster"]
UNATTENDED = {"approval.mode": "never"}


def kinds(bench):
    return [command["kind"] for command in bench.received() if not command.get("foreign")]


async def moves(bench):
    report = await bench.call("execute_plan", plan_id=(await bench.plan(0.05))["plan_id"])
    return report["status"] == "completed"


async def test_recovery_of_a_healthy_robot_sends_nothing_asks_nobody_and_keeps_the_plans(bench):
    plan = await bench.plan(0.05)
    assert "not in a reflex" in (await bench.call("error_recovery", forms=True))["message"]
    assert kinds(bench) == []
    assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"


@pytest.mark.parametrize("bench", [UNATTENDED], indirect=True)
async def test_recovery_does_not_start_a_controller_that_an_operator_stopped(bench):
    bench.sim("foreign_switch", deactivate=[ARM])
    assert f"{ARM} is not active" in (await bench.call("error_recovery"))["message"]
    assert kinds(bench) == []


@pytest.mark.parametrize("bench", [UNATTENDED], indirect=True)
async def test_no_reflex_is_cleared_while_a_controller_commands_the_arm(bench):
    bench.sim("foreign_switch", deactivate=BROADCASTERS)
    assert "broadcasters are active again" in (await bench.call("error_recovery"))["message"]
    bench.sim("fault", name="joints_silent")
    await eventually(lambda: bench.kernel.observer.sensors.joints().problem)
    assert "this is no reflex" in await bench.error("error_recovery")
    assert kinds(bench) == ["switch"]


@pytest.mark.parametrize("bench", [UNATTENDED | {"ros2.service_timeout_s": 0.2}], indirect=True)
async def test_recovery_is_not_reported_done_while_the_robot_stays_silent(bench):
    bench.sim("reflex")
    bench.sim("fault", name="joints_silent")
    await eventually(lambda: bench.kernel.observer.sensors.joints().problem)
    assert "the controllers are active, but the joint states are stale" in await bench.error("error_recovery")


@pytest.mark.parametrize("bench", [UNATTENDED | {"ros2.gripper_command_action": f"{GRIPPER}/cmd"}], indirect=True)
async def test_a_grippers_controller_does_not_stand_in_for_the_arms(bench):
    bench.sim("reflex")
    assert bench.sim("state")["controllers"][GRIPPER] == "active"
    await bench.call("error_recovery")
    assert bench.sim("state")["controllers"][ARM] == "active" and await moves(bench)
    await bench.call("set_collision_thresholds", force_n=30, torque_nm=8)
    assert [each["deactivate"] for each in bench.received() if each["kind"] == "switch"] == [[], [ARM], []]


async def test_a_guard_that_starts_in_a_reflex_moves_nothing_until_it_has_recovered(tmp_path):
    bench = Bench(tmp_path, UNATTENDED | {"ros2.startup_timeout_s": 1.0})
    bench.sim("reflex")
    async with bench.running():
        assert "in a reflex" in (await bench.call("get_safety_status"))["problems"][0]
        assert "no joint states" in (await bench.plan(0.05)).error
        assert "no joint states" in await bench.error("gripper_move", width_m=0.02)
        assert kinds(bench) == []
        assert (await bench.call("error_recovery"))["ok"] and await moves(bench)


async def test_silence_that_is_no_reflex_still_keeps_the_guard_from_starting(tmp_path):
    bench = Bench(tmp_path, {"ros2.startup_timeout_s": 0.1})
    bench.sim("foreign_switch", deactivate=BROADCASTERS)
    with pytest.raises(RobotError, match="the robot is not there"):
        async with bench.running():
            pass


@pytest.mark.parametrize("bench", [UNATTENDED], indirect=True)
async def test_thresholds_at_their_caps_let_the_guard_stop_first_and_leave_the_reflex_behind_it(bench):
    assert "Use at most 40 N and 10 N·m" in await bench.error("set_collision_thresholds", force_n=41, torque_nm=10)
    assert "Use at most" in await bench.error("set_collision_thresholds", force_n=40, torque_nm=11)
    assert "can trip first" in (await bench.call("set_collision_thresholds", force_n=25, torque_nm=10))["message"]
    assert "trip first" not in (await bench.call("set_collision_thresholds", force_n=40, torque_nm=10))["message"]
    plan = await bench.plan(0.5, velocity_scaling=0.01)
    call = bench.start(bench.error("execute_plan", plan_id=plan["plan_id"]))
    await eventually(lambda: bench.sim("state")["moving"])
    bench.sim("push", force_n=[0, 0, 30])
    assert "FORCE_LIMIT" in await call and bench.sim("state")["reflex"] is None
    bench.sim("push", force_n=[0, 0, 15])
    await eventually(lambda: bench.sim("state")["reflex"] == "cartesian_reflex")


@pytest.mark.parametrize("bench", [{"force.max_reflex_force_n": None, "force.max_reflex_torque_nm": None}], True)
async def test_without_caps_of_their_own_thresholds_keep_to_the_contact_limits(bench):
    assert "Use at most 25 N and 5 N·m" in await bench.error("set_collision_thresholds", force_n=26, torque_nm=5)
