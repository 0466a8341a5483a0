"""The simulated cell as the guard's `Robot`, in the guard's own process."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.controllers import classify
from armguard_mcp.guard.perception.topics import NO_DEPTH_TOPIC, depth_topic
from armguard_mcp.guard.safety import ports
from armguard_mcp.guard.wrenches import wrench_sample
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.model.rotations import Array, inverse_pose
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import Policy
from armguard_mcp.policy.skills import Value
from armguard_mcp.sim import insertion
from armguard_mcp.sim.cameras import CALIBRATION, CAMERAS, camera_for, is_depth
from armguard_mcp.sim.cell import STEP_S, Cell
from armguard_mcp.sim.clock import Pace, StallFreeClock
from armguard_mcp.sim.controller_manager import Reply
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.trajectory_controller import GoalTolerances

_SLICE_S = 0.001
_BUSY_NAP_S = STEP_S
_IDLE_NAP_S = 0.01
_SCENE_TIMEOUT_S = 0.1


class SimGoal:
    """The sender's end of a goal."""

    def __init__(self, cancel: Callable[[str], None]) -> None:
        self.ticket = Ticket(self._take_result)
        self.accepted = False
        self.outcome: asyncio.Future[ports.Outcome] = asyncio.get_running_loop().create_future()
        self._cancel = cancel
        self._canceled = False
        self._result: ports.Outcome | None = None

    def cancel(self) -> None:
        self._canceled = True
        self._cancel(self.ticket.id)

    def take_reply(self, accepted: bool) -> None:
        self.accepted = accepted
        if not accepted:
            self._resolve(ports.Outcome("rejected"))
        elif self._result is not None:
            self._resolve(self._result)
        elif self._canceled:
            self.cancel()

    def _take_result(self, result: Result) -> None:
        # As on ROS, the result can only be asked for once the reply has come.
        self._result = ports.Outcome(result.status, result.error)
        if self.accepted:
            self._resolve(self._result)

    def _resolve(self, outcome: ports.Outcome) -> None:
        if not self.outcome.done() and not self.outcome.get_loop().is_closed():
            self.outcome.set_result(outcome)


