"""The actions that a policy's gripper is driven through."""

from typing import Any

from control_msgs import action as control_actions

from armguard_mcp.policy import Policy
from armguard_mcp.ros.messages import installed
from armguard_mcp.ros.names import resolve


def gripper_actions(policy: Policy, namespace: str) -> dict[str, tuple[Any, str]]:
    """Return the type and full name of the action for each kind of command that the gripper's interface has."""
    ros2 = policy.ros2
    if ros2.gripper_interface == "none" or "gripper" not in policy.tools.enabled:
        return {}
    franka = installed("franka_msgs.action")
    if franka and ros2.gripper_interface in ("auto", "franka"):
        base = resolve(namespace, ros2.gripper_namespace)
        return {
            "move": (franka.Move, f"{base}/move"),
            "grasp": (franka.Grasp, f"{base}/grasp"),
            "home": (franka.Homing, f"{base}/homing"),
        }
    if ros2.gripper_interface == "franka":
        return {}
    is_parallel = ros2.gripper_interface == "parallel_gripper_command"
    action_type = control_actions.ParallelGripperCommand if is_parallel else control_actions.GripperCommand
    return dict.fromkeys(("move", "grasp"), (action_type, resolve(namespace, ros2.gripper_command_action)))
