"""From MoveIt's collision objects to the guard's, shape for shape. What cannot be represented is an error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from shape_msgs.msg import SolidPrimitive

from armguard_mcp.errors import RobotError
from armguard_mcp.model.objects import MAX_NAME_CHARS, NO_TURN, Attachment, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix
from armguard_mcp.model.surfaces import Surface, patches_of
from armguard_mcp.ros.moveit.poses import matrix_of
from armguard_mcp.text import one_line, quoted

ANY_GUARDS = "armguard:"
OCTOMAP = "<octomap>"
MAX_SHAPES = 1024
MAX_TRIANGLES = 50_000
"""move_group sends every mesh with every answer, and a motion needs an answer every 2 s."""
PLANE_SIDE_M = 100.0

_PATCHES_IN_ALL = 512
_PATCHES_PER_MESH = 32
_CONE_SIDES = 48
_FARTHEST_M = 1e6
_CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])

# A shape's kind, its pose in its object, the sides of its box, and a mesh's surface.
_Part = tuple[Any, Array, Array, Surface | None]


@dataclass(frozen=True)
class Contents:
    """All that is in a scene but the guards' own objects. Each object comes with the frame that it is given in."""

    objects: tuple[tuple[str, SceneObject], ...]
    attached: tuple[Attachment, ...]
    has_octomap: bool


