"""Drives fake_fr3 through `RosRobot`, with no guard in between."""

import asyncio

import numpy as np

from armguard_mcp.guard.safety.ports import Tolerances
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.ros.runtime import eventually
from support.envelopes import fr3

SIM = "/armguard_sim"
TOLERANCES = Tolerances(path_rad=0.1, goal_rad=0.03, goal_time_s=0.5)


def fr3_policy(overrides=None):
    return load_policy(bundled_policy_path(), overrides=overrides or {})


def turn(by_rad=0.5, duration_s=30.0):
    """Turn the first joint from home. By default it takes so long that only a stop can end it within a test."""
    robot = fr3_policy().robot
    positions = np.array([robot.home_joint_positions] * 2)
    positions[1, 0] += by_rad
    still = np.zeros_like(positions)
    return Trajectory(robot.joint_names, np.array([0.0, duration_s]), positions, still, still)


async def until(condition, timeout_s=40.0):
    """Return the condition's value once it is true."""
    assert await eventually(condition, timeout_s), f"not true within {timeout_s} s"
    return condition()


async def connected(robot):
    """Return the robot once it has heard the simulator, and discovered each of its action servers."""
    robot.use_gripper(fr3().gripper)
    actions = [robot._arm, *robot._gripper._actions.values()]
    await until(lambda: not robot.missing() and robot.gripper() and all(action.ready() for action in actions))
    return robot


async def outcome_of(goal):
    return await asyncio.wait_for(goal.outcome, 15.0)


def commands(sim, kind):
    """Return the commands of one kind that the simulator has received."""
    return [command for command in sim.send("record")["commands"] if command["kind"] == kind]
