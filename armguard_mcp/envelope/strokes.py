"""Certifies a push or a slide. Its plain legs go through `certify`, and each stroke is judged over its whole band.

A band is judged in layers, each with enough slack to cover the postures half way to the next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.certify import (
    NOT_AS_ASKED,
    Certificate,
    FingerMove,
    ProposedLeg,
    Situation,
    Step,
    certify,
    combine,
    judge_finger_move,
    opening_span_m,
    sealed,
)
from armguard_mcp.envelope.envelope import Envelope
from armguard_mcp.envelope.fidelity import Fidelity
from armguard_mcp.envelope.pushes import Push
from armguard_mcp.envelope.slides import Layout, Slide
from armguard_mcp.envelope.speed import BOUND_EXCESS
from armguard_mcp.envelope.touch import TOUCH_SPEED_MPS
from armguard_mcp.envelope.verdict import Conditions, Verdict, closest_of, first_sentence
from armguard_mcp.errors import Refused, RobotError
from armguard_mcp.model.band import Band
from armguard_mcp.model.goals import JointGoal, LineGoal, PoseGoal
from armguard_mcp.model.rotations import Array, quaternion_xyzw
from armguard_mcp.model.trajectory import Trajectory, standing
from armguard_mcp.policy import Policy

STROKE_SPEED_MPS = 0.02
BLEND_M = 0.003
LEAST_GIVE_M_PER_N = 1e-4
"""On a stiffer arm, a tenth of a second at a creep changes the force by more than a stroke is to hold it within."""
ACCELERATION_SHARE = 0.5
"""Of the policy's cap, for the path. The rest is for changes of rate."""

_LAYER_M = 0.004
_SPLINE_ERROR_M = 0.0003  # between the points of a trajectory that is sent
_LEAST_RAMP_S = 0.05
_SAMPLES = 2000

StrokeTask = Push | Slide


@dataclass(frozen=True)
class ProposedStroke:
    """The two edges of a band, with the same times."""

    name: str
    top: Trajectory
    bottom: Trajectory


@dataclass(frozen=True, kw_only=True)
class StrokeStep(Step):
    """Its `trajectory` is the band's nominal path, and its verdict covers the whole band."""

    band: Band


def require_give(policy: Policy) -> None:
    """The policy's word may refuse a stroke. To go on with one, the arm must also be measured to give."""
    if (give_m_per_n := policy.force.give_m_per_n) < LEAST_GIVE_M_PER_N:
        raise Refused(
            f"this arm is too stiff to move in contact: force.give_m_per_n is {give_m_per_n:g}, and under "
            f"{LEAST_GIVE_M_PER_N:g} its trajectory controller cannot hold a force. The operator can offer a force "
            "controller's action as a skill"
        )


def certify_strokes(
    envelope: Envelope,
    situation: Situation,
    tasks: Sequence[StrokeTask],
    proposal: Sequence[ProposedLeg | FingerMove | ProposedStroke],
) -> Certificate:
    """Judge each step from where the last one ends. The strokes must be those of `tasks`, in order.

    Raises:
        RobotError: The proposal cannot be judged, or passes and is not what was asked for.
        Refused: A task cannot be done at all.
    """
    arm, steps, left = envelope.arm, list[Step](), list(tasks)
    here_rad, opening_m, around, handled = np.array(situation.start_rad), situation.opening_m, situation.around, None
    if not proposal or not isinstance(proposal[0], ProposedLeg):
        raise RobotError(NOT_AS_ASKED)
    for part in proposal:
        conditions = replace(around, opening_m=opening_span_m(arm, opening_m))
        if isinstance(part, ProposedLeg):
            end = JointGoal(tuple(sealed(part.trajectory, arm, here_rad).positions_rad[-1].tolist()))
            plain = Situation(start_rad=tuple(here_rad.tolist()), opening_m=opening_m, around=around, goal=end)
            (step,) = certify(envelope, plain, [replace(part, fingers_still=True)]).steps
        elif isinstance(part, ProposedStroke) and left:
            step = judge_stroke(envelope, task := left.pop(0), part, here_rad, conditions)
            around = after(task, around)
        elif isinstance(part, FingerMove) and part.kind == "move" and left and isinstance(left[0], Push):
            verdict = judge_finger_move(envelope, here_rad, opening_m or 0.0, part, conditions)
            step, opening_m = (
                Step(part.name, standing(arm.joint_names, here_rad), conditions, verdict, part),
                part.width_m,
            )
        else:
            raise RobotError(NOT_AS_ASKED)
        steps.append(replace(step, handled=handled))
        if (stroke := step.conditions.stroke) and stroke.target:
            handled = stroke.target.name
        here_rad, around = step.trajectory.positions_rad[-1], replace(around, touched=None)
    path, verdict = combine(envelope, steps)
    if left and not verdict.rejected:
        raise RobotError(NOT_AS_ASKED)
    return Certificate(tuple(steps), True, path, verdict)


