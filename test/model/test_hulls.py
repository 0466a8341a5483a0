import numpy as np
import pytest

from armguard_mcp.model.hulls import distinct_corners, hull_tree, spread_directions
from armguard_mcp.model.pieces import Piece


def test_a_large_mesh_keeps_every_corner_and_reaches_as_far_as_its_furthest():
    rng = np.random.default_rng(0)
    vertices = rng.normal(size=(4000, 3)) * (0.1, 0.02, 0.05)
    triangles = vertices[rng.permutation(np.tile(np.arange(4000), 3)).reshape(-1, 3)]
    assert sorted(distinct_corners(triangles).tolist()) == sorted(vertices.tolist())
    directions = spread_directions(1000)
    extents_m = hull_tree([Piece(triangles, convex=False)]).extents(directions)
    assert extents_m == pytest.approx((directions @ vertices.T).max(axis=1), abs=1e-12)
