"""`MoveIt`: the guard's `Planner` port over move_group's services."""

import contextlib
import posixpath
from functools import partial
from typing import Any

from moveit_msgs.msg import ContactInformation
from moveit_msgs.msg import PlanningSceneComponents as Components
from moveit_msgs.srv import ApplyPlanningScene, GetCartesianPath, GetMotionPlan, GetPlanningScene, GetStateValidity
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.service.context import PlannerContact
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.requests import JointGoal, LineGoal, PlanRequest
from armguard_mcp.policy import Policy
from armguard_mcp.ros.moveit.carried import CARRIED
from armguard_mcp.ros.moveit.link import Link
from armguard_mcp.ros.moveit.mirror import Mirror
from armguard_mcp.ros.moveit.objects import ANY_GUARDS, OCTOMAP
from armguard_mcp.ros.moveit.requests import Requests, read_cartesian_path, read_motion_plan
from armguard_mcp.ros.names import resolve

_OUTLINE = Components.ROBOT_STATE | Components.WORLD_OBJECT_NAMES | Components.ALLOWED_COLLISION_MATRIX


class MoveIt:
    """It remembers nothing of the scene, so a restarted move_group or a cleared scene needs no repair."""

    def __init__(self, node: Node, policy: Policy, robot_namespace: str) -> None:
        self._policy, ros2 = policy, policy.ros2
        plan_service = resolve(robot_namespace, ros2.plan_service)
        names = {
            GetMotionPlan: plan_service,
            GetCartesianPath: resolve(robot_namespace, ros2.cartesian_path_service),
            ApplyPlanningScene: resolve(robot_namespace, ros2.apply_scene_service),
            GetPlanningScene: resolve(robot_namespace, ros2.get_scene_service),
            GetStateValidity: posixpath.join(posixpath.dirname(plan_service), "check_state_validity"),
        }
        self._link = Link(node, names)
        # Any call may have to wait for another client's plan.
        self._timeout_s = ros2.planning_time_s + ros2.service_timeout_s

    async def propose(self, arm: Arm, request: PlanRequest) -> Trajectory:
        """Raises `PlanningError` if MoveIt has no plan for this goal, and `RobotError` if it does not answer."""
        return await self._link.run(partial(self._plan, arm, request), self._timeout_s)

    async def contacts(self, arm: Arm, request: PlanRequest, postures_rad: Array) -> list[list[PlannerContact]]:
        """What each posture touches in MoveIt's scene, with the request's fingers and load."""
        return await self._link.run(partial(self._contacts, arm, request, postures_rad), self._timeout_s)

    def close(self) -> None:
        self._link.close()

    def _plan(self, arm: Arm, request: PlanRequest) -> Trajectory:
        requests, goal = Requests(self._policy, arm), request.goal
        requests.refuse_the_hopeless(request)
        scene = self._outline()
        start = requests.start_state(request, scene.robot_state.joint_state.name)
        if isinstance(goal, LineGoal):  # no margin could change its path
            self._apply(arm, Mirror(self._policy, arm).diff(scene))
            return read_cartesian_path(self._call(GetCartesianPath, requests.cartesian_path(request, goal, start)))
        mirror = Mirror(self._policy, arm, request.around.objects)
        try:
            self._apply(arm, mirror.diff(scene))
            if request.around.objects:
                ends = [request.start_rad, *([goal.positions_rad] if isinstance(goal, JointGoal) else [])]
                touching = [_bodies(each) for end in ends for each in self._touching(arm, start, end)]
                if mirror.allow(touching):
                    self._apply(arm, mirror.diff(self._outline()))
            return read_motion_plan(self._call(GetMotionPlan, requests.motion_plan(request, goal, start)))
        finally:
            if request.around.objects:
                with contextlib.suppress(RobotError):  # the next plan removes them
                    self._link.call(ApplyPlanningScene, ApplyPlanningScene.Request(scene=mirror.cleanup()), 1.0)

    def _contacts(self, arm: Arm, request: PlanRequest, postures_rad: Array) -> list[list[PlannerContact]]:
        scene, mirror = self._outline(), Mirror(self._policy, arm)
        self._apply(arm, mirror.diff(scene))
        state = Requests(self._policy, arm).start_state(request, scene.robot_state.joint_state.name)
        reads_scene = self._policy.workspace.scene_source != "none"

        def described(contact: Any) -> PlannerContact:
            part, other = _bodies(contact)
            if ContactInformation.WORLD_OBJECT not in (contact.body_type_1, contact.body_type_2):
                return PlannerContact(part, other, is_judged=False)
            is_listed = reads_scene and other != OCTOMAP and not other.startswith(ANY_GUARDS)
            return PlannerContact(part.removeprefix(CARRIED), other, is_listed or mirror.owns(other))

        return [[*dict.fromkeys(map(described, self._touching(arm, state, q)))] for q in postures_rad]

    def _touching(self, arm: Arm, start_state: Any, positions_rad: Vector) -> list[Any]:
        reply = self._call(GetStateValidity, Requests(self._policy, arm).validity(start_state, positions_rad))
        if not (reply.valid or reply.contacts):
            raise RobotError("MoveIt calls a posture invalid, and names no contact. Look at move_group's log")
        return list(reply.contacts)

    def _outline(self) -> Any:
        return self._call(GetPlanningScene, GetPlanningScene.Request(components=Components(components=_OUTLINE))).scene

    def _apply(self, arm: Arm, diff: Any) -> None:
        if not self._call(ApplyPlanningScene, ApplyPlanningScene.Request(scene=diff)).success:
            raise RobotError(f"MoveIt did not take the zones into its scene. Does its robot have {arm.base_frame}?")

    def _call(self, srv_type: Any, request: Any) -> Any:
        return self._link.call(srv_type, request, self._timeout_s)


def _bodies(contact: Any) -> tuple[str, str]:
    """The part of the robot, then what it touches."""
    names = contact.contact_body_1, contact.contact_body_2
    return names[::-1] if contact.body_type_1 == ContactInformation.WORLD_OBJECT else names
