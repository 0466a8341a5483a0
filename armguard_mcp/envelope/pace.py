"""How fast a link may move where it is, and how hard the arm would hit something.

A link needs clearance beyond a margin in proportion to its speed, to stray and to stop in. The distances here are lower
bounds, cheap enough for a planner to ask for thousands. A loose one only slows the arm.
"""

import math
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope.scene import Pair, Scene
from armguard_mcp.envelope.spline import batches
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Opening
from armguard_mcp.model.movement import MovingLinks
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy
from armguard_mcp.policy.margins import CREEP_MPS, lead_s

SLOW_ZONE_PAD_M = 0.005
"""A link this close to a slow zone counts as in it, since the arm is never exactly on its path."""
# The arm lags behind a command that slows down, so it must do so well before a slow zone.
_SLOW_ZONE_LEAD_S = 0.3
_GRAVITY_MPS2 = 9.81
_FRICTION = 0.5
_KNOTS_AT_ONCE = 96


class Excess(NamedTuple):
    """A link's speed near a place, at the knot where that is the greatest share of what is allowed."""

    pair: Pair
    is_slow_zone: bool
    knot: int
    distance_m: float
    speed_mps: float
    allowed_mps: float

    def __str__(self) -> str:
        where = f"{1000 * self.distance_m:.0f} mm from" if self.distance_m else "in" if self.is_slow_zone else "at"
        what = f"slow zone {self.pair.other.name}" if self.is_slow_zone else self.pair.other.name
        return f"{self.pair.link.name} moves at {self.speed_mps:.3g} m/s {where} {what}"


class _Places(NamedTuple):
    """For each obstacle of a scene: the speed that is allowed within its margin, and `lead_s` for more."""

    scene: Scene
    base_mps: Array
    leads_s: Array


class Pace:
    """The speed limits that depend on the place, for one set of links."""

    def __init__(self, policy: Policy, arm: Arm, scene: Scene, slow_zones: Scene, *, is_loaded: bool) -> None:
        self._force, self._cap_mps = policy.force, policy.motion.max_tcp_speed_mps
        self._squared_n_per_j = (
            2 * (1 + _FRICTION**2) * self._force.contact_stiffness_n_per_m
        )  # m·v² is twice the energy
        self.has_masses = bool(arm.urdf.inertials)
        # A load's mass is not known beforehand, but a heavier one than this would trip the force limit.
        self.links = MovingLinks(arm, scene.links, is_loaded * self._force.max_contact_force_n / _GRAVITY_MPS2)
        # The box round a mesh may hold the whole arm, and a door or another arm moves by itself.
        leads_s = [
            0.0 if obstacle.hull else lead_s(policy, people=bool(berth.people_in))
            for obstacle, berth in zip(scene.obstacles, scene.berths, strict=True)
        ]
        slow_mps = [zone.max_speed_mps or math.inf for zone in policy.workspace.slow_zones]
        slow_leads_s = [max(lead_s(policy), _SLOW_ZONE_LEAD_S)] * len(slow_mps)
        self._slow = _Places(slow_zones, np.array(slow_mps), np.array(slow_leads_s))
        self._solid = _Places(scene, np.where(leads_s, CREEP_MPS, math.inf), np.maximum(leads_s, 1e-6))

    def impact_n(self, energy_j: float) -> float:
        """The peak force of a collision: F = v·√(k·m), on a spring that the arm has loaded up to the force limit."""
        return math.sqrt(self._force.max_contact_force_n**2 + self._squared_n_per_j * energy_j)

    def impact_shares(self, energies_j: Array) -> Array:
        """Each state's speed, as a share of that at which the impact reaches the policy's cap."""
        room = (self._force.max_impact_n or math.inf) ** 2 - self._force.max_contact_force_n**2
        shares: Array = np.sqrt(self._squared_n_per_j * energies_j / room)
        return shares

    def raise_shares(
        self,
        shares: Array,
        poses: Array,
        speeds_mps: Array,
        opening_m: Opening,
        spare_m: Array,
        *,
        slow_zones_only: bool = False,
    ) -> list[Excess]:
        """Raise each knot's entry of `shares` to the greatest ratio of a link's speed to what its place allows.

        Args:
            speeds_mps: As (knots, links).
            spare_m: By how much to shorten each knot's distances.
        """
        found = []
        for places in (self._slow,) if slow_zones_only else (self._slow, self._solid):
            for batch in batches(len(shares) if places.scene.obstacles else 0, _KNOTS_AT_ONCE):
                own = self._raise(places, shares[batch], poses[:, batch], speeds_mps[batch], opening_m, spare_m[batch])
                found += [each._replace(knot=each.knot + batch.start) for each in own]
        return found

    def _raise(
        self, places: _Places, shares: Array, poses: Array, speeds_mps: Array, opening_m: Opening, spare_m: Array
    ) -> list[Excess]:
        scene, base_mps, leads_s = places
        top_mps = float((speeds_mps.max(axis=1) / np.maximum(shares, 1e-30)).max())
        reaches_m = np.where(top_mps > base_mps, scene.margins_m + leads_s * (top_mps - base_mps), -math.inf)
        which, bounds_m = scene.nearby(poses, reaches_m + spare_m.max())
        if not len(which):
            return []
        rooms_m = np.maximum(bounds_m - spare_m[:, None] - scene.margins_m[which, None, None], 0.0)
        rough = speeds_mps / (base_mps[which, None, None] + rooms_m / leads_s[which, None, None])
        doubts, found = (rough - shares[:, None]).max(axis=1), []
        for flat in np.argsort(-doubts, axis=None)[: np.count_nonzero(doubts > 0)].tolist():
            row, link = divmod(flat, len(scene.links))
            if not len(knots := np.flatnonzero(rough[row, :, link] > shares)):
                continue
            index = int(which[row])
            pair = Pair(scene.links[link], scene.obstacles[index])
            distances_m = np.maximum(_gaps_m(pair, poses[:, knots], opening_m), bounds_m[row, knots, link])
            room_m = np.maximum(distances_m - spare_m[knots] - scene.margins_m[index], 0.0)
            allowed_mps = base_mps[index] + room_m / leads_s[index]
            own = speeds_mps[knots, link] / allowed_mps
            if own[worst := int(own.argmax())] > shares[knots[worst]]:
                figures = max(distances_m[worst], 0.0), speeds_mps[knots[worst], link], allowed_mps[worst]
                found.append(Excess(pair, places is self._slow, int(knots[worst]), *map(float, figures)))
            shares[knots] = np.maximum(shares[knots], own)
        return found


def _gaps_m(pair: Pair, poses: Array, opening_m: Opening) -> Array:
    """Lower bounds on a distance, by the planes across the ways from the link's nearest corner and from its middle."""
    hull, solid = pair.link.hull_over(opening_m).outline, pair.other
    assert isinstance(solid, Obstacle)
    relative = pair.relative_poses(poses)
    points = relative @ hull.points
    offsets = points - solid.nearest_to_each(points)
    nearest = (offsets * offsets).sum(axis=1).argmin(axis=1)
    middles = relative @ hull.centre[:, None]
    ways = np.stack(
        (offsets[np.arange(len(points)), :, nearest], (middles - solid.nearest_to_each(middles))[..., 0]), 1
    )
    ways /= np.maximum(np.sqrt((ways * ways).sum(axis=2, keepdims=True)), 1e-12)
    gaps_m: Array = (ways @ points).min(axis=2) - solid.extents(ways.reshape(-1, 3)).reshape(-1, 2)
    return gaps_m.max(axis=1) - hull.radius_m
