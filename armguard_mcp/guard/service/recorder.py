"""Records each execution: its plan, the scene, what the sensors measured, and the pictures that the agent was given.

It only looks, and decides nothing. The thread that receives samples appends them to a queue, after the monitors have
seen them. The loop passes them on, and a thread of the recorder's own encodes and writes them.
"""

import asyncio
import base64
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec

from armguard_mcp.audit.recordings import messages
from armguard_mcp.audit.recordings.writing_thread import Execution, WritingThread
from armguard_mcp.contract.results import Action, Picture, Snapshot
from armguard_mcp.contract.shapes import Shape
from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.actions import MoveFingers, Reconfigure
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.approvals import asks_before_moving
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.loads import force_limit_n
from armguard_mcp.guard.safety.ports import GripperSample, JointSample, TorqueSample, WrenchSample
from armguard_mcp.guard.timestamps import utc_text

if TYPE_CHECKING:
    from armguard_mcp.audit.recordings.writer import RecordingWriter

logger = logging.getLogger(__name__)

P = ParamSpec("P")

PERIOD_S = 0.02
SCENE_PERIOD_S = 0.1
DISK_DEADLINE_S = 2.0
# At 1 kHz this outlasts any stall of the loop that the watchdog lets the guard survive.
SAMPLES_KEPT = 2000
LEAD_IN_S = 0.1
_SAMPLE_BYTES = 400


class _Scene(NamedTuple):
    """The step that runs, its force limit, and what is around the arm."""

    step: int
    max_force_n: float
    conditions: Conditions


@dataclass(frozen=True)
class _Batch:
    """What is new since the last look."""

    now_s: float
    wrenches: list[WrenchSample]
    torques: list[TorqueSample]
    joints: JointSample | None
    fingers: GripperSample | None
    scene: _Scene | None

    def write(self, zero_ns: int, names: tuple[str, ...], writer: "RecordingWriter") -> None:
        def at(time_s: float) -> int:
            return zero_ns + int(time_s * 1e9)

        if self.scene:
            writer.add_json(messages.SCENE, at(self.now_s), self.scene._asdict())
        if fingers := self.fingers:
            writer.add(messages.OPENING, at(fingers.received_s), messages.float64(fingers.width_m))
        if joints := self.joints:
            columns = joints.positions_rad, joints.velocities_radps, joints.efforts_nm
            writer.add(messages.JOINTS, at(joints.received_s), messages.joint_state(joints.stamp_s, names, *columns))
        if self.torques:
            most = max(self.torques, key=lambda sample: max(map(abs, sample.torques_nm)))
            data = messages.joint_state(most.stamp_s, names, (), (), most.torques_nm)
            writer.add(messages.TORQUES, at(most.received_s), data)
        writer.add_wrenches(zero_ns, self.wrenches)


@dataclass
class _Running:
    """An execution, and the last of each thing that its recording was given. `shortfall` is what it failed to do."""

    activity: Activity
    envelope: Envelope
    execution: Execution
    began_s: float
    zero_ns: int
    joints: JointSample | None = None
    fingers: GripperSample | None = None
    scene: _Scene | None = None
    scene_due_s: float = 0.0
    shortfall: str | None = None


