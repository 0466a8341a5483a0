"""Tells from their interfaces which of ros2_control's controllers can move the arm."""

from collections.abc import Sequence
from dataclasses import dataclass

from armguard_mcp.guard.safety.ports import Controller
from armguard_mcp.policy import Policy

# Groups of command interfaces that carry settings and signals. A driver may put a prefix before each.
_SETTINGS = (
    # ur_robot_driver
    *("gpio", "speed_scaling", "resend_robot_program", "hand_back_control", "zero_ftsensor"),
    *("payload", "gravity", "friction_model", "tool_contact"),
    # ros2_kortex and ros2_robotiq_gripper
    *("reset_fault", "reactivate_gripper"),
)


@dataclass(frozen=True)
class LoadedController:
    """As the controller manager lists it. An interface is named `owner/quantity`, such as `elbow_joint/position`."""

    name: str
    type: str
    state: str
    command_interfaces: Sequence[str] = ()
    state_interfaces: Sequence[str] = ()


def classify(policy: Policy, loaded: Sequence[LoadedController]) -> list[Controller]:
    """Say of each controller whether it can move the policy's joints, itself or through a chain of controllers.

    Cartesian, freedrive and force-mode controllers move an arm through interfaces that name no joint. So an interface
    counts unless it is known not to: it is another joint's or a setting, or its controller is in `controllers.passive`.
    """
    by_name = {each.name: each for each in loaded}
    interfaces = (name for each in loaded for name in (*each.command_interfaces, *each.state_interfaces))
    joints = {name.removesuffix("/position") for name in interfaces if name.endswith("/position")}

    def next_in_chain(controller: LoadedController) -> set[str]:
        return {name.partition("/")[0] for name in controller.command_interfaces} & by_name.keys()

    def moves_arm_itself(controller: LoadedController) -> bool:
        owners = {n.rpartition("/")[0] for n in controller.command_interfaces if n.partition("/")[0] not in by_name}
        if not owners.isdisjoint(policy.robot.joint_names):
            return True
        if controller.name in policy.controllers.passive:
            return False
        if controller.state not in ("active", "inactive"):  # interfaces are listed only once it is configured
            return "broadcaster" not in controller.type.lower()
        return any(not owner.endswith(_SETTINGS) for owner in owners - joints)

    commanding = {each.name for each in loaded if moves_arm_itself(each)}
    while upstream := {each.name for each in loaded if next_in_chain(each) & commanding} - commanding:
        commanding |= upstream
    return [
        Controller(each.name, each.type, each.state, each.name in commanding, frozenset(next_in_chain(each)))
        for each in loaded
    ]


def active_names(controllers: Sequence[Controller]) -> set[str]:
    return {each.name for each in controllers if each.state == "active"}


def commanders(controllers: Sequence[Controller]) -> list[str]:
    """Name the active controllers that can move the arm."""
    return [each.name for each in controllers if each.commanding and each.state == "active"]


def stopped_broadcasters(policy: Policy, controllers: Sequence[Controller]) -> list[str]:
    """A reflex is never published. It shows as these, and as the silence of their topics."""
    return [each.name for each in controllers if each.name in policy.ros2.broadcasters and each.state != "active"]
