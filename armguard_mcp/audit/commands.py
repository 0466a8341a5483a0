"""`armguard audit show`, `summary` and `verify`. Nothing read from a log reaches the terminal unescaped."""

from __future__ import annotations

import json
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from armguard_mcp.audit import chain
from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.reading import read_backwards, read_lines
from armguard_mcp.audit.recordings.inventory import FilesReport
from armguard_mcp.audit.selection import Period, by_caller
from armguard_mcp.audit.summary import summarise
from armguard_mcp.audit.verification import verify

_NOT_LISTED = frozenset({"seq", "ts", "event", "format", "prev", "hash"})
_FAULTS_LISTED = 20
_ALL_TIME = Period()
_encode = json.JSONEncoder(ensure_ascii=False).encode


def show(
    path: Path,
    last: int | None,
    as_json: bool,
    period: Period = _ALL_TIME,
    tools: Sequence[str] = (),
    client: str | None = None,
) -> int:
    """Print the records that match, or the `last` of them. Return the exit status: 0, or 2 if the log is unreadable."""
    lines: Iterable[bytes]
    try:
        if tools or client:
            lines = filter(period.holds, by_caller((line for _, _, line in read_lines(path)), list(tools), client))
            lines = lines if last is None else deque(lines, maxlen=max(0, last))
        elif last is not None:
            whole = (line for line in read_backwards(path) if period.holds(line) and line.rstrip().endswith(b"}"))
            lines = reversed(list(islice(whole, max(0, last))))
        else:
            lines = _pointing_out_damage(path, period)
        shown = 0
        for record in filter(None, map(chain.parse, lines)):
            print(json.dumps(record) if as_json else _describe(record))
            shown += 1
        sys.stdout.flush()
        if not shown and (tools or client or period != _ALL_TIME):
            print("No record matches. `armguard audit summary` names the log's times and clients.", file=sys.stderr)
    except AuditError as error:
        return _unreadable(error)
    except BrokenPipeError:  # A reader such as `head` has had enough. Python would fail again on its flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def summary_command(path: Path, period: Period) -> int:
    """Print what happened, in a screen. Return the exit status: 0, or 2 if the log is unreadable."""
    try:
        for line in summarise(path, period):
            print(harmless(line))
    except AuditError as error:
        return _unreadable(error)
    return 0


def verify_command(path: Path, *, log_only: bool = False) -> int:
    """Check a log and print the result. Return the exit status: 0 if sound, 1 if not, 2 if it is unreadable."""
    try:
        report = verify(path, log_only=log_only)
    except AuditError as error:
        return _unreadable(error)
    if (bad := report.first_bad) is not None:
        print(harmless(f"FAILED at record {bad.seq} ({bad.file}, line {bad.line}): {bad.reason}"))
        print(f"{report.records} chained record(s) before it are sound.")
    elif faults := report.files.faults:
        for seq, reason in faults[:_FAULTS_LISTED]:
            print(harmless(f"FAILED at the file that record {seq} names: {reason}"))
        print(f"{len(faults)} file(s) in all are not as recorded. The {report.records} chained record(s) are sound.")
    elif report.records:
        print(f"OK: {report.records} chained record(s), ending with record {report.last_seq}.")
        print(f"Last hash: {report.last_hash}")
    else:
        print("Nothing to verify: the log has no chained records.")
    if report.unchained_records:
        print(f"{report.unchained_records} unchained record(s) come first. Nothing shows whether they were edited.")
    if report.torn_lines:
        print(f"{report.torn_lines} line(s) were torn by a crash, and are kept.")
    if report.lost_records:
        print(f"{report.lost_records} record(s) were dropped while the disk refused them.")
    _print_files(report.files)
    return 0 if report.ok else 1


def _print_files(report: FilesReport) -> None:
    for count, text in (
        (report.sound + report.setups, f"{report.sound} recording(s) and {report.setups} setup(s) match their hashes."),
        (report.dropped, f"{report.dropped} recording(s) were dropped by the guard, to keep under its cap."),
        (report.failed, f"{report.failed} recording(s) could not be written, as the log says."),
        (report.unsealed, f"{report.unsealed} recording(s) have no hash yet: the guard is writing them, or crashed."),
        (report.unknown, f"{report.unknown} recording(s) in the folder are not this log's, and nothing reads them."),
    ):
        if count:
            print(text)


def _pointing_out_damage(path: Path, period: Period) -> Iterator[bytes]:
    for file, number, line in read_lines(path):
        if not period.holds(line):
            continue
        if chain.links(line) or chain.parse(line):
            yield line
        elif line.strip():
            print(harmless(f"{file.name}:{number}: not a record: {line[:80]!r}"), file=sys.stderr)


def _describe(record: Mapping[str, object]) -> str:
    columns = [f"{record['seq']:>6}", str(record.get("ts", "-")), str(record.get("event", "-"))]
    # Values stay quoted as JSON, so that an agent's text cannot pose as another field.
    columns += [f"{name}={_encode(value)}" for name, value in record.items() if name not in _NOT_LISTED]
    return harmless(" ".join(columns))


def harmless(text: str) -> str:
    """Spell out control and direction characters, and those that the terminal lacks."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _unreadable(error: AuditError) -> int:
    print(harmless(f"armguard: {error}"), file=sys.stderr)
    return 2
