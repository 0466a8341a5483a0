"""Calls to move_group's services, for a caller that spins their node itself."""

import time
from typing import Any

from rclpy.context import Context
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.ros.server_identity import ServerIdentity

# A client takes a moment to find a server that is running.
ABSENT_AFTER_S = 1.0
RESEND_AFTER_S = 1.0
POLL_S = 0.02


def helper_node(name: str, namespace: str, context: Context) -> Node:
    return Node(
        name,
        namespace=namespace,
        context=context,
        use_global_arguments=False,  # they would give it the guard's name and parameters
        start_parameter_services=False,
        enable_rosout=False,
    )


class Service:
    """Make it before looking for its server: a discovery server tells only of the endpoints that a node could use.

    Attributes:
        answered_by: The run of the server that answered last.
    """

    def __init__(self, node: Node, srv_type: Any, name: str) -> None:
        self.name = name
        self.client = node.create_client(srv_type, name)
        self.server = ServerIdentity(node, name)
        self.answered_by: str | None = None


class Call:
    """One request. A server drops a reply for a client that it has not yet matched, so a new one is asked again."""

    def __init__(self, service: Service, request: Any) -> None:
        self._service, self._request = service, request
        self._sent: list[Any] = []
        self._asked: str | None = None
        self._seen_s = self._due_s = time.monotonic()

    def reply(self) -> Any:
        """Return the reply, or None while there is none. Raises `RobotError` if there is no server, or it leaves."""
        service, now_s = self._service, time.monotonic()
        server = service.server.current()
        if server != self._asked:  # a reply does not say who sent it, so only the newest server's may count
            self.close()
            self._asked, self._due_s = server, now_s
        if done := next((future for future in self._sent if future.done()), None):
            service.answered_by = server
            return done.result()
        if server and service.client.service_is_ready():
            self._seen_s = now_s
            if not self._sent or (now_s >= self._due_s and service.answered_by != server):
                self._due_s = now_s + RESEND_AFTER_S * 2 ** len(self._sent)
                self._sent.append(service.client.call_async(self._request))
        elif now_s - self._seen_s > ABSENT_AFTER_S:
            raise self._absence()
        return None

    def lateness(self, waited_s: float) -> RobotError:
        """The error for a caller that gives up."""
        late = RobotError(f"no answer from {self._service.name} within {waited_s:g} s. Look at move_group's log")
        return late if self._sent else self._absence()

    def close(self) -> None:
        while self._sent:
            self._service.client.remove_pending_request(self._sent.pop())

    def _absence(self) -> RobotError:
        name = self._service.name
        return RobotError(f"move_group left before it answered {name}") if self._sent else no_server(name)


def no_server(service: str) -> RobotError:
    return RobotError(f"no server for {service}. Start MoveIt, or correct the name in the policy's ros2 section")
