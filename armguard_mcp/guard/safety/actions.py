"""Everything that the guard can make the robot do. Only a certified step carries a trajectory."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from armguard_mcp.envelope.certify import Step
from armguard_mcp.envelope.strokes import StrokeStep
from armguard_mcp.envelope.verdict import Stroke
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.ports import Goal, GripperCommand, Robot, Tolerances
from armguard_mcp.guard.safety.snapshot import HandState, HandView
from armguard_mcp.guard.safety.steering import Steering
from armguard_mcp.policy import Policy
from armguard_mcp.policy.schema import ApprovalKind
from armguard_mcp.policy.skills import Value


class Kind(StrEnum):
    """A row in the table of monitors."""

    MOTION = auto()
    TOUCH = auto()
    #: The part of a push or a slide that is in contact.
    STROKE = auto()
    SKILL = auto()
    GRIPPER = auto()
    #: A controller that the guard activated, other than the trajectory controller, is in command.
    CONTROLLER = auto()
    #: A controller switch, a change of thresholds or a recovery is under way.
    MAINTENANCE = auto()
    REST = auto()


@dataclass(frozen=True, kw_only=True)
class Action:
    """By itself it does nothing, and stands for rest. If it is a step of a `plan`, `number` counts from 1.

    `rested_rad` is where the arm came to rest under a load, if the controller still holds the start of this step.
    """

    plan: Plan | None = None
    number: int = 1
    rested_rad: tuple[float, ...] | None = None

    @property
    def kind(self) -> Kind:
        return Kind.REST

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Its own kind, and that of the other steps of its plan."""
        if not (self.plan and self.plan.certificate.has_steps):
            return (self.kind,)
        has_stroke = any(step.conditions.stroke for step in self.plan.certificate.steps)
        return Kind.MOTION, Kind.GRIPPER, *[Kind.STROKE] * has_stroke

    @property
    def step(self) -> Step:
        assert self.plan
        return self.plan.certificate.steps[self.number - 1]

    @property
    def moves_arm(self) -> bool:
        """Whether its goal moves the arm."""
        return self.kind in (Kind.MOTION, Kind.TOUCH, Kind.STROKE, Kind.SKILL)

    @property
    def needs_still_fingers(self) -> bool:
        """Only a plan that is clear at every opening lets another call move the fingers meanwhile."""
        return self.kind is Kind.SKILL or bool(self.plan and self.step.conditions.opening_m)

    def share_done(self, leg_share: float) -> float:
        """Return the call's progress, once this share of the action's own path is behind."""
        if self.plan is None or not (whole_s := self.plan.certificate.trajectory.duration_s):
            return 0.0
        before_s = sum(step.trajectory.duration_s for step in self.plan.certificate.steps[: self.number - 1])
        return (before_s + leg_share * self.step.trajectory.duration_s) / whole_s

    def send(self, robot: Robot, policy: Policy) -> Goal | None:
        """Send the goal, if there is anything to do."""
        return None

    def may_cancel(self, start: HandView, now: HandView) -> bool:
        """Whether a cancel is safe."""
        return True


@dataclass(frozen=True, kw_only=True)
class Move(Action):
    """One leg of a plan. For a touch, `series_baseline_n` is the force before the first of a series of touches."""

    plan: Plan
    series_baseline_n: tuple[float, ...] | None = None

    @property
    def kind(self) -> Kind:
        return Kind.TOUCH if self.step.conditions.touching else Kind.MOTION

    def longest_s(self, policy: Policy) -> float:
        """How long the arm may be commanded to move."""
        return self.step.trajectory.duration_s

    def send(self, robot: Robot, policy: Policy) -> Goal | None:
        trajectory = self.step.trajectory
        return robot.follow(trajectory, _tolerances(policy)) if trajectory.duration_s else None


@dataclass(frozen=True, kw_only=True)
class Press(Move):
    """A stroke, which is steered within the band of its step."""

    steering: Steering

    @property
    def kind(self) -> Kind:
        return Kind.STROKE

    @property
    def stroke(self) -> Stroke:
        assert self.step.conditions.stroke
        return self.step.conditions.stroke

    def longest_s(self, policy: Policy) -> float:
        """It feels its way in, and slows to hold its force."""
        return policy.motion.max_duration_s

    def send(self, robot: Robot, policy: Policy) -> Goal:
        assert isinstance(self.step, StrokeStep)
        return self.steering.start(self.step.band, robot, _tolerances(policy))


def _tolerances(policy: Policy) -> Tolerances:
    motion = policy.motion
    return Tolerances(motion.path_tolerance_rad, motion.goal_tolerance_rad, policy.ros2.goal_time_tolerance_s)


@dataclass(frozen=True, kw_only=True)
class MoveFingers(Action):
    """A gripper command.

    Attributes:
        probe_to_m: If set, a grasp is judged as it is, but sent as a plain move to this width.
        follows_probe: Such a move has just closed the fingers on something, which this grasp does not let go of.
    """

    command: GripperCommand
    probe_to_m: float | None = None
    follows_probe: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.GRIPPER

    @property
    def sent(self) -> GripperCommand:
        is_probe = self.probe_to_m is not None
        return GripperCommand("move", self.probe_to_m or 0.0, self.command.speed_mps) if is_probe else self.command

    def opens(self, hand: HandView) -> bool:
        return self.command.kind == "move" and self.command.width_m > (hand.opening_m or 0.0)

    def send(self, robot: Robot, policy: Policy) -> Goal:
        return robot.start_gripper(self.sent)

    def may_cancel(self, start: HandView, now: HandView) -> bool:
        """On a Franka Hand a cancel lets go, while a repeated grasp or a closing move would hold on."""
        if self.command.kind == "home" or self.opens(start):
            return True
        is_still_blocked = start.state is HandState.BLOCKED and now.state is HandState.BLOCKED
        return not (start.state is HandState.GRASPING or is_still_blocked)


@dataclass(frozen=True, kw_only=True)
class RunSkill(Action):
    """A skill of the policy, with its goal's fields by dotted name."""

    name: str
    fields: Mapping[str, Value]

    @property
    def kind(self) -> Kind:
        return Kind.SKILL

    def send(self, robot: Robot, policy: Policy) -> Goal:
        return robot.start_skill(self.name, self.fields)


@dataclass(frozen=True, kw_only=True)
class Reconfigure(Action):
    """A change to the controllers or the driver.

    Attributes:
        hands_over_to: The controllers that others can then command.
        needs_human: It undoes a halt that no call asked for, so it asks whatever the policy's approval mode.
    """

    approval_kinds: tuple[ApprovalKind, ...]
    hands_over_to: frozenset[str] = frozenset()
    needs_human: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.CONTROLLER if self.hands_over_to else Kind.MAINTENANCE
