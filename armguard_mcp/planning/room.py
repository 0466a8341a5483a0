"""The room that the hand and its load have, whatever the arm's posture. It is quick, and only guides a search."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.cell import Floor, Thing
from armguard_mcp.envelope.certify import opening_span_m
from armguard_mcp.envelope.collisions import PLANNING_PAD_M
from armguard_mcp.envelope.handling import is_expected
from armguard_mcp.envelope.scene import Pair
from armguard_mcp.envelope.sweep import Sweep
from armguard_mcp.envelope.tasks import LEVEL, UP
from armguard_mcp.envelope.touch import DOWN, TouchExemption
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Opening
from armguard_mcp.model.other_links import OtherLink
from armguard_mcp.model.proximity import Budget, DistanceQuery, OutOfBudget
from armguard_mcp.model.rotations import Array, inverse_pose, pose_matrix

HOVER_M = 0.06
"""The usual length of the straight legs to an object and away from it."""
BOX = "workspace.box"

_LONGER_M = (0.09, 0.12, 0.16, 0.2)
_SHORTER_M = (0.045, 0.03, 0.02)
_HEADROOM_M = 0.1
_SPARE_M = 0.004  # so that a lift that ends a little short has still left the margin
_STEPS = 5000
_TOUCH_STARTS = 16  # the payload box round a declared load may reach well below it


def shifted(pose: Array, by_m: Array) -> Array:
    """The same orientation at another position."""
    moved = pose.copy()
    moved[:3, 3] += by_m
    return moved


class _HandSweep(Sweep):
    """The last body at some poses of the TCP. The other bodies are far overhead, where nothing is."""

    def __init__(self, arm: Arm, tcp_poses: Array) -> None:
        self.arm = arm
        self.poses = np.tile(pose_matrix((0.0, 0.0, 1000.0)), (len(arm.joint_names) + 1, len(tcp_poses), 1, 1))
        self.poses[-1] = tcp_poses @ inverse_pose(arm.tcp_offset)


class Room:
    """Answers for one load, one set of objects and one opening of the fingers. Poses are the TCP's."""

    def __init__(self, envelope: Envelope, around: Conditions, opening_m: float) -> None:
        self._arm, self._policy, self._world = envelope.arm, envelope.policy, envelope.world(around)
        self._around = replace(around, touching=DOWN, touched=None, handles=True)
        self._opening_m: Opening = opening_span_m(self._arm, opening_m) or (0.0, 0.0)

    def blockers(self, start: Array, end: Array, *, by_touch: bool = False) -> list[str]:
        """Name what blocks the straight way between two poses. `by_touch` is for a way straight down."""
        sweep, box = _HandSweep(self._arm, np.array([start, end])), self._policy.workspace.box
        touch = TouchExemption(self._world, self._around, sweep, self._opening_m, 0.0) if by_touch else None
        lowest_m = (*box.min[:2], -np.inf) if touch and touch.may_pass(-UP) else box.min
        found = [BOX] if (sweep.tcp_m < lowest_m).any() or (sweep.tcp_m > box.max).any() else []
        budget = Budget(_STEPS)
        try:
            for pair in self._near(sweep, budget):
                if (name := _name(pair)) not in found and not (
                    (touch and touch.excuses_pair(pair, budget))
                    or is_expected(pair, self._world, sweep, self._opening_m, budget)
                ):
                    found.append(name)
        except OutOfBudget:
            found.append("shapes that are too intricate to check")
        return found

    def is_clear(self, *poses: Array) -> bool:
        """Whether the hand keeps every margin at a pose, or between two, with no exemption."""
        try:
            return not any(self._near(_HandSweep(self._arm, np.array(poses)), Budget(_STEPS)))
        except OutOfBudget:
            return False

    def way_out_m(self, pose: Array, direction: Array, usual_m: float = HOVER_M) -> float | None:
        """How far to go along a direction: until clear of everything and, if it is not upward, out from under cover.

        That is `usual_m` if it will do, more if need be, and less where there is no room. None if nothing will do.
        """
        most_m, clear_m = self._policy.motion.max_cartesian_step_m, None
        for length_m in (min(each, most_m) for each in (usual_m, *(each for each in _LONGER_M if each > usual_m))):
            if self.blockers(pose, end := shifted(pose, length_m * direction)):
                break
            if self.is_clear(shifted(end, -_SPARE_M * direction), end):
                clear_m = clear_m or length_m
                if direction[2] >= LEVEL or not self.is_covered(end):
                    return length_m
        ends = ((each, shifted(pose, each * direction)) for each in _SHORTER_M if each < min(usual_m, most_m))
        return clear_m or next(
            (each for each, end in ends if self.is_clear(end) and not self.blockers(pose, end)), None
        )

    def lift_m(self, pose: Array, along: Array, usual_m: float = HOVER_M) -> list[Array] | None:
        """The shifts that take a load off its support: up and, if the hand points `along` under cover, then back."""
        if (up_m := self.way_out_m(pose, UP, usual_m)) is None:
            return None
        if abs(along[2]) < LEVEL and self.is_covered(shifted(pose, up_m * UP)):
            back = -np.append(along[:2], 0.0) / np.hypot(*along[:2])
            for height_m in (up_m, *(each for each in _SHORTER_M if each < up_m)):
                lifted = shifted(pose, height_m * UP)
                if self.is_clear(lifted) and (back_m := self.way_out_m(lifted, back)):
                    return [height_m * UP, back_m * back]
        return [up_m * UP]

    def touch_start_m(self, pose: Array, least_m: float) -> float:
        """The height above a pose down to which the hand can come without a touch."""
        box_m = self._policy.workspace.box.min[2] - pose[2, 3]
        heights_m = (max(least_m, box_m + _SPARE_M) + step * _SPARE_M for step in range(_TOUCH_STARTS))
        for height_m in heights_m:
            low = shifted(pose, (height_m - _SPARE_M / 2) * UP)
            if not self.blockers(shifted(low, 2 * _SPARE_M * UP), low):
                return float(height_m)
        return least_m

    def is_covered(self, pose: Array) -> bool:
        """Whether something hangs over the hand."""
        return not self.is_clear(pose, shifted(pose, _HEADROOM_M * UP))

    def _near(self, sweep: Sweep, budget: Budget) -> Iterator[Pair]:
        def query(margin_m: float) -> DistanceQuery:
            return DistanceQuery(margin_m + PLANNING_PAD_M, margin_m + PLANNING_PAD_M, any_breach=True)

        scene = self._world.scene
        return (found.pair for found in scene.near_obstacles(scene.blocks(sweep.poses), self._opening_m, query, budget))


def _name(pair: Pair) -> str:
    other = pair.other
    kind = "the " if isinstance(other, Floor) else "link " if isinstance(other, OtherLink) else "zone "
    return other.name if isinstance(other, Thing) else kind + other.name
