"""A gripper as one driven joint, and the width between the fingers at each of its positions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.rotations import Array

# An encoder may read a little past the joint's limits. Further out, the driver and the model disagree.
_OVERRUN_SHARE = 0.05
PAD_M = 0.0095  # from the end of a finger to the middle of its pad


class Stroke(NamedTuple):
    """What a policy states: the driven joint, and the widths at some of its positions. Either may be left out."""

    joint: str | None = None
    positions: tuple[float, ...] = ()
    widths_m: tuple[float, ...] = ()


class Fingertips(NamedTuple):
    """Where two opposed fingers end, in the TCP's frame.

    Attributes:
        across: The direction in which they part.
        along: The direction in which they point.
        positions: Positions of the driven joint, in ascending order.
        ends_m: At each of those, the point midway between the ends of the fingers.
    """

    across: Array
    along: Array
    positions: Array
    ends_m: Array


@dataclass(frozen=True, eq=False)
class Gripper:
    """The one mapping between a width and the finger joints. Positions are in radians, or in metres for a slider.

    Attributes:
        joint: The driven joint. The URDF need not have it, if the policy states the widths.
        gearing: For each finger joint of the URDF, the gain and offset that give its position from the driven one's.
        travel: The driven joint's lowest and highest position.
        positions: Its positions from shut to wide open, and `widths_m` the width at each.
        fingertips: None unless the URDF shows two opposed fingers.
    """

    joint: str
    is_hinged: bool
    gearing: Mapping[str, tuple[float, float]]
    travel: tuple[float, float]
    positions: Array
    widths_m: Array
    fingertips: Fingertips | None

    @property
    def shut_m(self) -> float:
        """The narrowest width, which is above zero for fingers that do not meet."""
        return float(self.widths_m[0])

    @property
    def widest_m(self) -> float:
        """The widest width."""
        return float(self.widths_m[-1])

    @property
    def slides_open(self) -> bool:
        """Whether the driven joint is a slider whose position grows with the width, as on a Franka Hand."""
        return not self.is_hinged and bool(self.positions[-1] > self.positions[0])

    @property
    def widths_per_unit(self) -> tuple[float, float]:
        """The least and the greatest change of width for a unit of the driven joint's travel [m/rad or m/m]."""
        slopes = np.abs(np.diff(self.widths_m) / np.diff(self.positions))
        return float(slopes.min()), float(slopes.max())

    @cached_property
    def middle_m(self) -> Array:
        """`centre_m` at half the stroke, for when the width does not matter."""
        return self.centre_m((self.shut_m + self.widest_m) / 2)

    def position_at(self, width_m: float) -> float:
        """The driven joint's position that comes nearest to a width."""
        return float(np.interp(width_m, self.widths_m, self.positions))

    def width_at(self, position: float) -> float | None:
        """The width at a measured position of the driven joint. None for one that the joint cannot have."""
        low, high = self.travel
        if not low - _OVERRUN_SHARE * (high - low) <= position <= high + _OVERRUN_SHARE * (high - low):
            return None
        order = self.positions.argsort()
        return float(np.interp(position, self.positions[order], self.widths_m[order]))

    def joints_at(self, position: float) -> dict[str, float]:
        """The position of each finger joint of the URDF, given the driven one's."""
        return {name: gain * position + offset for name, (gain, offset) in self.gearing.items()}

    def centre_m(self, width_m: float) -> Array:
        """The point midway between the pads at a width, in the TCP's frame. The TCP, if the fingers are unknown."""
        if (tips := self.fingertips) is None:
            return np.zeros(3)
        position = self.position_at(width_m)
        end_m = np.array([np.interp(position, tips.positions, part) for part in tips.ends_m.T])
        centre_m: Array = (end_m - PAD_M * tips.along).round(4) + 0.0
        return centre_m
