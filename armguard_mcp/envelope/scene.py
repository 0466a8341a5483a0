"""Finds the pairs of a link and an obstacle, or of two links, that come close. Spheres rule out most unsearched."""

import copy
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.envelope.spline import batches
from armguard_mcp.envelope.sweep import CHORD_ERROR_M
from armguard_mcp.model.geometry import Link, Opening
from armguard_mcp.model.hulls import Hull, Point, spread_directions
from armguard_mcp.model.obstacles import Obstacle, ObstacleField
from armguard_mcp.model.other_links import OtherLink
from armguard_mcp.model.proximity import Approach, Budget, DistanceQuery, closest_approach
from armguard_mcp.model.rotations import Array

_FEWEST_INTERVALS_PER_BLOCK = 6
_ALL = slice(None)
_MOST_BLOCKS = 32
# From inside a curved mesh, many triangles are almost equally far. So a distance to a mesh is resolved only near it.
_MESH_RANGE_M = 0.05
_MESH_SLACK = 0.5
_PROBE_DIRECTIONS = spread_directions(8).tolist()


class Pair(NamedTuple):
    """A link, and an obstacle or a link nearer the base. `guess` is a direction that often parts the two."""

    link: Link
    other: Obstacle | Link
    guess: Point | None = None

    def relative_poses(self, poses: Array) -> Array:
        """From the bodies' poses at some knots, the link's poses in the other's frame, as (knots, 3, 4)."""
        own = poses[self.link.body]
        if isinstance(self.other, Obstacle):
            in_obstacle: Array = self.other.from_base @ own
            return in_obstacle
        others = poses[self.other.body, :, :3]
        shifted = own[:, :3].copy()
        shifted[..., 3] -= others[..., 3]
        relative: Array = others[..., :3].transpose(0, 2, 1) @ shifted
        return relative

    def shapes(self, opening_m: Opening) -> tuple[Hull, Hull | Obstacle]:
        """The two sides, over a range of finger openings."""
        own, other = self.link.hull_over(opening_m), self.other
        if isinstance(other, Link):
            return own, other.hull_over(opening_m)
        return own, other.hull or other

    def approach(self, poses: Array, opening_m: Opening, query: DistanceQuery, budget: Budget) -> Approach | None:
        """The closest approach over some knots."""
        return closest_approach(self.relative_poses(poses), *self.shapes(opening_m), query, budget, self.guess)


class Berth(NamedTuple):
    """How far the links keep from an obstacle. Obstacles with equal berths are searched together.

    Attributes:
        is_zone: It is a zone of the policy.
        people_in: The name of that zone, if people may be in it.
    """

    margin_m: float = 0.0
    is_zone: bool = False
    people_in: str | None = None


class Finding(NamedTuple):
    """A lower bound on the distance of a pair along the chords between knots, and the knot near which it is met."""

    pair: Pair
    distance_m: float
    knot: float
    berth: Berth = Berth()


class Blocks(NamedTuple):
    """Runs of knots, with spheres that hold the links throughout each: centres (xyz, blocks, spheres) and radii."""

    poses: Array
    intervals: int
    centres_m: Array
    radii_m: Array


class _CarriedPoints:
    """Points fixed to bodies, all placed by one matrix product."""

    def __init__(self, points: Sequence[tuple[int, Point]]) -> None:
        self._bodies = max((body for body, _ in points), default=0) + 1
        self._columns = np.zeros((4 * self._bodies, len(points)))
        for column, (body, point) in enumerate(points):
            self._columns[4 * body : 4 * body + 4, column] = (*point, 1.0)

    def at(self, poses: Array) -> Array:
        """From the bodies' poses at some knots, the points in the base frame as (xyz, knots, points)."""
        rows = poses[: self._bodies, :, :3].transpose(2, 1, 0, 3).reshape(-1, 4 * self._bodies)
        points: Array = rows.dot(self._columns).reshape(3, poses.shape[1], -1)
        return points


