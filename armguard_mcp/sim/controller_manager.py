"""ros2_control's controller manager, with Franka's hardware component: its reflex, recovery and thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

from armguard_mcp.guard.controllers import LoadedController
from armguard_mcp.sim.driver import UR_CONSISTENT, Driver
from armguard_mcp.sim.faults import Fault, Faults
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.trajectory_controller import TrajectoryController

# Far above any policy's limits, so that the robot's own reflex never covers for a guard that failed to stop.
_DEFAULT_WRENCH_THRESHOLDS = (100.0, 100.0, 100.0, 30.0, 30.0, 30.0)
_DEFAULT_JOINT_THRESHOLD_NM = 80.0


class Reply(NamedTuple):
    ok: bool
    message: str = ""


class ControllerManager:
    """Each request returns its reply, or None where an injected fault makes it hang."""

    def __init__(self, driver: Driver, arm_controller: TrajectoryController, record: Record, faults: Faults) -> None:
        self._driver = driver
        self._arm_controller = arm_controller
        self._record = record
        self._faults = faults
        self.active = {name for name, kind in driver.controllers.items() if not kind.commanding}
        self.active.add(driver.arm_controller)
        self.hardware_active = True
        self._stopped_with_program: set[str] = set()
        self.reflex: str | None = None
        self.wrench_thresholds: Sequence[float] = _DEFAULT_WRENCH_THRESHOLDS
        self.joint_thresholds_nm: Sequence[float] = [_DEFAULT_JOINT_THRESHOLD_NM] * len(arm_controller.wanted_rad)

    @property
    def commanding(self) -> bool:
        """Whether the robot is in move mode, which even a controller that only holds puts it in."""
        return any(self._driver.controllers[name].commanding for name in self.active)

    def state_of(self, name: str) -> str:
        return "active" if name in self.active else "inactive"

    def loaded(self, joints: Sequence[str]) -> list[LoadedController]:
        quantity = "effort" if self._driver.is_franka else "position"
        arm = [f"{joint}/{quantity}" for joint in joints]
        states = [f"{joint}/{part}" for joint in joints for part in ("position", "velocity")]
        return [
            LoadedController(
                name, kind.name, self.state_of(name), kind.interfaces or (arm if kind.commanding else ()), states
            )
            for name, kind in self._driver.controllers.items()
        ]

    def set_program_running(self, running: bool) -> None:
        """Act as the UR's controller stopper does when the robot's program stops or plays again."""
        self._record.event("program", running=running)
        if not running:
            self._stopped_with_program |= self.active - UR_CONSISTENT
            self._set_active(self.active & UR_CONSISTENT)
            return
        stopped, self._stopped_with_program = self._stopped_with_program, set()
        if not any(self._reason_not_to_activate(name, self.active) for name in stopped):  # its switch is strict
            self._set_active(self.active | stopped)

    def switch(self, activate: Sequence[str], deactivate: Sequence[str], *, strict: bool) -> Reply | None:
        entry = self._record.command(
            "switch", activate=list(activate), deactivate=list(deactivate), strict=strict, ok=False
        )
        if "switch_hangs" in self._faults:
            return None
        active, problems = set(self.active), []
        for name in deactivate:
            if name not in active:
                state = "not active" if name in self._driver.controllers else "unknown"
                problems.append(f"cannot deactivate '{name}': it is {state}")
            active.discard(name)
        for name in activate:
            if why := self._reason_not_to_activate(name, active):
                problems.append(f"cannot activate '{name}': {why}")
            else:
                active.add(name)
        if strict and problems:
            return Reply(False, "; ".join(problems))
        if self._driver.arm_controller in deactivate:
            self._arm_controller.set_active(False)
        self._set_active(active)
        if self.commanding:
            self._end_reflex("switch")  # the driver runs error recovery by itself when control will not start
        entry["ok"] = True
        return Reply(True, "; ".join(problems))

    def set_thresholds(self, wrench: Sequence[float], joint_torques_nm: Sequence[float]) -> Reply | None:
        entry = self._record.command(
            "thresholds", wrench=list(wrench), joint_torques_nm=list(joint_torques_nm), ok=False
        )
        if "thresholds_hangs" in self._faults:
            return None
        if self.commanding or self.reflex or "thresholds_refused" in self._faults:
            return Reply(False, "command not possible in the current mode")
        self.wrench_thresholds, self.joint_thresholds_nm = tuple(wrench), tuple(joint_torques_nm)
        entry["ok"] = True
        return Reply(True)

    def trip_reflex(self, cause: str) -> None:
        self._record.event("reflex", cause=cause)
        self.reflex = cause
        self.hardware_active = False
        self._set_active({name for name in self.active if self._driver.controllers[name].own_hardware})

    def clear_reflex(self) -> Reply | None:
        if self._hangs("clear_reflex", "clear_reflex_hangs"):
            return None
        if self.commanding:  # in move mode, the real request hangs ros2_control_node
            return None
        self._end_reflex("recovery")
        return Reply(True)

    def activate_hardware(self) -> Reply | None:
        if self._hangs("activate_hardware", "activate_hardware_hangs"):
            return None
        self.hardware_active = True
        return Reply(True)

    def _hangs(self, command: str, fault: Fault) -> bool:
        self._record.command(command, ok=fault not in self._faults)
        return fault in self._faults

    def _reason_not_to_activate(self, name: str, active: set[str]) -> str | None:
        if name not in self._driver.controllers:
            return "it is unknown"
        if name in active:
            return "it is already active"
        if not self.hardware_active and not self._driver.controllers[name].own_hardware:
            return f"{self._driver.hardware} is not active"
        owners = [other for other in active if self._driver.controllers[other].commanding]
        if self._driver.controllers[name].commanding and owners:
            return f"its command interfaces are claimed by '{owners[0]}'"
        return None

    def _set_active(self, active: set[str]) -> None:
        self.active = active
        self._arm_controller.set_active(self._driver.arm_controller in active)

    def _end_reflex(self, by: str) -> None:
        if self.reflex:
            self.reflex = None
            self._record.event("reflex_cleared", by=by)
