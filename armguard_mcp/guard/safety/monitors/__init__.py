"""The one table of what is watched during each kind of actuation, and at rest."""

from typing import Any

from armguard_mcp.guard.safety.actions import Kind
from armguard_mcp.guard.safety.monitors.command import CallerPresent, GoalAnswered, GoalOutcome, SoleCommander
from armguard_mcp.guard.safety.monitors.force import (
    ForceLimit,
    JointTorqueLimit,
    LinkContact,
    TorqueLimit,
    TouchDetector,
)
from armguard_mcp.guard.safety.monitors.gripper import FingerWidth, GripperAnswered
from armguard_mcp.guard.safety.monitors.monitor import Monitor
from armguard_mcp.guard.safety.monitors.path import ArmFollows, Arrival, Clearance, LoadHeld, OnPath, Pace, SceneClear
from armguard_mcp.guard.safety.monitors.rest import AtRest, SceneKept, WatchdogQuiet
from armguard_mcp.guard.safety.monitors.sensing import (
    FingersLive,
    JointsLive,
    OtherJointsLive,
    Reflex,
    SceneLive,
    TorquesLive,
    WrenchLive,
)
from armguard_mcp.guard.safety.monitors.skill import Posture, Region, SkillEnds, Speed
from armguard_mcp.guard.safety.monitors.stroke import ArmGives, ContactKept, InBand, Jam

Row = tuple[type[Monitor[Any]], ...]

_LOADS: Row = (ForceLimit, TorqueLimit, JointTorqueLimit, LinkContact)
SENSING: Row = (JointsLive, WrenchLive, TorquesLive, Reflex, *_LOADS, SoleCommander)
_GOAL: Row = (*SENSING, CallerPresent, FingersLive, OtherJointsLive)
_PATH: Row = (SceneLive, GoalAnswered, GoalOutcome, ArmFollows, LoadHeld, Clearance, Pace, SceneClear, Arrival)

MONITORS: dict[Kind, Row] = {
    Kind.MOTION: (*_GOAL, OnPath, *_PATH),
    Kind.TOUCH: (*_GOAL, OnPath, *_PATH, TouchDetector),
    Kind.STROKE: (*_GOAL, InBand, *_PATH, Jam, ContactKept, ArmGives),
    Kind.SKILL: (*_GOAL, GoalAnswered, SkillEnds, Region, Speed, Pace, Posture),
    Kind.GRIPPER: (*_GOAL, GripperAnswered, FingerWidth),
    Kind.CONTROLLER: SENSING,
    # In a reflex every sensor is silent, and while it recovers the controller manager answers nothing else.
    Kind.MAINTENANCE: (CallerPresent,),
    Kind.REST: (WatchdogQuiet, SceneKept, AtRest),
}
