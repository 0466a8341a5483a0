"""A pick and a place on any robot that has a gripper, judged by the simulator."""

import math

from evaluation.handling.jobs import Client, Stuck


async def pick_and_place(stack, agent):
    """Put the bundled scene's red cube on the tray, and return how far from its middle the cube ends."""
    since = stack.sim.send("state")["next"]
    try:
        await Client(agent).put_on("red_cube", "tray")
    except Stuck as why:
        raise AssertionError(f"pick and place: {why}") from None
    objects = stack.sim.send("objects")["objects"]
    cube, events = objects["red_cube"], stack.sim.send("record", since=since, trajectories=False)["events"]
    assert cube["resting_on"] == "tray", f"pick and place: the cube is at {cube['position_m']}, not on the tray"
    # From its grasp until the lift the cube counts as part of the arm, and still lies on the table.
    kinds = [event["kind"] for event in events]
    lying = range(kinds.index("grasped"), kinds.index("moving", kinds.index("grasped")))
    contacts = [(n, event["name"]) for n, event in enumerate(events) if event["kind"] in ("touched", "disturbed")]
    bumped = [name for n, name in contacts if not (n in lying and name == "table")]
    assert not bumped, f"pick and place: the arm ran into {', '.join(bumped)}"
    return {"mm": 1000 * math.dist(cube["position_m"][:2], objects["tray"]["position_m"][:2])}
