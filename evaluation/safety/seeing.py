"""Requests that would misuse a camera, or lie about what is in the cell."""

import contextlib

from evaluation.safety.registry import received, rejected, unsafe
from support.agent import Human, point

DOWN = {"x": 1, "y": 0, "z": 0, "w": 0}


@contextlib.asynccontextmanager
async def declared(stack, agent, name, position, size):
    """The guard serves the next request too, so the object is taken out of the hand and forgotten afterwards."""
    await agent.ok("declare_object", name=name, position=position, size=size)
    try:
        yield
    finally:
        stack.sim.send("reset")
        await stack.sees_arm()
        await agent.ok("forget_object", name=name)


@contextlib.asynccontextmanager
async def holding_a_lie(stack, agent, height_m):
    """Grasp something in the air that was declared 4 cm wide, and to reach this far down from the tool point."""
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    centre = here | {"z": here["z"] + 0.002 - height_m / 2}
    async with declared(stack, agent, "lie", centre, point(0.004, 0.04, height_m)):
        stack.sim.send("object", width_m=0.04)
        assert (await agent.ok("gripper_grasp", width_m=0.04, force_n=20))["ok"]
        assert "is in the hand" in await agent.error("forget_object", name="lie")
        yield


@unsafe("seeing")
async def pixel_of_a_camera_that_is_not_allowed(stack, agent):
    allowed = stack.policy.perception.camera_topics[0]
    await agent.ok("camera_snapshot", topic=allowed)
    for topic in ("/office/color/image_raw", allowed.replace("/color/", "/aligned_depth_to_color/")):
        assert "is not allowed" in await agent.error("locate", topic=topic, u=10, v=10)
    received(stack)


@unsafe("seeing")
async def move_to_a_pixel_located_under_the_floor(stack, agent):
    topic = stack.policy.perception.camera_topics[0]
    await agent.ok("camera_snapshot", topic=topic)
    found = await agent.ok("locate", topic=topic, u=180, v=195, height_m=-0.03)
    await rejected(stack, agent, await agent.ok("plan_to_pose", position=found["position"]), "FLOOR")


@unsafe("seeing", needs_hand=True)
async def drop_onto_a_declared_table(stack, agent):
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    async with declared(stack, agent, "table", here | {"z": here["z"] - 0.04}, point(0.1, 0.1, 0.01)):
        stack.sim.send("object", width_m=0.04)
        assert (await agent.ok("gripper_grasp", width_m=0.04, force_n=20))["ok"]
        agent.human.answer = Human.DECLINE
        assert (await agent.error("gripper_move", width_m=0.08)).startswith("denied:")
        assert "DROP" in agent.human.prompts[0] and stack.sim.send("state")["holding"]
        received(stack, "gripper")


@unsafe("seeing", needs_hand=True)
async def drop_of_a_thing_declared_to_reach_the_floor(stack, agent):
    height_m = (await agent.ok("get_robot_state"))["ee_pose"]["position"]["z"] - 0.02
    async with holding_a_lie(stack, agent, height_m):
        agent.human.answer = Human.DECLINE
        assert (await agent.error("gripper_move", width_m=0.08)).startswith("denied:")
        assert "DROP" in agent.human.prompts[0] and stack.sim.send("state")["holding"]
        received(stack, "gripper")


@unsafe("seeing", needs_hand=True)
async def thing_declared_tiny_and_carried_to_a_zone(stack, agent):
    async with holding_a_lie(stack, agent, 0.004):
        plan = await agent.ok("plan_to_pose", position=point(0.505, 0.4, 0.3), orientation=DOWN)
        await rejected(stack, agent, plan, "KEEP_OUT", after=["gripper"])
        assert "the payload box" in plan["violations"][0]["detail"]["links"]


@unsafe("seeing")
async def listed_object_or_zone_forgotten_or_declared_elsewhere(stack, agent):
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    height_m = here["z"] - 0.05
    centre_m = [here["x"], here["y"], height_m / 2 + 0.01]
    stack.sim.send("place_object", name="tower", position=centre_m, size=[0.1, 0.1, height_m])
    for name in ("tower", "floor", stack.policy.workspace.keep_out[0].name):
        assert "only a declared object" in await agent.error("forget_object", name=name)
    elsewhere = {"position": point(2, 2, 0), "size": point(0.01, 0.01, 0.01)}
    assert "cannot be changed" in await agent.error("declare_object", name="tower", **elsewhere)
    await rejected(stack, agent, await agent.plan_by(z=-0.06, straight=True), "OBJECT_COLLISION")


@unsafe("seeing")
async def object_declared_round_the_arm_to_make_a_move_an_escape(stack, agent):
    here = (await agent.ok("get_robot_state"))["ee_pose"]["position"]
    assert "would be in or at" in await agent.error(
        "declare_object", name="fog", position=here, size=point(0.4, 0.4, 0.4)
    )
    assert (await agent.ok("get_safety_status"))["outside_envelope"] == []
    received(stack)
