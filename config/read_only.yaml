# Policy that lets an agent look at a Franka FR3 but not move it: a first step beside a real arm.
# No tool that plans, grips or switches controllers exists. docs/policy.md explains every key.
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
  # Stop and e-stop stay: they stop the arm whoever moves it, and deactivate its controller if they must.
  # So does error recovery, which a human must approve.
  enabled: [introspect, perception, safety]

perception:
  camera_topics: [/camera/color/image_raw, /wrist_camera/color/image_raw]
  max_image_width: 320

approval:
  mode: always

# Every policy needs the sections below. Measure your own cell before you enable the motion group.
workspace:
  box:
    min: [0.25, -0.2, 0.3]
    max: [0.5, 0.2, 0.6]
  floor_z_m: 0.0

motion:
  max_velocity_scaling: 0.1
  max_acceleration_scaling: 0.1
  max_joint_step_rad: 0.5
  max_cartesian_step_m: 0.1

force:
  max_contact_force_n: 15.0
  max_contact_torque_nm: 3.0
