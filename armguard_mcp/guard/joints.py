"""What the joint states say: whether they are alive, and whether the arm is at rest."""

import math

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.ports import JointSample, Robot

# A moving arm is never left unseen for longer than this, whatever age the policy accepts at rest.
MAX_AGE_WHILE_MOVING_S = 0.3
REST_SPEED_RADPS = 0.02
REST_TIME_S = 0.05


def peak_speed_radps(sample: JointSample) -> float:
    return max(map(abs, sample.velocities_radps))


def largest_gap(first_rad: tuple[float, ...], second_rad: tuple[float, ...]) -> tuple[float, int]:
    """Return the largest difference between two postures, and its joint's index."""
    return max((abs(one - other), index) for index, (one, other) in enumerate(zip(first_rad, second_rad, strict=True)))


class Joints:
    def __init__(self, robot: Robot, max_age_s: float) -> None:
        self._robot = robot
        self._max_age_s = max_age_s

    def problem(self) -> str | None:
        try:
            self.fresh()
        except RobotError as error:
            return error.why
        return None

    def fresh(self, *, moving: bool = False) -> JointSample:
        sample = self._robot.joints()
        if sample is None:
            raise RobotError("no joint states have been received")
        max_age_s = min(self._max_age_s, MAX_AGE_WHILE_MOVING_S) if moving else self._max_age_s
        if (age_s := self._robot.now_s() - sample.received_s) > max_age_s:
            raise RobotError(
                f"the joint states are stale ({age_s:.2f} s old, limit {max_age_s:g} s): the driver has stopped, "
                "or the robot is in a reflex"
            )
        return sample


class FreezeDetector:
    """Notices a driver that sends the same values under new stamps."""

    def __init__(self) -> None:
        self._values: object = None
        self._changed_s = math.inf

    def is_frozen(self, sample: JointSample) -> bool:
        values = (sample.positions_rad, sample.velocities_radps, sample.efforts_nm)
        if values != self._values:
            self._values, self._changed_s = values, sample.received_s
        return sample.received_s - self._changed_s > MAX_AGE_WHILE_MOVING_S


class RestDetector:
    """Tells standstill from the instant at which a swinging arm turns round."""

    def __init__(self) -> None:
        self._since: JointSample | None = None

    def is_at_rest(self, sample: JointSample) -> bool:
        if peak_speed_radps(sample) > REST_SPEED_RADPS:
            self._since = None
            return False
        self._since = since = self._since or sample
        wall_s, robot_s = sample.received_s - since.received_s, sample.stamp_s - since.stamp_s
        # A simulator's clock may run faster than ours, but a step of over a second is a jump.
        return wall_s >= REST_TIME_S or REST_TIME_S <= robot_s <= 1.0
