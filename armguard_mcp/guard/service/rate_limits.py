"""Token buckets, one for each tool and one for all, shared by every client."""

import math
from collections.abc import Callable

from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.errors import NotAllowed
from armguard_mcp.policy import Policy


class _Bucket:
    def __init__(self, per_minute: int, clock: Callable[[], float]) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._tokens = float(per_minute)
        self._filled_s = clock()

    def wait_s(self) -> float:
        now_s = self._clock()
        self._tokens = min(self.per_minute, self._tokens + (now_s - self._filled_s) * self.per_minute / 60)
        self._filled_s = now_s
        return max(0.0, (1 - self._tokens) * 60 / self.per_minute)

    def spend(self) -> None:
        self._tokens -= 1


class RateLimits:
    def __init__(self, policy: Policy, clock: Callable[[], float]) -> None:
        limits = policy.rate_limits
        self._global = _Bucket(limits.global_per_minute, clock)
        self._tools = {
            name: _Bucket(limits.per_tool.get(name, limits.default_per_minute), clock)
            for name in (*TOOLS, *policy.skills)
        }

    def admit(self, tool: str) -> None:
        """Count a call, or refuse it. An execution pays its own token only once it runs."""
        self.check(tool)
        self.admit_globally(tool)
        if tool != "execute_plan":
            self.spend(tool)

    def admit_globally(self, tool: str) -> None:
        """Count a call against the limit for all tools, or refuse it. An invalid call pays this alone."""
        _check(self._global, tool, "global")
        self._global.spend()

    def check(self, tool: str) -> None:
        _check(self._tools[tool], tool, "per-tool")

    def spend(self, tool: str) -> None:
        self._tools[tool].spend()


def _check(bucket: _Bucket, tool: str, kind: str) -> None:
    if wait_s := bucket.wait_s():
        raise NotAllowed(
            f"rate limit exceeded for {tool} ({kind} bucket); retry in {math.ceil(wait_s * 10) / 10:g} s. "
            f"The limit is {bucket.per_minute} a minute"
        )
