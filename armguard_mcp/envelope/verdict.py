"""The inputs and results of a judgement, and helpers for the text of a violation."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from armguard_mcp.contract.shapes import Clearance, Violation
from armguard_mcp.model.objects import Attachment, Hit, SceneObject
from armguard_mcp.model.payload import Payload
from armguard_mcp.model.rotations import Array

Expected = frozenset[tuple[int, int]]
"""Pairs that may come within the margin: a link's and an obstacle's index in the scene that the conditions make."""


@dataclass(frozen=True)
class Stroke:
    """A motion in contact: a slide along `surface` at `force_n`, or a push of `target`.

    Attributes:
        direction: The unit vector along which the hand presses.
        width_m: How far any point of the arm may be commanded from where the nominal path has it.
        pushed: The room that the target may take up, in the TCP's frame. It counts as one more link.
        distance_m: How far the target is to go.
    """

    direction: tuple[float, ...]
    width_m: float = 0.0
    surface: str | None = None
    force_n: float = 0.0
    target: SceneObject | None = None
    pushed: Payload | None = None
    distance_m: float = 0.0


@dataclass(frozen=True)
class Conditions:
    """What a verdict relies on, besides the policy.

    Attributes:
        cartesian: The plan is a straight-line path, so its length is capped.
        opening_m: The range of finger openings to cover. None covers all of them.
        speed_override: Scales the caps on joint speed, joint acceleration and the speed of any point.
        held: What the hand holds, which counts as one more link.
        objects: The scene's other objects, which are obstacles.
        touching: The motion is a touch along this unit direction, and ends at first contact.
        handles: The motion is a step of a pick or a place, so a touch may meet an object that is a support.
        touched: The arm came to its start by a touch along this unit direction, and may go back that way.
        other_joints: The measured position of each joint that moves something else in the URDF, such as a door.
        attached: What the scene has fixed to the arm's moving links. Each counts as one more link.
        held_up: The direction, in the TCP's frame, that was up when what is held was picked.
        hits: The places at which the arm has hit something.
        stroke: The motion is part of this stroke.
        slack_m: The verdict must hold with every link up to this far from the path.
    """

    cartesian: bool = False
    opening_m: tuple[float, float] | None = None
    speed_override: float = 1.0
    held: Payload | None = None
    objects: tuple[SceneObject, ...] = ()
    touching: tuple[float, ...] | None = None
    touched: tuple[float, ...] | None = None
    other_joints: tuple[tuple[str, float], ...] = ()
    attached: tuple[Attachment, ...] = ()
    held_up: tuple[float, ...] | None = None
    handles: bool = False
    hits: tuple[Hit, ...] = ()
    stroke: Stroke | None = None
    slack_m: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """Every rule that a trajectory breaks, and its measurements. Those that a refusal cut short are zero.

    Attributes:
        clearances: Lower bounds on the least distance from a link to an obstacle, one or more for each margin.
        nearest_zone: The least of those that are to a keep-out zone.
        max_joint_velocity_ratio: The peak joint speed, as a share of the policy's unscaled limit.
        max_joint_acceleration_ratio: The same for acceleration.
        max_joint_travel_rad: The most that any one joint turns, there and back added up.
        peak_speed_mps: The peak speed of any point of the arm or its load. That point is on `fastest_link`.
        impact_n: The estimated peak force of a collision at the worst moment. None if the URDF gives no masses.
        force_limit_n: The lowest force limit among the slow zones that the arm enters, if any has one.
        tilt_rad: How far the load tilts from how it was picked.
        tcp_bounds_m: The lowest and the highest corner of the box round the TCP's path.
        has_long_load: A load reaches so far from the TCP that the wrist's travel counts too.
        speed_fraction: The least `speed_override` under which the speed and acceleration caps hold.
        expected: The pairs that may come within the margin, as handling or a touch needs. `clearances` omits them.
    """

    violations: tuple[Violation, ...] = ()
    clearances: tuple[Clearance, ...] = ()
    nearest_zone: Clearance | None = None
    max_joint_velocity_ratio: float = 0.0
    max_joint_acceleration_ratio: float = 0.0
    max_joint_travel_rad: float = 0.0
    tcp_path_length_m: float = 0.0
    peak_tcp_speed_mps: float = 0.0
    peak_speed_mps: float = 0.0
    fastest_link: str = ""
    impact_n: float | None = None
    force_limit_n: float | None = None
    tilt_rad: float = 0.0
    tcp_bounds_m: tuple[tuple[float, ...], ...] = ()
    has_long_load: bool = False
    speed_fraction: float = 0.0
    expected: Expected = frozenset()

    @property
    def clearance(self) -> Clearance | None:
        """The closest approach to any obstacle."""
        return closest_of(self.clearances)

    @property
    def rejected(self) -> bool:
        """Whether any violation is hard."""
        return any(violation.severity == "hard" for violation in self.violations)


@dataclass(frozen=True)
class Remainder:
    """The verdict on the remainder of a running trajectory, after its surroundings have changed.

    Attributes:
        violations: What the remainder breaks. With none, it is proven under `conditions`.
        conditions: The earlier conditions, with the new objects appended and the other joints as they are now.
        expected: The pairs that may come within the margin under `conditions`.
    """

    violations: tuple[Violation, ...]
    conditions: Conditions
    expected: Expected


@dataclass(frozen=True, eq=False)
class Breach:
    """A broken position rule, with its depth along the motion, by which an escape is judged.

    Attributes:
        excess: How far beyond the bound the arm is at each knot. Negative inside.
        worst: The greatest excess, between the knots too.
        noise: A rise in the excess that does not count as going deeper on the way.
        outward: For a face of the workspace box, its normal.
    """

    violation: Violation
    excess: Array
    worst: float
    noise: float
    outward: Array | None = None


def closest_of(clearances: Iterable[Clearance | None]) -> Clearance | None:
    """The least of some clearances."""
    return min(filter(None, clearances), key=lambda each: each.distance_m, default=None)


def first_sentence(message: str) -> str:
    """The facts of a violation, without its advice. A full stop in a quoted name ends nothing."""
    ends = (found.start() for found in re.finditer(r'"(?:\\.|[^"\\])*"|\. ', message) if found[0] == ". ")
    return message[: next(ends, len(message))].removesuffix(".") + "."


def at_time(time_s: float) -> str:
    """The phrase for a time in a message. It is empty for a posture and for the start of a plan."""
    return f" at {time_s:.2f} s" if time_s else ""


def xyz(values: Iterable[float]) -> str:
    """A point or a direction, as text."""
    return f"({', '.join(f'{round(value, 3) + 0.0:g}' for value in values)})"
