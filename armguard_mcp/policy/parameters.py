"""The policy as flat ROS parameters, and back.

A parameter holds a bool, an integer, a float, a string or a non-empty list of one of these. Anything else appears as
the YAML text that would stand in the file: None as "null", an empty list as "[]", and a pair of links as '["a", "b"]'.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.policy.document import Place, UnreadableError, parse_document
from armguard_mcp.policy.layout import ZONES, Key, dotted, key_at, root_key, value_at, walk
from armguard_mcp.policy.migration import RETIRED, TWINS
from armguard_mcp.policy.problems import Problem
from armguard_mcp.policy.schema import Policy
from armguard_mcp.text import nearest, quoted

OVERRIDE = "override"
_PARKED = "robot.parked_joints."

Value = bool | int | float | str | list[float] | list[str]


class Leaf(NamedTuple):
    """One read-only parameter."""

    name: str
    value: Value
    description: str


def leaves(policy: Policy) -> list[Leaf]:
    """Return every value of a policy under its dotted name. As overrides, they give the same policy again."""
    data = policy.model_dump(mode="json")
    found = []
    for place, key, value in walk(root_key(), data):
        if value_at(data, place[:-1]) is None:
            continue
        if place[:2] in ZONES and len(place) > 3 and (place[3] == "name" or value is None):
            continue  # A zone's name is part of the path, and it has only the keys of its own form.
        if key.is_leaf or value is None:
            table = key_at(place[:-1])
            assert table is not None
            found.append(Leaf(dotted(place, data), _as_parameter(value), key.description or table.description))
    return found


def apply_overrides(data: dict[str, Any], overrides: Mapping[str, object]) -> tuple[list[Place], list[Problem]]:
    """Set values in unchecked policy data by dotted name. Return the places set, and the names that have none."""
    places = _places(data)
    applied, problems = [], []
    for name in sorted(overrides, key=lambda name: name.count(".")):  # A whole section first, then keys within it.
        place = places.get(name) or _unlisted_place(name)
        if place is None:
            meant = nearest(name, places)
            advice = f"Did you mean {quoted(meant)}?" if meant else "docs/policy.md lists the keys"
            problems.append(Problem(name, f"is not a key of this policy. {advice}", source=OVERRIDE))
            continue
        key = key_at(TWINS[place].sibling if place in TWINS else place)
        if _put(data, place, _from_parameter(overrides[name], key)):
            applied.append(place)
        if key and not key.is_leaf:
            places = _places(data)
    return applied, problems


def _as_parameter(value: Any) -> Value:
    if value is None or value == []:
        return json.dumps(value)
    if isinstance(value, list):
        return [json.dumps(item, ensure_ascii=False) if isinstance(item, list) else item for item in value]
    assert isinstance(value, bool | int | float | str)
    return value


def _from_parameter(value: object, key: Key | None) -> object:
    """Copy an override into plain data. Text stands for the YAML value that it spells, unless the key holds text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, str):
        if key is None or not value.strip() or (key.kind == "text" and not (key.nullable and value == "null")):
            return value
        try:
            document = parse_document(value.encode(errors="replace"))
        except UnreadableError:
            return value
        return value if document.faults or (document.data is None and value != "null") else document.data
    if isinstance(value, Mapping):
        return {str(name): _from_parameter(item, key and key.child(name)) for name, item in value.items()}
    if isinstance(value, Sequence):
        items = [_from_parameter(item, key and key.item) for item in value]
        return [] if items == [""] else items  # ROS users write [""], as an empty list has no type.
    return value


def _places(data: dict[str, Any]) -> dict[str, Place]:
    places = [place for place, _, _ in walk(root_key(), data)]
    places += [("rate_limits", "per_tool", tool) for tool in TOOLS]
    return {dotted(place, data): place for place in places}


def _unlisted_place(name: str) -> Place | None:
    """Place a name that may be set but is never suggested: a retired key, or a joint that the file does not park."""
    if name.startswith(_PARKED):
        return ("robot", "parked_joints", name.removeprefix(_PARKED))
    return next((place for place in RETIRED if dotted(place, None) == name), None)


def _put(data: Any, place: Place, value: object) -> bool:
    """Set a value, unless the file has something other than a section on the way, which the schema will report."""
    for step, next_step in pairwise(place):
        if isinstance(data, dict) and data.get(step) is None:
            data[step] = {}
        data = data[step]
        if not isinstance(data, list if isinstance(next_step, int) else dict):
            return False
    data[place[-1]] = value
    return True
