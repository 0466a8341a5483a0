"""Turn pydantic's findings into reasons that name the slip and its fix."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from armguard_mcp.policy.document import Fault, Place
from armguard_mcp.policy.layout import Key, key_at, root_key, value_at, walk
from armguard_mcp.text import nearest, quoted, suggestion

_NUMBER_SLIPS = (
    (r"[-+]?[0-9]*,[0-9]+(e[-+]?[0-9]+)?", "Write decimals with a point, and no thousands separator"),
    (r"[-+]?[0-9]+(:[0-9]+)+(\.[0-9]*)?", "YAML 1.1 reads this in base 60. Write one plain number"),
    (r"[-+]?0[0-9]+", "YAML 1.1 reads a leading zero as octal. Remove it"),
    (r"[\u2010-\u2015\u2212].*", "Its sign is a typographic dash. Type a plain hyphen"),
    (r"[-+]?[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", "Remove the quotes"),
    (r"[-+]?(inf|infinity|nan)", "Every limit must be finite"),
    (r".*#.*", "Put a space before the # of a comment"),
    (r".*pi.*", "Expressions are not worked out. Write the value in decimals"),
    (r"[-+]?[0-9]*\.?[0-9]+ ?%", "Write a fraction, such as 0.3 for 30 %"),
    (r"[-+]?[0-9]*\.?[0-9]+ ?[^0-9.,_ ].*", "Leave out the unit, and give the value in the unit of the key's name"),
)
_BOUNDS = {
    "greater_than": ("gt", "greater than"),
    "greater_than_equal": ("ge", "at least"),
    "less_than": ("lt", "below"),
    "less_than_equal": ("le", "at most"),
}
# By a key's unit: the one that a value far too large is most likely in, and the factor that converts it.
_UNIT_SLIPS = {
    "s": ("milliseconds", 1e-3),
    "m": ("millimetres", 1e-3),
    "m/s": ("millimetres a second", 1e-3),
    "N": ("millinewtons", 1e-3),
    "N·m": ("newton-millimetres", 1e-3),
    **dict.fromkeys(("rad", "rad/s", "rad/s²"), ("degrees", math.pi / 180)),
}
_NOUNS = {
    "section": "a section of indented keys",
    "table": "a section of indented keys",
    "list": "a list",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "text": "text",
}


def schema_faults(error: ValidationError, data: object, root: Key | None = None) -> list[Fault]:
    """Return one fault for each slip. A misspelt key is not also reported as missing."""
    root = root or root_key()
    faults: dict[Place, Fault] = {}
    misspelt: set[Place] = set()
    for finding in sorted(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden"):
        place = tuple(step for step in finding["loc"] if step != "[key]")
        if finding["type"] == "extra_forbidden":
            reason, meant = _unknown_key(place, data, root)
            if meant is not None:
                misspelt.add((*place[:-1], meant))
        elif finding["type"] == "missing" and isinstance(place[-1], int):
            place = place[:-1]
            reason = _wrong_length(place, data, root)
        elif finding["type"] == "missing" and place in misspelt:
            continue
        else:
            reason = _reason(finding, place, data, root)
        faults.setdefault(place, Fault(place, reason))
    return list(faults.values())


def _unknown_key(place: Place, data: object, root: Key) -> tuple[str, str | None]:
    """Return the reason, and the key of the same section that was probably meant."""
    name, section = str(place[-1]), key_at(place[:-1], root)
    assert section is not None
    meant = nearest(name.lower(), section.children)
    if name.isdigit() and value_at(data, place) is None:
        return "unknown key. If a decimal comma split a number here, write it with a point", None
    if not name.isprintable():
        return f"unknown key {name!a}, which holds an invisible character. Type it again, with plain spaces", meant
    if ":" in name:
        return "unknown key. Put a space after the colon", meant
    homes = [other for other, _, _ in walk(root, None) if other[-1] == name]
    if len(homes) == 1:
        home = ".".join(map(str, homes[0][:-1]))
        return f"unknown key here. It belongs {f'under `{home}`' if home else 'at the top'}: check its indent", None
    return f"unknown key. {suggestion(name.lower(), section.children)}", meant


def _reason(finding: Mapping[str, Any], place: Place, data: object, root: Key) -> str:
    kind, value, key = finding["type"], finding["input"], key_at(place, root)
    assert key is not None
    if kind == "missing":
        needed = ", ".join(name for name, child in key.children.items() if child.required)
        return f"is missing. Add it, with {needed}" if needed else f"is missing. Add it: {key.description.rstrip('.')}"
    if kind in _BOUNDS:
        name, words = _BOUNDS[kind]
        bound, unit = finding["ctx"][name], _unit(place, root)
        if name in ("lt", "le") and unit in _UNIT_SLIPS:
            slip, factor = _UNIT_SLIPS[unit]
            advice = f". If that is {slip}, write {value * factor:.3g}" if value * factor <= bound else ""
            return f"must be {words} {bound:g} {unit}, not {_shown(value)}{advice}"
        advice = ". It is a fraction, not a percentage" if name == "le" and unit.startswith("fraction") else ""
        return f"must be {words} {bound:g}, not {_shown(value)}{advice}"
    if kind == "finite_number":
        return f"must be a finite number, not {value}. Give a real bound"
    if kind == "literal_error":
        meant = nearest(value.lower(), key.choices) if isinstance(value, str) else None
        advice = f". Did you mean {quoted(meant)}?" if meant else ""
        return f"must be one of {', '.join(key.choices)}, not {_shown(value)}{advice}"
    if kind == "too_long":
        return _wrong_length(place, data, root)
    if kind == "value_error":
        return str(finding["ctx"]["error"])
    if kind.endswith("_type"):
        return f"must be {_NOUNS[key.kind]}, not {_shown(value)}{_type_advice(key, value)}"
    return str(finding["msg"]).replace("String should", "must")


def _unit(place: Place, root: Key) -> str:
    """Return the unit that a key's description gives in brackets. An item of a list has its list's."""
    key = key_at(place[:-1] if isinstance(place[-1], int) else place, root)
    found = re.search(r"\[(.+?)\]", key.description) if key else None
    return found[1] if found else ""


def _wrong_length(place: Place, data: object, root: Key) -> str:
    key, given = key_at(place, root), len(value_at(data, place))
    assert key is not None and key.item is not None and key.length is not None
    advice = ". Write decimals with a point" if given > key.length and key.item.kind == "float" else ""
    return f"must have {key.length} items, not {given}{advice}"


def _type_advice(key: Key, value: object) -> str:
    if value is None:
        return ". Give it a value" if key.required else ". Give it a value, or remove the key to take the default"
    if key.kind in ("int", "float") and isinstance(value, str):
        slips = (advice for pattern, advice in _NUMBER_SLIPS if re.fullmatch(pattern, value[:50], re.IGNORECASE))
        return next((f". {advice}" for advice in slips), "")
    if key.kind == "text" and isinstance(value, bool | int | float):
        return ". Put it in quotes"
    if key.kind == "bool" and isinstance(value, str):
        return ". Write it without quotes"
    if key.kind == "list":
        return ". Write [a, b], or one `- item` on each line"
    return ""


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return quoted(value, 60) if value.isprintable() else ascii(value[:60])
    if isinstance(value, int | float):
        return str(value)
    return "a section" if isinstance(value, dict) else f"a {type(value).__name__}"
