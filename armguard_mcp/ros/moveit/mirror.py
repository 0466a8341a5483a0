"""The zones, the floor and the margin round objects, in MoveIt's scene. They guide its search; the envelope judges."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AllowedCollisionMatrix,
    CollisionObject,
    PlanningScene,
    PlanningSceneWorld,
    RobotState,
)
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.envelope.cell import zone_obstacle
from armguard_mcp.envelope.exemptions import holds_the_base, keeps_its_height, turns_on_the_spot
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import SceneObject, Shape
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.policy import Policy, Zone
from armguard_mcp.policy.margins import object_margin_m, zone_margin_m
from armguard_mcp.ros.moveit.objects import ANY_GUARDS
from armguard_mcp.ros.moveit.poses import pose_message

_BEYOND_REACH_M = 0.5
# MoveIt checks a path only at its points, and with its own shapes for the links.
_SPARE_M = 0.003
_THICKEST_PATCH_M = 0.03


class Mirror:
    """The objects and exemptions for one policy.

    Its ids name the planning group, so that the guards of two arms can share one scene. The grown copies of
    `objects` are for one plan only, since they would keep other clients from a grasp.
    """

    def __init__(self, policy: Policy, arm: Arm, objects: Sequence[SceneObject] = ()) -> None:
        workspace, shaped = policy.workspace, [link for link, shapes in arm.urdf.links.items() if shapes]
        self._prefix = f"{ANY_GUARDS}{policy.robot.planning_group}:"
        self._header = Header(frame_id=arm.base_frame)
        self._links = set(arm.frames)
        self._objects: list[Any] = []
        self._exempt: dict[str, set[str]] = {}
        # A link that cannot leave one of our objects would fail every plan. The envelope is the stricter of the two.
        unmoved = {link for link in shaped if arm.mount(link).body == 0}
        turning = {link for link in shaped if turns_on_the_spot(arm, link)}
        for zone in workspace.keep_out:
            obstacle = zone_obstacle(zone)
            exempt = {*zone.exempt_links, *unmoved, *(turning if holds_the_base(arm, obstacle) else ())}
            self._add(
                f"zone:{zone.name}", obstacle.pose, [(_grown(zone, zone_margin_m(policy, zone)), np.eye(4))], exempt
            )
        if workspace.floor_z_m is not None:
            depth_m = arm.reach_m + _BEYOND_REACH_M
            slab = SolidPrimitive(type=SolidPrimitive.BOX, dimensions=[2 * depth_m, 2 * depth_m, depth_m])
            top_m = workspace.floor_z_m + object_margin_m(policy)
            level = {link for link in shaped if keeps_its_height(arm, link)}
            self._add("floor", pose_matrix((0.0, 0.0, top_m - depth_m / 2)), [(slab, np.eye(4))], level)
        self._lasting = len(self._objects)
        for number, thing in enumerate(objects):
            # The box round a curved part of a large mesh may fill the very space that the arm works in.
            parts = [
                (_grown_shape(shape, object_margin_m(policy) + _SPARE_M), pose)
                for shape, pose in thing.parts()
                if shape.kind != "mesh" or len(thing.shapes) == 1 or min(shape.size_m) <= _THICKEST_PATCH_M
            ]
            if parts:
                self._add(f"margin:{number}", np.eye(4), parts, set())

    def owns(self, object_id: str) -> bool:
        return object_id.startswith(self._prefix)

    def allow(self, touching: Iterable[tuple[str, str]]) -> bool:
        """Let each part of the robot into the grown copy that it touches, and say whether any does."""
        copies = {found.id for found in self._objects[self._lasting :]}
        pairs = [(part, other) for part, other in touching if other in copies]
        for part, other in pairs:
            self._links.add(part)
            self._exempt[other].add(part)
        return bool(pairs)

    def cleanup(self) -> Any:
        """Return what takes the grown copies out again."""
        gone = [CollisionObject(id=o.id, operation=CollisionObject.REMOVE) for o in self._objects[self._lasting :]]
        world = PlanningSceneWorld(collision_objects=gone)
        return PlanningScene(is_diff=True, robot_state=RobotState(is_diff=True), world=world)

    def diff(self, scene: Any) -> Any:
        """Return what puts our objects right in a scene, of which the names and the collision matrix were read."""
        stale = [
            CollisionObject(id=found.id, operation=CollisionObject.REMOVE)
            for found in scene.world.collision_objects
            if self.owns(found.id) and found.id not in self._exempt
        ]
        return PlanningScene(
            is_diff=True,
            robot_state=RobotState(is_diff=True),
            world=PlanningSceneWorld(collision_objects=[*stale, *self._objects]),
            allowed_collision_matrix=_extended(scene.allowed_collision_matrix, self._exempt, self._links),
        )

    def _add(self, name: str, pose: Array, parts: list[tuple[Any, Array]], exempt_links: set[str]) -> None:
        self._exempt[self._prefix + name] = exempt_links
        self._objects.append(
            CollisionObject(
                id=self._prefix + name,
                header=self._header,
                pose=pose_message(pose),
                primitives=[primitive for primitive, _ in parts],
                primitive_poses=[pose_message(placed) for _, placed in parts],
                operation=CollisionObject.ADD,
            )
        )


def _grown(zone: Zone, margin_m: float) -> Any:
    return _primitive(zone.shape, *(2 * (half_m + margin_m) for half_m in zone.half_size_m))


def _grown_shape(shape: Shape, margin_m: float) -> Any:
    return _primitive(shape.kind, *(side_m + 2 * margin_m for side_m in shape.size_m))


def _primitive(kind: str, x_m: float, y_m: float, z_m: float) -> Any:
    match kind:
        case "cylinder":
            return SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=[z_m, x_m / 2])
        case "sphere":
            return SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[x_m / 2])
    return SolidPrimitive(type=SolidPrimitive.BOX, dimensions=[x_m, y_m, z_m])


def _extended(matrix: Any, exempt: Mapping[str, set[str]], links: Collection[str]) -> Any:
    """Return the whole matrix with our exemptions, or an empty one, which changes nothing, if it has them already."""
    known = list(matrix.entry_names)
    names = list(dict.fromkeys([*known, *exempt, *sorted(set().union(*exempt.values()))]))
    defaults = dict(zip(matrix.default_entry_names, matrix.default_entry_values, strict=True))
    by_default = np.array([defaults.get(name, False) for name in names], dtype=bool)
    before = by_default | by_default[:, None]  # a new name meets each old one as that one's default says
    before[: len(known), : len(known)] = [row.enabled for row in matrix.entry_values]
    after = before.copy()
    columns = [column for column, name in enumerate(names) if name in links]
    for ours, allowed in exempt.items():
        row = names.index(ours)
        after[row, columns] = after[columns, row] = [names[column] in allowed for column in columns]
    if (after == before).all():
        return AllowedCollisionMatrix()
    return AllowedCollisionMatrix(
        entry_names=names,
        entry_values=[AllowedCollisionEntry(enabled=row) for row in after.tolist()],
        default_entry_names=matrix.default_entry_names,
        default_entry_values=matrix.default_entry_values,
    )
