"""The distance between a convex solid and the hull of some points at several poses (the GJK algorithm).

The lower bound is always the width of a slab that holds no point of either, measured on all the points. So it is true
however badly the simplex search goes; rounding there can only make it loose.
"""

import math
from typing import NamedTuple

from armguard_mcp.model.hulls import Hull, Point
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.rotations import Array

_MOST_STEPS = 40
_TOUCHING_M = 1e-9

# A corner of the simplex: x, y and z from the solid's point to the moving point, the pose's index, the moving point.
_Corner = tuple[float, float, float, int, Point]


class Separation(NamedTuple):
    """Bounds on a distance, ignoring radii.

    Attributes:
        direction: The unit normal of the widest slab found, from the solid toward the points.
        point: The moving point that weighs most in the closest approach, at the pose with index `pose`.
        steps: How many times all the points were searched.
    """

    lower_m: float
    upper_m: float
    direction: Point
    point: Point
    pose: int
    steps: int


def separate(
    poses: Array,
    points: Array,
    solid: Hull | Obstacle,
    direction: Point,
    of_interest_m: tuple[float, float],
    precision_m: float,
) -> Separation:
    """Narrow the bounds until they are within `precision_m`, or put the distance outside the range of interest.

    Args:
        poses: (count, 3, 4) transforms into the solid's frame.
        points: Columns of x, y, z, 1.
        solid: What the points are measured against.
        direction: A first guess at the unit normal.
        of_interest_m: The least and the greatest distance that are worth narrowing down.
        precision_m: The gap to leave between the bounds.
    """
    close_m, far_m = max(of_interest_m[0], _TOUCHING_M), of_interest_m[1]
    lower, upper, best = -math.inf, math.inf, direction
    simplex: list[_Corner] = []
    weights = [1.0]
    steps = 0
    while steps < _MOST_STEPS:
        steps += 1
        x, y, z = direction
        pose, column = divmod(int((direction @ poses).dot(points).argmin()), points.shape[1])
        ax, ay, az = point = poses[pose].dot(points[:, column]).tolist()
        bx, by, bz = solid.support(direction)
        width = x * (ax - bx) + y * (ay - by) + z * (az - bz)
        if width > lower:
            lower, best = width, direction
        if lower >= far_m:
            return Separation(lower, upper, best, point, pose, steps)
        if upper - lower <= precision_m:
            break
        if not simplex:
            bx, by, bz = solid.nearest(point)
        squared, (x, y, z), simplex, weights = _nearest_to_origin([(ax - bx, ay - by, az - bz, pose, point), *simplex])
        previous, upper = upper, math.sqrt(squared)
        if upper < close_m or upper - lower <= precision_m or upper >= previous or len(simplex) == 4:
            break
        direction = x / upper, y / upper, z / upper
    heaviest = simplex[weights.index(max(weights))]
    return Separation(lower, upper, best, heaviest[4], heaviest[3], steps)


def _nearest_to_origin(simplex: list[_Corner]) -> tuple[float, Point, list[_Corner], list[float]]:
    """The squared distance, the nearest point, and the corners and weights that give it. The first corner is new."""
    weights = _affine_weights(simplex)
    if weights is not None and min(weights) > 0:
        x = y = z = 0.0
        for weight, corner in zip(weights, simplex, strict=True):
            x, y, z = x + weight * corner[0], y + weight * corner[1], z + weight * corner[2]
        return x * x + y * y + z * z, (x, y, z), simplex, weights
    # The answer keeps the new corner, and lies opposite a corner whose weight is not positive.
    others = range(1, len(simplex))
    dropped = [index for index in others if weights and weights[index] <= 0] or others
    faces = [_nearest_to_origin(simplex[:index] + simplex[index + 1 :]) for index in dropped]
    return min(faces, key=lambda face: face[0])


def _affine_weights(simplex: list[_Corner]) -> list[float] | None:
    """The weights of the point nearest the origin on the line, plane or space of the corners. None if they are flat."""
    if len(simplex) == 1:
        return [1.0]
    x, y, z = simplex[0][:3]
    ux, uy, uz = simplex[1][0] - x, simplex[1][1] - y, simplex[1][2] - z
    uu, ou = ux * ux + uy * uy + uz * uz, -(x * ux + y * uy + z * uz)
    if len(simplex) == 2:
        return [1 - ou / uu, ou / uu] if uu > 1e-24 else None
    vx, vy, vz = simplex[2][0] - x, simplex[2][1] - y, simplex[2][2] - z
    if len(simplex) == 3:
        vv, uv, ov = vx * vx + vy * vy + vz * vz, ux * vx + uy * vy + uz * vz, -(x * vx + y * vy + z * vz)
        area = uu * vv - uv * uv
        if area <= 1e-14 * uu * vv:
            return None
        s, t = (ou * vv - ov * uv) / area, (ov * uu - ou * uv) / area
        return [1 - s - t, s, t]
    wx, wy, wz = simplex[3][0] - x, simplex[3][1] - y, simplex[3][2] - z
    nx, ny, nz = vy * wz - vz * wy, vz * wx - vx * wz, vx * wy - vy * wx
    volume = ux * nx + uy * ny + uz * nz
    if abs(volume) < 1e-20:
        return None
    cx, cy, cz = uy * z - uz * y, uz * x - ux * z, ux * y - uy * x
    s = -(x * nx + y * ny + z * nz) / volume
    t = -(wx * cx + wy * cy + wz * cz) / volume
    r = (vx * cx + vy * cy + vz * cz) / volume
    return [1 - s - t - r, s, t, r]
