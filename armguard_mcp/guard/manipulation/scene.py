"""What the guard knows of the things around the arm: the scene's objects, other joints, and what the hand holds."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from armguard_mcp.envelope import Conditions
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.manipulation.hand import Hand
from armguard_mcp.guard.manipulation.load import HeldLoad
from armguard_mcp.guard.manipulation.touch import TouchHistory
from armguard_mcp.guard.safety.mode import Mode
from armguard_mcp.guard.safety.ports import Robot, SceneListing
from armguard_mcp.guard.safety.sensors import REST_SPEED_RADPS, peak_speed_radps
from armguard_mcp.guard.safety.snapshot import HandView, SceneView
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import Payload, shift_m
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy

MAX_OBJECTS = 256
"""Some checks run on the loop that also serves a stop, and their work grows with the scene."""
MOVING_PERIOD_S = 0.2
REST_PERIOD_S = 1.0
MAX_AGE_S = 2.0
# Under this, a change in the other joints is taken for noise, so that the envelope can reuse its model of the cell.
_NOISE_M = 0.0002


class SceneState:
    """Implements `Surroundings`."""

    def __init__(self, robot: Robot, policy: Policy, mode: Mode) -> None:
        self._robot, self._mode, self._max_joint_age_s = robot, mode, policy.ros2.joint_state_max_age_s
        self.hand = Hand(robot, policy)
        self.touches = TouchHistory()
        self._load = HeldLoad(self.hand, policy)
        self._listing: SceneListing | None = None
        self._problem: str | None = "the scene has not been read yet"
        self._read_s = -math.inf
        self._losses, self._last_lost = 0, tuple[str, ...]()
        self._other_joints: tuple[tuple[str, float], ...] = ()

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        """As last read, a held one too."""
        return self._listing.objects if self._listing else ()

    @property
    def age_s(self) -> float | None:
        """How long ago the objects were read, if they ever were."""
        return self._robot.now_s() - self._read_s if self._listing else None

    def update(self) -> None:
        """Take in the newest finger opening, and the positions of the other joints."""
        self.hand.update()
        self._other_joints = self._measure_other_joints()

    async def refresh(self) -> None:
        """Read the scene, and see what is in the hand. Raises `RobotError` if it does not answer, or is too large."""
        was_still = self._is_still()
        await self._read()
        # The scene and the joints are sampled apart, so only a still arm shows what is between its fingers.
        if was_still and self._is_still() and (pose := self._tcp_pose()) is not None:
            self._load.identify(self._mode.configured().arm, pose, self.objects)

    async def keep_reading(self, is_moving: Callable[[], bool]) -> None:
        """Run for as long as the guard does."""
        while True:
            await asyncio.sleep(MOVING_PERIOD_S)
            if self._mode.envelope and (is_moving() or self._robot.now_s() - self._read_s > REST_PERIOD_S):
                with contextlib.suppress(RobotError):  # it is kept as the problem
                    await self._read()

    def view(self) -> tuple[HandView, SceneView, Conditions]:
        """Say what is known, by the last reading of the scene, and change nothing."""
        hand, other_joints = self.hand.view(), self._measure_other_joints()
        is_old = self._robot.now_s() - self._read_s > MAX_AGE_S
        problem = self._problem or (f"the scene has not answered for over {MAX_AGE_S:g} s" if is_old else None)
        needed = self._mode.envelope.other_joints if self._mode.envelope else ()
        unknown = tuple(name for name in needed if name not in dict(other_joints))
        scene = SceneView(problem, not (problem or self._listing), unknown, self._losses, self._last_lost)
        held, pose = self._load.payload(hand.state), self._tcp_pose() if self.touches.has_way_back else None
        touched = None if pose is None else self.touches.came_along(pose[:3, 3])
        return (
            hand,
            scene,
            Conditions(held=held, objects=self._obstacles(held), touched=touched, other_joints=other_joints),
        )

    def load_mismatch(self) -> str | None:
        """Say so if the scene does not bear out what the hand is taken to hold."""
        held = self._load.payload(self.hand.view().state)
        if held and held.name is not None and self._load.in_hand is None:
            return f"The scene does not show {held.label} in the hand: it has slipped, or the scene does not follow it"
        return None

    async def _read(self) -> None:
        try:
            listing = await self._robot.scene()
            if listing and len(listing.objects) > MAX_OBJECTS:
                raise RobotError(
                    f"the scene has {len(listing.objects)} objects, and the guard checks at most {MAX_OBJECTS}"
                )
        except RobotError as error:
            self._problem = f"the scene cannot be read: {error.why}"
            raise
        if listing and self._listing and listing.server != self._listing.server:
            kept = {each.name for each in listing.objects}
            if lost := tuple(each.name for each in self.objects if each.name not in kept):
                self._losses, self._last_lost = self._losses + 1, lost
        self._listing, self._problem, self._read_s = listing, None, self._robot.now_s()

    def _obstacles(self, held: Payload | None) -> tuple[SceneObject, ...]:
        """Every object but the one in the hand. One that was listed away from the hand counts in both places."""
        if held is None or (in_hand := self._load.in_hand) is None:
            return self.objects
        namesakes = [each for each in self.objects if each.name == in_hand.name]
        if len(namesakes) > 1 and (pose := self._tcp_pose()) is not None:
            places = in_hand, held.placed(pose)  # the scene may follow the hand, or not
            namesakes.sort(key=lambda each: min(shift_m(place, each) for place in places))
        return tuple(each for each in self.objects if not namesakes or each is not namesakes[0])

    def _measure_other_joints(self) -> tuple[tuple[str, float], ...]:
        if (envelope := self._mode.envelope) is None or not envelope.other_joints:
            return ()
        readings, oldest_s = self._robot.other_joints(), self._robot.now_s() - self._max_joint_age_s
        known = [name for name in envelope.other_joints if name in readings and readings[name].received_s >= oldest_s]
        measured = tuple((name, readings[name].position) for name in known)
        before, now = Conditions(other_joints=self._other_joints), Conditions(other_joints=measured)
        return self._other_joints if envelope.other_links_shift_m(before, now) <= _NOISE_M else measured

    def _is_still(self) -> bool:
        sample = self._robot.joints()
        return sample is not None and peak_speed_radps(sample) <= REST_SPEED_RADPS

    def _tcp_pose(self) -> Array | None:
        sample, envelope = self._robot.joints(), self._mode.envelope
        return envelope.arm.tcp_pose(sample.positions_rad) if sample and envelope else None
