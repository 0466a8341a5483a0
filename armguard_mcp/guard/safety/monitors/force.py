"""Force and torque. Each sample is judged on the thread that receives it, so nothing queues before a stop."""

import math
from collections.abc import Sequence

import numpy as np

from armguard_mcp.envelope import Envelope
from armguard_mcp.guard.safety.actions import Action, Move, RunSkill
from armguard_mcp.guard.safety.loads import (
    LINK_LOAD,
    LINK_SLACK_NM,
    Load,
    force_in_base_n,
    force_limit_n,
    levers_at,
    measure_loads,
    sensor_pose,
)
from armguard_mcp.guard.safety.monitors.monitor import Monitor, Progress, Start
from armguard_mcp.guard.safety.ports import TorqueSample, WrenchSample
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.sensors import wrench_defect
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.policy import Policy

# A sensor's bias is up to about this many times a load's slack.
_BIAS_SLACKS = 3


class LoadLimit:
    """One load, during one actuation.

    Its size may not pass the limit. If it began above, it may not rise by more than its slack over the lowest seen.
    Nor may it change by more than the limit: with 20 N held, a contact of 45 N from below reads as only 25 N.
    A load of 35 N may fall to nothing, though, so the change allowed is at least its size at the start, plus the bias.
    """

    def __init__(self, load: Load, start: Start, limit_name: str = "the limit") -> None:
        self._load, self._limit_name = load, limit_name
        self._lowest = start.lowest.get(load.name, -math.inf)
        self._most_change = max(load.limit, load.value + _BIAS_SLACKS * load.slack)
        self._peak = 0.0

    def judge(self, size: float, change: float = 0.0) -> StopReason | None:
        """Return a reason for the first sample that is too high, and for each higher one after it."""
        load, self._lowest = self._load, min(self._lowest, size)
        ceiling = max(load.limit, self._lowest + load.slack)
        if change > self._most_change and (size <= ceiling or change > size + _BIAS_SLACKS * load.slack):
            verb, value, bound = "changed by", change, self._most_change
        elif size > ceiling:
            verb, value, bound = "reached", size, ceiling
        else:
            return None
        if value <= self._peak:
            return None
        self._peak, name = value, self._limit_name if bound == load.limit else "the allowance for its load at the start"
        text = f"the external {load.name} {verb} {value:.2f} {load.unit}, over {name} of {bound:.4g} {load.unit}"
        return StopReason.violating(load.code, f"{load.code.name}: {text}", value=value, limit=bound)


class ForceLimit(Monitor[Action]):
    """Change counts from the force at the start, and from the weight in the hand. Both stay put as the hand turns."""

    watches, outlasts_the_goal = ("force",), True

    def __init__(self, envelope: Envelope, action: Action, start: Start) -> None:
        super().__init__(envelope, action, start)
        load, wrench = measure_loads(envelope, action, start.snapshot)[0], start.snapshot.wrench.usable
        is_own = load.limit != self.policy.force.max_contact_force_n
        whose = "the skill's" if isinstance(action, RunSkill) else "a slow zone's"
        self._limit = LoadLimit(load, start, f"{whose} limit" if is_own else "the limit")
        self._baselines_n: Sequence[Sequence[float]] = [wrench.force_n] if wrench else []
        force_n = force_in_base_n(self.arm, start.snapshot)
        weights_n = [(0.0, 0.0, start.weight_n)] if 0 < start.weight_n <= load.limit else []
        self._in_base_n = None if force_n is None else np.array([force_n, *weights_n])
        self._turn_baselines(start.snapshot)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        self._turn_baselines(now)
        return None

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        if wrench_defect(sample):
            return None
        change_n = max((math.dist(sample.force_n, baseline) for baseline in self._baselines_n), default=0.0)
        return self._limit.judge(math.hypot(*sample.force_n), change_n)

    def _turn_baselines(self, now: Snapshot) -> None:
        """The list is replaced whole, since the receiving thread reads it."""
        if self._in_base_n is not None and (pose := sensor_pose(self.arm, now)) is not None:
            self._baselines_n = (self._in_base_n @ pose[:3, :3]).tolist()


