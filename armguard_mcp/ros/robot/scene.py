"""The cell's objects, from MoveIt's planning scene where there is one."""

import asyncio
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.node import Node

from armguard_mcp.errors import ArmguardError, RobotError
from armguard_mcp.guard.safety.ports import SceneBusy, SceneListing
from armguard_mcp.guard.service.worker import Worker
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.policy import Policy
from armguard_mcp.ros.moveit.calls import helper_node, no_server
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.robot.transforms import Transforms
from armguard_mcp.ros.runtime import RosRuntime, eventually
from armguard_mcp.ros.server_identity import DISCOVERY_S, ServerIdentity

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
        self._version: str | None = None
        self._contents: Any = None
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[SceneListing] | None = None
        self._reader: Worker[Any] | None = None
        self._can_read = bool(self._is_used and find_spec("moveit_msgs"))
        self._reader_setup = f"{node.get_name()}_scene", node.get_namespace(), node.context.get_domain_id()
        self._timeout_s = policy.ros2.service_timeout_s
        self._lookout: Node | None = None
        if self._can_read:
            from moveit_msgs.srv import GetPlanningScene

            # A discovery server tells a process only of the servers that it has a client for.
            self._lookout = helper_node(f"_{node.get_name()}_lookout", node.get_namespace(), node.context)
            self._lookout.create_client(GetPlanningScene, self._service)
            runtime.exits.push_async_callback(self._close)

    async def listing(self) -> SceneListing | None:
        """As `Robot.scene`. A scene that has gone is an error, since its objects are most likely still there."""
        if not self._is_used:
            return None
        if self._reader is None:
            is_found = await eventually(self._server.current, self._settled_s - time.monotonic())
            if not (is_found or self._is_expected):
                return None
            if not self._can_read:
                raise RobotError(f"the scene on {self._service} cannot be read: {NO_MOVEIT_MSGS}")
            if not is_found:
                raise no_server(self._service)
        if self._next is None:  # those who ask during one reading share the next
            self._next = asyncio.create_task(self._read_in_turn())
            self._next.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._next)

    async def _read_in_turn(self) -> SceneListing:
        from armguard_mcp.ros.moveit.reader import NoReading, SceneReader

        async with self._turn:
            self._next = None
            if self._reader is None:  # a cell with no move_group is spared the process
                self._reader = Worker("scene reader", SceneReader)
                await self._reader.start(*self._reader_setup, self._service, self._timeout_s, lazily=True)
                self._end_lookout()
            answer: Any = NoReading.SILENT
            while answer is NoReading.SILENT:
                try:
                    answer = await self._reader.run(SceneReader.read, self._version)
                except ArmguardError as error:
                    raise error if isinstance(error, RobotError) else RobotError(str(error)) from None
            if answer is NoReading.BUSY:
                raise SceneBusy(f"move_group is too busy to answer {self._service}")
            if isinstance(answer, str):
                raise RobotError(answer)
            self._version, self._contents = answer.version, answer.contents or self._contents
            found = self._contents
            poses = {frame: await self._pose_of(frame) for frame in {frame for frame, _ in found.objects}}
            objects = tuple(thing.moved(poses[frame]) for frame, thing in found.objects)
            return SceneListing(objects, answer.server, found.attached, found.has_octomap)

    async def _close(self) -> None:
        self._end_lookout()
        if self._reader:
            await self._reader.close()

    def _end_lookout(self) -> None:
        """Its client would be sent a copy of every answer."""
        if self._lookout:
            self._lookout.destroy_node()
        self._lookout = None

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
