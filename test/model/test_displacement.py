import numpy as np
import pytest

from armguard_mcp.model.displacement import displacement_m
from armguard_mcp.model.geometry import lever_arms_m, load_links
from support.envelopes import fr3


@pytest.mark.parametrize(("spread_rad", "most_ratio"), [(0.003, 1.6), (0.5, 12)])
def test_no_corner_of_a_link_gets_farther_than_the_bound_which_is_tight_for_small_errors(spread_rad, most_ratio):
    arm, random = fr3(), np.random.default_rng(0)
    links = load_links(arm)[0]
    for start in random.uniform(arm.lower_rad, arm.upper_rad, (40, 7)):
        turn = random.normal(0, spread_rad, 7)
        poses = arm.body_poses(np.linspace(start, start + turn, 20))
        paths_m = [poses[link.body] @ link.hull_over((0.0, 0.08)).points for link in links]
        true_m = max(np.linalg.norm(path_m - path_m[0], axis=1).max() for path_m in paths_m)
        bound_m = displacement_m(arm, links, start, start + turn, np.abs(turn) @ lever_arms_m(arm, links))
        assert true_m <= bound_m < most_ratio * true_m
