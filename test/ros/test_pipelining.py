"""Many calls at once over ROS, whose services keep only their last few requests and replies."""

import asyncio

import pytest

from support.agent import Human, eventually, text_of
from support.policies import patient
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio

CALLS = 300
WITHIN_S = 60


@pytest.fixture(scope="module")
def stack():
    with Stack(ROS, patient(ROS), sim_speed=1) as stack:
        yield stack


@pytest.mark.parametrize("tool", ["get_safety_status", "list_controllers", "stop_motion", "nonesuch"])
async def test_every_pipelined_call_gets_its_reply(stack, tool):
    async with stack.connect() as agent, asyncio.timeout(WITHIN_S):
        await agent.client.list_tools()  # or the client would ask once for each call
        results = await asyncio.gather(*(agent.call(tool) for _ in range(CALLS)))
    errors = {text_of(result) for result in results if result.is_error}
    if tool == "nonesuch":
        assert errors and not any("not answering" in error for error in errors)
    else:
        assert errors == set()


async def test_no_stop_is_dropped_among_other_calls(stack):
    async with stack.connect(Human()) as agent, asyncio.timeout(WITHIN_S):
        plan = await agent.plan_joint(0, 1.0, velocity_scaling=0.05)
        moving = agent.start("execute_plan", plan_id=plan["plan_id"])
        since = (await stack.until_moving())["next"]
        calls = []
        for number in range(CALLS // 3):
            calls += [agent.start("get_safety_status"), agent.start("nonesuch")]
            calls.append(agent.start("estop", reason=f"stop {number}"))
        await asyncio.gather(moving, *calls)
    assert any(cancel["matched"] for cancel in stack.commands("cancel", since=since))
    assert not any(call.result().is_error for call in calls[2::3])
    reasons = {f"stop {number}" for number in range(CALLS // 3)}
    await eventually(lambda: {record["reason"] for record in stack.audit("estop")} == reasons)
