"""A recorded cell as markers and transforms, which Foxglove and RViz draw with no URDF or mesh file at hand."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from armguard_mcp.audit.recordings.cdr import Encoder
from armguard_mcp.audit.recordings.messages import put_header
from armguard_mcp.console.scenery import Message, Scenery
from armguard_mcp.envelope import Conditions
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.rotations import Array, quaternion_xyzw
from armguard_mcp.picture.solids import solid_of

# Constants of visualization_msgs/Marker.
_CUBE, _LINE_LIST, _TRIANGLE_LIST = 1, 5, 11
_ADD, _DELETE_ALL = 0, 3
_COLOURS = {
    "arm": (0.9, 0.92, 0.95, 1.0),
    "swept": (0.9, 0.92, 0.95, 0.4),
    "object": (0.69, 0.55, 0.42, 1.0),
    "zone": (1.0, 0.36, 0.36, 0.25),
    "people": (1.0, 0.45, 0.85, 0.25),
    "slow": (0.95, 0.89, 0.42, 0.15),
    "workspace": (0.18, 0.62, 0.42, 1.0),
}
_LINE_M = 0.003

Placed = list[tuple[str | None, SceneObject]]
"""Objects, each with the link that carries it: "" for none, and None for the TCP."""


class _Marker(NamedTuple):
    frame: str
    group: str
    kind: int
    colour: Sequence[float]
    points_m: Sequence[float] | Array = ()
    pose: Sequence[float] = (0.0, 0.0, 0.0, *NO_TURN)
    scale: Sequence[float] = (1.0, 1.0, 1.0)
    action: int = _ADD


def of_cell(scenery: Scenery, time_ns: int) -> bytearray:
    """The arm's collision shapes, each in a frame of its own, then the zones and the TCP's box."""
    cell, base = scenery.cell(), scenery.arm.base_frame
    drawn = []
    for index, part in enumerate(cell["parts"][:-1]):  # the last is what the hand holds
        colour = _COLOURS["swept" if part["swept"] else "arm"]
        drawn.append(_Marker(_part_frame(index), "arm", _TRIANGLE_LIST, colour, part["triangles"]))
    for solid in cell["solids"]:
        name, colour = f"{solid['kind']} {solid['name']}", _COLOURS[solid["kind"]]
        drawn.append(_Marker(base, name, _LINE_LIST, (*colour[:3], 1.0), solid["outline"], scale=(_LINE_M, 0.0, 0.0)))
        if solid["kind"] != "workspace":
            drawn.append(_Marker(base, name, _TRIANGLE_LIST, colour, solid["triangles"]))
    return _array(base, time_ns, drawn)


def boxes(around: Conditions) -> Placed:
    """The objects that are plain boxes, and what the hand holds. They move often, and cost little to draw again."""
    held = around.held
    in_hand: Placed = [(None, SceneObject(held.name or "", held.position_m, held.xyzw, held.size_m))] if held else []
    return in_hand + [each for each in _things(around) if not each[1].shapes]


def shapes(around: Conditions) -> Placed:
    """The other objects."""
    return [each for each in _things(around) if each[1].shapes]


def of_things(arm: Arm, time_ns: int, things: Placed) -> bytearray:
    drawn = []
    for link, thing in things:
        frame, colour = arm.ee_frame if link is None else link or arm.base_frame, _COLOURS["object"]
        if thing.shapes:
            drawn.append(_Marker(frame, thing.name, _TRIANGLE_LIST, (*colour[:3], 0.5), solid_of(thing).triangles()))
        else:
            drawn.append(_Marker(frame, thing.name, _CUBE, colour, (), (*thing.position_m, *thing.xyzw), thing.size_m))
    return _array(arm.base_frame, time_ns, drawn)


def frame_poses(scenery: Scenery, frame: Message, around: Conditions) -> dict[str, Array]:
    """The pose in the base frame of each frame that a marker is given in."""
    arm, positions_rad = scenery.arm, frame["joint_positions"]
    parts = scenery.part_poses(positions_rad, frame | {"held": None, "other_joints": around.other_joints})[:-1]
    links = {link: arm.frame_pose(link, positions_rad) for link in (arm.ee_frame, *(e.link for e in around.attached))}
    return {_part_frame(index): pose for index, pose in enumerate(parts)} | links


def transforms(base_frame: str, time_ns: int, poses: dict[str, Array]) -> bytearray:
    encoder = Encoder().put("I", len(poses))
    for name, pose in poses.items():
        put_header(encoder, time_ns / 1e9, base_frame).text(name)
        encoder.put("d", *pose[:3, 3].tolist(), *quaternion_xyzw(pose).tolist())
    return encoder.data


def _things(around: Conditions) -> Placed:
    return [*(("", thing) for thing in around.objects), *((each.link, each.thing) for each in around.attached)]


def _part_frame(index: int) -> str:
    return f"recorded_part_{index}"


def _array(base_frame: str, time_ns: int, drawn: Iterable[_Marker]) -> bytearray:
    """It starts by erasing what the topic showed before. Each marker follows its frame from then on."""
    every = [_Marker(base_frame, "", 0, (0.0,) * 4, action=_DELETE_ALL), *drawn]
    encoder = Encoder().put("I", len(every))
    for number, marker in enumerate(every):
        put_header(encoder, time_ns / 1e9, marker.frame).text(marker.group).put("i", number, marker.kind, marker.action)
        encoder.put("d", *marker.pose, *marker.scale).put("f", *marker.colour).put("I", 0, 0).put("?", True)
        encoder.rows(np.reshape(marker.points_m, (-1, 3))).rows(())
        # No texture, text or mesh file.
        put_header(encoder.text(""), 0.0).text("").octets(b"").rows(()).text("").text("").text("").octets(b"")
        encoder.put("?", False)
    return encoder.data
