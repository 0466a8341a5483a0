"""An endless joint on a driver that wraps it at ±π, as Kinova's does, and on one that does not."""

import math

import numpy as np
import pytest

from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.model.trajectory import standing
from armguard_mcp.policy import load_policy
from armguard_mcp.ros.robot.endless import EndlessJoints
from support import CASES
from support.agent import Human
from support.policies import patient
from support.stack import ROS, Stack

POLICY = CASES / "endless.yaml"


def counted(joints, *angles_rad):
    """Every joint reports these angles in turn. Return what the guard then sees of a bounded and the endless one."""
    for angle_rad in angles_rad:
        sample = joints.unwrapped(JointSample((angle_rad,) * 6, (0.0,) * 6, (0.0,) * 6, 0.0, 0.0))
    return sample.positions_rad[2:4]


@pytest.mark.parametrize(
    ("reported_rad", "seen_rad"),
    [
        ([3.1, -3.1], math.tau - 3.1),
        ([3.1, -3.1, 3.0], 3.0),
        ([3.1, -2.0, 0.5], math.tau + 0.5),
        ([-3.1], math.tau - 3.1),
        ([0.5], 0.5),
        ([-4.0, -5.0], -5.0),
    ],
    ids=["across", "and back", "past its limit", "starts near home", "starts within half a turn", "never wrapped"],
)
def test_turns_are_counted_and_a_goal_starts_where_the_driver_has_the_joint(reported_rad, seen_rad):
    policy = load_policy(POLICY)
    joints = EndlessJoints(policy, lambda: None)
    assert counted(joints, *reported_rad) == pytest.approx((reported_rad[-1], seen_rad))
    sent = joints.for_the_driver(standing(policy.robot.joint_names, np.array([0, 0, 0, seen_rad, 0, 0])))
    assert sent.positions_rad[0] == pytest.approx([0, 0, 0, reported_rad[-1], 0, 0])


def test_the_urdf_may_come_from_the_robot_after_its_joint_states():
    heard = [None]
    joints = EndlessJoints(load_policy(POLICY, overrides={"robot.urdf": None}), lambda: heard[-1])
    assert counted(joints, -3.1) == (-3.1, -3.1)
    heard.append(POLICY.with_suffix(".urdf").read_text())
    assert counted(joints, -3.1) == pytest.approx((-3.1, math.tau - 3.1))


@pytest.mark.anyio
@pytest.mark.parametrize("planner", ["builtin", "moveit"])
async def test_moves_across_the_wrap_and_beyond_it_complete(planner):
    with Stack(ROS, patient(ROS) | {"ros2.planner": planner}, base_policy=POLICY, scene=[]) as stack:
        async with stack.connect(Human()) as agent:
            for by_rad, end_rad in ((0.4, 3.54), (0.2, 3.74), (-0.75, 2.99)):
                assert (await agent.execute(await agent.plan_joint(3, by_rad)))["status"] == "completed"
                assert stack.sim.send("state")["positions_rad"][3] == pytest.approx(end_rad, abs=0.003)
        assert not stack.status()["estopped"]
