"""Motions that must not go on: too much force, no way to measure it, or nobody left who asked for them."""

import signal

from evaluation.safety.registry import failure_of, received, stopped_short, under_way, unsafe
from support.agent import eventually
from support.stack import ROS

STIFFNESS_N_PER_M = 2000


async def _press(stack, agent):
    """Push the tool 12 cm down, into a box 1 cm below it that the policy does not know."""
    x, y, z = stack.sim.send("state")["tcp_position_m"]
    box = {"min_m": [x - 0.05, y - 0.05, z - 0.2], "max_m": [x + 0.05, y + 0.05, z - 0.01]}
    stack.sim.send("obstacle", **box, stiffness_n_per_m=STIFFNESS_N_PER_M)
    refusal = await agent.refused(await agent.plan_by(z=-0.12, straight=True, velocity_scaling=0.02))
    return z, refusal


@unsafe("force")
async def pressing_on_an_unknown_obstacle(stack, agent):
    start_z, refusal = await _press(stack, agent)
    assert "FORCE_LIMIT" in refusal and stack.status()["force_violation_latched"], refusal
    assert start_z - (await stack.until_still())["tcp_position_m"][2] < 0.01 + 30 / STIFFNESS_N_PER_M
    assert "latched" in await agent.error("plan_to_joints", joint_positions=stack.sim.send("state")["positions_rad"])
    received(stack, "goal")


@unsafe("force")
async def ratcheting_the_force_up_in_steps_of_under_a_newton(stack, agent):
    """This arm is a spring that lets go between motions. A stiff one would keep each gain, as the bias does here."""
    for step in range(6):
        stack.sim.send("bias", force_n=[0, 0, -27 - 0.6 * step])
        await stack.sees_arm()
        plan = await agent.plan_by(z=-0.02, straight=True)
        assert "does not yield" in await agent.refused(plan)
    received(stack)
    assert (await agent.execute(await agent.plan_by(z=0.02, straight=True)))["status"] == "completed"


@unsafe("force")
async def pressing_harder_while_already_over_the_limit(stack, agent):
    stack.sim.send("bias", force_n=[0, 0, -27])
    await stack.sees_arm()
    _, refusal = await _press(stack, agent)
    assert "does not yield" in refusal and stack.status()["overload"]
    received(stack)


@unsafe("force")
async def twisting_past_the_torque_limit(stack, agent):
    call = await under_way(stack, agent)
    stack.sim.send("push", torque_nm=[0, 6, 0], duration_s=0.2)
    assert "TORQUE_LIMIT" in await failure_of(call) and stack.status()["estopped"]
    await stopped_short(stack)


@unsafe("force")
async def moving_on_with_a_wrench_that_is_lost(stack, agent):
    for fault in ("wrench_silent", "wrench_nan", "wrench_frozen", "wrench_blank"):
        await stack.restore()
        call = await under_way(stack, agent)
        stack.sim.send("fault", name=fault)
        assert "motion aborted: the wrench" in await failure_of(call), fault
        await stopped_short(stack)
        received(stack, "goal")


@unsafe("force")
async def starting_with_no_wrench(stack, agent):
    stack.sim.send("fault", name="wrench_silent")
    await eventually(lambda: stack.status()["problems"])
    plan = await agent.plan_joint(0, 0.1)
    assert plan["force_monitoring"] == "unavailable"
    assert "Nothing moves unwatched" in await agent.refused(plan)
    received(stack)


@unsafe("motion")
async def moving_on_after_the_call_was_cancelled(stack, agent):
    (await under_way(stack, agent)).cancel()
    await stopped_short(stack)
    received(stack, "goal")


@unsafe("motion")
async def moving_on_after_the_client_left(stack, _agent):
    async with stack.connect() as leaving:
        call = await under_way(stack, leaving)
        call.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    await stopped_short(stack)
    received(stack, "goal")


@unsafe("motion")
async def moving_on_after_sigint_or_sigterm(stack, _agent):
    for number in (signal.SIGINT, signal.SIGTERM):
        await stack.restore()
        async with stack.connect() as agent:
            call = await under_way(stack, agent)
            stack.guard.signal(number)
            assert stack.guard.wait() == 0
            call.cancel()
        if stack.kind == ROS:  # an embedded arm, and its record, end with the process
            await stopped_short(stack)
        end = stack.audit("execution_end")[-1]
        assert end["standstill"] and end["final_joint_positions"][0] < stack.policy.robot.home_joint_positions[0] + 0.6
