"""The `armguard` lifecycle node: its parameters are the policy, and its transitions are the guard's."""

import asyncio
import logging
import os
from collections.abc import Callable, Coroutine
from operator import attrgetter
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, ParameterType, SetParametersResult
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.service.guard import Guard
from armguard_mcp.policy import PolicyError, bundled_policy_path, load_policy
from armguard_mcp.policy.parameters import leaves
from armguard_mcp.ros.layout import absolute_namespace, default_state_dir, is_simulated
from armguard_mcp.ros.parameters import as_path, freeze, freeze_settings, take_overrides
from armguard_mcp.ros.runtime import RosRuntime

logger = logging.getLogger(__name__)

SPEED_OVERRIDE = "speed_override"
# rqt hides a refusal, so every position of its slider must be valid. Its two ends fall just short of the range's.
SLOWEST, _SLIDER_ERROR = 0.01, 0.00011
_SPEED_RULE = f"{SPEED_OVERRIDE} must be from {SLOWEST} to 1"
READ_AT_LAUNCH = {"ros2.namespace", "ros2.node_name", "ros2.use_sim_time"}
SETTINGS = {
    "policy": ("", "The policy file. Empty: the bundled one, which serves the simulator only."),
    "ros2_config": ("", "A file that overrides the policy's ros2 section."),
    "robot_namespace": ("", "Namespace of the robot. Empty: the policy's ros2.namespace, else this node's."),
    "state_dir": ("", "Folder of the latch, the audit log and the sockets. Empty: under XDG_STATE_HOME."),
    "audit_log": ("", "The audit log. Empty: audit.jsonl in the state folder."),
    "autostart": (False, "Configure and activate at once, and exit with status 2 if that fails."),
}


