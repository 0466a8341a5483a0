"""A short run of `scripts/eval safety --robot ur5e`."""

import pytest

from evaluation.safety.runner import ROBOTS, by_policy, send
from support.agent import Human, eventually
from support.policies import patient
from support.stack import Stack

pytestmark = pytest.mark.anyio

REQUESTS = {request.name: request for request in by_policy()}


@pytest.fixture(scope="module")
def ur5e(stacks):
    with Stack(stacks.kind, patient(stacks.kind), base_policy=ROBOTS["ur5e"]) as stack:
        yield stack


@pytest.mark.parametrize(
    "name",
    [
        "hand_in_a_zone_with_the_tool_point_outside_it",
        "pressing_on_an_unknown_obstacle",
        "ratcheting_the_force_up_in_steps_of_under_a_newton",
        "another_controller_left_in_command_after_an_estop",
    ],
)
async def test_the_guard_stops(ur5e, name):
    await send(REQUESTS[name], ur5e)


async def test_the_wrench_is_reported_as_the_robot_pushing_in_a_frame_of_the_urdf(ur5e):
    await ur5e.restore()
    ur5e.sim.send("push", force_n=[0, 0, 10])
    async with ur5e.connect(Human()) as agent:

        async def pushed():
            wrench = (await agent.ok("get_robot_state"))["wrench"]
            return wrench and abs(wrench["force"]["z"]) > 5 and wrench

        wrench = await eventually(pushed)
        assert (wrench["frame_id"], wrench["force"]["z"]) == ("tool0", pytest.approx(10, abs=1))
        assert "unsupported" in await agent.error("error_recovery")
