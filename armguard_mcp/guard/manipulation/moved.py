"""Where the guard has put objects. A scene that nothing keeps up to date still lists them where they were taken."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from armguard_mcp.guard.manipulation.stored import StoredFile
from armguard_mcp.guard.safety.changes import not_among
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.model.objects import SceneObject

Objects = tuple[SceneObject, ...]


@dataclass(frozen=True)
class _Moved:
    """One object that the guard has moved. Scene entries are kept as their boxes.

    Attributes:
        thing: The object, where it was set down.
        outdated: The scene's entry for it, if that is known to show an empty place.
        namesakes: The scene's entries of that name when it was first taken. Any other is news of it.
    """

    thing: SceneObject
    outdated: SceneObject | None
    namesakes: Objects

    def stands(self, listed: Objects) -> bool:
        """Whether the scene has said nothing new of the object."""
        now = _boxes_named(listed, self.thing.name)
        return not not_among([self.outdated], now) if self.outdated else not not_among(now, self.namesakes)


_Box = tuple[str, tuple[float, float, float], tuple[float, float, float, float], tuple[float, float, float]]


class _Stored(BaseModel):
    format: Literal[1] = 1
    server: str
    moved: list[tuple[_Box, _Box | None, list[_Box]]]


class MovedObjects:
    """It outlasts the guard, in a file, for as long as the scene's server runs. Shapes then count as their box."""

    def __init__(self, path: Path) -> None:
        self._file = StoredFile(path)
        self._taken: _Moved | None = None
        self._is_followed = False
        stored = self._file.read(_Stored(server="", moved=[]), "Make the scene show every object, then delete the file")
        self._server = stored.server
        self._moved = [
            _Moved(SceneObject(*thing), outdated and SceneObject(*outdated), tuple(SceneObject(*box) for box in others))
            for thing, outdated, others in stored.moved
        ]

    @property
    def things(self) -> Objects:
        """Each where it was set down."""
        return tuple(each.thing for each in self._moved)

    def review(self, listing: SceneListing) -> None:
        """Forget whatever the scene has news of."""
        is_same_run, self._server = listing.server == self._server, listing.server
        self._keep([each for each in self._moved if is_same_run and each.stands(listing.objects)])
        if (taken := self._taken) and not taken.stands(listing.objects):
            self._is_followed |= bool(not_among(_boxes_named(listing.objects, taken.thing.name), taken.namesakes))

    def forget(self) -> None:
        self._keep([])

    def corrected(self, listed: Objects) -> Objects:
        """The scene's objects, with each that was moved where it was set down."""
        objects = list(listed)
        for each in self._moved:
            if each.outdated and (entry := _entry_for(each.outdated, objects)):
                objects.remove(entry)
        return (*objects, *self.things)

    def take(self, thing: SceneObject, listed: Objects) -> None:
        """The fingers have closed on one of the corrected objects."""
        first_time = _Moved(thing, _box(thing), _boxes_named(listed, thing.name))
        self._taken = next((each for each in self._moved if each.thing == thing), first_time)
        self._is_followed = False

    def place_left(self, objects: Objects) -> SceneObject | None:
        """The one of the corrected objects that shows the taken one where it was taken, if any still does."""
        return _entry_for(_box(self._taken.thing), objects) if self._taken else None

    def release(self, thing: SceneObject, listed: Objects, *, came_along: bool) -> None:
        """The taken object is here now or, unless it surely `came_along`, perhaps still where it was."""
        taken, self._taken = self._taken, None
        if taken is None or not not_among([thing], [taken.thing]):
            return
        is_outdated = came_along and taken.outdated and _entry_for(taken.outdated, listed)
        moved = _Moved(thing, taken.outdated if is_outdated else None, taken.namesakes)
        others = [each for each in self._moved if not (came_along and each is taken)]
        # A scene that showed the object on its way is believed, even if it shows it back where it was taken.
        is_known = self._is_followed and _boxes_named(listed, thing.name)
        self._keep([*others, moved] if moved.stands(listed) and not is_known else others)

    def close(self) -> None:
        self._file.close()

    def _keep(self, moved: list[_Moved]) -> None:
        if moved != self._moved:
            self._moved = moved
            rows = [(_row(m.thing), m.outdated and _row(m.outdated), list(map(_row, m.namesakes))) for m in moved]
            stored = _Stored.model_validate({"server": self._server, "moved": rows})
            self._file.write(stored)


def _box(thing: SceneObject) -> SceneObject:
    return replace(thing, shapes=())


def _row(thing: SceneObject) -> tuple[object, ...]:
    return thing.name, thing.position_m, thing.xyzw, thing.size_m


def _boxes_named(objects: Objects, name: str) -> Objects:
    return tuple(_box(each) for each in objects if each.name == name)


def _entry_for(box: SceneObject, objects: Objects | list[SceneObject]) -> SceneObject | None:
    return next((each for each in objects if each.name == box.name and not not_among([_box(each)], [box])), None)
