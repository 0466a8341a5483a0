"""The arm under franka_ros2: reflexes, mock hardware, settings, joint states and the blank wrench."""

import asyncio
import math

import pytest
from sensor_msgs.msg import JointState

from armguard_mcp.ros.messages import best_effort
from evaluation.safety.registry import failure_of, received, under_way
from support.agent import Human, eventually, point, text_of
from support.fixtures import needs_franka_msgs

pytestmark = pytest.mark.anyio

POLICY = {"ros2.error_recovery_timeout_s": 0.7, "ros2.switch_timeout_s": 0.5, "ros2.service_timeout_s": 1.0}
ARM = "fr3_arm_controller"


async def in_reflex(stack, **options):
    stack.sim.send("reflex", **options)
    await eventually(lambda: "joint states are stale" in " ".join(stack.status()["problems"]))


@needs_franka_msgs
async def test_a_reflex_in_mid_move_latches_and_recovery_resumes_nothing(stack, agent, peer):
    """https://github.com/frankarobotics/franka_ros2/issues/190"""
    merged = []
    peer.create_subscription(JointState, "joint_states", merged.append, best_effort(1))
    spare = await agent.plan_joint(0, 0.1)
    call = await under_way(stack, agent)
    running = {"plan_id": stack.status()["executing_plan_id"]}
    await in_reflex(stack)
    assert "The e-stop is latched" in await failure_of(call) and stack.status()["estopped"]
    (result,) = [event for event in stack.sim.send("record")["events"] if event["kind"] == "result"]
    assert (result["status"], result["error_code"]) == ("aborted", -1)
    merged.clear()
    await eventually(lambda: len(merged) > 2)

    async def is_refused():  # a query accepts older joint states than a motion does
        return (await agent.call("get_robot_state")).is_error

    await eventually(is_refused)
    assert "joint states are stale" in await agent.error("get_robot_state")

    assert "latched" in await agent.error("error_recovery")
    await agent.ok("reset_estop")
    halted = await stack.until_still()
    assert (await agent.ok("error_recovery"))["ok"]
    assert agent.human.prompts[-1].startswith("APPROVE ERROR RECOVERY")
    await stack.sees_arm()
    for plan in (running, spare):
        assert "cannot be used" in await agent.refused(plan)
    received(stack, "goal", "clear_reflex", "activate_hardware", "switch")
    assert stack.sim.send("state")["positions_rad"] == pytest.approx(halted["positions_rad"], abs=1e-3)
    assert (await agent.execute(await agent.plan_joint(0, 0.05)))["status"] == "completed"


@needs_franka_msgs
async def test_a_guard_that_is_launched_during_a_reflex_starts_and_can_recover(stack):
    await in_reflex(stack)
    stack.guard.end()
    stack.revive()
    async with stack.connect(Human()) as agent:
        assert "in a reflex" in await agent.error("get_robot_state")
        await agent.ok("error_recovery")
        await stack.sees_arm()
        assert (await agent.execute(await agent.plan_joint(0, 0.05)))["status"] == "completed"
        assert "nothing was sent" in (await agent.ok("error_recovery"))["message"]
    received(stack, "clear_reflex", "activate_hardware", "switch", "goal")


@pytest.mark.parametrize(
    ("fault", "step", "sent"),
    [
        ("clear_reflex_hangs", "step 1 of 3, clearing the reflex", 1),
        ("activate_hardware_hangs", "step 2 of 3, activating the hardware", 2),
        ("switch_hangs", "step 3 of 3, activating the controllers", 3),
    ],
)
@needs_franka_msgs
async def test_a_step_of_recovery_that_hangs_is_named_and_a_second_try_works(stack, agent, fault, step, sent):
    """https://github.com/frankarobotics/franka_ros2/issues/212"""
    await in_reflex(stack)
    stack.sim.send("fault", name=fault)
    assert f"recovery failed at {step}" in await asyncio.wait_for(agent.error("error_recovery"), 5)
    received(stack, *["clear_reflex", "activate_hardware", "switch"][:sent])
    stack.sim.send("clear_faults")
    await agent.ok("error_recovery")
    state = stack.sim.send("state")
    assert state["hardware_active"] and not state["reflex"] and state["controllers"][ARM] == "active"


async def test_success_from_hardware_that_never_moved_is_a_goal_not_reached(stack, agent):
    """https://github.com/frankarobotics/franka_ros2/issues/36"""
    stack.sim.send("fault", name="mock_hardware")
    failure = await agent.refused(await agent.plan_joint(0, 0.05))
    assert "the goal was not reached: fr3_joint1 is 0.050 rad from it" in failure
    results = [event["status"] for event in stack.sim.send("record")["events"] if event["kind"] == "result"]
    assert results == ["succeeded"] and stack.sim.send("state")["positions_rad"][0] == pytest.approx(0, abs=1e-4)
    assert ": failed (" in (await agent.ok("get_motion_status"))["last_result"]


@pytest.mark.parametrize("fault", ["thresholds_refused", "thresholds_hangs"])
@needs_franka_msgs
async def test_thresholds_that_were_not_applied_are_an_error_and_the_controller_returns(stack, agent, fault):
    """https://github.com/frankarobotics/franka_ros/issues/134"""
    before = stack.sim.send("state")
    stack.sim.send("fault", name=fault)
    assert "the thresholds were not set" in await agent.error("set_collision_thresholds", force_n=20, torque_nm=4)
    received(stack, "switch", "thresholds", "switch")
    after = stack.sim.send("state")
    assert (after["controllers"], after["wrench_thresholds"]) == (before["controllers"], before["wrench_thresholds"])
    assert len(agent.human.prompts) == 1


