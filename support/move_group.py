"""move_group, or fake_fr3's stand-in for it, as its other clients see it, and the messages that they send."""

import asyncio
import struct

import numpy as np
from moveit_msgs.msg import (
    AttachedCollisionObject,
    CollisionObject,
    Constraints,
    JointConstraint,
    MotionPlanRequest,
    PlanningScene,
    PlanningSceneWorld,
    RobotState,
)
from moveit_msgs.srv import ApplyPlanningScene, GetMotionPlan, GetPlanningScene
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from shape_msgs.msg import Mesh, MeshTriangle, Plane, SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.errors import RobotError
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.ros.moveit.poses import pose_message
from armguard_mcp.ros.runtime import eventually
from support.ros_arm import SIM, fr3_policy

BASE = "fr3_link0"


class MoveGroup:
    def __init__(self, runtime, node, namespace):
        self.is_fake = namespace == SIM
        self._runtime = runtime
        self._parameters = node.create_client(SetParametersAtomically, f"{SIM}/fake_fr3/set_parameters_atomically")
        self._apply = node.create_client(ApplyPlanningScene, f"{namespace}/apply_planning_scene")
        self._get = node.create_client(GetPlanningScene, f"{namespace}/get_planning_scene")
        self._plan = node.create_client(GetMotionPlan, f"{namespace}/plan_kinematic_path")
        self.changes = node.create_publisher(CollisionObject, f"{namespace}/collision_object", 10)

    async def spoil(self, fault):
        parameters = [Parameter("moveit_fault", value=fault).to_parameter_msg()]
        reply = await self._call(self._parameters, parameters=parameters)
        assert reply.result.successful, reply.result.reason

    async def add(self, *objects):
        await self.apply(world=PlanningSceneWorld(collision_objects=objects))

    async def attach(self, found, link="fr3_hand"):
        found.header.frame_id = link
        fingers = ["fr3_hand", "fr3_leftfinger", "fr3_rightfinger"]
        attached = AttachedCollisionObject(link_name=link, object=found, touch_links=fingers)
        await self.apply(robot_state=RobotState(is_diff=True, attached_collision_objects=[attached]))

    async def occupy(self, *points_m):
        """Set the octomap to one 4 cm voxel round each point."""
        world = PlanningSceneWorld()
        octomap = world.octomap.octomap
        octomap.id, octomap.resolution = "OcTree", 0.04
        keys = np.floor(np.array(points_m) / octomap.resolution).astype(int) + 2**15
        octomap.data = np.frombuffer(_octree(keys, 15), dtype=np.int8).tolist()
        if not self.is_fake:
            world.octomap.header.frame_id = BASE
        await self.apply(world=world)

    async def apply(self, **parts):
        scene = PlanningScene(**{"is_diff": True, "robot_state": RobotState(is_diff=True)} | parts)
        assert (await self._call(self._apply, scene=scene)).success

    async def forget(self):
        """Replace the scene by an empty one. A real one keeps its matrix, without which its links would collide."""
        scene = (await self._call(self._get)).scene
        scene.world, scene.robot_state.attached_collision_objects, scene.is_diff = PlanningSceneWorld(), [], False
        assert (await self._call(self._apply, scene=PlanningScene() if self.is_fake else scene)).success
        # move_group shows the old scene until it next publishes. The stand-in goes on listing the simulator's objects.
        async with asyncio.timeout(10):
            while not (self.is_fake or await self._is_empty()):
                pass

    async def _is_empty(self):
        scene = (await self._call(self._get)).scene
        world, attached = scene.world, scene.robot_state.attached_collision_objects
        return not (world.collision_objects or world.octomap.octomap.data or attached)

    async def objects(self):
        return {found.id: found for found in (await self._call(self._get)).scene.world.collision_objects}

    async def allowed_with(self, name):
        matrix = (await self._call(self._get)).scene.allowed_collision_matrix
        rows = dict(zip(matrix.entry_names, matrix.entry_values, strict=True))
        return {other for other, allowed in zip(matrix.entry_names, rows[name].enabled, strict=True) if allowed}

    async def keep_busy(self, for_s):
        """Begin a plan that takes all the time that it is given, and return its call."""
        robot = fr3_policy().robot
        goal = [
            JointConstraint(
                joint_name=name, position=position + 0.3, tolerance_above=0.01, tolerance_below=0.01, weight=1.0
            )
            for name, position in zip(robot.joint_names, robot.home_joint_positions, strict=True)
        ]
        request = MotionPlanRequest(
            group_name=robot.planning_group,
            planner_id="RRTstar",
            allowed_planning_time=for_s,
            goal_constraints=[Constraints(joint_constraints=goal)],
            start_state=RobotState(is_diff=True),
        )
        if self.is_fake:
            await self.spoil("slow")
        return asyncio.ensure_future(
            self._runtime.call(self._plan, GetMotionPlan.Request(motion_plan_request=request), 60)
        )

    async def _call(self, client, **fields):
        assert await eventually(client.service_is_ready, 60.0)
        request = client.srv_type.Request(**fields)
        try:
            return await self._runtime.call(client, request, 8.0)
        except RobotError:  # a first reply may be lost
            return await self._runtime.call(client, request, 15.0)


def box(name, position_m, size_m, xyzw=(0, 0, 0, 1)):
    found = boxes(name, ((0, 0, 0), size_m))
    found.pose = pose_message(pose_matrix(position_m, xyzw))
    return found


def boxes(name, *parts):
    """One object of several boxes, each a centre and a size."""
    return CollisionObject(
        id=name,
        header=Header(frame_id=BASE),
        primitives=[SolidPrimitive(type=SolidPrimitive.BOX, dimensions=size_m) for _, size_m in parts],
        primitive_poses=[pose_message(pose_matrix(centre_m)) for centre_m, _ in parts],
    )


def plane(name, *coefficients):
    planes = [Plane(coef=[float(each) for each in coefficients])]
    return CollisionObject(id=name, header=Header(frame_id=BASE), planes=planes, plane_poses=[pose_message(np.eye(4))])


def mesh(name, triangles):
    vertices, corners = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    shape = Mesh(
        vertices=[pose_message(pose_matrix(vertex)).position for vertex in vertices],
        triangles=[MeshTriangle(vertex_indices=face) for face in corners.reshape(-1, 3).tolist()],
    )
    return CollisionObject(id=name, header=Header(frame_id=BASE), meshes=[shape], mesh_poses=[pose_message(np.eye(4))])


def _octree(keys, level):
    """A node of a full octree: its log-odds, the mask of its children, and then each of those."""
    if level < 0:
        return struct.pack("<fB", 2.0, 0)
    child_of = (keys >> level & 1) @ (1, 2, 4)
    children = sorted(set(child_of.tolist()))
    below = b"".join(_octree(keys[child_of == child], level - 1) for child in children)
    return struct.pack("<fB", 2.0, sum(1 << child for child in children)) + below
