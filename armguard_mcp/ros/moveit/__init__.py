"""MoveIt as a planner, and its scene as a list of objects. This file and `calls` need no moveit_msgs."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rclpy.node import Node

from armguard_mcp.errors import ArmguardError

if TYPE_CHECKING:  # the scene's reader starts sooner without the policy's schema
    from armguard_mcp.policy import Policy
    from armguard_mcp.ros.moveit.planner import MoveIt


@contextlib.contextmanager
def open_moveit(node: Node, policy: "Policy", robot_namespace: str) -> Iterator["MoveIt | None"]:
    """Yield a client if the policy plans with MoveIt."""
    if policy.ros2.planner != "moveit":
        yield None
    elif find_spec("moveit_msgs"):
        from armguard_mcp.ros.moveit.planner import MoveIt

        with contextlib.closing(MoveIt(node, policy, robot_namespace)) as moveit:
            yield moveit
    else:
        raise ArmguardError("ros2.planner is moveit, but moveit_msgs is not installed. Install it, or use builtin")
