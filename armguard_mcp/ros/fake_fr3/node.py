"""The node: its namespace, parameters and timers."""

import math
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.context import Context
from rclpy.node import Node
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock as ClockMessage

from armguard_mcp.errors import ArmguardError
from armguard_mcp.paths import SIM_NAMESPACE
from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.ros import priority
from armguard_mcp.ros.fake_fr3.arm_controller import ArmController
from armguard_mcp.ros.fake_fr3.broadcasters import Broadcasters
from armguard_mcp.ros.fake_fr3.cameras import Cameras
from armguard_mcp.ros.fake_fr3.description import Description
from armguard_mcp.ros.fake_fr3.gripper import Gripper
from armguard_mcp.ros.fake_fr3.insertion import InsertionAction
from armguard_mcp.ros.fake_fr3.services import serve_controller_manager, serve_franka_hardware
from armguard_mcp.ros.fake_fr3.stamps import Stamps, set_stamp
from armguard_mcp.sim.cell import CONTACT_STEP_S, STEP_S, Cell
from armguard_mcp.sim.clock import Pace

# When the host cannot keep up with `sim_speed`, the cell slows down, and its samples and cancels wait only this long.
_MAX_STEPPING_S = 0.005
# A timer skips the ticks that it is late for. Their samples are sent afterwards, unless they are older than this.
_MAX_OWED_S = 0.02


class FakeFr3(Node):
    """Two action servers of one name both run a goal, so none of its names may be a real arm's."""

    def __init__(self, context: Context) -> None:
        super().__init__(
            "fake_fr3",
            namespace=f"/{SIM_NAMESPACE}",
            context=context,
            cli_args=["--ros-args", "-r", "/parameter_events:=parameter_events"],
            enable_rosout=False,
            parameter_overrides=[Parameter("use_sim_time", value=False)],  # it is the source of simulated time
        )
        if self.get_namespace().split("/")[1] != SIM_NAMESPACE:
            raise ArmguardError(
                f"its namespace must be /{SIM_NAMESPACE} or lie under it, not {self.get_namespace()}: "
                "a simulator must never share names with a real arm"
            )
        priority.ask_for(priority.NORMAL)  # loading a robot can take seconds
        speed = self._number("sim_speed", 1.0, 1000.0, "Simulated seconds per second.")
        rate_hz = self._number("rate_hz", 1000.0, 1000.0, "Rate of the wrench, joint states and joint torques [Hz].")
        socket_path = self._parameter("control_socket", "", "Unix socket to inspect and disturb the cell. Empty: none.")
        policy_path = self._parameter("policy", "", "Policy that gives home, URDF and cameras. Empty: the bundled one.")
        scene_path = self._parameter("scene", "", "Objects on the table. Empty: the bundled scene.")
        publish_clock = self._parameter("publish_clock", False, "Publish `clock`, and stamp messages with it.")

        policy = load_policy(policy_path or bundled_policy_path())
        self.control_socket = Path(socket_path) if socket_path else None
        self.cell = cell = Cell.for_policy(policy, scene=Path(scene_path) if scene_path else None)
        self._stamps = stamps = Stamps(cell, simulated=publish_clock)
        self._clock_publisher = self.create_publisher(ClockMessage, "clock", 1) if publish_clock else None
        self._clock_message = ClockMessage()
        self._broadcasters = Broadcasters(self, cell)
        self._cameras = Cameras(self, cell, stamps, policy.perception.camera_topics)
        description = Description(self, cell, stamps, with_tf=find_spec("tf2_msgs") is not None)
        arm_controller = ArmController(self, cell, stamps)
        serve_controller_manager(self, cell)
        InsertionAction(self, cell)
        has_franka_msgs = cell.driver.is_franka and find_spec("franka_msgs") is not None
        if has_franka_msgs:
            serve_franka_hardware(self, cell)
        self._move_group = None
        if cell.lists_objects and find_spec("moveit_msgs"):
            from armguard_mcp.ros.fake_fr3.moveit import MoveGroup

            self._move_group = MoveGroup(self, policy, cell)
        timers = [
            (rate_hz, self._tick),
            (30.0, description.publish_state),
            (20.0, arm_controller.publish_feedback),
            (10.0, self._cameras.publish),
            (1 / priority.REVIEW_EVERY_S, priority.Precedence(priority.SIMULATOR).review),
        ]
        if cell.arm.gripper:
            gripper = Gripper(self, cell, stamps, with_franka_actions=has_franka_msgs, policy=policy)
            timers += [(15.0, gripper.publish_state), (30.0, gripper.publish_feedback)]
        self._refuse_remappings_out_of_the_namespace()
        description.publish_fixed()
        self._pace = Pace(speed)
        self._period_s, self._sampled_s = 1 / rate_hz, time.monotonic()
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        for timer_hz, callback in timers:
            self.create_timer(1 / timer_hz, callback, clock=steady)

    def destroy_node(self) -> None:
        self._cameras.close()
        if self._move_group:
            self._move_group.close()
        super().destroy_node()

    def _tick(self) -> None:
        now_s = time.monotonic()
        self._sampled_s = max(self._sampled_s, now_s - self._period_s - _MAX_OWED_S)
        # At most one is made up in each tick, so that no burst keeps a cancel waiting.
        for _ in range(2 if now_s - self._sampled_s >= 2 * self._period_s else 1):
            self._sampled_s += self._period_s
            self._sample()

    def _sample(self) -> None:
        cell = self.cell
        self._pace.update()
        # However late this tick is, a spike gets a sample for each of its milliseconds.
        if cell.spiking or cell.idle:
            cell.advance(self._pace.take(CONTACT_STEP_S if cell.spiking else math.inf))
        else:
            deadline_s = time.monotonic() + _MAX_STEPPING_S
            while self._pace.owed_s and not cell.spiking and time.monotonic() < deadline_s:
                cell.advance(self._pace.take(STEP_S))
        self._broadcasters.publish(self._stamps.steady_s())
        if self._clock_publisher:
            set_stamp(self._clock_message.clock, self._stamps.now_s())
            self._clock_publisher.publish(self._clock_message)

    def _parameter(self, name: str, default: object, description: str, *, any_type: bool = False) -> Any:
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=any_type)
        return self.declare_parameter(name, default, descriptor).value

    def _number(self, name: str, default: float, highest: float, description: str) -> float:
        value = self._parameter(name, default, description, any_type=True)  # so that 10 serves for 10.0
        if type(value) not in (int, float) or not 0 < value <= highest:
            raise ArmguardError(f"{name} must be a number above 0 and at most {highest:g}, not {value!r}")
        return float(value)

    def _refuse_remappings_out_of_the_namespace(self) -> None:
        names = [topic.topic_name for topic in (*self.publishers, *self.subscriptions)]
        names += [service.service_name for service in self.services]
        names += [name for action in self.waitables for name in getattr(action, "resolved_names", ())]
        if outside := [name for name in names if not name.startswith(f"/{SIM_NAMESPACE}/")]:
            raise ArmguardError(f"remapped out of /{SIM_NAMESPACE}: {', '.join(outside)}")
