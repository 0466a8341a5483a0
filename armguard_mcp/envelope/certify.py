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
from armguard_mcp.envelope.touch import TOUCH_SPEED_MPS
from armguard_mcp.envelope.verdict import Conditions, Verdict, closest_of
from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import Goal, LineGoal, PoseGoal, point_text, pose_error
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import distance_m, payload_of, up_in
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory, joined, standing

OPENING_TOLERANCE_M = 0.001
_JOINED_RAD = 1e-9
_LENGTH_ERROR_M = 0.001
# The middle of the pads stands a little above a thin object, and a held one is let go a little above its place.
_PADS_WITHIN_M = 0.015
_RELEASE_WITHIN_M = 0.003


@dataclass(frozen=True)
class ProposedLeg:
    """The two flags can only make the judgement, or the checks before and during the motion, stricter."""

    name: str
    trajectory: Trajectory
    straight: bool
    fingers_still: bool


@dataclass(frozen=True)
class FingerMove:
    name: str
    kind: Literal["move", "grasp"]
    width_m: float


@dataclass(frozen=True)
class Situation:
    """What the guard has measured, and what it was asked for.

    Attributes:
        around: The conditions at the start.
        goal: Where a plain move goes. For a place, the centre of what is held. A touch and a pick ignore it.
        may_grip: The plan is a pick or a place, so it may have several steps and move the fingers.
        target: The object that a grasp takes.
        max_touch_m: How far a touch may go.
    """

    start_rad: tuple[float, ...]
    opening_m: float | None
    around: Conditions
    goal: Goal
    may_grip: bool = False
    target: SceneObject | None = None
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
    if not proposal or not isinstance(proposal[0], ProposedLeg) or (len(proposal) > 1 and not situation.may_grip):
        raise RobotError("the planner's steps are not those of the plan that was asked for")
    arm, steps = envelope.arm, list[Step]()
    here_rad, opening_m, around, handled = np.array(situation.start_rad), situation.opening_m, situation.around, None
    for part in proposal:
        span_m = opening_span_m(arm, opening_m)
        if isinstance(part, FingerMove):
            conditions = replace(around, opening_m=span_m)
            verdict = judge_finger_move(envelope, here_rad, opening_m or 0.0, part, conditions)
            steps.append(Step(part.name, standing(arm.joint_names, here_rad), conditions, verdict, part, handled))
            before, around = around.held, after_finger_move(arm, here_rad, opening_m, part, around, situation.target)
            handled = moved.name if around.held is not before and (moved := around.held or before) else handled
            opening_m = part.width_m
            continue
        trajectory = _sealed(part.trajectory, arm, here_rad)
        is_pinned = part.fingers_still or situation.may_grip or around.held or around.touching or around.touched
        conditions = replace(
            around, cartesian=around.cartesian or part.straight, opening_m=span_m if is_pinned else None
        )
        steps.append(Step(part.name, trajectory, conditions, envelope.judge(trajectory, conditions), None, handled))
        here_rad, around = trajectory.positions_rad[-1], replace(around, touched=None)
    if situation.around.touching and not steps[0].verdict.rejected:
        _require_gentle(steps[0].verdict, situation.max_touch_m)
    path, verdict = combine(envelope, steps) if situation.may_grip else (steps[0].trajectory, steps[0].verdict)
    turn_rad = 0.0 if verdict.rejected else _require_as_asked(envelope, situation, steps)
    return Certificate(tuple(steps), situation.may_grip, path, verdict, turn_rad)


def opening_span_m(arm: Arm, opening_m: float | None) -> tuple[float, float] | None:
    """Return the openings that count as this one, or None if there are no fingers or their opening is unknown."""
    if opening_m is None or not arm.max_opening_m:
        return None
    width_m = min(max(opening_m, 0.0), arm.max_opening_m)
    return max(width_m - OPENING_TOLERANCE_M, 0.0), min(width_m + OPENING_TOLERANCE_M, arm.max_opening_m)


