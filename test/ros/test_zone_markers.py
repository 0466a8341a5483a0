"""RViz tells the kinds of zone apart."""

from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.ros.views.markers import cell_markers


def test_people_zones_and_slow_zones_have_colours_and_names_of_their_own():
    ball = {"center": [0.9, 0.0, 0.5], "radius": 0.1}
    zones = {
        "workspace.keep_out": [ball | {"name": "lamp"}, ball | {"name": "aisle", "people": True}],
        "workspace.slow_zones": [ball | {"name": "glassware", "max_speed_mps": 0.05}],
    }
    markers = cell_markers(load_policy(bundled_policy_path(), overrides=zones)).markers
    assert [each.text for each in markers if each.text] == ["lamp", "aisle (people)", "glassware (slow)"]
    assert len({str(each.color) for each in markers if each.ns in ("zones", "slow zones")}) == 3
