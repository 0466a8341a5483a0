import math

import numpy as np
import pytest

from armguard_mcp.model.geometry import lever_arms_m, load_links
from armguard_mcp.model.hulls import hull_tree
from armguard_mcp.model.obstacles import Obstacle, ObstacleField
from armguard_mcp.model.pieces import Piece, pieces_of
from armguard_mcp.model.proximity import PRECISION_M, Budget, DistanceQuery, OutOfBudget, closest_approach
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.model.urdf import Collision
from support.envelopes import ascii_stl, cube, fr3

OBSTACLES = [
    Obstacle("box", np.eye(4), (0.1, 0.0005, 0.2)),
    Obstacle("cylinder", np.eye(4), (0.0, 0.0, 0.1), disc_m=0.05),
    Obstacle("sphere", np.eye(4), radius_m=0.07),
]
SPECK = Obstacle("speck", np.eye(4), radius_m=0.001)


def least_m(link, other, *poses, steps=10**6):
    query = DistanceQuery(0.0, math.inf, slack=0.0)
    return closest_approach(np.array(poses)[:, :3], link, other, query, Budget(steps)).distance_m


def dented_cube():
    """A cube of side 1 with a pyramid pressed into its top face, down to its centre."""
    triangles = cube()
    top = (triangles[..., 2] > 0).all(axis=1)
    rim = np.array([[-0.5, -0.5, 0.5], [0.5, -0.5, 0.5], [0.5, 0.5, 0.5], [-0.5, 0.5, 0.5]])
    return np.concatenate((triangles[~top], np.stack((rim, np.roll(rim, 1, axis=0), 0 * rim), axis=1)))


@pytest.mark.parametrize("obstacle", OBSTACLES, ids=lambda obstacle: obstacle.name)
def test_the_bound_on_a_tumbling_triangle_is_true_and_tight(obstacle):
    rng = np.random.default_rng(0)
    i, j = np.triu_indices(41)
    weights, shares = np.column_stack((i, j - i, 40 - j)) / 40, np.linspace(0, 1, 101)[:, None, None]
    for _ in range(25):
        triangle, turn, place = rng.normal(0, 0.03, (3, 3)), rng.normal(size=4), rng.normal(0, 0.15, 3)
        poses = [pose_matrix(place + rng.normal(0, 0.03, 3), turn + rng.normal(0, 0.3, 4)) for _ in range(2)]
        start, end = (weights @ triangle @ pose[:3, :3].T + pose[:3, 3] for pose in poses)
        points = (start + shares * (end - start)).reshape(-1, 3)
        sampled_m = max(ObstacleField([obstacle]).distances_m(points.T).min(), 0.0)
        assert (
            sampled_m - 5e-4 <= least_m(hull_tree([Piece(triangle[None], True)]), obstacle, *poses) <= sampled_m + 1e-12
        )


def test_a_dent_in_a_mesh_is_free_space():
    link = hull_tree([Piece(dented_cube(), False)])
    assert least_m(link, SPECK, pose_matrix((0, 0, -0.4))) == pytest.approx(0.4 / math.sqrt(2) - 0.001, abs=PRECISION_M)


@pytest.mark.parametrize("kept", [slice(None), slice(1, None)], ids=["closed", "with a hole"])
def test_something_wholly_inside_a_mesh_touches_it(tmp_path, kept):
    (tmp_path / "part.stl").write_text(ascii_stl(dented_cube()[kept]))
    shell = hull_tree(pieces_of(Collision("mesh", np.eye(4), (1, 1, 1), "part.stl"), tmp_path))
    pebble = hull_tree([Piece(cube(0.01), True)])
    assert least_m(shell, SPECK, pose_matrix((0, 0, 0.25))) == 0
    assert least_m(shell, pebble, pose_matrix((0, 0, 0.25))) == 0
    assert least_m(pebble, shell, pose_matrix((0, 0, -0.25))) == 0


def test_separate_convex_parts_of_a_mesh_become_solids(tmp_path):
    parts = np.concatenate((cube(0.1, (3, 0, 0)), cube(0.1, (-3, 0, 0)), dented_cube()))
    (tmp_path / "parts.stl").write_text(ascii_stl(parts))
    pieces = pieces_of(Collision("mesh", np.eye(4), (1, 1, 1), "parts.stl"), tmp_path)
    assert [piece.convex for piece in pieces] == [True, False, True]


@pytest.mark.parametrize(("shape", "size"), [("sphere", (0.2,)), ("cylinder", (0.2, 1.0))])
def test_round_shapes_are_enclosed_from_every_side_with_little_to_spare(shape, size):
    link = hull_tree(pieces_of(Collision(shape, np.eye(4), size), None))
    for angle in np.linspace(0, 1, 17):
        pose = pose_matrix((0.5 * math.cos(angle), 0.5 * math.sin(angle), 0))
        assert 0.299 - 2e-4 <= least_m(link, SPECK, pose) <= 0.299 + 1e-12


def test_a_search_ends_when_its_budget_does():
    with pytest.raises(OutOfBudget):
        least_m(hull_tree([Piece(dented_cube(), False)]), SPECK, pose_matrix((0, 0, -0.4)), steps=3)


def test_the_spheres_and_lever_arms_hold_every_link_at_every_opening():
    arm, rng = fr3(), np.random.default_rng(0)
    links, _ = load_links(arm)
    levers_m = lever_arms_m(arm, links)
    poses = arm.body_poses(rng.uniform(arm.lower_rad, arm.upper_rad, (30, 7)))
    for link in links:
        pending = [link.hull_over((0.0, 0.08))]
        for hull in pending:
            pending += hull.children
        for solid in (hull for hull in pending if hull.is_exact):
            inside = rng.dirichlet(np.full(solid.points.shape[1], 0.05), 200) @ solid.points[:3].T
            gaps_m = np.linalg.norm(inside[:, None] - link.spheres[:, :3], axis=2) - link.spheres[:, 3]
            assert gaps_m.min(axis=1).max() <= 1e-12
        for joint in range(link.body):
            seen_from_joint = np.linalg.inv(poses[joint + 1]) @ poses[link.body] @ pending[0].points
            assert np.linalg.norm(seen_from_joint[:, :2], axis=1).max() <= levers_m[joint] + 1e-12
