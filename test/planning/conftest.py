import math
from itertools import pairwise

import numpy as np
import pytest
import yaml

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import PlanRequest
from armguard_mcp.policy import bundled_policy_path, load_policy

SHORT_MOVES = {"motion.max_joint_step_rad": 1.6, "motion.max_cartesian_step_m": 0.3}
# The UR5e's joint origins (xyz, rpy), each with a box (size, centre) for the link that it carries.
SIX_JOINTS = [
    ("0 0 0.1625", "0 0 0", "0.1 0.1 0.1", "0 0 0"),
    ("0 0 0", f"{math.pi / 2} 0 0", "0.42 0.08 0.08", "-0.21 0 0.138"),
    ("-0.425 0 0", "0 0 0", "0.36 0.06 0.06", "-0.2 0 0.007"),
    ("-0.3922 0 0.1333", "0 0 0", "0.06 0.06 0.06", "0 0 0"),
    ("0 -0.0997 0", f"{math.pi / 2} 0 0", "0.06 0.06 0.06", "0 0 0"),
    ("0 0.0996 0", f"{-math.pi / 2} 0 0", "0.05 0.05 0.04", "0 0 -0.02"),
]


class Bench:
    """A pipeline, and measurements of its plans that do not rest on the planner's or the envelope's own."""

    def __init__(self, policy):
        robot = policy.robot
        urdf = load_urdf(robot.urdf or share_folder() / "urdf" / "fr3.urdf")
        self.policy = policy
        self.arm = Arm(urdf, robot.joint_names, robot.base_frame, robot.ee_frame)
        self.pipeline = Pipeline(policy, self.arm)
        self.home = np.array(robot.home_joint_positions)
        self.home_m = self.arm.tcp_pose(self.home)[:3, 3]
        limits = [robot.joint_limits[name] for name in robot.joint_names]
        self.speeds = np.array([limit.max_velocity for limit in limits])
        self.accelerations = np.array([limit.max_acceleration for limit in limits])

    def request(self, goal, start=None, velocity=0.1, acceleration=0.1, **more):
        return PlanRequest(tuple(self.home if start is None else start), goal, velocity, acceleration, **more)

    def plan(self, goal, start=None, **more):
        return self.pipeline.plan(self.request(goal, start, **more))

    def home_but(self, joint, value):
        return (*self.home[:joint], value, *self.home[joint + 1 :])

    def codes(self, planned):
        return {violation.code for violation in planned.verdict.violations}

    def states(self, trajectory):
        return trajectory.sample(np.linspace(0.0, trajectory.duration_s, 3000))

    def tcp_m(self, trajectory):
        return self.arm.tcp_pose(self.states(trajectory)[0])[:, :3, 3]

    def peaks(self, trajectory):
        """Joint speed and acceleration as shares of their limits, and TCP speed, from positions alone."""
        q, step_s = self.states(trajectory)[0], trajectory.duration_s / 2999
        return (
            (np.abs(np.diff(q, axis=0)) / step_s / self.speeds).max(),
            (np.abs(np.diff(q, 2, axis=0)) / step_s**2 / self.accelerations).max(),
            np.linalg.norm(np.diff(self.tcp_m(trajectory), axis=0), axis=1).max() / step_s,
        )

    def distance_from_lines_m(self, trajectory, corners):
        points, distances = self.tcp_m(trajectory), []
        for a, b in pairwise(np.array(corners)):
            shares = np.clip((points - a) @ (b - a) / ((b - a) @ (b - a)), 0, 1)
            distances.append(np.linalg.norm(points - a - shares[:, None] * (b - a), axis=1))
        return np.min(distances, axis=0).max()


@pytest.fixture(scope="session")
def bench_with():
    return lambda overrides: Bench(load_policy(bundled_policy_path(), overrides=SHORT_MOVES | overrides))


@pytest.fixture(scope="session")
def fr3(bench_with):
    return bench_with({})


@pytest.fixture(scope="session")
def six_joints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("six_joints")
    parts = [
        f'<link name="l{i + 1}"><collision><origin xyz="{centre}"/><geometry><box size="{size}"/></geometry>'
        f'</collision></link><joint name="j{i + 1}" type="revolute"><parent link="l{i}"/><child link="l{i + 1}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="0 0 1"/>'
        '<limit lower="-6.28" upper="6.28" velocity="3.14" effort="28"/></joint>'
        for i, (xyz, rpy, size, centre) in enumerate(SIX_JOINTS)
    ]
    (folder / "arm.urdf").write_text(f'<robot name="six"><link name="l0"/>{"".join(parts)}</robot>')
    policy = yaml.safe_load(bundled_policy_path().read_text())
    names = [f"j{i}" for i in range(1, 7)]
    policy["robot"] = {
        "name": "six",
        "planning_group": "arm",
        "base_frame": "l0",
        "ee_frame": "l6",
        "urdf": "arm.urdf",
        "joint_names": names,
        "joint_limits": {name: {"min": -6.28, "max": 6.28, "max_velocity": 3.14} for name in names},
        "home_joint_positions": [3.14, -1.57, 1.57, -1.57, -1.57, 0.0],
    }
    policy["workspace"]["keep_out"] = [{"name": "post", "center": [0.5, -0.12, 0.26], "radius": 0.02, "height": 0.52}]
    policy["tools"]["enabled"] = ["motion"]
    del policy["gripper"], policy["motion"]["wrist_joints"]
    (folder / "policy.yaml").write_text(yaml.safe_dump(policy))
    return Bench(load_policy(folder / "policy.yaml"))
