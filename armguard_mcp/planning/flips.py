"""Names the joint that jumps between two points of another planner's straight line."""

import math
from itertools import pairwise

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import LineGoal, line_corners, point_text, pose_error
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.requests import PlanningError

# Between two points a joint may move this much, plus so much for each metre and each radian that the TCP moves.
_FLIP_RAD, _FLIP_RAD_PER_M, _FLIP_RAD_PER_RAD = 0.35, 10.0, 2.0


def refuse_flips(arm: Arm, goal: LineGoal, positions: Array) -> None:
    """Refuse points that jump between postures."""
    poses = arm.tcp_pose(positions)
    asked_turn_rad = max(math.hypot(*pose_error(a, b)[3:]) for a, b in pairwise(line_corners(goal, poses[0])))
    steps_rad = np.abs(np.diff(positions, axis=0))
    for index in np.flatnonzero(steps_rad.max(axis=1) > _FLIP_RAD):
        error = pose_error(poses[index], poses[index + 1])
        shift_m, joint = math.hypot(*error[:3]), int(steps_rad[index].argmax())
        turn_rad = min(math.hypot(*error[3:]), asked_turn_rad)
        if steps_rad[index, joint] > _FLIP_RAD + _FLIP_RAD_PER_M * shift_m + _FLIP_RAD_PER_RAD * turn_rad:
            raise PlanningError(
                f"infeasible straight line: {arm.joint_names[joint]} flips by {steps_rad[index, joint]:.3g} rad while "
                f"the TCP moves {shift_m * 1000:.1f} mm at {point_text(poses[index, :3, 3])}. End the line before "
                "that point, or start it from another posture"
            )
