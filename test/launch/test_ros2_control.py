"""The guard on real ros2_control and its trajectory controller, with mock hardware for a UR5e and a gripper."""

import pytest
import yaml

from armguard_mcp.paths import share_folder
from support.agent import Human, text_of
from support.drivers import ROS2_CONTROL, Rig, agent, needs, witness
from support.isolation import reserved_domain
from support.launched import installed, run, short_folder

__all__ = ["agent", "witness"]

pytestmark = [needs(*ROS2_CONTROL), pytest.mark.anyio, pytest.mark.timeout(240)]

ARM, OTHER, GRIPPER = "scaled_joint_trajectory_controller", "joint_trajectory_controller", "gripper_controller"
POLICY = {"approval.mode": "never", "workspace.scene_source": "none", "ros2.broadcasters": ["joint_state_broadcaster"]}
FINGER = (
    '<link name="finger"/><joint name="finger_joint" type="prismatic"><parent link="tool0"/><child link="finger"/>'
    '<limit lower="0" upper="0.04" effort="10" velocity="0.1"/></joint>'
)


def mock_hardware(name, positions):
    joints = "".join(
        f'<joint name="{joint}"><command_interface name="position"/><state_interface name="velocity"/>'
        f'<state_interface name="position"><param name="initial_value">{position}</param></state_interface></joint>'
        for joint, position in positions.items()
    )
    plugin = '<plugin>mock_components/GenericSystem</plugin><param name="calculate_dynamics">true</param>'
    return f'<ros2_control name="{name}" type="system"><hardware>{plugin}</hardware>{joints}</ros2_control>'


def controllers(arm_joints):
    joints = {ARM: arm_joints, OTHER: arm_joints, GRIPPER: ["finger_joint"]}
    manager = {name: {"type": "joint_trajectory_controller/JointTrajectoryController"} for name in joints}
    manager["joint_state_broadcaster"] = {"type": "joint_state_broadcaster/JointStateBroadcaster"}
    nodes = {"controller_manager": manager | {"update_rate": 250}}
    for name, names in joints.items():
        interfaces = {"command_interfaces": ["position"], "state_interfaces": ["position", "velocity"]}
        nodes[name] = {"joints": list(names), **interfaces}
    return yaml.safe_dump({name: {"ros__parameters": parameters} for name, parameters in nodes.items()})


@pytest.fixture(scope="module")
def rig():
    with reserved_domain(), short_folder() as folder, Rig(folder, share_folder() / "config/ur5e.yaml", POLICY) as rig:
        robot = rig.policy.robot
        hardware = mock_hardware("ur5e", dict(zip(robot.joint_names, robot.home_joint_positions, strict=True)))
        hardware += FINGER + mock_hardware("gripper", {"finger_joint": 0.0})
        urdf_xml = (share_folder() / "urdf/ur5e.urdf").read_text().replace("</robot>", f"{hardware}</robot>")
        (folder / "controllers.yaml").write_text(controllers(robot.joint_names))
        rig.start_helper("wrist_sensor.py", rig.policy.ros2.wrench_topic)
        rig.start_control(urdf_xml, folder / "controllers.yaml")
        rig.spawn("joint_state_broadcaster", ARM, GRIPPER)
        rig.spawn(OTHER, "--inactive")
        rig.start_guard()
        yield rig


async def test_a_joint_a_pose_and_a_line_move_end_where_they_were_sent(agent, witness):
    start_rad = await witness.joints()
    await agent.execute(await agent.plan_joint(0, 0.1))
    assert await witness.joints() == pytest.approx([start_rad[0] + 0.1, *start_rad[1:]], abs=1e-4)
    x, y, z = await witness.tcp_m()
    await agent.execute(await agent.plan_by(z=0.05))
    assert await witness.tcp_m() == pytest.approx([x, y, z + 0.05], abs=0.001)
    await agent.execute(await agent.plan_by(y=-0.05, straight=True))
    assert await witness.tcp_m() == pytest.approx([x, y - 0.05, z + 0.05], abs=0.001)


async def test_doctor_finds_no_fault(rig, agent):
    done = run(installed("armguard"), "doctor", rig.policy_file)
    assert done.returncode == 0 and f"{ARM} is active" in done.stdout


async def test_a_stop_halts_the_arm_without_a_latch(rig, agent, witness):
    call = await witness.start_slow_turn(agent)
    assert (await agent.ok("stop_motion"))["ok"]
    assert (await call).structured_content["status"] == "aborted" and not rig.guard.status()["estopped"]
    await witness.assert_stopped_short()


async def test_a_force_over_the_limit_halts_the_arm_and_latches(rig, agent, witness):
    call = await witness.start_slow_turn(agent)
    rig.disturb(force_n=40.0)
    assert "FORCE_LIMIT" in text_of(await call) and rig.guard.status()["estopped"]
    await witness.assert_stopped_short()


async def test_controllers_switch_beside_the_grippers_and_a_halted_one_needs_a_human(agent, witness):
    assert f"conflicting controllers: {OTHER}, {ARM}." in await agent.error("switch_controllers", activate=[OTHER])
    await agent.ok("switch_controllers", activate=[OTHER], deactivate=[ARM])
    assert await witness.active_controllers() == {"joint_state_broadcaster", OTHER, GRIPPER}
    await agent.ok("switch_controllers", deactivate=[OTHER])
    await agent.ok("switch_controllers", activate=[ARM])
    assert agent.human.prompts == []

    await witness.deactivate(ARM)
    agent.human.answer = Human.DECLINE
    assert "declined" in await agent.error("switch_controllers", activate=[ARM])
    assert ARM not in await witness.active_controllers()
    agent.human.answer = Human.APPROVE
    await agent.ok("switch_controllers", activate=[ARM])
    assert await witness.active_controllers() == {"joint_state_broadcaster", ARM, GRIPPER}


async def test_the_watchdog_halts_the_arm_of_a_killed_guard_which_starts_latched(rig, witness):
    async with rig.guard.connect(Human()) as agent:
        await rig.restore(agent)
        call = await witness.start_slow_turn(agent)
        rig.kill_guard_node()
        await witness.assert_stopped_short()
        call.cancel()
    rig.start_guard()
    assert rig.guard.status()["estopped"]
