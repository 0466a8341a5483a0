"""Planning through MoveIt's services, from MCP to the simulated arm. fake_fr3 answers for move_group."""

import asyncio
import contextlib
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AllowedCollisionMatrix,
)
from moveit_msgs.srv import GetPlanningScene
from rclpy.node import Node
from shape_msgs.msg import Mesh, MeshTriangle, SolidPrimitive

from armguard_mcp.errors import RobotError
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.ros.moveit.link import Link
from armguard_mcp.ros.moveit.poses import matrix_of, pose_message
from armguard_mcp.ros.moveit.reader import LONGEST_BUSY_S
from armguard_mcp.ros.runtime import RosRuntime, eventually
from support.agent import Human, point, text_of
from support.move_group import MoveGroup, box
from support.move_group_cases import *  # noqa: F403 (they also run against a real move_group)
from support.ros_arm import SIM, fr3_policy
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio

POST = {"name": "post", "center": [0.46, 0.15, 0.3], "radius": 0.02, "height": 0.6}
POLICY = {
    "ros2.planner": "moveit",
    "ros2.planning_time_s": 1.0,
    "ros2.service_timeout_s": 4.0,
    "motion.default_velocity_scaling": 0.3,
    "motion.default_acceleration_scaling": 0.3,
    "force.wrench_timeout_s": 0.5,
    "workspace.keep_out": [*fr3_policy().workspace.model_dump(mode="json")["keep_out"], POST],
}
ZONES = {f"armguard:fr3_arm:zone:{name}" for name in ("camera_mount", "robot_base_column", "post")}
OURS = {*ZONES, "armguard:fr3_arm:floor"}
PAST_THE_POST = point(0.58, 0.28, 0.45)


@pytest.fixture(scope="module")
async def shared():
    with Stack(ROS, POLICY, scene=[]) as stack:
        async with RosRuntime() as runtime, stack.connect(Human()) as agent:
            node = runtime.add(Node("other_client", context=runtime.context))
            yield SimpleNamespace(stack=stack, agent=agent, node=node, moveit=MoveGroup(runtime, node, SIM))


@pytest.fixture
async def cell(shared):
    await shared.stack.restore()
    await shared.moveit.spoil("")
    await shared.moveit.forget()
    return shared


def along(*points):
    return [{"position": point(*position)} for position in points]


def tool_m(cell):
    return cell.stack.sim.send("state")["tcp_position_m"]


def zones_named(plan):
    return {violation["detail"].get("zone") for violation in plan["violations"]}


async def test_joint_pose_and_line_goals_run_to_where_they_were_asked(cell):
    await cell.agent.execute(await cell.agent.plan_joint(0, -0.2))
    assert cell.stack.sim.send("state")["positions_rad"][0] == pytest.approx(-0.2, abs=0.005)
    await cell.agent.execute(await cell.agent.ok("plan_to_pose", position=point(0.35, -0.1, 0.45)))
    assert tool_m(cell) == pytest.approx([0.35, -0.1, 0.45], abs=0.005)
    corner = along((0.35, -0.1, 0.4), (0.3, -0.1, 0.4))
    await cell.agent.execute(await cell.agent.ok("plan_cartesian_path", waypoints=corner))
    assert tool_m(cell) == pytest.approx([0.3, -0.1, 0.4], abs=0.005)
    assert (await cell.moveit.objects()).keys() == OURS


@pytest.mark.parametrize("fault", ["", "zero_times", "residual_velocity", "reordered_joints"])
async def test_an_answer_that_can_be_mended_runs_within_the_caps_and_ends_at_rest(cell, fault):
    await cell.moveit.spoil(fault)
    plan = await cell.agent.plan_by(z=0.05, straight=True, velocity_scaling=0.1, acceleration_scaling=0.1)
    judged = await cell.agent.trajectory(plan)
    await cell.agent.execute(plan)
    (sent,) = [command["trajectory"] for command in cell.stack.commands("goal")]
    assert sent["joint_names"] == list(cell.stack.policy.robot.joint_names)
    assert (sent["positions"], sent["velocities"]) == (judged["positions"], judged["velocities"])
    assert sent["velocities"][-1] == [0.0] * 7 and min(np.diff(sent["times"])) > 0
    assert max(plan["max_joint_velocity_ratio"], plan["max_joint_acceleration_ratio"]) <= 0.1
    assert tool_m(cell)[2] == pytest.approx(0.537, abs=0.005)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("joint_flip", "fr3_joint7 flips by 1"),
        ("partial", "could follow only 60.0%"),
        ("cut_corner", "leaves the line"),
        ("one_point", "from the goal"),
        ("moving_end", "moving at 0.2 rad/s"),
        ("failure", "(code 99999): it gives this code for every failure"),
    ],
)
async def test_a_bad_answer_gives_no_plan_and_says_what_was_wrong(cell, fault, complaint):
    await cell.moveit.spoil(fault)
    corner = along((0.307, -0.08, 0.487), (0.38, -0.08, 0.487))
    assert complaint in await cell.agent.error("plan_cartesian_path", waypoints=corner)
    assert cell.stack.commands() == []


