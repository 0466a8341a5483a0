"""Whether the joint states, the wrench and the joint torques are alive, and whether the arm is at rest."""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from armguard_mcp.guard.safety.ports import JointSample, Robot, TorqueSample, WrenchSample
from armguard_mcp.guard.safety.snapshot import Feed
from armguard_mcp.policy import Policy

# An arm that may be moving is never left unseen for longer than this, whatever age the policy accepts for a query.
MAX_JOINTS_AGE_S = 0.3
REST_SPEED_RADPS = 0.02
REST_TIME_S = 0.05

BLANK = "the wrench is blank (exactly zero), as it is near a singularity"
FROZEN = "the joint states do not change (a frozen driver, or mock hardware)"
_FROZEN_AT_REST = f"{FROZEN}; a simulator without sensor noise needs ros2.joint_states_may_repeat"
_WHY_SILENT = "the driver has stopped, or the robot is in a reflex"

S = TypeVar("S", WrenchSample, TorqueSample)


def wrench_defect(sample: WrenchSample) -> str | None:
    """Say why this one sample is no measurement, if it is none."""
    size = math.hypot(*sample.force_n, *sample.torque_nm)
    return "the wrench is not finite" if not math.isfinite(size) else None if size else BLANK


def torques_defect(sample: TorqueSample) -> str | None:
    """The same for the joint torques."""
    return None if math.isfinite(sum(sample.torques_nm)) else "the external joint torques are not finite"


def peak_speed_radps(sample: JointSample) -> float:
    """Return the speed of the fastest joint."""
    return max(map(abs, sample.velocities_radps))


def largest_gap(first_rad: Sequence[float], second_rad: Sequence[float]) -> tuple[float, int]:
    """Return the largest difference between two postures, and its joint's index."""
    return max((abs(one - other), index) for index, (one, other) in enumerate(zip(first_rad, second_rad, strict=True)))


class _Stream(Generic[S]):
    """A live estimate is never the same twice. One that is comes from a driver that repeats itself."""

    def __init__(self, subject: str, unheard: str, timeout_s: float) -> None:
        self._subject, self._unheard, self._timeout_s = subject, unheard, timeout_s
        # One tuple, so that the loop never reads half of what the receiving thread wrote.
        self._latest: tuple[S, object, str | None, float] | None = None

    def take(self, sample: S, values: object, defect: str | None) -> None:
        last = self._latest
        repeats = last is not None and (sample.stamp_s == last[0].stamp_s or values == last[1])
        self._latest = sample, values, defect, last[3] if last and repeats else sample.received_s

    def feed(self, now_s: float) -> Feed[S]:
        if (latest := self._latest) is None:
            return Feed(None, self._unheard)
        sample, _, defect, changed_s = latest
        if defect or now_s - changed_s <= self._timeout_s:
            return Feed(sample, defect)
        state = "silent" if now_s - sample.received_s > self._timeout_s / 2 else "frozen"
        return Feed(sample, f"{self._subject} been {state} for over {self._timeout_s:g} s")


class Sensors:
    """The `on_` methods belong to the thread that receives samples, and the rest to the loop."""

    def __init__(self, policy: Policy, robot: Robot) -> None:
        self._robot, self._ros2 = robot, policy.ros2
        timeout_s, ros2 = policy.force.wrench_timeout_s, policy.ros2
        no_wrench = f"no wrench has been received on {ros2.wrench_topic or 'any topic'} (ros2.wrench_topic)"
        no_torques = f"no external joint torques have been received on {ros2.joint_torques_topic}"
        self._wrench: _Stream[WrenchSample] = _Stream("the wrench has", no_wrench, timeout_s)
        self._torques: _Stream[TorqueSample] = _Stream("the external joint torques have", no_torques, timeout_s)
        self._joint_values: object = None
        self._joints_changed_s = math.inf

    def on_wrench(self, sample: WrenchSample) -> None:
        self._wrench.take(sample, (sample.force_n, sample.torque_nm), wrench_defect(sample))

    def on_joint_torques(self, sample: TorqueSample) -> None:
        self._torques.take(sample, sample.torques_nm, torques_defect(sample))

    def update(self) -> None:
        """Note when the joint states last changed. They are polled, since decoding each would cost too much."""
        if (sample := self._robot.joints()) and _values(sample) != self._joint_values:
            self._joint_values, self._joints_changed_s = _values(sample), sample.received_s

    def wrench(self) -> Feed[WrenchSample]:
        return self._wrench.feed(self._robot.now_s())

    def torques(self) -> Feed[TorqueSample]:
        return self._torques.feed(self._robot.now_s())

    def joints(self, max_age_s: float = MAX_JOINTS_AGE_S) -> Feed[JointSample]:
        """Return the joint states, which may be no older than this, nor than the policy allows for a query."""
        sample, max_age_s = self._robot.joints(), min(max_age_s, self._ros2.joint_state_max_age_s)
        if sample is None:
            return Feed(None, f"no joint states have been received: {_WHY_SILENT}")
        if (age_s := self._robot.now_s() - sample.received_s) > max_age_s:
            return Feed(sample, f"the joint states are stale ({age_s:.2f} s old, limit {max_age_s:g} s): {_WHY_SILENT}")
        # A measured speed or effort has noise. Exact zeros come from a driver that measures neither.
        is_noisy = any(sample.velocities_radps + sample.efforts_nm) and not self._ros2.joint_states_may_repeat
        return Feed(sample, _FROZEN_AT_REST if is_noisy and self.repeats(sample) else None)

    def repeats(self, sample: JointSample) -> bool:
        """Whether the driver has long sent these same values under new stamps."""
        return _values(sample) == self._joint_values and sample.received_s - self._joints_changed_s > MAX_JOINTS_AGE_S


def _values(sample: JointSample) -> object:
    return sample.positions_rad, sample.velocities_radps, sample.efforts_nm


class RestDetector:
    """Tells standstill from the instant at which a swinging arm turns round."""

    def __init__(self) -> None:
        self._since: JointSample | None = None

    def is_at_rest(self, sample: JointSample) -> bool:
        """Take the next sample, and return whether the arm has been slow for long enough."""
        if peak_speed_radps(sample) > REST_SPEED_RADPS:
            self._since = None
            return False
        self._since = since = self._since or sample
        wall_s, robot_s = sample.received_s - since.received_s, sample.stamp_s - since.stamp_s
        # A simulator's clock may run faster than ours, but a step of over a second is a jump.
        return wall_s >= REST_TIME_S or REST_TIME_S <= robot_s <= 1.0
