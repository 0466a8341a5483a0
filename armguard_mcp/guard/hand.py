"""The gripper's measured opening, and whether it holds something, which the driver does not publish."""

import time

from armguard_mcp.contract.results import GripperState
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.ports import Goal, GripperSample, Robot
from armguard_mcp.policy import Policy

MAX_AGE_S = 1.0
SLIP_M = 0.002
EMPTY_M = 0.001


class Hand:
    def __init__(self, robot: Robot, policy: Policy) -> None:
        self._robot = robot
        self._max_width_m = policy.gripper.max_width_m if policy.gripper else None
        #: The width at which the last grasp succeeded.
        self.grasped_m: float | None = None
        #: Its force.
        self.squeeze_n = 0.0
        #: Counts the times that the fingers have closed on something.
        self.grips = 0
        #: The width at which they last did.
        self.pinched_m: float | None = None
        self._was_seen = False
        self._stray: tuple[Goal, float] | None = None
        self._timeout_s = policy.ros2.gripper_timeout_s

    def lose(self, goal: Goal) -> None:
        """Remember a goal that did not answer its cancel, for as long as a gripper action may take."""
        self._stray = goal, time.monotonic() + self._timeout_s

    def stray(self) -> Goal | None:
        """Return a goal that may still move the fingers, although its call has ended."""
        goal, until_s = self._stray or (None, 0.0)
        return goal if goal and not goal.outcome.done() and time.monotonic() < until_s else None

    def sample(self) -> GripperSample | None:
        sample = self._robot.gripper()
        if sample is None or self._robot.now_s() - sample.received_s > MAX_AGE_S:
            return None
        if not self._was_seen:
            self._was_seen = True
            if self.could_pinch(sample.width_m):  # the guard may have been restarted with something in the hand
                self.pinch(sample.width_m)
        return sample

    def opening_m(self) -> float | None:
        return sample.width_m if (sample := self.sample()) else None

    def is_holding(self) -> bool:
        """Unless the fingers are seen to have moved, a grasp is taken to hold."""
        opening_m = self.opening_m()
        return self.grasped_m is not None and (opening_m is None or abs(opening_m - self.grasped_m) <= SLIP_M)

    def may_be_holding(self) -> bool:
        """Whether the fingers stand where something stopped them. After a restart, no more is known of a grasp."""
        opening_m, pinched_m = self.opening_m(), self.pinched_m
        is_pinching = pinched_m is not None and (opening_m is None or abs(opening_m - pinched_m) <= SLIP_M)
        return is_pinching or self.is_holding()

    def could_pinch(self, opening_m: float) -> bool:
        """Whether the fingers are neither shut nor wide open."""
        return self._max_width_m is not None and EMPTY_M < opening_m < self._max_width_m - SLIP_M

    def pinch(self, opening_m: float) -> None:
        """Note that something has stopped the fingers. It may come along, whatever the driver made of the grasp."""
        self.pinched_m, self.grips = opening_m, self.grips + 1

    def is_loaded(self) -> bool:
        """Whether anything may be in the hand. That ends once the fingers are seen to have opened, or shut."""
        opening_m, pinched_m = self.opening_m(), self.pinched_m
        if opening_m is None or pinched_m is None:
            return pinched_m is not None
        if opening_m > pinched_m + SLIP_M or opening_m <= min(EMPTY_M, pinched_m - SLIP_M):
            self.pinched_m = None
        return self.pinched_m is not None

    def state(self) -> GripperState | None:
        sample = self.sample()
        if sample is None or self._max_width_m is None:
            return None
        return GripperState(
            width_m=sample.width_m, max_width_m=self._max_width_m, is_grasped=self.is_holding(), stamp=sample.stamp_s
        )

    def fresh_state(self) -> GripperState:
        if (state := self.state()) is None:
            raise RobotError(f"the gripper has sent no state for over {MAX_AGE_S:g} s")
        return state
