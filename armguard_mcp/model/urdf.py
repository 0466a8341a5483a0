"""The parts of a URDF that kinematics, collision checking and dynamics need. Parsing opens no mesh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from armguard_mcp.model.errors import ModelError as ModelError
from armguard_mcp.model.meshes import MeshFiles
from armguard_mcp.model.rotations import Array, rotation_from_rpy


@dataclass(frozen=True, eq=False)
class Collision:
    """One `<collision>` element, placed by `origin` in its link's frame.

    `size` holds a box's three sides, a cylinder's radius and length or a sphere's radius [m], or a mesh's scale.
    `meshes` is shared by the whole URDF, and reads `filename`.
    """

    shape: str
    origin: Array
    size: tuple[float, ...]
    filename: str = ""
    meshes: MeshFiles | None = None


@dataclass(frozen=True, eq=False)
class Inertial:
    """One `<inertial>`, in its link's frame. The tensor is about the centre of mass, along the link's axes."""

    mass_kg: float
    centre_m: Array
    inertia_kgm2: Array


@dataclass(frozen=True, eq=False)
class Joint:
    """One `<joint>`. Limits are in radians, or in metres for a prismatic joint, and infinite where there is none."""

    name: str
    kind: str
    parent: str
    child: str
    origin: Array
    axis: Array
    lower: float
    upper: float
    max_velocity: float
    velocity_offset: float
    deceleration_limit: float | None
    mimics: tuple[str, float, float] | None
    """The leading joint, the multiplier and the offset."""
    max_effort: float = math.inf
    """[N·m or N]"""
    reflected_inertia: float = 0.0
    """The rotor's inertia times the gear ratio squared [kg·m² or kg], or 0 if the URDF does not give it."""


class Drive(NamedTuple):
    """What sets a joint's position: `gain` times that of `leader`, plus `offset`."""

    leader: Joint
    gain: float
    offset: float

    def follow(self, positions: Mapping[str, float]) -> float:
        """The joint's position, given positions that include the leader's."""
        return self.gain * positions[self.leader.name] + self.offset


@dataclass(frozen=True, eq=False)
class Urdf:
    """A tree of links.

    Attributes:
        links: Each link's `<collision>` elements.
        folder: What relative mesh paths start from.
        visible: The links that have a `<visual>`.
        attached: The links that a policy has added, and that `xml` lacks.
        inertials: By link, for those that have a mass.
    """

    name: str
    root: str
    links: dict[str, tuple[Collision, ...]]
    joints: dict[str, Joint]
    xml: str
    folder: Path | None
    visible: frozenset[str]
    attached: frozenset[str] = frozenset()
    inertials: Mapping[str, Inertial] = field(default_factory=dict)

    def chain_to(self, link: str) -> list[Joint]:
        """The joints from the root down to a link."""
        if link not in self.links:
            raise ModelError(f"the URDF has no link {link!r}; it has {', '.join(self.links)}")
        joint_above = {joint.child: joint for joint in self.joints.values()}
        chain: list[Joint] = []
        while link != self.root:
            if len(chain) == len(self.joints):
                raise ModelError(f"the URDF's joints form a loop through link {link!r}")
            chain.append(joint_above[link])
            link = chain[-1].parent
        return chain[::-1]

    def drive(self, joint: Joint) -> Drive:
        """Follow a moving joint's `<mimic>` elements to a joint that mimics none, which may be itself."""
        leader, gain, offset = joint, 1.0, 0.0
        for _ in self.joints:
            if leader.mimics is None:
                return Drive(leader, gain, offset)
            name, multiplier, shift = leader.mimics
            if name not in self.joints or self.joints[name].kind == "fixed":
                raise ModelError(f"joint {leader.name!r} mimics {name!r}, which is not a moving joint of the URDF")
            leader, gain, offset = self.joints[name], gain * multiplier, gain * shift + offset
        raise ModelError(f"joint {joint.name!r} mimics joints that mimic each other in a loop")


