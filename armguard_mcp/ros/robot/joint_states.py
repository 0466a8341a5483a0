"""The arm's and the fingers' joint states. They come at up to 1 kHz, so they are decoded only when asked for."""

import math
import struct
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from armguard_mcp.guard.safety.ports import JointSample
from armguard_mcp.ros.messages import best_effort, seconds

MESSAGES_KEPT = 64
SOURCES_KEPT = 64
# Over a shorter time, a difference of positions is mostly encoder noise.
DIFFERENCE_OVER_S = 0.01
# A serialized message opens with four bytes of encapsulation, then the header's stamp.
_STAMP_BYTES = slice(4, 12)


class Reading(NamedTuple):
    """One joint in one message."""

    position: float
    velocity: float | None
    effort: float
    stamp_s: float
    received_s: float


class Source:
    """The messages of a topic that name the same joints, and so most likely come from one publisher."""

    def __init__(self) -> None:
        self.stamp = b""
        self.received_s = -math.inf
        self.newest: tuple[bytes, float] | None = None
        self._fresh: deque[tuple[bytes, float]] = deque(maxlen=8)

    def hear(self, raw: bytes) -> None:
        """Keep a message, unless it repeats the last stamp."""
        if raw[_STAMP_BYTES] != self.stamp:
            self.stamp, self.received_s = raw[_STAMP_BYTES], time.monotonic()
            self.newest = raw, self.received_s
            self._fresh.append(self.newest)

    def take(self) -> list[tuple[bytes, float]]:
        """Remove and return the last few messages that were kept, oldest first, each with its time of arrival."""
        return [self._fresh.popleft() for _ in range(len(self._fresh))]


class Inbox:
    """The last messages of a topic, each with the time at which its stamp was first heard.

    Attributes:
        sources: The messages again, by the joints that they name. So a second publisher's stamps cannot make a frozen
            one's look new, and a fast publisher cannot crowd out a slow one.
    """

    def __init__(self, node: Node, topic: str) -> None:
        self._messages: deque[tuple[bytes, float]] = deque(maxlen=MESSAGES_KEPT)
        self.sources: dict[tuple[bytes, ...], Source] = {}
        self.topic = topic
        node.create_subscription(JointState, topic, self._keep, best_effort(10), raw=True)

    def unread(self) -> Iterator[dict[str, Reading]]:
        """Empty the inbox, and decode its valid messages one by one, newest first."""
        batch = [self._messages.popleft() for _ in range(len(self._messages))]
        for raw, received_s in reversed(batch):
            if found := readings(deserialize_message(raw, JointState), received_s):
                yield found

    def _keep(self, raw: bytes) -> None:
        names, sources = _joint_names(raw), self.sources
        if names not in sources:
            if len(sources) == SOURCES_KEPT:
                del sources[min(sources, key=lambda key: sources[key].received_s)]
            sources[names] = Source()
        source = sources[names]
        source.hear(raw)
        self._messages.append((raw, source.received_s))


class ArmJoints:
    """Merges messages by joint name. A sample is as old as its oldest joint."""

    def __init__(self, node: Node, topic: str, names: Sequence[str]) -> None:
        self.inbox = Inbox(node, topic)
        self._names = tuple(names)
        self._known: dict[str, Reading] = {}
        self._sample: JointSample | None = None

    def sample(self) -> JointSample | None:
        newest: dict[str, Reading] = {}
        earlier: dict[str, Reading] = {}
        wanted = set(self._names)
        for message in self.inbox.unread():
            for name in wanted & message.keys():
                reading = message[name]
                first = newest.setdefault(name, reading)
                if reading.stamp_s < first.stamp_s:
                    earlier[name] = reading
                if first.velocity is not None or first.stamp_s - reading.stamp_s >= DIFFERENCE_OVER_S:
                    wanted.remove(name)
            if not wanted:
                break
        for name, reading in newest.items():
            self._update(name, reading, earlier.get(name))
        if newest:
            self._sample = self._merged()
        return self._sample

    def unheard(self) -> list[str]:
        """Name the joints that no valid message has had so far."""
        self.sample()
        return [name for name in self._names if name not in self._known]

    def _update(self, name: str, reading: Reading, earlier: Reading | None) -> None:
        known = self._known.get(name)
        if known and known.stamp_s == reading.stamp_s:
            return
        if reading.velocity is None and (before := earlier or known):
            span_s = reading.stamp_s - before.stamp_s
            moved_rad = math.remainder(reading.position - before.position, math.tau)  # an endless joint may wrap
            # After a step back of the robot's clock there is no difference to take.
            velocity = moved_rad / span_s if span_s > 0 else before.velocity
            reading = reading._replace(velocity=velocity)
        self._known[name] = reading

    def _merged(self) -> JointSample | None:
        joints = [self._known[name] for name in self._names if name in self._known]
        velocities = tuple(joint.velocity for joint in joints if joint.velocity is not None)
        if len(velocities) < len(self._names):
            return None
        oldest = min(joints, key=lambda joint: joint.received_s)
        return JointSample(
            positions_rad=tuple(joint.position for joint in joints),
            velocities_radps=velocities,
            efforts_nm=tuple(joint.effort for joint in joints),
            stamp_s=oldest.stamp_s,
            received_s=oldest.received_s,
        )


def readings(message: Any, received_s: float) -> dict[str, Reading]:
    """Return the joints of a message that have a finite position; none, if its names and positions do not pair up.

    ros2_control sends NaN for a velocity or effort that the hardware lacks, so those count as not sent.
    """
    count = len(message.name)
    if len(message.position) != count or len(set(message.name)) != count:
        return {}
    velocities, efforts = (
        values if len(values) == count else [math.nan] * count for values in (message.velocity, message.effort)
    )
    stamp_s = seconds(message.header.stamp)
    return {
        name: Reading(q, qd if math.isfinite(qd) else None, tau if math.isfinite(tau) else 0.0, stamp_s, received_s)
        for name, q, qd, tau in zip(message.name, message.position, velocities, efforts, strict=True)
        if math.isfinite(q)
    }


def _joint_names(raw: bytes) -> tuple[bytes, ...]:
    """Read the names from a serialized message, at a small part of the cost of decoding it.

    In CDR the stamp is followed by the frame id, a count and the names. A string is its length, then its bytes and a
    zero, padded to a multiple of four.
    """
    layout, at, names = "<I" if raw[1] & 1 else ">I", _STAMP_BYTES.stop, []
    try:
        at += (struct.unpack_from(layout, raw, at)[0] + 7) & ~3
        (count,), at = struct.unpack_from(layout, raw, at), at + 4
        for _ in range(count):
            (length,) = struct.unpack_from(layout, raw, at)
            names.append(raw[at + 4 : at + 3 + length])
            at += (length + 7) & ~3
    except struct.error:
        return ()
    return tuple(names)
