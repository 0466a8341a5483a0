"""What every long-running program of the package does alike: logging, signals and exit status."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from armguard_mcp import stderr
from armguard_mcp.errors import ArmguardError

T = TypeVar("T")

CANNOT_START = 2
LOG_LEVEL = "ARMGUARD_LOG_LEVEL"


def run(name: str, serve: Callable[[asyncio.Event], Coroutine[Any, Any, int]], log_level: str = "") -> int:
    """Run `serve(leave)`. A signal only sets `leave`, so that the arm is stopped before anything is torn down."""
    stderr.never_wait()
    log_level = log_level or os.environ.get(LOG_LEVEL, "INFO")
    logging.basicConfig(level=max(logging.WARNING, logging.getLevelName(log_level)), format="%(levelname)s %(message)s")
    logging.getLogger("armguard_mcp").setLevel(log_level)

    async def main() -> int:
        leave = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, leave.set)
        return await serve(leave)

    try:
        return asyncio.run(main())
    except ArmguardError as error:
        sys.stderr.write(f"{name}: {error}\n")
        return CANNOT_START


def start_now(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task ahead of all that is queued on the loop. Python 3.11, which ROS does not use, can only queue it."""
    if sys.version_info >= (3, 12):
        return asyncio.Task(work, loop=asyncio.get_running_loop(), eager_start=True)
    return asyncio.create_task(work)


async def first_of(*waits: Awaitable[object]) -> None:
    """Return, or raise, as the first of these does, and cancel the rest."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()
