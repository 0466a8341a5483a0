"""A stroke: the arm keeps to its band and gives, and contact neither jams nor ends. Forces count from the start."""

import math

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.strokes import LEAST_GIVE_M_PER_N
from armguard_mcp.guard.safety.actions import Press
from armguard_mcp.guard.safety.loads import force_in_base_n, force_limit_n
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress, Start
from armguard_mcp.guard.safety.ports import WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import largest_gap, wrench_defect
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array

FELT_N = 2.0
"""A lighter push is lost in the drift of a wrench."""
_UNFELT_M = 0.005
_SMOOTHING = 0.05
_STICKING_S = 1.5  # until then the arm's mass and stuck joints, not its controller, may make the force


def pressing_n(arm: Arm, direction: tuple[float, ...], start: Snapshot, now: Snapshot) -> float | None:
    """Return by how much the force along a direction has risen, if that can be told."""
    before_n, force_n = force_in_base_n(arm, start), force_in_base_n(arm, now)
    return None if before_n is None or force_n is None else float((force_n - before_n) @ direction)


def _commanded_rad(action: Press) -> Array:
    positions_rad: Array = action.steering.band.states(np.array([action.steering.place]))[0][0]
    return positions_rad


class InBand(Monitor[Press]):
    watches = ("path",)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        joints, bound_rad = now.joints.usable, self.policy.motion.path_tolerance_rad
        off_rad, joint = largest_gap(joints.positions_rad, _commanded_rad(self.action).tolist()) if joints else (0, 0)
        if off_rad <= bound_rad:
            return None
        name = self.arm.joint_names[joint]
        text = f"{name} is {off_rad:.3f} rad off the stroke, over the tolerance of {bound_rad:g} rad"
        return StopReason.violating(StopCode.OFF_PATH, text)


class Jam(Monitor[Press]):
    """It ends the stroke below the force limit, so with no latch. A slide may meet a friction of about 1."""

    watches = ("a jam",)

    def __init__(self, envelope: Envelope, action: Press, start: Start) -> None:
        super().__init__(envelope, action, start)
        limit_n, held_n = force_limit_n(envelope, action, start.snapshot), action.stroke.force_n
        self._most_n = min(0.8 * limit_n, 1.5 * held_n + 5.0) if held_n else 0.6 * limit_n

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        change_n = math.dist(sample.force_n, self.start.snapshot.wrench.require().force_n)
        if wrench_defect(sample) or change_n <= self._most_n:
            return None
        return StopReason(StopCode.JAMMED, f"jammed: the force passed {self._most_n:.3g} N")


class ContactKept(Monitor[Press]):
    """The hand does not go on without a quarter of its force: that of the slide, or that which the push has needed."""

    watches = ("contact",)
    _steady_n = _needed_n = 0.0
    _felt_at_m: Array | None = None

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        stroke, steering, joints = self.action.stroke, self.action.steering, now.joints.usable
        force_n = pressing_n(self.arm, stroke.direction, self.start.snapshot, now)
        if force_n is None or joints is None or not 0 < steering.place.along_s < steering.band.due_s:
            return None
        self._steady_n += _SMOOTHING * (force_n - self._steady_n)
        self._needed_n = stroke.force_n or max(self._needed_n, self._steady_n)
        tcp_m = self.arm.tcp_pose(joints.positions_rad)[:3, 3]
        if self._felt_at_m is None or self._needed_n < FELT_N or force_n >= self._needed_n / 4:
            self._felt_at_m = tcp_m
        if math.dist(tcp_m, self._felt_at_m) <= _UNFELT_M:
            return None
        text = f"contact was lost: the hand went on for {1000 * _UNFELT_M:g} mm at under {self._needed_n / 4:.1f} N"
        return StopReason(StopCode.CONTACT_LOST, text)


class ArmGives(Monitor[Press]):
    """Whatever the policy says, the arm must be measured to part from its command as the force first builds.

    That may be either way: joints that stick hold the hand where it landed while the command backs off.
    """

    _lags_m = (0.0, 0.0)  # the least and the most since the hand was last free
    _pressing_since_s = math.inf
    _has_given = False

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        stroke, joints = self.action.stroke, now.joints.usable
        force_n = pressing_n(self.arm, stroke.direction, self.start.snapshot, now)
        if self._has_given or force_n is None or joints is None:
            return None
        commanded, measured = self.arm.tcp_pose(np.array([_commanded_rad(self.action), joints.positions_rad]))
        lag_m = float((commanded - measured)[:3, 3] @ stroke.direction)
        if force_n < FELT_N / 4:
            self._lags_m, self._pressing_since_s = (lag_m, lag_m), math.inf
        if force_n < 0.75 * FELT_N:
            return None
        least_m, most_m = self._lags_m = min(self._lags_m[0], lag_m), max(self._lags_m[1], lag_m)
        given_m, self._pressing_since_s = most_m - least_m, min(self._pressing_since_s, now.now_s)
        self._has_given = given_m >= LEAST_GIVE_M_PER_N * max(force_n, FELT_N)
        if self._has_given or now.now_s - self._pressing_since_s < _STICKING_S:
            return None
        return StopReason(
            StopCode.TOO_STIFF,
            f"the arm is too stiff to move in contact: it gave {1000 * given_m:.2f} mm under {force_n:.1f} "
            "N, whatever force.give_m_per_n says",
        )
