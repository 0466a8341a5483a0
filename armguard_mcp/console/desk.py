"""The client's end of a guard's operator socket. It imports little, so that `armguard estop` starts quickly."""

import contextlib
import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armguard_mcp import sockets
from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import AUDIT_FILE, LATCH_FILE, OPERATOR_SOCKET, launched_cells, state_root
from armguard_mcp.pending_stops import leave_stop

TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Desk:
    state_dir: Path

    def is_served(self) -> bool:
        return sockets.is_served(self.state_dir / OPERATOR_SOCKET)

    def ask(self, op: str, **fields: object) -> dict[str, Any]:
        connection = sockets.connect(self.state_dir / OPERATOR_SOCKET)
        if connection is None:
            raise ArmguardError(f"no guard is running in {self.state_dir}")
        connection.settimeout(TIMEOUT_S)
        try:
            with connection, connection.makefile("rb") as lines:
                connection.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
                reply: dict[str, Any] = json.loads(lines.readline())
        except (OSError, ValueError):
            raise ArmguardError(f"the guard in {self.state_dir} does not answer") from None
        if "error" in reply:
            raise ArmguardError(reply["error"])
        return reply

    def estop(self, reason: str, operator: str) -> dict[str, Any]:
        """Latch the e-stop. If the guard does not confirm it, leave it in the state folder, and raise."""
        try:
            return self.ask("estop", reason=reason, operator=operator)
        except ArmguardError as error:
            raise ArmguardError(f"{error}. {leave_stop(self.state_dir, reason, operator)}") from None

    def audit_log(self) -> Path:
        """A running guard knows where it logs. A stopped one logged in its folder, unless it was given --audit-log."""
        return Path(self.ask("status")["audit_log"]) if self.is_served() else self.state_dir / AUDIT_FILE

    def attach(self) -> socket.socket | None:
        """Return a stream of live frames, or None if no guard runs. It counts as an operator until it is closed."""
        if connection := sockets.connect(self.state_dir / OPERATOR_SOCKET):
            with contextlib.suppress(ConnectionError):  # reading then shows that the stream has ended
                connection.sendall(b'{"op": "attach"}\n')
        return connection


def find_desks(state_dir: Path | None) -> list[Desk]:
    """Return the guard in this folder or, with none named, every one that was launched or runs in a default folder."""
    if state_dir:
        return [Desk(state_dir)]
    if desks := [desk for desk in _known_desks() if _may_be_served(desk)]:
        return desks
    raise ArmguardError(f"no guard is running under {state_root()}. If it has another folder, pass --state-dir")


def idle_desks() -> list[Desk]:
    """Return the launched and default folders in which a guard once ran, and none runs now."""
    return [desk for desk in _known_desks() if not _may_be_served(desk) and (desk.state_dir / LATCH_FILE).exists()]


def _known_desks() -> list[Desk]:
    return list(map(Desk, sorted({*(folder.resolve() for folder in state_root().glob("*")), *launched_cells()})))


def _may_be_served(desk: Desk) -> bool:
    """A folder that cannot be read must neither hide a guard, nor keep a stop from the others."""
    try:
        return desk.is_served()
    except ArmguardError:
        return True


def only_desk_ever(state_dir: Path | None) -> Desk:
    """Return the one guard that runs or, with none running, the one folder in which a guard once ran."""
    idle = [] if state_dir or any(map(_may_be_served, _known_desks())) else idle_desks()
    if len(idle) > 1:
        folders = ", ".join(str(desk.state_dir) for desk in idle)
        raise ArmguardError(f"no guard is running, and several have. Choose with --state-dir: {folders}")
    return idle[0] if idle else only_desk(state_dir)


def only_desk(state_dir: Path | None) -> Desk:
    desks = find_desks(state_dir)
    if len(desks) > 1:
        folders = ", ".join(str(desk.state_dir) for desk in desks)
        raise ArmguardError(f"several guards are running. Choose with --state-dir: {folders}")
    return desks[0]
