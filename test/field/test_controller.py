"""The trajectory controller and rclpy, in real time."""

import asyncio

import pytest

from evaluation.safety.registry import failure_of, received, stopped_short, under_way
from support.agent import eventually, point

pytestmark = pytest.mark.anyio

POLICY = {"ros2.execution_timeout_margin_s": 0.5}
OPTIONS = {"sim_speed": 1}


def events(stack, kind):
    return [event for event in stack.sim.send("record")["events"] if event["kind"] == kind]


def cancels_of(stack, goal):
    return [cancel for cancel in stack.commands("cancel") if cancel["goal_id"] == goal["goal_id"]]


async def test_a_stop_at_top_speed_is_reported_as_stopped_once_the_overshoot_has_settled(stack, agent):
    """https://github.com/ros-controls/ros2_controllers/issues/1516"""
    plan = await agent.plan_joint(0, 0.95, velocity_scaling=0.3, acceleration_scaling=0.3)
    top_radps = max(row[0] for row in (await agent.trajectory(plan))["velocities"])
    assert top_radps > 0.55  # the hand is then at the cap, less the headroom for overshoot
    stack.sim.send("trace")
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await eventually(lambda: stack.sim.send("state")["velocities_radps"][0] > 0.95 * top_radps)
    stopping = agent.start("stop_motion")
    report = (await call).structured_content
    reported = stack.sim.send("state")
    assert report["status"] == "aborted" and report["message"].startswith("stopped:")
    assert max(map(abs, reported["velocities_radps"])) < 0.02 and (await stopping).structured_content["ok"]
    rest_rad = (await stack.until_still())["positions_rad"][0]
    assert report["final_joint_positions"][0] == pytest.approx(rest_rad, abs=1e-3)
    assert max(row[0] for row in stack.sim.send("trace")["positions_rad"]) > rest_rad + 0.002
    assert [(event["status"], event["error_code"]) for event in events(stack, "result")] == [("canceled", 0)]
    assert not stack.status()["estopped"]


@pytest.mark.parametrize(("result_lost", "why"), [(False, "aborted the goal"), (True, "gave no result")])
async def test_a_preempted_goal_ends_as_a_failure_and_frees_the_slot(stack, agent, result_lost, why):
    """https://github.com/ros-controls/ros2_controllers/pull/2422"""
    stack.sim.send("fault", name="result_lost", on=result_lost)
    plan = await agent.plan_joint(0, 0.2)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    here_rad = (await stack.until_moving())["positions_rad"]
    # It stays on the planned path, so that nothing but the missing result gives it away.
    stack.sim.send("foreign_goal", positions_rad=[0.15, *here_rad[1:]], duration_s=4)
    assert why in await asyncio.wait_for(failure_of(call), plan["duration_s"] + 5)
    assert (await stack.until_still())["positions_rad"][0] < 0.15
    assert ": failed (" in (await agent.ok("get_motion_status"))["last_result"]
    stack.sim.send("clear_faults")
    await agent.ok("reset_estop")
    assert (await agent.execute(await agent.plan_joint(0, 0.02)))["status"] == "completed"


async def test_a_rejected_goal_is_reported_as_not_having_moved(stack, agent):
    """https://github.com/moveit/moveit2/issues/3561"""
    stack.sim.send("fault", name="goal_rejected")
    assert "rejected the goal, and the arm did not move" in await agent.refused(await agent.plan_joint(0, 0.2))
    assert [goal["accepted"] for goal in stack.commands()] == [False] and not events(stack, "moving")


@pytest.mark.parametrize("fault", ["reply_lost", "reply_late"])
async def test_an_estop_cancels_by_id_a_goal_whose_acceptance_has_not_come(stack, agent, fault):
    """https://github.com/ros2/rclpy/issues/1123"""
    stack.sim.send("fault", name=fault, delay_s=0.35)
    plan = await agent.plan_joint(0, 0.75)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    (goal,) = await eventually(lambda: stack.commands("goal"))
    await agent.ok("estop")
    await call
    await stopped_short(stack)
    first = cancels_of(stack, goal)[0]
    assert first["matched"] and first["time_s"] < goal["time_s"] + 0.35
    assert stack.status()["estopped"]


async def test_a_goal_that_arrives_after_the_estops_cancel_is_cancelled_again(stack, agent):
    """https://github.com/ros2/rclpy/issues/1123"""
    stack.sim.send("fault", name="goal_late", delay_s=0.35)
    call = agent.start("execute_plan", plan_id=(await agent.plan_joint(0, 0.75))["plan_id"])
    await eventually(lambda: stack.status()["executing_plan_id"])
    await asyncio.sleep(0.1)  # nothing shows that a goal is in transit
    await agent.ok("estop")
    await call
    goal = stack.commands("goal")[0]
    cancels = cancels_of(stack, goal)
    assert cancels[0]["index"] < goal["index"] < cancels[-1]["index"]
    assert [event["status"] for event in events(stack, "result")] == ["canceled"]
    assert (await stack.until_still())["positions_rad"][0] < 0.02 and stack.status()["estopped"]
    received(stack, "goal")


async def test_at_1_khz_planning_and_a_camera_cause_no_false_stop_and_hide_no_spike(stacks):
    """https://github.com/ros2/rclpy/issues/1452"""
    stack = stacks.with_policy({"force.wrench_timeout_s": 0.1}, sim_speed=1, rate_hz=1000)
    rounds = {"plan_to_pose": 0, "camera_snapshot": 0}

    async def keep_calling(tool, **arguments):
        while not call.done():
            refused = (await other.call(tool, **arguments)).is_error
            rounds[tool] += not refused

    async with stack.connect() as agent, stack.connect() as other, asyncio.TaskGroup() as load:
        call = await under_way(stack, agent)
        load.create_task(keep_calling("plan_to_pose", position=point(0.5, -0.3, 0.2)))
        load.create_task(keep_calling("camera_snapshot", topic="/camera/color/image_raw"))
        await eventually(lambda: min(rounds.values()) >= 8 or call.done(), 20)
        assert not stack.commands("cancel")
        stack.sim.send("push", force_n=[0, 0, 40], duration_s=0.01)
        assert "FORCE_LIMIT" in await asyncio.wait_for(failure_of(call), 5)
    await stopped_short(stack)
    assert events(stack, "over_limit")[0]["index"] < stack.commands("cancel")[0]["index"]
