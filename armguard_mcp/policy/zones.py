"""Zones: four ways to write one, and one way to read it."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from armguard_mcp.policy.fields import (
    FROM_LIST,
    ContactForce,
    Margin,
    Name,
    Names,
    Positive,
    Section,
    ToolSpeed,
    Vector,
)

# The geometry keys of each form, which is picked by the keys that a zone has.
ZONE_FORMS = (("min", "max"), ("center", "size"), ("center", "radius", "height"), ("center", "radius"))


def _optional(description: str) -> Any:
    """Declare a key that only some forms have, and that a dumped zone of another form leaves out."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class Zone(Section):
    """A solid that is fixed in the base frame.

    The fields hold what the file says. The properties describe every form alike: a shape about `center_m`, turned
    by `xyzw`.
    """

    name: Name = Field(description="Name of the zone, shown in refusals. Unique.")
    min: Vector | None = _optional("Lowest corner of a box, x y z in the base frame [m].")
    max: Vector | None = _optional("Highest corner of a box, x y z in the base frame [m].")
    center: Vector | None = _optional("Centre of a box, cylinder or sphere, x y z in the base frame [m].")
    size: Annotated[tuple[Positive, Positive, Positive], FROM_LIST] | None = _optional(
        "Full side lengths of a box, along its own x y z [m]."
    )
    radius: Positive | None = _optional("Radius of a cylinder or sphere [m].")
    height: Positive | None = _optional("Full height of a cylinder, along its own z [m].")
    orientation: Annotated[tuple[float, float, float, float], FROM_LIST] | None = _optional(
        "Turn of the zone about its centre, as a unit quaternion x y z w. Unset: not turned."
    )
    exempt_links: Names = Field(default=(), description="Links to which this zone does not apply.")

    @property
    def shape(self) -> Literal["box", "cylinder", "sphere"]:
        """The kind of solid."""
        if self.radius is None:
            return "box"
        return "sphere" if self.height is None else "cylinder"

    @property
    def center_m(self) -> Vector:
        """The centre, in the base frame."""
        if self.center is not None:
            return self.center
        assert self.min is not None and self.max is not None
        x, y, z = (low / 2 + high / 2 for low, high in zip(self.min, self.max, strict=True))
        return x, y, z

    @property
    def half_size_m(self) -> Vector:
        """Half the extent along the zone's own axes. For a cylinder or sphere, that of the box around it."""
        if self.radius is not None:
            return self.radius, self.radius, self.radius if self.height is None else self.height / 2
        if self.size is not None:
            x, y, z = (side / 2 for side in self.size)
        else:
            assert self.min is not None and self.max is not None
            x, y, z = (high / 2 - low / 2 for low, high in zip(self.min, self.max, strict=True))
        return x, y, z

    @property
    def radius_m(self) -> float:
        """The radius of a cylinder or sphere, and 0 for a box."""
        return self.radius or 0.0

    @property
    def half_height_m(self) -> float:
        """Half the extent along the zone's own z axis."""
        return self.half_size_m[2]

    @property
    def xyzw(self) -> tuple[float, float, float, float]:
        """The rotation from the zone's axes to the base frame, scaled to exactly unit length."""
        if self.orientation is None:
            return 0.0, 0.0, 0.0, 1.0
        length = math.hypot(*self.orientation)
        x, y, z, w = (part / length for part in self.orientation)
        return x, y, z, w


class KeepOut(Zone):
    """A zone that no link may come near."""

    margin_m: Margin | None = _optional(
        "Least distance from any link to this zone [m]. Unset: `workspace.margin_m`, or `workspace.object_margin_m` "
        "if it is touchable."
    )
    people: bool = Field(
        default=False,
        description="People may be here. The margin then covers the arm's give too, the arm slows as it nears, and "
        "coming close asks for approval.",
    )


class SlowZone(Zone):
    """A zone that may be entered, under lower limits."""

    max_speed_mps: ToolSpeed | None = _optional("Cap on the speed of any link that is in this zone [m/s].")
    max_force_n: ContactForce | None = _optional("Force limit of a motion that enters this zone [N].")
