"""Reads a recording back into the guard's own types."""

import functools
import json
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mcap.records import Message
from pydantic import TypeAdapter, ValidationError

from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.recordings import files, messages
from armguard_mcp.audit.recordings.bag import read_bag
from armguard_mcp.audit.recordings.messages import Topic
from armguard_mcp.envelope import Conditions, Verdict
from armguard_mcp.envelope.certify import FingerMove, Step
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.surfaces import surface_of

_MEASUREMENTS = (messages.JOINTS, messages.WRENCH)


class Series(NamedTuple):
    """Samples, with their times in seconds from the execution's start."""

    times_s: Array
    values: Array

    def at(self, time_s: float) -> Any:
        """Return the last value up to a time, or the first. None if there is none."""
        return self.values[max(0, bisect_right(self.times_s, time_s) - 1)] if len(self.values) else None


class Scene(NamedTuple):
    """The step that ran from a time on, counted from 1, its force limit, and what was around the arm."""

    time_s: float
    step: int
    max_force_n: float
    around: Conditions


@dataclass
class Recording:
    """The messages of one file, by topic. Each property decodes its own."""

    name: str
    by_topic: dict[Topic, list[Message]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def read(cls, path: Path, *, measurements: bool = True) -> "Recording":
        """Without `measurements`, stop where the motion begins, which is quick however long it was."""
        recording = cls(path.name.removesuffix(files.UNSEALED))
        for topic, message in read_bag(path):
            if not measurements and topic in _MEASUREMENTS:
                break
            recording.by_topic[topic].append(message)
        return recording

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """What was executed, and for whom. Empty if there are only pictures."""
        facts: dict[str, Any] = next(iter(self._json(messages.EXECUTION)), {})
        if facts and facts.get("format") != messages.FORMAT:
            raise AuditError(
                f"{self.name} has format {facts.get('format')!r}, but this release reads {messages.FORMAT}"
            )
        return facts

    @property
    def start_ns(self) -> int:
        return self.by_topic[messages.EXECUTION][0].log_time

    @property
    def steps(self) -> list[Step]:
        """The plan as it was certified. Of each verdict, only the violations are read."""
        plan = zip(self._json(messages.STEPS), self.by_topic[messages.PLAN], strict=False)
        return [
            Step(
                name=step["name"],
                trajectory=messages.read_trajectory(leg.data),
                conditions=self._typed(Conditions, step["conditions"]),
                verdict=self._typed(Verdict, {"violations": step["verdict"]["violations"]}),
                fingers=step["fingers"] and self._typed(FingerMove, step["fingers"]),
            )
            for step, leg in plan
        ]

    @functools.cached_property
    def scenes(self) -> list[Scene]:
        timed = zip(self._times_s(messages.SCENE).tolist(), self._json(messages.SCENE), strict=True)
        return [
            Scene(time_s, scene["step"], scene["max_force_n"], self._typed(Conditions, scene["conditions"]))
            for time_s, scene in timed
        ]

    @functools.cached_property
    def positions_rad(self) -> Series:
        rows = [messages.read_positions(message.data) for message in self.by_topic[messages.JOINTS]]
        return Series(self._times_s(messages.JOINTS), np.array(rows))

    @property
    def openings_m(self) -> Series:
        values = [messages.read_float64(message.data) for message in self.by_topic[messages.OPENING]]
        return Series(self._times_s(messages.OPENING), np.array(values))

    @functools.cached_property
    def wrenches(self) -> Series:
        """Rows of force [N] and torque [N·m]."""
        rows = messages.read_wrenches([message.data for message in self.by_topic[messages.WRENCH]])
        return Series(self._times_s(messages.WRENCH), rows)

    @property
    def pictures(self) -> list[tuple[Topic, Message]]:
        """Oldest first."""
        topics = [topic for topic in self.by_topic if topic.type == messages.PICTURE_TYPE]
        found = [(topic, message) for topic in topics for message in self.by_topic[topic]]
        return sorted(found, key=lambda pair: pair[1].log_time)

    def _times_s(self, topic: Topic) -> Array:
        return np.array([message.log_time - self.start_ns for message in self.by_topic[topic]]) / 1e9

    def _json(self, topic: Topic) -> list[Any]:
        def with_mesh(fields: dict[str, Any]) -> object:
            return self._surfaces[fields["scene_mesh"]] if fields.keys() == {"scene_mesh"} else fields

        return [json.loads(messages.read_string(each.data), object_hook=with_mesh) for each in self.by_topic[topic]]

    @functools.cached_property
    def _surfaces(self) -> dict[int, object]:
        pieces = defaultdict(list)
        for message in self.by_topic[messages.SCENE_MESHES]:
            pieces[message.sequence].append(messages.read_mesh(message.data))
        return {number: surface_of(np.concatenate(parts).tobytes()) for number, parts in pieces.items()}

    def _typed(self, kind: type, fields: object) -> Any:
        try:
            return _adapter(kind).validate_python(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise AuditError(f"this release cannot read {self.name}: {where}: {problem['msg']}") from None


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def unsealed_record(folder: Path, name: str) -> dict[str, Any]:
    """Return what the log would say of a recording that has no record yet."""
    facts = Recording.read(folder / f"{name}{files.UNSEALED}", measurements=False).facts
    return {"file": name} | {key: facts[key] for key in files.LOGGED_FACTS if key in facts}
