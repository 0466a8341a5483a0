"""Makes another planner's trajectory fit to judge: well formed, from rest at the start to rest, within the caps."""

from itertools import pairwise

import numpy as np

from armguard_mcp.envelope import MAX_POINTS
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, standing
from armguard_mcp.planning.caps import JOINT_HEADROOM, Caps, sample_times, stretched
from armguard_mcp.planning.requests import PlanningError
from armguard_mcp.planning.timing import time_paths

_RESIDUAL_RADPS = 0.01
_WILDEST_VALUE = 1e6
_SAME_POINT_RAD = 1e-6
# Retiming stops at a corner of more than about 20 degrees in joint space, and curves through gentler ones.
_CORNER_COSINE = 0.94
# A slowdown past this usually comes from one bad segment, so timing afresh may be much quicker.
_SUSPECT_SLOWDOWN = 2.0
# The caps have headroom, which a planner that keeps exactly to the limits may use.
_TOLERATED_SLOWDOWN = 1 / JOINT_HEADROOM**0.25
# Any trajectory that is timed to the limits overshoots them a little between its points.
_NOTABLE_SLOWDOWN = 1.1


def tidied(trajectory: Trajectory, names: tuple[str, ...], start: Array, tolerance_rad: float) -> Trajectory:
    """The trajectory in the order of `names`, beginning exactly at `start` at time 0, and at rest at both ends.

    Raises:
        PlanningError: It is malformed, begins elsewhere, or is really moving at either end.
    """
    if sorted(trajectory.joint_names) != sorted(names):
        raise PlanningError(f"the planner's trajectory is not for the joints {', '.join(names)}")
    times_s = np.asarray(trajectory.times_s, dtype=float)
    if not 0 < len(times_s) <= MAX_POINTS:
        raise PlanningError(f"the planner's trajectory has {len(times_s)} points; 1 to {MAX_POINTS} are allowed")
    order = [trajectory.joint_names.index(name) for name in names]

    def checked(values: Array, what: str, shape: tuple[int, ...]) -> Array:
        if np.shape(values) != shape or not (np.abs(values) < _WILDEST_VALUE).all():
            raise PlanningError(f"the planner's {what} are incomplete, not finite or absurdly large")
        return np.array(values, dtype=float)

    shape = (len(times_s), len(names))
    times_s = checked(times_s, "times", shape[:1])
    positions = checked(trajectory.positions_rad, "positions", shape)[:, order]
    velocities = accelerations = None
    if trajectory.velocities_radps is not None:
        velocities = checked(trajectory.velocities_radps, "velocities", shape)[:, order]
        if trajectory.accelerations_radps2 is not None:
            accelerations = checked(trajectory.accelerations_radps2, "accelerations", shape)[:, order]
        for row, verb in ((0, "starts"), (-1, "ends")):
            joint = int(np.abs(velocities[row]).argmax())
            if abs(velocities[row, joint]) > _RESIDUAL_RADPS:
                raise PlanningError(
                    f"the planner's trajectory {verb} with {names[joint]} moving at {velocities[row, joint]:.3g} "
                    f"rad/s; a plan runs from rest to rest (at most {_RESIDUAL_RADPS} rad/s is taken as rest)"
                )
        velocities[[0, -1]] = 0.0
    joint = int(np.abs(positions[0] - start).argmax())
    if (gap_rad := abs(positions[0, joint] - start[joint])) > tolerance_rad:
        raise PlanningError(
            f"the planner's trajectory starts with {names[joint]} {gap_rad:.3g} rad from where the arm is; "
            f"at most {tolerance_rad:g} rad is allowed. Plan again once the arm is still"
        )
    positions[0] = start
    return Trajectory(names, times_s - times_s[0], positions, velocities, accelerations)


def within_caps(trajectory: Trajectory, caps: Caps) -> tuple[Trajectory, tuple[str, ...]]:
    """A tidied trajectory, slowed or timed afresh if it needs that, and a note on which."""
    positions = trajectory.positions_rad
    if np.abs(positions - positions[0]).max() <= _SAME_POINT_RAD:
        return standing(trajectory.joint_names, positions[0]), ()
    if trajectory.velocities_radps is None or (np.diff(trajectory.times_s) < 1e-9).any():
        return _retimed(positions, caps), ("the planner's trajectory had no usable timing, so it was timed afresh",)
    states = trajectory.sample(sample_times(trajectory.times_s))
    slowdown = float(caps.attainable_along(*states[:2]).segment_slowdowns(trajectory.times_s, states).max())
    if slowdown <= _TOLERATED_SLOWDOWN:
        return trajectory, ()
    why = "the planner's trajectory would overshoot the speed or acceleration caps"
    if slowdown > _SUSPECT_SLOWDOWN:
        retimed = _retimed(positions, caps)
        if retimed.duration_s * _SUSPECT_SLOWDOWN < trajectory.duration_s * slowdown:
            return retimed, (f"{why}, so it was timed afresh",)
    notes = (f"{why}, so it takes {slowdown:.3g} times as long",) if slowdown >= _NOTABLE_SLOWDOWN else ()
    return stretched(trajectory, slowdown), notes


def ending_at(trajectory: Trajectory, end_rad: Array) -> Trajectory:
    """A trajectory that ends within a goal's tolerance, bent smoothly to end at the goal itself."""
    miss_rad, span_s = end_rad - trajectory.positions_rad[-1], trajectory.duration_s
    if not span_s:
        return Trajectory(trajectory.joint_names, np.zeros(2), np.array([trajectory.positions_rad[0], end_rad]))
    s = trajectory.times_s[:, None] / span_s
    blends = s * s * (3 - 2 * s), 6 * s * (1 - s) / span_s, (6 - 12 * s) / span_s**2
    states = [
        state + blend * miss_rad for state, blend in zip(trajectory.sample(trajectory.times_s), blends, strict=True)
    ]
    return Trajectory(trajectory.joint_names, trajectory.times_s, *states)


def _retimed(positions: Array, caps: Caps) -> Trajectory:
    kept = [positions[0]]
    for q in positions[1:]:
        if np.abs(q - kept[-1]).max() > _SAME_POINT_RAD:
            kept.append(q)
    points = np.array([*kept[:-1], positions[-1]]) if len(kept) > 2 else np.array(kept)
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
    directions = np.diff(points, axis=0) / lengths[:, None]
    corners = 1 + np.flatnonzero((directions[:-1] * directions[1:]).sum(axis=1) < _CORNER_COSINE)
    paths = []
    for first, last in pairwise([0, *corners.tolist(), len(points) - 1]):
        leg, along = points[first : last + 1], np.concatenate(([0.0], np.cumsum(lengths[first:last])))
        progress = along / along[-1]
        tangents = np.gradient(leg, progress, axis=0, edge_order=2 if len(leg) > 2 else 1)
        paths.append(Trajectory(caps.arm.joint_names, progress, leg, tangents))
    return time_paths(positions[0], paths, caps)
