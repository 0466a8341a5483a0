"""Rules that tie keys together. They run on the raw data, so that one bad value hides no fault elsewhere."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.policy.attachments import ATTACHMENT_FORMS
from armguard_mcp.policy.document import Fault, Place
from armguard_mcp.policy.layout import KEEP_OUT, SLOW_ZONES, ZONES, key_at, value_at
from armguard_mcp.policy.zones import ZONE_FORMS
from armguard_mcp.text import quoted, suggestion

_GEOMETRY_KEYS = tuple(dict.fromkeys(name for form in ZONE_FORMS for name in form))
_ATTACHMENT_KEYS = tuple(dict.fromkeys(name for form in ATTACHMENT_FORMS for name in form))
_UNIT_TOLERANCE = 0.01
_TOOL_NAME = re.compile(r"(?=.{1,48}$)[a-z](_?[a-z0-9])*")  # it names a ROS service too
_CAPS = {
    "max_force_n": ("force", "max_contact_force_n"),
    "max_speed_mps": ("motion", "max_tcp_speed_mps"),
    "timeout_s": ("motion", "max_duration_s"),
}


class _Values:
    """The raw data, less whatever the schema refused."""

    def __init__(self, data: dict[str, Any], refused: Iterable[Place]) -> None:
        self._data = data
        self._refused = set(refused)
        self._spoiled = {place[:n] for place in self._refused for n in range(len(place) + 1)}

    def sound(self, *place: str | int) -> Any:
        """Return a leaf's value or default, or None if it is unset or was refused."""
        if place in self._spoiled or any(place[:n] in self._refused for n in range(1, len(place))):
            return None
        value, key = self.raw(*place), key_at(place)
        return key.default if value is None and key is not None else value

    def raw(self, *place: str | int) -> Any:
        """Return what was written."""
        return value_at(self._data, place)

    def entries(self, *place: str | int) -> list[Any]:
        """Return the names in a table, or the indices of a list."""
        value = self.raw(*place)
        if place in self._refused or value is None:
            return []
        return list(value) if isinstance(value, dict) else list(range(len(value)))


def consistency_faults(data: dict[str, Any], refused: Iterable[Place]) -> list[Fault]:
    """Return the faults between keys, passing over the values at the `refused` places."""
    values = _Values(data, refused)
    rules = (_joints, _workspace, _zones, _touchable, _motion, _gripper, _attachments, _skills, _rate_limits, _approval)
    return [fault for rule in rules for fault in rule(values)]


def _joints(values: _Values) -> Iterator[Fault]:
    table = ("robot", "joint_limits")
    limited = values.entries(*table)
    for joint in limited:
        yield from _below(values, (*table, joint, "min"), (*table, joint, "max"))
    names = values.sound("robot", "joint_names")
    if names is None:
        return
    if not names or len(set(names)) < len(names):
        yield Fault(("robot", "joint_names"), "must name each of the arm's joints once")
        return
    if isinstance(values.raw(*table), dict):
        unlimited = [name for name in names if name not in limited]
        for joint in (joint for joint in limited if joint not in names):
            yield Fault((*table, joint), f"is not in robot.joint_names. {suggestion(joint, unlimited or names)}")
        if unlimited:
            yield Fault(table, f"has no entry for {', '.join(unlimited)}. Add min, max and max_velocity")
    home = ("robot", "home_joint_positions")
    for place in (home, ("force", "max_joint_torques_nm")):
        if (given := values.sound(*place)) is not None and len(given) != len(names):
            yield Fault(place, f"has {len(given)} values for {len(names)} joints. Give one each, with decimal points")
    positions = values.sound(*home) or ()
    for index, joint in enumerate(names if len(positions) == len(names) else ()):
        low, high = values.sound(*table, joint, "min"), values.sound(*table, joint, "max")
        if low is not None and high is not None and low < high and not low <= positions[index] <= high:
            reason = f"{positions[index]} is outside the limits of {joint}, {low} to {high} rad. Give radians in range"
            yield Fault((*home, index), reason)


def _workspace(values: _Values) -> Iterator[Fault]:
    yield from _corners(values, ("workspace", "box"))
    for index in values.entries("robot", "ignored_collision_pairs"):
        place = ("robot", "ignored_collision_pairs", index)
        if (pair := values.sound(*place)) is not None and pair[0] == pair[1]:
            yield Fault(place, "names one link twice. Name two links")