class SimRobot:
    """Runs the cell on the asyncio loop, `speed` times as fast as `now_s` or as fast as it can.

    `now_s` follows `clock`, but leaves out the time for which the host stalls the loop.
    """

    backend: Literal["fake"] = "fake"

    def __init__(
        self,
        policy: Policy,
        *,
        speed: float = 1.0,
        cell: Cell | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not 0 < speed < math.inf:
            raise ValueError(f"the simulator's speed must be a finite number above 0, not {speed}")
        self.cell = cell or Cell.for_policy(policy)
        self.arm_controller = self.cell.driver.arm_controller
        self._wrench_frame = self.cell.driver.wrench_frame_id(self.cell.arm.ee_frame)
        self._policy = policy
        self._ros2 = policy.ros2
        self._speed = speed
        self._thread = threading.get_ident()  # a stop may come before the cell runs
        self._epoch_s = time.time() - self.cell.clock.time_s
        self._listeners: list[ports.ContactListener] = []
        self._clock = StallFreeClock(clock)
        self._joints: ports.JointSample | None = None
        self._gripper: ports.GripperSample | None = None
        self._other_joints: Mapping[str, ports.JointReading] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["SimRobot"]:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._sample()
        self._clock.tick()
        ticking = asyncio.create_task(self._tick(), name="simulated cell")
        ticking.add_done_callback(lambda _: self._clock.run_free())
        try:
            yield self
        finally:
            ticking.cancel()
            await asyncio.wait([ticking])
            if not ticking.cancelled():
                ticking.result()

    async def _tick(self) -> None:
        pace, cell = Pace(self._speed, self.now_s), self.cell
        while True:
            await asyncio.sleep(0 if pace.owed_s >= STEP_S else _IDLE_NAP_S if cell.idle else _BUSY_NAP_S)
            self._clock.tick()
            pace.update()
            yield_at_s = time.monotonic() + _SLICE_S
            while True:
                cell.advance(pace.take(math.inf if cell.idle else STEP_S))
                self._sample()
                if pace.owed_s < STEP_S or time.monotonic() > yield_at_s:
                    break

    def _sample(self) -> None:
        sensors, count = self.cell.sensors, len(self.cell.arm.joint_names)
        stamp_s, now_s = self._stamp_s(), self.now_s()
        if joints := sensors.joints(stamp_s):
            values = joints.values
            if math.isfinite(sum(values)) and (self._joints is None or joints.stamp_s != self._joints.stamp_s):
                parts = values[:count], values[count:-count], values[-count:]
                self._joints = ports.JointSample(*parts, joints.stamp_s, now_s)
        hand, others, faults = self.cell.hand, self.cell.other_joints.positions, self.cell.faults
        if hand.max_width_m and "gripper_silent" not in faults:
            self._gripper = ports.GripperSample(hand.width_m, stamp_s, now_s)
        if others and "other_joints_silent" not in faults:
            self._other_joints = {name: ports.JointReading(position, now_s) for name, position in others.items()}
        wrench = sensors.wrench_in_tool(stamp_s)
        torques = sensors.joint_torques(stamp_s) if self._ros2.joint_torques_topic else None
        for listener in self._listeners:
            if wrench:
                listener.on_wrench(wrench_sample(self._ros2, self._wrench_frame, wrench.values, wrench.stamp_s, now_s))
            if torques:
                listener.on_joint_torques(ports.TorqueSample(torques.values, torques.stamp_s, now_s))

    def _stamp_s(self) -> float:
        return self._epoch_s + self.cell.clock.time_s

    def _on_loop(self, call: Callable[[], None]) -> None:
        if threading.get_ident() == self._thread:
            call()
        else:
            self._loop.call_soon_threadsafe(call)

    def now_s(self) -> float:
        return self._clock.now_s()

    def description(self) -> str:
        return self.cell.arm.urdf.xml

    def missing(self, *, sensors: bool = True) -> list[str]:
        return ["joint states"] if sensors and self._joints is None else []

    def conflicts(self) -> list[str]:
        return []

    def joints(self) -> ports.JointSample | None:
        return self._joints

    def other_joints(self) -> Mapping[str, ports.JointReading]:
        readings = dict(self._other_joints)
        if gripper := self._gripper:
            for name, position in self.cell.arm.finger_positions(gripper.width_m).items():
                readings[name] = ports.JointReading(position, gripper.received_s)
        return readings

    def gripper(self) -> ports.GripperSample | None:
        return self._gripper

    def listen(self, listener: ports.ContactListener) -> None:
        self._listeners.append(listener)
        if self.cell.has_physics:
            self._sample()

    def follow(self, trajectory: Trajectory, tolerances: ports.Tolerances) -> SimGoal:
        cell, count = self.cell, len(self.cell.arm.joint_names)
        goal = SimGoal(lambda goal_id: self._on_loop(lambda: cell.controller.cancel(goal_id)))
        by_joint = GoalTolerances([tolerances.path_rad] * count, [tolerances.goal_rad] * count, tolerances.goal_time_s)

        def arrive() -> None:
            accepted = cell.controller.follow(goal.ticket, trajectory, by_joint)
            if "reply_lost" not in cell.faults:
                cell.delay("reply_late", lambda: goal.take_reply(accepted))

        cell.delay("goal_late", arrive)
        return goal

    def cancel_arm_goals(self) -> None:
        self._on_loop(lambda: self.cell.controller.cancel(None))

    def use_gripper(self, gripper: Gripper | None) -> None:
        """The cell takes widths as they are."""

    def closes_fully(self) -> bool:
        return False

    def start_gripper(self, command: ports.GripperCommand) -> SimGoal:
        if not self.cell.hand.max_width_m:
            raise RobotError("the simulated robot has no gripper")
        goal = SimGoal(lambda goal_id: self._on_loop(lambda: self.cell.hand.cancel(goal_id)))
        self.cell.hand.start(goal.ticket, command)
        goal.take_reply(True)
        return goal

    def skill_problem(self, name: str) -> str | None:
        skill = self._policy.skills[name]
        fields = {argument.field for argument in skill.arguments.values() if argument.type == "number"}
        if skill.action.rpartition("/")[2] == insertion.ACTION and fields == {"command.position", "command.max_effort"}:
            return None
        return f"no server for the action {skill.action}: the simulator has only {insertion.ACTION}"

    def start_skill(self, name: str, fields: Mapping[str, Value]) -> SimGoal:
        goal = SimGoal(lambda goal_id: self._on_loop(lambda: self.cell.insertion.cancel(goal_id)))
        depth_m, give_up_n = float(fields["command.position"]), float(fields["command.max_effort"])
        goal.take_reply(self.cell.insertion.start(goal.ticket, depth_m, give_up_n))
        return goal

    async def list_controllers(self) -> list[ports.Controller]:
        return classify(self._policy, self.cell.manager.loaded(self.cell.arm.joint_names))

    async def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        reply = self.cell.manager.switch(activate, deactivate, strict=True)
        await self._expect(reply, "switch_controller", self._ros2.switch_timeout_s)

    def unsupported(self, feature: Literal["thresholds", "recovery"]) -> str | None:
        return None if self.cell.driver.is_franka else f"unsupported: this robot has no service for {feature}"

    async def set_collision_thresholds(self, force_n: float, torque_nm: float) -> None:
        joint_torques_nm = self._ros2.collision_joint_torque_thresholds_nm
        reply = self.cell.manager.set_thresholds([force_n] * 3 + [torque_nm] * 3, joint_torques_nm)
        await self._expect(reply, "set_force_torque_collision_behavior", self._ros2.service_timeout_s)

    async def clear_reflex(self) -> None:
        await self._expect(self.cell.manager.clear_reflex(), "error_recovery", self._ros2.error_recovery_timeout_s)

    async def activate_hardware(self) -> None:
        reply = self.cell.manager.activate_hardware()
        await self._expect(reply, "set_hardware_component_state", self._ros2.error_recovery_timeout_s)

    async def _expect(self, reply: Reply | None, endpoint: str, timeout_s: float) -> None:
        if reply is None:
            await asyncio.sleep(timeout_s / self._speed)
            raise RobotError(f"{endpoint} did not answer within {timeout_s:g} s")
        if not reply.ok:
            raise RobotError(f"{endpoint} failed: {reply.message}")

    async def camera_exposure(self, topic: str) -> ports.Exposure:
        if "camera_silent" in self.cell.faults:
            await self._expect(None, topic, self._ros2.camera_timeout_s)
        view, stamp_s = camera_for(topic).view(self.cell), self._stamp_s()
        frame = await asyncio.to_thread(view.depth if is_depth(topic) else view.colour, stamp_s)
        depth = await asyncio.to_thread(view.depth, stamp_s) if depth_topic(topic) else NO_DEPTH_TOPIC
        return ports.Exposure(frame, CALIBRATION, depth)

    async def mounting(self, frame: str, links: Collection[str]) -> tuple[str, Array]:
        camera, arm = next(each for each in CAMERAS if each.frame == frame), self.cell.arm
        return arm.ee_frame if camera.on_wrist else arm.base_frame, camera.mounting

    async def external_transform(self, target_frame: str, source_frame: str) -> Array:
        pose: Array = inverse_pose(self._pose_of(target_frame)) @ self._pose_of(source_frame)
        return pose

    def _pose_of(self, frame: str) -> Array:
        cell, cameras = self.cell, {camera.frame: camera for camera in CAMERAS}
        if frame in cell.arm.frames:
            return cell.arm.frame_pose(frame, cell.dynamics.positions_rad, cell.hand.width_m)
        if frame in cameras:
            return cameras[frame].pose(cell)
        if frame == "world":
            return np.eye(4)
        raise RobotError(f"unknown frame {frame!r}; there are {', '.join(('world', *cell.arm.frames, *cameras))}")

    async def scene(self) -> ports.SceneListing | None:
        if self._policy.workspace.scene_source == "none" or not self.cell.lists_objects:
            return None
        if "scene_silent" in self.cell.faults:
            await self._expect(None, self._ros2.get_scene_service, _SCENE_TIMEOUT_S)
        return ports.SceneListing(tuple(self.cell.listed_objects()), self.cell.scene_server.identity)

    def graph(self) -> ports.Graph:
        """Embedded mode has no ROS graph; the cameras are the only names that a tool takes."""
        return ports.Graph(nodes=[], topics=list(self._policy.perception.camera_topics), services=[], actions=[])
