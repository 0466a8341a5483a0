"""The recent snapshots, kept so that their pixels can be located after the arm has moved on."""

from dataclasses import dataclass
from typing import NamedTuple

from armguard_mcp.errors import Refused
from armguard_mcp.guard.recent import Recent
from armguard_mcp.guard.safety.ports import Calibration, CameraFrame

KEPT = 8
_SAME_STAMP_S = 1e-3


class Posture(NamedTuple):
    positions_rad: tuple[float, ...]
    opening_m: float


@dataclass(frozen=True)
class Shot:
    """A snapshot without its colours.

    Attributes:
        source_px: The image's width and height as published, and `shown_px` as the agent saw it.
        calibration: Or why there is none. The same goes for `depth`.
        postures: The arm just before and just after, or none if its joints were not known.
    """

    topic: str
    stamp_s: float
    frame_id: str
    source_px: tuple[int, int]
    shown_px: tuple[int, int]
    calibration: Calibration | str
    depth: CameraFrame | str
    postures: tuple[Posture, ...]


class Shots:
    def __init__(self) -> None:
        self._kept = Recent[tuple[str, float], Shot](KEPT)

    def add(self, shot: Shot) -> None:
        self._kept[shot.topic, shot.stamp_s] = shot

    def find(self, topic: str, stamp_s: float | None) -> Shot:
        """The one with this stamp, or else the topic's last."""
        for shot in reversed(self._kept.values()):
            if shot.topic == topic and (stamp_s is None or abs(shot.stamp_s - stamp_s) < _SAME_STAMP_S):
                return shot
        which = "" if stamp_s is None else " with that stamp"
        raise Refused(f"none of the last {KEPT} snapshots is of {topic}{which}. Call camera_snapshot first")
