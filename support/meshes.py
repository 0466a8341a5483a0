"""Meshes for a scene, as arrays of triangles."""

import numpy as np


def room(low_m, high_m, cuts=1):
    """The six walls of a box, each cut into `cuts` by `cuts` squares."""
    u, v = (each.ravel() for each in np.meshgrid(np.arange(cuts), np.arange(cuts)))
    halves = np.array([[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]])
    flat = (np.column_stack((u, v))[:, None, None] + halves).reshape(-1, 3, 2) / cuts
    walls = np.concatenate([np.insert(flat, axis, side, axis=2) for axis in range(3) for side in (0, 1)])
    return low_m + walls * np.subtract(high_m, low_m)
