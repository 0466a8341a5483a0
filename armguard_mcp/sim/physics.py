"""MuJoCo, stepping the arm, its fingers and the loose objects. No other module imports it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix, quaternion_xyzw
from armguard_mcp.sim.dynamics import Dynamics, Servo
from armguard_mcp.sim.mjcf import Mjcf, Part
from armguard_mcp.sim.springs import Contacts, Springs
from armguard_mcp.sim.things import Motion, Obstacle, Thing

_WIDTH_STEP_M = 1e-5
_ROUNDING_RADPS = 1e-9

# Left to itself, MuJoCo writes its warnings to a file and to standard output, which may be an MCP client's.
mujoco.set_mju_user_warning(logging.getLogger(__name__).warning)


class Load(NamedTuple):
    """The true force of something on a link or on the held object, in the base frame.

    Attributes:
        moment_nm: About the base frame's origin.
        side: The finger's side if this is on its pad, else 0.
    """

    ours: Part
    other: Part
    force_n: list[float]
    moment_nm: list[float]
    depth_m: float
    side: int


class Physics:
    """One model and its state. When the cell's contents change, `rebuild` carries the state over to a new model.

    Attributes:
        loads, torques_nm: What contact did to the arm in the last step, by link and by joint.
        opening_n: The force with which contact would open the fingers, which is that on each pad in a grasp.
    """

    def __init__(self, arm: Arm, servos: Sequence[Servo], dynamics: Dynamics) -> None:
        self._arm = arm
        self._servos = servos
        self._dynamics = dynamics
        self._count = len(servos)
        self._gains = [(servo.stiffness_nm_per_rad, servo.damping_nms_per_rad) for servo in servos]
        self._data: Any = None
        self._loose: dict[Thing, tuple[Array, Array]] = {}
        self._unloaded = [0.0] * self._count
        self.contacts = Contacts()
        self.loads: list[Load] = []
        self.torques_nm = self._unloaded
        self.opening_n = 0.0

    def rebuild(
        self, things: Sequence[Thing], obstacles: Mapping[str, Obstacle], other_joints: Mapping[str, float]
    ) -> None:
        mjcf = Mjcf(self._arm, self._servos, other_joints)
        mjcf.add_surroundings(things, obstacles)
        before, old = self._loose, self._data
        self._model = model = mujoco.MjModel.from_xml_string(mjcf.text())
        self._data = data = mujoco.MjData(model)
        count, fingers = self._count, len(mjcf.finger_joints)
        self._option, self._controls, self._applied = model.opt, data.ctrl, data.qfrc_applied[:count]
        self._positions, self._velocities, self._efforts = data.qpos[:count], data.qvel[:count], data.actuator_force
        self._positions[:], self._velocities[:] = self._dynamics.positions_rad, self._dynamics.velocities_radps
        self._fingers = np.s_[count : count + fingers]
        self._finger_positions, self._finger_velocities = data.qpos[self._fingers], data.qvel[self._fingers]
        order = sorted(range(fingers), key=lambda index: model.joint(f"finger {index}").id)
        self._finger_names, self._width_m = [mjcf.finger_joints[index].name for index in order], -1.0
        loose = [thing for thing in things if not thing.entry.fixed]
        states = data.qpos[count + fingers :].reshape(-1, 7), data.qvel[count + fingers :].reshape(-1, 6)
        self._loose, self._asleep = dict(zip(loose, zip(*states, strict=True), strict=True)), data.tree_asleep[1:]
        for thing in before.keys() & self._loose.keys():
            self._loose[thing][0][:], self._loose[thing][1][:] = before[thing]
        if old is not None:
            self._positions[:], self._controls[:], self._applied[:] = (
                old.qpos[:count],
                old.ctrl,
                old.qfrc_applied[:count],
            )
        parts = [mjcf.parts[int(index)] for index in model.geom_user[:, 0]]
        self._hand = data.body(f"body {count}")
        self._springs = Springs(data, parts, count, self._hand.xmat.reshape(3, 3))
        self._jacobian = np.zeros((6, model.nv))

    def command(self, wanted_rad: Sequence[float], wanted_radps: Sequence[float]) -> None:
        """Give the controller's setpoint. The model has the other half of its law, which is on the measured state."""
        terms = zip(self._gains, wanted_rad, wanted_radps, strict=True)
        self._controls[:] = [stiffness * angle + damping * speed for (stiffness, damping), angle, speed in terms]

    def apply(self, torques_nm: Array) -> None:
        """Let these act on the joints from now on, beside contact."""
        self._applied[:] = torques_nm

    def place(self, positions_rad: Sequence[float]) -> None:
        """Put the arm there at rest, with what it holds."""
        dynamics = self._dynamics
        for thing, (place, velocity) in self._loose.items():
            if thing.held:
                move = self._arm.tcp_pose(positions_rad) @ inverse_pose(self._arm.tcp_pose(self._positions))
                pose = move @ _pose_of(place.tolist())
                place[:3], place[3:], velocity[:] = pose[:3, 3], quaternion_xyzw(pose)[[3, 0, 1, 2]], 0.0
        self._positions[:], self._velocities[:] = positions_rad, 0.0
        dynamics.positions_rad, dynamics.velocities_radps = list(positions_rad), [0.0] * self._count

    def halt(self) -> None:
        """Take away what little speed is left."""
        self._data.qvel[:] = 0.0
        self._dynamics.velocities_radps = [0.0] * self._count

    def step(self, step_s: float, width_m: float) -> None:
        self._prepare(step_s, width_m)
        mujoco.mj_step2(self._model, self._data)
        self._read_loads()
        dynamics, velocities_radps = self._dynamics, self._velocities.tolist()
        dynamics.efforts_nm = self._efforts.tolist()
        if max(map(abs, velocities_radps)) < _ROUNDING_RADPS:  # friction holds every joint
            self._positions[:], self._velocities[:] = dynamics.positions_rad, 0.0
            dynamics.velocities_radps = [0.0] * self._count
            return
        dynamics.positions_rad, dynamics.velocities_radps = self._positions.tolist(), velocities_radps
        for thing in {load.other.thing for load in self.loads if load.side}:
            if thing and thing.held:
                self._bend_step(*self._loose[thing], step_s)

    def solve(self, step_s: float, width_m: float) -> None:
        """Find the forces that a step would, and move nothing."""
        self._prepare(step_s, width_m)
        for stage in (mujoco.mj_fwdActuation, mujoco.mj_fwdAcceleration, mujoco.mj_fwdConstraint):
            stage(self._model, self._data)
        self._read_loads()

    def motions(self) -> dict[Thing, Motion]:
        """Of each loose object that is awake. MuJoCo leaves those at rest out of its steps."""
        found = {}
        for (thing, (place, velocity)), asleep in zip(self._loose.items(), self._asleep.tolist(), strict=True):
            if asleep < 0:
                speeds = [abs(each) for each in velocity.tolist()]
                found[thing] = Motion(_pose_of(place.tolist()), max(speeds[:3]) + thing.radius_m * max(speeds[3:]))
        return found

    def _prepare(self, step_s: float, width_m: float) -> None:
        model, data = self._model, self._data
        if width_m != self._width_m:
            self._width_m, self._opened = width_m, self._fingers_at(width_m)
            nearby_m = width_m + (_WIDTH_STEP_M if width_m < (self._arm.max_opening_m or 0) / 2 else -_WIDTH_STEP_M)
            self._gearing = (self._fingers_at(nearby_m) - self._opened) / (nearby_m - width_m)
        self._finger_positions[:], self._finger_velocities[:] = self._opened, 0.0
        self._option.timestep = step_s
        mujoco.mj_step1(model, data)
        self.contacts = self._springs.find()
        if self.contacts.meetings:
            self._springs.tune(self.contacts, step_s)
            mujoco.mj_makeConstraint(model, data)
            mujoco.mj_island(model, data)
            mujoco.mj_projectConstraint(model, data)
            mujoco.mj_referenceConstraint(model, data)
            self._springs.part_slip_from_pressure()

    def _bend_step(self, place: Array, velocity: Array, step_s: float) -> None:
        """Give a held object the curve of the hand's step.

        Friction matches their velocities, but the object then steps along a line and the hand along an arc. Left so,
        it would creep outward by millimetres in a few moves. True slip, which is a difference of velocity, remains.
        """
        model, data, hand, jacobian = self._model, self._data, self._hand, self._jacobian
        start_m, back, turn, arm_m = place[:3] - step_s * velocity[:3], np.empty(4), np.empty(4), np.empty(3)
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], start_m, hand.id)
        twist, lever_m = jacobian @ data.qvel, start_m - hand.xpos
        mujoco.mju_negQuat(back, hand.xquat)
        mujoco.mj_kinematics(model, data)
        mujoco.mju_mulQuat(turn, hand.xquat, back)
        mujoco.mju_rotVecQuat(arm_m, lever_m, turn)
        place[:3] += hand.xpos + arm_m - start_m - step_s * twist[:3]
        mujoco.mju_quatIntegrate(turn, twist[3:], -step_s)
        mujoco.mju_mulQuat(place[3:], turn, place[3:].copy())

    def _fingers_at(self, width_m: float) -> Array:
        positions = self._arm.finger_positions(width_m)
        return np.array([positions[name] for name in self._finger_names])

    def _read_loads(self) -> None:
        if not self.contacts.meetings:
            self.loads, self.torques_nm, self.opening_n = [], self._unloaded, 0.0
            return
        data, contact, count = self._data, self._data.contact, self._count
        solved = data.efc_force
        # The first rows are the joints' own friction, which lies behind the torque sensors.
        self.torques_nm = (data.qfrc_constraint[:count] - solved[:count]).tolist()
        self.opening_n = float(data.qfrc_constraint[self._fingers] @ self._gearing)
        forces, rows, sizes = solved.tolist(), contact.efc_address.tolist(), contact.dim.tolist()
        frames, places_m, self.loads = contact.frame.tolist(), contact.pos.tolist(), []
        for (_, side, other), points in self.contacts.meetings.items():
            loads: dict[Part, Load] = {}
            for number, sign, depth_m, ours, _ in sorted(points, key=lambda point: -point.depth_m):
                if ours not in loads:
                    loads[ours] = Load(ours, other, [0.0] * 3, [0.0] * 3, depth_m, side)
                row, (px, py, pz), (nx, ny, nz, ux, uy, uz, vx, vy, vz) = rows[number], places_m[number], frames[number]
                (n, u, v), spin = forces[row : row + 3], forces[row + 3] if sizes[number] > 3 else 0.0
                x, y, z = n * nx + u * ux + v * vx, n * ny + u * uy + v * vy, n * nz + u * uz + v * vz
                force, moment = loads[ours].force_n, loads[ours].moment_nm
                force[:] = force[0] + sign * x, force[1] + sign * y, force[2] + sign * z
                moment[0] += sign * (py * z - pz * y + spin * nx)
                moment[1] += sign * (pz * x - px * z + spin * ny)
                moment[2] += sign * (px * y - py * x + spin * nz)
            self.loads += loads.values()


def _pose_of(place: list[float]) -> Array:
    return pose_matrix(place[:3], (*place[4:], place[3]))
