"""The one table of admission checks. Each raises its refusal, and all run before the approval and again after it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import Envelope
from armguard_mcp.errors import Denied, NotAllowed, Refused, RobotError
from armguard_mcp.guard.safety.actions import Action, Move, MoveFingers, Press, Reconfigure, RunSkill
from armguard_mcp.guard.safety.activities import Activities, Activity, Busy
from armguard_mcp.guard.safety.approvals import Need
from armguard_mcp.guard.safety.changes import OBJECT_SHIFT_M, attachment_change, load_change, object_change
from armguard_mcp.guard.safety.loads import unyielded_load
from armguard_mcp.guard.safety.mode import Mode
from armguard_mcp.guard.safety.monitors import MONITORS
from armguard_mcp.guard.safety.monitors.monitor import Progress, Start
from armguard_mcp.guard.safety.monitors.path import least_clearance_m
from armguard_mcp.guard.safety.plans import Plan, Stale
from armguard_mcp.guard.safety.ports import Controller, Robot, WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode
from armguard_mcp.guard.safety.sensors import REST_SPEED_RADPS, largest_gap, peak_speed_radps
from armguard_mcp.guard.safety.snapshot import HandState, Snapshot
from armguard_mcp.policy import Policy
from armguard_mcp.policy.schema import Gripper

A = TypeVar("A", bound=Action)

# A Franka Hand homes at up to this speed, and runs a `GripperCommand` at it.
OWN_FINGER_SPEED_MPS = 0.1
SAME_WIDTH_M = 0.0005


@dataclass(frozen=True)
class Case(Generic[A]):
    """What a check is shown.

    Attributes:
        controllers: As listed just before, if the action moves the arm.
        warnings: The soft violations that the action has now, and `need` the approval that it would need now.
        expired: The action's plan is past its time.
    """

    envelope: Envelope
    action: A
    activity: Activity
    now: Snapshot
    mode: Mode
    activities: Activities
    robot: Robot
    controllers: list[Controller]
    warnings: list[Violation]
    need: Need
    braking: bool
    expired: bool

    @property
    def policy(self) -> Policy:
        return self.envelope.policy

    @property
    def plan(self) -> Plan:
        assert self.action.plan, "only the steps of a plan have this check"
        return self.action.plan


class Violated(Refused):
    """The envelope forbids the action."""

    def __init__(self, violations: list[Violation]) -> None:
        super().__init__(" ".join(f"{found.code}: {found.message}" for found in violations))
        self.violation = violations[0]


def not_interrupted(case: Case[Action]) -> None:
    if case.activity.reasons:
        done = "Nothing more was sent" if case.activity.sent else "Nothing moved"
        raise Refused(f"stopped before it began ({case.activity.cause}). {done}")


def guard_is_ready(case: Case[Action]) -> None:
    case.mode.require_ready()


def brake_is_released(case: Case[Action]) -> None:
    if case.braking:
        raise Busy("the arm is still being stopped. Try again in a second")


def no_control_hazard(case: Case[Action]) -> None:
    """Also for maintenance, during which `SoleCommander` does not run."""
    if case.now.control_hazards:
        raise Refused("; ".join(case.now.control_hazards))


def approval_still_covers_it(case: Case[Action]) -> None:
    activity = case.activity
    if activity.approval == "job" and case.need is not Need.JOB:
        raise Refused("the job that allowed this no longer does")
    if activity.committed and case.need is Need.HUMAN and activity.approval != "human":
        raise Refused("a human declined a motion just before this was to be sent, and no human approved this")
    covered = {found.code for found in activity.warnings}
    if activity.committed and (new := [found for found in case.warnings if found.code not in covered]):
        raise Refused(f"{new[0].code} has come up since this was allowed. {new[0].message}")


def no_monitor_vetoes(case: Case[Action]) -> None:
    """What would stop the actuation keeps it from starting, so no retry runs with a sensor missing."""
    for monitor in (each for each in MONITORS[case.action.kind] if each.vetoes):
        if reason := monitor(case.envelope, case.action, Start(case.now)).check(case.now, Progress()):
            if reason.code is StopCode.SKILL_BOUND:
                raise Refused(f"{case.activity.call.tool} cannot start here. {reason.text}")
            raise RobotError(f"{reason.text}. Nothing moves unwatched")


def load_is_yielded_to(case: Case[Action]) -> None:
    if load := unyielded_load(case.envelope, case.action, case.now):
        raise Refused(f"{load}, and this does not yield to it. Back away first, or open the hand")


def plan_is_usable(case: Case[Action]) -> None:
    """The execution itself uses the plan up, so from then on only a voiding counts, until its first step is sent."""
    plan = case.plan
    if case.activity.committed:
        if plan.voided and case.action.number == 1:
            raise Refused("all plans were voided just before this one was to be sent. Plan again")
    elif plan.ended:
        raise plan.ended.with_traceback(None)
    elif case.expired:
        raise plan.unusable(f"expired after {case.policy.motion.plan_ttl_s:g} s")


def plan_is_not_rejected(case: Case[Action]) -> None:
    plan = case.plan
    if plan.certificate.verdict.rejected:
        plan.end("rejected by the safety envelope")
        raise Refused(f"plan {plan.plan_id} was rejected by the safety envelope. {' '.join(plan.warnings)}")


def trajectory_controller_commands(case: Case[Action]) -> None:
    name = case.robot.arm_controller
    state = next((each.state for each in case.controllers if each.name == name), "not loaded")
    if state != "active":
        raise RobotError(
            f"the trajectory controller {name} is {state}. "
            "Activate it with switch_controllers or, after a reflex, call error_recovery"
        )
    if others := case.activities.activated:
        raise RobotError(f"conflicting controllers: deactivate {', '.join(sorted(others))} first")


def fingers_are_still(case: Case[Action]) -> None:
    if case.action.moves_arm and not case.action.needs_still_fingers:
        return
    if (gripper := case.activities.slots.get("gripper")) and gripper is not case.activity:
        raise Busy(f"{gripper.label} is running, and this needs the fingers to stay as they are")
    if case.now.hand.unconfirmed_goal:
        raise Busy("the fingers may still be moving: their last stop is unconfirmed. Wait, or call stop_motion")


def arm_is_at_rest(case: Case[Action]) -> None:
    if peak_speed_radps(case.now.joints.require()) > 2 * REST_SPEED_RADPS:
        plan, why = case.action.plan, "the arm is not at rest"
        raise plan.stale(why) if plan else Refused(why)


def arm_is_at_the_start(case: Case[Action]) -> None:
    plan = case.plan
    step, here_rad = case.action.step, case.now.joints.require().positions_rad
    start_rad, tolerance_rad = step.trajectory.positions_rad[0].tolist(), case.policy.motion.start_tolerance_rad
    if rested_rad := case.action.rested_rad:  # a load holds the arm off its setpoint, until it is set down
        start_rad = np.clip(here_rad, np.minimum(start_rad, rested_rad), np.maximum(start_rad, rested_rad)).tolist()
    gap_rad, joint = largest_gap(here_rad, start_rad)
    if gap_rad > tolerance_rad:
        name = case.policy.robot.joint_names[joint]
        raise plan.stale(f"{name} is {gap_rad:.3f} rad from its start, over the {tolerance_rad:g} rad allowed")
    # The controller first pulls the arm to the plan's start, along a stretch that the envelope never saw.
    offset_m = case.envelope.farthest_m(here_rad, start_rad, step.conditions)
    for closest in step.verdict.clearances:
        if closest.distance_m - offset_m < least_clearance_m(step.verdict, closest.margin_m):
            raise plan.stale(
                f"the arm is up to {offset_m * 1000:.0f} mm from its start, too far for a clearance of "
                f"{closest.distance_m * 1000:.0f} mm to {closest.zone}"
            )


def surroundings_are_as_certified(case: Case[Action]) -> None:
    plan = case.plan
    step, now = case.action.step, case.now.around
    then = step.conditions
    carried = load_change(then.held, now.held) or attachment_change(then, now)
    if change := carried or object_change(then.objects, now.objects, step.handled):
        raise plan.stale(change)
    if (shift_m := case.envelope.other_links_shift_m(then, now)) > OBJECT_SHIFT_M:
        raise plan.stale(f"a joint that is not the arm's has moved a link by up to {1000 * shift_m:.0f} mm")


def fingers_are_as_certified(case: Case[Action]) -> None:
    plan = case.plan
    if span_m := case.action.step.conditions.opening_m:
        opening_m, widest_m = case.now.hand.opening_m, case.envelope.arm.max_opening_m or 0.0
        if opening_m is None or not span_m[0] <= min(max(opening_m, 0.0), widest_m) <= span_m[1]:
            raise plan.stale("the fingers are not at the opening that it was checked for")


def touch_can_tell_a_contact(case: Case[Move]) -> None:
    if force_n := case.action.plan.touch_force_n:
        require_room_to_touch(case.now.wrench.require(), case.action.series_baseline_n, force_n)


def require_room_to_touch(wrench: WrenchSample, series_baseline_n: tuple[float, ...] | None, force_n: float) -> None:
    """Refuse a touch that would be over before it began."""
    if series_baseline_n and (pressing_n := math.dist(wrench.force_n, series_baseline_n)) >= force_n:
        raise Refused(
            f"the force differs by {pressing_n:.1f} N from what it was before the last touches, and this one "
            f"ends at {force_n:g} N. Back off by over 2 cm first"
        )


def skill_can_run(case: Case[RunSkill]) -> None:
    name, state = case.action.name, case.now.hand.state
    if problem := case.robot.skill_problem(name):
        raise RobotError(problem)
    if "holding" in case.policy.skills[name].requires and state is not HandState.GRASPING:
        raise Refused(f"{name} needs something in the hand. Grasp it first")
    if "empty_hand" in case.policy.skills[name].requires and state is not HandState.EMPTY:
        raise Refused(f"{name} needs an empty hand. Set down what it holds first")


def gripper_limits(policy: Policy) -> Gripper:
    assert policy.gripper, "a policy that enables the gripper's tools has the section"
    return policy.gripper


def command_is_within_limits(case: Case[MoveFingers]) -> None:
    limits = gripper_limits(case.policy)
    command, timeout_s = case.action.command, case.policy.ros2.gripper_timeout_s
    if command.kind == "home":
        if why := why_not_to_home(case.envelope):
            raise Refused(why)
        return
    for name, value, lowest, highest in (
        ("width_m", command.width_m, limits.min_width_m, limits.max_width_m),
        ("speed_mps", command.speed_mps, 0.0, limits.max_speed_mps),
        ("force_n", command.force_n, 0.0, limits.max_grasp_force_n),
    ):
        if not lowest <= value <= highest:
            raise Refused(f"{name} {value:g} is outside the policy's range. Use {lowest:g} to {highest:g}")
    if abs(command.width_m - case.now.hand.fingers.require().width_m) > command.speed_mps * timeout_s:
        raise Refused(f"at speed_mps {command.speed_mps:g} this would take over {timeout_s:g} s. Go faster")


def _limits_closing(limits: Gripper) -> bool:
    """Whether the policy forbids closing all the way at the hand's own speed."""
    return limits.min_width_m > 0 or limits.max_speed_mps < OWN_FINGER_SPEED_MPS


