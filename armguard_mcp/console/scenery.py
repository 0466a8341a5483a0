"""The cell, a posture and a plan as the page draws them. All kinematics is done here.

A pose is the first three rows of its matrix, as 12 numbers. Triangles and lines are flat lists of x, y and z.
"""

import base64
from pathlib import Path
from typing import Any, Self

import numpy as np

from armguard_mcp.audit.recordings.setups import load_setup
from armguard_mcp.envelope.cell import FLOOR
from armguard_mcp.model.objects import NO_TURN, SceneObject, Shape
from armguard_mcp.model.payload import object_label
from armguard_mcp.model.rotations import Array, Vector, pose_matrix
from armguard_mcp.model.surfaces import surface_of
from armguard_mcp.model.urdf import Urdf, load_urdf, parse_urdf
from armguard_mcp.picture import Figure, Solid
from armguard_mcp.picture.solids import moved, solid_of
from armguard_mcp.policy import Policy
from armguard_mcp.policy.margins import zone_margin_m
from armguard_mcp.policy.robot_model import arm_of
from armguard_mcp.policy.zones import KeepOut, SlowZone

Message = dict[str, Any]

_SURFACE_POINTS = 6000
_HIGHEST_LABEL_M = 1.0
_CUBE = Solid("cube", np.eye(4), (0.5, 0.5, 0.5)).triangles()


class Scenery:
    """One configured cell."""

    def __init__(self, cell_id: str, policy: Policy, urdf: Urdf) -> None:
        self.cell_id, self.policy, self.arm = cell_id, policy, arm_of(policy, urdf)
        self._figure = Figure(self.arm)
        self._zones = [Solid.of_zone(zone) for zone in policy.workspace.keep_out]

    @classmethod
    def of_guard(cls, cell: Message) -> Self:
        """From a running guard's reply to `cell`."""
        urdf = parse_urdf(cell["urdf"], Path(cell["urdf_folder"]) if cell["urdf_folder"] else None)
        return cls(cell["cell_id"], Policy.model_validate(cell["policy"]), urdf)

    @classmethod
    def of_setup(cls, folder: Path, setup_hash: str) -> Self:
        """From what is kept with the recordings in this folder."""
        policy = load_setup(folder, setup_hash)
        assert policy.robot.urdf
        return cls(setup_hash, policy, load_urdf(policy.robot.urdf))

    def cell(self) -> Message:
        """What never changes: the triangles of each part, the workspace box and the zones."""
        return {
            "cell_id": self.cell_id,
            "reach_m": self.arm.reach_m,
            "floor_z_m": self.policy.workspace.floor_z_m,
            "parts": [
                *(
                    {"triangles": _flat(part.triangles), "moves": part.link.body > 0, "swept": part.swept}
                    for part in self._figure.parts
                ),
                {"triangles": _flat(_CUBE), "moves": True, "held": True},
            ],
            "solids": [
                _solid(Solid.of_workspace(self.policy), "workspace"),
                *(_keep_out(self.policy, zone) for zone in self.policy.workspace.keep_out),
                *map(_slow_zone, self.policy.workspace.slow_zones),
            ],
        }

    def posture(self, frame: Message) -> Message:
        """The poses of the parts and the objects, from one of the guard's live frames."""
        positions_rad = frame["joint_positions"]
        return {
            "poses": _poses(self.part_poses(positions_rad, frame)),
            "tcp_m": _flat(self.arm.tcp_pose(positions_rad)[:3, 3]),
            "objects": [
                *placed_objects(frame["objects"]),
                *(_object(each, self.arm.frame_pose(each["link"], positions_rad)) for each in frame["attached"]),
            ],
        }

    def plan(self, plan: Message) -> Message:
        """The poses along each step at even times, and the closest approach, from the guard's reply to `plan`."""

        def poses(step: Message) -> Array:
            attached = [self.arm.frame_pose(each["link"], step["positions"]) for each in plan["attached"]]
            return np.array([*self.part_poses(step["positions"], step), *attached])

        steps = [
            {
                "duration_s": step["duration_s"],
                "postures": _poses(poses(step).swapaxes(0, 1)),
                "path_m": _flat(self.arm.tcp_pose(step["positions"])[:, :3, 3]),
            }
            for step in plan["steps"]
        ]
        return {
            "steps": steps,
            "attached": [{"triangles": _flat(_attached_triangles(each)), "moves": True} for each in plan["attached"]],
            "closest": plan["closest"] and plan["closest"] | {"line_m": self._gap(plan)},
        }

    def part_poses(self, positions_rad: Vector, hand: Message) -> Array:
        """What the hand holds is the last part: the unit cube, stretched to it or shrunk to nothing."""
        held = self.arm.tcp_pose(positions_rad) @ (_box_pose(hand["held"]) if hand["held"] else np.zeros((4, 4)))
        other_joints = dict(hand.get("other_joints", ())) | self.policy.robot.parked_joints
        return np.concatenate((self._figure.poses(positions_rad, hand["opening_m"], other_joints), held[None]))

    def _gap(self, plan: Message) -> list[float]:
        """Where to draw the closest approach. Its length is the guard's figure, and is not measured here."""
        closest = plan["closest"]
        poses = self.part_poses(closest["positions"], plan["steps"][closest["step"]])
        links = {part.link.name: (part.triangles, pose) for part, pose in zip(self._figure.parts, poses, strict=False)}
        links.setdefault(self.arm.ee_frame, (np.zeros((1, 3, 3)), self.arm.tcp_pose(closest["positions"])))
        for each in plan["attached"]:
            link_pose = self.arm.frame_pose(each["link"], closest["positions"])
            links[f"the attached {object_label(each['name'])}"] = _attached_triangles(each), link_pose
        if any(each["form"] and object_label(each["name"]) == closest["zone"] for each in plan["objects"]):
            return []  # its box would put the line in the wrong place
        triangles, pose = links.get(closest["link"], (_CUBE, poses[-1]))
        points_m = moved(_spread_over(triangles), pose)
        objects = [_solid_of(each) for each in plan["objects"]]
        solids = [solid for solid in (*self._zones, *objects) if solid.name == closest["zone"]]
        if solids:  # objects may share a name
            across_m = np.array([[solid.nearest(point_m) for point_m in points_m] for solid in solids])
        elif closest["zone"] == FLOOR:
            across_m = (points_m * (1, 1, 0) + (0, 0, self.policy.workspace.floor_z_m or 0.0))[None]
        else:
            return []
        gaps_m = np.linalg.norm(points_m - across_m, axis=-1)
        which, best = np.unravel_index(gaps_m.argmin(), gaps_m.shape)
        return _flat(np.array([points_m[best], across_m[which, best]]))


