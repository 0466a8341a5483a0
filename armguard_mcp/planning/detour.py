"""Searches for a way round obstacles: RRT-Connect in batches, within the limit on each joint's travel."""

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.planning.freespace import Space
from armguard_mcp.planning.limits import Limits

_BRANCHES, _BRIDGES = 24, 6
_LONGEST_BRANCH_RAD = 1.2
# Shorter stubs would crowd a tree that is stuck, and make it look like one that grows.
_SHORTEST_STUB_RAD = 0.15
# A blocked branch ends at this share of what is clear of it, since little could grow from beside the obstacle.
_SHORT_OF_BLOCK = 0.8
# Under this limit on travel or a lower one, a node's whole distance from its root may count against it.
_THRIFTY_TRAVEL_RAD = 1.1
# The shares of targets that are retreats from a node and that lie around one. The rest lie around a direct path.
_RETREATS, _AROUND_NODES = 0.55, 0.15
_SPREADS_RAD = (0.1, 0.7)
_RETREAT_SPREAD = 0.25
_RETREAT_LENGTHS_M = (0.05, 0.35)
_ROOT = -1

_Nodes = NDArray[np.intp]


class _Tree:
    """Postures joined to their roots by segments that seem clear, with each joint's travel from the root."""

    def __init__(self, roots: Array) -> None:
        self.roots = roots
        self.postures = roots
        self.travels_rad: Array = np.zeros(roots.shape)
        self._parents = [_ROOT] * len(roots)

    @property
    def alive(self) -> _Nodes:
        """The nodes that have not been cut off."""
        return np.flatnonzero(np.isfinite(self.travels_rad[:, 0]))

    def nearest(self, targets: Array, spare_rad: Array, thrift: Array) -> tuple[_Nodes, Array]:
        """For each target, a near node from which no joint's whole travel passes `spare_rad`, and the cost.

        That is infinite if there is none. `thrift` is how much a node's own distance from the root counts against it.
        """
        gaps, travels_rad = np.abs(targets.T[..., None] - self.postures.T[:, None]), self.travels_rad.T
        costs = np.sqrt((gaps * gaps).sum(axis=0)) + thrift[:, None] * np.linalg.norm(travels_rad, axis=0)
        costs[(gaps + travels_rad[:, None] > spare_rad.T[..., None]).any(axis=0)] = np.inf
        return costs.argmin(axis=1), costs.min(axis=1)

    def grow(self, space: Space, parents: _Nodes, targets: Array) -> tuple[_Nodes, NDArray[np.bool_]]:
        """Add a node toward each target, as far as is clear. Return the new nodes, and which targets were reached."""
        origins = self.postures[parents]
        shares = space.reach(origins, targets)
        grew = (shares == 1) | (shares * np.linalg.norm(targets - origins, axis=1) > _SHORTEST_STUB_RAD)
        first = len(self._parents)
        steps = ((targets - origins) * np.where(shares < 1, _SHORT_OF_BLOCK * shares, 1.0)[:, None])[grew]
        self.postures = np.concatenate((self.postures, origins[grew] + steps))
        self.travels_rad = np.concatenate((self.travels_rad, self.travels_rad[parents[grew]] + np.abs(steps)))
        self._parents += parents[grew].tolist()
        return np.arange(first, len(self._parents)), shares == 1

    def way_to_root(self, node: int) -> list[int]:
        way = []
        while node != _ROOT:
            way.append(node)
            node = self._parents[node]
        return way

    def cut(self, nodes: list[int]) -> None:
        """Give up some nodes, and all that grew from them."""
        gone = set(nodes)
        for node, parent in enumerate(self._parents):
            if parent in gone:
                gone.add(node)
        self.travels_rad[list(gone)] = np.inf


