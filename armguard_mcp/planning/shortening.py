"""Shortens a detour, and rounds its corners. No step adds to any joint's travel, and every new segment is checked."""

import numpy as np

from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning.freespace import Space

_NODES = 8
_CORNER_RAD = 0.1  # what a corner must save to be worth slowing down for
_WORTHWHILE_RAD = 0.03
_PASSES, _PULLS_TRIED = 2, 2
# A blend takes up to half of the shorter of its legs, or else the first of these shares of that which is clear.
_BLEND_SHARES = np.array([1.0, 0.5, 0.2, 0.05])
_BLEND_CHORDS = np.linspace(0.0, 1.0, 5)[:, None]


def shorten(space: Space, corners: Array) -> Array:
    """Take the shortcuts between points of a way, and pull the corners that remain toward their neighbours."""
    parts = max(_NODES // (len(corners) - 1), 1)
    marks = np.arange((len(corners) - 1) * parts + 1) / parts
    corners = _shortest(space, np.column_stack([np.interp(marks, range(len(corners)), q) for q in corners.T]), parts)
    for _ in range(_PASSES):
        for index in range(1, len(corners) - 1):
            corners[index] = _pulled_in(space, *corners[index - 1 : index + 2])
    return _shortest(space, corners, 1)


def blended(space: Space, joint_names: tuple[str, ...], corners: Array) -> list[Trajectory]:
    """The way through `corners` as paths for timing, with a parabola at each. It stops only where none is clear."""
    lengths_rad = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    tangents, knots = np.diff(corners, axis=0) / lengths_rad[:, None], np.append(0.0, lengths_rad.cumsum())
    points, paths = [(0.0, corners[0], tangents[0])], []
    for index in range(1, len(corners)):
        corner, inward, outward = corners[index], tangents[index - 1], tangents[min(index, len(tangents) - 1)]
        widest_rad = 0.499 * lengths_rad[index - 1 : index + 1].min()
        radius_rad = index < len(tangents) and _clear_radius_rad(space, corner, inward, outward, widest_rad)
        points.append((knots[index] - radius_rad, corner - radius_rad * inward, inward))
        if not radius_rad:
            along, postures, slopes = map(np.array, zip(*points, strict=True))
            span = along[-1] - along[0]
            paths.append(Trajectory(joint_names, (along - along[0]) / span, postures, slopes * span))
            points = []
        points.append((knots[index] + radius_rad, corner + radius_rad * outward, outward))
    return paths


def _clear_radius_rad(space: Space, corner: Array, inward: Array, outward: Array, widest_rad: float) -> float:
    shape = _BLEND_CHORDS**2 * outward - (1 - _BLEND_CHORDS) ** 2 * inward
    for radius_rad in (widest_rad * _BLEND_SHARES).tolist():
        if space.joins(corner + radius_rad * shape[:-1], corner + radius_rad * shape[1:]).all():
            return float(radius_rad)
    return 0.0


def _shortest(space: Space, nodes: Array, parts: int) -> Array:
    """The shortest way that skips some of `nodes`. Those within the same `parts` steps are known to be joined."""
    first, last = np.triu_indices(len(nodes), 1)
    is_known = first // parts == (last - 1) // parts
    is_open = is_known.copy()
    is_open[~is_known] = space.may_join(nodes[first[~is_known]], nodes[last[~is_known]])
    costs = np.linalg.norm(nodes[last] - nodes[first], axis=1) + _CORNER_RAD
    while True:
        best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}
        for edge in np.flatnonzero(is_open).tolist():
            (cost, edges), end = best[int(first[edge])], int(last[edge])
            best[end] = min(best.get(end, (np.inf, [])), (cost + costs[edge], [*edges, edge]))
        edges = best[len(nodes) - 1][1]
        if not (unknown := [edge for edge in edges if not is_known[edge]]):
            return nodes[[0, *last[edges]]]
        is_known[unknown], is_open[unknown] = True, space.joins(nodes[first[unknown]], nodes[last[unknown]])


def _pulled_in(space: Space, before: Array, corner: Array, after: Array) -> Array:
    first, second = np.linalg.norm(corner - before), np.linalg.norm(after - corner)
    pull = before + (after - before) * first / (first + second + 1e-12) - corner
    # Often only some joints need to go round: try the whole posture part of the way, and each joint alone.
    tries = corner + pull * np.concatenate((np.outer((0.6, 0.3), np.ones(len(pull))), np.eye(len(pull))))
    gains_rad = first + second - np.linalg.norm(tries - before, axis=1) - np.linalg.norm(tries - after, axis=1)
    tries = tries[np.argsort(-gains_rad)[: np.count_nonzero(gains_rad > _WORTHWHILE_RAD)]]
    ends = np.array([before, after])
    seem_clear = space.may_join(np.tile(ends, (len(tries), 1)), tries.repeat(2, axis=0)).reshape(-1, 2).all(axis=1)
    clear = (each for each in tries[seem_clear][:_PULLS_TRIED] if space.joins(ends, np.array([each, each])).all())
    return next(clear, corner)
