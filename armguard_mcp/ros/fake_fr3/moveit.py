"""move_group's planning and scene services, with their quirks. It plans straight moves only, and finds no detour."""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
from action_msgs.srv import CancelGoal
from geometry_msgs.msg import Pose
from moveit_msgs.msg import MoveItErrorCodes as Codes
from moveit_msgs.srv import ApplyPlanningScene, GetCartesianPath, GetMotionPlan, GetPlanningScene, GetStateValidity
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from armguard_mcp.model.rotations import Array
from armguard_mcp.planning import ik
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.lines import follow_lines
from armguard_mcp.planning.requests import PlanningError
from armguard_mcp.policy import Policy
from armguard_mcp.ros import priority
from armguard_mcp.ros.fake_fr3.moveit_answers import FAULTS, answer
from armguard_mcp.ros.fake_fr3.moveit_scene import Scene
from armguard_mcp.ros.moveit.poses import matrix_of
from armguard_mcp.ros.moveit.reader import SIGN_OF_LIFE
from armguard_mcp.sim.cell import Cell
from armguard_mcp.text import suggestion

logger = logging.getLogger(__name__)

FAULT = "moveit_fault"
FOLLOWS = "moveit_follows_objects"
# Franka's MoveIt configuration allows a quarter of the accelerations in the bundled policy.
_ACCELERATION_SHARE = 0.25
_CHECKED_POSTURES = 50
_PARTIAL_FRACTION = 0.6
_FLAKY_TRIES = 4


