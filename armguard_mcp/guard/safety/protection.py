"""The one account of what is watched and what is not, drawn from the table of monitors.

Status, plan summaries, prompts, the console, diagnostics, `armguard check` and the audit log all read it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.monitors import MONITORS
from armguard_mcp.guard.safety.monitors.monitor import Monitor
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


def protection(policy: Policy, kinds: Sequence[Kind], now: Snapshot | None = None) -> Protection:
    """Return the account for these kinds of actuation, as things stand or, with no snapshot, by the policy alone."""
    monitors = [monitor for kind in kinds for monitor in MONITORS[kind]]
    names = _watched_by(monitors)
    gaps = {name: why for monitor in monitors for name, why in monitor.gaps(policy, now).items()}
    for kind in {Kind.SKILL, Kind.CONTROLLER}.intersection(kinds):
        lacking = ", ".join(name for name in _watched_by(MONITORS[Kind.MOTION]) if name not in names)
        gaps[lacking] = f"the guard does not know where a {kind} will take the arm"
    return Protection([name for name in names if name not in gaps], [f"{name}: {why}" for name, why in gaps.items()])


def _watched_by(monitors: Sequence[type[Monitor[Any]]]) -> list[str]:
    return list(dict.fromkeys(name for monitor in monitors for name in monitor.watches))