def forms(reply: Message) -> Message:
    """The triangles of each form, about the centre of its object's box, from the guard's reply to `forms`."""
    centred = {"name": "", "position_m": (0.0, 0.0, 0.0), "xyzw": NO_TURN, "size_m": (0.0, 0.0, 0.0)}
    return {form: _flat(_triangles(centred, shapes)) for form, shapes in reply["forms"].items()}


def placed_objects(boxes: list[Message]) -> list[Message]:
    """The poses of objects that stand in the cell."""
    return [_object(each, np.eye(4)) for each in boxes]


def _object(box: Message, frame_pose: Array) -> Message:
    """The pose is that of the unit cube or, for an object with a form, of that."""
    pose = frame_pose @ (pose_matrix(box["position_m"], box["xyzw"]) if box["form"] else _box_pose(box))
    top_m = moved(_CUBE, frame_pose @ _box_pose(box))[..., 2].max()
    top_m = min(top_m, pose[2, 3] + _HIGHEST_LABEL_M)  # a plane has no top
    return {
        "name": box["name"],
        "form": box["form"],
        "pose": _poses(pose),
        "top_m": _flat(np.append(pose[:2, 3], top_m)),
    }


def _attached_triangles(attachment: Message) -> Array:
    return _triangles(attachment, attachment["shapes"])


def _triangles(box: Message, shapes: list[Message]) -> Array:
    def shape_of(shape: Message) -> Shape:
        packed = base64.b64decode(shape["triangles"] or "")
        surface = surface_of(np.frombuffer(packed, "<f4").astype(float).tobytes()) if packed else None
        position_m, xyzw, size_m = shape["box"]
        return Shape(shape["kind"], position_m, xyzw, size_m, surface)

    thing = SceneObject(box["name"], box["position_m"], box["xyzw"], box["size_m"], tuple(map(shape_of, shapes)))
    return solid_of(thing).triangles()


def _box_pose(box: Message) -> Array:
    """The matrix that takes the unit cube to a box."""
    pose: Array = pose_matrix(box["position_m"], box["xyzw"]) * (*box["size_m"], 1.0)
    return pose


def _solid_of(box: Message) -> Solid:
    x, y, z = box["size_m"]
    return Solid(object_label(box["name"]), pose_matrix(box["position_m"], box["xyzw"]), (x / 2, y / 2, z / 2))


def _spread_over(triangles: Array) -> Array:
    """A bounded number of points on a surface."""
    cuts = max(1, int((_SURFACE_POINTS / len(triangles)) ** 0.5))
    weights = np.array([(a, b, cuts - a - b) for a in range(cuts + 1) for b in range(cuts + 1 - a)]) / cuts
    points = np.unique((weights @ triangles).reshape(-1, 3).round(6), axis=0)
    return points[:: -(-len(points) // _SURFACE_POINTS)]


def _keep_out(policy: Policy, zone: KeepOut) -> Message:
    if not zone.people:
        return _solid(Solid.of_zone(zone), "zone")
    return _solid(Solid.of_zone(zone), "people", f"people, {1000 * zone_margin_m(policy, zone):.0f} mm clear")


def _slow_zone(zone: SlowZone) -> Message:
    limits = (zone.max_speed_mps, "m/s"), (zone.max_force_n, "N")
    return _solid(Solid.of_zone(zone), "slow", ", ".join(f"{limit:g} {unit}" for limit, unit in limits if limit))


def _solid(solid: Solid, kind: str, note: str = "") -> Message:
    return {
        "kind": kind,
        "name": solid.name + (note and f" ({note})"),
        "triangles": _flat(solid.triangles()),
        "outline": _flat(solid.outline()),
        "top_m": _flat(solid.top_m()),
    }


def _poses(poses: Array) -> Any:
    return poses[..., :3, :].reshape(*poses.shape[:-2], 12).round(4).tolist()


def _flat(points_m: Array) -> list[float]:
    flat: list[float] = points_m.round(4).ravel().tolist()
    return flat
