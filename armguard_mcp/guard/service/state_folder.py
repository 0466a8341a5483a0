"""The folder that outlives a guard, locked so that one guard owns one arm."""

import fcntl
import itertools
import os
from pathlib import Path
from typing import Self, TextIO

from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import AUDIT_FILE, LATCH_FILE, state_root
from armguard_mcp.sockets import identity

_LOCK_FILE = "guard.lock"
_MOVED_FILE = "moved_objects.json"
_DECLARED_FILE = "declared_objects.json"
_HITS_FILE = "collisions.json"
_UPRIGHT_FILE = "load.json"


class FolderInUse(ArmguardError):
    """Another running guard holds the folder."""


class StateFolder:
    """Holds a state folder until it is closed or the process ends, however it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._lock: TextIO | None = None
        self._locked: tuple[int, int] | None = None
        self.take()

    def is_held(self) -> bool:
        """Return whether the folder at the path is still the one that was locked."""
        return identity(self.path / _LOCK_FILE) == self._locked

    def take(self) -> None:
        """Make the folder if need be, and lock it."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self.path / _LOCK_FILE).open("a")
        except OSError as error:
            raise ArmguardError(f"cannot use the state folder {self.path}: {error.strerror}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise FolderInUse(
                f"another guard holds the state folder {self.path}. Stop it or, for another arm, name another folder"
            ) from None
        self.close()
        found = os.fstat(lock.fileno())
        self._lock, self._locked = lock, (found.st_dev, found.st_ino)

    @classmethod
    def first_free_embedded(cls) -> Self:
        """Take the first default folder that no other embedded run holds."""
        numbers = itertools.count(1)
        while True:
            try:
                return cls(state_root() / f"embedded-{next(numbers)}")
            except FolderInUse:
                continue

    @property
    def latch_file(self) -> Path:
        return self.path / LATCH_FILE

    @property
    def audit_file(self) -> Path:
        return self.path / AUDIT_FILE

    @property
    def moved_file(self) -> Path:
        return self.path / _MOVED_FILE

    @property
    def declared_file(self) -> Path:
        return self.path / _DECLARED_FILE

    @property
    def hits_file(self) -> Path:
        return self.path / _HITS_FILE

    @property
    def upright_file(self) -> Path:
        return self.path / _UPRIGHT_FILE

    def close(self) -> None:
        if self._lock:
            self._lock.close()
