"""Generate docs/policy.md from the schema: `python -m armguard_mcp.policy.reference > docs/policy.md`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator

from armguard_mcp.policy.document import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES
from armguard_mcp.policy.layout import Key, root_key

_INTRODUCTION = f"""\
# Policy

<!-- Generated: python -m armguard_mcp.policy.reference > docs/policy.md -->

The policy is a YAML file that says what the agent may do. It is read once, at start, and no tool can change it.
[config/fr3.yaml](../config/fr3.yaml) serves the simulator, and real hardware needs a policy of its own: copy that file,
measure your cell, and run `armguard check` on the copy. [config/read_only.yaml](../config/read_only.yaml) lets an agent
look but not move. Units are SI, angles are radians, and positions are in `robot.base_frame`.

## Errors

A policy with any error is not used, and the command exits with status 2. All errors of the file are reported at once.
Once there are none, so are all errors against the robot's URDF.

```text
cell.yaml: invalid policy (2 error(s))
  - workspace.keepout: unknown key. Did you mean "keep_out"? (line 33)
  - force.max_contact_force_n: must be a number, not "25,0". Write decimals with a point, and no thousands separator \
(line 57)
```

| Kind | Refused |
|---|---|
| YAML | A duplicate key, a second document, a tab, a custom tag. More than {MAX_FILE_BYTES >> 10} KiB, or than \
{MAX_VALUES:,} keys and values or {MAX_DEPTH} levels once aliases are expanded |
| Values | An unknown key, a number that is not finite, `true` for a number, a number in quotes, `0,5`, `1:30`, `010`. \
A blank where `null` would turn a limit off |
| Between keys | `min` not below `max`, a default above its cap, a home posture outside the joint limits, two zones of \
one name, `mode: always` without `execute`, no approval channel |
| Bounds | A deadline, force, torque, speed or tolerance past the bound in the tables below. The error converts it \
from the unit that it is most likely in |
| Degrees | A joint limit wider than the URDF's, or past four turns on an endless joint. A parked \
joint outside its range |
| Millimetres | A floor or margin beyond the arm's reach. A zone beyond reach that is also over 10 m away, or \
over 3 m away and at least 1 m thick; any other loads with a note. A box or `max_cartesian_step_m` \
over 20 times the reach. A gripper wider or faster than the URDF's |
| Robot | A frame, joint or link that the URDF lacks, joints out of order, a TCP outside the box at home, a link in a \
zone or the floor at home, a parked joint that is the arm's or mimics another |

These load as you would expect: a byte order mark, CRLF, comments in any script, `5e-3`, `yes` and `no`, anchors and
`<<`, and a blank `keep_out:` or any other list or section that may be empty.

## Zones

No link may come within the [margin](limits.md#margins) of a `keep_out` zone, while one in `slow_zones` may be
entered. Either has one of four forms.

```yaml
workspace:
  keep_out:
    - {{name: shelf, min: [0.55, 0.35, 0.0], max: [0.8, 0.55, 0.6]}}         # box, by its corners
    - {{name: post, center: [0.5, -0.4, 0.3], radius: 0.04, height: 0.6}}    # cylinder, along z
    - {{name: lamp, center: [0.7, 0.0, 0.8], radius: 0.1}}                   # sphere
    - name: fixture                                                        # box, by its centre
      center: [0.6, -0.2, 0.05]
      size: [0.2, 0.1, 0.1]
      orientation: [0.0, 0.0, 0.3827, 0.9239]                              # 45° about z
      exempt_links: [fr3_leftfinger, fr3_rightfinger]
    - {{name: aisle, min: [-1, -1.5, 0], max: [1, -0.6, 2], people: true, margin_m: 0.1}}
  slow_zones:
    - {{name: rack, min: [0.4, 0.1, 0], max: [0.7, 0.3, 0.2], max_speed_mps: 0.05, max_force_n: 10}}
```

Every form takes `orientation`, which turns it about its centre, and `exempt_links`. A link that turns on the spot is
exempt unasked only from a zone that holds the base and overlaps it at home, and the start-up log says so. Any other
link in a zone at home is an error.

## Overrides and ROS parameters

Values come from the policy file, then from the `--ros2-config` file, then from overrides at launch. Each replaces
single keys, and one schema checks the result. The `--ros2-config` file holds keys of the `ros2` section, with or
without that heading.

Every key below is a read-only parameter of the guard's node, under the same dotted name, and can be overridden under
that name. A zone goes by its name, as in `workspace.keep_out.camera_mount.min`, and so does a parked joint, as in
`robot.parked_joints.hinge`. A misspelt name is an error, and `30` serves for `30.0`. What a parameter cannot hold is
written as YAML in a string: `"null"` for no value, `"[]"` for an empty list, and `'["a", "b"]'` for a pair of links.

The audit log records the SHA-256 of the effective values, which comments and layout do not change.

## Keys
"""
_PLACEHOLDERS = {
    "parked_joints": "<joint>",
    "attachments": "<name>",
    "skills": "<skill>",
    "arguments": "<argument>",
    "joint_limits": "<joint>",
    "keep_out": "<zone>",
    "slow_zones": "<zone>",
    "per_tool": "<tool>",
}
_NOUNS = {"bool": "boolean", "int": "integer", "float": "number", "text": "text"}
_TABLE_HEAD = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]


def render() -> str:
    """Return the page."""
    keys = root_key().children
    lines = [_INTRODUCTION, *_TABLE_HEAD]
    lines += [row for name, key in keys.items() if key.is_leaf for row in _rows(name, key)]
    for name, section in keys.items():
        if not section.is_leaf:
            need = "Required." if section.required else "Optional."
            lines += ["", f"### {name}", "", f"{section.description} {need}", "", *_TABLE_HEAD]
            children = {f"{name}.{child}": key for child, key in section.children.items()} or {name: section}
            lines += [row for child, key in children.items() for row in _rows(child, key)]
    return "\n".join(lines) + "\n"


def _rows(name: str, key: Key) -> Iterator[str]:
    if key.is_leaf:
        default = "required" if key.required else f"`{json.dumps(key.default)}`"
        yield f"| `{name}` | {_type(key)} | {default} | {key.description} |"
    elif key.item is None:
        for child_name, child in key.children.items():
            yield from _rows(f"{name}.{child_name}", child)
    else:
        entry = f"{name}.{_PLACEHOLDERS[name.rpartition('.')[2]]}"
        if key.item.is_leaf:
            yield f"| `{entry}` | {_type(key.item)} | none | {key.description} |"
        else:
            yield f"| `{name}` | {key.kind} | {'required' if key.required else 'empty'} | {key.description} |"
            yield from _rows(entry, key.item)


def _type(key: Key) -> str:
    if key.item is not None:
        return f"{key.length} × {_type(key.item)}" if key.length else f"list of {_type(key.item)}"
    if key.choices:
        return " / ".join(f"`{choice}`" for choice in key.choices)
    return f"{_NOUNS[key.kind]} {', '.join(key.bounds)}".strip()


if __name__ == "__main__":
    sys.stdout.buffer.write(render().encode())
