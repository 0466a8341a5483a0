"""What goes into the planner and what comes out. Everything here crosses a process boundary, so it pickles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from armguard_mcp.envelope import Conditions, Verdict
from armguard_mcp.envelope.certify import FingerMove, ProposedLeg
from armguard_mcp.errors import RobotError
from armguard_mcp.model.goals import Goal as Goal
from armguard_mcp.model.goals import JointGoal as JointGoal
from armguard_mcp.model.goals import LineGoal as LineGoal
from armguard_mcp.model.goals import PoseGoal as PoseGoal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from armguard_mcp.model.trajectory import Trajectory


@dataclass(frozen=True)
class PlanRequest:
    """One motion to plan.

    Attributes:
        start_rad: The measured posture.
        goal: Where to go.
        velocity_scaling: Share of the joint speed limits, already capped and multiplied by `speed_override`.
        acceleration_scaling: Share of the joint acceleration limits, likewise.
        speed_override: The operator's override, which also scales the TCP speed limit.
        opening_m: The measured finger width, if known.
        around: What the hand holds, the scene's objects, and any touch. The planner settles its other fields.
        fingers_still: The fingers will not move meanwhile, so no other opening need be clear.
        may_guess: A short plan may come back unjudged, for a caller that judges it and asks again if need be.
    """

    start_rad: tuple[float, ...]
    goal: Goal
    velocity_scaling: float
    acceleration_scaling: float
    speed_override: float = 1.0
    opening_m: float | None = None
    around: Conditions = Conditions()  # noqa: RUF009 (it is frozen)
    fingers_still: bool = False
    may_guess: bool = False


@dataclass(frozen=True)
class Planned:
    """A trajectory with the verdict that the planner got for it. That guides its search, and binds nobody.

    Attributes:
        trajectory: Exactly what was judged.
        verdict: The envelope's verdict.
        conditions: What the verdict relies on. If `opening_m` is set, the fingers must stay within it.
        notes: What the planner did that the caller did not ask for.
        final_tcp_pose: The 4x4 transform from the TCP to the base frame at the end.
        steps: For a pick or a place, its legs and gripper actions, a leg first. The trajectory and the verdict are
            then those of all the legs together, and the conditions those of the first.
        is_guess: It was not judged, and its verdict is empty.
    """

    trajectory: Trajectory
    verdict: Verdict
    conditions: Conditions
    notes: tuple[str, ...]
    final_tcp_pose: NDArray[np.float64]
    steps: tuple[Leg | Grip, ...] = ()
    is_guess: bool = False

    def proposal(self) -> list[ProposedLeg | FingerMove]:
        """What the guard takes of this plan, to certify it."""
        if not self.steps:
            return [self._as_leg("move")]
        return [step.move if isinstance(step, Grip) else step.planned._as_leg(step.name) for step in self.steps]

    def _as_leg(self, name: str) -> ProposedLeg:
        given = self.conditions
        feels = given.handles and given.touching is not None
        return ProposedLeg(name, self.trajectory, given.cartesian, given.opening_m is not None, feels)


@dataclass(frozen=True)
class Leg:
    """A step that moves the arm, from rest to rest."""

    name: str
    request: PlanRequest
    planned: Planned

    def to_same_end(self) -> PlanRequest:
        """The request for another way to the posture from which the next step starts."""
        return replace(self.request, goal=JointGoal(tuple(self.planned.trajectory.positions_rad[-1].tolist())))


@dataclass(frozen=True)
class Grip:
    """A step that moves the fingers, judged with the arm still: `planned` is a null move with the verdict on it."""

    move: FingerMove
    planned: Planned

    @property
    def name(self) -> str:
        return self.move.name


class PlanningError(RobotError):
    """There is no trajectory to judge: no IK solution, an infeasible straight line, or unusable planner output."""

    def __reduce__(self) -> tuple[type[PlanningError], tuple[str]]:
        # The default would rebuild from the prefixed text, and prefix it again.
        return type(self), (self.why,)
