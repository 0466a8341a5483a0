"""Builds a plan of several steps, each from where the last one ends, and judges them as one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.certify import (
    FingerMove,
    Step,
    after_finger_move,
    after_leg,
    combine,
    judge_finger_move,
    opening_span_m,
)
from armguard_mcp.envelope.tasks import UP
from armguard_mcp.envelope.touch import DOWN
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.rotations import Array, quaternion_xyzw, rotation_matrix
from armguard_mcp.model.trajectory import standing
from armguard_mcp.planning.requests import (
    Goal,
    Grip,
    JointGoal,
    Leg,
    LineGoal,
    Planned,
    PlanningError,
    PlanRequest,
    PoseGoal,
)
from armguard_mcp.planning.room import HOVER_M, Room

Plan = Callable[[PlanRequest], Planned]

_MOST_TRIES = 20
_TRIES_TO_SPARE_AN_APPROVAL = 4
_ROUNDABOUT_RAD = 2.5  # of any joint's travel
_ONLY_LARGE = {"LARGE_MOTION", "LONG_SWEEP"}
_ARCHES_M = (0.0, 0.08, 0.2)
_ARCH_BLEND_M = 0.04
_NOTABLE_SAG_M = 0.003
_PUSH_ERROR_M = 0.005


class Steps:
    """Once a step is rejected no more are added, since nothing that follows it could be judged.

    Attributes:
        sag_m: How far the load hangs below its commanded path. A free leg leaves that much more room beneath it.
        pushed: The name of an object that an earlier push may leave a little off. A free leg gives it more room.
    """

    def __init__(self, arm: Arm, envelope: Envelope, plan: Plan, request: PlanRequest) -> None:
        self._arm, self._envelope, self._plan = arm, envelope, plan
        self._next = replace(request, fingers_still=True)
        self._steps: list[Leg | Grip] = []
        self.sag_m = 0.0
        self.pushed: str | None = None

    @property
    def tcp_pose(self) -> Array:
        """Where the steps so far end."""
        return self._arm.tcp_pose(self._next.start_rad)

    def is_in_the_open(self) -> bool:
        """Whether everything keeps the margin here, so that a leg may set out in any direction."""
        return bool(
            self._envelope.clear_postures(np.array(self._next.start_rad), self._with_slack(self._conditions()))[0]
        )

    def set_out(self, *, must_rise: bool = False) -> None:
        """Rise, unless the hand is in the open."""
        if must_rise or not self.is_in_the_open():
            room = Room(self._envelope, self._next.around, self._next.opening_m or 0.0)
            usual_m = min(HOVER_M, self._envelope.policy.motion.max_cartesian_step_m)
            self.climb("rise", room.way_out_m(self.tcp_pose, UP) or usual_m)

    def travel(self, name: str, pose: Array, posture_rad: Array | None = None) -> None:
        """Go to a pose, round obstacles if need be, and in a posture if the later steps need that one.

        Otherwise a load goes along straight lines if that is much better.
        """
        if self._is_rejected():
            return
        goal = PoseGoal(tuple(pose[:3, 3].tolist()), tuple(quaternion_xyzw(pose).tolist()))
        end = goal if posture_rad is None else JointGoal(tuple(posture_rad.tolist()))
        leg = self._leg(name, end, self._with_slack(self._next.around))
        if leg.planned.verdict.rejected and leg.request.around != self._next.around:
            leg = self._leg(name, end, self._next.around)
        for arch_m in _ARCHES_M if end is goal and self._next.around.held and _is_poor(leg.planned) else ():
            try:
                arched = self._leg(name, self._arch(goal, arch_m), self._with_slack(self._next.around))
            except PlanningError:
                continue
            if not _is_poor(arched.planned):
                leg = arched
                break
        self._add(leg)

    def climb(self, name: str, by_m: float) -> None:
        """Go straight up, or down."""
        self.line(name, by_m * UP)

    def line(self, name: str, by_m: Array) -> None:
        """Go straight, by a shift in base axes."""
        if not self._is_rejected():
            goal = LineGoal((PoseGoal(tuple((self.tcp_pose[:3, 3] + by_m).tolist())),))
            self._add(self._leg(name, goal, self._next.around))

    def feel(self, by_m: float) -> None:
        """Go straight down by a touch."""
        self._next = replace(self._next, around=replace(self._next.around, touching=DOWN, touched=None, handles=True))
        self.climb("touch", -by_m)

    def grip(self, move: FingerMove, target: SceneObject | None = None) -> None:
        """Move the fingers. A grasp takes `target`."""
        if self._is_rejected():
            return
        q, opening_m, conditions = np.array(self._next.start_rad), self._next.opening_m, self._conditions()
        verdict = judge_finger_move(self._envelope, q, opening_m or 0.0, move, conditions)
        self._steps.append(
            Grip(move, Planned(standing(self._arm.joint_names, q), verdict, conditions, (), self.tcp_pose))
        )
        around = after_finger_move(self._arm, q, opening_m, move, self._next.around, target)
        self._next = replace(self._next, opening_m=move.width_m, around=around)

    def planned(self) -> Planned:
        return whole(self._envelope, self._steps)

    def _leg(self, name: str, goal: Goal, around: Conditions) -> Leg:
        request = replace(self._next, goal=goal, around=around)
        try:
            return Leg(name, request, self._plan(request))
        except PlanningError as error:
            raise PlanningError(f"step {len(self._steps) + 1} ({name}): {error.why}") from error

    def _add(self, leg: Leg) -> None:
        planned, around = leg.planned, self._next.around
        if leg.request.around != around:  # the verdict must be on the load and the objects as they are
            conditions = replace(planned.conditions, held=around.held, objects=around.objects)
            verdict = self._envelope.judge(planned.trajectory, conditions)
            leg = Leg(
                leg.name, replace(leg.request, around=around), replace(planned, verdict=verdict, conditions=conditions)
            )
        self._steps.append(leg)
        end_rad = tuple(planned.trajectory.positions_rad[-1].tolist())
        self._next = replace(self._next, start_rad=end_rad, around=after_leg(around))

    def _arch(self, goal: PoseGoal, by_m: float) -> LineGoal:
        """Up, across and down, turning the hand only on the way across."""
        (x, y, z), (to_x, to_y, to_z) = self.tcp_pose[:3, 3].tolist(), goal.position_m
        top_m = max(z, to_z) + by_m
        return LineGoal((PoseGoal((x, y, top_m)), PoseGoal((to_x, to_y, top_m), goal.xyzw), goal), _ARCH_BLEND_M)

    def _with_slack(self, around: Conditions) -> Conditions:
        """The same, with boxes that hold the load wherever it may hang, and a pushed object wherever it may end."""
        objects = (
            replace(each, size_m=tuple(m + 2 * _PUSH_ERROR_M for m in each.size_m), shapes=())
            if each.name == self.pushed
            else each
            for each in around.objects
        )
        around = replace(around, objects=tuple(objects))
        if (held := around.held) is None or self.sag_m < _NOTABLE_SAG_M:
            return around
        down_m = -self.sag_m * self.tcp_pose[2, :3]
        size_m = held.size_m + np.abs(down_m @ rotation_matrix(held.xyzw))
        position_m = tuple((held.position_m + down_m / 2).tolist())
        return replace(around, held=replace(held, position_m=position_m, size_m=tuple(size_m.tolist()), shapes=()))

    def _conditions(self) -> Conditions:
        return replace(self._next.around, opening_m=opening_span_m(self._arm, self._next.opening_m))

    def _is_rejected(self) -> bool:
        return bool(self._steps) and self._steps[-1].planned.verdict.rejected


def breaks(planned: Planned, *codes: str) -> bool:
    return any(found.code in codes for found in planned.verdict.violations)


def concerns(planned: Planned) -> set[str]:
    """The rules that a plan breaks, leaving aside its size, which a job covers and a search can seldom help."""
    return {found.code for found in planned.verdict.violations} - _ONLY_LARGE


def _is_poor(planned: Planned) -> bool:
    """Whether another way is worth a search. None avoids an escape or a drop."""
    return bool(concerns(planned) - {"ESCAPE", "DROP"}) or planned.verdict.max_joint_travel_rad > _ROUNDABOUT_RAD


def best_of(tries: Iterable[Callable[[], Planned]]) -> Planned | None:
    """The first direct plan without concerns, or else the best. Of rejected ones, that is one that is only too large.

    None if there was nothing to try. Raises the first `PlanningError` if no try gave a plan.
    """
    plans, errors = list[Planned](), []
    for attempt in islice(tries, _MOST_TRIES):
        try:
            plans.append(attempt())
        except PlanningError as error:
            errors.append(error)
            continue
        if not _is_poor(plans[-1]):
            return plans[-1]
        if sum(not each.verdict.rejected for each in plans) == _TRIES_TO_SPARE_AN_APPROVAL:
            break
    if errors and not plans:
        raise errors[0]
    accepted = [each for each in plans if not each.verdict.rejected]
    if accepted:
        return min(accepted, key=lambda each: (len(concerns(each)), each.verdict.max_joint_travel_rad))
    return min(plans, key=lambda each: concerns(each) != {"STEP_TOO_LARGE"}, default=None)


def whole(envelope: Envelope, steps: Sequence[Leg | Grip]) -> Planned:
    """Some steps as one plan, with one path and one verdict."""
    parts = [step.planned for step in steps]
    judged = [Step(step.name, step.planned.trajectory, step.planned.conditions, step.planned.verdict) for step in steps]
    notes = [f"Step {n} ({step.name}): {note}" for n, step in enumerate(steps, start=1) for note in step.planned.notes]
    story = "steps: " + ", ".join(step.name for step in steps)
    trajectory, verdict = combine(envelope, judged)
    return Planned(trajectory, verdict, parts[0].conditions, (story, *notes), parts[-1].final_tcp_pose, tuple(steps))
