"""Turns what a planner proposes into the only thing that can be sent to the robot.

Of a proposal, only the numbers of its trajectories and its gripper widths are taken. They are copied, and judged under
conditions that follow from the guard's own measurements. One that may run must also do what was asked.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from armguard_mcp.contract.shapes import Clearance, Violation
from armguard_mcp.envelope.envelope import Envelope
from armguard_mcp.envelope.fidelity import Fidelity
from armguard_mcp.envelope.form import form_violations
from armguard_mcp.envelope.speed import BOUND_EXCESS
from armguard_mcp.envelope.tasks import Pick, Place, Release, Task
from armguard_mcp.envelope.touch import DOWN, TOUCH_SPEED_MPS
from armguard_mcp.envelope.verdict import Conditions, Verdict, closest_of
from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import Goal, LineGoal, PoseGoal
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import payload_of, up_in
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, joined, standing

OPENING_TOLERANCE_M = 0.001
GRASP_TOLERANCE_M = 0.005
"""A grasp may end this far from the width that was planned: pads give, and sizes are never exact."""
_JOINED_RAD = 1e-9
_LENGTH_ERROR_M = 0.001
_MOST_FELT_M = 0.1
_NEARER_M = 0.0005
NOT_AS_ASKED = "the planner's steps are not those of the plan that was asked for"


@dataclass(frozen=True)
class ProposedLeg:
    """`straight` and `fingers_still` can only make the judgement, or the checks before and during the motion, stricter.

    A leg that `feels` is the touch straight down that a pick or a place may make just before its fingers move.
    """

    name: str
    trajectory: Trajectory
    straight: bool
    fingers_still: bool
    feels: bool = False


@dataclass(frozen=True)
class FingerMove:
    """The force of a grasp is the one that was asked for, whatever the planner gives."""

    name: str
    kind: Literal["move", "grasp"]
    width_m: float
    force_n: float = 0.0


@dataclass(frozen=True)
class Situation:
    """What the guard has measured, and what it was asked for.

    Attributes:
        around: The conditions at the start.
        goal: Where a plain move goes. For a `Release`, its retreat. A touch, a pick and a place ignore it.
        task: What a plan that may have several steps, and move the fingers, is to do.
        max_touch_m: How far a touch may go.
    """

    start_rad: tuple[float, ...]
    opening_m: float | None
    around: Conditions
    goal: Goal
    task: Task | None = None
    max_touch_m: float = 0.0


@dataclass(frozen=True)
class Step:
    """One leg or, with `fingers` and a null trajectory, one gripper action.

    Attributes:
        conditions: What the verdict relies on. If `opening_m` is set, the fingers must be within it.
        handled: The object that an earlier step took or let go of, which is no longer where the scene had it.
    """

    name: str
    trajectory: Trajectory
    conditions: Conditions
    verdict: Verdict
    fingers: FingerMove | None = None
    handled: str | None = None


@dataclass(frozen=True)
class Certificate:
    """The steps, with the path and the verdict of them all. That may be a rejection. The arrays are read-only.

    `unasked_turn_rad` is how far the tool turns although only positions were asked for.
    """

    steps: tuple[Step, ...]
    has_steps: bool
    trajectory: Trajectory
    verdict: Verdict
    unasked_turn_rad: float = 0.0


def certify(envelope: Envelope, situation: Situation, proposal: Sequence[ProposedLeg | FingerMove]) -> Certificate:
    """Judge each step from where the last one ends.

    Raises:
        RobotError: The proposal cannot be judged, or passes and is not what was asked for.
    """
    arm, steps, task = envelope.arm, list[Step](), situation.task
    is_plain = len(proposal) == 1 and isinstance(proposal[0], ProposedLeg) and not proposal[0].feels
    if not (is_plain or (task and proposal and isinstance(proposal[0], ProposedLeg) != isinstance(task, Release))):
        raise RobotError(NOT_AS_ASKED)
    target, force_n = (task.thing, task.force_n) if isinstance(task, Pick) else (None, 0.0)
    here_rad, opening_m, around, handled = np.array(situation.start_rad), situation.opening_m, situation.around, None
    for part in proposal:
        has_grasped = bool(target and around.held)
        span_m = opening_span_m(arm, opening_m, GRASP_TOLERANCE_M if has_grasped else OPENING_TOLERANCE_M)
        if isinstance(part, FingerMove):
            conditions = replace(around, opening_m=span_m)
            verdict = judge_finger_move(envelope, here_rad, opening_m or 0.0, part, conditions)
            move = replace(part, force_n=force_n if part.kind == "grasp" else 0.0)
            steps.append(Step(part.name, standing(arm.joint_names, here_rad), conditions, verdict, move, handled))
            before, around = around.held, after_finger_move(arm, here_rad, opening_m, part, around, target)
            handled = moved.name if around.held is not before and (moved := around.held or before) else handled
            opening_m = part.width_m
            continue
        trajectory = sealed(part.trajectory, arm, here_rad)
        around = replace(around, touching=DOWN, touched=None, handles=True) if part.feels else around
        is_pinned = part.fingers_still or task or around.held or around.touching or around.touched
        conditions = replace(
            around, cartesian=around.cartesian or part.straight, opening_m=span_m if is_pinned else None
        )
        steps.append(Step(part.name, trajectory, conditions, envelope.judge(trajectory, conditions), None, handled))
        if around.touching and not steps[-1].verdict.rejected:
            _require_gentle(steps[-1].verdict, _MOST_FELT_M if task else situation.max_touch_m)
        here_rad, around = trajectory.positions_rad[-1], after_leg(around)
    path, verdict = combine(envelope, steps) if task else (steps[0].trajectory, steps[0].verdict)
    turn_rad = 0.0 if verdict.rejected else _require_as_asked(envelope, situation, steps)
    return Certificate(tuple(steps), task is not None, path, verdict, turn_rad)


def opening_span_m(arm: Arm, opening_m: float | None, by_m: float = OPENING_TOLERANCE_M) -> tuple[float, float] | None:
    """Return the openings that count as this one, or None if there are no fingers or their opening is unknown."""
    if opening_m is None or not arm.max_opening_m:
        return None
    width_m = min(max(opening_m, 0.0), arm.max_opening_m)
    return max(width_m - by_m, 0.0), min(width_m + by_m, arm.max_opening_m)


def judge_finger_move(envelope: Envelope, q: Array, opening_m: float, move: FingerMove, around: Conditions) -> Verdict:
    """Judge a gripper step with the arm still. A grasp that finds nothing closes all the way."""
    swept_m = (0.0 if move.kind == "grasp" else min(opening_m, move.width_m)), max(opening_m, move.width_m)
    found = envelope.judge_fingers(q, opening_m, swept_m, around)
    if around.touched:  # the fingers may slide along the surface that they are near, but come no nearer to it
        near = envelope.judge_posture(q, (opening_m, opening_m), replace(around, objects=()))
        found = [each for each in found if not any(_is_no_nearer(each, before) for before in near)]
    return Verdict((*found, *envelope.judge_release(q, around)))


def _is_no_nearer(found: Violation, before: Violation) -> bool:
    now_m, before_m = (each.detail.get("clearance_m", math.nan) for each in (found, before))
    return found.detail.get("zone") == before.detail.get("zone") and bool(now_m >= before_m - _NEARER_M)


def after_leg(around: Conditions) -> Conditions:
    """Return the conditions once a leg has ended. Only the next one after a touch is the way back from it."""
    return replace(around, touching=None, touched=around.touching, handles=around.handles and bool(around.touching))


def after_finger_move(
    arm: Arm, q: Array, opening_m: float | None, move: FingerMove, around: Conditions, target: SceneObject | None
) -> Conditions:
    """Return the conditions once a gripper step has taken the target, or let go of what the hand held."""
    if move.kind == "grasp" and target:
        return holding(around, target, arm.tcp_pose(q))
    return having_let_go(around, arm.tcp_pose(q)) if move.width_m > (opening_m or 0.0) else around


def holding(around: Conditions, thing: SceneObject, tcp_pose: Array) -> Conditions:
    """Return the conditions once one of the objects has been grasped, with the TCP at this pose."""
    others = tuple(each for each in around.objects if each != thing)
    return replace(around, held=payload_of(thing, tcp_pose), held_up=up_in(tcp_pose), objects=others)


def having_let_go(around: Conditions, tcp_pose: Array) -> Conditions:
    """Return the conditions once the hand is empty. A load that has a name is then the last of the objects."""
    placed = (held.placed(tcp_pose),) if (held := around.held) and held.name is not None else ()
    return replace(around, held=None, held_up=None, objects=around.objects + placed)


def combine(envelope: Envelope, steps: Sequence[Step]) -> tuple[Trajectory, Verdict]:
    """Return the path and the verdict of some steps as one plan. The path is for show: the legs are what is sent."""
    trajectory = joined([step.trajectory for step in steps])
    verdicts = [step.verdict for step in steps]
    has_long_load = any(each.has_long_load for each in verdicts)
    travel_rad, too_much = envelope.judge_whole(trajectory, has_long_load=has_long_load)
    said = {found.code for found in too_much}  # what the whole breaks need not be said again of a leg
    violations: list[Violation] = []
    clearances, start_s = list[Clearance](), 0.0
    for number, step in enumerate(steps, start=1):
        where = f"Step {number} ({step.name})"
        violations += [
            found.model_copy(update={"message": f"{where}: {found.message}", "detail": found.detail | {"step": number}})
            for found in step.verdict.violations
            if found.code not in said
        ]
        clearances += [each.model_copy(update={"time_s": start_s + each.time_s}) for each in step.verdict.clearances]
        start_s += step.trajectory.duration_s
    fastest = max(verdicts, key=lambda each: each.peak_speed_mps)
    corners_m = np.array([corner for each in verdicts for corner in each.tcp_bounds_m] or np.zeros((1, 3)))
    return trajectory, Verdict(
        violations=(*violations, *too_much),
        clearances=tuple(clearances),
        nearest_zone=closest_of(each.nearest_zone for each in verdicts),
        max_joint_velocity_ratio=max(each.max_joint_velocity_ratio for each in verdicts),
        max_joint_acceleration_ratio=max(each.max_joint_acceleration_ratio for each in verdicts),
        max_joint_travel_rad=travel_rad,
        tcp_path_length_m=sum(each.tcp_path_length_m for each in verdicts),
        peak_tcp_speed_mps=max(each.peak_tcp_speed_mps for each in verdicts),
        peak_speed_mps=fastest.peak_speed_mps,
        fastest_link=fastest.fastest_link,
        impact_n=max(filter(None, (each.impact_n for each in verdicts)), default=None),
        force_limit_n=min(filter(None, (each.force_limit_n for each in verdicts)), default=None),
        tilt_rad=max(each.tilt_rad for each in verdicts),
        tcp_bounds_m=(tuple(corners_m.min(axis=0).tolist()), tuple(corners_m.max(axis=0).tolist())),
        has_long_load=has_long_load,
        speed_fraction=max(each.speed_fraction for each in verdicts),
    )


def _require_as_asked(envelope: Envelope, situation: Situation, steps: Sequence[Step]) -> float:
    """Return how far the tool turns unasked."""
    arm, fidelity, path = envelope.arm, Fidelity(envelope.policy, envelope.arm), steps[0].trajectory
    legs: list[tuple[Goal, Trajectory]] = [(situation.goal, path)]
    if isinstance(task := situation.task, Release):
        if [step.fingers and (step.fingers.kind, step.fingers.width_m) for step in steps] != [
            ("move", task.width_m),
            None,
        ]:
            raise RobotError(NOT_AS_ASKED)
        legs = [(situation.goal, steps[1].trajectory)]
    elif task:
        legs = [(_line_to_end(arm, leg), leg) for leg in _legs_at_the_object(arm, fidelity, task, steps)]
    elif situation.around.touching:  # it may stop short, before a surface
        start_m, end_m = arm.tcp_pose(path.positions_rad[[0, -1]])[:, :3, 3]
        along = np.array(situation.around.touching)
        end_m = start_m + max((end_m - start_m) @ along, 0.0) * along
        legs = [(LineGoal((PoseGoal(tuple(end_m.tolist())),)), path)]
    turns_rad = []
    for goal, leg in legs:
        if why := fidelity.mismatch(goal, leg):
            raise RobotError(why)
        turns_rad.append(fidelity.unasked_turn_rad(goal, leg))
    return max(turns_rad)


def _legs_at_the_object(arm: Arm, fidelity: Fidelity, task: Pick | Place, steps: Sequence[Step]) -> list[Trajectory]:
    """Require one grasp at the target, or one release at the place. Return the legs that must be straight."""
    grips = [(index, step.fingers) for index, step in enumerate(steps) if step.fingers]
    if [move.kind for _, move in grips] not in (
        [["grasp"], ["move", "grasp"]] if isinstance(task, Pick) else [["move"]]
    ):
        raise RobotError(NOT_AS_ASKED)
    (at, move), touches = grips[-1], [index for index, step in enumerate(steps) if step.conditions.touching]
    if steps[at - 1].fingers or not steps[at + 1 :] or touches not in ([], [at - 1]):
        raise RobotError(NOT_AS_ASKED)
    legs = [step.trajectory for step in (steps[at - 1], *steps[at + 1 :])]
    ends = steps[0].trajectory.positions_rad[0], *legs[0].positions_rad[[0, -1]], legs[-1].positions_rad[-1]
    start, above, pose, end = arm.tcp_pose(np.array(ends))
    felt_m = above[:3, 3] - pose[:3, 3] if touches else np.zeros(3)
    if math.hypot(*felt_m[:2]) > fidelity.allowed_m or felt_m[2] < 0:
        raise RobotError("the planner's touch is not straight down")
    if isinstance(task, Pick):
        task.require(arm, move.width_m, pose, end)
    elif (held := steps[0].conditions.held) is None or steps[at + 1].conditions.held or steps[at + 2 :]:
        raise RobotError("the planner's steps do not end by letting go of what the hand holds, and retreating")
    else:
        task.require(fidelity, held.placed(start), held.placed(pose), felt_m[2])
    return legs


def _line_to_end(arm: Arm, leg: Trajectory) -> LineGoal:
    return LineGoal((PoseGoal(tuple(arm.tcp_pose(leg.positions_rad[-1])[:3, 3].tolist())),))


def _require_gentle(touch: Verdict, max_length_m: float) -> None:
    """A touch is meant to meet something, wherever it is, so its speed and length are its only protection."""
    if (
        touch.peak_tcp_speed_mps > TOUCH_SPEED_MPS * BOUND_EXCESS
        or touch.tcp_path_length_m > max_length_m + _LENGTH_ERROR_M
    ):
        raise RobotError(f"the planner's touch is faster than {TOUCH_SPEED_MPS:g} m/s, or longer than was asked")


def sealed(proposed: Trajectory, arm: Arm, start_rad: Array) -> Trajectory:
    """Copy the points into memory that cannot be written, and leave behind whatever the planner has cached."""

    def copy(values: Array) -> Array:
        return np.frombuffer(np.asarray(values, dtype=float).tobytes()).reshape(np.shape(values))

    # ROS carries whole nanoseconds, and what is judged must be what is sent.
    points = copy(np.round(proposed.times_s, 9)), copy(proposed.positions_rad)
    rates = (
        None if each is None else copy(each) for each in (proposed.velocities_radps, proposed.accelerations_radps2)
    )
    trajectory = Trajectory(tuple(proposed.joint_names), *points, *rates)
    if malformed := form_violations(trajectory, arm.joint_names):
        raise RobotError(f"{malformed[0].code}: {malformed[0].message}")
    if np.abs(trajectory.positions_rad[0] - start_rad).max() > _JOINED_RAD:
        raise RobotError("the planner's trajectory does not start where the arm will be")
    return trajectory
