"""Whether the gripper can be driven the right way round, and measured."""

from collections.abc import Collection, Iterator

from armguard_mcp.model.arm import Arm
from armguard_mcp.policy import Policy
from armguard_mcp.policy.end_effector import STATE_THE_STROKE, describe_stroke
from armguard_mcp.ros.doctor.findings import Finding
from armguard_mcp.ros.robot.gripper import gripper_actions


def check_gripper(policy: Policy, arm: Arm, measured_joints: Collection[str]) -> Iterator[Finding]:
    """Check a gripper that the agent may move. Franka's own actions take widths, and need no mapping."""
    actions, gripper = gripper_actions(policy, ""), arm.gripper
    if "home" in actions and gripper and not gripper.slides_open:
        fix = "Set ros2.gripper_interface to gripper_command or parallel_gripper_command, and name its action."
        yield Finding(
            "failure", "gripper", "the URDF's gripper is no Franka Hand, but Franka's actions would be used", fix
        )
    elif not actions or "home" in actions:
        return
    elif gripper is None:
        message = f"which way opens it is unknown, so it will not be moved: {arm.why_no_gripper}"
        yield Finding("failure", "gripper", message, f"{STATE_THE_STROKE}.")
    elif gripper.joint not in measured_joints:
        fix = "Point ros2.gripper_joint_states_topic at the topic that has this joint."
        yield Finding("failure", "gripper", f"nothing measures {gripper.joint}, so the opening is unknown", fix)
    else:
        yield Finding("ok", "gripper", describe_stroke(gripper))
