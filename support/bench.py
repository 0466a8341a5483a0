"""A guard and its simulated arm inside the test's own process, with a clock that the test moves."""

import asyncio
import contextlib
import functools
import json

import numpy as np

from armguard_mcp.contract.wire import Answer, Caller, Challenge, Failure, Job, Result
from armguard_mcp.guard.service.assembly import open_guard
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control import control
from armguard_mcp.sim.robot import SimRobot
from support.agent import eventually
from support.policies import UNLIMITED, scene_file
from support.stack import MOVES

CALL_DEADLINE_S = 50  # pytest's own timeout is an exception, which the event loop may swallow


class InlineWorker:
    """The worker's tasks without its process, which would take longer to start than most tests take to run."""

    def __init__(self, _name, build):
        self._build = build

    async def start(self, policy, arm, *, lazily=False):
        self._subject = functools.cache(lambda: self._build(policy, arm))

    async def run(self, task, *args, **kwargs):
        return task(self._subject(), *args, **kwargs)

    async def close(self):
        pass


class Bench:
    def __init__(self, folder, changes=None, *, speed=20.0, scene=None, base_policy=None):
        self.folder = folder
        self.policy = load_policy(base_policy or bundled_policy_path(), overrides=UNLIMITED | (changes or {}))
        cell = Cell.for_policy(self.policy, scene=scene_file(folder, scene))
        self.robot = SimRobot(self.policy, speed=speed, cell=cell)
        self.now_s = 0.0

    @contextlib.asynccontextmanager
    async def running(self, **parts):
        """Run an active guard. Entering this again is a restart: the arm and the state folder stay."""
        parts = {"make_worker": InlineWorker, "clock": lambda: self.now_s} | parts
        with contextlib.closing(StateFolder(self.folder)) as folder:
            async with (
                self.robot.running(),
                open_guard(self.policy, self.robot, folder, simulated=True, **parts) as self.guard,
            ):
                self.kernel = self.guard.kernel
                await self.guard.configure()
                await self.guard.activate()
                yield self

    async def call(self, tool, /, *, forms=False, answer=None, **arguments):
        """Return a call's last reply: a result as a dictionary, a `Failure` or a `Challenge`."""
        async with asyncio.timeout(CALL_DEADLINE_S):
            reply = await self.guard.call(tool, arguments, Caller(can_elicit=forms or bool(answer), answer=answer))
            while isinstance(reply, Job):
                reply = await self.guard.follow(reply.job_id)
        return json.loads(reply.text) if isinstance(reply, Result) else reply

    async def error(self, tool, /, **arguments):
        reply = await self.call(tool, **arguments)
        assert isinstance(reply, Failure), reply
        return reply.error

    async def answered(self, tool, decision, /, **arguments):
        """Make a call that must ask, and give this answer."""
        challenge = await self.call(tool, forms=True, **arguments)
        assert isinstance(challenge, Challenge), challenge
        return await self.call(tool, answer=Answer(challenge_id=challenge.challenge_id, decision=decision), **arguments)

    async def plan(self, by_rad, joint=0, **options):
        positions_rad = self.sim("state")["positions_rad"]
        positions_rad[joint] += by_rad
        return await self.call("plan_to_joints", joint_positions=positions_rad, **options)

    def rests_at(self, posture_rad):
        """Whether the guard has taken in that the arm was put there."""
        rest = self.kernel.supervisor.rest
        return rest and np.abs(np.subtract(posture_rad, rest.joints.sample.positions_rad)).max() < 0.011

    def start(self, call):
        """Make a call in the background."""
        return asyncio.ensure_future(call)

    async def next_tick(self):
        """Let the simulator take a step."""
        before_s = self.robot.cell.clock.time_s
        await eventually(lambda: self.robot.cell.clock.time_s > before_s)

    def sim(self, op, **fields):
        return control(self.robot.cell, {"op": op, **fields})

    def received(self, since=0):
        return [command for command in self.sim("record", since=since)["commands"] if command["kind"] in MOVES]
