"""Plans a slide and a push: the way to where the stroke starts, the two edges of its band, and the way out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from armguard_mcp.envelope import Conditions
from armguard_mcp.envelope.certify import OPENING_TOLERANCE_M, FingerMove, opening_span_m
from armguard_mcp.envelope.pushes import Push
from armguard_mcp.envelope.slides import Slide
from armguard_mcp.envelope.strokes import (
    ACCELERATION_SHARE,
    BLEND_M,
    STROKE_SPEED_MPS,
    ProposedStroke,
    StrokeTask,
    after,
    judge_stroke,
    line_goal,
)
from armguard_mcp.errors import Refused
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import line_corners
from armguard_mcp.model.payload import corners_m
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix, rotation_vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.lines import follow_lines
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import Planned, PlanningError, PlanRequest
from armguard_mcp.planning.sequence import Steps
from armguard_mcp.planning.timing import time_paths
from armguard_mcp.policy.margins import object_margin_m

_UP = np.array([0.0, 0.0, 1.0])
_ABOVE_M = 0.05
_GAP_M = 0.008  # beyond the margin, where a stroke starts and ends
_OVER_SUPPORT_M = 0.005  # beyond the margin, for the fingers in a push
_IN_THE_BOX_M = 0.001
_SPEED_HEADROOM = 0.9  # the band's bottom may be a little faster than its top
# The hand leans back, so that the fingertips meet the object low down, before the palm does.
_LEANS_RAD = (math.radians(30), math.radians(12))
_OPENING_SHARE = 0.4
_TRAVEL_HEADROOM = 0.95
_MOST_ATTEMPTS = 12
_NEWTON_STEPS = 5
_NUDGE_S = 0.02


@dataclass(frozen=True)
class Strokes:
    """The planner's answer. `parts` stop after the first that it found to be rejected."""

    tasks: tuple[StrokeTask, ...]
    parts: tuple[Planned | ProposedStroke, ...]
    is_rejected: bool


@dataclass(frozen=True)
class _Progress:
    """Some parts, and the request for what comes after them."""

    request: PlanRequest
    parts: tuple[Planned | ProposedStroke, ...] = ()
    is_rejected: bool = False
    is_hopeless: bool = False

    @property
    def travel_rad(self) -> float:
        """The most that one joint turns, there and back added up."""
        paths = [each.top if isinstance(each, ProposedStroke) else each.trajectory for each in self.parts]
        return float(np.abs(np.diff(np.vstack([each.positions_rad for each in paths]), axis=0)).sum(axis=0).max())


def plan_slide(pipeline: Pipeline, request: PlanRequest, slide: Slide) -> Strokes:
    """With the tool turned as it is now."""
    envelope, pose = pipeline.envelope, pipeline.arm.tcp_pose(request.start_rad)
    conditions, box = _conditions(pipeline.arm, request), envelope.policy.workspace.box
    layout = slide.lay_out(envelope, pose, conditions)
    world, inward = envelope.world(conditions), np.array(layout.stroke.direction)
    margin_m = next(world.scene.berth(each).margin_m for each in world.touchable if each.name == layout.stroke.surface)
    corners = layout.corners_m + (layout.contact_m - margin_m - _GAP_M) * inward
    # The band's top must lie in the workspace box, whose face toward the surface may be higher.
    axis = int(np.abs(inward).argmax())
    face_m = (box.max if inward[axis] > 0 else box.min)[axis]
    pose[:3, 3] = corners[0] - max(((corners[:, axis] - face_m) / inward[axis]).max() + _IN_THE_BOX_M, 0.0) * inward
    done = _stroke(pipeline, _Progress(request), slide, pose, -inward, None)
    return Strokes((slide,), done.parts, done.is_rejected)


def plan_push(pipeline: Pipeline, request: PlanRequest, ways: Sequence[tuple[Push, ...]], may_narrow: bool) -> Strokes:
    """By the first way, and the first poses of the hand, that are clear and keep under the cap on joint travel."""
    attempts, errors = list[tuple[_Progress, tuple[Push, ...]]](), list[PlanningError | Refused]()
    cap_rad = _TRAVEL_HEADROOM * pipeline.limits.travel_rad

    def onward(before: _Progress, pushes: tuple[Push, ...]) -> Iterator[_Progress]:
        if not pushes or before.is_rejected or (before.parts and before.travel_rad > cap_rad):
            # A plan that stops short must be one that the certifier rejects.
            if not pushes or before.is_rejected or before.travel_rad > pipeline.limits.travel_rad:
                yield before
            return
        for rotation, opening_m in _hands(pipeline, before.request, pushes[0], may_narrow):
            try:
                pose = _behind(pipeline, replace(before.request, opening_m=opening_m), pushes[0], rotation)
                progress = _stroke(pipeline, before, pushes[0], pose, _UP, opening_m)
            except (PlanningError, Refused) as error:
                errors.append(error)
                continue
            yield from onward(progress, pushes[1:])
            if progress.is_hopeless:
                return

    for pushes in ways:
        for progress in islice(onward(_Progress(request), pushes), _MOST_ATTEMPTS):
            if not progress.is_rejected and progress.travel_rad <= cap_rad:
                return Strokes(pushes, progress.parts, False)
            attempts.append((progress, pushes))
    if not attempts:
        raise (
            errors[0] if errors else PlanningError("the way to the object takes too much joint travel. Go nearer first")
        )
    best, pushes = min(
        attempts, key=lambda each: (1, -len(each[0].parts)) if each[0].is_rejected else (0, each[0].travel_rad)
    )
    return Strokes(pushes, best.parts, best.is_rejected)


