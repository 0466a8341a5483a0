"""The thread that does all of the recorder's encoding and disk work. Posting to it never waits."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import TYPE_CHECKING

from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.log import AuditLog
from armguard_mcp.audit.recordings import files, messages
from armguard_mcp.envelope.certify import Step
from armguard_mcp.model.urdf import Urdf
from armguard_mcp.policy import Policy

if TYPE_CHECKING:
    from armguard_mcp.audit.recordings.archive import Archive, OpenRecording
    from armguard_mcp.audit.recordings.writer import RecordingWriter

logger = logging.getLogger(__name__)

MAX_WAITING_BYTES = 16 << 20
# Pictures wait for the execution that they lead to, and are sealed without one after this long, or at this size.
PICTURES_WAIT_S = 300.0
PICTURES_WAIT_BYTES = 16 << 20
_BEGIN_BYTES = 64 << 10


class Execution:
    """One execution's place in the thread's work.

    Attributes:
        facts: What its recording opens with.
        lost_samples: Those that the caller could not post, since too much was waiting for the disk.
    """

    def __init__(self, facts: Mapping[str, object]) -> None:
        self.facts = dict(facts)
        self.lost_samples = 0
        self.recording: OpenRecording | None = None
        self.failure = "too much was waiting for the disk"


class WritingThread:
    """One thread posts, in order. `problem` says why the last recording is missing or cut short, if it is."""

    def __init__(self, audit: AuditLog, cap_bytes: int) -> None:
        self._audit, self._cap_bytes = audit, cap_bytes
        self._jobs: queue.SimpleQueue[tuple[Callable[[], object], int] | None] = queue.SimpleQueue()
        self._posted_bytes = self._done_bytes = 0  # each has one writing thread
        self._running: list[OpenRecording] = []
        self._pictures: OpenRecording | None = None
        self.problem: str | None = None
        # It takes its maker's priority. With a lower one, it could be preempted while it holds the interpreter's lock.
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def use(self, policy: Policy, urdf: Urdf) -> Future[None]:
        """Keep a new setup. The future ends when that is done, or has failed."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self._post(lambda: self._archive.use(policy, urdf))
        self._post(partial(done.set_result, None))
        return done

    def begin(self, time_ns: int, facts: Mapping[str, object], steps: Sequence[Step]) -> Execution:
        execution = Execution(facts)
        self._post(partial(self._begin, execution, time_ns, steps), _BEGIN_BYTES)
        return execution

    def add(self, execution: Execution, add: Callable[[RecordingWriter], None], size_bytes: int) -> bool:
        """Have `add` called with the execution's writer, and return True, unless too much is waiting."""
        return self._post(lambda: execution.recording.write(add) if execution.recording else None, size_bytes)

    def add_picture(self, camera_topic: str | None, stamp_s: float, jpeg: bytes) -> None:
        data, topic = messages.picture(stamp_s, jpeg), messages.picture_topic(camera_topic)
        if not self._post(partial(self._add_picture, topic, time.time_ns(), data), len(data)):
            self.report("a picture was lost, since too much was waiting for the disk")

    def end(self, execution: Execution, **fields: object) -> None:
        self._post(partial(self._end, execution, fields))

    def report(self, reason: str, about: Mapping[str, object] = {}) -> None:
        """Record a loss: that of each execution, but one for a row of others. Any thread may call this."""
        if about or reason != self.problem:
            self._audit.record(files.FAILED, **about, reason=reason)
        if reason != self.problem:
            logger.error("cannot record: %s", reason)
        self.problem = reason

    def close(self, deadline_s: float) -> None:
        """Finish what is waiting. What the deadline cuts short is sealed at the next start."""
        self._post(self._seal_pictures)
        self._jobs.put(None)
        self._thread.join(deadline_s)

    @cached_property
    def _archive(self) -> Archive:
        """`mcap` is loaded here, while the guard is being configured: after its first answer, before any motion."""
        from armguard_mcp.audit.recordings.archive import Archive

        return Archive(self._audit, self._cap_bytes)

    def _post(self, job: Callable[[], object], size_bytes: int = 0) -> bool:
        if size_bytes and self._posted_bytes - self._done_bytes > MAX_WAITING_BYTES:
            return False
        self._posted_bytes += size_bytes
        self._jobs.put((job, size_bytes))
        return True

    def _run(self) -> None:
        while (posted := self._next_job()) is not None:
            try:
                posted[0]()
            except (OSError, AuditError) as error:
                self.report(files.reason_of(error))
            except Exception as error:
                logger.exception("the recorder failed")
                self.report(repr(error))
            self._done_bytes += posted[1]

    def _next_job(self) -> tuple[Callable[[], object], int] | None:
        left_s = self._pictures.opened_s + PICTURES_WAIT_S - time.monotonic() if self._pictures else None
        try:
            return self._jobs.get(timeout=left_s and max(left_s, 0.0))
        except queue.Empty:
            return self._seal_pictures, 0

    def _begin(self, execution: Execution, time_ns: int, steps: Sequence[Step]) -> None:
        if self._pictures and self._pictures.failure:
            self._seal_pictures()
        try:
            execution.facts["setup_hash"] = self._archive.setup_hash()
            recording, self._pictures = self._pictures or self._archive.open(), None
            recording.hold_execution()
        except (OSError, AuditError) as error:
            execution.failure = files.reason_of(error)
            return
        self._running.append(recording)
        execution.recording = recording
        recording.write(lambda writer: writer.add_execution(time_ns, execution.facts, steps), flush=True)

    def _add_picture(self, topic: messages.Topic, time_ns: int, data: bytearray) -> None:
        if self._running:
            recording = self._running[0]
        else:
            recording = self._pictures = self._pictures or self._archive.open()
        recording.pictures += not recording.failure
        recording.write(lambda writer: writer.add(topic, time_ns, data), flush=True)
        if recording is self._pictures and (recording.failure or recording.size_bytes > PICTURES_WAIT_BYTES):
            self._seal_pictures()

    def _end(self, execution: Execution, fields: dict[str, object]) -> None:
        about = {name: execution.facts[name] for name in files.LOGGED_FACTS if name in execution.facts}
        if (recording := execution.recording) is None:
            self.report(execution.failure, about)
            return
        self._running.remove(recording)
        fields |= {"peak_force_n": recording.writer.peak_force_n}
        fields |= {"lost_samples": execution.lost_samples} if execution.lost_samples else {}
        self._seal(recording, about | fields)

    def _seal_pictures(self) -> None:
        if recording := self._pictures:
            self._pictures = None
            self._seal(recording, {})

    def _seal(self, recording: OpenRecording, fields: dict[str, object]) -> None:
        self._archive.seal(recording, **fields)
        self.problem = recording.failure