def judge_finger_move(envelope: Envelope, q: Array, opening_m: float, move: FingerMove, around: Conditions) -> Verdict:
    """Judge a gripper step with the arm still. A grasp that finds nothing closes all the way."""
    swept_m = (0.0 if move.kind == "grasp" else min(opening_m, move.width_m)), max(opening_m, move.width_m)
    return Verdict((*envelope.judge_fingers(q, opening_m, swept_m, around), *envelope.judge_release(q, around)))


def after_finger_move(
    arm: Arm, q: Array, opening_m: float | None, move: FingerMove, around: Conditions, target: SceneObject | None
) -> Conditions:
    """Return the conditions once a gripper step has taken the target, or let go of what the hand held."""
    tcp_pose, held = arm.tcp_pose(q), around.held
    if move.kind == "grasp" and target:
        others = tuple(each for each in around.objects if each != target)
        return replace(around, held=payload_of(target, tcp_pose), held_up=up_in(tcp_pose), objects=others)
    if held and move.width_m > (opening_m or 0.0):
        placed = () if held.name is None else (held.placed(tcp_pose),)
        return replace(around, held=None, held_up=None, objects=around.objects + placed)
    return around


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
    if situation.may_grip:
        legs = [(_line_to_end(arm, leg), leg) for leg in _legs_at_the_object(arm, fidelity, situation, steps)]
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


def _legs_at_the_object(arm: Arm, fidelity: Fidelity, situation: Situation, steps: Sequence[Step]) -> list[Trajectory]:
    """Require one grasp at the target, or one release at the place. Return the legs to it and from it."""
    target, goal, held = situation.target, situation.goal, situation.around.held
    grips = [(index, step.fingers) for index, step in enumerate(steps) if step.fingers]
    kinds = [move.kind for _, move in grips]
    if kinds not in ([["grasp"], ["move", "grasp"]] if target else [["move"]]) or not all(
        index < len(steps) and not steps[index].fingers for index in (grips[-1][0] - 1, grips[-1][0] + 1)
    ):
        raise RobotError("the planner's steps are not those of the plan that was asked for")
    at, move = grips[-1]
    pose = arm.tcp_pose(steps[at].trajectory.positions_rad[0])
    if target:
        pads_m = pose[:3, 3] + (pose[:3, :3] @ arm.gripper.centre_m(move.width_m) if arm.gripper else 0.0)
        if (miss_m := distance_m(pads_m, target)) > _PADS_WITHIN_M:
            raise RobotError(f"the planner's grasp is at {point_text(pads_m)}, {miss_m:.3g} m from the object")
    elif held is None or steps[at + 1].conditions.held:
        raise RobotError("the planner's steps do not let go of what the hand holds")
    else:
        assert isinstance(goal, PoseGoal)
        centre_m = held.placed(pose).position_m
        miss_m = math.dist(centre_m, goal.position_m)
        turn_rad = math.hypot(*pose_error(arm.tcp_pose(situation.start_rad), pose)[3:])
        if miss_m > fidelity.allowed_m + _RELEASE_WITHIN_M or turn_rad > fidelity.allowed_rad:
            raise RobotError(
                f"the planner lets go at {point_text(centre_m)}, {miss_m:.3g} m and {turn_rad:.3g} rad from the goal"
            )
    return [steps[at - 1].trajectory, steps[at + 1].trajectory]


def _line_to_end(arm: Arm, leg: Trajectory) -> LineGoal:
    return LineGoal((PoseGoal(tuple(arm.tcp_pose(leg.positions_rad[-1])[:3, 3].tolist())),))


def _require_gentle(touch: Verdict, max_length_m: float) -> None:
    """A touch is meant to meet something, wherever it is, so its speed and length are its only protection."""
    if (
        touch.peak_tcp_speed_mps > TOUCH_SPEED_MPS * BOUND_EXCESS
        or touch.tcp_path_length_m > max_length_m + _LENGTH_ERROR_M
    ):
        raise RobotError(f"the planner's touch is faster than {TOUCH_SPEED_MPS:g} m/s, or longer than was asked")


def _sealed(proposed: Trajectory, arm: Arm, start_rad: Array) -> Trajectory:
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
