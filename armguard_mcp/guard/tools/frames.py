"""Poses of frames. The robot's own come from the URDF and the driver, because tf looks fresh after the driver dies."""

import numpy as np

from armguard_mcp.contract.shapes import Pose, Quaternion, Vector3
from armguard_mcp.guard.service.context import Context
from armguard_mcp.model.rotations import Array, quaternion_xyzw


async def pose_in_base(context: Context, frame: str) -> Array:
    arm, base_frame = context.arm, context.policy.robot.base_frame
    if frame == base_frame:
        return np.eye(4)
    if frame in arm.frames:
        return arm.frame_pose(
            frame, np.array(context.joints().positions_rad), context.scene.hand.view().opening_m or 0.0
        )
    return await context.kernel.robot.external_transform(base_frame, frame)


def as_pose(frame_id: str, matrix: Array) -> Pose:
    x, y, z, w = quaternion_xyzw(matrix).tolist()
    return Pose(frame_id=frame_id, position=Vector3.of(matrix[:3, 3]), orientation=Quaternion(x=x, y=y, z=z, w=w))


def tcp_pose(context: Context, positions_rad: tuple[float, ...]) -> Pose:
    return as_pose(context.policy.robot.base_frame, context.arm.tcp_pose(np.array(positions_rad)))
