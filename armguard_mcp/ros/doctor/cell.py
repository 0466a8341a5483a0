"""Checks of how the cell is set up: its URDF and frames, its controllers, and who else guards it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible

from armguard_mcp.guard.safety.ports import Controller
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.other_links import OtherLinks
from armguard_mcp.model.urdf import ModelError, Urdf, load_urdf, parse_urdf
from armguard_mcp.policy import Policy, PolicyError, check_against_robot
from armguard_mcp.ros.doctor.findings import Finding
from armguard_mcp.ros.doctor.gripper import check_gripper
from armguard_mcp.ros.messages import LATCHED, installed
from armguard_mcp.ros.robot.gripper import gripper_actions

FRANKA_GRIPPER_COMMAND_SPEED_MPS = 0.1
SAME_POSE_WITHIN = 1e-3


def check_description_qos(node: Node, topic: str) -> Iterator[Finding]:
    for publisher in node.get_publishers_info_by_topic(topic):
        if qos_check_compatible(publisher.qos_profile, LATCHED)[0] == QoSCompatibility.ERROR:
            message = f"the QoS of {publisher.node_name} on {topic} keeps a late subscriber from getting the URDF"
            yield Finding("warning", "URDF", message, "Publish it as reliable and transient local.")


def check_urdf(
    policy: Policy, description: str | None, wrench_frame: str | None, measured_joints: Collection[str]
) -> Iterator[Finding]:
    """Check the policy against the URDF that the guard would use, and that against the robot's own and its topics."""
    try:
        if policy.robot.urdf:
            urdf = load_urdf(policy.robot.urdf)
        elif description:
            urdf = parse_urdf(description)
        else:
            fix = "Start robot_state_publisher, or give the policy a file as robot.urdf."
            yield Finding("failure", "URDF", "none was received, so the policy is not checked against the robot", fix)
            return
        arm = check_against_robot(policy, urdf)
        other_joints = OtherLinks(arm, policy.robot.parked_joints).joints
    except ModelError as error:
        yield Finding("failure", "URDF", str(error), "Correct the URDF, or give the policy a file as robot.urdf.")
        return
    except PolicyError as error:
        for problem in error.problems:
            yield Finding("failure", "URDF", f"{problem.path}: {problem.reason}", f"Correct {problem.path}.")
        return
    yield Finding("ok", "URDF", f"the policy's joints, limits, frames and zones fit {urdf.name}")
    if unmeasured := [name for name in other_joints if name not in measured_joints]:
        message = f"nothing measures {', '.join(unmeasured)}, so the guard cannot tell where the links on them are"
        fix = "Name their topic in ros2.other_joint_states_topics, or their positions in robot.parked_joints."
        yield Finding("failure" if "motion" in policy.tools.enabled else "warning", "other joints", message, fix)
    elif other_joints:
        yield Finding("ok", "other joints", f"measured: {', '.join(other_joints)}")
    yield from check_gripper(policy, arm, measured_joints)
    if policy.robot.urdf and description:
        yield from _check_same_arm(policy, urdf, description)
    if wrench_frame is not None and wrench_frame not in urdf.links:
        message = f"the wrench's frame {wrench_frame!r} is no link of the URDF, so its direction is unknown"
        yield Finding("warning", "frames", message, "Use a wrench topic whose frame is a link, such as the base's.")


def _check_same_arm(policy: Policy, urdf: Urdf, description: str) -> Iterator[Finding]:
    robot, fix = policy.robot, "Generate robot.urdf again from the robot's description, or unset it."
    try:
        ours, theirs = (
            Arm(each, robot.joint_names, robot.base_frame, robot.ee_frame) for each in (urdf, parse_urdf(description))
        )
    except ModelError as error:
        yield Finding("warning", "frames", f"robot.urdf cannot be compared with the robot's description: {error}", fix)
        return
    postures = np.linspace(ours.lower_rad.clip(-3), ours.upper_rad.clip(max=3), 5)
    difference = np.abs(ours.tcp_pose(postures) - theirs.tcp_pose(postures))
    if difference.max() > SAME_POSE_WITHIN:
        apart_mm = 1000 * np.linalg.norm(difference[:, :3, 3], axis=1).max()
        message = f"robot.urdf and the robot's description disagree on {robot.ee_frame}, by {apart_mm:.0f} mm or a turn"
        yield Finding("failure", "frames", message, fix)


