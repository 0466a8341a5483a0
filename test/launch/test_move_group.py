"""A real move_group, set up as franka_fr3_moveit_config does, plans for the simulated arm where MoveIt is installed."""

import contextlib
import itertools
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from ament_index_python import get_package_prefix, get_packages_with_prefixes

MISSING = {"moveit_ros_move_group", "moveit_planners_ompl", "moveit_kinematics"} - get_packages_with_prefixes().keys()
if MISSING:
    pytest.skip(f"not installed: {', '.join(sorted(MISSING))}", allow_module_level=True)

# ruff: noqa: E402 (these need MoveIt's messages)
from rclpy.node import Node
from shape_msgs.msg import SolidPrimitive

from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.ros.runtime import RosRuntime
from support.agent import Human, eventually, point, text_of
from support.envelopes import at
from support.meshes import room
from support.move_group import MoveGroup, box, mesh
from support.move_group_cases import *  # noqa: F403 (they also run against the stand-in)
from support.processes import Process
from support.ros_arm import SIM, fr3_policy
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio

NAMESPACE = f"{SIM}/moveit"  # fake_fr3 offers the same services one level up
SERVICES = ("plan_service", "cartesian_path_service", "apply_scene_service", "get_scene_service")
POLICY = {f"ros2.{key}": f"moveit/{getattr(fr3_policy().ros2, key)}" for key in SERVICES}
POLICY |= {"ros2.planner": "moveit", "force.wrench_timeout_s": 0.5}
FRANKA_ACCELERATIONS_RADPS2 = (3.75, 1.875, 2.5, 3.125, 3.75, 5.0, 5.0)
POST = {"name": "post", "center": [0.5, 0.0, 0.15], "radius": 0.03, "height": 0.3}


def parameters():
    """Franka's OMPL file has nothing for this group, so OMPL checks a path in its default, coarse steps."""
    urdf, robot = load_urdf(share_folder() / "urdf" / "fr3.urdf"), fr3_policy().robot
    # The bundled solids overlap at the joints, and the envelope judges self-collision.
    pairs = itertools.combinations([name for name, solids in urdf.links.items() if solids], 2)
    srdf = (
        f'<robot name="{urdf.name}"><group name="{robot.planning_group}">'
        f'<chain base_link="{robot.base_frame}" tip_link="{robot.ee_frame}"/></group>'
        + "".join(f'<disable_collisions link1="{a}" link2="{b}" reason="Never"/>' for a, b in pairs)
        + "</robot>"
    )
    limits = {
        name: {"has_acceleration_limits": True, "max_acceleration": most}
        for name, most in zip(robot.joint_names, FRANKA_ACCELERATIONS_RADPS2, strict=True)
    }
    kinematics = {"kinematics_solver": "kdl_kinematics_plugin/KDLKinematicsPlugin", "kinematics_solver_timeout": 0.005}
    before = ("ResolveConstraintFrames", "ValidateWorkspaceBounds", "CheckStartStateBounds", "CheckStartStateCollision")
    after = ("AddTimeOptimalParameterization", "ValidateSolution", "DisplayMotionPath")
    return {
        "robot_description": urdf.xml,
        "robot_description_semantic": srdf,
        "robot_description_kinematics": {robot.planning_group: kinematics},
        "robot_description_planning": {"joint_limits": limits},
        "allow_trajectory_execution": False,
        "planning_pipelines": ["ompl"],
        "default_planning_pipeline": "ompl",
        "ompl": {
            "planning_plugins": ["ompl_interface/OMPLPlanner"],
            "request_adapters": [f"default_planning_request_adapters/{name}" for name in before],
            "response_adapters": [f"default_planning_response_adapters/{name}" for name in after],
            # Only for the other client, whose plan is to take long.
            "planner_configs": {"RRTstar": {"type": "geometric::RRTstar"}},
            robot.planning_group: {"planner_configs": ["RRTstar"]},
        },
    }


class CellWithMoveGroup(Stack):
    """`processes` has move_group too, so `revive` starts it again."""

    def _commands(self):
        return {"move_group": []} | super()._commands()

    def start(self, executable, *arguments):
        if executable != "move_group":
            return super().start(executable, *arguments)
        file = self.folder / "move_group.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters()}}))
        program = Path(get_package_prefix("moveit_ros_move_group"), "lib", "moveit_ros_move_group", "move_group")
        rules = [f"__ns:={NAMESPACE}", *(f"{n}:={SIM}/{n.lstrip('/')}" for n in ("joint_states", "/tf", "/tf_static"))]
        command = [program, "--ros-args", "--params-file", file, *(word for rule in rules for word in ("-r", rule))]
        return Process(command, self.folder / "move_group.log", self.environment)


@contextlib.asynccontextmanager
async def running(policy):
    with CellWithMoveGroup(ROS, POLICY | policy, scene=[], sim_speed=2, rate_hz=100) as stack:
        domain = int(stack.environment["ROS_DOMAIN_ID"])
        async with RosRuntime(domain_id=domain) as runtime, stack.connect(Human()) as agent:
            node = runtime.add(Node("other_client", context=runtime.context))
            moveit = MoveGroup(runtime, node, NAMESPACE)
            await moveit.forget()
            yield SimpleNamespace(stack=stack, agent=agent, moveit=moveit)


