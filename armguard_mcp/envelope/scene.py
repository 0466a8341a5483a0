"""Finds the pairs of a link and an obstacle, or of two links, that come close. Spheres rule out most unsearched."""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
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


class Finding(NamedTuple):
    """A lower bound on the distance of a pair along the chords between knots, and the knot near which it is met."""

    pair: Pair
    distance_m: float
    knot: float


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
    ) -> None:
        self.links, self.obstacles, self.link_pairs = tuple(links), tuple(obstacles), tuple(link_pairs)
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
        self, blocks: Blocks, opening_m: Opening, query: DistanceQuery, budget: Budget
    ) -> Iterator[Finding]:
        """Every pair that is closer than required, and every one that is the closest so far. Likeliest first."""
        if not self.obstacles:
            return
        bounds_m = self._obstacle_bounds_m(blocks)
        least_m = bounds_m.min(axis=1).ravel()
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

    def surely_too_close(self, poses: Array, required_m: float) -> NDArray[np.bool_]:
        """For each knot, whether a sampled point of a link is too close to an obstacle. False proves nothing."""
        close = np.zeros(poses.shape[1], dtype=bool)
        for batch in batches(len(close) if self._probe_exemptions_m.size else 0, 2 * _MOST_BLOCKS):
            points = self._probes.at(poses[:, batch])
            distances_m = self._field.distances_m(points.reshape(3, -1)).reshape(-1, *points.shape[1:])
            close[batch] = (distances_m + self._probe_exemptions_m).min(axis=(0, 2)) < required_m
        return close

    def suspects(self, poses: Array, margin_m: float, apart_m: float) -> Iterator[tuple[int, Pair]]:
        """For unrelated postures: the pairs that the spheres cannot clear, by posture."""
        for batch in batches(poses.shape[1], 2 * _MOST_BLOCKS):
            blocks = Blocks(poses[:, batch], 0, self._centres.at(poses[:, batch]), self._radii_m[None])
            if self.obstacles:
                bounds_m = self._obstacle_bounds_m(blocks)
                near = bounds_m < margin_m
                for obstacle, posture, link in np.argwhere(near)[bounds_m[near].argsort()].tolist():
                    yield batch.start + posture, Pair(self.links[link], self.obstacles[obstacle])
            if self.link_pairs:
                for posture, index in np.argwhere(self._link_bounds_m(blocks) < apart_m).tolist():
                    yield batch.start + posture, self.link_pairs[index]

    def _obstacle_bounds_m(self, blocks: Blocks) -> Array:
        """Lower bounds on distance, as (obstacles, blocks, links)."""
        distances_m = self._field.distances_m(blocks.centres_m.reshape(3, -1))
        distances_m = distances_m.reshape(-1, *blocks.centres_m.shape[1:]) - blocks.radii_m
        bounds_m: Array = np.minimum.reduceat(distances_m, self._first_spheres, axis=2) + self._exemptions_m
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
