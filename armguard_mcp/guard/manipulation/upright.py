"""Which way was up when the load was picked. Neither a second grasp nor a restart makes a tilted load upright."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from armguard_mcp.guard.manipulation.stored import StoredFile


class _Stored(BaseModel):
    format: Literal[1] = 1
    up: tuple[float, ...] | None = None


class Upright:
    """`up` is in the TCP's frame, and None while the hand is empty."""

    def __init__(self, path: Path) -> None:
        self._file = StoredFile(path)
        self.up = self._file.read(_Stored(), "Empty the hand, then delete the file").up

    def set(self, up: tuple[float, ...] | None) -> None:
        if up != self.up:
            self.up = up
            self._file.write(_Stored(up=up))

    def close(self) -> None:
        self._file.close()