def check_controllers(policy: Policy, controllers: Sequence[Controller], arm_controller: str) -> Iterator[Finding]:
    states = {controller.name: controller.state for controller in controllers}
    others = [each.name for each in controllers if each.commanding and each.state == "active"]
    if "motion" in policy.tools.enabled:
        if states.get(arm_controller) == "active":
            yield Finding("ok", "controllers", f"{arm_controller} is active")
        else:
            message = f"{arm_controller} is {states.get(arm_controller, 'not loaded')}"
            if others:
                message += f", while {', '.join(others)} is active"
            fix = f"Load and activate it (ros2 control switch_controllers --activate {arm_controller})."
            yield Finding("failure", "controllers", message, fix)
    for name in policy.ros2.broadcasters:
        if states.get(name) != "active":
            fix = "Activate it (after a reflex, recover the robot first), or correct ros2.broadcasters."
            yield Finding("warning", "controllers", f"the broadcaster {name} is {states.get(name, 'not loaded')}", fix)
    if "control" in policy.tools.enabled and (unknown := set(policy.controllers.allowlist) - set(states)):
        message = f"allowed but not loaded: {', '.join(sorted(unknown))}"
        yield Finding("warning", "controllers", message, "Load them, or take them off controllers.allowlist.")


def check_packages(policy: Policy, namespace: str) -> Iterator[Finding]:
    """Say what is lost with each optional package that this environment lacks."""
    groups, ros2 = policy.tools.enabled, policy.ros2
    franka = "Source the workspace that has franka_msgs."
    if "gripper" in groups:
        actions = gripper_actions(policy, namespace)
        if not actions:
            fix = f"Set ros2.gripper_interface, or take gripper off tools.enabled. For `franka`: {franka}"
            yield Finding("failure", "gripper", f"the interface `{ros2.gripper_interface}` cannot drive it", fix)
        elif "home" not in actions and "franka_gripper" in ros2.gripper_command_action:
            message = "GripperCommand has no homing or speed"
            if policy.gripper and policy.gripper.max_speed_mps < FRANKA_GRIPPER_COMMAND_SPEED_MPS:
                message += f"; Franka's moves at {FRANKA_GRIPPER_COMMAND_SPEED_MPS} m/s, over gripper.max_speed_mps"
            yield Finding("warning", "gripper", message, f"For a Franka hand, use its own actions. {franka}")
    uses_franka = "control" in groups and (ros2.collision_behavior_service or ros2.error_recovery_action)
    if uses_franka and not installed("franka_msgs.srv"):
        message = "franka_msgs is not installed, so thresholds and recovery are unsupported"
        yield Finding("warning", "packages", message, franka)
    if not installed("tf2_ros"):
        message = "tf2_ros is not installed, so only the URDF's frames can be used"
        yield Finding("warning", "packages", message, "Install ros-jazzy-tf2-ros-py.")


def check_guards(guards: Sequence[str], watchdog_heard: bool) -> Iterator[Finding]:
    if len(guards) > 1:
        yield Finding(
            "failure", "guard", f"{len(guards)} guards drive this arm: {', '.join(guards)}", "Stop all but one."
        )
    elif guards and not watchdog_heard:
        fix = "Start armguard_watchdog with robot_namespace set to the robot's, as the launch file does."
        yield Finding("failure", "guard", f"{guards[0]} runs without a watchdog", fix)
    else:
        yield Finding("ok", "guard", f"{guards[0]} runs, with its watchdog" if guards else "none runs yet")
