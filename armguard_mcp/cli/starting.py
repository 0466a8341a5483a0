"""Lets clients in while the simulator and the guard still load the robot's meshes, which can take many seconds."""

import asyncio
from typing import Any

from armguard_mcp.contract.tools import STOPS, TOOLS
from armguard_mcp.contract.wire import Caller, Reply
from armguard_mcp.guard.service.guard import Guard


class StartingGuard:
    """A `GuardLink` that lists the tools and takes stops at once. Other calls wait until the guard is active."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.started = asyncio.Event()
        self.describe, self.follow, self.abandon = guard.describe, guard.follow, guard.abandon
        self.is_open, self.read_plan = guard.is_open, guard.read_plan
        self._stops = 0

    async def start(self) -> None:
        await self.guard.configure()
        await self.guard.activate()
        self.started.set()

    async def call(self, tool: str, arguments: Any, caller: Caller) -> Reply:
        if tool in STOPS:
            self._stops += 1
        elif not self.started.is_set():
            stops_before = self._stops
            await self.started.wait()
            if self._stops > stops_before and (tool not in TOOLS or "D" in TOOLS[tool].hints):
                await self.guard.abandon(caller.call_id)  # the stop that overtook this call was meant for it too
        return await self.guard.call(tool, arguments, caller)
