"""JSON schemas that every MCP client takes: small, and with no `$ref`."""

from functools import cache
from typing import Any

from armguard_mcp.contract.results import Picture
from armguard_mcp.contract.tools import Tool

Schema = dict[str, Any]


@cache
def input_schema(tool: Tool) -> Schema:
    """Return the schema before the policy's bounds are added. Callers must not change it."""
    return _inlined(tool.request.model_json_schema())


def output_schema(tool: Tool) -> Schema | None:
    """Return the type of each of the result's own keys. Every key is always present, and later releases may add some.

    Nested objects are left to the reference page: an agent pays for this text in every session, and a client checks
    every result against it.
    """
    if issubclass(tool.result, Picture):
        return None
    fields = _inlined(tool.result.model_json_schema(mode="serialization"))["properties"]
    return {"type": "object", "properties": {name: _type_only(field) for name, field in fields.items()}}


def with_bounds(schema: Schema, bounds: dict[str, Schema]) -> Schema:
    """Return an input schema with more keywords on the arguments that `bounds` names."""
    properties = dict(schema["properties"])
    for name in properties.keys() & bounds.keys():
        argument, keywords = properties[name], dict(bounds[name])
        described = {"description": keywords.pop("description")} if "description" in keywords else {}
        if "anyOf" in argument:
            keywords = {"anyOf": [argument["anyOf"][0] | keywords, *argument["anyOf"][1:]]}
        properties[name] = argument | keywords | described
    return schema | {"properties": properties}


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