@pytest.fixture(scope="module")
async def shared():
    async with running({}) as cell:
        yield cell


@pytest.fixture
async def cell(shared):
    await shared.moveit.forget()
    await shared.stack.restore()
    return shared


async def usable_detours(cell):
    """Plan 20 seeded moves from one side of the post to the other, and count the plans that may run."""
    rng, outcomes, times_s, notes = np.random.default_rng(1), [], [], []
    for side in (-1, 1) * 10:
        (x, y, z), (goal_x, goal_y, goal_z) = rng.uniform((0.46, 0.18, 0.15), (0.54, 0.22, 0.25), (2, 3)).tolist()
        cell.stack.sim.send("place", positions_rad=at(x, side * y, z).tolist())
        await cell.stack.sees_arm()
        began_s = time.monotonic()
        result = await cell.agent.call("plan_to_pose", position=point(goal_x, -side * goal_y, goal_z))
        times_s.append(time.monotonic() - began_s)
        plan = {"status": "error", "notes": []} if result.is_error else result.structured_content
        assert plan["status"] in ("error", "rejected") or not any("built-in" in note for note in plan["notes"])
        notes += plan["notes"]
        outcomes.append(plan["status"])
        if plan["status"] in ("error", "rejected"):
            print(text_of(result))
    counts = {status: outcomes.count(status) for status in sorted(set(outcomes))}
    print(f"detours: {counts}; {np.median(times_s):.1f} s, at most {max(times_s):.1f} s")
    print(*notes, sep="\n")
    return outcomes.count("executable") + outcomes.count("needs_approval")


async def test_move_group_plans_each_kind_of_goal_and_none_into_a_zone(cell):
    agent, sim = cell.agent, cell.stack.sim
    await agent.execute(await agent.plan_joint(0, -0.2))
    assert sim.send("state")["positions_rad"][0] == pytest.approx(-0.2, abs=0.005)
    await agent.execute(await agent.plan_by(z=0.05, straight=True))
    assert sim.send("state")["tcp_position_m"][2] == pytest.approx(0.537, abs=0.005)
    in_zone = await agent.ok("plan_to_pose", position=point(0.62, 0.42, 0.3))
    assert in_zone["status"] == "rejected" and any("gave no plan" in note for note in in_zone["notes"])
    await agent.execute(await agent.ok("plan_to_pose", position=point(0.35, 0.0, 0.45)))
    assert sim.send("state")["tcp_position_m"] == pytest.approx([0.35, 0.0, 0.45], abs=0.005)


@pytest.mark.timeout(600)
async def test_19_of_20_detours_round_a_post_that_is_an_object_are_usable(cell):
    post = box("post", POST["center"], [])
    post.primitives = [SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=[POST["height"], POST["radius"]])]
    await cell.moveit.add(post)
    assert await usable_detours(cell) >= 19


async def test_a_motion_inside_a_mesh_at_the_limit_of_size_runs_and_is_stopped(cell):
    await cell.moveit.add(mesh("cell", room((-1.0, -0.9, -0.1), (1.2, 1.0, 1.6), cuts=64)))
    plan = await cell.agent.plan_joint(0, -0.7, velocity_scaling=0.01)
    call = cell.agent.start("execute_plan", plan_id=plan["plan_id"])
    await eventually(lambda: call.done() or cell.stack.sim.send("state")["positions_rad"][0] < -0.3, 30.0)
    assert not call.done(), text_of(call.result())
    began_s = time.monotonic()
    assert (await cell.agent.ok("stop_motion"))["ok"] and cell.stack.commands("cancel")
    print(f"stopped: standstill reported after {time.monotonic() - began_s:.2f} s")
    await call


async def test_a_frozen_move_group_stops_the_arm(cell):
    plan = await cell.agent.plan_joint(0, -0.7, velocity_scaling=0.005)
    call, move_group = cell.agent.start("execute_plan", plan_id=plan["plan_id"]), cell.stack.processes["move_group"]
    await cell.stack.until_moving()
    move_group.signal(signal.SIGSTOP)
    try:
        await eventually(call.done, 5.0)
    finally:
        move_group.signal(signal.SIGCONT)
    assert "the scene has not answered" in text_of(call.result()) and cell.stack.commands("cancel")
    await cell.moveit.objects()


@pytest.mark.timeout(300)
async def test_the_first_request_to_a_move_group_that_has_just_started_is_answered(cell):
    for _ in range(3):
        cell.stack.processes["move_group"].__exit__()
        started = cell.stack.processes["move_group"] = cell.stack.start("move_group")
        started.wait_for_log("You can start planning now", 60)
        await cell.stack.sees_arm()
        assert (await cell.agent.plan_joint(0, -0.1))["executable"]


@pytest.mark.timeout(600)
async def test_19_of_20_detours_round_a_post_that_is_a_zone_are_usable():
    zones = [*fr3_policy().workspace.model_dump(mode="json")["keep_out"], POST]
    async with running({"workspace.keep_out": zones}) as cell:
        assert await usable_detours(cell) >= 19
