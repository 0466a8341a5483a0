"""One tool call as the guard handles it."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

from armguard_mcp.contract.wire import Caller


@dataclass
class Call:
    """`record` and `outcome` go into the call's audit record."""

    tool: str
    arguments: Any
    caller: Caller
    record: dict[str, Any] = field(default_factory=dict)
    outcome: str | None = None
    progress: float = 0.0
    abandoned: bool = False
    actuating: asyncio.Future[None] = field(default_factory=asyncio.Future)
    followed_s: float | None = None
    _followed: asyncio.Event = field(default_factory=asyncio.Event)

    async def become_job(self, lease_s: float) -> bool:
        """Let the caller have its reply now, and return whether it is still there to follow the rest.

        A request that sat in a queue until its sender gave up must not start anything.
        """
        if not self.actuating.done():  # a plan of several steps commits each
            self.actuating.set_result(None)
        if self.caller.leased:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._followed.wait(), lease_s)
        return self._followed.is_set() or not self.caller.leased

    def renew_lease(self, now_s: float) -> None:
        """Note that the caller still follows the job."""
        self.followed_s = now_s
        self._followed.set()

    def silent_for_s(self, now_s: float) -> float:
        """Return how long a caller that holds a lease has not renewed it."""
        return now_s - self.followed_s if self.caller.leased and self.followed_s is not None else 0.0
