"""From a policy file, a ROS configuration and overrides to one checked `Policy`."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from armguard_mcp.paths import share_folder
from armguard_mcp.policy.consistency import consistency_faults
from armguard_mcp.policy.document import Document, Fault, Place, UnreadableError, read_document
from armguard_mcp.policy.layout import dotted, root_key, value_at, walk
from armguard_mcp.policy.migration import FORMAT, migrate
from armguard_mcp.policy.parameters import OVERRIDE, apply_overrides
from armguard_mcp.policy.problems import PolicyError, Problem
from armguard_mcp.policy.schema import Policy
from armguard_mcp.policy.wording import schema_faults

_WHOLE_FILE = "(file)"
_MOVEIT_KEYS = frozenset(f"has_{kind}_limits" for kind in ("position", "velocity", "acceleration", "jerk"))


def bundled_policy_path() -> Path:
    """Return the FR3 policy that serves the simulator."""
    return share_folder() / "config" / "fr3.yaml"


def policy_hash(policy: Policy) -> str:
    """Return the SHA-256, in hex, of the effective values. Comments, layout and key order do not count.

    Nor does the folder that a file is in, which differs between two installs.
    """
    values = policy.model_dump(mode="json")
    for holder, key in [
        (values["robot"], "urdf"),
        *((each, "mesh") for each in values["robot"]["attachments"].values()),
    ]:
        if holder.get(key):
            holder[key] = Path(holder[key]).name
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def load_policy(path: Path | str, *, ros2_config: Path | None = None, overrides: Mapping[str, object] = {}) -> Policy:
    """Read a policy and check it in itself. `check_against_robot` then checks it against the URDF.

    Args:
        path: The policy file.
        ros2_config: A file whose keys replace the same keys of the `ros2:` section.
        overrides: Values by dotted name, as `leaves` gives them, which replace those of both files.

    Raises:
        PolicyError: With every problem found.
    """
    path = Path(path)
    try:
        draft = _Draft(read_document(path))
    except UnreadableError as error:
        raise PolicyError([Problem(_WHOLE_FILE, error.fault.reason, error.fault.line)], path) from error
    if ros2_config is not None:
        draft.merge_ros2(Path(ros2_config))
    draft.override(overrides)

    version = draft.data.get("version", FORMAT)
    if type(version) in (int, float) and version not in (1, FORMAT):  # Another format's keys would only make noise.
        reason = f"this release reads formats 1 and {FORMAT}, not {version}. Upgrade armguard_mcp, or correct it"
        raise PolicyError([draft.problem(Fault(("version",), reason))], path)

    if place := _moveit_limits(draft.data):
        reason = (
            "is in the format of MoveIt's joint_limits.yaml. Import that file with "
            "`armguard init --urdf ROBOT.urdf --joint-limits FILE`, which writes a policy with these limits"
        )
        raise PolicyError([draft.problem(Fault(place, reason))], path)

    faults = [*draft.migrate(), *draft.settle_values(), *draft.resolve_files(path.parent)]
    policy, refused = None, []
    try:
        policy = Policy.model_validate(draft.data)
    except ValidationError as error:
        refused = schema_faults(error, draft.data)
    faults += refused + consistency_faults(draft.data, (fault.place for fault in refused))
    problems = draft.problems + [draft.problem(fault) for fault in faults]
    if problems or policy is None:
        raise PolicyError(sorted(problems, key=lambda problem: (problem.source or "", problem.line or 0)), path)
    return policy


def _moveit_limits(data: dict[str, Any]) -> Place | None:
    """Return where MoveIt's table stands: as the whole file, or pasted with or without its heading."""
    for place in (("joint_limits",), ("robot", "joint_limits"), ("robot", "joint_limits", "joint_limits")):
        table = value_at(data, place)
        for limits in table.values() if isinstance(table, dict) else ():
            if isinstance(limits, dict) and not _MOVEIT_KEYS.isdisjoint(limits):
                return place
    return None


