"""The collision geometry of every link of an arm, each in the frame of the body that carries it."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.finger_motion import FingerMotion
from armguard_mcp.model.hulls import Hull, covering_spheres, distinct_corners, hull_tree
from armguard_mcp.model.pieces import Piece, pieces_of
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import Joint, ModelError, Urdf

Opening = tuple[float, float]

_PADDED_COPY_SUFFIX = "_sc"
_LARGEST_LINK_M = 10.0
_LOOSE_JOINT_SAMPLES = 17
_MOST_SAMPLED_JOINTS = 2


@dataclass(frozen=True, eq=False)
class Link:
    """One link's geometry.

    Attributes:
        hull: The link, with the fingers closed.
        spheres: Rows of x, y, z and radius that hold the link at any opening.
        motion: For a finger, how it moves as the gripper opens.
    """

    name: str
    body: int
    hull: Hull
    spheres: Array
    motion: FingerMotion | None = None

    @property
    def is_finger(self) -> bool:
        """Whether its place follows the gripper's opening."""
        return self.motion is not None

    def pose_at(self, opening_m: float) -> Array:
        """The 4x4 motion that takes `hull` to where the link is at an opening."""
        return self.motion.pose_at(opening_m) if self.motion else np.eye(4)

    def hull_over(self, opening_m: Opening) -> Hull:
        """Everything that the link covers over a range of finger openings."""
        return self.motion.hull_over(*opening_m) if self.motion else self.hull

    def is_among(self, names: Collection[str]) -> bool:
        """Whether a policy's list of links names this one."""
        return self.name in names


def load_links(arm: Arm, parked: Mapping[str, float] | None = None) -> tuple[list[Link], list[str]]:
    """The links with collision geometry on the arm and its base, base first, with notes on any special treatment.

    `parked` gives the positions of joints that are held still. Links that move apart from the arm are `OtherLinks`.
    """
    urdf = arm.urdf
    copies = [name for name in urdf.links if _is_padded_copy(urdf, name)]
    pieces = load_pieces(urdf, [name for name in urdf.links if not moves_apart(arm, name)])
    if not any(arm.mount(name).body for name in pieces):
        raise ModelError(f"URDF {urdf.name!r} has no <collision> geometry on a moving link, so nothing can be checked")
    is_parked = arm.gripper and arm.gripper.is_hinged and arm.gripper.joint in (parked or {})
    fingers = () if is_parked else arm.finger_joints
    links, loose = [], []
    for name, own in pieces.items():
        joints = [joint for joint in urdf.chain_to(name) if joint.kind != "fixed" and joint.name not in arm.joint_names]
        if all(joint in fingers for joint in joints):
            links.append(_tracked_link(arm, name, own, is_finger=bool(joints)))
        else:
            links.append(_loose_link(arm, name, own, joints, parked or {}))
            loose += [name] if any(urdf.drive(joint).leader.name not in (parked or {}) for joint in joints) else []
    remarks = (
        (copies, "left out as padded copies of their parent links, which are checked"),
        (loose, "moved by joints that are neither the arm's nor its fingers', so checked over their whole range"),
    )
    notes = [f"{', '.join(names)}: {remark}" for names, remark in remarks if names]
    return sorted(links, key=lambda link: link.body), notes


def shapeless_links(arm: Arm) -> list[list[str]]:
    """What moves and must be solid, but has no `<collision>`: a link with a `<visual>`, or all the links of a body."""
    urdf = arm.urdf
    moving = [name for name in urdf.links if any(joint.kind != "fixed" for joint in urdf.chain_to(name))]
    found = [[name] for name in moving if name in urdf.visible and not urdf.links[name]]
    for body in range(1, len(arm.joint_names) + 1):
        own = [name for name in moving if arm.mount(name).body == body]
        if not any(urdf.links[name] or name in urdf.visible for name in own):
            found.append(own)
    return found


def is_rigid(arm: Arm, link: str) -> bool:
    """Whether a link is fixed to its body, with no finger joint or other joint between them."""
    return all(joint.kind == "fixed" or joint.name in arm.joint_names for joint in arm.urdf.chain_to(link))


def moves_apart(arm: Arm, link: str) -> bool:
    """Whether a link moves, but on no joint of the arm or its fingers, and on none that mimics one."""
    moving = [joint for joint in arm.urdf.chain_to(link) if joint.kind != "fixed"]
    if not moving or arm.mount(link).body:
        return False
    return not any(arm.mount(arm.urdf.drive(joint).leader.child).body for joint in moving)


def load_pieces(urdf: Urdf, links: Iterable[str]) -> dict[str, list[Piece]]:
    """The collision geometry of those of some links that have any, each in its own frame. Padded copies have none."""
    return {name: _load_pieces(urdf, name) for name in links if urdf.links[name] and not _is_padded_copy(urdf, name)}


