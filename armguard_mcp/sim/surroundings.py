"""What acts on the arm: the true force on each link, and what its sensors can make of that."""

import math
from dataclasses import dataclass
from operator import add

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.sim.dynamics import Dynamics
from armguard_mcp.sim.hand import Hand
from armguard_mcp.sim.mjcf import Part
from armguard_mcp.sim.physics import Load, Physics
from armguard_mcp.sim.record import Forces, Record
from armguard_mcp.sim.things import Things

# The Jacobian is worked out afresh after this much travel of the joints, when free and when loaded.
_REFRESH_RAD, _LOADED_REFRESH_RAD = 0.02, 0.002
_SLIPPED_AFTER_S = 0.03


@dataclass(frozen=True, slots=True, eq=False)
class Push:
    """What acts on the arm: a wrench at the tool point in base axes, and joint torques that the wrench misses."""

    wrench: Array
    joint_torques_nm: Array
    duration_s: float


def _is_from_outside(load: Load) -> bool:
    ours, other = load.ours.thing, load.other.thing
    return (ours is None or ours.held) and not (other and other.held)


class Surroundings:
    """Follows the physics, step by step.

    Attributes:
        loads: The true contacts of the links and of the held object with anything but each other.
        forces: Their sums.
        torques_nm: What all loads and pushes do to each joint.
        wrench: What a perfect sensor of the arm's kind would say acts at the tool point, in base axes.
        fastest_mps: The speed of the fastest object.
    """

    def __init__(
        self,
        arm: Arm,
        dynamics: Dynamics,
        physics: Physics,
        hand: Hand,
        things: Things,
        record: Record,
        *,
        feels_every_link: bool,
    ) -> None:
        """Unless it `feels_every_link`, the wrench shows only what acts on the last one, as a wrist sensor does."""
        self._arm = arm
        self._dynamics = dynamics
        self._physics = physics
        self._hand = hand
        self._things = things
        self._record = record
        self._feels_every_link = feels_every_link
        self._travel_rad = math.inf
        self._met: set[str] = set()
        self._pusher = "falling"
        self._unpinched_s = 0.0
        self._was_loaded = False
        self.pushes: list[Push] = []
        self.loads: list[Load] = []
        self.forces = Forces({}, {})
        self.fastest_mps = 0.0
        self.near_contact = True

    @property
    def touching(self) -> list[str]:
        return sorted({load.other.name for load in self.loads if self._is_touch(load)})

    @property
    def all_loads(self) -> list[Load]:
        """`loads`, and those of the held object on the hand."""
        return self._physics.loads

    def follow(self, step_s: float, travel_rad: float) -> bool:
        """Take up a step, or with infinite travel any other change. Return whether the sensors have anything new."""
        physics, things = self._physics, self._things
        self._follow_grasp(step_s)
        self.loads = [load for load in physics.loads if _is_from_outside(load)]
        if self.loads or self.forces.on_links_n or self._met:
            self._account()
        motions = physics.motions()
        self.fastest_mps = max([motion.speed_mps for motion in motions.values()], default=0.0)
        if motions:
            gripping = self._hand.gripping
            closed_on = [load.other.thing for load in self.loads if load.other.thing and load.side and gripping]
            things.follow(motions, physics.contacts.supports, closed_on, self._pusher)
        elif not self.loads:
            self._pusher = "falling"
        self.near_contact = bool(physics.contacts.near) or len(motions) > bool(things.held)

        self._travel_rad += travel_rad
        is_loaded = bool(physics.loads or self.pushes)
        has_moved = self._travel_rad > (_LOADED_REFRESH_RAD if is_loaded else _REFRESH_RAD)
        if has_moved:
            self._follow_posture()
        is_new, self._was_loaded = has_moved or bool(physics.loads) or self._was_loaded, bool(physics.loads)
        if is_new:
            self.torques_nm: list[float] = list(map(add, physics.torques_nm, self._pushed_nm))
            self.wrench: Array = self._pushed + self._felt() if physics.loads else self._pushed
        return is_new

    def _follow_posture(self) -> None:
        self._travel_rad = 0.0
        self.body_poses = self._arm.body_poses(self._dynamics.positions_rad)
        self._tcp_pose, self.jacobian = self._arm.tcp_pose_and_jacobian_of(self.body_poses)
        self._estimator: Array | None = None
        self._pushed, torques_nm = np.zeros(6), np.zeros(len(self._arm.joint_names))
        for push in self.pushes:
            self._pushed += push.wrench
            torques_nm += push.wrench @ self.jacobian + push.joint_torques_nm
        self._pushed_nm: list[float] = torques_nm.tolist()
        self._physics.apply(torques_nm)

    def _felt(self) -> Array:
        if self._feels_every_link:  # like the robot, explain the joint torques as well as a wrench at the TCP can
            if self._estimator is None:
                self._estimator = np.linalg.solve(self.jacobian @ self.jacobian.T + 1e-9 * np.eye(6), self.jacobian)
            estimate: Array = self._estimator @ self._physics.torques_nm
            return estimate
        last = len(self._arm.joint_names)
        beyond = [load.force_n + load.moment_nm for load in self._physics.loads if load.ours.body == last]
        wrench: Array = np.reshape(beyond, (-1, 6)).sum(axis=0)
        (x, y, z), (a, b, c) = self._tcp_pose[:3, 3].tolist(), wrench[:3].tolist()
        wrench[3:] -= y * c - z * b, z * a - x * c, x * b - y * a
        return wrench

    def _follow_grasp(self, step_s: float) -> None:
        hand, things, contacts = self._hand, self._things, self._physics.contacts
        if not (hand.holding or things.held):
            return
        held, pinched = things.held, contacts.pinched
        if held is None:
            if pinched:
                things.hold(min(pinched, key=lambda part: part.name).thing)
            return
        self._unpinched_s = 0.0 if any(part.thing is held for part in pinched) else self._unpinched_s + step_s
        if self._unpinched_s > _SLIPPED_AFTER_S:
            hand.lose()
        if not hand.holding:
            self._unpinched_s = 0.0
            things.hold(None)
        elif held.lifted_from and all(part.name != held.lifted_from for part in contacts.near):
            held.lifted_from = None

    def _account(self) -> None:
        on_links_n: dict[str, list[float]] = {}
        by_others_n: dict[str, list[float]] = {}
        # A touch lasts until the two have parted, however it chatters.
        self._met &= {part.name for part in self._physics.contacts.near}
        for load in self.loads:
            if self._is_grip(load):
                continue
            for sums, name in ((on_links_n, load.ours.name), (by_others_n, load.other.name)):
                sums[name] = list(map(add, sums.get(name, (0.0, 0.0, 0.0)), load.force_n))
            if self._is_touch(load) and load.other.name not in self._met:
                self._met.add(load.other.name)
                self._pusher = self._role(load.ours)
                self._record.event("touched", name=load.other.name, link=load.ours.name)
        self.forces = Forces(on_links_n, by_others_n)
        self._record.add_forces(self.forces)

    def _is_grip(self, load: Load) -> bool:
        thing = load.other.thing
        return bool(load.side and thing and not thing.entry.fixed and (self._hand.gripping or thing.handled))

    def _is_touch(self, load: Load) -> bool:
        """A grasp is no touch, and nor is it one that the object still stands where it was grasped."""
        return not self._is_grip(load) and not (load.ours.thing and load.ours.thing.lifted_from == load.other.name)

    def _role(self, part: Part) -> str:
        if part.thing or part.name in self._arm.urdf.attached:
            return part.name
        return "finger" if part.side else "hand" if part.body == len(self._arm.joint_names) else "arm"
