"""What the guard needs from outside: a robot (the simulated cell, or ROS) and a watchdog.

Methods are called on the guard's asyncio loop unless they say otherwise. Plain methods never block. Coroutines have a
deadline of their own and raise `RobotError`, naming the endpoint, when it passes or the robot says no.
"""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.supervision import Supervision
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.model.objects import Attachment, SceneObject
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy.skills import Value

Floats = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class JointSample:
    """The arm's joints in the policy's order, all finite. `received_s` is by `Robot.now_s`; `stamp_s` the robot's."""

    positions_rad: Floats
    velocities_radps: Floats
    efforts_nm: Floats
    stamp_s: float
    received_s: float


@dataclass(frozen=True, slots=True)
class WrenchSample:
    """The external wrench, positive where the robot pushes. It may be blank, repeated or not finite."""

    frame_id: str
    force_n: Floats
    torque_nm: Floats
    stamp_s: float
    received_s: float


@dataclass(frozen=True, slots=True)
class TorqueSample:
    """External joint torques in the policy's order, as the driver sent them."""

    torques_nm: Floats
    stamp_s: float
    received_s: float


@dataclass(frozen=True, slots=True)
class GripperSample:
    width_m: float
    stamp_s: float
    received_s: float


@dataclass(frozen=True, slots=True)
class JointReading:
    """A joint that is not the arm's. `position` is finite, in radians or metres."""

    position: float
    received_s: float


@dataclass(frozen=True, slots=True)
class SceneListing:
    """The cell as its scene's server has it. `server` changes when, and only when, that restarts.

    Attributes:
        has_octomap: The server also knows occupied space, which is not among the objects.
    """

    objects: tuple[SceneObject, ...]
    server: str
    attached: tuple[Attachment, ...] = ()
    has_octomap: bool = False


class SceneBusy(RobotError):
    """The scene's server has not answered yet, but it lives, and no change to its scene is known to wait. Ask again."""


@dataclass(frozen=True, slots=True)
class Tolerances:
    """Limits that the controller itself enforces on every joint."""

    path_rad: float
    goal_rad: float
    goal_time_s: float


@dataclass(frozen=True, slots=True)
class GripperCommand:
    kind: Literal["move", "grasp", "home"]
    width_m: float = 0.0
    speed_mps: float = 0.0
    force_n: float = 0.0
    epsilon_inner_m: float = 0.0
    epsilon_outer_m: float = 0.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an action server said of a goal. It says nothing of what the robot did. A missed grasp has no `error`."""

    status: Literal["succeeded", "aborted", "canceled", "rejected"]
    error: str = ""


@dataclass(frozen=True, slots=True)
class Controller:
    name: str
    type: str
    state: str
    commanding: bool  # it can move this arm's joints, or is not known not to
    drives: frozenset[str] = frozenset()  # the controllers that it commands, in a chain


@dataclass(frozen=True, slots=True)
class CameraFrame:
    """A picture as sensor_msgs has it: raw rows of `step` bytes, or `encoding` "jpeg" or "png" with sizes of 0."""

    encoding: str
    width: int
    height: int
    step: int
    data: bytes
    stamp_s: float
    frame_id: str = ""


@dataclass(frozen=True, slots=True)
class Calibration:
    """The fields of sensor_msgs/CameraInfo. `roi` is its left, top, width and height."""

    width: int
    height: int
    k: Floats
    p: Floats
    distortion_model: str = "plumb_bob"
    d: Floats = ()
    binning: tuple[int, int] = (0, 0)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)


class Exposure(NamedTuple):
    """A picture, with its camera's calibration and the depth that is aligned to it. Text says why one is missing."""

    frame: CameraFrame
    calibration: Calibration | str
    depth: CameraFrame | str


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: list[str]
    topics: list[str]
    services: list[str]
    actions: list[str]


class Goal(Protocol):
    """A goal on its way to an action server. Its reply or its result may be lost, so `outcome` may never resolve."""

    @property
    def accepted(self) -> bool:
        """Whether the server has said that it took the goal."""

    @property
    def outcome(self) -> asyncio.Future[Outcome]: ...

    def cancel(self) -> None:
        """Cancel at once, from any thread, by an id chosen beforehand; and again if the goal is accepted later."""


