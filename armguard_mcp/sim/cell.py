"""The simulated cell: an arm, its hand, its controllers and what is around it. It moves only when it is advanced."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import gt
from pathlib import Path

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import Policy, check_against_robot
from armguard_mcp.sim.clock import Clock
from armguard_mcp.sim.controller_manager import ControllerManager
from armguard_mcp.sim.driver import FRANKA, Driver, driver_for
from armguard_mcp.sim.dynamics import Dynamics, servos_of
from armguard_mcp.sim.faults import Fault, Faults
from armguard_mcp.sim.goal import Result
from armguard_mcp.sim.hand import Hand
from armguard_mcp.sim.insertion import Insertion
from armguard_mcp.sim.other_joints import OtherJoints
from armguard_mcp.sim.physics import Physics
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.scene import TABLE_NAME, Scene, load_scene
from armguard_mcp.sim.scene_server import SceneServer
from armguard_mcp.sim.sensors import Sensors
from armguard_mcp.sim.surroundings import Push, Surroundings
from armguard_mcp.sim.things import AT_REST_MPS, TABLE, Things
from armguard_mcp.sim.trajectory_controller import TrajectoryController

STEP_S = 0.004
CONTACT_STEP_S = 0.001
STANDSTILL_RADPS = 0.01
_SPIKE_S = 0.02
# The cell is not stepped once everything has been slower than this, and than `AT_REST_MPS`, for so long.
_AT_REST_RADPS, _AT_REST_S = 0.0002, 0.02
_SHORTEST_STEP_S = 1e-4  # the solver is ill-conditioned below this
_SHORTEST_HOLDING_STEP_S = 0.0015  # a grasp makes a step six times as dear, so every other tick of 1 ms coasts
_OVERRUN_S = 0.0005  # a tick that is a little late gets one long step, not two
_BARE_TABLE = Scene()
_ABSURD_SETPOINT = 1000.0
# The spring may carry a joint this far past the URDF's range before the robot's own, wider limit trips.
_RANGE_SLACK_RAD = 0.03


class Cell:
    """Commands go to its parts: `controller`, `manager` and `hand`. `reset` replaces them, so keep none."""

    def __init__(
        self,
        arm: Arm,
        home_rad: Sequence[float],
        *,
        driver: Driver = FRANKA,
        scene: Scene = _BARE_TABLE,
        parked_joints: Mapping[str, float] | None = None,
        seed: int = 0,
        limit_n: float = math.inf,
        limit_nm: float = math.inf,
        physics: bool = True,
    ) -> None:
        """The limits change nothing in the cell: it only records the first wrench sample past them.

        Without `physics`, no mesh is read, and the cell takes only cancels until `add_physics` has returned.
        """
        self.arm = arm
        self.driver = driver
        self.clock = Clock()
        self._home_rad = tuple(home_rad)
        self.scene_server = SceneServer()
        self._scene = scene.objects
        self.lists_objects = scene.listed
        self._parked_joints = parked_joints or {}
        self._seed = seed
        self._limits = limit_n, limit_nm
        self._lowest_rad: list[float] = (self.arm.lower_rad - _RANGE_SLACK_RAD).tolist()
        self._highest_rad: list[float] = (self.arm.upper_rad + _RANGE_SLACK_RAD).tolist()
        self._fastest_radps: list[float] = self.arm.max_velocity_radps.tolist()
        self.has_physics = False
        self._build_driver()
        if physics:
            self.add_physics()

    @classmethod
    def for_policy(cls, policy: Policy, *, scene: Path | None = None, seed: int = 0, physics: bool = True) -> "Cell":
        """The policy's robot at its home: its URDF if it names one, else the bundled FR3. Likewise the scene."""
        robot = policy.robot
        urdf = load_urdf(robot.urdf or share_folder() / "urdf" / "fr3.urdf")
        return cls(
            check_against_robot(policy, urdf),
            robot.home_joint_positions,
            driver=driver_for(policy),
            scene=load_scene(scene),
            parked_joints=robot.parked_joints,
            seed=seed,
            limit_n=policy.force.max_contact_force_n,
            limit_nm=policy.force.max_contact_torque_nm,
            physics=physics,
        )

    def _build_driver(self) -> None:
        self.faults: Faults = {}
        self.record = Record(self.clock)
        self.dynamics = Dynamics(self._home_rad)
        self.controller = TrajectoryController(
            self.arm.joint_names, self.dynamics, self.clock, self.record, self.faults
        )
        self.manager = ControllerManager(self.driver, self.controller, self.record, self.faults)
        self.hand = Hand(self.arm.max_opening_m or 0.0, self.record, self.faults, self.arm.gripper)
        self.obstacles = {TABLE_NAME: TABLE}
        self.things = Things(self._scene, self.obstacles, self.record)
        self.scene_server.forgotten = set()
        self.other_joints = OtherJoints(self.arm, self._parked_joints)
        self.insertion = Insertion(self)

    def add_physics(self) -> None:
        """Read the robot's meshes, which can take seconds, and build what moves and senses."""
        is_franka = self.driver.is_franka
        self._physics = Physics(self.arm, servos_of(self.arm, stiff=not is_franka), self.dynamics)
        self.surroundings = Surroundings(
            self.arm, self.dynamics, self._physics, self.hand, self.things, self.record, feels_every_link=is_franka
        )
        self._rebuild()
        self._solve()
        self.sensors = Sensors(
            self.arm, self.driver, self.dynamics, self.surroundings, self.manager, self.record, self.faults, self._seed
        )
        self.sensors.limit_n, self.sensors.limit_nm = self._limits
        self.moving = False
        self.standstill = self.record.event("standstill")
        """The event of the arm's last coming to a standstill."""
        self._at_rest_s = 0.0 if self._scene else _AT_REST_S
        self._owed_s = 0.0
        self.has_physics = True

    def reset(self) -> None:
        """Abort every goal and start afresh, with an empty record. Time runs on."""
        self.faults.clear()
        self.insertion.end(Result("aborted", error="the cell was reset"))
        self.clock.flush()  # a delayed goal must not arrive in the fresh cell
        self.controller.abort("the cell was reset")
        self.hand.halt([])
        self._build_driver()
        self.add_physics()

    def listed_objects(self) -> list[SceneObject]:
        """Return the objects that the scene server knows, where they are now. Any thread may call this."""
        things, forgotten = list(self.things.by_name.values()), self.scene_server.forgotten
        return [thing.as_object() for thing in things if thing.entry.listed and thing.name not in forgotten]

    @property
    def idle(self) -> bool:
        """Whether nothing will change until the cell is commanded or disturbed."""
        at_rest = self._at_rest_s >= _AT_REST_S and self.controller.path is None and not self.clock.waiting
        return at_rest and not self.hand.busy and (self.things.held is None or self.hand.holding)

    @property
    def spiking(self) -> bool:
        """Whether a push is under way that is so short that a caller must take care to sample it."""
        return any(push.duration_s <= _SPIKE_S for push in self.surroundings.pushes)

    def advance(self, duration_s: float) -> None:
        """Let so much time pass, as fast as the CPU allows. While the cell is `idle`, that costs nothing."""
        while duration_s > 1e-9 and not self.idle:
            step_s = CONTACT_STEP_S if self.surroundings.near_contact else STEP_S
            step_s = duration_s if duration_s < step_s + _OVERRUN_S else step_s
            self._step(step_s)
            duration_s -= step_s
        self.clock.advance(duration_s)

    def settle(self, within_s: float = 60.0) -> None:
        """Advance until the cell is idle, or for this long if it never is."""
        until_s = self.clock.time_s + within_s
        while not self.idle and self.clock.time_s < until_s:
            self.advance(STEP_S)

    def delay(self, fault: Fault, call: Callable[[], None]) -> None:
        """Make the call now or, if that fault is on, after its delay."""
        if fault in self.faults:
            self.clock.later(self.faults[fault], call)
        else:
            call()

    def place(self, positions_rad: Sequence[float]) -> None:
        """Put the arm there at once, as if guided by hand. A running goal pulls it back."""
        self._physics.place(positions_rad)
        if self.controller.path is None:
            self.controller.hold()
        self.record.event("placed", positions_rad=list(positions_rad))
        self.disturbed()
        self.add_to_trace()

    def push(self, push: Push) -> None:
        pushes = self.surroundings.pushes

        def end() -> None:
            if push in pushes:
                pushes.remove(push)
                self.disturbed()

        self.record.event("push", wrench=push.wrench.tolist(), joint_torques_nm=push.joint_torques_nm.tolist())
        pushes.append(push)
        if math.isfinite(push.duration_s):
            self.clock.later(push.duration_s, end)
        self.disturbed()

    def rearranged(self) -> None:
        """Take up a change that was made to the obstacles, the set of objects or the other joints."""
        self._rebuild()
        self.disturbed()

    def disturbed(self) -> None:
        """Take up a change that was made to the pushes, the sensors or the faults."""
        self._at_rest_s = 0.0
        self._solve()
        self.sensors.refresh()

    def add_to_trace(self) -> None:
        self.record.add_to_trace(self.dynamics.positions_rad, self.hand.width_m, self.surroundings.forces)

    def _rebuild(self) -> None:
        self._physics.rebuild(list(self.things.by_name.values()), self.obstacles, self.other_joints.positions)

    def _command(self) -> None:
        controller = self.controller
        if not math.hypot(*controller.wanted_rad, *controller.wanted_radps) < _ABSURD_SETPOINT:  # true of NaN too
            self.manager.trip_reflex("invalid_command")
        if "mock_hardware" in self.faults:
            self._physics.command(self.dynamics.positions_rad, self.dynamics.velocities_radps)
        else:
            self._physics.command(controller.wanted_rad, controller.wanted_radps)

    def _solve(self) -> None:
        self._command()
        self._physics.solve(CONTACT_STEP_S, self.hand.width_m)
        self.surroundings.follow(0.0, math.inf)

    def _step(self, step_s: float) -> None:
        if not self._owed_s:
            self._command()
        self._owed_s += step_s
        if self._owed_s >= (_SHORTEST_HOLDING_STEP_S if self.things.held else _SHORTEST_STEP_S):
            self._step_physics(self._owed_s)
            self._owed_s = 0.0
        elif "mock_hardware" not in self.faults:
            self.dynamics.coast(step_s)
        self.clock.advance(step_s)
        self.controller.update_setpoint()
        self._watch_arm()
        self.add_to_trace()

    def _step_physics(self, step_s: float) -> None:
        controller, dynamics, physics, hand = self.controller, self.dynamics, self._physics, self.hand
        before_rad, before_m = dynamics.positions_rad, hand.width_m
        hand.step(step_s, physics.opening_n)
        physics.step(step_s, hand.width_m)
        if "mock_hardware" in self.faults:
            physics.place(before_rad)
        speeds_radps = list(map(abs, dynamics.velocities_radps))
        if self.surroundings.follow(step_s, step_s * sum(speeds_radps)):
            self.sensors.refresh()
        is_still = max(speeds_radps) < _AT_REST_RADPS and self.surroundings.fastest_mps < AT_REST_MPS
        is_left_alone = controller.path is None and hand.width_m == before_m
        self._at_rest_s = self._at_rest_s + step_s if is_still and is_left_alone else 0.0
        if self._at_rest_s >= _AT_REST_S:
            physics.halt()

    def _watch_arm(self) -> None:
        controller, dynamics = self.controller, self.dynamics
        controller.check_progress()
        if "mock_hardware" in self.faults and controller.path is None:
            controller.hold()  # so that the arm does not leap when the fault is cleared
        speeds_radps = list(map(abs, dynamics.velocities_radps))
        if self.moving != (max(speeds_radps) > STANDSTILL_RADPS):
            self.moving = not self.moving
            event = self.record.event("moving" if self.moving else "standstill")
            if not self.moving:
                self.standstill = event
        if (cause := self._reflex_cause(speeds_radps)) and self.manager.commanding:
            self.manager.trip_reflex(cause)

    def _reflex_cause(self, speeds_radps: list[float]) -> str | None:
        positions_rad = self.dynamics.positions_rad
        if any(map(gt, map(abs, self.sensors.in_tool), self.manager.wrench_thresholds)):
            return "cartesian_reflex"
        if any(map(gt, map(abs, self.surroundings.torques_nm), self.manager.joint_thresholds_nm)):
            return "joint_reflex"
        if any(map(gt, speeds_radps, self._fastest_radps)):
            return "joint_velocity_violation"
        if any(map(gt, positions_rad, self._highest_rad)) or any(map(gt, self._lowest_rad, positions_rad)):
            return "joint_position_limits_violation"
        return None
