"""The `fake_fr3` program."""

import asyncio
import concurrent.futures
import contextlib
import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rclpy.context import Context
from rclpy.exceptions import ParameterException
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.task import Future

from armguard_mcp.errors import ArmguardError
from armguard_mcp.ros import priority
from armguard_mcp.ros.fake_fr3.node import FakeFr3
from armguard_mcp.ros.transport import avoid_shared_memory
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control_socket import serve_control

# A tick waits this long for the GIL while a picture is rendered. Python's default is 5 ms.
_SWITCH_INTERVAL_S = 0.0002
_SIGNAL_POLL_S = 0.1


def main() -> int:
    """Run until SIGINT or SIGTERM. Exit status 2 means a bad argument, parameter, namespace or policy."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    avoid_shared_memory()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    priority.ask_for(priority.SIMULATOR)  # as a real driver does. The threads of DDS inherit it
    try:
        _run(until=lambda: bool(signals))
    except (ArmguardError, ParameterException) as error:
        sys.stderr.write(f"fake_fr3: {error}\n")
        return 2
    return 0


def _run(until: Callable[[], bool]) -> None:
    with contextlib.ExitStack() as cleanup:
        context = Context()
        try:
            context.init(sys.argv)
        except RuntimeError as error:
            raise ArmguardError(f"bad ROS arguments: {error}") from error
        cleanup.callback(context.try_shutdown)
        node = FakeFr3(context)
        cleanup.callback(node.destroy_node)
        priority.put_discovery_last()
        priority.ask_for(priority.SIMULATOR)
        executor = EventsExecutor(context=context)
        cleanup.callback(executor.shutdown)
        executor.add_node(node)
        failed = Future()
        if node.control_socket:
            cleanup.enter_context(_controlled(node.cell, node.control_socket, _RosThread(executor), failed))
        gc.freeze()  # a full collection would walk every imported message class, and miss many ticks
        while not until() and not failed.done():
            executor.spin_until_future_complete(failed, timeout_sec=_SIGNAL_POLL_S)
        if failed.done():
            raise failed.result()


class _RosThread(concurrent.futures.Executor):
    """Runs calls between the node's callbacks, on the one thread that touches the cell."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        done: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def run() -> None:
            if done.set_running_or_notify_cancel():
                done.set_result(function(*args, **kwargs))

        self._executor.create_task(run)
        return done


@contextlib.contextmanager
def _controlled(cell: Cell, socket_path: Path, owner: _RosThread, failed: Future) -> Iterator[None]:
    """Serve the control socket from a thread. If that fails, the error becomes the result of `failed`."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    serving = loop.create_task(serve_control(cell, socket_path, owner))

    def serve() -> None:
        loop.run_until_complete(asyncio.wait([serving]))
        if not serving.cancelled():
            failed.set_result(serving.exception())

    thread = threading.Thread(target=serve, name="control socket")
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(serving.cancel)
        thread.join()
        runner.close()


if __name__ == "__main__":
    sys.exit(main())
