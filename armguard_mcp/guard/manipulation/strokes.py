"""Runs one stroke of a push or a slide, and keeps what it leaves behind: the object's place, or the way back."""

import contextlib
import math
import statistics
from dataclasses import replace

import numpy as np

from armguard_mcp.envelope.strokes import StrokeStep
from armguard_mcp.errors import RobotError
from armguard_mcp.guard.manipulation.pilots import PushPilot, SlidePilot
from armguard_mcp.guard.manipulation.scene import SceneState
from armguard_mcp.guard.safety.actions import Press
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.monitors.stroke import FELT_N
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.reasons import StopCode
from armguard_mcp.guard.safety.steering import Steering
from armguard_mcp.model.goals import point_text
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import object_label, shift_m

# The first of two pushes leaves the object about this close to where the second was planned to find it.
_BETWEEN_PUSHES_M = 0.006


def slide_forces_n(limit_n: float) -> tuple[float, float]:
    """Return the least and the greatest force that a slide may hold under a force limit. Friction comes on top."""
    return FELT_N, limit_n / 2


class StrokeRun:
    """Have `action` admitted and supervised, then call `conclude`, however it ended."""

    def __init__(self, kernel: Kernel, scene: SceneState, activity: Activity, plan: Plan, number: int) -> None:
        step = plan.certificate.steps[number - 1]
        assert isinstance(step, StrokeStep) and step.conditions.stroke
        self._kernel, self._scene, self._activity, self._stroke = kernel, scene, activity, step.conditions.stroke
        self._arm, kind = kernel.mode.configured().arm, PushPilot if self._stroke.target else SlidePilot
        look, longest_s = kernel.observer.snapshot, kernel.policy.motion.max_duration_s
        self._pilot = kind(self._arm, self._stroke, step.band, look, activity.interrupt, longest_s)
        self.action = Press(plan=plan, number=number, steering=Steering(self._pilot))
        if target := self._stroke.target:
            self._thing = _find(scene, target, _BETWEEN_PUSHES_M if step.handled else math.inf)
            scene.take(self._thing)

    async def conclude(self) -> str:
        """Return what was measured, for the result."""
        pilot, now = self._pilot, self._kernel.observer.snapshot()
        tcp_pose = self._arm.tcp_pose(now.joints.sample.positions_rad) if now.joints.sample else None
        if isinstance(pilot, PushPilot):
            return await self._after_push(pilot.note_advance(now), tcp_pose)
        if self._activity.reasons and tcp_pose is not None and pilot.start and (wrench := pilot.start.wrench.sample):
            self._scene.touches.note_touch(
                tcp_pose[:3, 3].tolist(), self._stroke.direction, wrench.force_n, in_contact=True
            )
        if not (forces_n := pilot.forces_n):
            return ""
        self._activity.call.record["held_force_n"] = [round(min(forces_n), 2), round(max(forces_n), 2)]
        return f"The force on {self._stroke.surface} was measured at {min(forces_n):.1f} to {max(forces_n):.1f} N"

    async def _after_push(self, advance_m: float, tcp_pose: np.ndarray | None) -> str:
        stroke, thing, forces_n = self._stroke, self._thing, self._pilot.forces_n
        assert stroke.target and stroke.pushed
        # Along the push the hand tells where the object is. Across it, the object has kept the place that it had.
        along, label = np.array(stroke.direction), object_label(thing.name, thing.is_declared)
        ahead_m = max(advance_m - np.subtract(thing.position_m, stroke.target.position_m) @ along, 0.0)
        moved = replace(thing, position_m=tuple((thing.position_m + ahead_m * along).tolist()))
        text = f"By the hand's measure {label} is now at {point_text(moved.position_m)} m"
        if tcp_pose is not None and any(reason.code is StopCode.CONTACT_LOST for reason in self._activity.reasons):
            moved = replace(stroke.pushed.placed(tcp_pose), is_declared=thing.is_declared)
            text = f"Look for {label}, which has left the hand. The guard keeps clear of where it was last"
        elif forces_n and statistics.median(forces_n) < FELT_N:
            text += ". It was too light to feel, so only a look confirms that"
        with contextlib.suppress(RobotError):  # a scene that follows the object knows better
            await self._scene.read()
        self._scene.leave(moved)
        self._activity.call.record["pushed_to"] = moved.position_m
        return text


def _find(scene: SceneState, target: SceneObject, within_m: float) -> SceneObject:
    """Return the object as it is known now. Admission checks that of a first push, and this that of a second."""
    namesakes = [each for each in scene.objects if each.name == target.name]
    thing = min(namesakes, key=lambda each: shift_m(each, target), default=target)
    if (off_m := shift_m(thing, target)) > within_m:
        raise RobotError(
            f"{object_label(target.name)} is {1000 * off_m:.0f} mm from where the first push was to leave it"
        )
    return thing
