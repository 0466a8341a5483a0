"""MALFORMED_TRAJECTORY and DURATION: what must hold before a trajectory is sampled at all."""

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.rules import report
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.text import one_line

MAX_POINTS = 5000

_AT_REST_RADPS = 1.19e-7  # above this, joint_trajectory_controller rejects a final velocity
_SHORTEST_STEP_S = 1e-9  # the resolution of a time in a ROS message
_LARGEST_VALUE = 1e9


def malformed(problem: str) -> list[Violation]:
    """The violation for joint values that cannot be judged."""
    return report("MALFORMED_TRAJECTORY", f"The trajectory is malformed: {problem}.")


def form_violations(trajectory: Trajectory, joint_names: tuple[str, ...]) -> list[Violation]:
    """Reasons why the controller would reject the trajectory, or jump."""
    problem = _layout_problem(trajectory, joint_names)
    problems = [problem] if problem else _motion_problems(trajectory)
    return [violation for problem in problems for violation in malformed(problem)]


def duration_violations(duration_s: float, limit_s: float) -> list[Violation]:
    """DURATION, if the trajectory takes too long."""
    if duration_s <= limit_s:
        return []
    message = (
        f"The motion would take {duration_s:.4g} s, and motion.max_duration_s is {limit_s:g}. "
        "Raise the velocity and acceleration scaling."
    )
    return report("DURATION", message, duration_s=duration_s, limit=limit_s)


def _layout_problem(trajectory: Trajectory, joint_names: tuple[str, ...]) -> str | None:
    if tuple(trajectory.joint_names) != joint_names:
        given = one_line(", ".join(map(str, trajectory.joint_names)), 200)
        return f"its joints are [{given}], and must be [{', '.join(joint_names)}] in that order"
    times_s = trajectory.times_s
    if not _is_numeric(times_s) or times_s.ndim != 1 or not np.isfinite(times_s).all():
        return "its times must be one array of finite numbers"
    if not 1 <= len(times_s) <= MAX_POINTS:
        return f"it has {len(times_s)} points, and must have 1 to {MAX_POINTS}"
    shape = (len(times_s), len(joint_names))
    for name, values in (
        ("positions", trajectory.positions_rad),
        ("velocities", trajectory.velocities_radps),
        ("accelerations", trajectory.accelerations_radps2),
    ):
        if values is None and name != "positions":
            continue
        if values is None or not _is_numeric(values) or values.shape != shape:
            return f"its {name} must be an array of numbers for {shape[0]} points and {shape[1]} joints"
        if not np.abs(values).max() <= _LARGEST_VALUE:
            return f"its {name} must be finite and below {_LARGEST_VALUE:g}"
    return None


def _is_numeric(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype in (np.float64, np.int64)


def _motion_problems(trajectory: Trajectory) -> list[str]:
    times_s, velocities = trajectory.times_s, trajectory.velocities_radps
    problems = []
    if times_s[0] != 0:
        problems.append(f"its first point is at {times_s[0]:g} s, and must be at 0")
    early = times_s[1:] < times_s[:-1] + _SHORTEST_STEP_S
    early |= times_s[1:] == times_s[:-1]
    if early.any():
        point = int(early.argmax()) + 1
        problems.append(f"its times must increase, but point {point} at {times_s[point]:g} s does not")
    if velocities is None:
        if len(times_s) > 1:
            problems.append("it has no velocities, so the controller would start and stop the arm with a jolt")
        return problems
    for end, speeds in (("start", np.abs(velocities[0])), ("end", np.abs(velocities[-1]))):
        if speeds.max() > _AT_REST_RADPS:
            joint = trajectory.joint_names[speeds.argmax()]
            problems.append(f"it must {end} at rest, but {joint} moves at {speeds.max():.3g} rad/s there")
    return problems
