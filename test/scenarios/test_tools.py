"""Each tool doing its ordinary job, as a real MCP client sees it and as the robot does it."""

import base64
import io
import json
import math

import jsonschema
import numpy as np
import pytest
from mcp.shared.exceptions import MCPError
from PIL import Image

from armguard_mcp import __version__
from armguard_mcp.audit import verify
from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.policy import policy_hash
from support.agent import LEGACY, MODERN, Human, eventually, point, text_of
from support.stack import ROS

pytestmark = pytest.mark.anyio


async def test_the_tool_list_is_small_and_has_flat_schemas_with_the_policys_bounds(agent):
    listing = await agent.client.list_tools()
    text = listing.model_dump_json(by_alias=True, exclude_none=True)
    tools = {tool.name: tool for tool in listing.tools}
    assert list(tools) == list(TOOLS)
    assert len(text.encode()) < 36_000 and "$ref" not in text and "$defs" not in text
    for tool in tools.values():
        for schema in filter(None, (tool.input_schema, tool.output_schema)):
            jsonschema.Draft202012Validator.check_schema(schema)
            assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}
    grasp = tools["gripper_grasp"].input_schema["properties"]
    assert (grasp["width_m"]["maximum"], grasp["force_n"]["maximum"]) == (0.08, 40)
    assert grasp["speed_mps"]["maximum"] == 0.1
    joints = tools["plan_to_joints"].input_schema["properties"]["joint_positions"]
    assert (joints["minItems"], joints["maxItems"]) == (7, 7)
    assert tools["set_collision_thresholds"].input_schema["properties"]["force_n"]["maximum"] == 40
    hints = tools["execute_plan"].annotations
    assert (hints.read_only_hint, hints.destructive_hint, hints.idempotent_hint) == (False, True, False)


async def test_the_state_is_the_robots_own_and_is_repeated_as_text(stack, agent):
    stack.sim.send("nudge", joint=1, by_rad=0.2)
    await stack.sees_arm()
    result, truth = await agent.call("get_robot_state"), stack.sim.send("state")
    state = result.structured_content
    assert json.loads(text_of(result)) == state
    assert state["joint_state"]["positions"] == pytest.approx(truth["positions_rad"], abs=1e-3)
    assert list(state["ee_pose"]["position"].values()) == pytest.approx(truth["tcp_position_m"], abs=1e-3)
    assert all(value == round(value, 6) for value in state["joint_state"]["efforts"])
    assert state["gripper"]["width_m"] == pytest.approx(0.08) and not state["gripper"]["is_grasped"]
    assert 0 < math.hypot(*state["wrench"]["force"].values()) < 2


async def test_the_envelope_and_the_graph_can_be_read(stack, agent):
    envelope = await agent.ok("get_safety_envelope")
    assert envelope["force"]["max_contact_force_n"] == 25
    assert envelope["workspace"]["keep_out"][0] | {"exempt_links": []} == {
        "name": "camera_mount",
        "min": [0.55, 0.35, 0.0],
        "max": [0.8, 0.55, 0.6],
        "exempt_links": [],
        "people": False,
    }
    graph = await agent.ok("list_ros_graph")
    assert any(topic.endswith("/camera/color/image_raw") for topic in graph["topics"])
    assert ("/armguard_sim/fr3_arm_controller/follow_joint_trajectory" in graph["actions"]) == (stack.kind == ROS)


async def test_frames_of_the_robot_come_from_its_model_and_unknown_ones_are_refused(agent):
    pose = await agent.ok("lookup_transform", target_frame="fr3_link8", source_frame="fr3_hand_tcp")
    assert (pose["frame_id"], pose["position"]) == ("fr3_link8", point(0, 0, 0.1034))
    refusal = await agent.error("lookup_transform", target_frame="fr3_link0", source_frame="no\nwhere")
    assert refusal.startswith("robot backend error:") and "\n" not in refusal


