"""A planning scene that takes diffs, answers and checks collisions as move_group's does."""

import copy
import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AllowedCollisionMatrix,
    CollisionObject,
    ContactInformation,
    PlanningScene,
    PlanningSceneComponents,
    PlanningSceneWorld,
)
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header

from armguard_mcp.envelope import scene as geometry
from armguard_mcp.envelope.cell import things_of
from armguard_mcp.model.attachments import attached_link
from armguard_mcp.model.geometry import Link, load_links
from armguard_mcp.model.objects import NO_TURN, Attachment, SceneObject
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.proximity import Budget, DistanceQuery
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.ros.moveit.objects import OCTOMAP, object_of
from armguard_mcp.ros.moveit.poses import matrix_of, pose_message
from armguard_mcp.sim.cell import Cell

_TOUCHING = DistanceQuery(1e-4, 1e-4, any_breach=True)
_STEPS = 1_000_000
_OCTREE_CELLS = 2**16


class Scene:
    """Its frame is the URDF's root link, and it knows no frame but the links that are fixed to that one.

    Attributes:
        follows_objects: The cell's objects are listed where they are now, as if perception kept them up to date.
            Otherwise they stay where they were first listed, whatever moves them.
    """

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._arm = cell.arm
        self._base_pose = np.linalg.inv(self._arm.mount(self._arm.urdf.root).offset)
        self._first_listed: dict[object, SceneObject] = {}
        self.follows_objects = False
        self.clear()

    def clear(self) -> None:
        """Forget all that clients have applied."""
        self._objects: dict[str, Any] = {}
        self._attached: dict[str, Any] = {}
        self._octomap = PlanningSceneWorld().octomap
        self._allowed = {frozenset((joint.parent, joint.child)) for joint in self._arm.urdf.joints.values()}

    def frame_pose(self, frame: str) -> Array | None:
        """A frame's pose in the arm's base frame, if it is known."""
        return self._arm.mount(frame).offset if frame in self._arm.frames and not self._arm.mount(frame).body else None

    def apply(self, scene: Any) -> bool:
        matrix = scene.allowed_collision_matrix
        if not scene.is_diff:
            self.clear()
        if matrix.entry_names or not scene.is_diff:  # a matrix is never merged
            self._allowed = {
                frozenset((first, second))
                for first, row in zip(matrix.entry_names, matrix.entry_values, strict=False)
                for second, allowed in zip(matrix.entry_names, row.enabled, strict=False)
                if allowed
            }
        if scene.world.octomap.octomap.id:
            self._octomap = scene.world.octomap
        for change in scene.robot_state.attached_collision_objects:
            self._attached.pop(change.object.id, None)
            if change.object.operation == CollisionObject.ADD:
                self._attached[change.object.id] = change
                _fill_poses(change.object)
        taken = [self._change(change) for change in scene.world.collision_objects]
        return all(taken)

    def message(self, components: int) -> Any:
        """The objects' geometry comes without what is attached, and without the octomap."""
        scene, parts = PlanningScene(), PlanningSceneComponents
        components = components or ~0
        if components & (parts.ROBOT_STATE | parts.ROBOT_STATE_ATTACHED_OBJECTS):
            joints = scene.robot_state.joint_state
            joints.name = [joint.name for joint in self._arm.urdf.joints.values() if joint.kind != "fixed"]
            joints.position = [0.0] * len(joints.name)
        if components & parts.ROBOT_STATE_ATTACHED_OBJECTS:
            scene.robot_state.attached_collision_objects = list(self._attached.values())
        if components & parts.WORLD_OBJECT_GEOMETRY:
            scene.world.collision_objects = list(self._world().values())
        elif components & parts.WORLD_OBJECT_NAMES:
            scene.world.collision_objects = [CollisionObject(id=name) for name in self._world()]
        if components & parts.OCTOMAP:
            scene.world.octomap = self._octomap
        if components & parts.ALLOWED_COLLISION_MATRIX:
            names = sorted(set().union(*self._allowed))
            rows = [[frozenset((first, second)) in self._allowed for second in names] for first in names]
            entries = [AllowedCollisionEntry(enabled=row) for row in rows]
            scene.allowed_collision_matrix = AllowedCollisionMatrix(entry_names=names, entry_values=entries)
        return scene

    def contacts(self, postures: Array, state: Any) -> Iterator[list[Any]]:
        """What the robot touches at each posture, with the fingers and the attached objects of a request's state."""
        arm, given = self._arm, dict(zip(state.joint_state.name, state.joint_state.position, strict=True))
        openings_m = np.linspace(0.0, arm.max_opening_m or 0.0, 161)
        misfits = [sum(abs(given.get(n, v) - v) for n, v in arm.finger_positions(m).items()) for m in openings_m]
        opening_m = (float(openings_m[np.argmin(misfits)]),) * 2
        bodies = {link: (link.name, ContactInformation.ROBOT_LINK) for link in self._links}
        for each in (*self._attached.values(), *state.attached_collision_objects):
            if thing := object_of(each.object):
                link = attached_link(arm, Attachment(each.link_name, thing))
                bodies[link] = each.object.id, ContactInformation.ROBOT_ATTACHED
        solids = self._solids()
        exempt = {
            (link, solid)
            for link, solid in itertools.product(bodies, solids)
            if frozenset((bodies[link][0], solids[solid])) in self._allowed
        }
        world = geometry.Scene(list(bodies), list(solids), exempt, ())
        poses, suspects = arm.body_poses(postures), defaultdict(list)
        for index, pair in world.suspects(poses, _TOUCHING.required_m, 0.0):
            suspects[index].append(pair)
        for index in range(len(postures)):
            touching = [
                p for p in suspects[index] if p.approach(poses[:, [index]], opening_m, _TOUCHING, Budget(_STEPS))
            ]
            yield [
                ContactInformation(
                    contact_body_1=solids[other],
                    body_type_1=ContactInformation.WORLD_OBJECT,
                    contact_body_2=bodies[link][0],
                    body_type_2=bodies[link][1],
                )
                for link, other, _ in touching
                if isinstance(other, Obstacle)
            ]

    @cached_property
    def _links(self) -> list[Link]:
        return load_links(self._arm)[0]

    def _world(self) -> dict[str, Any]:
        things = [*self._cell.things.by_name.values()]
        things = [
            thing for thing in things if thing.entry.listed and thing.name not in self._cell.scene_server.forgotten
        ]
        kept = {} if self.follows_objects else self._first_listed
        self._first_listed = {thing: kept.get(thing) or thing.as_object() for thing in things}
        return self._objects | {
            found.name: CollisionObject(
                id=found.name,
                header=Header(frame_id=self._arm.urdf.root),
                pose=pose_message(self._base_pose @ pose_matrix(found.position_m, found.xyzw)),
                primitives=[_primitive(found)],
                primitive_poses=[pose_message(np.eye(4))],
            )
            for found in self._first_listed.values()
        }

    def _change(self, change: Any) -> bool:
        if change.operation == CollisionObject.REMOVE:
            self._allowed = {pair for pair in self._allowed if change.id not in pair}
            return self._objects.pop(change.id, None) is not None
        frame_pose, has_shapes = self.frame_pose(change.header.frame_id), _fill_poses(change)
        if frame_pose is None or change.operation != CollisionObject.ADD or not has_shapes:
            return False
        change.pose = pose_message(self._base_pose @ frame_pose @ matrix_of(change.pose))
        change.header.frame_id = self._arm.urdf.root
        self._objects[change.id] = change
        return True

    def _solids(self) -> dict[Obstacle, str]:
        """Each obstacle, with the id of its object."""
        root_pose, octree = np.linalg.inv(self._base_pose), self._octomap.octomap
        objects = [(name, object_of(found)) for name, found in self._world().items()]
        if octree.data:
            cubes = _occupied(
                iter(struct.iter_unpack("<fB", octree.data)), np.zeros(3), octree.resolution * _OCTREE_CELLS
            )
            objects += [(OCTOMAP, cube) for cube in cubes]
        placed = [(name, found.moved(root_pose)) for name, found in objects if found]
        return {copy.copy(thing): name for name, found in placed for thing in things_of(found)}


