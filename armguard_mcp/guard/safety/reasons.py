"""Why an actuation is stopped, and what follows from each reason."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from armguard_mcp.contract.shapes import Violation


class StopCode(Enum):
    """A code that is in none of the sets below is a fault that latches the e-stop."""

    REQUESTED = auto()
    CONTACT = auto()
    CALLER_LOST = auto()
    DECLINED = auto()
    WRENCH_LOST = auto()
    TORQUES_LOST = auto()
    FINGERS_LOST = auto()
    SCENE_LOST = auto()
    PATH_BLOCKED = auto()
    LOAD_CHANGED = auto()
    GOAL_MISSED = auto()
    GRIPPER_FAULT = auto()
    STEP_FAILED = auto()
    JAMMED = auto()
    CONTACT_LOST = auto()
    TOO_STIFF = auto()
    UNCOMMANDED_MOTION = auto()
    FORCE_LIMIT = auto()
    TORQUE_LIMIT = auto()
    JOINT_TORQUE_LIMIT = auto()
    JOINTS_LOST = auto()
    REFLEX = auto()
    CONTROL_HAZARD = auto()
    CONTROLLER_FAULT = auto()
    OFF_PATH = auto()
    TOO_FAST = auto()
    CLEARANCE_USED_UP = auto()
    SKILL_BOUND = auto()
    STOP_UNCONFIRMED = auto()
    WATCHDOG_TRIPPED = auto()
    SCENE_RESTARTED = auto()
    GUARD_FAILED = auto()


_MEANT = {StopCode.REQUESTED, StopCode.CONTACT}
SENSOR_LOSSES = {StopCode.WRENCH_LOST, StopCode.TORQUES_LOST, StopCode.FINGERS_LOST, StopCode.SCENE_LOST}
# The arm was under control throughout, and the next admission looks at the cause again.
_PASSING = SENSOR_LOSSES | {
    StopCode.CALLER_LOST,
    StopCode.DECLINED,
    StopCode.PATH_BLOCKED,
    StopCode.TOO_FAST,
    StopCode.LOAD_CHANGED,
    StopCode.GOAL_MISSED,
    StopCode.GRIPPER_FAULT,
    StopCode.STEP_FAILED,
    StopCode.JAMMED,
    StopCode.CONTACT_LOST,
    StopCode.TOO_STIFF,
    StopCode.UNCOMMANDED_MOTION,
}
OVERLOADS = {StopCode.FORCE_LIMIT, StopCode.TORQUE_LIMIT, StopCode.JOINT_TORQUE_LIMIT}


@dataclass(frozen=True)
class StopReason:
    """`violation` is the broken rule as the status shows it, if there is one."""

    code: StopCode
    text: str
    violation: Violation | None = None

    @classmethod
    def violating(cls, code: StopCode, text: str, *, rule: str = "", **detail: Any) -> Self:
        """Return a reason with its violation, whose code is `rule` or else the reason's own."""
        return cls(code, text, Violation(code=rule or code.name, severity="hard", message=text, detail=detail))

    @property
    def is_fault(self) -> bool:
        """Whether the call becomes an error. A stop that was meant is an ordinary result."""
        return self.code not in _MEANT

    def latches(self, *, has_proven_path: bool) -> bool:
        """Whether the e-stop latches. With no proven path, nobody knows what the arm did while a sensor was lost."""
        if self.code in (*SENSOR_LOSSES, StopCode.TOO_FAST) and not has_proven_path:
            return True
        return self.is_fault and self.code not in _PASSING