def load_urdf(path: Path | str) -> Urdf:
    """Read a URDF file."""
    path = Path(path)
    try:
        return parse_urdf(path.read_text(encoding="utf-8-sig"), path.absolute().parent)
    except (OSError, UnicodeDecodeError, ModelError) as error:
        raise ModelError(f"{path}: {error}") from error


def parse_urdf(xml: str, folder: Path | None = None) -> Urdf:
    """Parse a URDF, such as the text of `robot_description`."""
    try:
        robot = ElementTree.fromstring(xml.lstrip())
    except ElementTree.ParseError as error:
        raise ModelError(f"the URDF is not valid XML: {error}") from error
    if robot.tag != "robot":
        raise ModelError(f"a URDF starts with <robot>, not <{robot.tag}>")
    if any("xacro}" in element.tag for element in robot.iter()):
        raise ModelError("this is a xacro file, not a URDF: expand it with `xacro FILE > robot.urdf`")
    meshes = MeshFiles(folder)
    links = {
        name: tuple(_collision(element, f"link {name!r}", meshes) for element in link.findall("collision"))
        for name, link in _by_name(robot, "link").items()
    }
    joints = {name: _joint(name, element) for name, element in _by_name(robot, "joint").items()}
    visible = frozenset(link.attrib["name"] for link in robot.findall("link[visual]"))
    inertials = {name: mass for name, link in _by_name(robot, "link").items() if (mass := _inertial(name, link))}
    urdf = Urdf(robot.get("name", ""), _root(links, joints), links, joints, xml, folder, visible, inertials=inertials)
    for link in links:
        urdf.chain_to(link)
    return urdf


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = _attribute(element, "name", "the URDF")
        if elements.setdefault(name, element) is not element:
            raise ModelError(f"the URDF has two {tag}s named {name!r}")
    return elements


def _root(links: dict[str, tuple[Collision, ...]], joints: dict[str, Joint]) -> str:
    children: set[str] = set()
    for joint in joints.values():
        for link in (joint.parent, joint.child):
            if link not in links:
                raise ModelError(f"joint {joint.name!r} names link {link!r}, which the URDF lacks")
        if joint.child in children:
            raise ModelError(f"link {joint.child!r} is the child of two joints")
        children.add(joint.child)
    roots = [link for link in links if link not in children]
    if len(roots) != 1:
        raise ModelError(f"a URDF has one root link; this one has {', '.join(roots) or 'none'}")
    return roots[0]


def _joint(name: str, element: Element) -> Joint:
    owner = f"joint {name!r}"
    kind = _attribute(element, "type", owner)
    if kind not in ("fixed", "revolute", "continuous", "prismatic"):
        raise ModelError(f"{owner} is {kind!r}; only fixed, revolute, continuous and prismatic joints are supported")
    axis = np.array(_numbers(element.find("axis"), "xyz", owner, (1.0, 0.0, 0.0)))
    if kind != "fixed":
        if not axis.any():
            raise ModelError(f"{owner} has an axis of zero length")
        axis /= np.linalg.norm(axis)
    lower, upper = -math.inf, math.inf
    if kind in ("revolute", "prismatic"):
        limit = _child(element, "limit", owner)
        lower, upper = _number(limit, "lower", owner, 0.0), _number(limit, "upper", owner, 0.0)
        if lower > upper:
            raise ModelError(f"{owner} has its lower limit {lower} above its upper limit {upper}")
    braking = element.find("position_based_velocity_limits")
    mimic, dynamics = element.find("mimic"), element.find("dynamics")  # the rotor is given as franka_description does
    mimics = None
    if mimic is not None:
        leader = _attribute(mimic, "joint", owner)
        mimics = leader, _number(mimic, "multiplier", owner, 1.0), _number(mimic, "offset", owner, 0.0)
    return Joint(
        name=name,
        kind=kind,
        parent=_attribute(_child(element, "parent", owner), "link", owner),
        child=_attribute(_child(element, "child", owner), "link", owner),
        origin=_origin(element, owner),
        axis=axis,
        lower=lower,
        upper=upper,
        max_velocity=_number(element.find("limit"), "velocity", owner, math.inf),
        velocity_offset=_number(braking, "velocity_offset", owner, 0.0),
        deceleration_limit=None if braking is None else _sizes(braking, "deceleration_limit", owner, 1)[0],
        mimics=mimics,
        max_effort=abs(_number(element.find("limit"), "effort", owner, 0.0)) or math.inf,  # exporters write 0 for none
        reflected_inertia=_amount(dynamics, "motor_inertia", owner) * _number(dynamics, "gear_ratio", owner, 1.0) ** 2,
    )


