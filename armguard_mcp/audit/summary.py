"""What a log says happened, in a screen. It needs no recording, so it reads the logs of every release."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from armguard_mcp.audit import chain
from armguard_mcp.audit.reading import read_lines
from armguard_mcp.audit.recordings import files
from armguard_mcp.audit.selection import Period
from armguard_mcp.text import one_line, quoted

Record = dict[str, Any]

_ROWS = 6
_FEW = 3
_PLANS_KEPT = 256
_MOST_KEYS = 1000
_WIDTH = 120
_INDENT = 12
_CODE = re.compile(r"\b[A-Z]{2,}(?:_[A-Z]+)+\b|\b[A-Z]{4,}(?=: )")
_WHO = {"server": "the guard", "operator": "an operator", "agent": "the agent"}


class Tally(Counter[str]):
    """Its keys can be an agent's text, so their number is bounded."""

    def add(self, key: str, count: int = 1) -> None:
        self[key if key in self or len(self) < _MOST_KEYS else "others"] += count

    def words(self, most: int = _ROWS) -> str:
        rest = self.total() - sum(count for _, count in self.most_common(most))
        return ", ".join([*(f"{key} {count}" for key, count in self.most_common(most)), *[f"{rest} more"] * (rest > 0)])


@dataclass
class _Motion:
    """`handles` is "pick" or "place", if it is either."""

    what: str
    handles: str | None = None
    thing: str | None = None
    place: str = ""
    started_at: str = ""
    approved_by: str = ""


@dataclass
class _Job:
    """`words` are the agent's."""

    started_at: str
    words: str
    motions: int = 0
    end: str = ""

    def __str__(self) -> str:
        end = f"ended: {self.end}" if self.end else "no end is recorded"
        return f"{_time(self.started_at)}  {self.words} (unverified): {self.motions} motion(s); {end}"


def summarise(path: Path, period: Period) -> Iterator[str]:
    """Yield the lines of the summary. Raises `AuditError` if the log cannot be read."""
    story = _Story()
    # A plan may be made, or an object picked, before the period in which it is run or set down.
    earlier: deque[bytes] = deque(maxlen=_PLANS_KEPT)
    for _, _, line in read_lines(path):
        if period.holds(line):
            while earlier:
                story.take(earlier.popleft(), counts=False)
            story.take(line, counts=True)
        elif line.find(b'"tool":"plan_p', 0, 120) > 0 or line.find(b'"execution_end"', 0, 120) > 0:
            earlier.append(line)
    return story.lines()


