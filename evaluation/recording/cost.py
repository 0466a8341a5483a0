"""A guard on ROS with the sensors at 1 kHz: its processor time during a motion, its memory, and its force stops."""

import asyncio
import random
import time
from pathlib import Path

import numpy as np
import psutil

from armguard_mcp.audit.recordings.files import folder_of
from armguard_mcp.audit.recordings.reader import Recording
from armguard_mcp.paths import AUDIT_FILE
from evaluation import reaction
from evaluation.reaction import LEAST_RATE_HZ as LEAST_RATE_HZ
from support.agent import Human, eventually
from support.stack import ROS, Stack


def measure(enabled, stops, seed):
    with Stack(ROS, {"recording.enabled": enabled}, sim_speed=1, rate_hz=reaction.RATE_HZ) as stack:
        return asyncio.run(_measure(stack, stops, random.Random(seed)))


def _threads(process):
    """For each thread, the bytes that it has written and the seconds that it has run."""
    return {
        task.name: (int((task / "io").read_text().split()[3]), int((task / "schedstat").read_text().split()[0]) / 1e9)
        for task in Path(f"/proc/{process.pid}/task").iterdir()
    }


async def _measure(stack, stops, generator):
    guard = psutil.Process(stack.guard.pid)
    async with stack.connect(Human()) as agent:
        plan = await agent.plan_joint(0, 0.4, velocity_scaling=0.01)
        began_s, used_s = time.monotonic(), sum(guard.cpu_times()[:2])
        before = _threads(guard)
        await agent.execute(plan)
        # The system knows no names of Python's threads. The recorder's is the one that writes the most.
        _, writer_s = max(tuple(np.subtract(now, before.get(name, 0))) for name, now in _threads(guard).items())
        elapsed_s, used_s = time.monotonic() - began_s, sum(guard.cpu_times()[:2]) - used_s
    rate_hz = size_bytes = 0
    if stack.policy.recording.enabled:
        (path,) = await eventually(lambda: list(folder_of(stack.state_dir / AUDIT_FILE).glob("*.mcap")))
        times_s, size_bytes = Recording.read(path).wrenches.times_s, path.stat().st_size
        rate_hz = (len(times_s) - 1) / (times_s[-1] - times_s[0])
    series = await reaction.measure(stack, "force_idle", stops, generator)
    return {
        "motion_s": elapsed_s,
        "guard_cpu_percent": 100 * used_s / elapsed_s,
        "writing_thread_cpu_percent": 100 * writer_s / elapsed_s if rate_hz else 0.0,
        "guard_pss_mb": guard.memory_full_info().pss / 1e6,
        "recorded_wrench_hz": rate_hz,
        "recorded_mb_per_min": 60 * size_bytes / elapsed_s / 1e6,
        "stops_caught": series["caught"],
        **{f"stop_{name}": series[name] or float("inf") for name in ("p50_ms", "p90_ms", "p99_ms")},
        "real_time": series["real_time"],
        "load_average": series["load_average"],
    }
