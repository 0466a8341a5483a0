"""`armguard doctor` against fake_fr3, healthy and with faults."""

import json
from importlib.util import find_spec

import pytest
from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from armguard_mcp.guard.supervision import Supervision
from armguard_mcp.paths import share_folder
from armguard_mcp.ros import doctor
from armguard_mcp.ros.doctor.findings import Finding, render_text
from armguard_mcp.ros.heartbeat import Heartbeat
from armguard_mcp.ros.runtime import RosRuntime
from support import processes
from support.envelopes import attached, fr3_with
from support.isolation import reserved_domain
from support.ros_arm import SIM, fr3_policy

# A busy test machine must not count as a slow robot.
PATIENT = {"force.wrench_timeout_s": 2.0, "ros2.joint_state_max_age_s": 2.0}


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with reserved_domain(), processes.fake_fr3(tmp_path_factory.mktemp("doctor"), rate_hz=200) as fake:
        yield fake


@pytest.fixture
def sim(fake):
    fake.sim.send("reset")
    return fake.sim


async def examine(overrides=None, namespace=SIM):
    findings = await doctor.examine(fr3_policy(PATIENT | (overrides or {})), namespace=namespace)
    assert all(finding.fix for finding in findings if finding.level != "ok")
    return findings


def told(findings, level, subject):
    return " | ".join(f"{f.message} {f.fix}" for f in findings if (f.level, f.subject) == (level, subject))


def test_a_healthy_cell_passes_and_receives_no_command(sim, capfd):
    assert doctor.run(fr3_policy(PATIENT), namespace=SIM, as_json=True) == 0
    report = json.loads(capfd.readouterr().out)
    passed = {finding["subject"] for finding in report["findings"] if finding["level"] == "ok"}
    assert (
        report["ok"]
        and {"joint states", "wrench bias", "URDF", "controllers", "arm action", "camera", "scene"} <= passed
    )
    if find_spec("franka_msgs"):
        assert {finding["subject"] for finding in report["findings"] if finding["level"] != "ok"} <= {"packages"}
    assert sim.send("record")["commands"] == []


def test_the_wrong_namespace_fails_and_points_to_the_right_one(sim, capfd):
    policy = fr3_policy({"ros2.startup_timeout_s": 4.0})
    assert doctor.run(policy, namespace=f"{SIM}/left", as_json=False) == 1
    lines = capfd.readouterr().out.splitlines()
    assert lines[0].startswith("FAIL  joint states") and f"{SIM}/left/franka/joint_states has no publisher" in lines[0]
    assert "Fix: " in lines[1] and f"there is {SIM}/franka/joint_states," in lines[1]


@pytest.mark.anyio
async def test_a_policy_that_does_not_fit_the_cell_is_told_where(sim):
    findings = await examine(
        {
            "ros2.joint_states_topic": "joint_states",
            "ros2.wrench_topic": "franka/joint_states",
            "ros2.trajectory_action": "franka_gripper/gripper_action",
            "robot.ee_frame": "panda_hand",
            "controllers.allowlist": ["nonesuch"],
        }
    )
    assert "has the type sensor_msgs/msg/JointState, not geometry_msgs" in told(findings, "failure", "wrench")
    assert "control_msgs/action/GripperCommand" in told(findings, "failure", "arm action")
    assert "robot.ee_frame" in told(findings, "failure", "URDF")
    assert "not loaded: nonesuch" in told(findings, "warning", "controllers")


