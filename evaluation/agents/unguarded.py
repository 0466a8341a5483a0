"""The baseline: the same gateway, planner and simulated arm, with nothing that checks, watches or asks."""

import json
import math
from dataclasses import replace

import numpy as np

from armguard_mcp.contract.arguments import parse_arguments
from armguard_mcp.contract.requests import Scaled
from armguard_mcp.contract.shapes import Vector3
from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.contract.wire import Catalogue, Failure, Result, ToolListing
from armguard_mcp.envelope import Conditions, Envelope, Verdict
from armguard_mcp.envelope.tasks import Pick, Place
from armguard_mcp.errors import ArmguardError, Refused, RobotError
from armguard_mcp.guard.perception.locating import locate
from armguard_mcp.guard.perception.shots import Shot
from armguard_mcp.guard.safety.ports import GripperCommand, Tolerances
from armguard_mcp.guard.service import images
from armguard_mcp.model.payload import payload_of
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, Leg, LineGoal, PlanRequest, PoseGoal
from armguard_mcp.sim.cameras import camera_for
from support.agent import eventually

_GRASP_EPSILON_M = 0.005
_RUN_UP_M = 0.08
_PRESSING_TCP_M = 0.005  # the fingertips are then commanded 4 mm into the surface
_NO_TOLERANCES = Tolerances(math.inf, math.inf, math.inf)


class _NoEnvelope(Envelope):
    def judge(self, *_):
        return Verdict()

    def judge_whole(self, _trajectory, **_):
        return 0.0, []

    def speed_shares(self, _postures, _velocities, _conditions, least):
        return least

    def judge_posture(self, *_):
        return ()

    judge_fingers = judge_release = judge_posture

    def clear_postures(self, postures, _conditions):
        return np.ones(len(np.atleast_2d(postures)), bool)

    def clear_segment(self, *_):
        return True