class ContactListener(Protocol):
    """Called for every sample, on the thread that receives it."""

    def on_wrench(self, sample: WrenchSample) -> None: ...

    def on_joint_torques(self, sample: TorqueSample) -> None: ...


class Robot(Protocol):
    @property
    def backend(self) -> Literal["fake", "ros2"]: ...

    def now_s(self) -> float:
        """Read the steady clock that stamps every `received_s`, from any thread. Sensor and stop deadlines go by it.

        A simulated robot's clock stands still, as its world does, while the host stalls the process.
        """

    def description(self) -> str | None:
        """Return the robot's URDF, once it has been heard."""

    def missing(self, *, sensors: bool = True) -> list[str]:
        """Name each endpoint that the guard needs and that is not there yet. A reflex silences the `sensors`."""

    def conflicts(self) -> list[str]:
        """Name each reason that commands are unsafe now: a second trajectory server, wrench publisher or guard."""

    def joints(self) -> JointSample | None:
        """Return the newest valid sample of the driver's own topic. One that repeats a stamp is not newer."""

    def other_joints(self) -> Mapping[str, JointReading]:
        """Return the newest reading of each joint that is not the arm's, fingers too. A repeated stamp is not newer."""

    def gripper(self) -> GripperSample | None: ...

    def use_gripper(self, gripper: Gripper | None) -> None:
        """Take the mapping between widths and the gripper's joint, once the URDF is known."""

    def closes_fully(self) -> bool:
        """Whether a closing move may go on until it meets something, as `GripperCommand` does on a Franka Hand."""

    def listen(self, listener: ContactListener) -> None: ...

    def follow(self, trajectory: Trajectory, tolerances: Tolerances) -> Goal:
        """Send exactly this trajectory to the arm controller. Raises `RobotError` if there is no server."""

    def cancel_arm_goals(self) -> None:
        """Cancel every goal of the arm controller, whoever sent it, at once and from any thread."""

    def start_gripper(self, command: GripperCommand) -> Goal:
        """Raises `RobotError` if there is no server, or the gripper's interface cannot do this."""

    def skill_problem(self, name: str) -> str | None:
        """Say why the action of this skill of the policy cannot be sent a goal now, if it cannot."""

    def start_skill(self, name: str, fields: Mapping[str, Value]) -> Goal:
        """Send a goal with these fields, by dotted name. Raises `RobotError` if there is no server."""

    @property
    def arm_controller(self) -> str:
        """The name of the controller that `follow` talks to."""

    async def list_controllers(self) -> list[Controller]: ...

    async def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        """Switch strictly: all of it or, with `RobotError`, none."""

    def unsupported(self, feature: Literal["thresholds", "recovery"]) -> str | None:
        """Say why this robot cannot do that, or return None if it can."""

    async def set_collision_thresholds(self, force_n: float, torque_nm: float) -> None:
        """Set the robot's own Cartesian reflex thresholds. It only works while no controller commands the arm."""

    async def clear_reflex(self) -> None:
        """Recovery, step one: the driver's error recovery."""

    async def activate_hardware(self) -> None:
        """Recovery, step two. Step three is a controller switch."""

    async def camera_exposure(self, topic: str) -> Exposure:
        """Return one that was taken after this call began."""

    async def mounting(self, frame: str, links: Collection[str]) -> tuple[str, NDArray[np.float64]]:
        """Return the one of `links` that a frame is fixed to, and the frame's 4x4 pose in it."""

    async def external_transform(self, target_frame: str, source_frame: str) -> NDArray[np.float64]:
        """Return the 4x4 pose of the source in the target, for frames that the URDF lacks, if it is fresh."""

    async def scene(self) -> SceneListing | None:
        """List the cell's objects. Raises `RobotError` if a scene that is expected, or was once seen, cannot be read.

        None means that there is no scene: the policy says so, or it leaves that open and discovery has settled
        without finding one. The call waits for that.
        """

    def graph(self) -> Graph: ...


class Watchdog(Protocol):
    """The process that stops the arm if the guard cannot. An embedded run has none, as its arm dies with it."""

    def beat(self, supervision: Supervision) -> None: ...

    def watchdog_problem(self) -> str | None:
        """Say why the watchdog cannot be relied on now, if it cannot."""

    def trips(self) -> int:
        """Count the times that the watchdog has acted on this guard's silence."""
