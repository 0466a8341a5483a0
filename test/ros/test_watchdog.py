"""The watchdog process against fake_fr3. The test plays the guard, with the real `Heartbeat` and `RosRobot`."""

import asyncio
import contextlib
import signal
import threading
import time

import pytest
from rclpy.node import Node
from std_msgs.msg import String

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.guard.supervision import Supervision
from armguard_mcp.ros.beats import BEAT_TOPIC, QOS, REPORT_TOPIC, Report, hear, identity
from armguard_mcp.ros.heartbeat import Heartbeat
from armguard_mcp.ros.robot import RosRobot
from armguard_mcp.ros.runtime import RosRuntime
from support import processes
from support.isolation import reserved_domain
from support.ros_arm import SIM, TOLERANCES, commands, connected, fr3_policy, outcome_of, turn, until

pytestmark = pytest.mark.anyio

ARM = "fr3_arm_controller"
IMPEDANCE = "cartesian_impedance_controller"


class Guard:
    """Beats every 50 ms for as long as `beating` is true."""

    def __init__(self, runtime, overrides):
        self.runtime = runtime
        self.node = runtime.add(Node("guard", context=runtime.context))
        policy = fr3_policy(overrides)
        self.robot = RosRobot(runtime, self.node, policy, namespace=SIM)
        self.heartbeat = Heartbeat(runtime, self.node, policy, namespace=SIM)
        self.supervision = Supervision()
        self.beating = True

    async def keep_beating(self):
        while True:
            if self.beating:
                self.heartbeat.beat(self.supervision)
            await asyncio.sleep(0.05)

    async def watched(self):
        await connected(self.robot)
        await until(lambda: self.heartbeat.watchdog_problem() is None)
        return self

    def supervise(self, **what):
        self.supervision = Supervision(**what)
        self.heartbeat.beat(self.supervision)

    async def move(self):
        self.supervise(moving=True)
        goal = self.robot.follow(turn(), TOLERANCES)
        await until(lambda: goal.accepted)
        return goal


@contextlib.asynccontextmanager
async def running_guard(overrides=None):
    async with RosRuntime() as runtime:
        guard = Guard(runtime, overrides)
        beats = asyncio.create_task(guard.keep_beating())
        try:
            yield guard
        finally:
            beats.cancel()
        assert not runtime.failed.is_set()


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with reserved_domain(), processes.fake_fr3(tmp_path_factory.mktemp("watchdog"), rate_hz=100) as fake:
        yield fake


@pytest.fixture
def sim(fake):
    fake.sim.send("reset")
    return fake.sim


@pytest.fixture(scope="module")
def running_watchdog(fake, tmp_path_factory):
    """Return the watchdog of the test before, if that one left it running."""
    with contextlib.ExitStack() as stack:
        started = []

        def get():
            if not started or not started[-1].running:
                started.append(stack.enter_context(processes.watchdog(tmp_path_factory.mktemp("watchdog"))))
            return started[-1]

        yield get


@pytest.fixture
def watchdog(sim, running_watchdog):
    return running_watchdog()


@pytest.fixture
async def guard(watchdog):
    async with running_guard() as guard:
        yield await guard.watched()
        guard.supervise()
    # It goes on cancelling for a while after it has fired.
    await until(lambda: watchdog.log.count("stopping the arm") == watchdog.log.count("the stop is over"))


async def test_a_motion_runs_while_the_guard_beats_and_is_cancelled_once_it_does_not(guard, sim):
    goal = await guard.move()
    await until(lambda: sim.send("state")["time_s"] - commands(sim, "goal")[0]["time_s"] > 0.8)
    assert not commands(sim, "cancel") and guard.heartbeat.trips() == 0
    guard.beating = False
    assert (await outcome_of(goal)).status == "canceled"
    await until(lambda: len(commands(sim, "cancel")) >= 5 and not sim.send("state")["moving"])
    assert not commands(sim, "switch") and not commands(sim, "gripper_cancel")

    guard.supervise()
    guard.beating = True
    await guard.watched()
    assert guard.heartbeat.trips() == 1


async def test_an_idle_guard_may_fall_silent_and_a_new_one_is_watched(guard, sim, watchdog):
    sim.send("foreign_goal", positions_rad=turn().positions_rad[1].tolist(), duration_s=30)
    guard.beating = False
    await until(lambda: "does not hear this guard" in (guard.heartbeat.watchdog_problem() or ""))
    async with running_guard() as successor:
        await successor.watched()
        assert not commands(sim, "cancel") and sim.send("state")["goal_id"]
        assert successor.robot.conflicts() == []
        await successor.move()
    await until(lambda: not sim.send("state")["goal_id"])
    await until(lambda: f"{identity(successor.node)} was silent for 0.3 s: stopping the arm" in watchdog.log)


