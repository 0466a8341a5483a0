"""An object that the scene has attached to the robot, as one more link."""

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link, is_rigid
from armguard_mcp.model.hulls import covering_spheres, hull_tree
from armguard_mcp.model.objects import Attachment, Shape
from armguard_mcp.model.payload import object_label
from armguard_mcp.model.pieces import Piece, box_piece, pieces_of
from armguard_mcp.model.urdf import Collision

# The guard builds this link on the loop that also serves a stop, so a larger patch counts as its box.
_MOST_TRIANGLES = 500
_OPENINGS = 5


def attachment_label(attachment: Attachment) -> str:
    """Its name in a message."""
    return f"the attached {object_label(attachment.thing.name)}"


def attached_link(arm: Arm, attachment: Attachment) -> Link:
    """On a finger, it covers every opening. Each patch of a mesh counts as its convex hull."""
    openings_m = np.linspace(0.0, arm.max_opening_m or 0.0, 1 if is_rigid(arm, attachment.link) else _OPENINGS)
    mounts = [arm.mount(attachment.link, arm.finger_positions(opening_m)) for opening_m in openings_m]
    pieces = []
    for shape, pose in attachment.thing.parts():
        piece = _piece(shape)
        places = [piece.moved(mount.offset @ pose).triangles for mount in mounts]
        pieces.append(Piece(np.concatenate(places), True, piece.radius_m))
    return Link(attachment_label(attachment), mounts[0].body, hull_tree(pieces), covering_spheres(pieces))


def _piece(shape: Shape) -> Piece:
    if shape.surface and len(shape.surface.triangles) <= _MOST_TRIANGLES:
        return Piece(shape.surface.triangles, True)
    if shape.kind == "sphere" or shape.kind == "cylinder":
        size_m = (shape.size_m[0] / 2, shape.size_m[2])
        return pieces_of(Collision(shape=shape.kind, size=size_m, origin=np.eye(4)), None)[0]
    return box_piece(shape.size_m)
