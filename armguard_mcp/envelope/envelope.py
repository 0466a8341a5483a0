"""Applies every rule to a trajectory or a posture."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.contract.shapes import Clearance, Violation
from armguard_mcp.envelope.cell import payload_box
from armguard_mcp.envelope.collisions import Contacts
from armguard_mcp.envelope.escape import NoEscape, check_escape
from armguard_mcp.envelope.form import duration_violations, form_violations, malformed
from armguard_mcp.envelope.handling import drop_violations, fall_m, finger_violations, is_expected
from armguard_mcp.envelope.joints import JointRules
from armguard_mcp.envelope.risks import hit_violations, people_violations, tilt
from armguard_mcp.envelope.rules import report
from armguard_mcp.envelope.scene import Finding
from armguard_mcp.envelope.singularity import SingularityRule
from armguard_mcp.envelope.speed import SpeedRules, Speeds
from armguard_mcp.envelope.spline import SplineBounds
from armguard_mcp.envelope.stroke_exemption import StrokeExemption
from armguard_mcp.envelope.sweep import CHORD_ERROR_M, Sweep
from armguard_mcp.envelope.touch import OVERTRAVEL_M, TouchExemption, aim
from armguard_mcp.envelope.verdict import Breach, Conditions, Expected, Remainder, Verdict, closest_of, first_sentence
from armguard_mcp.envelope.workspace import WorkspaceRules
from armguard_mcp.envelope.world import CollisionWorld, CollisionWorlds
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.displacement import displacement_m
from armguard_mcp.model.geometry import Link, Opening
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.proximity import Budget, DistanceQuery, OutOfBudget
from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.policy import Policy
from armguard_mcp.policy.plausibility import zone_notes

_JUDGE_STEPS = 30_000
_SEGMENT_STEPS = 3_000
_WATCH_STEPS = 1_000
_SINGULARITY_ROOM = 5e-4
_OPENING_NOISE_M = 0.002
_PLANNING_SPARE_M = 0.002
_TRAVEL_SAMPLES = 2000
_BARE = Conditions()


class Envelope:
    """Judges motions and postures of one arm against one policy. It has no clock, and does no I/O once built.

    Raises `PolicyError` if a moving link has no shape or the home posture is not clear, and `ModelError` if the arm's
    geometry cannot be loaded.

    Attributes:
        policy: The limits.
        arm: The kinematics.
        other_joints: The joints that move something apart from the arm, such as a door, and that the policy does not
            park. `Conditions.other_joints` must give a position for each.
        notes: What was exempted, left out or approximated, for the start-up log.
    """

    def __init__(self, policy: Policy, arm: Arm) -> None:
        self.policy, self.arm = policy, arm
        self._joints = JointRules(policy)
        self._speed = SpeedRules(policy, arm)
        self._workspace = WorkspaceRules(policy)
        self._singularity = SingularityRule(policy)
        self._worlds = CollisionWorlds(policy, arm)
        workspace = policy.workspace
        self._ground_m = workspace.box.min[2] if workspace.floor_z_m is None else workspace.floor_z_m
        self.other_joints = self._worlds.other_joints
        self.notes = [*self._worlds.notes, *zone_notes(policy, arm)]

    def judge(self, trajectory: Trajectory, conditions: Conditions) -> Verdict:
        """Every rule that the trajectory breaks, along the spline that the controller will follow.

        What the agent has declared may add violations but excuse none, so it is judged without that too.
        """
        verdict, held = self._judge(trajectory, conditions), conditions.held
        undeclared = replace(
            conditions,
            held=payload_box(self.policy, self.arm.gripper) if held and held.is_declared else held,
            objects=tuple(each for each in conditions.objects if not each.is_declared),
        )
        if verdict.rejected or undeclared == conditions:
            return verdict
        if (without := self._judge(trajectory, undeclared)).rejected:
            return replace(verdict, violations=without.violations)
        said = {(found.code, found.detail.get("zone")) for found in verdict.violations}
        more = (found for found in without.violations if (found.code, found.detail.get("zone")) not in said)
        return replace(verdict, violations=(*verdict.violations, *more))

    def _judge(self, trajectory: Trajectory, conditions: Conditions) -> Verdict:
        if violations := form_violations(trajectory, self.arm.joint_names) + self._unknown_joints(conditions):
            return Verdict(tuple(violations))
        world = self._worlds.of(conditions)
        if violations := duration_violations(trajectory.duration_s, self.policy.motion.max_duration_s):
            return self._judge_points(trajectory, world, violations)
        opening_m = self._opening_m(conditions.opening_m)
        if len(trajectory.times_s) == 1:
            posture = Sweep(self.arm, np.zeros(1), trajectory.positions_rad)
            violations, contacts = self._judge_posture(posture, opening_m, conditions)
            return self._verdict(violations, posture, contacts, conditions)
        spline, budget = SplineBounds(trajectory), Budget(_JUDGE_STEPS)
        try:
            sweep = world.sweeper.along(spline)
        except OutOfBudget:
            return self._judge_points(trajectory, world, _over_budget())

        breaches = self._breaches(sweep, spline)
        travel_rad, too_far = self._joints.travel(sweep.positions_rad, has_long_load=world.has_long_load)
        length_m, too_long = self._workspace.length(sweep, cartesian=conditions.cartesian)
        speeds = self._speed.measure(spline, sweep, world, conditions.speed_override)
        exemption = (
            StrokeExemption(world, conditions.stroke)
            if conditions.stroke
            else TouchExemption(world, conditions, sweep, opening_m, speeds.tcp_speed_mps)
        )
        breaches = [breach for breach in breaches if not exemption.excuses_breach(breach)]
        contacts, expected = self._contacts(sweep, opening_m, conditions, budget, exemption)
        violations = [breach.violation for breach in breaches] + world.collisions.violations(contacts.findings, sweep)
        if not contacts.complete:
            violations += _over_budget()
        elif violations and not conditions.stroke:
            violations = self._excuse_escape(violations, sweep, speeds, breaches, contacts.findings, conditions, budget)
        tilt_rad, tilted = tilt(self.policy, sweep, conditions)
        violations += too_far + too_long + speeds.violations + tilted
        if all(found.severity == "soft" for found in violations):  # the rest would only bury the reason for a refusal
            violations += self._speed.local_violations(sweep, world, opening_m)
            violations += self._risks(sweep, contacts, opening_m, conditions, budget)
            violations += self._joints.sweep_violations(speeds.sweep_m)
        return replace(
            self._verdict(violations, sweep, contacts, conditions),
            max_joint_velocity_ratio=speeds.velocity_ratio,
            max_joint_acceleration_ratio=speeds.acceleration_ratio,
            max_joint_travel_rad=travel_rad,
            tcp_path_length_m=length_m,
            peak_tcp_speed_mps=speeds.tcp_speed_mps,
            peak_speed_mps=speeds.point_speed_mps,
            fastest_link=speeds.fastest_link,
            impact_n=speeds.impact_n,
            tilt_rad=tilt_rad,
            speed_fraction=speeds.speed_fraction,
            expected=expected,
        )

    def judge_remainder(
        self,
        trajectory: Trajectory,
        from_s: float,
        proven: Conditions,
        expected: Expected,
        objects: tuple[SceneObject, ...],
        other_joints: tuple[tuple[str, float], ...],
    ) -> Remainder:
        """Judge the remainder of a running trajectory against what has changed since it was proven.

        Args:
            trajectory: The whole trajectory.
            from_s: Where along it the arm is now. At or past the end, the final posture is judged.
            proven: The conditions under which it was proven.
            expected: The pairs that may come within the margin under `proven`.
            objects: The objects that have come or moved since.
            other_joints: The positions of the other joints now.
        """
        now = replace(proven, objects=(*proven.objects, *objects), other_joints=tuple(other_joints))
        if unknown := self._unknown_joints(now):
            return Remainder(tuple(unknown), now, expected)
        world, opening_m = self._worlds.changes(proven, now), self._opening_m(proven.opening_m)
        # A stroke keeps to no timetable, so all of its band is judged.
        from_s = min(from_s, trajectory.duration_s) if from_s > 0 and not proven.stroke else 0.0
        slack_m = proven.stroke.width_m if proven.stroke else 0.0
        budget, scene = Budget(_JUDGE_STEPS), world.scene
        try:
            if len(trajectory.times_s) > 1:
                whole: Sweep = world.sweeper.along(SplineBounds(trajectory))
            else:
                whole = Sweep(self.arm, np.zeros(1), trajectory.positions_rad)
            rest = whole.since(from_s, trajectory.sample(from_s)[0])
            findings, _, complete = world.collisions.contacts(rest, opening_m, budget, slack_m)
            # A lift or a retreat that is under way may be recognisable only from where it began.
            excused = [
                finding
                for finding in findings
                if not proven.stroke
                and any(is_expected(finding.pair, world, sweep, opening_m, budget) for sweep in (rest, whole))
            ]
        except OutOfBudget:
            return Remainder(tuple(_over_budget()), now, expected)
        violations = world.collisions.violations([found for found in findings if found not in excused], rest)
        expected |= {(scene.links.index(pair.link), scene.obstacles.index(pair.other)) for pair, *_ in excused}
        return Remainder(tuple(violations if complete else [*violations, *_over_budget()]), now, expected)

    def judge_whole(self, trajectory: Trajectory, *, has_long_load: bool) -> tuple[float, list[Violation]]:
        """Judge a plan's legs joined into one: the greatest joint travel [rad], and travel and duration violations."""
        times_s = np.union1d(trajectory.times_s, np.linspace(0.0, trajectory.duration_s, _TRAVEL_SAMPLES))
        positions_rad = trajectory.sample(np.append(0.0, times_s))[0]
        travel_rad, too_far = self._joints.travel(positions_rad, has_long_load=has_long_load)
        return travel_rad, too_far + duration_violations(trajectory.duration_s, self.policy.motion.max_duration_s)

    def judge_posture(
        self, q: Vector, opening_m: Opening | None = None, around: Conditions = _BARE
    ) -> tuple[Violation, ...]:
        """The position rules that a still arm breaks, with its fingers anywhere in a range of openings."""
        postures = np.array([q], dtype=float)
        if postures.shape != (1, len(self.arm.joint_names)) or not np.isfinite(postures).all():
            return tuple(malformed(f"a posture must be {len(self.arm.joint_names)} finite joint positions"))
        posture = Sweep(self.arm, np.zeros(1), postures)
        return tuple(
            self._unknown_joints(around) or self._judge_posture(posture, self._opening_m(opening_m), around)[0]
        )

    def judge_fingers(self, q: Vector, opening_m: float, swept_m: Opening, around: Conditions) -> list[Violation]:
        """The violations that moving the fingers from `opening_m` over the range `swept_m` adds, on a still arm."""
        if unknown := self._unknown_joints(around):
            return unknown
        cell = replace(around, objects=())
        already = self.judge_posture(q, (opening_m, opening_m), cell)
        violations = [found for found in self.judge_posture(q, swept_m, cell) if found not in already]
        world, posture = self._worlds.of(around), Sweep(self.arm, np.zeros(1), np.array([q], dtype=float))
        try:
            now_m, swept_m = self._opening_m(opening_m)[1], self._opening_m(swept_m)
            return violations + finger_violations(world, posture, now_m, swept_m, Budget(_JUDGE_STEPS))
        except OutOfBudget:
            return [*violations, *_over_budget()]

    def judge_release(self, q: Vector, around: Conditions) -> list[Violation]:
        """DROP, if the hand holds something and is too high to let go of it."""
        if around.held is None:
            return []
        return drop_violations(self._worlds.at_zero(around), around.held, self.arm.tcp_pose(q), self._ground_m)

    def fall_m(self, tcp_pose: Array, around: Conditions) -> float:
        """How far what the hand holds would fall from here."""
        assert around.held
        return fall_m(self._worlds.at_zero(around), around.held, tcp_pose, self._ground_m)

    def touch_limit_m(self, q: Vector, conditions: Conditions) -> tuple[str, float] | None:
        """The touchable surface that a touch from here is aimed at, and how far the touch may go."""
        poses, opening_m = self.arm.body_poses(np.array([q], dtype=float)), self._opening_m(conditions.opening_m)
        ahead = aim(self._worlds.at_zero(conditions), conditions, poses, opening_m, np.array(conditions.touching))
        return (ahead.surface.name, ahead.travel_m + OVERTRAVEL_M) if ahead else None

    def farthest_m(self, q0: Vector, q1: Vector, around: Conditions) -> float:
        """A bound on how far any point of the arm, or of what it holds, moves between two postures."""
        world = self._worlds.at_zero(around)
        return displacement_m(self.arm, world.scene.links, q0, q1, world.sweeper.farthest_m(np.array(q0), np.array(q1)))

    def other_links_shift_m(self, before: Conditions, after: Conditions) -> float:
        """An upper bound on how far any point of a link on `other_joints` has moved. Infinite if one is unknown."""
        return max(self._worlds.shifts_m(before, after), default=0.0)

    def clearances_at(
        self,
        q: Vector,
        opening_m: float | Opening | None = None,
        around: Conditions = _BARE,
        expected: Expected = frozenset(),
        *,
        within_margin: bool = False,
    ) -> list[Clearance]:
        """Lower bounds on one posture's distance to the obstacles, one or more for each margin, nearest first."""
        postures = np.array([q], dtype=float)
        if not np.isfinite(postures).all() or self._worlds.unknown_joints(around):
            return self._worlds.at_zero(around).collisions.unknown_clearances()
        collisions, posture = self._worlds.of(around, expected).collisions, Sweep(self.arm, np.zeros(1), postures)
        budget = Budget(_WATCH_STEPS)
        return collisions.clearances(posture, self._opening_m(opening_m), budget, within_margin=within_margin)

    def overspeed(self, q: Vector, velocities_radps: Vector, around: Conditions, *, is_proven: bool) -> str | None:
        """Say which link of a measured arm is faster than the cap, or than its place allows.

        On a proven path, the room near an obstacle is there to be strayed into, so only slow zones count.
        """
        cap_mps = self.policy.motion.max_tcp_speed_mps * (1.0 if is_proven else around.speed_override)
        world, poses = self._worlds.at_zero(around), self.arm.body_poses(np.array([q], dtype=float))
        speeds_mps = world.pace.links.at(poses, np.array([velocities_radps], dtype=float)).link_speeds_mps
        if speeds_mps.max() > cap_mps:
            link = world.scene.links[int(speeds_mps.argmax())]
            return f"{link.name} moves at {speeds_mps.max():.3f} m/s, over the cap of {cap_mps:g} m/s"
        opening_m, spare_m = self._opening_m(around.opening_m), np.zeros(1)
        found = world.pace.raise_shares(np.ones(1), poses, speeds_mps, opening_m, spare_m, slow_zones_only=is_proven)
        return f"{found[-1]}, over the {found[-1].allowed_mps:.3g} m/s allowed there" if found else None

    def force_limit_n(self, q: Vector, around: Conditions) -> float | None:
        """The lowest force limit among the slow zones that a posture is in, if any has one."""
        return self._force_limit_n(Sweep(self.arm, np.zeros(1), np.array([q], dtype=float)), around)

    def links(self, around: Conditions) -> tuple[Link, ...]:
        """The arm's links, with what it carries."""
        return self._worlds.at_zero(around).scene.links

    def world(self, conditions: Conditions) -> CollisionWorld:
        """For a planner: the links and obstacles under these conditions, which must give every other joint."""
        return self._worlds.of(conditions)

    def speed_shares(self, qs: Array, velocities_radps: Array, conditions: Conditions, least: Array) -> Array:
        """For a planner: each state's speed as a share of what the caps on points, places and impact allow it.

        `least` holds the shares by other limits, which are returned where they are greater.
        """
        pace, poses = self._worlds.at_zero(conditions).pace, self.arm.body_poses(qs)
        speeds_mps, _, energies_j = pace.links.at(poses, velocities_radps)
        cap_mps = self.policy.motion.max_tcp_speed_mps * max(conditions.speed_override, 1e-12)
        shares: Array = np.maximum(np.maximum(speeds_mps.max(axis=1) / cap_mps, pace.impact_shares(energies_j)), least)
        spare_m = np.full(len(qs), _PLANNING_SPARE_M)
        pace.raise_shares(shares, poses, speeds_mps, self._opening_m(conditions.opening_m), spare_m)
        return shares

    def clear_postures(self, qs: Array, conditions: Conditions) -> NDArray[np.bool_]:
        """For a planner: which postures break no hard position rule. It errs toward no, by under a millimetre."""
        postures = np.asarray(qs, dtype=float).reshape(-1, len(self.arm.joint_names))
        clear = self._joints.within_limits(postures) & (not self._worlds.unknown_joints(conditions))
        if not clear.any():
            return clear
        sweep = Sweep(self.arm, np.zeros(clear.sum()), postures[clear])
        passes = self._workspace.excess_m(sweep.tcp_m).max(axis=1) <= 0
        if self._singularity.is_hard:
            passes &= self._singularity.at_knots(sweep) >= self._singularity.threshold + _SINGULARITY_ROOM
        collisions = self._worlds.of(conditions).collisions
        passes[passes] = collisions.clear_postures(sweep.poses[:, passes], self._opening_m(conditions.opening_m))
        clear[clear] = passes
        return clear

    def clear_segment(self, q0: Vector, q1: Vector, conditions: Conditions) -> bool:
        """For a planner: whether the straight line in joint space between two postures breaks no hard position rule."""
        ends = np.array([q0, q1], dtype=float)
        if not self._joints.within_limits(ends).all() or self._worlds.unknown_joints(conditions):
            return False
        world, opening_m = self._worlds.of(conditions), self._opening_m(conditions.opening_m)
        try:
            sweep = world.sweeper.between(ends[0], ends[1])
            # An end may lie on a face of the box; the rest of the line keeps far enough in for its chords to.
            excess_m = self._workspace.excess_m(sweep.tcp_m)
            if excess_m.max() > 0 or excess_m[1:-1].max(initial=-1.0) > -CHORD_ERROR_M:
                return False
            if not world.collisions.clear_motion(sweep, opening_m, Budget(_SEGMENT_STEPS)):
                return False
        except OutOfBudget:
            return False
        return not self._singularity.is_hard or self._singularity.stays_above(sweep, _SINGULARITY_ROOM)

    def _unknown_joints(self, conditions: Conditions) -> list[Violation]:
        violations = []
        for name in self._worlds.unknown_joints(conditions):
            message = (
                f"The position of {name} is unknown, so the links that it moves could be anywhere. The operator must "
                "publish it with the arm's joint states, add its topic to ros2.other_joint_states_topics, or hold "
                "it still and give its position in robot.parked_joints."
            )
            violations += report("UNKNOWN_JOINT", message, joint=name)
        return violations

    def _opening_m(self, asked_m: float | Opening | None) -> Opening:
        """The range to cover, within the URDF's. Whatever is unknown or impossible counts as every opening."""
        widest_m = self.arm.max_opening_m or 0.0
        if asked_m is None:
            return 0.0, widest_m
        ends_m = asked_m if isinstance(asked_m, tuple) else (asked_m,)
        if not all(-_OPENING_NOISE_M <= end_m <= widest_m + _OPENING_NOISE_M for end_m in ends_m):
            return 0.0, widest_m
        return min(max(min(ends_m), 0.0), widest_m), min(max(*ends_m, 0.0), widest_m)

    def _breaches(self, sweep: Sweep, spline: SplineBounds | None = None) -> list[Breach]:
        return (
            self._joints.breaches(sweep.times_s, sweep.positions_rad, spline)
            + self._workspace.breaches(sweep)
            + self._singularity.breaches(sweep)
        )

    def _contacts(
        self,
        sweep: Sweep,
        opening_m: Opening,
        conditions: Conditions,
        budget: Budget,
        exemption: TouchExemption | StrokeExemption | None = None,
    ) -> tuple[Contacts, Expected]:
        """Find the pairs that come too close. Those that handling or a touch excuses are returned apart."""
        world = self._worlds.of(conditions)
        contacts, scene = world.collisions.contacts(sweep, opening_m, budget, conditions.slack_m), world.scene
        try:
            expected = frozenset(
                (scene.links.index(pair.link), scene.obstacles.index(pair.other))
                for pair, *_ in contacts.findings
                if (exemption and exemption.excuses_pair(pair, budget))
                or (not conditions.stroke and is_expected(pair, world, sweep, opening_m, budget))
            )
        except OutOfBudget:
            return contacts._replace(complete=False), frozenset()
        if expected:
            collisions = self._worlds.of(conditions, expected).collisions
            contacts = collisions.contacts(sweep, opening_m, budget, conditions.slack_m)
        return contacts, expected

    def _judge_posture(self, sweep: Sweep, opening_m: Opening, around: Conditions) -> tuple[list[Violation], Contacts]:
        contacts, _ = self._contacts(sweep, opening_m, around, Budget(_JUDGE_STEPS))
        violations = [breach.violation for breach in self._breaches(sweep)]
        violations += self._worlds.of(around).collisions.violations(contacts.findings, sweep)
        return violations if contacts.complete else [*violations, *_over_budget()], contacts

    def _judge_points(self, trajectory: Trajectory, world: CollisionWorld, refusal: list[Violation]) -> Verdict:
        """Refuse a trajectory that is too long to sweep, adding the joint rules that its points alone break."""
        breaches = self._joints.breaches(trajectory.times_s, trajectory.positions_rad)
        travel_rad, too_far = self._joints.travel(trajectory.positions_rad, has_long_load=world.has_long_load)
        violations = (*refusal, *(breach.violation for breach in breaches), *too_far)
        return Verdict(violations, max_joint_travel_rad=travel_rad)

    def _verdict(
        self, violations: list[Violation], sweep: Sweep, contacts: Contacts, conditions: Conditions
    ) -> Verdict:
        """What a motion and a posture have in common."""
        return Verdict(
            violations=(*violations, *self._joints.goal_violations(sweep.positions_rad[-1])),
            clearances=tuple(contacts.clearances.values()),
            nearest_zone=closest_of(closest for berth, closest in contacts.clearances.items() if berth.is_zone),
            force_limit_n=self._force_limit_n(sweep, conditions),
            tcp_bounds_m=(tuple(sweep.tcp_m.min(axis=0).tolist()), tuple(sweep.tcp_m.max(axis=0).tolist())),
            has_long_load=self._worlds.at_zero(conditions).has_long_load,
        )

    def _risks(
        self, sweep: Sweep, contacts: Contacts, opening_m: Opening, conditions: Conditions, budget: Budget
    ) -> list[Violation]:
        world = self._worlds.of(conditions)
        try:
            near_people = people_violations(self.policy, world, sweep, opening_m, contacts.clearances, budget)
            return near_people + hit_violations(world, sweep, opening_m, conditions, budget)
        except OutOfBudget:
            return _over_budget()

    def _force_limit_n(self, sweep: Sweep, conditions: Conditions) -> float | None:
        limits_n = {zone.name: zone.max_force_n for zone in self.policy.workspace.slow_zones if zone.max_force_n}
        if not limits_n:
            return None
        zones, opening_m = self._worlds.at_zero(conditions).slow_zones, self._opening_m(conditions.opening_m)
        found = zones.near_obstacles(
            zones.blocks(sweep.poses), opening_m, lambda m: DistanceQuery(m, m, any_breach=True), Budget(_JUDGE_STEPS)
        )
        try:
            entered = {each.pair.other.name for each in found}
        except OutOfBudget:
            entered = set(limits_n)
        return min((limits_n[name] for name in entered if name in limits_n), default=None)

    def _excuse_escape(
        self,
        violations: list[Violation],
        sweep: Sweep,
        speeds: Speeds,
        breaches: list[Breach],
        findings: list[Finding],
        conditions: Conditions,
        budget: Budget,
    ) -> list[Violation]:
        """Replace the hard violations by ESCAPE if the motion is one. If it starts outside but is none, say why."""
        broken = [violation for violation in violations if violation.severity == "hard"]
        kept = [violation for violation in violations if violation.severity == "soft"]
        if not broken:
            return violations
        opening_m = self._opening_m(conditions.opening_m)
        at_start = [
            v for v in self.judge_posture(sweep.positions_rad[0], opening_m, conditions) if v.severity == "hard"
        ]
        if not at_start:
            return violations
        codes = list(dict.fromkeys(violation.code for violation in at_start))
        outside = f"The arm starts outside the envelope ({', '.join(codes)})."
        hard_breaches = [breach for breach in breaches if breach.violation.severity == "hard"]
        try:
            check_escape(sweep, speeds, hard_breaches, findings, opening_m, budget)
        except NoEscape as why:
            message = f"{broken[0].message} {outside} A slow plan that only lessens that can run with approval; {why}."
            return [broken[0].model_copy(update={"message": message}), *broken[1:], *kept]
        except OutOfBudget:
            return [*violations, *_over_budget()]
        facts = " ".join(first_sentence(violation.message) for violation in at_start)
        return report("ESCAPE", f"{outside} {facts} This slow plan only lessens that.", codes=codes) + kept


def _over_budget() -> list[Violation]:
    message = (
        "The check ran out of its work budget before it could prove the motion clear. Plan a move that runs less "
        "close to the zones and objects."
    )
    return report("CHECK_BUDGET", message)
