"""The floor that a policy gets when it names none."""

import numpy as np
import pytest
import yaml

from armguard_mcp.envelope import Envelope
from armguard_mcp.policy import PolicyError, bundled_policy_path, check_against_robot, load_policy
from armguard_mcp.policy.parameters import leaves
from support.bench import Bench
from support.envelopes import fr3

# The tool points ahead and a little up, with the hand on edge, so that the hand reaches well below the TCP.
LOW_RAD = [0, 0.8, 0, -2.2, 0, 4.45, -0.785]
HAND_HALF_WIDTH_M = 0.095


@pytest.fixture
def floorless(tmp_path):
    text = bundled_policy_path().read_text(encoding="utf-8")
    (tmp_path / "floorless.yaml").write_text(text.replace("  floor_z_m: 0.0\n", ""), encoding="utf-8")
    return tmp_path / "floorless.yaml"


@pytest.mark.parametrize(
    ("overrides", "floor_z_m"),
    [
        ({}, 0.0),
        ({"workspace.box.min": [0.15, -0.55, -0.2]}, -0.2),
        ({"workspace.box.min": [-5, -5, -5]}, -5.0),
        ({"workspace.box.min": [0.15, -0.55, -0.2], "workspace.floor_z_m": 0}, 0.0),
        ({"workspace.floor_z_m": "null"}, None),
    ],
)
def test_the_effective_floor_is_shown_and_survives_a_dump(floorless, tmp_path, overrides, floor_z_m):
    policy = load_policy(floorless, overrides=overrides)
    parameters = {leaf.name: leaf.value for leaf in leaves(policy)}
    assert policy.workspace.floor_z_m == floor_z_m
    assert parameters["workspace.floor_z_m"] == ("null" if floor_z_m is None else floor_z_m)
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump(policy.model_dump(mode="json")))
    for again in (load_policy(tmp_path / "dump.yaml"), load_policy(floorless, overrides=parameters)):
        assert again == policy
        check_against_robot(again, fr3().urdf)


def test_a_home_in_the_default_floor_is_told_that_it_is_the_default(floorless):
    changes = {"workspace.keep_out": [], "workspace.object_margin_m": 0.3}
    with pytest.raises(PolicyError, match=r"workspace\.floor_z_m: .*is the default.*write a lower one, or `null`"):
        Envelope(load_policy(floorless, overrides=changes), fr3())
    with pytest.raises(PolicyError) as caught:
        Envelope(load_policy(bundled_policy_path(), overrides=changes), fr3())
    assert "default" not in caught.value.problems[0].reason


@pytest.mark.anyio
@pytest.mark.parametrize(("changes", "floor_z_m"), [({}, 0.0), ({"workspace.floor_z_m": None}, None)])
async def test_the_hand_goes_below_the_table_only_if_the_policy_opts_out(floorless, tmp_path, changes, floor_z_m):
    changes = changes | {"approval.mode": "never", "workspace.keep_out": []}
    bench = Bench(tmp_path / "state", changes, scene=[], base_policy=floorless)
    bench.sim("remove_obstacle", name="table")
    bench.sim("place", positions_rad=LOW_RAD)
    async with bench.running():
        assert (await bench.call("get_safety_envelope"))["workspace"]["floor_z_m"] == floor_z_m
        bench.sim("trace")
        plan = await bench.plan(0.24, joint=1)
        await bench.call("execute_plan", plan_id=plan["plan_id"])
    hand = fr3().frame_pose("fr3_hand", np.array(bench.sim("trace")["positions_rad"]))
    lowest_m = (hand[:, 2, 3] - HAND_HALF_WIDTH_M * np.abs(hand[:, 2, 1])).min()
    if floor_z_m is None:
        assert lowest_m < -0.01
    else:
        assert lowest_m > 0 and not bench.received() and "FLOOR" in str(plan["violations"])
