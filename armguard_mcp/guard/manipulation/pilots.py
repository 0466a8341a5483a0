"""Choose the rates of a stroke from what is measured. The kernel keeps them in the band, so they are not trusted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from armguard_mcp.envelope.verdict import Stroke
from armguard_mcp.guard.safety.monitors.stroke import pressing_n
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.band import Band, Place
from armguard_mcp.model.rotations import Array

Rates = tuple[float, float]

_STAND: Rates = (0.0, 0.0)
_AT_BOTTOM_M = 0.0003
_TOUCHING_N = 0.8
_SEEK_MPS = 0.004
_SEEK_FROM_M = 0.006  # a surface may be this much higher than the policy has it, and still be met gently
_BANDWIDTH_PER_S = 3.0
_FORCE_BANDWIDTH_PER_S = 2.0
_GIVES_M_PER_N = (5e-4, 3e-3)  # joints that stick make the arm seem stiffer than it is in motion
_STANDS_AT_N = 2.0
_STUCK_M, _STUCK_EXCESS_N = 3e-5, 1.5
_SHARE_STEP = 0.03
_CREEP_MPS = 0.002
_LOOSE_M = 0.007
_LOOK_AHEAD_S = 0.12
_STRAIGHT = 0.85  # the cosine of about 30 degrees
_SAMPLES = 1000
_ARRIVED_M = 0.0005
_SHORT_M = 0.003


@dataclass
class StrokePilot:
    """`forces_n` are those along the direction, once for each command while the hand went along its path."""

    arm: Arm
    stroke: Stroke
    band: Band
    look: Callable[[], Snapshot]
    give_up: Callable[[StopReason], None]
    longest_s: float
    start: Snapshot | None = None
    forces_n: list[float] = field(default_factory=list)
    is_done: bool = False

    def __call__(self, place: Place) -> Rates | None:
        now = self.look()
        self.start = self.start or now
        if now.now_s - self.start.now_s > self.longest_s:
            text = f"the stroke has taken all {self.longest_s:g} s of motion.max_duration_s. Each corner takes several"
            self.give_up(StopReason(StopCode.STEP_FAILED, text))
        force_n = pressing_n(self.arm, self.stroke.direction, self.start, now)
        if force_n is None or now.joints.usable is None:
            return _STAND  # a monitor is about to stop the arm
        rates = _STAND if self.is_done else self.rates(place, force_n, now)
        if not self.is_done:
            self.forces_n += [force_n] if place.along_s else []
            return rates
        if place.along_s >= self.band.length_s:
            return None
        # The step ends at the path's end, so what is left of that is run in the air.
        return (0.0, -self.band.plunge_mps) if place.depth_m > self.band.contact_m / 2 else (1.0, 0.0)

    def rates(self, place: Place, force_n: float, now: Snapshot) -> Rates:
        raise NotImplementedError

    def is_at_bottom(self, place: Place) -> bool:
        return place.depth_m > self.band.depth_m - _AT_BOTTOM_M


class SlidePilot(StrokePilot):
    """Feels for the surface, learns the give while the force builds, and then holds the force by the depth.

    A joint that turns round shifts the force by its friction, so the hand slows for as long as the force is off.
    """

    _free_m = _give_m_per_n = 0.0
    _was_there = False
    _tcp_m: Array | None = None

    def rates(self, place: Place, force_n: float, now: Snapshot) -> Rates:
        band, error_n = self.band, self.stroke.force_n - force_n
        self.is_done = place.along_s >= band.length_s or (place.along_s >= band.due_s and self._has_arrived(now))
        if self.is_at_bottom(place) and error_n > self.stroke.force_n / 4:
            past_mm = 1000 * (band.depth_m - band.contact_m)
            text = f"no contact: only {max(force_n, 0.0):.1f} N, {past_mm:.0f} mm past where the surface should be"
            self.give_up(StopReason(StopCode.CONTACT_LOST, text))
        if not self._give_m_per_n:
            if force_n < _TOUCHING_N:
                self._free_m, self._was_there = place.depth_m, False
                return 0.0, band.plunge_mps if place.depth_m < band.contact_m - _SEEK_FROM_M else _SEEK_MPS
            # One reading may be the impact's, so it takes two.
            was_there, self._was_there = self._was_there, error_n < self.stroke.force_n / 10
            if not (was_there and self._was_there):
                return 0.0, 0.0 if self._was_there else _SEEK_MPS
            self._give_m_per_n = float(np.clip((place.depth_m - self._free_m) / force_n, *_GIVES_M_PER_N))
        most = np.interp(place.along_s, *self._most_shares)
        share = min(most * (1 - abs(error_n) / _STANDS_AT_N), place.share + _SHARE_STEP)
        before_m, self._tcp_m = self._tcp_m, self.arm.tcp_pose(now.joints.require().positions_rad)[:3, 3]
        if error_n < 0 and (before_m is None or math.dist(before_m, self._tcp_m) < _STUCK_M):
            # Stuck joints keep the force up while the command backs off, and the hand would jump off as they let go.
            error_n = min(error_n + _STUCK_EXCESS_N, 0.0)
        return share, _FORCE_BANDWIDTH_PER_S * self._give_m_per_n * error_n

    @cached_property
    def _most_shares(self) -> tuple[Array, Array]:
        """By the time on the path: a creep at its start and round each corner, where the joints break loose."""
        times_s = np.linspace(0.0, self.band.length_s, _SAMPLES)
        path_m = self.arm.tcp_pose(self.band.top.sample(times_s)[0])[:, :3, 3]
        steps_m = np.diff(path_m, axis=0)
        lengths_m = np.linalg.norm(steps_m, axis=1) + 1e-12
        gone_m, ways = np.cumsum(lengths_m), steps_m / lengths_m[:, None]
        before, ahead = (
            ways[gone_m.searchsorted(gone_m + by_m).clip(max=len(ways) - 1)] for by_m in (-_LOOSE_M, _LOOSE_M / 2)
        )
        is_turning = (gone_m < _LOOSE_M) | ((before * ahead).sum(axis=1) < _STRAIGHT)
        speeds_mps = lengths_m / times_s[1]
        soon_mps = np.maximum(speeds_mps, np.interp(times_s[1:] + _LOOK_AHEAD_S, times_s[1:], speeds_mps))
        return times_s[1:], np.where(is_turning, np.minimum(_CREEP_MPS / soon_mps, 1.0), 1.0)

    def _has_arrived(self, now: Snapshot) -> bool:
        postures_rad = [
            *self.band.top.sample([self.band.due_s, self.band.length_s])[0],
            now.joints.require().positions_rad,
        ]
        goal_m, end_m, tcp_m = self.arm.tcp_pose(np.array(postures_rad))[:, :3, 3]
        return bool((tcp_m - goal_m) @ (end_m - goal_m) >= 0)


class PushPilot(StrokePilot):
    """Closes in, pushes, and then leans on until the measured hand has come as far as the object is to go."""

    advance_m = 0.0

    def rates(self, place: Place, force_n: float, now: Snapshot) -> Rates:
        band, short_m = self.band, self.stroke.distance_m - self.note_advance(now)
        if place.along_s < band.length_s:
            return (1.0, 0.0) if place.along_s or place.depth_m > band.contact_m - _SHORT_M else (0.0, band.plunge_mps)
        self.is_done = short_m < _ARRIVED_M or (self.is_at_bottom(place) and short_m < _SHORT_M)
        if self.is_at_bottom(place) and not self.is_done:
            self.give_up(
                StopReason(
                    StopCode.JAMMED, f"jammed: {force_n:.1f} N does not move it the last {1000 * short_m:.0f} mm"
                )
            )
        return 0.0, _BANDWIDTH_PER_S * max(short_m, 2 * _ARRIVED_M)

    def note_advance(self, now: Snapshot) -> float:
        """Return how far the measured hand has taken the object: the most that it has come past the contact."""
        if joints := now.joints.sample:
            start_m, tcp_m = self.arm.tcp_pose(np.array([self.band.top.positions_rad[0], joints.positions_rad]))[
                :, :3, 3
            ]
            self.advance_m = max(self.advance_m, float((tcp_m - start_m) @ self.stroke.direction) - self.band.contact_m)
        return self.advance_m
