"""Which records of a log are wanted: by time, by tool and by client."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from armguard_mcp.audit import chain
from armguard_mcp.errors import InvalidRequest
from armguard_mcp.text import quoted

_AGO = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|w)(?: ago)?")
_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ](?P<clock>\d\d(?::\d\d){0,2}(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)?)?")
_CLOCK_UNITS_S = {0: 86_400, len("14"): 3600, len("14:30"): 60, len("14:30:05"): 1}
_REMEMBERED = 1024


def parse_time(text: str, *, is_end: bool) -> str:
    """Return a time as the log writes it. An end is the last moment of the day, hour, minute or second that it names.

    Raises:
        InvalidRequest: The text is no time.
    """
    words, now, unit_s = text.strip(), datetime.now(UTC), 0
    try:
        if ago := _AGO.fullmatch(words.lower()):
            moment = now - timedelta(seconds=float(ago[1]) * _UNITS_S[ago[2]])
        elif words.lower() in _DAYS_AGO:
            midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
            moment, unit_s = midnight - timedelta(days=_DAYS_AGO[words.lower()]), 86_400
        elif iso := _ISO.fullmatch(words.upper()):
            moment, unit_s = datetime.fromisoformat(iso[0]), _CLOCK_UNITS_S.get(len(iso["clock"] or ""), 0)
        else:
            raise ValueError
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        moment += timedelta(seconds=unit_s, milliseconds=-1) if is_end and unit_s else timedelta()
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"{quoted(text, 60)} is no time. Give one in UTC, as in 2027-01-31 or 2027-01-31T14:30, or with its "
            "offset, as in 2027-01-31T14:30+01:00; or an age, as in 90s, 15m, 2h or 7d; or today or yesterday"
        ) from None
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


@dataclass(frozen=True)
class Period:
    """From and to, both included, as the log writes times. None leaves that side open."""

    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InvalidRequest(f"--since {self.since} is after --until {self.until}")

    def overlaps(self, first: str, last: str) -> bool:
        return (self.since or "") <= last and first <= (self.until or "~")

    def holds(self, line: bytes) -> bool:
        """A clock can step, so each line is judged by itself. One with no time is in no bounded period."""
        if not (self.since or self.until):
            return True
        ts = chain.time_and_event(line)[0].decode()
        return bool(ts) and self.overlaps(ts, ts)


def by_caller(lines: Iterable[bytes], tools: list[str], client: str | None) -> Iterator[bytes]:
    """Keep the records of these tools, if any are given, and of a client whose name holds this text, if one is.

    An approval or the end of an execution names no client, and the latter no tool. It counts as whose request it
    answers: the last one for its plan or, with no plan, for its tool.
    """
    words = [*tools, *(("execution_step", "execution_end", "collision") if "execute_plan" in tools else ())]
    needles = [json.dumps(word).encode() for word in words]
    part = (client or "").casefold()
    needle = part.encode() if re.fullmatch(r"[ !#-\[\]-~]*", part) else b""  # as it is written in JSON, if that is sure
    callers: dict[object, tuple[object, object]] = {}
    for line in lines:
        # Parsing is what takes the time, so most lines are ruled out by their bytes.
        if tools and not any(map(line.__contains__, needles)):
            continue
        if needle and chain.time_and_event(line)[1] == b"tool_call" and needle not in line.lower():
            continue
        if (record := chain.parse(line)) is None:
            continue
        subject = str(record.get("plan_id") or record.get("tool"))
        if record.get("event") in ("approval_requested", "execution_start", "actuation"):
            callers.pop(subject, None)
            callers[subject] = record.get("tool"), record.get("client")
            if len(callers) > _REMEMBERED:
                del callers[next(iter(callers))]
        tool, name = callers.get(subject, (None, None))
        tool, name = record.get("tool", tool), record.get("client", name)
        if (not tools or tool in tools) and (not part or (isinstance(name, str) and part in name.casefold())):
            yield line
