"""The cell's own account of what it was told and what it did. It is what judges the guard."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.sim.clock import Clock

Entry = dict[str, Any]

MAX_ENTRIES = 4096
MAX_TRAJECTORIES = 64
MAX_TRACE_SAMPLES = 60_000


class Forces(NamedTuple):
    """True contact forces on the arm, in base axes, summed in two ways. The held object counts as a link."""

    on_links_n: dict[str, list[float]]
    by_others_n: dict[str, list[float]]


class Sample(NamedTuple):
    """The truth after one step."""

    time_s: float
    positions_rad: tuple[float, ...]
    width_m: float
    forces: Forces


class Record:
    """Commands received and events observed, numbered in one sequence. Only the newest are kept; counts cover all."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.commands: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.events: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.counts: Counter[str] = Counter()
        self.next_index = 0
        self.trajectories: dict[int, Trajectory] = {}
        """By the index of the command that brought each."""
        self.trace: deque[Sample] | None = None
        self.peaks_on_links_n: dict[str, float] = {}
        self.peaks_by_others_n: dict[str, float] = {}

    def command(self, kind: str, trajectory: Trajectory | None = None, **details: object) -> Entry:
        entry = self._add(self.commands, kind, details)
        if trajectory is not None:
            self.trajectories[entry["index"]] = trajectory
            if len(self.trajectories) > MAX_TRAJECTORIES:
                del self.trajectories[next(iter(self.trajectories))]
        return entry

    def event(self, kind: str, **details: object) -> Entry:
        return self._add(self.events, kind, details)

    def start_trace(self) -> None:
        self.trace = deque(maxlen=MAX_TRACE_SAMPLES)

    def add_to_trace(self, positions_rad: Sequence[float], width_m: float, forces: Forces) -> None:
        if self.trace is not None:
            self.trace.append(Sample(self._clock.time_s, tuple(positions_rad), width_m, forces))

    def add_forces(self, forces: Forces) -> None:
        for peaks_n, forces_n in zip((self.peaks_on_links_n, self.peaks_by_others_n), forces, strict=True):
            for name, force_n in forces_n.items():
                peaks_n[name] = max(peaks_n.get(name, 0.0), math.hypot(*force_n))

    def _add(self, entries: deque[Entry], kind: str, details: Entry) -> Entry:
        times = {"time_s": self._clock.time_s, "monotonic_s": time.monotonic()}
        entry = {"index": self.next_index, "kind": kind, **times, **details}
        entries.append(entry)
        self.counts[kind] += 1
        self.next_index += 1
        return entry
