"""E-stops that no guard confirmed. Each waits as a file in the state folder, until a guard has latched it.

Only the standard library is used, so that `armguard estop` starts quickly.
"""

import contextlib
import json
import os
import time
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from armguard_mcp.text import one_line

PATTERN = "estop-*.pending"


@dataclass(frozen=True)
class PendingStop:
    reason: str = "its reason could not be read"
    operator: str = ""
    given_at: str = ""


def leave_stop(state_dir: Path, reason: str, operator: str) -> str:
    """Leave an e-stop for this folder's guard, and return a sentence that says whether that worked."""
    given_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    content = json.dumps(asdict(PendingStop(one_line(reason), one_line(operator, 80), given_at)))
    draft = state_dir / f"estop-{time.time_ns()}-{os.getpid()}.new"
    try:
        draft.touch()
        with contextlib.suppress(OSError):  # on a full disk the file stays empty, and still counts
            draft.write_text(content, "ascii")
        left = draft.replace(draft.with_suffix(".pending"))
    except OSError as error:
        return f"The stop could not be left in {state_dir} ({error.strerror}), so a guard will not know of it"
    for path in (left, state_dir):
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            descriptor = os.open(path, os.O_RDONLY)
            opened.callback(os.close, descriptor)
            os.fsync(descriptor)
    return f"The stop is kept in {state_dir}, and the guard latches it before it moves again"


def read_stops(state_dir: Path) -> dict[Path, PendingStop]:
    """Return the stops that wait here, oldest first. A file that cannot be read is a stop too."""
    return {path: _read(path) for path in sorted(state_dir.glob(PATTERN))}


def _read(path: Path) -> PendingStop:
    try:
        fields = json.loads(path.read_bytes())
        return PendingStop(*(one_line(str(fields[name])) for name in ("reason", "operator", "given_at")))
    except (OSError, ValueError, LookupError, TypeError):
        return PendingStop()
