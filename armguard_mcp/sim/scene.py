"""The scene file: what lies on the simulated table at the start."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from PIL import ImageColor
from pydantic import AfterValidator, Field, ValidationError, model_validator

from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.rotations import pose_matrix, rotation_from_rpy
from armguard_mcp.paths import share_folder
from armguard_mcp.policy.document import Fault, UnreadableError, read_document
from armguard_mcp.policy.fields import FROM_LIST, Name, Section, Text
from armguard_mcp.policy.layout import describe
from armguard_mcp.policy.problems import Problem
from armguard_mcp.policy.wording import schema_faults
from armguard_mcp.sim.boxes import Box, overlap_m
from armguard_mcp.text import quoted, suggestion

FORMAT = 1
MAX_OBJECTS = 64
TABLE_NAME = "table"
STIFFNESS_N_PER_M = 10_000.0
MAX_STIFFNESS_N_PER_M = 1e6
FRICTION = 0.5
_MAY_OVERLAP_M = 0.0005


def _within(lowest: float, highest: float, unit: str) -> AfterValidator:
    def check(value: float) -> float:
        if not lowest <= value <= highest:
            raise ValueError(f"must be from {lowest:g} to {highest:g}, not {value:g}. The unit is {unit}")
        return value

    return AfterValidator(check)


def _colour(text: str) -> str:
    try:
        ImageColor.getrgb(text)
    except ValueError:
        hint = suggestion(text.lower(), ("red", "green", "blue", "yellow", "orange", "purple", "white", "gray"))
        raise ValueError(f'must be a CSS colour name, or such as "#ff8800", not {quoted(text)}. {hint}') from None
    return text


Coordinate = Annotated[float, _within(-3, 3, "the metre")]
Angle = Annotated[float, _within(-6.3, 6.3, "the radian")]
Length = Annotated[float, _within(0.001, 2, "the metre")]


class ObjectEntry(Section):
    """A box, or a cylinder along the z of its box."""

    name: Name = Field(description="A name of its own.")
    position: Annotated[tuple[Coordinate, Coordinate, Coordinate], FROM_LIST] = Field(description="Its centre [m].")
    size: Annotated[tuple[Length, Length, Length], FROM_LIST] = Field(description="Its full edge lengths [m].")
    shape: Literal["box", "cylinder"] = "box"
    roll_rad: Angle = 0.0
    pitch_rad: Angle = 0.0
    yaw_rad: Angle = 0.0
    mass_kg: Annotated[float, _within(0.001, 100, "the kilogram")] = 0.1
    colour: Annotated[Text, AfterValidator(_colour)] = "gray"
    label: Text = ""
    fixed: bool = False
    listed: bool = True
    friction: Annotated[float, _within(0.01, 2, "none: it is a coefficient")] = FRICTION
    stiffness_n_per_m: Annotated[float, _within(100, MAX_STIFFNESS_N_PER_M, "N/m")] = STIFFNESS_N_PER_M

    @model_validator(mode="after")
    def _is_circular(self) -> Self:
        if self.shape == "cylinder" and self.size[0] != self.size[1]:
            raise ValueError("a cylinder's size is [diameter, diameter, length]. Lay it down with pitch_rad: 1.5708")
        return self

    def box(self) -> Box:
        pose = pose_matrix(self.position)
        pose[:3, :3] = rotation_from_rpy((self.roll_rad, self.pitch_rad, self.yaw_rad))
        return Box(pose, np.divide(self.size, 2), self.shape == "cylinder")


class Scene(NamedTuple):
    """Unless it is `listed`, the cell has no list of objects at all, as a real one without MoveIt has none."""

    objects: tuple[ObjectEntry, ...] = ()
    listed: bool = True


class _SceneFile(Section):
    version: int = FORMAT
    listed: bool = True
    objects: Annotated[tuple[ObjectEntry, ...], FROM_LIST] = Field(description="A list, or [] for a bare table.")


class SceneError(ArmguardError):
    """A scene file that cannot be used, with every problem found in it."""

    def __init__(self, path: Path, problems: Sequence[Problem]) -> None:
        heading = f"{path}: invalid scene ({len(problems)} error(s))"
        super().__init__("\n".join([heading, *(f"  - {problem}" for problem in problems)]))


def bundled_scene_path() -> Path:
    return share_folder() / "config" / "scene.yaml"


def load_scene(path: Path | None = None) -> Scene:
    """Read a scene file, by default the bundled one. Raises `SceneError`."""
    path = path or bundled_scene_path()
    try:
        document = read_document(path)
    except UnreadableError as error:
        raise SceneError(path, [Problem("(file)", error.fault.reason, error.fault.line)]) from error
    faults, version = list(document.faults), document.data.get("version", FORMAT)
    scene = Scene()
    if type(version) in (int, float) and version != FORMAT:
        faults = [Fault(("version",), f"this release reads format {FORMAT}, not {version}")]
    else:
        try:
            file = _SceneFile.model_validate(document.data)
            scene = Scene(file.objects, file.listed)
        except ValidationError as error:
            faults += schema_faults(error, document.data, describe(_SceneFile))
        faults += _layout_faults(scene.objects)
    if faults:
        problems = [
            Problem(
                ".".join(map(str, fault.place)) or "(file)", fault.reason, fault.line or document.line_near(fault.place)
            )
            for fault in faults
        ]
        raise SceneError(path, sorted(problems, key=lambda problem: problem.line or 0))
    return scene


def reason_not_to_put(entry: ObjectEntry, others: Iterable[tuple[ObjectEntry, Box]]) -> str | None:
    """Fixed objects may reach into the table and into each other, since nothing would push them apart."""
    box = entry.box()
    if not entry.fixed and box.bottom_m < -_MAY_OVERLAP_M:
        return f"reaches into the table. This is its centre, so z is at least {box.half_height_m:g}"
    solid = ((other.name, theirs) for other, theirs in others if not (entry.fixed and other.fixed))
    inside = (name for name, theirs in solid if overlap_m(box, theirs) > _MAY_OVERLAP_M)
    return next((f"overlaps {quoted(name)}. Move one of them" for name in inside), None)


def _layout_faults(entries: Sequence[ObjectEntry]) -> Iterator[Fault]:
    if len(entries) > MAX_OBJECTS:
        yield Fault(("objects",), f"has {len(entries)} objects, and the most is {MAX_OBJECTS}")
        return
    earlier: dict[str, tuple[ObjectEntry, Box]] = {}
    for index, entry in enumerate(entries):
        if entry.name in (*earlier, TABLE_NAME):
            yield Fault(("objects", index, "name"), f"there is already a {quoted(entry.name)}. Choose another name")
        elif reason := reason_not_to_put(entry, earlier.values()):
            yield Fault(("objects", index, "position"), reason)
        earlier[entry.name] = entry, entry.box()
