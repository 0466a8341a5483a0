"""WORKSPACE and CARTESIAN_STEP_TOO_LARGE: where the TCP goes, and how far."""

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.sweep import CHORD_ERROR_M, FINE_STEPS, Sweep, TimedSweep
from armguard_mcp.envelope.verdict import Breach, at_time, xyz
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

# A goal on a face of the box, or a path of exactly the greatest length, comes out of IK a little off.
_ON_FACE_M = 1e-5
_LENGTH_ROUNDING_M = 1e-4
_OUTWARD = np.vstack((-np.eye(3), np.eye(3)))


class WorkspaceRules:
    """The policy's rules on the TCP's path."""

    def __init__(self, policy: Policy) -> None:
        box = policy.workspace.box
        self._min_m, self._max_m = np.array(box.min), np.array(box.max)
        self._max_length_m = policy.motion.max_cartesian_step_m

    def excess_m(self, tcp_m: Array) -> Array:
        """How far points are beyond each face of the box, lower faces first. Negative inside."""
        return np.concatenate((self._min_m - tcp_m, tcp_m - self._max_m), axis=-1) - _ON_FACE_M

    def breaches(self, sweep: Sweep) -> list[Breach]:
        """Each face of the box that the TCP passes, at the knots or, on a trajectory, between them."""
        excess_m = self.excess_m(sweep.tcp_m)
        if excess_m.max() <= -CHORD_ERROR_M:
            return []
        times_s, tcp_m, pad_m = sweep.times_s, sweep.tcp_m, 0.0
        if isinstance(sweep, TimedSweep):
            matters_above = np.maximum(excess_m.max(axis=0), 0.0) - CHORD_ERROR_M
            doubtful = (np.maximum(excess_m[1:], excess_m[:-1]) > matters_above).any(axis=1).nonzero()[0]
            fine_s = [times.ravel() for _, times in sweep.finely(doubtful)]
            fine_m = [sweep.arm.tcp_pose(sweep.trajectory.sample(times)[0])[:, :3, 3] for times in fine_s]
            times_s, tcp_m = np.concatenate([times_s, *fine_s]), np.concatenate([tcp_m, *fine_m])
            pad_m = CHORD_ERROR_M / FINE_STEPS**2
        everywhere_m = self.excess_m(tcp_m) + pad_m
        breaches = []
        for face, sample in enumerate(everywhere_m.argmax(axis=0)):
            if (worst_m := float(everywhere_m[sample, face])) > 0:
                found = self._violations(face, tcp_m[sample].tolist(), float(times_s[sample]))
                depths_m = excess_m[:, face] + pad_m
                breaches += [Breach(each, depths_m, worst_m, CHORD_ERROR_M, _OUTWARD[face]) for each in found]
        return breaches

    def length(self, sweep: Sweep, *, cartesian: bool) -> tuple[float, list[Violation]]:
        """The length of the TCP's path, and the violation if a straight-line plan is too long."""
        steps_m = sweep.tcp_m[1:] - sweep.tcp_m[:-1]
        length_m = float(np.sqrt((steps_m * steps_m).sum(axis=1)).sum())
        if not cartesian or length_m <= self._max_length_m + _LENGTH_ROUNDING_M:
            return length_m, []
        message = (
            f"The straight-line path is {length_m:.4f} m long, and motion.max_cartesian_step_m is "
            f"{self._max_length_m:g}. Use plan_to_pose where the way need not be straight."
        )
        return length_m, report("CARTESIAN_STEP_TOO_LARGE", message, length=length_m, limit=self._max_length_m)

    def _violations(self, face: int, position_m: list[float], time_s: float) -> list[Violation]:
        axis = face % 3
        low_m, high_m, value_m = float(self._min_m[axis]), float(self._max_m[axis]), position_m[axis]
        message = (
            f"The TCP is at {xyz(position_m)} m{at_time(time_s)}, {1000 * max(low_m - value_m, value_m - high_m):.2f} "
            f"mm outside the workspace box. Keep its {'xyz'[axis]} in [{low_m:g}, {high_m:g}] m."
        )
        return report("WORKSPACE", message, position=position_m, axis="xyz"[axis], min=low_m, max=high_m, time_s=time_s)
