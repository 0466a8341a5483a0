"""The objects that an agent says are there. Nothing has checked its word, so they may only add to any check."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from armguard_mcp.guard.manipulation.stored import StoredFile
from armguard_mcp.model.objects import NO_TURN, SceneObject, Shape

MAX_DECLARED = 32

_Triple = tuple[float, float, float]


class _Stored(BaseModel):
    format: Literal[1] = 1
    objects: list[tuple[str, _Triple, tuple[float, float, float, float], _Triple, bool]] = []


def declared_object(
    name: str, position_m: tuple[float, ...], xyzw: tuple[float, ...], size_m: tuple[float, ...], is_cylinder: bool
) -> SceneObject:
    """A cylinder gets the greater of the first two sides as its diameter."""
    size_m = (max(size_m[:2]), max(size_m[:2]), size_m[2]) if is_cylinder else size_m
    shapes = (Shape("cylinder", (0.0, 0.0, 0.0), NO_TURN, size_m),) if is_cylinder else ()
    return SceneObject(name, position_m, xyzw, size_m, shapes, is_declared=True)


class DeclaredObjects:
    """Each has a name of its own. With a path they outlast the guard, as the things themselves do."""

    def __init__(self, path: Path | None) -> None:
        self._file = StoredFile(path)
        stored = self._file.read(_Stored(), "Delete it, and have the agent declare its objects again")
        self.all = tuple(declared_object(*row) for row in stored.objects)

    def named(self, name: str) -> SceneObject | None:
        return next((each for each in self.all if each.name == name), None)

    def put(self, thing: SceneObject) -> None:
        """Add one, in place of any of its name."""
        assert thing.is_declared
        self._keep((*(each for each in self.all if each.name != thing.name), thing))

    def remove(self, name: str) -> None:
        self._keep(tuple(each for each in self.all if each.name != name))

    def forget(self) -> None:
        self._keep(())

    def close(self) -> None:
        self._file.close()

    def _keep(self, objects: tuple[SceneObject, ...]) -> None:
        self.all = objects
        rows = [(each.name, each.position_m, each.xyzw, each.size_m, bool(each.shapes)) for each in objects]
        self._file.write(_Stored.model_validate({"objects": rows}))
