"""Contact on a link behind the hand, from the change in the joints' torques.

Such a contact loads no joint further out, and has short levers on the others. A limit that is made for the hand's
long levers would let it press with several times the force.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.rotations import Array

# As shares of `force.joint_torque_noise_nm`: what still counts as no load on a joint, and a sensor's bias.
_QUIET = 0.2
_BIAS = 0.5
# A joint with less than this share of the greatest change is not taken to be loaded, so that its noise hides nothing.
_LOADED_SHARE = 0.2
# A contact that loads one of these is near enough to the hand for the wrench to measure it.
WRIST_JOINTS = 3
# How far from the TCP a force on the fingers, or the weight of a load, may act.
_BESIDE_M, _BESIDE_WITH_A_LOAD_M = 0.04, 0.1


class LinkLoad(NamedTuple):
    """The largest change at any joint and, if it is more than a contact within the limit can give, where and why."""

    size_nm: float
    excess: str | None = None


class Levers:
    """The arm at one posture. `unloaded` shows it touching nothing, with `held_n` on the hand, in base axes."""

    def __init__(
        self, envelope: Envelope, now: Snapshot, unloaded: Snapshot, held_n: Array | None, limit_n: float
    ) -> None:
        self._envelope, self._around, self._limit_n = envelope, now.around, limit_n
        self._noise_nm, arm = envelope.policy.force.joint_torque_noise_nm, envelope.arm
        self._posture_rad = now.joints.require().positions_rad
        self._weight_nm, self._expected_nm = np.zeros(len(arm.joint_names)), unloaded.torques.require().torques_nm
        if held_n is not None:
            postures_rad = np.array([self._posture_rad, unloaded.joints.require().positions_rad])
            linear, before = arm.jacobian(postures_rad)[:, :3]
            self._weight_nm = held_n[2] * linear[2]
            self._expected_nm = tuple((self._expected_nm + held_n @ (linear - before)).tolist())

    def load(self, torques_nm: tuple[float, ...]) -> LinkLoad:
        """Judge one sample. Most are within the noise, and cost no more than that test."""
        changes = [now - expected for now, expected in zip(torques_nm, self._expected_nm, strict=True)]
        if (size_nm := max(map(abs, changes))) <= self._noise_nm:
            return LinkLoad(size_nm)
        changes_nm, quiet_nm = np.array(changes), _QUIET * self._noise_nm
        # A load that was there before, and has gone, is no contact.
        sizes_nm = np.minimum(np.abs(changes_nm), np.abs(torques_nm - self._weight_nm) + _BIAS * self._noise_nm)
        body = 1 + int(np.flatnonzero(np.abs(changes_nm) > max(quiet_nm, _LOADED_SHARE * size_nm))[-1])
        if body > len(changes) - WRIST_JOINTS or self._is_on_the_hand(changes_nm, quiet_nm):
            return LinkLoad(float(sizes_nm.max()))
        limits_nm = np.maximum(self._limit_n * self._levers_m[body], self._noise_nm)
        joint, names = int((sizes_nm / limits_nm).argmax()), self._envelope.arm.joint_names
        excess = (
            f"something presses on the arm beyond {names[body - 1]}: the external torque at {names[joint]} changed by "
            f"{sizes_nm[joint]:.2f} N·m, over the {limits_nm[joint]:.3g} N·m allowed for a contact there"
        )
        return LinkLoad(float(sizes_nm.max()), excess if sizes_nm[joint] > limits_nm[joint] else None)

    def _is_on_the_hand(self, changes_nm: Array, quiet_nm: float) -> bool:
        """Whether a force at or near the TCP explains the torques. The wrench's limit covers that."""
        linear, inverse = self._tool_jacobian
        force_n, beside_m = changes_nm @ inverse, _BESIDE_WITH_A_LOAD_M if self._around.held else _BESIDE_M
        return bool(np.abs(changes_nm - force_n @ linear).max() <= quiet_nm + beside_m * np.linalg.norm(force_n))

    @cached_property
    def _tool_jacobian(self) -> tuple[Array, Array]:
        linear = self._envelope.arm.jacobian(self._posture_rad)[:3]
        return linear, np.linalg.pinv(linear)

    @cached_property
    def _levers_m(self) -> Array:
        """How far the core of each body gets from each joint's axis, as (bodies, joints)."""
        poses = self._envelope.arm.body_poses(self._posture_rad)
        levers_m, to_joints = np.zeros((len(poses), len(poses) - 1)), np.linalg.inv(poses[1:])[:, :2]
        for link in self._envelope.links(Conditions()):
            centres_m = poses[link.body] @ np.insert(link.spheres[:, :3], 3, 1.0, axis=1).T
            own_m = np.linalg.norm(to_joints @ centres_m, axis=1).max(axis=1)
            levers_m[link.body] = np.maximum(levers_m[link.body], own_m)
        return levers_m
