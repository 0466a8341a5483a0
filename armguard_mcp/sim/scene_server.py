"""What the cell's scene server knows. Like move_group, it forgets every object when it restarts."""

import uuid
from collections.abc import Callable, Iterable


class SceneServer:
    """It outlasts a reset of the cell.

    Attributes:
        identity: Changes with each restart.
        forgotten: Names of objects that are in the cell but not listed.
        on_restart: Called after each restart.
    """

    def __init__(self) -> None:
        self.identity = uuid.uuid4().hex
        self.forgotten: set[str] = set()
        self.on_restart: Callable[[], None] = lambda: None

    def restart(self, object_names: Iterable[str]) -> None:
        """Become a new server that lists none of these objects."""
        self.identity, self.forgotten = uuid.uuid4().hex, set(object_names)
        self.on_restart()