class DetourSearch:
    """One tree from the start and one from the goals, grown until they meet."""

    def __init__(
        self, limits: Limits, start: Array, goals: Array, rng: np.random.Generator, up: Vector | None = None
    ) -> None:
        """`up` is a direction in the TCP's frame that the branches try to keep pointing up."""
        self._start, self._goals, self._rng, self._up = start, goals, rng, up
        self._travel_rad = limits.travel_rad * (1 - 1e-6)
        self._thrift = min(_THRIFTY_TRAVEL_RAD / limits.travel_rad, 1.0)
        self._arm, self._home_rad = limits.arm, limits.home_rad
        self._home_m = limits.arm.tcp_pose(limits.home_rad)[:3, 3]
        self._bounds_rad = limits.within_travel(start)
        self._outward, self._inward = _Tree(start[None]), _Tree(goals)
        self._has_grown = False
        self._meetings: list[tuple[int, int]] = []

    def next_way(self, grown_in: Space, checked_in: Space, work: float) -> Array | None:
        """Corners from the start to a goal that `checked_in` joins, or None if that takes more than this work."""
        until_work = grown_in.work + checked_in.work + work * (1 + (grown_in is checked_in))
        while grown_in.work + checked_in.work < until_work:
            if not self._meetings:
                self._grow(grown_in)
            elif (corners := self._way_through(*self._meetings[0], checked_in)) is not None:
                return corners
            else:
                del self._meetings[0]
        return None

    def _way_through(self, outer: int, inner: int, space: Space) -> Array | None:
        """The way through a posture that both trees have, unless it is blocked. The trees are then cut there."""
        halves = (self._outward, outer), (self._inward, inner)
        if any(np.isinf(tree.travels_rad[node, 0]) for tree, node in halves):
            return None
        ways = []
        for tree, node in halves:
            nodes = np.array(tree.way_to_root(node))
            ways.append(way := tree.postures[nodes])
            if not (clear := space.joins(way[1:], way[:-1])).all():
                tree.cut(nodes[:-1][~clear].tolist())
                return None
        return np.concatenate((ways[0][::-1], ways[1][1:]))

    def _grow(self, space: Space) -> None:
        """Grow one tree toward random postures, and then the other toward the best of its new nodes."""
        growing, other, rng = self._inward, self._outward, self._rng
        # The tree that finds it harder to grow is in the tighter spot, and gets most of the tries.
        inward_ease, outward_ease = ((1 + len(tree.alive) - len(tree.roots)) ** 2 for tree in (growing, other))
        if self._has_grown and rng.random() * (outward_ease + inward_ease) < inward_ease:
            growing, other = other, growing
        space.work, self._has_grown = space.work + 1, True  # the goal is the likelier to be in a tight spot

        # A branch leaves enough travel to go straight on to a root of the other tree.
        targets = self._targets(growing)
        onward_rad = np.abs(targets[:, None] - other.roots)
        spare_rad = self._travel_rad - onward_rad[np.arange(len(targets)), onward_rad.max(axis=2).argmin(axis=1)]
        parents, costs = growing.nearest(targets, spare_rad, self._thrift * rng.random(len(targets)))
        parents, targets = parents[np.isfinite(costs)], targets[np.isfinite(costs)]
        origins = growing.postures[parents]
        lengths_rad = np.maximum(np.linalg.norm(targets - origins, axis=1, keepdims=True), _LONGEST_BRANCH_RAD)
        tips, _ = growing.grow(space, parents, origins + (targets - origins) * _LONGEST_BRANCH_RAD / lengths_rad)

        spare_rad = self._travel_rad - growing.travels_rad[tips]
        parents, costs = other.nearest(growing.postures[tips], spare_rad, self._thrift * rng.random(len(tips)))
        best = costs.argsort()[: min(_BRIDGES, np.isfinite(costs).sum())]
        ends, met = other.grow(space, parents[best], growing.postures[tips[best]])
        for tip in tips[best][met].tolist():
            end = int(ends[np.abs(other.postures[ends] - growing.postures[tip]).sum(axis=1).argmin()])
            self._meetings.append((tip, end) if growing is self._outward else (end, tip))

    def _targets(self, tree: _Tree) -> Array:
        """Random postures to grow toward."""
        rng, start = self._rng, self._start
        kinds, picks, along, homeward, spreads = rng.random((5, _BRANCHES, 1))
        goals = self._goals[(len(self._goals) * picks[:, 0] ** 2).astype(int)]
        middles, nodes = (start + goals) / 2, tree.postures[rng.choice(tree.alive, _BRANCHES)]
        noise = rng.normal(size=nodes.shape) * np.interp(spreads, (0, 1), _SPREADS_RAD)
        # Home is clear in every policy, and usually has room around it.
        targets = start + along * (goals - start) + homeward * (self._home_rad - middles) + noise
        targets = np.where(kinds < _RETREATS + _AROUND_NODES, nodes + noise, targets)
        targets = np.where(kinds < _RETREATS, nodes + self._retreats(nodes) + _RETREAT_SPREAD * noise, targets)
        if self._up is not None:
            targets = self._righted(self._righted(targets, self._up), self._up)
        # Further than this from the middle, a joint's travel there and on to the goal would pass the limit.
        half_rad = 0.49 * self._travel_rad
        within: Array = targets.clip(middles - half_rad, middles + half_rad).clip(*self._bounds_rad)
        return within

    def _righted(self, postures: Array, up: Vector) -> Array:
        """One step toward postures in which `up` points up, with the TCP staying about where it is."""
        poses, jacobians = self._arm.tcp_pose_and_jacobian(postures)
        ups = poses[:, :3, :3] @ up
        twists = np.zeros((len(postures), 6))
        twists[:, 3], twists[:, 4] = ups[:, 1], -ups[:, 0]
        return postures + _steps(jacobians, twists, np.array([0.1, 0.1, 0.1, 1e-3, 1e-3, 10.0]))

    def _retreats(self, postures: Array) -> Array:
        """Joint steps that draw the TCP back along the tool, toward home, toward the base or up, in a random mix.

        Random joint steps seldom leave a shelf or a gap between bars. These do.
        """
        (poses, jacobians), rng, count = self._arm.tcp_pose_and_jacobian(postures), self._rng, len(postures)
        tcp_m = poses[:, :3, 3]
        ways = np.stack((-poses[:, :3, 2], self._home_m - tcp_m, tcp_m * (-1, -1, 0), 0 * tcp_m + (0, 0, 1)), axis=1)
        ways /= np.linalg.norm(ways, axis=2, keepdims=True) + 1e-9
        twists = np.zeros((count, 6))
        twists[:, :3] = (rng.dirichlet([0.4] * 4, count)[:, None] @ ways)[:, 0]
        twists *= rng.uniform(*_RETREAT_LENGTHS_M, (count, 1))
        freedom_to_turn = 10 ** rng.uniform(-2.0, 1.0, (count, 1))
        return _steps(jacobians, twists, np.where(np.arange(6) < 3, 1e-3, freedom_to_turn))


def _steps(jacobians: Array, twists: Array, dampings: Array) -> Array:
    """Least-squares joint steps for some twists. The more a row is damped, the less it counts."""
    grams = jacobians @ jacobians.transpose(0, 2, 1) + dampings[..., None] * np.eye(6)
    steps: Array = (np.linalg.solve(grams, twists[..., None]).transpose(0, 2, 1) @ jacobians)[:, 0]
    return steps