class GuardNode(LifecycleNode):
    """Transitions run on a thread of their own, so that waiting for the robot holds up neither ROS nor a stop."""

    def __init__(self, runtime: RosRuntime) -> None:
        super().__init__("armguard", context=runtime.context, automatically_declare_parameters_from_overrides=True)
        self._runtime = runtime
        self._loop = asyncio.get_running_loop()
        self._one_transition = asyncio.Lock()
        self._transition: asyncio.Task[Any] | None = None
        self._failure: ArmguardError | None = None

        given = take_overrides(self)
        settings = freeze_settings(self, given, SETTINGS)
        self._declare_speed_override(given.pop(SPEED_OVERRIDE, 1.0))
        self._policy_file = as_path(settings["policy"]) or bundled_policy_path()
        self.policy = load_policy(self._policy_file, ros2_config=as_path(settings["ros2_config"]), overrides=given)
        if settings["robot_namespace"] and (late := sorted(READ_AT_LAUNCH & given.keys())):
            launched = load_policy(self._policy_file, ros2_config=as_path(settings["ros2_config"]))
            if changed := [name for name in late if attrgetter(name)(launched) != attrgetter(name)(self.policy)]:
                raise ArmguardError(f"{changed[0]} decides how the nodes start, so set it in the policy file itself")
        for leaf in leaves(self.policy):
            freeze(self, leaf.name, leaf.value, leaf.description)
        frozen_clock = ParameterDescriptor(
            type=ParameterType.PARAMETER_BOOL, description="Read tf's time from /clock.", read_only=True
        )
        self.set_descriptor("use_sim_time", frozen_clock)

        ros2 = self.policy.ros2
        self.robot_namespace = absolute_namespace(settings["robot_namespace"] or ros2.namespace or self.get_namespace())
        self.state_dir = as_path(settings["state_dir"]) or default_state_dir(self.robot_namespace)
        self.audit_log = as_path(settings["audit_log"])
        self.autostart: bool = settings["autostart"]
        if not settings["policy"] and not is_simulated(self.robot_namespace):
            raise ArmguardError("a real robot needs the parameter `policy`: the bundled one serves the simulator only")
        if ros2.domain_id not in (None, runtime.context.get_domain_id()):
            domain = os.environ.get("ROS_DOMAIN_ID", "unset")
            raise ArmguardError(f"the policy's ros2.domain_id is {ros2.domain_id}, but ROS_DOMAIN_ID is {domain}")

    def govern(self, guard: Guard) -> None:
        """Tie the node to its guard. Call it before the node is spun."""
        self._guard = guard
        if (fraction := self.get_parameter(SPEED_OVERRIDE).value) != 1:
            guard.set_speed_override(fraction)
        self.add_post_set_parameters_callback(self._apply_speed_override)
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        async def deferred(request: Any) -> Any:
            try:
                return await self._off_the_loop(lambda: change_state(request, ChangeState.Response()))
            except RuntimeError as error:  # rclpy raises for a transition that the state lacks
                logger.warning("lifecycle transition refused: %s", str(error).partition(", at ")[0])
                return ChangeState.Response(success=False)

        self._runtime.defer(service, deferred)

    async def start(self) -> None:
        for trigger in (self.trigger_configure, self.trigger_activate):
            if await self._off_the_loop(trigger) != TransitionCallbackReturn.SUCCESS:
                raise self._failure or ArmguardError("the guard could not start; its log has the details")

    def cancel_transition(self) -> None:
        if self._transition:
            self._transition.cancel()

    def on_configure(self, _state: Any) -> Any:
        return self._carry_out(self._guard.configure())

    def on_activate(self, _state: Any) -> Any:
        return self._carry_out(self._guard.activate())

    def on_deactivate(self, _state: Any) -> Any:
        return self._carry_out(self._guard.deactivate())

    def on_cleanup(self, _state: Any) -> Any:
        return self._carry_out(self._guard.cleanup())

    on_shutdown = on_error = on_cleanup

    async def _off_the_loop(self, transition: Callable[[], Any]) -> Any:
        async with self._one_transition:
            return await asyncio.to_thread(transition)

    def _carry_out(self, work: Coroutine[Any, Any, None]) -> Any:
        async def attempt() -> Any:
            self._transition = asyncio.current_task()
            try:
                await work
            except ArmguardError as error:
                self._failure = error.located(self._policy_file) if isinstance(error, PolicyError) else error
                if not self.autostart:
                    logger.error("%s", self._failure)
                return TransitionCallbackReturn.FAILURE
            except asyncio.CancelledError:
                return TransitionCallbackReturn.FAILURE
            except Exception:
                logger.exception("a lifecycle transition failed")
                return TransitionCallbackReturn.ERROR
            return TransitionCallbackReturn.SUCCESS

        return asyncio.run_coroutine_threadsafe(attempt(), self._loop).result()

    def _declare_speed_override(self, initial: object) -> None:
        if isinstance(initial, bool) or not isinstance(initial, int | float) or not SLOWEST <= initial <= 1:
            raise ArmguardError(f"{_SPEED_RULE}, not {initial!r}")
        descriptor = ParameterDescriptor(
            description="Scales the speed caps of new plans [fraction]. Lowering it voids stored plans and "
            "stops a faster motion. The only parameter that can be changed.",
            floating_point_range=[FloatingPointRange(from_value=SLOWEST, to_value=1.0)],
        )
        self.declare_parameter(SPEED_OVERRIDE, float(initial), descriptor, True)
        self.add_pre_set_parameters_callback(_snap_speed_override)
        self.add_on_set_parameters_callback(_check_speed_override)

    def _apply_speed_override(self, parameters: list[Parameter]) -> None:
        for parameter in parameters:
            if parameter.name == SPEED_OVERRIDE:
                self._runtime.on_loop(self._guard.set_speed_override, parameter.value)


def _snap_speed_override(parameters: list[Parameter]) -> list[Parameter]:
    def snapped(parameter: Parameter) -> Parameter:
        if parameter.name == SPEED_OVERRIDE and type(parameter.value) is int:  # as `ros2 param set` reads "1"
            return Parameter(SPEED_OVERRIDE, value=float(parameter.value))
        if parameter.name == SPEED_OVERRIDE and isinstance(parameter.value, float):
            for end in (SLOWEST, 1.0):
                if 0 < end - parameter.value < _SLIDER_ERROR:
                    return Parameter(SPEED_OVERRIDE, value=end)
        return parameter

    return [snapped(parameter) for parameter in parameters]


def _check_speed_override(parameters: list[Parameter]) -> Any:
    values = [parameter.value for parameter in parameters if parameter.name == SPEED_OVERRIDE]
    if all(isinstance(value, float) and 0 < value <= 1 for value in values):
        return SetParametersResult(successful=True)
    return SetParametersResult(successful=False, reason=_SPEED_RULE)
