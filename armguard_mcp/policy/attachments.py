"""Shapes that the policy fixes to a link of the URDF, such as a tool or a wrist camera."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from armguard_mcp.policy.fields import FROM_LIST, Name, Positive, Section, Vector

# The keys that give each form its shape.
ATTACHMENT_FORMS = (("size",), ("radius", "height"), ("radius",), ("mesh",), ("mesh", "mesh_scale"))


class Attachment(Section):
    """One shape on a link. It becomes a link of its own, under its name."""

    link: Name = Field(description="URDF link that carries the shape.")
    center: Vector = Field(description="Centre of the shape, or origin of the mesh, x y z in that link's frame [m].")
    orientation: Annotated[tuple[float, float, float, float], FROM_LIST] | None = Field(
        default=None, description="Turn of the shape in that frame, as a unit quaternion x y z w. Unset: not turned."
    )
    size: Annotated[tuple[Positive, Positive, Positive], FROM_LIST] | None = Field(
        default=None, description="Full side lengths of a box, along its own x y z [m]."
    )
    radius: Positive | None = Field(default=None, description="Radius of a cylinder or sphere [m].")
    height: Positive | None = Field(default=None, description="Full height of a cylinder, along its own z [m].")
    mesh: Annotated[str, Field(min_length=1, max_length=4096)] | None = Field(
        default=None, description="Mesh file, relative to the policy file, or a `package://` address."
    )
    mesh_scale: Positive | None = Field(
        default=None, description="Length of one of the mesh's units, such as 0.001 for millimetres [m]. Unset: 1."
    )
