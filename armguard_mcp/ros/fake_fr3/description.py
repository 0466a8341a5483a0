"""What robot_state_publisher and joint_state_publisher add: the URDF, the merged joint states and tf.

As under Franka's MoveIt launch, they repeat the last known positions with fresh stamps after the driver has gone
silent, and the fingers stay at 0.
"""

from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from armguard_mcp.model.rotations import Array, quaternion_xyzw, rotation_from_vector
from armguard_mcp.model.urdf import Joint
from armguard_mcp.ros.fake_fr3.stamps import Stamps, set_stamp
from armguard_mcp.sim.cameras import CAMERAS
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.driver import JOINT_BROADCASTER

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Description:
    def __init__(self, node: Node, cell: Cell, stamps: Stamps, *, with_tf: bool) -> None:
        self._cell = cell
        self._stamps = stamps
        self._movable = [joint for joint in cell.arm.urdf.joints.values() if joint.kind != "fixed"]
        self._positions = {joint.name: 0.0 for joint in self._movable}
        self._urdf = node.create_publisher(String, "robot_description", _LATCHED)
        is_taken = "joint_states" in (cell.driver.joint_states_topic, cell.driver.other_joints_topic)
        self._merged = None if is_taken else node.create_publisher(JointState, "joint_states", 10)
        self._tf = self._tf_static = None
        if with_tf:
            from tf2_msgs.msg import TFMessage

            self._tf = node.create_publisher(TFMessage, "tf", 100)
            self._tf_static = node.create_publisher(TFMessage, "tf_static", _LATCHED)

    def publish_fixed(self) -> None:
        arm = self._cell.arm
        self._urdf.publish(String(data=arm.urdf.xml))
        if self._tf_static is None:
            return
        links = [
            (joint.parent, joint.child, joint.origin) for joint in arm.urdf.joints.values() if joint.kind == "fixed"
        ]
        links += [(arm.ee_frame if cam.on_wrist else arm.base_frame, cam.frame, cam.mounting) for cam in CAMERAS]
        if "world" not in arm.frames:
            links.append(("world", arm.urdf.root, arm.mount(arm.urdf.root).offset))
        self._publish_transforms(self._tf_static, links)

    def publish_state(self) -> None:
        cell = self._cell
        if JOINT_BROADCASTER in cell.manager.active and not {"joints_silent", "joints_frozen"} & cell.faults.keys():
            self._positions.update(zip(cell.arm.joint_names, cell.dynamics.positions_rad, strict=True))
        if "other_joints_silent" not in cell.faults:
            self._positions.update(cell.other_joints.positions)
        if self._merged and self._merged.get_subscription_count():
            message = JointState(name=list(self._positions), position=list(self._positions.values()))
            set_stamp(message.header.stamp, self._stamps.now_s())
            self._merged.publish(message)
        if self._tf is not None and self._tf.get_subscription_count():
            self._publish_transforms(self._tf, [(j.parent, j.child, self._child_pose(j)) for j in self._movable])

    def _child_pose(self, joint: Joint) -> Array:
        pose, travel = joint.origin.copy(), joint.axis * self._positions[joint.name]
        if joint.kind == "prismatic":
            pose[:3, 3] += pose[:3, :3] @ travel
        else:
            pose[:3, :3] = pose[:3, :3] @ rotation_from_vector(travel)
        return pose

    def _publish_transforms(self, publisher: Any, links: list[tuple[str, str, Array]]) -> None:
        message, now_s = publisher.msg_type(), self._stamps.now_s()
        for parent, child, pose in links:
            stamped = TransformStamped(child_frame_id=child)
            stamped.header.frame_id = parent
            set_stamp(stamped.header.stamp, now_s)
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            shift.x, shift.y, shift.z = pose[:3, 3].tolist()
            turn.x, turn.y, turn.z, turn.w = quaternion_xyzw(pose).tolist()
            message.transforms.append(stamped)
        publisher.publish(message)