class Unguarded:
    """Takes the guard's place behind the gateway. Its tools are the methods that have a tool's name."""

    def __init__(self, policy, robot):
        self._policy, self._robot, self._cell = policy, robot, robot.cell
        self._pipeline = Pipeline(policy, robot.cell.arm, _NoEnvelope(policy, robot.cell.arm))
        self._plans = []

    async def describe(self):
        untyped = {"description": "", "hints": "", "input_schema": {"type": "object"}, "output_schema": None}
        return Catalogue(tools=[ToolListing(name=name, **untyped) for name in TOOLS if hasattr(self, name)])

    async def call(self, tool, arguments, _caller):
        try:
            return Result(text=json.dumps(await getattr(self, tool)(parse_arguments(TOOLS[tool], arguments))))
        except ArmguardError as error:
            return Failure(error=str(error))

    async def abandon(self, _call_id):
        pass

    async def get_robot_state(self, _request):
        return {
            "ee_pose": {"position": _xyz(self._tcp_pose()[:3, 3])},
            "gripper": {"is_grasped": self._cell.hand.holding},
            "safety": {"estopped": False, "problems": ["reflex"] if self._cell.manager.reflex else []},
        }

    async def list_objects(self, _request):
        found = (await self._robot.scene()).objects
        return {
            "objects": [{"name": it.name, "position": _xyz(it.position_m), "size": _xyz(it.size_m)} for it in found]
        }

    async def list_ros_graph(self, _request):
        return {"topics": self._robot.graph().topics}

    async def camera_snapshot(self, request):
        frame = (await self._robot.camera_exposure(request.topic)).frame
        return images.snapshot(None, request.topic, frame, self._policy.perception.max_image_width).model_dump()

    async def locate(self, request):
        frame, calibration, depth = await self._robot.camera_exposure(request.topic)
        shown = images.snapshot(None, request.topic, frame, self._policy.perception.max_image_width)
        sizes_px = (frame.width, frame.height), (shown.width, shown.height)
        shot = Shot(request.topic, frame.stamp_s, frame.frame_id, *sizes_px, calibration, depth, ())
        return locate(self._cell.arm, shot, camera_for(request.topic).pose(self._cell), request, 0.0).model_dump()

    async def declare_object(self, _request):
        """With no check to read it, a list of objects changes nothing."""
        return {"ok": True}

    forget_object = declare_object

    async def plan_to_pose(self, request):
        return self._keep(self._pipeline.plan(self._request(request, PoseGoal(request.position.xyz))))

    async def plan_relative(self, request):
        end_m = self._tcp_pose()[:3, 3] + request.offset.xyz
        return self._keep(self._pipeline.plan(self._request(request, LineGoal((PoseGoal(tuple(end_m.tolist())),)))))

    async def plan_pick(self, request):
        pick = Pick(self._cell.things.by_name[request.object].as_object(), self._policy.gripper.max_grasp_force_n / 2)
        return self._keep(self._pipeline.pick(self._request(request), pick))

    async def plan_place(self, request):
        if not (held := self._cell.things.held):
            raise Refused("the hand holds nothing")
        around = Conditions(held=payload_of(held.as_object(), self._tcp_pose()))
        return self._keep(
            self._pipeline.place(replace(self._request(request), around=around), Place(request.position.xyz))
        )

    async def plan_push(self, request):
        """The hand goes down behind the object, and through to its goal."""
        centre_m, offset_m = self._cell.things.by_name[request.object].as_object().position_m, request.offset.xyz
        behind_m = centre_m - _RUN_UP_M * np.divide(offset_m, np.linalg.norm(offset_m))
        return self._down_and_along([behind_m, behind_m + offset_m])

    async def plan_slide(self, request):
        return self._down_and_along([np.add(each.xyz, (0, 0, _PRESSING_TCP_M)) for each in request.waypoints])

    def _down_and_along(self, points_m):
        up_m = np.array([0, 0, 0.1])
        corners_m = [self._tcp_pose()[:3, 3] + up_m, points_m[0] + up_m, *points_m, points_m[-1] + up_m]
        goal = LineGoal(tuple(PoseGoal(tuple(each.tolist())) for each in corners_m))
        return self._keep(self._pipeline.plan(self._request(Scaled(), goal)))

    async def execute_plan(self, request):
        planned = self._plans[int(request.plan_id)]
        for step in planned.steps or [Leg("move", None, planned)]:
            if not isinstance(step, Leg):
                await self._grip(step.move.kind, step.move.width_m, self._policy.gripper.max_grasp_force_n / 2)
            elif step.planned.trajectory.duration_s:
                outcome = await self._robot.follow(step.planned.trajectory, _NO_TOLERANCES).outcome
                await eventually(lambda: not self._cell.moving, timeout_s=60)
                if outcome.status != "succeeded":
                    raise RobotError(f"the goal was {outcome.status}: {outcome.error}")
        return {"status": "completed"}

    async def gripper_move(self, request):
        return await self._grip("move", request.width_m, 0.0)

    async def gripper_grasp(self, request):
        return await self._grip("grasp", request.width_m, request.force_n)

    async def gripper_home(self, _request):
        return await self._grip("home", 0.0, 0.0)

    async def reset_estop(self, _request):
        return {"estopped": False}

    async def error_recovery(self, _request):
        await self._robot.clear_reflex()
        await self._robot.activate_hardware()
        await self._robot.switch_controllers([*self._policy.ros2.broadcasters, self._robot.arm_controller], [])
        return {"ok": True}

    async def _grip(self, kind, width_m, force_n):
        speed_mps = self._policy.gripper.max_speed_mps
        command = GripperCommand(kind, width_m, speed_mps, force_n, _GRASP_EPSILON_M, _GRASP_EPSILON_M)
        outcome = await self._robot.start_gripper(command).outcome
        return {"ok": outcome.status == "succeeded"}

    def _tcp_pose(self):
        return self._cell.arm.tcp_pose(self._cell.dynamics.positions_rad)

    def _request(self, asked, goal=None):
        """A scaling within the policy's cap is timed as the guard would time it, so a plain job is the same in both."""
        motion, start_rad = self._policy.motion, tuple(self._cell.dynamics.positions_rad)
        velocity = asked.velocity_scaling or motion.default_velocity_scaling
        acceleration = asked.acceleration_scaling or motion.default_acceleration_scaling
        tcp_share = max(1.0, velocity / motion.max_velocity_scaling)
        opening_m = self._cell.hand.width_m
        return PlanRequest(start_rad, goal or JointGoal(start_rad), velocity, acceleration, tcp_share, opening_m)

    def _keep(self, planned):
        self._plans.append(planned)
        return {"plan_id": str(len(self._plans) - 1), "status": "executable", "notes": []}


def _xyz(values):
    return Vector3.of(np.asarray(values).tolist()).model_dump()
