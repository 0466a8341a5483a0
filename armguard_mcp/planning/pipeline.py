"""From a request to a judged plan."""

import math
from bisect import bisect
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.fidelity import Fidelity
from armguard_mcp.envelope.tasks import Pick, Place
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.goals import line_corners, may_turn, target_pose
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.planning import foreign, ik, least_turn, reach
from armguard_mcp.planning.attempt import Attempt, noted, rank
from armguard_mcp.planning.flips import refuse_flips
from armguard_mcp.planning.limits import Limits
from armguard_mcp.planning.lines import follow_lines
from armguard_mcp.planning.picks import Picks
from armguard_mcp.planning.places import Places
from armguard_mcp.planning.requests import JointGoal, Leg, LineGoal, Planned, PlanningError, PlanRequest, PoseGoal
from armguard_mcp.planning.routes import SEED, Routes
from armguard_mcp.planning.sequence import whole
from armguard_mcp.planning.tasks import plan_release, plan_touch
from armguard_mcp.planning.timing import time_paths
from armguard_mcp.policy import Policy

# Beyond this a joint goal is not worth a trajectory, whose figures could overflow.
_WILDEST_GOAL_RAD = 1e6
# A straight-line path is not followed past this many times the length that it may have.
_FOLLOWED_CAPS = 3