def why_not_to_home(envelope: Envelope) -> str | None:
    """Say why homing, which runs the whole stroke at the hand's own speed, would break the policy, if it would."""
    limits = gripper_limits(envelope.policy)
    if _limits_closing(limits) or limits.max_width_m < (envelope.arm.max_opening_m or 0.0) - SAME_WIDTH_M:
        return f"homing runs the whole stroke at up to {OWN_FINGER_SPEED_MPS:g} m/s, which the policy does not allow"
    return None


def interface_keeps_the_limits(case: Case[MoveFingers]) -> None:
    is_limited = _limits_closing(gripper_limits(case.policy))
    if is_limited and case.robot.closes_fully() and case.policy.ros2.gripper_interface == "auto":
        raise Refused(
            "without franka_msgs the gripper takes GripperCommand, which can keep neither gripper.min_width_m nor "
            "gripper.max_speed_mps. Install franka_msgs, or accept that with `ros2.gripper_interface: gripper_command`"
        )


def arm_lets_the_fingers_move(case: Case[MoveFingers]) -> None:
    arm = case.activities.slots.get("arm")
    if arm and arm is not case.activity and arm.action.needs_still_fingers:
        raise Busy(f"{arm.label} is running, and it needs the fingers to stay as they are")


def fingers_sweep_clear(case: Case[MoveFingers]) -> None:
    action, now = case.action, case.now
    # A step's sweep is certified. So is every opening along a running plan, which ends if the hand closes on something.
    if action.plan or (case.activities.arm_goal() and now.hand.state is HandState.EMPTY):
        return
    command, opening_m = action.command, now.hand.fingers.require().width_m
    overshoots = command.width_m < opening_m - SAME_WIDTH_M and case.robot.closes_fully()
    ends_m = {
        "move": (0.0 if overshoots else command.width_m,),
        "grasp": (0.0, command.width_m),  # one that finds nothing closes all the way
        "home": (0.0, case.envelope.arm.max_opening_m or 0.0),
    }[command.kind]
    swept_m = min(opening_m, *ends_m), max(opening_m, *ends_m)
    if found := case.envelope.judge_fingers(now.joints.require().positions_rad, opening_m, swept_m, now.around):
        raise Violated(found)


