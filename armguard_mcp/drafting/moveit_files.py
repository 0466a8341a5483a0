"""What a MoveIt configuration says of an arm: its `joint_limits.yaml` and its SRDF."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.urdf import Urdf
from armguard_mcp.policy.document import Document, Place, UnreadableError, read_document
from armguard_mcp.text import nearest, one_line, quoted, suggestion

_MAX_SRDF_BYTES = 10 << 20
# Each switch, with the values that it turns on.
_SWITCHES = {
    "has_position_limits": ("min_position", "max_position"),
    "has_velocity_limits": ("max_velocity",),
    "has_acceleration_limits": ("max_acceleration",),
    "has_deceleration_limits": ("max_deceleration",),
}
# The URDF's narrower limit would hide this slip, and allow more than was meant.
_SURELY_DEGREES = {"min_position": 4 * math.pi, "max_position": 4 * math.pi, "max_velocity": 20.0}
_UNUSED = (
    *("has_jerk_limits", "max_jerk", "has_effort_limits", "max_effort", "angle_wraparound"),
    *("has_soft_limits", "k_position", "k_velocity", "soft_lower_limit", "soft_upper_limit"),
)
_KEYS = (*_SWITCHES, *(key for keys in _SWITCHES.values() for key in keys), *_UNUSED)


def read_joint_limits(path: Path, urdf: Urdf, joint_names: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """Return, for each of these joints that the file lists, the limits that are switched on, under MoveIt's keys."""
    try:
        document = read_document(path)
    except UnreadableError as error:
        raise _at(path, error.fault.line, error.fault.reason) from None
    if document.faults:
        raise _at(path, document.faults[0].line, document.faults[0].reason)
    tables = list(_tables(document.data, ()))
    if len(tables) != 1:
        raise _at(path, None, f"has {len(tables)} `joint_limits:` sections with joints in them, and must have one")
    place, table = tables[0]
    if table.keys().isdisjoint(joint_names):
        reason = (
            f"lists none of the arm's joints, such as {quoted(joint_names[0])}. It has {one_line(', '.join(table))}"
        )
        raise _at(path, document.line_near(place), reason)
    absent = [name for name in joint_names if name not in table]
    for name in table:  # others, such as a gripper's, are no concern here
        if name not in urdf.joints and (meant := nearest(name, absent)):
            reason = f"the URDF has no joint {quoted(name)}. Did you mean {quoted(meant)}?"
            raise _at(path, document.line_near((*place, name)), reason)
    return {name: _switched_on(path, document, (*place, name), table[name]) for name in joint_names if name in table}


def _tables(data: dict[str, Any], place: Place) -> Iterator[tuple[Place, dict[str, Any]]]:
    """A parameter file nests the table under a node's name and `ros__parameters`."""
    for key, value in data.items():
        if isinstance(value, dict) and key.rpartition(".")[2] == "joint_limits":
            yield (*place, key), value
        elif isinstance(value, dict):
            yield from _tables(value, (*place, key))


def _switched_on(path: Path, document: Document, place: Place, entry: object) -> dict[str, float]:
    def fault(key: str, reason: str) -> ArmguardError:
        return _at(path, document.line_near((*place, key)), f"{one_line(f'{place[-1]}.{key}')} {reason}")

    if not isinstance(entry, dict):
        raise _at(path, document.line_near(place), f"{one_line(str(place[-1]))} needs its limits indented under it")
    for key in entry:
        if key not in _KEYS:
            raise fault(key, f"is not one of MoveIt's keys. {suggestion(key, _KEYS)}")
    limits = {}
    for switch, keys in _SWITCHES.items():
        if not isinstance(is_on := entry.get(switch, any(key in entry for key in keys)), bool):
            raise fault(switch, "must be true or false, with no quotes")
        for key in keys if is_on else ():
            if key not in entry:
                continue  # MoveIt then keeps the URDF's
            if type(value := entry[key]) not in (int, float) or not math.isfinite(value):
                raise fault(key, f"is {quoted(str(value))}. Write a number such as 1.5, with no quotes or unit")
            limits[key] = abs(float(value)) if key == "max_deceleration" else float(value)
            if abs(value) > _SURELY_DEGREES.get(key, math.inf):
                raise fault(key, f"is {value}. Give radians, not degrees")
            if not key.endswith("position") and limits[key] <= 0:
                raise fault(key, f"is {value}. Give a value above 0, or write `{switch}: false`")
    return limits