async def test_a_path_through_a_zone_is_rejected_although_moveit_calls_it_a_success(cell):
    await cell.moveit.spoil("through_zone")
    plan = await cell.agent.ok("plan_to_pose", position=PAST_THE_POST)
    assert plan["status"] == "rejected" and "post" in zones_named(plan)
    assert not any("built-in" in note for note in plan["notes"])
    assert "rejected" in await cell.agent.refused(plan)
    assert cell.stack.commands() == []


async def test_a_move_to_where_the_arm_is_sends_no_goal(cell):
    joints = cell.stack.sim.send("state")["positions_rad"]
    plan = await cell.agent.ok("plan_to_joints", joint_positions=joints)
    assert (await cell.agent.execute(plan))["status"] == "completed"
    assert cell.stack.commands() == []


async def test_a_forbidden_goal_comes_back_as_a_rejected_plan_that_names_the_rule(cell):
    in_zone = await cell.agent.ok("plan_to_pose", position=point(0.62, 0.42, 0.30))
    assert in_zone["status"] == "rejected" and "camera_mount" in zones_named(in_zone)
    into_zone = await cell.agent.ok("plan_cartesian_path", waypoints=along((0.46, 0.15, 0.487)))
    assert into_zone["status"] == "rejected" and "post" in zones_named(into_zone)
    await cell.moveit.spoil("hang")  # what follows is never put to MoveIt
    past_limit = await cell.agent.plan_joint(6, 2.5)
    assert past_limit["status"] == "rejected" and "JOINT_LIMIT" in [v["code"] for v in past_limit["violations"]]
    assert "no IK solution" in await cell.agent.error("plan_to_pose", position=point(50.0, 0.0, 0.0))
    assert "long" in await cell.agent.error("plan_cartesian_path", waypoints=along((50.0, 0.0, 0.5)))


async def test_an_object_of_moveits_scene_is_named_in_the_rejection(cell):
    await cell.moveit.add(box("crate", (0.3, -0.3, 0.5), [0.2, 0.2, 0.2]))
    plan = await cell.agent.ok("plan_to_pose", position=point(0.3, -0.3, 0.45))
    assert plan["status"] == "rejected" and "crate" in plan["violations"][0]["message"]


async def test_what_only_moveit_refuses_is_not_planned_for_it(cell):
    await cell.moveit.spoil("failure")
    error = await cell.agent.error("plan_to_pose", position=point(0.3, -0.3, 0.45))
    assert "99999" in error and "The policy itself would allow it" in error


async def test_an_arm_in_a_zone_is_not_trapped_by_moveits_refusal_to_start_there(cell):
    await cell.moveit.spoil("through_zone")
    inside = (await cell.agent.ok("plan_to_pose", position=point(0.44, 0.12, 0.6)))["final_joint_positions"]
    await cell.moveit.spoil("failure")
    cell.stack.sim.send("place", positions_rad=inside)
    await cell.stack.sees_arm()
    plan = await cell.agent.plan_by(z=0.04, straight=True)
    assert plan["status"] == "needs_approval" and "ESCAPE" in [v["code"] for v in plan["violations"]]
    assert any("built-in planner" in note for note in plan["notes"])


async def test_zones_return_to_a_lost_scene_and_leave_the_rest_of_it_alone(cell):
    await cell.agent.plan_joint(0, -0.1)
    await cell.moveit.forget()
    rows = [AllowedCollisionEntry(enabled=row) for row in ([False, True], [True, False])]
    others = [box(name, (0.0, -1.5, 0.5), [0.1, 0.2, 0.3]) for name in ("crate", "armguard:other_arm:zone:post")]
    await cell.moveit.add(*others, box("armguard:fr3_arm:zone:of_an_older_policy", (0.3, 0.0, 0.5), [0.5, 0.5, 0.5]))
    matrix = AllowedCollisionMatrix(entry_names=["crate", "fr3_hand"], entry_values=rows)
    await cell.moveit.apply(allowed_collision_matrix=matrix)
    before = await cell.moveit.objects()
    assert (await cell.agent.plan_joint(0, -0.1))["status"] == "executable"
    after = await cell.moveit.objects()
    assert after.keys() == OURS | {other.id for other in others}
    assert all(after[other.id] == before[other.id] for other in others)
    assert await cell.moveit.allowed_with("crate") == {"fr3_hand"}
    base = {"fr3_link0", "fr3_link1", "fr3_link2"}
    assert await cell.moveit.allowed_with("armguard:fr3_arm:zone:robot_base_column") == base
    assert matrix_of(after["armguard:fr3_arm:zone:post"].pose)[:3, 3] == pytest.approx(POST["center"])


async def test_a_hung_moveit_meets_its_deadline_and_holds_up_no_stop(cell):
    await cell.moveit.spoil("hang")
    planning = cell.agent.start("plan_to_pose", position=point(0.35, 0.0, 0.45))
    while (await cell.moveit.objects()).keys() != OURS:
        assert not planning.done()
    await cell.agent.ok("stop_motion")
    assert not planning.done()
    assert f"no answer from {SIM}/plan_kinematic_path within 5 s" in text_of(await planning)
    await cell.moveit.spoil("")
    assert (await cell.agent.plan_joint(0, -0.1))["status"] == "executable"


