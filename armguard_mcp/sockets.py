"""Owner-only Unix sockets in a state folder. Only the standard library is used, for the stdio wrapper's sake."""

import contextlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from armguard_mcp.errors import ArmguardError

_MAX_ADDRESS_BYTES = 100
CONNECT_S = 1.0


class NotAccepting(ArmguardError):
    """A process listens on the socket, but its backlog is full."""


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's address is far shorter than a path may be, so a deep folder is reached through a descriptor."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def connect(path: Path, timeout_s: float = CONNECT_S) -> socket.socket | None:
    """Return a blocking connection, or None if nothing listens there."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)  # or a frozen listener with a full backlog would hold this call for good
        try:
            with _address(path) as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, FileNotFoundError | NotADirectoryError | ConnectionRefusedError):
                return None
            if not isinstance(error, BlockingIOError):
                raise ArmguardError(f"cannot connect to {path}: {error.strerror}") from None
            if time.monotonic() >= deadline_s:
                raise NotAccepting(f"the process behind {path} takes no connections: it may be frozen") from None
            time.sleep(0.002)
        else:
            connection.setblocking(True)
            return connection


def is_served(path: Path) -> bool:
    """Return at once whether a process listens there, frozen or not."""
    try:
        if connection := connect(path, timeout_s=0):
            connection.close()
    except NotAccepting:
        return True
    return connection is not None


def identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode of a file, or None if it is gone."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


@contextlib.contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """Listen on a socket that only this account can open, and remove it afterwards."""
    if is_served(path):
        raise ArmguardError(f"another process already serves {path}")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.is_socket():
                path.unlink()
            with _address(path) as address:
                listener.bind(address)
            path.chmod(0o600)  # nobody can connect before listen()
            listener.listen()
        except OSError as error:
            raise ArmguardError(f"cannot listen on {path}: {error.strerror}") from None
        ours = identity(path)
        try:
            yield listener
        finally:
            if identity(path) == ours:
                path.unlink(missing_ok=True)
