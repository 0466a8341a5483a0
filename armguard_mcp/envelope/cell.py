"""What is settled at start-up from the policy and the URDF: the links, the fixed obstacles, and the pairs to check."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope.exemptions import (
    are_joined,
    holds_the_base,
    keeps_its_height,
    never_moves,
    turns_on_the_spot,
)
from armguard_mcp.envelope.scene import Berth, Pair
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link, load_links, shapeless_links
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.model.objects import NO_TURN, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.payload import Payload, object_label
from armguard_mcp.model.proximity import PRECISION_M, Budget, DistanceQuery
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.model.stretches import bare_stretches
from armguard_mcp.policy import Policy, PolicyError, Problem, Zone
from armguard_mcp.policy.margins import object_margin_m, zone_margin_m

FLOOR = "floor"

_START_UP_STEPS = 10_000_000
_FLOOR_REACHES = 4
_KEPT_OBJECTS = 512


class Floor(Obstacle):
    """The top of a box too large for the arm to reach round."""


@dataclass(frozen=True, eq=False)
class Thing(Obstacle):
    """One shape of a scene object. Its `name` is fit for a message. `source` is that shape, or a mesh's box."""

    source: SceneObject = field(kw_only=True)


@lru_cache(_KEPT_OBJECTS)
def things_of(found: SceneObject) -> tuple[Thing, ...]:
    """The obstacles that an object makes."""
    things, name = [], object_label(found.name, found.is_declared)
    for shape, pose in found.parts():
        x, y, z = (side_m / 2 for side_m in shape.size_m)
        rounded = (Shape(shape.kind, (0.0, 0.0, 0.0), NO_TURN, shape.size_m),) * (shape.kind in ("sphere", "cylinder"))
        box = SceneObject(found.name, *position_and_xyzw(pose), shape.size_m, rounded, found.is_declared)
        if shape.kind == "sphere":
            things.append(Thing(name, pose, radius_m=x, source=box))
        elif shape.kind == "cylinder":
            things.append(Thing(name, pose, (0.0, 0.0, z), disc_m=x, source=box))
        else:
            things.append(Thing(name, pose, (x, y, z), hull=shape.surface.hull if shape.surface else None, source=box))
    return tuple(things)


def is_declared(obstacle: object) -> bool:
    """Whether an obstacle is there on the agent's word alone."""
    return isinstance(obstacle, Thing) and obstacle.source.is_declared


def payload_box(policy: Policy, gripper: Gripper | None) -> Payload | None:
    """The policy's box round a held thing of unknown shape. Unless the policy places it, it is between the pads."""
    if (limits := policy.gripper) is None:
        return None
    if gripper is None or "payload_center_m" in limits.model_fields_set:
        return Payload(None, limits.payload_center_m, NO_TURN, limits.payload_size_m)
    return Payload(None, tuple(gripper.middle_m.tolist()), NO_TURN, limits.payload_size_m)


class Cell(NamedTuple):
    """The parts of a collision world that never change.

    Attributes:
        links: The links of the arm and its base, base first, with the bare stretches of the chain.
        obstacles: The zones and the floor, each with its berth.
        exempt: The links that need not keep from one of those.
        link_pairs: The pairs of links that must keep apart.
        notes: What was exempted, left out or approximated.
    """

    links: list[Link]
    obstacles: dict[Obstacle, Berth]
    exempt: set[tuple[Link, Obstacle]]
    link_pairs: list[Pair]
    notes: list[str]


def build_cell(policy: Policy, arm: Arm, pad_m: float) -> Cell:
    """Load the geometry and check it at the home posture, where it must clear every bound by `pad_m`.

    Raises:
        PolicyError: With every moving link that has no shape, and everything that is too close at home.
        ModelError: The geometry cannot be loaded.
    """
    home = Home(policy, arm)
    problems: list[Problem] = []
    links, notes = _links(policy, arm, problems)
    obstacles, exempt, exemption_notes = _obstacles(policy, arm, links, home, pad_m, problems)
    pairs = _link_pairs(policy, arm, links, home, pad_m, problems)
    if problems:
        raise PolicyError(problems)
    return Cell(links, obstacles, exempt, pairs, notes + exemption_notes)


