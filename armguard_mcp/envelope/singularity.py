"""NEAR_SINGULARITY: postures in which the robot's estimate of the external wrench cannot be trusted."""

import numpy as np

from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.sweep import Sweep
from armguard_mcp.envelope.verdict import Breach, at_time, xyz
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

_NOISE = 1e-3


class SingularityRule:
    """Keeps the smallest singular value of the TCP's Jacobian above the policy's threshold."""

    def __init__(self, policy: Policy) -> None:
        self.threshold = policy.force.min_singular_value
        self.is_hard = policy.force.require_wrench and self.threshold > 0

    def at_knots(self, sweep: Sweep) -> Array:
        """The smallest singular value at each knot."""
        return _least_root(_gram(_wide(sweep.jacobians)))

    def stays_above(self, sweep: Sweep, room: float) -> bool:
        """Whether a motion keeps this much above the threshold."""
        threshold = self.threshold + room
        return self._surely_above(sweep, threshold) or self._least(sweep, self.at_knots(sweep)) >= threshold

    def breaches(self, sweep: Sweep) -> list[Breach]:
        """The breach, if the motion or posture falls below the threshold."""
        if not self.threshold or self._surely_above(sweep, self.threshold):
            return []
        values = self.at_knots(sweep)
        least = self._least(sweep, values)
        if least >= self.threshold:
            return []
        knot = int(values.argmin())
        time_s, position_m = float(sweep.times_s[knot]), sweep.tcp_m[knot].tolist()
        message = (
            f"The arm is near a singularity{at_time(time_s)}, with the TCP at {xyz(position_m)} m: the Jacobian's "
            f"smallest singular value is {least:.4f}, and below {self.threshold:g} contact force cannot be measured. "
            "Keep the elbow and the wrist more bent, for instance with a target nearer the base."
        )
        detail = {"value": least, "limit": self.threshold, "position": position_m, "time_s": time_s}
        violations = report("NEAR_SINGULARITY", message, softened=not self.is_hard, **detail)
        return [Breach(violation, self.threshold - values, self.threshold - least, _NOISE) for violation in violations]

    def _surely_above(self, sweep: Sweep, threshold: float) -> bool:
        """A quick test that holds for most motions, and needs no singular values."""
        jacobians = _wide(sweep.jacobians)
        steps = jacobians[1:] - jacobians[:-1]
        dip = np.einsum("kij,kij->k", steps, steps).max(initial=0.0) / 4
        try:
            np.linalg.cholesky(_gram(jacobians) - (threshold**2 + dip) * np.eye(jacobians.shape[1]))
        except np.linalg.LinAlgError:
            return False
        return True

    def _least(self, sweep: Sweep, at_knots: Array) -> float:
        """The least value as the Jacobian blends from knot to knot.

        With D the change in J, the blend's J J' is no less than the same blend of the ends' J J' - D D' / 4. That bound
        lies a little low even at a knot, which must not trap an arm that starts just above the threshold.
        """
        jacobians = _wide(sweep.jacobians)
        grams, dips = _gram(jacobians), _gram(jacobians[1:] - jacobians[:-1]) / 4
        between = _least_root(np.concatenate((grams[:-1] - dips, grams[1:] - dips))).min(initial=np.inf)
        return float(min(at_knots.min(), between + _NOISE))


def _wide(jacobians: Array) -> Array:
    """An arm of fewer than six joints has only as many singular values."""
    return jacobians if jacobians.shape[2] >= jacobians.shape[1] else jacobians.transpose(0, 2, 1)


def _gram(matrices: Array) -> Array:
    grams: Array = np.ascontiguousarray(matrices) @ np.ascontiguousarray(matrices.transpose(0, 2, 1))
    return grams


def _least_root(grams: Array) -> Array:
    roots: Array = np.sqrt(np.maximum(np.linalg.eigvalsh(grams)[:, 0], 0.0))
    return roots
