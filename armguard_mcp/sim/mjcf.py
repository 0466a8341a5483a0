"""The cell as a MuJoCo model, in MJCF.

The arm's joints are the first degrees of freedom, then come the fingers', then six for each loose object. Joints that
are neither the arm's nor its fingers' are welded where they stand, so the model is written afresh when one moves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, inverse_pose, quaternion_xyzw
from armguard_mcp.model.urdf import Inertial
from armguard_mcp.sim.boxes import Box, overlap_m
from armguard_mcp.sim.dynamics import Servo
from armguard_mcp.sim.link_shapes import Convex, link_shapes
from armguard_mcp.sim.scene import FRICTION, STIFFNESS_N_PER_M, TABLE_NAME
from armguard_mcp.sim.things import TABLE, Obstacle, Thing

PAD_FRICTION = 0.8
NEAR_M = 0.002
"""MuJoCo reports a link or an object that is this near to something, so that steps are short before they meet."""

_DENSITY_KG_PER_M3 = 1000.0
_SPIN_FRICTION_M, _ROLL_FRICTION_M = 0.005, 0.0002
_FINGER_DRIVE_INERTIA = 1e4  # the fingers go where `Hand` puts them, as behind a self-locking gear
_EMBEDDED_M = 0.003
# Collision classes. Links before the third cannot reach the base, and their padded shapes may overlap it.
_ARM, _OUTER_ARM, _LOOSE = 1, 2, 4
_FIRST_OUTER_BODY = 3


@dataclass(frozen=True, eq=False)
class Part:
    """What a geom belongs to.

    Attributes:
        body: For a link, the arm's body that carries it.
        inward: For a finger, the direction in which it closes, in the last body's frame.
        side: For a finger, 1 or -1. Opposed fingers differ.
    """

    name: str
    kind: Literal["link", "loose", "fixed"]
    stiffness_n_per_m: float = STIFFNESS_N_PER_M
    body: int = 0
    inward: Array | None = None
    side: int = 0
    thing: Thing | None = None


class Mjcf:
    """A geom's `user` number is its index in `parts`."""

    def __init__(self, arm: Arm, servos: Sequence[Servo], other_joints: Mapping[str, float]) -> None:
        self.parts: list[Part] = []
        self.finger_joints = sorted(arm.finger_joints, key=lambda joint: len(arm.urdf.chain_to(joint.child)))
        self._arm = arm
        self._other_joints = other_joints
        self._root = root = Element("mujoco")
        _add(root, "compiler", angle="radian", boundmass=1e-4, boundinertia=1e-10)
        # Tolerances are relative to the mean inertia, which the fingers' drive inflates.
        solver = {"tolerance": 1e-11, "noslip_tolerance": 1e-10, "noslip_iterations": 10}
        option = _add(root, "option", integrator="implicitfast", cone="elliptic", impratio=1000, **solver)
        _add(option, "flag", sleep="enable", autoreset="disable")
        defaults = _add(root, "default")
        _add(defaults, "geom", solref=(0.008, 1), solimp=(0.999, 0.999, 0.001), density=_DENSITY_KG_PER_M3)
        _add(defaults, "joint", solreffriction=(0.008, 1), limited="false")
        self._assets, self._world, self._contact = (_add(root, tag) for tag in ("asset", "worldbody", "contact"))
        self._add_links(self._add_joints(servos))

    def text(self) -> str:
        return tostring(self._root, encoding="unicode")

    def add_surroundings(self, things: Sequence[Thing], obstacles: Mapping[str, Obstacle]) -> None:
        """Objects rest on a plane at the table's height, which has no edge."""
        plane = Convex("plane", np.eye(4), (0.0, 0.0, 1.0))
        self._add_geoms(self._world, Part(TABLE_NAME, "fixed"), [plane], conaffinity=_LOOSE, friction=0.0)
        for index, thing in enumerate(things):
            entry, is_round = thing.entry, thing.box.is_round
            body = _add(self._world, "body", name=f"object {index}", **_placed(thing.box.pose))
            part = Part(thing.name, "fixed" if entry.fixed else "loose", entry.stiffness_n_per_m, thing=thing)
            friction = entry.friction, _ROLL_FRICTION_M, _ROLL_FRICTION_M
            options: dict[str, object] = {"friction": friction, "condim": 6 if is_round else 3}
            if not entry.fixed:
                _add(body, "freejoint")
                options |= {"contype": _LOOSE, "mass": entry.mass_kg, "gap": NEAR_M / 2}
            self._add_geoms(body, part, [_convex(thing.box)], conaffinity=_ARM | _LOOSE, **options)
        for number, (name, obstacle) in enumerate(obstacles.items()):
            body = _add(self._world, "body", name=f"obstacle {number}", **_placed(obstacle.box.pose))
            part, meets = Part(name, "fixed", obstacle.stiffness_n_per_m), _ARM if obstacle is TABLE else _ARM | _LOOSE
            self._add_geoms(body, part, [_convex(obstacle.box)], conaffinity=meets, friction=FRICTION)
            for index, thing in enumerate(things):
                if not thing.held and overlap_m(thing.box, obstacle.box) > _EMBEDDED_M:  # it would be shot out
                    _add(self._contact, "exclude", body1=f"obstacle {number}", body2=f"object {index}")

    def _add_joints(self, servos: Sequence[Servo]) -> dict[str, tuple[Element, Array]]:
        """Return the body that each joint moves, with the pose in it of the arm's body. Fingers are at zero."""
        arm, parent, motors = self._arm, self._world, _add(self._root, "actuator")
        moved = {}
        for index, (name, origin, servo) in enumerate(zip(arm.joint_names, arm.body_origins, servos, strict=True)):
            parent = _add(parent, "body", name=f"body {index + 1}", gravcomp=1, **_placed(origin))
            losses = {"frictionloss": servo.friction_nm, "damping": servo.viscosity_nms_per_rad}
            _add(parent, "joint", name=f"joint {index}", armature=servo.rotor_kgm2, **losses)
            law = {"biastype": "affine", "biasprm": (0, -servo.stiffness_nm_per_rad, -servo.damping_nms_per_rad)}
            _add(motors, "general", joint=f"joint {index}", forcerange=np.array([-1, 1]) * servo.max_effort_nm, **law)
            moved[name] = parent, np.eye(4)
        for index, joint in enumerate(self.finger_joints):
            parent, frame = self._carrier(joint.parent, moved)
            offset = arm.mount(joint.child, self._other_joints).offset
            body = _add(parent, "body", gravcomp=1, **_placed(frame @ offset))
            kind = "slide" if joint.kind == "prismatic" else "hinge"
            _add(body, "joint", name=f"finger {index}", type=kind, axis=joint.axis, armature=_FINGER_DRIVE_INERTIA)
            moved[joint.name] = body, inverse_pose(offset)
        return moved

    def _carrier(self, link: str, moved: Mapping[str, tuple[Element, Array]]) -> tuple[Element, Array]:
        above = (moved[joint.name] for joint in self._arm.urdf.chain_to(link)[::-1] if joint.name in moved)
        return next(above, (self._world, np.eye(4)))

    def _add_links(self, moved: Mapping[str, tuple[Element, Array]]) -> None:
        arm, shapes, first_inward = self._arm, link_shapes(self._arm.urdf), None
        for name in dict.fromkeys([*shapes, *arm.urdf.inertials]):
            (index, offset), (parent, frame) = arm.mount(name, self._other_joints), self._carrier(name, moved)
            body, own = _add(parent, "body", gravcomp=int(index > 0), **_placed(frame @ offset)), shapes.get(name, [])
            if name in arm.urdf.inertials:
                _add_inertial(body, arm.urdf.inertials[name])
            if not index:
                self._add_geoms(body, Part(name, "fixed"), own, conaffinity=_OUTER_ARM | _LOOSE, friction=FRICTION)
                continue
            options = {"contype": _ARM | (_OUTER_ARM if index >= _FIRST_OUTER_BODY else 0), "gap": NEAR_M}
            if (inward := self._inward(name, own)) is None:
                self._add_geoms(body, Part(name, "link", body=index), own, friction=0.0, **options)
            else:
                first_inward = inward if first_inward is None else first_inward
                part = Part(name, "link", body=index, inward=inward, side=1 if inward @ first_inward > 0 else -1)
                self._add_geoms(body, part, own, friction=0.0, condim=4, **options)

    def _inward(self, link: str, shapes: Sequence[Convex]) -> Array | None:
        """The way that a link's middle goes as the gripper closes, if it moves at all."""
        arm = self._arm
        if not (shapes and arm.gripper):
            return None
        middles_m = [each.origin[:3, 3] if each.corners_m is None else each.corners_m.mean(axis=0) for each in shapes]
        shut, wide = (arm.mount(link, arm.finger_positions(width_m)).offset for width_m in (0, arm.gripper.widest_m))
        travel_m: Array = ((shut - wide) @ np.append(np.mean(middles_m, axis=0), 1))[:3]
        return travel_m / length_m if (length_m := float(np.linalg.norm(travel_m))) > 1e-6 else None

    def _add_geoms(self, body: Element, part: Part, shapes: Sequence[Convex], **options: object) -> None:
        """Of two geoms, the greater friction counts. Links and the plane have none, so that what they meet decides."""
        options = {"contype": 0, "conaffinity": 0, "user": len(self.parts)} | options
        if options["friction"] == 0.0:
            options["friction"] = (0, _SPIN_FRICTION_M if part.side else 0, 0)
        self.parts.append(part)
        for shape in shapes:
            if shape.corners_m is None:
                _add(body, "geom", type=shape.kind, size=shape.size_m, **_placed(shape.origin), **options)
            else:
                mesh = f"hull {len(self._assets)}"
                _add(self._assets, "mesh", name=mesh, vertex=shape.corners_m.round(7).ravel())
                _add(body, "geom", type="mesh", mesh=mesh, **options)


def _add_inertial(body: Element, inertial: Inertial) -> None:
    moments, axes = np.linalg.eigh(inertial.inertia_kgm2)
    moments = moments.clip(1e-9)
    moments[2] = min(moments[2], 0.999999 * (moments[0] + moments[1]))  # as in any solid, but not in every URDF
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes * np.linalg.det(axes), inertial.centre_m
    _add(body, "inertial", mass=inertial.mass_kg, diaginertia=moments, **_placed(pose))


def _convex(box: Box) -> Convex:
    half_m = tuple(box.half_m.tolist())
    return Convex("cylinder", np.eye(4), half_m[1:]) if box.is_round else Convex("box", np.eye(4), half_m)


def _placed(pose: Array) -> dict[str, Array]:
    return {"pos": pose[:3, 3], "quat": quaternion_xyzw(pose)[[3, 0, 1, 2]]}


def _add(parent: Element, tag: str, /, **values: object) -> Element:
    def text(value: object) -> str:
        return " ".join(map(str, np.ravel(value).tolist())) if isinstance(value, tuple | np.ndarray) else str(value)

    return SubElement(parent, tag, {key: text(value) for key, value in values.items()})