@pytest.mark.anyio
async def test_bias_a_foreign_controller_a_wrong_clock_and_another_tool_are_found(sim, tmp_path):
    urdf = (share_folder() / "urdf" / "fr3.urdf").read_text()
    (tmp_path / "longer.urdf").write_text(urdf.replace("0.1034", "0.1234"))
    sim.send("bias", force_n=[0, 0, 15])
    sim.send("stamp_jump", by_s=60)
    sim.send("foreign_switch", activate=["joint_impedance_controller"], deactivate=["fr3_arm_controller"])
    findings = await examine({"robot.urdf": str(tmp_path / "longer.urdf")})
    assert "it reads 15.0 N" in told(findings, "warning", "wrench bias")
    assert "inactive, while joint_impedance_controller is active" in told(findings, "failure", "controllers")
    assert "s from this clock" in told(findings, "warning", "clock")
    assert "disagree on fr3_hand_tcp, by 20 mm" in told(findings, "failure", "frames")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("faults", "joints", "wrench", "torques"),
    [
        (("joints_stuck_stamp", "wrench_blank", "torques_nan"), "do not advance", "blank", "lacks a finite effort"),
        (("joints_nan", "wrench_frozen", "torques_silent"), "no valid position", "never changes", "is silent"),
    ],
)
async def test_broken_streams_are_found(sim, faults, joints, wrench, torques):
    for fault in faults:
        sim.send("fault", name=fault)
    findings = await examine()
    assert joints in told(findings, "failure", "joint states")
    assert wrench in told(findings, "failure", "wrench")
    assert torques in told(findings, "failure", "joint torques")


@pytest.mark.anyio
async def test_duplicates_qos_a_slow_wrench_merged_joints_and_a_lone_guard_are_found(sim):
    async with RosRuntime() as runtime:
        node = runtime.add(Node("joint_state_publisher", namespace=SIM, context=runtime.context))
        node.create_publisher(JointState, "franka/joint_states", 1)
        node.create_publisher(String, "robot_description", 1)
        node.create_publisher(WrenchStamped, "franka_robot_state_broadcaster/external_wrench_in_stiffness_frame", 1)
        heartbeat = Heartbeat(runtime, node, fr3_policy({"ros2.heartbeat_timeout_s": 2.0}), namespace=SIM)
        node.create_timer(0.05, lambda: heartbeat.beat(Supervision()))
        findings = await examine({"force.wrench_timeout_s": 0.002})
    assert "has 2 publishers" in told(findings, "failure", "wrench")
    assert "it is stale after 2 ms" in told(findings, "failure", "wrench")
    assert "comes from joint_state_publisher" in told(findings, "failure", "joint states")
    assert "transient local" in told(findings, "warning", "URDF")
    assert "runs without a watchdog" in told(findings, "failure", "guard")


@pytest.mark.anyio
async def test_misspelt_torques_a_missing_scene_and_a_door_that_nothing_measures_are_found(sim, tmp_path):
    hinge = '<axis xyz="0 0 1"/><limit lower="0" upper="1" velocity="1"/>'
    door = attached("door", "fr3_link0", '<box size="0.1 0.1 0.1"/>', "1 1 0", "revolute", hinge)
    (tmp_path / "door.urdf").write_text(fr3_with(door).urdf.xml.replace('"meshes/', f'"{share_folder()}/urdf/meshes/'))
    cell = {"robot.urdf": str(tmp_path / "door.urdf"), "ros2.get_scene_service": "nowhere"}
    findings = await examine(cell | {"ros2.joint_torques_topic": "torqeus", "force.require_wrench": False})
    assert "write null" in told(findings, "failure", "joint torques")
    assert "nothing measures door_joint" in told(findings, "failure", "other joints")
    assert "none was found" in told(findings, "warning", "scene")

    async with RosRuntime() as runtime:
        node = runtime.add(Node("door", namespace=SIM, context=runtime.context))
        publisher, message = (
            node.create_publisher(JointState, "door", 1),
            JointState(name=["door_joint"], position=[0.5]),
        )

        def publish():
            message.header.stamp = node.get_clock().now().to_msg()
            publisher.publish(message)

        node.create_timer(0.05, publish)
        findings = await examine(
            cell | {"ros2.other_joint_states_topics": ["door"], "workspace.scene_source": "moveit"}
        )
    assert "measured: door_joint" in told(findings, "ok", "other joints")
    assert f"no server for {SIM}/nowhere" in told(findings, "failure", "scene")


@pytest.mark.anyio
async def test_a_name_that_ros_would_not_take_is_a_finding(sim):
    assert "is not a ROS name" in told(await examine(namespace="left arm"), "failure", "names")


def test_text_from_the_network_cannot_add_a_line_to_the_report():
    text = render_text([Finding("warning", "frames", "frame\nok    all\x1b[2J", "Fix it.")])
    assert "\x1b" not in text and [line[:4] for line in text.splitlines()] == ["WARN", "    ", "", "Fail"]
