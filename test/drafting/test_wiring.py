"""What `armguard init` makes of cells that fake_fr3 does not imitate."""

from dataclasses import replace

import pytest

from armguard_mcp.drafting.draft import draft_policy
from armguard_mcp.drafting.survey import JointTopic, SeenController, Survey
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.policy import load_policy
from support import CASES

URDF = CASES / "hinged_gripper.urdf"
POSTURE = {"j1": 0.3, "j2": 0.5, "j3": 1.2, "j4": 0.0, "j5": 1.44, "j6": 0.0}
KNUCKLE = "knuckle"
TRAJECTORIES = "joint_trajectory_controller/JointTrajectoryController"
CELL = Survey(
    namespace="/left",
    description="",
    joint_topics=[
        JointTopic("desired/joint_states", dict.fromkeys(POSTURE, 0.0), 1000),
        JointTopic("joint_states", POSTURE | {KNUCKLE: 0.0}, 100),
    ],
    wrench_frames={"target_wrench": "tcp", "wrist/wrench": "tcp_controller"},
    cameras=["/overhead/image_raw"],
    servers={
        "control_msgs/action/FollowJointTrajectory": [f"{name}/follow_joint_trajectory" for name in ("a", "b", "head")],
        "control_msgs/action/ParallelGripperCommand": ["hand/gripper_cmd", "other_hand/gripper_cmd"],
    },
    controller_manager="controller_manager",
    controllers=[
        SeenController("a", TRAJECTORIES, False, frozenset(POSTURE)),
        SeenController("b", TRAJECTORIES, True, frozenset(POSTURE)),
        SeenController("head", TRAJECTORIES, True, frozenset({"pan"})),
        SeenController(
            "hand", "parallel_gripper_action_controller/GripperActionController", True, frozenset({KNUCKLE})
        ),
    ],
)


@pytest.fixture
def drafted(tmp_path):
    def draft(**changes):
        text = draft_policy(load_urdf(URDF), str(URDF), survey=replace(CELL, **changes))
        (tmp_path / "policy.yaml").write_text(text, encoding="utf-8")
        return load_policy(tmp_path / "policy.yaml"), " ".join(text.replace("#", "").split())

    return draft


def test_of_several_endpoints_it_takes_those_that_measure_and_drive_this_arm(drafted):
    policy, _ = drafted()
    ros2 = policy.ros2
    assert policy.robot.home_joint_positions == tuple(POSTURE.values())
    assert (ros2.namespace, ros2.joint_states_topic) == ("/left", "joint_states")
    assert (ros2.trajectory_action, policy.controllers.allowlist) == ("b/follow_joint_trajectory", ("b",))
    assert (ros2.wrench_topic, ros2.wrench_frame, ros2.wrench_sign) == ("wrist/wrench", "tcp", "on_robot")
    assert (ros2.gripper_interface, ros2.gripper_command_action) == ("parallel_gripper_command", "hand/gripper_cmd")


def test_what_the_cell_lacks_waives_no_protection(drafted):
    policy, text = drafted(wrench_frames={}, servers={})
    assert policy.force.require_wrench and policy.ros2.wrench_topic is None
    assert set(policy.tools.enabled) == {"introspect", "perception", "safety"}
    assert "no wrench was heard" in text and "no configured trajectory controller" in text


@pytest.mark.parametrize(
    ("change", "why"), [({"j2": 1.5}, "mm of the floor"), ({"j1": 3.1}, "j1 is beyond its limits")]
)
def test_a_posture_that_is_not_clear_is_no_home_and_does_not_move_the_floor(drafted, change, why):
    policy, text = drafted(joint_topics=[JointTopic("joint_states", POSTURE | change, 100)])
    assert policy.workspace.floor_z_m == 0 and why in text
    assert policy.robot.home_joint_positions != tuple((POSTURE | change).values())


def test_without_measured_joints_there_is_no_draft(drafted):
    with pytest.raises(ArmguardError, match="no driver publishes the positions of j1"):
        drafted(joint_topics=CELL.joint_topics[:1])