def lever_arms_m(arm: Arm, links: Sequence[Link]) -> Array:
    """For each joint, a bound on the distance from its axis to the TCP and to any point that it moves."""
    count = len(arm.joint_names)
    levers_m, reach_m = np.zeros(count), 0.0
    for body in range(count, 0, -1):
        onward = (arm.tcp_offset if body == count else arm.body_origins[body])[:3, 3]
        hulls = [link.hull_over((0.0, arm.max_opening_m or 0.0)) for link in links if link.body == body]
        points = np.concatenate([np.zeros((3, 1)), *(hull.points[:3] for hull in hulls)], axis=1)
        levers_m[body - 1] = max(np.linalg.norm(points[:2], axis=0).max(), math.hypot(*onward[:2]) + reach_m)
        reach_m = max(np.linalg.norm(points, axis=0).max(), math.hypot(*onward) + reach_m)
    return levers_m


def _is_padded_copy(urdf: Urdf, name: str) -> bool:
    """A link `X_sc` fixed to a link `X` wraps it in inflated capsules, for a vendor's own self-collision model."""
    chain = urdf.chain_to(name)
    if not chain or chain[-1].kind != "fixed":
        return False
    return name == chain[-1].parent + _PADDED_COPY_SUFFIX and bool(urdf.links[chain[-1].parent])


def _load_pieces(urdf: Urdf, name: str) -> list[Piece]:
    try:
        pieces = [piece for collision in urdf.links[name] for piece in pieces_of(collision, urdf.folder)]
    except ModelError as error:
        raise ModelError(f"link {name!r}: {error}") from error
    size_m = np.ptp(_corners(pieces), axis=0).max()
    if size_m > _LARGEST_LINK_M:
        raise ModelError(
            f'link {name!r} is {size_m:.0f} m across; a mesh in millimetres needs scale="0.001 0.001 0.001"'
        )
    return pieces


def _tracked_link(arm: Arm, name: str, pieces: list[Piece], *, is_finger: bool) -> Link:
    body, offset = arm.mount(name, arm.finger_positions(0.0))
    placed = [piece.moved(offset) for piece in pieces]
    hull, spheres = hull_tree(placed), covering_spheres(placed)
    if not is_finger:
        return Link(name, body, hull, spheres)
    motion = FingerMotion(arm, name, hull)
    return Link(name, body, hull, motion.spheres_over_the_stroke(spheres), motion)


def _loose_link(arm: Arm, name: str, pieces: list[Piece], joints: list[Joint], parked: Mapping[str, float]) -> Link:
    """One convex piece around every place that a link can take, whatever the joints above it that are not parked do."""
    chain = arm.urdf.chain_to(name)
    steps_m = [math.hypot(*joint.origin[:3, 3]) for joint in chain[chain.index(joints[0]) + 1 :]]
    strokes_m = [max(-joint.lower, joint.upper) for joint in joints if joint.kind == "prismatic"]
    corners = _corners(pieces)
    reach_m = sum(steps_m) + sum(strokes_m) + float(np.linalg.norm(corners, axis=1).max())
    radius_m = max(piece.radius_m for piece in pieces)
    body, pivot = arm.mount(joints[0].child)
    drives = [arm.urdf.drive(joint) for joint in joints]
    ranges = {
        leader.name: (-math.pi, math.pi) if leader.kind == "continuous" else (leader.lower, leader.upper)
        for leader, _, _ in drives
        if leader.name not in parked
    }
    if len(ranges) > _MOST_SAMPLED_JOINTS:
        points, radius_m = pivot[None, :3, 3], radius_m + reach_m
    else:
        poses = []
        for values in itertools.product(*(np.linspace(*ends, _LOOSE_JOINT_SAMPLES) for ends in ranges.values())):
            led = {**parked, **dict(zip(ranges, values, strict=True))}
            positions = [drive.follow(led) for drive in drives]
            poses.append(arm.mount(name, {j.name: p for j, p in zip(joints, positions, strict=True)}).offset)
        points = np.concatenate([corners @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
        # Between samples a point strays from its chord by at most this much.
        steps = [
            abs(gain) * np.ptp(ranges.get(leader.name, 0.0)) / (_LOOSE_JOINT_SAMPLES - 1) for leader, gain, _ in drives
        ]
        slide_m = sum(step for step, joint in zip(steps, joints, strict=True) if joint.kind == "prismatic")
        turn_rad = sum(steps) - slide_m
        radius_m += float(reach_m * turn_rad**2 + 2 * turn_rad * slide_m) / 8
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    sphere = [*centre, np.linalg.norm(points - centre, axis=1).max() + radius_m]
    return Link(name, body, Hull(np.insert(points, 3, 1.0, axis=1).T.copy(), radius_m), np.array([sphere]))


def _corners(pieces: Sequence[Piece]) -> Array:
    return distinct_corners(np.concatenate([piece.triangles for piece in pieces]))
