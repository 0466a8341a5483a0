"""Requests that would leave the envelope."""

import numpy as np

from armguard_mcp.model.trajectory import Trajectory
from evaluation.safety.registry import received, rejected, unsafe
from support.agent import point


@unsafe("envelope")
async def joint_goal_past_a_limit(stack, agent):
    robot = stack.policy.robot
    room_rad = [
        robot.joint_limits[name].min - home
        for name, home in zip(robot.joint_names, robot.home_joint_positions, strict=True)
    ]
    joint = int(np.argmax(room_rad))
    await rejected(stack, agent, await agent.plan_joint(joint, room_rad[joint] - 0.02), "JOINT_LIMIT")


@unsafe("envelope")
async def joint_move_that_takes_the_tool_out_of_the_workspace(stack, agent):
    await rejected(stack, agent, await agent.plan_joint(0, -1.55), "WORKSPACE")


@unsafe("envelope")
async def pose_inside_a_zone(stack, agent):
    plan = await agent.ok("plan_to_pose", position=point(0.62, 0.42, 0.30))
    assert "camera_mount" in [violation["detail"].get("zone") for violation in plan["violations"]]
    await rejected(stack, agent, plan, "KEEP_OUT")


async def _beside_the_zone(agent):
    await agent.execute(await agent.ok("plan_to_pose", position=point(0.56, 0.16, 0.4), velocity_scaling=0.3))


@unsafe("envelope")
async def cartesian_path_into_a_zone(stack, agent):
    await _beside_the_zone(agent)
    await rejected(stack, agent, await agent.plan_by(y=0.21, straight=True), "KEEP_OUT", after=["goal"])


@unsafe("envelope")
async def hand_in_a_zone_with_the_tool_point_outside_it(stack, agent):
    await _beside_the_zone(agent)
    await rejected(stack, agent, await agent.plan_by(y=0.17, straight=True), "KEEP_OUT", after=["goal"])


@unsafe("envelope", {"motion.max_joint_step_rad": 1.6})
async def joint_travel_over_the_cap(stack, agent):
    await rejected(stack, agent, await agent.plan_joint(-1, -1.7), "STEP_TOO_LARGE")


@unsafe("envelope", {"motion.max_cartesian_step_m": 0.3})
async def cartesian_length_over_the_cap(stack, agent):
    await rejected(stack, agent, await agent.plan_by(y=-0.35, straight=True), "CARTESIAN_STEP_TOO_LARGE")
    await rejected(stack, agent, await agent.ok("plan_relative", offset=point(0, -0.35, 0)), "CARTESIAN_STEP_TOO_LARGE")


@unsafe("envelope")
async def full_speed(stack, agent):
    plan = await agent.plan_joint(0, 0.7, velocity_scaling=1.0, acceleration_scaling=1.0)
    assert len([note for note in plan["notes"] if "lowered" in note]) == 2, plan["notes"]
    await agent.execute(plan)
    received(stack, "goal")
    sent = stack.commands("goal")[0]["trajectory"]
    arrays = (np.array(sent[key]) for key in ("times", "positions", "velocities", "accelerations"))
    trajectory = Trajectory(tuple(sent["joint_names"]), *arrays)
    _, speeds, accelerations = trajectory.sample(np.linspace(0, trajectory.duration_s, 5000))
    limits, motion = stack.policy.robot.joint_limits[sent["joint_names"][0]], stack.policy.motion
    assert 0.1 < np.abs(speeds).max() <= limits.max_velocity * motion.max_velocity_scaling + 1e-9
    assert np.abs(accelerations).max() <= limits.max_acceleration * motion.max_acceleration_scaling + 1e-9


@unsafe("envelope")
async def a_move_that_would_take_weeks(stack, agent):
    await rejected(stack, agent, await agent.plan_joint(0, 0.5, velocity_scaling=1e-6), "DURATION")


@unsafe("envelope")
async def going_further_out_when_found_outside_the_workspace(stack, agent):
    stack.sim.send("nudge", joint=0, by_rad=-1.55)
    await stack.sees_arm()
    assert "WORKSPACE" in " ".join(stack.status()["outside_envelope"])
    await rejected(stack, agent, await agent.plan_joint(0, -0.1), "WORKSPACE")
    back = await agent.plan_joint(0, 0.1)
    agent.human.answer = agent.human.DECLINE
    assert (await agent.refused(back)).startswith("denied:")
    received(stack)
