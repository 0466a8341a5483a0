"""The `fake_fr3` node: the simulated cell under franka_ros2's names, types and quirks.

It leaves out `robot_state`, `set_full_collision_behavior`, `set_load`, `ptp_motion`, `list_hardware_components` and the
controller manager's `activity` topic. Its controller ignores velocity and acceleration tolerances, a cancel's stamp,
and derivatives that only some points of a trajectory carry.
"""
