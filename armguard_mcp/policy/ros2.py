"""The policy's `ros2:` section: where the robot is on the ROS graph, and how long to wait for it."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from armguard_mcp.policy.fields import (
    FROM_LIST,
    GraphName,
    JointTorque,
    Name,
    Names,
    Namespace,
    NodeName,
    NotNegative,
    Positive,
    Section,
    StopDeadline,
    Text,
)


class Ros2(Section):
    """Names and deadlines on the ROS graph. Names are relative by default, so that a namespace applies to them."""

    node_name: NodeName = Field(default="armguard", description="Name of the guard's node.")
    namespace: Namespace = Field(default="", description="Namespace of the node and of relative names.")
    domain_id: Annotated[int, Field(ge=0, le=232)] | None = Field(
        default=None, description="DDS domain. Unset: `ROS_DOMAIN_ID`."
    )
    use_sim_time: bool = Field(default=False, description="Read time from `/clock`.")
    startup_timeout_s: Positive = Field(default=10.0, le=600, description="Wait for the robot while configuring [s].")
    service_timeout_s: Positive = Field(default=5.0, le=60, description="Wait for a service's reply [s].")
    heartbeat_timeout_s: StopDeadline = Field(
        default=0.3, description="Silence from the guard after which the watchdog cancels the controller's goals [s]."
    )
    gateway_lease_s: Positive = Field(
        default=0.4, le=5, description="Silence from a gateway after which the motion that it started is stopped [s]."
    )

    robot_description_topic: GraphName = Field(default="robot_description", description="Topic that carries the URDF.")
    joint_states_topic: GraphName = Field(
        default="franka/joint_states",
        description="The driver's own joint states. A merged `/joint_states` looks fresh after the driver dies.",
    )
    joint_state_max_age_s: StopDeadline = Field(default=0.5, description="Age at which joint states are stale [s].")
    joint_states_may_repeat: bool = Field(
        default=False,
        description="The driver repeats its speeds and efforts exactly while the arm rests, so that is no sign of a "
        "frozen driver.",
    )
    other_joint_states_topics: Annotated[tuple[GraphName, ...], FROM_LIST] = Field(
        default=(),
        description="Topics besides `joint_states_topic` that measure joints other than the arm's, such as a door's.",
    )
    tf_timeout_s: Positive = Field(default=1.0, le=30, description="Wait for a transform [s].")
    tf_max_age_s: Positive = Field(
        default=1.0, le=60, description="Age at which a moving frame's transform is refused [s]."
    )
    camera_timeout_s: Positive = Field(default=2.0, le=60, description="Wait for an image [s].")

    wrench_topic: GraphName | None = Field(
        default="franka_robot_state_broadcaster/external_wrench_in_stiffness_frame",
        description="Topic of the external wrench. `null`: the robot has none.",
    )
    wrench_sign: Literal["by_robot", "on_robot"] = Field(
        default="by_robot",
        description="Whether the wrench is what the robot exerts (Franka) or what acts on it (a wrist sensor).",
    )
    wrench_frame: Name | None = Field(
        default=None,
        description="The URDF link whose axes the wrench is in, if its `frame_id` names a frame that the URDF lacks.",
    )
    joint_torques_topic: GraphName | None = Field(
        default="franka_robot_state_broadcaster/external_joint_torques",
        description="Topic of the external joint torques. `null`: the robot has none.",
    )

    planner: Literal["builtin", "moveit"] = Field(
        default="builtin", description="Who plans. The envelope judges the result either way."
    )
    plan_service: GraphName = Field(default="plan_kinematic_path", description="MoveIt's planning service.")
    cartesian_path_service: GraphName = Field(
        default="compute_cartesian_path", description="MoveIt's straight-line service."
    )
    apply_scene_service: GraphName = Field(
        default="apply_planning_scene", description="MoveIt's service that takes the keep-out zones."
    )
    get_scene_service: GraphName = Field(
        default="get_planning_scene", description="MoveIt's service that gives its scene."
    )
    pipeline_id: Text = Field(default="", description="MoveIt pipeline. Empty: its default.")
    planner_id: Text = Field(default="", description="MoveIt planner. Empty: its default.")
    planning_attempts: int = Field(default=1, ge=1, le=100, description="Attempts that MoveIt makes [count].")
    planning_time_s: Annotated[float, Field(gt=0, le=120)] = Field(
        default=5.0, description="Time that MoveIt may take [s]."
    )
    goal_joint_tolerance_rad: Positive = Field(
        default=0.001, le=0.1, description="Joint goal tolerance for MoveIt [rad]."
    )
    goal_position_tolerance_m: Positive = Field(
        default=0.001, le=0.05, description="Position tolerance for MoveIt [m]."
    )
    goal_orientation_tolerance_rad: Positive = Field(
        default=0.01, le=0.5, description="Orientation tolerance for MoveIt [rad]."
    )
    cartesian_avoid_collisions: bool = Field(
        default=True, description="Have MoveIt check straight lines against its own scene."
    )

    trajectory_action: GraphName = Field(
        default="fr3_arm_controller/follow_joint_trajectory", description="The trajectory controller's action."
    )
    goal_time_tolerance_s: NotNegative = Field(
        default=0.5, le=10, description="Time past a trajectory's end that the controller has to reach the goal [s]."
    )
    execution_timeout_margin_s: Positive = Field(
        default=5.0, le=60, description="Wait for the controller's result past a trajectory's end [s]."
    )

    controller_manager: GraphName = Field(default="controller_manager", description="The controller manager's node.")
    switch_strictness: Literal["strict", "best_effort"] = Field(
        default="strict", description="Whether a controller switch fails as a whole or does what it can."
    )
    switch_timeout_s: Positive = Field(default=5.0, le=30, description="Wait for a controller switch [s].")
    hardware_component: Name = Field(
        default="FrankaHardwareInterface", description="The ros2_control component that error recovery reactivates."
    )
    broadcasters: Names = Field(
        default=("joint_state_broadcaster", "franka_robot_state_broadcaster"),
        description="Broadcasters that error recovery reactivates.",
    )

    gripper_interface: Literal["auto", "franka", "gripper_command", "parallel_gripper_command", "none"] = Field(
        default="auto", description="How to drive the gripper. `auto`: Franka's actions if `franka_msgs` is installed."
    )
    gripper_namespace: GraphName = Field(default="franka_gripper", description="Namespace of Franka's gripper actions.")
    gripper_command_action: GraphName = Field(
        default="franka_gripper/gripper_action", description="The `GripperCommand` or `ParallelGripperCommand` action."
    )
    gripper_command_position_is_half_width: bool = Field(
        default=True,
        description="For sliding fingers, a `GripperCommand` goal gives one finger's travel, not the full opening. "
        "Hinged fingers always get their joint's position.",
    )
    gripper_command_units: Literal["least", "joint", "fingers"] = Field(
        default="least",
        description="Whether the driver reads a goal's effort and speed as the `joint`'s (N·m, rad/s) or as the "
        "`fingers`' (N, m/s). `least`: the smaller figure, which keeps the limits either way.",
    )
    gripper_joint_states_topic: GraphName | None = Field(
        default="franka_gripper/joint_states", description="Joint states of the fingers. `null`: there are none."
    )
    gripper_width_scale: Positive = Field(
        default=1.0,
        le=100,
        description="With Franka's actions, the opening for each unit of the summed finger positions [factor].",
    )
    gripper_timeout_s: Positive = Field(default=30.0, le=120, description="Wait for a gripper action [s].")

    collision_behavior_service: GraphName | None = Field(
        default="service_server/set_force_torque_collision_behavior",
        description="Franka's service for reflex thresholds. `null`: unsupported.",
    )
    collision_joint_torque_thresholds_nm: Annotated[tuple[JointTorque, ...], FROM_LIST] = Field(
        default=(20.0, 20.0, 18.0, 18.0, 16.0, 14.0, 12.0),
        description="Reflex threshold of each joint, sent along with `set_collision_thresholds` [N·m].",
    )
    error_recovery_action: GraphName | None = Field(
        default="action_server/error_recovery", description="Franka's recovery action. `null`: unsupported."
    )
    error_recovery_timeout_s: Positive = Field(
        default=30.0, le=300, description="Wait for each step of error recovery [s]."
    )
