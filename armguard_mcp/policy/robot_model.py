"""The robot as a policy has it: the URDF's, with the policy's attachments and what it states of the gripper."""

import math
from dataclasses import replace

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.gripper import Stroke
from armguard_mcp.model.meshes import MeshFiles
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.model.urdf import Collision, Joint, Urdf
from armguard_mcp.policy.attachments import Attachment
from armguard_mcp.policy.schema import Policy


def with_attachments(policy: Policy, urdf: Urdf) -> Urdf:
    """The URDF with a link for each attachment whose name is free and whose carrier exists. Its `xml` is unchanged."""
    links, joints, attached = dict(urdf.links), dict(urdf.joints), set(urdf.attached)
    meshes = MeshFiles(urdf.folder)
    for name, attachment in policy.robot.attachments.items():
        if name in urdf.links or attachment.link not in urdf.links:
            continue
        xyzw = np.array(attachment.orientation or (0.0, 0.0, 0.0, 1.0))
        joint = Joint(
            name=f"attachment {name}",  # no URDF's joint has a space in its name
            kind="fixed",
            parent=attachment.link,
            child=name,
            origin=pose_matrix(attachment.center, xyzw / np.linalg.norm(xyzw)),
            axis=np.zeros(3),
            lower=0.0,
            upper=0.0,
            max_velocity=math.inf,
            velocity_offset=0.0,
            deceleration_limit=None,
            mimics=None,
        )
        links[name], joints[joint.name] = (_collision(attachment, meshes),), joint
        attached.add(name)
    return replace(urdf, links=links, joints=joints, attached=frozenset(attached))


def arm_of(policy: Policy, urdf: Urdf) -> Arm:
    """The policy's arm. Raises `ModelError`; `check_against_robot` explains every fault of a policy."""
    robot, gripper = policy.robot, policy.gripper
    stroke = Stroke(gripper.joint, gripper.joint_positions, gripper.joint_widths_m) if gripper else Stroke()
    return Arm(with_attachments(policy, urdf), robot.joint_names, robot.base_frame, robot.ee_frame, stroke)


def _collision(attachment: Attachment, meshes: MeshFiles) -> Collision:
    if attachment.mesh:
        meshes.add(attachment.mesh)
        return Collision("mesh", np.eye(4), (attachment.mesh_scale or 1.0,) * 3, attachment.mesh, meshes)
    if attachment.size:
        return Collision("box", np.eye(4), attachment.size)
    assert attachment.radius
    if attachment.height:
        return Collision("cylinder", np.eye(4), (attachment.radius, attachment.height))
    return Collision("sphere", np.eye(4), (attachment.radius,))
