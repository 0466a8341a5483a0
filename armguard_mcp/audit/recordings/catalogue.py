"""Finds the recordings of a log, for those who read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.reading import newest_records
from armguard_mcp.audit.recordings import files
from armguard_mcp.audit.recordings.inventory import dropped_by, without_record
from armguard_mcp.audit.recordings.reader import unsealed_record
from armguard_mcp.audit.selection import Period


@dataclass(frozen=True)
class Entry:
    """A recording's record. One that is unsealed has none yet, so the file's own facts stand in, with no `sha256`."""

    folder: Path
    record: dict[str, Any]
    is_dropped: bool = False

    @property
    def is_execution(self) -> bool:
        """Otherwise it holds only pictures."""
        return "tool" in self.record

    @property
    def opened_at(self) -> str:
        """When its first picture was taken or, without one, when the execution began."""
        return files.opened_at(self.record["file"])

    @property
    def started_at(self) -> str:
        return str(self.record.get("started_at") or self.opened_at)

    def is_in(self, period: Period) -> bool:
        return period.overlaps(self.started_at, str(self.record.get("ts") or self.started_at))

    def path(self) -> Path:
        """Return the file, once its hash is checked. Raises `AuditError` if it is gone, or not as it was sealed."""
        name: str = self.record["file"]
        if self.is_dropped:
            raise AuditError(f"{name} was dropped, to keep under recording.max_disk_mb")
        if "sha256" in self.record:
            return files.checked_recording(self.folder, name, self.record["sha256"])
        return self.folder / (name if (self.folder / name).exists() else name + files.UNSEALED)


def newest_first(log_path: Path) -> Iterator[Entry]:
    """Yield every recording that a log names or has yet to. Raises `AuditError` if the log cannot be read."""
    log_path = log_path.resolve()
    folder, dropped = files.folder_of(log_path), set[str]()
    unsealed = set[str]()
    for name in reversed(without_record(log_path, files.marked_unsealed(folder))):
        try:
            yield Entry(folder, unsealed_record(folder, name))
            unsealed.add(name)
        except AuditError:  # it was sealed just now, and so is in the log
            continue
    for record in newest_records(log_path, files.RECORDING, files.DROPPED):
        dropped.update(dropped_by(record))
        if files.is_recording_name(name := str(record.get("file"))) and name not in unsealed:
            yield Entry(folder, record, name in dropped)
            dropped.discard(name)
