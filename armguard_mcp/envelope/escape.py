"""ESCAPE: an arm found outside the envelope may leave by a slow plan that only lessens what it already breaks.

Each breach has a depth that depends on the posture alone. A plan may not end deeper than it starts, by however little,
so no series of plans can work its way in.
"""

import math
from itertools import pairwise

import numpy as np

from armguard_mcp.envelope.collisions import MOTION_PAD_M, POSTURE_PAD_M
from armguard_mcp.envelope.scene import Finding, Pair
from armguard_mcp.envelope.speed import BOUND_EXCESS, ESCAPE_SCALING, ESCAPE_TCP_SPEED_MPS, Speeds
from armguard_mcp.envelope.sweep import CHORD_ERROR_M, Sweep
from armguard_mcp.envelope.verdict import Breach, xyz
from armguard_mcp.model.geometry import Opening
from armguard_mcp.model.hulls import spread_directions
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.proximity import PRECISION_M, Budget, DistanceQuery, closest_approach
from armguard_mcp.model.rotations import Array

_ROUNDING = 1e-9
_LEAST_PROGRESS = 1e-6
_TOUCHING_M = 1e-3
_NOISE_M = 3 * CHORD_ERROR_M
_NEARLY_SHORTEST_M = 0.005
_MOST_WAYS = 64
_WIDEST_SLICE_M = 0.02
_MOST_TRAVEL_PER_RISE = 4.0

_ROUND = np.linspace(0.0, 2 * np.pi, 360, endpoint=False)
# In the obstacle's frame: the normals of a box and of a cylinder exactly, and all others roughly.
_DIRECTIONS = np.vstack(
    ([[0, 0, 1], [0, 0, -1]], np.column_stack((np.cos(_ROUND), np.sin(_ROUND), 0 * _ROUND)), spread_directions(1000))
)


class NoEscape(Exception):
    """Why a plan that starts outside the envelope is not a way out."""


def check_escape(
    sweep: Sweep,
    speeds: Speeds,
    breaches: list[Breach],
    findings: list[Finding],
    opening_m: Opening,
    budget: Budget,
) -> None:
    """Raises `NoEscape` unless the motion is one, and `OutOfBudget`."""
    lessened = [_lessens(breach) for breach in breaches]
    retreats = [
        _Retreat(finding.pair, sweep, openings_m, finding.berth.margin_m, budget)
        for finding in findings
        for openings_m in (_slices(opening_m) if finding.pair.link.is_finger else [opening_m])
    ]
    for retreat in retreats:
        together = [other for other in retreats if other.pair.other is retreat.pair.other and other.starts_in_contact]
        lessened.append(retreat.lessens(together))
    if not any(lessened):
        raise NoEscape("this one ends no nearer to the envelope")
    if max(speeds.velocity_ratio / ESCAPE_SCALING, speeds.tcp_speed_mps / ESCAPE_TCP_SPEED_MPS) > BOUND_EXCESS:
        raise NoEscape(
            f"this one would, at a velocity_scaling of at most {ESCAPE_SCALING:g} and a TCP speed of at most "
            f"{ESCAPE_TCP_SPEED_MPS:g} m/s"
        )


def _slices(opening_m: Opening) -> list[Opening]:
    """A wide range is judged in parts: as a whole it could back out while the fingers, where they really are, go in."""
    count = max(1, math.ceil((opening_m[1] - opening_m[0]) / _WIDEST_SLICE_M))
    return list(pairwise(np.linspace(*opening_m, count + 1).tolist()))


def _lessens(breach: Breach) -> bool:
    depths, code = np.maximum(breach.excess, 0.0), breach.violation.code
    if breach.excess[0] <= -breach.noise:
        raise NoEscape(f"this one adds a {code} violation")
    if not _only_falls(depths, breach.noise) or breach.worst > depths[0] + breach.noise:
        raise NoEscape(f"this one makes {code} worse")
    return bool(depths[-1] < depths[0] - _LEAST_PROGRESS or breach.excess[-1] < -breach.noise)


def _only_falls(depths: Array, noise: float) -> bool:
    return bool((depths <= np.minimum.accumulate(depths) + noise).all() and depths[-1] <= depths[0] + _ROUNDING)


