"""What a search may ask about the room that the arm has, and the envelope's exact answers."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.rotations import Array

_SECOND_TRY = 0.4


class Space(Protocol):
    """Answers for many straight segments in joint space at once, given as rows of their ends."""

    work: float
    """Spent so far, in exact checks of a segment. It is counted, so that no plan depends on the machine's load."""

    def joins(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        """Which segments are clear."""

    def may_join(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        """A quick look, which lets some blocked segments through."""

    def reach(self, origins: Array, ends: Array) -> Array:
        """A share of each segment that seems clear, from its origin."""


class FreeSpace:
    """The postures that the envelope allows under one set of conditions. It is a `Space`."""

    def __init__(self, envelope: Envelope, conditions: Conditions) -> None:
        self.envelope, self.conditions = envelope, conditions
        self.work = 0.0

    def holds(self, postures: Array) -> NDArray[np.bool_]:
        """Which of these postures are clear."""
        return self.envelope.clear_postures(postures, self.conditions)

    def joins(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        self.work += len(origins)
        pairs = zip(origins, ends, strict=True)
        return np.array([self.envelope.clear_segment(a, b, self.conditions) for a, b in pairs], dtype=bool)

    def may_join(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        return np.ones(len(origins), dtype=bool)

    def reach(self, origins: Array, ends: Array) -> Array:
        shares = self.joins(origins, ends).astype(float)
        origins, ends = origins[shares == 0], ends[shares == 0]
        shares[shares == 0] = _SECOND_TRY * self.joins(origins, origins + _SECOND_TRY * (ends - origins))
        return shares
