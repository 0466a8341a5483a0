"""Controllers, collision thresholds and recovery. Each holds the arm's slot, so none runs during a motion."""

from collections.abc import Awaitable, Callable, Sequence

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action, ControllerInfo, Controllers
from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import Reconfigure
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.ports import Controller
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.text import quoted, suggestion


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
        action = Reconfigure(
            approval_kinds=("switch_controllers", "error_recovery") if may_clear_reflex else ("switch_controllers",),
            hands_over_to=commanding - {kernel.robot.arm_controller},
        )
        text = prompts.switch(context.policy, activate, deactivate, may_clear_reflex=may_clear_reflex)
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return _listing(context, before)
        kernel.supervisor.watch_reconfiguration(permit)
        try:
            await kernel.robot.switch_controllers(activate, deactivate)
        finally:
            after = await kernel.robot.list_controllers()
            kernel.activities.keep_activated(after)
        if activity.reasons and (names := action.hands_over_to):
            await kernel.robot.switch_controllers([], sorted(names & _active(after)))
            kernel.activities.set_activated(kernel.activities.activated - names)
            raise ArmguardError(f"interrupted: {activity.cause}. {', '.join(names)} was deactivated again")
        if wrong := (set(activate) - _active(after)) | (set(deactivate) & _active(after)):
            raise RobotError(f"the switch was accepted, but {', '.join(sorted(wrong))} did not change state")
        return _listing(context, after)


async def set_collision_thresholds(context: Context, call: Call, request: requests.SetCollisionThresholds) -> Action:
    kernel, force, robot = context.kernel, context.policy.force, context.kernel.robot
    with kernel.activities.claim("arm", call, call.tool) as activity:
        kernel.mode.require_ready()
        if request.force_n > force.max_contact_force_n or request.torque_nm > force.max_contact_torque_nm:
            raise Refused(
                f"{request.force_n:g} N and {request.torque_nm:g} N·m exceed the policy's contact limits. "
                f"Use at most {force.max_contact_force_n:g} N and {force.max_contact_torque_nm:g} N·m"
            )
        if why := robot.unsupported("thresholds"):
            raise RobotError(why)
        controllers = await robot.list_controllers()
        if _may_be_in_reflex(context, controllers):
            raise Refused("the robot may be in a reflex, which this could clear. Call error_recovery first")
        paused = [c.name for c in controllers if c.commanding and c.state == "active"]
        if foreign := set(paused) - {robot.arm_controller, *context.policy.controllers.allowlist}:
            raise Refused(f"{', '.join(sorted(foreign))} commands the arm and is not the guard's to deactivate")
        text = prompts.thresholds(context.policy, request.force_n, request.torque_nm, paused)
        action = Reconfigure(approval_kinds=("set_collision_thresholds",))
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return Action(ok=True, message="dry run: the thresholds passed every check, and were not sent")
        kernel.supervisor.watch_reconfiguration(permit)
        await _set_thresholds(context, activity, request, paused)
        return Action(ok=True, message=f"thresholds set to {request.force_n:g} N and {request.torque_nm:g} N·m")


async def error_recovery(context: Context, call: Call, _request: requests.NoArguments) -> Action:
    kernel, text = context.kernel, prompts.recovery(context.policy)
    with kernel.activities.claim("arm", call, call.tool) as activity:
        kernel.mode.require_ready()
        if why := kernel.robot.unsupported("recovery"):
            raise RobotError(why)
        action = Reconfigure(approval_kinds=("error_recovery",))
        if (permit := await kernel.gate.admit(activity, action, lambda *_: text)) is None:
            return Action(ok=True, message="dry run: recovery passed every check, and was not sent")
        kernel.supervisor.watch_reconfiguration(permit)
        steps: dict[str, Callable[[], Awaitable[None]]] = {
            "clearing the reflex": kernel.robot.clear_reflex,
            "activating the hardware": kernel.robot.activate_hardware,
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
    active = _active(controllers)
    activate, deactivate = set(request.activate) - active, set(request.deactivate) & active
    commanding = {c.name for c in controllers if c.commanding} & ((active | activate) - deactivate)
    if len(commanding) > 1 and commanding & activate:
        raise RobotError(f"conflicting controllers: {', '.join(sorted(commanding))}. Deactivate all but one of them")
    return sorted(activate), sorted(deactivate)


def _may_be_in_reflex(context: Context, controllers: list[Controller]) -> bool:
    """A reflex is never published. It shows as silence, with the broadcasters deactivated."""
    stopped = [c for c in controllers if c.name in context.policy.ros2.broadcasters and c.state != "active"]
    return bool(stopped or context.kernel.observer.sensors.joints().problem)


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
    controllers = await context.kernel.robot.list_controllers()
    wanted = set(context.policy.ros2.broadcasters)
    if not any(c.commanding and c.state == "active" for c in controllers):
        wanted.add(context.kernel.robot.arm_controller)
    if inactive := [c.name for c in controllers if c.name in wanted and c.state != "active"]:
        context.kernel.mode.require_ready()
        await context.kernel.robot.switch_controllers(inactive, [])
    context.kernel.activities.keep_activated(controllers)


def _active(controllers: list[Controller]) -> set[str]:
    return {controller.name for controller in controllers if controller.state == "active"}


def _listing(context: Context, controllers: list[Controller]) -> Controllers:
    return Controllers(
        controllers=[ControllerInfo(name=c.name, type=c.type, state=c.state) for c in controllers],
        switchable=list(context.policy.controllers.allowlist) if "control" in context.policy.tools.enabled else [],
        dry_run=context.policy.dry_run,
    )