async def test_a_hung_ros_thread_ends_the_beats_but_not_the_news_of_a_motion(guard, sim):
    release = threading.Event()
    guard.runtime.on_ros_thread(lambda: release.wait(30))
    try:
        guard.supervise(moving=True)
        guard.robot.follow(turn(), TOLERANCES)
        await until(lambda: any(cancel["matched"] for cancel in commands(sim, "cancel")))
    finally:
        release.set()
    await until(guard.heartbeat.trips)


async def test_a_controller_that_ignores_the_cancel_is_deactivated(guard, sim):
    sim.send("fault", name="cancel_ignored")
    await guard.move()
    guard.beating = False
    await until(lambda: sim.send("state")["controllers"][ARM] == "inactive" and not sim.send("state")["moving"])
    assert [switch["deactivate"] for switch in commands(sim, "switch")] == [[ARM]]


async def test_the_guards_controllers_and_gripper_action_are_stopped_too(guard, sim):
    guard.supervise(gripper_action=True, controllers=("joint_impedance_controller", IMPEDANCE))
    await guard.robot.switch_controllers([IMPEDANCE], [ARM])
    goal = guard.robot.start_gripper(GripperCommand("move", 0.0, 0.002))
    await until(lambda: goal.accepted)
    guard.beating = False
    assert (await outcome_of(goal)).status == "canceled"
    await until(lambda: sim.send("state")["controllers"][IMPEDANCE] == "inactive")
    assert not commands(sim, "gripper_stop")


async def test_an_object_already_held_stays_held(guard, sim):
    sim.send("object", width_m=0.07)
    guard.supervise(gripper_action=True)
    await outcome_of(guard.robot.start_gripper(GripperCommand("grasp", 0.07, 0.1, 20.0, 0.005, 0.005)))
    guard.beating = False
    await until(lambda: len(commands(sim, "cancel")) >= 3)
    assert sim.send("state")["holding"]


async def test_a_frozen_watchdog_is_noticed_and_does_not_blame_the_guard_when_it_wakes(guard, sim, watchdog):
    await guard.move()
    watchdog.signal(signal.SIGSTOP)
    await until(guard.heartbeat.watchdog_problem)
    watchdog.signal(signal.SIGCONT)
    reports = []
    hear(guard.node, f"{SIM}/{REPORT_TOPIC}", Report, reports.append)
    await until(lambda: len(reports) > 10)
    assert guard.heartbeat.trips() == 0 and not commands(sim, "cancel")


async def test_unreadable_beats_neither_end_the_watchdog_nor_count_as_life(guard, watchdog):
    goal = await guard.move()
    publisher = guard.node.create_publisher(String, f"{SIM}/{BEAT_TOPIC}", QOS)
    guard.beating = False
    deadline_s = time.monotonic() + 15
    while not (goal.outcome.done() and "unreadable" in watchdog.log):
        assert time.monotonic() < deadline_s
        publisher.publish(String(data=f'{{"guard": "{identity(guard.node)}"}}'))
        await asyncio.sleep(0.02)
    assert goal.outcome.result().status == "canceled" and watchdog.running


async def test_a_second_guard_of_the_same_arm_is_a_conflict_only_while_it_beats(sim):
    other_arm = {"ros2.trajectory_action": "left_controller/follow_joint_trajectory"}
    async with running_guard() as first, running_guard(other_arm), running_guard() as second:
        for guard in (first, second):
            assert await until(guard.robot.conflicts) == ["a second guard, /guard, drives this arm"]
        second.beating = False
        await until(lambda: not first.robot.conflicts())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
async def test_a_watchdog_that_is_told_to_leave_stops_the_motion_first(guard, watchdog, number):
    goal = await guard.move()
    watchdog.signal(number)
    assert (await outcome_of(goal)).status == "canceled"
    assert await asyncio.to_thread(watchdog.wait) == 0
    await until(lambda: guard.heartbeat.watchdog_problem() == f"no watchdog is heard on {SIM}/{REPORT_TOPIC}")


async def test_a_controller_that_nobody_has_is_no_fault_of_the_watchdog(watchdog):
    async with running_guard({"ros2.trajectory_action": "absent/follow_joint_trajectory"}) as guard:
        await until(lambda: guard.heartbeat.watchdog_problem() is None)


def test_a_bad_namespace_ends_the_watchdog_with_its_reason(sim, tmp_path):
    with processes.watchdog(tmp_path, "left-arm") as watchdog:
        assert watchdog.wait(30) == 2
        assert "is not a ROS name" in watchdog.log and "Traceback" not in watchdog.log


async def test_a_watchdog_that_gets_no_answer_from_the_driver_is_a_problem(guard, fake):
    fake.signal(signal.SIGSTOP)
    try:
        problem = f"the watchdog cannot reach {SIM}/controller_manager/list_controllers"
        await until(lambda: guard.heartbeat.watchdog_problem() == problem)
    finally:
        fake.signal(signal.SIGCONT)
