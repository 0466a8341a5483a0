# Policy for the simulated Franka FR3 with its hand. The zones below describe an imaginary cell: for a real arm, copy
# this file, measure your own cell, and run `armguard check` on the copy. docs/policy.md explains every key.
# Units are metres, radians, seconds and newtons. Positions are in the base frame.
version: 2

robot:
  name: fr3
  planning_group: fr3_arm
  base_frame: fr3_link0
  ee_frame: fr3_hand_tcp
  joint_names: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
  # Ranges of franka_description 1.0.1, which lie inside those of later system images.
  joint_limits:
    fr3_joint1: {min: -2.7437, max: 2.7437, max_velocity: 2.62, max_acceleration: 15.0}
    fr3_joint2: {min: -1.7837, max: 1.7837, max_velocity: 2.62, max_acceleration: 7.5}
    fr3_joint3: {min: -2.9007, max: 2.9007, max_velocity: 2.62, max_acceleration: 10.0}
    fr3_joint4: {min: -3.0421, max: -0.1518, max_velocity: 2.62, max_acceleration: 12.5}
    fr3_joint5: {min: -2.8065, max: 2.8065, max_velocity: 5.26, max_acceleration: 15.0}
    fr3_joint6: {min: 0.5445, max: 4.5169, max_velocity: 4.18, max_acceleration: 20.0}
    fr3_joint7: {min: -3.0159, max: 3.0159, max_velocity: 5.26, max_acceleration: 20.0}
  # Franka's "ready" posture: the tool points down, at (0.307, 0, 0.487).
  home_joint_positions: [0.0, -0.785398, 0.0, -2.356194, 0.0, 1.570796, 0.785398]

tools:
  enabled: [introspect, perception, motion, gripper, control, safety]

workspace:
  # The box bounds the tool point. The floor and the zones bind the whole arm.
  box:
    min: [0.15, -0.55, 0.03]
    max: [0.8, 0.55, 0.9]
  floor_z_m: 0.0
  margin_m: 0.01  # from zones. The arm slows as it nears, and `armguard check` says what each margin covers
  touchable: [floor]  # what plan_touch may reach
  keep_out:
    - name: camera_mount
      min: [0.55, 0.35, 0.0]
      max: [0.8, 0.55, 0.6]
    # Keeps the hand off the robot's own foot. Links 0 to 2 cannot leave it, so they are exempt.
    - name: robot_base_column
      min: [-0.2, -0.2, -0.1]
      max: [0.2, 0.2, 0.3]

motion:
  # Fractions of each joint's max_velocity and max_acceleration.
  max_velocity_scaling: 0.3
  max_acceleration_scaling: 0.3
  default_velocity_scaling: 0.1
  default_acceleration_scaling: 0.1
  max_tcp_speed_mps: 0.25  # of the fastest point of the arm and its load
  max_joint_step_rad: 4.0  # more travel than this is refused
  soft_joint_step_rad: 0.8  # more than this needs a human's approval
  wrist_joints: [fr3_joint5, fr3_joint6, fr3_joint7]  # these need none, unless they swing a long load
  soft_sweep_m: 0.8  # so does a move that takes any point of the arm further than this
  max_cartesian_step_m: 1.0
  joint_limit_margin_rad: 0.05
  start_tolerance_rad: 0.01
  plan_ttl_s: 120

force:
  max_contact_force_n: 25.0
  max_contact_torque_nm: 5.0
  # Caps on set_collision_thresholds. Above the contact limits, the robot's own reflex is a second line behind the guard.
  max_reflex_force_n: 40.0
  max_reflex_torque_nm: 10.0
  require_wrench: true
  wrench_timeout_s: 0.1

gripper:
  min_width_m: 0.0
  max_width_m: 0.08
  max_grasp_force_n: 40.0
  max_speed_mps: 0.1
  # Stands for a held thing that the scene does not list. Make it hold the largest that the hand could pick up.
  payload_size_m: [0.1, 0.1, 0.1]
  payload_center_m: [0.0, 0.0, 0.0]

controllers:
  allowlist: [fr3_arm_controller, cartesian_impedance_controller, joint_impedance_controller]

perception:
  camera_topics: [/camera/color/image_raw, /wrist_camera/color/image_raw]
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
  require_for: [execute, switch_controllers, reset_estop, error_recovery, set_collision_thresholds]

dry_run: false

ros2:
  # Sent along with set_collision_thresholds. They lie above what the contact limits can load each joint with.
  collision_joint_torque_thresholds_nm: [35.0, 35.0, 32.0, 30.0, 29.0, 27.0, 24.0]