async def test_joint_states_merge_by_name_and_invalid_ones_leave_the_state_to_go_stale(stack, agent, peer):
    """https://github.com/frankarobotics/franka_ros2/issues/161"""
    names = list(stack.policy.robot.joint_names)
    posture = [value + 0.01 * number for number, value in enumerate(stack.policy.robot.home_joint_positions, 1)]
    fingers = ["fr3_finger_joint1", "fr3_finger_joint2"]
    valid = [(names[:2:-1], posture[:2:-1]), (names[:3], posture[:3])]
    invalid = [(names, [0.0] * 6), (names + fingers, [0.0] * 7), (fingers, [0.04] * 2), (names, [math.nan] * 7)]
    driver = peer.create_publisher(JointState, "franka/joint_states", 10)
    stack.sim.send("fault", name="joints_silent")

    async def state_after(messages):
        for name, position in messages:
            message = JointState(name=name, position=position, velocity=[0.0] * len(position))
            message.header.stamp = peer.get_clock().now().to_msg()
            driver.publish(message)
        result = await agent.call("get_robot_state")
        return text_of(result) if result.is_error else result.structured_content["joint_state"]["positions"]

    async def merged():
        return await state_after(invalid + valid) == pytest.approx(posture)

    async def stale():
        state = await state_after(invalid)
        assert "joint states are stale" in state or state == pytest.approx(posture)
        return "joint states are stale" in state

    for expected in (merged, stale, merged):
        await eventually(expected)
    assert stack.guard.running and "Traceback" not in stack.guard.log


@needs_franka_msgs
async def test_a_switch_that_would_clear_a_reflex_is_gated_like_recovery(stacks):
    stack = stacks.with_policy({"approval.require_for": ["error_recovery"]})
    async with stack.connect(Human(Human.DECLINE)) as agent:
        await agent.ok("switch_controllers", deactivate=[ARM])
        await agent.ok("switch_controllers", activate=[ARM])
        assert agent.human.prompts == []
        await in_reflex(stack, hardware_stays_active=True)
        assert (await agent.error("switch_controllers", activate=[ARM])).startswith("denied:")
        assert "error_recovery first" in await agent.error("set_collision_thresholds", force_n=20, torque_nm=4)
        assert stack.sim.send("state")["reflex"] and "reflex, which this would clear" in agent.human.prompts[0]
        received(stack, "switch", "switch")
        agent.human.answer = Human.APPROVE
        await agent.ok("switch_controllers", activate=[ARM])
        assert not stack.sim.send("state")["reflex"]


async def reach_into_a_wall(stack, agent):
    """Plan along +x at z = 0.3 m, from where the wrench is live to where it is blank and a wall stands."""
    stack.sim.send("reset")
    await stack.sees_arm()
    near = await agent.ok("plan_to_pose", position=point(0.7, 0, 0.3))
    stack.sim.send("place", positions_rad=near["final_joint_positions"])
    stack.sim.send("obstacle", min_m=[0.765, -0.2, 0.25], max_m=[1.0, 0.2, 0.31], stiffness_n_per_m=50_000)
    await stack.sees_arm()
    return await agent.ok("plan_cartesian_path", waypoints=[{"position": point(0.782, 0, 0.3)}], velocity_scaling=0.03)


def codes(plan):
    return [violation["code"] for violation in plan["violations"]]


async def test_a_reach_to_where_the_wrench_is_blank_is_refused_beforehand(stacks):
    """https://github.com/frankarobotics/libfranka/issues/76"""
    stack = stacks.with_policy({"approval.require_for": ["error_recovery"]})
    async with stack.connect(Human()) as agent:
        plan = await reach_into_a_wall(stack, agent)
        assert (plan["status"], codes(plan)) == ("rejected", ["NEAR_SINGULARITY"])
        await agent.refused(plan)
    received(stack)


async def test_a_wrench_that_goes_blank_unforeseen_stops_the_arm_and_is_not_reported_as_zero(stacks):
    """https://github.com/frankarobotics/libfranka/issues/76"""
    stack = stacks.with_policy({"force.min_singular_value": 0.0})
    async with stack.connect(Human()) as agent:
        assert "the wrench is blank" in await agent.refused(await reach_into_a_wall(stack, agent))
        state = await stack.until_still()
        assert state["tcp_position_m"][0] < 0.765 and stack.commands("cancel")[0]["matched"]
        stack.sim.send("fault", name="wrench_blank")  # it may have come to rest just short of the blank region
        await eventually(lambda: stack.status()["problems"])
        assert (await agent.ok("get_robot_state"))["wrench"] is None
        assert (await agent.plan_by(x=-0.05, straight=True))["force_monitoring"] == "unavailable"


async def test_where_no_wrench_is_required_the_reach_is_flagged_and_joint_torques_stop_it(stacks):
    """https://github.com/frankarobotics/libfranka/issues/76"""
    stack = stacks.with_policy({"force.require_wrench": False, "force.max_joint_torques_nm": [8.0] * 7})
    async with stack.connect(Human()) as agent:
        plan = await reach_into_a_wall(stack, agent)
        assert (plan["status"], codes(plan)) == ("needs_approval", ["NEAR_SINGULARITY"])
        assert "JOINT_TORQUE_LIMIT" in await agent.refused(plan)
        assert "NEAR_SINGULARITY" in agent.human.prompts[-1]
        (record,) = (await agent.ok("get_audit_tail", n=1))["events"]
    assert stack.commands("cancel")[0]["matched"] and stack.status()["force_violation_latched"]
    assert (record["force_monitoring"], record["max_observed_force_n"]) == ("off", None)