class _Story:
    def __init__(self) -> None:
        self.records = self._calls = self._starts = self._resets = self._job_count = 0
        self._first_at = self._last_at = ""
        self._plans: dict[str, _Motion] = {}
        self._held: str | None = None
        self._is_latched = False
        self._motions: deque[str] = deque(maxlen=_ROWS)
        self._jobs: deque[_Job] = deque(maxlen=_FEW)
        self._stops: deque[str] = deque(maxlen=_FEW)
        self._peaks: list[tuple[float, str]] = []
        self._places: dict[str, str] = {}
        self._setups: list[str] = []
        self._policy_hash: object = None
        self._clients, self._results, self._others, self._refusals = Tally(), Tally(), Tally(), Tally()
        self._picked, self._placed, self._answers, self._stoppers = Tally(), Tally(), Tally(), Tally()
        self._recordings, self._collisions, self._gaps = Tally(), Tally(), Tally()
        self._readers: dict[str, Callable[[Record], object]] = {
            "server_start": self._server_start,
            "tool_call": self._tool_call,
            "approval": self._approval,
            "execution_start": self._execution_start,
            "execution_end": self._execution_end,
            "actuation": self._actuation,
            "estop": self._estop,
            "estop_reset": self._estop_reset,
            "job_start": self._job_start,
            "job_end": self._job_end,
            "collision": lambda _: self._collisions.add("remembered"),
            "collisions_forgotten": self._collisions_forgotten,
            "objects_forgotten": lambda record: self._gaps.add(
                "objects cleared by an operator", len(record["objects"])
            ),
            "operator_stop": lambda _: self._stoppers.add("stops by an operator"),
            "stop_escalated": lambda _: self._stoppers.add("ESCALATED"),
            "uncommanded_motion": lambda _: self._gaps.add("the arm was moved by others"),
            files.SETUP: lambda record: self._note_setup(record, record["setup_hash"]),
            files.RECORDING: lambda record: self._recordings.add("unfinished" if "unfinished" in record else "made"),
            files.DROPPED: lambda record: self._recordings.add("dropped for space", len(record["files"])),
            files.FAILED: lambda _: self._recordings.add("FAILED"),
            chain.OMITTED: lambda record: self._gaps.add("calls in floods, only counted", record["count"]),
            chain.LOST: lambda record: self._gaps.add("RECORDS LOST", record["count"]),
            chain.DAMAGE: lambda _: self._gaps.add("DAMAGE TO THE LOG"),
        }

    def take(self, line: bytes, *, counts: bool) -> None:
        """A log that is torn or edited is summed up as far as it can be. `verify` is what finds that."""
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            self._take(from_json(line), counts)

    def _take(self, record: Record, counts: bool) -> None:
        event = record["event"]
        if counts:
            self._first_at, self._last_at = self._first_at or str(record["ts"]), str(record["ts"])
            self.records += 1
            if reader := self._readers.get(event):
                reader(record)
        elif event == "tool_call":
            self._note_plan(record)
        elif event == "execution_end":
            self._follow_hand(record)

    def lines(self) -> Iterator[str]:
        if not self.records:
            yield "No record is in that time."
            return
        span = f"{_time(self._first_at)} to {_time(self._last_at)} UTC"
        yield f"{span}: {self.records} records, {self._calls} calls, {self._starts} start(s) of the guard"
        motions, latches = self._results.total(), f", resets {self._resets}" if self._resets else ""
        latest = f"The last {len(self._motions)}:" if motions > len(self._motions) else ""
        for title, rows in (
            ("Clients", [self._clients.words()]),
            ("Jobs", [f"{self._job_count}. The last {_FEW}:" * (self._job_count > _FEW), *map(str, self._jobs)]),
            ("Motions", [f"{motions}: {self._results.words()}. {latest}" if motions else "none", *self._motions]),
            ("Other work", [self._others.words()]),
            ("Objects", _at_most(list(map(self._object_row, self._picked | self._placed)))),
            ("Refusals", [f"{self._refusals.total()}: {self._refusals.words()}" if self._refusals else "none"]),
            ("Approvals", _at_most([f"{n} {text}" for text, n in self._answers.most_common()]) or ["none asked"]),
            ("Stops", [self._stoppers.words() + latches or "none", *self._stops]),
            ("Collisions", [self._collisions.words(_FEW)]),
            ("Peak force", [f"{force_n:5.1f} N  {text}" for force_n, text in self._peaks] or ["none measured"]),
            ("Setup", self._setups[-_FEW:]),
            ("Recordings", [self._recordings.words()]),
            ("Also", [self._gaps.words()]),
        ):
            for index, row in enumerate(filter(None, rows)):
                line = f"{'' if index else title:<{_INDENT}}{row.rstrip()}"
                yield line if len(line) <= _WIDTH else line[: _WIDTH - 1] + "…"

    def _object_row(self, name: str) -> str:
        where = f", last at {self._places[name]} m" if name in self._places else ""
        return f"{name}: picked {self._picked[name]}, placed {self._placed[name]}{where}"

    def _server_start(self, record: Record) -> None:
        self._starts += 1
        self._job_end({"reason": "the guard restarted"})
        if self._policy_hash not in (None, record.get("policy_hash")):
            self._gaps.add("changes of policy")
        self._policy_hash = record.get("policy_hash")

    def _note_setup(self, record: Record, setup_hash: str) -> None:
        if not self._setups or not self._setups[-1].startswith(setup_hash[:12]):
            self._setups = [*self._setups[-_FEW:], f"{setup_hash[:12]} from {_time(record['ts'])}"]

    def _tool_call(self, record: Record) -> None:
        tool, outcome = record["tool"], record["outcome"]
        self._calls += 1
        self._clients.add(_client(record.get("client", "unnamed")))
        if outcome in ("denied", "rejected"):
            self._refusals.add(_why_refused(record))
        elif record.get("verdict") == "rejected":
            self._refusals.add(next(each["code"] for each in record["violations"] if each["severity"] == "hard"))
        elif tool == "stop_motion":
            self._stoppers.add("stops by the agent")
        elif "plan_id" in record:
            self._note_plan(record)

    def _note_plan(self, record: Record) -> None:
        tool, arguments = record["tool"], record["args"]
        if not tool.startswith("plan_"):
            return
        motion = _Motion(_KINDS.get(tool, tool.removeprefix("plan_").replace("_", " ")))
        if isinstance(arguments, dict):
            if tool == "plan_pick":
                motion = _Motion("pick", "pick", quoted(str(arguments.get("object")), 30))
            elif tool == "plan_place":
                motion = _Motion("place", "place", place=_point(arguments.get("position")))
            elif tool == "plan_to_pose" and not arguments.get("frame_id"):
                motion.what += f" {_point(arguments.get('position'))}"
        self._plans[record["plan_id"]] = motion
        if len(self._plans) > _PLANS_KEPT:
            del self._plans[next(iter(self._plans))]

    def _execution_start(self, record: Record) -> None:
        self._begin(self._plans.setdefault(record["plan_id"], _Motion("move")), record)

    def _actuation(self, record: Record) -> None:
        if "goal" in record:
            self._plans[record["tool"]] = self._begin(_Motion(f"skill {record['tool']}"), record)
        else:
            self._others.add(record["tool"])

    def _begin(self, motion: _Motion, record: Record) -> _Motion:
        approval = record.get("approval") or {}
        motion.started_at = record["ts"]
        motion.approved_by = f", approved by {_human(approval)}" if approval.get("via") == "human" else ""
        if approval.get("via") == "job":
            motion.approved_by = ", under the job"
        if self._jobs and not self._jobs[-1].end:
            self._jobs[-1].motions += 1
        if approval.get("via") == "no_elicitation_client":
            self._answers.add("allowed by the policy, with no human in reach")
        return motion

    def _follow_hand(self, record: Record) -> _Motion:
        motion = self._plans.pop(record.get("plan_id") or record["tool"], None) or _Motion("move")
        if motion.handles == "place":
            motion.thing = self._held or "what the hand held"
        if motion.handles and record["result"] == "completed":
            self._held = motion.thing if motion.handles == "pick" else None
        return motion

    def _execution_end(self, record: Record) -> None:
        motion, result, codes = self._follow_hand(record), record["result"], record.get("stop_codes")
        word = "completed" if result.startswith(("completed", "the action reported succeeded")) else "failed"
        word = "stopped" if word == "failed" and (codes or result.startswith(("aborted", "interrupted"))) else word
        self._results.add(word)
        if word == "completed" and motion.thing:
            (self._picked if motion.handles == "pick" else self._placed).add(motion.thing)
            self._places.pop(motion.thing, None)
            if motion.place and len(self._places) < _MOST_KEYS:
                self._places[motion.thing] = motion.place
        what = " ".join(filter(None, (motion.what, motion.thing, motion.place and f"at {motion.place}")))
        text = f"{_time(motion.started_at or record['ts'])}  {what}"
        why = f" ({', '.join(codes)})" if codes and word != "completed" else ""
        self._motions.append(f"{text}: {word}{why}{motion.approved_by}")
        if isinstance(force_n := record.get("max_observed_force_n"), float | int) and math.isfinite(force_n):
            plan = f", plan {record['plan_id']}" if "plan_id" in record else ""
            self._peaks = sorted([*self._peaks, (force_n, text + plan)], reverse=True)[:_FEW]

    def _approval(self, record: Record) -> None:
        answered = record["decision"] in ("approved", "declined")
        self._answers.add(f"{record['decision']} by {_human(record)}" if answered else f"{record['decision']}")

    def _job_start(self, record: Record) -> None:
        self._job_count += 1
        self._jobs.append(_Job(record["ts"], quoted(record["summary"], 32)))

    def _job_end(self, record: Record) -> None:
        if self._jobs and not self._jobs[-1].end:
            self._jobs[-1].end = f"by {quoted(name, 30)}" if (name := record.get("operator")) else record["reason"]

    def _collisions_forgotten(self, record: Record) -> None:
        self._collisions.add(f"cleared by {quoted(record['operator'], 30)}", len(record["collisions"]))

    def _estop(self, record: Record) -> None:
        if self._is_latched:  # the first reason is the cause
            return
        self._is_latched, source = True, _WHO.get(str(record.get("source")), "someone")
        who = quoted(name, 30) if (name := record.get("operator")) else source
        reason = (
            one_line(record["reason"], _WIDTH) if record.get("source") == "server" else quoted(record["reason"], 60)
        )
        self._stoppers.add(f"e-stops by {source}")
        self._stops.append(f"{_time(record['ts'])}  {who}: {reason}")

    def _estop_reset(self, record: Record) -> None:
        self._resets += 1
        self._is_latched = False
        self._stops.append(f"{_time(record['ts'])}  reset by {_human(record.get('approval') or {})}")