def _hands(pipeline: Pipeline, request: PlanRequest, push: Push, may_narrow: bool) -> Iterator[tuple[Array, float]]:
    """The TCP's orientations with the fingers' openings, best first. Two fingertips apart keep the object square."""
    arm, limits = pipeline.arm, pipeline.envelope.policy.gripper
    if not (limits and arm.gripper and (tips := arm.gripper.fingertips)):
        raise Refused("a push needs two opposed fingers in the URDF")
    heading, now = push.heading(), arm.tcp_pose(request.start_rad)[:3, :3]
    across = np.cross(_UP, heading)
    width_m = min(float(np.ptp(corners_m(push.thing) @ across)), max(push.thing.size_m))
    opening_m = float(
        np.clip(_OPENING_SHARE * width_m, limits.min_width_m, min(limits.max_width_m, arm.gripper.widest_m))
    )
    if not may_narrow and opening_m < (request.opening_m or 0.0):
        opening_m = max(limits.min_width_m, arm.gripper.shut_m)
    own = np.column_stack((tips.across, tips.along, np.cross(tips.across, tips.along)))
    for lean_rad in _LEANS_RAD:
        along = math.sin(lean_rad) * heading - math.cos(lean_rad) * _UP
        turns = [np.column_stack((side, along, np.cross(side, along))) @ own.T for side in (across, -across)]
        for rotation in sorted(turns, key=lambda turn: np.linalg.norm(rotation_vector(turn @ now.T))):
            yield rotation, opening_m


def _behind(pipeline: Pipeline, request: PlanRequest, push: Push, rotation: Array) -> Array:
    """The TCP's pose at the start of a push: as low as it may be, on the line through the object's centre."""
    arm, envelope, conditions = pipeline.arm, pipeline.envelope, _conditions(pipeline.arm, request)
    assert arm.gripper and conditions.opening_m
    margin_m, pose = object_margin_m(envelope.policy), np.eye(4)
    pose[:3, :3] = rotation
    hulls = [link.hull_over(conditions.opening_m) for link in envelope.world(conditions).hand]
    points_m = np.hstack([(pose @ inverse_pose(arm.tcp_offset))[:3] @ hull.points for hull in hulls]).T
    corners = corners_m(push.thing)
    lowest_m = corners[:, 2].min() + margin_m + _OVER_SUPPORT_M - points_m[:, 2].min()
    height_m = max(lowest_m, envelope.policy.workspace.box.min[2] + _IN_THE_BOX_M)
    heading, direction = push.heading(), push.direction
    tips_m = points_m[(points_m @ heading).argmax()] @ heading * heading
    depth_m = ((push.thing.position_m - corners) @ heading).max() / (heading @ direction)
    pose[:3, 3] = push.thing.position_m - tips_m - (depth_m + margin_m) * direction
    pose[2, 3] = height_m
    gap_m = push.lay_out(envelope, pose, conditions).contact_m
    pose[:3, 3] -= (margin_m + _GAP_M - gap_m) * direction
    return pose