class Scene:
    """Some links, the obstacles that they must keep from, and the pairs of them that must keep apart."""

    def __init__(
        self,
        links: Sequence[Link],
        obstacles: Sequence[Obstacle],
        exempt: Collection[tuple[Link, Obstacle]],
        link_pairs: Sequence[Pair],
        berths: Sequence[Berth] = (),
    ) -> None:
        self.links, self.obstacles, self.link_pairs = tuple(links), tuple(obstacles), tuple(link_pairs)
        self.berths = tuple(berths) or (Berth(),) * len(obstacles)
        self.margins_m: Array = np.array([berth.margin_m for berth in self.berths])
        self._groups = {
            berth: np.repeat([each == berth for each in self.berths], len(links))
            for berth in dict.fromkeys(self.berths)
        }
        self._field = ObstacleField(obstacles)
        self._is_mesh = np.array(
            [bool(each.hull) and not isinstance(each, OtherLink) for each in obstacles], dtype=bool
        )
        exemptions = [math.inf if (link, obstacle) in exempt else 0.0 for obstacle in obstacles for link in links]
        self._exemptions_m = np.array(exemptions).reshape(len(obstacles), 1, len(links))

        counts = [len(link.spheres) for link in links]
        self._first_spheres = np.cumsum([0, *counts[:-1]])
        own = dict(zip(links, np.split(np.arange(sum(counts)), self._first_spheres[1:]), strict=True))
        self._radii_m = np.concatenate([link.spheres[:, 3] for link in links])
        self._centres = _CarriedPoints([(link.body, sphere[:3]) for link in links for sphere in link.spheres])

        # The outer links are the ones that run into things. A finger's place is not known ahead.
        probed = [i for i, link in enumerate(links) if link.body >= links[-1].body // 2 and not link.is_finger]
        corners = [(links[i].body, links[i].hull.support(direction)) for i in probed for direction in _PROBE_DIRECTIONS]
        self._probes = _CarriedPoints(corners)
        self._probe_exemptions_m = self._exemptions_m[:, :, probed].repeat(len(_PROBE_DIRECTIONS), axis=2)
        # A point in the box around a link or a mesh need not be near it.
        self._probe_exemptions_m[[obstacle.hull is not None for obstacle in obstacles]] = math.inf
        self._probe_exemptions_m -= self.margins_m[:, None, None]

        sphere_pairs = [
            [(first, second) for first in own[link] for second in own[other]]
            for link, other, _ in link_pairs
            if isinstance(other, Link)
        ]
        self._first_sphere_pairs = np.cumsum([0, *map(len, sphere_pairs[:-1])])
        flat = np.array([pair for pairs in sphere_pairs for pair in pairs], dtype=int).reshape(-1, 2)
        self._sphere_pairs = flat[:, 0].copy(), flat[:, 1].copy()

    def with_obstacles(self, obstacles: Sequence[Obstacle]) -> "Scene":
        """The same scene with the same obstacles, in the same order, at other poses."""
        moved = copy.copy(self)
        moved.obstacles, moved._field = tuple(obstacles), ObstacleField(obstacles)
        return moved

    def berth(self, other: Obstacle | Link) -> Berth:
        """That of an obstacle. Two links need only not touch."""
        return self.berths[self.obstacles.index(other)] if isinstance(other, Obstacle) else Berth()

    def required_m(self) -> Array:
        """The margin of each pair as (obstacles, links), or minus infinity where the link is exempt."""
        return self.margins_m[:, None] - self._exemptions_m[:, 0]

    def blocks(self, poses: Array) -> Blocks:
        """Group the knots of one motion, or take the one knot of a posture."""
        knots = poses.shape[1]
        centres = self._centres.at(poses)
        if knots == 1:
            return Blocks(poses, 0, centres, self._radii_m[None])
        intervals = max(_FEWEST_INTERVALS_PER_BLOCK, math.ceil(knots / _MOST_BLOCKS))
        members = np.minimum(np.arange(intervals + 1)[:, None] + np.arange(0, knots - 1, intervals), knots - 1)
        spread = centres.take(members, axis=1)
        middles = (spread[:, 0] + spread[:, -1]) / 2
        spread -= middles[:, None]
        spread *= spread
        return Blocks(poses, intervals, middles, np.sqrt(spread.sum(axis=0).max(axis=0)) + self._radii_m)

    def near_obstacles(
        self, blocks: Blocks, opening_m: Opening, query_for: Callable[[float], DistanceQuery], budget: Budget
    ) -> Iterator[Finding]:
        """Every pair that is closer than required, and every one that is the closest so far of its berth.

        `query_for` turns a margin into the query for the obstacles that have it.
        """
        if self.obstacles:
            bounds_m = self._obstacle_bounds_m(blocks)
            least_m = bounds_m.min(axis=1).ravel()
            for berth, members in self._groups.items():
                own_m = np.where(members, least_m, math.inf)
                found = self._likeliest_first(blocks, bounds_m, own_m, opening_m, query_for(berth.margin_m), budget)
                yield from (each._replace(berth=berth) for each in found)

    def _likeliest_first(
        self, blocks: Blocks, bounds_m: Array, least_m: Array, opening_m: Opening, query: DistanceQuery, budget: Budget
    ) -> Iterator[Finding]:
        is_mesh, suspects = self._is_mesh.repeat(len(self.links)), np.flatnonzero(least_m < query.beyond_m)
        # The box round a patch of a mesh may hold the whole arm, so meshes come last.
        for index in suspects[np.lexsort((least_m[suspects], is_mesh[suspects]))].tolist():
            if least_m[index] >= query.beyond_m:
                continue
            obstacle, link = divmod(index, len(self.links))
            pair, asked = Pair(self.links[link], self.obstacles[obstacle]), query
            if is_mesh[index]:
                range_m = min(query.beyond_m, max(query.required_m + _MESH_RANGE_M, least_m[index]))
                asked = query._replace(beyond_m=range_m, slack=max(query.slack, _MESH_SLACK))
            near = bounds_m[obstacle, :, link] < asked.beyond_m
            finding = _search(pair, blocks, near.tolist(), opening_m, asked, budget) if near.any() else None
            if finding is None and asked.beyond_m < query.beyond_m:
                finding = Finding(pair, float(asked.beyond_m), 0.0)
            if finding:
                query = query._replace(beyond_m=max(query.required_m, finding.distance_m))
                yield finding

    def near_each_other(
        self, blocks: Blocks, opening_m: Opening, required_m: float, budget: Budget
    ) -> Iterator[Finding]:
        """Every pair of links that is closer than required."""
        if not self.link_pairs:
            return
        # The spheres follow chords in the base frame, and the search follows chords in the other link's.
        near = self._link_bounds_m(blocks) < required_m + 3 * CHORD_ERROR_M
        query = DistanceQuery(required_m, required_m, any_breach=True)
        for index in near.any(axis=0).nonzero()[0].tolist():
            if finding := _search(self.link_pairs[index], blocks, near[:, index].tolist(), opening_m, query, budget):
                yield finding

    def nearby(self, poses: Array, within_m: Array) -> tuple[NDArray[np.intp], Array]:
        """The obstacles that may be within these distances, and bounds on theirs as (obstacles, knots, links)."""
        centres_m = self._centres.at(poses)
        low_m, high_m = centres_m.min(axis=1, keepdims=True), centres_m.max(axis=1, keepdims=True)
        radii_m = np.sqrt(((high_m - low_m) ** 2).sum(axis=0)) / 2 + self._radii_m
        rough_m = self._obstacle_bounds_m(Blocks(poses, 0, (low_m + high_m) / 2, radii_m))
        which = np.flatnonzero(rough_m.min(axis=(1, 2)) < within_m)
        if not len(which):
            return which, rough_m[:0]
        return which, self._obstacle_bounds_m(Blocks(poses, 0, centres_m, self._radii_m[None]), which)

    def surely_too_close(self, poses: Array, pad_m: float) -> NDArray[np.bool_]:
        """For each knot, whether a sampled point of a link is within a padded margin. False proves nothing."""
        close = np.zeros(poses.shape[1], dtype=bool)
        for batch in batches(len(close) if self._probe_exemptions_m.size else 0, 2 * _MOST_BLOCKS):
            points = self._probes.at(poses[:, batch])
            distances_m = self._field.distances_m(points.reshape(3, -1)).reshape(-1, *points.shape[1:])
            close[batch] = (distances_m + self._probe_exemptions_m).min(axis=(0, 2)) < pad_m
        return close

    def suspects(self, poses: Array, pad_m: float, apart_m: float) -> Iterator[tuple[int, Pair]]:
        """For unrelated postures: the pairs that the spheres cannot clear, by posture."""
        for batch in batches(poses.shape[1], 2 * _MOST_BLOCKS):
            blocks = Blocks(poses[:, batch], 0, self._centres.at(poses[:, batch]), self._radii_m[None])
            if self.obstacles:
                bounds_m = self._obstacle_bounds_m(blocks) - self.margins_m[:, None, None]
                near = bounds_m < pad_m
                for obstacle, posture, link in np.argwhere(near)[bounds_m[near].argsort()].tolist():
                    yield batch.start + posture, Pair(self.links[link], self.obstacles[obstacle])
            if self.link_pairs:
                for posture, index in np.argwhere(self._link_bounds_m(blocks) < apart_m).tolist():
                    yield batch.start + posture, self.link_pairs[index]

    def _obstacle_bounds_m(self, blocks: Blocks, which: slice | NDArray[np.intp] = _ALL) -> Array:
        """Lower bounds on distance, as (obstacles, blocks, links)."""
        distances_m = self._field.distances_m(blocks.centres_m.reshape(3, -1), which)
        distances_m = distances_m.reshape(-1, *blocks.centres_m.shape[1:]) - blocks.radii_m
        bounds_m: Array = np.minimum.reduceat(distances_m, self._first_spheres, axis=2) + self._exemptions_m[which]
        return bounds_m

    def _link_bounds_m(self, blocks: Blocks) -> Array:
        """Lower bounds on distance, as (blocks, pairs of links)."""
        first, second = self._sphere_pairs
        offsets = blocks.centres_m.take(first, axis=2) - blocks.centres_m.take(second, axis=2)
        offsets *= offsets
        distances_m = np.sqrt(offsets.sum(axis=0)) - blocks.radii_m.take(first, 1) - blocks.radii_m.take(second, 1)
        bounds_m: Array = np.minimum.reduceat(distances_m, self._first_sphere_pairs, axis=1)
        return bounds_m


def _search(
    pair: Pair, blocks: Blocks, near: list[bool], opening_m: Opening, query: DistanceQuery, budget: Budget
) -> Finding | None:
    first = near.index(True) * blocks.intervals
    last = (len(near) - near[::-1].index(True)) * blocks.intervals
    approach = pair.approach(blocks.poses[:, first : last + 1], opening_m, query, budget)
    return Finding(pair, approach.distance_m, first + approach.pose_index) if approach else None
