"""All that the guard knows at one instant. Checks and monitors decide from this alone."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, Protocol, TypeVar

from armguard_mcp.envelope import Conditions
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Goal, GripperSample, JointSample, TorqueSample, WrenchSample

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Feed(Generic[T]):
    """A sensor's newest sample, and why it cannot be relied on, if it cannot."""

    sample: T | None
    problem: str | None

    @property
    def usable(self) -> T | None:
        return None if self.problem else self.sample

    def require(self) -> T:
        """Return the sample, or raise `RobotError` with the problem."""
        if self.problem or self.sample is None:
            raise RobotError(self.problem or "there is no sample")
        return self.sample


class HandState(Enum):
    EMPTY = auto()
    #: A grasp succeeded, and the fingers have not moved since.
    GRASPING = auto()
    #: The fingers stand where something stopped them. After a restart, no more is known of a grasp.
    BLOCKED = auto()
    #: They have closed further since, but are not shut. Something may still hang there.
    SLIPPED = auto()


@dataclass(frozen=True, slots=True)
class HandView:
    """`squeeze_n` is the last grasp's force. `unconfirmed_goal` did not answer its cancel, and may still run."""

    state: HandState
    fingers: Feed[GripperSample]
    squeeze_n: float
    unconfirmed_goal: Goal | None

    @property
    def opening_m(self) -> float | None:
        return sample.width_m if (sample := self.fingers.usable) else None


@dataclass(frozen=True, slots=True)
class SceneView:
    """How far the list of objects and the positions of other joints can be trusted.

    Attributes:
        problem: Why the list is not current.
        is_absent: There is no scene, so no object is known.
        unknown_joints: The joints that are not the arm's and have no fresh position.
        losses: Counts the times that a restart of the scene's server lost objects.
        last_lost: The names of those that the last one lost.
        has_octomap: The scene also has occupied space, which only MoveIt checks.
    """

    problem: str | None
    is_absent: bool
    unknown_joints: tuple[str, ...]
    losses: int
    last_lost: tuple[str, ...]
    has_octomap: bool = False


@dataclass(frozen=True, slots=True)
class Snapshot:
    """
    Attributes:
        joints_repeat: The joint states have long been the same. That may be right for an arm at rest.
        around: What the hand holds, the objects, the other joints and the operator's speed override.
        control_hazards: What else could command the arm, or why nothing would stop it if the guard died.
    """

    now_s: float
    joints: Feed[JointSample]
    joints_repeat: bool
    wrench: Feed[WrenchSample]
    torques: Feed[TorqueSample]
    hand: HandView
    scene: SceneView
    around: Conditions
    control_hazards: tuple[str, ...]
    watchdog_trips: int


class Surroundings(Protocol):
    """The hand and the scene, which `manipulation` keeps track of."""

    def update(self) -> None:
        """Take in the newest samples."""

    async def refresh(self) -> None:
        """Read the scene afresh. Raises `RobotError` if it does not answer."""

    def view(self) -> tuple[HandView, SceneView, Conditions]:
        """Say what is known, and change nothing."""
