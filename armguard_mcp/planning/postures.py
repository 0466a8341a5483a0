"""Postures for the start of a straight leg, chosen so that the whole arm has room for the legs that follow.

A free leg alone would end in any posture that is clear there, though the wrist may then come down on a zone.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import opening_span_m
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.planning.ik import FORBIDDEN, TOLERANCE, concerns, descend, solve_many
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.requests import Planned, PlanRequest
from armguard_mcp.planning.routes import SEED
from armguard_mcp.planning.sequence import best_of

Fit = TypeVar("Fit")

_PLAIN_TRIES, _FITS_SEARCHED, _POSTURES_TRIED = 4, 12, 4
_FLIP_RAD = 1.0


def best_in_any_posture(
    envelope: Envelope,
    request: PlanRequest,
    fits: Iterator[Fit],
    poses_of: Callable[[Fit], Sequence[Array]],
    steps: Callable[[Fit, Array | None], Planned],
) -> Planned | None:
    """Try the first fits in the posture that comes naturally. If none is good, choose postures for them and more.

    `poses_of` gives the TCP's poses: first where the free leg ends, then the deepest, then any others.
    """
    seen: list[Fit] = []

    def plain(count: int | None) -> Iterator[Callable[[], Planned]]:
        for fit in islice(fits, count):
            seen.append(fit)
            yield partial(steps, fit, None)

    def chosen() -> Iterator[Callable[[], Planned]]:
        seen.extend(islice(fits, _FITS_SEARCHED - len(seen)))
        pairs = [(fit, q) for fit in seen for q in islice(_roomy(envelope, request, poses_of(fit)), _POSTURES_TRIED)]
        yield from (partial(steps, *pair) for pair in sorted(pairs, key=lambda p: math.dist(p[1], request.start_rad)))

    return best_of(chain(plain(_PLAIN_TRIES), chosen(), plain(None)))


def _roomy(envelope: Envelope, request: PlanRequest, poses: Sequence[Array]) -> Iterable[Array]:
    limits, (first, deepest, *others) = Limits(envelope.policy, envelope.arm), poses
    hand = {link.name for link in envelope.world(request.around).hand}
    opening_m = opening_span_m(envelope.arm, request.opening_m)

    def has_room(q: Array | None) -> bool:
        """The hand's own room is the same in every posture, and is known."""
        found = envelope.judge_posture(q, opening_m, request.around) if q is not None else None
        return found is not None and all(
            each.code == "WORKSPACE" or hand.issuperset(each.detail.get("links", [None])) for each in found
        )

    def least_moved(q: Array, pose: Array) -> Array | None:
        (moved,), (error,) = descend(limits.arm, q[None], pose, limits.lower_rad[None], limits.upper_rad[None])
        return moved if np.linalg.norm(error) < TOLERANCE else None

    now = np.array(request.start_rad)
    deeps = solve_many(limits, now, deepest, np.random.default_rng(SEED))
    # A posture that a rule forbids comes last, and the others by how far the joints must go.
    for deep in deeps[np.lexsort((np.linalg.norm(deeps - now, axis=1), concerns(limits, now, deeps) >= FORBIDDEN))]:
        if not _flips(envelope.arm, now, deep) and has_room(deep):
            start, *rest = (least_moved(deep, pose) for pose in (first, *others))
            if start is not None and all(map(has_room, (start, *rest))):
                yield start


def _flips(arm: Arm, start: Array, end: Array) -> bool:
    """Whether the hand tips over and back on the direct way. A way round that is slow to find, and seldom wanted."""
    ups = arm.tcp_pose(np.linspace(start, end, 7))[:, 2, :3]
    from_start_rad, to_end_rad = np.arccos((ups[[0, -1]] @ ups.T).clip(-1.0, 1.0))
    return bool((from_start_rad + to_end_rad).max() - to_end_rad[0] > _FLIP_RAD)
