"""Makes the arm's contacts springs of a stated stiffness.

MuJoCo gives each contact point a stiffness that follows the masses, so a flat face would be stiffer than a corner. Here
all the points at which one body of the arm meets one thing share one spring: their force is its stiffness times the
greatest depth. Contacts in which the arm takes no part stay as MuJoCo makes them, which is nearly rigid.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.sim.mjcf import PAD_FRICTION, Part
from armguard_mcp.sim.things import Support, Thing

PAD_STIFFNESS_N_PER_M = 50_000.0

_HUNT_CROSSLEY_S_PER_M = 0.5  # damping that grows with the force, so that none jumps in at the first touch
_LOOSE_DAMPING_NS_PER_M = 50.0  # so that a light object does not bounce ahead of what pushes it
_CARRYING_N_PER_M_KG = 9.81 / 0.0005  # a pinched object sinks no deeper than this into what it stands on
_ON_THE_PAD_COSINE = 0.3
_SUPPORTS_COSINE = 0.3
_REVERSED_COSINE = -0.5
_SAME_WAY_COSINE = 0.7
_SAME_DEPTH_M = 0.0005
_FRICTION_ROWS = np.arange(1, 4)  # after a contact's normal: two of sliding, and one of spinning


class Point(NamedTuple):
    """One of MuJoCo's contacts. Its normal times `sign` points into `ours`, which is a link or a pinched object."""

    number: int
    sign: float
    depth_m: float
    ours: Part
    geom: int


class Meeting(NamedTuple):
    """What shares a spring: a body of the arm and another thing, with each side's finger pads apart."""

    body: int
    side: int
    other: Part


class _Entry(NamedTuple):
    """How a body went into something fixed: the contact's axes, the surface's level, and its deepest point."""

    axes: Array
    level_m: float
    geom: int
    in_geom_m: Array
    is_through: bool = False


@dataclass
class Contacts:
    """What touches in one step.

    Attributes:
        near: What the arm, or what it holds, touches or is about to.
        pinched: The loose objects that are between opposed pads.
        supports: What each loose object that is awake rests on.
    """

    meetings: dict[Meeting, list[Point]] = field(default_factory=dict)
    near: set[Part] = field(default_factory=set)
    pinched: set[Part] = field(default_factory=set)
    supports: dict[Thing, Support] = field(default_factory=dict)