def warnings_of(envelope: Envelope, action: Action, now: Snapshot) -> list[Violation]:
    """Return the soft violations that an approval has to cover."""
    if action.plan:
        return list(action.plan.certificate.verdict.violations)
    opening_m, joints = now.hand.opening_m, now.joints.usable
    if not isinstance(action, MoveFingers) or action.follows_probe or opening_m is None or joints is None:
        return []
    command = action.command
    # A move to the same width ends the squeeze, which a grasp keeps up.
    lets_go_above_m = opening_m + (SAME_WIDTH_M if command.kind == "grasp" else -SAME_WIDTH_M)
    loosens = command.kind == "grasp" and now.hand.state is HandState.GRASPING and command.force_n < now.hand.squeeze_n
    lets_go = command.kind == "home" or command.width_m > lets_go_above_m or loosens
    return envelope.judge_release(joints.positions_rad, now.around) if lets_go else []


def outdated(asked: Case[Action], now: Snapshot) -> NotAllowed | None:
    """Return the refusal that has become certain since a human was asked. A silent sensor may return, so it is none."""
    before, joints = asked.now.joints.usable, now.joints.usable
    if (
        isinstance(asked.action, Reconfigure)
        or not (before and joints)
        or now.scene.problem
        or now.scene.unknown_joints
    ):
        return None
    if asked.action.plan is None:
        has_moved = largest_gap(joints.positions_rad, before.positions_rad)[0] > asked.policy.motion.start_tolerance_rad
        change = "the arm has moved" if has_moved else load_change(asked.now.around.held, now.around.held)
        return Denied(f"the facts changed after the human was asked: {change}. Call again") if change else None
    case = replace(asked, now=now)
    try:
        arm_is_at_the_start(case)
        surroundings_are_as_certified(case)
        if now.hand.opening_m is not None:
            fingers_are_as_certified(case)
    except Stale as refusal:
        return refusal
    return None


