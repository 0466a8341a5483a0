"""Rations the records that an agent can cause at will, so that no flood fills the disk or buries the others."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Ration = Literal["served", "refused"]

_MAX_LABELS = 64


@dataclass
class _Allowance:
    burst_bytes: int
    bytes_per_s: int
    _spent_bytes: float = 0.0
    _at_s: float = field(default_factory=time.monotonic)

    def left_bytes(self) -> float:
        now_s = time.monotonic()
        self._spent_bytes = max(0.0, self._spent_bytes - (now_s - self._at_s) * self.bytes_per_s)
        self._at_s = now_s
        return self.burst_bytes - self._spent_bytes

    def spend(self, size_bytes: int) -> None:
        self._spent_bytes += size_bytes


class Rations:
    """Together they allow under 4.6 MB in any minute. Refusals have their own, so that junk hides no real call."""

    def __init__(self) -> None:
        self.allowances: dict[Ration, _Allowance] = {
            "served": _Allowance(1 << 20, 32 << 10),
            "refused": _Allowance(512 << 10, 16 << 10),
        }
        self.omitted: Counter[str] = Counter()

    def omit(self, label: str) -> None:
        """Count a record that is left out."""
        self.omitted[label if label in self.omitted or len(self.omitted) < _MAX_LABELS else "other"] += 1

    def summary(self) -> dict[str, object]:
        """Return the fields that tell what was left out since the last summary."""
        counts, self.omitted = self.omitted, Counter()
        return {"count": counts.total(), "counts": dict(counts)}
