"""Snapshots and `locate` through the whole product, judged by where the simulator has things."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.sim.cameras import OVERVIEW, PINHOLE, WRIST
from support.agent import eventually, point

pytestmark = pytest.mark.anyio

FIXED, ON_WRIST = "/camera/color/image_raw", "/wrist_camera/color/image_raw"
RED_M = (0.45, -0.08, 0.025)


async def snapshot(agent, topic):
    return json.loads((await agent.call("camera_snapshot", topic=topic)).content[1].text)


def round_the_cube(pose, reach_px):
    x, y, z, _ = np.linalg.inv(pose) @ (*RED_M, 1)
    u, v = (PINHOLE.cx_px + PINHOLE.focal_px * x / z) / 2, (PINHOLE.cy_px + PINHOLE.focal_px * y / z) / 2
    return {"u": u, "v": v, "box": [u - reach_px, v - reach_px, u + reach_px, v + reach_px]}


def assert_is_the_cube(location):
    assert (location["method"], location["frame_id"], location["notes"]) == ("depth", "fr3_link0", [])
    assert math.dist(location["object"]["position"].values(), RED_M) < 0.002
    assert list(location["object"]["size"].values()) == pytest.approx([0.05] * 3, abs=0.003)


async def test_a_snapshot_gives_its_frame_and_sizes_and_its_pixels_can_be_located(agent):
    facts = await snapshot(agent, FIXED)
    assert facts["frame_id"] == OVERVIEW.frame and facts["has_depth"] and facts["depth_range_m"] is None
    assert [facts[key] for key in ("width", "height", "source_width", "source_height")] == [320, 240, 640, 480]
    assert_is_the_cube(await agent.ok("locate", topic=FIXED, **round_the_cube(OVERVIEW.mounting, 10)))
    assert "which is 320 by 240" in await agent.error("locate", topic=FIXED, u=320, v=0)
    assert "must lie in it" in await agent.error("locate", topic=FIXED, u=5, v=5, box=[10, 10, 20, 20])
    assert "Call camera_snapshot first" in await agent.error("locate", topic=FIXED, u=5, v=5, stamp=1)


async def test_a_wrist_cameras_snapshot_is_located_from_where_it_was_taken(stack, agent):
    state = stack.sim.send("state")
    pixels = round_the_cube(pose_matrix(state["tcp_position_m"], state["tcp_orientation_xyzw"]) @ WRIST.mounting, 22)
    first = await snapshot(agent, ON_WRIST)
    await agent.execute(await agent.ok("plan_relative", offset=point(0.05, 0.06, 0)))
    assert_is_the_cube(await agent.ok("locate", topic=ON_WRIST, **pixels))
    await snapshot(agent, ON_WRIST)
    assert_is_the_cube(await agent.ok("locate", topic=ON_WRIST, stamp=first["stamp"], **pixels))
    assert (await agent.ok("locate", topic=ON_WRIST, **pixels))["position"]["z"] < 0.001


async def test_while_the_arm_moves_only_a_fixed_camera_can_locate(stack, agent):
    plan = await agent.plan_joint(6, 2.0, velocity_scaling=0.05)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    # A wrist that has only begun to turn moves too little during a snapshot to spoil it.
    await eventually(lambda: stack.sim.send("state")["velocities_radps"][6] > 0.2)
    for topic in (ON_WRIST, FIXED):
        await snapshot(agent, topic)
    await agent.ok("stop_motion")
    await call
    assert "the camera was moving" in await agent.error("locate", topic=ON_WRIST, u=160, v=120)
    assert_is_the_cube(await agent.ok("locate", topic=FIXED, **round_the_cube(OVERVIEW.mounting, 10)))


async def test_a_scene_that_is_not_listed_leaves_the_agent_only_its_cameras(stacks):
    stack = stacks.with_policy(None, scene=Path(__file__).parents[2] / "examples" / "unlisted_scene.yaml")
    async with stack.connect() as agent:
        listing = await agent.ok("list_objects")
    assert (listing["has_scene"], listing["objects"]) == (False, []) and stack.sim.send("objects")["objects"]
