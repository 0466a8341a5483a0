"""The folder that outlives a guard, locked so that one guard owns one arm."""

import fcntl
import itertools
from pathlib import Path
from typing import Self

from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import AUDIT_FILE, LATCH_FILE, state_root


class FolderInUse(ArmguardError):
    """Another running guard holds the folder."""


class StateFolder:
    """Holds a state folder until it is closed or the process ends, however it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self.path / "guard.lock").open("a")
        except OSError as error:
            raise ArmguardError(f"cannot use the state folder {self.path}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FolderInUse(
                f"another guard holds the state folder {self.path}. Stop it or, for another arm, name another folder"
            ) from None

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

    def close(self) -> None:
        self._lock.close()