def after(task: StrokeTask, around: Conditions) -> Conditions:
    """The conditions once a task is done."""
    if isinstance(task, Slide):
        return around
    objects = list(around.objects)
    objects[objects.index(task.thing)] = task.moved
    return replace(around, objects=tuple(objects))


def line_goal(layout: Layout, tcp_pose: Array, depth_m: float) -> LineGoal:
    """The path that the TCP is to take at a depth."""
    corners_m, xyzw = layout.corners_m + depth_m * np.array(layout.stroke.direction), quaternion_xyzw(tcp_pose)
    return LineGoal(tuple(PoseGoal(tuple(each), tuple(xyzw.tolist())) for each in corners_m[1:].tolist()), BLEND_M)


def judge_stroke(
    envelope: Envelope, task: StrokeTask, part: ProposedStroke, start_rad: Array, conditions: Conditions
) -> StrokeStep:
    """Raises as `certify_strokes` does."""
    require_give(envelope.policy)
    pose = envelope.arm.tcp_pose(start_rad)
    layout = task.lay_out(envelope, pose, conditions)
    band = _band(envelope, layout, part, start_rad, conditions.speed_override)
    conditions = replace(conditions, cartesian=True, stroke=layout.stroke)
    count = math.ceil(band.depth_m / _LAYER_M)
    knots = zip(band.top.positions_rad, band.layer(band.depth_m / count).positions_rad, strict=True)
    apart_m = max(envelope.farthest_m(*pair, conditions) for pair in knots)
    strict = replace(conditions, slack_m=0.55 * apart_m + _SPLINE_ERROR_M)
    paths = [band.layer(depth_m) for depth_m in np.linspace(0.0, band.depth_m, count + 1).tolist()]
    paths += [band.plunge(along_s, 0.0, band.depth_m) for along_s in (0.0, band.length_s)]
    nominal = sealed(band.nominal(), envelope.arm, start_rad)
    whole, verdicts = envelope.judge(nominal, conditions), [envelope.judge(path, strict) for path in paths]
    verdict = _merged(envelope.policy, layout, whole, verdicts, strict.slack_m)
    if not verdict.rejected:
        _require_as_asked(envelope, layout, band, verdict, conditions.speed_override)
    width_m = apart_m * count * max(band.contact_m, band.depth_m - band.contact_m) / band.depth_m + strict.slack_m
    conditions = replace(conditions, stroke=replace(layout.stroke, width_m=width_m))
    return StrokeStep(part.name, nominal, conditions, verdict, band=band)


def _band(envelope: Envelope, layout: Layout, part: ProposedStroke, start_rad: Array, override: float) -> Band:
    arm, policy = envelope.arm, envelope.policy
    top = sealed(part.top, arm, start_rad)
    bottom = sealed(part.bottom, arm, np.asarray(part.bottom.positions_rad, dtype=float).ravel()[: len(start_rad)])
    is_quintic = top.accelerations_radps2 is not None and bottom.accelerations_radps2 is not None
    if not (is_quintic and top.duration_s and np.array_equal(top.times_s, bottom.times_s) and layout.contact_m > 0):
        raise RobotError("the planner's stroke is malformed, or does not start clear of what it is to meet")
    plunge_mps, times_s = TOUCH_SPEED_MPS * override, np.linspace(0.0, top.duration_s, _SAMPLES)
    path_m = arm.tcp_pose(top.sample(times_s)[0])[:, :3, 3]
    due_s = float(times_s[np.linalg.norm(path_m - path_m[-1], axis=1) >= layout.overrun_m].max(initial=0.0))
    # A change of rate is at most from one full speed to another, and may use what the path leaves of the cap.
    speeds_radps = [np.abs(each.sample(times_s)[1]).max(axis=0) for each in (top, bottom)]
    speeds_radps += [np.abs(bottom.positions_rad - top.positions_rad).max(axis=0) * plunge_mps / layout.depth_m]
    caps = [policy.robot.joint_limits[name].max_acceleration for name in arm.joint_names]
    room = (1 - ACCELERATION_SHARE) * policy.motion.max_acceleration_scaling * override
    ramp_s = max(_LEAST_RAMP_S, float((2 * np.max(speeds_radps, axis=0) / caps).max()) / room)
    return Band(top, bottom, layout.depth_m, layout.contact_m, due_s, plunge_mps, ramp_s)