class MoveGroup:
    """Answers one call at a time, on a thread of its own, so that the simulated driver keeps its rate.

    So, like move_group, it does not answer for its scene while it plans.
    """

    def __init__(self, node: Node, policy: Policy, cell: Cell) -> None:
        self._node = node
        self._cell = cell
        self._arm = arm = cell.arm
        self._group = policy.robot.planning_group
        self._limits = Limits(policy, arm)
        joints = [policy.robot.joint_limits[name] for name in arm.joint_names]
        self._speeds = np.array([joint.max_velocity for joint in joints])
        self._accelerations = _ACCELERATION_SHARE * np.array([joint.max_acceleration for joint in joints])
        self._scene = scene = Scene(cell)
        self._thread = ThreadPoolExecutor(1, "move_group", priority.ask_for, (priority.NORMAL,))
        description = f"Spoils MoveIt's answers. Empty, or one of: {', '.join(FAULTS)}."
        node.add_on_set_parameters_callback(_check_fault)
        node.declare_parameter(FAULT, "", ParameterDescriptor(description=description))
        description = "Lists objects where they are now, as perception would. A move_group alone never moves them."
        node.declare_parameter(FOLLOWS, False, ParameterDescriptor(description=description))
        self._plans, self._has_replied, self._closing = 0, False, threading.Event()

        self._serve(GetMotionPlan, "plan_kinematic_path", self._plan)
        self._serve(GetCartesianPath, "compute_cartesian_path", self._follow)
        self._serve(
            ApplyPlanningScene,
            "apply_planning_scene",
            lambda request: ApplyPlanningScene.Response(success=scene.apply(request.scene)),
        )
        self._serve(GetStateValidity, "check_state_validity", self._check)
        self._scene_service = self._serve_scene()
        self._serve_sign_of_life()
        cell.scene_server.on_restart = self._restart_scene

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown(cancel_futures=True)

    @property
    def _fault(self) -> str:
        return str(self._node.get_parameter(FAULT).value)

    def _restart_scene(self) -> None:
        """A restarted move_group knows no object, and offers its scene from new DDS endpoints."""
        self._node.destroy_service(self._scene_service)
        self._thread.submit(self._scene.clear)
        self._has_replied = False
        self._scene_service = self._serve_scene()

    def _serve_scene(self) -> Any:
        server = self._cell.scene_server
        identity = server.identity

        def describe(request: Any) -> Any:
            is_first, self._has_replied = not self._has_replied, True
            if is_first and self._fault == "first_reply_lost":
                return None
            self._scene.follows_objects = bool(self._node.get_parameter(FOLLOWS).value)
            scene = self._scene.message(request.components.components)
            is_silent = "scene_silent" in self._cell.faults or server.identity != identity
            return None if is_silent else GetPlanningScene.Response(scene=scene)

        return self._serve(GetPlanningScene, "get_planning_scene", describe)

    def _serve_sign_of_life(self) -> None:
        """It answers while the others wait, unless the whole of move_group is silent."""
        unknown = CancelGoal.Response(return_code=CancelGoal.Response.ERROR_UNKNOWN_GOAL_ID)
        service = self._node.create_service(CancelGoal, SIGN_OF_LIFE, lambda *_: unknown)
        send = service.send_response
        service.send_response = lambda reply, header: "scene_silent" in self._cell.faults or send(reply, header)

    def _serve(self, srv_type: Any, name: str, handle: Callable[[Any], Any]) -> Any:
        """The executor hands the callback's result to `send_response`, with the address that a later reply needs."""
        service = self._node.create_service(srv_type, name, lambda request, _: request)
        send = service.send_response

        def respond(request: Any, header: Any) -> None:
            try:
                if (response := handle(request)) is not None:
                    send(response, header)
            except Exception:  # the thread pool would swallow it
                logger.exception("%s could not answer a request", name)

        service.send_response = lambda request, header: self._thread.submit(respond, request, header)
        return service

    def _plan(self, call: Any) -> Any:
        request, response = call.motion_plan_request, GetMotionPlan.Response()
        result = response.motion_plan_response
        result.error_code.val = Codes.FAILURE  # whatever went wrong
        if self._fault == "hang":
            return None
        if self._fault == "slow":
            self._closing.wait(request.allowed_planning_time)
        self._plans += 1
        is_unlucky = self._fault == "flaky" and self._plans % _FLAKY_TRIES
        if request.group_name != self._group or self._fault in ("failure", "slow") or is_unlucky:
            return response
        start = self._start(request)
        if (np.abs(start[self._arm.is_endless]) > np.pi).any():  # "Start state out of bounds"
            return response
        goal = self._goal(start, request.goal_constraints[0])
        if goal is not None and self._blocked_at(np.linspace(start, goal, _CHECKED_POSTURES), request) is None:
            result.trajectory = self._timed([np.array([start, goal])], request)
            result.error_code.val = Codes.SUCCESS
        return response

    def _goal(self, start: Array, wanted: Any) -> Array | None:
        if wanted.joint_constraints:
            positions = {joint.joint_name: joint.position for joint in wanted.joint_constraints}
            goal = np.array([positions[name] for name in self._arm.joint_names])
            goal = self._arm.unwound(goal[None], start)[0]  # an endless joint goes the short way
            # MoveIt ends anywhere within the tolerance.
            goal += (np.abs(goal - start) > 1e-6) * wanted.joint_constraints[0].tolerance_above / 2
            return np.array(np.clip(goal, self._arm.lower_rad, self._arm.upper_rad))  # MoveIt only warns
        place, turn = wanted.position_constraints[0], wanted.orientation_constraints[0]
        frame_pose = self._scene.frame_pose(place.header.frame_id)
        if frame_pose is None or {place.link_name, turn.link_name} != {self._arm.ee_frame}:
            return None
        position = place.constraint_region.primitive_poses[0].position
        target = frame_pose @ matrix_of(Pose(position=position, orientation=turn.orientation))
        near = ik.solve_near(self._limits, start, target)
        if near is not None:
            return near
        return next(iter(ik.solve_many(self._limits, start, target, np.random.default_rng(0))), None)

    def _follow(self, request: Any) -> Any:
        response, frame_pose = GetCartesianPath.Response(), self._scene.frame_pose(request.header.frame_id)
        if self._fault == "hang":
            return None
        if request.group_name != self._group:
            response.error_code.val = Codes.INVALID_GROUP_NAME
        elif frame_pose is None:
            response.error_code.val = Codes.FRAME_TRANSFORM_FAILURE
        elif request.max_step <= 0 or request.link_name != self._arm.ee_frame or self._fault == "failure":
            response.error_code.val = Codes.FAILURE
        else:
            legs, response.fraction = self._legs(request, [frame_pose @ matrix_of(w) for w in request.waypoints])
            response.solution = self._timed(legs, request)
            response.error_code.val = Codes.SUCCESS  # for any fraction
        return response

    def _legs(self, request: Any, targets: list[Array]) -> tuple[list[Array], float]:
        """Follow the lines as far as they go. Each waypoint counts equally, whatever its distance."""
        start = self._start(request)
        legs, followed = [start[None]], 0.0
        most = len(targets) * (_PARTIAL_FRACTION if self._fault == "partial" else 1.0)
        with contextlib.suppress(PlanningError):
            for corners in pairwise([self._arm.tcp_pose(start), *targets]):
                paths = follow_lines(
                    self._limits, legs[-1][-1], list(corners), request.max_step, 0.0, homeward=False, is_free=False
                )
                leg = paths[0].positions_rad if paths else legs[-1][-1:]
                blocked = self._blocked_at(leg, request) if request.avoid_collisions else None
                share = min(1.0 if blocked is None else blocked / len(leg), most - followed)
                legs.append(leg[: max(1, round(share * len(leg)))])
                followed += share
                if share < 1:
                    break
        return legs, float(followed / max(len(targets), 1))

    def _start(self, request: Any) -> Array:
        joints = request.start_state.joint_state
        positions = dict(zip(joints.name, joints.position, strict=True))
        return np.array([positions[name] for name in self._arm.joint_names])

    def _check(self, request: Any) -> Any:
        joints = request.robot_state.joint_state
        posture = [joints.position[joints.name.index(name)] for name in self._arm.joint_names]
        contacts = next(self._scene.contacts(np.array([posture]), request.robot_state))
        return GetStateValidity.Response(valid=not contacts, contacts=contacts)

    def _blocked_at(self, postures: Array, request: Any) -> int | None:
        """The index of the first posture that touches something."""
        touching = () if self._fault == "through_zone" else self._scene.contacts(postures, request.start_state)
        return next((index for index, contacts in enumerate(touching) if contacts), None)

    def _timed(self, legs: list[Array], request: Any) -> Any:
        asked = request.max_velocity_scaling_factor, request.max_acceleration_scaling_factor
        speed, push = (scaling if 0 < scaling <= 1 else 1.0 for scaling in asked)
        return answer(self._arm.joint_names, legs, speed * self._speeds, push * self._accelerations, self._fault)


def _check_fault(parameters: list[Parameter]) -> Any:
    for parameter in parameters:
        if parameter.name == FAULT and parameter.value not in ("", *FAULTS):
            return SetParametersResult(successful=False, reason=suggestion(str(parameter.value), FAULTS))
    return SetParametersResult(successful=True)