@pytest.mark.parametrize("mode", [LEGACY, MODERN])
async def test_an_approved_move_sends_the_checked_trajectory_and_reports_progress(stack, mode):
    progress = []

    async def on_progress(value, total, _message):
        progress.append(value / total)

    async with stack.connect(Human(), mode) as agent:
        plan = await agent.plan_joint(0, math.radians(50), velocity_scaling=0.05)
        checked = await agent.trajectory(plan)
        assert plan["requires_approval"] and not stack.commands()
        result = await agent.client.call_tool("execute_plan", {"plan_id": plan["plan_id"]}, None, on_progress)
        truth = stack.sim.send("state")
        assert (await agent.ok("get_motion_status"))["last_result"] == f"{plan['plan_id']}: completed"
        (prompt,) = agent.human.prompts
    report = result.structured_content
    assert (report["status"], report["approval"], report["executed"]) == ("completed", "human", True)
    assert truth["positions_rad"][0] == pytest.approx(math.radians(50), abs=0.005)
    assert max(map(abs, truth["velocities_radps"])) < 0.02
    (goal,) = stack.commands()
    assert goal["trajectory"].pop("times") == pytest.approx(checked.pop("times"), abs=1e-12, rel=0)
    assert goal["trajectory"] == checked and goal["tolerances"]
    assert len(progress) >= 5 and progress == sorted(set(progress)) and 0.7 < progress[-1] < 1
    assert prompt.startswith("APPROVE ROBOT MOTION on 'fr3'?")
    for fact in (plan["plan_id"], "Duration", "Peak speed", "0.87 rad", "Final position", "25 N", "LARGE_MOTION"):
        assert fact in prompt


async def test_a_target_in_the_tools_frame_is_taken_along_the_tools_axes(stack, agent):
    before = stack.sim.send("state")["tcp_position_m"]
    await agent.execute(await agent.ok("plan_to_pose", position=point(0, 0.03, 0.05), frame_id="fr3_hand_tcp"))
    assert np.subtract(stack.sim.send("state")["tcp_position_m"], before) == pytest.approx([0, -0.03, -0.05], abs=2e-3)


async def test_straight_lines_are_followed_through_their_corner(stack, agent):
    x, y, z = stack.sim.send("state")["tcp_position_m"]
    corners = [point(x + 0.1, y, z), point(x + 0.1, y + 0.1, z)]
    plan = await agent.ok("plan_cartesian_path", waypoints=json.dumps([{"position": corner} for corner in corners]))
    assert (plan["kind"], plan["tcp_path_length_m"]) == ("cartesian", pytest.approx(0.2, abs=1e-3))
    await agent.execute(plan)
    assert stack.sim.send("state")["tcp_position_m"] == pytest.approx([x + 0.1, y + 0.1, z], abs=2e-3)


async def test_a_move_to_where_the_arm_is_sends_no_goal(stack, agent):
    assert (await agent.execute(await agent.plan_joint(0, 0.0)))["status"] == "completed"
    assert not stack.commands()


async def test_an_unreachable_pose_and_an_unknown_plan_are_errors(agent):
    assert (await agent.error("plan_to_pose", position=point(2.0, 0, 0.5))).startswith("robot backend error:")
    with pytest.raises(MCPError, match="unknown plan id"):
        await agent.trajectory({"plan_id": "0123456789ab"})


async def test_a_stop_is_an_ordinary_result_that_comes_after_standstill_and_does_not_latch(stack, agent):
    plan = await agent.plan_joint(0, 0.75, velocity_scaling=0.01)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await stack.until_moving()
    assert (await agent.ok("get_safety_status"))["executing_plan_id"] == plan["plan_id"]
    assert (await agent.ok("stop_motion"))["ok"]
    state = stack.sim.send("state")
    assert state["goal_id"] is None and max(map(abs, state["velocities_radps"])) < 0.02
    report = (await call).structured_content
    assert (report["status"], report["executed"]) == ("aborted", True)
    assert (await agent.execute(await agent.plan_joint(0, 0.05)))["status"] == "completed"


async def test_an_arm_found_outside_the_envelope_can_be_led_back_slowly_with_approval(stack, agent):
    stack.sim.send("nudge", joint=0, by_rad=-1.2)
    await stack.sees_arm()
    plan = await agent.plan_joint(0, 0.25, velocity_scaling=0.3)
    assert [violation["code"] for violation in plan["violations"]] == ["ESCAPE"]
    assert (await agent.execute(plan))["approval"] == "human"
    assert stack.sim.send("state")["tcp_position_m"][0] > 0.15 and not stack.status()["outside_envelope"]


async def test_the_gripper_moves_grasps_misses_and_homes(stack, agent):
    if not stack.has_franka_interfaces:
        await agent.ok("gripper_move", width_m=0.0)  # GripperCommand stops at a width only when it opens
    assert (await agent.ok("gripper_move", width_m=0.06))["data"]["width_m"] == pytest.approx(0.06, abs=1e-3)
    assert stack.sim.send("state")["width_m"] == pytest.approx(0.06, abs=1e-3)
    stack.sim.send("object", width_m=0.04)
    miss = await agent.ok("gripper_grasp", width_m=0.02, force_n=20)
    assert not miss["ok"] and miss["message"].startswith("not holding: the fingers stopped at 0.0400 m")
    assert "0.0150 to 0.0250" in miss["message"]
    assert (await agent.ok("gripper_grasp", width_m=0.04, force_n=20))["data"]["is_grasped"]
    assert stack.sim.send("state")["holding"] and stack.commands("gripper")[-1]["force_n"] == 20
    stack.sim.send("object", width_m=None)
    if stack.has_franka_interfaces:
        assert not (await agent.ok("gripper_home"))["data"]["is_grasped"]
        assert stack.sim.send("state")["width_m"] == pytest.approx(0.08)


