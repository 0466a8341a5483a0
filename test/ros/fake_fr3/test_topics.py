"""What the fake robot publishes, and under which names."""

import math
import time

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, WrenchStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String

from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.sim.cameras import OVERVIEW
from support.fake_client import DEADLINE_S, HOME, JOINTS, LATCHED, STATE, WRENCH, stamp_s


def test_the_driver_topics_have_frankas_names_frames_and_reliability(fake):
    joints = fake.listen(JointState, "franka/joint_states", 1)[-1]
    assert (joints.name, list(joints.position)) == (JOINTS, HOME)
    assert len(joints.velocity) == len(joints.effort) == 7
    assert abs(stamp_s(joints) - time.time()) < DEADLINE_S
    assert fake.listen(WrenchStamped, WRENCH)[-1].header.frame_id == "fr3_hand_tcp"
    assert list(fake.listen(JointState, f"{STATE}/measured_joint_states")[-1].position) == HOME
    assert fake.listen(PoseStamped, f"{STATE}/current_pose")[-1].pose.position.z == pytest.approx(0.48688, abs=1e-4)
    assert "fr3_hand_tcp" in fake.listen(String, "robot_description", LATCHED)[-1].data
    (publisher,) = fake.node.get_publishers_info_by_topic(f"/armguard_sim/{WRENCH}")
    assert publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_every_endpoint_lies_under_the_simulators_namespace(fake):
    fake.listen(String, "robot_description", LATCHED)
    fake.until(lambda: ("fake_fr3", "/armguard_sim") in fake.node.get_node_names_and_namespaces())
    lists = (
        fake.node.get_publisher_names_and_types_by_node,
        fake.node.get_subscriber_names_and_types_by_node,
        fake.node.get_service_names_and_types_by_node,
    )

    def names():
        return [name for listing in lists for name, _ in listing("fake_fr3", "/armguard_sim")]

    fake.until(lambda: "/armguard_sim/franka_gripper/gripper_action/_action/status" in names())
    assert [name for name in names() if not name.startswith("/armguard_sim/")] == []


def test_a_push_from_below_reads_as_the_robot_pressing_down(fake):
    fake.sim.send("push", force_n=[0, 0, 20])
    assert fake.listen(WrenchStamped, WRENCH)[-1].wrench.force.z == pytest.approx(20, abs=1)
    in_base = fake.listen(WrenchStamped, f"{STATE}/external_wrench_in_base_frame")[-1]
    assert (in_base.header.frame_id, in_base.wrench.force.z) == ("fr3_link0", pytest.approx(-20, abs=1))
    assert fake.listen(JointState, f"{STATE}/external_joint_torques")[-1].effort[1] == pytest.approx(6.1, abs=0.4)


def test_sensor_faults_reach_the_wire(fake):
    wrenches, joints = fake.listen(WrenchStamped, WRENCH), fake.listen(JointState, "franka/joint_states")
    fake.sim.send("fault", name="wrench_nan")
    fake.sim.send("fault", name="joints_stuck_stamp")
    fake.until(lambda: math.isnan(wrenches[-1].wrench.force.x))
    fake.until(lambda: len(joints) > 2 and stamp_s(joints[-1]) == stamp_s(joints[-3]))
    fake.sim.send("stamp_jump", by_s=-3600)
    fake.until(lambda: stamp_s(wrenches[-1]) < time.time() - 3500)


def test_a_spike_is_in_the_samples_even_when_the_simulator_runs_fast(fake):
    wrenches = fake.listen(WrenchStamped, WRENCH, QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT))
    fake.sim.send("spike")
    fake.until(lambda: any(message.wrench.force.z > 35 for message in wrenches))
    assert fake.sim.send("record")["counts"]["over_limit"] == 1


def test_merged_joint_states_keep_the_fingers_at_zero_while_the_grippers_own_do_not(fake):
    merged = fake.listen(JointState, "joint_states")[-1]
    assert dict(zip(merged.name, merged.position, strict=True))["fr3_finger_joint1"] == 0
    assert list(fake.listen(JointState, "franka_gripper/joint_states")[-1].position) == [0.04, 0.04]


def test_tf_leads_from_world_to_the_true_tool_point(fake):
    message_type = pytest.importorskip("tf2_msgs.msg").TFMessage
    fake.sim.send("place", positions_rad=[0.3, -0.5, 0.2, -2.0, 0.4, 1.9, 0.1])
    fake.let_pass(0.3)
    stamped = (
        fake.listen(message_type, "tf_static", LATCHED)[-1].transforms + fake.listen(message_type, "tf")[-1].transforms
    )
    above, frame, pose = {one.child_frame_id: one for one in stamped}, "fr3_hand_tcp", np.eye(4)
    assert above["fr3_link0"].header.frame_id == "base"  # the root of Franka's own URDF
    while frame != "world":
        shift, rotation = above[frame].transform.translation, above[frame].transform.rotation
        pose = pose_matrix((shift.x, shift.y, shift.z), (rotation.x, rotation.y, rotation.z, rotation.w)) @ pose
        frame = above[frame].header.frame_id
    assert pose[:3, 3] == pytest.approx(fake.sim.send("state")["tcp_position_m"])


def test_both_cameras_publish_their_own_picture(fake):
    overview, wrist = (fake.listen(Image, f"{name}/color/image_raw", 1)[-1] for name in ("camera", "wrist_camera"))
    assert (overview.width, overview.height, overview.encoding, len(overview.data)) == (640, 480, "rgb8", 921_600)
    assert wrist.header.frame_id == "wrist_camera_color_optical_frame" and wrist.data != overview.data


def test_aligned_depth_and_camera_info_put_the_table_at_its_height(fake):
    info = fake.listen(CameraInfo, "camera/color/camera_info", 1)[-1]
    depth = fake.listen(Image, "camera/aligned_depth_to_color/image_raw", 1)[-1]
    assert list(fake.listen(CameraInfo, "camera/aligned_depth_to_color/camera_info", 1)[-1].k) == list(info.k)
    assert (depth.encoding, depth.width, depth.height) == ("16UC1", info.width, info.height)
    assert depth.header.frame_id == info.header.frame_id == "camera_color_optical_frame"
    depth_m = np.frombuffer(depth.data, "<u2").reshape(depth.height, depth.width)[420, 150] / 1000
    seen_m = depth_m * np.linalg.solve(np.reshape(info.k, (3, 3)), [150, 420, 1])
    assert (OVERVIEW.mounting @ [*seen_m, 1])[2] == pytest.approx(0, abs=0.001)
