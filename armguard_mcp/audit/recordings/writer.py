"""Writes one recording. This runs on the recorder's thread, in short slices, since it shares the interpreter's lock."""

import dataclasses
import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO, Protocol

import numpy as np
from pydantic import BaseModel

from armguard_mcp.audit.recordings import messages
from armguard_mcp.audit.recordings.bag import BagWriter
from armguard_mcp.audit.recordings.messages import Topic
from armguard_mcp.envelope.certify import Step
from armguard_mcp.model.surfaces import Surface

_CHUNK_BYTES = 128 << 10
_TRIANGLES_AT_ONCE = 1000
_SLICE_S = 0.0002
_PAUSE_S = 0.0002


class Wrench(Protocol):
    """A sample. `received_s` is by the robot's steady clock."""

    @property
    def frame_id(self) -> str: ...
    @property
    def force_n(self) -> tuple[float, ...]: ...
    @property
    def torque_nm(self) -> tuple[float, ...]: ...
    @property
    def stamp_s(self) -> float: ...
    @property
    def received_s(self) -> float: ...


class RecordingWriter(BagWriter):
    """Times are in nanoseconds of UTC. The methods raise `OSError` if the disk refuses.

    Attributes:
        peak_force_n: The highest so far, or None if no wrench was measured.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, _CHUNK_BYTES)
        self._meshes: dict[Surface, int] = {}
        self._slice_ends_s = 0.0
        self.peak_force_n: float | None = None

    def add(self, topic: Topic, time_ns: int, data: bytes | bytearray, sequence: int = 0) -> None:
        super().add(topic, time_ns, data, sequence)
        self._give_way()

    def add_json(self, topic: Topic, time_ns: int, value: Mapping[str, object]) -> None:
        """Dataclasses go field by field, so one that gains a field needs no change here."""
        text = json.dumps(value, separators=(",", ":"), default=lambda part: self._plain(part, time_ns))
        self.add(topic, time_ns, messages.string(text))

    def add_execution(self, time_ns: int, facts: Mapping[str, object], steps: Sequence[Step]) -> None:
        self.add_json(messages.EXECUTION, time_ns, {"format": messages.FORMAT, **facts})
        for step in steps:
            self.add_json(messages.STEPS, time_ns, {n: v for n, v in _fields(step).items() if n != "trajectory"})
            self.add(messages.PLAN, time_ns, messages.trajectory(step.trajectory, self._give_way))

    def add_wrenches(self, zero_ns: int, samples: Iterable[Wrench]) -> None:
        """`zero_ns` is when the robot's steady clock read zero."""
        for sample in samples:
            data = messages.wrench(sample.stamp_s, sample.frame_id, sample.force_n, sample.torque_nm)
            self.add(messages.WRENCH, zero_ns + int(sample.received_s * 1e9), data)
            if (self.peak_force_n or 0.0) < (force_n := math.hypot(*sample.force_n)) < math.inf:
                self.peak_force_n = force_n

    def _plain(self, part: Any, time_ns: int) -> object:
        self._give_way()
        if isinstance(part, Surface):
            return {"scene_mesh": self._meshes.get(part) or self._add_mesh(part, time_ns)}
        if dataclasses.is_dataclass(part):
            return _fields(part)
        if isinstance(part, BaseModel):
            return dict(part)
        if isinstance(part, np.ndarray | np.generic):
            return part.tolist()
        return list(part) if isinstance(part, set | frozenset) else str(part)

    def _add_mesh(self, surface: Surface, time_ns: int) -> int:
        """Its pieces share a number, which is each message's `sequence`."""
        number = self._meshes[surface] = len(self._meshes) + 1
        for start in range(0, len(surface.triangles), _TRIANGLES_AT_ONCE):
            piece = messages.mesh(surface.triangles[start : start + _TRIANGLES_AT_ONCE])
            self.add(messages.SCENE_MESHES, time_ns, piece, number)
        return number

    def _give_way(self) -> None:
        """Let go of the interpreter and the processor, so that no monitor waits behind a long plan or a mesh."""
        if (now_s := time.perf_counter()) > self._slice_ends_s:
            if now_s < self._slice_ends_s + 10 * _SLICE_S:  # any later, and this thread has been idle
                time.sleep(_PAUSE_S)
            self._slice_ends_s = time.perf_counter() + _SLICE_S


def _fields(instance: Any) -> dict[str, object]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