async def test_a_stop_interrupts_the_fingers(stack, agent):
    call = agent.start("gripper_move", width_m=0.0, speed_mps=0.003)
    await eventually(lambda: stack.sim.send("state")["gripper_busy"])
    assert "is running" in await agent.error("gripper_home")
    assert (await agent.ok("stop_motion"))["ok"]
    assert "gripper action interrupted" in text_of(await call)
    state = stack.sim.send("state")
    assert not state["gripper_busy"] and state["width_m"] > 0.02


async def test_controllers_switch_with_approval_and_the_arm_then_takes_no_plan(stack, agent):
    arm, other = "fr3_arm_controller", "joint_impedance_controller"
    assert "conflicting controllers" in await agent.error("switch_controllers", activate=[other])
    listing = await agent.ok("switch_controllers", activate=[other], deactivate=[arm])
    assert {c["name"]: c["state"] for c in listing["controllers"]} == stack.sim.send("state")["controllers"]
    assert listing == await agent.ok("list_controllers")
    assert f"{arm} is inactive" in await agent.refused(await agent.plan_joint(0, 0.85))
    await agent.ok("switch_controllers", activate=[arm], deactivate=[other])
    assert (await agent.execute(await agent.plan_joint(0, 0.05)))["status"] == "completed"
    assert [prompt.split(" on ")[0] for prompt in agent.human.prompts] == ["APPROVE CONTROLLER SWITCH"] * 2


async def test_thresholds_are_set_with_the_controller_paused_under_one_approval(stack, agent):
    if not stack.has_franka_interfaces:
        pytest.skip("franka_msgs is not installed")
    assert (await agent.ok("set_collision_thresholds", force_n=20, torque_nm=4))["ok"]
    state = stack.sim.send("state")
    assert state["wrench_thresholds"] == [20, 20, 20, 4, 4, 4]
    assert state["controllers"]["fr3_arm_controller"] == "active" and len(agent.human.prompts) == 1


async def test_a_snapshot_is_a_scaled_picture_that_stays_out_of_the_log(stack, agent):
    picture, text = (await agent.call("camera_snapshot", topic="/camera/color/image_raw")).content
    image, facts = Image.open(io.BytesIO(base64.b64decode(picture.data))), json.loads(text.text)
    assert image.size == (facts["width"], facts["height"]) == (320, 240) and facts["downscaled"]
    assert np.asarray(image).std() > 10
    (record,) = (await agent.ok("get_audit_tail", n=1))["events"]
    assert record["image"]["size_bytes"] == facts["bytes"] and picture.data[100:140] not in json.dumps(record)


async def test_the_log_tells_who_asked_who_approved_and_what_was_measured(stack, agent):
    plan = await agent.plan_joint(0, 0.85, velocity_scaling=0.3)
    await agent.execute(plan)
    await agent.error("plan_to_pose", where="there")
    await eventually(lambda: stack.audit("tool_call")[-1].get("args") == {"where": "there"})
    await eventually(lambda: any(record.get("plan_id") == plan["plan_id"] for record in stack.audit("recording")))
    assert stack.audit("tool_call")[-1]["outcome"] == "rejected"
    story = [record for record in stack.audit() if record.get("plan_id") == plan["plan_id"]]
    assert [(record["event"], record.get("outcome")) for record in story] == [
        ("tool_call", "ok"),
        ("approval_requested", None),
        ("tool_call", "asked"),
        ("approval", None),
        ("execution_start", None),
        ("execution_end", None),
        ("tool_call", "ok"),
        ("recording", None),
    ]
    assert story[0]["violations"][0]["code"] == "LARGE_MOTION" and story[0]["client"].startswith("mcp")
    assert story[4]["approval"]["operator"] == "tester"
    assert story[5]["final_joint_positions"] == pytest.approx(stack.sim.send("state")["positions_rad"], abs=2e-3)
    start = stack.audit("server_start")[0]
    assert (start["version"], start["dry_run"], start["policy_hash"]) == (__version__, False, policy_hash(stack.policy))
    assert verify(stack.state_dir / "audit.jsonl").first_bad is None
