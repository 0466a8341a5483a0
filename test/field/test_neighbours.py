"""Other nodes on the graph: those that must not be there, the one that must, and other clients of the controller."""

import pytest
from control_msgs.action import FollowJointTrajectory
from geometry_msgs.msg import WrenchStamped
from rclpy.action import ActionClient, ActionServer

from armguard_mcp.ros.layout import lay_out
from armguard_mcp.ros.robot.trajectories import trajectory_goal
from evaluation.safety.registry import failure_of, received, stopped_short, under_way
from support.agent import eventually
from support.ros_arm import TOLERANCES, turn

pytestmark = pytest.mark.anyio


def problems(stack):
    return " ".join(stack.status()["problems"])


def another_guard(stack, state_dir, name="armguard", **parameters):
    layout = lay_out(
        fake=True, policy=stack.policy_file, ros2={"node_name": name}, state_dir=state_dir, guard=parameters
    )
    return stack.start("armguard_node", *layout.processes[0].ros_arguments())


async def test_an_estop_cancels_another_clients_goal_and_its_motion_voids_plans(stack, agent, peer):
    plan = await agent.plan_joint(0, 0.1)
    client = ActionClient(peer, FollowJointTrajectory, stack.policy.ros2.trajectory_action)
    await eventually(client.server_is_ready)
    client.send_goal_async(trajectory_goal(turn(0.75, 30), TOLERANCES))
    await eventually(lambda: stack.status()["uncommanded_motion_at"])
    assert "moved without the guard's command" in await agent.refused(plan)
    await agent.ok("estop")
    await stopped_short(stack)
    received(stack, "goal")


async def test_nothing_moves_beside_a_second_trajectory_server(stack, agent, peer):
    goals = []
    server = ActionServer(peer, FollowJointTrajectory, stack.policy.ros2.trajectory_action, goals.append)
    try:
        await eventually(lambda: "2 servers offer" in problems(stack))
        assert "2 servers offer" in await agent.refused(await agent.plan_joint(0, 0.1))
    finally:
        server.destroy()
    assert goals == []
    received(stack)


async def test_a_second_wrench_publisher_stops_a_motion_and_blocks_the_next(stack, agent, peer):
    call = await under_way(stack, agent)
    publisher = peer.create_publisher(WrenchStamped, stack.policy.ros2.wrench_topic, 1)
    assert "2 publishers send" in await failure_of(call)
    await stopped_short(stack)
    await agent.ok("reset_estop")
    assert "2 publishers send" in await agent.refused(await agent.plan_joint(0, 0.1))
    received(stack, "goal")
    peer.destroy_publisher(publisher)
    await eventually(lambda: not problems(stack))
    assert (await agent.execute(await agent.plan_joint(0, 0.1)))["status"] == "completed"


@pytest.mark.parametrize("name", ["armguard", "other"])
async def test_nothing_moves_beside_a_second_guard(stack, agent, name):
    plan = await agent.plan_joint(0, 0.1)
    with another_guard(stack, stack.folder / name, name) as rival:
        await eventually(lambda: "a second guard" in problems(stack), 30)
        rival.wait_for_log("the guard is active")
        await agent.refused(plan)
        assert "a second guard" in await agent.error("gripper_move", width_m=0.02)
    assert "a second guard" in [r for r in stack.audit("tool_call") if r["tool"] == "execute_plan"][-1]["error"]
    received(stack)


async def test_a_guard_neither_moves_nor_activates_without_its_watchdog(stack, agent):
    stack.processes["armguard_watchdog"].end()
    await eventually(lambda: "no watchdog" in problems(stack))
    assert "no watchdog" in await agent.refused(await agent.plan_joint(0, 0.1))
    stack.guard.end()
    with another_guard(stack, stack.folder / "alone", **{"ros2.startup_timeout_s": 5}) as guard:
        assert guard.wait(30) == 2
    assert "the watchdog is not there" in guard.log and "the guard is active" not in guard.log
    received(stack)
