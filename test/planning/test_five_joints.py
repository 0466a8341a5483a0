"""An arm of five joints, like the SO-101 and the xArm5: its last four lie in one plane, which the first turns."""

import math

import numpy as np
import pytest

from armguard_mcp.model.rotations import quaternion_xyzw, rotation_vector
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, PlanRequest
from support import CASES
from support.actuations import plan_and_execute
from support.agent import point
from support.bench import Bench

pytestmark = pytest.mark.anyio

POLICY = CASES / "five_joints.yaml"
HOME = [0, 0.5, 1.2, 0.6, 0]
PLAN = Pipeline.plan


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path, base_policy=POLICY, scene=[]).running() as bench:
        bench.arm = bench.robot.cell.arm
        bench.home = bench.arm.tcp_pose(HOME)
        yield bench


def sent_poses(bench):
    (goal,) = bench.received()
    return bench.arm.tcp_pose(goal["trajectory"]["positions"])


def turn_rad(before, after):
    return math.hypot(*rotation_vector(after[:3, :3] @ before[:3, :3].T))


def least_turn_rad(home, position_m):
    """The tool's axis must lie in the upright plane through the position, and is free otherwise."""
    normal = np.array([-position_m[1], position_m[0], 0.0]) / math.hypot(*position_m[:2])
    return abs(math.asin(home[:3, 2] @ normal))


def quaternion(pose):
    return dict(zip("xyzw", quaternion_xyzw(pose).round(3).tolist(), strict=True))


@pytest.mark.parametrize("tool", ["plan_relative", "plan_to_pose"])
async def test_a_position_is_reached_with_the_least_turn_and_the_plan_says_so(bench, tool):
    target_m = bench.home[:3, 3] + (0, 0.1, 0)
    asked = {"offset": point(0, 0.1, 0)} if tool == "plan_relative" else {"position": point(*target_m)}
    plan, least_rad = await bench.call(tool, **asked), least_turn_rad(bench.home, target_m)
    assert any(f"turns by {math.degrees(least_rad):.0f}°" in note for note in plan["notes"])
    assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"
    reached = bench.arm.tcp_pose(bench.sim("state")["positions_rad"])
    assert math.dist(reached[:3, 3], target_m) < 0.001
    assert turn_rad(bench.home, reached) == pytest.approx(least_rad, abs=0.002)
    if tool == "plan_relative":
        assert np.abs(sent_poses(bench)[:, :3, 3] - target_m)[:, [0, 2]].max() < 1e-4


async def test_a_position_at_full_stretch_gets_a_plan_however_far_the_tool_must_turn(bench):
    for posture in ([0.3, 0.9, 0.02, 0.02, 0], [0.3, 0.2, 0.05, 0.05, 0], [-0.5, 1.3, 0.1, 0.1, 0]):
        target_m = bench.arm.tcp_pose(posture)[:3, 3]
        plan = await bench.call("plan_to_pose", position=point(*target_m))
        assert (
            plan["executable"] and math.dist(bench.arm.tcp_pose(plan["final_joint_positions"])[:3, 3], target_m) < 1e-4
        )


async def test_a_line_in_the_arms_plane_keeps_the_orientation_and_has_no_note(bench):
    plan = await bench.call("plan_relative", offset=point(-0.05, 0, 0.05))
    await bench.call("execute_plan", plan_id=plan["plan_id"])
    assert not any("turns" in note for note in plan["notes"])
    assert max(turn_rad(bench.home, pose) for pose in sent_poses(bench)) < 1e-4


async def test_out_and_back_ends_as_it_began(bench):
    corners = [{"position": point(*bench.home[:3, 3] + (0, y, 0))} for y in (0.1, 0)]
    await plan_and_execute(bench, "plan_cartesian_path", waypoints=corners)
    assert bench.sim("state")["positions_rad"] == pytest.approx(HOME, abs=0.002)


async def test_a_corner_is_rounded_without_a_stop(bench):
    corners = [{"position": point(*bench.home[:3, 3] + offset)} for offset in ((0, 0.08, 0), (0, 0.08, 0.08))]
    await plan_and_execute(bench, "plan_cartesian_path", waypoints=corners, blend_m=0.03)
    (goal,) = bench.received()
    assert np.array(goal["trajectory"]["velocities"])[1:-1].any(axis=1).all()
    assert np.linalg.norm(sent_poses(bench)[:, :3, 3] - bench.home[:3, 3] - (0, 0.08, 0), axis=1).min() > 0.01


async def test_an_orientation_that_is_asked_for_is_kept_or_refused_and_the_hint_works(bench):
    asked = {"position": point(*bench.home[:3, 3] + (0, 0.1, 0)), "orientation": quaternion(bench.home)}
    assert "Give positions alone" in await bench.error("plan_cartesian_path", waypoints=[asked])
    hint = (await bench.error("plan_to_pose", **asked)).partition("xyzw (")[2].partition(")")[0]
    asked["orientation"] = dict(zip("xyzw", map(float, hint.split(",")), strict=True))
    assert bench.received() == []
    assert (await plan_and_execute(bench, "plan_to_pose", **asked))["status"] == "completed"
    assert quaternion(sent_poses(bench)[-1]) == pytest.approx(asked["orientation"], abs=0.003)


async def test_a_planner_may_not_turn_the_tool_more_than_it_must(bench, monkeypatch):
    def rolled(pipeline, request):
        end_rad = PLAN(pipeline, request).trajectory.positions_rad[-1] + (0, 0, 0, 0, 0.1)
        return PLAN(pipeline, PlanRequest(request.start_rad, JointGoal(tuple(end_rad)), 0.1, 0.1))

    monkeypatch.setattr(Pipeline, "plan", rolled)
    assert "more than it must" in await bench.error("plan_to_pose", position=point(*bench.home[:3, 3] + (0, 0.1, 0)))
