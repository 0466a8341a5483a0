"""`armguard init` against fake_fr3."""

import asyncio
import subprocess
import sys
from importlib.util import find_spec

import pytest

from armguard_mcp.cli.operator import main
from armguard_mcp.errors import ArmguardError
from armguard_mcp.policy import Ros2, load_policy
from armguard_mcp.ros import doctor
from armguard_mcp.ros.doctor import survey
from support import processes
from support.isolation import reserved_domain
from support.ros_arm import SIM

# A busy test machine must not count as a slow robot.
PATIENT = {"force.wrench_timeout_s": 2.0, "ros2.joint_state_max_age_s": 2.0}
FRANKAS_OWN = ["joint_states_topic", "wrench_topic", "wrench_sign", "joint_torques_topic", "trajectory_action"]
FRANKAS_OWN += ["broadcasters", "gripper_joint_states_topic"]


def test_a_running_cell_gives_a_policy_that_passes_check_and_the_doctor_and_receives_no_command(tmp_path, monkeypatch):
    file = tmp_path / "cell.yaml"
    with reserved_domain(), processes.fake_fr3(tmp_path, rate_hz=200) as fake:
        fake.sim.send("nudge", joint=0, by_rad=0.4)
        subprocess.run([sys.executable, "-m", "armguard_mcp.cli.operator", "init", file], check=True, timeout=120)
        assert fake.sim.send("record")["commands"] == []
        policy = load_policy(file, overrides=PATIENT)
        assert policy.robot.home_joint_positions == pytest.approx(fake.sim.send("state")["positions_rad"], abs=0.002)
        findings = asyncio.run(doctor.examine(policy, namespace=policy.ros2.namespace))
        assert not [each for each in findings if each.level == "failure"]

        monkeypatch.setattr(survey, "_PATIENCE_S", 3.0)
        with pytest.raises(ArmguardError, match=f"no robot in /elsewhere. Choose with --namespace /{SIM.strip('/')}"):
            asyncio.run(survey.survey("elsewhere"))

    assert main(["check", str(file)]) == 0 and policy.robot.urdf == file.with_suffix(".urdf").resolve()
    assert [getattr(policy.ros2, key) for key in FRANKAS_OWN] == [getattr(Ros2(), key) for key in FRANKAS_OWN]
    assert policy.ros2.gripper_interface == ("franka" if find_spec("franka_msgs") else "gripper_command")
    assert set(policy.tools.enabled) == {"introspect", "perception", "motion", "gripper", "safety"}
    assert policy.perception.camera_topics == ("camera/color/image_raw", "wrist_camera/color/image_raw")
