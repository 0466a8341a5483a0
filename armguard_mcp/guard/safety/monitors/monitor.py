"""The shape of a monitor. It has no clock, and shares no state with others: it judges what it is shown."""

from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.safety.actions import Action
from armguard_mcp.guard.safety.course import Course
from armguard_mcp.guard.safety.ports import Outcome, TorqueSample, WrenchSample
from armguard_mcp.guard.safety.reasons import StopReason
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy

A = TypeVar("A", bound=Action)


@dataclass(frozen=True)
class Start:
    """How things stood as the actuation began. `LoadHistory` explains the rest."""

    snapshot: Snapshot
    lowest: dict[str, float] = field(default_factory=dict)
    weight_n: float = 0.0
    unloaded: Snapshot | None = None


@dataclass(frozen=True)
class Progress:
    """How far the actuation has come. The default is one that is about to be sent.

    Attributes:
        accepted: The server has taken the goal.
        outcome: What the server has said of it, `since_outcome_s` ago.
        at_rest: The arm has come to rest since that outcome.
        caller_silent_s: For how long the caller has not renewed its lease.
    """

    elapsed_s: float = 0.0
    accepted: bool = False
    outcome: Outcome | None = None
    since_outcome_s: float = 0.0
    at_rest: bool = False
    caller_silent_s: float = 0.0
    course: Course | None = None


class Monitor(Generic[A]):
    """One reason to stop. Each actuation gets new instances.

    Attributes:
        watches: What it protects, as the account of protection names it.
        vetoes: Its `check` also runs before the goal is sent, where a reason refuses the call.
        outlasts_the_goal: It goes on while the arm is being stopped, and between the steps of a plan.
    """

    watches: ClassVar[tuple[str, ...]] = ()
    vetoes: ClassVar[bool] = False
    outlasts_the_goal: ClassVar[bool] = False

    def __init__(self, envelope: Envelope, action: A, start: Start) -> None:
        self.envelope, self.policy, self.arm = envelope, envelope.policy, envelope.arm
        self.action, self.start = action, start

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        """Called on the loop, a hundred times a second."""
        return None

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        """Called for every sample, on the thread that receives it."""
        return None

    def on_joint_torques(self, sample: TorqueSample) -> StopReason | None:
        """Likewise."""
        return None

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        """Say what is not watched, and why. With no snapshot, that is what the policy alone gives up."""
        return {}
