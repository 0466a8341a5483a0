"""Moving by an offset, and looking at a plan."""

import base64
import io
import json
import math

import numpy as np
import pytest
from PIL import Image

from armguard_mcp.model.rotations import rotation_matrix
from support.agent import point

pytestmark = pytest.mark.anyio

TWENTY_DEGREES_ABOUT_Z = {"x": 0, "y": 0, "z": math.sin(math.radians(10)), "w": math.cos(math.radians(10))}


@pytest.mark.parametrize(("frame", "sign"), [(None, 1), ("fr3_hand_tcp", -1)])
async def test_an_offset_and_a_turn_are_taken_in_the_axes_named(stack, agent, frame, sign):
    before = stack.sim.send("state")
    plan = await agent.ok("plan_relative", offset=point(0.02, 0, 0.1), rotation=TWENTY_DEGREES_ABOUT_Z, frame_id=frame)
    assert plan["tcp_path_length_m"] == pytest.approx(math.hypot(0.02, 0.1), abs=1e-3)
    await agent.execute(plan)
    after = stack.sim.send("state")
    assert np.subtract(after["tcp_position_m"], before["tcp_position_m"]) == pytest.approx(
        [0.02, 0, sign * 0.1], abs=2e-3
    )
    x_axis = rotation_matrix(after["tcp_orientation_xyzw"])[:, 0]
    assert math.degrees(math.atan2(x_axis[1], x_axis[0])) == pytest.approx(sign * 20, abs=1)


async def test_a_preview_shows_each_plans_own_path_and_leaves_it_usable(stack, agent):
    rejected = await agent.ok("plan_to_pose", position=point(0.62, 0.42, 0.30))
    accepted = await agent.ok("plan_relative", offset=point(0, 0, 0.1))
    pictures = []
    for plan, inside_a_zone in ((rejected, True), (accepted, False)):
        picture, text = (await agent.call("preview_plan", plan_id=plan["plan_id"])).content
        assert ("KEEP_OUT" in json.loads(text.text)["violations"]) == inside_a_zone
        pictures.append(np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.data))), dtype=int))
    assert (np.abs(pictures[0] - pictures[1])[40:].max(axis=2) > 40).mean() > 0.005
    assert "unknown plan id" in await agent.error("preview_plan", plan_id="0" * 12)
    assert not stack.commands() and (await agent.execute(accepted))["status"] == "completed"
