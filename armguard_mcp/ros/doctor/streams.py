"""Checks of what the robot's topics carried while the doctor listened: rates, stamps, joints and the wrench."""

import asyncio
import itertools
import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from armguard_mcp.policy import Policy
from armguard_mcp.ros.doctor.findings import Finding, Level
from armguard_mcp.ros.messages import best_effort, seconds
from armguard_mcp.ros.robot.joint_states import readings
from armguard_mcp.ros.runtime import eventually

LISTEN_S = 1.0
# Past this share of a limit, a reading at rest leaves little room for a real contact or a late sample.
WARN_AT = 0.5
MAX_CLOCK_OFFSET_S = 1.0


class Stream:
    """Records one topic. Decoding waits until the end, so that it cannot distort the rate."""

    def __init__(self, node: Node, subject: str, msg_type: Any, topic: str) -> None:
        self.subject = subject
        self.topic = topic
        self.messages: list[Any] = []
        self.longest_gap_s = self.rate_hz = self.clock_offset_s = 0.0
        self._node = node
        self._msg_type = msg_type
        self._heard: list[tuple[float, bytes]] = []
        node.create_subscription(
            msg_type, topic, lambda raw: self._heard.append((time.monotonic(), raw)), best_effort(500), raw=True
        )

    @property
    def heard(self) -> bool:
        return bool(self._heard)

    def close_window(self, began_s: float, ended_s: float) -> None:
        """Work out the figures for this stretch of `time.monotonic()`."""
        heard = [(time_s, raw) for time_s, raw in self._heard[:] if began_s <= time_s <= ended_s]
        times_s = [began_s, *(time_s for time_s, _ in heard), ended_s]
        self.longest_gap_s = max(later - earlier for earlier, later in itertools.pairwise(times_s))
        self.rate_hz = len(heard) / (ended_s - began_s)
        self.messages = [deserialize_message(raw, self._msg_type) for _, raw in heard]
        if heard:
            clock_then_s = seconds(self._node.get_clock().now().to_msg()) - (time.monotonic() - heard[-1][0])
            self.clock_offset_s = seconds(self.messages[-1].header.stamp) - clock_then_s


async def listen(streams: Collection[Stream]) -> None:
    """Wait briefly until each is heard, then record them all for `LISTEN_S`."""
    await eventually(lambda: all(stream.heard for stream in streams), LISTEN_S)
    began_s = time.monotonic()
    await asyncio.sleep(LISTEN_S)
    ended_s = time.monotonic()
    for stream in streams:
        stream.close_window(began_s, ended_s)


def check_timing(stream: Stream, max_age_s: float, key: str, *, vital: bool) -> Iterator[Finding]:
    subject, topic = stream.subject, stream.topic
    bad: Level = "failure" if vital else "warning"
    if not stream.messages:
        fix = "Activate its broadcaster. After a reflex, recover the robot first."
        yield Finding(bad, subject, f"{topic} has a publisher but is silent", fix)
        return
    rate = f"{stream.rate_hz:.0f} Hz, with gaps of up to {1000 * stream.longest_gap_s:.0f} ms"
    if len(stream.messages) > 1 and len({seconds(message.header.stamp) for message in stream.messages}) == 1:
        fix = "Restart the driver, or have it stamp each message: a repeated stamp counts as stale."
        yield Finding(bad, subject, f"the stamps on {topic} do not advance", fix)
    elif stream.longest_gap_s > WARN_AT * max_age_s:
        fix = f"Publish it faster, or lighten the load on this host and its network. Raise {key} only as a last resort."
        level: Level = bad if stream.longest_gap_s > max_age_s else "warning"
        yield Finding(level, subject, f"{rate}, and it is stale after {1000 * max_age_s:g} ms", fix)
    else:
        yield Finding("ok", subject, rate)


def check_clock(stream: Stream) -> Iterator[Finding]:
    if stream.messages and abs(stream.clock_offset_s) > MAX_CLOCK_OFFSET_S:
        message = f"the robot's stamps are {stream.clock_offset_s:+.1f} s from this clock, so tf frames will be refused"
        yield Finding("warning", "clock", message, "Synchronise the hosts' clocks, or correct ros2.use_sim_time.")