class _Retreat:
    """One link leaving one obstacle or other link.

    While they are apart, their distance must grow. While they overlap there is no distance, and a thin wall is as
    shallow all the way through. So the link must then back out by the shortest way, and not slide along inside.
    """

    def __init__(self, pair: Pair, sweep: Sweep, opening_m: Opening, margin_m: float, budget: Budget) -> None:
        self.pair, self._budget = pair, budget
        self._poses = pair.relative_poses(sweep.poses)
        self._link, self._other = pair.shapes(opening_m)
        other = pair.other
        self._other_axes = (other.pose if isinstance(other, Obstacle) else sweep.poses[other.body, 0])[:3, :3]
        self._margin_m = margin_m
        self._clear_m = self._margin_m + POSTURE_PAD_M
        self._apart_m = min(_TOUCHING_M, self._clear_m)
        self._start_m = self._distance_m(0, 0)
        self._starts_clear = self._start_m >= self._clear_m
        if self._starts_clear and not self._stays_clear(0):
            raise NoEscape(f"this one brings {pair.link.name} too close to {other.name}")
        self.starts_in_contact = self._touches(0)

    def lessens(self, together: list["_Retreat"]) -> bool:
        """Whether the link ends further out. `together` holds all the links that start in contact with the same one."""
        link, other, last = self.pair.link.name, self.pair.other.name, len(self._poses) - 1
        if self._starts_clear:
            return False
        knot = 0
        if self.starts_in_contact:
            knot, rise_m = self._back_out(together)
            if self._touches(knot):
                return rise_m > _LEAST_PROGRESS
        furthest_m = 0.0
        while (distance_m := self._distance_m(knot, knot)) < self._clear_m and knot < last:
            furthest_m = max(furthest_m, distance_m)
            if self._distance_m(knot, knot + 1) < furthest_m - _NOISE_M:
                raise NoEscape(f"this one takes {link} closer to {other}")
            knot += 1
        if distance_m < self._start_m - _ROUNDING:
            raise NoEscape(f"this one ends with {link} closer to {other}")
        if distance_m >= self._clear_m and not self._stays_clear(knot):
            raise NoEscape(f"this one brings {link} back to {other}")
        return distance_m > min(self._start_m + 2 * PRECISION_M, self._clear_m - _ROUNDING)

    def depths_m(self, knot: int) -> Array:
        """How far the link would have to move along each of the directions to be out."""
        pose = self._poses[knot]
        reach_m = self._link.extents(-_DIRECTIONS @ pose[:, :3]) - _DIRECTIONS @ pose[:, 3]
        depths: Array = self._other.extents(_DIRECTIONS) + reach_m
        return depths

    def _back_out(self, together: list["_Retreat"]) -> tuple[int, float]:
        """The knot at which contact or the motion ends, and how far the link has backed out by then.

        It may take about its own shortest way, or the shortest way for all the links together.
        """
        start_m, points = self.depths_m(0), self._link.points
        shared = int(np.max([retreat.depths_m(0) for retreat in together], axis=0).argmin())
        own = np.flatnonzero(start_m <= start_m.min() + _NEARLY_SHORTEST_M)
        ways = [shared, *own[start_m[own].argsort()][:_MOST_WAYS]]
        self._budget.spend(len(ways) * len(self._poses) / 10)
        depths_m = np.array([-(direction @ self._poses @ points).min(axis=1) for direction in _DIRECTIONS[ways]])
        falling = np.logical_and.accumulate(depths_m <= np.minimum.accumulate(depths_m, axis=1) + _NOISE_M, axis=1)
        knot = 0
        while knot < len(self._poses) - 1 and falling[:, knot].any() and self._touches(knot):
            knot += 1
        is_shallower = self.depths_m(knot).min() <= start_m.min() + _ROUNDING
        for way, depths, falls in zip(ways, depths_m, falling[:, knot], strict=True):
            deepest = points[:, (_DIRECTIONS[way] @ self._poses[0] @ points).argmin()]
            travel_m = np.linalg.norm(np.diff(self._poses[: knot + 1] @ deepest, axis=0), axis=1).sum()
            rise_m = float(depths[0] - depths[knot])
            if falls and (is_shallower or way == shared) and travel_m <= _MOST_TRAVEL_PER_RISE * rise_m + _ROUNDING:
                return knot, rise_m
        raise NoEscape(
            f"this one does not back {self.pair.link.name} out of {self.pair.other.name}: the shortest way is "
            f"{1000 * (max(start_m[shared], 0.0) + self._margin_m):.0f} mm along "
            f"{xyz(self._other_axes @ _DIRECTIONS[shared])} in the base frame"
        )

    def _touches(self, knot: int) -> bool:
        return self._comes_within(self._poses[knot : knot + 1], self._apart_m)

    def _stays_clear(self, knot: int) -> bool:
        return not self._comes_within(self._poses[knot:], self._margin_m + MOTION_PAD_M)

    def _comes_within(self, poses: Array, distance_m: float) -> bool:
        query = DistanceQuery(distance_m, distance_m, any_breach=True)
        return bool(closest_approach(poses, self._link, self._other, query, self._budget, self.pair.guess))

    def _distance_m(self, first: int, last: int) -> float:
        """The least distance over some knots, measured no further than to where the link is clear."""
        query = DistanceQuery(self._clear_m, self._clear_m, slack=0.0)
        poses = self._poses[first : last + 1]
        approach = closest_approach(poses, self._link, self._other, query, self._budget, self.pair.guess)
        return approach.distance_m if approach else self._clear_m
