"""The round trip of plan_to_pose near home, in turn with armguard-mcp 0.1's."""

import contextlib
import random

from mcp.client.stdio import StdioServerParameters

from evaluation.safety.moves import within_ball
from evaluation.speed import peers
from evaluation.speed.rows import Row, median_and_p95, timed
from support.agent import agent_on, point
from support.policies import UNLIMITED, write_policy
from support.stack import EMBEDDED, ROS, Stack, armguard_mcp_command

TARGET_RATIOS = {EMBEDDED: 10.0, ROS: 3.0}
HOME_M = (0.307, 0.0, 0.487)
WARM_UP = 20


async def compare(kind, folder, calls, seed):
    """Both get the same targets from the same SDK client over stdio, and both write an audit log."""
    command, *arguments = peers.command_of_01(folder)
    async with contextlib.AsyncExitStack() as stack:
        if kind == ROS:
            connection = stack.enter_context(Stack(ROS, sim_speed=1, rate_hz=1000)).connect()
        else:
            flags = ["--policy", write_policy(folder / "ours.yaml", UNLIMITED), "--state-dir", folder / "state"]
            connection = agent_on(armguard_mcp_command(*flags, *peers.QUIET))
        agents = {
            "ours": await stack.enter_async_context(connection),
            "peer": await stack.enter_async_context(agent_on(StdioServerParameters(command=command, args=arguments))),
        }
        generator, times_ms = random.Random(seed), {name: [] for name in agents}
        for _ in range(WARM_UP + calls):
            target = point(*(home + offset for home, offset in zip(HOME_M, within_ball(generator), strict=True)))
            for name in generator.sample(list(agents), 2):
                time_ms, plan = await timed(agents[name].ok("plan_to_pose", position=target))
                times_ms[name].append(time_ms)
                assert name == "peer" or plan["executable"], plan
    (ours_ms, ours_p95_ms), (peer_ms, peer_p95_ms) = (median_and_p95(each[WARM_UP:]) for each in times_ms.values())
    return Row(
        f"plan_to_pose near home, {kind}",
        f"{ours_ms:.1f} ms against 0.1's {peer_ms:.1f}: {peer_ms / ours_ms:.1f} times shorter",
        f"{TARGET_RATIOS[kind]:g} times",
        peer_ms >= TARGET_RATIOS[kind] * ours_ms,
        {"ours_ms": ours_ms, "ours_p95_ms": ours_p95_ms, "peer_ms": peer_ms, "peer_p95_ms": peer_p95_ms},
    )
