"""A quick guess at the free space: the links as spheres, and segments as sampled postures, many in each array.

It errs both ways, so the envelope has the last word on whatever is found in it.
"""

import copy
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.geometry import Link, lever_arms_m
from armguard_mcp.model.objects import HIT_RADIUS_M
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.planning.freespace import FreeSpace
from armguard_mcp.planning.spheres import spheres_of

_Floats: TypeAlias = NDArray[np.float32]

# How far the spheres stand out of the links. The hand and the wrist go into the tight places.
_HAND_EXCESS_M, _ARM_EXCESS_M = 0.012, 0.02
# Between two samples no point of the arm moves much further than this.
_FINE_STEP_M, _SEARCH_STEP_M, _GLANCE_STEP_M = 0.02, 0.05, 0.15
_SAMPLES_BY_STAGE = (3, 9, 24, np.inf)
_PAD_M, _PAD_RAD = 0.002, 0.02
_PAIRS_AT_ONCE = 60_000  # what stays in the processor's cache
_PAIRS_PER_WORK = 200_000


class CoarseSpace:
    """A `Space` that stands for an exact one."""

    def __init__(self, exact: FreeSpace, ends: Array, *, is_wary: bool = False) -> None:
        """`ends` are postures that are known to be clear. A sphere may come as near to anything as it is in them.

        With `is_wary`, it also keeps from what would ask a human: people, past collisions and a tilted load.
        """
        envelope, conditions = exact.envelope, exact.conditions
        arm, policy, world = envelope.arm, envelope.policy, envelope.world(conditions)
        links, obstacles, required_m = world.scene.links, list(world.scene.obstacles), world.scene.required_m()
        if is_wary:
            required_m[[bool(berth.people_in) for berth in world.scene.berths]] += policy.approval.near_people_m
            obstacles += [Obstacle("", pose_matrix(hit.position_m)) for hit in conditions.hits]
            required_m = np.vstack((required_m, np.full((len(conditions.hits), len(links)), HIT_RADIUS_M)))
        self._arm, self.work = arm, 0.0
        self.levers_m = lever_arms_m(arm, links)

        opening_m = conditions.opening_m or (0.0, arm.max_opening_m or 0.0)
        excesses_m = [_HAND_EXCESS_M if link.body >= len(self.levers_m) - 1 else _ARM_EXCESS_M for link in links]
        fits = [spheres_of(link.hull_over(opening_m), m) for link, m in zip(links, excesses_m, strict=True)]
        owners, spheres = np.repeat(np.arange(len(links)), [len(fit) for fit in fits]), np.concatenate(fits)
        bodies, radii_m = np.array([link.body for link in links])[owners], spheres[:, 3]
        columns = np.zeros((len(self.levers_m) + 1, 4, len(spheres)), dtype=np.float32)
        columns[bodies, :, np.arange(len(spheres))] = np.column_stack((spheres[:, :3], np.ones(len(spheres))))
        self._columns = columns.reshape(-1, len(spheres))

        order = np.argsort([each.disc_m > 0 for each in obstacles], kind="stable")
        solids = [obstacles[index] for index in order]
        transforms = np.array([each.from_base for each in solids], dtype=np.float32).reshape(-1, 3, 4)
        self._transforms = transforms.transpose(1, 0, 2).reshape(-1, 4)
        self._half_sizes_m = (
            np.array([each.half_size_m for each in solids], dtype=np.float32).reshape(-1, 3).T[..., None]
        )
        self._discs_m = np.array([each.disc_m for each in solids if each.disc_m], dtype=np.float32)[:, None]
        balls_m = np.array([each.radius_m for each in solids])[:, None]
        self._required_m = required_m[order][:, owners] + radii_m + balls_m

        is_pair = np.zeros((len(links), len(links)), dtype=bool)
        for link, other, _ in world.scene.link_pairs:
            assert isinstance(other, Link)
            is_pair[links.index(link), links.index(other)] = True
        # Links that are nearly neighbours are always close, so only the spheres' cores count there.
        cores_m = radii_m - np.array(excesses_m)[owners]
        is_near = np.abs(bodies[:, None] - bodies) <= 3
        apart_m = np.where(is_near, cores_m[:, None] + cores_m, radii_m[:, None] + radii_m) * is_pair[owners][:, owners]
        outer, inner = np.nonzero(apart_m > 0)
        self._outer, self._inner = slice(outer.min(initial=len(spheres)), None), slice(inner.max(initial=-1) + 1)

        box = policy.workspace.box
        self._box_m = np.array([box.min, box.max])
        self._least_gram = (policy.force.min_singular_value * policy.force.require_wrench) ** 2

        poses = arm.body_poses(ends)
        self._up, self._least_upright = np.zeros(3), -1.0
        if conditions.held_up and policy.gripper:
            tilt_rad = min(policy.gripper.max_tilt_rad or math.pi, policy.gripper.soft_tilt_rad if is_wary else math.pi)
            self._up = arm.tcp_offset[:3, :3] @ conditions.held_up
            self._least_upright = min(math.cos(tilt_rad - _PAD_RAD), (poses[-1, :, 2, :3] @ self._up).min() - 1e-4)

        centres = self._centres(poses)
        self._at_ends_m = np.sqrt(self._squares_to_obstacles(centres).min(axis=1, initial=np.inf))
        self._limits = self._squared_limits(_PAD_M)
        at_ends = self._squares_between(centres).min(axis=0)
        self._apart = np.minimum(np.maximum(apart_m[self._outer, self._inner], 0) ** 2, 0.9 * at_ends) - 1e-5
        self._apart = self._apart.astype(np.float32)

    def with_room(self, room_m: float) -> "CoarseSpace":
        """The same space, with this much more clearance wherever the ends have it."""
        roomy = copy.copy(self)
        roomy._limits = self._squared_limits(room_m)
        return roomy

    def holds(self, postures: Array) -> NDArray[np.bool_]:
        """Which of these postures seem clear."""
        poses = self._arm.body_poses(postures)
        tcp_m = poses[-1, :, :3] @ self._arm.tcp_offset[:, 3]
        clear: NDArray[np.bool_] = ((tcp_m >= self._box_m[0] - 1e-5) & (tcp_m <= self._box_m[1] + 1e-5)).all(axis=1)
        clear &= poses[-1, :, 2, :3] @ self._up >= self._least_upright
        at_once = max(_PAIRS_AT_ONCE // max(self._limits.size, 1), 1)
        for first in range(0, len(postures), at_once):
            centres = self._centres(poses[:, first : first + at_once])
            blocked = (self._squares_to_obstacles(centres) < self._limits).any(axis=0).any(axis=1)
            blocked |= (self._squares_between(centres) < self._apart).any(axis=(1, 2))
            clear[first : first + at_once] &= ~blocked
        if self._least_gram and clear.any():
            jacobians = self._arm.tcp_pose_and_jacobian_of(poses[:, clear])[1]
            wide = jacobians if self._arm.takes_any_orientation else jacobians.transpose(0, 2, 1)
            grams = wide @ wide.transpose(0, 2, 1)
            clear[clear] = np.linalg.det(grams - self._least_gram * np.eye(grams.shape[1])) > 0
        self.work += 0.2 + len(postures) * (self._limits.size + self._apart.size / 4) / _PAIRS_PER_WORK
        return clear

    def joins(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        return self._shares(origins, ends, _FINE_STEP_M, (np.inf,)) == 1

    def may_join(self, origins: Array, ends: Array) -> NDArray[np.bool_]:
        return self._shares(origins, ends, _GLANCE_STEP_M, (np.inf,)) == 1

    def reach(self, origins: Array, ends: Array) -> Array:
        return self._shares(origins, ends, _SEARCH_STEP_M, _SAMPLES_BY_STAGE)

    def _shares(self, origins: Array, ends: Array, step_m: float, stages: tuple[float, ...]) -> Array:
        """Walk along all the segments together, leaving out at each stage those that are blocked."""
        rises = ends - origins
        counts = 1 + (np.linalg.norm(rises * self.levers_m, axis=1) / step_m).astype(int)
        segments = np.repeat(np.arange(len(counts)), counts)
        steps = np.arange(len(segments)) - (counts.cumsum() - counts)[segments]
        passed, done = counts.copy(), 0.0
        for stage in stages:
            due = (steps >= done) & (steps < stage) & (passed == counts)[segments]
            if not due.any():
                break
            rows, own, done = segments[due], steps[due], stage
            blocked = ~self.holds(origins[rows] + rises[rows] * ((own + 1) / counts[rows])[:, None])
            np.minimum.at(passed, rows[blocked], own[blocked])
        shares: Array = passed / counts
        return shares

    def _squared_limits(self, room_m: float) -> _Floats:
        limits_m = np.maximum(np.minimum(self._required_m + room_m, self._at_ends_m - _PAD_M), 0.0)
        limits: _Floats = (limits_m**2).astype(np.float32)[:, None]
        return limits

    def _centres(self, poses: Array) -> _Floats:
        """The spheres' x, y, z, 1 and squared distance from the origin, as (5, postures, spheres)."""
        rows = poses.transpose(2, 1, 0, 3)[:3].astype(np.float32, order="C").reshape(-1, len(self._columns))
        centres = np.empty((5, poses.shape[1], self._columns.shape[1]), dtype=np.float32)
        rows.dot(self._columns, out=centres[:3].reshape(len(rows), -1))
        centres[3] = 1.0
        np.einsum("ijk,ijk->jk", centres[:3], centres[:3], out=centres[4])
        return centres

    def _squares_to_obstacles(self, centres: _Floats) -> _Floats:
        """Squared distances from the obstacles without their balls, as (obstacles, postures, spheres)."""
        beyond = self._transforms.dot(centres[:4].reshape(4, -1)).reshape(3, len(self._required_m), centres[0].size)
        np.abs(beyond, out=beyond)
        beyond -= self._half_sizes_m
        np.maximum(beyond, 0, out=beyond)
        beyond *= beyond
        squares: _Floats = beyond[0]
        squares += beyond[1]
        if len(self._discs_m):
            flat = squares[-len(self._discs_m) :]
            np.square(np.maximum(np.sqrt(flat) - self._discs_m, 0), out=flat)
        squares += beyond[2]
        return squares.reshape(len(squares), *centres.shape[1:])

    def _squares_between(self, centres: _Floats) -> _Floats:
        """Squared distances between spheres, as (postures, outer spheres, inner spheres)."""
        inner = centres[[0, 1, 2, 4, 3], :, self._inner]
        inner[:3] *= -2
        squares: _Floats = centres[:, :, self._outer].transpose(1, 2, 0) @ inner.transpose(1, 0, 2)
        return squares
