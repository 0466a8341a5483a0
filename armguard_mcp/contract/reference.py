"""Generate docs/tools.md from the table of tools: `python -m armguard_mcp.contract.reference > docs/tools.md`."""

import json
import sys
from collections.abc import Iterator

from pydantic.json_schema import models_json_schema

from armguard_mcp.contract.arguments import MAX_ARGUMENT_BYTES
from armguard_mcp.contract.schemas import Schema
from armguard_mcp.contract.tools import PLAN_URI_PREFIX, TOOLS, Tool

_HINTS = {"R": "read-only", "D": "destructive", "I": "idempotent", "O": "open-world"}
_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "maximum": "≤", "minItems": "items ≥", "maxItems": "items ≤"}

_INTRODUCTION = f"""\
# Tools

<!-- Generated: python -m armguard_mcp.contract.reference > docs/tools.md -->

A tool exists only if the [policy](policy.md) enables its group, and `safety` is always enabled. `tools/list` adds the
policy's own bounds to the arguments below. Units are m, rad, s, N and N·m. A `stamp` is in Unix seconds, and a field
named `*_at` is ISO 8601 in UTC. Numbers in results are rounded to six decimals.

An unknown argument, a number that is not finite, a quaternion with a part missing and more than \
{MAX_ARGUMENT_BYTES >> 10} KiB in all are
refused. [What has one meaning](clients.md#what-a-client-may-send), such as a number in quotes, is accepted.
`stop_motion` and `estop` take any input.

A result comes as `structuredContent`, and again as text. Every key is always present, and later releases may add keys.
An output schema may list only the main keys of a result that many tools share. A tool that gives a picture sends an
image block and then its other keys as text.

The resource `{PLAN_URI_PREFIX}{{plan_id}}` holds a plan's trajectory as it was checked and is sent: `joint_names`,
`times`, `positions`, `velocities` and `accelerations`.

## Results and errors

These are ordinary results: a rejected plan, scaling lowered to its cap, a motion ended by a stop or an e-stop, a missed
grasp, and a dry run. [envelope.md](envelope.md) lists the violation codes. An error reads `Error executing tool NAME:`
and then one of these:

| Start | Meaning | The plan |
|---|---|---|
| `invalid arguments:` | The text names the argument, and the nearest valid name | |
| `refused:` | A rule forbids it. The text says what would work | Used up, unless a slot was busy |
| `denied:` | A human said no, did not answer in time, or could not be reached | Used up |
| `pending:`, `approved, call again:` | See [operator.md](operator.md#approval-by-the-operator) | Still usable |
| `rate limit exceeded` | The text says when to retry | Still usable |
| `unknown plan id`, `plan ID cannot be used:` | It expired, was used, or was voided | |
| `motion aborted:` | A fault ended the motion. See [faults.md](faults.md) | Used up |
| `robot backend error:` | The robot, its driver or the planner could not do it | Used up |
| `the guard NAME is not answering` | On ROS: tools work again when the node returns | |
"""


def render() -> str:
    requests = [(tool.request, "validation") for tool in TOOLS.values()]
    results = [(tool.result, "serialization") for tool in TOOLS.values()]
    types = models_json_schema([*requests, *results])[1]["$defs"]  # type: ignore[list-item]
    lines = [_INTRODUCTION]
    for tool in TOOLS.values():
        lines += _tool(tool, types[tool.request.__name__])
    lines += ["## Types", "", "| Type | Keys |", "|---|---|"]
    described = {tool.request.__name__ for tool in TOOLS.values()}
    for name, schema in sorted(types.items()):
        if name not in described and not name.endswith("-Input"):
            keys = (f"`{key}`: {_type(field)}" for key, field in schema["properties"].items() if key != "image_base64")
            lines.append(f"| {name.removesuffix('-Output')} | {', '.join(keys)} |")
    return "\n".join(lines) + "\n"


def _tool(tool: Tool, request: Schema) -> Iterator[str]:
    hints = ", ".join(_HINTS[letter] for letter in tool.hints)
    yield from (f"## {tool.name}", "", tool.description, "")
    yield from (f"Group `{tool.group}`; {hints}. Result: {tool.result.__name__}.", "")
    if request["properties"]:
        yield from ("| Argument | Type | Default | Notes |", "|---|---|---|---|")
        for name, field in request["properties"].items():
            default = "required" if name in request.get("required", ()) else f"`{json.dumps(field.get('default'))}`"
            plain = field.get("anyOf", [field])[0]
            bounds = [f"{sign} {plain[key]:g}" for key, sign in _BOUNDS.items() if key in plain]
            notes = "; ".join(filter(None, [*bounds, field.get("description")]))
            yield f"| `{name}` | {_type(field)} | {default} | {notes} |"
        yield ""


def _type(field: Schema) -> str:
    if "anyOf" in field:
        return " or ".join(map(_type, field["anyOf"]))
    if "$ref" in field:
        return str(field["$ref"]).rpartition("/")[2].partition("-")[0]
    if "enum" in field:
        return "/".join(field["enum"])
    return f"list of {_type(field['items'])}" if "items" in field else str(field.get("type", "any"))


if __name__ == "__main__":
    sys.stdout.buffer.write(render().encode())
