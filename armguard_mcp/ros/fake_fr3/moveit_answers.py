"""Trajectories timed the way MoveIt times them, and spoiled the ways that its users have reported."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from moveit_msgs.msg import RobotTrajectory
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from armguard_mcp.model.rotations import Array
from armguard_mcp.ros.messages import duration

FAULTS = (
    "joint_flip",  # the last joint jumps by 1 rad halfway
    "partial",  # success, with 0.6 of a line
    "cut_corner",  # straight from the first posture to the last
    "zero_times",
    "one_point",  # only the start
    "residual_velocity",  # it ends at 0.00005 rad/s
    "moving_end",  # it ends at 0.2 rad/s
    "reordered_joints",
    "through_zone",  # the scene is ignored
    "failure",  # code 99999
    "hang",
    "flaky",  # that code, three times in four
    "slow",  # that code, after all the planning time
    "first_reply_lost",  # of the scene's service, after `restart_scene`
)
RESAMPLE_S = 0.1


def answer(names: Sequence[str], legs: list[Array], speeds: Array, accelerations: Array, fault: str) -> Any:
    """Time legs, each a row of postures, from rest to rest at these joint limits."""
    if fault == "cut_corner":
        legs = [np.array([legs[0][0], legs[-1][-1]])]
    motions = [_BangBang(leg, speeds, accelerations) for leg in legs if np.ptp(leg, axis=0).max() > 1e-9]
    ends_s = np.cumsum([0.0, *(motion.duration_s for motion in motions)])
    times_s = np.append(np.arange(0.0, ends_s[-1], RESAMPLE_S), ends_s[-1])  # the last step can be tiny
    states = np.zeros((len(times_s), 3, len(names)))
    states[:, 0] = legs[0][0]
    for motion, (start_s, end_s) in zip(motions, pairwise(ends_s), strict=True):
        for index in np.flatnonzero((times_s >= start_s) & (times_s <= end_s)):
            states[index] = motion.state(times_s[index] - start_s)
    match fault:
        case "joint_flip":
            states[len(states) // 2, 0, -1] += 1.0
        case "zero_times":
            times_s[:], states[:, 1:] = 0.0, 0.0
        case "one_point":
            times_s, states = times_s[:1], states[:1]
        case "residual_velocity":
            states[-1, 1] = 5e-5
        case "moving_end":
            states[-1, 1] = 0.2
        case "reordered_joints":
            names, states = names[::-1], states[..., ::-1]
    points = [
        JointTrajectoryPoint(positions=q, velocities=qd, accelerations=qdd, time_from_start=duration(time_s))
        for time_s, (q, qd, qdd) in zip(times_s.tolist(), states.tolist(), strict=True)
    ]
    return RobotTrajectory(joint_trajectory=JointTrajectory(joint_names=list(names), points=points))


class _BangBang:
    """Full acceleration, cruise and full braking along one leg, with no limit on jerk."""

    def __init__(self, leg: Array, speeds: Array, accelerations: Array) -> None:
        self._leg = leg
        self._marks = np.linspace(0.0, 1.0, len(leg))
        self._slopes = np.gradient(leg, self._marks, axis=0)
        steepest = np.abs(self._slopes).max(axis=0)
        self._push = 1 / float((steepest / accelerations).max())
        self._peak = min(1 / float((steepest / speeds).max()), math.sqrt(self._push))
        self.duration_s = 1 / self._peak + self._peak / self._push

    def state(self, time_s: float) -> Array:
        ramp_s, left_s = self._peak / self._push, max(self.duration_s - time_s, 0.0)
        if time_s < ramp_s:
            along, rate, push = self._push * time_s**2 / 2, self._push * time_s, self._push
        elif left_s < ramp_s:
            along, rate, push = 1 - self._push * left_s**2 / 2, self._push * left_s, -self._push
        else:
            along, rate, push = self._peak * (time_s - ramp_s / 2), self._peak, 0.0
        position, slope = (
            np.array([np.interp(along, self._marks, column) for column in table.T])
            for table in (self._leg, self._slopes)
        )
        return np.array([position, slope * rate, slope * push])
