"""One line of the log: a JSON object that ends with its format, the hash before it and its own hash.

The hash covers the line's bytes, not its meaning, so checking one needs no JSON parser and no canonical form.
"""

from __future__ import annotations

import json
import re
from hashlib import sha256
from typing import Any

FORMAT = 1
GENESIS = b"0" * 64

# A start appends this to a line that a crash left open. A bare newline could make a half-written line look whole.
TORN_END = b" <torn>\n"

# The events that the log writes about itself.
CHAIN_START = "audit_chain_start"
TORN = "audit_torn_line"
DAMAGE = "audit_damage"
LOST = "audit_records_lost"
OMITTED = "audit_records_omitted"
COMMIT_FAILED = "audit_commit_failed"

_TRAILER = len(b',"hash":""}\n') + 64
_OPENING = re.compile(rb'\{"seq":\d+,"ts":"([-\dT:.]{23}Z)","event":"(\w+)"')
_decode = json.JSONDecoder(parse_constant=str).decode


def trailer(digest: bytes) -> bytes:
    """Return the bytes that end the line with this hash."""
    return b',"hash":"%b"}\n' % digest


def seal(body: bytes, previous: bytes) -> tuple[bytes, bytes]:
    """Chain a JSON object to the hash before it, and return the line and its hash."""
    covered = b'%b,"format":%d,"prev":"%b"' % (body[:-1], FORMAT, previous)
    digest = sha256(covered).hexdigest().encode()
    return covered + trailer(digest), digest


def links(line: bytes) -> tuple[bytes, bytes] | None:
    """Return a line's previous and own hash, or None if the line is not as it was sealed."""
    covered = line[:-_TRAILER]
    digest = sha256(covered).hexdigest().encode()
    return (covered[-65:-1], digest) if line.endswith(trailer(digest)) else None


def parse(line: bytes) -> dict[str, Any] | None:
    """Return the record on a line, chained or not, or None if there is none."""
    try:
        record = _decode(line.decode())
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and type(record.get("seq")) is int else None


def time_and_event(line: bytes) -> tuple[bytes, bytes]:
    """Return a record's `ts` and `event` without parsing the rest, or two blanks if the line does not open as one."""
    found = _OPENING.match(line)
    return (found[1], found[2]) if found else (b"", b"")


def seq_of(line: bytes) -> int | None:
    """Return the `seq` of the record on a line."""
    record = parse(line)
    return None if record is None else int(record["seq"])


class Gap:
    """A run of lines that are not part of the chain."""

    def __init__(self) -> None:
        self.size = 0
        self.lines = 0
        self.torn = True
        self._zeroed = False
        self._digest = sha256()

    def add(self, line: bytes) -> None:
        """Take in a line, and note in `torn` whether a crash can still explain the whole run."""
        self.size += len(line)
        self.lines += 1
        self._digest.update(line)
        # A power cut can leave blocks of zeros in the last write, with whole lines after them.
        self._zeroed = self._zeroed or b"\0" in line
        self.torn = self.torn and (self._zeroed or line.endswith(TORN_END) or not line.endswith(b"\n"))

    def fingerprint(self) -> dict[str, object]:
        """Return the fields by which the next record vouches for this run."""
        return {"bytes": self.size, "sha256": self._digest.hexdigest()}
