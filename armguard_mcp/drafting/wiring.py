"""The policy's `ros2:` section: names found in a running cell, or the usual ones for a URDF alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from armguard_mcp.drafting.notes import Noted, check
from armguard_mcp.drafting.survey import JointTopic, Survey
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import moves_apart
from armguard_mcp.text import one_line

_FRANKA_JOINT = re.compile(r"(.*(?:fr3|fer|fp3|panda)\w*)_joint1")
_FRANKA_WRENCH = "external_wrench_in_stiffness_frame"
_FRANKA_TORQUES = "external_joint_torques"
_NOT_MEASURED = re.compile(r"desired|command|target|reference|external_joint")
_GRIPPER_ACTIONS = {
    "control_msgs/action/ParallelGripperCommand": "parallel_gripper_command",
    "control_msgs/action/GripperCommand": "gripper_command",
}
_NO_GRIPPER = {"gripper_interface": "none", "gripper_joint_states_topic": None}
_SIGN = "the sign. Press the tool toward the flange: get_robot_state must show a force that points at your hand."


@dataclass
class Wiring:
    """The `ros2:` keys, and what the rest of the policy needs to know of them. A `why_no_` is empty if there is one."""

    ros2: dict[str, Any] = field(default_factory=dict)
    is_franka: bool = False
    arm_controller: str | None = None
    has_wrench: bool = True
    has_scene: bool = False
    why_no_motion: str = ""
    why_no_gripper: str = ""
    cameras: list[str] = field(default_factory=list)
    unmeasured_joints: list[str] = field(default_factory=list)


def usual_wiring(arm: Arm) -> Wiring:
    """Return franka_ros2's names for a Franka, and else those of ros2_control's examples. The simulator takes both."""
    guess = "these names, which are the usual ones and not your driver's. `armguard doctor` compares them with it."
    franka = _FRANKA_JOINT.fullmatch(arm.joint_names[0])
    controller = f"{franka[1]}_arm_controller" if franka else "joint_trajectory_controller"
    ros2: dict[str, Any] = {"trajectory_action": check(f"{controller}/follow_joint_trajectory", guess)}
    if franka:
        ros2 |= {"joint_states_topic": Noted("franka/joint_states", "Keys left out have franka_ros2's names.")}
    else:
        ros2 |= {
            "joint_states_topic": "joint_states",
            "broadcasters": ["joint_state_broadcaster", "force_torque_sensor_broadcaster"],
            "wrench_topic": check(
                "force_torque_sensor_broadcaster/wrench", "that there is a wrist sensor, and its topic."
            ),
            "wrench_sign": check("on_robot", _SIGN),
            **dict.fromkeys(("joint_torques_topic", "collision_behavior_service", "error_recovery_action")),
        }
    if not arm.gripper:
        ros2 |= _NO_GRIPPER
    elif not franka or arm.gripper.is_hinged:
        ros2 |= {
            "gripper_interface": check("gripper_command", "the gripper's action. It may be parallel_gripper_command."),
            "gripper_command_action": "gripper_controller/gripper_cmd",
            "gripper_joint_states_topic": "joint_states",
        }
    return Wiring(
        ros2 | _hardware(arm),
        is_franka=bool(franka),
        arm_controller=controller,
        why_no_gripper=arm.why_no_gripper,
        unmeasured_joints=_other_joints(arm),
    )


def arm_topic(arm: Arm, survey: Survey) -> JointTopic:
    """Return the topic on which the driver measures the arm."""
    if topic := _topic_of(arm.joint_names, survey):
        return topic
    heard = (
        "; ".join(f"{each.name} has {', '.join(each.positions)}" for each in survey.joint_topics) or "none was heard"
    )
    raise ArmguardError(
        f"no driver publishes the positions of {', '.join(arm.joint_names)} ({one_line(heard)}). Start it, and "
        "activate its joint state broadcaster. joint_state_publisher does not count, as it repeats old values"
    )


def surveyed_wiring(arm: Arm, survey: Survey) -> Wiring:
    """Return the names that the cell has."""
    wiring = Wiring(cameras=list(survey.cameras))
    ros2 = wiring.ros2
    if survey.namespace != "/":
        ros2["namespace"] = survey.namespace
    if survey.uses_sim_time:
        ros2["use_sim_time"] = Noted(True, "The robot's stamps follow /clock.")
    ros2["joint_states_topic"] = own = arm_topic(arm, survey).name
    others = {name: _topic_of([name], survey) for name in _other_joints(arm)}
    wiring.unmeasured_joints = [name for name, topic in others.items() if not topic]
    if topics := sorted({topic.name for topic in others.values() if topic} - {own}):
        ros2["other_joint_states_topics"] = topics
    for wire in (_wire_controllers, _wire_wrench, _wire_gripper):
        wire(wiring, arm, survey)
    for key, type_name in (
        ("collision_behavior_service", "franka_msgs/srv/SetForceTorqueCollisionBehavior"),
        ("error_recovery_action", "franka_msgs/action/ErrorRecovery"),
    ):
        ros2[key] = _only(survey.served(type_name)) if wiring.is_franka else None
    if scene := _only(survey.served("moveit_msgs/srv/GetPlanningScene")):
        wiring.has_scene, ros2["get_scene_service"] = True, scene
        ros2["planner"] = Noted("builtin", "move_group is running. Write `moveit` to have it plan too.")
    return wiring


def _wire_controllers(wiring: Wiring, arm: Arm, survey: Survey) -> None:
    ros2 = wiring.ros2
    ours = {each.name: each for each in survey.controllers if each.commands >= set(arm.joint_names)}
    actions = {
        action: ours[owner]
        for action in survey.served("control_msgs/action/FollowJointTrajectory")
        if (owner := action.rpartition("/")[0].rpartition("/")[2]) in ours
    }
    if survey.controller_manager:
        ros2["controller_manager"] = survey.controller_manager
    if actions:
        action = max(actions, key=lambda name: actions[name].is_active)
        wiring.arm_controller = actions[action].name
        inactive = f"that you want {wiring.arm_controller}, which is inactive. Nothing moves until it is activated."
        ros2["trajectory_action"] = action if actions[action].is_active else check(action, inactive)
    else:
        found = "no configured trajectory controller has the arm's joints"
        wiring.why_no_motion = found if survey.controller_manager else "no controller manager was found"
        usual = "joint_trajectory_controller/follow_joint_trajectory"
        ros2["trajectory_action"] = check(usual, f"this name, since {wiring.why_no_motion}.")
    reading = [each for each in survey.controllers if each.is_active and not each.commands]
    ros2["broadcasters"] = [each.name for each in reading if "broadcaster" in each.type.lower()]
    ros2 |= _hardware(arm)


def _wire_wrench(wiring: Wiring, arm: Arm, survey: Survey) -> None:
    ros2, frames = wiring.ros2, survey.wrench_frames

    def is_ours(topic: str) -> bool:
        """A frame that the URDF lacks could be anywhere, but one of another arm is surely not ours."""
        return frames[topic] not in arm.frames or not moves_apart(arm, frames[topic])

    heard = [topic for topic in frames if is_ours(topic) and not _NOT_MEASURED.search(topic)]
    heard.sort(key=lambda name: (not name.endswith(_FRANKA_WRENCH), "broadcaster" not in name, len(name), name))
    wiring.has_wrench, wiring.is_franka = bool(heard), bool(heard) and heard[0].endswith(_FRANKA_WRENCH)
    if not heard:
        ros2 |= {"wrench_topic": None, "joint_torques_topic": None}
        return
    topic, rivals = heard[0], [name for name in heard[1:] if not (wiring.is_franka and "external_wrench" in name)]
    ros2["wrench_topic"] = check(topic, f"that this is the arm's wrench, not {', '.join(rivals)}.") if rivals else topic
    ros2["wrench_sign"] = "by_robot" if wiring.is_franka else check("on_robot", _SIGN)
    if (frame := frames[topic]) not in arm.frames:
        link = frame.removesuffix("_controller")  # the UR driver's name for the TCP of the teach pendant
        why = f"that the wrench is along this link's axes. Its own frame, `{frame}`, is not in the URDF."
        ros2["wrench_frame"] = check(link if link in arm.frames else arm.ee_frame, why)
    ros2["joint_torques_topic"] = topic.replace(_FRANKA_WRENCH, _FRANKA_TORQUES) if wiring.is_franka else None


def _wire_gripper(wiring: Wiring, arm: Arm, survey: Survey) -> None:
    gripper = arm.gripper
    topic = gripper and _topic_of([gripper.joint], survey)
    keys = gripper and _gripper_action(gripper.joint, survey)
    if keys and topic:
        wiring.ros2 |= keys | {"gripper_joint_states_topic": topic.name}
        return
    wiring.ros2 |= _NO_GRIPPER
    if not gripper:
        wiring.why_no_gripper = arm.why_no_gripper
    else:
        lacking = "no driver publishes its position" if keys else "no one action was found that drives it"
        wiring.why_no_gripper = f"the URDF has the finger joint {gripper.joint}, but {lacking}"


def _gripper_action(joint: str, survey: Survey) -> dict[str, Any] | None:
    if grasp := _only(survey.served("franka_msgs/action/Grasp")):
        return {"gripper_interface": "franka", "gripper_namespace": grasp.rpartition("/")[0]}
    interfaces = {action: name for kind, name in _GRIPPER_ACTIONS.items() for action in survey.served(kind)}
    owners = {each.name for each in survey.controllers if joint in each.commands}
    of_a_controller = [action for action in interfaces if owners.intersection(action.split("/"))]
    if action := _only(of_a_controller or list(interfaces)):
        return {"gripper_interface": interfaces[action], "gripper_command_action": action}
    return None


def _topic_of(joints: Collection[str], survey: Survey) -> JointTopic | None:
    """Of several, the one with the fewest other joints: a wider one may be a merge that outlives the driver."""
    topics = [each for each in survey.joint_topics if each.positions.keys() >= set(joints)]
    return min(
        (each for each in topics if not _NOT_MEASURED.search(each.name)),
        key=lambda each: (len(each.positions), each.name.rpartition("/")[2] != "joint_states", -each.rate_hz),
        default=None,
    )


def _other_joints(arm: Arm) -> list[str]:
    leading = [joint for joint in arm.urdf.joints.values() if joint.kind != "fixed" and not joint.mimics]
    return [joint.name for joint in leading if moves_apart(arm, joint.child)]


def _hardware(arm: Arm) -> dict[str, str]:
    for system in ElementTree.fromstring(arm.urdf.xml.lstrip()).findall("ros2_control[@name]"):
        if any(joint.get("name") == arm.joint_names[0] for joint in system.findall("joint")):
            return {"hardware_component": system.attrib["name"]}
    return {}


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
