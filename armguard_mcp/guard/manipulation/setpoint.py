"""Where the controller holds the arm while a load pulls it away from there.

The arm is a spring. A plan that began at the measured posture would lower the setpoint by the sag, and the arm would
sag again from there. So under a load, a plan begins where the last one ended.
"""

from collections.abc import Sequence
from typing import NamedTuple

from armguard_mcp.guard.safety.sensors import largest_gap

Posture = tuple[float, ...]


class _Held(NamedTuple):
    goal_rad: Posture
    rested_rad: Posture
    generation: int


class Setpoint:
    """It is forgotten at the next leg, and with the plans whenever they are voided: `generation` counts that."""

    def __init__(self, tolerance_rad: float) -> None:
        self._tolerance_rad = tolerance_rad
        self._held: _Held | None = None

    def note(self, goal_rad: Sequence[float], rested_rad: Posture, generation: int) -> None:
        """A leg with a load has run to its end, and the arm has come to rest here."""
        self._held = _Held(tuple(goal_rad), rested_rad, generation)

    def forget(self) -> None:
        self._held = None

    def start_rad(self, measured_rad: Posture, generation: int) -> Posture:
        """Where a plan with a load begins: at the setpoint if the arm still rests as it did, or else where it is."""
        held = self._held
        if (
            held
            and held.generation == generation
            and largest_gap(measured_rad, held.rested_rad)[0] <= self._tolerance_rad
        ):
            return held.goal_rad
        return measured_rad

    def rested_rad(self, start_rad: Sequence[float], generation: int) -> Posture | None:
        """Where the arm came to rest, if a step begins at the setpoint."""
        held = self._held
        is_there = held and held.generation == generation and largest_gap(start_rad, held.goal_rad)[0] < 1e-6
        return held.rested_rad if held and is_there else None
