"""Puts a guard together around a state folder, the same way embedded and on ROS."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from armguard_mcp.audit import AuditLog
from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.manipulation.declared import DeclaredObjects
from armguard_mcp.guard.manipulation.hits import Hits
from armguard_mcp.guard.manipulation.moved import MovedObjects
from armguard_mcp.guard.manipulation.scene import SceneState
from armguard_mcp.guard.manipulation.upright import Upright
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.latch import Latch
from armguard_mcp.guard.safety.mode import Mode
from armguard_mcp.guard.safety.observer import Observer
from armguard_mcp.guard.safety.ports import Robot, Watchdog
from armguard_mcp.guard.safety.sensors import Sensors
from armguard_mcp.guard.service import images
from armguard_mcp.guard.service.catalogue import enabled_tools
from armguard_mcp.guard.service.context import Context, Planner
from armguard_mcp.guard.service.folder_watch import watch_folder
from armguard_mcp.guard.service.guard import Guard
from armguard_mcp.guard.service.operator_desk import OperatorDesk
from armguard_mcp.guard.service.rate_limits import RateLimits
from armguard_mcp.guard.service.recorder import Recorder
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.guard.service.stop_inbox import StopInbox
from armguard_mcp.guard.service.worker import Worker
from armguard_mcp.paths import OPERATOR_SOCKET
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.policy import Policy

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def open_guard(
    policy: Policy,
    robot: Robot,
    folder: StateFolder,
    *,
    simulated: bool,
    audit_log: Path | None = None,
    watchdog: Watchdog | None = None,
    planner: Planner | None = None,
    rival: Callable[[], str | None] = lambda: None,
    clock: Callable[[], float] = time.monotonic,
    make_worker: Callable[..., Worker[Any]] = Worker,
) -> AsyncIterator[Guard]:
    """Yield an unconfigured guard that already takes stops, from agents and from the operator.

    Args:
        rival: Names another guard that answers under this one's name, if there is one.
        clock: Times plans, prompts and rate limits. Sensors and stops go by the robot's clock.
    """
    with (
        contextlib.closing(AuditLog(audit_log or folder.audit_file)) as audit,
        contextlib.closing(Latch(folder.latch_file, simulated=simulated)) as latch,
        contextlib.closing(MovedObjects(folder.moved_file)) as moved,
        contextlib.closing(Hits(folder.hits_file)) as hits,
        contextlib.closing(Upright(folder.upright_file)) as upright,
        # A simulated cell starts afresh.
        contextlib.closing(DeclaredObjects(None if simulated else folder.declared_file)) as declared,
    ):
        logger.info("state folder %s, audit log %s", folder.path, audit.path)
        worker, certifier, mode = make_worker("planner", Pipeline), make_worker("certifier", Envelope), Mode(latch)
        scene = SceneState(robot, policy, mode, moved, hits, declared, upright)
        observer = Observer(robot, Sensors(policy, robot), scene, mode, watchdog, rival)
        kernel = Kernel(policy, observer, audit, lambda *given: certifier.run(Envelope.judge_remainder, *given), clock)
        painter, limits = make_worker("painter", images.subject), RateLimits(policy, clock)
        tools, recorder = enabled_tools(policy), Recorder(kernel)
        context = Context(kernel, scene, tools, limits, worker, certifier, painter, planner, recorder)
        async with Guard(context).running() as guard, OperatorDesk(context).open_at(folder.path / OPERATOR_SOCKET):
            StopInbox(kernel, folder.path).open()
            kernel.tasks.spawn(watch_folder(folder, kernel.stops))
            yield guard
