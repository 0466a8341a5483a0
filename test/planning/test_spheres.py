import numpy as np
import pytest

from armguard_mcp.model.hulls import hull_tree
from armguard_mcp.model.pieces import box_piece
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.planning.spheres import spheres_of


def outside_m(spheres, points):
    return (np.linalg.norm(points[:, None] - spheres[:, :3], axis=2) - spheres[:, 3]).min(axis=1)


@pytest.mark.parametrize(
    "size_m", [(0.1, 0.1, 0.1), (0.4, 0.08, 0.08), (0.1, 0.06, 0.002), (0.2, 0.0, 0.0), (0.0, 0.0, 0.0)]
)
def test_spheres_lie_closely_round_a_box_a_plate_a_line_and_a_point(size_m):
    spheres, half_m = spheres_of(hull_tree([box_piece(np.array(size_m))]), 0.01), np.array(size_m) / 2
    assert outside_m(spheres, np.random.default_rng(0).uniform(-half_m, half_m, (2000, 3))).max() < 0.008
    assert (np.abs(spheres[:, :3]) + spheres[:, 3:] - half_m).max() < 0.03


def test_the_hollow_of_a_bent_link_stays_free():
    arms = [((0.3, 0.04, 0.04), (0.15, 0.0, 0.0)), ((0.04, 0.3, 0.04), (0.0, 0.15, 0.0))]
    bent = hull_tree([box_piece(np.array(size_m)).moved(pose_matrix(centre_m)) for size_m, centre_m in arms])
    assert outside_m(spheres_of(bent, 0.01), np.array([[0.12, 0.12, 0.0]])) > 0.07
