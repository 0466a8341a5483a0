"""`MoveIt`: the guard's `Planner` port over move_group's services."""

from functools import partial
from typing import Any

from moveit_msgs.msg import PlanningSceneComponents as Components
from moveit_msgs.srv import ApplyPlanningScene, GetCartesianPath, GetMotionPlan, GetPlanningScene
from rclpy.node import Node

from armguard_mcp.errors import RobotError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.requests import LineGoal, PlanRequest
from armguard_mcp.policy import Policy
from armguard_mcp.ros.moveit.link import Link
from armguard_mcp.ros.moveit.mirror import Mirror
from armguard_mcp.ros.moveit.requests import Requests, read_cartesian_path, read_motion_plan
from armguard_mcp.ros.names import resolve


class MoveIt:
    """It remembers nothing of the scene, so a restarted move_group or a cleared scene needs no repair."""

    def __init__(self, node: Node, policy: Policy, robot_namespace: str) -> None:
        self._policy = policy
        self._ros2 = ros2 = policy.ros2
        self._link = Link(node)
        self._names = {
            GetMotionPlan: resolve(robot_namespace, ros2.plan_service),
            GetCartesianPath: resolve(robot_namespace, ros2.cartesian_path_service),
            ApplyPlanningScene: resolve(robot_namespace, ros2.apply_scene_service),
            GetPlanningScene: resolve(robot_namespace, ros2.get_scene_service),
        }
        self._planning_timeout_s = ros2.planning_time_s + ros2.service_timeout_s

    async def propose(self, arm: Arm, request: PlanRequest) -> Trajectory:
        """Raises `PlanningError` if MoveIt has no plan for this goal, and `RobotError` if it does not answer."""
        return await self._link.run(partial(self._plan, arm, request), self._planning_timeout_s)

    def close(self) -> None:
        self._link.close()

    def _plan(self, arm: Arm, request: PlanRequest) -> Trajectory:
        requests, goal, timeout_s = Requests(self._policy, arm), request.goal, self._planning_timeout_s
        requests.refuse_the_hopeless(request)
        scene = self._scene(
            Components.ROBOT_STATE | Components.WORLD_OBJECT_NAMES | Components.ALLOWED_COLLISION_MATRIX
        )
        start = requests.start_state(request, scene.robot_state.joint_state.name)
        zones = ApplyPlanningScene.Request(scene=Mirror(self._policy, arm).diff(scene))
        if not self._call(ApplyPlanningScene, zones, self._ros2.service_timeout_s).success:
            raise RobotError(f"MoveIt did not take the zones into its scene. Does its robot have {arm.base_frame}?")
        if isinstance(goal, LineGoal):
            asked = requests.cartesian_path(request, goal, start)
            return read_cartesian_path(self._call(GetCartesianPath, asked, timeout_s))
        return read_motion_plan(self._call(GetMotionPlan, requests.motion_plan(request, goal, start), timeout_s))

    def _scene(self, components: int) -> Any:
        request = GetPlanningScene.Request(components=Components(components=components))
        return self._call(GetPlanningScene, request, self._ros2.service_timeout_s).scene

    def _call(self, srv_type: Any, request: Any, timeout_s: float) -> Any:
        return self._link.call(srv_type, self._names[srv_type], request, timeout_s)
