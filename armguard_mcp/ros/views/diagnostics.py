"""The safety status as diagnostic_msgs. No word of the agent's goes in, since viewers may render markup."""

import math
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from armguard_mcp.contract.results import SafetyStatus
from armguard_mcp.guard.safety.kernel import Kernel

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
Finding = tuple[bytes, str, dict[str, object]]


def diagnose(node_name: str, kernel: Kernel, status: SafetyStatus) -> list[Any]:
    findings = {
        "guard": _guard(status),
        "e-stop": _estop(status),
        "force": _force(kernel, status),
        "envelope": _envelope(status),
        "protection": _protection(status),
    }
    return [
        DiagnosticStatus(
            level=level,
            name=f"{node_name.lstrip('/')}: {subject}",
            message=message,
            hardware_id=kernel.policy.robot.name + (" (simulated)" if status.simulated else ""),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items() if value is not None],
        )
        for subject, (level, message, values) in findings.items()
    ]


def _guard(status: SafetyStatus) -> Finding:
    values = status.model_dump(include={"dry_run", "speed_override", "executing_plan_id", "every_motion_asks"})
    values["running"] = "; ".join(status.running) or "nothing"
    level = ERROR if status.problems else OK if status.guard_state == "active" else WARN
    return level, "; ".join([status.guard_state, *status.problems]), values


def _estop(status: SafetyStatus) -> Finding:
    if not status.estopped:
        return OK, "not latched", {}
    why = f": {status.reason}" if status.reason_source == "server" else ""
    return (
        ERROR,
        f"latched by the {status.reason_source}{why}",
        {"event": status.estop_event, "since": status.estopped_at},
    )


def _force(kernel: Kernel, status: SafetyStatus) -> Finding:
    limits, wrench = kernel.policy.force, kernel.observer.sensors.wrench().usable
    values: dict[str, object] = {"limit_n": limits.max_contact_force_n, "limit_nm": limits.max_contact_torque_nm}
    if wrench is None:
        return (
            ERROR if limits.require_wrench else WARN,
            kernel.observer.sensors.wrench().problem or "no usable wrench",
            values,
        )
    force_n, torque_nm = math.hypot(*wrench.force_n), math.hypot(*wrench.torque_nm)
    values |= {"force_n": f"{force_n:.1f}", "torque_nm": f"{torque_nm:.2f}"}
    if status.overload:
        return ERROR, "over the limit", values | {"overload": status.overload}
    return OK, "within the limits", values


def _protection(status: SafetyStatus) -> Finding:
    values: dict[str, object] = {"watched": ", ".join(status.watched)}
    return (
        (WARN, f"not watched: {'; '.join(status.not_watched)}", values) if status.not_watched else (OK, "whole", values)
    )


def _envelope(status: SafetyStatus) -> Finding:
    values: dict[str, object] = {"uncommanded_motion_at": status.uncommanded_motion_at}
    if status.outside_envelope:
        return WARN, " ".join(status.outside_envelope), values
    return OK, "no violation seen", values
