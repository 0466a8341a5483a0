"""What the last touch leaves behind: the way back from it, and the baseline of its series."""

import math
from dataclasses import dataclass, replace

import numpy as np

from armguard_mcp.envelope.touch import OVERTRAVEL_M
from armguard_mcp.model.rotations import Vector
from armguard_mcp.policy import Policy

MIN_TOUCH_FORCE_N = 1.0
_SHARE_OF_LIMIT = 0.8  # the rest is for the overshoot while the arm stops
_HANDLING_FORCE_N = 4.0
_ON_THE_WAY_M = 0.015
_AT_CONTACT_M = 0.002


def max_touch_force_n(policy: Policy) -> float:
    """Return the highest force at which a touch may be asked to end."""
    return _SHARE_OF_LIMIT * policy.force.max_contact_force_n


def handling_force_n(policy: Policy) -> float:
    """Return the force that ends the touch of a pick or a place."""
    return min(_HANDLING_FORCE_N, max_touch_force_n(policy))


@dataclass(frozen=True)
class _Touch:
    end_m: tuple[float, ...]
    direction: tuple[float, ...]
    baseline_n: tuple[float, ...]
    in_contact: bool
    way_back_open: bool = True


class TouchHistory:
    def __init__(self) -> None:
        self._last: _Touch | None = None

    def series_baseline_n(self, tcp_m: Vector) -> tuple[float, ...] | None:
        """Near the last touch's end the hand may be pressing already. Return the force before the first of them."""
        last = self._last
        return last.baseline_n if last and math.dist(tcp_m, last.end_m) <= OVERTRAVEL_M else None

    def is_at_contact(self, tcp_m: Vector) -> bool:
        """Whether the hand has not moved since a touch ended in contact."""
        return bool(self._last and self._last.in_contact and math.dist(tcp_m, self._last.end_m) < _AT_CONTACT_M)

    @property
    def has_way_back(self) -> bool:
        return bool(self._last and self._last.way_back_open)

    def came_along(self, tcp_m: Vector) -> tuple[float, ...] | None:
        """Return the last touch's direction, if the hand is still on its line and may go back that way."""
        if (last := self._last) is None or not last.way_back_open:
            return None
        aside_m = np.linalg.norm(np.cross(np.subtract(tcp_m, last.end_m), last.direction))
        return last.direction if aside_m <= _ON_THE_WAY_M else None

    def note_touch(
        self, end_m: Vector, direction: tuple[float, ...], baseline_n: tuple[float, ...], *, in_contact: bool
    ) -> None:
        """Keep the way back open after a touch, however it ended."""
        self._last = _Touch(tuple(end_m), direction, baseline_n, in_contact)

    def note_move(self, *, needs_way_back: bool) -> None:
        """The line stays where the touch drew it, or short steps could take it anywhere along the surface."""
        if self._last:
            self._last = replace(self._last, in_contact=False, way_back_open=needs_way_back)
