"""Stream a log, oldest file first, in flat memory. It may be in use meanwhile."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from armguard_mcp.audit import chain
from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.head import head_path

# Longer than any record that `bounding` lets through. A longer line is read in pieces, none of which is a record.
MAX_LINE_BYTES = 4 << 20
_BLOCK_BYTES = 256 << 10


def rotated_path(path: Path, number: int) -> Path:
    """Return the name of the `number`th file rotated out of a log, counting from 1."""
    return path.with_name(f"{path.name}.{number:06d}")


def rotated_numbers(path: Path) -> list[int]:
    """Return the numbers of a log's rotated files, oldest first."""
    # The leading zero keeps out dated copies such as `audit.jsonl.202601`.
    pattern = re.compile(re.escape(path.name) + r"\.(0[0-9]{5})")
    return sorted(int(match[1]) for file in path.parent.iterdir() if (match := pattern.fullmatch(file.name)))


def lines_of(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines from a file's current position, with their line ends."""
    while line := file.readline(MAX_LINE_BYTES):
        yield line
        if len(line) < MAX_LINE_BYTES and not line.endswith(b"\n"):
            return  # The rest of a line that is being written must not come back as a line of its own.


def read_lines(path: Path) -> Iterator[tuple[Path, int, bytes]]:
    """Yield the file, line number and bytes of every line of a log.

    Raises:
        AuditError: There is no such log, or it cannot be read.
    """
    with _files_of(path) as files:
        for name, open_file in files:
            with open_file() as file:
                for number, line in enumerate(lines_of(file), 1):
                    yield name, number, line


def read_backwards(path: Path) -> Iterator[bytes]:
    """Yield a log's lines, newest first and without their line ends. It raises as `read_lines` does."""
    with _files_of(path) as files:
        for _, open_file in reversed(files):
            with open_file() as file:
                end, start_of_line = file.seek(0, os.SEEK_END), b""
                while end:
                    start = file.seek(max(0, end - _BLOCK_BYTES))
                    start_of_line, *lines = (file.read(end - start) + start_of_line[:MAX_LINE_BYTES]).split(b"\n")
                    yield from reversed(lines)
                    end = start
                yield start_of_line


def newest_records(path: Path, *events: str) -> Iterator[dict[str, Any]]:
    """Yield the records of some events, newest first. It raises as `read_lines` does."""
    wanted = {event.encode() for event in events}
    for line in read_backwards(path):
        if chain.time_and_event(line)[1] in wanted and (record := chain.parse(line)) is not None:
            yield record


@contextmanager
def _files_of(path: Path) -> Iterator[list[tuple[Path, Callable[[], BinaryIO]]]]:
    """List a log's files, oldest first, each with a function that opens it."""
    path = Path(os.path.realpath(path))
    try:
        with ExitStack() as stack:
            # Opened before the folder is listed, so that a rotation meanwhile neither hides nor repeats a file.
            try:
                current = stack.enter_context(path.open("rb"))
            except FileNotFoundError:
                if not head_path(path).exists() and not rotated_numbers(path):
                    raise
                current = None
            files: list[tuple[Path, Callable[[], BinaryIO]]] = []
            for older in (rotated_path(path, number) for number in rotated_numbers(path)):
                if current is not None and os.path.samestat(older.stat(), os.fstat(current.fileno())):
                    break
                files.append((older, partial(_open, older)))
            yield files if current is None else [*files, (path, lambda: current)]
    except OSError as error:
        raise AuditError(f"cannot read the audit log {path}: {error.strerror or error}") from error


def _open(path: Path) -> BinaryIO:
    return path.open("rb", _BLOCK_BYTES)


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """Yield every record of a log, without checking the chain. Torn lines are passed over.

    Raises:
        AuditError: There is no such log, or it cannot be read.
    """
    for _, _, line in read_lines(path):
        if (record := chain.parse(line)) is not None:
            yield record