Row = tuple[Callable[[Case[Any]], None], ...]

_ALWAYS: Row = (not_interrupted, guard_is_ready, brake_is_released, no_control_hazard, approval_still_covers_it)
_AS_CERTIFIED: Row = (arm_is_at_the_start, arm_is_at_rest, surroundings_are_as_certified, fingers_are_as_certified)

_LEG: Row = (
    plan_is_usable,
    plan_is_not_rejected,
    fingers_are_still,
    trajectory_controller_commands,
    no_monitor_vetoes,
)
_TOUCH: Row = (touch_can_tell_a_contact,)
_GRIP_STEP: Row = (plan_is_usable, plan_is_not_rejected, fingers_are_still, no_monitor_vetoes, *_AS_CERTIFIED)
_GRIP: Row = (fingers_are_still, arm_lets_the_fingers_move, no_monitor_vetoes)
_SKILL: Row = (fingers_are_still, trajectory_controller_commands, no_monitor_vetoes, skill_can_run, arm_is_at_rest)
_FINGERS: Row = (command_is_within_limits, interface_keeps_the_limits, fingers_sweep_clear)

CHECKS: dict[tuple[type[Action], bool], Row] = {
    # By the type of action, and whether it is a step of a plan.
    (Move, True): (*_ALWAYS, *_LEG, *_AS_CERTIFIED, *_TOUCH, load_is_yielded_to),
    (Press, True): (*_ALWAYS, *_LEG, *_AS_CERTIFIED, load_is_yielded_to),
    (MoveFingers, True): (*_ALWAYS, *_GRIP_STEP, *_FINGERS, load_is_yielded_to),
    (MoveFingers, False): (*_ALWAYS, *_GRIP, *_FINGERS, load_is_yielded_to),
    (RunSkill, False): (*_ALWAYS, *_SKILL, load_is_yielded_to),
    (Reconfigure, False): (*_ALWAYS, no_monitor_vetoes, load_is_yielded_to),
}
