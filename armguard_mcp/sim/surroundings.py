"""What touches the arm: the table, obstacles, pushes and, through `Handling`, the scene's objects.

The arm feels obstacles at its tool point, and at a cube around the hand and around each joint from the third on.
Contact is a spring with no friction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.sim.boxes import Box
from armguard_mcp.sim.hand import Hand
from armguard_mcp.sim.handling import FIRST_FEELING_BODY, JOINT_RADIUS_M, Handling
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.scene import TABLE_NAME, ObjectEntry
from armguard_mcp.sim.things import Things

MAX_STIFFNESS_N_PER_M = 50_000.0  # contact is integrated explicitly, and stays stable up to here
_REFRESH_RAD = 0.02
_HAND_RADIUS_M = 0.04


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A box along the base axes."""

    min_m: Sequence[float]
    max_m: Sequence[float]
    stiffness_n_per_m: float


TABLE = Obstacle((-0.5, -0.8, -0.2), (1.2, 0.8, 0.0), 10_000.0)


@dataclass(frozen=True, slots=True, eq=False)
class Push:
    """What acts on the arm: a wrench at the tool point in base axes, and joint torques that the wrench misses."""

    wrench: Array
    joint_torques_nm: Array
    duration_s: float


class _Feeler(NamedTuple):
    body: int
    point: Array  # homogeneous, in the body's frame
    radius_m: float


class Surroundings:
    """The load on the arm. It is worked out afresh only once the arm may have moved enough to change it."""

    def __init__(
        self,
        arm: Arm,
        positions_rad: Sequence[float],
        hand: Hand,
        scene: Sequence[ObjectEntry],
        record: Record,
        *,
        feels_every_link: bool,
    ) -> None:
        """Unless it `feels_every_link`, the wrench shows only what acts on the last one, as a wrist sensor does."""
        self._feels_every_link = feels_every_link
        self._arm = arm
        self._feelers = _feelers(arm, positions_rad)
        self._bodies = [feeler.body for feeler in self._feelers]
        self._points = np.array([feeler.point for feeler in self._feelers])[..., None]
        self._entered: dict[tuple[int, str], int] = {}
        self._free_travel_rad = 0.0
        self.obstacles = {TABLE_NAME: TABLE}
        self._fixtures = {TABLE_NAME: Box.between(TABLE.min_m, TABLE.max_m)}
        self.things = Things(scene, self._fixtures, record)
        self._handling = Handling(arm, hand, self.things, self._fixtures, record)
        self.tool = self._handling.tool
        self.pushes: list[Push] = []
        self.refresh(positions_rad)

    def set_obstacle(self, name: str, obstacle: Obstacle | None) -> None:
        """Add or replace an obstacle or, given None, remove it."""
        if obstacle:
            self.obstacles[name], self._fixtures[name] = obstacle, Box.between(obstacle.min_m, obstacle.max_m)
        else:
            del self.obstacles[name], self._fixtures[name]
        self.things.settle()

    def moved(self, travel_rad: float, positions_rad: Sequence[float]) -> bool:
        """Take note of the joints' summed travel, and say whether the load was worked out again."""
        self._free_travel_rad -= travel_rad
        if self._free_travel_rad < 0:
            self.refresh(positions_rad)
            return True
        return False

    def refresh(self, positions_rad: Sequence[float]) -> None:
        poses = self._arm.body_poses(positions_rad)
        self.tcp_pose, self.jacobian = self._arm.tcp_pose_and_jacobian_of(poses)
        self.body_poses = poses
        by_body, clearance_m = self._contact_torques(poses)
        loads, to_objects_m = self._handling.loads(poses)
        clearance_m = min(clearance_m, to_objects_m)
        for body, point_m, force_n in loads:
            joint_axes, levers = poses[1 : body + 1, :3, 2], point_m - poses[1 : body + 1, :3, 3]
            x, y, z = force_n.tolist()
            by_body[body, :body] += (joint_axes * (levers @ ((0, -z, y), (z, 0, -x), (-y, x, 0)))).sum(axis=1)
        self._free_travel_rad = min(_REFRESH_RAD, clearance_m / self._arm.reach_m)
        wrench, torques = np.zeros(6), by_body.sum(axis=0)
        if self._entered or loads:
            # Like the robot, explain the joint torques as well as a wrench at the tool point can.
            felt = torques if self._feels_every_link else by_body[-1]
            wrench = np.linalg.solve(self.jacobian @ self.jacobian.T + 1e-9 * np.eye(6), self.jacobian @ felt)
        for push in self.pushes:
            wrench += push.wrench
            torques += push.wrench @ self.jacobian + push.joint_torques_nm
        self.wrench: Array = wrench
        """On the arm, at the tool point, in base axes."""
        self.torques_nm: list[float] = torques.tolist()
        self.near_contact = clearance_m < 0.005

    @property
    def touching(self) -> list[str]:
        return sorted({name for _, name in self._entered} | self._handling.touching)

    def _contact_torques(self, poses: Array) -> tuple[Array, float]:
        """The joint torques that each body's contacts cause, and a bound on the clearance."""
        points = (poses[self._bodies] @ self._points)[:, :3, 0]
        by_body, clearance_m = np.zeros((len(poses), len(poses) - 1)), math.inf
        entered_before, self._entered = self._entered, {}
        for name, obstacle in self.obstacles.items():
            (x0, y0, z0), (x1, y1, z1) = obstacle.min_m, obstacle.max_m
            for index, (x, y, z) in enumerate(points.tolist()):
                body, _, radius_m = self._feelers[index]
                outside_m = [x0 - x, y0 - y, z0 - z, x - x1, y - y1, z - z1]
                # It is pushed back out through the face that it came in by, however thin the obstacle is.
                face = entered_before.get((index, name))
                if face is not None:
                    outside_m[face - 3] = -math.inf
                nearest_m = max(outside_m)
                clearance_m = min(clearance_m, max(nearest_m - radius_m, 0.0))
                if nearest_m >= radius_m:
                    continue
                face = self._entered[index, name] = outside_m.index(nearest_m) if face is None else face
                side, axis = divmod(face, 3)
                force_n = obstacle.stiffness_n_per_m * (radius_m - outside_m[face]) * (1 if side else -1)
                joint_axes, levers = poses[1 : body + 1, :3, 2], points[index] - poses[1 : body + 1, :3, 3]
                first, second = (axis + 1) % 3, (axis + 2) % 3
                arms_m = joint_axes[:, first] * levers[:, second] - joint_axes[:, second] * levers[:, first]
                by_body[body, :body] += force_n * arms_m
        return by_body, clearance_m


def _feelers(arm: Arm, positions_rad: Sequence[float]) -> list[_Feeler]:
    last, origin, tool = len(arm.joint_names), np.array([0.0, 0, 0, 1]), arm.tcp_offset[:, 3]
    padded = [_Feeler(body, origin, JOINT_RADIUS_M) for body in range(FIRST_FEELING_BODY, last + 1)]
    padded.append(_Feeler(last, (origin + tool) / 2, _HAND_RADIUS_M))
    poses = arm.body_poses(positions_rad)
    # Padding must not reach past the tool point, or it would touch first.
    apart = [f for f in padded if np.linalg.norm(poses[f.body] @ f.point - poses[last] @ tool) > 2 * f.radius_m]
    return [*apart, _Feeler(last, tool, 0.0)]