class Pipeline:
    """Plans motions and has the envelope judge them. The same request always gives the same plan."""

    def __init__(self, policy: Policy, arm: Arm, envelope: Envelope | None = None) -> None:
        self._policy = policy
        self.arm = arm
        self.envelope = envelope or Envelope(policy, arm)
        self._fidelity = Fidelity(policy, arm)
        self.limits = Limits(policy, arm)

    def plan(self, request: PlanRequest) -> Planned:
        """Plan a motion. One that breaks a rule comes back with its rejecting verdict.

        Raises:
            PlanningError: The pose has no IK solution, or the arm cannot follow the line.
        """
        attempt = Attempt(self.envelope, self.limits, request)
        if isinstance(request.goal, JointGoal):
            return self._to_joints(attempt, request.goal)
        if isinstance(request.goal, PoseGoal):
            return self._to_pose(attempt, request.goal)
        return self._along_lines(attempt, request.goal)

    def adopt(self, request: PlanRequest, trajectory: Trajectory) -> Planned:
        """Check another planner's answer to `request`, mend its timing if need be, and judge the result.

        Raises:
            PlanningError: The trajectory is malformed, or is not the motion that was asked for.
        """
        policy, arm = self._policy, self.arm
        attempt = Attempt(self.envelope, self.limits, request)
        tidy = foreign.tidied(
            _unwound(arm, trajectory, attempt.start), arm.joint_names, attempt.start, policy.motion.start_tolerance_rad
        )
        if isinstance(request.goal, LineGoal):
            refuse_flips(arm, request.goal, tidy.positions_rad)
        planned = attempt.judged(lambda caps: foreign.within_caps(tidy, caps))
        if why := self._fidelity.mismatch(request.goal, planned.trajectory):  # the certifier would refuse it
            raise PlanningError(why)
        return planned

    def touch(self, request: PlanRequest, distance_m: float) -> Planned:
        """Plan a touch along `request.around.touching`, in place of the request's goal."""
        return plan_touch(self.envelope, self.plan, request, distance_m)

    def pick(self, request: PlanRequest, pick: Pick, may_narrow: bool = True) -> Planned:
        """Plan to pick up one of the request's objects, in place of its goal. Open fingers may be narrowed first."""
        return Picks(self.envelope, self.plan).plan(request, pick, may_narrow)

    def place(self, request: PlanRequest, place: Place, sag_m: float = 0.0) -> Planned:
        """Plan to set down what the hand holds, in place of the request's goal. It hangs `sag_m` below its path."""
        return Places(self.envelope, self.plan, request, place, sag_m).plan()

    def release(self, request: PlanRequest, width_m: float) -> Planned:
        """Plan to open the fingers to this width, and then to follow the request's straight line."""
        return plan_release(self.envelope, self.plan, request, width_m)

    def adopt_leg(self, planned: Planned, index: int, trajectory: Trajectory) -> Planned:
        """`adopt` for one leg of a pick or a place, with the whole judged again."""
        steps = list(planned.steps)
        leg = steps[index]
        assert isinstance(leg, Leg)
        steps[index] = replace(leg, planned=self.adopt(leg.to_same_end(), trajectory))
        return whole(self.envelope, steps)

    def _to_joints(self, attempt: Attempt, goal: JointGoal) -> Planned:
        q = np.array(goal.positions_rad, dtype=float)
        if not np.abs(q).max() < _WILDEST_GOAL_RAD:
            joint = int(np.abs(q).argmax())
            raise PlanningError(
                f"{self.arm.joint_names[joint]} cannot go to {q[joint]:g} rad; its limits are "
                f"[{self.limits.lower_rad[joint]:g}, {self.limits.upper_rad[joint]:g}]"
            )
        return Routes(attempt, q).best()

    def _to_pose(self, attempt: Attempt, goal: PoseGoal) -> Planned:
        limits, start = self.limits, attempt.start
        target = target_pose(goal, self.arm.tcp_pose(start))
        if reach.is_beyond_reach(limits, target):
            return self._unsolved(attempt, target)
        if not self.arm.takes_any_orientation:
            return self._to_nearest_pose(attempt, target, may_turn(self.arm, goal))
        if (near := ik.solve_near(limits, start, target)) is None:
            goals = ik.solve_many(limits, start, target, np.random.default_rng(SEED))
            return Routes(attempt, goals[0], lambda: goals).best() if len(goals) else self._unsolved(attempt, target)

        def all_goals() -> Array:
            found = ik.solve_many(limits, start, target, np.random.default_rng(SEED))
            return found if (np.abs(found - near).max(axis=1) < 1e-3).any() else np.vstack((found, near))

        return Routes(attempt, near, all_goals).best()

    def _to_nearest_pose(self, attempt: Attempt, target: Array, is_free: bool) -> Planned:
        rng = np.random.default_rng(SEED)
        goals, turn_rad = least_turn.solve(self.limits, attempt.start, target, rng)
        if not len(goals):
            return self._unsolved(attempt, target)
        if not is_free and turn_rad > self.limits.turn_tolerance_rad:
            raise PlanningError(f"no IK solution: {reach.why_unreachable(self.limits, target, goals[0], 0.0)}")
        return Routes(attempt, goals[0], lambda: goals).best()

    def _unsolved(self, attempt: Attempt, target: Array) -> Planned:
        """Explain a pose without an IK solution. If its position is forbidden anyway, that is the better answer."""
        nearest, miss_m = reach.solve_position(self.limits, attempt.start, target, np.random.default_rng(SEED))
        why = f"no IK solution: {reach.why_unreachable(self.limits, target, nearest, miss_m)}"
        if not miss_m and reach.is_in_a_zone(self._policy.workspace.keep_out, target[:3, 3]):
            attempt.may_guess = False
            planned = attempt.through(nearest)
            if planned.verdict.rejected:
                return noted(planned, f"the target lies in a keep-out zone, and has {why}. That pose was judged")
        raise PlanningError(why)

    def _along_lines(self, attempt: Attempt, goal: LineGoal) -> Planned:
        cap_m = self._policy.motion.max_cartesian_step_m
        corners = line_corners(goal, self.arm.tcp_pose(attempt.start))
        is_free = may_turn(self.arm, goal)
        lengths_m = list(accumulate(math.dist(a[:3, 3], b[:3, 3]) for a, b in pairwise(corners)))
        if lengths_m[-1] <= cap_m:
            return self._best_elbow(attempt, corners, goal.blend_m, is_free)
        too_long = f"{lengths_m[-1]:.3g} m long, and the policy allows {cap_m:g} m"
        legs = min(bisect(lengths_m, _FOLLOWED_CAPS * cap_m) + 1, len(lengths_m))
        try:
            planned = self._followed(attempt, corners[: legs + 1], 0.0, is_free, homeward=True)
        except PlanningError as error:
            raise PlanningError(f"{error.why}. The path is also {too_long}") from error
        if legs < len(lengths_m):
            return noted(planned, f"the whole path is {too_long}, so it was judged only up to waypoint {legs}")
        return planned

    def _best_elbow(self, attempt: Attempt, corners: list[Array], blend_m: float, is_free: bool) -> Planned:
        """The TCP's path is fixed, but the drift toward home is given up if it is what breaks a rule."""
        plans, errors = [], []
        for homeward in (True, False) if self.arm.takes_any_orientation else (False,):
            try:
                plans.append(self._followed(attempt, corners, blend_m, is_free, homeward))
            except PlanningError as error:
                errors.append(error)
            if plans and not plans[-1].verdict.violations:
                break
        if not plans:
            raise errors[0]
        return min(plans, key=rank)

    def _followed(
        self, attempt: Attempt, corners: list[Array], blend_m: float, is_free: bool, homeward: bool
    ) -> Planned:
        step_m = self._policy.motion.cartesian_eef_step_m
        paths = follow_lines(self.limits, attempt.start, corners, step_m, blend_m, homeward=homeward, is_free=is_free)
        return attempt.judged(lambda caps: (time_paths(attempt.start, paths, caps), ()))


def _unwound(arm: Arm, trajectory: Trajectory, start: Array) -> Trajectory:
    """MoveIt brings an endless joint to within ±π before it plans. A malformed trajectory is left to be refused."""
    names, positions = trajectory.joint_names, np.asarray(trajectory.positions_rad, dtype=float)
    is_sound = sorted(names) == sorted(arm.joint_names) and positions.shape[1:] == start.shape
    if not (arm.is_endless.any() and is_sound and np.isfinite(positions).all()):
        return trajectory
    unwound = arm.unwound(positions[:, [names.index(name) for name in arm.joint_names]], start)
    return replace(trajectory, positions_rad=unwound[:, [arm.joint_names.index(name) for name in names]])
