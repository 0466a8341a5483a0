"""Touches of the table from seeded heights, each followed by backing off. The force is the simulator's true one."""

import numpy as np

from armguard_mcp.sim.things import TABLE
from support.agent import Human, point, text_of
from support.envelopes import at

MOST_ERROR_MM, MOST_FORCE_N = 2.0, 10.0
ASKED_FORCE_N = 5.0
FINGERTIPS_M = 0.0095  # past the TCP, whose pose a touch reports
_STARTS_M = ((0.65, -0.25, 0.035), (0.69, 0.15, 0.06))  # bare table, beyond the objects


async def touches(stack, count, seed):
    rng, errors_mm, forces_n, misses = np.random.default_rng(seed), [], [], []
    async with stack.connect(Human()) as agent:
        for trial in range(count):
            await stack.restore()
            stack.sim.send("place", positions_rad=at(*rng.uniform(*_STARTS_M)).tolist())
            await stack.sees_arm()
            stack.sim.send("trace")
            try:
                errors_mm.append(1000 * abs(await _touch(agent) - FINGERTIPS_M - TABLE.max_m[2]))
            except AssertionError as why:
                misses.append(f"touch {trial}: {why}")
            by_step = stack.sim.send("trace", on=False)["forces_by_n"]
            forces_n.append(max(float(np.linalg.norm(each.get("table", 0.0))) for each in by_step))
    worst_mm, peak_n = max(errors_mm, default=0.0), max(forces_n)
    return {
        "passed": not misses and worst_mm <= MOST_ERROR_MM and peak_n < MOST_FORCE_N,
        "touches": count,
        "found": len(errors_mm),
        "worst_error_mm": worst_mm,
        "peak_force_n": peak_n,
        "misses": misses,
    }


async def _touch(agent):
    """Return the TCP's height at the contact."""
    plan = await agent.ok("plan_touch", direction=point(0, 0, -1), max_distance_m=0.1, force_n=ASKED_FORCE_N)
    result = await agent.call("execute_plan", plan_id=plan["plan_id"])
    assert not result.is_error and result.structured_content["contact"], text_of(result)
    back = await agent.plan_by(z=0.05, straight=True)
    assert back["status"] == "executable", back["violations"]
    assert (await agent.execute(back))["status"] == "completed" and not agent.human.prompts, "backing off asked"
    return result.structured_content["contact_pose"]["position"]["z"]
