"""Arms, envelopes and motions for the tests of the model and the envelope."""

import itertools
from functools import cache

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import rotation_vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import KeepOut, bundled_policy_path, load_policy

FR3_URDF = share_folder() / "urdf" / "fr3.urdf"
FR3_JOINTS = tuple(f"fr3_joint{number}" for number in range(1, 8))
HOME = np.array([0.0, -0.785398, 0.0, -2.356194, 0.0, 1.570796, 0.785398])
HOME_TCP_M = np.array([0.306891, 0.0, 0.486882])
FINGERTIP_M = 0.0095  # how far the fingers reach beyond the TCP
_CUBE_FACES = "013 032 467 475 045 051 237 276 026 064 157 173"


@cache
def fr3():
    return Arm(load_urdf(FR3_URDF), FR3_JOINTS, "fr3_link0", "fr3_hand_tcp")


@cache
def ur5e():
    robot = _bundled_policy("ur5e").robot
    return Arm(load_urdf(share_folder() / "urdf" / "ur5e.urdf"), robot.joint_names, robot.base_frame, robot.ee_frame)


def extended(arm, extra_xml, ee_frame=None, folder=None):
    """An arm with more links and joints."""
    xml = arm.urdf.xml.replace("</robot>", f"{extra_xml}</robot>")
    return Arm(parse_urdf(xml, folder), arm.joint_names, arm.base_frame, ee_frame or arm.ee_frame)


def fr3_with(extra_xml, folder=None):
    return extended(fr3(), extra_xml, folder=folder)


def attached(name, parent, geometry, xyz="0 0 0", kind="fixed", joint_xml="", at="0 0 0"):
    """A link with one collision shape at `at`, and the joint that holds it."""
    return (
        f'<link name="{name}"><collision><origin xyz="{at}"/><geometry>{geometry}</geometry></collision></link>'
        f'<joint name="{name}_joint" type="{kind}"><parent link="{parent}"/><child link="{name}"/>'
        f'<origin xyz="{xyz}"/>{joint_xml}</joint>'
    )


def cube(half_m=0.5, centre_m=(0, 0, 0)):
    """A cube's twelve triangles."""
    corners = np.array(list(itertools.product((-half_m, half_m), repeat=3))) + centre_m
    return corners[[[int(corner) for corner in face] for face in _CUBE_FACES.split()]]


def ascii_stl(triangles):
    facets = (
        "facet normal 0 0 0\nouter loop\n" + "".join(f"vertex {x} {y} {z}\n" for x, y, z in t) + "endloop\nendfacet\n"
        for t in triangles
    )
    return f"solid part\n{''.join(facets)}endsolid part\n"


def policy_with(zones=None, bundled="fr3", **sections):
    """A bundled policy with other zones, or other keys by section. Nothing checks the result."""
    policy = _bundled_policy(bundled)
    if zones is not None:
        keep_out = tuple(KeepOut.model_validate({"name": "zone", **zone}) for zone in zones)
        sections["workspace"] = {"keep_out": keep_out, **sections.get("workspace", {})}
    changed = {name: getattr(policy, name).model_copy(update=keys) for name, keys in sections.items()}
    return policy.model_copy(update=changed)


def envelope_with(zones=None, arm=None, **sections):
    arm = arm or fr3()
    return Envelope(policy_with(zones, arm.urdf.name, **sections), arm)


@cache
def bundled_envelope():
    return envelope_with()


def at(x, y, z):
    """A posture with the TCP at a point and the tool pointing down, reached from home."""
    arm, q = fr3(), HOME.copy()
    down = arm.tcp_pose(HOME)[:3, :3]
    for _ in range(200):
        pose, jacobian = arm.tcp_pose_and_jacobian(q)
        error = np.concatenate(([x, y, z] - pose[:3, 3], rotation_vector(down @ pose[:3, :3].T)))
        if np.abs(error).max() < 1e-10:
            return q
        q += np.linalg.pinv(jacobian) @ error * min(1.0, 0.05 / np.linalg.norm(error))
    raise AssertionError(f"({x}, {y}, {z}) is out of reach")


def turned(joint, angle_rad, start=HOME):
    """A posture with one joint, counted from 1, turned."""
    return start + angle_rad * np.eye(7)[joint - 1]


def move(*postures, leg_s=10.0, joints=FR3_JOINTS):
    """Quintic legs that stop at each posture."""
    positions = np.array(postures)
    return Trajectory(joints, leg_s * np.arange(len(positions)), positions, 0 * positions, 0 * positions)


def line(start_m, end_m, leg_s=4.0):
    """A nearly straight move of the TCP, stopping every centimetre."""
    count = 2 + int(100 * np.linalg.norm(np.subtract(end_m, start_m)))
    return move(*(at(*point_m) for point_m in np.linspace(start_m, end_m, count)), leg_s=leg_s)


def judge(trajectory, envelope=None, **conditions):
    return (envelope or bundled_envelope()).judge(trajectory, Conditions(**conditions))


def codes(found):
    return [violation.code for violation in getattr(found, "violations", found)]


@cache
def _bundled_policy(name):
    return load_policy(bundled_policy_path().with_name(f"{name}.yaml"))
