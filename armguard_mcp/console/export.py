"""`armguard audit export`: the log and its recordings as one MCAP file, with the cell drawn for a 3D viewer."""

import contextlib
import math
import os
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np

from armguard_mcp.audit import chain
from armguard_mcp.audit.commands import harmless
from armguard_mcp.audit.reading import read_lines
from armguard_mcp.audit.recordings import files, messages
from armguard_mcp.audit.recordings.bag import BagWriter
from armguard_mcp.audit.recordings.catalogue import Entry, newest_first
from armguard_mcp.audit.recordings.messages import NAMESPACE, Topic
from armguard_mcp.audit.recordings.reader import Recording
from armguard_mcp.audit.selection import Period
from armguard_mcp.console import markers
from armguard_mcp.console.history import frames_of
from armguard_mcp.console.scenery import Scenery
from armguard_mcp.errors import ArmguardError

AUDIT = Topic(f"{NAMESPACE}/audit", "std_msgs/msg/String")
TF = Topic(f"{NAMESPACE}/tf", "tf2_msgs/msg/TFMessage")
CELL, OBJECTS, SHAPES = (
    Topic(f"{NAMESPACE}/markers/{name}", "visualization_msgs/msg/MarkerArray") for name in ("cell", "boxes", "shapes")
)
TF_PERIOD_S = 0.05
_CHUNK_BYTES = 1 << 20
_MEDIA_TYPES = {".json": "application/json", ".urdf": "application/xml", ".stl": "model/stl"}


def export(log_path: Path, target: Path, period: Period, *, force: bool) -> int:
    """Write the file. Return the exit status: 0, or 1 if a recording had to be left out as edited or removed."""
    if target.suffix != ".mcap":
        raise ArmguardError(f"--mcap needs a name that ends in .mcap, not {target.name}")
    if target.resolve().parent == files.folder_of(log_path.resolve()):
        raise ArmguardError("that folder is the guard's. Export to another")
    if target.exists() and not force:
        raise ArmguardError(f"{target} exists. Pass --force to replace it")
    entries = [entry for entry in newest_first(log_path) if entry.is_in(period)][::-1]
    kept = [entry for entry in entries if not entry.is_dropped]
    try:
        with contextlib.ExitStack() as stack:
            descriptor, draft = tempfile.mkstemp(".part", f".{target.name[:100]}.", target.parent)
            stack.callback(Path(draft).unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                exporter = _Exporter(BagWriter(file, _CHUNK_BYTES))
                exporter.add_all(log_path, period, kept)
            if not (exporter.records or kept):
                raise ArmguardError("no record is in that time, so nothing was written")
            Path(draft).replace(target)
    except OSError as error:
        raise ArmguardError(f"cannot write {target}: {error.strerror}") from None
    written, size_mb = len(kept) - len(exporter.faults), target.stat().st_size / 1e6
    print(harmless(f"{target}: {exporter.records} audit record(s) and {written} recording(s), {size_mb:.1f} MB."))
    if dropped := len(entries) - len(kept):
        print(f"{dropped} more recording(s) of that time were dropped by the guard, to keep under its cap.")
    if unsealed := sum("sha256" not in entry.record for entry in kept):
        print(f"{unsealed} recording(s) have no hash in the log yet, and are exported as far as they go.")
    for fault in exporter.faults:
        print(harmless(f"armguard: LEFT OUT: {fault}"), file=sys.stderr)
    return int(bool(exporter.faults))


class _Exporter:
    def __init__(self, bag: BagWriter) -> None:
        self._bag = bag
        self._scenery: Scenery | None = None
        self._attached: set[str] = set()
        self._drawn: dict[Topic, object] = {}
        self.records = 0
        self.faults: list[str] = []

    def add_all(self, log_path: Path, period: Period, entries: list[Entry]) -> None:
        """Write in about the order of time, so that a reader has few chunks open at once."""
        waiting = entries[::-1]
        for _, _, line in read_lines(log_path):
            ts = chain.time_and_event(line)[0].decode()
            if not (ts and period.overlaps(ts, ts) and line.endswith(b"}\n")):
                continue
            while waiting and waiting[-1].opened_at <= ts:
                self._add_recording(waiting.pop())
            with contextlib.suppress(ValueError):  # a line that was edited is `verify`'s to find
                time_ns = max(0, round(datetime.fromisoformat(ts).timestamp() * 1000)) * 10**6
                self._bag.add(AUDIT, time_ns, messages.string(line.decode().rstrip("\n")))
                self.records += 1
        for entry in reversed(waiting):
            self._add_recording(entry)
        self._bag.finish()

    def _add_recording(self, entry: Entry) -> None:
        try:
            recording = Recording.read(entry.path())
            scenery = self._use_setup(entry.folder, recording) if recording.facts else None
            scenes = recording.scenes if scenery else []
        except ArmguardError as error:
            self.faults.append(str(error))
            return
        rows: list[tuple[int, Topic, bytes | bytearray, int]] = [
            (each.log_time, topic, each.data, each.sequence)
            for topic, recorded in recording.by_topic.items()
            for each in recorded
        ]
        if scenery and len(measured_s := recording.positions_rad.times_s):
            zero_ns, base = recording.start_ns, scenery.arm.base_frame
            for scene in scenes:
                for topic, drawn in ((OBJECTS, markers.boxes(scene.around)), (SHAPES, markers.shapes(scene.around))):
                    if self._drawn.get(topic) != drawn:
                        self._drawn[topic], time_ns = drawn, zero_ns + int(scene.time_s * 1e9)
                        rows.append((time_ns, topic, markers.of_things(scenery.arm, time_ns, drawn), 0))
            times_s = np.linspace(0.0, measured_s[-1], max(0, math.ceil(measured_s[-1] / TF_PERIOD_S)) + 1).tolist()
            for time_s, (index, frame) in zip(times_s, frames_of(recording, scenes, times_s), strict=True):
                time_ns, poses = zero_ns + int(time_s * 1e9), markers.frame_poses(scenery, frame, scenes[index].around)
                rows.append((time_ns, TF, markers.transforms(base, time_ns, poses), 0))
        for time_ns, topic, data, sequence in sorted(rows, key=lambda row: row[0]):
            self._bag.add(topic, time_ns, data, sequence)

    def _use_setup(self, folder: Path, recording: Recording) -> Scenery:
        """Draw the cell if it has changed, and attach its files once."""
        setup_hash, time_ns = recording.facts["setup_hash"], recording.start_ns
        if self._scenery is None or self._scenery.cell_id != setup_hash:
            self._scenery = Scenery.of_setup(folder, setup_hash)
            self._bag.add(CELL, time_ns, markers.of_cell(self._scenery, time_ns))
            for path in files.checked_setup(folder, setup_hash):
                if path.name not in self._attached:
                    self._attached.add(path.name)
                    self._bag.attach(path.name, _MEDIA_TYPES[path.suffix], time_ns, path.read_bytes())
        return self._scenery
