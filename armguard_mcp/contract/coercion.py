"""Reads what clients really send as the type that the schema asks for, wherever it has only one meaning.

Anything else is left as it came, for the strict validation that follows to refuse.
"""

import json
import re
from contextlib import suppress
from typing import Any

from armguard_mcp.contract.schemas import Schema

# Narrower than `float`, which also takes "nan", "1_0" and other scripts' digits. A leading zero may mean octal.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}
_LARGEST_EXACT_INTEGER = 2**53


def is_unset(value: Any) -> bool:
    """Whether this is how a client that must fill in every argument leaves one out."""
    return value is None or (isinstance(value, str) and value.strip() in ("", "null"))


def coerced(value: Any, schema: Schema) -> Any:
    """Return the value, and all that is nested in it, in the schema's types and without the options that are unset."""
    kind = schema.get("type")
    if isinstance(value, str):
        value = _from_text(value, kind)
    if kind == "object" and isinstance(value, dict):
        properties = schema["properties"]
        options = properties.keys() - set(schema.get("required", ()))
        given = {name: item for name, item in value.items() if not (name in options and is_unset(item))}
        return {name: coerced(item, properties.get(name, {})) for name, item in given.items()}
    if kind == "array" and isinstance(value, list):
        return [coerced(item, schema["items"]) for item in value]
    if kind == "integer" and isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT_INTEGER:
        return int(value)
    if kind == "string" and type(value) is int:  # a name or a choice that is all digits
        return str(value)
    return value


def _from_text(text: str, kind: str | None) -> Any:
    if kind in ("number", "integer") and _NUMBER.fullmatch(text.strip()):
        return float(text.strip())
    if kind == "boolean":
        return _BOOLEANS.get(text.strip().lower(), text)
    if kind in ("object", "array"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