def _primitive(found: SceneObject) -> Any:
    if found.shapes:
        return SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=[found.size_m[2], found.size_m[0] / 2])
    return SolidPrimitive(type=SolidPrimitive.BOX, dimensions=found.size_m)


def _fill_poses(found: Any) -> bool:
    """Put each shape that has no pose at its object's, and say whether there are any."""
    kinds = (
        (found.primitives, found.primitive_poses),
        (found.meshes, found.mesh_poses),
        (found.planes, found.plane_poses),
    )
    for shapes, poses in kinds:
        poses[:] = [*poses, *[pose_message(np.eye(4))] * len(shapes)][: len(shapes)]
    return any(shapes for shapes, _ in kinds)


def _occupied(nodes: Iterator[tuple[Any, ...]], centre_m: Array, side_m: float) -> Iterator[SceneObject]:
    """The occupied leaves of a full octree, which lists each node's log-odds and children's mask, depth first."""
    log_odds, children = next(nodes)
    if not children and log_odds > 0:
        yield SceneObject(OCTOMAP, tuple(centre_m.tolist()), NO_TURN, (side_m,) * 3)
    for child in range(8):
        if children >> child & 1:
            sides = np.array([child >> axis & 1 for axis in range(3)]) - 0.5
            yield from _occupied(nodes, centre_m + sides * side_m / 2, side_m / 2)
