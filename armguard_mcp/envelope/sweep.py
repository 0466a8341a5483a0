"""A motion as poses at knots, so close that no point of the arm strays from the straight line between two of them.

A point p with |p''| <= A stays within A dt^2 / 8 of its chord over a time dt. With r_j bounding its distance from the
axis of joint j, |p''| <= sum_j r_j |q''_j| + sum_ij r_max(i,j) |q'_i| |q'_j|.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.envelope.spline import SplineBounds, batches
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.movement import Movement, MovingLinks
from armguard_mcp.model.proximity import OutOfBudget
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory

CHORD_ERROR_M = 1.5e-4
FINE_STEPS = 16
"""Into how many steps a doubtful interval is cut."""

_MOST_KNOTS = 10_000
_SHORTEST_LEVER_M = 0.1  # keeps the knots close in angle too, which the Jacobian needs


class Sweep:
    """The arm at a series of knots.

    Attributes:
        poses: Each body's pose, as (bodies, knots, 4, 4).
    """

    def __init__(self, arm: Arm, times_s: Array, positions_rad: Array) -> None:
        self.arm = arm
        self.times_s = times_s
        self.positions_rad = positions_rad
        self.poses = arm.body_poses(positions_rad)

    @cached_property
    def tcp_m(self) -> Array:
        """The TCP's position at each knot."""
        tcp: Array = self.poses[-1].reshape(-1, 4).dot(self.arm.tcp_offset[:, 3]).reshape(-1, 4)[:, :3]
        return tcp

    @cached_property
    def jacobians(self) -> Array:
        """The TCP's Jacobian at each knot."""
        return self.arm.tcp_pose_and_jacobian_of(self.poses)[1]

    def since(self, time_s: float, position_rad: Array) -> "Sweep":
        """The rest of the sweep, from a time at which the arm has this posture. A shorter chord strays less."""
        later = self.times_s > time_s
        return Sweep(
            self.arm, np.append(time_s, self.times_s[later]), np.vstack((position_rad, self.positions_rad[later]))
        )

    def time_at(self, knot: float) -> float:
        """The time at a knot, or between two."""
        before = int(knot)
        return float(self.times_s[before] + (knot - before) * (self.times_s[math.ceil(knot)] - self.times_s[before]))


class TimedSweep(Sweep):
    """The sweep of a trajectory.

    Attributes:
        velocity_errors_mps: For each interval, how far a point's velocity may stray from a blend of that at its ends.
    """

    def __init__(self, arm: Arm, trajectory: Trajectory, times_s: Array, velocity_errors_mps: Array) -> None:
        positions_rad, self.velocities_radps, self.accelerations_radps2 = trajectory.sample(times_s)
        super().__init__(arm, times_s, positions_rad)
        self.trajectory = trajectory
        self.velocity_errors_mps = velocity_errors_mps
        self._movements: dict[MovingLinks, Movement] = {}

    def movement(self, links: MovingLinks) -> Movement:
        """How these links move at the knots."""
        if links not in self._movements:
            self._movements[links] = links.at(self.poses, self.velocities_radps)
        return self._movements[links]

    def finely(self, intervals: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], Array]]:
        """Some intervals in batches, each with its times at `FINE_STEPS` even steps, as (intervals, steps + 1)."""
        shares = np.arange(FINE_STEPS + 1) / FINE_STEPS
        for batch in batches(len(intervals), 256):
            starts_s, ends_s = self.times_s[intervals[batch], None], self.times_s[intervals[batch] + 1, None]
            yield intervals[batch], starts_s + shares * (ends_s - starts_s)


class Sweeper:
    """Places the knots for one arm. It raises `OutOfBudget` for a motion that would need too many."""

    def __init__(self, arm: Arm, lever_arms_m: Array) -> None:
        self.arm = arm
        self._levers_m = np.maximum.accumulate(np.maximum(lever_arms_m, _SHORTEST_LEVER_M)[::-1])[::-1].copy()
        self._pair_levers_m = np.minimum.outer(self._levers_m, self._levers_m)

    def farthest_m(self, start_rad: Array, end_rad: Array) -> float:
        """A bound on how far any point of the arm moves between two postures."""
        return float(np.abs(end_rad - start_rad).dot(self._levers_m))

    def along(self, spline: SplineBounds) -> TimedSweep:
        """The sweep of a trajectory. Each of its points is a knot."""
        _, speeds, accelerations, jerks = spline.magnitudes()
        swings = speeds.dot(self._pair_levers_m)
        turning = (swings * speeds).sum(axis=1)
        second = accelerations.dot(self._levers_m) + turning
        third = jerks.dot(self._levers_m) + 3 * (swings * accelerations).sum(axis=1) + speeds.sum(axis=1) * turning
        wanted = np.floor(spline.spans_s * np.sqrt(second / (8 * CHORD_ERROR_M))) + 1
        if not wanted.sum() <= _MOST_KNOTS:
            raise OutOfBudget
        counts = wanted.astype(int)
        at_points = np.concatenate(([0], counts.cumsum()))
        times_s = np.interp(np.arange(at_points[-1] + 1), at_points, spline.trajectory.times_s)
        errors_mps = (third * (spline.spans_s / wanted) ** 2 / 8).repeat(counts)
        return TimedSweep(self.arm, spline.trajectory, times_s, errors_mps)

    def between(self, start_rad: Array, end_rad: Array) -> Sweep:
        """The sweep of a straight line in joint space, timed from 0 to 1."""
        travel = np.abs(end_rad - start_rad)
        wanted = math.sqrt(travel.dot(self._pair_levers_m).dot(travel) / (8 * CHORD_ERROR_M))
        if not wanted < _MOST_KNOTS:
            raise OutOfBudget
        shares = np.arange(int(wanted) + 2) / (int(wanted) + 1)
        return Sweep(self.arm, shares, start_rad + shares[:, None] * (end_rad - start_rad))