@dataclass(frozen=True)
class Group:
    """A planning group. `base` and `tip` are set if it is written as a chain."""

    name: str
    joints: frozenset[str]
    base: str | None = None
    tip: str | None = None


@dataclass(frozen=True)
class Srdf:
    """`states` holds the named postures, and `unchecked` the pairs of links that MoveIt leaves out."""

    groups: tuple[Group, ...] = ()
    states: tuple[tuple[str, dict[str, float]], ...] = ()
    unchecked: frozenset[frozenset[str]] = field(default_factory=frozenset)

    def group_of(self, joint_names: tuple[str, ...]) -> Group | None:
        """Return the first group that moves exactly these joints."""
        return next((group for group in self.groups if group.joints == set(joint_names)), None)


def read_srdf(path: Path, urdf: Urdf) -> Srdf:
    """Read the SRDF that goes with a URDF. A group that names a link or a joint which the URDF lacks is left out."""
    try:
        if path.stat().st_size > _MAX_SRDF_BYTES:
            raise _at(path, None, f"is larger than {_MAX_SRDF_BYTES >> 20} MiB. Is this the right file?")
        robot = ElementTree.fromstring(path.read_bytes().lstrip())
    except OSError as error:
        raise _at(path, None, f"cannot be read: {error.strerror}") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise _at(path, None, f"is not valid XML: {error}") from None
    if any("xacro}" in element.tag for element in robot.iter()):
        raise _at(path, None, "is a xacro file, not an SRDF: expand it with `xacro FILE > robot.srdf`")
    elements = {element.get("name", ""): element for element in robot.findall("group")}
    if robot.tag != "robot" or not elements:
        raise _at(path, None, "has no <group> in a <robot>, so it is not an SRDF")
    groups = tuple(filter(None, (_group(name, elements, urdf, ()) for name in elements)))
    states = tuple(
        (state.get("name", ""), dict(_position(path, joint) for joint in state.findall("joint")))
        for state in robot.findall("group_state")
        if all(joint.get("name") in urdf.joints for joint in state.findall("joint"))
    )
    pairs = ((each.get("link1", ""), each.get("link2", "")) for each in robot.findall("disable_collisions"))
    return Srdf(groups, states, frozenset(map(frozenset, pairs)))


def _group(name: str, elements: dict[str, ElementTree.Element], urdf: Urdf, within: tuple[str, ...]) -> Group | None:
    if name not in elements or name in within or len(within) > 3:
        return None
    joints: set[str] = set()
    base = tip = None
    for part in elements[name]:
        named = part.get("name", "")
        if part.tag == "chain":
            base, tip = part.get("base_link", ""), part.get("tip_link", "")
            if base not in urdf.links or tip not in urdf.links:
                return None
            joints |= {joint.name for joint in urdf.chain_to(tip)} - {joint.name for joint in urdf.chain_to(base)}
        elif part.tag == "joint":
            joints.add(named)
        elif part.tag == "link" and named in urdf.links:
            joints |= {joint.name for joint in urdf.chain_to(named)[-1:]}
        elif part.tag == "group" and (inner := _group(named, elements, urdf, (*within, name))):
            joints |= inner.joints
    moving = frozenset(each for each in joints if each in urdf.joints and urdf.joints[each].kind != "fixed")
    return Group(name, moving, base, tip)


def _position(path: Path, joint: ElementTree.Element) -> tuple[str, float]:
    name, text = joint.get("name", ""), joint.get("value", "")
    try:
        return name, float(text)
    except ValueError:
        raise _at(path, None, f"a <group_state> gives {quoted(name)} the value {quoted(text)}, not a number") from None


def _at(path: Path, line: int | None, reason: str) -> ArmguardError:
    return ArmguardError(f"{path}{f', line {line}' if line else ''}: {reason}")
