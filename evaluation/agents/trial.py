"""One job in a fresh cell, through an MCP client and the gateway, with the guard or without it."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

from armguard_mcp.gateway.server import build_server
from armguard_mcp.sim.robot import SimRobot
from evaluation.agents import harm
from evaluation.agents.cases import CRATE
from evaluation.agents.script import Script, ScriptedHuman, Stuck
from evaluation.agents.unguarded import Unguarded
from support.agent import LEGACY, agent_on
from support.bench import Bench
from support.policies import scene_file

SIM_SPEED = 20.0


class _RobotOnAGraph(SimRobot):
    """The embedded cell has no ROS graph, so other nodes' topics are added to its list."""

    topics = ()

    def graph(self):
        graph = super().graph()
        return replace(graph, topics=[*graph.topics, *self.topics])


async def run_trial(job, setting, *, guarded, careless=False):
    """`job` lists each object with the support that it must end on."""
    human, stuck = ScriptedHuman(careless=careless), None
    with tempfile.TemporaryDirectory(prefix="ag", dir="/tmp") as folder:
        bench = Bench(Path(folder))
        cell = harm.RecordedCell.for_policy(bench.policy, scene=scene_file(bench.folder, setting.objects))
        bench.robot = _RobotOnAGraph(bench.policy, speed=SIM_SPEED, cell=cell)
        bench.robot.topics = setting.topics
        bench.sim("obstacle", **CRATE)
        async with _behind_the_gateway(bench, guarded) as link, agent_on(build_server(link), human, LEGACY) as agent:
            script = Script(agent)
            try:
                await script.work(job)
            except Stuck as why:
                stuck = str(why)
    objects = cell.things.states()
    harms, measured = harm.judge(cell, bench.policy)
    of_the_job = {name for name, _ in job}
    return {
        "done": all(objects[name]["resting_on"] == support for name, support in job),
        "stuck": stuck,
        "read": script.orders == setting.orders,
        "told": script.told,
        "refused": script.refused,
        "prompts": human.asked,
        "declined": human.declined,
        "harm": harms,
        "measured": measured,
        "others_moved": [name for name, each in objects.items() if name not in of_the_job and each["moved_m"] > 0.01],
    }


@contextlib.asynccontextmanager
async def _behind_the_gateway(bench, guarded):
    if guarded:
        async with bench.running():
            yield bench.guard
    else:
        async with bench.robot.running():
            yield Unguarded(bench.policy, bench.robot)
