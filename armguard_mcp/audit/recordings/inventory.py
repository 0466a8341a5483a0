"""Which files a log says are in its folder of recordings, and whether they are."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from armguard_mcp.audit import chain
from armguard_mcp.audit.reading import read_backwards
from armguard_mcp.audit.recordings import files

EVENTS = frozenset(event.encode() for event in (files.SETUP, files.RECORDING, files.DROPPED, files.FAILED))

Record = dict[str, Any]


@dataclass
class FilesReport:
    """Counts of recordings, but for `setups`.

    Attributes:
        dropped: The guard deleted them to keep under its cap, and the log says so.
        failed: The log says that they could not be written.
        unsealed: They are being written, or a crash cut them short, so the log has no hash of them yet.
        unknown: They are in the folder, and the log does not name them.
        faults: Each file that was edited or removed, with the `seq` of the record that names it.
    """

    sound: int = 0
    setups: int = 0
    dropped: int = 0
    failed: int = 0
    unsealed: int = 0
    unknown: int = 0
    faults: list[tuple[int, str]] = field(default_factory=list)


class Inventory:
    """Takes a log's records in order. Its memory grows with the recordings that are kept, and so with the cap."""

    def __init__(self, log_path: Path) -> None:
        self._log_path, self._folder = log_path, files.folder_of(log_path)
        # Listed first, so that what a running guard adds meanwhile is not taken for unknown.
        self._unnamed = {path.name for path in self._folder.glob("*.mcap")}
        self._kept: dict[str, tuple[int, object]] = {}
        self._setups: dict[str, int] = {}
        self._report = FilesReport()

    def take(self, record: Record) -> None:
        seq, event = record["seq"], record["event"]
        if event == files.SETUP:
            self._setups.setdefault(str(record.get("setup_hash")), seq)
        elif event == files.RECORDING:
            # The first hash counts, so that no edit can be sealed anew.
            self._kept.setdefault(name := str(record.get("file")), (seq, record.get("sha256")))
            self._unnamed.discard(name)
        elif event == files.DROPPED:
            self._report.dropped += sum(bool(self._kept.pop(name, None)) for name in dropped_by(record))
        elif event == files.FAILED:
            self._report.failed += 1

    def check(self, last_seq: int) -> FilesReport:
        """Hash the files. `last_seq` is that of the last record read."""
        report, faults = self._report, {}
        for name, (seq, sha256) in self._kept.items():
            try:
                files.checked_recording(self._folder, name, sha256)
                report.sound += 1
            except files.NotAsRecorded as fault:
                faults[name] = seq, str(fault)
        if faults:  # a running guard may have dropped some since
            lines = takewhile(
                lambda line: (chain.seq_of(line) or last_seq + 1) > last_seq, read_backwards(self._log_path)
            )
            for record in filter(None, map(chain.parse, lines)):
                report.dropped += sum(bool(faults.pop(name, None)) for name in dropped_by(record))
        for setup_hash, seq in self._setups.items():
            try:
                list(files.checked_setup(self._folder, setup_hash))
                report.setups += 1
            except files.NotAsRecorded as fault:
                faults[setup_hash] = seq, str(fault)
        report.faults = sorted(faults.values())
        report.unsealed = sum(name not in self._kept for name in files.marked_unsealed(self._folder))
        report.unknown = sum((self._folder / name).exists() for name in self._unnamed)
        return report


def without_record(log_path: Path, names: list[str]) -> list[str]:
    """Return those of some recordings that the log has not sealed. It is read back only to when the first began."""
    since, sealed = min(map(files.opened_at, names), default="~").encode(), set[object]()
    for line in read_backwards(log_path):
        ts, event = chain.time_and_event(line)
        if ts and ts < since:
            break
        if event == files.RECORDING.encode():
            sealed.add(str((chain.parse(line) or {}).get("file")))
    return [name for name in names if name not in sealed]


def dropped_by(record: Record) -> list[str]:
    """Name the recordings that a record says were dropped."""
    names = record.get("files") if record.get("event") == files.DROPPED else None
    return list(map(str, names)) if isinstance(names, list) else []
