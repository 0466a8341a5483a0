"""Makes standard error lose text when nobody reads it. A write that waited would freeze whatever watches the arm."""

import contextlib
import io
import os
import stat
import sys
from typing import Any


class _Lossy(io.RawIOBase):
    def __init__(self) -> None:
        self._lost_bytes = 0

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        written = 0
        with contextlib.suppress(OSError):
            if self._lost_bytes:
                os.write(2, b"\nWARNING %d bytes were dropped here, because nobody read them\n" % self._lost_bytes)
                self._lost_bytes = 0
            written = os.write(2, data)
        self._lost_bytes += len(data) - written
        return len(data)


def never_wait() -> None:
    """Call it before logging is set up. It covers native libraries and child processes too."""
    try:
        if stat.S_ISREG(os.fstat(2).st_mode):
            return
        terminal = os.isatty(2)
    except OSError:
        return
    try:
        # Opened afresh, so that the shell and the others who share it keep their blocking writes.
        own = os.open(os.ttyname(2) if terminal else "/proc/self/fd/2", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
        os.dup2(own, 2)
        os.close(own)
    except OSError:  # a socket, which is what Node.js gives its children, cannot be opened again
        if not terminal:
            os.set_blocking(2, False)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(_Lossy()), errors="backslashreplace", line_buffering=True)
