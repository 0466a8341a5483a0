"""KEEP_OUT, FLOOR, OBJECT_COLLISION and SELF_COLLISION: every link, at every instant."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.contract.shapes import Clearance, Violation
from armguard_mcp.envelope.cell import Floor, Thing
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.scene import Berth, Finding, Scene
from armguard_mcp.envelope.sweep import CHORD_ERROR_M, Sweep
from armguard_mcp.envelope.verdict import at_time, xyz
from armguard_mcp.model.geometry import Link, Opening
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.other_links import OtherLink
from armguard_mcp.model.proximity import PRECISION_M, Budget, DistanceQuery, OutOfBudget
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

MOTION_PAD_M = CHORD_ERROR_M
"""What the chords between knots must clear, beyond the margin, for the true motion to clear the margin."""
POSTURE_PAD_M = MOTION_PAD_M + 2 * PRECISION_M
"""A posture that clears this much is never the reason why a motion from it is refused."""
PLANNING_PAD_M = POSTURE_PAD_M + 2 * CHORD_ERROR_M
"""A path that clears this much passes the check, wherever its timing puts the knots."""

_STEPS_PER_POSTURE = 2000
_WATCH_SLACK = 0.5  # outside the margin the figure decides nothing, and the caller also watches force


class Contacts(NamedTuple):
    """The pairs that come too close, and the least clearance by berth. If not `complete`, the budget ran out first."""

    findings: list[Finding]
    clearances: dict[Berth, Clearance]
    complete: bool


class CollisionRules:
    """Keeps the links each obstacle's margin from it, and apart from each other."""

    def __init__(self, policy: Policy, scene: Scene, payload: Link | None) -> None:
        self._floor_z_m = policy.workspace.floor_z_m
        self._scene, self._payload = scene, payload

    def contacts(self, sweep: Sweep, opening_m: Opening, budget: Budget, slack_m: float = 0.0) -> Contacts:
        """Check a motion, or a posture as a sweep of one knot, with every link up to `slack_m` from it."""
        scene, moves = self._scene, len(sweep.times_s) > 1
        pad_m = slack_m + (MOTION_PAD_M if moves else POSTURE_PAD_M)
        blocks = scene.blocks(sweep.poses)
        findings: list[Finding] = []
        seen: list[Finding] = []
        try:
            for found in scene.near_obstacles(blocks, opening_m, lambda m: DistanceQuery(m + pad_m, math.inf), budget):
                seen.append(found)
                if found.distance_m < found.berth.margin_m + pad_m:
                    findings.append(found)
            findings.extend(scene.near_each_other(blocks, opening_m, pad_m + slack_m, budget))
        except OutOfBudget:
            return Contacts(findings, {}, complete=False)
        return Contacts(findings, self._closest(seen, sweep, slack_m + CHORD_ERROR_M * moves), complete=True)

    def violations(self, findings: list[Finding], sweep: Sweep) -> list[Violation]:
        """One violation for each zone, naming every link that breaks it, and one for each pair of links."""
        violations = []
        by_obstacle: dict[Obstacle, list[Finding]] = defaultdict(list)
        for finding in sorted(findings, key=lambda finding: (finding.distance_m, finding.knot)):
            if isinstance(finding.pair.other, Obstacle):
                by_obstacle[finding.pair.other].append(finding)
            else:
                violations += _self_collision(finding, sweep)
        intrusions = (self._intrusion(obstacle, found, sweep) for obstacle, found in by_obstacle.items())
        return [violation for found in intrusions for violation in found] + violations

    def clearances(self, posture: Sweep, opening_m: Opening, budget: Budget, *, within_margin: bool) -> list[Clearance]:
        """The least clearance of one posture for each berth, nearest first."""

        def query_for(margin_m: float) -> DistanceQuery:
            return DistanceQuery(margin_m, margin_m if within_margin else math.inf, slack=_WATCH_SLACK)

        try:
            seen = list(self._scene.near_obstacles(self._scene.blocks(posture.poses), opening_m, query_for, budget))
        except OutOfBudget:
            return self.unknown_clearances()
        return list(self._closest(seen, posture, 0.0).values())

    def unknown_clearances(self) -> list[Clearance]:
        """A clearance of zero for each margin, for when nothing could be measured."""
        margins_m = dict.fromkeys(self._scene.margins_m.tolist())
        return [Clearance(distance_m=0.0, link="unknown", zone="unknown", margin_m=each) for each in margins_m]

    def clear_motion(self, sweep: Sweep, opening_m: Opening, budget: Budget) -> bool:
        """Whether a motion clears every bound by `PLANNING_PAD_M`. Raises `OutOfBudget`."""
        if self._scene.surely_too_close(sweep.poses[:, :: -math.ceil(len(sweep.times_s) / 8)], PLANNING_PAD_M).any():
            return False
        blocks = self._scene.blocks(sweep.poses)
        return not (
            any(self._scene.near_obstacles(blocks, opening_m, _planning_query, budget))
            or any(self._scene.near_each_other(blocks, opening_m, PLANNING_PAD_M, budget))
        )

    def clear_postures(self, poses: Array, opening_m: Opening) -> NDArray[np.bool_]:
        """Which of some unrelated postures clear every bound by `PLANNING_PAD_M`."""
        clear = (~self._scene.surely_too_close(poses, PLANNING_PAD_M)).tolist()
        for posture, pair in self._scene.suspects(poses, PLANNING_PAD_M, PLANNING_PAD_M):
            if clear[posture]:
                query, budget = _planning_query(self._scene.berth(pair.other).margin_m), Budget(_STEPS_PER_POSTURE)
                try:
                    clear[posture] = not pair.approach(poses[:, posture : posture + 1], opening_m, query, budget)
                except OutOfBudget:
                    clear[posture] = False
        return np.array(clear, dtype=bool)

    def _closest(self, findings: list[Finding], sweep: Sweep, error_m: float) -> dict[Berth, Clearance]:
        closest: dict[Berth, Clearance] = {}
        for (link, other, _), distance_m, knot, berth in sorted(findings, key=lambda finding: finding.distance_m):
            if berth not in closest:
                closest[berth] = Clearance(
                    distance_m=max(distance_m - error_m, 0.0),
                    link=link.name,
                    zone=other.name,
                    time_s=sweep.time_at(knot),
                    margin_m=berth.margin_m,
                )
        return closest

    def _intrusion(self, obstacle: Obstacle, findings: list[Finding], sweep: Sweep) -> list[Violation]:
        worst, links = findings[0], list(dict.fromkeys(finding.pair.link.name for finding in findings))
        time_s, position_m = sweep.time_at(worst.knot), sweep.tcp_m[round(worst.knot)].tolist()
        distance_m = max(worst.distance_m - CHORD_ERROR_M * (len(sweep.times_s) > 1), 0.0)
        margin_m = worst.berth.margin_m
        if isinstance(obstacle, Floor):
            what, aim = f"the floor at z = {self._floor_z_m:g} m", "higher"
        elif isinstance(obstacle, Thing):
            what, aim = obstacle.name, "further from it, open the fingers to straddle it"
        elif isinstance(obstacle, OtherLink):
            what, aim = f"link {obstacle.name}", "further from it, wait until it has moved"
        else:
            what, aim = f"keep-out zone {obstacle.name}", "further from the zone"
        how = f"comes within {1000 * distance_m:.1f} mm of" if distance_m else "reaches into"
        also = f" Also too close: {', '.join(links[1:])}." if links[1:] else ""
        message = (
            f"{links[0]} {how} {what}{at_time(time_s)}, with the TCP at {xyz(position_m)} m.{also} Every link must "
            f"stay more than {1000 * margin_m:g} mm clear: aim {aim}, or turn the hand away from it."
        )
        if self._payload and links[0] == self._payload.name and isinstance(obstacle, Floor | Thing):
            message += " What is held may be lifted straight up from its support, and lowered straight onto one."
        return too_close(
            worst.pair.link,
            obstacle,
            message,
            links=links,
            position=position_m,
            clearance_m=distance_m,
            margin_m=margin_m,
            time_s=time_s,
        )


def too_close(link: Link, obstacle: Obstacle, message: str, **detail: Any) -> list[Violation]:
    """The violation for a link that is too close to an obstacle. Its code says what kind of obstacle that is."""
    is_solid = isinstance(obstacle, Thing | OtherLink)
    code = "FLOOR" if isinstance(obstacle, Floor) else "OBJECT_COLLISION" if is_solid else "KEEP_OUT"
    return report(code, message, zone=obstacle.name, link=link.name, **detail)


def _planning_query(margin_m: float) -> DistanceQuery:
    return DistanceQuery(margin_m + PLANNING_PAD_M, margin_m + PLANNING_PAD_M, any_breach=True)


def _self_collision(finding: Finding, sweep: Sweep) -> list[Violation]:
    link, other, time_s = finding.pair.link.name, finding.pair.other.name, sweep.time_at(finding.knot)
    message = f"{link} touches {other}{at_time(time_s)}. The links must stay apart: choose a less folded posture."
    return report("SELF_COLLISION", message, link=link, other_link=other, time_s=time_s)
