"""Where the arm is on its certified path, and whether the rest of that path is still proven clear."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.certify import Step
from armguard_mcp.envelope.verdict import Remainder
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.changes import OBJECT_SHIFT_M, not_among, without_the_pushed
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.tasks import Tasks

_SAMPLES = 1000
_TIE_RAD = 0.002

JudgeRemainder = Callable[..., Coroutine[Any, Any, Remainder]]
"""Runs `Envelope.judge_remainder` in the certifier's process, since a proof can take longer than a stop may wait."""


class Course:
    """The supervisor advances it, and monitors read it.

    Attributes:
        off_path_rad: How far the arm is from the rest of its path, at the joint `furthest_joint`.
        conditions: The surroundings for which the rest of the path is proven, with the contacts that are `expected`.
        blocked_by: What the last proof found in the way.
        unproven_s: For how long a change in the surroundings has waited for its proof.
    """

    def __init__(
        self, envelope: Envelope, step: Step, start: Snapshot, judge_remainder: JudgeRemainder, tasks: Tasks
    ) -> None:
        self._tasks = tasks
        self._envelope, self._trajectory, self._judge_remainder = envelope, step.trajectory, judge_remainder
        self._path_rad = step.trajectory.sample(np.linspace(0.0, step.trajectory.duration_s, _SAMPLES))[0].T.copy()
        self._index = 0
        # The arm is watched with what it really holds, which may sit a little otherwise than was planned.
        held = step.conditions.held and start.around.held
        self._certified = replace(step.conditions, held=held), step.verdict.expected
        self._judged = step.conditions
        self._pending: tuple[asyncio.Future[Remainder], float] | None = None
        self.off_path_rad, self.furthest_joint = 0.0, 0
        self.conditions, self.expected = self._certified
        self.blocked_by: tuple[Violation, ...] = ()
        self.unproven_s = 0.0

    @property
    def share_done(self) -> float:
        return self._index / _SAMPLES

    def advance(self, now: Snapshot) -> None:
        """Follow the arm, and have the rest of the path judged again whenever the surroundings change."""
        if joints := now.joints.usable:
            self._locate(np.array(joints.positions_rad))
        if self._pending and self._pending[0].done():
            try:
                rest, self._pending = self._pending[0].result(), None
                self.blocked_by, self.conditions, self.expected = rest.violations, rest.conditions, rest.expected
            except ArmguardError:
                pass  # it stays unproven, which stops the arm
        around = without_the_pushed(now.around, self.conditions.stroke)
        if self._pending is None and not now.scene.unknown_joints and self._has_changed(around):
            self._judged, from_s = around, self.share_done * self._trajectory.duration_s
            new = tuple(not_among(around.objects, self._certified[0].objects))
            proof = self._judge_remainder(self._trajectory, from_s, *self._certified, new, now.around.other_joints)
            self._pending = self._tasks.spawn(proof), now.now_s
        self.unproven_s = now.now_s - self._pending[1] if self._pending else 0.0

    def _has_changed(self, around: Conditions) -> bool:
        has_moved = self._envelope.other_links_shift_m(self._judged, around) > OBJECT_SHIFT_M
        return has_moved or (
            around.objects != self._judged.objects and bool(not_among(around.objects, self._judged.objects))
        )

    def _locate(self, measured_rad: np.ndarray) -> None:
        """By position alone, so that no clock has to agree with the controller's."""
        gaps_rad = np.abs(self._path_rad[:, self._index :] - measured_rad[:, None])
        worst_rad = gaps_rad.max(axis=0)
        nearest = int(worst_rad.argmin())
        # Where the path passes one posture twice, the arm is taken to be at the earlier pass.
        self._index += int((worst_rad <= worst_rad[nearest] + _TIE_RAD).argmax())
        self.off_path_rad, self.furthest_joint = float(worst_rad[nearest]), int(gaps_rad[:, nearest].argmax())
