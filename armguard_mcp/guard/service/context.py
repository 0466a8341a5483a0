"""What a tool's handler is given."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from armguard_mcp.contract.tools import Tool
from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.manipulation.scene import SceneState
from armguard_mcp.guard.perception.shots import Shots
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.guard.service.rate_limits import RateLimits
from armguard_mcp.guard.service.recorder import Recorder
from armguard_mcp.guard.service.worker import Worker
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import PlanRequest
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted


class PlannerContact(NamedTuple):
    """A part of the robot, and what an outside planner finds it to touch. `is_judged`: the envelope knows that too."""

    part: str
    other: str
    is_judged: bool

    def __str__(self) -> str:
        return f"{quoted(self.part, 40)} touches {quoted(self.other, 60)}"


class Planner(Protocol):
    """A planner in another process, such as MoveIt. Whatever it returns is retimed where needed, and certified."""

    async def propose(self, arm: Arm, request: PlanRequest) -> Trajectory: ...

    async def contacts(self, arm: Arm, request: PlanRequest, postures_rad: Array) -> list[list[PlannerContact]]:
        """What each posture touches in the planner's scene, with the request's fingers and load."""


@dataclass
class LastResult:
    """How the last plan or skill ended."""

    text: str | None = None


@dataclass(frozen=True)
class Context:
    """`worker` plans, and is not trusted. `certifier` runs the envelope alone. `painter` makes pictures."""

    kernel: Kernel
    scene: SceneState
    tools: dict[str, Tool]
    rate_limits: RateLimits
    worker: Worker[Pipeline]
    certifier: Worker[Envelope]
    painter: Worker[Arm]
    planner: Planner | None
    recorder: Recorder
    last_result: LastResult = field(default_factory=LastResult)
    shots: Shots = field(default_factory=Shots)

    @property
    def policy(self) -> Policy:
        return self.kernel.policy

    @property
    def arm(self) -> Arm:
        """Refuses while the guard is unconfigured."""
        return self.kernel.mode.configured().arm

    def joints(self) -> JointSample:
        """Return joint states that are fresh enough for a query or a plan, or raise `RobotError`."""
        return self.kernel.observer.sensors.joints(self.policy.ros2.joint_state_max_age_s).require()

    def start_rad(self) -> tuple[float, ...]:
        """Return where a plan begins: where the arm is or, if a load makes it sag, where it is commanded to be."""
        measured_rad, scene = self.joints().positions_rad, self.scene
        is_loaded = scene.view()[2].held is not None
        return scene.setpoint.start_rad(measured_rad, self.kernel.plans.generation) if is_loaded else measured_rad
