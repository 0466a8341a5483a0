"""Past executions as the console's page lists and plays them. It reads files, and needs no guard."""

import base64
import functools
import json
import math
import re
from itertools import dropwhile, groupby, islice
from pathlib import Path

import numpy as np

from armguard_mcp.audit.recordings import files, messages
from armguard_mcp.audit.recordings.catalogue import Entry, newest_first
from armguard_mcp.audit.recordings.reader import Recording, Scene, Series
from armguard_mcp.audit.selection import parse_time
from armguard_mcp.console.desk import Desk
from armguard_mcp.console.scenery import Message, Scenery, forms, placed_objects
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.service.operator_views import forms_view, legs_view, scene_view, within_workspace
from armguard_mcp.text import one_line

PAGE_ROWS = 50
FRAME_S = 0.04
MOST_FRAMES = 1000
PLOT_POINTS = 1500
MOST_PICTURES = 12
_TEXTS = ("tool", "client", "plan_id", "goal", "result", "cause", "unfinished")
_NUMBERS = ("duration_s", "peak_force_n", "max_force_n", "pictures", "lost_samples")


class History:
    """One thread at a time may use it. `audit_log` is the guard's, if that is not in its state folder."""

    def __init__(self, desk: Desk, audit_log: Path | None) -> None:
        self._desk, self._audit_log = desk, audit_log
        self._scenery = functools.lru_cache(2)(Scenery.of_setup)

    def page(self, until: str, after: str) -> Message:
        """The newest recordings up to a time, or those that follow the file `after` in that list."""
        entries = newest_first(self._log())
        if after:
            entries = islice(dropwhile(lambda entry: entry.record["file"] != after, entries), 1, None)
        if until:
            last = parse_time(until, is_end=True)
            entries = (entry for entry in entries if entry.started_at <= last)
        rows = [_row(entry) for entry in islice(entries, PAGE_ROWS + 1)]
        return {"rows": rows[:PAGE_ROWS], "has_more": len(rows) > PAGE_ROWS}

    def cell(self, setup_hash: str) -> Message:
        """The cell as it was under a setup."""
        return self._scenery(files.folder_of(self._log().resolve()), setup_hash).cell()

    def playback(self, name: str) -> Message:
        """All that the page shows of one recording. One that is not as it was sealed is refused."""
        entry = next((each for each in newest_first(self._log()) if each.record["file"] == name), None)
        if entry is None:
            raise ArmguardError("the audit log names no such recording")
        recording = Recording.read(entry.path())
        reply = _row(entry) | {"images": _images(recording)}
        if not (facts := recording.facts):
            return reply
        approval, wrenches = facts.get("approval") or {}, recording.wrenches
        limits = [next(same) for _, same in groupby(recording.scenes, lambda scene: scene.max_force_n)]
        return reply | {
            "setup_hash": facts["setup_hash"],
            "args": one_line(json.dumps(facts["args"], ensure_ascii=False)),
            "approval": {"via": approval.get("via"), "operator": approval.get("operator")},
            "force": _plot(wrenches, slice(0, 3)) | {"limits": [(each.time_s, each.max_force_n) for each in limits]},
            "torque": _plot(wrenches, slice(3, 6)) | {"limits": [(0.0, facts["max_torque_nm"])]},
            **_motion(recording, self._scenery(entry.folder, facts["setup_hash"])),
        }

    def _log(self) -> Path:
        return self._audit_log or self._desk.audit_log()


def frames_of(recording: Recording, scenes: list[Scene], times_s: list[float]) -> list[tuple[int, Message]]:
    """For each time: the index of its scene, and the measured joints and opening as a live frame has them."""
    positions, openings = recording.positions_rad, recording.openings_m
    indices = Series(np.array([scene.time_s for scene in scenes]), np.arange(len(scenes), dtype=float))
    return [
        (int(indices.at(time_s)), {"joint_positions": positions.at(time_s), "opening_m": openings.at(time_s)})
        for time_s in times_s
    ]


def _row(entry: Entry) -> Message:
    record = entry.record
    state = "dropped" if entry.is_dropped else "sealed" if "sha256" in record else "unsealed"
    texts = {name: one_line(str(record[name])) for name in _TEXTS if record.get(name)}
    numbers = {name: record[name] for name in _NUMBERS if isinstance(record.get(name), int | float)}
    return {"file": record["file"], "at": entry.started_at, "state": state, **texts, **numbers}


def _motion(recording: Recording, scenery: Scenery) -> Message:
    measured_s = recording.positions_rad.times_s
    if not len(measured_s):  # with none, a crash may have left no scene either
        return {}
    end_s = max(float(measured_s[-1]), *recording.wrenches.times_s[-1:].tolist(), FRAME_S)
    times_s = np.linspace(0.0, end_s, min(math.ceil(end_s / FRAME_S) + 1, MOST_FRAMES)).tolist()
    scenes, steps = recording.scenes, recording.steps
    frames = frames_of(recording, scenes, times_s)
    views = {index: scene_view(scenes[index].around) for index in dict.fromkeys(index for index, _ in frames)}
    # Most objects stand still, so each is sent once for each place that it has.
    boxes = {str(box): box for view in views.values() for box in view["objects"]}
    numbers = {key: number for number, key in enumerate(boxes)}
    legs = [step for step in steps if not step.fingers]
    starts_s = {scene.step: scene.time_s for scene in reversed(scenes)} if len(steps) > 1 else {}
    return {
        "end_s": end_s,
        "frames": [scenery.posture(views[i] | frame | {"objects": []}) | {"scene": i} for i, frame in frames],
        "scenes": {index: [numbers[str(box)] for box in view["objects"]] for index, view in views.items()},
        "objects": placed_objects(list(boxes.values())),
        "hits": views[frames[0][0]]["hits"],
        "job_region_m": recording.facts["job_region_m"]
        and within_workspace(scenery.policy, recording.facts["job_region_m"]),
        "objects_not_shown": max(view["objects_not_shown"] for view in views.values()),
        "forms": forms(forms_view(scenes[index].around for index in views)),
        "plan": scenery.plan(legs_view(legs, recording.facts["opening_m"])) if legs else None,
        "steps": [{"time_s": starts_s[n], "name": step.name} for n, step in enumerate(steps, 1) if n in starts_s],
        "warnings": [f"{found.code}: {found.message}" for step in steps for found in step.verdict.violations],
    }


def _plot(wrenches: Series, columns: slice) -> Message:
    """Keep the highest sample of each stretch, so that no peak is lost. Where there is no measurement, give None."""
    with np.errstate(over="ignore"):
        sizes = np.linalg.norm(wrenches.values[:, columns], axis=1)
    sizes[~(np.isfinite(sizes) & wrenches.values.any(axis=1))] = -1.0
    width = max(1, math.ceil(len(sizes) / PLOT_POINTS))
    kept = [start + int(sizes[start : start + width].argmax()) for start in range(0, len(sizes), width)]
    values = [size if size >= 0 else None for size in sizes[kept].round(3).tolist()]
    return {"times_s": wrenches.times_s[kept].round(4).tolist(), "values": values}


def _images(recording: Recording) -> list[Message]:
    zero_ns = recording.start_ns if recording.facts else None
    return [
        {
            "source": re.sub(f"^{messages.NAMESPACE}/(camera)?|/compressed$", "", topic.name),
            "unix_s": message.log_time / 1e9,
            "time_s": zero_ns and (message.log_time - zero_ns) / 1e9,
            "jpeg_base64": base64.b64encode(messages.read_picture(message.data)).decode(),
        }
        for topic, message in recording.pictures[-MOST_PICTURES:]
    ]
