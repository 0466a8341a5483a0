"""The chain of command: the caller is there, nobody else commands the arm, and the controller does its part."""

from armguard_mcp.guard.safety.actions import Action, Move, RunSkill
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.text import quoted

ACCEPTANCE_S = 0.4
SETTLING_S = 2.0
CALLER_LOST = StopReason(StopCode.CALLER_LOST, "the gateway fell silent")


class SoleCommander(Monitor[Action]):
    """No second guard, server or wrench publisher has come, and the watchdog still stands behind the guard."""

    outlasts_the_goal = True

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return StopReason(StopCode.CONTROL_HAZARD, "; ".join(now.control_hazards)) if now.control_hazards else None


class CallerPresent(Monitor[Action]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        return CALLER_LOST if progress.caller_silent_s > self.policy.ros2.gateway_lease_s else None


class GoalAnswered(Monitor[Action]):
    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        if progress.accepted or progress.outcome or progress.elapsed_s <= ACCEPTANCE_S:
            return None
        action = self.action
        server = quoted(self.policy.skills[action.name].action) if isinstance(action, RunSkill) else "the controller"
        return StopReason(StopCode.CONTROLLER_FAULT, f"{server} did not answer the goal within {ACCEPTANCE_S:g} s")


class GoalOutcome(Monitor[Move]):
    """The controller reports success in time, and the arm then comes to rest."""

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        outcome, ros2 = progress.outcome, self.policy.ros2
        if outcome is None:
            allowed_s = (
                self.action.longest_s(self.policy) + ros2.goal_time_tolerance_s + ros2.execution_timeout_margin_s
            )
            is_late = progress.elapsed_s > allowed_s
            return _fault(f"the controller gave no result within {allowed_s:.1f} s") if is_late else None
        if outcome.status == "rejected":
            return StopReason(StopCode.GOAL_MISSED, "the controller rejected the goal, and the arm did not move")
        if outcome.status == "canceled":
            return StopReason(StopCode.GOAL_MISSED, "something other than the guard cancelled the goal")
        if outcome.status == "aborted":
            return _fault(f"the controller aborted the goal ({outcome.error or 'no reason given'})")
        if progress.since_outcome_s > SETTLING_S:
            return _fault(f"the arm still moves {SETTLING_S:g} s after the end of its trajectory")
        return None


def _fault(text: str) -> StopReason:
    return StopReason(StopCode.CONTROLLER_FAULT, text)
