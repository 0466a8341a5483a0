"""Endless joints. Some drivers, such as Kinova's, wrap them at ±π, and the guard needs an angle that never jumps."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import ModelError, load_urdf, parse_urdf
from armguard_mcp.policy import Policy

# Drivers wrap in single precision.
_WRAPPED_WITHIN_RAD = math.pi + 1e-3


class EndlessJoints:
    """Counts the whole turns between the driver's angles and the guard's. Only the guard's thread may call it.

    Args:
        description: Gives the robot's own URDF, once that has been heard.
    """

    def __init__(self, policy: Policy, description: Callable[[], str | None]) -> None:
        self._robot, self._description = policy.robot, description
        self._read: str | None = None
        self._indices: list[int] = []
        self._reported: JointSample | None = None
        self._counted: JointSample | None = None
        if self._robot.urdf:
            self._find(None)

    def unwrapped(self, reported: JointSample | None) -> JointSample | None:
        """Return the driver's sample with each endless joint in the turn that is nearest to where it last was."""
        if not self._robot.urdf and (xml := self._description()) is not self._read:
            self._find(xml)
        if reported is None or not self._indices:
            return reported
        if reported is not self._reported:
            positions_rad = list(reported.positions_rad)
            for index in self._indices:
                angle_rad = positions_rad[index]
                near_rad = self._counted.positions_rad[index] if self._counted else self._first_rad(index, angle_rad)
                positions_rad[index] = _nearest_turn(angle_rad, near_rad)
            self._reported, self._counted = reported, replace(reported, positions_rad=tuple(positions_rad))
        return self._counted

    def for_the_driver(self, trajectory: Trajectory) -> Trajectory:
        """Return the same motion, starting in the turn that the driver last reported.

        The trajectory controller passes its points on as they are. A driver that does not wrap would take a start in
        another turn as an order to spin there at once.
        """
        if self._reported is None:
            return trajectory
        shifts_rad, start_rad = np.zeros(len(trajectory.joint_names)), trajectory.positions_rad[0]
        for index in self._indices:
            shifts_rad[index] = math.tau * round((self._reported.positions_rad[index] - start_rad[index]) / math.tau)
        return replace(trajectory, positions_rad=trajectory.positions_rad + shifts_rad)

    def _first_rad(self, index: int, angle_rad: float) -> float:
        """An angle within ±π may have been wrapped, and then tells no turn. It is taken to be the one nearest home."""
        limits = self._robot.joint_limits[self._robot.joint_names[index]]
        homeward_rad = _nearest_turn(angle_rad, self._robot.home_joint_positions[index])
        is_likely = abs(angle_rad) <= _WRAPPED_WITHIN_RAD and limits.min <= homeward_rad <= limits.max
        return homeward_rad if is_likely else angle_rad

    def _find(self, xml: str | None) -> None:
        self._read = xml
        try:
            joints = (load_urdf(self._robot.urdf) if self._robot.urdf else parse_urdf(xml or "")).joints
        except ModelError:  # configuring the guard reports it
            return
        names = self._robot.joint_names
        self._indices = [i for i, name in enumerate(names) if name in joints and joints[name].kind == "continuous"]


def _nearest_turn(angle_rad: float, near_rad: float) -> float:
    return angle_rad + math.tau * round((near_rad - angle_rad) / math.tau)
