"""External loads against their limits, and which motions yield to one. A positive load is the robot pushing."""

import math
from dataclasses import dataclass

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.safety.actions import Action, Kind, Move, MoveFingers, RunSkill
from armguard_mcp.guard.safety.levers import WRIST_JOINTS, Levers
from armguard_mcp.guard.safety.reasons import StopCode
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.payload import Payload
from armguard_mcp.model.rotations import Array

LINK_LOAD, LINK_SLACK_NM = "load behind the hand", 0.3
_PRESSING_WORK_J = 1e-4
# An arm that presses on something cannot get this far, though its wrist can.
_MOVED_ON_RAD = 0.15


@dataclass(frozen=True, slots=True)
class Load:
    """One measured load. Over its limit, an actuation may go on until the load rises `slack` above its lowest."""

    code: StopCode
    name: str
    unit: str
    value: float
    limit: float
    slack: float

    def __str__(self) -> str:
        return (
            f"the external {self.name} is {self.value:.0f} {self.unit}, over its limit of {self.limit:.3g} {self.unit}"
        )


def measure_loads(envelope: Envelope, action: Action, now: Snapshot) -> list[Load]:
    """Return the force, the torque and each joint's torque, with their limits for this action. Unknown reads as 0."""
    policy, names, wrench, torques = envelope.policy, envelope.arm.joint_names, now.wrench.usable, now.torques.usable
    force_n, torque_nm = (math.hypot(*wrench.force_n), math.hypot(*wrench.torque_nm)) if wrench else (0.0, 0.0)
    joints_nm = torques.torques_nm if torques else (0.0,) * len(names)
    return [
        Load(StopCode.FORCE_LIMIT, "force", "N", force_n, force_limit_n(envelope, action, now), 1.0),
        Load(StopCode.TORQUE_LIMIT, "torque", "N·m", torque_nm, policy.force.max_contact_torque_nm, 0.2),
        *(
            Load(StopCode.JOINT_TORQUE_LIMIT, f"torque at {name}", "N·m", abs(value), limit, 1.0)
            for name, value, limit in zip(names, joints_nm, _joint_limits_nm(envelope, action, now), strict=True)
        ),
    ]


def force_limit_n(envelope: Envelope, action: Action, now: Snapshot) -> float:
    """Return the limit for this action: a skill's own, that of a slow zone which it enters, or else the policy's."""
    policy, limit_n = envelope.policy, None
    if isinstance(action, RunSkill):
        limit_n = policy.skills[action.name].max_force_n
    elif isinstance(action, Move):
        limit_n = action.step.verdict.force_limit_n
    elif action.kind is Kind.CONTROLLER:  # the arm could go anywhere
        limit_n = min(filter(None, (zone.max_force_n for zone in policy.workspace.slow_zones)), default=None)
    elif joints := now.joints.usable:
        limit_n = envelope.force_limit_n(joints.positions_rad, now.around)
    return limit_n or policy.force.max_contact_force_n


def levers_at(envelope: Envelope, now: Snapshot, unloaded: Snapshot | None, limit_n: float) -> Levers | None:
    """Return what judges a contact behind the hand at this posture, if the joints and their torques are known."""
    if not (unloaded and now.joints.usable):
        return None
    force_n = force_in_base_n(envelope.arm, unloaded) if unloaded.around.held else None
    return Levers(envelope, now, unloaded, force_n, limit_n)


def overloads(envelope: Envelope, action: Action, now: Snapshot) -> list[Load]:
    """Return the loads that are over their limits."""
    return [load for load in measure_loads(envelope, action, now) if load.value > load.limit]


def unyielded_load(envelope: Envelope, action: Action, now: Snapshot) -> Load | None:
    """Return a load that is over its limit, and that this action is not sure to yield to all the way."""
    over = overloads(envelope, action, now)
    if not over or action.kind is Kind.MAINTENANCE or (isinstance(action, MoveFingers) and action.opens(now.hand)):
        return None
    if not isinstance(action, Move):
        return over[0]
    path_rad = action.step.trajectory.positions_rad
    return next((load for load in over if len(path_rad) > 1 and not _yields(envelope.arm, path_rad, load, now)), None)


def sensor_pose(arm: Arm, now: Snapshot) -> Array | None:
    """Return the pose of a usable wrench's frame in the base frame."""
    wrench, joints = now.wrench.usable, now.joints.sample
    return arm.frame_pose(wrench.frame_id, joints.positions_rad) if wrench and joints else None


