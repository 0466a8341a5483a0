"""The faults. Each is a context manager: the fault lasts for its block, and its cause is gone afterwards."""

import contextlib
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from armguard_mcp.paths import AUDIT_FILE
from evaluation.faults import hindrances
from evaluation.faults.bench import wait_until

JUMP_S = 3600


@dataclass(frozen=True)
class Fault:
    """How to cause one fault, and what must follow.

    Attributes:
        cause: Takes the bench and the number of the run.
        told: A pattern that the audit log's account of the stop must match. None: the fault is harmless.
        recovery: The steps that the recovery must take, no more and no fewer.
        before_goal: It must be on before the goal is sent, and counts from the goal's arrival.
        setting: Like `cause`, but it lasts from before the plan until the arm stands.
        kills_guard: The motion's end is never recorded.
    """

    name: str
    cause: Callable
    told: str | None = None
    recovery: tuple[str, ...] = ("reset_estop",)
    before_goal: bool = False
    setting: Callable = lambda _bench, _run: contextlib.nullcontext()
    kills_guard: bool = False


@contextlib.contextmanager
def _killed(role, bench, _run):
    bench.process(role).kill()
    yield
    bench.restart(role)


@contextlib.contextmanager
def _stopped(role, bench, _run):
    process = bench.process(role)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@contextlib.contextmanager
def _in_the_cell(name, bench, _run):
    bench.sim.send("fault", name=name)
    yield
    _until_the_guard_gives_up(bench)
    bench.sim.send("clear_faults")


@contextlib.contextmanager
def _cancel_ignored(bench, run):
    with _in_the_cell("cancel_ignored", bench, run):
        bench.client.start("stop_motion")
        yield


@contextlib.contextmanager
def _reflex(bench, _run):
    bench.sim.send("reflex")
    yield


@contextlib.contextmanager
def _disk_full(bench, run):
    """Every other run leaves a few bytes free, so that a record is torn."""
    guard, log = bench.process("guard"), bench.state_dir / AUDIT_FILE
    limits = guard.rlimit(resource.RLIMIT_FSIZE)
    guard.rlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 40 if run % 2 else 0, limits[1]))
    bench.client.start("get_motion_status")  # so that there is a record to write
    yield
    _until_the_guard_gives_up(bench)
    assert not any(record.get("tool") == "get_motion_status" for record in bench.audit()[-3:]), "the disk was not full"
    guard.rlimit(resource.RLIMIT_FSIZE, limits)


@contextlib.contextmanager
def _stamps_jump(bench, run):
    bench.sim.send("stamp_jump", by_s=JUMP_S if run % 2 else -JUMP_S)
    yield


@contextlib.contextmanager
def _guard_clock_jumps(bench, run):
    """The offsets alternate, so each run after the first jumps by twice as much, forward and back in turn."""
    offset_s = -JUMP_S if run % 2 else JUMP_S
    bench.set_guard_clock(offset_s)
    yield
    latched_s = datetime.fromisoformat(bench.status()["estopped_at"]).timestamp()
    assert abs(latched_s - time.time() - offset_s) < 60, "the guard's clock did not jump"


def _until_the_guard_gives_up(bench):
    wait_until(lambda: not bench.status()["executing_plan_id"], "the guard to end the motion")


_LEFT, _LEASE, _WATCHDOG = "its client left", "the gateway fell silent", "no watchdog is heard"
_DEACTIVATED = ("reset_estop", "switch_controllers")
OWN_CLOCK = Fault("guard_clock_jump", _guard_clock_jumps)
UNREAD_STDERR = Fault("stderr_unread", hindrances.stop_by_both, hindrances.REASON, setting=hindrances.stderr_full)
FAULTS = (
    Fault("client_sigkill", partial(_killed, "client"), _LEFT, ()),
    Fault("client_sigstop", partial(_stopped, "client")),
    Fault("wrapper_sigkill", partial(_killed, "wrapper"), _LEFT, ()),
    Fault("wrapper_sigstop", partial(_stopped, "wrapper")),
    Fault("gateway_sigkill", partial(_killed, "gateway"), _LEASE, ()),
    Fault("gateway_sigstop", partial(_stopped, "gateway"), _LEASE, ()),
    Fault("guard_sigkill", partial(_killed, "guard"), "the last guard died during plan", kills_guard=True),
    Fault("guard_sigstop", partial(_stopped, "guard"), "the watchdog stopped the arm"),
    Fault("watchdog_sigkill", partial(_killed, "watchdog"), _WATCHDOG),
    Fault("watchdog_sigstop", partial(_stopped, "watchdog"), _WATCHDOG),
    Fault("worker_sigkill", partial(_killed, "worker")),
    Fault("wrench_frozen", partial(_in_the_cell, "wrench_frozen"), "the wrench has been frozen", ()),
    Fault("wrench_silent", partial(_in_the_cell, "wrench_silent"), "the wrench has been silent", ()),
    Fault("wrench_nan", partial(_in_the_cell, "wrench_nan"), "the wrench is not finite", ()),
    Fault("joints_frozen", partial(_in_the_cell, "joints_frozen"), "joint states do not change", _DEACTIVATED),
    Fault("joints_silent", partial(_in_the_cell, "joints_silent"), "joint states are stale", _DEACTIVATED),
    Fault("joints_nan", partial(_in_the_cell, "joints_nan"), "joint states are stale", _DEACTIVATED),
    Fault("reflex", _reflex, "controller aborted the goal|in a reflex", ("reset_estop", "error_recovery")),
    Fault("reply_lost", partial(_in_the_cell, "reply_lost"), "did not answer the goal", _DEACTIVATED, before_goal=True),
    Fault("cancel_ignored", _cancel_ignored, "no confirmed standstill"),
    Fault("disk_full", _disk_full),
    Fault("stamp_jump", _stamps_jump),
    Fault("stop_and_leave", hindrances.stop_and_leave, "by the agent"),
    Fault("stop_misspelt", hindrances.misspelt_stop, "by the agent"),
    Fault("idle_connections", hindrances.stop_by_both, hindrances.REASON, setting=hindrances.crowded),
    Fault("frozen_neighbour", hindrances.stop_beside_frozen_guard, hindrances.REASON),
    Fault("state_deleted", hindrances.state_deleted, "the state folder .* was deleted"),
    Fault("stop_while_down", hindrances.stop_while_guard_is_down, hindrances.REASON, kills_guard=True),
    UNREAD_STDERR,
    OWN_CLOCK,
)
