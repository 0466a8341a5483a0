"""What the guard knows of the things around the arm: the scene's objects, other joints, and what the hand holds."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from armguard_mcp.envelope import Conditions
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.manipulation.carry import Carry
from armguard_mcp.guard.manipulation.declared import DeclaredObjects
from armguard_mcp.guard.manipulation.hand import Hand
from armguard_mcp.guard.manipulation.hits import Hits
from armguard_mcp.guard.manipulation.load import HeldLoad
from armguard_mcp.guard.manipulation.moved import MovedObjects
from armguard_mcp.guard.manipulation.setpoint import Setpoint
from armguard_mcp.guard.manipulation.touch import TouchHistory
from armguard_mcp.guard.manipulation.upright import Upright
from armguard_mcp.guard.safety.changes import PAYLOAD_SHIFT_M
from armguard_mcp.guard.safety.mode import Mode
from armguard_mcp.guard.safety.ports import Robot, SceneBusy, SceneListing
from armguard_mcp.guard.safety.sensors import REST_SPEED_RADPS, peak_speed_radps
from armguard_mcp.guard.safety.snapshot import HandState, HandView, SceneView
from armguard_mcp.model.geometry import moves_apart
from armguard_mcp.model.objects import Attachment, SceneObject
from armguard_mcp.model.payload import Payload, object_label, shift_m, up_in
from armguard_mcp.model.rotations import Array
from armguard_mcp.policy import Policy
from armguard_mcp.text import quoted

MAX_OBJECTS = 256
"""Some checks run on the loop that also serves a stop, and their work grows with the scene."""
MOVING_PERIOD_S = 0.2
REST_PERIOD_S = 1.0
MAX_AGE_S = 2.0
# Under this, a change in the other joints is taken for noise, so that the envelope can reuse its model of the cell.
_NOISE_M = 0.0002
_OCTOMAP = (
    "MoveIt's scene has an octomap, which the built-in planner does not see. The operator must set ros2.planner to "
    "moveit, or clear the octomap"
)


class SceneState:
    """Implements `Surroundings`."""

    def __init__(
        self,
        robot: Robot,
        policy: Policy,
        mode: Mode,
        moved: MovedObjects,
        hits: Hits,
        declared: DeclaredObjects,
        upright: Upright,
    ) -> None:
        self._robot, self._mode, self._max_joint_age_s = robot, mode, policy.ros2.joint_state_max_age_s
        self.hand = Hand(robot, policy)
        self.touches, self.hits, self.declared = TouchHistory(), hits, declared
        self.setpoint = Setpoint(policy.motion.start_tolerance_rad)
        self._identified_grip: int | None = None
        self._upright = upright
        self._load = HeldLoad(self.hand, policy)
        self._listing: SceneListing | None = None
        self._moved, self._plans_with_moveit = moved, policy.ros2.planner == "moveit"
        self._objects: tuple[SceneObject, ...] = ()
        self._carry: Carry | None = None
        self._problem: str | None = "the scene has not been read yet"
        self._read_s = self._vouched_s = -math.inf
        self._losses, self._last_lost = 0, tuple[str, ...]()
        self._other_joints: tuple[tuple[str, float], ...] = ()

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        """As last read, a held one too, but those that the guard has moved since where it set them down.

        The declared ones come last.
        """
        return self._objects + self.declared.all

    @property
    def remembered(self) -> tuple[SceneObject, ...]:
        """The objects that only the guard knows to be where they are: those it has moved, and the declared ones."""
        return self._moved.things + self.declared.all

    @property
    def age_s(self) -> float | None:
        """How long ago the objects were read, if they ever were."""
        return self._robot.now_s() - self._read_s if self._listing else None

    def update(self) -> None:
        """Take in the newest finger opening, and the positions of the other joints."""
        self.hand.update()
        self._other_joints = self._measure_other_joints()
        self._follow_load()
        self._note_how_it_was_picked()

    async def read(self) -> None:
        """Read the scene, waiting for a server that is busy. Raises `RobotError` if it cannot be read."""
        while True:
            with contextlib.suppress(SceneBusy):
                return await self._read()

    async def refresh(self) -> None:
        """Read the scene, and see what is in the hand. Raises `RobotError` if no motion can be checked against it."""
        was_still = self._is_still()
        await self.read()
        if self._problem:
            raise RobotError(self._problem)
        self.update()
        # The scene and the joints are sampled apart, so only a still arm shows what is between its fingers.
        if was_still and self._is_still() and (pose := self._tcp_pose()) is not None:
            self._load.identify(self._mode.configured().arm, pose, (*self._objects, *self._declared_in_reach()))
            self._identified_grip = None if self.hand.view().state is HandState.EMPTY else self.hand.grips
            held, found = self._load.payload(self.hand.view().state), self._load.in_hand
            if held and found and self._carry is None:
                self._carry = Carry(self.hand.grips, held, pose, found)
                self.take(found)
            self._note_how_it_was_picked()

    async def keep_reading(self, is_moving: Callable[[], bool]) -> None:
        """Run for as long as the guard does."""
        while True:
            await asyncio.sleep(MOVING_PERIOD_S)
            if self._mode.envelope and (is_moving() or self._robot.now_s() - self._read_s > REST_PERIOD_S):
                with contextlib.suppress(RobotError):  # it is kept as the problem
                    await self.read()

    def view(self) -> tuple[HandView, SceneView, Conditions]:
        """Say what is known, by the last reading of the scene, and change nothing."""
        hand, other_joints, listing = self.hand.view(), self._measure_other_joints(), self._listing
        is_old = self._robot.now_s() - self._vouched_s > MAX_AGE_S
        problem = self._problem or (f"the scene has not answered for over {MAX_AGE_S:g} s" if is_old else None)
        needed = self._mode.envelope.other_joints if self._mode.envelope else ()
        unknown = tuple(name for name in needed if name not in dict(other_joints))
        has_octomap = bool(listing and listing.has_octomap)
        scene = SceneView(problem, not (problem or listing), unknown, self._losses, self._last_lost, has_octomap)
        held, pose = self._load.payload(hand.state), self._tcp_pose() if self.touches.has_way_back else None
        touched = None if pose is None else self.touches.came_along(pose[:3, 3])
        around = Conditions(
            held=held,
            objects=self._obstacles(held),
            touched=touched,
            other_joints=other_joints,
            attached=self._attached(held),
            held_up=self._upright.up if held else None,
            hits=self.hits.all,
        )
        return hand, scene, around

    def whereabouts(self) -> tuple[SceneObject, ...]:
        """Every object where it is taken to be now, those that the arm carries too."""
        objects, sample, envelope = list(self.objects), self._robot.joints(), self._mode.envelope
        if sample and envelope:
            arm, q = envelope.arm, sample.positions_rad
            if self._carry and (left := self._place_left()):
                objects[objects.index(left)] = self._carry.payload.placed(arm.tcp_pose(q))
            names = {each.name for each in objects}
            attached = [each for each in self._attached(None) if each.thing.name not in names]
            objects += [each.thing.moved(arm.frame_pose(each.link, q)) for each in attached]
        return tuple(objects)

    def take(self, thing: SceneObject) -> None:
        """Note that the arm begins to move one of the objects."""
        if not thing.is_declared:
            self._moved.take(thing, self._listed())

    def leave(self, thing: SceneObject, *, came_along: bool = True) -> None:
        """The taken object is here now or, unless it surely `came_along`, perhaps still where it was."""
        if thing.is_declared:
            self.declared.put(thing)
        else:
            self._moved.release(thing, self._listed(), came_along=came_along)
            self._objects = self._moved.corrected(self._listed())

    def forget_remembered(self) -> None:
        """Go by the scene alone again."""
        self._moved.forget()
        self.declared.forget()
        self._objects = self._listed()

    def load_mismatch(self) -> str | None:
        """Say so if the scene does not bear out what the hand is taken to hold."""
        held = self._load.payload(self.hand.view().state)
        if held and held.name is not None and self._load.in_hand is None and not self._place_left():
            return f"The scene does not show {held.label} in the hand: it has slipped, or the scene does not follow it"
        return None

    async def _read(self) -> None:
        try:
            listing = await self._robot.scene()
            listing = listing and self._admitted(listing)
        except SceneBusy:
            self._vouched_s = self._robot.now_s()
            raise
        except RobotError as error:
            self._problem = f"the scene cannot be read: {error.why}"
            raise
        if listing and self._listing and listing.server != self._listing.server:
            kept = {each.name for each in (*listing.objects, *(each.thing for each in listing.attached))}
            known = (*self._objects, *(each.thing for each in self._listing.attached))
            gone = (*(each for each in known if each.name not in kept), *self._moved.things)
            if lost := tuple(dict.fromkeys(each.name for each in gone)):
                self._losses, self._last_lost = self._losses + 1, lost
        if listing:
            self._moved.review(listing)
        self._listing, self._read_s = listing, self._robot.now_s()
        self._objects, self._vouched_s = self._moved.corrected(self._listed()) if listing else (), self._read_s
        self._problem = _OCTOMAP if listing and listing.has_octomap and not self._plans_with_moveit else None

    def _admitted(self, listing: SceneListing) -> SceneListing:
        """The listing, with what is attached to the base among the objects. Raises if it cannot be checked."""
        if (count := len(listing.objects) + len(listing.attached)) > MAX_OBJECTS:
            raise RobotError(f"the scene has {count} objects, and the guard checks at most {MAX_OBJECTS}")
        if not listing.attached:
            return listing
        arm = self._mode.configured().arm
        for each in listing.attached:
            if each.link not in arm.frames or moves_apart(arm, each.link):
                where = f"{quoted(each.link)}, which is no link of this arm or its base"
                raise RobotError(f"{object_label(each.thing.name)} is attached to {where}")
        mounts = [(each, arm.mount(each.link)) for each in listing.attached]
        standing = [each.thing.moved(mount.offset) for each, mount in mounts if not mount.body]
        moving = tuple(each for each, mount in mounts if mount.body)
        return replace(listing, objects=(*listing.objects, *standing), attached=moving)

    def _listed(self) -> tuple[SceneObject, ...]:
        return self._listing.objects if self._listing else ()

    def _follow_load(self) -> None:
        """Keep track of an object in the hand, and remember where it is let go."""
        carry, envelope, state = self._carry, self._mode.envelope, self.hand.view().state
        if carry is None or envelope is None:
            return
        if (held := self._load.payload(state)) and carry.grip == self.hand.grips:
            carry.follow(held, self._tcp_pose(), is_squeezed=state is HandState.GRASPING)
            return
        around = Conditions(held=carry.payload, objects=self._obstacles(carry.payload))
        landed = carry.landed(envelope.fall_m(carry.tcp_pose, around))
        self._carry = None
        self.leave(replace(landed, is_declared=carry.payload.is_declared), came_along=carry.came_along)

    def _declared_in_reach(self) -> tuple[SceneObject, ...]:
        """The declared objects that may be in the hand. None turns an empty hand, or another load, into itself."""
        if (held := self._load.payload(self.hand.view().state)) is None:
            return ()
        if self._identified_grip != self.hand.grips:
            return self.declared.all
        return tuple(each for each in self.declared.all if held.is_declared and each.name == held.name)

    def _note_how_it_was_picked(self) -> None:
        hand = self.hand.view()
        if hand.opening_m is None or self._mode.envelope is None:  # until then, an empty hand is only a guess
            return
        if hand.state is HandState.EMPTY:
            self._upright.set(None)
        elif self._upright.up is None and (pose := self._tcp_pose()) is not None:
            self._upright.set(up_in(pose))

    def _place_left(self) -> SceneObject | None:
        """The object that stands for the one in the hand, if that has surely left it."""
        if not (self._carry and self._carry.came_along):
            return None
        held = self._carry.payload
        return self.declared.named(held.name or "") if held.is_declared else self._moved.place_left(self._objects)

    def _attached(self, held: Payload | None) -> tuple[Attachment, ...]:
        """A grasped object that someone attaches in the scene too counts once."""
        attached, envelope = self._listing.attached if self._listing else (), self._mode.envelope
        if not (attached and held and envelope) or held.is_declared:
            return attached
        arm = envelope.arm
        in_hand = held.placed(arm.tcp_offset)

        def is_held(each: Attachment) -> bool:
            mount = arm.mount(each.link)
            is_there = shift_m(each.thing.moved(mount.offset), in_hand) <= PAYLOAD_SHIFT_M
            return each.thing.name == held.name and mount.body == len(arm.joint_names) and is_there

        return tuple(each for each in attached if not is_held(each))

    def _obstacles(self, held: Payload | None) -> tuple[SceneObject, ...]:
        """Every object but the one in the hand. One that may not have come along counts in both places."""
        if held and (left := self._place_left()):
            return tuple(each for each in self.objects if each is not left)
        if held is None or (in_hand := self._load.in_hand) is None:
            return self.objects
        namesakes = [
            each for each in self.objects if (each.name, each.is_declared) == (in_hand.name, in_hand.is_declared)
        ]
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
