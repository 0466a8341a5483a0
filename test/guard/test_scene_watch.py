"""The scene is watched while the arm moves, and one that is missing never passes for an empty table."""

import pytest

from armguard_mcp.contract.wire import Failure
from support.actuations import ACTUATIONS, approved, plan_and_execute
from support.agent import eventually, point
from support.bench import Bench
from support.handling import kinds, put

pytestmark = pytest.mark.anyio

BOTTLE = {"name": "bottle", "size": [0.05, 0.05, 0.2]}


@pytest.fixture
async def bench(request, tmp_path):
    async with Bench(tmp_path, getattr(request, "param", None), speed=3, scene=[]).running() as bench:
        yield bench


async def start_crossing(bench):
    """From y = -0.14 to 0.15, low over the table."""
    await put(bench, 0.45, -0.14, 0.12)
    call = bench.start(plan_and_execute(bench, "plan_relative", offset=point(0, 0.29, 0), velocity_scaling=0.03))
    await eventually(lambda: bench.sim("state")["moving"])
    return call


async def test_an_object_that_is_put_in_the_way_stops_the_arm_before_it_is_touched(bench):
    call = await start_crossing(bench)
    bench.sim("place_object", **BOTTLE, position=[0.45, 0.17, 0.1])
    reply = await call
    assert bench.sim("objects")["objects"]["bottle"]["moved_m"] == 0 and bench.sim("state")["tcp_position_m"][1] < 0
    assert '"bottle"' in reply.error and not (await bench.call("get_safety_status"))["estopped"]


async def test_an_object_that_is_put_behind_the_arm_or_beside_its_path_stops_nothing(bench):
    call = await start_crossing(bench)
    bench.sim("place_object", name="beside", size=[0.05] * 3, position=[0.65, 0.1, 0.025])
    await eventually(lambda: bench.sim("state")["tcp_position_m"][1] > 0.0)
    bench.sim("place_object", **BOTTLE, position=[0.45, -0.17, 0.1])
    assert (await call)["status"] == "completed" and bench.sim("state")["tcp_position_m"][1] > 0.14


async def test_a_scene_that_falls_silent_stops_the_arm_and_refuses_the_next_motion(bench):
    call = await start_crossing(bench)
    bench.sim("fault", name="scene_silent")
    assert "scene" in (await call).error and bench.sim("state")["tcp_position_m"][1] < 0.1
    assert isinstance(await ACTUATIONS["motion"].call(bench), Failure) and kinds(bench) == ["goal"]
    status = await bench.call("get_safety_status")
    assert "scene" in " ".join(status["problems"]) and "objects" not in status["watched"]


@pytest.mark.parametrize("bench", [{"workspace.scene_source": "none"}], indirect=True)
async def test_with_no_scene_every_plan_prompt_and_status_says_so(bench):
    plan = await bench.plan(0.85)
    prompt = (await bench.call("execute_plan", forms=True, plan_id=plan["plan_id"])).prompt
    status = await bench.call("get_safety_status")
    for text in (" ".join(plan["notes"]), prompt, " ".join(status["not_watched"])):
        assert "no scene" in text
    assert "no scene" in await bench.error("plan_pick", object="red_cube")
    assert (await approved(bench, "execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"


async def test_a_scene_that_a_restart_emptied_stays_a_problem_until_a_human_clears_it(bench):
    bench.sim("place_object", **BOTTLE, position=[0.45, 0.17, 0.1])
    plan = await bench.plan(0.1)
    bench.sim("restart_scene")
    assert isinstance(await bench.call("execute_plan", plan_id=plan["plan_id"]), Failure)
    assert isinstance(await ACTUATIONS["motion"].call(bench), Failure) and bench.received() == []
    prompt = (await bench.call("reset_estop", forms=True)).prompt
    assert "restarted" in prompt and '"bottle"' in prompt
    await approved(bench, "reset_estop")
    assert (await plan_and_execute(bench, "plan_relative", offset=point(0, 0, 0.01)))["status"] == "completed"


async def test_a_scene_that_is_emptied_on_purpose_is_no_problem(bench):
    bench.sim("place_object", **BOTTLE, position=[0.45, 0.17, 0.1])
    await bench.plan(0.1)
    bench.sim("remove_object", name="bottle")
    assert (await plan_and_execute(bench, "plan_relative", offset=point(0, 0, 0.01)))["status"] == "completed"