class Springs:
    """Call `find`, then `tune`, between MuJoCo's collision detection and its solver."""

    def __init__(self, data: Any, parts: list[Part], last_body: int, hand_axes: Array) -> None:
        """`parts` is by geom. `hand_axes` is a live view of the last body's orientation."""
        self._data = data
        self._parts = parts
        self._last_body = last_body
        self._hand_axes = hand_axes
        self._entries: dict[Meeting, _Entry] = {}
        self._pinched: set[Part] = set()
        self._sunk: set[tuple[int, Part]] = set()

    def find(self) -> Contacts:
        found, contact, parts = Contacts(), self._data.contact, self._parts
        if not self._data.ncon:
            self._entries, self._pinched, self._sunk = {}, set(), set()
            return found
        gripped, sunk = self._pinched, self._sunk
        inward: dict[Part, list[float]] = {}
        rows = zip(contact.geom.tolist(), contact.dist.tolist(), contact.frame[:, :3].tolist(), strict=True)
        for number, ((first, second), distance_m, (x, y, z)) in enumerate(rows):
            geom, ours, other, sign = second, parts[second], parts[first], 1.0
            if other.kind == "link" or (ours.kind != "link" and (other in gripped or _is_held(other))):
                geom, ours, other, sign = first, other, ours, -1.0
            if distance_m < 0 and abs(z) > _SUPPORTS_COSINE:
                upper, lower = (ours, other) if sign * z > 0 else (other, ours)
                if upper.thing and (lower.kind != "link" or upper.thing not in found.supports):
                    found.supports[upper.thing] = Support(lower.name, -distance_m)
            if ours.kind != "link" and not (ours in gripped or _is_held(ours)):
                continue
            if not _is_held(other):
                found.near.add(other)
            if distance_m < 0:
                side = 0
                if ours.inward is not None and (geom, other) not in sunk:
                    a, b, c = inward.get(ours) or inward.setdefault(ours, (self._hand_axes @ ours.inward).tolist())
                    side = ours.side if -sign * (a * x + b * y + c * z) > _ON_THE_PAD_COSINE else 0
                meeting = Meeting(ours.body or self._last_body, side, other)
                found.meetings.setdefault(meeting, []).append(Point(number, sign, -distance_m, ours, geom))
        pads = {(other, side) for _, side, other in found.meetings if side and other.kind == "loose"}
        self._pinched = found.pinched = {other for other, side in pads if (other, -side) in pads}
        self._entries = {
            meeting: self._keep_entry(points, self._entries.get(meeting))
            for meeting, points in found.meetings.items()
            if meeting.other.kind == "fixed" and not meeting.side
        }
        self._sunk = {(point.geom, meeting.other) for meeting in self._entries for point in found.meetings[meeting]}
        return found

    def tune(self, contacts: Contacts, step_s: float) -> None:
        """Set each point's solver parameters. MuJoCo must then make its constraints again."""
        contact = self._data.contact
        mobilities = self._data.efc_diagA[contact.efc_address].tolist()
        numbers, values, pads = [], [], []
        for (_, side, other), points in contacts.meetings.items():
            depths_m = [point.depth_m for point in points]
            is_grip = side and other.kind == "loose"
            stiffness = PAD_STIFFNESS_N_PER_M if is_grip else other.stiffness_n_per_m
            under = contacts.supports.get(thing) if (thing := points[0].ours.thing) else None
            if thing and other.name in (thing.resting_on, thing.lifted_from, under and under.name):
                stiffness = max(stiffness, _CARRYING_N_PER_M_KG * thing.entry.mass_kg)
                damping = math.sqrt(stiffness * thing.entry.mass_kg)
            elif is_grip:
                damping = step_s * stiffness
                pads += [point.number for point in points]
            elif other.kind == "loose":
                damping = _LOOSE_DAMPING_NS_PER_M
            else:
                damping = _HUNT_CROSSLEY_S_PER_M * stiffness * max(depths_m)
            stiffness, damping = stiffness * max(depths_m) / sum(depths_m), damping / len(points)
            # MuJoCo's soft constraint is a spring, a damper and a mass. This mass is just enough to keep it stable.
            mass_kg = step_s * (damping + step_s * stiffness / 3)
            for point in points:
                mobility = mobilities[point.number]
                impedance = min(max(mass_kg * mobility / (1 + mass_kg * mobility), 1e-4), 0.9999)
                scale = (1 - impedance) * mobility
                numbers.append(point.number)
                values.append((-stiffness * scale, -damping * scale, impedance, impedance, 0.0, -impedance / step_s))
        self._tuned, table = np.array(numbers), np.array(values)
        contact.solref[self._tuned], contact.solimp[self._tuned, :2] = table[:, :2], table[:, 2:4]
        contact.solreffriction[self._tuned] = table[:, 4:]
        if pads:
            contact.friction[pads, :2] = PAD_FRICTION

    def part_slip_from_pressure(self) -> None:
        """Apply De Saxcé's correction to the finished constraints.

        In MuJoCo's convex model, sliding presses two surfaces apart, so a slipping grasp would tighten by itself.
        """
        contact, references, tuned = self._data.contact, self._data.efc_aref, self._tuned
        rows = contact.efc_address[tuned]
        slips = references.take(rows[:, None] + _FRICTION_ROWS, mode="clip") * contact.friction[tuned, :3]
        slips[:, 2] *= contact.dim[tuned] > 3
        references[rows] -= np.sqrt((slips * slips).sum(axis=1))

    def _keep_entry(self, points: list[Point], entry: _Entry | None) -> _Entry:
        """Push a body back the way that it came in, even where it is shorter through a thin plate or past an edge."""
        data, contact = self._data, self._data.contact
        deepest = max(points, key=lambda point: point.depth_m)
        if entry:
            normal = entry.axes[:3]
            tip_m = data.geom_xpos[entry.geom] + data.geom_xmat[entry.geom].reshape(3, 3) @ entry.in_geom_m
            depth_m, cosines = float(entry.level_m - tip_m @ normal), (contact.frame[:, :3] @ normal).tolist()
            is_reversed = any(point.sign * cosines[point.number] < _REVERSED_COSINE for point in points)
            is_sideways = any(
                point.geom == entry.geom and point.sign * cosines[point.number] < _SAME_WAY_COSINE for point in points
            )
            is_through = is_reversed or (entry.is_through and depth_m > deepest.depth_m + _SAME_DEPTH_M)
            if depth_m > 0 and (is_through or (is_sideways and depth_m > deepest.depth_m)):
                for index, point in enumerate(points):
                    contact.frame[point.number], contact.dist[point.number] = point.sign * entry.axes, -depth_m
                    points[index] = point._replace(depth_m=depth_m)
                return entry._replace(is_through=is_through)
        axes, middle_m, geom = deepest.sign * contact.frame[deepest.number], contact.pos[deepest.number], deepest.geom
        tip_m = middle_m - axes[:3] * (deepest.depth_m / 2)
        in_geom_m = (tip_m - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
        return _Entry(axes, float(tip_m @ axes[:3]) + deepest.depth_m, geom, in_geom_m)


def _is_held(part: Part) -> bool:
    return part.thing is not None and part.thing.held
