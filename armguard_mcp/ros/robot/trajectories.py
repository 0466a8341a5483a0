"""Goals and results of joint_trajectory_controller."""

from typing import Any

from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from armguard_mcp.guard.safety.ports import Tolerances
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.ros.messages import duration

_CODES = {-1: "goal replaced or controller deactivated", -4: "path tolerance violated", -5: "goal tolerance violated"}


def trajectory_goal(trajectory: Trajectory, tolerances: Tolerances) -> Any:
    """Build the goal. Its stamp stays 0, "start now": any other makes the controller creep or jump."""
    names = list(trajectory.joint_names)
    columns = {
        "positions": trajectory.positions_rad,
        "velocities": trajectory.velocities_radps,
        "accelerations": trajectory.accelerations_radps2,
    }
    rows = {field: values.astype(float).tolist() for field, values in columns.items() if values is not None}
    points = [
        JointTrajectoryPoint(time_from_start=duration(time_s), **{field: rows[field][index] for field in rows})
        for index, time_s in enumerate(trajectory.times_s.tolist())
    ]
    return FollowJointTrajectory.Goal(
        trajectory=JointTrajectory(joint_names=names, points=points),
        path_tolerance=[JointTolerance(name=name, position=float(tolerances.path_rad)) for name in names],
        goal_tolerance=[JointTolerance(name=name, position=float(tolerances.goal_rad)) for name in names],
        goal_time_tolerance=duration(tolerances.goal_time_s),
    )


def trajectory_failure(result: Any) -> str | None:
    if result.error_code == FollowJointTrajectory.Result.SUCCESSFUL:
        return None
    return f"{result.error_string or _CODES.get(result.error_code, 'failed')} (code {result.error_code})"
