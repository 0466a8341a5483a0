"""The controller manager's services, and those of Franka's hardware component."""

from collections.abc import Callable
from typing import Any

from controller_manager_msgs.msg import ControllerState
from controller_manager_msgs.srv import ListControllers, SetHardwareComponentState, SwitchController
from lifecycle_msgs.msg import State
from rclpy.node import Node

from armguard_mcp.guard.controllers import LoadedController
from armguard_mcp.ros.fake_fr3.action_server import CellAction
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.goal import Result, Ticket


def serve_controller_manager(node: Node, cell: Cell) -> None:
    def list_controllers(request: Any) -> Any:
        return ListControllers.Response(
            controller=[_controller_state(each) for each in cell.manager.loaded(cell.arm.joint_names)]
        )

    def switch(request: Any) -> Any:
        strict = request.strictness == SwitchController.Request.STRICT
        reply = cell.manager.switch(request.activate_controllers, request.deactivate_controllers, strict=strict)
        return reply and SwitchController.Response(ok=reply.ok, message=reply.message)

    def set_hardware_state(request: Any) -> Any:
        if request.name != cell.driver.hardware:
            return SetHardwareComponentState.Response(ok=False)
        activates = request.target_state.id == State.PRIMARY_STATE_ACTIVE
        if activates and cell.manager.activate_hardware() is None:
            return None
        return SetHardwareComponentState.Response(ok=activates, state=_hardware_state(cell))

    _serve(node, ListControllers, "controller_manager/list_controllers", list_controllers)
    _serve(node, SwitchController, "controller_manager/switch_controller", switch)
    _serve(node, SetHardwareComponentState, "controller_manager/set_hardware_component_state", set_hardware_state)


def serve_franka_hardware(node: Node, cell: Cell) -> None:
    from franka_msgs.action import ErrorRecovery
    from franka_msgs.srv import SetForceTorqueCollisionBehavior

    def set_thresholds(request: Any) -> Any:
        wrench, joints = request.upper_force_thresholds_nominal, request.upper_torque_thresholds_nominal
        reply = cell.manager.set_thresholds(wrench.tolist(), joints.tolist())
        return reply and SetForceTorqueCollisionBehavior.Response(success=reply.ok, error=reply.message)

    class Recovery(CellAction):
        def start(self, ticket: Ticket, goal: Any) -> bool:
            if cell.manager.clear_reflex() is not None:
                cell.clock.later(0.0, lambda: ticket.deliver(Result("succeeded")))
            return True

    _serve(node, SetForceTorqueCollisionBehavior, "service_server/set_force_torque_collision_behavior", set_thresholds)
    Recovery(node, ErrorRecovery, "action_server/error_recovery")


def _serve(node: Node, service_type: Any, name: str, answer: Callable[[Any], Any]) -> None:
    """Offer a service that stays silent when `answer` returns None, as one that hangs does."""
    service = node.create_service(service_type, name, lambda request, _: answer(request))
    send = service.send_response
    service.send_response = lambda response, header: None if response is None else send(response, header)


def _controller_state(controller: LoadedController) -> Any:
    return ControllerState(
        name=controller.name,
        type=controller.type,
        state=controller.state,
        claimed_interfaces=list(controller.command_interfaces) if controller.state == "active" else [],
        required_command_interfaces=list(controller.command_interfaces),
        required_state_interfaces=list(controller.state_interfaces),
    )


def _hardware_state(cell: Cell) -> Any:
    if cell.manager.hardware_active:
        return State(id=State.PRIMARY_STATE_ACTIVE, label="active")
    return State(id=State.PRIMARY_STATE_UNCONFIGURED, label="unconfigured")
