"""The things in a cell that an arm may pick up, set something on, or run into."""

from dataclasses import dataclass
from typing import Literal

from armguard_mcp.model.rotations import Array, pose_matrix, quaternion_xyzw
from armguard_mcp.model.surfaces import Surface

MAX_NAME_CHARS = 200
HIT_RADIUS_M = 0.05
NO_TURN = (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True, slots=True)
class Shape:
    """One part of an object, which fills a box that is given in the frame of the object's box.

    A cylinder stands along its z. A plane is a box with no height. A mesh's `surface` is about its box's centre.
    """

    kind: Literal["box", "cylinder", "sphere", "plane", "mesh"]
    position_m: tuple[float, ...]
    xyzw: tuple[float, ...]
    size_m: tuple[float, ...]
    surface: Surface | None = None


@dataclass(frozen=True, slots=True)
class SceneObject:
    """A box in the base frame: its centre, its orientation and its full edge lengths.

    With `shapes`, the box only bounds the object. The name is untrusted text, on one line of at most
    `MAX_NAME_CHARS`. Two objects may share it. One that `is_declared` is there on the agent's word alone, so it may be
    an obstacle or a load, but must never excuse anything.
    """

    name: str
    position_m: tuple[float, ...]
    xyzw: tuple[float, ...]
    size_m: tuple[float, ...]
    shapes: tuple[Shape, ...] = ()
    is_declared: bool = False

    def parts(self) -> list[tuple[Shape, Array]]:
        """Each shape with its pose, in the frame that the object is given in."""
        pose = pose_matrix(self.position_m, self.xyzw)
        shapes = self.shapes or (Shape("box", (0.0, 0.0, 0.0), NO_TURN, self.size_m),)
        return [(shape, pose @ pose_matrix(shape.position_m, shape.xyzw)) for shape in shapes]

    def moved(self, frame_pose: Array) -> "SceneObject":
        """The same object, given in the frame in which its own has this pose."""
        pose = frame_pose @ pose_matrix(self.position_m, self.xyzw)
        return SceneObject(self.name, *position_and_xyzw(pose), self.size_m, self.shapes, self.is_declared)


@dataclass(frozen=True, slots=True)
class Attachment:
    """An object that the scene has fixed to a link, in that link's frame. It may touch `touch_links`."""

    link: str
    thing: SceneObject
    touch_links: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Hit:
    """A place at which a link has hit something that the scene does not list, and when."""

    position_m: tuple[float, float, float]
    link: str
    at: str


def position_and_xyzw(pose: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(pose[:3, 3].tolist()), tuple(quaternion_xyzw(pose).tolist())
