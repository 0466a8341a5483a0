"""The closest approach of a moving link to an obstacle or to another link, by branch and bound.

Between two of its poses, each point of the link moves in a straight line. Whatever a hull covers over a run of poses
then lies in the hull of its points at those poses, so one convex distance bounds the whole run from below. Runs and
hulls are halved, nearest first, until that bound meets a distance that the link really attains.
"""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.gjk import Separation, separate
from armguard_mcp.model.hulls import Hull, Point
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array

PRECISION_M = 5e-5
"""How far below the truth a bound may lie where it decides between clear and not clear."""

_STEP_PRECISION_M = PRECISION_M / 4
_USUAL_SLACK = 0.05
_LONG_RUN_POSES = 9
_SHORTEST_RUN = 1 / 1024
_POINTS_PER_STEP = 8000


class OutOfBudget(Exception):
    """A check needed more work than it was allowed."""


class Budget:
    """Work left for one check, in steps of the distance search. Unlike time, it gives the same answer on every run."""

    def __init__(self, steps: int) -> None:
        self._left = float(steps)

    def spend(self, steps: float) -> None:
        """Raises `OutOfBudget` once nothing is left."""
        self._left -= steps
        if self._left < 0:
            raise OutOfBudget


class DistanceQuery(NamedTuple):
    """Which distances a search must resolve, and how precisely.

    Attributes:
        required_m: The distance that decides. Near it, bounds are good to `PRECISION_M`.
        beyond_m: Distances from here up are of no interest.
        slack: Away from `required_m`, a bound may be short by this share of its distance from it. Below, where
            the figure says how bad things are, by no more than the default share.
        any_breach: Stop at the first distance below `required_m`, without looking for the least.
    """

    required_m: float
    beyond_m: float
    slack: float = _USUAL_SLACK
    any_breach: bool = False


class Approach(NamedTuple):
    """A lower bound on the least distance (zero for contact), where it was found, and the way apart there."""

    distance_m: float
    pose_index: float
    direction: Point


class _Run(NamedTuple):
    poses: Array
    start: float
    end: float

    def halves(self) -> tuple["_Run", "_Run"]:
        poses = self.poses
        if len(poses) == 2:
            poses = np.array([poses[0], (poses[0] + poses[1]) / 2, poses[1]])
        middle = len(poses) // 2
        cut = self.start + (self.end - self.start) * middle / (len(poses) - 1)
        return _Run(poses[: middle + 1], self.start, cut), _Run(poses[middle:], cut, self.end)

    def index_of(self, pose: int) -> float:
        return self.start + (self.end - self.start) * pose / max(1, len(self.poses) - 1)


def closest_approach(
    poses: Array, link: Hull, other: Hull | Obstacle, query: DistanceQuery, budget: Budget, guess: Point | None = None
) -> Approach | None:
    """Search (count, 3, 4) poses of the link in the other's frame. None if it stays beyond `beyond_m`."""
    required_m, goal_m, slack, any_breach = query
    close_m = required_m if any_breach else 0.0
    direction = guess or _first_guess(poses, link, other)
    attained = Approach(math.inf, 0.0, direction)
    least_m = math.inf
    newest_first = itertools.count(0, -1)
    queue = [(0.0, next(newest_first), _Run(poses, 0, len(poses) - 1), link, other, direction)]
    while queue and queue[0][0] < goal_m:
        lower_m, _, run, hull, solid, direction = heapq.heappop(queue)
        radii_m = hull.radius_m + solid.radius_m
        of_interest_m = close_m + radii_m, goal_m + radii_m
        gap = separate(run.poses, hull.points, solid, direction, of_interest_m, _STEP_PRECISION_M)
        budget.spend(gap.steps * (1 + len(run.poses) * hull.points.shape[1] / _POINTS_PER_STEP))
        lower_m = max(lower_m, gap.lower_m - radii_m)
        if lower_m < goal_m:
            is_last = hull.is_exact and solid.is_exact and run.end - run.start < _SHORTEST_RUN
            upper_m = lower_m if is_last else _attained_m(run, hull, solid, gap, of_interest_m, budget)
            if upper_m < attained.distance_m:
                attained = Approach(upper_m, run.index_of(gap.pose), gap.direction)
                short_m = max(slack * (upper_m - required_m), min(slack, _USUAL_SLACK) * (required_m - upper_m))
                goal_m = min(goal_m, upper_m - PRECISION_M - short_m)
                if any_breach and upper_m < required_m:
                    return attained._replace(distance_m=0.0)
        if lower_m >= goal_m:
            least_m = min(least_m, lower_m)
        elif parts := _split(run, hull, solid):
            for part in reversed(parts):
                heapq.heappush(queue, (lower_m, next(newest_first), *part, gap.direction))
        else:
            return Approach(0.0, run.start, gap.direction)
    least_m = min(least_m, queue[0][0]) if queue else least_m
    return attained._replace(distance_m=least_m) if least_m < query.beyond_m else None


def _attained_m(
    run: _Run, hull: Hull, solid: Hull | Obstacle, gap: Separation, of_interest_m: tuple[float, float], budget: Budget
) -> float:
    """A distance that the two really come to, near the closest approach of their hulls."""
    distance_m = math.dist(gap.point, solid.nearest(gap.point))
    if hull.is_exact and solid.is_exact and distance_m > max(gap.lower_m + _STEP_PRECISION_M, of_interest_m[0]):
        pose = run.poses[gap.pose : gap.pose + 1]
        still = separate(pose, hull.points, solid, gap.direction, of_interest_m, _STEP_PRECISION_M)
        budget.spend(still.steps)
        distance_m = min(distance_m, still.upper_m)
    return distance_m - hull.radius_m * hull.is_exact - solid.radius_m * solid.is_exact


def _split(run: _Run, hull: Hull, solid: Hull | Obstacle) -> list[tuple[_Run, Hull, Hull | Obstacle]]:
    """Smaller cases that cover this one, or none if one side turns out to lie inside the other's shell.

    A part cannot get inside a shell without crossing its surface, so the run's first pose is enough to test.
    """
    splittable = [side for side in (hull, solid) if isinstance(side, Hull) and not side.is_exact]
    if not splittable or len(run.poses) > _LONG_RUN_POSES:
        return [(half, hull, solid) for half in run.halves()]
    # Groups go first, so that what is tested against a shell is in one piece.
    side = max(splittable, key=lambda side: (side.is_group, side.size_m))
    pose = run.poses[0]
    if side is hull:
        if hull.shell is not None and hull.encloses((solid.nearest((0, 0, 0)) - pose[:, 3]) @ pose[:, :3]):
            return []
        return [(run, child, solid) for child in hull.children]
    if side.shell is not None and side.encloses(pose @ hull.points[:, 0]):
        return []
    return [(run, hull, child) for child in side.children]


def _first_guess(poses: Array, link: Hull, other: Hull | Obstacle) -> Point:
    x, y, z = centre = poses[len(poses) // 2].dot(link.centre).tolist()
    near_x, near_y, near_z = other.nearest(centre) if isinstance(other, Obstacle) else other.centre[:3].tolist()
    length = math.hypot(x - near_x, y - near_y, z - near_z)
    return ((x - near_x) / length, (y - near_y) / length, (z - near_z) / length) if length > 1e-9 else (0.0, 0.0, 1.0)
