"""Value types that several tools share."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, model_validator

MAX_COORDINATE_M = 1000.0

# A micrometre or a microradian is finer than any arm repeats; more digits only cost the agent tokens.
Number = Annotated[float, PlainSerializer(lambda value: round(value, 6) + 0.0, return_type=float)]


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return round(float(value), 6) + 0.0 if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return value


Details = Annotated[dict[str, Any], AfterValidator(_rounded)]


class Shape(BaseModel):
    """Base of everything that crosses the wire: closed, finite and immutable."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Vector3(Shape):
    x: Number
    y: Number
    z: Number

    @classmethod
    def of(cls, xyz: Any) -> Self:
        return cls(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))

    @property
    def xyz(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z


class Position(Vector3):
    @model_validator(mode="after")
    def _in_metres(self) -> Self:
        if max(map(abs, self.xyz)) > MAX_COORDINATE_M:
            raise ValueError(f"coordinates are in metres and at most {MAX_COORDINATE_M:g}")
        return self


class Size(Vector3):
    @model_validator(mode="after")
    def _in_metres(self) -> Self:
        if not 0.0005 <= min(self.xyz) <= max(self.xyz) <= 3:
            raise ValueError("each side is in metres, from 0.0005 to 3")
        return self


class Region(Shape):
    min: Position
    max: Position

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(low >= high for low, high in zip(self.min.xyz, self.max.xyz, strict=True)):
            raise ValueError("min must be below max in each of x, y and z")
        return self


class Quaternion(Shape):
    x: Number
    y: Number
    z: Number
    w: Number

    @model_validator(mode="before")
    @classmethod
    def _whole(cls, parts: Any) -> Any:
        """Three numbers are most often Euler angles or a rotation vector, which a default for `w` would misread."""
        if isinstance(parts, dict) and (missing := [name for name in "xyzw" if parts.get(name) is None]):
            raise ValueError(
                f"a quaternion needs all of x, y, z and w, and this lacks {', '.join(missing)}. They are not angles: "
                'a turn of A rad about z is {"x": 0, "y": 0, "z": sin(A/2), "w": cos(A/2)}. Leave the argument out to '
                "keep the orientation"
            )
        return parts

    @model_validator(mode="after")
    def _near_unit_length(self) -> Self:
        length = math.hypot(self.x, self.y, self.z, self.w)
        if abs(length - 1.0) > 0.02:
            raise ValueError(f"a quaternion must have unit length, not {length:.4g}")
        return self

    @property
    def xyzw(self) -> tuple[float, float, float, float]:
        length = math.hypot(self.x, self.y, self.z, self.w)
        return self.x / length, self.y / length, self.z / length, self.w / length


class Pose(Shape):
    frame_id: str
    position: Vector3
    orientation: Quaternion


class Violation(Shape):
    """One broken rule. A hard one rejects a plan; a soft one asks for approval."""

    code: str
    severity: Literal["hard", "soft"]
    message: str
    detail: Details = Field(default_factory=dict)


class Clearance(Shape):
    """The closest approach of any link to a zone, an object or the floor."""

    distance_m: Number
    link: str
    zone: str
    time_s: Number = 0.0
    margin_m: Number = 0.0
