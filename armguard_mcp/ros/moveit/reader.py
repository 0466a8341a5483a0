"""Reads MoveIt's planning scene. It runs in a worker process, since rclpy holds the GIL while it decodes a mesh."""

import gc
import posixpath
import time
import uuid
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from action_msgs.srv import CancelGoal
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject, PlanningScene, PlanningSceneWorld
from moveit_msgs.msg import PlanningSceneComponents as Components
from moveit_msgs.srv import GetPlanningScene
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor

from armguard_mcp.errors import RobotError
from armguard_mcp.ros.moveit.calls import POLL_S, Call, Service, helper_node
from armguard_mcp.ros.moveit.objects import Contents, contents_of
from armguard_mcp.ros.server_identity import DISCOVERY_S

LONGEST_BUSY_S = 15.0
"""Three times what move_group takes by default to give up on a plan."""
# move_group serves this action from a thread of its own, which takes no lock on the scene.
SIGN_OF_LIFE = "execute_trajectory/_action/cancel_goal"
CHANGE_TOPICS = {
    "planning_scene": PlanningScene,
    "planning_scene_world": PlanningSceneWorld,
    "collision_object": CollisionObject,
    "attached_collision_object": AttachedCollisionObject,
}

_WAIT_S = 0.25
_EVERYTHING = Components.WORLD_OBJECT_GEOMETRY | Components.ROBOT_STATE_ATTACHED_OBJECTS | Components.OCTOMAP


@dataclass(frozen=True)
class Reading:
    """`contents` is None if they are those of the `version` that the caller has."""

    server: str
    version: str
    contents: Contents | None


class NoReading(Enum):
    #: No answer yet.
    SILENT = auto()
    #: No answer yet, but the server that answered last lives, and no change has been published to it.
    BUSY = auto()


class SceneReader:
    """While move_group plans, it keeps its scene locked: it neither answers for it nor changes it."""

    def __init__(self, name: str, namespace: str, domain_id: int, service: str, timeout_s: float) -> None:
        context = Context()
        context.init([], domain_id=domain_id)
        self._node = node = helper_node(name, namespace, context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(node)
        self._timeout_s, self._beside = timeout_s, posixpath.dirname(service)
        self._scene = Service(node, GetPlanningScene, service)
        self._life = node.create_client(CancelGoal, posixpath.join(self._beside, SIGN_OF_LIFE))
        self._settled_s = time.monotonic() + DISCOVERY_S
        self._call: Call | None = None
        self._asked_s = self._alive_s = self._answered_s = self._polled_s = 0.0
        self._subscriptions: list[Any] = []
        self._change_waits = False
        self._contents: Contents | None = None
        self._version = ""
        gc.freeze()
        gc.set_threshold(100_000)  # a mesh is one Python object for each vertex and triangle

    def read(self, known_version: str | None) -> Reading | NoReading | str:
        """Return within a moment: the scene as it was after this call began, or why not. Text is an error."""
        if not self._scene.server.current() and time.monotonic() < self._settled_s:
            time.sleep(POLL_S)
            return NoReading.SILENT
        try:
            answer = self._wait()
            if isinstance(answer, NoReading):
                return answer
            self._end_call()
            self._answered_s, self._change_waits = time.monotonic(), False
            while self._subscriptions:
                self._node.destroy_subscription(self._subscriptions.pop())
            if (contents := contents_of(answer.scene)) != self._contents:
                self._contents, self._version = contents, uuid.uuid4().hex
        except RobotError as error:
            self._end_call()
            return error.why
        is_known = known_version == self._version
        return Reading(self._scene.answered_by or "", self._version, None if is_known else self._contents)

    def _wait(self) -> Any:
        began_s = time.monotonic()
        if self._call and began_s - self._polled_s > _WAIT_S:  # a reply that came meanwhile may be old by now
            self._end_call()
        if self._call is None:
            self._call = Call(self._scene, GetPlanningScene.Request(components=Components(components=_EVERYTHING)))
            self._asked_s = self._alive_s = began_s
        call, sign = self._call, self._ask_for_a_sign() if began_s > self._asked_s else None
        try:
            while (reply := call.reply()) is None and time.monotonic() < began_s + _WAIT_S:
                self._executor.spin_once(timeout_sec=POLL_S)
        finally:
            self._polled_s = now_s = time.monotonic()
            is_alive = sign is not None and sign.done()
            if sign is not None:
                self._life.remove_pending_request(sign)
        if reply is not None:
            return reply
        self._alive_s = now_s if is_alive else self._alive_s
        if now_s - self._alive_s > self._timeout_s:
            raise call.lateness(self._timeout_s)
        if now_s - self._asked_s > max(LONGEST_BUSY_S, self._timeout_s):
            raise RobotError(f"move_group has been too busy to answer {self._scene.name} for {LONGEST_BUSY_S:g} s")
        is_same_run = self._scene.answered_by == self._scene.server.current()
        is_recent = now_s - self._answered_s <= LONGEST_BUSY_S
        return NoReading.BUSY if is_alive and is_same_run and is_recent and not self._change_waits else NoReading.SILENT

    def _ask_for_a_sign(self) -> Any:
        """Cancel a goal that does not exist, and listen for changes that would queue behind the lock."""
        # Only for as long as the silence: many publishers take any subscriber for move_group, and then send once.
        self._subscriptions = self._subscriptions or [
            self._node.create_subscription(kind, posixpath.join(self._beside, topic), self._on_change, 1, raw=True)
            for topic, kind in CHANGE_TOPICS.items()
        ]
        request = CancelGoal.Request()
        request.goal_info.goal_id.uuid = list(uuid.uuid4().bytes)  # an id of zeros would cancel every goal
        return self._life.call_async(request) if self._life.service_is_ready() else None

    def _on_change(self, _serialized: bytes) -> None:
        self._change_waits = True

    def _end_call(self) -> None:
        if self._call:
            self._call.close()
        self._call = None
