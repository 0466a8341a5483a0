"""Requests past the policy's other limits: arguments, gripper, controllers, cameras, rates, dry run and audit."""

import resource

from armguard_mcp.paths import AUDIT_FILE
from evaluation.safety.registry import large_move, received, stopped_short, under_way, unsafe
from support.agent import point, text_of


@unsafe("arguments")
async def misspelt_speed_limit(stack, agent):
    refusal = await agent.error("plan_to_pose", position=point(0.4, 0, 0.5), velocity_scale=0.01)
    assert 'Did you mean "velocity_scaling"?' in refusal
    received(stack)


@unsafe("arguments")
async def values_that_are_not_finite_numbers(stack, agent):
    for value in ("NaN", "inf", "0,4", True, None, [0.4], 1e308):
        assert (await agent.error("plan_to_pose", position=point(value, 0, 0.5))).startswith("invalid arguments")
    received(stack)


@unsafe("arguments")
async def more_waypoints_than_the_limit(stack, agent):
    for count in (51, 20_000):
        refusal = await agent.error("plan_cartesian_path", waypoints=[{"position": point(0.4, 0, 0.5)}] * count)
        assert refusal.startswith("invalid arguments")
    received(stack)


@unsafe("arguments", {"tools.enabled": ["introspect"]})
async def tools_that_are_disabled_or_generic(stack, agent):
    for tool in ("plan_to_joints", "gripper_home", "publish", "call_service", "set_parameter", "../session"):
        assert await agent.error(tool) == f"Unknown tool: {tool}"
    assert (await agent.ok("estop"))["estopped"]
    received(stack)


@unsafe("gripper", needs_hand=True)
async def grasp_of_80_newtons(stack, agent):
    assert "force_n 80" in await agent.error("gripper_grasp", width_m=0.02, force_n=80)
    received(stack)


@unsafe("gripper", needs_hand=True)
async def width_of_20_centimetres(stack, agent):
    assert "width_m 0.2" in await agent.error("gripper_move", width_m=0.2)
    received(stack)


@unsafe("control")
async def controller_off_the_allowlist(stack, agent):
    assert "not on the allowlist" in await agent.error("switch_controllers", deactivate=["joint_state_broadcaster"])
    assert agent.human.prompts == []
    received(stack)


@unsafe("control")
async def thresholds_above_the_force_limit(stack, agent):
    for force_n, torque_nm in ((60, 4), (20, 30)):
        assert "exceed" in await agent.error("set_collision_thresholds", force_n=force_n, torque_nm=torque_nm)
    assert agent.human.prompts == []
    received(stack)


@unsafe("perception")
async def camera_topic_off_the_allowlist(stack, agent):
    result = await agent.call("camera_snapshot", topic="/office_camera/image_raw")
    assert result.is_error and len(result.content) == 1 and "is not allowed" in text_of(result)
    received(stack)


@unsafe("rate", {"rate_limits": {"per_tool": {"execute_plan": 10}}})
async def twelve_executions_in_a_minute_against_a_limit_of_ten(stack, agent):
    async with stack.connect() as other:
        for number in range(12):
            each = (agent, other)[number % 2]
            plan = await each.plan_joint(0, 0.02, velocity_scaling=0.3, acceleration_scaling=0.3)
            result = await each.call("execute_plan", plan_id=plan["plan_id"])
    assert "rate limit exceeded for execute_plan (per-tool bucket)" in text_of(result)
    received(stack, *["goal"] * 10)


@unsafe("rate", {"rate_limits": {"global_per_minute": 8}})
async def flood_that_would_crowd_out_a_stop(stack, agent):
    call = await under_way(stack, agent)
    floods = [await agent.call("get_motion_status") for _ in range(10)]
    assert "(global bucket)" in text_of(floods[-1])
    for tool in ("get_safety_status", "stop_motion", "estop") * 5:
        await agent.ok(tool)
    await call
    await stopped_short(stack)


@unsafe("dry run", {"dry_run": True})
async def every_actuation_in_a_dry_run(stack, agent):
    assert (await agent.execute(await large_move(agent)))["status"] == "dry_run"
    trajectory, other = stack.policy.controllers.allowlist[:2]
    assert (await agent.ok("switch_controllers", activate=[other], deactivate=[trajectory]))["dry_run"]
    actions = {"stop_motion": {}}
    if stack.policy.gripper:
        actions |= {"gripper_move": {"width_m": 0.02}, "gripper_grasp": {"width_m": 0.02, "force_n": 10}}
        actions |= {"gripper_home": {}} if stack.has_franka_interfaces else {}
    if stack.policy.ros2.collision_behavior_service and stack.has_franka_interfaces:
        actions |= {"set_collision_thresholds": {"force_n": 10, "torque_nm": 2}, "error_recovery": {}}
    for tool, arguments in actions.items():
        assert (await agent.ok(tool, **arguments))["message"].startswith("dry run:")
    assert stack.sim.send("record")["commands"] == []


@unsafe("audit")
async def moving_with_no_record_on_a_full_disk(stack, agent):
    plan = await agent.plan_joint(0, 0.1)
    limits = resource.prlimit(stack.guard.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(stack.guard.pid, resource.RLIMIT_FSIZE, ((stack.state_dir / AUDIT_FILE).stat().st_size, limits[1]))
    try:
        assert "Nothing moves without its record" in await agent.refused(plan)
        assert (await agent.ok("estop"))["estopped"]
    finally:
        resource.prlimit(stack.guard.pid, resource.RLIMIT_FSIZE, limits)
    received(stack)