def _zones(values: _Values) -> Iterator[Fault]:
    names = set()
    for place in [(*table, index) for table in ZONES for index in values.entries(*table)]:
        if not isinstance(zone := values.raw(*place), dict):
            continue
        if (name := values.sound(*place, "name")) is not None:
            if name in names:
                yield Fault((*place, "name"), f"an earlier zone is also called {quoted(name)}. Rename one")
            names.add(name)
        given = [key for key in _GEOMETRY_KEYS if zone.get(key) is not None]
        if set(given) not in map(set, ZONE_FORMS):
            forms = "min and max, center and size, center with radius and height, or center and radius"
            yield Fault(place, f"has {', '.join(given) or 'no geometry'}. Give {forms}")
        yield from _corners(values, place)
        yield from _orientation(values, place)
        if place[:2] == SLOW_ZONES:
            if zone.get("max_speed_mps") is None and zone.get("max_force_n") is None:
                yield Fault(place, "limits nothing. Give max_speed_mps, max_force_n or both")
            yield from _within_caps(values, place)


def _within_caps(values: _Values, place: Place) -> Iterator[Fault]:
    """A skill or a slow zone may only lower the policy's own limits."""
    for key, cap_place in _CAPS.items():
        value, cap = values.sound(*place, key), values.sound(*cap_place)
        if value is not None and cap is not None and value > cap:
            yield Fault((*place, key), f"{value} is above {'.'.join(cap_place)}. Set it to {cap} or less")


def _orientation(values: _Values, place: Place) -> Iterator[Fault]:
    xyzw = values.sound(*place, "orientation")
    if xyzw is not None and abs((length := math.hypot(*xyzw)) - 1) > _UNIT_TOLERANCE:
        yield Fault((*place, "orientation"), f"has length {length:.4g}. Give a unit quaternion, as x y z w")


def _touchable(values: _Values) -> Iterator[Fault]:
    place = ("workspace", "touchable")
    zones = [values.raw(*KEEP_OUT, index, "name") for index in values.entries(*KEEP_OUT)]
    surfaces = ["floor", *(name for name in zones if isinstance(name, str))]
    for index, name in enumerate(values.sound(*place) or ()):
        if name not in surfaces:
            yield Fault((*place, index), f"is neither the floor nor a zone. {suggestion(name, surfaces)}")
        elif name in zones and values.sound(*KEEP_OUT, zones.index(name), "people"):
            yield Fault((*place, index), "is a zone with `people: true`, which nothing may touch. Remove it")


def _motion(values: _Values) -> Iterator[Fault]:
    for name, cap_name in (
        ("default_velocity_scaling", "max_velocity_scaling"),
        ("default_acceleration_scaling", "max_acceleration_scaling"),
        ("soft_joint_step_rad", "max_joint_step_rad"),
    ):
        value, cap = values.sound("motion", name), values.sound("motion", cap_name)
        if value is not None and cap is not None and value > cap:
            yield Fault(("motion", name), f"{value} is above {cap_name}. Set it to {cap} or less")
    joints = values.sound("robot", "joint_names")
    for index, name in enumerate(values.sound("motion", "wrist_joints") or () if joints else ()):
        if name not in joints:
            yield Fault(("motion", "wrist_joints", index), f"is not in robot.joint_names. {suggestion(name, joints)}")
    yield from _below(values, ("force", "max_contact_force_n"), ("force", "max_impact_n"))


def _gripper(values: _Values) -> Iterator[Fault]:
    groups = values.raw("tools", "enabled")
    if isinstance(groups, list) and "gripper" in groups and values.raw("gripper") is None:
        reason = "the gripper group needs a `gripper` section. Add one, or take the group out"
        yield Fault(("tools", "enabled", groups.index("gripper")), reason)
    yield from _below(values, ("gripper", "min_width_m"), ("gripper", "max_width_m"))
    positions, widths_m = values.sound("gripper", "joint_positions"), values.sound("gripper", "joint_widths_m")
    if positions is None or widths_m is None or not (positions or widths_m):
        return
    place = ("gripper", "joint_widths_m" if widths_m else "joint_positions")
    if values.raw("gripper", "joint") is None:
        yield Fault(place, "needs gripper.joint. Name the joint that drives the fingers")
    if len(positions) != len(widths_m) or len(positions) < 2:
        yield Fault(place, "needs two or more joint_positions, and one of joint_widths_m for each")
        return
    by_position = [width_m for _, width_m in sorted(zip(positions, widths_m, strict=True))]
    if len(set(positions)) < len(positions) or sorted(set(widths_m)) not in (by_position, by_position[::-1]):
        yield Fault(place, "must only rise or only fall with the joint's position, so that each width has one position")


