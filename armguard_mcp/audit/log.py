"""The audit log as the guard uses it. Callers only ever touch memory; one thread of its own touches the disk."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from armguard_mcp.audit import chain
from armguard_mcp.audit.bounding import bounded_fields, bounded_name
from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.rationing import Ration, Rations
from armguard_mcp.audit.store import Store

TAIL_RECORDS = 200
TAIL_BYTES = 128 << 10
#: Free space that rationed records leave to the others.
RESERVE_BYTES = 16 << 20
_SEAL_BYTES = 210  # what a record gains on its way to the disk: its number, time and hashes
_SUMMARY_S = 2.0
_SUMMARY_WHEN_LOW_S = 60.0
_BATCH_BYTES = 256 << 10
_RETRY_S = 0.25
# A record that nobody waits for gives way this long, so that the reply or the cancel that it tells of leaves first.
_LINGER_S = 0.002

Subscriber = Callable[[dict[str, Any]], object]

_logger = logging.getLogger(__name__)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def _content(event: str, fields: Mapping[str, object]) -> str:
    return _encode({"event": bounded_name(event), **bounded_fields(fields)})


@dataclass(frozen=True, slots=True)
class _Waiting:
    seq: int
    body: bytes


class AuditLog:
    """An append-only, hash-chained log of JSON lines, held by one process at a time.

    Args:
        path: The current file. Its head and rotated files are kept beside it.
        rotate_bytes: Size past which the file is renamed and a new one begun. No file is ever deleted.
        max_waiting_bytes: Records kept in memory while the disk refuses them. Later ones are counted as lost.
        deadline_s: How long `commit` and `close` wait for the disk.

    Raises:
        AuditError: The log cannot be opened, or another process holds it.
    """

    def __init__(
        self, path: Path, *, rotate_bytes: int = 64 << 20, max_waiting_bytes: int = 16 << 20, deadline_s: float = 2.0
    ) -> None:
        self.path = Path(os.path.realpath(path))
        try:
            self._store = Store(self.path, rotate_bytes)
        except OSError as error:
            raise AuditError(f"cannot open the audit log {self.path}: {error.strerror or error}") from error
        self._max_waiting_bytes = max_waiting_bytes
        self._deadline_s = deadline_s

        self._changed = threading.Condition()  # Guards the attributes below, and is never held across I/O.
        self._seq = self._store.head.seq
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        self._commits: dict[int, Future[None]] = {}
        self._lost = 0
        self._tail: deque[bytes] = deque(maxlen=TAIL_RECORDS)
        self._subscribers: dict[object, Subscriber] = {}
        self._unannounced: deque[bytes] = deque()
        self._announcing = False
        self._closed = False
        self._rations = Rations()
        self._summarised_s = time.monotonic()
        self._low_on_space = self._store.free_bytes() < RESERVE_BYTES
        self._failure: str | None = None
        self._writing_since_s: float | None = None

        if self._store.finding is not None:
            event, fields = self._store.finding
            self.record(event, **fields)
            if event == chain.DAMAGE:
                _logger.error("audit log %s: %s", self.path, fields["reason"])
        self._writer = threading.Thread(target=self._write_until_closed, name="audit-writer", daemon=True)
        self._writer.start()

    def record(self, event: str, /, **fields: object) -> None:
        """Queue a record. Any thread may call this; it never waits for the disk and never raises."""
        self._add(event, _content(event, fields), None)

    def record_rationed(self, ration: Ration, label: str, event: str, /, **fields: object) -> bool:
        """Queue a record that a flood can repeat, and return True, or only count it under `label`.

        It is counted when its ration is spent, or when it would take the disk space or memory kept for the others.
        """
        allowance = self._rations.allowances[ration]
        with self._changed:
            crowded = self._low_on_space or self._waiting_bytes >= self._max_waiting_bytes // 8
            if crowded or allowance.left_bytes() <= 0:
                self._rations.omit(label)
                return False
        content = _content(event, fields)
        with self._changed:
            allowance.spend(len(content) + _SEAL_BYTES)
        self._add(event, content, None)
        return True

    @property
    def problem(self) -> str | None:
        """Why records are not reaching the disk, if they are not."""
        since_s, failure = self._writing_since_s, self._failure
        if since_s is not None and time.monotonic() - since_s > self._deadline_s:
            failure = "the disk does not answer"
        if failure:
            return f"the audit log cannot be written ({failure}), so nothing new moves"
        if self._low_on_space:
            return f"the audit log's disk has under {RESERVE_BYTES >> 20} MiB free, so routine calls are only counted"
        return None

    async def commit(self, event: str, /, **fields: object) -> None:
        """Write a record, and return once it and all before it are synced to disk.

        Raises:
            AuditError: The disk refused or missed the deadline. The record may still be written later, and is then
                followed by an `audit_commit_failed` that names it.
        """
        synced: Future[None] = Future()
        synced.set_running_or_notify_cancel()  # So that a cancelled caller cannot race the writer's answer.
        seq = self._add(event, _content(event, fields), synced)
        try:
            async with asyncio.timeout(self._deadline_s):
                await asyncio.wrap_future(synced)
        except (AuditError, TimeoutError) as error:
            reason = str(error) or f"the disk did not answer within {self._deadline_s:g} s"
            self.record(chain.COMMIT_FAILED, record_seq=seq, reason=reason)
            raise AuditError(f"cannot write the audit log: {reason}") from None
        finally:
            with self._changed:
                self._commits.pop(seq, None)

    def record_durably(self, event: str, /, **fields: object) -> None:
        """Write a record, and block until it is synced. This is for a thread that may wait for the disk.

        Raises:
            AuditError: The disk refused. The record may still be written later.
        """
        synced: Future[None] = Future()
        self._add(event, _content(event, fields), synced)
        synced.result()

    def tail(self, n: int, *, with_recordings: bool = False) -> list[dict[str, Any]]:
        """Return this process's last `n` records, oldest first: at most 200, and as many as fit into 128 KiB.

        Those about recordings come whenever the disk is done, so by default they do not get between a call and its
        record.
        """
        with self._changed:
            bodies = list(self._tail)
        if not with_recordings:
            bodies = [body for body in bodies if not chain.time_and_event(body)[1].startswith(b"recording")]
        records: list[dict[str, Any]] = []
        size = 0
        for body in reversed(bodies[max(0, len(bodies) - n) :]):
            size += len(body)
            if records and size > TAIL_BYTES:
                break
            records.append(json.loads(body))
        return records[::-1]

    def subscribe(self, callback: Subscriber) -> Callable[[], None]:
        """Pass each new record to `callback`, in order, and return a function that ends this.

        The callback runs on some thread that records, so it must be quick and thread-safe.
        """
        key = object()
        with self._changed:
            self._subscribers[key] = callback

        def unsubscribe() -> None:
            with self._changed:
                self._subscribers.pop(key, None)

        return unsubscribe

    def close(self) -> None:
        """Write what is waiting and release the log. Waits for the disk no longer than the deadline."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._writer.join(self._deadline_s)
        with self._changed:
            unwritten = len(self._waiting) + self._lost
        if unwritten:
            _logger.error("audit log %s: closed with %d record(s) not written", self.path, unwritten)

    def _add(self, event: str, content: str, synced: Future[None] | None) -> int:
        with self._changed:
            # Once one is lost, so are all until the loss is recorded: the count then stands where the hole is.
            keep = not self._closed and not self._lost and self._waiting_bytes < self._max_waiting_bytes
            seq = self._stamp(content, keep)
            if self._closed:
                _logger.warning("audit log %s: a %r record came after it was closed", self.path, event)
            elif not keep:
                self._lost += 1
            if synced is not None and keep:
                self._commits[seq] = synced
            elif synced is not None:
                synced.set_exception(AuditError("it is closed" if self._closed else "too many records are waiting"))
            self._changed.notify()
        self._announce()
        return seq

    def _stamp(self, content: str, keep: bool) -> int:
        """Give a record its number and time, and queue it. The caller holds the lock."""
        self._seq += 1
        ts = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        body = f'{{"seq":{self._seq},"ts":"{ts}",{content[1:]}'.encode()
        self._tail.append(body)
        if self._subscribers:
            self._unannounced.append(body)
        if keep:
            self._waiting.append(_Waiting(self._seq, body))
            self._waiting_bytes += len(body)
        return self._seq

    def _announce(self) -> None:
        """Call the subscribers, unless another thread is at it: that keeps the order without making anyone wait."""
        while True:
            with self._changed:
                if self._announcing or not self._unannounced:
                    return
                self._announcing = True
                body, subscribers = self._unannounced.popleft(), list(self._subscribers.values())
            try:
                for subscriber in subscribers:
                    try:
                        subscriber(json.loads(body))
                    except Exception:
                        _logger.exception("an audit subscriber failed")
            finally:
                self._announcing = False

    def _write_until_closed(self) -> None:
        try:
            while batch := self._next_batch():
                last_try = self._closed
                try:
                    self._writing_since_s = time.monotonic()
                    self._write(batch)
                except (OSError, AuditError) as error:
                    reason = getattr(error, "strerror", None) or str(error)
                    if not self._failure:
                        _logger.error("cannot write the audit log %s: %s", self.path, reason)
                    self._failure = reason
                    with self._changed:
                        while self._commits:
                            self._commits.popitem()[1].set_exception(AuditError(reason))
                        if last_try:
                            return
                        self._changed.wait_for(lambda: self._closed or self._commits, _RETRY_S)
                finally:
                    self._writing_since_s = None
        finally:
            self._store.close()

    def _next_batch(self) -> list[_Waiting]:
        """Wait for records, and return the oldest. None are returned once the log is closed and all are written."""
        batch, size = [], 0
        while True:
            self._low_on_space = self._store.free_bytes() < RESERVE_BYTES
            self._summarise()
            with self._changed:
                if self._waiting or (self._closed and not self._rations.omitted):
                    break
                self._changed.wait_for(lambda: self._waiting or self._closed, _SUMMARY_S)
        with self._changed:
            self._changed.wait_for(lambda: self._commits or self._closed, _LINGER_S)
            for waiting in self._waiting:
                batch.append(waiting)
                size += len(waiting.body)
                if size >= _BATCH_BYTES:
                    break
        return batch

    def _summarise(self) -> None:
        """Now and then, record how many rationed records were left out."""
        with self._changed:
            period_s = _SUMMARY_WHEN_LOW_S if self._low_on_space or self._failure else _SUMMARY_S
            due = self._closed or time.monotonic() - self._summarised_s >= period_s
            if due and self._rations.omitted and not self._lost:
                self._stamp(_content(chain.OMITTED, self._rations.summary()), keep=True)
                self._summarised_s = time.monotonic()
        self._announce()

    def _write(self, batch: list[_Waiting]) -> None:
        if self._store.reattach():
            reason = "the log or its head was moved, removed or changed while in use"
            _logger.error("audit log %s: %s", self.path, reason)
            with self._changed:
                self._stamp(_encode({"event": chain.DAMAGE, "reason": reason}), keep=True)
        self._store.append([waiting.body for waiting in batch], batch[-1].seq)
        self._failure = None
        with self._changed:
            for _ in batch:
                waiting = self._waiting.popleft()
                self._waiting_bytes -= len(waiting.body)
                if (synced := self._commits.pop(waiting.seq, None)) is not None:
                    synced.set_result(None)
            if self._lost:
                self._stamp(_encode({"event": chain.LOST, "count": self._lost}), keep=True)
                self._lost = 0
            idle = not self._waiting
        self._announce()
        if idle:
            self._store.sync_head()