class TorqueLimit(Monitor[Action]):
    """The torque of a held weight turns with the hand, so its change counts along the sensor's own axes."""

    watches, outlasts_the_goal = ("force",), True

    def __init__(self, envelope: Envelope, action: Action, start: Start) -> None:
        super().__init__(envelope, action, start)
        self._limit = LoadLimit(measure_loads(envelope, action, start.snapshot)[1], start)

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        if wrench_defect(sample):
            return None
        before = self.start.snapshot.wrench.usable or sample
        return self._limit.judge(math.hypot(*sample.torque_nm), math.dist(sample.torque_nm, before.torque_nm))


class JointTorqueLimit(Monitor[Action]):
    watches, outlasts_the_goal = ("joint torques",), True

    def __init__(self, envelope: Envelope, action: Action, start: Start) -> None:
        super().__init__(envelope, action, start)
        self._limits = [LoadLimit(load, start) for load in measure_loads(envelope, action, start.snapshot)[2:]]

    def on_joint_torques(self, sample: TorqueSample) -> StopReason | None:
        if not math.isfinite(sum(sample.torques_nm)):
            return None
        before = self.start.snapshot.torques.usable or sample
        joints = zip(self._limits, sample.torques_nm, before.torques_nm, strict=True)
        found = [limit.judge(abs(now_nm), abs(now_nm - before_nm)) for limit, now_nm, before_nm in joints]
        return next(filter(None, found), None)


class LinkContact(Monitor[Action]):
    """A contact behind the hand. One that is there at the start may ease, but not grow."""

    watches, outlasts_the_goal = ("joint torques",), True

    def __init__(self, envelope: Envelope, action: Action, start: Start) -> None:
        super().__init__(envelope, action, start)
        self._limit_n = force_limit_n(envelope, action, start.snapshot)
        self._levers = levers_at(envelope, start.snapshot, start.unloaded, self._limit_n)
        self._lowest_nm = start.lowest.get(LINK_LOAD, math.inf)

    def check(self, now: Snapshot, progress: Progress) -> StopReason | None:
        self._levers = levers_at(self.envelope, now, self.start.unloaded, self._limit_n) or self._levers
        return None

    def on_joint_torques(self, sample: TorqueSample) -> StopReason | None:
        if self._levers is None or not math.isfinite(sum(sample.torques_nm)):
            return None
        size_nm, excess = self._levers.load(sample.torques_nm)
        self._lowest_nm = min(self._lowest_nm, size_nm)
        if excess is None or size_nm <= self._lowest_nm + LINK_SLACK_NM:
            return None
        return StopReason.violating(StopCode.JOINT_TORQUE_LIMIT, f"JOINT_TORQUE_LIMIT: {excess}", value=size_nm)

    @staticmethod
    def gaps(policy: Policy, now: Snapshot | None) -> dict[str, str]:
        if policy.ros2.joint_torques_topic is None:
            return {}
        lever_m = policy.force.joint_torque_noise_nm / policy.force.max_contact_force_n
        return {
            "some contact behind the hand": f"one with a lever under {100 * lever_m:.0f} cm on every joint, or that "
            "loads them as a force on the hand would, can pass the force limit unseen"
        }


class TouchDetector(Monitor[Move]):
    """Ends a touch at a push from any side. A touch does not turn the hand, so a baseline takes out bias and weight."""

    def on_wrench(self, sample: WrenchSample) -> StopReason | None:
        baselines_n = filter(None, (self.start.snapshot.wrench.require().force_n, self.action.series_baseline_n))
        change_n = max(math.dist(sample.force_n, baseline) for baseline in baselines_n)
        is_contact = not wrench_defect(sample) and change_n >= (self.action.plan.touch_force_n or 0.0)
        return StopReason(StopCode.CONTACT, "contact") if is_contact else None
