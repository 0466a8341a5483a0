"""Builds a plan of several steps, each from where the last one ends, and judges them as one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.certify import (
    FingerMove,
    Step,
    after_finger_move,
    combine,
    judge_finger_move,
    opening_span_m,
)
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.rotations import Array, quaternion_xyzw
from armguard_mcp.model.trajectory import standing
from armguard_mcp.planning.requests import Goal, Grip, Leg, LineGoal, Planned, PlanningError, PlanRequest, PoseGoal


class Steps:
    """Once a step is rejected no more are added, since nothing that follows it could be judged."""

    def __init__(
        self, arm: Arm, envelope: Envelope, plan: Callable[[PlanRequest], Planned], request: PlanRequest
    ) -> None:
        self._arm, self._envelope, self._plan = arm, envelope, plan
        self._next = replace(request, fingers_still=True)
        self._steps: list[Leg | Grip] = []

    @property
    def tcp_pose(self) -> Array:
        """Where the steps so far end."""
        return self._arm.tcp_pose(self._next.start_rad)

    def is_in_the_open(self) -> bool:
        """Whether everything keeps the margin here, so that a leg may set out in any direction."""
        return bool(self._envelope.clear_postures(np.array(self._next.start_rad), self._conditions())[0])

    def travel(self, name: str, pose: Array) -> None:
        """Go to a pose, round obstacles if need be."""
        self._move(name, PoseGoal(tuple(pose[:3, 3].tolist()), tuple(quaternion_xyzw(pose).tolist())))

    def climb(self, name: str, by_m: float) -> None:
        """Go straight up, or down."""
        x, y, z = self.tcp_pose[:3, 3].tolist()
        self._move(name, LineGoal((PoseGoal((x, y, z + by_m)),)))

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

    def _move(self, name: str, goal: Goal) -> None:
        if self._is_rejected():
            return
        request = replace(self._next, goal=goal)
        try:
            planned = self._plan(request)
        except PlanningError as error:
            raise PlanningError(f"step {len(self._steps) + 1} ({name}): {error.why}") from error
        self._steps.append(Leg(name, request, planned))
        end_rad = tuple(planned.trajectory.positions_rad[-1].tolist())
        self._next = replace(request, start_rad=end_rad, around=replace(request.around, touched=None))

    def _conditions(self) -> Conditions:
        return replace(self._next.around, opening_m=opening_span_m(self._arm, self._next.opening_m))

    def _is_rejected(self) -> bool:
        return bool(self._steps) and self._steps[-1].planned.verdict.rejected


def whole(envelope: Envelope, steps: Sequence[Leg | Grip]) -> Planned:
    """Some steps as one plan, with one path and one verdict."""
    parts = [step.planned for step in steps]
    judged = [Step(step.name, step.planned.trajectory, step.planned.conditions, step.planned.verdict) for step in steps]
    notes = [f"Step {n} ({step.name}): {note}" for n, step in enumerate(steps, start=1) for note in step.planned.notes]
    story = "steps: " + ", ".join(step.name for step in steps)
    trajectory, verdict = combine(envelope, judged)
    return Planned(trajectory, verdict, parts[0].conditions, (story, *notes), parts[-1].final_tcp_pose, tuple(steps))