async def test_the_scenes_objects_are_listed_as_boxes_in_the_base_frame_without_our_zones(cell):
    await cell.agent.plan_joint(0, -0.1)
    quarter_turn = (0.0, 0.0, math.sqrt(0.5), math.sqrt(0.5))
    can, wedge = (box(name, (0.5, -0.3, 0.0), [], quarter_turn) for name in ("can", "wedge"))
    can.primitives = [SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=[0.12, 0.03])]
    can.primitive_poses = [pose_message(pose_matrix((0.1, 0.0, 0.06)))]
    vertices = [pose_message(pose_matrix(v)).position for v in ((0, 0, 0), (0.2, 0, 0), (0, 0.1, 0), (0, 0, 0.04))]
    faces = [MeshTriangle(vertex_indices=face) for face in itertools.combinations(range(4), 3)]
    wedge.primitives, wedge.primitive_poses, wedge.meshes = [], [], [Mesh(vertices=vertices, triangles=faces)]
    await cell.moveit.add(box("cube", (0.4, 0.1, 0.02), [0.04, 0.05, 0.06]), can, wedge)
    listed = {
        found["name"]: [number for part in ("position", "orientation", "size") for number in found[part].values()]
        for found in (await cell.agent.ok("list_objects"))["objects"]
    }
    assert listed == {
        "cube": pytest.approx([0.4, 0.1, 0.02, 0, 0, 0, 1, 0.04, 0.05, 0.06]),
        "can": pytest.approx([0.5, -0.2, 0.06, *quarter_turn, 0.06, 0.06, 0.12], abs=1e-6),
        "wedge": pytest.approx([0.45, -0.2, 0.02, *quarter_turn, 0.2, 0.1, 0.04], abs=1e-6),
    }


async def test_a_search_that_often_fails_is_repeated_and_its_plan_has_no_needless_note(cell):
    await cell.moveit.spoil("flaky")
    for _ in range(2):
        plan = await cell.agent.ok("plan_to_pose", position=point(0.35, -0.1, 0.45))
        assert plan["status"] == "executable" and not [n for n in plan["notes"] if "built-in" in n or "as long" in n]


async def test_moveit_has_the_margin_round_an_object_while_it_plans_for_us_and_no_longer(cell):
    await cell.moveit.add(box("crate", (0.3, -0.5, 0.5), [0.1, 0.2, 0.3]))
    await cell.moveit.spoil("hang")
    planning = cell.agent.start("plan_to_pose", position=point(0.35, 0.0, 0.45))
    while not (grown := (await cell.moveit.objects()).get("armguard:fr3_arm:margin:0")):
        assert not planning.done()
    assert list(grown.primitives[0].dimensions) == pytest.approx([0.126, 0.226, 0.326])
    await planning
    assert (await cell.moveit.objects()).keys() == {*OURS, "crate"}


async def test_a_new_servers_first_reply_may_be_lost(cell):
    await cell.moveit.spoil("first_reply_lost")
    cell.stack.sim.send("restart_scene")
    assert (await cell.agent.ok("list_objects"))["has_scene"]


async def test_a_move_group_that_lives_but_never_answers_ends_in_a_stop(cell):
    plan = await cell.agent.plan_joint(6, 0.75, velocity_scaling=0.0015)
    call = cell.agent.start("execute_plan", plan_id=plan["plan_id"])
    await eventually(lambda: cell.stack.commands("goal"), 10.0)
    busy = await cell.moveit.keep_busy(LONGEST_BUSY_S + 3)
    assert "scene" in text_of(await call) and not busy.done() and cell.stack.commands("cancel")
    await busy


async def test_an_absent_moveit_is_named_and_a_call_that_waits_too_long_behind_it_gives_up(cell):
    with contextlib.closing(Link(cell.node, {GetPlanningScene: f"{SIM}/nowhere"})) as link:
        calls = (link.run(lambda: link.call(GetPlanningScene, GetPlanningScene.Request(), 0.5), 0.5) for _ in range(4))
        errors = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(error, RobotError) for error in errors)
    assert f"no server for {SIM}/nowhere. Start MoveIt" in str(errors[0])
    assert "busy with other requests" in str(errors[-1])


async def test_planning_goes_on_after_move_group_has_restarted(cell):
    await cell.agent.plan_joint(0, -0.1)
    cell.stack.processes["fake_fr3"].end()
    cell.stack.revive()
    assert await cell.moveit.objects() == {}
    await cell.stack.sees_arm()
    assert (await cell.agent.plan_joint(0, -0.1))["status"] == "executable"
    assert (await cell.moveit.objects()).keys() == OURS


async def test_a_scene_that_should_be_there_and_is_not_is_no_empty_table():
    with Stack(ROS, POLICY | {"ros2.get_scene_service": "nowhere"}) as stack:
        async with stack.connect() as agent:
            assert "Start MoveIt" in await agent.error("list_objects")
