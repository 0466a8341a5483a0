"""The trajectory controller's state, for the operator. No topic tells it, so it is asked for while someone looks."""

import asyncio
import math

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.kernel import Kernel

PERIOD_S = 0.5
MAX_AGE_S = 2.0
WAIT_S = 0.25


class ControllerState:
    """Nothing is decided from it: each admission lists the controllers itself."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._robot = kernel, kernel.robot
        self._state, self._read_s = "unknown", -math.inf
        self._reading: asyncio.Task[None] | None = None

    @property
    def state(self) -> str:
        """As the controller manager last gave it, or "unknown" if that was not recent."""
        return self._state if self._robot.now_s() - self._read_s <= MAX_AGE_S else "unknown"

    def keep_fresh(self) -> None:
        """Ask again if it is time to, without waiting."""
        if self._robot.now_s() - self._read_s > PERIOD_S:
            self._ask()

    async def refresh(self) -> None:
        """Ask now, and wait briefly for the answer."""
        self._ask()
        if self._reading:
            await asyncio.wait([self._reading], timeout=WAIT_S)

    def _ask(self) -> None:
        if self._kernel.mode.envelope and (self._reading is None or self._reading.done()):
            self._reading = self._kernel.tasks.spawn(self._read())

    async def _read(self) -> None:
        try:
            states = {each.name: each.state for each in await self._robot.list_controllers()}
            self._state = states.get(self._robot.arm_controller, "not loaded")
        except RobotError:
            self._state = "unknown"
        self._read_s = self._robot.now_s()