def _attachments(values: _Values) -> Iterator[Fault]:
    for name in values.entries("robot", "attachments"):
        place = ("robot", "attachments", name)
        given = [key for key in _ATTACHMENT_KEYS if values.raw(*place, key) is not None]
        if isinstance(values.raw(*place), dict) and set(given) not in map(set, ATTACHMENT_FORMS):
            yield Fault(place, f"has {', '.join(given) or 'no shape'}. Give size, radius and height, radius, or mesh")
        yield from _orientation(values, place)


def _skills(values: _Values) -> Iterator[Fault]:
    for name in values.entries("skills"):
        place = ("skills", name)
        if name in TOOLS or not _TOOL_NAME.fullmatch(str(name)):
            yield Fault(place, "must be a name that no tool has, of lower-case letters, digits and single underscores")
        if (kind := values.sound(*place, "type")) and not re.fullmatch(r"[a-z]\w*/action/[A-Z]\w*", kind, re.ASCII):
            yield Fault((*place, "type"), "is not an action's type. Write it like my_msgs/action/Insert")
        if set(values.sound(*place, "requires") or ()) == {"holding", "empty_hand"}:
            yield Fault((*place, "requires"), "can never be met. Name holding or empty_hand")
        yield from _corners(values, (*place, "region"))
        for corner, sign in (("min", -1), ("max", 1)):
            inner, outer = values.sound(*place, "region", corner), values.sound("workspace", "box", corner)
            if inner and outer and any(sign * (a - b) > 0 for a, b in zip(inner, outer, strict=True)):
                yield Fault((*place, "region", corner), f"lies outside workspace.box, whose {corner} is {list(outer)}")
        yield from _within_caps(values, place)
        for argument in values.entries(*place, "arguments"):
            yield from _skill_argument(values, (*place, "arguments", argument))


def _skill_argument(values: _Values, place: Place) -> Iterator[Fault]:
    kind, low, high = (values.sound(*place, key) for key in ("type", "min", "max"))
    given = {key for key in ("min", "max", "choices") if values.raw(*place, key) not in (None, [], ())}
    needed = {"number": {"min", "max"}, "integer": {"min", "max"}, "choice": {"choices"}, "boolean": set()}
    if kind and isinstance(values.raw(*place), dict) and given != needed[kind]:
        yield Fault(
            place, f"is of type {kind}, so give {' and '.join(sorted(needed[kind])) or 'no bounds'}, and no more"
        )
    elif low is not None and high is not None and (low > high or (kind == "integer" and (low % 1 or high % 1))):
        yield Fault((*place, "min"), f"{low} to {high} is not a range of the type {kind}")


def _rate_limits(values: _Values) -> Iterator[Fault]:
    for tool in values.entries("rate_limits", "per_tool"):
        if tool not in TOOLS and tool not in values.entries("skills"):
            yield Fault(("rate_limits", "per_tool", tool), f"is not a tool. {suggestion(str(tool), TOOLS)}")


def _approval(values: _Values) -> Iterator[Fault]:
    kinds = values.sound("approval", "require_for")
    if values.sound("approval", "mode") == "always" and kinds is not None and "execute" not in kinds:
        yield Fault(("approval", "require_for"), "lacks execute, so `mode: always` would ask for no plan. Add it")
    if values.sound("approval", "channels") == []:
        yield Fault(("approval", "channels"), "is empty, so no one could reset an e-stop. Name client or operator")


def _corners(values: _Values, place: Place) -> Iterator[Fault]:
    low, high = values.sound(*place, "min"), values.sound(*place, "max")
    if low is not None and high is not None:
        axes = [f"{axis} ({a} and {b})" for axis, a, b in zip("xyz", low, high, strict=True) if a >= b]
        if axes:
            yield Fault((*place, "min"), f"must be below max, but is not on {', '.join(axes)}. Are they swapped?")


def _below(values: _Values, low_place: Place, high_place: Place) -> Iterator[Fault]:
    low, high = values.sound(*low_place), values.sound(*high_place)
    if low is not None and high is not None and low >= high:
        yield Fault(low_place, f"{low} must be below {high_place[-1]}, which is {high}. Are they swapped?")
