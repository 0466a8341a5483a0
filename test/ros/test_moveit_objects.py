"""From MoveIt's messages to the guard's objects."""

import math

import pytest
from moveit_msgs.msg import PlanningScene, PlanningSceneWorld
from shape_msgs.msg import MeshTriangle, SolidPrimitive

from armguard_mcp.envelope.cell import things_of
from armguard_mcp.errors import RobotError
from armguard_mcp.picture.solids import solid_of
from armguard_mcp.ros.moveit.objects import MAX_SHAPES, MAX_TRIANGLES, contents_of, object_of
from support.meshes import room
from support.move_group import box, boxes, mesh, plane


def with_triangles(*triangles):
    found = mesh("odd", room((0, 0, 0), (1, 1, 1)))
    found.meshes[0].triangles = triangles
    return found


@pytest.mark.parametrize(
    ("found", "complaint"),
    [
        (box("odd", (math.nan, 0, 0), [1.0] * 3), '"odd" of the scene cannot be checked: it has a number'),
        (box("odd", (0, 0, 0), [1.0] * 2), "a primitive of type 1 with 2 dimensions"),
        (plane("odd", 0, 0, 0, 1), "a plane with no normal"),
        (with_triangles(MeshTriangle(vertex_indices=[0, 1, 99])), '"odd" of the scene cannot be checked'),
        (with_triangles(*[MeshTriangle()] * (MAX_TRIANGLES + 1)), "50001 mesh triangles"),
        (boxes("many", *[((0, 0, 0), [1.0] * 3)] * (MAX_SHAPES + 1)), "1025 shapes"),
    ],
    ids=["not finite", "short", "no normal", "no such vertex", "triangles", "shapes"],
)
def test_what_cannot_be_checked_is_refused_and_not_left_out(found, complaint):
    with pytest.raises(RobotError, match=complaint):
        contents_of(PlanningScene(world=PlanningSceneWorld(collision_objects=[found])))


@pytest.mark.parametrize("coefficients", [(0, 0, 2, -1), (0, 0, -1, 0.5), (1, -2, 2, 0.6), (-3, 0, -4, 1)])
def test_a_plane_lies_where_its_equation_says(coefficients):
    (sheet,) = things_of(object_of(plane("sheet", *coefficients)))
    for corner in ((5, 7, 0, 1), (-9, 2, 0, 1), (0, 0, 0, 1)):
        assert sheet.pose @ corner @ coefficients == pytest.approx(0, abs=1e-9)


def test_a_cone_has_its_tip_up():
    cone = box("cone", (0, 0, 0), [])
    cone.primitives = [SolidPrimitive(type=SolidPrimitive.CONE, dimensions=[0.4, 0.1])]
    points_m = solid_of(object_of(cone)).triangles().reshape(-1, 3)
    assert points_m[points_m[:, 2].argmax()] == pytest.approx([0, 0, 0.2])
    assert points_m.min(axis=0) == pytest.approx([-0.1, -0.1, -0.2], abs=3e-4)
