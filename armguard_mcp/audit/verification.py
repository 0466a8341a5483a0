"""Check a log's hash chain from its first record to its head, and the files whose hashes it holds."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from armguard_mcp.audit import chain
from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.head import Head, head_path, read_head
from armguard_mcp.audit.reading import read_lines
from armguard_mcp.audit.recordings.inventory import EVENTS, FilesReport, Inventory

_Line = tuple[Path, int, bytes]


@dataclass(frozen=True)
class BadRecord:
    """The first place where a log is not as it was written.

    Attributes:
        file: The file that holds the place.
        line: Its line, counting from 1.
        seq: The `seq` due there: one more than that of the last sound record.
        reason: What is wrong.
    """

    file: Path
    line: int
    seq: int
    reason: str


@dataclass
class Report:
    """What `verify` found. The counts cover the log up to the first bad record.

    Attributes:
        records: Chained records found sound.
        unchained_records: Records of armguard-mcp 0.1 ahead of the chain, which nothing protects.
        torn_lines: Lines that a crash left unfinished.
        lost_records: Records that the log says it dropped while the disk refused them.
        last_seq: The `seq` of the last sound record, or 0.
        last_hash: Its hash, which vouches for every chained record before it.
        first_bad: The first fault in the log, if there is one.
        files: What was found of the recordings and setups that the sound records name.
    """

    records: int = 0
    unchained_records: int = 0
    torn_lines: int = 0
    lost_records: int = 0
    last_seq: int = 0
    last_hash: str | None = None
    first_bad: BadRecord | None = None
    files: FilesReport = field(default_factory=FilesReport)

    @property
    def ok(self) -> bool:
        """Whether no sign of tampering was found."""
        return self.first_bad is None and not self.files.faults


def verify(path: Path, *, log_only: bool = False) -> Report:
    """Check a log with its rotated files, its head and, unless `log_only`, its recordings. A guard may be writing.

    Raises:
        AuditError: There is no such log, or it cannot be read.
    """
    path = Path(os.path.realpath(path))
    try:
        head = read_head(path)  # Read first, so that a log that grows meanwhile still holds the head's record.
    except OSError as error:
        raise AuditError(f"cannot read {head_path(path)}: {error.strerror or error}") from error
    inventory = Inventory(path)
    walk = _Walk(path, head, inventory)
    for line in read_lines(path):
        if not walk.step(line):
            break
    else:
        walk.finish()
    report = walk.summary()
    if not log_only and report.first_bad is None:  # past a break in the chain, drops are unknown
        report.files = inventory.check(report.last_seq)
    return report


class _Walk:
    """Follows the chain line by line. Lines off the chain pass only if the next record on it vouches for them."""

    def __init__(self, path: Path, head: Head | None, inventory: Inventory) -> None:
        self._report = Report()
        self._inventory = inventory
        self._path = path
        self._head = head
        self._head_seen = head is not None and head.digest == chain.GENESIS
        self._digest = chain.GENESIS
        self._last_sound: _Line = (path, 0, b"")
        self._gap: chain.Gap | None = None
        self._gap_start: _Line | None = None
        self._suspect: _Line | None = None

    def step(self, line: _Line) -> bool:
        """Take in a line, and say whether the log can still be sound."""
        text = line[2]
        links = chain.links(text)
        if links is None or links[0] != self._digest:
            return self._off_chain(line, sealed=links is not None)
        event = chain.time_and_event(text)[1]
        if (self._gap is not None or event.startswith(b"audit_")) and not self._accounts_for_gap(line):
            return False
        if event in EVENTS and (record := chain.parse(text)):
            self._inventory.take(record)
        self._digest = links[1]
        self._last_sound = line
        self._report.records += 1
        if self._head is not None and self._digest == self._head.digest:
            self._head_seen = True
        return True

    def finish(self) -> None:
        """Judge the end of the log against the head."""
        file, number, _ = self._last_sound
        end = self._suspect or (file, number + 1, b"")
        if self._suspect is not None and self._gap is not None and not self._gap.torn and self._report.records:
            self._fail(end, _diagnose(end[2]))
        elif self._head is not None and not self._head_seen:
            if self._suspect is not None and self._suspect[2].endswith(b"\n"):
                self._fail(end, _diagnose(end[2]))
            else:
                self._fail(end, f"the log was cut short or rewritten: it lacks record {self._head.seq}, its head")
        elif self._head is None and self._report.records:
            self._fail(end, f"{head_path(self._path).name} is missing or garbled, so the end may have been cut off")
        elif self._suspect is not None and not self._report.records and not _could_be_torn_unchained(end[2]):
            self._fail(end, _diagnose(end[2]))
        elif self._suspect is not None:
            self._report.torn_lines += 1

    def summary(self) -> Report:
        """Return the report."""
        self._report.last_seq = self._last_seq()
        self._report.last_hash = self._digest.decode() if self._report.records else None
        return self._report

    def _off_chain(self, line: _Line, sealed: bool) -> bool:
        if self._gap is None:
            self._gap, self._gap_start = chain.Gap(), line
        self._gap.add(line[2])
        if not self._report.records and not sealed:
            record = chain.parse(line[2])
            if record is not None and not {"prev", "hash"} & record.keys():
                self._report.unchained_records += 1
                self._last_sound, self._suspect = line, None
            elif line[2].strip():
                self._suspect = self._suspect or line
            return True
        self._suspect = self._suspect or line
        return self._gap.torn or self._fail(self._suspect, _diagnose(self._suspect[2]))

    def _accounts_for_gap(self, line: _Line) -> bool:
        """Check a record that follows lines off the chain, or that may speak of such lines."""
        record = chain.parse(line[2]) or {}
        event, gap = record.get("event"), self._gap or chain.Gap()
        place = self._suspect or self._gap_start or line
        if event == chain.CHAIN_START:
            if self._report.records or record.get("unchained_bytes") != gap.size:
                return self._fail(line, "the unchained records ahead of this one were changed")
        elif event == chain.TORN:
            if any(record.get(name) != value for name, value in gap.fingerprint().items()):
                return self._fail(place, "a torn line here was changed or removed")
            self._report.torn_lines += 1
        elif event == chain.DAMAGE:
            return self._fail(place, f"the guard found damage here: {record.get('reason')}")
        elif gap.size:
            return self._fail(place, "this line was inserted")
        elif event == chain.LOST and isinstance(record.get("count"), int):
            self._report.lost_records += record["count"]
        self._gap = self._gap_start = self._suspect = None
        return True

    def _fail(self, line: _Line, reason: str) -> bool:
        self._report.first_bad = BadRecord(line[0], line[1], self._last_seq() + 1, reason)
        return False

    def _last_seq(self) -> int:
        return chain.seq_of(self._last_sound[2]) or 0


def _could_be_torn(text: bytes) -> bool:
    gap = chain.Gap()
    gap.add(text)
    return gap.torn


def _could_be_torn_unchained(text: bytes) -> bool:
    """armguard-mcp 0.1 wrote straight on after a torn line, so that one can end like any other."""
    return _could_be_torn(text) or (text.startswith(b'{"seq":') and b'"hash":' not in text)


def _diagnose(text: bytes) -> str:
    """Say what is wrong with the first line that is off the chain."""
    if chain.links(text) is not None:
        return f"record {chain.seq_of(text)} stands here: records were removed, repeated or reordered"
    if text.endswith(b"\r\n") and chain.links(text[:-2] + b"\n") is not None:
        return "the line ends were changed to CRLF; verify a byte-for-byte copy"
    if _could_be_torn(text):
        return "the line is cut short, and the chain does not go on from the record before it"
    return "the line does not match its hash: it was edited or inserted"
