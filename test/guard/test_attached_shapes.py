"""Shapes that the policy attaches to a link are checked, drawn and simulated like the link's own."""

import numpy as np
import pytest

from armguard_mcp.envelope import Envelope
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.picture.figure import Figure
from armguard_mcp.policy import PolicyError, bundled_policy_path, check_against_robot, load_policy
from armguard_mcp.sim.cameras import OVERVIEW
from support.agent import point
from support.bench import Bench
from support.envelopes import FR3_URDF, at
from support.handling import run

# A rod that stands 25 cm out of the front of the hand.
ROD = {
    "link": "fr3_hand",
    "center": [0.155, 0, 0.03],
    "orientation": [0, 0.7071, 0, 0.7071],
    "radius": 0.01,
    "height": 0.25,
}
WITH_ROD = {"robot.attachments": {"rod": ROD}}
CRATE = {"name": "crate", "position": [0.7, 0, 0.15], "size": [0.1, 0.1, 0.3], "mass_kg": 100}


def checked(changes):
    policy = load_policy(bundled_policy_path(), overrides=changes)
    return policy, check_against_robot(policy, load_urdf(FR3_URDF))


@pytest.mark.anyio
async def test_a_move_that_only_the_attachment_forbids_is_rejected_by_its_name(tmp_path):
    goal = {"position": point(0.45, 0, 0.2)}
    async with Bench(tmp_path / "bare", scene=[CRATE]).running() as bench:
        assert (await bench.call("plan_to_pose", **goal))["executable"]
    async with Bench(tmp_path / "rod", WITH_ROD, scene=[CRATE]).running() as bench:
        plan = await bench.call("plan_to_pose", **goal)
        assert [(each["code"], each["detail"].get("link")) for each in plan["violations"][:1]] == [
            ("OBJECT_COLLISION", "rod")
        ]
        await run(bench, "plan_to_pose", position=point(0.35, 0, 0.3))


@pytest.mark.anyio
async def test_the_simulated_arm_feels_an_attachment_and_its_camera_shows_it(tmp_path):
    async with Bench(tmp_path, WITH_ROD, scene=[CRATE]).running() as bench:
        cell = bench.robot.cell
        bare = Bench(tmp_path / "bare", scene=[CRATE]).robot.cell
        assert OVERVIEW.view(cell).colour(0.0) != OVERVIEW.view(bare).colour(0.0)
        bench.sim("place", positions_rad=at(0.45, 0, 0.236).tolist())
        assert cell.surroundings.touching == ["crate"] and cell.surroundings.wrench[2] > 5


def test_an_attachment_is_drawn_where_it_is():
    _, arm = checked(WITH_ROD)
    pieces = Figure(arm).sketches_at(at(0.45, 0, 0.3))
    (rod,) = [triangles.reshape(-1, 3) for part, triangles in pieces if part.link.name == "rod"]
    assert np.allclose([rod.min(axis=0), rod.max(axis=0)], [[0.48, -0.01, 0.3634], [0.73, 0.01, 0.3834]], atol=5e-4)


def test_an_attachment_may_not_touch_the_arm_unless_the_policy_names_the_pair():
    ball = {"robot.attachments": {"ball": {"link": "fr3_link7", "center": [0, 0, 0], "radius": 0.08}}}
    with pytest.raises(PolicyError, match=r"\[fr3_link6, ball\]"):
        Envelope(*checked(ball))
    Envelope(*checked(ball | {"robot.ignored_collision_pairs": [["fr3_link6", "ball"], ["fr3_link5", "ball"]]}))


def test_a_pad_attached_to_each_finger_moves_with_it():
    pads = {
        side: {"link": f"fr3_{side}finger", "center": [0, 0.005, 0.08], "size": [0.02, 0.01, 0.06]}
        for side in ("left", "right")
    }
    _, arm = checked({"robot.attachments": pads})
    assert arm.gripper.middle_m[2] == pytest.approx(0.0584 + 0.11 - 0.1034 - 0.0095)
    assert arm.frame_pose("left", at(0.45, 0, 0.3), 0.06)[1, 3] == pytest.approx(-0.035, abs=1e-4)
