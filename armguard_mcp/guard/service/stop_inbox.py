"""Latches the e-stops that an operator left in the state folder while the guard was down or did not answer."""

import asyncio
import contextlib
from pathlib import Path

from armguard_mcp.guard.safety.admission import DISK_DEADLINE_S
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.pending_stops import PendingStop, read_stops

POLL_S = 0.2


class StopInbox:
    def __init__(self, kernel: Kernel, state_dir: Path) -> None:
        self._kernel, self._state_dir = kernel, state_dir
        self._latched: set[Path] = set()

    def open(self) -> None:
        """Latch what waits now, and from then on whatever is left later. Call it before the guard can move."""
        self._latch(read_stops(self._state_dir))
        self._kernel.tasks.spawn(self._keep_looking())

    async def _keep_looking(self) -> None:
        while True:
            # A file goes only once the latch is on disk, so that a crash in between cannot lose the stop.
            if self._latched and await self._kernel.latch.saved(DISK_DEADLINE_S):
                await asyncio.to_thread(self._remove_latched)
            await asyncio.sleep(POLL_S)
            with contextlib.suppress(OSError):
                self._latch(await asyncio.to_thread(read_stops, self._state_dir))

    def _latch(self, stops: dict[Path, PendingStop]) -> None:
        for path, stop in stops.items():
            if path not in self._latched:
                self._latched.add(path)
                text = f"{stop.reason or 'requested by operator'} (given while the guard did not answer)"
                self._kernel.stops.estop(text, "operator", operator=stop.operator or None, given_at=stop.given_at)

    def _remove_latched(self) -> None:
        for path in list(self._latched):
            with contextlib.suppress(OSError):
                path.unlink(missing_ok=True)
                self._latched.remove(path)
