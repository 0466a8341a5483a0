"""Which driver the cell imitates: franka_ros2, or plain ros2_control under the names that a policy gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from armguard_mcp.policy import Policy

JOINT_BROADCASTER = "joint_state_broadcaster"
FRANKA_BROADCASTER = "franka_robot_state_broadcaster"


class ControllerType(NamedTuple):
    """A kind of controller.

    Attributes:
        commanding: It moves the arm, so only one such is active at a time.
        interfaces: Its command interfaces, if they are not the arm's joints.
        own_hardware: It belongs to another hardware component, which a reflex of the arm leaves alone.
    """

    name: str
    commanding: bool
    interfaces: tuple[str, ...] = ()
    own_hardware: bool = False


_JOINT_STATES = ControllerType("joint_state_broadcaster/JointStateBroadcaster", False)
_FORCE_TORQUE = ControllerType("force_torque_sensor_broadcaster/ForceTorqueSensorBroadcaster", False)
_TRAJECTORIES = ControllerType("joint_trajectory_controller/JointTrajectoryController", True)
_HOLDS = ControllerType("armguard_sim/HoldingController", True)
_GRIPPER = ControllerType("position_controllers/GripperActionController", False, ("finger_joint/position",), True)

# Some of what ur_robot_driver loads, each with some of its interfaces. The first three are active from the start.
_UR_CONTROLLERS = {
    "io_and_status_controller": ControllerType(
        "ur_controllers/GPIOController",
        False,
        ("gpio/tool_voltage_cmd", "speed_scaling/target_speed_fraction_cmd", "payload/mass"),
    ),
    "gravity_update_controller": ControllerType("ur_controllers/GravityUpdateController", False, ("gravity/z",)),
    "friction_model_controller": ControllerType(
        "ur_controllers/FrictionModelController", False, ("friction_model/viscous_0",)
    ),
    "freedrive_mode_controller": ControllerType(
        "ur_controllers/FreedriveModeController", True, ("freedrive_mode/enable",)
    ),
}
#: What the UR's controller stopper leaves active when the robot's program stops.
UR_CONSISTENT = frozenset(
    {JOINT_BROADCASTER, "force_torque_sensor_broadcaster", "io_and_status_controller", "gravity_update_controller"}
)


@dataclass(frozen=True)
class Driver:
    """Topics and the action are named within the simulator's namespace.

    Attributes:
        is_franka: The arm is compliant, estimates its wrench from joint torques, and has Franka's services. Otherwise
            it is stiff, with a sensor at the tool point.
        wrench_link: The link along whose axes the wrench is given, if the driver has another name for it.
        wrench_sign: 1 if a positive wrench is the robot pushing, else -1.
        other_joints_topic: Where the joints that are not the arm's are published, if not with the arm's.
    """

    is_franka: bool
    hardware: str
    controllers: Mapping[str, ControllerType]
    trajectory_action: str
    wrench_broadcaster: str
    joint_states_topic: str
    wrench_topic: str | None
    joint_torques_topic: str | None
    wrench_link: str | None = None
    wrench_sign: float = 1.0
    other_joints_topic: str | None = None

    @property
    def arm_controller(self) -> str:
        return _owner(self.trajectory_action)

    def wrench_frame_id(self, ee_frame: str) -> str:
        """Like the UR driver's `tool0_controller`, the other name is of a frame that the URDF lacks."""
        return f"{self.wrench_link}_controller" if self.wrench_link else ee_frame


FRANKA = Driver(
    is_franka=True,
    hardware="FrankaHardwareInterface",
    controllers={
        JOINT_BROADCASTER: _JOINT_STATES,
        FRANKA_BROADCASTER: ControllerType("franka_robot_state_broadcaster/FrankaRobotStateBroadcaster", False),
        "fr3_arm_controller": _TRAJECTORIES,
        "cartesian_impedance_controller": ControllerType(
            "franka_example_controllers/CartesianImpedanceExampleController", True
        ),
        "joint_impedance_controller": ControllerType(
            "franka_example_controllers/JointImpedanceExampleController", True
        ),
    },
    trajectory_action="fr3_arm_controller/follow_joint_trajectory",
    wrench_broadcaster=FRANKA_BROADCASTER,
    joint_states_topic="franka/joint_states",
    wrench_topic=f"{FRANKA_BROADCASTER}/external_wrench_in_stiffness_frame",
    joint_torques_topic=f"{FRANKA_BROADCASTER}/external_joint_torques",
)


def driver_for(policy: Policy) -> Driver:
    """A policy that lists Franka's broadcaster gets Franka's own names, so that a wrong one fails as it would there."""
    ros2 = policy.ros2
    other_joints_topic = next((topic.lstrip("/") for topic in ros2.other_joint_states_topics), None)
    # Franka's own gripper is a node. Any other is a controller, beside the arm's.
    gripper = _owner(ros2.gripper_command_action)
    grippers = {gripper: _GRIPPER} if policy.gripper and gripper not in ("", "franka_gripper") else {}
    if FRANKA_BROADCASTER in ros2.broadcasters:
        return replace(FRANKA, controllers={**FRANKA.controllers, **grippers}, other_joints_topic=other_joints_topic)
    is_ur = policy.robot.joint_names[-1].endswith("wrist_3_joint")
    sensors = [name for name in ros2.broadcasters if name != JOINT_BROADCASTER]
    controllers = dict.fromkeys(policy.controllers.allowlist, _HOLDS) | dict.fromkeys(sensors, _FORCE_TORQUE)
    controllers |= grippers | (_UR_CONTROLLERS if is_ur else {})
    return Driver(
        is_franka=False,
        hardware=ros2.hardware_component,
        controllers=controllers | {JOINT_BROADCASTER: _JOINT_STATES, _owner(ros2.trajectory_action): _TRAJECTORIES},
        trajectory_action=ros2.trajectory_action.lstrip("/"),
        wrench_broadcaster=next(iter(sensors), JOINT_BROADCASTER),
        joint_states_topic=ros2.joint_states_topic.lstrip("/"),
        wrench_topic=ros2.wrench_topic and ros2.wrench_topic.lstrip("/"),
        joint_torques_topic=ros2.joint_torques_topic and ros2.joint_torques_topic.lstrip("/"),
        wrench_link=ros2.wrench_frame,
        wrench_sign=1.0 if ros2.wrench_sign == "by_robot" else -1.0,
        other_joints_topic=other_joints_topic,
    )


def _owner(action: str) -> str:
    return action.rpartition("/")[0].rpartition("/")[2]
