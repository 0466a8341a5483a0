"""A hinged gripper under each of ros2_control's real gripper controllers, on mock hardware."""

import pytest
import yaml

from support.agent import Human
from support.drivers import ROS2_CONTROL, Rig, needs, witness
from support.grippers import four_bar_urdf, policy_for
from support.isolation import reserved_domain
from support.launched import short_folder

__all__ = ["witness"]

pytestmark = [needs(*ROS2_CONTROL), pytest.mark.anyio, pytest.mark.timeout(240)]

KNUCKLE, BLOCKED_RAD = "left_knuckle_joint", 0.45
CONTROLLERS = {
    "gripper_command": "position_controllers/GripperActionController",
    "parallel_gripper_command": "parallel_gripper_action_controller/GripperActionController",
}


def hardware(positions):
    """The knuckle's commands are cut off at `BLOCKED_RAD`, as if it met an object 40 mm wide."""
    joints = "".join(
        f'<joint name="{joint}"><command_interface name="position">'
        + (f'<param name="max">{BLOCKED_RAD}</param>' if joint == KNUCKLE else "")
        + '</command_interface><state_interface name="velocity"/><state_interface name="position">'
        f'<param name="initial_value">{position}</param></state_interface></joint>'
        for joint, position in positions.items()
    )
    plugin = '<plugin>mock_components/GenericSystem</plugin><param name="calculate_dynamics">true</param>'
    return f'<ros2_control name="cell" type="system"><hardware>{plugin}</hardware>{joints}</ros2_control>'


@pytest.fixture(
    params=[
        pytest.param("gripper_command", marks=needs("gripper_controllers")),
        pytest.param("parallel_gripper_command", marks=needs("parallel_gripper_controller")),
    ]
)
def rig(request):
    changes = {
        "ros2.gripper_interface": request.param,
        "ros2.wrench_topic": None,
        "workspace.scene_source": "none",
        "tools.enabled": ["introspect", "gripper"],
    }
    with reserved_domain(), short_folder() as folder, Rig(folder, policy_for(folder), changes) as rig:
        robot = rig.policy.robot
        manager = {
            "update_rate": 100,
            "enforce_command_limits": True,
            "joint_state_broadcaster": {"type": "joint_state_broadcaster/JointStateBroadcaster"},
            "gripper_controller": {"type": CONTROLLERS[request.param]},
        }
        nodes = {"controller_manager": manager, "gripper_controller": {"joint": KNUCKLE}}
        (folder / "controllers.yaml").write_text(yaml.safe_dump({k: {"ros__parameters": v} for k, v in nodes.items()}))
        positions = dict(zip(robot.joint_names, robot.home_joint_positions, strict=True)) | {KNUCKLE: 0.0}
        urdf_xml = four_bar_urdf().replace("</robot>", f"{hardware(positions)}</robot>")
        rig.start_control(urdf_xml, folder / "controllers.yaml")
        rig.spawn("joint_state_broadcaster", "gripper_controller")
        rig.start_guard()
        yield rig


async def test_the_fingers_close_grasp_and_open_the_right_way_round(rig, witness):
    async def knuckle_rad():
        message = await witness.next_joint_state("joint_states")
        return message.position[message.name.index(KNUCKLE)]

    async with rig.guard.connect(Human()) as agent:
        assert (await agent.ok("gripper_move", width_m=0.06))["ok"]
        assert await knuckle_rad() == pytest.approx(0.2612, abs=0.001)
        miss = await agent.ok("gripper_grasp", width_m=0.055, force_n=20)
        assert not miss["ok"] and "stopped at 0.0399 m" in miss["message"]
        held = await agent.ok("gripper_grasp", width_m=0.04, force_n=20)
        assert held["data"]["is_grasped"] and await knuckle_rad() == pytest.approx(BLOCKED_RAD)
        assert (await agent.ok("gripper_move", width_m=0.085))["ok"]
        assert await knuckle_rad() == pytest.approx(0.0, abs=0.001)
