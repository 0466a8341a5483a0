"""The gripper's measured opening, and whether it holds something, which the driver does not publish."""

from armguard_mcp.guard.safety.ports import Goal, GripperSample, Robot
from armguard_mcp.guard.safety.snapshot import Feed, HandState, HandView
from armguard_mcp.model.gripper import Gripper
from armguard_mcp.policy import Policy

MAX_AGE_S = 1.0
SLIP_M = 0.002
EMPTY_M = 0.001
_HINGED_EMPTY_M = 0.002  # Robotiq's driver calls 0.7929 rad shut, and the 2F-85's shapes are 1 mm apart there


class Hand:
    """`grips` counts the times that the fingers have closed on something."""

    def __init__(self, robot: Robot, policy: Policy) -> None:
        self._robot = robot
        self._max_width_m = policy.gripper.max_width_m if policy.gripper else None
        self.gripper: Gripper | None = None
        self._timeout_s = policy.ros2.gripper_timeout_s
        self._state: HandState | None = None  # until the fingers are first seen
        self._stopped_at_m = 0.0
        self._squeeze_n = 0.0
        self._unconfirmed: tuple[Goal, float] | None = None
        self.grips = 0

    def use(self, gripper: Gripper | None) -> None:
        """Take the URDF's gripper, and pass it on to the robot."""
        if gripper and not self.gripper:
            self._state = None  # whether the fingers are shut or wide open was a guess until now
        self.gripper = gripper
        self._robot.use_gripper(gripper)

    def nearest_m(self, width_m: float) -> float:
        """The opening nearest to a width that the fingers can have."""
        return min(max(width_m, self.gripper.shut_m), self.gripper.widest_m) if self.gripper else width_m

    def is_shut(self, opening_m: float, at_m: float = 0.0) -> bool:
        """Whether the fingers have closed as far as they can, or as far as `at_m`, with nothing between them."""
        is_hinged = self.gripper and self.gripper.is_hinged
        return opening_m <= self.nearest_m(at_m) + (_HINGED_EMPTY_M if is_hinged else EMPTY_M)

    def view(self) -> HandView:
        """Say what is known now, and change nothing."""
        sample, now_s = self._robot.gripper(), self._robot.now_s()
        is_fresh = sample and now_s - sample.received_s <= MAX_AGE_S
        fingers = Feed(sample, None if is_fresh else f"the gripper has sent no state for over {MAX_AGE_S:g} s")
        goal, until_s = self._unconfirmed or (None, 0.0)
        unconfirmed = goal if goal and not goal.outcome.done() and now_s < until_s else None
        return HandView(self._state_at(fingers.usable), fingers, self._squeeze_n, unconfirmed)

    def update(self) -> None:
        """Take in the newest opening."""
        view = self.view()
        if view.opening_m is not None:
            if self._state is None:
                self._stopped_at_m = view.opening_m
            self._state = view.state

    def could_pinch(self, opening_m: float) -> bool:
        """Whether the fingers are neither shut nor wide open."""
        if self._max_width_m is None:
            return False
        return not self.is_shut(opening_m) and opening_m < self.nearest_m(self._max_width_m) - SLIP_M

    def note_blocked(self, opening_m: float) -> None:
        """Something has stopped the fingers. It may come along, whatever the driver made of the grasp."""
        self.update()
        if self._state not in (HandState.GRASPING, HandState.BLOCKED):
            self._state, self._stopped_at_m, self.grips = HandState.BLOCKED, opening_m, self.grips + 1

    def note_grasp(self, opening_m: float, force_n: float) -> None:
        """A grasp has succeeded."""
        self.note_blocked(opening_m)
        self._state, self._squeeze_n = HandState.GRASPING, force_n

    def note_squeeze_ended(self) -> None:
        """A move or a cancel has ended the grasp, though its object may still be there."""
        if self._state is HandState.GRASPING:
            self._state = HandState.BLOCKED

    def note_empty(self) -> None:
        """The fingers have moved freely until they were shut or wide open."""
        self._state = HandState.EMPTY

    def note_unconfirmed(self, goal: Goal) -> None:
        """Remember a goal that did not answer its cancel, for as long as a gripper action may take."""
        self._unconfirmed = goal, self._robot.now_s() + self._timeout_s

    def _state_at(self, sample: GripperSample | None) -> HandState:
        """A load is taken to stay until the fingers are seen to have opened, or shut."""
        if self._state is None:  # the guard may have been restarted with something in the hand
            return HandState.BLOCKED if sample and self.could_pinch(sample.width_m) else HandState.EMPTY
        if sample is None or self._state is HandState.EMPTY:
            return self._state
        closed_m = self._stopped_at_m - sample.width_m
        if closed_m < -SLIP_M or (closed_m >= SLIP_M and self.is_shut(sample.width_m)):
            return HandState.EMPTY
        return HandState.SLIPPED if closed_m > SLIP_M else self._state
