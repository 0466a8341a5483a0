"""Four clients move, plan, take snapshots and poll over ROS: there must be no false stop and no growth in memory."""

import argparse
import asyncio
import contextlib
import io
import json
import os
import random
import statistics
import time
from collections import Counter, defaultdict

import psutil

from armguard_mcp.audit import verify
from armguard_mcp.paths import AUDIT_FILE
from support.agent import Human, point, text_of
from support.isolation import temporary_home
from support.stack import ROS, Stack

SAMPLES = 200
# Stores of a fixed size, and the allocator, fill during the first quarter. The second quarter is the baseline.
MAX_GROWTH_MB = 2.0
CALLS_PER_CONNECTION = 40


class Soak:
    def __init__(self, stack, seconds: float, seed: int) -> None:
        self._stack = stack
        self._seconds = seconds
        self._ends_s = time.monotonic() + seconds
        self._random = random.Random(seed)
        self._home = stack.sim.send("state")
        self.calls = Counter()
        self.failures = []
        self.resident_mb = defaultdict(list)

    async def run(self) -> None:
        await asyncio.gather(self._move(), self._look(), self._poll(), self._plan_and_leave(), self._weigh())

    async def _move(self) -> None:
        async with self._stack.connect(Human()) as agent:
            async for turn in self._turns(0.1):
                if plan := await self._plan(agent):
                    report = await self._call(agent, "execute_plan", plan_id=plan["plan_id"])
                    if report and report["status"] != "completed":
                        self.failures.append(report["message"])
                if turn % 10 == 9:
                    await self._call(agent, "gripper_move", width_m=self._random.uniform(0.02, 0.08))
                if self._stack.status()["estopped"]:
                    await self._call(agent, "reset_estop")

    async def _look(self) -> None:
        async with self._stack.connect() as agent:
            async for _ in self._turns(2.0):
                topic = self._random.choice(self._stack.policy.perception.camera_topics)
                await self._call(agent, "camera_snapshot", topic=topic)

    async def _poll(self) -> None:
        tools = ("get_robot_state", "get_safety_status", "get_motion_status", "list_controllers", "get_audit_tail")
        async with self._stack.connect() as agent:
            async for turn in self._turns(0.2):
                await self._call(agent, tools[turn % len(tools)])

    async def _plan_and_leave(self) -> None:
        async for _ in self._turns(0.1):
            async with self._stack.connect() as agent:
                async for turn in self._turns(0.5):
                    await self._plan(agent)
                    if turn == CALLS_PER_CONNECTION:
                        break

    async def _weigh(self) -> None:
        processes = {name: psutil.Process(process.pid) for name, process in self._stack.processes.items()}
        processes |= self._stack.workers()
        del processes["fake_fr3"]  # it is no part of a real cell, and its record grows by design
        async for _ in self._turns(self._seconds / SAMPLES):
            for name, process in processes.items():
                self.resident_mb[name].append(process.memory_info().rss / 1e6)

    async def _plan(self, agent) -> dict | None:
        target_m = [centre_m + self._random.uniform(-0.07, 0.07) for centre_m in self._home["tcp_position_m"]]
        return await self._call(
            agent,
            "plan_to_pose",
            position=point(*target_m),
            orientation=dict(zip("xyzw", self._home["tcp_orientation_xyzw"], strict=True)),
            velocity_scaling=self._random.uniform(0.05, 0.3),
            acceleration_scaling=self._random.uniform(0.05, 0.3),
        )

    async def _call(self, agent, tool: str, **arguments) -> dict | None:
        self.calls[tool] += 1
        result = await agent.call(tool, **arguments)
        if result.is_error:
            self.failures.append(text_of(result))
        return None if result.is_error else result.structured_content

    async def _turns(self, pause_s: float):
        turn = 0
        while time.monotonic() < self._ends_s:
            yield turn
            turn += 1
            await asyncio.sleep(pause_s)


def memory(resident_mb: list[float]) -> dict:
    count = len(resident_mb)
    quarters = [statistics.median(resident_mb[i * count // 4 : (i + 1) * count // 4]) for i in range(4)]
    return {"quarters_mb": [round(each, 1) for each in quarters], "growth_mb": round(quarters[3] - quarters[1], 2)}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval soak", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=20.0, help="default: %(default)s")
    parser.add_argument("--rate", type=float, default=1000.0, metavar="HZ", help="of the driver (default: %(default)s)")
    options = parser.parse_args(argv)
    if not options.minutes >= 0.1:
        parser.error("--minutes must be at least 0.1")
    with (
        temporary_home(),
        contextlib.redirect_stderr(io.StringIO()),
        Stack(ROS, sim_speed=1, rate_hz=options.rate) as stack,
    ):
        soak = Soak(stack, 60 * options.minutes, options.seed)
        asyncio.run(soak.run())
        counts = stack.sim.send("record", trajectories=False)["counts"]
        latches, log = stack.audit("estop"), verify(stack.state_dir / AUDIT_FILE)
    memories = {name: memory(samples) for name, samples in soak.resident_mb.items()}
    report = {
        "minutes": options.minutes,
        "rate_hz": options.rate,
        "load_average": round(os.getloadavg()[2], 1),
        "motions": counts.get("goal", 0),
        "cancels": counts.get("cancel", 0),
        "latches": [record["reason"] for record in latches],
        "calls": dict(soak.calls),
        "failed_calls": soak.failures,
        "log_verifies": log.ok and not log.lost_records,
        "memory": memories,
    }
    flat = all(each["growth_mb"] <= MAX_GROWTH_MB for each in memories.values())
    passed = bool(report["motions"] and report["log_verifies"] and flat) and not (
        report["cancels"] or latches or soak.failures
    )
    report["passed"] = passed
    print(json.dumps(report, indent=1) if options.json else "\n".join(f"{k}: {v}" for k, v in report.items()))
    return 0 if passed else 1