def _harmless(method: Callable[Concatenate["Recorder", P], None]) -> Callable[Concatenate["Recorder", P], None]:
    """A fault in the recorder is recorded, and fails no call."""

    def guarded(recorder: "Recorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(recorder, *args, **kwargs)
        except Exception as error:
            logger.exception("the recorder failed")
            if recorder._thread:
                recorder._thread.report(repr(error))

    return guarded


class Recorder:
    """Implements `ContactListener`. Everything else runs on the loop."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._rules = kernel, kernel.policy.recording
        self._wrenches: deque[WrenchSample] = deque(maxlen=SAMPLES_KEPT)
        self._torques: deque[TorqueSample] = deque(maxlen=SAMPLES_KEPT)
        self._running: dict[str, _Running] = {}
        self._next_look: asyncio.TimerHandle | None = None
        self._thread = WritingThread(kernel.audit, self._rules.max_disk_mb * 10**6) if self._rules.enabled else None
        if self._thread:
            kernel.robot.listen(self)  # after the supervisor, which so sees each sample first

    @property
    def problem(self) -> str | None:
        """Why the last recording is missing or cut short, if it is."""
        return self._thread.problem if self._thread else None

    def on_wrench(self, sample: WrenchSample) -> None:
        self._wrenches.append(sample)

    def on_joint_torques(self, sample: TorqueSample) -> None:
        self._torques.append(sample)

    async def use(self, envelope: Envelope) -> None:
        """Keep the policy and the model of a guard that is being configured."""
        if self._thread:
            with contextlib.suppress(TimeoutError):
                kept = asyncio.wrap_future(self._thread.use(envelope.policy, envelope.arm.urdf))
                await asyncio.wait_for(kept, DISK_DEADLINE_S)

    def expect(self, call: Call) -> None:
        """Record this call from when it begins to actuate, if it does."""
        call.actuating.add_done_callback(lambda _: self._begin(call))

    @_harmless
    def end(self, call: Call, outcome: str) -> None:
        """Close the call's recording, if it has one."""
        if running := self._running.get(call.caller.call_id):
            assert self._thread
            running.scene_due_s = 0.0
            self._look()
            del self._running[call.caller.call_id]
            duration_s = round(self._kernel.robot.now_s() - running.began_s, 3)
            cause = call.record.get("cause") or call.record.get("error") or running.shortfall
            outcome = "error" if outcome == "ok" and running.shortfall else outcome
            limit_n = running.scene and running.scene.max_force_n
            self._thread.end(running.execution, duration_s=duration_s, result=outcome, cause=cause, max_force_n=limit_n)

    @_harmless
    def note(self, call: Call, result: Shape) -> None:
        """Take in what the agent is about to be given."""
        if isinstance(result, Picture) and self._thread and self._rules.pictures:
            topic, stamp_s = (result.topic, result.stamp) if isinstance(result, Snapshot) else (None, time.time())
            self._thread.add_picture(topic, stamp_s, base64.b64decode(result.image_base64))
        elif isinstance(result, Action) and not result.ok and (running := self._running.get(call.caller.call_id)):
            running.shortfall = result.message

    def close(self) -> None:
        for running in list(self._running.values()):
            self.end(running.activity.call, "cancelled")
        if self._thread:
            self._thread.close(DISK_DEADLINE_S)

    @_harmless
    def _begin(self, call: Call) -> None:
        kernel, envelope = self._kernel, self._kernel.mode.envelope
        activity = next((each for each in kernel.activities if each.call is call), None)
        if not (self._thread and envelope and activity) or isinstance(activity.action, Reconfigure):
            return
        action, plan, now, time_ns = activity.action, activity.plan, kernel.observer.snapshot(), time.time_ns()
        policy, job = envelope.policy, kernel.jobs.current if activity.approval == "job" else None
        facts: dict[str, object] = {
            "tool": call.tool,
            "client": call.caller.client,
            "args": call.arguments,
            "started_at": utc_text(),
            "approval": call.record.get("approval"),
            "policy_asks": asks_before_moving(policy.approval, activity.warnings, is_plan=bool(plan)),
            "job_region_m": job and job.region_m,
            "max_torque_nm": policy.force.max_contact_torque_nm,
            "joint_names": envelope.arm.joint_names,
            "start_rad": now.joints.sample and now.joints.sample.positions_rad,
            "opening_m": now.hand.opening_m,
        }
        if plan:
            facts |= {"plan_id": plan.plan_id, "goal": plan.goal_text, "has_steps": plan.certificate.has_steps}
        elif isinstance(action, MoveFingers):
            facts |= {"command": action.command, "warnings": activity.warnings}
        execution = self._thread.begin(time_ns, facts, plan.certificate.steps if plan else ())
        if not self._running:
            for queue in (self._wrenches, self._torques):
                while queue and queue[0].received_s < now.now_s - LEAD_IN_S:
                    queue.popleft()
        zero_ns = time_ns - int(now.now_s * 1e9)
        self._running[call.caller.call_id] = _Running(activity, envelope, execution, now.now_s, zero_ns)
        self._look()

    @_harmless
    def _look(self) -> None:
        """Pass on what is new, and look again shortly."""
        if self._next_look:
            self._next_look.cancel()
        if not (self._running and self._thread):
            return
        self._next_look = asyncio.get_running_loop().call_later(PERIOD_S, self._look)
        robot, names = self._kernel.robot, self._kernel.policy.robot.joint_names
        wrenches = [self._wrenches.popleft() for _ in range(len(self._wrenches))]
        torques = [self._torques.popleft() for _ in range(len(self._torques))]
        now_s, joints, fingers = robot.now_s(), robot.joints(), robot.gripper()
        for running in self._running.values():
            scene, action, observer = running.scene, running.activity.action, self._kernel.observer
            if scene is None or scene.step != action.number:
                now = observer.snapshot()
                scene = _Scene(action.number, force_limit_n(running.envelope, action, now), now.around)
            elif now_s >= running.scene_due_s:
                around = replace(observer.surroundings.view()[2], speed_override=observer.mode.speed_override)
                scene, running.scene_due_s = scene._replace(conditions=around), now_s + SCENE_PERIOD_S
            batch = _Batch(
                now_s,
                wrenches,
                torques,
                None if joints == running.joints else joints,
                None if fingers == running.fingers else fingers,
                None if scene is running.scene or scene == running.scene else scene,
            )
            size_bytes = _SAMPLE_BYTES * (2 + len(wrenches) + len(torques))
            if self._thread.add(running.execution, partial(batch.write, running.zero_ns, names), size_bytes):
                running.joints, running.fingers, running.scene = joints, fingers, scene
            else:
                running.execution.lost_samples += len(wrenches) + bool(batch.joints)
