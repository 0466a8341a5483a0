"""The policy: what the agent may do, read from a file that no prompt can change."""

from armguard_mcp.policy.loading import bundled_policy_path, load_policy, policy_hash
from armguard_mcp.policy.plausibility import check_against_robot
from armguard_mcp.policy.problems import PolicyError, Problem
from armguard_mcp.policy.ros2 import Ros2
from armguard_mcp.policy.schema import JointLimits, Policy
from armguard_mcp.policy.zones import KeepOut, SlowZone, Zone

__all__ = [
    "JointLimits",
    "KeepOut",
    "Policy",
    "PolicyError",
    "Problem",
    "Ros2",
    "SlowZone",
    "Zone",
    "bundled_policy_path",
    "check_against_robot",
    "load_policy",
    "policy_hash",
]
