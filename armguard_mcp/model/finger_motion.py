"""What a finger's link covers as the gripper opens, whether it slides or swings."""

import math
from functools import lru_cache

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.hulls import Hull
from armguard_mcp.model.rotations import Array, inverse_pose

_ARC_ERROR_M = 0.0002
_KEPT_RANGES = 16


class FingerMotion:
    """One link, whose `hull` is given in its body's frame with the gripper shut."""

    def __init__(self, arm: Arm, link: str, hull: Hull) -> None:
        assert arm.gripper
        self._arm, self._gripper, self._link, self._hull = arm, arm.gripper, link, hull
        self._from_shut = inverse_pose(arm.mount(link, arm.finger_positions(0.0)).offset)
        # A check asks for the same few ranges many times, and each hull keeps the parts that it was split into.
        self.hull_over = lru_cache(_KEPT_RANGES)(self._hull_over)

        chain, gearing = arm.urdf.chain_to(link), self._gripper.gearing
        joints = [joint for joint in chain if joint.name in gearing]
        sliders = [joint for joint in joints if joint.kind == "prismatic"]
        slide = sum(abs(gearing[joint.name][0]) for joint in sliders)
        turn = sum(abs(gearing[joint.name][0]) for joint in joints if joint not in sliders)
        reach_m = float(np.linalg.norm((self._from_shut @ hull.points)[:3], axis=0).max()) + hull.radius_m
        reach_m += sum(math.hypot(*joint.origin[:3, 3]) for joint in chain[chain.index(joints[0]) + 1 :])
        reach_m += sum(max(-joint.lower, joint.upper) for joint in sliders)
        # A bound on the second derivative of any point's place by the driven joint's position.
        self._curvature_m = reach_m * turn**2 + 2 * turn * slide

    def pose_at(self, opening_m: float) -> Array:
        """The 4x4 motion from the shut place to that at an opening."""
        return self._pose(self._gripper.position_at(opening_m))

    def spheres_over_the_stroke(self, spheres: Array) -> Array:
        """Grow spheres that hold the shut link, as rows of x, y, z and radius, until they hold it at any opening."""
        poses, error_m = self._samples(0.0, self._gripper.widest_m)
        centres_m = spheres[:, :3] @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        middles_m = (centres_m[0] + centres_m[-1]) / 2
        radii_m = spheres[:, 3] + np.linalg.norm(centres_m - middles_m, axis=2).max(axis=0) + error_m
        return np.column_stack((middles_m, radii_m))

    def _hull_over(self, narrowest_m: float, widest_m: float) -> Hull:
        return _swept(self._hull, *self._samples(narrowest_m, widest_m))

    def _samples(self, narrowest_m: float, widest_m: float) -> tuple[Array, float]:
        """Poses over a range, and how far a point can stray from the straight line between two of them."""
        start, end = self._gripper.position_at(narrowest_m), self._gripper.position_at(widest_m)
        sag_m = self._curvature_m * (end - start) ** 2 / 8
        steps = max(1, math.ceil(math.sqrt(sag_m / _ARC_ERROR_M)))
        return np.array([self._pose(position) for position in np.linspace(start, end, steps + 1)]), sag_m / steps**2

    def _pose(self, position: float) -> Array:
        pose: Array = self._arm.mount(self._link, self._gripper.joints_at(position)).offset @ self._from_shut
        return pose


def _swept(hull: Hull, poses: Array, error_m: float) -> Hull:
    """A hull that holds another at each of some poses, and on the way between them."""
    split = (lambda: [_swept(child, poses, error_m) for child in hull.children]) if hull.split else None
    shell = None if hull.shell is None else hull.shell @ poses[0, :3, :3].T + poses[0, :3, 3]
    return Hull(np.hstack(poses @ hull.points), hull.radius_m + error_m, split, shell, hull.is_group)
