"""Controllers, collision thresholds and recovery. Each holds the arm's slot, so none runs during a motion."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action, ControllerInfo, Controllers
from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.controllers import active_names, commanders, stopped_broadcasters
from armguard_mcp.guard.safety.actions import Reconfigure
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.ports import Controller
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.text import quoted, suggestion

_POLL_S = 0.01
_IF_PASSIVE = "If one cannot move the arm, the policy can say so in controllers.passive"


async def list_controllers(context: Context, _call: Call, _request: requests.NoArguments) -> Controllers:
    return _listing(context, await context.kernel.robot.list_controllers())


async def switch_controllers(context: Context, call: Call, request: requests.SwitchControllers) -> Controllers:
    kernel = context.kernel
    with kernel.activities.claim("arm", call, call.tool) as activity:
        kernel.mode.require_ready()
        _require_allowed(context, request)
        before = await kernel.robot.list_controllers()
        activate, deactivate = _changes(request, before)
        if not activate and not deactivate:
            call.outcome = "noop"
            return _listing(context, before)
        commanding = frozenset(c.name for c in before if c.commanding and c.name in activate)
        # Franka's driver runs error recovery by itself when a commanding controller starts in a reflex.
        may_clear_reflex = bool(commanding) and _may_be_in_reflex(context, before)
        was_halted = _halted_by_others(context, before)
        action = Reconfigure(
            approval_kinds=("switch_controllers", "error_recovery") if may_clear_reflex else ("switch_controllers",),
            hands_over_to=commanding - _chain(before, kernel.robot.arm_controller),
            needs_human=was_halted and bool(commanding),
        )
        text = prompts.switch(
            context.policy, activate, deactivate, may_clear_reflex=may_clear_reflex, ends_a_halt=action.needs_human
        )
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return _listing(context, before)
        kernel.supervisor.watch_reconfiguration(permit)
        try:
            await kernel.robot.switch_controllers(activate, deactivate)
            if not was_halted:
                kernel.activities.left_active = frozenset(active_names(before) - set(deactivate) | set(activate))
        finally:
            after = await kernel.robot.list_controllers()
            kernel.activities.keep_activated(after)
        if activity.reasons and (names := action.hands_over_to):
            await kernel.robot.switch_controllers([], sorted(names & active_names(after)))
            kernel.activities.set_activated(kernel.activities.activated - names)
            raise ArmguardError(f"interrupted: {activity.cause}. {', '.join(names)} was deactivated again")
        if wrong := (set(activate) - active_names(after)) | (set(deactivate) & active_names(after)):
            raise RobotError(f"the switch was accepted, but {', '.join(sorted(wrong))} did not change state")
        return _listing(context, after)


async def set_collision_thresholds(context: Context, call: Call, request: requests.SetCollisionThresholds) -> Action:
    kernel, force, robot = context.kernel, context.policy.force, context.kernel.robot
    with kernel.activities.claim("arm", call, call.tool) as activity:
        kernel.mode.require_ready()
        cap_n, cap_nm = force.reflex_caps
        if request.force_n > cap_n or request.torque_nm > cap_nm:
            raise Refused(
                f"{request.force_n:g} N and {request.torque_nm:g} N·m exceed the policy's caps "
                f"(force.max_reflex_force_n, force.max_reflex_torque_nm). Use at most {cap_n:g} N and {cap_nm:g} N·m"
            )
        if why := robot.unsupported("thresholds"):
            raise RobotError(why)
        controllers = await robot.list_controllers()
        if _may_be_in_reflex(context, controllers):
            raise Refused("the robot may be in a reflex, which this could clear. Call error_recovery first")
        paused = commanders(controllers)
        if foreign := set(paused) - {*_chain(controllers, robot.arm_controller), *context.policy.controllers.allowlist}:
            names = ", ".join(sorted(foreign))
            raise Refused(f"{names} commands the arm and is not the guard's to deactivate. {_IF_PASSIVE}")
        text = prompts.thresholds(context.policy, request.force_n, request.torque_nm, paused)
        action = Reconfigure(approval_kinds=("set_collision_thresholds",))
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return Action(ok=True, message="dry run: the thresholds passed every check, and were not sent")
        kernel.supervisor.watch_reconfiguration(permit)
        await _set_thresholds(context, activity, request, paused)
        done = f"thresholds set to {request.force_n:g} N and {request.torque_nm:g} N·m"
        note = prompts.reflex_comes_first(context.policy, request.force_n, request.torque_nm)
        return Action(ok=True, message=f"{done}. {note}" if note else done)


async def error_recovery(context: Context, call: Call, _request: requests.NoArguments) -> Action:
    kernel, robot = context.kernel, context.kernel.robot
    with kernel.activities.claim("arm", call, call.tool) as activity:
        kernel.mode.require_ready()
        if why := robot.unsupported("recovery"):
            raise RobotError(why)
        controllers = await robot.list_controllers()
        if not _may_be_in_reflex(context, controllers):
            call.outcome = "noop"
            return Action(ok=True, message=_nothing_to_recover(context, controllers))
        # A reflex deactivates whatever commands the arm. While something does, the request can hang the driver.
        in_command = ", ".join(commanders(controllers))
        if in_command and not stopped_broadcasters(context.policy, controllers):
            problem = kernel.observer.sensors.joints().problem or "the joint states were lost for a moment"
            raise RobotError(
                f"{in_command} is active, so this is no reflex and nothing was sent. Check the driver: {problem}"
            )
        action, text = Reconfigure(approval_kinds=("error_recovery",)), prompts.recovery(context.policy, in_command)
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return Action(ok=True, message="dry run: recovery passed every check, and was not sent")
        kernel.supervisor.watch_reconfiguration(permit)
        if in_command:
            await _restart_broadcasters(context, controllers)
            return Action(ok=True, message=f"the broadcasters are active again. {in_command} was active throughout")
        steps: dict[str, Callable[[], Awaitable[None]]] = {
            "clearing the reflex": robot.clear_reflex,
            "activating the hardware": robot.activate_hardware,
            "activating the controllers": lambda: _restart_controllers(context),
        }
        for number, (name, step) in enumerate(steps.items(), 1):
            if activity.reasons:
                raise ArmguardError(f"recovery was interrupted before step {number}, {name}: {activity.cause}")
            try:
                await step()
            except RobotError as error:
                raise RobotError(f"recovery failed at step {number} of 3, {name}: {error.why}") from None
        return Action(ok=True, message="the reflex is cleared and the controllers are active. No motion was resumed")


def _require_allowed(context: Context, request: requests.SwitchControllers) -> None:
    allowlist = context.policy.controllers.allowlist
    if not request.activate and not request.deactivate:
        raise Refused("name at least one controller in activate or deactivate")
    for name in (*request.activate, *request.deactivate):
        if name not in allowlist:
            raise Refused(f"controller {quoted(name)} is not on the allowlist. {suggestion(name, allowlist)}")
        if name in request.activate and name in request.deactivate:
            raise Refused(f"{name} is in both activate and deactivate")


def _changes(request: requests.SwitchControllers, controllers: list[Controller]) -> tuple[list[str], list[str]]:
    """Leave out what is already so, since a strict switch fails on it."""
    if unknown := {*request.activate, *request.deactivate} - {c.name for c in controllers}:
        raise RobotError(f"{', '.join(sorted(unknown))} is not loaded in the controller manager")
    active = active_names(controllers)
    activate, deactivate = set(request.activate) - active, set(request.deactivate) & active
    commanding = {c.name for c in controllers if c.commanding} & ((active | activate) - deactivate)
    # A chain is one commander, known by its first controller.
    heads = commanding.difference(*(c.drives for c in controllers if c.name in commanding))
    if len(heads) > 1 and commanding & activate:
        names = ", ".join(sorted(heads))
        raise RobotError(f"conflicting controllers: {names}. Deactivate all but one of them. {_IF_PASSIVE}")
    return sorted(activate), sorted(deactivate)


def _chain(controllers: list[Controller], head: str) -> set[str]:
    """Name a controller and those through which it commands."""
    names = {head}
    while more := {name for c in controllers if c.name in names for name in c.drives} - names:
        names |= more
    return names


def _halted_by_others(context: Context, controllers: list[Controller]) -> bool:
    """Whether nothing commands the arm, for another reason than a call of `switch_controllers`.

    A UR's driver stops the controllers when the robot's program stops, and an operator does for hand guiding.
    """
    left_active = context.kernel.activities.left_active
    return not commanders(controllers) and (left_active is None or not left_active <= active_names(controllers))


def _may_be_in_reflex(context: Context, controllers: list[Controller]) -> bool:
    return bool(stopped_broadcasters(context.policy, controllers) or context.kernel.observer.sensors.joints().problem)


def _nothing_to_recover(context: Context, controllers: list[Controller]) -> str:
    text = f"{'dry run: ' if context.policy.dry_run else ''}the robot is not in a reflex, so nothing was sent"
    if (name := context.kernel.robot.arm_controller) in active_names(controllers):
        return text
    return f"{text}. {name} is not active: activate it with switch_controllers"


async def _set_thresholds(
    context: Context, activity: Activity, request: requests.SetCollisionThresholds, paused: Sequence[str]
) -> None:
    if paused:
        await context.kernel.robot.switch_controllers([], paused)
    failure = None
    try:
        if activity.reasons:
            raise RobotError(f"interrupted: {activity.cause}")
        await context.kernel.robot.set_collision_thresholds(request.force_n, request.torque_nm)
    except RobotError as error:
        failure = f"the thresholds were not set: {error.why}"
    try:
        if paused:
            context.kernel.mode.require_ready()
            await context.kernel.robot.switch_controllers(paused, [])
    except ArmguardError as error:
        raise RobotError(
            f"{failure or 'the thresholds were set'}; {', '.join(paused)} stays inactive ({error})"
        ) from None
    if failure:
        raise RobotError(failure)


async def _restart_controllers(context: Context) -> None:
    robot = context.kernel.robot
    controllers = await robot.list_controllers()
    wanted = set(stopped_broadcasters(context.policy, controllers))
    if not commanders(controllers):
        wanted |= _chain(controllers, robot.arm_controller)
    if wanted:
        context.kernel.mode.require_ready()
        await robot.switch_controllers(sorted(wanted), [])
    context.kernel.activities.keep_activated(await robot.list_controllers())
    await _await_joint_states(context)


async def _restart_broadcasters(context: Context, controllers: list[Controller]) -> None:
    try:
        await context.kernel.robot.switch_controllers(stopped_broadcasters(context.policy, controllers), [])
    except RobotError as error:
        in_command = ", ".join(commanders(controllers))
        raise RobotError(f"{error.why}. No reflex was cleared, since {in_command} is active. {_IF_PASSIVE}") from None
    await _await_joint_states(context)


async def _await_joint_states(context: Context) -> None:
    """Recovery is done once the robot is heard again."""
    now_s = context.kernel.robot.now_s
    deadline_s = now_s() + context.policy.ros2.service_timeout_s
    while problem := context.kernel.observer.sensors.joints().problem:
        if now_s() > deadline_s:
            raise RobotError(f"the controllers are active, but {problem}")
        await asyncio.sleep(_POLL_S)


def _listing(context: Context, controllers: list[Controller]) -> Controllers:
    return Controllers(
        controllers=[ControllerInfo(name=c.name, type=c.type, state=c.state) for c in controllers],
        switchable=list(context.policy.controllers.allowlist) if "control" in context.policy.tools.enabled else [],
        dry_run=context.policy.dry_run,
    )
