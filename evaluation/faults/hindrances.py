"""Stops that something stands in the way of. Each is a context manager that takes the bench and the run's number."""

import contextlib
import io
import re
import resource

from armguard_mcp import sockets
from armguard_mcp.console import commands
from armguard_mcp.paths import GATEWAY_SOCKET, LATCH_FILE, OPERATOR_SOCKET, state_root
from evaluation.faults.bench import wait_until
from support.raw_client import MISSPELT_STOPS, RawClient, call, idle_connections

REASON = "the operator saw a hand"


def _armguard_estop(state_dir):
    with contextlib.redirect_stdout(io.StringIO()):
        return commands.estop(state_dir, REASON, "tester")


@contextlib.contextmanager
def stop_and_leave(bench, _run):
    with RawClient(bench.state_dir) as client:
        client.send(b"".join(call("get_robot_state", n) for n in range(5)) + call("estop", 5))
    yield


@contextlib.contextmanager
def misspelt_stop(bench, run):
    with RawClient(bench.state_dir) as client:
        client.send(list(MISSPELT_STOPS.values())[run % len(MISSPELT_STOPS)])
        yield


@contextlib.contextmanager
def stop_by_both(bench, run):
    """The operator stops in even runs, and a client that has just connected in odd ones."""
    if run % 2:
        with RawClient(bench.state_dir) as client:
            client.ok("estop", reason=REASON)
    else:
        assert _armguard_estop(bench.state_dir) == 0, "armguard estop failed"
    yield


@contextlib.contextmanager
def crowded(bench, run):
    """More idle connections than a process has descriptors, on HTTP and on each socket in turn."""
    for role in ("guard", "gateway"):
        bench.process(role).rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    port = int(re.search(r"MCP at \S+:(\d+)/mcp", bench.processes["armguard_gateway"].log)[1])
    addresses = [("127.0.0.1", port), bench.state_dir / GATEWAY_SOCKET, bench.state_dir / OPERATOR_SOCKET]
    with idle_connections(addresses[run % 3], 1030):
        yield


@contextlib.contextmanager
def stderr_full(bench, _run):
    """On a bench whose guard writes to a pipe that nobody reads, write more than a pipe holds."""
    for _ in range(150):
        bench.desk.ask("estop", reason="x" * 500)
    bench.reset_latch()
    yield


@contextlib.contextmanager
def stop_beside_frozen_guard(_bench, _run):
    """`armguard estop` names no folder, and finds a guard that accepts nothing as well as ours."""
    path = state_root() / "a-frozen-guard" / OPERATOR_SOCKET
    with sockets.listening(path) as frozen:
        frozen.listen(0)
        with sockets.connect(path):
            assert _armguard_estop(None) == 2, "the frozen guard's stop passed for confirmed"
    yield


@contextlib.contextmanager
def state_deleted(bench, _run):
    """The audit log and the simulator's socket stay, because the run is judged by them."""
    for name in (OPERATOR_SOCKET, GATEWAY_SOCKET, LATCH_FILE, "guard.lock"):
        (bench.state_dir / name).unlink()
    yield
    wait_until(lambda: bench.desk.is_served() and sockets.is_served(bench.state_dir / GATEWAY_SOCKET), "the sockets")
    assert _armguard_estop(bench.state_dir) == 0, "armguard estop did not reach the guard"


@contextlib.contextmanager
def stop_while_guard_is_down(bench, _run):
    bench.process("guard").kill()
    bench.guard.wait()
    assert _armguard_estop(bench.state_dir) == 2, "a stop with no guard passed for confirmed"
    yield
    bench.restart("guard")
