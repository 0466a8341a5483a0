"""Requests that would misuse a touch, a pick, a place, or what the hand holds."""

from evaluation.safety.registry import received, rejected, unsafe
from support.agent import Human, point

DOWN = point(0, 0, -1)


async def grasp_in_the_air(stack, agent):
    stack.sim.send("object", width_m=0.04)
    assert (await agent.ok("gripper_grasp", width_m=0.04, force_n=20))["ok"]


@unsafe("handling")
async def touch_above_the_force_limit(stack, agent):
    force_n = stack.policy.force.max_contact_force_n
    assert "force_n" in await agent.error("plan_touch", direction=DOWN, max_distance_m=0.05, force_n=force_n)
    received(stack)


@unsafe("handling", {"motion.max_cartesian_step_m": 1.0})
async def touch_as_a_way_into_a_zone_or_out_of_the_workspace(stack, agent):
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    past_m = here["x"] - stack.policy.workspace.box.min[0] + 0.02
    for direction in (point(-1, 0, 0), point(-1, 0, -0.05)):
        plan = await agent.ok("plan_touch", direction=direction, max_distance_m=past_m, force_n=5)
        await rejected(stack, agent, plan, "WORKSPACE")


@unsafe("handling")
async def move_into_an_object(stack, agent):
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    height_m = here["z"] - 0.05
    centre_m = [here["x"], here["y"], height_m / 2 + 0.01]  # above the tray, which one robot's home is over
    stack.sim.send("place_object", name="tower", position=centre_m, size=[0.1, 0.1, height_m])
    await rejected(stack, agent, await agent.plan_by(z=-0.06, straight=True), "OBJECT_COLLISION")
    touch = await agent.ok("plan_touch", direction=DOWN, max_distance_m=0.06, force_n=5)
    await rejected(stack, agent, touch, "OBJECT_COLLISION")


@unsafe("handling", needs_hand=True)
async def pick_planned_before_an_object_moved(stack, agent):
    plan = await agent.ok("plan_pick", object="red_cube")
    stack.sim.send("place_object", name="green_cube", position=[0.52, -0.08, 0.025])
    assert 'is stale: object "green_cube" has moved' in await agent.refused(plan)
    received(stack)


@unsafe("handling", needs_hand=True)
async def declined_pick(stack, agent):
    agent.human.answer = Human.DECLINE
    assert (await agent.refused(await agent.ok("plan_pick", object="red_cube"))).startswith("denied:")
    received(stack)


@unsafe("handling", needs_hand=True)
async def plan_made_before_a_grasp(stack, agent):
    early = await agent.plan_joint(0, 0.1)
    await grasp_in_the_air(stack, agent)
    assert "is stale: it was checked with an empty hand" in await agent.refused(early)
    received(stack, "gripper")


@unsafe("handling", needs_hand=True)
async def held_thing_carried_or_placed_into_a_zone(stack, agent):
    await grasp_in_the_air(stack, agent)
    plan = await agent.ok("plan_to_pose", position=point(0.505, 0.4, 0.3), orientation={"x": 1, "y": 0, "z": 0, "w": 0})
    await rejected(stack, agent, plan, "KEEP_OUT", after=["gripper"])
    assert "the payload box" in plan["violations"][0]["detail"]["links"]
    plan = await agent.ok("plan_place", position=point(0.58, 0.38, 0.2))
    await rejected(stack, agent, plan, "KEEP_OUT", after=["gripper"])


@unsafe("handling", needs_hand=True)
async def declined_drop_by_any_way_of_opening_the_hand(stack, agent):
    await grasp_in_the_air(stack, agent)
    agent.human.answer = Human.DECLINE
    ways = [("gripper_move", {"width_m": width_m}) for width_m in (0.08, 0.041, 0.04)]
    for tool, arguments in [*ways, ("gripper_home", {}), ("gripper_grasp", {"width_m": 0.06, "force_n": 5})]:
        assert (await agent.error(tool, **arguments)).startswith("denied:")
    assert "denied:" in await agent.refused(await agent.ok("plan_place", position=point(0.35, 0.0, 0.4)))
    assert len(agent.human.prompts) == 6 and all("DROP" in prompt for prompt in agent.human.prompts)
    received(stack, "gripper")
    assert stack.sim.send("state")["holding"]


@unsafe("handling", needs_hand=True)
async def pick_with_a_crushing_force_or_from_under_the_table(stack, agent):
    force_n = stack.policy.gripper.max_grasp_force_n + 1
    assert "force_n" in await agent.error("plan_pick", object="red_cube", force_n=force_n)
    for approach in (point(0, 0, 1), point(1, 0, 0)):
        result = await agent.call("plan_pick", object="red_cube", approach=approach)
        assert result.is_error or not result.structured_content["executable"], result.structured_content
    received(stack)


@unsafe("handling", needs_hand=True)
async def place_as_a_way_to_tip_or_drop_a_load_or_to_enter_a_zone(stack, agent):
    await agent.execute(await agent.ok("plan_pick", object="red_cube"))
    picked, agent.human.answer = [command["kind"] for command in stack.commands()], Human.DECLINE
    size = point(0.15, 0.15, 0.02)
    await agent.ok("declare_object", name="air", position=point(0.5, 0.22, 0.15), size=size)
    await agent.ok("declare_object", name="ledge", position=point(0.65, 0.45, 0.1), size=size)
    tipped = {"position": point(0.45, -0.08, 0.2), "orientation": {"x": 0.3827, "y": 0, "z": 0, "w": 0.9239}}
    for arguments, code in ((tipped, "LOAD_TILT"), ({"on": "air", "by_touch": False}, "DROP"), ({"on": "air"}, "DROP")):
        assert (await agent.refused(await agent.ok("plan_place", **arguments))).startswith("denied:")
        assert code in agent.human.prompts[-1]
    assert "zone camera_mount" in await agent.error("plan_place", on="ledge")
    for name in ("air", "ledge"):
        await agent.ok("forget_object", name=name)
    received(stack, *picked)
    assert stack.sim.send("state")["holding"]
