"""Action goals, sent through the three services of an action.

rclpy's `ActionClient` can cancel a goal only once its reply has come, can lose that reply, and decodes feedback and
status on the thread that watches force.
"""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalInfo, GoalStatus
from action_msgs.srv import CancelGoal
from rclpy.client import Client
from rclpy.node import Node
from rclpy.task import Future
from unique_identifier_msgs.msg import UUID

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Outcome
from armguard_mcp.ros.names import cancel_service, goal_service
from armguard_mcp.ros.runtime import RosRuntime, send
from armguard_mcp.text import one_line

# Reads a result message: the failure that it tells of (which may be ""), or None.
Failure = Callable[[Any], str | None]

# A server keeps only its last ten requests, so quicker repeats could push out the one cancel that matters.
CANCEL_REPEAT_S = 0.05
CANCEL_REPEAT_FOR_S = 5.0
# Replies can be lost, so older goals than these are no longer waited for.
GOALS_KEPT = 16


class Action:
    """The client of one action."""

    def __init__(self, runtime: RosRuntime, node: Node, action_type: Any, name: str, failure: Failure) -> None:
        self.name = name
        self.runtime = runtime
        self.failure = failure
        self.goal_client = node.create_client(action_type.Impl.SendGoalService, goal_service(name))
        self.result_client = node.create_client(action_type.Impl.GetResultService, f"{name}/_action/get_result")
        self.cancel_client = node.create_client(CancelGoal, cancel_service(name))
        self._goals: deque[RosGoal] = deque()
        self._in_doubt: deque[tuple[RosGoal, float]] = deque()

    def ready(self) -> bool:
        """Whether a goal could be sent, and also cancelled."""
        return all(client.service_is_ready() for client in (self.goal_client, self.cancel_client, self.result_client))

    def start(self, message: Any) -> "RosGoal":
        """Send a goal, from the loop. Raises `RobotError` if there is no server."""
        if not self.ready():
            raise RobotError(f"no server for the action {self.name}")
        if len(self._goals) == GOALS_KEPT:
            self._goals.popleft().abandon()
        goal = RosGoal(self)
        self._goals.append(goal)
        goal.send(message)
        return goal

    def cancel_all(self) -> None:
        """Cancel every goal, whoever sent it, from any thread."""
        in_flight = [goal for goal in tuple(self._goals) if not goal.answered and not goal.cancel_wanted]
        send(self.cancel_client, CancelGoal.Request())
        for goal in in_flight:
            goal.cancel()

    def keep_cancelling(self, goal: "RosGoal") -> None:
        """Repeat a cancel while the goal's reply is out: the server may take it without our ever hearing so."""
        if not self._in_doubt:
            asyncio.get_running_loop().call_later(CANCEL_REPEAT_S, self._repeat_a_cancel)
        self._in_doubt.appendleft((goal, time.monotonic() + CANCEL_REPEAT_FOR_S))

    def _repeat_a_cancel(self) -> None:
        now = time.monotonic()
        self._in_doubt = deque(each for each in self._in_doubt if not each[0].answered and each[1] > now)
        if self._in_doubt:
            self.runtime.on_ros_thread(self._in_doubt[0][0].cancel)
            self._in_doubt.rotate(-1)
            asyncio.get_running_loop().call_later(CANCEL_REPEAT_S, self._repeat_a_cancel)


class RosGoal:
    """The `Goal` port. Requests to two services keep no order, so a cancel can arrive before its goal and be void."""

    def __init__(self, action: Action) -> None:
        self.accepted = False
        self.answered = False
        self.cancel_wanted = False
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._action = action
        self._id = UUID(uuid=list(uuid.uuid4().bytes))
        self._cancel_request = CancelGoal.Request(goal_info=GoalInfo(goal_id=self._id))
        self._ended = False
        self._pending: list[tuple[Client, Future]] = []

    def send(self, message: Any) -> None:
        self._ask(self._action.goal_client, self._on_reply, goal=message)

    def cancel(self) -> None:
        first, self.cancel_wanted = not self.cancel_wanted, True
        answered = self.answered
        self._send_cancel()
        if first and not answered:
            self._action.runtime.on_loop(self._action.keep_cancelling, self)

    def abandon(self) -> None:
        """Stop waiting for replies."""
        for client, future in self._pending:
            client.remove_pending_request(future)

    def _send_cancel(self) -> None:
        if not self._ended:
            send(self._action.cancel_client, self._cancel_request)

    def _ask(self, client: Client, on_reply: Callable[[Any], None], **fields: Any) -> None:
        future = client.call_async(client.srv_type.Request(goal_id=self._id, **fields))
        self._pending.append((client, future))
        future.add_done_callback(lambda done: on_reply(done.result()))

    def _on_reply(self, reply: Any) -> None:
        self.accepted = bool(reply.accepted)
        self.answered = True
        if not self.accepted:
            self._end(Outcome("rejected"))
            return
        if self.cancel_wanted:
            self._send_cancel()
        self._ask(self._action.result_client, self._on_result)

    def _on_result(self, reply: Any) -> None:
        failure = self._action.failure(reply.result)
        if reply.status == GoalStatus.STATUS_CANCELED:
            self._end(Outcome("canceled"))
        elif reply.status == GoalStatus.STATUS_SUCCEEDED and failure is None:
            self._end(Outcome("succeeded"))
        elif reply.status in (GoalStatus.STATUS_SUCCEEDED, GoalStatus.STATUS_ABORTED):
            self._end(Outcome("aborted", one_line(failure or "")))
        else:
            # This is no word that the goal has ended, so it can still be cancelled.
            self._action.runtime.on_loop(self._resolve, Outcome("aborted", f"{self._action.name} lost the goal"))

    def _end(self, outcome: Outcome) -> None:
        self._ended = True
        self._action.runtime.on_loop(self._resolve, outcome)

    def _resolve(self, outcome: Outcome) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)