def _inertial(name: str, link: Element) -> Inertial | None:
    element, owner = link.find("inertial"), f"link {name!r}"
    if element is None or not (mass_kg := _amount(element.find("mass"), "value", owner)):
        return None
    inertia, origin = element.find("inertia"), _origin(element, owner)
    xx, yy, zz = (_amount(inertia, key, owner) for key in ("ixx", "iyy", "izz"))
    xy, xz, yz = (_number(inertia, key, owner, 0.0) for key in ("ixy", "ixz", "iyz"))
    tensor, axes = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]), origin[:3, :3]
    return Inertial(mass_kg, origin[:3, 3], axes @ tensor @ axes.T)


def _collision(element: Element, owner: str, meshes: MeshFiles) -> Collision:
    shapes = list(_child(element, "geometry", owner))
    if len(shapes) != 1:
        raise ModelError(f"{owner}: a collision <geometry> holds one shape, not {len(shapes)}")
    shape, origin = shapes[0], _origin(element, owner)
    match shape.tag:
        case "box":
            return Collision("box", origin, _sizes(shape, "size", owner, 3))
        case "cylinder":
            return Collision("cylinder", origin, _sizes(shape, "radius", owner, 1) + _sizes(shape, "length", owner, 1))
        case "sphere":
            return Collision("sphere", origin, _sizes(shape, "radius", owner, 1))
        case "mesh":
            scale = _numbers(shape, "scale", owner, (1.0, 1.0, 1.0))
            meshes.add(filename := _attribute(shape, "filename", owner))
            return Collision("mesh", origin, scale, filename, meshes)
    raise ModelError(f"{owner}: collision shape <{shape.tag}> is not a box, cylinder, sphere or mesh")


def _origin(element: Element, owner: str) -> Array:
    origin = element.find("origin")
    pose = np.eye(4)
    pose[:3, :3] = rotation_from_rpy(_numbers(origin, "rpy", owner, (0.0, 0.0, 0.0)))
    pose[:3, 3] = _numbers(origin, "xyz", owner, (0.0, 0.0, 0.0))
    return pose


def _child(element: Element, tag: str, owner: str) -> Element:
    child = element.find(tag)
    if child is None:
        raise ModelError(f"{owner}: <{element.tag}> needs a <{tag}>")
    return child


def _attribute(element: Element, key: str, owner: str) -> str:
    text = element.get(key)
    if not text:
        raise ModelError(f"{owner}: <{element.tag}> needs the attribute {key!r}")
    return text


def _number(element: Element | None, key: str, owner: str, default: float) -> float:
    return _numbers(element, key, owner, (default,))[0]


def _amount(element: Element | None, key: str, owner: str) -> float:
    return _sizes(element, key, owner, 1)[0] if element is not None and key in element.attrib else 0.0


def _sizes(element: Element, key: str, owner: str, count: int) -> tuple[float, ...]:
    text = _attribute(element, key, owner)
    sizes = _numbers(element, key, owner, (0.0,) * count)
    if min(sizes) < 0:
        raise ModelError(f"{owner}: <{element.tag} {key}={text!r}> is negative")
    return sizes


def _numbers(element: Element | None, key: str, owner: str, default: tuple[float, ...]) -> tuple[float, ...]:
    if element is None or (text := element.get(key)) is None:
        return default
    problem = ModelError(f"{owner}: <{element.tag} {key}={text!r}> must be {len(default)} finite number(s)")
    try:
        numbers = tuple(float(word) for word in text.split())
    except ValueError:
        raise problem from None
    if len(numbers) != len(default) or not all(map(math.isfinite, numbers)):
        raise problem
    return numbers
