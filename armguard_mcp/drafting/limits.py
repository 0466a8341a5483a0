"""Each joint's limits: the narrowest that the URDF and MoveIt's file give, and a low guess where neither does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.urdf import Joint
from armguard_mcp.text import quoted

GUESSED_VELOCITY_RADPS = 1.0
GUESSED_ACCELERATION_RADPS2 = 3.0
# CAD exporters write a placeholder such as 10 rad/s. No collaborative arm's main joints are faster than this.
FASTEST_RADPS = 3.2
_HIGHEST_ACCELERATION_RADPS2 = 20.0
_DIGITS = 4


@dataclass(frozen=True)
class JointRange:
    """Positions are infinite for an endless joint. `guessed` names the policy's keys that no file gave."""

    lower_rad: float
    upper_rad: float
    velocity_radps: float
    acceleration_radps2: float
    guessed: tuple[str, ...]

    def about(self, home_rad: float) -> "JointRange":
        """Return it with at most one turn, centred on home where there is room, so that no cable winds up."""
        if self.upper_rad - self.lower_rad <= math.tau + 1e-3:
            return self
        centre_rad = min(max(home_rad, self.lower_rad + math.pi), self.upper_rad - math.pi)
        return replace(self, lower_rad=-_down(math.pi - centre_rad), upper_rad=_down(centre_rad + math.pi))


def joint_range(joint: Joint, moveit: Mapping[str, float]) -> JointRange:
    """Combine a joint of the URDF with its entry in `joint_limits.yaml`, which may be empty."""
    lower_rad = max(joint.lower, moveit.get("min_position", -math.inf))
    upper_rad = min(joint.upper, moveit.get("max_position", math.inf))
    if upper_rad - lower_rad < 0.01:
        source = "the URDF and the joint limits file leave" if joint.upper - joint.lower >= 0.01 else "the URDF leaves"
        raise ArmguardError(f"{source} {quoted(joint.name)} no room: {lower_rad:g} to {upper_rad:g} rad. Correct that")
    if joint.max_velocity <= 0:
        raise ArmguardError(
            f"the URDF gives {quoted(joint.name)} a velocity limit of 0. Write the maker's figure there"
        )
    velocity_radps = min(joint.max_velocity, moveit.get("max_velocity", math.inf))
    acceleration = moveit.get("max_acceleration")
    known = {"max_velocity": math.isfinite(velocity_radps), "max_acceleration": acceleration is not None}
    braking = moveit.get("max_deceleration", math.inf)
    return JointRange(
        -_down(-lower_rad),
        _down(upper_rad),
        _down(min(velocity_radps, FASTEST_RADPS)) if known["max_velocity"] else GUESSED_VELOCITY_RADPS,
        _down(min(acceleration or GUESSED_ACCELERATION_RADPS2, braking, _HIGHEST_ACCELERATION_RADPS2)),
        tuple(key for key, is_known in known.items() if not is_known),
    )


def _down(value: float) -> float:
    """Round down, so that a limit is never wider than its source."""
    nearest = round(value, _DIGITS)
    return nearest if nearest <= value + 1e-12 else round(nearest - 10**-_DIGITS, _DIGITS)