def force_in_base_n(arm: Arm, now: Snapshot) -> Array | None:
    """Return the measured force along the base axes, if it can be told."""
    wrench, pose = now.wrench.usable, sensor_pose(arm, now)
    return None if wrench is None or pose is None else pose[:3, :3] @ wrench.force_n


class LoadHistory:
    """What one actuation hands on to the next, so that many small ones gain no more than a single large one.

    Attributes:
        lowest: For each load that is over its limit, by name, the lowest value at the start of an actuation.
        weight_n: The most that the arm has held up at the start of one, with what is in the hand now.
        unloaded: The start of the first one since the arm came here, or since what it holds changed.
    """

    def __init__(self) -> None:
        self.lowest: dict[str, float] = {}
        self.weight_n = 0.0
        self.unloaded: Snapshot | None = None
        self._held: Payload | None = None

    def begin(self, envelope: Envelope, action: Action, now: Snapshot) -> None:
        """Take in the start of an actuation."""
        lowest, over = {}, [(load.name, load.value, load.slack) for load in overloads(envelope, action, now)]
        self.unloaded = self._still_unloaded(now)
        levers = levers_at(envelope, now, self.unloaded, force_limit_n(envelope, action, now))
        if levers and now.torques.usable and (behind := levers.load(now.torques.usable.torques_nm)).excess:
            over.append((LINK_LOAD, behind.size_nm, LINK_SLACK_NM))
        for name, value, slack in over:
            before = self.lowest.get(name, math.inf)
            # Had the guard's own motion used up the allowance, it would have latched, and a human has reset since.
            lowest[name] = value if value > before + slack else min(before, value)
        held, force_n = now.around.held, force_in_base_n(envelope.arm, now)
        carried_n = self.weight_n if held and self._held and held.name == self._held.name else 0.0
        self.weight_n = max(carried_n, float(force_n[2])) if held and force_n is not None else carried_n
        self.lowest, self._held = lowest, held

    def _still_unloaded(self, now: Snapshot) -> Snapshot | None:
        before, joints = self.unloaded, now.joints.usable
        if not (joints and now.torques.usable):
            return None
        if before is None or before.hand.state is not now.hand.state:
            return now
        turned_rad = np.abs(np.subtract(joints.positions_rad, before.joints.require().positions_rad))
        return now if turned_rad[:-WRIST_JOINTS].max(initial=0.0) > _MOVED_ON_RAD else before


def _joint_limits_nm(envelope: Envelope, action: Action, now: Snapshot) -> list[float]:
    """Unless the policy sets them: the most that a wrench within the contact limits could load each joint."""
    arm, limits = envelope.arm, envelope.policy.force
    if limits.max_joint_torques_nm:
        return list(limits.max_joint_torques_nm)
    if isinstance(action, Move):
        postures_rad = action.step.trajectory.positions_rad
    elif now.joints.sample and action.kind is not Kind.CONTROLLER:
        postures_rad = np.array([now.joints.sample.positions_rad])
    else:  # the arm could go anywhere
        postures_rad = np.random.default_rng(0).uniform(arm.lower_rad, arm.upper_rad, (100, len(arm.joint_names)))
    levers_m = np.linalg.norm(arm.jacobian(postures_rad)[:, :3], axis=1).max(axis=0)
    limits_nm: list[float] = (limits.max_contact_force_n * levers_m + limits.max_contact_torque_nm).tolist()
    return limits_nm


def _yields(arm: Arm, path_rad: Array, load: Load, now: Snapshot) -> bool:
    """Whether the arm does negative work against the load along the whole path."""
    wrench, torques, pose = now.wrench.usable, now.torques.usable, sensor_pose(arm, now)
    if load.code is not StopCode.JOINT_TORQUE_LIMIT and wrench and pose is not None:
        force_n, lever_m = pose[:3, :3] @ wrench.force_n, pose[:3, 3] - arm.tcp_pose(path_rad[0])[:3, 3]
        at_tcp = np.concatenate([force_n, pose[:3, :3] @ wrench.torque_nm + np.cross(lever_m, force_n)])
        joints_nm = at_tcp @ arm.jacobian(path_rad[:-1])
    elif torques:
        joints_nm = np.array(torques.torques_nm)
    else:
        return False
    work_j = (joints_nm * np.diff(path_rad, axis=0)).sum(axis=1)
    return bool(work_j.sum() < 0 and work_j.clip(min=0).sum() < _PRESSING_WORK_J)
