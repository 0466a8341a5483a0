"""JSON schemas that every MCP client takes: small, and with no `$ref`.

Clients hand an input schema to their model, and some models take only a subset of JSON Schema. So each argument has one
`type`, and there is no `anyOf` and no exclusive bound.
"""

from functools import cache
from typing import Any

from armguard_mcp.contract.results import Picture, PlanSummary, SafetyStatus
from armguard_mcp.contract.tools import Tool

Schema = dict[str, Any]

_EXCLUSIVE_STEP = 1e-6

# Many tools share these two long results. Those of `_IN_FULL` list every key, and the rest the keys to decide by.
_MAIN_KEYS: dict[type, tuple[str, ...]] = {
    PlanSummary: ("plan_id", "status", "violations", "notes"),
    SafetyStatus: ("estopped", "reason", "problems"),
}
_IN_FULL = frozenset({"plan_to_joints", "plan_to_pose", "plan_cartesian_path", "get_safety_status"})


@cache
def input_schema(tool: Tool) -> Schema:
    """Return the schema before the policy's bounds are added. Callers must not change it."""
    return _portable(_inlined(tool.request.model_json_schema()))


def output_schema(tool: Tool) -> Schema | None:
    """Return the type of each of the result's own keys. Every key is always present, and later releases may add some.

    Nested objects are left to the reference page: an agent pays for this text in every session, and a client checks
    every result against it.
    """
    if issubclass(tool.result, Picture):
        return None
    fields = _inlined(tool.result.model_json_schema(mode="serialization"))["properties"]
    if tool.result in _MAIN_KEYS and tool.name not in _IN_FULL:
        main = {name: _type_only(fields[name]) for name in _MAIN_KEYS[tool.result]}
        return {"type": "object", "properties": main, "additionalProperties": True}
    return {"type": "object", "properties": {name: _type_only(field) for name, field in fields.items()}}


def with_bounds(schema: Schema, bounds: dict[str, Schema]) -> Schema:
    """Return an input schema with more keywords on the arguments that `bounds` names."""
    properties = {name: argument | bounds.get(name, {}) for name, argument in schema["properties"].items()}
    return schema | {"properties": properties}


def _portable(node: Schema) -> Schema:
    """Say that an option may be left out, not that it may be null, and move an exclusive bound just inside."""
    own: Schema = node.get("anyOf", [{}])[0] | node
    own.pop("anyOf", None)
    for exclusive, inclusive, sign in (("exclusiveMinimum", "minimum", 1), ("exclusiveMaximum", "maximum", -1)):
        if exclusive in own:
            own[inclusive] = own.pop(exclusive) + sign * _EXCLUSIVE_STEP
    if "properties" in own:
        own["properties"] = {name: _portable(field) for name, field in own["properties"].items()}
    if "items" in own:
        own["items"] = _portable(own["items"])
    return own


def _inlined(root: Schema) -> Schema:
    def inline(node: Schema, *, is_field: bool = False) -> Schema:
        own = {key: value for key, value in node.items() if key not in ("title", "$defs", "$ref")}
        if not is_field:
            own.pop("description", None)  # a class's docstring is for developers
        if own.get("default") is None:
            own.pop("default", None)  # `required` already says that it may be left out
        if "properties" in own:
            own["properties"] = {name: inline(field, is_field=True) for name, field in own["properties"].items()}
        if "items" in own:
            own["items"] = inline(own["items"])
        if "anyOf" in own:
            own["anyOf"] = [inline(variant) for variant in own["anyOf"]]
        return inline(root["$defs"][node["$ref"].rpartition("/")[2]]) | own if "$ref" in node else own

    return inline(root)


def _type_only(node: Schema) -> Schema:
    if "anyOf" in node:
        plain = _type_only(node["anyOf"][0])
        nullable = {"enum": [*plain["enum"], None]} if "enum" in plain else {}
        return plain | {"type": [plain["type"], "null"]} | nullable
    kept: Schema = {key: node[key] for key in ("type", "enum") if key in node}
    return kept | {"items": {"type": node["items"]["type"]}} if "items" in node else kept
