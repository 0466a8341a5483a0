"""Every kind of actuation, each slow enough to be disturbed under way, and what the robot did with it."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from armguard_mcp.contract.wire import Answer, Challenge, Failure
from support.agent import eventually, point
from support.handling import DOWN

ARM_CONTROLLER, OTHER_CONTROLLER = "fr3_arm_controller", "joint_impedance_controller"
INSERT = {
    "description": "Pushes the tool along its own axis.",
    "action": "example_insertion",
    "type": "control_msgs/action/GripperCommand",
    "arguments": {
        "depth_m": {"field": "command.position", "min": 0.005, "max": 0.2},
        "give_up_n": {"field": "command.max_effort", "min": 80, "max": 80},
    },
    "region": {"min": [0.25, -0.1, 0.2], "max": [0.45, 0.1, 0.52]},
    "max_force_n": 12,
    "timeout_s": 20,
}
WITH_SKILL = {"skills": {"insert": INSERT}}


async def approved(bench, tool, /, **arguments):
    """Make a call, with a human who approves if asked."""
    reply = await bench.call(tool, forms=True, **arguments)
    if isinstance(reply, Challenge):
        reply = await bench.call(tool, answer=Answer(challenge_id=reply.challenge_id, decision="approved"), **arguments)
    return reply


async def plan_and_execute(bench, tool, /, **arguments):
    plan = await bench.call(tool, **arguments)
    return plan if isinstance(plan, Failure) else await approved(bench, "execute_plan", plan_id=plan["plan_id"])


async def until_force(bench, at_least_n):
    """Wait until the guard has measured a force."""

    async def is_seen():
        wrench = (await bench.call("get_robot_state"))["wrench"]
        return wrench and math.hypot(*wrench["force"].values()) >= at_least_n

    await eventually(is_seen)


async def until_still(bench):
    """Wait until the arm has stood still for longer than at the turn of a swing, and the guard has seen it."""

    def is_still():
        state = bench.sim("state")
        return state["standstill"] and state["time_s"] - max(since_s, state["standstill"]["time_s"]) > 0.5

    since_s = bench.sim("state")["time_s"]
    await eventually(is_still)
    await bench.call("stop_motion")
    await bench.call("stop_motion")


@dataclass(frozen=True)
class Actuation:
    """`call` makes it, with approval. The other two read the simulator's state."""

    call: Callable
    is_under_way: Callable
    was_cut_short: Callable

    async def start(self, bench):
        """Return the call's task, once the robot is at work."""
        task = asyncio.ensure_future(self.call(bench))
        await eventually(lambda: self.is_under_way(bench.sim("state")) or task.done())
        assert self.is_under_way(bench.sim("state")), task.result()
        return task


def _height_m(state):
    return state["tcp_position_m"][2]


def _stands_above(height_m):
    return lambda state: not state["moving"] and not state["goal_id"] and _height_m(state) > height_m


ACTUATIONS = {
    "motion": Actuation(
        lambda bench: plan_and_execute(bench, "plan_relative", offset=point(0.06, 0, -0.1), velocity_scaling=0.02),
        lambda state: _height_m(state) < 0.485,
        _stands_above(0.41),
    ),
    "touch": Actuation(
        lambda bench: plan_and_execute(bench, "plan_touch", direction=DOWN, max_distance_m=0.1, force_n=20),
        lambda state: _height_m(state) < 0.485,
        _stands_above(0.41),
    ),
    "skill": Actuation(
        lambda bench: approved(bench, "insert", depth_m=0.12),
        lambda state: _height_m(state) < 0.485,
        _stands_above(0.39),
    ),
    "gripper": Actuation(
        lambda bench: approved(bench, "gripper_move", width_m=0.0, speed_mps=0.01),
        lambda state: state["width_m"] < 0.079,
        lambda state: not state["gripper_busy"] and state["width_m"] > 0.02,
    ),
    "controller": Actuation(
        lambda bench: approved(bench, "switch_controllers", activate=[OTHER_CONTROLLER], deactivate=[ARM_CONTROLLER]),
        lambda state: state["controllers"][OTHER_CONTROLLER] == "active",
        lambda state: state["controllers"][OTHER_CONTROLLER] == "inactive",
    ),
}
