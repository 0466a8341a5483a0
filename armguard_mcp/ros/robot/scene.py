"""The cell's objects, from MoveIt's planning scene where there is one."""

import asyncio
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.policy import Policy
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.robot.server_identity import ServerIdentity
from armguard_mcp.ros.robot.transforms import Transforms
from armguard_mcp.ros.runtime import RosRuntime, eventually

# A new DDS participant announces itself six times in its first half second, and running ones answer at once. The rest
# is for a busy host. A server that turns up later is still used from then on.
DISCOVERY_S = 2.0
NO_MOVEIT_MSGS = "moveit_msgs is not installed. Install it, or write `workspace.scene_source: none`"


def expects_scene(policy: Policy) -> bool:
    """Whether the policy counts on MoveIt's scene, so that its absence is an error."""
    source = policy.workspace.scene_source
    return source == "moveit" or (source == "auto" and policy.ros2.planner == "moveit")


class Scene:
    """Make it with its node, since the wait for discovery counts from then."""

    def __init__(
        self,
        runtime: RosRuntime,
        node: Node,
        policy: Policy,
        namespace: str,
        description: Callable[[], str | None],
        transforms: Transforms,
    ) -> None:
        self._robot = policy.robot
        self._description = description
        self._transforms = transforms
        self._service = resolve(namespace, policy.ros2.get_scene_service)
        self._is_used = policy.workspace.scene_source != "none"
        self._is_expected = expects_scene(policy)
        self._settled_s = time.monotonic() + DISCOVERY_S
        self._server = ServerIdentity(node, self._service)
        self._root: tuple[str, Array] | None = None
        self._reader = None
        if self._is_used and find_spec("moveit_msgs"):
            from armguard_mcp.ros.moveit.reader import SceneReader

            self._reader = SceneReader(node, self._service, policy.ros2.service_timeout_s)
            runtime.closers.append(self._reader.close)

    async def listing(self) -> SceneListing | None:
        """As `Robot.scene`. A scene that has gone is an error, since its objects are most likely still there."""
        if not self._is_used:
            return None
        is_found = await eventually(self._server.current, self._settled_s - time.monotonic())
        if not (is_found or self._is_expected):
            return None
        if self._reader is None:
            raise RobotError(f"the scene on {self._service} cannot be read: {NO_MOVEIT_MSGS}")
        # A reply does not say who sent it. If a server arrives while we ask, it could be either's, so we ask again.
        for _ in range(2):
            server = self._server.current()
            boxes = await self._reader.boxes()
            if server and server == self._server.current():
                poses = {frame: await self._pose_of(frame) for frame in {box.frame for box in boxes}}
                return SceneListing(tuple(box.in_base(poses[box.frame]) for box in boxes), server)
        raise RobotError(f"the server of {self._service} keeps changing. Run one move_group, and look at its log")

    async def _pose_of(self, frame: str) -> Array:
        """MoveIt answers in its planning frame: the URDF's root link, or a frame that only tf knows."""
        if frame == self._robot.base_frame:
            return np.eye(4)
        self._root = self._root or await asyncio.to_thread(self._find_root)
        if frame == self._root[0]:
            return self._root[1]
        return await self._transforms.lookup(self._robot.base_frame, frame)

    def _find_root(self) -> tuple[str, Array]:
        robot = self._robot
        urdf = load_urdf(robot.urdf) if robot.urdf else parse_urdf(self._description() or "")
        arm = Arm(urdf, robot.joint_names, robot.base_frame, robot.ee_frame)
        return urdf.root, arm.mount(urdf.root).offset
