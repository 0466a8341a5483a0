"""A planning scene that takes diffs as move_group's does, with a coarse collision check."""

from functools import cached_property
from typing import Any

import numpy as np
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AllowedCollisionMatrix,
    CollisionObject,
    PlanningScene,
    PlanningSceneComponents,
)
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.model.geometry import Link, load_links
from armguard_mcp.model.obstacles import Obstacle, ObstacleField
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.ros.moveit.objects import half_size_m
from armguard_mcp.ros.moveit.poses import matrix_of, pose_message
from armguard_mcp.sim.cell import Cell


class Scene:
    """Its frame is the URDF's root link, and it knows no frame but the links that are fixed to that one.

    The cell's objects are in it where they are now, as if a perception node kept them up to date.
    """

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._arm = cell.arm
        self.clear()

    def clear(self) -> None:
        """Forget all that clients have applied."""
        self._objects: dict[str, Any] = {}
        self._allowed = {frozenset((joint.parent, joint.child)) for joint in self._arm.urdf.joints.values()}

    def frame_pose(self, frame: str) -> Array | None:
        """A frame's pose in the arm's base frame, if it is known."""
        return self._arm.mount(frame).offset if frame in self._arm.frames and not self._arm.mount(frame).body else None

    def apply(self, scene: Any) -> bool:
        matrix = scene.allowed_collision_matrix
        if not scene.is_diff:
            self._objects.clear()
        if matrix.entry_names or not scene.is_diff:  # a matrix is never merged
            self._allowed = {
                frozenset((first, second))
                for first, row in zip(matrix.entry_names, matrix.entry_values, strict=False)
                for second, allowed in zip(matrix.entry_names, row.enabled, strict=False)
                if allowed
            }
        taken = [self._change(change) for change in scene.world.collision_objects]
        return all(taken)

    def message(self, components: int) -> Any:
        scene, parts = PlanningScene(), PlanningSceneComponents
        components = components or ~0
        if components & parts.ROBOT_STATE:
            joints = scene.robot_state.joint_state
            joints.name = [joint.name for joint in self._arm.urdf.joints.values() if joint.kind != "fixed"]
            joints.position = [0.0] * len(joints.name)
        if components & parts.WORLD_OBJECT_GEOMETRY:
            scene.world.collision_objects = list(self._world().values())
        elif components & parts.WORLD_OBJECT_NAMES:
            scene.world.collision_objects = [CollisionObject(id=name) for name in self._world()]
        if components & parts.ALLOWED_COLLISION_MATRIX:
            names = sorted(set().union(*self._allowed))
            rows = [[frozenset((first, second)) in self._allowed for second in names] for first in names]
            entries = [AllowedCollisionEntry(enabled=row) for row in rows]
            scene.allowed_collision_matrix = AllowedCollisionMatrix(entry_names=names, entry_values=entries)
        return scene

    def collides(self, postures: Array) -> Any:
        """For each posture, whether some points in the middle of a link lie in a primitive that it may not touch."""
        poses, hit = self._arm.body_poses(postures), np.zeros(len(postures), dtype=bool)
        held = self._cell.things.held
        in_the_way = [found for name, found in self._world().items() if not held or name != held.name]
        solids = [solid for found in in_the_way for solid in self._solids(found)]
        for link in self._links:
            if forbidden := [solid for solid in solids if frozenset((solid.name, link.name)) not in self._allowed]:
                points_m = poses[link.body][:, :3] @ np.insert(link.spheres[:, :3], 3, 1.0, axis=1).T
                distances_m = ObstacleField(forbidden).distances_m(points_m.transpose(1, 0, 2).reshape(3, -1))
                hit |= (distances_m <= 0).any(axis=0).reshape(len(postures), -1).any(axis=1)
        return hit

    @cached_property
    def _links(self) -> list[Link]:
        return load_links(self._arm)[0]

    def _world(self) -> dict[str, Any]:
        root = self._arm.urdf.root
        base_pose = np.linalg.inv(self._arm.mount(root).offset)
        return self._objects | {
            found.name: CollisionObject(
                id=found.name,
                header=Header(frame_id=root),
                pose=pose_message(base_pose @ pose_matrix(found.position_m, found.xyzw)),
                primitives=[SolidPrimitive(type=SolidPrimitive.BOX, dimensions=found.size_m)],
                primitive_poses=[pose_message(np.eye(4))],
            )
            for found in self._cell.listed_objects()
        }

    def _change(self, change: Any) -> bool:
        if change.operation == CollisionObject.REMOVE:
            self._allowed = {pair for pair in self._allowed if change.id not in pair}
            return self._objects.pop(change.id, None) is not None
        frame_pose, root = self.frame_pose(change.header.frame_id), self._arm.urdf.root
        if frame_pose is None or change.operation != CollisionObject.ADD or not (change.primitives or change.meshes):
            return False
        change.pose = pose_message(np.linalg.inv(self._arm.mount(root).offset) @ frame_pose @ matrix_of(change.pose))
        change.header.frame_id = root
        for shapes, poses in ((change.primitives, change.primitive_poses), (change.meshes, change.mesh_poses)):
            poses[:] = [*poses, *[pose_message(np.eye(4))] * len(shapes)][: len(shapes)]
        self._objects[change.id] = change
        return True

    def _solids(self, found: Any) -> list[Obstacle]:
        solids, origin = [], self._arm.mount(self._arm.urdf.root).offset @ matrix_of(found.pose)
        for primitive, placed in zip(found.primitives, found.primitive_poses, strict=True):
            pose, (x_m, y_m, z_m) = origin @ matrix_of(placed), half_size_m(primitive) or (0.0, 0.0, 0.0)
            if primitive.type == SolidPrimitive.BOX:
                solids.append(Obstacle(found.id, pose, (x_m, y_m, z_m)))
            elif primitive.type == SolidPrimitive.SPHERE:
                solids.append(Obstacle(found.id, pose, radius_m=x_m))
            else:
                solids.append(Obstacle(found.id, pose, (0.0, 0.0, z_m), disc_m=x_m))
        return solids