_KINDS = {
    "plan_to_joints": "move to joint positions",
    "plan_to_pose": "move to",
    "plan_cartesian_path": "move in straight lines",
    "plan_relative": "move by an offset",
}


@functools.lru_cache(64)
def _client(name: str) -> str:
    return quoted(name, 40)


def _why_refused(record: Record) -> str:
    error, approval = str(record.get("error", "")), record.get("approval") or {}
    if record["outcome"] == "rejected":
        return "bad requests"
    if approval.get("via") == "human" and approval.get("decision") != "approved":
        return "by a human" if approval.get("decision") == "declined" else "unanswered"
    if approval.get("via") == "no_elicitation_client":
        return "no human in reach"
    for words, why in (("rate limit", "rate limit"), ("e-stop", "e-stop latched"), ("is stale", "stale plan")):
        if words in error[:200]:
            return why
    # Only what comes before the first quote is surely the guard's own text.
    code = _CODE.search(error.partition('"')[0])
    return code[0] if code else f"other, of {one_line(record['tool'], 30)}"


def _human(answer: Record) -> str:
    name = quoted(answer["operator"], 30) if answer.get("operator") else "an unnamed human"
    return name + {"client": " in the client", "operator": " as operator"}.get(str(answer.get("channel")), "")


def _point(position: Any) -> str:
    try:
        values = [position[axis] for axis in "xyz"] if isinstance(position, dict) else position
        return f"({', '.join(f'{round(float(value), 3) + 0.0:g}' for value in values[:3])})"
    except (LookupError, TypeError, ValueError):  # the arguments are as sent, which can be text
        return ""


def _time(ts: str) -> str:
    return ts[:19].replace("T", " ")


def _at_most(rows: Iterable[str]) -> list[str]:
    rows = list(rows)
    return rows if len(rows) <= _FEW + 1 else [*rows[:_FEW], f"and {len(rows) - _FEW} more"]