def _require_as_asked(envelope: Envelope, layout: Layout, band: Band, verdict: Verdict, override: float) -> None:
    fidelity, motion = Fidelity(envelope.policy, envelope.arm), envelope.policy.motion
    pose, deep_m = envelope.arm.tcp_pose(band.top.positions_rad[0]), envelope.arm.tcp_pose(band.bottom.positions_rad[0])
    for path, depth_m in ((band.top, 0.0), (band.bottom, band.depth_m)):
        if why := fidelity.mismatch(line_goal(layout, pose, depth_m), path):
            raise RobotError(why)
    starts_m = layout.corners_m[0] + np.outer((0.0, band.depth_m), layout.stroke.direction)
    if np.linalg.norm(starts_m - (pose[:3, 3], deep_m[:3, 3]), axis=1).max() > fidelity.allowed_m:
        raise RobotError("the planner's stroke does not start where it was asked to")
    is_sharp = verdict.max_joint_acceleration_ratio > ACCELERATION_SHARE * motion.max_acceleration_scaling * override
    if is_sharp or verdict.peak_tcp_speed_mps > STROKE_SPEED_MPS * BOUND_EXCESS:
        raise RobotError(f"the planner's stroke is faster than {STROKE_SPEED_MPS:g} m/s, or accelerates too hard")


def _merged(policy: Policy, layout: Layout, whole: Verdict, parts: list[Verdict], slack_m: float) -> Verdict:
    """The worst of each figure, and each broken rule once. Lengths and travel are the nominal path's."""
    verdicts, found = [whole, *parts], dict[tuple[object, ...], Violation]()
    for each in (*layout.violations, *(each for verdict in verdicts for each in verdict.violations)):
        key = each.code, each.detail.get("zone"), each.detail.get("joint")
        found.setdefault(key, _explained(each, layout, slack_m))
    clearances = [each for verdict in verdicts for each in verdict.clearances]
    margins_m = dict.fromkeys(each.margin_m for each in clearances)
    # Past the box the TCP goes only toward a touchable surface, by the policy's leave. So no job need cover that.
    box, bounds_m = policy.workspace.box, [corner for verdict in verdicts for corner in verdict.tcp_bounds_m]
    bounds = np.clip(bounds_m or layout.corners_m, box.min, box.max)
    peaks = ("max_joint_velocity_ratio", "max_joint_acceleration_ratio", "peak_tcp_speed_mps", "peak_speed_mps")
    return replace(
        whole,
        violations=tuple(found.values()),
        clearances=tuple(filter(None, (closest_of(e for e in clearances if e.margin_m == m) for m in margins_m))),
        nearest_zone=closest_of(verdict.nearest_zone for verdict in verdicts),
        force_limit_n=min(filter(None, (verdict.force_limit_n for verdict in verdicts)), default=None),
        tcp_bounds_m=(tuple(bounds.min(axis=0).tolist()), tuple(bounds.max(axis=0).tolist())),
        expected=frozenset().union(*(verdict.expected for verdict in verdicts)),
        **{name: max(getattr(verdict, name) for verdict in verdicts) for name in (*peaks, "speed_fraction")},
    )


def _explained(found: Violation, layout: Layout, slack_m: float) -> Violation:
    """Advice that is meant for a free move would mislead here."""
    if "margin_m" not in found.detail:
        return found
    past_mm = 1000 * (layout.depth_m - layout.contact_m)
    margin_mm = math.ceil(1000 * (found.detail["margin_m"] + slack_m))
    why = (
        f"A push may run {past_mm:.0f} mm past its goal, and the object may veer. All that must stay over "
        f"{margin_mm:g} mm clear: push less far, or another way."
        if layout.stroke.target
        else f"A slide may press {past_mm:.0f} mm past its surface, and must stay over {margin_mm:g} mm clear of all "
        "else at every depth: move the waypoints away."
    )
    return found.model_copy(update={"message": f"{first_sentence(found.message)} {why}"})
