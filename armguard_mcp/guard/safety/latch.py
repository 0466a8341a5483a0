"""The e-stop latch, and the other facts that must survive a restart.

Memory changes first and the file follows on another thread, so a stop never waits for the disk.
"""

import asyncio
import contextlib
import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from armguard_mcp.contract.results import Source
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.timestamps import utc_text

logger = logging.getLogger(__name__)

FORMAT = 1
MAX_REASONS_PER_SOURCE = 20  # per source, so that an agent's flood cannot push out the guard's own reasons


class Reason(BaseModel):
    model_config = ConfigDict(frozen=True)

    event: int
    at: str
    source: Source
    text: str


class _Versioned(BaseModel):
    format: int


class LatchState(_Versioned):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    simulated: bool
    event: int
    reasons: tuple[Reason, ...]
    omitted_reasons: int
    force_violation: bool
    motion_declined: bool
    actuating: tuple[str, ...]


_RELEASED: dict[str, Any] = {"reasons": (), "omitted_reasons": 0, "force_violation": False}


class Latch:
    def __init__(self, path: Path, *, simulated: bool) -> None:
        self._path = path
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="latch-writer")
        self._written: LatchState | None = None
        self.state = LatchState(
            format=FORMAT, simulated=simulated, event=0, motion_declined=False, actuating=(), **_RELEASED
        )
        #: Why this run began by latching, if it did.
        self.start_reason = self._load(simulated)
        if self.start_reason:
            self.engage(self.start_reason, "server")
        self._change(simulated=simulated, actuating=())
        try:
            self._saving.result()
        except OSError as error:
            raise ArmguardError(f"cannot write the latch {path}: {error.strerror}") from None

    @property
    def engaged(self) -> bool:
        return bool(self.state.reasons)

    def engage(self, text: str, source: Source, *, force_violation: bool = False) -> None:
        state = self.state
        reason = Reason(event=state.event + 1, at=utc_text(), source=source, text=text)
        reasons = [*state.reasons, reason]
        same_source = [known for known in reasons if known.source == source]
        if len(same_source) > MAX_REASONS_PER_SOURCE:
            reasons.remove(same_source[-2])
        self._change(
            event=reason.event,
            reasons=tuple(reasons),
            omitted_reasons=state.omitted_reasons + len(state.reasons) + 1 - len(reasons),
            force_violation=state.force_violation or force_violation,
        )

    def reword(self, text: str, better: str) -> None:
        """Put a fuller text in place of one of the guard's own reasons. It is the same event."""
        reasons = (
            r.model_copy(update={"text": better}) if (r.source, r.text) == ("server", text) else r
            for r in self.state.reasons
        )
        self._change(reasons=tuple(reasons))

    def release(self) -> None:
        self._change(**_RELEASED)

    def set_motion_declined(self, declined: bool) -> None:
        self._change(motion_declined=declined)

    def set_actuating(self, actions: tuple[str, ...]) -> None:
        self._change(actuating=actions)

    async def saved(self, timeout_s: float) -> bool:
        """Wait for the file to catch up with the changes made so far, and return whether it has."""
        saving = asyncio.wrap_future(self._saving)
        saving.add_done_callback(lambda done: done.cancelled() or done.exception())  # the writer has logged it
        await asyncio.wait([saving], timeout=timeout_s)
        return saving.done() and saving.exception() is None

    def close(self) -> None:
        self._change()  # once more, in case the disk was full
        self._writer.shutdown()

    def _load(self, simulated: bool) -> str | None:
        try:
            text = self._path.read_bytes()
            if (version := _Versioned.model_validate_json(text).format) > FORMAT:
                raise ArmguardError(f"{self._path} has format {version}, and this release reads up to {FORMAT}")
            self.state = LatchState.model_validate_json(text)
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            self.state = self.state.model_copy(update={"motion_declined": True})
            return "the latch file could not be read, so the last run's state is unknown"
        if simulated and not self.state.simulated:
            raise ArmguardError(f"{self._path.parent} holds a real arm's latch, which a simulated run must not touch")
        return f"the last guard died during {' and '.join(self.state.actuating)}" if self.state.actuating else None

    def _change(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)
        self._saving: Future[None] = self._writer.submit(self._write)

    def _write(self) -> None:
        state = self.state
        if state == self._written:
            return
        try:
            replace_durably(self._path, state.model_dump_json(indent=1).encode() + b"\n")
        except OSError as error:
            logger.error("cannot write the latch %s: %s", self._path, error.strerror)
            self._written = None
            if state.reasons or state.motion_declined:
                # Emptying a file needs no free space, and a guard that finds it empty starts latched.
                with contextlib.suppress(OSError):
                    os.truncate(self._path, 0)
            raise
        self._written = state


def replace_durably(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
