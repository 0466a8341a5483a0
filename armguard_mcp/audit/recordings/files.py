"""The folder of recordings: the names of its files, and their check against the hashes that the log holds."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from armguard_mcp.audit.errors import AuditError

# The events that tie files to the chain.
SETUP = "setup"
RECORDING = "recording"
DROPPED = "recordings_dropped"
FAILED = "recording_failed"

#: What a `recording` record repeats of the execution's facts.
LOGGED_FACTS = ("tool", "client", "plan_id", "goal", "started_at", "setup_hash")

#: Ends a recording's name until its hash is in the log.
UNSEALED = ".part"
PICTURES_ONLY = "-pictures.mcap"
_RECORDING_NAME = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{6}(-pictures)?\.mcap")
_SETUP_NAME = re.compile(r"[0-9a-f]{64}\.(?:json|urdf|stl)")


class NotAsRecorded(AuditError):
    """A file is not the one whose hash the log holds."""


def reason_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def folder_of(log_path: Path) -> Path:
    """Return where a log's recordings are kept."""
    return log_path.with_name(log_path.name + ".recordings")


def is_recording_name(name: object) -> bool:
    """Names come from logs and pages, so none is used as a path before this."""
    return isinstance(name, str) and bool(_RECORDING_NAME.fullmatch(name))


def opened_at(name: str) -> str:
    """Return when a recording was begun, as the log writes times."""
    return f"{name[:4]}-{name[4:6]}-{name[6:11]}:{name[11:13]}:{name[13:15]}.{name[15:19]}"


def marked_unsealed(folder: Path) -> list[str]:
    """Name the recordings whose files bear the mark, oldest first. The log may have sealed one all the same."""
    names = (path.name.removesuffix(UNSEALED) for path in folder.glob(f"*{UNSEALED}"))
    return sorted(filter(is_recording_name, names))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checked_recording(folder: Path, name: object, sha256: object) -> Path:
    """Return a recording's path. Raises `NotAsRecorded` unless it has this hash."""
    if not is_recording_name(name):
        raise NotAsRecorded(f"{str(name)[:80]!r} is no recording's name")
    # Its record is written before it gets its name, and that may happen just now.
    return _checked(sha256, *(folder / f"{name}{ending}" for ending in ("", UNSEALED, "")))


def checked_setup(folder: Path, setup_hash: object) -> Iterator[Path]:
    """Yield a setup's policy, then its URDF and meshes. Raises `NotAsRecorded` unless each has the hash in its name."""
    names = [f"{setup_hash}.json"]
    if not _SETUP_NAME.fullmatch(names[0]):
        raise NotAsRecorded(f"{str(setup_hash)[:80]!r} is no setup's hash")
    for name in names:
        yield (path := _checked(name.partition(".")[0], folder / name))
        if path.suffix != ".stl":  # a file is named where a string is its name alone
            named = re.findall(f'(?:"urdf": |"mesh": |filename=)"({_SETUP_NAME.pattern})"', path.read_text("utf-8"))
            names += [each for each in dict.fromkeys(named) if each not in names]


def _checked(sha256: object, *places: Path) -> Path:
    for path in places:
        try:
            if sha256_of(path) == sha256:
                return path
        except FileNotFoundError:
            continue
        except OSError as error:
            raise AuditError(f"cannot read {path}: {error.strerror or error}") from error
        raise NotAsRecorded(f"{path.name} was edited: it does not match its hash")
    raise NotAsRecorded(f"{places[0].name} was removed, and not by the guard")
