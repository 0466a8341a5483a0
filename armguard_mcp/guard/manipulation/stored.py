"""A small JSON file in the state folder, written off the guard's loop."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.latch import replace_durably

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=BaseModel)


class StoredFile:
    """With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._writer = path, ThreadPoolExecutor(1, thread_name_prefix="state-writer")

    def read(self, empty: M, advice: str) -> M:
        """Return what the file holds, or `empty` if there is none. A damaged one is an error, with this advice."""
        try:
            return empty.model_validate_json(self._path.read_bytes()) if self._path and self._path.exists() else empty
        except (OSError, ValidationError):
            raise ArmguardError(f"cannot read {self._path}. {advice}") from None

    def write(self, content: BaseModel) -> None:
        if self._path:
            self._writer.submit(_replace, self._path, content.model_dump_json().encode())

    def close(self) -> None:
        self._writer.shutdown()


def _replace(path: Path, content: bytes) -> None:
    try:
        replace_durably(path, content)
    except OSError as error:
        logger.error("cannot write %s, so a restart would lose what it should hold: %s", path, error.strerror)
