"""One request's dealings with the envelope: how fast it may go, and with the fingers where."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope import ESCAPE_SCALING, ESCAPE_TCP_SPEED_MPS, TOUCH_SPEED_MPS, Envelope, Verdict
from armguard_mcp.envelope.certify import opening_span_m
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.caps import POINT_HEADROOM, SAMPLED_HEADROOM, Caps, stretched
from armguard_mcp.planning.freespace import FreeSpace
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.requests import LineGoal, Planned, PlanRequest
from armguard_mcp.planning.timing import time_corners

SHORT_MOVE_RAD = 0.6
"""A move in which no joint travels further seldom breaks a rule."""
# What these say of a plan is the same however the fingers stand, and is not said of an escape alone.
_OF_THE_PATH = {"LARGE_MOTION", "LONG_SWEEP", "NEAR_JOINT_LIMIT", "LOAD_TILT"}


def codes(planned: Planned) -> set[str]:
    return {found.code for found in planned.verdict.violations}


def rank(planned: Planned) -> tuple[bool, int]:
    """Lower is better."""
    return planned.verdict.rejected, len(planned.verdict.violations)


def noted(planned: Planned, *notes: str) -> Planned:
    """The plan with these notes before its own."""
    return replace(planned, notes=(*notes, *planned.notes)) if notes else planned


class Attempt:
    """Times and judges the candidates for one request."""

    def __init__(self, envelope: Envelope, limits: Limits, request: PlanRequest) -> None:
        self.limits = limits
        self.start: Array = np.array(request.start_rad, dtype=float)
        self.envelope = envelope
        self._request = request
        self._any_opening = replace(
            request.around, cartesian=isinstance(request.goal, LineGoal), speed_override=request.speed_override
        )
        self._measured_opening = None
        if span_m := opening_span_m(limits.arm, request.opening_m):
            self._measured_opening = replace(self._any_opening, opening_m=span_m)
            if request.fingers_still:
                self._any_opening, self._measured_opening = self._measured_opening, None
        self._caps = limits.caps(envelope, self._any_opening, request.velocity_scaling, request.acceleration_scaling)
        if request.around.touching:
            self._caps = replace(self._caps, tcp_speed_mps=SAMPLED_HEADROOM * TOUCH_SPEED_MPS)
        self._escaping: bool | None = None
        self.may_guess = request.may_guess

    @property
    def escaping(self) -> bool:
        """Whether the arm starts outside the envelope. Only a plan with a violation needs to know."""
        if self._escaping is None:
            conditions = self._measured_opening or self._any_opening
            violations = self.envelope.judge_posture(self.start, conditions.opening_m, conditions)
            self._escaping = any(violation.severity == "hard" for violation in violations)
        return self._escaping

    def spaces(self) -> Iterator[FreeSpace]:
        """Where to search: first where the gripper is free to move, then where it must stay as it is."""
        for conditions in (self._any_opening, self._measured_opening):
            if conditions is not None:
                yield FreeSpace(self.envelope, conditions)

    def through(self, *corners: Array) -> Planned:
        """The plan that runs straight in joint space from the start through `corners`."""
        return self.judged(lambda caps: (time_corners((self.start, *corners), caps), ()))

    def judged(self, timed: Callable[[Caps], tuple[Trajectory, tuple[str, ...]]]) -> Planned:
        """Judge the trajectory that `timed` makes for the request's caps or, in an escape, for the escape's."""
        if not self._escaping:
            planned = self._judged(*timed(self._caps))
            if codes(planned) <= _OF_THE_PATH or not self.escaping:
                return planned
        request = self._request
        scalings = min(request.velocity_scaling, ESCAPE_SCALING), request.acceleration_scaling
        caps = self.limits.caps(self.envelope, self._any_opening, *scalings)
        caps = replace(caps, tcp_speed_mps=min(self._caps.tcp_speed_mps, SAMPLED_HEADROOM * ESCAPE_TCP_SPEED_MPS))
        note = (
            "the arm starts outside the envelope, so this plan keeps to the escape speed: a velocity scaling of at "
            f"most {ESCAPE_SCALING:g}, and {ESCAPE_TCP_SPEED_MPS:g} m/s at the TCP"
        )
        return noted(self._judged(*timed(caps)), note)

    def _judged(self, trajectory: Trajectory, notes: tuple[str, ...]) -> Planned:
        """Timing samples the limits near obstacles, so it may miss a dip that the envelope finds."""
        planned = self._judged_as_timed(trajectory, notes)
        for found in planned.verdict.violations:
            if found.code == "LOCAL_SPEED":
                slowdown = found.detail["value"] / found.detail["limit"] / POINT_HEADROOM
                return self._judged_as_timed(stretched(trajectory, slowdown), notes)
        return planned

    def _judged_as_timed(self, trajectory: Trajectory, notes: tuple[str, ...]) -> Planned:
        # ROS carries whole nanoseconds, and what is judged must be what is sent.
        trajectory = replace(trajectory, times_s=trajectory.times_s.round(9))
        final_pose = self.limits.arm.tcp_pose(trajectory.positions_rad[-1])
        is_guess = (
            self.may_guess and np.abs(np.diff(trajectory.positions_rad, axis=0)).sum(axis=0).max() < SHORT_MOVE_RAD
        )
        self.may_guess = False  # only the first candidate
        if is_guess:
            return Planned(trajectory, Verdict(), self._any_opening, notes, final_pose, is_guess=True)
        verdict = self.envelope.judge(trajectory, self._any_opening)
        planned = Planned(trajectory, verdict, self._any_opening, notes, final_pose)
        if codes(planned) <= _OF_THE_PATH or self._measured_opening is None:
            return planned
        held = replace(
            planned, verdict=self.envelope.judge(trajectory, self._measured_opening), conditions=self._measured_opening
        )
        if rank(held) >= rank(planned):
            return planned
        if held.verdict.rejected:
            return held
        return noted(
            held,
            f"this plan is clear only with the fingers as they are ({self._request.opening_m:.3f} m apart), so the "
            "gripper must stay as it is until the motion ends",
        )
