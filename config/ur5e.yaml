# Policy for a simulated Universal Robots UR5e with a bare flange, under the names of ur_robot_driver 3 (Jazzy).
# The zones describe an imaginary cell. Before you use a copy on a real arm, read docs/robots.md.
# Units are metres, radians, seconds and newtons. Positions are in the base frame.
version: 2

robot:
  name: ur5e
  urdf: ../urdf/ur5e.urdf
  planning_group: ur_manipulator
  base_frame: base_link
  ee_frame: tool0
  joint_names: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
  # At most one turn of each joint, where the arm allows two. Accelerations are those of ur_moveit_config.
  joint_limits:
    shoulder_pan_joint: {min: -3.14, max: 3.14, max_velocity: 3.14, max_acceleration: 5.0}
    shoulder_lift_joint: {min: -3.14, max: 0.0, max_velocity: 3.14, max_acceleration: 5.0}
    elbow_joint: {min: -2.8, max: 2.8, max_velocity: 3.14, max_acceleration: 5.0}
    wrist_1_joint: {min: -4.71, max: 1.57, max_velocity: 3.14, max_acceleration: 5.0}
    wrist_2_joint: {min: -3.14, max: 3.14, max_velocity: 3.14, max_acceleration: 5.0}
    wrist_3_joint: {min: -3.14, max: 3.14, max_velocity: 3.14, max_acceleration: 5.0}
  # The tool points down, at (0.492, 0.133, 0.488).
  home_joint_positions: [0.0, -1.570796, 1.570796, -1.570796, -1.570796, 0.0]

tools:
  enabled: [introspect, perception, motion, control, safety]

workspace:
  box:
    min: [0.15, -0.55, 0.03]
    max: [0.8, 0.55, 0.9]
  floor_z_m: 0.0
  margin_m: 0.01
  touchable: [floor]
  keep_out:
    - name: camera_mount
      min: [0.55, 0.35, 0.0]
      max: [0.8, 0.55, 0.6]
    # Keeps the forearm and the wrist off the robot's own foot.
    - name: robot_base_column
      min: [-0.15, -0.15, -0.1]
      max: [0.15, 0.15, 0.25]
      exempt_links: [base_link_inertia, shoulder_link, upper_arm_link]

motion:
  max_velocity_scaling: 0.3
  max_acceleration_scaling: 0.3
  default_velocity_scaling: 0.1
  default_acceleration_scaling: 0.1
  max_tcp_speed_mps: 0.25
  max_joint_step_rad: 4.0
  soft_joint_step_rad: 0.8
  wrist_joints: [wrist_1_joint, wrist_2_joint, wrist_3_joint]
  soft_sweep_m: 0.8
  max_cartesian_step_m: 1.0
  joint_limit_margin_rad: 0.05
  start_tolerance_rad: 0.01
  plan_ttl_s: 120

force:
  max_contact_force_n: 25.0
  max_contact_torque_nm: 5.0
  require_wrench: true
  wrench_timeout_s: 0.1
  give_m_per_n: 0.00008  # a position servo, as simulated: too stiff for plan_slide
  min_singular_value: 0.0  # a sensor in the flange works in every posture

controllers:
  allowlist: [scaled_joint_trajectory_controller, joint_trajectory_controller]

perception:
  camera_topics: [/camera/color/image_raw]
  max_image_width: 320

rate_limits:
  global_per_minute: 120
  default_per_minute: 60
  per_tool:
    execute_plan: 10
    camera_snapshot: 20

approval:
  mode: outside_envelope
  on_client_without_elicitation: deny

ros2:
  joint_states_topic: joint_states
  trajectory_action: scaled_joint_trajectory_controller/follow_joint_trajectory
  broadcasters: [joint_state_broadcaster, force_torque_sensor_broadcaster]
  hardware_component: ur5e
  wrench_topic: force_torque_sensor_broadcaster/wrench
  # The driver says tool0_controller, the TCP of the teach pendant. It is tool0 while that TCP is all zeros.
  wrench_frame: tool0
  wrench_sign: on_robot
  joint_torques_topic: null
  gripper_interface: none
  gripper_joint_states_topic: null
  collision_behavior_service: null
  error_recovery_action: null
