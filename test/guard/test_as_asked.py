"""A plan that is safe, and that its planner reports honestly, must still be the one that was asked for."""

from dataclasses import replace

import numpy as np
import pytest

from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, LineGoal
from armguard_mcp.planning.sequence import whole
from support.actuations import plan_and_execute
from support.agent import point
from support.envelopes import turned
from support.handling import RED_M, put

pytestmark = pytest.mark.anyio

PLAN, TOUCH, PICK, PLACE = Pipeline.plan, Pipeline.touch, Pipeline.pick, Pipeline.place
TILTED = (0.9988, 0.0, 0.05, 0.0)


def shifted(goal):
    return replace(goal, position_m=tuple(np.add(goal.position_m, (0.003, 0, 0))))


@pytest.mark.parametrize(
    ("tool", "arguments", "instead", "why"),
    [
        (
            "plan_to_joints",
            {"joint_positions": turned(1, 0.2).tolist()},
            lambda _: JointGoal(tuple(turned(1, 0.21))),
            "0.01 rad from",
        ),
        ("plan_to_pose", {"position": point(0.4, 0, 0.4)}, shifted, "0.003 m"),
        (
            "plan_to_pose",
            {"position": point(0.4, 0, 0.4)},
            lambda goal: replace(goal, xyzw=TILTED),
            "rad from the goal",
        ),
        ("plan_relative", {"offset": point(0, 0.1, 0)}, lambda goal: LineGoal((shifted(*goal.waypoints),)), "0.003 m"),
        ("plan_relative", {"offset": point(0, 0.2, 0)}, lambda goal: goal.waypoints[0], "leaves the line"),
    ],
    ids=["joint off", "position off", "tilted", "line ends off", "arc for a line"],
)
async def test_a_move_to_another_goal_is_refused(bench, monkeypatch, tool, arguments, instead, why):
    monkeypatch.setattr(
        Pipeline, "plan", lambda pipeline, asked: PLAN(pipeline, replace(asked, goal=instead(asked.goal)))
    )
    assert why in await bench.error(tool, **arguments)


async def test_a_touch_in_another_direction_is_refused(bench, monkeypatch):
    def slanted(pipeline, request, distance_m):
        return TOUCH(pipeline, replace(request, around=replace(request.around, touching=(0.1, 0, -0.99))), distance_m)

    monkeypatch.setattr(Pipeline, "touch", slanted)
    assert "from the goal" in await bench.error("plan_touch", direction=point(0, 0, -1), max_distance_m=0.05, force_n=5)


async def test_a_pick_must_grasp_at_the_object_and_lift_it(bench, monkeypatch):
    def in_the_air(pipeline, request, pick, may_narrow):
        return PICK(pipeline, request, replace(pick, thing=replace(pick.thing, position_m=(*RED_M, 0.1))), may_narrow)

    def without_the_grasp(pipeline, *asked):
        return whole(pipeline.envelope, PICK(pipeline, *asked).steps[:-2])

    await put(bench, *RED_M, 0.2)
    for planner, why in ((in_the_air, "from the object"), (without_the_grasp, "steps are not those")):
        monkeypatch.setattr(Pipeline, "pick", planner)
        assert why in await bench.error("plan_pick", object="red_cube", velocity_scaling=0.02)


async def test_a_pick_must_come_from_where_it_was_asked_to_and_squeeze_as_hard(bench, monkeypatch):
    def from_above_and_harder(pipeline, request, pick, may_narrow):
        planned = PICK(pipeline, request, replace(pick, approach=None), may_narrow)
        *before, grasp, lift = planned.steps
        return replace(planned, steps=(*before, replace(grasp, move=replace(grasp.move, force_n=40.0)), lift))

    await put(bench, *RED_M, 0.1)
    monkeypatch.setattr(Pipeline, "pick", from_above_and_harder)
    assert "not along the approach" in await bench.error("plan_pick", object="red_cube", approach=point(1, 0, -1))
    await plan_and_execute(bench, "plan_pick", object="red_cube", force_n=7)
    assert [each["force_n"] for each in bench.received() if each.get("action") == "grasp"] == [7]


async def test_a_place_must_let_go_where_and_how_it_was_asked_to(bench, monkeypatch):
    await put(bench, *RED_M, 0.1)
    assert (await plan_and_execute(bench, "plan_pick", object="red_cube"))["status"] == "completed"
    back, turn = {"position": point(*RED_M, 0.025)}, {"x": 0, "y": 0, "z": 0.1, "w": 0.995}
    for arguments, instead, why in (
        (back, {"position_m": (RED_M[0] - 0.01, RED_M[1], 0.025)}, "0.0102 m and"),
        (back, {"xyzw": tuple(turn.values())}, "rad from the goal"),
        (back | {"orientation": turn}, {"xyzw": None}, "rad from the goal"),
        (back | {"by_touch": True}, {"by_touch": False}, "by touch"),
        ({"on": "tray"}, {"support": None, "position_m": (*RED_M, 0.035)}, "lets go at"),
        ({"on": "tray"}, {"support": None, "position_m": (0.5, 0.14, 0.045)}, "lets go at"),
        ({"on": "tray"}, {"xyzw": (0.02, 0.0, 0.0, 1.0)}, "rad from the goal"),
    ):

        def otherwise(pipeline, request, place, sag_m, instead=instead):
            return PLACE(pipeline, request, replace(place, **instead), sag_m)

        monkeypatch.setattr(Pipeline, "place", otherwise)
        assert why in await bench.error("plan_place", **arguments), instead
