"""`list_objects`: from the simulator when embedded, and through MoveIt's scene service on ROS."""

import math
import signal

import pytest

from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.model.objects import SceneObject
from support.agent import eventually
from support.bench import Bench
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio

ROD = {"name": "Stab  № 1", "position": [0.5, 0, 0.025], "size": [0.2, 0.02, 0.05], "yaw_rad": 0.6}


async def listed(agent):
    return (await agent.ok("list_objects"))["objects"]


async def test_the_objects_of_a_scene_file_are_listed_where_they_are_now(stacks):
    with Stack(stacks.kind, scene=[ROD]) as stack:
        async with stack.connect() as agent:
            (rod,) = await eventually(lambda: listed(agent))
            assert rod == {
                "name": "Stab № 1",
                "position": {"x": 0.5, "y": 0, "z": 0.025},
                "orientation": pytest.approx({"x": 0, "y": 0, "z": math.sin(0.3), "w": math.cos(0.3)}, abs=1e-6),
                "size": {"x": 0.2, "y": 0.02, "z": 0.05},
                "declared": False,
            }
            stack.sim.send("place_object", name=ROD["name"], position=[0.4, 0.1, 0.2])
            assert (await listed(agent))[0]["position"] == {"x": 0.4, "y": 0.1, "z": 0.025}
            if stack.kind == ROS:
                stack.processes["fake_fr3"].signal(signal.SIGTERM)
                stack.processes["fake_fr3"].wait()
                assert "get_planning_scene" in await agent.error("list_objects")


async def test_of_a_crowded_scene_the_nearest_are_listed_and_the_rest_counted(tmp_path):
    async def crowd():
        objects = [SceneObject(f"{n:03}", (1 - n / 100, 0, 0), (0, 0, 0, 1), (0.01,) * 3) for n in range(100)]
        return SceneListing(tuple(objects), bench.robot.cell.scene_server.identity)

    async with Bench(tmp_path).running() as bench:
        bench.robot.scene = crowd
        result = await bench.call("list_objects")
    assert [found["name"] for found in result["objects"]] == [f"{n:03}" for n in range(36, 100)]
    assert result["omitted"] == 36
