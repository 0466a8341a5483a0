"""What MoveIt is asked for, and how its answers are read."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np
from moveit_msgs.msg import (
    BoundingVolume,
    Constraints,
    JointConstraint,
    MotionPlanRequest,
    MoveItErrorCodes,
    OrientationConstraint,
    PositionConstraint,
    RobotState,
)
from moveit_msgs.srv import GetCartesianPath, GetMotionPlan, GetStateValidity
from sensor_msgs.msg import JointState
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import line_corners, point_text, target_pose
from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.requests import JointGoal, LineGoal, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.policy import Policy
from armguard_mcp.ros.messages import seconds
from armguard_mcp.ros.moveit.carried import carried_objects
from armguard_mcp.ros.moveit.poses import pose_message

# MoveIt takes 0 for full speed, and answers a tiny scaling with millions of points. The guard slows the rest.
LEAST_SCALING = 0.01
_LEAST_ROOM_RAD = 0.1

_FAILURES = {
    99999: "it gives this code for every failure, and its log has the cause",
    -1: "planning failed",
    -2: "its own check refused the plan",
    -6: "it ran out of ros2.planning_time_s",
    -10: "the arm touches something in its scene",
    -12: "the goal touches something in its scene",
    -15: "it does not know robot.planning_group",
    -16: "it cannot use the goal",
    -21: "it cannot transform from robot.base_frame",
    -26: "the start is not valid",
    -27: "the goal is not valid",
    -31: "no IK solution",
}


class Requests:
    def __init__(self, policy: Policy, arm: Arm) -> None:
        self._policy = policy
        self._arm = arm
        self._header = Header(frame_id=arm.base_frame)

    def refuse_the_hopeless(self, request: PlanRequest) -> None:
        """Keep from move_group, which others share, what the policy forbids and could occupy it for hours."""
        goal, policy = request.goal, self._policy
        if isinstance(goal, JointGoal):
            for name, position_rad in zip(self._arm.joint_names, goal.positions_rad, strict=True):
                limits = policy.robot.joint_limits[name]
                if not limits.min <= position_rad <= limits.max:
                    raise PlanningError(f"MoveIt was not asked, as the goal of {name} is past its limit")
        elif isinstance(goal, PoseGoal):
            if math.hypot(*goal.position_m) > self._arm.reach_m:
                raise PlanningError(f"MoveIt was not asked, as {point_text(goal.position_m)} is out of reach")
        else:
            corners = line_corners(goal, self._start_pose(request))
            if sum(math.dist(a[:3, 3], b[:3, 3]) for a, b in pairwise(corners)) > policy.motion.max_cartesian_step_m:
                raise PlanningError("MoveIt was not asked, as the path is longer than motion.max_cartesian_step_m")

    def start_state(self, request: PlanRequest, known_joints: Collection[str]) -> Any:
        """The measured arm, fingers and load, as a diff: a whole state would drop what is attached to the hand."""
        arm = self._arm
        # A joint that its model lacks makes move_group throw.
        if unknown := [name for name in arm.joint_names if name not in known_joints]:
            raise RobotError(f"MoveIt's robot has no joint {unknown[0]}, so it is not this arm's MoveIt")
        widest_m = arm.max_opening_m or 0.0
        opening_m = widest_m if request.opening_m is None else min(max(request.opening_m, 0.0), widest_m)
        positions = dict(zip(arm.joint_names, self._wrapped(request.start_rad), strict=True))
        positions |= {name: value for name, value in arm.finger_positions(opening_m).items() if name in known_joints}
        joints = JointState(name=list(positions), position=[float(value) for value in positions.values()])
        return RobotState(
            joint_state=joints, attached_collision_objects=carried_objects(arm, request.around), is_diff=True
        )

    def validity(self, start_state: Any, positions_rad: Vector) -> Any:
        """Ask what the arm touches at another posture, with all else as at the start."""
        joints, carried = start_state.joint_state, start_state.attached_collision_objects
        positions = [*self._wrapped(positions_rad), *joints.position[len(positions_rad) :]]
        state = RobotState(
            joint_state=JointState(name=joints.name, position=positions),
            attached_collision_objects=carried,
            is_diff=True,
        )
        return GetStateValidity.Request(robot_state=state, group_name=self._policy.robot.planning_group)

    def motion_plan(self, request: PlanRequest, goal: JointGoal | PoseGoal, start_state: Any) -> Any:
        ros2 = self._policy.ros2
        constraints = self._joint_goal(goal) if isinstance(goal, JointGoal) else self._pose_goal(request, goal)
        return GetMotionPlan.Request(
            motion_plan_request=MotionPlanRequest(
                start_state=start_state,
                goal_constraints=[constraints],
                path_constraints=self._within_travel(request, goal) if isinstance(goal, JointGoal) else Constraints(),
                pipeline_id=ros2.pipeline_id,
                planner_id=ros2.planner_id,
                group_name=self._policy.robot.planning_group,
                num_planning_attempts=ros2.planning_attempts,
                allowed_planning_time=ros2.planning_time_s,
                **_scalings(request),
            )
        )

    def cartesian_path(self, request: PlanRequest, goal: LineGoal, start_state: Any) -> Any:
        return GetCartesianPath.Request(
            header=self._header,
            start_state=start_state,
            group_name=self._policy.robot.planning_group,
            link_name=self._arm.ee_frame,  # unnamed, it is the group's tip, which may be the flange
            waypoints=[pose_message(corner) for corner in line_corners(goal, self._start_pose(request))[1:]],
            max_step=self._policy.motion.cartesian_eef_step_m,
            avoid_collisions=self._policy.ros2.cartesian_avoid_collisions,
            **_scalings(request),
        )

    def _wrapped(self, positions_rad: Vector) -> list[float]:
        """MoveIt refuses a state with an endless joint beyond ±π."""
        (wrapped_rad,) = self._arm.unwound(np.array([positions_rad]), np.zeros(len(positions_rad)))
        return [float(position_rad) for position_rad in wrapped_rad]

    def _start_pose(self, request: PlanRequest) -> Array:
        return self._arm.tcp_pose(request.start_rad)

    def _joint_goal(self, goal: JointGoal) -> Any:
        tolerance_rad = self._policy.ros2.goal_joint_tolerance_rad
        shared = {"tolerance_above": tolerance_rad, "tolerance_below": tolerance_rad, "weight": 1.0}
        return Constraints(
            joint_constraints=[
                JointConstraint(joint_name=name, position=float(position_rad), **shared)
                for name, position_rad in zip(self._arm.joint_names, goal.positions_rad, strict=True)
            ]
        )

    def _within_travel(self, request: PlanRequest, goal: JointGoal) -> Any:
        """Keep the search to where each joint can go and still reach its goal within `motion.max_joint_step_rad`."""
        half_rad, constraints = self._policy.motion.max_joint_step_rad / 2, []
        joints = zip(self._arm.joint_names, request.start_rad, goal.positions_rad, self._arm.is_endless, strict=True)
        for name, start_rad, end_rad, is_endless in joints:
            if not is_endless:  # MoveIt counts its turns otherwise
                room_rad = max(half_rad, abs(end_rad - start_rad) / 2 + _LEAST_ROOM_RAD)
                shared = {"tolerance_above": room_rad, "tolerance_below": room_rad, "weight": 1.0}
                constraints.append(JointConstraint(joint_name=name, position=float(start_rad + end_rad) / 2, **shared))
        return Constraints(joint_constraints=constraints)

    def _pose_goal(self, request: PlanRequest, goal: PoseGoal) -> Any:
        ros2, pose = self._policy.ros2, pose_message(target_pose(goal, self._start_pose(request)))
        shared = {"header": self._header, "link_name": self._arm.ee_frame, "weight": 1.0}
        ball = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[ros2.goal_position_tolerance_m])
        region = BoundingVolume(primitives=[ball], primitive_poses=[pose])
        tolerances = {f"absolute_{axis}_axis_tolerance": ros2.goal_orientation_tolerance_rad for axis in "xyz"}
        return Constraints(
            position_constraints=[PositionConstraint(constraint_region=region, **shared)],
            orientation_constraints=[OrientationConstraint(orientation=pose.orientation, **tolerances, **shared)],
        )


def read_motion_plan(response: Any) -> Trajectory:
    _check(response.motion_plan_response.error_code)
    return _trajectory(response.motion_plan_response.trajectory.joint_trajectory)


def read_cartesian_path(response: Any) -> Trajectory:
    """MoveIt reports success however little of the path it could follow."""
    _check(response.error_code)
    if not response.fraction > 1 - 1e-6:
        raise PlanningError(
            f"infeasible straight line: MoveIt could follow only {response.fraction:.1%} of it. It may meet something "
            "in MoveIt's scene, a joint limit or a singularity"
        )
    return _trajectory(response.solution.joint_trajectory)


def _scalings(request: PlanRequest) -> dict[str, float]:
    return {
        "max_velocity_scaling_factor": max(request.velocity_scaling, LEAST_SCALING),
        "max_acceleration_scaling_factor": max(request.acceleration_scaling, LEAST_SCALING),
    }


def _check(code: Any) -> None:
    if code.val != MoveItErrorCodes.SUCCESS:
        raise PlanningError(f"MoveIt found no plan (code {code.val}): {_FAILURES.get(code.val, 'see its log')}")


def _trajectory(message: Any) -> Trajectory:
    """Keep MoveIt's order of joints, with their names. The pipeline reorders and checks the rest."""
    names, points = tuple(message.joint_names), message.points

    def table(field: str) -> Array:
        rows = [getattr(point, field) for point in points]
        if any(len(row) != len(names) for row in rows):
            raise PlanningError(f"MoveIt's trajectory lacks {field} for some of its joints or points")
        return np.array(rows, dtype=float)

    rates = [table(f) if any(getattr(p, f) for p in points) else None for f in ("velocities", "accelerations")]
    times_s = np.array([seconds(point.time_from_start) for point in points])
    return Trajectory(names, times_s, table("positions"), *rates)