class Home:
    """Distances at the home posture, with the fingers at any opening."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        self._arm = arm
        self._poses = arm.body_poses(np.array([policy.robot.home_joint_positions]))
        self._opening_m = (0.0, arm.max_opening_m or 0.0)

    def is_within(self, pair: Pair, distance_m: float) -> bool:
        """Whether a pair is closer than this."""
        query = DistanceQuery(distance_m, distance_m, any_breach=True)
        return pair.approach(self._poses, self._opening_m, query, Budget(_START_UP_STEPS)) is not None

    def stands_in(self, link: Link, obstacle: Obstacle) -> bool:
        """Whether a link turns on the spot inside an obstacle that holds the base, which exempts it from that."""
        return (
            holds_the_base(self._arm, obstacle)
            and turns_on_the_spot(self._arm, link.name)
            and self.is_within(Pair(link, obstacle), 2 * PRECISION_M)
        )

    def with_guess(self, pair: Pair) -> Pair:
        """The pair, with the direction that parts it at home if it is close enough there for that to help."""
        approach = pair.approach(
            self._poses, self._opening_m, DistanceQuery(0.0, 0.15, slack=1.0), Budget(_START_UP_STEPS)
        )
        return pair._replace(guess=approach.direction) if approach else pair


def _links(policy: Policy, arm: Arm, problems: list[Problem]) -> tuple[list[Link], list[str]]:
    links, notes = load_links(arm, policy.robot.parked_joints)
    named, shapeless = set(policy.robot.unchecked_links), shapeless_links(arm)
    if unnamed := [names[0] for names in shapeless if named.isdisjoint(names)]:
        reason = (
            f"these links move, but have no <collision> geometry in the URDF: {', '.join(unnamed)}. Give them some, "
            "or list them here to leave their shapes unchecked"
        )
        problems.append(Problem("robot.unchecked_links", reason))
    if unchecked := [name for names in shapeless for name in names if name in named]:
        notes.append(
            f"{', '.join(unchecked)}: no <collision> geometry, and named in robot.unchecked_links, so NOT checked"
        )
    stretches = bare_stretches(arm, links)
    if bare := [stretch for stretch in stretches if not stretch.tip_of]:
        notes.append(
            f"{_names(bare)}: no <collision> covers part of the chain there, so that part is checked as a line"
        )
    return sorted([*links, *stretches], key=lambda link: link.body), notes


def _obstacles(
    policy: Policy, arm: Arm, links: list[Link], home: Home, pad_m: float, problems: list[Problem]
) -> tuple[dict[Obstacle, Berth], set[tuple[Link, Obstacle]], list[str]]:
    workspace = policy.workspace
    # Each obstacle with its place in the policy, the links that are exempt by name, and those that are exempt unasked.
    entries, berths = [], {}
    for zone in workspace.keep_out:
        obstacle = zone_obstacle(zone)
        named = [link for link in links if link.is_among(zone.exempt_links)]
        unasked = [link for link in links if never_moves(arm, link.name) or home.stands_in(link, obstacle)]
        berths[obstacle] = Berth(zone_margin_m(policy, zone), True, zone.name if zone.people else None)
        entries.append((obstacle, f"workspace.keep_out.{zone.name}", named, unasked))
    if workspace.floor_z_m is not None:
        base = [link for link in links if link.body == 0]
        level = [link for link in links if keeps_its_height(arm, link.name)]
        berths[floor := _floor(workspace.floor_z_m, arm)] = Berth(object_margin_m(policy))
        entries.append((floor, "workspace.floor_z_m", base, level))

    exempt: set[tuple[Link, Obstacle]] = set()
    notes = []
    for obstacle, path, named, unasked in entries:
        margin_m = berths[obstacle].margin_m
        exempt.update((link, obstacle) for link in (*named, *unasked))
        near = [link for link in links if link not in named and home.is_within(Pair(link, obstacle), margin_m + pad_m)]
        what = "the floor" if isinstance(obstacle, Floor) else f"zone {obstacle.name}"
        if excused := [link for link in near if link in unasked]:
            notes.append(f"{_names(excused)}: exempt from {what}, being in it at home and unable to move out")
        if stuck := [link for link in near if link not in unasked]:
            fix = (
                workspace.floor_advice
                if isinstance(obstacle, Floor)
                else "move the zone, list them in its exempt_links"
            )
            reason = (
                f"at home, these links are in {what} or within its margin of {margin_m:g} m: "
                f"{_names(stuck)}; {fix}, or change robot.home_joint_positions"
            )
            problems.append(Problem(path, reason))
    return berths, exempt, notes


def is_ignored(policy: Policy, link: Link, other: str) -> bool:
    """Whether `robot.ignored_collision_pairs` pairs a link with the link of this name."""
    return link.is_among([b if a == other else a for a, b in policy.robot.ignored_collision_pairs if other in (a, b)])


def _link_pairs(
    policy: Policy, arm: Arm, links: list[Link], home: Home, pad_m: float, problems: list[Problem]
) -> list[Pair]:
    """The pairs to check. One that touches at home could collide elsewhere, so only the policy may leave it out."""
    pairs = [
        Pair(outer, inner)
        for inner, outer in itertools.combinations(links, 2)
        if inner.body != outer.body
        and not is_ignored(policy, outer, inner.name)
        and not are_joined(arm, inner, outer, links)
    ]
    if touching := [f"[{pair.other.name}, {pair.link.name}]" for pair in pairs if home.is_within(pair, pad_m)]:
        reason = (
            f"these links touch at home: {', '.join(dict.fromkeys(touching))}. Change robot.home_joint_positions or "
            "the URDF's shapes, or list here the pairs that can never harm each other"
        )
        problems.append(Problem("robot.ignored_collision_pairs", reason))
    return [home.with_guess(pair) for pair in pairs]


def zone_obstacle(zone: Zone) -> Obstacle:
    """A zone as an obstacle, without the margin."""
    pose = pose_matrix(zone.center_m, zone.xyzw)
    match zone.shape:
        case "box":
            return Obstacle(zone.name, pose, zone.half_size_m)
        case "cylinder":
            return Obstacle(zone.name, pose, (0.0, 0.0, zone.half_height_m), disc_m=zone.radius_m)
        case "sphere":
            return Obstacle(zone.name, pose, radius_m=zone.radius_m)


def _floor(height_m: float, arm: Arm) -> Floor:
    half_m = _FLOOR_REACHES * max(arm.reach_m, 1.0) + abs(height_m)
    return Floor(FLOOR, pose_matrix((0.0, 0.0, height_m - half_m)), (half_m, half_m, half_m))


def _names(links: Sequence[Link]) -> str:
    return ", ".join(dict.fromkeys(link.name for link in links))
