"""The guard's handle on a worker process. Heavy work goes there, so that it can never delay a stop."""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.guard.service.worker_main import LENGTH
from armguard_mcp.paths import import_path

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")

DEADLINE_S = 10.0
START_DEADLINE_S = 60.0
MAX_WAITING = 8


class Worker(Generic[S]):
    """Runs one task at a time. A worker that dies or overruns is replaced, and only that task fails."""

    def __init__(self, name: str, build: Callable[..., S]) -> None:
        """`build` makes, in the process, the subject that each task is given first."""
        self._name, self._build = name, build
        self._setup: tuple[object, ...] | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def start(self, *given: object, lazily: bool = False) -> None:
        """Set the worker up with `build(*given)`. With `lazily`, its process starts only with its first task."""
        async with self._turn:
            await self._end_process()
            self._setup = self._build, *given
            if not lazily:
                await self._spawn()

    async def run(self, task: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return `task(subject, ...)`, computed in the worker."""
        if self._waiting >= MAX_WAITING:
            raise Refused(f"{MAX_WAITING} requests are already waiting for the {self._name}. Try again shortly")
        self._waiting += 1
        try:
            async with self._turn:
                if self._setup is None:
                    raise Refused("the guard is unconfigured")
                if self._process is None or self._process.returncode is not None:
                    await self._spawn()
                result: T = await self._exchange((task, args, kwargs), DEADLINE_S)
                return result
        finally:
            self._waiting -= 1

    async def close(self) -> None:
        """Fail the task under way and those that wait."""
        self._setup = None
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        async with self._turn:
            await self._end_process()

    async def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _spawn(self) -> None:
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "armguard_mcp.guard.service.worker_main", self._name),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": import_path(), "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C is for the guard, which stops the arm first
        )
        await self._exchange(self._setup, START_DEADLINE_S)

    async def _exchange(self, message: object, deadline_s: float) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        data = pickle.dumps(message)
        try:
            async with asyncio.timeout(deadline_s):
                process.stdin.write(LENGTH.pack(len(data)) + data)
                (length,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
                result, error = pickle.loads(await process.stdout.readexactly(length))
        except BaseException as failure:
            await self._end_process()  # its next reply would answer the wrong request
            if isinstance(failure, TimeoutError):
                raise RobotError(f"the {self._name} did not answer within {deadline_s:g} s, and is restarted") from None
            if isinstance(failure, asyncio.IncompleteReadError):
                raise RobotError(f"the {self._name}'s process died, and is restarted. Try again") from None
            raise
        if error:
            raise ArmguardError(error)
        return result