class _Draft:
    """Policy data on its way to the schema. It knows where each value came from."""

    def __init__(self, document: Document) -> None:
        self.data: dict[str, Any] = document.data
        self._document = document
        self._blanks = set(document.blanks)
        self._replaced: dict[Place, tuple[int | None, str | None]] = {}
        self.problems = [self.problem(fault) for fault in document.faults]

    def problem(self, fault: Fault) -> Problem:
        """Give a fault its dotted name, and its line in the file that it came from."""
        name = dotted(fault.place, self.data) or _WHOLE_FILE
        for length in range(len(fault.place), 0, -1):
            if (origin := self._replaced.get(fault.place[:length])) is not None:
                return Problem(name, fault.reason, *origin)
        return Problem(name, fault.reason, fault.line or self._document.line_near(fault.place))

    def merge_ros2(self, path: Path) -> None:
        """Take in a file of `ros2:` keys, which may stand bare or under that heading."""
        try:
            document = read_document(path)
        except UnreadableError as error:
            where = f"{path} {error.fault.reason}"
            self.problems.append(Problem("ros2", where, error.fault.line, str(path)))
            return
        root: Place = ("ros2",) if list(document.data) == ["ros2"] else ()
        for fault in document.faults:
            name = dotted(("ros2", *fault.place[len(root) :]), None)
            self.problems.append(Problem(name, fault.reason, fault.line, str(path)))
        keys, section = value_at(document.data, root), self.data.get("ros2")
        if not isinstance(keys, dict | None):
            self.problems.append(Problem("ros2", "must be a section of indented keys", document.lines[root], str(path)))
        elif keys and isinstance(section, dict | None):
            self.data["ros2"] = (section or {}) | keys
            for name in keys:
                self._replace(("ros2", name), document.lines[(*root, name)], str(path))
            self._blanks |= {("ros2", *place[len(root) :]) for place in document.blanks}

    def override(self, overrides: Mapping[str, object]) -> None:
        """Take in values by dotted name."""
        places, problems = apply_overrides(self.data, overrides)
        self.problems += problems
        for place in places:
            self._replace(place, None, OVERRIDE)

    def migrate(self) -> list[Fault]:
        """Take out retired keys, and carry over what they had in force."""
        migration = migrate(self.data)
        for place, twin_place in migration.carried.items():
            origin = self.problem(Fault(twin_place, ""))
            self._replace(place, origin.line, origin.source)
        return migration.faults

    def settle_values(self) -> Iterator[Fault]:
        """Read what has one meaning only, such as an empty `keep_out:`, and refuse a blank that could hide a slip."""
        for place, key, value in list(walk(root_key(), self.data)):
            section, name = value_at(self.data, place[:-1]), place[-1]
            if not isinstance(section, dict) or name not in section:
                continue
            if key.kind == "int" and isinstance(value, float) and value.is_integer():
                section[name] = int(value)
            elif value is not None or key.required:
                continue
            elif key.nullable:
                if key.is_leaf and place in self._blanks:
                    yield Fault(place, "has no value. Give one, or write `null` if there is to be none")
            elif key.default in ((), {}) or (key.kind == "section" and key.default is not None):
                del section[name]

    def resolve_files(self, folder: Path) -> Iterator[Fault]:
        """Make `robot.urdf` and the attachments' meshes absolute."""
        yield from self._resolve_file(("robot", "urdf"), folder)
        attachments = value_at(self.data, ("robot", "attachments"))
        for name in attachments if isinstance(attachments, dict) else ():
            place = ("robot", "attachments", name, "mesh")
            if not str(value_at(self.data, place)).startswith("package://"):
                yield from self._resolve_file(place, folder)

    def _resolve_file(self, place: Place, folder: Path) -> Iterator[Fault]:
        if not isinstance(name := value_at(self.data, place), str):
            return
        if not name.isprintable() or "://" in name:
            yield Fault(place, "must be a file's path, absolute or relative to the policy file")
            return
        file = os.path.realpath(folder / os.path.expanduser(name))  # noqa: PTH111  (Path's raises on an unknown user)
        value_at(self.data, place[:-1])[place[-1]] = file
        if not os.path.isfile(file):  # noqa: PTH113  (Path's raises on a name that is too long)
            yield Fault(place, f"there is no file {file}. Give a path that is absolute, or relative to the policy file")

    def _replace(self, place: Place, line: int | None, source: str | None) -> None:
        self._replaced[place] = line, source
        self._blanks = {blank for blank in self._blanks if blank[: len(place)] != place}
