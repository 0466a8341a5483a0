"""An object of the scene on its way in the hand, and where it comes to rest."""

from dataclasses import dataclass, replace

from armguard_mcp.guard.safety.changes import PAYLOAD_SHIFT_M
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.payload import Payload, corners_m, shift_m
from armguard_mcp.model.rotations import Array

_SETTLING_M = 0.01


@dataclass
class Carry:
    """
    Attributes:
        tcp_pose: Where the hand was last seen with the object.
        squeezed_at: Where the object was when the fingers were last known to squeeze it.
        came_along: The hand has not moved on without squeezing it.
    """

    grip: int
    payload: Payload
    tcp_pose: Array
    squeezed_at: SceneObject
    came_along: bool = True

    def follow(self, payload: Payload, tcp_pose: Array | None, *, is_squeezed: bool) -> None:
        self.payload, self.tcp_pose = payload, self.tcp_pose if tcp_pose is None else tcp_pose
        here = payload.placed(self.tcp_pose)
        if is_squeezed:
            self.squeezed_at = here
        elif shift_m(self.squeezed_at, here) > PAYLOAD_SHIFT_M:
            self.came_along = False

    def landed(self, fall_m: float) -> SceneObject:
        """The object once it has fallen. Something unlisted may have caught it, so a long fall fills its whole way."""
        thing = self.payload.placed(self.tcp_pose)
        if fall_m <= _SETTLING_M:
            x, y, z = thing.position_m
            return replace(thing, position_m=(x, y, z - max(fall_m, 0.0)))
        points_m = corners_m(thing)
        low_m, high_m = points_m.min(axis=0) - (0.0, 0.0, fall_m), points_m.max(axis=0)
        return SceneObject(
            thing.name, tuple(((low_m + high_m) / 2).tolist()), NO_TURN, tuple((high_m - low_m).tolist())
        )
