"""Brings policy data of format 1 up to date as it is loaded. Only this file knows the keys that have left the schema.

Format 1 had a twin under `ros2:` for two limits, and the smaller of each pair was in force, even where the twin was
left at its default. Format 2 has only the limit itself. Format 1 also had one margin for everything.
Retired keys are accepted in either format, since a stored `--ros2-config` file or launch file may meet a new policy.
"""

import logging
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from armguard_mcp.policy.document import Fault, Place
from armguard_mcp.policy.layout import dotted, key_at, value_at

logger = logging.getLogger(__name__)

FORMAT = 2
_WIDEST_MARGIN_M = 2.0


class Twin(NamedTuple):
    """A retired key that capped the limit at `sibling`, which format 1 refused above `highest`."""

    sibling: tuple[str, str]
    default: float
    highest: float


TWINS: dict[Place, Twin] = {
    ("ros2", "wrench_max_age_s"): Twin(("force", "wrench_timeout_s"), 0.5, 2.0),
    ("ros2", "start_tolerance_rad"): Twin(("motion", "start_tolerance_rad"), 0.02, math.nextafter(1.0, 0.0)),
}
RETIRED: tuple[Place, ...] = (
    *TWINS,
    # It could only excuse a missing wrench at start-up, so `force.require_wrench` alone is never looser.
    ("ros2", "require_wrench"),
    # These had no effect.
    ("motion", "check_resolution_rad"),
    ("motion", "tcp_check_resolution_m"),
    ("force", "monitor_rate_hz"),
    ("ros2", "executor_threads"),
    ("ros2", "poll_period_s"),
    ("ros2", "fk_source"),
    ("ros2", "compute_fk_service"),
    ("ros2", "cartesian_jump_threshold"),
    ("ros2", "cartesian_revolute_jump_threshold_rad"),
    ("ros2", "cartesian_min_fraction"),
)


@dataclass
class Migration:
    """What `migrate` found. `carried` gives, for each limit that took a written twin's value, that twin's place."""

    faults: list[Fault] = field(default_factory=list)
    carried: dict[Place, Place] = field(default_factory=dict)


def migrate(data: dict[str, Any]) -> Migration:
    """Turn unchecked policy data into the current format, in place, so that no limit is looser than it was."""
    migration, version = Migration(), data.get("version", 1)
    is_format_1 = _is_number(version) and version == 1
    if is_format_1:
        data["version"] = FORMAT
        _keep_one_margin(data)
    written = {place: value_at(data, place[:-1]).pop(place[-1]) for place in RETIRED if _has(data, place)}
    for place, twin in TWINS.items():
        if place not in written:
            if is_format_1:
                _cap(data, twin, twin.default, f"format 1 caps it. Write `version: {FORMAT}` to lift the cap")
        elif not (_is_number(written[place]) and written[place] > 0):
            reason = f"must be a number greater than 0. It is retired: remove it, and set {'.'.join(twin.sibling)}"
            migration.faults.append(Fault(place, reason))
        elif _cap(
            data, twin, written[place], f"the retired {dotted(place, None)} caps it. Remove that to lift the cap"
        ):
            migration.carried[twin.sibling] = place
    return migration


def _keep_one_margin(data: dict[str, Any]) -> None:
    """A margin that is no more than the default, or is a slip for the schema to report, needs nothing."""
    margin_m, key = value_at(data, ("workspace", "margin_m")), key_at(("workspace", "margin_m"))
    assert key is not None
    if (
        _is_number(margin_m)
        and key.default < margin_m <= _WIDEST_MARGIN_M
        and "object_margin_m" not in data["workspace"]
    ):
        data["workspace"]["object_margin_m"] = margin_m
        why = f"format 1 has one margin. Write `version: {FORMAT}`, or set it, to work closer to objects"
        logger.warning("the policy's workspace.object_margin_m is %g: %s", margin_m, why)


def _cap(data: dict[str, Any], twin: Twin, cap: float, why: str) -> bool:
    """Lower the sibling to `cap`, and say whether it was higher. A slip in it is left for the schema to report."""
    (section, name), key = twin.sibling, key_at(twin.sibling)
    assert key is not None
    value = data[section].get(name, key.default) if isinstance(data.get(section), dict) else math.nan
    if not (_is_number(value) and cap < value <= twin.highest):
        return False
    if name in data[section]:
        logger.warning("the policy's %s.%s is %g, not %g: %s", section, name, cap, value, why)
    data[section][name] = cap
    return True


def _has(data: dict[str, Any], place: Place) -> bool:
    section = value_at(data, place[:-1])
    return isinstance(section, dict) and place[-1] in section


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))
