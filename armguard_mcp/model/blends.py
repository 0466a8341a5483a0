"""The path that a line goal asks for: straight legs, joined by parabolic blends.

The planner follows this path, and the certifier compares the planner's answer with it.
"""

import math
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, pairwise

from armguard_mcp.model.goals import pose_error
from armguard_mcp.model.rotations import Array, rotation_from_vector

# The tool stops where the path doubles back, or where a blend would be too small to matter.
_SHARPEST_TURN_COSINE = math.cos(math.radians(170))
_SMALLEST_BLEND_M = 1e-4


class ToolPath:
    """The TCP's way from one stop to the next, by progress from 0 to 1.

    Attributes:
        corners: The poses at its ends and at the waypoints between.
        marks: The progress at which each blend begins and ends, and 1.
    """

    def __init__(self, corners: list[Array], blends_m: list[float], first_waypoint: int) -> None:
        """`blends_m` has a radius for each inner corner. `first_waypoint` is the number of the first leg's end."""
        self.corners, self._first_waypoint = corners, first_waypoint
        self._twists = [pose_error(origin, end) for origin, end in pairwise(corners)]
        sizes = [math.hypot(*twist[:3]) for twist in self._twists] if blends_m else [1.0]
        total = sum(sizes)
        self._spans = [size / total for size in sizes]
        self._knots = list(accumulate(self._spans[:-1], initial=0.0))
        self._radii = [0.0, *(blend_m / total for blend_m in blends_m)]
        inner = zip(self._knots[1:], self._radii[1:], strict=True)
        self.marks = [*(knot + side * radius for knot, radius in inner for side in (-1, 1)), 1.0]

    def waypoint_at(self, s: float) -> tuple[int, Array, float]:
        """The number and the pose of the waypoint ahead, and the share of the leg to it that is behind."""
        leg = self._leg(s)
        return self._first_waypoint + leg, self.corners[leg + 1], (s - self._knots[leg]) / self._spans[leg]

    def pose_at(self, s: float) -> Array:
        """The 4x4 pose."""
        if (blend := self._blend(s)) is None:
            leg = self._leg(s)
            return _moved(self.corners[leg], (s - self._knots[leg]) / self._spans[leg] * self._twists[leg])
        corner, u, inward, outward = blend
        radius = self._radii[corner]
        return _moved(_moved(self.corners[corner], -radius * (1 - u) ** 2 * inward), radius * u * u * outward)

    def twist_at(self, s: float) -> Array:
        """The shift [m] and the turn [rad] per unit of progress, in base axes."""
        if (blend := self._blend(s)) is None:
            return self._rate(self._leg(s))
        corner, u, inward, outward = blend
        inward[3:] = rotation_from_vector(self._radii[corner] * u * u * outward[3:]).dot(inward[3:])
        return (1 - u) * inward + u * outward

    def polyline(self, within_m: float, within_rad: float) -> Iterator[tuple[int, Array]]:
        """Poses after the first, whose chords keep this near to the path, each with the number of its waypoint."""
        for corner in range(1, len(self._knots)):
            knot, radius = self._knots[corner], self._radii[corner]
            sag = radius * (self._rate(corner) - self._rate(corner - 1)) / 4
            chords = 1 + int(math.sqrt(max(math.hypot(*sag[:3]) / within_m, math.hypot(*sag[3:]) / within_rad)))
            for step in range(chords + 1):
                yield self._first_waypoint + corner - 1, self.pose_at(knot + radius * (2 * step / chords - 1))
        yield self._first_waypoint + len(self._knots) - 1, self.corners[-1]

    def _leg(self, s: float) -> int:
        return bisect(self._knots, s, lo=1) - 1

    def _rate(self, leg: int) -> Array:
        return self._twists[leg] / self._spans[leg]

    def _blend(self, s: float) -> tuple[int, float, Array, Array] | None:
        """The corner whose blend holds `s`, the share of that blend that is behind, and the twists at its ends."""
        leg = self._leg(s)
        for corner in range(leg, min(leg + 2, len(self._knots))):
            if abs(past := s - self._knots[corner]) < self._radii[corner]:
                return corner, (1 + past / self._radii[corner]) / 2, self._rate(corner - 1), self._rate(corner)
        return None


def tool_paths(corners: list[Array], blend_m: float) -> list[ToolPath]:
    """Cut the way through `corners` at each stop.

    A blend leaves one leg `blend_m` before the corner and meets the next as far after it, but takes no more than half
    of either.
    """
    paths, first, blends_m = [], 0, list[float]()
    for index in range(1, len(corners)):
        if index + 1 < len(corners) and (radius_m := _radius_m(corners[index - 1 : index + 2], blend_m)):
            blends_m.append(radius_m)
        else:
            paths.append(ToolPath(corners[first : index + 1], blends_m, first + 1))
            first, blends_m = index, []
    return paths


def _radius_m(around: list[Array], blend_m: float) -> float:
    before, corner, after = around
    inward_m, outward_m = corner[:3, 3] - before[:3, 3], after[:3, 3] - corner[:3, 3]
    first_m, second_m = math.hypot(*inward_m), math.hypot(*outward_m)
    radius_m = min(blend_m, first_m / 2, second_m / 2)
    if radius_m < _SMALLEST_BLEND_M or (inward_m / first_m).dot(outward_m / second_m) < _SHARPEST_TURN_COSINE:
        return 0.0
    return radius_m


def _moved(pose: Array, twist: Array) -> Array:
    moved = pose.copy()
    moved[:3, 3] += twist[:3]
    moved[:3, :3] = rotation_from_vector(twist[3:].tolist()).dot(pose[:3, :3])
    return moved
