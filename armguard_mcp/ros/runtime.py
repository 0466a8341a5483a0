"""One ROS thread beside an asyncio loop, and the bridges between the two.

Every ROS callback runs on that thread, force checks included, so none may block or take long. Entities may be created
from any thread, and should last as long as their node: `EventsExecutor` can crash when one with event handlers goes, so
a passing subscription is a `peek`. It supports neither guard conditions nor `async def` callbacks, and rclpy's futures
cannot be awaited from asyncio.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.client import Client
from rclpy.context import Context
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.service import Service
from rclpy.task import Future

from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.ros.priority import put_discovery_last

logger = logging.getLogger(__name__)

Handler = Callable[[Any], Awaitable[Any]]
Hook = Callable[[], object]
NodeT = TypeVar("NodeT", bound=Node)

# While the loop computes, each of some 3000 samples a second waits this long for the GIL. Python's default is 5 ms.
SWITCH_INTERVAL_S = 0.0001
# Time for the last replies to be written, and for DDS to repeat a last message that was lost.
LINGER_S = 0.1
# A server that is not seen for this long is taken to be absent; discovery of a running one is quicker.
ABSENT_AFTER_S = 0.25
# A service keeps its last ten requests and replies, unless it says otherwise, and drops older ones in silence.
CALLS_IN_FLIGHT = 8
# Ours have room for many callers at once. Their clients need it too, since each is sent the replies to all.
SERVICE_QOS = QoSProfile(depth=400)


class RosRuntime:
    """Owns a ROS context, its executor and the thread that spins it. It installs no signal handler.

    Attributes:
        context: Give this to every node.
        failed: Set once a callback or handler has raised, or the ROS thread has died. The cause is logged.
    """

    def __init__(self, args: Sequence[str] = (), domain_id: int | None = None) -> None:
        self.context = Context()
        self.failed = asyncio.Event()
        self.exits = contextlib.AsyncExitStack()
        """Unwound as the runtime ends, while its context still works."""
        self._args = list(args)
        self._domain_id = domain_id
        self._nodes: list[Node] = []
        self._handlers: set[asyncio.Task[None]] = set()
        self._lanes: defaultdict[tuple[str, str], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(CALLS_IN_FLIGHT)
        )
        self._closed = Future()
        self._thread = threading.Thread(target=self._spin, name="ros", daemon=True)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        try:
            self.context.init(self._args, domain_id=self._domain_id)
        except RuntimeError as error:
            raise ArmguardError(f"ROS could not start: {error}") from error
        self._executor = EventsExecutor(context=self.context)
        self._former_switch_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            async with self.exits:
                await asyncio.sleep(LINGER_S)
        finally:
            self._close()

    def add(self, node: NodeT) -> NodeT:
        """Spin this node until the runtime ends, and destroy it then."""
        self._nodes.append(node)
        put_discovery_last()
        self._on_ros_thread_and_wait(lambda: self._executor.add_node(node))
        return node

    def on_ros_thread(self, function: Callable[[], object]) -> None:
        """Run `function` on the ROS thread, after what is queued there. Call from any thread."""
        if not self._closed.done():
            self._executor.create_task(self._guarded, function)

    def on_loop(self, function: Callable[..., object], *args: object) -> None:
        """Run `function(*args)` on the asyncio loop. Call from any thread."""
        if not self._closed.done():
            self._loop.call_soon_threadsafe(self._guarded, function, *args)

    async def call(
        self, client: Client, request: Any, timeout_s: float, lane: str = "", turn_s: float | None = None
    ) -> Any:
        """Return a service's reply. Raises `RobotError` if it is late, or if there is no server or it leaves.

        Calls beyond `CALLS_IN_FLIGHT` wait their turn, within `timeout_s`, and raise `Refused` if it has not come after
        `turn_s`. Each `lane` of a service has its own turns.
        """
        try:
            async with asyncio.timeout(timeout_s):
                if not await eventually(client.service_is_ready, ABSENT_AFTER_S):
                    raise RobotError(f"no server for {client.service_name}")
                async with self._turn(client.service_name, lane, turn_s):
                    return await self._exchange(client, request)
        except TimeoutError:
            late = "no answer from" if client.service_is_ready() else "no server for"
            raise RobotError(f"{late} {client.service_name} within {timeout_s:g} s") from None

    def serve(self, node: Node, srv_type: Any, name: str, handler: Handler, at_once: Hook | None = None) -> Service:
        """Offer a service whose `async handler(request) -> response` runs on the loop, holding up no callback.

        `at_once` is called before it, on the ROS thread, for what must not wait for the loop.
        """

        def create() -> Service:
            service = node.create_service(srv_type, name, lambda _, response: response, qos_profile=SERVICE_QOS)
            self.defer(service, handler, at_once)
            return service

        # On the ROS thread, no request can be taken between the two steps.
        service: Service = self._on_ros_thread_and_wait(create)
        return service

    def defer(self, service: Service, handler: Handler, at_once: Hook | None = None) -> None:
        """Have `handler` answer an existing service, as `serve` does. Call it before the node is added."""

        async def answer(request: Any, header: Any) -> None:
            try:
                Service.send_response(service, await handler(request), header)
            except Exception as error:
                self._fail(f"the handler of {service.srv_name} failed", error)

        def start(request: Any, header: Any) -> None:
            if not self._closed.done():
                task = self._loop.create_task(answer(request, header))
                self._handlers.add(task)
                task.add_done_callback(self._handlers.discard)

        def take(request: Any, _response: Any) -> Any:
            if at_once:
                self._guarded(at_once)
            return request

        # An executor hands the callback's result and the caller's address to `send_response`: there we have both.
        service.callback = take
        service.send_response = lambda request, header: self.on_loop(start, request, header)

    @contextlib.contextmanager
    def peek(self, msg_type: Any, topic: str, qos: QoSProfile) -> Iterator[Callable[[], Any]]:
        """Subscribe for the length of a block on the loop, at no cost to the ROS thread. `topic` is a full name.

        Yields a function that returns the next message that has arrived, or None.
        """
        group = ReentrantCallbackGroup()  # the node's own would remember every subscription that it ever had
        subscription = self._unspun_node.create_subscription(msg_type, topic, lambda _: None, qos, callback_group=group)

        def take() -> Any:
            with subscription.handle:
                taken = subscription.handle.take_message(msg_type, False)
            return taken[0] if taken else None

        try:
            yield take
        finally:
            self._unspun_node.destroy_subscription(subscription)

    @functools.cached_property
    def _unspun_node(self) -> Node:
        node = Node(
            f"_armguard_reader_{os.getpid()}",
            context=self.context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._nodes.append(node)
        return node

    @contextlib.asynccontextmanager
    async def _turn(self, service_name: str, lane: str, turn_s: float | None) -> AsyncIterator[None]:
        turns = self._lanes[service_name, lane]
        try:
            async with asyncio.timeout(turn_s):
                await turns.acquire()
        except TimeoutError:
            raise Refused(f"other calls of {service_name} were ahead for {turn_s:g} s. Try again shortly") from None
        try:
            yield
        finally:
            turns.release()

    async def _exchange(self, client: Client, request: Any) -> Any:
        reply = self._loop.create_future()
        pending = client.call_async(request)
        try:
            pending.add_done_callback(lambda done: self.on_loop(reply.set_result, done.result()))
            while not (await asyncio.wait([reply], timeout=ABSENT_AFTER_S))[0]:
                if not await eventually(client.service_is_ready, ABSENT_AFTER_S) and not reply.done():
                    raise RobotError(f"the server of {client.service_name} left before it answered")
        finally:
            client.remove_pending_request(pending)
        return reply.result()

    def _on_ros_thread_and_wait(self, function: Callable[[], Any]) -> Any:
        if threading.current_thread() is self._thread:
            return function()
        done: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def run() -> None:
            try:
                done.set_result(function())
            except Exception as error:
                done.set_exception(error)

        self.on_ros_thread(run)
        return done.result(timeout=10.0)

    def _guarded(self, function: Callable[..., object], *args: object) -> None:
        try:
            function(*args)
        except Exception as error:
            self._fail("a callback failed", error)

    def _fail(self, what: str, error: BaseException) -> None:
        logger.error(what, exc_info=error)
        self.on_loop(self.failed.set)

    def _spin(self) -> None:
        try:
            while not self._closed.done():
                try:
                    # A bare spin() dispatches nothing in rclpy 7.1.6.
                    self._executor.spin_until_future_complete(self._closed, timeout_sec=1.0)
                except Exception as error:
                    if not self.context.ok():
                        raise
                    # The thread carries on, since the stop that follows still needs joint states and replies.
                    self._fail("a ROS callback failed", error)
        except BaseException as error:
            self._fail("the ROS thread died", error)

    def _close(self) -> None:
        self._closed.set_result(None)
        for task in self._handlers:
            task.cancel()
        sys.setswitchinterval(self._former_switch_interval_s)
        self._thread.join(timeout=0.3)
        if self._thread.is_alive():
            logger.error("a ROS callback does not return, so ROS is left as it is")
            return
        self._executor.shutdown()
        for node in self._nodes:
            node.destroy_node()
        self.context.try_shutdown()


def send(client: Client, request: Any) -> None:
    """Send a request now, from any thread, and drop its reply."""
    client.remove_pending_request(client.call_async(request))


async def eventually(condition: Callable[[], object], timeout_s: float) -> bool:
    """Poll until `condition` holds, and say whether it did. `EventsExecutor` has no event for a change of the graph."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.01)
    return True
