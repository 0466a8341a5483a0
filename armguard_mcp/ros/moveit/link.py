"""Calls to move_group, from a node and a thread of their own.

rclpy decodes a reply on the thread that spins the client. A long trajectory takes many milliseconds, which the thread
that watches force cannot spare.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.ros.moveit.calls import POLL_S, Call, Service, helper_node

T = TypeVar("T")


class Link:
    """Holds one conversation at a time, since move_group answers one call at a time."""

    def __init__(self, owner: Node, names: Mapping[Any, str]) -> None:
        """`names` has the name of each type of service."""
        self._thread = ThreadPoolExecutor(1, "moveit")
        self._closing = threading.Event()
        self._node = helper_node(f"{owner.get_name()}_moveit", owner.get_namespace(), owner.context)
        self._executor = SingleThreadedExecutor(context=owner.context)
        self._executor.add_node(self._node)
        self._services = {srv_type: Service(self._node, srv_type, name) for srv_type, name in names.items()}

    async def run(self, conversation: Callable[[], T], patience_s: float) -> T:
        """Run a function that uses `call`, unless others keep it waiting for longer than `patience_s`."""
        queued = self._thread.submit(conversation)
        result = asyncio.wrap_future(queued)
        try:
            await asyncio.wait([result], timeout=patience_s)
            if queued.cancel():
                raise RobotError(f"MoveIt has been busy with other requests for {patience_s:g} s. Try again shortly")
            return await result
        finally:
            result.cancel()

    def call(self, srv_type: Any, request: Any, timeout_s: float) -> Any:
        """Block for a service's reply. Raises `RobotError` if it is late, or if there is no server or it leaves."""
        deadline_s = time.monotonic() + timeout_s
        with contextlib.closing(Call(self._services[srv_type], request)) as call:
            while (reply := call.reply()) is None:
                if self._closing.is_set():
                    raise RobotError("the guard is shutting down")
                if time.monotonic() > deadline_s:
                    raise call.lateness(timeout_s)
                self._executor.spin_once(timeout_sec=POLL_S)
        return reply

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown(cancel_futures=True)
        self._executor.shutdown()
        self._node.destroy_node()
