"""A scene's mesh is checked as its triangles, however many there are and however they lie."""

import numpy as np
import pytest

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.objects import NO_TURN, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.rotations import pose_matrix, quaternion_xyzw, rotation_from_vector
from armguard_mcp.model.surfaces import patches_of
from armguard_mcp.picture.solids import moved, unit_sphere
from support.envelopes import at, bundled_envelope
from support.meshes import room


def as_object(triangles):
    patches = patches_of(triangles, 32)
    shapes = tuple(Shape("mesh", *position_and_xyzw(pose), tuple(size), surface) for pose, size, surface in patches)
    return SceneObject("mesh", (0.0, 0.0, 0.0), NO_TURN, (4.0, 4.0, 4.0), shapes)


@pytest.mark.parametrize("cuts", [1, 12])
def test_a_box_as_a_mesh_gets_the_verdict_of_the_box(cuts):
    rng, envelope, q, verdicts = np.random.default_rng(0), bundled_envelope(), at(0.45, 0.0, 0.25), set()
    for _ in range(40):
        xyzw = quaternion_xyzw(rotation_from_vector(rng.uniform(-2, 2, 3)))
        centre_m, size_m = rng.uniform((0.35, -0.3, 0.1), (0.75, 0.3, 0.5)), rng.uniform(0.02, (0.04, 0.4, 0.4))
        box = SceneObject("box", tuple(centre_m), tuple(xyzw), tuple(size_m))
        mesh = as_object(moved(room(-size_m / 2, size_m / 2, cuts), pose_matrix(centre_m, xyzw)))
        of_box, of_mesh = (bool(envelope.judge_posture(q, None, Conditions(objects=(each,)))) for each in (box, mesh))
        assert of_box == of_mesh
        verdicts.add(of_box)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "cell",
    [
        room((-1, -0.6, -0.1), (1.2, 1, 1.6), 64),
        room((-1, -0.7, -0.1), (1.2, 1, 1.6), 30) @ rotation_from_vector((0, 0, 0.6)).T,
        1.2 * unit_sphere(),
    ],
    ids=["49,000 triangles", "slanted walls", "a dome"],
)
def test_the_clearance_inside_a_large_mesh_is_found_within_the_monitors_budget(cell):
    assert (
        bundled_envelope()
        .clearances_at(at(0.45, 0.0, 0.12), 0.08, Conditions(objects=(as_object(cell),)))[0]
        .distance_m
        > 0.05
    )