def check_joint_source(node: Node, stream: Stream) -> Iterator[Finding]:
    if any(each.node_name == "joint_state_publisher" for each in node.get_publishers_info_by_topic(stream.topic)):
        message = f"{stream.topic} comes from joint_state_publisher, which repeats old values after the driver has died"
        yield Finding("failure", stream.subject, message, "Set ros2.joint_states_topic to the driver's own topic.")


def check_joints(stream: Stream, policy: Policy) -> Iterator[Finding]:
    if not stream.messages:
        return
    latest = {name: each for message in stream.messages for name, each in readings(message, 0.0).items()}
    if lacking := [name for name in policy.robot.joint_names if name not in latest]:
        sent = ", ".join(stream.messages[-1].name) or "no joint"
        message = f"no valid position for {', '.join(lacking)}; the last message names {sent}"
        fix = "Correct robot.joint_names (an arm prefix changes them), or the driver if it sends NaN or short arrays."
        yield Finding("failure", stream.subject, message, fix)
    for name, limits in policy.robot.joint_limits.items():
        if name in latest and not limits.min <= latest[name].position <= limits.max:
            message = f"{name} is at {latest[name].position:.3f} rad, outside {limits.min:g} to {limits.max:g}"
            yield Finding("warning", stream.subject, message, "Guide the arm back inside the policy's limits.")


def measured_joints(streams: Iterable[Stream]) -> set[str]:
    """Name the joints that had a finite position under two or more stamps. A repeated stamp is no measurement."""
    stamped = {
        (name, reading.stamp_s)
        for stream in streams
        for message in stream.messages
        for name, reading in readings(message, 0.0).items()
    }
    return {name for name, count in Counter(name for name, _ in stamped).items() if count > 1}


def check_torques(stream: Stream, policy: Policy, *, vital: bool) -> Iterator[Finding]:
    def usable(message: Any) -> bool:
        whole = set(policy.robot.joint_names) <= set(message.name) and len(message.effort) == len(message.name)
        return whole and math.isfinite(sum(message.effort))

    if stream.messages and not any(map(usable, stream.messages)):
        fix = "Point ros2.joint_torques_topic at the external torques, or set it to null."
        yield Finding(
            "failure" if vital else "warning",
            stream.subject,
            f"{stream.topic} lacks a finite effort for some joint",
            fix,
        )


def check_wrench(stream: Stream, policy: Policy, *, vital: bool) -> Iterator[Finding]:
    if not stream.messages:
        return
    bad: Level = "failure" if vital else "warning"
    wrenches = [message.wrench for message in stream.messages]
    values = np.array([(w.force.x, w.force.y, w.force.z, w.torque.x, w.torque.y, w.torque.z) for w in wrenches])
    if not np.isfinite(values).all():
        yield Finding(bad, "wrench", "it is not finite", "Restart the driver.")
    elif not values.any():
        fix = "Guide the arm away from the singularity, for one by bending the elbow."
        yield Finding(bad, "wrench", "it is blank (exactly zero), as it is near a singularity", fix)
    elif len(values) > 1 and (values == values[0]).all():
        yield Finding(bad, "wrench", "it never changes, which the guard takes for frozen", "Restart the driver.")
    else:
        force_n, torque_nm = np.linalg.norm(values.mean(axis=0).reshape(2, 3), axis=1)
        max_n, max_nm = policy.force.max_contact_force_n, policy.force.max_contact_torque_nm
        message = f"it reads {force_n:.1f} N and {torque_nm:.2f} N·m, against limits of {max_n:g} N and {max_nm:g} N·m"
        share = max(force_n / max_n, torque_nm / max_nm)
        if share < WARN_AT:
            yield Finding("ok", "wrench bias", message)
        else:
            fix = "Free the arm from any contact, and declare the tool and its load to the robot (Desk, or set_load)."
            yield Finding(bad if share >= 1 else "warning", "wrench bias", message, fix)
