"""The one account of what is watched and what is not, drawn from the table of monitors.

Status, plan summaries, prompts, the console, diagnostics, `armguard check` and the audit log all read it.
"""

from dataclasses import dataclass

from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.monitors import MONITORS
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy


@dataclass(frozen=True)
class Protection:
    """`watched` holds names, and `not_watched` a name and a reason each."""

    watched: list[str]
    not_watched: list[str]

    @property
    def warnings(self) -> list[str]:
        return [f"Not watched: {gap}." for gap in self.not_watched]


def protection(policy: Policy, kind: Kind, now: Snapshot | None = None) -> Protection:
    """Return the account for one kind of actuation, as things stand now or, with no snapshot, by the policy alone."""
    names = _watched_by(kind)
    gaps = {name: why for monitor in MONITORS[kind] for name, why in monitor.gaps(policy, now).items()}
    if kind in (Kind.SKILL, Kind.CONTROLLER):
        lacking = ", ".join(name for name in _watched_by(Kind.MOTION) if name not in names)
        gaps[lacking] = f"the guard does not know where a {kind} will take the arm"
    return Protection([name for name in names if name not in gaps], [f"{name}: {why}" for name, why in gaps.items()])


def _watched_by(kind: Kind) -> list[str]:
    return list(dict.fromkeys(name for monitor in MONITORS[kind] for name in monitor.watches))
