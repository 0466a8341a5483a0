"""The record of how a plan or a skill ended."""

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.brake import Halt
from armguard_mcp.guard.service.context import Context


def record_end(context: Context, activity: Activity, result: str, *, standstill: bool, **subject: str) -> None:
    """Write the `execution_end` of the plan or the skill that `subject` names."""
    kernel, (name,) = context.kernel, subject.values()
    joints, max_force_n = kernel.observer.sensors.joints().usable, kernel.supervisor.max_force_n(activity)
    context.last_result.text = f"{name}: {result}"
    activity.call.record.update(
        force_monitoring="off" if max_force_n is None else "on", max_observed_force_n=max_force_n
    )
    kernel.audit.record(
        "execution_end",
        **subject,
        result=result,
        stop_codes=[reason.code.name for reason in activity.reasons],
        standstill=standstill,
        final_joint_positions=joints.positions_rad if joints else None,
        max_observed_force_n=max_force_n,
    )


def stop_text(cause: str, halt: Halt | None) -> str:
    """Join why the arm was stopped and how that ended."""
    return f"{cause}; {halt.text if halt else 'nothing had moved'}"


def aborted(context: Context, message: str) -> ArmguardError:
    """Return the error for a motion that a fault cut short."""
    return ArmguardError(
        f"motion aborted: {message}" + (". The e-stop is latched" if context.kernel.latch.engaged else "")
    )
