"""ros2_control's controller manager."""

from collections.abc import Sequence

from controller_manager_msgs.srv import ListControllers, SetHardwareComponentState, SwitchController
from lifecycle_msgs.msg import State
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.controllers import LoadedController
from armguard_mcp.policy import Ros2
from armguard_mcp.ros.messages import duration
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.text import one_line


class ControllerManager:
    def __init__(self, runtime: RosRuntime, node: Node, ros2: Ros2, namespace: str) -> None:
        self.name = resolve(namespace, ros2.controller_manager)
        self._runtime = runtime
        self._ros2 = ros2
        self._list = node.create_client(ListControllers, f"{self.name}/list_controllers")
        self._switch = node.create_client(SwitchController, f"{self.name}/switch_controller")
        self._hardware = node.create_client(SetHardwareComponentState, f"{self.name}/set_hardware_component_state")

    def ready(self) -> bool:
        return bool(self._list.service_is_ready() and self._switch.service_is_ready())

    async def loaded(self) -> list[LoadedController]:
        reply = await self._runtime.call(self._list, ListControllers.Request(), self._ros2.service_timeout_s)
        return [
            LoadedController(
                each.name,
                each.type,
                each.state,
                command_interfaces=list(dict.fromkeys([*each.required_command_interfaces, *each.claimed_interfaces])),
                state_interfaces=list(each.required_state_interfaces),
            )
            for each in reply.controller
        ]

    async def switch(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        strict = self._ros2.switch_strictness == "strict"
        request = SwitchController.Request(
            activate_controllers=list(activate),
            deactivate_controllers=list(deactivate),
            strictness=SwitchController.Request.STRICT if strict else SwitchController.Request.BEST_EFFORT,
            timeout=duration(self._ros2.switch_timeout_s),
        )
        # The manager's own timeout comes first, since its answer says what became of the switch.
        reply = await self._runtime.call(self._switch, request, self._ros2.switch_timeout_s + 0.5)
        if not reply.ok:
            raise RobotError(f"{self.name} refused the switch: {one_line(reply.message) or 'see its log'}")
        if not strict:
            active = {each.name for each in await self.loaded() if each.state == "active"}
            if skipped := (set(activate) - active) | (set(deactivate) - set(activate)) & active:
                raise RobotError(f"{self.name} did not switch {one_line(', '.join(sorted(skipped)))}")

    async def activate_hardware(self) -> None:
        component = self._ros2.hardware_component
        request = SetHardwareComponentState.Request(
            name=component, target_state=State(id=State.PRIMARY_STATE_ACTIVE, label="active")
        )
        reply = await self._runtime.call(self._hardware, request, self._ros2.error_recovery_timeout_s)
        if not reply.ok or reply.state.id != State.PRIMARY_STATE_ACTIVE:
            state = one_line(reply.state.label) or "unknown"
            raise RobotError(f"{self.name} could not activate the hardware {component}, whose state is {state}")
