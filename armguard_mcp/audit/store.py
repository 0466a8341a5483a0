"""The log's files: locking, durable appends and rotation. One thread at a time may use a `Store`."""

from __future__ import annotations

import fcntl
import math
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from armguard_mcp.audit import chain
from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.head import Head, head_path, write_head
from armguard_mcp.audit.reading import rotated_path
from armguard_mcp.audit.recovery import line_end_for, recover


class Store:
    """Appends batches of records so that each is on disk whole or not at all.

    The head is updated only after the log is synced. It may lag after a crash, but is never ahead.

    Attributes:
        head: The last record on disk.
        finding: What opening the log found, which must be the first record appended.
    """

    def __init__(self, path: Path, rotate_bytes: int) -> None:
        self._path = path
        self._rotate_bytes = rotate_bytes
        self._unfinished = False
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as undo:
            self._log = _open(path, os.O_APPEND)
            undo.callback(os.close, self._log)
            had_head = head_path(path).exists()
            self._head_file = _open_locked(head_path(path))
            undo.callback(os.close, self._head_file)
            with ExitStack() as refusal:
                if not had_head:  # Leave nothing beside a file that turns out not to be a log.
                    refusal.callback(head_path(path).unlink)
                recovery = recover(path)
                refusal.pop_all()
            self.head, self.finding, self._line_end = recovery.head, recovery.finding, recovery.line_end
            self._size = os.fstat(self._log).st_size
            if self.head.digest == chain.GENESIS and self.head.rotated == 0:
                write_head(self._head_file, self.head)
                os.fsync(self._head_file)
            for descriptor in (self._log, self._head_file):
                with suppress(PermissionError):  # Only the owner can, and another owner chose the mode.
                    os.fchmod(descriptor, 0o600)
            self._sync_folder()
            undo.pop_all()

    def reattach(self) -> bool:
        """Reopen the files if something else moved, removed or changed them, and say whether it did.

        Without this, records would go on into a deleted file and count as safe.
        """
        self._undo_unfinished()
        head_in_place = _in_place(self._head_file, head_path(self._path))
        if head_in_place and _in_place(self._log, self._path) and os.fstat(self._log).st_size == self._size:
            return False
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not head_in_place:
            old, self._head_file = self._head_file, _open_locked(head_path(self._path))
            os.close(old)
        self._reopen_log()
        return True

    def append(self, bodies: Sequence[bytes], last_seq: int) -> None:
        """Chain JSON objects onto the log and sync them. After an `OSError`, the same call can be made again."""
        self._undo_unfinished()
        if self._rotate_bytes <= self._size == self.head.offset and self.head.digest != chain.GENESIS:
            self._rotate()
        digest, lines = self.head.digest, [self._line_end]
        for body in bodies:
            line, digest = chain.seal(body, digest)
            lines.append(line)
        data = memoryview(b"".join(lines))
        head = Head(last_seq, digest, self.head.rotated, self._size + len(data))
        self._unfinished = True
        try:
            while data:
                data = data[os.write(self._log, data) :]
            os.fsync(self._log)
            write_head(self._head_file, head)
        except OSError:
            self._undo_unfinished()
            raise
        self.head, self._size, self._line_end, self._unfinished = head, head.offset, b"", False

    def free_bytes(self) -> float:
        """Return the space left on the log's disk: infinite if the file system does not say."""
        with suppress(OSError):
            if (disk := os.fstatvfs(self._log)).f_blocks:
                return disk.f_bavail * disk.f_frsize
        return math.inf

    def sync_head(self) -> None:
        """Make the head outlast a power cut. No one waits for this, as a head that lags is still true."""
        with suppress(OSError):
            os.fsync(self._head_file)

    def close(self) -> None:
        """Close the files, which releases the lock."""
        os.close(self._log)
        os.close(self._head_file)

    def _undo_unfinished(self) -> None:
        if self._unfinished:
            os.ftruncate(self._log, min(self._size, os.fstat(self._log).st_size))
            self._unfinished = False

    def _rotate(self) -> None:
        write_head(self._head_file, self.head)
        os.fsync(self._head_file)
        number = self.head.rotated + 1
        while rotated_path(self._path, number).exists():
            number += 1
        rotated = rotated_path(self._path, number)
        self._path.rename(rotated)
        try:
            self._reopen_log()
        except OSError:
            rotated.rename(self._path)
            raise
        self.head = replace(self.head, rotated=number, offset=0)

    def _reopen_log(self) -> None:
        with ExitStack() as undo:
            log = _open(self._path, os.O_APPEND)
            undo.callback(os.close, log)
            self._sync_folder()
            self._size, self._line_end = os.fstat(log).st_size, line_end_for(self._path)
            undo.pop_all()
        os.close(self._log)
        self._log = log

    def _sync_folder(self) -> None:
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _open(path: Path, flags: int) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise AuditError(f"cannot keep an audit log in {path}: it is not a regular file")
    return descriptor


def _open_locked(path: Path) -> int:
    descriptor = _open(path, 0)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise AuditError(f"the audit log {path.with_suffix('')} is in use by another guard") from None
        raise
    return descriptor


def _in_place(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
