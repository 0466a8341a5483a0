"""The guard's side of the folder: it opens recordings, ties them to the chain, and keeps them under the cap.

One thread uses it. A file is sealed or dropped only after the log's record of that is on disk, so no crash can make
a sound folder fail verification.
"""

import contextlib
import os
import secrets
import shutil
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.log import RESERVE_BYTES, AuditLog
from armguard_mcp.audit.recordings import files
from armguard_mcp.audit.recordings.inventory import without_record
from armguard_mcp.audit.recordings.reader import unsealed_record
from armguard_mcp.audit.recordings.setups import keep_setup
from armguard_mcp.audit.recordings.writer import RecordingWriter
from armguard_mcp.model.urdf import Urdf
from armguard_mcp.policy import Policy

#: Free space that recordings leave to the log, without which nothing moves.
LEAST_FREE_BYTES = 4 * RESERVE_BYTES
FLUSH_S = 0.25
_PICTURES_SHARE = 0.25
_DROPS_PER_RECORD = 200


class OpenRecording:
    """A file that is being written. After a failure it takes no more, and `failure` says why."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        _require_room(folder)
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")[:-3]
        self._stem, self._most_bytes = f"{stamp}Z-{secrets.token_hex(3)}", most_bytes
        self.path = folder / f"{self._stem}{files.PICTURES_ONLY}{files.UNSEALED}"
        self._file = os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        self.writer = RecordingWriter(self._file)
        self.opened_s = self._flushed_s = time.monotonic()
        self.pictures = 0
        self.failure: str | None = None

    @property
    def size_bytes(self) -> int:
        return self._file.tell()

    def hold_execution(self) -> None:
        """Give the file the name of one that has more than pictures."""
        self.path = self.path.rename(self.path.with_name(f"{self._stem}.mcap{files.UNSEALED}"))

    def write(self, add: Callable[[RecordingWriter], None], *, flush: bool = False) -> None:
        if self.failure:
            return
        try:
            add(self.writer)
            if flush or time.monotonic() > self._flushed_s + FLUSH_S:
                self.writer.flush()
                self._flushed_s = time.monotonic()
                _require_room(self.path.parent)
                if self.size_bytes > self._most_bytes:
                    self.failure = "it grew past recording.max_disk_mb"
        except (OSError, AuditError) as error:
            self.failure = files.reason_of(error)

    def close(self) -> None:
        try:
            with self._file:
                self.writer.finish()
                self._file.flush()
                os.fsync(self._file.fileno())
        except OSError as error:
            self.failure = self.failure or files.reason_of(error)


class Archive:
    """Its methods raise `OSError` or `AuditError` if the disk refuses."""

    def __init__(self, audit: AuditLog, cap_bytes: int) -> None:
        self._audit, self._cap_bytes = audit, cap_bytes
        self._folder = files.folder_of(audit.path)
        # Oldest first, by whether they hold only pictures.
        self._kept: dict[bool, deque[tuple[str, int]]] = {False: deque(), True: deque()}
        self._bytes = {False: 0, True: 0}
        self._setup: tuple[Policy, Urdf] | None = None
        self._setup_hash: str | None = None

    def use(self, policy: Policy, urdf: Urdf) -> None:
        """Keep the setup that executions run under from now on. This comes before any other call."""
        is_first, self._setup, self._setup_hash = self._setup is None, (policy, urdf), None
        if is_first:
            self._recover()
        self.setup_hash()

    def setup_hash(self) -> str:
        """Return the present setup's hash, once its files are in the folder and the log names it."""
        assert self._setup
        if not (self._setup_hash and (self._folder / f"{self._setup_hash}.json").exists()):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            _require_room(self._folder)
            self._setup_hash = keep_setup(self._folder, *self._setup)
            _sync(self._folder)
            self._audit.record(files.SETUP, setup_hash=self._setup_hash)
        return self._setup_hash

    def open(self) -> OpenRecording:
        if problem := self._audit.problem:  # the file could not be sealed, and so never be dropped
            raise AuditError(problem)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return OpenRecording(self._folder, self._cap_bytes)

    def seal(self, recording: OpenRecording, **fields: object) -> None:
        """Close a recording, and put its hash on record with these fields."""
        recording.close()
        fields |= {"pictures": recording.pictures} | ({"unfinished": recording.failure} if recording.failure else {})
        self._tie(recording.path, fields)
        self._drop_oldest()

    def _recover(self) -> None:
        """Take stock of the folder, and seal what the last guard left open."""
        if not self._folder.is_dir():
            return
        marked = files.marked_unsealed(self._folder)
        unsealed = without_record(self._audit.path, marked)
        for name in set(marked).difference(unsealed):  # a crash came between its record and its name
            (self._folder / f"{name}{files.UNSEALED}").rename(self._folder / name)
        for path in sorted(self._folder.iterdir()):
            if files.is_recording_name(path.name):
                self._count(path.name, path.stat().st_size)
        for name in unsealed:
            fields = unsealed_record(self._folder, name) | {"unfinished": "the guard ended while it was written"}
            self._tie(self._folder / f"{name}{files.UNSEALED}", fields)
        self._drop_oldest()

    def _tie(self, path: Path, fields: dict[str, object]) -> None:
        name, size_bytes = path.name.removesuffix(files.UNSEALED), path.stat().st_size
        for each in (path, self._folder):
            _sync(each)
        self._audit.record_durably(
            files.RECORDING, **{"file": name, **fields, "bytes": size_bytes, "sha256": files.sha256_of(path)}
        )
        path.rename(self._folder / name)
        self._count(name, size_bytes)

    def _count(self, name: str, size_bytes: int) -> None:
        only_pictures = name.endswith(files.PICTURES_ONLY)
        self._kept[only_pictures].append((name, size_bytes))
        self._bytes[only_pictures] += size_bytes

    def _drop_oldest(self) -> None:
        while sum(self._bytes.values()) > self._cap_bytes:
            names: list[str] = []
            while sum(self._bytes.values()) > self._cap_bytes and len(names) < _DROPS_PER_RECORD:
                names.append(self._take_oldest())
            # A file that someone else has removed must go on failing verification.
            if names := [name for name in names if (self._folder / name).exists()]:
                self._audit.record_durably(files.DROPPED, files=names)
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    (self._folder / name).unlink()

    def _take_oldest(self) -> str:
        """Pictures cost an agent nothing, so past their share they go first, and cannot push motions out."""
        only_pictures = self._bytes[True] > _PICTURES_SHARE * self._cap_bytes
        if not only_pictures:
            only_pictures = min((kept[0], kind) for kind, kept in self._kept.items() if kept)[1]
        name, size_bytes = self._kept[only_pictures].popleft()
        self._bytes[only_pictures] -= size_bytes
        return name


def _require_room(folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < LEAST_FREE_BYTES:
        raise AuditError(f"the disk has under {LEAST_FREE_BYTES >> 20} MiB free, which is left to the audit log")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
