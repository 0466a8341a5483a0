"""Objects of several shapes, attached objects and an octomap, and objects that only the guard knows to have moved."""

import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from armguard_mcp.console.scenery import Scenery, forms
from armguard_mcp.guard.manipulation.moved import MovedObjects
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.guard.service.operator_views import OperatorViews
from armguard_mcp.model.objects import NO_TURN, Attachment, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.surfaces import patches_of
from support.actuations import ACTUATIONS
from support.agent import point
from support.handling import RED_M, box, kinds
from support.meshes import room

pytestmark = pytest.mark.anyio

ROD = Attachment("fr3_hand", SceneObject("rod", (0.0, 0.0, 0.2), NO_TURN, (0.01, 0.01, 0.2)))
CUBE, PUT = box("cube", *RED_M, 0.025), box("cube", 0.5, 0.1, 0.025)


def walls(low_m, high_m):
    patches = patches_of(room(low_m, high_m, cuts=6), 32)
    shapes = tuple(Shape("mesh", *position_and_xyzw(pose), tuple(size), surface) for pose, size, surface in patches)
    return SceneObject("walls", (0.0, 0.0, 0.0), NO_TURN, (4.0, 4.0, 4.0), shapes)


def show(bench, monkeypatch, *objects, **more):
    async def scene():
        return SceneListing(objects, bench.robot.cell.scene_server.identity, **more)

    monkeypatch.setattr(bench.robot, "scene", scene)


async def test_the_built_in_planner_plans_nothing_while_there_is_an_octomap(bench, monkeypatch):
    plan = await bench.plan(0.1)
    show(bench, monkeypatch, CUBE, has_octomap=True)
    assert "octomap" in await bench.error("execute_plan", plan_id=plan["plan_id"])
    assert "set ros2.planner to moveit" in await bench.error("plan_relative", offset=point(0, 0, 0.01))
    assert len((await bench.call("list_objects"))["objects"]) == 1 and kinds(bench) == []


async def test_an_object_that_is_attached_during_a_motion_stops_it(bench, monkeypatch):
    call = await ACTUATIONS["motion"].start(bench)
    show(bench, monkeypatch, attached=(ROD,))
    assert 'the attached object "rod" has come' in (await call).error


async def test_an_object_on_a_link_that_the_robot_lacks_is_not_ignored(bench, monkeypatch):
    show(bench, monkeypatch, attached=(replace(ROD, link="left_hand"),))
    assert '"rod" is attached to "left_hand"' in await bench.error("plan_relative", offset=point(0, 0, 0.01))


async def test_a_shape_that_moves_within_its_objects_box_makes_a_plan_stale(bench, monkeypatch):
    show(bench, monkeypatch, walls((-1, -1, -0.1), (1, 1, 1.5)))
    plan = await bench.plan(0.1)
    show(bench, monkeypatch, walls((-1, -0.9, -0.1), (1, 1, 1.5)))
    assert "has changed its shape" in await bench.error("execute_plan", plan_id=plan["plan_id"])


async def test_the_console_and_a_preview_draw_the_shapes_and_what_is_attached(bench, monkeypatch):
    async def preview():
        plan = await bench.plan(0.1)
        picture = await bench.call("preview_plan", plan_id=plan["plan_id"])
        return plan, np.asarray(Image.open(io.BytesIO(base64.b64decode(picture["image_base64"]))))[40:].astype(int)

    show(bench, monkeypatch)
    bare = (await preview())[1]
    show(bench, monkeypatch, attached=(ROD,))
    assert (np.abs((await preview())[1] - bare) > 40).any(axis=2).sum() > 100
    show(bench, monkeypatch, walls((-1, -1, -0.1), (1, 1, 1.5)), attached=(ROD,))
    plan, views = (await preview())[0], OperatorViews(bench.guard.context)
    scenery = Scenery.of_guard(views.cell())
    shown, rod = scenery.posture(views.live())["objects"]
    triangles_m = np.reshape(forms(views.forms())[shown["form"]], (-1, 3))
    assert len(triangles_m) == 3 * 432 and triangles_m.max(axis=0) == pytest.approx([1, 1, 1.5])
    assert rod["pose"][3::4] == pytest.approx([0.307, 0.0, 0.39], abs=0.002)
    ghost = scenery.plan(views.plan(plan["plan_id"]))
    assert len(ghost["steps"][0]["postures"][0]) == len(scenery.cell()["parts"]) + len(ghost["attached"]) == 13


@pytest.fixture
def moved(tmp_path):
    """The cube has been carried from where a scene still lists it."""
    moved = MovedObjects(tmp_path / "moved.json")
    moved.review(SceneListing((CUBE,), "run"))
    moved.take(CUBE, (CUBE,))
    yield moved
    moved.close()


@pytest.mark.parametrize(
    ("at_release", "came_along", "later", "known"),
    [
        ((CUBE,), True, (CUBE,), (PUT,)),
        ((CUBE,), False, (CUBE,), (CUBE, PUT)),
        ((CUBE,), True, (), ()),
        ((CUBE,), True, (box("cube", 0.3, 0.3, 0.0),), (box("cube", 0.3, 0.3, 0.0),)),
        ((), True, (), (PUT,)),
        ((), True, (CUBE, box("cube", 0.3, 0.3, 0.0)), (CUBE, box("cube", 0.3, 0.3, 0.0))),
        ((PUT,), True, (PUT,), (PUT,)),
    ],
    ids=["unchanged", "not squeezed", "removed", "moved", "lost in the hand", "found again", "followed"],
)
def test_a_moved_object_is_remembered_until_the_scene_has_news_of_it(moved, at_release, came_along, later, known):
    moved.release(PUT, at_release, came_along=came_along)
    moved.review(SceneListing(later, "run"))
    assert moved.corrected(later) == known


@pytest.mark.parametrize(
    ("on_the_way", "at_release", "known"),
    [((box("cube", *RED_M, 0.1),), (CUBE,), (CUBE,)), ((box("cube", *RED_M, 0.1),), (), (PUT,)), ((), (CUBE,), (PUT,))],
    ids=["followed and put back", "followed and lost", "hidden for a time"],
)
def test_a_scene_that_followed_a_load_is_believed_if_it_shows_it_back_in_place(moved, on_the_way, at_release, known):
    for listed in (on_the_way, at_release):
        moved.review(SceneListing(listed, "run"))
    moved.release(PUT, at_release, came_along=True)
    assert moved.corrected(at_release) == known


@pytest.mark.parametrize(("server", "known"), [("run", box("cube", 0.6, 0.0, 0.025)), ("another run", CUBE)])
def test_an_object_that_was_moved_twice_is_remembered_over_a_restart_of_the_guard_alone(moved, tmp_path, server, known):
    moved.release(PUT, (CUBE,), came_along=True)
    moved.take(PUT, (CUBE,))
    moved.release(box("cube", 0.6, 0.0, 0.025), (CUBE,), came_along=True)
    moved.close()
    again = MovedObjects(tmp_path / "moved.json")
    again.review(SceneListing((CUBE,), server))
    again.close()
    assert again.corrected((CUBE,)) == (known,)