def contents_of(scene: Any) -> Contents:
    """Raises `RobotError` if the scene is too large, or has a shape that makes no sense."""
    placed = [found for found in scene.world.collision_objects if not found.id.startswith(ANY_GUARDS)]
    carried = scene.robot_state.attached_collision_objects
    everything = [*placed, *(each.object for each in carried)]
    meshes = [mesh for found in everything for mesh in found.meshes]
    shapes = len(meshes) + sum(len(found.primitives) + len(found.planes) for found in everything)
    triangles = sum(len(mesh.triangles) for mesh in meshes)
    for count, most, what in ((shapes, MAX_SHAPES, "shapes"), (triangles, MAX_TRIANGLES, "mesh triangles")):
        if count > most:
            raise RobotError(f"the scene has {count} {what}, and the guard checks at most {most}. Simplify it")
    patches = min(max(_PATCHES_IN_ALL // max(len(meshes), 1), 1), _PATCHES_PER_MESH)
    return Contents(
        tuple((found.header.frame_id, thing) for found in placed if (thing := object_of(found, patches))),
        tuple(
            Attachment(each.link_name, thing, tuple(each.touch_links))
            for each in carried
            if (thing := object_of(each.object, patches))
        ),
        bool(scene.world.octomap.octomap.data),
    )


def object_of(found: Any, patches_per_mesh: int = _PATCHES_PER_MESH) -> SceneObject | None:
    """An object in its header's frame, boxed along the axes of its first shape. None if it has no shape."""
    try:
        parts, origin = list(_parts(found, patches_per_mesh)), _sane(matrix_of(found.pose))
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise RobotError(f"object {quoted(found.id, 40)} of the scene cannot be checked: {error}") from None
    if not parts:
        return None
    frame = matrix_of([*found.primitive_poses, *found.mesh_poses][0]) if parts[0][0] != "plane" else parts[0][1].copy()
    outlines = []
    for _, pose, size_m, surface in parts:
        in_frame = inverse_pose(frame) @ pose
        points_m = surface.triangles.reshape(-1, 3) if surface else _CORNERS * size_m
        outlines.append(points_m @ in_frame[:3, :3].T + in_frame[:3, 3])
    corners_m = np.concatenate(outlines)
    low_m, high_m = corners_m.min(axis=0), corners_m.max(axis=0)
    frame[:3, 3] += frame[:3, :3] @ (low_m + high_m) / 2
    shapes = tuple(
        Shape(kind, *position_and_xyzw(inverse_pose(frame) @ pose), tuple(size_m.tolist()), surface)
        for kind, pose, size_m, surface in parts
    )
    is_one_box = len(shapes) == 1 and shapes[0].kind == "box"
    name, sides_m = one_line(found.id, MAX_NAME_CHARS), tuple((high_m - low_m).tolist())
    return SceneObject(name, *position_and_xyzw(origin @ frame), sides_m, () if is_one_box else shapes)


def _parts(found: Any, patches_per_mesh: int) -> Iterator[_Part]:
    for primitive, placed in zip(found.primitives, found.primitive_poses, strict=True):
        pose, dimensions_m = _sane(matrix_of(placed)), np.abs(_sane(np.array(primitive.dimensions))).tolist()
        match primitive.type, dimensions_m:
            case SolidPrimitive.BOX, [_, _, _]:
                yield "box", pose, np.array(dimensions_m), None
            case SolidPrimitive.SPHERE, [radius_m]:
                yield "sphere", pose, np.full(3, 2 * radius_m), None
            case SolidPrimitive.CYLINDER, [height_m, radius_m]:
                yield "cylinder", pose, np.array([2 * radius_m, 2 * radius_m, height_m]), None
            case SolidPrimitive.CONE, [height_m, radius_m]:
                yield from _mesh_parts(_cone(height_m, radius_m), pose, 1)
            case _:
                raise ValueError(f"it has a primitive of type {primitive.type} with {len(dimensions_m)} dimensions")
    for mesh, placed in zip(found.meshes, found.mesh_poses, strict=True):
        if not mesh.triangles:
            raise ValueError("it has a mesh with no triangles")
        vertices_m = _sane(np.fromiter(((v.x, v.y, v.z) for v in mesh.vertices), dtype=(float, 3)))
        triangles = vertices_m[np.array([triangle.vertex_indices for triangle in mesh.triangles])]
        yield from _mesh_parts(triangles, _sane(matrix_of(placed)), patches_per_mesh)
    for plane, placed in zip(found.planes, found.plane_poses, strict=True):
        yield "plane", _sane(matrix_of(placed) @ _plane_pose(plane)), PLANE_SIDE_M * np.array([1.0, 1.0, 0.0]), None


def _mesh_parts(triangles: Array, pose: Array, most: int) -> Iterator[_Part]:
    for placed, size_m, surface in _patches(triangles.tobytes(), most):
        yield "mesh", pose @ placed, size_m, surface


@lru_cache(maxsize=256)
def _patches(triangles: bytes, most: int) -> list[tuple[Array, Array, Surface]]:
    return patches_of(np.frombuffer(triangles).reshape(-1, 3, 3), most)


def _cone(height_m: float, radius_m: float) -> Array:
    """The triangles of a pyramid that just holds the cone."""
    angles = np.arange(_CONE_SIDES) * math.tau / _CONE_SIDES
    flat_m = np.column_stack((np.cos(angles), np.sin(angles))) * radius_m / math.cos(math.pi / _CONE_SIDES)
    rim_m = np.insert(flat_m, 2, -height_m / 2, axis=1)
    hubs_m = [np.broadcast_to((0.0, 0.0, side * height_m / 2), rim_m.shape) for side in (-1, 1)]
    return np.concatenate([np.stack((rim_m, np.roll(rim_m, 1, axis=0), hub_m), axis=1) for hub_m in hubs_m])


def _plane_pose(plane: Any) -> Array:
    """A frame on the plane ax + by + cz + d = 0, with its z across it."""
    a, b, c, d = _sane(np.array(plane.coef)).tolist()
    if not (length := math.hypot(a, b, c)):
        raise ValueError("it has a plane with no normal")
    x, y, z, d = (part / math.copysign(length, c) for part in (a, b, c, d))
    return pose_matrix((-d * x, -d * y, -d * z), (-y, x, 0.0, 1.0 + z) if x or y else NO_TURN)


def _sane(numbers: Array) -> Array:
    if not (np.abs(numbers) < _FARTHEST_M).all():
        raise ValueError("it has a number that is not finite, or is absurdly large")
    return numbers
