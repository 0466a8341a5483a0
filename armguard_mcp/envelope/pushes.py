"""Lays out a push, and holds OFF_SUPPORT and UNSTEADY_PUSH.

The guard does not see the object on its way. So it allows only pushes under which the object stays put against the
hand: low, square to a side, and with contact on both sides of its centre.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.cell import Thing, is_declared, things_of
from armguard_mcp.envelope.envelope import Envelope
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.slides import SHORTEST_M, Layout
from armguard_mcp.envelope.stroke_exemption import RESTING_M, VEER, carries, is_part_of
from armguard_mcp.envelope.touch import aim
from armguard_mcp.envelope.verdict import Conditions, Stroke, xyz
from armguard_mcp.envelope.world import CollisionWorld, lies_under, top_m
from armguard_mcp.errors import Refused
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import corners_m, payload_of
from armguard_mcp.model.rotations import Array, inverse_pose, rotation_matrix
from armguard_mcp.policy import Policy

LONGEST_M = 0.3
OVERRUN_M = 0.012
"""How far past its goal a push may be commanded. The arm is a spring, so a heavy object needs some."""

_SQUARE_RAD = math.radians(15)  # within this of a side's normal, a friction of 0.27 keeps the fingers from slipping
_UPRIGHT = math.cos(math.radians(3))
_FRICTION = 0.6  # on its support, up to which the object does not tip
_SPARE_M = 0.003
_TURN_RAD = 0.1
_IN_CONTACT_M = 0.0015
_ASTRIDE_M = 0.004


@dataclass(frozen=True)
class Push:
    """One straight, level push."""

    thing: SceneObject
    offset_m: tuple[float, ...]

    @property
    def direction(self) -> Array:
        return np.array([part / math.hypot(*self.offset_m) for part in self.offset_m])

    @property
    def moved(self) -> SceneObject:
        """The object at its goal."""
        return replace(self.thing, position_m=tuple(np.add(self.thing.position_m, self.offset_m).tolist()))

    def heading(self) -> Array:
        """The direction into the side that is pushed."""
        sides = _sides(self.thing)
        return self.direction if sides is None else sides[(sides @ self.direction).argmax()]

    def room(self, policy: Policy) -> SceneObject:
        """The box that holds the object as it veers and turns. A declared one is at least the payload box."""
        thing, axes = self.thing, rotation_matrix(self.thing.xyzw)
        is_level, size_m = np.abs(axes[2]) < _UPRIGHT, np.array(thing.size_m)
        if thing.is_declared and policy.gripper:
            size_m = np.maximum(size_m, max(policy.gripper.payload_size_m))
        spare_m = _SPARE_M + VEER * math.hypot(*self.offset_m) + _TURN_RAD * size_m[is_level].max() / 2
        rise_m = (size_m - thing.size_m)[~is_level].sum() / 2
        # It goes no further than the hand, but for a corner that turns ahead.
        centre_m = thing.position_m - (spare_m - _TURN_RAD * size_m[is_level].max() / 2) * self.direction
        centre_m[2] += rise_m
        return SceneObject(
            thing.name, tuple(centre_m.tolist()), thing.xyzw, tuple((size_m + 2 * spare_m * is_level).tolist())
        )

    def lay_out(self, envelope: Envelope, tcp_pose: Array, conditions: Conditions) -> Layout:
        """Raises `Refused`."""
        world, direction = envelope.world(conditions), self.direction
        hand_pose, opening_m = tcp_pose @ inverse_pose(envelope.arm.tcp_offset), conditions.opening_m or (0.0, math.inf)
        (solid,) = things_of(self.thing)
        met = aim(replace(world, touchable=(solid,)), conditions, hand_pose[None, None], opening_m, direction)
        if met is None:
            raise Refused(f"the hand would not meet {solid.name} squarely, at the least height that the policy allows")
        meeting = tcp_pose.copy()
        meeting[:3, 3] += met.travel_m * direction
        hand_m = np.hstack([hand_pose[:3] @ link.hull_over(opening_m).points for link in world.hand]).T
        room = self.room(envelope.policy)
        violations = support_violations(envelope.policy, world, self, room)
        violations += steadiness_violations(world, self, hand_m + met.travel_m * direction)
        stroke = Stroke(
            tuple(direction.tolist()),
            target=self.thing,
            pushed=payload_of(room, meeting),
            distance_m=math.hypot(*self.offset_m),
        )
        ends_m = tcp_pose[:3, 3] + [(0.0, 0.0, 0.0), self.offset_m]
        return Layout(stroke, ends_m, met.travel_m, met.travel_m + OVERRUN_M, violations)


def ways_to_push(thing: SceneObject, offset_m: tuple[float, ...]) -> list[tuple[Push, ...]]:
    """One push or, where that would meet a box aslant, one along each of its sides, in either order.

    Raises:
        Refused: The object or the offset does not allow a push.
    """
    solids = things_of(thing)
    level = np.abs(solids[0].pose[2, :3]) > _UPRIGHT
    is_plain = len(solids) == 1 and not (solids[0].hull or solids[0].radius_m)
    if not (is_plain and (level[2] if solids[0].disc_m else level.any())):
        raise Refused(f"{solids[0].name} could roll or turn. Only a box on a side or a cylinder on its end is pushed")
    if not SHORTEST_M <= (distance_m := math.hypot(*offset_m)) <= LONGEST_M:
        raise Refused(f"the offset is {distance_m:.3g} m long. A push goes {SHORTEST_M:g} to {LONGEST_M:g} m")
    whole = Push(thing, offset_m)
    if (heading := whole.heading()) @ whole.direction >= math.cos(_SQUARE_RAD):
        return [(whole,)]
    square_m = (heading @ offset_m) * heading
    parts_m = tuple(square_m.tolist()), tuple((offset_m - square_m).tolist())
    return [(first := Push(thing, one), Push(first.moved, other)) for one, other in (parts_m, parts_m[::-1])]


def support_violations(policy: Policy, world: CollisionWorld, push: Push, room: SceneObject) -> list[Violation]:
    """OFF_SUPPORT, unless all of the object ends on what carries it now, and within the workspace box."""
    thing, box, label = push.thing, policy.workspace.box, things_of(push.thing)[0].name
    supports = [each for each in world.supports if not is_part_of(each, thing) and carries(each, thing)]
    # The agent's word carries nothing but the agent's own objects.
    supports = [each for each in supports if thing.is_declared or not is_declared(each)]
    if not supports:
        return report(
            "OFF_SUPPORT",
            f"Nothing known carries {label}, so it could fall off an edge. Only what stands on the floor, a touchable "
            "zone or an object of the scene is pushed.",
        )
    # What lies behind the object's own goal is the way that it came.
    feet_m = corners_m(room) + push.offset_m + OVERRUN_M * push.direction
    behind_m = (corners_m(push.moved) @ push.direction).min() - feet_m @ push.direction
    feet_m += np.maximum(behind_m, 0.0)[:, None] * push.direction
    for support in supports:
        feet_m[:, 2] = top_m(support)
        if all(lies_under(support, foot_m, _IN_CONTACT_M) for foot_m in feet_m):
            break
    else:
        message = f"A corner of {label} could pass the edge of {supports[0].name}. Push it less far, or pick it up."
        return report("OFF_SUPPORT", message, zone=supports[0].name)
    # The floor has no edge, so the box stands for the table's. An object that is outside may come in.
    starts_m = corners_m(room)[:, :2]
    low_m, high_m = np.minimum(box.min[:2], starts_m.min(axis=0)), np.maximum(box.max[:2], starts_m.max(axis=0))
    if ((feet_m[:, :2] < low_m - _IN_CONTACT_M) | (feet_m[:, :2] > high_m + _IN_CONTACT_M)).any():
        message = (
            f"A corner of {label} could leave the workspace box, on its way to {xyz(push.moved.position_m)} m. The "
            "guard does not know what carries it there. Push it less far."
        )
        return report("OFF_SUPPORT", message)
    return []


def steadiness_violations(world: CollisionWorld, push: Push, hand_m: Array) -> list[Violation]:
    """UNSTEADY_PUSH, if the object could tip, spin or shed a load. `hand_m` has the hand's corners as they meet it."""
    thing, (solid,) = push.thing, things_of(push.thing)
    low_m, high_m = np.sort(corners_m(thing)[:, 2])[[0, -1]].tolist()
    local_m = solid.from_base[:, :3] @ hand_m.T + solid.from_base[:, 3:]
    contacts_m = hand_m[np.linalg.norm(local_m - solid.nearest_to_each(local_m), axis=0) <= _IN_CONTACT_M]
    across = np.cross((0.0, 0.0, 1.0), push.direction)
    aside_m = (contacts_m - thing.position_m) @ across
    highest_m = min(float(solid.extents((push.heading() @ solid.pose[:3, :3])[None])[0]) / _FRICTION, high_m - low_m)
    riders = [each for each in world.supports if isinstance(each, Thing) and _rides_on(each, solid)]
    if riders:
        why = f"{riders[0].name} stands on it. Take that off first"
    elif not len(contacts_m) or contacts_m[:, 2].max() - low_m > highest_m:
        why = f"the hand does not meet it within {1000 * highest_m:.0f} mm of its foot, so it could tip. Pick it up"
    elif min(aside_m.max(), -aside_m.min()) < _ASTRIDE_M or push.heading() @ push.direction < math.cos(_SQUARE_RAD):
        why = "the hand does not meet it squarely on both sides of its centre, so it could spin away. Pick it up"
    else:
        return []
    return report("UNSTEADY_PUSH", f"A push of {solid.name} is not steady: {why}.", zone=solid.name)


def _rides_on(other: Thing, solid: Thing) -> bool:
    corners = corners_m(other.source)
    if abs(corners[:, 2].min() - top_m(solid)) > RESTING_M:
        return False
    flat = np.array([axis for each in (other, solid) for axis in each.pose[:3, :3].T if abs(axis[2]) < _UPRIGHT])
    apart_m = np.abs(flat @ (other.pose[:3, 3] - solid.pose[:3, 3]))
    return bool((apart_m < sum(each.extents(flat @ each.pose[:3, :3]) for each in (other, solid))).all())


def _sides(thing: SceneObject) -> Array | None:
    """The level normals of a box's sides. A cylinder has none."""
    (solid,) = things_of(thing)
    if solid.disc_m:
        return None
    flat = np.array([(x, y, 0.0) for x, y, z in solid.pose[:3, :3].T if abs(z) < _UPRIGHT])
    flat /= np.linalg.norm(flat, axis=1, keepdims=True)
    return np.vstack((flat, -flat))
