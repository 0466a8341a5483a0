"""The policy's joint figures as arrays."""

import math

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.caps import JOINT_HEADROOM, Caps
from armguard_mcp.policy import Policy

# Any motion at this scaling takes far too long already, and slower ones would overflow.
_LEAST_SCALING = 1e-12
# Goals keep this far inside a bound that they are pushed against.
_SPARE_RAD = 0.02


class Limits:
    """Where the joints may go, how far in one plan, and how fast."""

    def __init__(self, policy: Policy, arm: Arm) -> None:
        joints = [policy.robot.joint_limits[name] for name in arm.joint_names]
        motion = policy.motion
        self.arm = arm
        self.home_rad: Array = np.array(policy.robot.home_joint_positions)
        self.lower_rad: Array = np.array([joint.min for joint in joints])
        self.upper_rad: Array = np.array([joint.max for joint in joints])
        self.margin_rad = motion.joint_limit_margin_rad
        inset_rad = np.minimum(self.margin_rad + _SPARE_RAD, (self.upper_rad - self.lower_rad) / 2)
        self.inner_lower_rad: Array = self.lower_rad + inset_rad
        self.inner_upper_rad: Array = self.upper_rad - inset_rad
        self.travel_rad = motion.max_joint_step_rad
        is_wrist = np.isin(arm.joint_names, motion.wrist_joints)
        self.soft_travel_rad = np.where(is_wrist, self.travel_rad, motion.soft_joint_step_rad or self.travel_rad)
        self.min_singular_value = policy.force.min_singular_value
        self.turn_tolerance_rad = policy.ros2.goal_orientation_tolerance_rad
        self._speed_radps = JOINT_HEADROOM * np.array([joint.max_velocity for joint in joints])
        self._acceleration_radps2 = JOINT_HEADROOM * np.array([joint.max_acceleration for joint in joints])

    def caps(
        self, envelope: Envelope, conditions: Conditions, velocity_scaling: float, acceleration_scaling: float
    ) -> Caps:
        """The speeds to aim for. The scalings already include the override."""
        return Caps(
            self.arm,
            self._speed_radps * max(velocity_scaling, _LEAST_SCALING),
            self._acceleration_radps2 * max(acceleration_scaling, _LEAST_SCALING),
            lambda q, velocities, least: envelope.speed_shares(q, velocities, conditions, least),
        )

    def within_travel(self, start: Array, travel_rad: Array | float = math.inf) -> Array:
        """The lower and upper bounds of postures clear of the limit margin and within `travel_rad` of `start`."""
        reach_rad = np.maximum(travel_rad - _SPARE_RAD, 0.9 * travel_rad)
        bounds_rad: Array = np.clip([start - reach_rad, start + reach_rad], self.inner_lower_rad, self.inner_upper_rad)
        return bounds_rad
