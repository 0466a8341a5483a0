"""A door in the URDF is judged where it is measured to be, before a motion and during it."""

import pytest

from armguard_mcp.contract.wire import Failure
from support import CASES
from support.actuations import plan_and_execute
from support.agent import eventually
from support.bench import Bench

pytestmark = pytest.mark.anyio

POLICY = CASES / "cell_door.yaml"
THROUGH_THE_DOOR = [0, 0.8, 0.77, 0, 0, 0]
SHUT_RAD, OPEN_RAD = 0.0, 1.57


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path, base_policy=POLICY, scene=[], speed=3).running() as bench:
        yield bench


async def swing(bench, position_rad):
    bench.sim("move_joint", name="hinge", position=position_rad)
    await bench.next_tick()


async def start_through(bench):
    await swing(bench, OPEN_RAD)
    call = bench.start(plan_and_execute(bench, "plan_to_joints", joint_positions=THROUGH_THE_DOOR))
    await eventually(lambda: bench.sim("state")["moving"])
    return call


async def test_the_arm_goes_through_the_doorway_only_while_the_door_is_open(bench):
    refusal = await plan_and_execute(bench, "plan_to_joints", joint_positions=THROUGH_THE_DOOR)
    assert "door" in refusal.error and bench.received() == []
    assert (await (await start_through(bench)))["status"] == "completed"
    assert bench.sim("state")["positions_rad"] == pytest.approx(THROUGH_THE_DOOR, abs=0.01)


async def test_a_plan_is_stale_once_the_door_has_moved(bench):
    await swing(bench, OPEN_RAD)
    plan = await bench.call("plan_to_joints", joint_positions=[0.1, 0.5, 1.2, 0, 1.44, 0])
    await swing(bench, SHUT_RAD)
    assert "stale" in await bench.error("execute_plan", plan_id=plan["plan_id"]) and bench.received() == []


async def test_a_door_that_swings_into_the_path_stops_the_arm(bench):
    call = await start_through(bench)
    await swing(bench, SHUT_RAD)
    assert "no longer clear" in (await call).error and bench.sim("state")["positions_rad"][4] > 1.2


async def test_a_door_that_moves_clear_of_the_path_stops_nothing(bench):
    call = await start_through(bench)
    await swing(bench, OPEN_RAD - 0.1)
    assert (await call)["status"] == "completed"


async def test_a_door_whose_position_is_lost_stops_the_arm_and_nothing_moves_until_it_is_back(bench):
    call = await start_through(bench)
    bench.sim("fault", name="other_joints_silent")
    assert "no fresh position for hinge" in (await call).error and bench.sim("state")["positions_rad"][4] > 0.5
    assert isinstance(await plan_and_execute(bench, "plan_to_joints", joint_positions=THROUGH_THE_DOOR), Failure)
    assert len(bench.received()) == 1 and "hinge" in " ".join((await bench.call("get_safety_status"))["problems"])
