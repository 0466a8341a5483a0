"""Turns a call's arguments, as an agent sent them, into a typed request or a message that says what to change."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from armguard_mcp.contract.coercion import coerced, is_unset
from armguard_mcp.contract.requests import Estop, NoArguments
from armguard_mcp.contract.schemas import input_schema
from armguard_mcp.contract.shapes import Shape
from armguard_mcp.contract.tools import STOPS, Tool
from armguard_mcp.errors import InvalidRequest
from armguard_mcp.text import one_line, quoted, suggestion

MAX_ARGUMENT_BYTES = 64 * 1024
_MAX_ERRORS_SHOWN = 8


def clipped(arguments: Any) -> Any:
    """Replace arguments past the limit by the start of their JSON. Reading megabytes would delay the guard's stops."""
    text = json.dumps(arguments)
    return arguments if len(text) <= MAX_ARGUMENT_BYTES else text[: MAX_ARGUMENT_BYTES + 1]


def parse_arguments(tool: Tool, arguments: Any) -> Shape:
    if tool.name in STOPS:
        return _any_stop(tool, arguments)
    if isinstance(arguments, str) and len(arguments) > MAX_ARGUMENT_BYTES:
        raise InvalidRequest(f"invalid arguments: they are over the limit of {MAX_ARGUMENT_BYTES} bytes")
    if not isinstance(arguments, dict):
        raise InvalidRequest("invalid arguments: they must be a JSON object")
    schema = input_schema(tool)
    text = json.dumps(coerced(arguments, schema))
    if len(text) > MAX_ARGUMENT_BYTES:
        raise InvalidRequest(f"invalid arguments: {len(text)} bytes, over the limit of {MAX_ARGUMENT_BYTES}")
    try:
        return tool.request.model_validate_json(text, strict=True)
    except ValidationError as error:
        problems = [_explain(problem, schema) for problem in error.errors()[:_MAX_ERRORS_SHOWN]]
        raise InvalidRequest("invalid arguments: " + " ".join(problems)) from None


def _any_stop(tool: Tool, arguments: Any) -> Shape:
    """No input, however wrong, may keep a stop from happening."""
    if tool.request is not Estop:
        return NoArguments()
    if isinstance(arguments, dict) and arguments.keys() <= {"reason"}:
        reason = arguments.get("reason")
        return Estop(reason=None if is_unset(reason) else reason)
    return Estop(reason=arguments)


def _explain(problem: ErrorDetails, schema: dict[str, Any]) -> str:
    path = ".".join(str(part) for part in problem["loc"])
    if problem["type"] != "extra_forbidden":
        return f"{path or 'arguments'}: {one_line(problem['msg'].removeprefix('Value error, '), 300)}."
    for part in problem["loc"][:-1]:
        schema = schema["items"] if isinstance(part, int) else schema["properties"][part]
    return f"{quoted(path)} is not an argument. {suggestion(str(problem['loc'][-1]), schema['properties'])}"
