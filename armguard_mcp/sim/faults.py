"""The faults that can be switched on in the cell. docs/simulator.md says what each one does."""

from typing import Literal

Fault = Literal[
    "wrench_frozen",
    "wrench_stuck_stamp",
    "wrench_silent",
    "wrench_nan",
    "wrench_blank",
    "torques_frozen",
    "torques_stuck_stamp",
    "torques_silent",
    "torques_nan",
    "joints_frozen",
    "joints_stuck_stamp",
    "joints_silent",
    "joints_nan",
    "other_joints_silent",
    "gripper_silent",
    "scene_silent",
    "camera_silent",
    "mock_hardware",
    "goal_rejected",
    "goal_late",
    "reply_lost",
    "reply_late",
    "result_lost",
    "cancel_ignored",
    "gripper_cancel_ignored",
    "gripper_stalls_early",
    "thresholds_refused",
    "thresholds_hangs",
    "clear_reflex_hangs",
    "activate_hardware_hangs",
    "switch_hangs",
]

Faults = dict[Fault, float]
"""The faults that are on, each with the delay [s] that `goal_late` and `reply_late` use."""
