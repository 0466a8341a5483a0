"""Builds the scene from the policy and the URDF, and settles at the home posture which pairs are checked."""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope.scene import Pair
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.payload import object_label
from armguard_mcp.model.proximity import Budget, DistanceQuery
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.policy import Policy, PolicyError, Problem, Zone

FLOOR = "floor"

_START_UP_STEPS = 10_000_000
_FLOOR_REACHES = 4


class Floor(Obstacle):
    """The top of a box too large for the arm to reach round."""


@dataclass(frozen=True, eq=False)
class Thing(Obstacle):
    """A scene object as an obstacle. Its `name` is fit for a message."""

    source: SceneObject = field(kw_only=True)

    @classmethod
    def of(cls, source: SceneObject) -> "Thing":
        x, y, z = (side_m / 2 for side_m in source.size_m)
        return cls(object_label(source.name), pose_matrix(source.position_m, source.xyzw), (x, y, z), source=source)


class Cell(NamedTuple):
    """What is settled at start-up.

    Attributes:
        obstacles: The zones and the floor.
        exempt: The links that need not keep from one of them.
        link_pairs: The pairs of links that must keep apart.
        notes: What was exempted unasked.
    """

    obstacles: list[Obstacle]
    exempt: set[tuple[Link, Obstacle]]
    link_pairs: list[Pair]
    notes: list[str]


def build_cell(policy: Policy, arm: Arm, links: list[Link], margin_m: float, apart_m: float) -> Cell:
    """Raises `PolicyError` if, at home, a link is within `margin_m` of an obstacle or `apart_m` of another link."""
    home = Home(policy, arm)
    obstacles, exempt, notes = _obstacles(policy, arm, links, home, margin_m)
    return Cell(obstacles, exempt, _link_pairs(policy, arm, links, home, apart_m), notes)


class Home:
    """Distances at the home posture, with the fingers at any opening."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        self._poses = arm.body_poses(np.array([policy.robot.home_joint_positions]))
        self._opening_m = (0.0, arm.max_opening_m or 0.0)

    def is_within(self, pair: Pair, distance_m: float) -> bool:
        query = DistanceQuery(distance_m, distance_m, any_breach=True)
        return pair.approach(self._poses, self._opening_m, query, Budget(_START_UP_STEPS)) is not None

    def with_guess(self, pair: Pair) -> Pair:
        """The pair, with the direction that parts it at home if it is close enough there for that to help."""
        approach = pair.approach(
            self._poses, self._opening_m, DistanceQuery(0.0, 0.15, slack=1.0), Budget(_START_UP_STEPS)
        )
        return pair._replace(guess=approach.direction) if approach else pair


def _obstacles(
    policy: Policy, arm: Arm, links: list[Link], home: Home, margin_m: float
) -> tuple[list[Obstacle], set[tuple[Link, Obstacle]], list[str]]:
    workspace = policy.workspace
    anchored = [link for link in links if _never_translates(arm, link.name)]
    # Each obstacle with its place in the policy, the links that are exempt, and those that are if home needs it.
    entries = [
        (
            _zone_obstacle(zone),
            f"workspace.keep_out.{zone.name}",
            [link for link in links if link.name in zone.exempt_links],
            anchored,
        )
        for zone in workspace.keep_out
    ]
    if workspace.floor_z_m is not None:
        base = [link for link in links if link.body == 0]
        turns_level = math.isclose(abs(arm.body_origins[0, 2, 2]), 1.0)
        level = [link for link in links if link.body == 1 and turns_level]
        entries.append((_floor(workspace.floor_z_m, arm), "workspace.floor_z_m", base, level))

    exempt: set[tuple[Link, Obstacle]] = set()
    notes, problems = [], []
    for obstacle, path, named, excusable in entries:
        inside = [link for link in links if link not in named and home.is_within(Pair(link, obstacle), margin_m)]
        excused = [link for link in inside if link in excusable]
        exempt.update((link, obstacle) for link in (*named, *excused))
        what = "the floor" if isinstance(obstacle, Floor) else f"zone {obstacle.name}"
        if excused:
            notes.append(f"{_names(excused)}: exempt from {what}, being in it at home and unable to move out")
        if stuck := [link for link in inside if link not in excused]:
            fix = (
                workspace.floor_advice
                if isinstance(obstacle, Floor)
                else "move the zone, list them in its exempt_links"
            )
            reason = (
                f"at home, these links are in {what} or within workspace.margin_m ({workspace.margin_m:g} m) of it: "
                f"{_names(stuck)}; {fix}, or change robot.home_joint_positions"
            )
            problems.append(Problem(path, reason))
    if problems:
        raise PolicyError(problems)
    return [entry[0] for entry in entries], exempt, notes


def _link_pairs(policy: Policy, arm: Arm, links: list[Link], home: Home, apart_m: float) -> list[Pair]:
    """The pairs to check. One that touches at home could collide elsewhere, so only the policy may leave it out."""
    ignored = {frozenset(names) for names in policy.robot.ignored_collision_pairs} | _joined(arm, links)
    pairs = [
        Pair(outer, inner)
        for inner, outer in itertools.combinations(links, 2)
        if inner.body != outer.body and frozenset((inner.name, outer.name)) not in ignored
    ]
    if touching := [f"[{pair.other.name}, {pair.link.name}]" for pair in pairs if home.is_within(pair, apart_m)]:
        reason = (
            f"these links touch at home: {', '.join(touching)}. Change robot.home_joint_positions or the URDF's "
            "shapes, or list here the pairs that can never harm each other"
        )
        raise PolicyError([Problem("robot.ignored_collision_pairs", reason)])
    return [home.with_guess(pair) for pair in pairs]


def _joined(arm: Arm, links: list[Link]) -> set[frozenset[str]]:
    """The two shapes that meet at each of the arm's joints, which that joint's limits keep from colliding."""
    shaped = {link.name: link.body for link in links}
    mounting = arm.urdf.joints[arm.joint_names[0]].parent
    joined = set()
    for link in links:
        above = [joint.parent for joint in arm.urdf.chain_to(link.name) if joint.parent in shaped]
        # Further up than the link that the arm is mounted on, a shape is a table or a wall.
        if above and shaped[above[-1]] == link.body - 1 and (link.body > 1 or above[-1] == mounting):
            joined.add(frozenset((link.name, above[-1])))
    return joined


def _zone_obstacle(zone: Zone) -> Obstacle:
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


def _never_translates(arm: Arm, link: str) -> bool:
    """Whether the link's origin lies on the axis of every joint that moves it."""
    chain = arm.urdf.chain_to(link)
    if any(joint.kind != "fixed" and joint.name not in arm.joint_names for joint in chain):
        return False
    count = len(arm.joint_names)
    origins: Array = arm.frame_pose(link, np.vstack((np.zeros(count), np.eye(count))))[:, :3, 3]
    return bool(np.ptp(origins, axis=0).max() < 1e-6)


def _names(links: list[Link]) -> str:
    return ", ".join(link.name for link in links)
