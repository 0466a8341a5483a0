"""The schema as a tree of keys, for everything that has to walk it: overrides, parameters, messages and the docs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from armguard_mcp.policy.document import Place
from armguard_mcp.policy.schema import Policy

KEEP_OUT: Place = ("workspace", "keep_out")
SLOW_ZONES: Place = ("workspace", "slow_zones")
ZONES = (KEEP_OUT, SLOW_ZONES)
_KINDS: dict[object, Literal["bool", "int", "float"]] = {bool: "bool", int: "int", float: "float"}


@dataclass(frozen=True)
class Key:
    """What may stand at one place of a policy.

    Attributes:
        kind: A section has fixed `children`. A table has entries by name, and a list by index, each like `item`.
        length: The number of items, for a list that has a fixed one.
        choices: The words allowed, for a text that has a fixed set.
        bounds: A number's range, such as `> 0`.
    """

    kind: Literal["section", "table", "list", "bool", "int", "float", "text"]
    children: dict[str, Key] = field(default_factory=dict)
    item: Key | None = None
    length: int | None = None
    choices: tuple[str, ...] = ()
    bounds: tuple[str, ...] = ()
    nullable: bool = False
    required: bool = False
    default: Any = None
    description: str = ""

    @property
    def is_leaf(self) -> bool:
        """Whether the value is given whole, as one parameter."""
        return self.kind not in ("section", "table") and (self.item is None or self.item.kind != "section")

    def child(self, step: str | int) -> Key | None:
        """Return the key one step down."""
        return self.children.get(str(step)) if self.kind == "section" else self.item


@cache
def root_key() -> Key:
    """Return the whole policy's key."""
    return describe(Policy)


def key_at(place: Place, root: Key | None = None) -> Key | None:
    """Return the key at a place, if the schema has one. The schema is the policy's unless `root` gives another."""
    key: Key | None = root or root_key()
    for step in place:
        key = None if key is None else key.child(step)
    return key


def walk(key: Key, value: Any, place: Place = ()) -> Iterator[tuple[Place, Key, Any]]:
    """Yield every key below `key` with its value, or None where `value` lacks it. Only given entries are visited."""
    steps: list[tuple[str | int, Any]] = []
    if key.kind == "section":
        steps = [(name, value.get(name) if isinstance(value, dict) else None) for name in key.children]
    elif key.kind == "table" and isinstance(value, dict):
        steps = list(value.items())
    elif not key.is_leaf and key.kind == "list" and isinstance(value, list):
        steps = list(enumerate(value))
    for step, child_value in steps:
        child = key.child(step)
        assert child is not None
        yield (*place, step), child, child_value
        yield from walk(child, child_value, (*place, step))


def value_at(data: Any, place: Place) -> Any:
    """Return the value at a place of unchecked data, or None."""
    for step in place:
        if isinstance(data, dict):
            data = data.get(step)
        else:
            data = data[step] if isinstance(data, list) and isinstance(step, int) and step < len(data) else None
    return data


def dotted(place: Place, data: Any) -> str:
    """Return a place's dotted name, in which a zone goes by its name."""
    steps = list(place)
    if place[:2] in ZONES and len(place) > 2:
        name = value_at(data, (*place[:3], "name"))
        if isinstance(name, str) and name:
            steps[2] = name
    return ".".join(map(str, steps))


def _bounded(key: Key, constraints: Iterable[object]) -> Key:
    bounds = [
        f"{sign} {getattr(constraint, name):g}"
        for constraint in constraints
        for name, sign in (("gt", ">"), ("ge", "≥"), ("lt", "<"), ("le", "≤"))
        if hasattr(constraint, name)
    ]
    return replace(key, bounds=tuple(sorted((*key.bounds, *bounds), key=lambda bound: bound[0] in "<≤")))


def _field(info: FieldInfo) -> Key:
    key = _bounded(describe(info.annotation), info.metadata)
    default = None if info.is_required() else info.get_default(call_default_factory=True)
    return replace(key, required=info.is_required(), default=default, description=info.description or key.description)


def describe(annotation: Any) -> Key:
    """Return the key of a section or of a leaf's type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _bounded(describe(arguments[0]), getattr(arguments[1], "metadata", ()))
    if origin in (Union, UnionType):
        return replace(describe(next(option for option in arguments if option is not NoneType)), nullable=True)
    if origin is Literal:
        return Key("text", choices=arguments)
    if origin is dict:
        return Key("table", item=describe(arguments[1]))
    if origin is tuple:
        return Key("list", item=describe(arguments[0]), length=None if arguments[-1] is ... else len(arguments))
    if issubclass(annotation, BaseModel):
        children = {name: _field(info) for name, info in annotation.model_fields.items()}
        return Key("section", children, description=annotation.__doc__ or "")
    return Key(_KINDS.get(annotation, "text"))