def _stroke(
    pipeline: Pipeline, before: _Progress, task: StrokeTask, pose: Array, away: Array, opening_m: float | None
) -> _Progress:
    """Add the way to a pose, which comes in against `away`, the stroke from there, and the way out."""
    arm, envelope, request = pipeline.arm, pipeline.envelope, before.request
    above_m = min(_ABOVE_M, envelope.policy.motion.max_cartesian_step_m)
    steps = Steps(arm, envelope, pipeline.plan, request)
    steps.pushed = task.thing.name if isinstance(task, Push) and before.parts else None
    steps.set_out()
    steps.travel("approach", pose_matrix(above_m * away) @ pose)
    if opening_m is not None and abs(opening_m - (request.opening_m or 0.0)) > OPENING_TOLERANCE_M / 2:
        steps.grip(FingerMove("set the fingers", "move", opening_m))
        request = replace(request, opening_m=opening_m)
    steps.line("close in", -above_m * away)
    way_in = steps.planned()
    parts: tuple[Planned | ProposedStroke, ...] = (*before.parts, way_in)
    if way_in.verdict.rejected:
        return _Progress(request, parts, is_rejected=True)
    request = _from_the_end(request, way_in.trajectory, request.around)
    part = _edges(pipeline, request, task)
    verdict = judge_stroke(envelope, task, part, np.array(request.start_rad), _conditions(arm, request)).verdict
    if verdict.rejected:
        links = [str(found.detail.get("link")) for found in verdict.violations]
        is_hopeless = any(found.code == "OFF_SUPPORT" for found in verdict.violations)
        return _Progress(request, (*parts, part), True, is_hopeless or any("the pushed" in link for link in links))
    request = _from_the_end(request, part.top, after(task, request.around))
    steps = Steps(arm, envelope, pipeline.plan, request)
    steps.line("retreat", above_m * away)
    way_out = steps.planned()
    request = _from_the_end(request, way_out.trajectory, request.around)
    return _Progress(request, (*parts, part, way_out), way_out.verdict.rejected)


def _edges(pipeline: Pipeline, request: PlanRequest, task: StrokeTask) -> ProposedStroke:
    arm, envelope, start = pipeline.arm, pipeline.envelope, np.array(request.start_rad)
    conditions, pose, motion = _conditions(arm, request), arm.tcp_pose(start), envelope.policy.motion
    layout = task.lay_out(envelope, pose, conditions)
    corners = line_corners(line_goal(layout, pose, 0.0), pose)
    paths = follow_lines(
        pipeline.limits, start, corners, motion.cartesian_eef_step_m, BLEND_M, homeward=False, is_free=False
    )
    most = _SPEED_HEADROOM * ACCELERATION_SHARE * motion.max_acceleration_scaling * request.speed_override
    caps = pipeline.limits.caps(
        envelope, conditions, request.velocity_scaling, min(most / 2, request.acceleration_scaling)
    )
    shift_m = layout.depth_m * np.array(layout.stroke.direction)
    pressed = replace(conditions, stroke=layout.stroke)

    def at_any_depth(q: Array, velocities: Array, least: Array) -> Array:
        """A slow zone may reach into the band's bottom alone."""
        least = envelope.speed_shares(q, velocities, pressed, least)
        return envelope.speed_shares(_shifted(arm, q, shift_m), velocities, pressed, least)

    speed_mps = _SPEED_HEADROOM * STROKE_SPEED_MPS * request.speed_override
    top = time_paths(start, paths, replace(caps, tcp_speed_mps=speed_mps, point_shares=at_any_depth))
    top = replace(top, times_s=top.times_s.round(9))
    q, velocities, accelerations = top.sample(top.times_s)
    before, at, later = (
        _shifted(arm, q + nudge_s * velocities + nudge_s**2 / 2 * accelerations, shift_m)
        for nudge_s in (-_NUDGE_S, 0.0, _NUDGE_S)
    )
    rates = (later - before) / (2 * _NUDGE_S), (later - 2 * at + before) / _NUDGE_S**2
    name = "push" if isinstance(task, Push) else "slide"
    return ProposedStroke(name, top, Trajectory(arm.joint_names, top.times_s, at, *rates))


def _shifted(arm: Arm, postures: Array, shift_m: Array) -> Array:
    """The nearest postures with the TCP shifted. A fixed number of steps keeps the result smooth."""
    targets = pose_matrix(shift_m) @ arm.tcp_pose(postures)
    for _ in range(_NEWTON_STEPS):
        poses, jacobians = arm.tcp_pose(postures), arm.jacobian(postures)
        turns = targets[:, :3, :3] @ poses[:, :3, :3].transpose(0, 2, 1)
        sines = (turns[:, (2, 0, 1), (1, 2, 0)] - turns[:, (1, 2, 0), (2, 0, 1)]) / 2
        errors = np.hstack((targets[:, :3, 3] - poses[:, :3, 3], sines))[..., None]
        gram = jacobians @ jacobians.transpose(0, 2, 1) + 1e-10 * np.eye(6)
        postures = postures + (jacobians.transpose(0, 2, 1) @ np.linalg.solve(gram, errors))[..., 0]
    return postures


def _from_the_end(request: PlanRequest, path: Trajectory, around: Conditions) -> PlanRequest:
    return replace(request, start_rad=tuple(path.positions_rad[-1].tolist()), around=replace(around, touched=None))


def _conditions(arm: Arm, request: PlanRequest) -> Conditions:
    return replace(
        request.around, opening_m=opening_span_m(arm, request.opening_m), speed_override=request.speed_override
    )
